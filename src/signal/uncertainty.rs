//! The uncertainty in a value, as a signed contribution from each named source of error.

use std::f64::consts::{PI, SQRT_2};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::function::erf::erf;

const NORMAL_95: f64 = 1.959_963_984_540_054;

/// Above this, Student's factor is within 0.3% of the normal one.
const MANY_DEGREES: f64 = 500.0;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Distribution {
    Normal,
    /// Anywhere within limits, as a datasheet states them.
    Rectangular,
    /// Normal, with a width estimated from this many degrees of freedom.
    Student(f64),
}

/// The factor from a standard error to the half-width of a 95% interval.
pub fn student_95(degrees_of_freedom: f64) -> f64 {
    match StudentsT::new(0.0, 1.0, degrees_of_freedom.max(1.0)) {
        Ok(student) if degrees_of_freedom < MANY_DEGREES => student.inverse_cdf(0.975),
        _ => NORMAL_95,
    }
}

#[derive(Debug, Clone, PartialEq)]
struct Term {
    source: Arc<str>,
    /// The change of the value when the source errs by one standard uncertainty.
    contribution: f64,
    distribution: Distribution,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Uncertainty {
    terms: Vec<Term>,
}

impl Uncertainty {
    /// Adds a contribution. Those of one source add with their signs, so shared errors cancel.
    pub fn add_term(&mut self, source: &Arc<str>, contribution: f64, distribution: Distribution) {
        match self.terms.iter_mut().find(|term| term.source == *source) {
            Some(term) => term.contribution += contribution,
            None => self.terms.push(Term { source: source.clone(), contribution, distribution }),
        }
    }

    #[must_use]
    pub fn with(mut self, source: &str, contribution: f64, distribution: Distribution) -> Self {
        self.add_term(&source.into(), contribution, distribution);
        self
    }

    pub fn terms(&self) -> impl Iterator<Item = (&str, f64, Distribution)> {
        self.terms.iter().map(|it| (&*it.source, it.contribution, it.distribution))
    }

    /// The half-width of the 95% interval.
    pub fn u95(&self) -> f64 {
        u95_of(self.terms.iter().map(|term| (term.contribution, term.distribution)))
    }
}

/// The half-width of the 95% interval of a sum of independent errors.
///
/// The largest rectangular term keeps its shape, and the others are taken together as normal, with
/// Student terms widened by their Welch-Satterthwaite degrees of freedom.
pub fn u95_of(terms: impl IntoIterator<Item = (f64, Distribution)>) -> f64 {
    let (mut known, mut estimated, mut spread, mut largest_box) = (0.0, 0.0, 0.0, 0.0_f64);
    for (contribution, distribution) in terms {
        let variance = contribution.powi(2);
        match distribution {
            Distribution::Student(degrees) => {
                estimated += variance;
                spread += variance * variance / degrees;
            }
            Distribution::Normal => known += variance,
            Distribution::Rectangular => {
                known += variance.min(largest_box);
                largest_box = largest_box.max(variance);
            }
        }
    }
    if estimated > 0.0 {
        known += estimated * (student_95(estimated * estimated / spread) / NORMAL_95).powi(2);
    }
    box_and_normal_95((3.0 * largest_box).sqrt(), known.sqrt())
}

/// Solves for the 95% half-width of a rectangular plus a normal variable, by Newton's method.
fn box_and_normal_95(limit: f64, sigma: f64) -> f64 {
    if limit <= 0.1 * sigma {
        return NORMAL_95 * (sigma * sigma + limit * limit / 3.0).sqrt();
    }
    if sigma <= 1e-3 * limit {
        return 0.95 * limit;
    }
    // No such sum has a smaller factor than this, and from below the steps cannot overshoot.
    let mut half_width = 1.64 * (sigma * sigma + limit * limit / 3.0).sqrt();
    for _ in 0..4 {
        // The normal distribution function at `z`, and its integral up to `z`.
        let normal = |z: f64| {
            let below = 0.5 * (1.0 + erf(z / SQRT_2));
            (below, z * below + (-0.5 * z * z).exp() / (2.0 * PI).sqrt())
        };
        let upper = normal((half_width + limit) / sigma);
        let lower = normal((half_width - limit) / sigma);
        let probability = sigma * (upper.1 - lower.1) / (2.0 * limit);
        half_width += (0.975 - probability) * 2.0 * limit / (upper.0 - lower.0);
    }
    half_width
}

#[cfg(test)]
mod tests {
    use super::Distribution::{Normal, Rectangular, Student};
    use super::*;

    #[test]
    fn coverage_factor_follows_the_distribution() {
        let one = |distribution| Uncertainty::default().with("a", 1.0, distribution);
        assert!((one(Normal).u95() - 1.960).abs() < 1e-3);
        assert!((one(Rectangular).u95() - 1.645).abs() < 1e-3);
        assert!((one(Student(4.0)).u95() - 2.776).abs() < 1e-3);
        // Two equal rectangles make a triangle, whose factor is 1.902.
        let triangle = one(Rectangular).with("b", 1.0, Rectangular);
        assert!((triangle.u95() / SQRT_2 - 1.902).abs() < 0.02);
    }

    #[test]
    fn half_width_grows_steadily_with_the_normal_part() {
        let widths: Vec<f64> =
            (0..200).map(|n| box_and_normal_95(1.0, 1e-4 * 1.07_f64.powi(n))).collect();
        assert!(
            widths.windows(2).all(|pair| pair[1] >= pair[0] - 1e-9 && pair[1] < pair[0] * 1.08)
        );
    }

    #[test]
    fn a_shared_error_cancels_in_a_difference() {
        let long = Uncertainty::default().with("zero", 0.5, Rectangular).with("a", 0.3, Normal);
        let difference = long.with("zero", -0.5, Rectangular).with("b", -0.4, Normal);
        assert!((difference.u95() - 0.5 * NORMAL_95).abs() < 1e-9);
    }
}
