//! One point of a channel's calibration, against a known value or a better meter.

use std::path::PathBuf;

use super::files::Files;
use super::zero::read;
use super::{Listed, Probes, USUAL_SECONDS, find, list, report};
use crate::bench::Bench;
use crate::bench::emulated::{Applied, Moment, Scene};
use crate::calibration::{Known, Reference};
use crate::jobs::{Control, Error, Result};
use crate::signal::{Code, Diagnostics};
use crate::simulation::Rig;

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
        let wire = listed.wire();
        let turns = self.turns.map_or(wire.turns, f64::from);
        let is_clamp = listed.unit() == "A" && wire.probe.is_some_and(|probe| !probe.shunt);
        if turns < 1.0 || (turns != wire.turns && !is_clamp) {
            return Err(Error::input("only a clamp has turns, and at least one", "leave them out"));
        } else if let Some(it) =
            better.filter(|it| it.unit() != listed.unit() || it.address() == listed.address())
        {
            return Err(Error::input(
                format!("{} cannot be the reference of {}", it.address(), listed.address()),
                "name another channel of the same unit, with its instrument",
            ));
        }
        let reference = Reference {
            turns,
            placed_on: (self.in_place || better.is_some()).then(|| listed.channel.name.clone()),
            temperature_c: self.temperature_c,
            valid_days: self.valid_days,
            name: better.map(Listed::address).unwrap_or_default(),
            ..Reference::default()
        };
        reference.of_typed(&self.known, listed.unit())
    }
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
    let known = match (&request.known, levels.last().unwrap_or(level)) {
        (Known::Value { value, .. }, _) => (*value, 0.0),
        (_, better) => {
            reference.inherit(better, is_dedicated);
            better.value()?
        }
    };
    step.found.push(certified.add_point(level, known, &reference, request.restart)?);
    step.simulated = level.simulated;
    files.save(&mut step.found)?;
    report(&request.bench, step, diagnostics)
}
