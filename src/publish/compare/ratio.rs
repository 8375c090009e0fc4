//! One side's mean energy over the other's, and its uncertainty.
//!
//! That has three parts. The devices' errors cancel where both sides share them. Each run's own
//! errors add up. How runs vary is measured where there are enough of them, and otherwise is the
//! scatter of their calls together with an allowance.

use std::collections::BTreeMap;
use std::f64::consts::SQRT_2;

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::run::{Errors, Share};
use crate::analysis::stats::{known, mean, variance};
use crate::signal::{Distribution, student_95, u95_of};

/// With three runs, the variation has one degree of freedom, and Student's factor is 12.7.
pub const MIN_RUNS_TO_MEASURE: usize = 4;

/// A side of this many runs gives its own variance. One of fewer also takes the other side's.
const MIN_RUNS_FOR_OWN_VARIANCE: usize = 3;

/// Stands for the degrees of freedom of a normal term.
const MANY_DEGREES: f64 = 1e4;

/// Each run's energy, which is above zero, and its errors.
pub type Side<'a> = [(f64, &'a Errors)];

#[derive(Debug, Clone)]
pub struct Ratio {
    pub value: f64,
    /// The share within which two single runs agree 19 times in 20, as measured or assumed.
    pub run_variation: f64,
    /// The errors that both sides have, by name, and whether that is only assumed.
    pub shared: BTreeMap<String, bool>,
    /// Of the devices, the analysis and the allowance, as shares of the value.
    systematic: Vec<Share>,
    /// What differs by chance from one energy to the next.
    random: Vec<Share>,
}

fn squares<'a>(shares: impl IntoIterator<Item = &'a Share>) -> f64 {
    shares.into_iter().map(|share| share.0.powi(2)).sum()
}

fn energies_j(side: &Side<'_>) -> Vec<f64> {
    side.iter().map(|run| run.0).collect()
}

/// Between a side's runs, as a share of their mean; 0 for a single one.
fn run_variance(side: &Side<'_>) -> f64 {
    let energies_j = energies_j(side);
    known(variance(&energies_j) / mean(&energies_j).powi(2)).unwrap_or(0.0)
}

/// What the calls' scatter does to a side's mean, beyond a variance that each run has already.
fn scatter_beyond(side: &Side<'_>, counted: f64) -> Vec<Share> {
    let of_run = |run: &(f64, &Errors)| {
        let shares = run.1.scatter.clone().unwrap_or_default();
        let weight = (1.0 - counted / squares(&shares)).max(0.0).sqrt() / side.len() as f64;
        shares.into_iter().map(move |(share, distribution)| (weight * share, distribution))
    };
    side.iter().flat_map(of_run).collect()
}

