//! What the order of a kernel's calls adds to the uncertainty of their mean. Their standard error
//! takes them for independent, and a card that warms up or changes its clock makes them less so.

use std::collections::BTreeMap;

use crate::analysis::stats::{Plane, known, mean, variance};
use crate::signal::{Distribution, student_95};

/// Fewer calls leave a line one degree of freedom, or none.
const MIN_CALLS_FOR_TREND: usize = 4;

/// Few batches are long, and so outlast the correlation; fewer still would give no variance.
const BATCHES: usize = 5;

/// The 95% factor of a normal term.
const NORMAL_95: f64 = 1.96;

/// Both are shares of the mean.
#[derive(Debug, Clone, Copy, Default)]
pub struct Drift {
    /// The part of the change from the first call to the last that noise does not explain.
    pub trend: f64,
    /// The part of the standard error of batch means that independent calls do not explain.
    correlated: f64,
}

fn trend(shares: &[f64]) -> f64 {
    let count = shares.len() as f64;
    let point = |(number, &share): (usize, &f64)| ([number as f64 / count], share, 1.0);
    let line = Plane::fit(shares.iter().enumerate().map(point));
    let spread = (count - count.recip()) / 12.0;
    let slope_variance = line.residual_squares.max(0.0) / (count - 2.0) / spread;
    let by_chance = student_95(count - 2.0).powi(2) * slope_variance;
    (line.slopes[0].powi(2) - by_chance).max(0.0).sqrt().copysign(line.slopes[0])
}

fn correlated(shares: &[f64]) -> f64 {
    let edge = |batch: usize| batch * shares.len() / BATCHES;
    let means = Vec::from_iter((0..BATCHES).map(|it| mean(&shares[edge(it)..edge(it + 1)])));
    (variance(&means) / BATCHES as f64 - variance(shares) / shares.len() as f64).max(0.0).sqrt()
}

impl Drift {
    /// Of calls in order of time, each with its loop count and its energy.
    pub fn of(calls: &[(Option<u64>, f64)]) -> Self {
        let mut sums = BTreeMap::<Option<u64>, (f64, f64)>::new();
        for &(loops, joules) in calls {
            let (total_j, count) = sums.entry(loops).or_default();
            (*total_j, *count) = (*total_j + joules, *count + 1.0);
        }
        let share = |&(loops, joules): &(Option<u64>, f64)| {
            let (total_j, count) = sums[&loops];
            known(joules * count / total_j - 1.0).filter(|_| count > 1.0)
        };
        let shares = Vec::from_iter(calls.iter().filter_map(share));
        Self {
            trend: if shares.len() >= MIN_CALLS_FOR_TREND { trend(&shares) } else { 0.0 },
            correlated: if shares.len() >= 2 * BATCHES { correlated(&shares) } else { 0.0 },
        }
    }

    /// A run that drifts might have ended up anywhere on its line or a little beyond, so half the
    /// trend is a standard uncertainty, which no number of calls reduces.
    pub fn terms(self) -> [(f64, Distribution); 2] {
        // Pooled with the calls' many degrees of freedom, the batches' few would be lost.
        let widening = student_95((BATCHES - 1) as f64) / NORMAL_95;
        [self.trend / 2.0, widening * self.correlated].map(|share| (share, Distribution::Normal))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::planted::{Noise, assert_near};
    use crate::signal::u95_of;

    /// The share of 500 runs whose interval holds the true mean, and that interval's mean width
    /// over the one for independent calls. Each call keeps `memory` of the last one's deviation.
    fn coverage_and_widening(memory: f64) -> (f64, f64) {
        let mut noise = Noise::new(1);
        let run = |_| {
            let mut deviation = noise.normal(0.01);
            let energies_j = Vec::from_iter((0..80).map(|_| {
                deviation = memory * deviation + noise.normal(0.01 * (1.0 - memory.powi(2)).sqrt());
                1.0 + deviation
            }));
            let plain = ((variance(&energies_j) / 80.0).sqrt(), Distribution::Student(79.0));
            let drift = Drift::of(&Vec::from_iter(energies_j.iter().map(|&it| (None, it))));
            let u95 = u95_of(drift.terms().into_iter().chain([plain]));
            (f64::from((mean(&energies_j) - 1.0).abs() <= u95), u95 / u95_of([plain]))
        };
        let (covered, widenings): (Vec<f64>, Vec<f64>) = (0..500).map(run).unzip();
        (mean(&covered), mean(&widenings))
    }

    #[test]
    fn correlated_calls_are_covered_and_independent_ones_cost_little() {
        for memory in [0.0, 0.5, 0.9] {
            let (coverage, widening) = coverage_and_widening(memory);
            assert!(coverage >= 0.9, "{memory}: {coverage}");
            assert!(memory > 0.0 || widening < 1.4, "{widening}");
        }
    }

    #[test]
    fn a_planted_trend_is_recovered_through_two_loop_counts() {
        let mut noise = Noise::new(2);
        let call = |number: u64| {
            let loops = 1 + number % 2;
            let level = 1.02 - 0.04 * number as f64 / 60.0 + noise.normal(0.001);
            (Some(loops), loops as f64 * level)
        };
        assert_near(Drift::of(&Vec::from_iter((0..60).map(call))).trend, -0.04, 0.002);
    }
}
