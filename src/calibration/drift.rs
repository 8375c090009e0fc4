//! How far each zero had moved when it was read again after a run.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Level;
use crate::signal::{Contents, Effect, Error, ErrorTerm, Result, Stream};

/// One channel's zero after a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ZeroDrift {
    /// `STREAM:CHANNEL`.
    pub channel: String,
    /// When it was read.
    pub date: Timestamp,
    /// What the capture's own scale makes of it, in the channel's unit.
    pub change: f64,
    /// Its standard error.
    pub stderr: f64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Drifts {
    pub format: Option<u32>,
    pub channels: Vec<ZeroDrift>,
}

impl ZeroDrift {
    /// `level` is a zero, read after the run that has these contents.
    pub(crate) fn of(level: &Level, run: &Contents) -> Result<Self> {
        let stream = &run.streams[run.find_stream(&level.instrument)?];
        let is_same =
            level.identity.starts_with(&stream.origin) && level.simulated <= run.simulated;
        let number = stream.channels.iter().position(|it| it.name == level.channel.name);
        let Some(number) = number.filter(|_| is_same) else {
            return Err(Error::input(
                format!("the capture does not have {} from {}", level.address(), level.identity),
                "use the bench that made it",
            ));
        };
        let to_unit = stream.segments[0].scales[number].to_unit;
        Ok(Self {
            channel: level.address(),
            date: super::now(),
            change: to_unit.apply(level.output),
            stderr: level.stderr * to_unit.slope.abs(),
        })
    }
}

impl Drifts {
    /// A second look never narrows a bound.
    pub fn add(&mut self, drifts: &[ZeroDrift]) {
        self.channels.extend_from_slice(drifts);
        self.channels.sort_by(|a, b| {
            a.channel.cmp(&b.channel).then(b.change.abs().total_cmp(&a.change.abs()))
        });
        self.channels.dedup_by(|a, b| a.channel == b.channel);
    }

    /// The stream, with a bound in place of each drift of unknown size.
    pub fn bounded(&self, stream: &Stream) -> Stream {
        let mut bounded = stream.clone();
        for (number, channel) in bounded.channels.iter_mut().enumerate() {
            if let Some(drift) =
                self.channels.iter().find(|it| it.channel == stream.address(number))
            {
                let is_bounded =
                    |source: &str| source.contains("zero drift") && !source.contains("reference");
                channel.unknown_errors.retain(|source| !is_bounded(source));
                channel.errors.retain(|term| term.shared_by.is_some() || !is_bounded(&term.source));
                let limit = drift.change.hypot(2.0 * drift.stderr);
                channel.errors.push(ErrorTerm::within(
                    "zero drift, as bounded after the run",
                    Effect::Offset,
                    limit,
                    true,
                ));
            }
        }
        bounded
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calibration::level::tests::clamp;
    use crate::signal::Linear;

    /// Its certificate put the zero at 2 mV.
    fn run() -> Contents {
        let mut stream = Stream::timed("daq", "", "a DAQ", vec![clamp(0.0).channel]);
        stream.segments[0].scales[0].to_unit = Linear { slope: 10.0, offset: -0.02 };
        stream.channels[0].unknown_errors = vec!["zero drift".into(), "hysteresis".into()];
        Contents { streams: vec![stream], ..Contents::default() }
    }

    #[test]
    fn the_largest_planted_drift_becomes_the_bound() {
        let (run, mut drifts) = (run(), Drifts::default());
        for output_v in [0.003, -0.002, 0.004] {
            drifts.add(&[ZeroDrift::of(&clamp(output_v), &run).unwrap()]);
        }
        assert!(drifts.channels.len() == 1 && (drifts.channels[0].change + 0.04).abs() < 1e-12);
        let bounded = drifts.bounded(&run.streams[0]).channels.remove(0);
        assert_eq!(bounded.unknown_errors, ["hysteresis"]);
        assert!((bounded.errors[0].standard_uncertainty * 3_f64.sqrt() - 0.04).abs() < 1e-5);
    }

    #[test]
    fn a_zero_of_another_instrument_bounds_nothing() {
        let other = Level { identity: "another".to_owned(), ..clamp(0.0) };
        for level in [other, Level { simulated: true, ..clamp(0.0) }] {
            assert!(ZeroDrift::of(&level, &run()).is_err());
        }
    }
}