impl Ratio {
    /// `allowance` is the run variation that is assumed. With `is_independent` nothing cancels.
    pub fn of(sides: [&Side<'_>; 2], allowance: f64, is_independent: bool) -> Option<Self> {
        let [before_j, after_j] = sides.map(|side| mean(&energies_j(side)));
        let mut ratio = Self {
            value: after_j / before_j,
            run_variation: allowance,
            shared: BTreeMap::new(),
            systematic: Vec::new(),
            random: Vec::new(),
        };
        ratio.add_errors(sides, is_independent);
        ratio.add_variation(sides)?;
        known(squares(ratio.systematic.iter().chain(&ratio.random))).map(|_| ratio)
    }

    fn add_errors(&mut self, sides: [&Side<'_>; 2], is_independent: bool) {
        let mut lasting = BTreeMap::<(u64, bool), (Share, Option<bool>)>::new();
        for (side, is_after) in sides.into_iter().zip([false, true]) {
            let total_j: f64 = energies_j(side).iter().sum();
            for (joules, errors) in side {
                let weight = if is_after { joules / total_j } else { -joules / total_j };
                self.systematic.extend(errors.passing.iter().map(|it| (weight * it.0, it.1)));
                for (name, error, (share, distribution)) in &errors.lasting {
                    let (sum, of_baseline) = lasting
                        .entry((error.identity, is_independent && is_after))
                        .or_insert(((0.0, *distribution), (!is_after).then_some(error.is_assumed)));
                    sum.0 += weight * share;
                    if let Some(is_assumed) = of_baseline.filter(|_| is_after) {
                        self.shared.insert(name.clone(), is_assumed || error.is_assumed);
                    }
                }
            }
        }
        self.systematic.extend(lasting.into_values().map(|it| it.0));
    }

    /// `None` where neither the runs nor their calls show any of it.
    fn add_variation(&mut self, sides: [&Side<'_>; 2]) -> Option<()> {
        let counts = sides.map(|side| side.len() as f64);
        let freedom = counts[0] + counts[1] - 2.0;
        let of_side = |number: usize| (counts[number] - 1.0) * run_variance(sides[number]);
        let pooled = (of_side(0) + of_side(1)) / freedom.max(1.0);
        let of_means = |variance: f64| (variance / counts[0] + variance / counts[1]).sqrt();
        let between_two = student_95(MANY_DEGREES) * SQRT_2;
        let runs = || sides.into_iter().flatten();
        if runs().count() < MIN_RUNS_TO_MEASURE {
            let scatters = runs().map(|run| run.1.scatter.as_ref().map(squares));
            let within = mean(&scatters.collect::<Option<Vec<f64>>>()?);
            // Two runs of a side may already be further apart than is assumed.
            let between = (self.run_variation / between_two).powi(2).max(pooled - within);
            self.run_variation = between_two * between.sqrt();
            self.systematic.push((of_means(between), Distribution::Normal));
            self.random.extend(sides.into_iter().flat_map(|side| scatter_beyond(side, 0.0)));
            return Some(());
        }
        self.run_variation = between_two * pooled.sqrt();
        let has_own = |side: &&Side<'_>| side.len() >= MIN_RUNS_FOR_OWN_VARIANCE;
        if sides.iter().all(has_own) {
            self.random.extend(sides.into_iter().zip(counts).map(|(side, count)| {
                ((run_variance(side) / count).sqrt(), Distribution::Student(count - 1.0))
            }));
        } else {
            self.random.push((of_means(pooled), Distribution::Student(freedom)));
            let small = sides.into_iter().filter(|side| !has_own(side));
            self.random.extend(small.flat_map(|side| scatter_beyond(side, pooled)));
        }
        Some(())
    }

    /// The half-width of the value's 95% interval.
    pub fn u95(&self) -> f64 {
        self.value * u95_of(self.systematic.iter().chain(&self.random).copied())
    }

    /// That of an interval which holds together with those of so many energies (Bonferroni). The
    /// systematic errors are much the same for all of them, and are not widened.
    pub fn joint_u95(&self, count: usize) -> f64 {
        let spread = |&(share, distribution): &Share| match distribution {
            Distribution::Student(freedom) => share.powi(4) / freedom,
            _ => 0.0,
        };
        let variance = squares(&self.random);
        let freedom = variance.powi(2) / self.random.iter().map(spread).sum::<f64>();
        let freedom = known(freedom).unwrap_or(MANY_DEGREES).clamp(1.0, MANY_DEGREES);
        let widening = StudentsT::new(0.0, 1.0, freedom).map_or(1.0, |student| {
            student.inverse_cdf(1.0 - 0.025 / count.max(1) as f64) / student.inverse_cdf(0.975)
        });
        let random = self.random.iter().map(|it| (widening * it.0, it.1));
        self.value * u95_of(self.systematic.iter().copied().chain(random))
    }
}

#[cfg(test)]
mod tests {
    use super::super::devices::Lasting;
    use super::*;
    use crate::analysis::planted::{Noise, assert_near};

    fn errors(device: u64, gain: f64, scatter: Option<f64>) -> Errors {
        let lasting = Lasting { identity: device, is_assumed: false };
        Errors {
            lasting: vec![("gain".to_owned(), lasting, (gain, Distribution::Normal))],
            passing: Vec::new(),
            scatter: scatter.map(|share| vec![(share, Distribution::Normal)]),
        }
    }

    /// The share of 1,000 comparisons that find a change, where runs vary by `sigma`.
    fn found(counts: [usize; 2], sigma: f64, rise: f64) -> f64 {
        let (mut noise, errors) = (Noise::new(1), errors(0, 0.03, Some(0.001)));
        let is_found = |_| {
            let [before, after] =
                [(counts[0], 1.0), (counts[1], 1.0 + rise)].map(|(count, level)| {
                    Vec::from_iter(
                        (0..count).map(|_| (level * (1.0 + noise.normal(sigma)), &errors)),
                    )
                });
            let ratio = Ratio::of([&before, &after], 0.025, false).unwrap();
            f64::from((ratio.value - 1.0).abs() > ratio.u95())
        };
        mean(&Vec::from_iter((0..1000).map(is_found)))
    }

    #[test]
    fn like_runs_differ_one_time_in_twenty_however_much_they_vary() {
        for counts in [[2, 2], [3, 1], [1, 8], [3, 3], [10, 2], [6, 6]] {
            for sigma in [0.005, 0.05] {
                assert_near(found(counts, sigma, 0.0), 0.045, 0.025);
            }
        }
    }

    #[test]
    fn few_runs_that_vary_as_assumed_differ_seldom_and_show_a_rise_of_five_percent() {
        for counts in [[1, 1], [2, 1], [3, 3]] {
            assert!(found(counts, 0.009, 0.0) < 0.07, "{counts:?}");
            assert!(found(counts, 0.009, 0.05) > 0.94, "{counts:?}");
        }
    }

    #[test]
    fn a_gain_cancels_only_on_one_device() {
        let (one, other) = (errors(1, 0.03, Some(0.0)), errors(2, 0.03, Some(0.0)));
        let ratio = |after, is_independent| {
            Ratio::of([&[(10.0, &one)], &[(10.0, after)]], 0.0, is_independent).unwrap()
        };
        assert!(ratio(&one, false).u95() < 1e-12 && ratio(&one, false).shared.len() == 1);
        for apart in [ratio(&other, false), ratio(&one, true)] {
            assert_near(apart.u95(), 1.96 * SQRT_2 * 0.03, 1e-4);
            assert!(apart.shared.is_empty());
        }
    }

    #[test]
    fn a_noisy_run_does_not_borrow_the_quiet_of_the_baseline() {
        let (quiet, noisy) = (errors(0, 0.0, Some(0.001)), errors(0, 0.0, Some(0.2)));
        let before = [9.99, 10.0, 10.01, 10.0].map(|joules| (joules, &quiet));
        assert_near(Ratio::of([&before, &[(10.0, &noisy)]], 0.0, false).unwrap().u95(), 0.39, 0.01);
    }

    #[test]
    fn an_unknown_scatter_takes_several_runs() {
        let unknown = errors(0, 0.0, None);
        let runs = [9.9, 10.1].map(|joules| (joules, &unknown));
        assert!(Ratio::of([&runs[..1], &runs[1..]], 0.025, false).is_none());
        // Student's factor for two degrees of freedom, times √2 percent.
        assert_near(Ratio::of([&runs, &runs], 0.025, false).unwrap().u95(), 0.06085, 1e-4);
    }
}
