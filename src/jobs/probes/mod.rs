//! The steps that calibrate a bench's probes and meters. Each adds to the bench's certificate.

mod files;
mod point;
mod response;
mod zero;

use std::path::{Path, PathBuf};

use serde::Serialize;

pub use self::point::{Known, ProbePoint, probe_point};
pub use self::response::{ChannelResponse, probe_response};
pub use self::zero::{ProbeZero, probe_polarity, probe_zero};
use super::assembly::foresee;
use super::{CertifiedChannel, Error, Result, ZeroDrift};
use crate::bench::{Bench, Instrument};
use crate::signal::numbers::quantity;
use crate::signal::{Channel, Diagnostics, nearest};

/// How long each reading lasts, unless the user says otherwise.
const USUAL_SECONDS: f64 = 2.0;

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

/// What a step found, and the bench's calibration after it.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Probes {
    /// Whether the readings or the certificate come from a virtual bench or an emulator.
    pub simulated: bool,
    /// The certificate that the bench file names.
    pub certificate: Option<PathBuf>,
    /// What this step found, in words.
    pub found: Vec<String>,
    /// From a zero after a run.
    pub drifts: Vec<ZeroDrift>,
    /// From [`probe_response`].
    pub responses: Vec<ChannelResponse>,
    /// Every current, voltage and power of the bench.
    pub channels: Vec<ProbeState>,
    /// The step that is due, and how to prepare it.
    pub next: Option<String>,
    /// Reasons for caution.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
}

/// A channel that can be calibrated, as the bench file foretells it.
#[derive(Clone)]
struct Listed<'a> {
    instrument: &'a Instrument,
    input: usize,
    channel: Channel,
}

impl Listed<'_> {
    fn address(&self) -> String {
        format!("{}:{}", self.instrument.name, self.channel.name)
    }

    fn unit(&self) -> &str {
        self.channel.unit.as_deref().unwrap_or_default()
    }
}

/// The bench's own channels, then its references'.
fn list<'a>(bench: &'a Bench, diagnostics: &mut Diagnostics) -> Result<Vec<Listed<'a>>> {
    let mut all = Vec::new();
    for instrument in bench.instruments.iter().chain(&bench.references) {
        let (description, stream) = foresee(bench, instrument, diagnostics)?;
        let channels = description.columns.iter().zip(stream.channels);
        let used = channels
            .filter(|(_, it)| it.current_of().or(it.voltage_of()).or(it.power_of()).is_some());
        all.extend(used.map(|(column, channel)| Listed {
            instrument,
            input: column.input,
            channel,
        }));
    }
    if all.is_empty() {
        return Err(Error::input(
            "the bench has no instrument to calibrate",
            "add one to the bench file",
        ));
    }
    Ok(all)
}

/// The instrument's name may be left out.
fn find<'a>(all: &[Listed<'a>], name: &str) -> Result<Listed<'a>> {
    all.iter().find(|it| it.address() == name || it.channel.name == name).cloned().ok_or_else(
        || {
            let names = Vec::from_iter(all.iter().map(Listed::address));
            let hint = nearest(name, names.iter().map(String::as_str)).unwrap_or_default();
            Error::input(
                format!("the bench has no channel `{name}`"),
                format!("did you mean `{hint}`? Its channels are: {}", names.join(", ")),
            )
        },
    )
}

fn state(bench: &Bench, it: &Listed<'_>) -> ProbeState {
    let wire = it.instrument.wire_at(it.input).cloned().unwrap_or_default();
    let certified = bench.certificate.as_ref().and_then(|(_, all)| {
        Some(&all.channels[all.position(&it.instrument.name, it.input, it.unit())?])
    });
    let certified = certified.filter(|it| it.identity == wire.identity(&it.identity.instrument));
    let gain = certified.and_then(|it| it.gain.as_ref());
    ProbeState {
        channel: it.address(),
        unit: it.unit().to_owned(),
        model: wire
            .probe
            .as_ref()
            .map_or(&it.instrument.profile.model, |probe| &probe.model)
            .clone(),
        zero: certified.and_then(|it| {
            Some((it.zero_output()? - it.nominal_zero) / (it.nominal_sensitivity * wire.turns))
        }),
        gain_error: certified.and_then(CertifiedChannel::gain_error),
        expired: gain.is_some_and(|gain| gain.valid_until < jiff::Timestamp::now()),
        certified: certified.cloned(),
    }
}

fn next_step(channels: &[ProbeState]) -> String {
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

/// `step` is what a step has found, if one was made.
fn report(bench: &Path, step: Probes, diagnostics: Diagnostics) -> Result<Probes> {
    of(&Bench::load(bench)?, step, diagnostics)
}

pub(super) fn of(bench: &Bench, step: Probes, mut diagnostics: Diagnostics) -> Result<Probes> {
    let listed = list(bench, &mut diagnostics)?;
    let channels = Vec::from_iter(listed.iter().map(|it| state(bench, it)));
    let own = listed.iter().filter(|it| !it.instrument.is_reference).count();
    Ok(Probes {
        simulated: step.simulated || bench.certificate.as_ref().is_some_and(|it| it.1.simulated),
        certificate: bench.certificate.as_ref().map(|it| it.0.name.clone().into()),
        next: Some(next_step(&channels[..own])),
        channels,
        warnings: diagnostics.warnings(),
        diagnostics,
        ..step
    })
}

/// How far each of a bench's channels is calibrated, and which step is due. It touches no device.
pub fn probe_show(bench: impl AsRef<Path>) -> Result<Probes> {
    report(bench.as_ref(), Probes::default(), Diagnostics::default())
}
