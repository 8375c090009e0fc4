//! An instrument's emulator, wired to the virtual rig as the bench file says, and wrong by seeded
//! amounts within each stated limit.

use std::sync::Arc;

use super::{Bench, Instrument, Simulation, Wiring};
use crate::instrument::emulation::{Fitting, Losses, Silence};
use crate::instrument::{self, Kind, Link};
use crate::signal::{
    Channel, Effect, ErrorTerm, HostClock, Linear, Result, Scale, Storage, is_drift, is_position,
};
use crate::simulation::{Cable, Pace, Quirk, Rig, Steady, Tap, Wire};

/// When the probes are read, which decides how far they have drifted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Moment {
    Calibration,
    #[default]
    Run,
    AfterRun,
}

/// A value that a channel is given in place of its rail's.
#[derive(Debug, Clone)]
pub struct Applied {
    pub instrument: String,
    pub input: usize,
    pub unit: String,
    /// Times the turns.
    pub value: f64,
    pub in_place: bool,
}

/// What the user of a virtual bench would have done to it.
#[derive(Debug, Clone)]
pub struct Scene {
    pub pace: Pace,
    pub moment: Moment,
    pub applied: Vec<Applied>,
    /// Tells one reading's noise from another's.
    pub occasion: String,
}

impl From<Pace> for Scene {
    fn from(pace: Pace) -> Self {
        Self { pace, moment: Moment::Run, applied: Vec::new(), occasion: String::new() }
    }
}

impl Scene {
    /// The card at this share of the way from idle to its marker's load.
    pub fn steady(bench: &Bench, moment: Moment, load: f64, occasion: &str) -> Self {
        let card = bench.simulation.as_ref().map(|it| Rig::new(it.card, it.seed).card);
        let card_w = card.map(|card| card.idle_w + load * (card.marker_high_w - card.idle_w));
        Self {
            moment,
            occasion: format!(" {moment:?} {occasion}"),
            ..Pace::Steady(Steady { card_w, host_is_busy: false }).into()
        }
    }
}

pub struct Virtual<'a> {
    pub rig: &'a Rig,
    pub simulation: &'a Simulation,
    pub scene: &'a Scene,
}

fn fitting(instrument: &Instrument, is_large_card: bool) -> Fitting {
    let rails = instrument.wiring.iter().map(|wiring| (wiring.input, wiring.rail.clone()));
    Fitting { rails: rails.collect(), is_large_card }
}

/// An emulator with nothing to measure, to ask what the instrument would make of its settings.
pub fn unwired(instrument: &Instrument) -> Result<Link> {
    instrument::emulator(
        &instrument.profile,
        Box::new(Silence),
        Vec::new(),
        fitting(instrument, false),
    )
}

