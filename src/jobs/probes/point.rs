//! One point of a channel's calibration, against a known value or a better meter.

use std::path::PathBuf;

use super::files::Files;
use super::zero::read;
use super::{Listed, Probes, USUAL_SECONDS, find, list, report};
use crate::analysis::power::SWITCH_REMEDY;
use crate::bench::Bench;
use crate::bench::emulated::{Applied, Moment, Scene};
use crate::calibration::{CertifiedChannel, Gain, Point, Reference};
use crate::jobs::{Control, Error, Result};
use crate::signal::numbers::quantity;
use crate::signal::{Code, Diagnostics, Effect, ErrorTerm};
use crate::simulation::Rig;

/// No working probe is further from its nominal sensitivity.
const MAX_GAIN_ERROR: f64 = 0.25;

/// Where the true value comes from.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Known {
    /// A source that is set to it, or a meter that the user reads.
    Value {
        /// In amperes, volts or watts, and not multiplied by the turns.
        value: f64,
        /// The share by which it may be wrong. Without it, that is listed as unknown.
        limit: Option<f64>,
        /// The source's or meter's name. Channels that name the same one share its error.
        reference: String,
    },
    /// Another of the bench's channels, which measures the same at the same time.
    Channel(String),
}

/// What [`probe_point`] calibrates, and against what.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ProbePoint {
    /// The bench file.
    pub bench: PathBuf,
    /// As `[INSTRUMENT:]CHANNEL`.
    pub channel: String,
    /// The true value.
    pub known: Known,
    /// Of the wire through a clamp during this step; by default the channel's own.
    pub turns: Option<u32>,
    /// Whether the wire lies in the jaw as it will in the runs. Against another channel, it does.
    pub in_place: bool,
    /// Whether to drop the earlier points.
    pub restart: bool,
    /// How long it is read.
    pub seconds: f64,
    /// For the certificate.
    pub temperature_c: Option<f64>,
    /// How long the calibration holds.
    pub valid_days: u32,
}

impl ProbePoint {
    /// With the channel's own turns, and valid for a year.
    pub fn new(bench: impl Into<PathBuf>, channel: impl Into<String>, known: Known) -> Self {
        Self {
            bench: bench.into(),
            channel: channel.into(),
            known,
            turns: None,
            in_place: false,
            restart: false,
            seconds: USUAL_SECONDS,
            temperature_c: None,
            valid_days: 365,
        }
    }

    fn reference(&self, listed: &Listed<'_>, better: Option<&Listed<'_>>) -> Result<Reference> {
        let wire = listed.instrument.wire_at(listed.input).cloned().unwrap_or_default();
        let turns = self.turns.map_or(wire.turns, f64::from);
        let is_clamp = listed.unit() == "A" && wire.probe.is_some_and(|probe| !probe.shunt);
        let refusal = match &self.known {
            _ if turns < 1.0 || (turns != wire.turns && !is_clamp) => {
                Some(("only a clamp has turns, and at least one".to_owned(), "leave them out"))
            }
            Known::Value { value, .. } if !value.is_normal() => {
                Some((format!("the known value cannot be {value}"), "`probe zero` takes the zero"))
            }
            Known::Value { limit: Some(limit), .. } if !(0.0..=0.05).contains(limit) => Some((
                format!("a reference that is {}% off calibrates nothing", 100.0 * limit),
                "give its limit as a share: 0.1% is 0.001",
            )),
            _ => better
                .filter(|it| it.unit() != listed.unit() || it.address() == listed.address())
                .map(|it| {
                    (
                        format!("{} cannot be the reference of {}", it.address(), listed.address()),
                        "name another channel of the same unit, with its instrument",
                    )
                }),
        };
        refusal.map_or(Ok(()), |(cause, remedy)| Err(Error::input(cause, remedy)))?;
        let mut reference = Reference {
            turns,
            placed_on: (self.in_place || better.is_some()).then(|| listed.channel.name.clone()),
            temperature_c: self.temperature_c,
            valid_days: self.valid_days,
            name: better.map(Listed::address).unwrap_or_default(),
            ..Reference::default()
        };
        if let Known::Value { limit, reference: name, .. } = &self.known {
            (reference.name, reference.limit) = (name.clone(), *limit);
            let shared_by = Some(format!("{name} ({})", listed.unit()));
            reference.errors.extend(limit.map(|limit| ErrorTerm {
                shared_by,
                ..ErrorTerm::within("reference's gain", Effect::Gain, limit, true)
            }));
            reference
                .unknown_errors
                .extend(limit.is_none().then(|| "the calibration's reference".to_owned()));
        }
        Ok(reference)
    }
}

/// `known` is times the turns.
fn check_nominal(
    certified: &CertifiedChannel,
    output: f64,
    known: f64,
    address: &str,
) -> Result<()> {
    let zero_output = certified.zero_output();
    let seen = (output - zero_output.unwrap_or(certified.nominal_zero)).abs()
        / certified.nominal_sensitivity;
    let (ratio, slack) = (seen / known, if zero_output.is_some() { 0.0 } else { 0.3 });
    if (seen - known).abs() <= MAX_GAIN_ERROR * known + slack {
        return Ok(());
    }
    let is_near = |other: f64| (ratio / other - 1.0).abs() < 0.1;
    let remedy = match () {
        () if is_near(10.0) || is_near(0.1) => format!("{SWITCH_REMEDY}, and the turns"),
        () if ratio < 0.05 => "switch the probe on, and close its jaw round one wire".to_owned(),
        () => "check the known value, its unit, and the turns".to_owned(),
    };
    Err(Error::input(format!("{address} reads {ratio:.2} times the known value"), remedy))
}

