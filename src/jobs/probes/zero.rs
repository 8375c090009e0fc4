//! The steps that need no reference: zero, the zero's drift, and polarity.

use std::path::{Path, PathBuf};

use super::files::Files;
use super::{Listed, Probes, USUAL_SECONDS, find, list, report};
use crate::analysis::power::{REVERSED_BELOW_A, UNPOWERED_BELOW_V};
use crate::bench::emulated::{Applied, Moment, Scene};
use crate::bench::{Bench, Instrument};
use crate::calibration::{self, Drifts, Level, ZeroDrift};
use crate::jobs::{Control, Error, Result, steady};
use crate::signal::numbers::quantity;
use crate::signal::strict_toml::{FORMAT, to_text};
use crate::signal::{Code, Diagnostics, Source};
use crate::store::{Attachment, Capture};

/// A zero wanders from day to day, so a later one says little of a run.
const MAX_HOURS_SINCE_RUN: i64 = 48;

/// Which channels [`probe_zero`] zeroes.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ProbeZero {
    /// The bench file.
    pub bench: PathBuf,
    /// As `[INSTRUMENT:]CHANNEL`; by default every current.
    pub channels: Vec<String>,
    /// How long they are read.
    pub seconds: f64,
    /// For the certificate.
    pub temperature_c: Option<f64>,
    /// A run that has just ended. It gets the bound on the drift, and the certificate stays as it
    /// is.
    pub capture: Option<PathBuf>,
}

impl ProbeZero {
    /// Zeroes every current of this bench.
    pub fn new(bench: impl Into<PathBuf>) -> Self {
        Self {
            bench: bench.into(),
            channels: Vec::new(),
            seconds: USUAL_SECONDS,
            temperature_c: None,
            capture: None,
        }
    }
}

/// These channels' levels, in their order. Only their instruments are opened.
pub(super) fn read(
    bench: &Bench,
    wanted: &[Listed<'_>],
    scene: Scene,
    seconds: f64,
    diagnostics: &mut Diagnostics,
    control: &Control,
) -> Result<Vec<Level>> {
    let all = bench.instruments.iter().chain(&bench.references);
    let instruments: Vec<Instrument> = all
        .filter(|it| wanted.iter().any(|listed| listed.instrument.name == it.name))
        .cloned()
        .collect();
    let levels = steady::read(bench, &instruments, scene, seconds, diagnostics, control)?;
    Ok(wanted
        .iter()
        .filter_map(|listed| {
            levels.iter().find(|level| level.address() == listed.address()).cloned()
        })
        .collect())
}

fn bound_drift(
    path: &Path,
    levels: &[Level],
    diagnostics: &mut Diagnostics,
) -> Result<Vec<ZeroDrift>> {
    let capture = Capture::open(path)?;
    let mut all: Drifts = capture
        .attachment(Attachment::ZeroDrift)?
        .map_or_else(|| Ok(Drifts::default()), |it| it.parse())?;
    let drift = |level| ZeroDrift::of(level, capture.contents());
    let drifts = levels.iter().map(drift).collect::<Result<Vec<_>>>()?;
    all.add(&drifts);
    let began = capture.manifest().created_utc.parse::<jiff::Timestamp>();
    if began.is_ok_and(|began| {
        calibration::now().duration_since(began).as_hours() > MAX_HOURS_SINCE_RUN
    }) {
        diagnostics.add(
            Code::CalibrationStep,
            "the capture is days old, so this says little of the drift during its run",
        );
    }
    let text = to_text("The probes' zeros after the run", &Drifts { format: Some(FORMAT), ..all })?;
    Attachment::ZeroDrift.write(capture.root_to_change()?, &text, true).map(|()| drifts)
}

/// Reads channels that have nothing to measure, and takes that for their zero from now on.
pub fn probe_zero(request: &ProbeZero, control: &Control) -> Result<Probes> {
    let (bench, mut diagnostics, mut step) =
        (Bench::load(&request.bench)?, Diagnostics::default(), Probes::default());
    let files =
        request.capture.is_none().then(|| Files::new(&request.bench, &bench)).transpose()?;
    let all = list(&bench, &mut Diagnostics::default())?;
    let mut wanted =
        request.channels.iter().map(|name| find(&all, name)).collect::<Result<Vec<_>>>()?;
    if wanted.is_empty() {
        wanted.extend(all.into_iter().filter(|it| it.unit() == "A" && !it.instrument.is_reference));
    }
    if wanted.is_empty() {
        return Err(Error::input("the bench measures no current", "name the channel to zero"));
    }
    let nothing = |it: &Listed<'_>| Applied {
        instrument: it.instrument.name.clone(),
        input: it.input,
        unit: it.unit().to_owned(),
        value: 0.0,
        in_place: true,
    };
    let moment = if files.is_some() { Moment::Calibration } else { Moment::AfterRun };
    let scene = Scene {
        applied: wanted.iter().map(nothing).collect(),
        ..Scene::steady(&bench, moment, 0.0, "zero")
    };
    let levels = read(&bench, &wanted, scene, request.seconds, &mut diagnostics, control)?;
    step.found =
        levels.iter().map(|level| level.check_zero(&mut diagnostics)).collect::<Result<_>>()?;
    step.simulated = levels.iter().any(|level| level.simulated);
    if let Some(mut files) = files {
        for (listed, level) in wanted.iter().zip(&levels) {
            files
                .entry(listed, level, &mut diagnostics)?
                .set_zero(level.as_zero(request.temperature_c));
        }
        files.save(&mut step.found)?;
    } else if let Some(capture) = &request.capture {
        step.drifts = bound_drift(capture, &levels, &mut diagnostics)?;
        let moved = |(it, level): (&ZeroDrift, &Level)| {
            format!("the zero of {} has moved by {}", it.channel, quantity(it.change, level.unit()))
        };
        step.found = step.drifts.iter().zip(&levels).map(moved).collect();
    }
    report(&request.bench, step, diagnostics)
}

