//! The steps that need no reference: zero, the zero's drift, and polarity.

use std::path::{Path, PathBuf};

use super::files::Files;
use super::{Listed, Probes, USUAL_SECONDS, find, list, report};
use crate::analysis::power::{REVERSED_BELOW_A, UNPOWERED_BELOW_V};
use crate::bench::emulated::{Applied, Moment, Scene};
use crate::bench::{Bench, Instrument};
use crate::calibration::{self, Drifts, Zero, ZeroDrift};
use crate::jobs::steady::{self, Level};
use crate::jobs::{Control, Error, Result};
use crate::signal::numbers::quantity;
use crate::signal::strict_toml::{FORMAT, to_text};
use crate::signal::{Code, Diagnostics, Source};
use crate::store::{Attachment, Capture};

/// In amperes or volts, and for ten watts. A rail that is live reads more, and a probe's own knob
/// trims to less.
const MAX_ZERO: f64 = 0.5;
const USUAL_ZERO: f64 = 0.1;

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

fn check_zero(level: &Level, diagnostics: &mut Diagnostics) -> Result<String> {
    let (_, stderr) = level.value()?;
    let value = level.nominal.apply(level.output);
    let finding = format!(
        "{} reads {} ± {}",
        level.address(),
        quantity(value, level.unit()),
        quantity(2.0 * stderr, level.unit())
    );
    let size = value.abs() / if level.unit() == "W" { 10.0 } else { 1.0 };
    if size > MAX_ZERO {
        return Err(Error::input(
            format!("{finding}, which is no zero"),
            "switch the target off or take the wire out of the jaw, and trim the probe's own knob \
             first",
        ));
    } else if size > USUAL_ZERO {
        diagnostics.add(
            Code::CalibrationStep,
            format!("{finding}; if a current was flowing, this zero is wrong"),
        );
    }
    Ok(finding)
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
    let mut drifts = Vec::new();
    for level in levels {
        let stream =
            &capture.contents().streams[capture.contents().find_stream(&level.instrument)?];
        let is_same = level.identity.starts_with(&stream.origin)
            && level.simulated <= capture.contents().simulated;
        let number = stream
            .channels
            .iter()
            .position(|it| it.name == level.channel.name)
            .filter(|_| is_same)
            .ok_or_else(|| {
                Error::input(
                    format!(
                        "the capture does not have {} from {}",
                        level.address(),
                        level.identity
                    ),
                    "use the bench that made it",
                )
            })?;
        let to_unit = stream.segments[0].scales[number].to_unit;
        drifts.push(ZeroDrift {
            channel: level.address(),
            date: calibration::now(),
            change: to_unit.apply(level.output),
            stderr: level.stderr * to_unit.slope.abs(),
        });
    }
    // A second look never narrows a bound.
    all.channels.extend(drifts.clone());
    all.channels
        .sort_by(|a, b| a.channel.cmp(&b.channel).then(b.change.abs().total_cmp(&a.change.abs())));
    all.channels.dedup_by(|a, b| a.channel == b.channel);
    let began = capture.manifest().created_utc.parse::<jiff::Timestamp>();
    if began.is_ok_and(|began| calibration::now().duration_since(began).as_hours() > 48) {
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
        levels.iter().map(|level| check_zero(level, &mut diagnostics)).collect::<Result<_>>()?;
    step.simulated = levels.iter().any(|level| level.simulated);
    if let Some(mut files) = files {
        for (listed, level) in wanted.iter().zip(&levels) {
            let zero = Zero {
                date: calibration::now(),
                temperature_c: request.temperature_c,
                output: level.output,
                stderr: level.stderr,
            };
            files.entry(listed, level, &mut diagnostics)?.set_zero(zero);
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
        let (value, least) = (
            level.to_unit.apply(level.output),
            if level.unit() == "A" { -REVERSED_BELOW_A } else { UNPOWERED_BELOW_V },
        );
        let reading = format!("{} reads {}", level.address(), quantity(value, level.unit()));
        if value.abs() < least || value.is_nan() {
            diagnostics.add(
                Code::CalibrationStep,
                format!("{reading}, too little to show its polarity; put a load on that rail"),
            );
            continue;
        }
        files.entry(listed, level, &mut diagnostics)?.polarity_date = Some(calibration::now());
        let reversed = listed.instrument.wire_at(listed.input).is_some_and(|wire| !wire.reversed);
        if value < 0.0 {
            files.set_reversed(listed, reversed);
        }
        step.found.push(if value < 0.0 {
            format!("{reading}, so it now has `reversed = {reversed}`")
        } else {
            format!("{reading}, the right way round")
        });
    }
    step.simulated = levels.iter().any(|level| level.simulated);
    files.save(&mut step.found)?;
    report(path.as_ref(), step, diagnostics)
}
