//! A current's delay and bandwidth.

use std::f64::consts::TAU;

use serde::Serialize;

use super::Response;
use crate::signal::numbers::quantity;

/// How one channel follows a marker's edges.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ChannelResponse {
    /// `STREAM:CHANNEL`.
    pub channel: String,
    /// Its delay and bandwidth.
    #[serde(flatten)]
    pub response: Response,
    /// False where the edges are faster than the samples show, so that the bandwidth is a lower
    /// bound.
    pub resolved: bool,
}

impl ChannelResponse {
    /// Of a first-order lag, whose samples are `period_s` apart.
    pub(crate) fn new(
        channel: String,
        (delay_s, time_constant_s): (f64, f64),
        period_s: f64,
    ) -> Self {
        let (own_hz, nyquist_hz) = (1.0 / (TAU * time_constant_s), 0.5 / period_s);
        let bandwidth_hz = own_hz.min(nyquist_hz);
        let response = Response { date: super::now(), delay_s, time_constant_s, bandwidth_hz };
        Self { channel, response, resolved: own_hz < nyquist_hz }
    }

    /// Only the differences between an instrument's delays can be known.
    pub(crate) fn count_from_earliest(all: &mut [Self]) {
        let earliest_s = all.iter().map(|it| it.response.delay_s).fold(f64::INFINITY, f64::min);
        all.iter_mut().for_each(|it| it.response.delay_s -= earliest_s);
    }

    pub(crate) fn in_words(&self) -> String {
        let bound = if self.resolved { "" } else { " or more" };
        format!(
            "{} is {} late, with {:.2} kHz{bound} for probe and supply together",
            self.channel,
            quantity(self.response.delay_s, "s"),
            self.response.bandwidth_hz / 1e3
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bandwidth_beyond_the_samples_is_a_lower_bound() {
        let of = |delay_s, hertz: f64| {
            ChannelResponse::new("a".to_owned(), (delay_s, 1.0 / (TAU * hertz)), 20e-6)
        };
        let mut all = [of(35e-6, 4e3), of(5e-6, 100e3)];
        ChannelResponse::count_from_earliest(&mut all);
        assert!(all[0].in_words().starts_with("a is 30.0 µs late, with 4.00 kHz for"));
        assert!(all[1].in_words().starts_with("a is 0 s late, with 25.00 kHz or more"));
    }
}