/// Reads a channel while its true value is known, and fits its gain and offset to the points so
/// far.
pub fn probe_point(request: &ProbePoint, control: &Control) -> Result<Probes> {
    let (bench, mut diagnostics, mut step) =
        (Bench::load(&request.bench)?, Diagnostics::default(), Probes::default());
    let (mut files, all) =
        (Files::new(&request.bench, &bench)?, list(&bench, &mut Diagnostics::default())?);
    let listed = find(&all, &request.channel)?;
    let better =
        if let Known::Channel(name) = &request.known { Some(find(&all, name)?) } else { None };
    let mut reference = request.reference(&listed, better.as_ref())?;
    let is_dedicated = better.as_ref().is_none_or(|it| it.instrument.is_reference);
    if let Some(it) =
        better.as_ref().filter(|it| !is_dedicated && it.channel.name != listed.channel.name)
    {
        diagnostics.add(
            Code::CalibrationStep,
            format!(
                "{} is of another rail; this point holds only if both were on one wire",
                it.address()
            ),
        );
    }

    let earlier = files.certificate.position(&listed.instrument.name, listed.input, listed.unit());
    let points = earlier
        .and_then(|it| files.certificate.channels[it].gain.as_ref())
        .map_or(&[][..], |gain| &gain.points);
    let taken = points.iter().filter(|point| point.known != 0.0).count();
    let mut scene = Scene::steady(
        &bench,
        Moment::Calibration,
        [1.0, 0.0, 0.5][taken % 3],
        &format!("{} {taken}", listed.address()),
    );
    if let (Known::Value { value, limit, .. }, Some(simulation)) =
        (&request.known, &bench.simulation)
    {
        let limit = limit.filter(|_| simulation.probe_errors).unwrap_or(0.0);
        let error = Rig::new(simulation.card, simulation.seed)
            .draw(&format!("{} {}", reference.name, listed.unit()), limit);
        let (instrument, unit) = (listed.instrument.name.clone(), listed.unit().to_owned());
        scene.applied.push(Applied {
            instrument,
            input: listed.input,
            unit,
            value: value * reference.turns * (1.0 + error),
            in_place: request.in_place,
        });
    }
    let levels = read(
        &bench,
        &Vec::from_iter([listed.clone()].into_iter().chain(better)),
        scene,
        request.seconds,
        &mut diagnostics,
        control,
    )?;
    let (level, certified) = (&levels[0], files.entry(&listed, &levels[0], &mut diagnostics)?);
    level.value()?;
    let (known, known_stderr) = match (&request.known, levels.last()) {
        (Known::Value { value, .. }, _) => (*value, 0.0),
        (_, better) => {
            let better = better.unwrap_or(level);
            // A channel that the runs use too must meet its own errors again, under their own
            // names.
            let inherited = |term: &ErrorTerm| ErrorTerm {
                source: format!(
                    "{}{}",
                    if is_dedicated { "reference's " } else { "" },
                    term.source
                ),
                shared_by: term.shared_by.clone().or(Some(if is_dedicated {
                    better.address()
                } else {
                    better.channel.name.clone()
                })),
                ..term.clone()
            };
            reference.errors = better.channel.errors.iter().map(inherited).collect();
            reference.unknown_errors = better
                .channel
                .unknown_errors
                .iter()
                .map(|source| format!("the reference's {source}"))
                .collect();
            better.value()?
        }
    };
    let (zero_output, known_in_jaw) =
        (certified.zero_output().unwrap_or(certified.nominal_zero), known.abs() * reference.turns);
    if known.abs() < 20.0 * known_stderr || known == 0.0 {
        return Err(Error::input(
            format!(
                "the reference reads {}, too little or too unsteady",
                quantity(known, level.unit())
            ),
            "hold a larger load steady, or read for longer",
        ));
    }
    check_nominal(certified, level.output, known_in_jaw, &level.address())?;
    let stderr = level.stderr.hypot(known_stderr * reference.turns * certified.nominal_sensitivity);
    let mut points = Gain::earlier_points(
        certified.gain.as_ref().filter(|_| !request.restart),
        certified.zero.as_ref(),
        &reference,
    )?;
    points.push(Point {
        known: known_in_jaw.copysign(level.output - zero_output),
        output: level.output,
        stderr,
    });
    let gain = Gain::fit(
        points,
        certified.zero.as_ref().map_or((certified.nominal_zero, true), |zero| (zero.output, false)),
        &reference,
    );
    let error = gain.sensitivity / certified.nominal_sensitivity - 1.0;
    if !(-MAX_GAIN_ERROR..=MAX_GAIN_ERROR).contains(&error) {
        let cause = format!(
            "with the earlier points, {} would be {:.0}% off its nominal gain",
            level.address(),
            100.0 * error
        );
        return Err(Error::input(cause, "zero it, and begin again with --restart"));
    }
    step.found.push(format!(
        "{} at {}: {} point(s) give a gain {:+.3}% from the nominal",
        level.address(),
        quantity(known, level.unit()),
        gain.points.len(),
        100.0 * error
    ));
    (certified.gain, step.simulated) = (Some(gain), level.simulated);
    files.save(&mut step.found)?;
    report(&request.bench, step, diagnostics)
}