/// Reads the bench while the target is on, and corrects `reversed` in its file for each probe that
/// reads backwards.
pub fn probe_polarity(path: impl AsRef<Path>, control: &Control) -> Result<Probes> {
    let (bench, mut diagnostics, mut step) =
        (Bench::load(path.as_ref())?, Diagnostics::default(), Probes::default());
    let (mut files, mut wanted) =
        (Files::new(path.as_ref(), &bench)?, list(&bench, &mut Diagnostics::default())?);
    // A meter's voltage has no `reversed` of its own.
    wanted.retain(|it| {
        !it.instrument.is_reference && (it.unit() != "V" || it.instrument.profile.scan.is_some())
    });
    let levels = read(
        &bench,
        &wanted,
        Scene::steady(&bench, Moment::Calibration, 0.0, "polarity"),
        1.0,
        &mut diagnostics,
        control,
    )?;
    for (listed, level) in wanted.iter().zip(&levels) {
        let least = if level.unit() == "A" { -REVERSED_BELOW_A } else { UNPOWERED_BELOW_V };
        let Some(is_backwards) = level.is_backwards(least, &mut diagnostics) else { continue };
        let reading = level.in_words();
        files.entry(listed, level, &mut diagnostics)?.polarity_date = Some(calibration::now());
        let reversed = listed.instrument.wire_at(listed.input).is_some_and(|wire| !wire.reversed);
        if is_backwards {
            files.set_reversed(listed, reversed);
        }
        step.found.push(if is_backwards {
            format!("{reading}, so it now has `reversed = {reversed}`")
        } else {
            format!("{reading}, the right way round")
        });
    }
    step.simulated = levels.iter().any(|level| level.simulated);
    files.save(&mut step.found)?;
    report(path.as_ref(), step, diagnostics)
}
