//! A channel's sensitivity and zero, from known values, with the errors that they leave.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::certificate::{ONE_SITTING, Zero};
use crate::signal::{Distribution, Effect, Error, ErrorTerm, Result};

/// Values that differ by less than this share give no slope of their own.
const MIN_SPREAD: f64 = 0.2;

/// One known value, and the output that it gave.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Point {
    /// Times the turns, and with the sign that the output has.
    pub known: f64,
    /// The mean.
    pub output: f64,
    /// Of the output, any scatter of the known value included.
    pub stderr: f64,
}

/// What the known values come from, and how they were applied.
#[derive(Debug, Clone, Default)]
pub struct Reference {
    pub name: String,
    pub limit: Option<f64>,
    pub errors: Vec<ErrorTerm>,
    pub unknown_errors: Vec<String>,
    pub turns: f64,
    pub placed_on: Option<String>,
    pub temperature_c: Option<f64>,
    pub valid_days: u32,
}

/// A calibration against known values.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Gain {
    /// Of its latest point.
    pub date: Timestamp,
    /// After this, results warn.
    pub valid_until: Timestamp,
    /// As the user gave it.
    pub temperature_c: Option<f64>,
    /// The source or meter that gave the known values.
    pub reference: String,
    /// The share by which a typed value may be wrong.
    pub reference_limit: Option<f64>,
    /// The wire's turns through a clamp.
    pub turns: f64,
    /// The channel whose wire lay in the jaw as it does in runs, if it did.
    pub placed_on: Option<String>,
    /// Output per unit and turn.
    pub sensitivity: f64,
    /// The fit's output at zero, until a later zero replaces it.
    pub intercept: Option<f64>,
    /// The one value that was known, where the line was drawn through the nominal zero.
    pub through: Option<f64>,
    /// What it leaves out.
    #[serde(default)]
    pub unknown_errors: Vec<String>,
    /// The readings.
    #[serde(default)]
    pub points: Vec<Point>,
    #[serde(default)]
    pub(crate) errors: Vec<ErrorTerm>,
}

/// Slope and intercept, by least squares or through this output at zero.
fn line(points: &[Point], pinned: Option<f64>) -> (f64, f64) {
    let mean =
        |value: fn(&Point) -> f64| points.iter().map(value).sum::<f64>() / points.len() as f64;
    let (known, output) =
        pinned.map_or_else(|| (mean(|it| it.known), mean(|it| it.output)), |output| (0.0, output));
    let moment = |value: &dyn Fn(&Point) -> f64| {
        points.iter().map(|it| (it.known - known) * value(it)).sum::<f64>()
    };
    let slope = moment(&|it| it.output - output) / moment(&|it| it.known - known);
    (slope, output - slope * known)
}

/// What the scatter of the outputs, and their departure from the line, leave in doubt.
fn fit_errors(points: &[Point], (slope, intercept): (f64, f64), is_pinned: bool) -> Vec<ErrorTerm> {
    let count = points.len() as f64;
    let squares =
        |value: &dyn Fn(&Point) -> f64| points.iter().map(|it| value(it).powi(2)).sum::<f64>();
    let centre =
        if is_pinned { 0.0 } else { points.iter().map(|it| it.known).sum::<f64>() / count };
    let noise = (squares(&|it| it.stderr) / count).sqrt() / slope;
    let freedom = count - if is_pinned { 1.0 } else { 2.0 };
    let residual = if freedom > 0.0 {
        (squares(&|it| (it.output - intercept) / slope - it.known) / freedom).sqrt()
    } else {
        0.0
    };
    let (scatter, term) = (noise.max(residual), |source, effect, size| {
        ErrorTerm::measured(source, effect, size, Distribution::Normal)
    });
    let tilt = scatter / squares(&|it| it.known - centre).sqrt();
    let mut errors = vec![term("calibration's slope", Effect::Gain, tilt)];
    if !is_pinned {
        errors.push(term("calibration's slope", Effect::Offset, -tilt * centre));
        errors.push(term("calibration's level", Effect::Offset, scatter / count.sqrt()));
    }
    if residual > 3.0 * noise {
        errors.push(term(
            "calibration's nonlinearity",
            Effect::Gain,
            residual / (squares(&|it| it.known) / count).sqrt(),
        ));
    }
    errors
}

impl Gain {
    pub(super) fn is_sound(&self) -> bool {
        let figures =
            self.errors.iter().map(|term| term.standard_uncertainty).chain(self.intercept);
        self.sensitivity.is_normal()
            && self.sensitivity > 0.0
            && self.through.is_none_or(f64::is_normal)
            && figures.into_iter().all(f64::is_finite)
    }

    /// A later zero takes over from the intercept, or from the nominal one that the line was
    /// drawn through.
    pub(super) fn take_zero(&mut self, output: f64) {
        self.intercept = None;
        self.errors.retain(|term| term.effect == Effect::Gain);
        if self.through.take().is_some() && !self.points.is_empty() {
            self.sensitivity = line(&self.points, Some(output)).0;
        }
    }

