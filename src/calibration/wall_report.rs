//! A wall meter's readings as they are taken, and what they give so far.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use super::Level;
use super::wall::{Efficiency, Reading, Study, WallStep};
use crate::signal::allowance::{is_assumed, note_assumed};
use crate::signal::numbers::with_u95;
use crate::signal::strict_toml::{Document, FORMAT};
use crate::signal::{Code, Diagnostics, Effect, Error, ErrorTerm, Result};

/// A larger limit of error was typed as a percentage.
const MAX_LIMIT: f64 = 0.2;

/// Where a power is measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scope {
    /// On the card's rails, or by its own sensor.
    Card,
    /// Before the supply, whose losses it includes with the rest of the machine.
    Wall,
}

/// One step's readings.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct WallLevel {
    /// Which it is.
    pub step: WallStep,
    /// How many there are.
    pub readings: usize,
    /// Their mean, at the wall.
    pub power_w: Option<f64>,
    /// Of that mean.
    pub u95_w: Option<f64>,
}

/// The card's part of the machine's power.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CardShare {
    /// At the wall it includes what the supply loses on it.
    pub scope: Scope,
    /// Pa − Pc.
    pub idle_w: Option<f64>,
    /// Of that.
    pub idle_u95_w: Option<f64>,
    /// Pb − Pd − (Pa − Pc): what the program adds.
    pub runtime_w: Option<f64>,
    /// Of that.
    pub runtime_u95_w: Option<f64>,
    /// Pb − Pd: both together.
    pub total_w: Option<f64>,
    /// Of that.
    pub total_u95_w: Option<f64>,
}

impl CardShare {
    #[doc(hidden)]
    pub const HEADINGS: [&str; 4] = ["the card's power", "idle [W]", "runtime [W]", "both [W]"];

    /// As the command line and the app list it.
    #[doc(hidden)]
    pub fn cells(&self) -> Vec<String> {
        let place = match self.scope {
            Scope::Wall => "at the WALL, with the supply's losses",
            Scope::Card => "at the card",
        };
        vec![
            place.to_owned(),
            with_u95(self.idle_w, self.idle_u95_w, 1.0),
            with_u95(self.runtime_w, self.runtime_u95_w, 1.0),
            with_u95(self.total_w, self.total_u95_w, 1.0),
        ]
    }
}

/// What the readings so far give.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Wall {
    /// Whether any is from a virtual bench or an emulator.
    pub simulated: bool,
    /// All four.
    pub steps: Vec<WallLevel>,
    /// The first that has no reading.
    pub next: Option<WallStep>,
    /// At the wall and, with an efficiency curve, at the card.
    pub results: Vec<CardShare>,
    /// Empty, since every error has a size or an allowance.
    pub unknown: Vec<String>,
    /// The errors that nobody states, with their allowances.
    pub assumed: Vec<String>,
    /// Reasons for caution.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
}

pub fn check_limit(of: &str, limit: Option<f64>, example: &str) -> Result<()> {
    if limit.is_some_and(|limit| !(0.0..=MAX_LIMIT).contains(&limit)) {
        let cause = format!("the {of}'s limit is not from 0 to {MAX_LIMIT}");
        return Err(Error::input(cause, format!("give it as a share: {example}")));
    }
    Ok(())
}

impl Reading {
    /// From a display, which may be wrong by the share `limit` and by half its last digit.
    pub fn typed(step: WallStep, power_w: f64, limit: Option<f64>) -> Result<Self> {
        check_limit("meter", limit, "2% is 0.02")?;
        let decimals = power_w.to_string().split_once('.').map_or(0, |it| it.1.len() as i32);
        let digit = format!("the display's last digit in {step:?}");
        let rounding = ErrorTerm::within(digit, Effect::Offset, 0.5 * 0.1_f64.powi(decimals), true);
        let gain = limit.map(|limit| ErrorTerm::within("meter gain", Effect::Gain, limit, true));
        Ok(Self {
            step,
            date: super::now(),
            meter: "read by the user".to_owned(),
            simulated: false,
            power_w,
            stderr_w: None,
            unknown_errors: Vec::from_iter(limit.is_none().then(|| "meter gain".to_owned())),
            errors: gain.into_iter().chain([rounding]).collect(),
        })
    }