impl Virtual<'_> {
    /// `owner` is whose errors they are. A wire that is not in place lies elsewhere in the jaw.
    fn error(&self, owner: &str, model: &str, terms: &[ErrorTerm], in_place: bool) -> Linear {
        let mut error = Linear::IDENTITY;
        let is_felt = |term: &&ErrorTerm| {
            self.simulation.probe_errors
                && !(is_drift(&term.source) && self.scene.moment == Moment::Calibration)
        };
        for term in terms.iter().filter(is_felt) {
            let owner = if term.shared_by.is_some() {
                owner.rsplit_once(' ').map_or(owner, |it| it.0)
            } else {
                owner
            };
            let elsewhere = if is_position(&term.source) && !in_place { " elsewhere" } else { "" };
            let source = term.source.strip_prefix(model).unwrap_or(&term.source).trim_start();
            let drawn = self.rig.draw(
                &format!("{owner} {source}{elsewhere}"),
                term.standard_uncertainty * 3_f64.sqrt(),
            );
            *if term.effect == Effect::Gain { &mut error.slope } else { &mut error.offset } +=
                drawn;
        }
        error
    }

    fn wire(
        &self,
        instrument: &Instrument,
        wiring: &Wiring,
        converter: usize,
        unit: &str,
        to_volts: Linear,
    ) -> Result<Wire> {
        let (profile, owner) =
            (&instrument.profile, format!("{} {}", instrument.name, wiring.input));
        let applied = self.scene.applied.iter().find(|it| {
            (&it.instrument, it.input, it.unit.as_str()) == (&instrument.name, wiring.input, unit)
        });
        let own = |unit, range| profile.channel(String::new(), unit, Storage::Number, range);
        let (mut channel, model, daq_errors) = match &wiring.probe {
            Some(probe) => {
                let range_v = profile
                    .scan
                    .as_ref()
                    .and_then(|scan| scan.range(wiring.range_v).ok())
                    .map(|range| range.volts);
                (
                    Channel::new("", Some(unit), Storage::Number),
                    probe.model.as_str(),
                    own("V", range_v).errors,
                )
            }
            None => {
                let ranges = [
                    ("V", wiring.range_v),
                    ("A", wiring.range_a),
                    ("W", wiring.range_v.zip(wiring.range_a).map(|it| it.0 * it.1)),
                ];
                (
                    own(unit, ranges.into_iter().find(|it| it.0 == unit).and_then(|it| it.1)),
                    "",
                    Vec::new(),
                )
            }
        };
        wiring.add_errors(&mut channel);
        if self.rig.quirks.all.contains(&Quirk::UnstatedErrors) {
            let to_unit = Linear { slope: to_volts.slope.recip(), offset: 0.0 };
            let scale = wiring.probe.as_ref().map(|_| Scale { to_unit, ..Scale::IDENTITY });
            channel.errors = channel.all_errors("", scale.as_ref(), 0.0);
        }
        channel.errors.iter_mut().filter(|_| model.is_empty()).for_each(|term| term.source += unit);
        let mut error =
            self.error(&owner, model, &channel.errors, applied.is_none_or(|it| it.in_place));
        if unit == "A" {
            let moved = [0.0, 0.5, 1.0][self.scene.moment as usize];
            error.offset += moved
                * self.rig.draw(&format!("{owner} zero's drift"), self.simulation.zero_drift_a);
        }
        let is_backwards = unit != "V"
            && (wiring.reversed || self.simulation.reversed_clamps.contains(&wiring.rail));
        let is_switched = wiring
            .probe_channel()
            .is_some_and(|name| self.simulation.wrong_switches.contains(&name));
        // A probe's nominal scale has the sign that the bench file gives it.
        let turn = if is_backwards && to_volts.slope > 0.0 { -1.0 } else { 1.0 };
        let facing = Linear { slope: turn * if is_switched { 0.1 } else { 1.0 }, offset: 0.0 };
        let mut wire = Wire::new(self.rig, converter, &wiring.rail, unit)?;
        wire.to_volts =
            error.then(facing).then(to_volts).then(self.error(&owner, "", &daq_errors, true));
        wire.applied = applied.map(|it| it.value / wiring.turns);
        Ok(wire)
    }

    /// The emulator, the host clock that goes with it, and its cable if that is to fail.
    pub fn emulator(
        &self,
        instrument: &Instrument,
    ) -> Result<(Link, Arc<dyn HostClock>, Option<Cable>)> {
        let is_large_card = self.rig.card.moods.is_some();
        let mut wires = Vec::new();
        for wiring in &instrument.wiring {
            let (first, units): (usize, &[&str]) = match (&wiring.probe, instrument.profile.kind())
            {
                (Some(probe), _) => (wiring.input, &[probe.measures.name_and_unit().1]),
                (None, Kind::Meter) => (0, &["W", "V", "A"]),
                (None, _) => (2 * wiring.input, &["A", "V"]),
            };
            for (converter, unit) in (first..).zip(units) {
                let to_volts = match wiring.probe {
                    Some(_) => wiring.to_volts(),
                    None => (instrument.profile.family.front_end)(unit, is_large_card),
                };
                wires.push(self.wire(instrument, wiring, converter, unit, to_volts)?);
            }
        }
        let losses =
            self.simulation.losses.iter().filter(|loss| {
                loss.instrument == instrument.name && self.scene.moment == Moment::Run
            });
        let losses: Losses = losses
            .map(|loss| loss.at_sample..loss.at_sample.saturating_add(loss.samples))
            .collect();
        let tap =
            Tap::new(self.rig, &instrument.name, &self.scene.occasion, wires, self.scene.pace);
        let clock = tap.host_clock();
        let fitting = fitting(instrument, is_large_card);
        let emulate =
            |tap| instrument::emulator(&instrument.profile, Box::new(tap), losses, fitting);
        if self.rig.has_faulty_cables() {
            let cable = Cable::new(self.rig, tap, emulate)?;
            return Ok((cable.plug()?, clock, Some(cable)));
        }
        Ok((emulate(tap)?, clock, None))
    }
}
