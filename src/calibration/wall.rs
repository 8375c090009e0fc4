//! A card's power from four readings of the whole machine's, and a supply's efficiency curve.
//! `docs/calibration.md` names the method's paper.

use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::signal::allowance::Allowances;
use crate::signal::{Distribution, Effect, Error, ErrorTerm, Uncertainty};

/// A curve's points are read off a chart to within this.
const ROUNDING: f64 = 0.005;

/// Allowances, as shares of a reading. A machine's power differs from one reading to the next, and
/// without its card the host no longer waits for it.
const NONLINEARITY: f64 = 0.002;
const LONE_READING: f64 = 0.01;
const HOSTS_WORK: f64 = 0.05;

/// One of the four readings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WallStep {
    /// Pa: the whole machine at rest.
    Idle,
    /// Pb: the whole machine, running the program.
    Running,
    /// Pc: the machine without its card, at rest.
    IdleWithoutCard,
    /// Pd: the machine without its card, running the program without its CUDA calls.
    RunningWithoutCard,
}

impl WallStep {
    /// In the order in which they are best taken.
    pub const ALL: [Self; 4] =
        [Self::Idle, Self::Running, Self::IdleWithoutCard, Self::RunningWithoutCard];

    /// How to prepare it.
    pub fn instruction(self) -> &'static str {
        match self {
            Self::Idle => "With the card in the machine, let it rest until the reading is steady",
            Self::Running => "Run the program in a loop, until the reading is steady",
            Self::IdleWithoutCard => {
                "Shut down, unplug, take the card out or switch it off, start again, and let the \
                 machine rest"
            }
            Self::RunningWithoutCard => {
                "Still without the card, run the program in a loop with its CUDA calls removed"
            }
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reading {
    pub step: WallStep,
    pub date: Timestamp,
    /// Readings of one meter share its errors.
    pub meter: String,
    #[serde(default)]
    pub simulated: bool,
    pub power_w: f64,
    pub stderr_w: Option<f64>,
    #[serde(default)]
    pub unknown_errors: Vec<String>,
    #[serde(default)]
    pub errors: Vec<ErrorTerm>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Study {
    pub format: Option<u32>,
    #[serde(default)]
    pub readings: Vec<Reading>,
}

/// A supply's efficiency at some outputs, written as `100=0.84,300=88%`.
#[derive(Debug, Clone, PartialEq)]
pub struct Efficiency(Vec<(f64, f64)>);

impl FromStr for Efficiency {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let point = |part: &str| {
            let (output_w, share) = part.split_once('=')?;
            let (share, per) =
                share.trim().strip_suffix('%').map_or((share, 1.0), |percent| (percent, 100.0));
            let point: (f64, f64) = (
                output_w.trim().trim_end_matches('W').trim().parse().ok()?,
                share.trim().parse::<f64>().ok()? / per,
            );
            (point.0.is_normal() && point.0 > 0.0 && (0.3..1.0).contains(&point.1)).then_some(point)
        };
        let mut points = text.split(',').map(point).collect::<Option<Vec<_>>>().unwrap_or_default();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        if points.is_empty()
            || points.windows(2).any(|pair| {
                pair[0].0 == pair[1].0 || pair[0].0 / pair[0].1 >= pair[1].0 / pair[1].1
            })
        {
            return Err(Error::input(
                format!("`{text:.80}` is no efficiency curve"),
                "give the supply's output in watts and its efficiency there, as in \
                 100=0.84,300=88%",
            ));
        }
        Ok(Self(points))
    }
}

impl Efficiency {
    /// Losses are a straight line between points. `change` is added to each point's efficiency.
    fn output_w(&self, wall_w: f64, change: impl Fn(usize) -> f64) -> f64 {
        let mut points = Vec::from_iter(
            self.0.iter().enumerate().map(|(n, it)| (it.0 / (it.1 + change(n)), it.0)),
        );
        points.splice(0..0, (points.len() == 1).then_some((0.0, 0.0)));
        let next = points.partition_point(|point| point.0 < wall_w).clamp(1, points.len() - 1);
        let (before, after) = (points[next - 1], points[next]);
        before.1 + (after.1 - before.1) * (wall_w - before.0) / (after.0 - before.0)
    }

    pub(crate) fn covers(&self, wall_w: f64) -> bool {
        let walls_w = || self.0.iter().map(|(output_w, share)| output_w / share);
        walls_w().any(|it| it <= wall_w) && walls_w().any(|it| it >= wall_w)
    }
}

impl Study {
    pub fn of_step(&self, step: WallStep) -> Vec<&Reading> {
        self.readings.iter().filter(|it| it.step == step).collect()
    }

    /// The errors of a reading, with an allowance for each that no reading shows. The host's work
    /// matters only `in_difference` from a reading with the card.
    pub fn errors_of(&self, reading: &Reading, in_difference: bool) -> Vec<ErrorTerm> {
        let step = reading.step;
        let of_step = [
            ("the meter's nonlinearity", NONLINEARITY, true),
            ("the scatter until each step has two", LONE_READING, self.of_step(step).len() == 1),
            (
                "the host's own work",
                HOSTS_WORK,
                in_difference && step == WallStep::RunningWithoutCard,
            ),
        ];
        let of_step = of_step.into_iter().filter(|it| it.2).map(|(what, limit, _)| {
            let source = format!("{what}, assumed within {}%", 100.0 * limit);
            let shared_by = Some(format!("{step:?}"));
            ErrorTerm { shared_by, ..ErrorTerm::within(source, Effect::Gain, limit, false) }
        });
        let of_meter = Allowances::in_unit("W").for_all(&reading.unknown_errors);
        reading.errors.iter().cloned().chain(of_meter).chain(of_step).collect()
    }

    /// A sum of the steps' means, each times its weight, with its u95. With a curve, which may be
    /// wrong by its limit, it is behind the supply. `None` while a step that it needs has no
    /// reading.
    pub fn combine(
        &self,
        weights: [f64; 4],
        curve: Option<(&Efficiency, f64)>,
    ) -> Option<(f64, f64)> {
        let (mut total_w, mut error) = (0.0, Uncertainty::default());
        for (step, weight) in WallStep::ALL.into_iter().zip(weights).filter(|it| it.1 != 0.0) {
            let readings = Some(self.of_step(step)).filter(|it| !it.is_empty())?;
            let count = readings.len() as f64;
            let mean_w = readings.iter().map(|it| it.power_w).sum::<f64>() / count;
            let behind_w =
                |wall_w: f64| curve.map_or(wall_w, |(curve, _)| curve.output_w(wall_w, |_| 0.0));
            let factor = weight * (behind_w(mean_w + 0.5) - behind_w(mean_w - 0.5));
            total_w += weight * behind_w(mean_w);
            let within_w =
                readings.iter().filter_map(|it| it.stderr_w).fold(0.0, f64::hypot) / count;
            let between_w = (readings.iter().map(|it| (it.power_w - mean_w).powi(2)).sum::<f64>()
                / (count * (count - 1.0)))
                .sqrt();
            let (scatter_w, distribution) = if between_w > within_w {
                (between_w, Distribution::Student(count - 1.0))
            } else {
                (within_w, Distribution::Normal)
            };
            error = error.with(&format!("{step:?}"), factor * scatter_w, distribution);
            let in_difference = weights.iter().filter(|weight| **weight != 0.0).count() > 1;
            let errors_of = |reading| self.errors_of(reading, in_difference).into_iter();
            for (reading, term) in
                readings.iter().flat_map(|it| errors_of(it).map(move |term| (it, term)))
            {
                let watts = term.standard_uncertainty
                    * if term.effect == Effect::Gain { reading.power_w } else { 1.0 };
                error = error.with(
                    &term.key(&reading.meter),
                    factor * watts / count,
                    term.distribution,
                );
            }
            if let Some((curve, limit)) = curve {
                let moved_w = |change: &dyn Fn(usize) -> f64| {
                    weight * (curve.output_w(mean_w, change) - behind_w(mean_w)) / 3_f64.sqrt()
                };
                error = error.with("curve", moved_w(&|_| limit), Distribution::Rectangular);
                for point in 0..curve.0.len() {
                    error = error.with(
                        &format!("point {point}"),
                        moved_w(&|n| ROUNDING * f64::from(n == point)),
                        Distribution::Rectangular,
                    );
                }
            }
        }
        Some((total_w, error.u95()))
    }
}
