//! The four readings of a wall meter, kept in one file, since the machine is restarted between
//! them.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Control, Efficiency, Error, Result, Scope, WallStep, steady};
use crate::bench::Bench;
use crate::bench::emulated::{Moment, Scene};
use crate::calibration::wall::{Reading, Study};
use crate::signal::numbers::with_u95;
use crate::signal::strict_toml::{Document, FORMAT, to_text};
use crate::signal::{Code, Diagnostics, Effect, ErrorTerm, WALL};
use crate::simulation::{Pace, Steady};
use crate::store::{ChangeLock, write_file};

/// Where a reading comes from.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum WallSource {
    /// The meter on the rail `wall`.
    Bench {
        /// The bench file.
        bench: PathBuf,
        /// How long it is read.
        seconds: f64,
    },
    /// A meter's display.
    Typed {
        /// What it shows.
        power_w: f64,
        /// The share by which it may be wrong. Without it, that is listed as unknown.
        limit: Option<f64>,
    },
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
    /// A table's row: the label, and then idle, runtime and both, each with its `u95`.
    #[doc(hidden)]
    pub fn row(&self, label: &str) -> Vec<String> {
        vec![
            label.to_owned(),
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
    /// Sources of error of unknown size, which no `u95` includes.
    pub unknown: Vec<String>,
    /// Reasons for caution.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
}

fn load(path: &Path) -> Result<Study> {
    let study: Study = Document::read(path)?.parse()?;
    let is_sound = |it: &Reading| {
        it.power_w > 0.0
            && it
                .errors
                .iter()
                .map(|it| it.standard_uncertainty)
                .chain(it.stderr_w)
                .chain([it.power_w])
                .all(f64::is_finite)
    };
    if !study.readings.iter().all(is_sound) {
        return Err(Error::input(
            format!("{} has a reading that is not above zero", path.display()),
            "correct or remove it",
        ));
    }
    Ok(study)
}

fn take(
    step: WallStep,
    number: usize,
    source: &WallSource,
    diagnostics: &mut Diagnostics,
    control: &Control,
) -> Result<Reading> {
    let date = crate::calibration::now();
    match *source {
        WallSource::Typed { power_w, limit } => {
            if limit.is_some_and(|limit| !(0.0..=0.2).contains(&limit)) {
                return Err(Error::input(
                    "the meter's limit is not from 0 to 0.2",
                    "give it as a share: 2% is 0.02",
                ));
            }
            let decimals = power_w.to_string().split_once('.').map_or(0, |it| it.1.len() as i32);
            let rounding = ErrorTerm::within(
                format!("the display's last digit in {step:?}"),
                Effect::Offset,
                0.5 * 0.1_f64.powi(decimals),
                true,
            );
            let errors = limit
                .map(|limit| ErrorTerm::within("meter gain", Effect::Gain, limit, true))
                .into_iter()
                .chain([rounding])
                .collect();
            let unknown_errors = Vec::from_iter(limit.is_none().then(|| "meter gain".to_owned()));
            Ok(Reading {
                step,
                date,
                meter: "read by the user".to_owned(),
                simulated: false,
                power_w,
                stderr_w: None,
                unknown_errors,
                errors,
            })
        }
        WallSource::Bench { ref bench, seconds } => {
            let bench = Bench::load(bench)?;
            let meter =
                bench.instruments.iter().find(|it| it.wiring.iter().any(|wire| wire.rail == WALL));
            let meter = meter.ok_or_else(|| {
                Error::input(
                    "the bench has no meter on the rail `wall`",
                    "add one, or type its reading with --watts",
                )
            })?;
            let is_running = matches!(step, WallStep::Running | WallStep::RunningWithoutCard);
            let mut scene =
                Scene::steady(&bench, Moment::Run, is_running.into(), &format!("wall {number}"));
            if let Pace::Steady(Steady { card_w, host_is_busy }) = &mut scene.pace {
                (*card_w, *host_is_busy) = (
                    card_w.filter(|_| matches!(step, WallStep::Idle | WallStep::Running)),
                    is_running,
                );
            }
            let level = steady::read(
                &bench,
                std::slice::from_ref(meter),
                scene,
                seconds,
                diagnostics,
                control,
            )?
            .remove(0);
            let ((power_w, stderr_w), channel) = (level.value()?, level.channel);
            Ok(Reading {
                step,
                date,
                meter: level.identity,
                simulated: level.simulated,
                power_w,
                stderr_w: Some(stderr_w),
                unknown_errors: channel.unknown_errors,
                errors: channel.errors,
            })
        }
    }
}

fn report(study: &Study, curve: Option<(&Efficiency, f64)>, mut diagnostics: Diagnostics) -> Wall {
    let level = |(number, step): (usize, WallStep)| {
        let (power_w, u95_w) =
            study.combine(std::array::from_fn(|other| f64::from(other == number)), None).unzip();
        WallLevel { step, readings: study.of_step(step).len(), power_w, u95_w }
    };
    let share = |curve: Option<_>| {
        let [idle, runtime, total] =
            [[1.0, 0.0, -1.0, 0.0], [-1.0, 1.0, 1.0, -1.0], [0.0, 1.0, 0.0, -1.0]]
                .map(|it| study.combine(it, curve).unzip());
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
    let mut unknown = Vec::new();
    for source in study.readings.iter().flat_map(|it| &it.unknown_errors) {
        if !unknown.contains(source) {
            unknown.push(source.clone());
        }
    }
    if steps.iter().any(|it| it.readings == 1) {
        unknown.push("the scatter from one reading to the next, until each step has two".into());
    }
    unknown.push("the meter's nonlinearity".into());
    unknown.push(
        "any difference in the host's own work without the card, such as waiting for it".into(),
    );
    diagnostics.add(
        Code::UnknownErrors,
        format!("u95 leaves out errors of unknown size: {}", unknown.join("; ")),
    );
    if let Some(term) = study.readings.iter().flat_map(|it| &it.errors).find(|term| !term.checked) {
        diagnostics.add(
            Code::UncheckedLimits,
            format!("u95 uses figures that were not checked against a datasheet: {}", term.source),
        );
    }
    if [results[0].idle_w, results[0].runtime_w].into_iter().flatten().any(|watts| watts < 0.0) {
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
    let simulated = study.readings.iter().any(|it| it.simulated);
    Wall {
        simulated,
        next: steps.iter().find(|it| it.readings == 0).map(|it| it.step),
        steps,
        results,
        unknown,
        warnings: diagnostics.warnings(),
        diagnostics,
    }
}

/// Adds a reading to a file of them, which it makes if need be. Several of one step are averaged,
/// unless `restart` drops the earlier ones.
pub fn wall_read(
    readings: impl AsRef<Path>,
    step: WallStep,
    source: &WallSource,
    restart: bool,
    control: &Control,
) -> Result<Wall> {
    let (path, mut diagnostics) = (readings.as_ref(), Diagnostics::default());
    let _unchanging = ChangeLock::on(path)?;
    let mut study = if path.exists() { load(path)? } else { Study::default() };
    let reading = take(step, study.readings.len(), source, &mut diagnostics, control)?;
    if !(reading.power_w.is_finite() && reading.power_w > 0.0) {
        return Err(Error::input(
            format!("the machine cannot draw {} W", reading.power_w),
            "check the meter's wiring and the number",
        ));
    }
    study.readings.retain(|it| !restart || it.step != step);
    study.readings.push(reading);
    study.format = Some(FORMAT);
    write_file(path, to_text("Wattbench's readings of a wall meter", &study)?.as_bytes(), true)?;
    Ok(report(&study, None, diagnostics))
}

/// Separates the card's power from the machine's. `efficiency` is the supply's curve, with the most
/// by which it may be wrong as a whole, such as 0.02.
pub fn wall_show(
    readings: impl AsRef<Path>,
    efficiency: Option<(&Efficiency, f64)>,
) -> Result<Wall> {
    if efficiency.is_some_and(|(_, limit)| !(0.0..=0.2).contains(&limit)) {
        return Err(Error::input(
            "the curve's limit is not from 0 to 0.2",
            "give it as a share: two points are 0.02",
        ));
    }
    Ok(report(&load(readings.as_ref())?, efficiency, Diagnostics::default()))
}