    pub fn of(step: WallStep, level: &Level) -> Result<Self> {
        let (power_w, stderr_w) = level.value()?;
        Ok(Self {
            step,
            date: super::now(),
            meter: level.identity.clone(),
            simulated: level.simulated,
            power_w,
            stderr_w: Some(stderr_w),
            unknown_errors: level.channel.unknown_errors.clone(),
            errors: level.channel.errors.clone(),
        })
    }

    fn is_sound(&self) -> bool {
        let errors = self.errors.iter().map(|term| term.standard_uncertainty);
        self.power_w > 0.0 && errors.chain(self.stderr_w).chain([self.power_w]).all(f64::is_finite)
    }
}

impl Study {
    pub fn read(path: &Path) -> Result<Self> {
        let study: Self = Document::read(path)?.parse()?;
        if !study.readings.iter().all(Reading::is_sound) {
            let cause = format!("{} has a reading that is not above zero", path.display());
            return Err(Error::input(cause, "correct or remove it"));
        }
        Ok(study)
    }

    /// `restart` drops the earlier readings of its step.
    pub fn add(&mut self, reading: Reading, restart: bool) -> Result<()> {
        if !reading.is_sound() {
            let cause = format!("the machine cannot draw {} W", reading.power_w);
            return Err(Error::input(cause, "check the meter's wiring and the number"));
        }
        self.readings.retain(|it| !restart || it.step != reading.step);
        self.readings.push(reading);
        self.format = Some(FORMAT);
        Ok(())
    }

