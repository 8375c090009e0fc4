//! How far a bench's channels are calibrated, and which step is due.

use serde::Serialize;

use super::CertifiedChannel;
use crate::signal::numbers::quantity;

/// One channel, and how far it is calibrated.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ProbeState {
    /// `INSTRUMENT:CHANNEL`.
    pub channel: String,
    /// `A`, `V` or `W`.
    pub unit: String,
    /// Its probe's model, or its meter's.
    pub model: String,
    /// What it would read at zero without the certificate.
    pub zero: Option<f64>,
    /// The share by which it would read too much without the certificate.
    pub gain_error: Option<f64>,
    /// Whether its calibration of gain is past its date.
    pub expired: bool,
    /// What the certificate holds of it, where that is for this probe and range.
    pub certified: Option<CertifiedChannel>,
}

impl ProbeState {
    #[doc(hidden)]
    pub const HEADINGS: [&str; 8] =
        ["channel", "model", "zero", "gain", "points", "valid until", "polarity", "bandwidth"];

    /// As the command line and the app list it.
    #[doc(hidden)]
    pub fn cells(&self) -> [String; 8] {
        let certified = self.certified.as_ref();
        let (gain, response) = (
            certified.and_then(|it| it.gain.as_ref()),
            certified.and_then(|it| it.response.as_ref()),
        );
        let cells = [
            Some(self.channel.clone()),
            Some(self.model.clone()),
            self.zero.map(|zero| quantity(zero, &self.unit)),
            self.gain_error.map(|error| format!("{:+.3}%", 100.0 * error)),
            gain.map(|gain| gain.points.len().to_string()),
            gain.map(|gain| {
                format!(
                    "{}{}",
                    if self.expired { "EXPIRED " } else { "" },
                    gain.valid_until.strftime("%F")
                )
            }),
            certified.and_then(|it| it.polarity_date).map(|_| "checked".to_owned()),
            response.map(|it| quantity(it.bandwidth_hz, "Hz")),
        ];
        cells.map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
    }
}

pub fn next_step(channels: &[ProbeState]) -> String {
    let currents = || channels.iter().filter(|it| it.unit == "A");
    let lacks = |has: fn(&CertifiedChannel) -> bool| {
        currents().any(|it| !it.certified.as_ref().is_some_and(has))
    };
    if currents().any(|it| it.zero.is_none()) {
        "`probe zero`, with the target switched off or no wire in the jaws".to_owned()
    } else if let Some(ProbeState { channel, .. }) =
        channels.iter().find(|it| it.gain_error.is_none() || it.expired)
    {
        format!("`probe point {channel}`, with a known value on it or a better meter beside it")
    } else if lacks(|it| it.polarity_date.is_some()) {
        "`probe polarity`, with the probes in place and the target on".to_owned()
    } else if currents().all(|it| it.certified.as_ref().is_some_and(|it| it.response.is_none()))
        && currents().count() > 0
    {
        "a run, and then `probe response` on its capture".to_owned()
    } else {
        "a run, and then `probe zero --capture` to bound the drift".to_owned()
    }
}
