//! The steps that calibrate a bench's probes and meters. Each adds to the bench's certificate.

mod files;
mod point;
mod response;
mod zero;

use std::path::{Path, PathBuf};

use serde::Serialize;

pub use self::point::{ProbePoint, probe_point};
pub use self::response::probe_response;
pub use self::zero::{ProbeZero, probe_polarity, probe_zero};
use super::assembly::foresee;
use super::{CertifiedChannel, Error, Result, ZeroDrift};
use crate::bench::{Bench, Instrument, Wiring};
use crate::calibration::{ChannelResponse, ProbeState, next_step};
use crate::signal::{Channel, Diagnostics, nearest};

/// How long each reading lasts, unless the user says otherwise.
const USUAL_SECONDS: f64 = 2.0;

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

    fn wire(&self) -> Wiring {
        self.instrument.wire_at(self.input).cloned().unwrap_or_default()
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
    let wire = it.wire();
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