    pub fn report(&self, curve: Option<(&Efficiency, f64)>, mut diagnostics: Diagnostics) -> Wall {
        let level = |(number, step): (usize, WallStep)| {
            let (power_w, u95_w) =
                self.combine(std::array::from_fn(|other| f64::from(other == number)), None).unzip();
            WallLevel { step, readings: self.of_step(step).len(), power_w, u95_w }
        };
        let share = |curve: Option<_>| {
            let [idle, runtime, total] =
                [[1.0, 0.0, -1.0, 0.0], [-1.0, 1.0, 1.0, -1.0], [0.0, 1.0, 0.0, -1.0]]
                    .map(|it| self.combine(it, curve).unzip());
            let scope = if curve.is_some() { Scope::Card } else { Scope::Wall };
            CardShare {
                scope,
                idle_w: idle.0,
                idle_u95_w: idle.1,
                runtime_w: runtime.0,
                runtime_u95_w: runtime.1,
                total_w: total.0,
                total_u95_w: total.1,
            }
        };
        let (steps, results) = (
            Vec::from_iter(WallStep::ALL.into_iter().enumerate().map(level)),
            Vec::from_iter([None].into_iter().chain(curve.map(Some)).map(share)),
        );
        let errors = self.readings.iter().flat_map(|it| self.errors_of(it, true));
        let sources = errors.map(|term| term.source).filter(|source| is_assumed(source));
        let assumed = Vec::from_iter(BTreeSet::from_iter(sources));
        note_assumed(&assumed, &mut diagnostics);
        if let Some(term) =
            self.readings.iter().flat_map(|it| &it.errors).find(|term| !term.checked)
        {
            diagnostics.add(
                Code::UncheckedLimits,
                format!(
                    "u95 uses figures that were not checked against a datasheet: {}",
                    term.source
                ),
            );
        }
        if [results[0].idle_w, results[0].runtime_w].into_iter().flatten().any(|watts| watts < 0.0)
        {
            diagnostics.add(
            Code::WallReading,
            "the card's share is below zero, so a reading was taken in the wrong state or filed \
             under the wrong step",
        );
        }
        if curve.is_some_and(|(curve, _)| {
            steps.iter().filter_map(|it| it.power_w).any(|wall_w| !curve.covers(wall_w))
        }) {
            diagnostics.add(
                Code::WallReading,
                "a reading lies beyond the efficiency curve's points, where a supply may be much \
             worse; add a point there",
            );
        }
        let simulated = self.readings.iter().any(|it| it.simulated);
        Wall {
            simulated,
            next: steps.iter().find(|it| it.readings == 0).map(|it| it.step),
            steps,
            results,
            unknown: Vec::new(),
            assumed,
            warnings: diagnostics.warnings(),
            diagnostics,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A host of 50 W at rest and 80 W at work, with a card of 20 W that a program raises by 150 W.
    const OUTPUTS_W: [f64; 4] = [70.0, 250.0, 50.0, 80.0];

    fn study(walls_w: [f64; 4], limit: f64) -> Study {
        let mut study = Study::default();
        for (step, watts) in WallStep::ALL.into_iter().zip(walls_w) {
            study.add(Reading::typed(step, watts, Some(limit)).unwrap(), false).unwrap();
        }
        study
    }

    #[track_caller]
    fn assert_shares(share: &CardShare, planted_w: [f64; 3]) {
        for (found_w, watts) in [share.idle_w, share.runtime_w, share.total_w].iter().zip(planted_w)
        {
            assert!((found_w.unwrap() - watts).abs() < 1e-9, "{found_w:?} for {watts}");
        }
    }

    #[test]
    fn a_planted_card_is_recovered_behind_a_lossy_supply() {
        // The supply loses 10 W and a tenth of its output.
        let wall_w = |output_w: f64| 1.1 * output_w + 10.0;
        let curve = [40.0, 300.0].map(|watts| format!("{watts}={}", watts / wall_w(watts)));
        let curve: Efficiency = curve.join(",").parse().unwrap();
        let wall =
            study(OUTPUTS_W.map(wall_w), 0.01).report(Some((&curve, 0.02)), Diagnostics::default());
        assert_shares(&wall.results[0], [22.0, 165.0, 187.0]);
        assert_shares(&wall.results[1], [20.0, 150.0, 170.0]);
        assert!(wall.next.is_none() && !wall.diagnostics.has(Code::WallReading));
    }

    #[test]
    fn the_meters_gain_acts_on_the_difference_and_not_on_each_reading() {
        let wall = study(OUTPUTS_W, 0.2).report(None, Diagnostics::default());
        // With an error of its own in each reading, it would be 1.7 times the limit.
        let u95_w = wall.results[0].total_u95_w.unwrap();
        assert!((0.94..1.2).contains(&(u95_w / (0.2 * 170.0))), "{u95_w}");
    }

    #[test]
    fn repeated_readings_are_averaged_and_widen_the_interval_until_a_restart() {
        let mut study = study(OUTPUTS_W, 0.0);
        let mut add = |watts, restart| {
            study
                .add(Reading::typed(WallStep::Running, watts, Some(0.0)).unwrap(), restart)
                .unwrap();
            let share = study.report(None, Diagnostics::default()).results.remove(0);
            (share.total_w.unwrap(), share.total_u95_w.unwrap())
        };
        add(350.0, false);
        let (total_w, u95_w) = add(450.0, false);
        // Student's t is 4.30 for three readings, whose standard error is 57.7 W.
        assert!(total_w == 270.0 && (u95_w - 248.0).abs() < 5.0, "{total_w} ± {u95_w}");
        let (total_w, u95_w) = add(40.0, true);
        assert!(total_w == -40.0 && u95_w < 10.0);
        assert!(study.report(None, Diagnostics::default()).diagnostics.has(Code::WallReading));
    }
}