    /// The points that a further one joins: those of this calibration, which must have been taken
    /// alike.
    pub(crate) fn earlier_points(
        earlier: Option<&Self>,
        zero: Option<&Zero>,
        reference: &Reference,
    ) -> Result<Vec<Point>> {
        let is_recent = |date| Timestamp::now().duration_since(date) < ONE_SITTING;
        let mut points = Vec::new();
        if let Some(it) = earlier.filter(|it| is_recent(it.date)) {
            let differences = [
                (it.reference != reference.name, format!("against `{}`", it.reference)),
                (
                    it.reference_limit != reference.limit,
                    it.reference_limit
                        .map_or("with no limit".to_owned(), |it| format!("with a limit of {it}")),
                ),
                (
                    it.placed_on != reference.placed_on,
                    format!("{}in place", if it.placed_on.is_some() { "" } else { "not " }),
                ),
                (it.turns != reference.turns, format!("with {} turn(s)", it.turns)),
            ];
            if let Some((_, how)) = differences.iter().find(|it| it.0) {
                return Err(Error::input(
                    format!("today's earlier points were taken {how}"),
                    "take this one alike, or drop them with --restart",
                ));
            }
            points.clone_from(&it.points);
        }
        let zero = zero.filter(|it| is_recent(it.date)).map(|it| Point {
            known: 0.0,
            output: it.output,
            stderr: it.stderr,
        });
        points.extend(zero.filter(|zero| !points.contains(zero)));
        Ok(points)
    }

    /// `zero_output` stands in where the points are all of about one value, which is not zero.
    pub(crate) fn fit(
        points: Vec<Point>,
        (zero_output, is_nominal): (f64, bool),
        reference: &Reference,
    ) -> Self {
        let (low, high) =
            points.iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), it| {
                (low.min(it.known), high.max(it.known))
            });
        let pinned = (high - low < MIN_SPREAD * high.abs().max(low.abs())).then_some(zero_output);
        let (slope, intercept) = line(&points, pinned);
        let mut errors = fit_errors(&points, (slope, intercept), pinned.is_some());
        for term in &reference.errors {
            let wrong = |it: &Point| {
                let size = if term.effect == Effect::Gain {
                    it.known.abs()
                } else {
                    reference.turns * f64::from(it.known != 0.0)
                };
                Point {
                    known: it.known + it.known.signum() * size * term.standard_uncertainty,
                    ..*it
                }
            };
            let other = line(&Vec::from_iter(points.iter().map(wrong)), pinned);
            let effects = [
                (Effect::Gain, slope / other.0 - 1.0),
                (Effect::Offset, (intercept - other.1) / slope),
            ];
            let felt = effects.into_iter().filter(|effect| effect.1.abs() > 1e-12);
            errors.extend(felt.map(|(effect, standard_uncertainty)| ErrorTerm {
                effect,
                standard_uncertainty,
                ..term.clone()
            }));
        }
        let mut levels: Vec<i64> =
            points.iter().map(|it| (it.known / (high - low) / MIN_SPREAD).round() as i64).collect();
        levels.sort_unstable();
        levels.dedup();
        let curved = (pinned.is_some() || levels.len() < 3).then(|| {
            "nonlinearity, which a calibration shows only at three levels or more".to_owned()
        });
        let date = super::now();
        Self {
            date,
            valid_until: date
                .saturating_add(SignedDuration::from_hours(24 * i64::from(reference.valid_days)))
                .unwrap_or(date),
            temperature_c: reference.temperature_c,
            reference: reference.name.clone(),
            reference_limit: reference.limit,
            turns: reference.turns,
            placed_on: reference.placed_on.clone(),
            sensitivity: slope,
            intercept: pinned.is_none().then_some(intercept),
            through: pinned.filter(|_| is_nominal).map(|_| high.midpoint(low)),
            unknown_errors: reference.unknown_errors.iter().cloned().chain(curved).collect(),
            points,
            errors,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(outputs: &[(f64, f64)], errors: Vec<ErrorTerm>) -> Gain {
        let points =
            outputs.iter().map(|&(known, output)| Point { known, output, stderr: 1e-5 }).collect();
        Gain::fit(points, (0.0, true), &Reference { errors, turns: 1.0, ..Reference::default() })
    }

    fn error_at(gain: &Gain, source: &str, value: f64) -> f64 {
        let terms = gain.errors.iter().filter(|term| term.source.contains(source));
        terms
            .map(|term| {
                term.standard_uncertainty * if term.effect == Effect::Gain { value } else { 1.0 }
            })
            .sum()
    }

    #[test]
    fn a_line_is_recovered_and_inherits_the_references_errors() {
        let of_reference = vec![
            ErrorTerm::within("gain", Effect::Gain, 3e-3, true),
            ErrorTerm::within("offset", Effect::Offset, 0.02, true),
        ];
        let gain = fitted(&[(2.0, 0.207), (6.0, 0.611), (10.0, 1.015)], of_reference.clone());
        assert!(
            (gain.sensitivity - 0.101).abs() < 1e-12
                && (gain.intercept.unwrap() - 0.005).abs() < 1e-12
        );
        assert!(
            (error_at(&gain, "gain", 8.0) - 8.0 * of_reference[0].standard_uncertainty).abs()
                < 1e-9
        );
        assert!(
            (error_at(&gain, "offset", 8.0) - of_reference[1].standard_uncertainty).abs() < 1e-9
        );
        assert!(error_at(&gain, "slope", 6.0).abs() < 1e-12 && gain.unknown_errors.is_empty());
    }

    #[test]
    fn a_curve_widens_the_errors_and_one_level_gives_no_intercept() {
        assert!(
            error_at(
                &fitted(&[(0.0, 0.0), (5.0, 0.51), (10.0, 1.0)], Vec::new()),
                "nonlinearity",
                1.0
            ) > 0.005
        );
        let gain = fitted(&[(12.0, 1.224), (12.1, 1.2342)], Vec::new());
        assert!(
            (gain.sensitivity - 0.102).abs() < 1e-9
                && gain.intercept.is_none()
                && gain.unknown_errors.len() == 1
        );
    }
}
