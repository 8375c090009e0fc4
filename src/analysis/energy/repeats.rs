//! How repeated calls give one figure: their mean, or the paper's difference of two, with its
//! repeatability.

use std::collections::HashMap;

use super::amounts::Amounts;
use super::budget::Budget;
use super::calls::{Call, LAUNCH, Measured};
use super::figures::{Figures, Repeats, Scatter};
use crate::analysis::stats::{mean, variance};

/// The paper drops the highest and lowest of 10 calls; this drops a tenth at each end, and at
/// least one call where there are this many.
const MIN_CALLS_TO_TRIM: usize = 5;

/// A scatter that is pooled from fewer degrees of freedom gives an interval too wide to be of use.
const MIN_POOLED_FREEDOM: f64 = 2.0;

/// N and 2N loops are in proportion to within this share of a call, beyond so many times their
/// `u95`. The second share is for calls whose scatter is not known.
const PROPORTION_SHARE: f64 = 0.02;
const PROPORTION_U95S: f64 = 1.5;
const UNKNOWN_PROPORTION_SHARE: f64 = 0.1;

/// A launch draws at most this many times the kernel's power.
const MAX_LAUNCH_POWER: f64 = 2.0;

/// Where the launch cannot be taken out, it is allowed for as a time of this standard uncertainty.
const LAUNCH_S: f64 = 25e-6;

/// Calls whose mean enters a figure, with its factor.
pub type Group<'a> = (f64, &'a [&'a Measured]);

/// How like calls vary, as shares of their duration and of their power.
#[derive(Debug, Clone, Copy)]
pub struct Pool {
    duration: f64,
    power: f64,
    freedom: f64,
}

/// What stands for the scatter of a call that was not repeated.
#[derive(Debug, Clone, Copy)]
pub enum Unrepeated {
    /// The call itself is what is measured, as a command or a phase of a program is.
    Itself,
    /// It stands for its kernel, and varies as the run's other kernels do.
    Pooled(Pool),
    Unknown,
}

fn duration_and_power(call: &Measured) -> [f64; 2] {
    [call.amounts.duration_s, call.amounts.total_j() / call.amounts.duration_s]
}

impl Unrepeated {
    /// From the kernels that were repeated or, failing those, from how the kernels' calls with N
    /// and 2N loops differ from one another in the same way.
    pub fn pooled(calls: &[Call<'_>]) -> Self {
        let mut groups: HashMap<(&str, Option<u64>), Vec<[f64; 2]>> = HashMap::new();
        let mut keys = Vec::new();
        for call in calls.iter().filter(|call| call.left_out.is_none()) {
            let key = (call.timed.event.name.as_str(), call.timed.event.details.loops);
            keys.extend((!groups.contains_key(&key)).then_some(key));
            groups.entry(key).or_default().extend(call.measured.iter().map(duration_and_power));
        }
        let (mut squares, mut freedom) = ([0.0; 2], 0.0);
        for group in keys.iter().map(|key| &groups[key]).filter(|group| group.len() > 1) {
            for (part, sum) in squares.iter_mut().enumerate() {
                let values = Vec::from_iter(group.iter().map(|call| call[part]));
                *sum += variance(&values) * (group.len() - 1) as f64 / mean(&values).powi(2);
            }
            freedom += (group.len() - 1) as f64;
        }
        let pair = |&(name, loops): &(&str, Option<u64>)| {
            let twice = groups.get(&(name, Some(loops?.checked_mul(2)?)))?;
            let ([once], [twice]) = (&groups[&(name, loops)][..], &twice[..]) else { return None };
            Some([0, 1].map(|part| (twice[part] / once[part]).ln()))
        };
        let ratios = Vec::from_iter(keys.iter().filter_map(pair));
        if freedom < MIN_POOLED_FREEDOM && ratios.len() > 1 {
            freedom = (ratios.len() - 1) as f64;
            let of_ratios =
                |part: usize| variance(&Vec::from_iter(ratios.iter().map(|it| it[part])));
            squares = [0, 1].map(|part| freedom * of_ratios(part) / 2.0);
        }
        let [duration, power] = squares.map(|squares| (squares / freedom).sqrt());
        if freedom >= MIN_POOLED_FREEDOM && (duration + power).is_finite() {
            Self::Pooled(Pool { duration, power, freedom })
        } else {
            Self::Unknown
        }
    }
}

impl Pool {
    fn errors(self, call: &Amounts) -> [Amounts; 2] {
        let mut drawn = call.zeroed().plus(self.power, call);
        (drawn.duration_s, drawn.above_idle_j) = (0.0, drawn.energy_j.clone());
        [call.zeroed().plus(self.duration, call), drawn]
    }
}

/// The sum of calls' amounts and errors, each with its weight.
pub struct Sum {
    pub amounts: Amounts,
    pub shared: Vec<Amounts>,
    pub random: Vec<Amounts>,
}

impl Sum {
    /// `None` for no calls.
    pub fn of<'a>(
        calls: impl IntoIterator<Item = (f64, &'a Measured)>,
        with_random: bool,
    ) -> Option<Self> {
        let mut calls = calls.into_iter().peekable();
        let zero = calls.peek()?.1.amounts.zeroed();
        let mut sum = Self { amounts: zero.clone(), shared: Vec::new(), random: Vec::new() };
        for (weight, call) in calls {
            sum.amounts.add(weight, &call.amounts);
            sum.shared.resize(sum.shared.len().max(call.shared.len()), zero.clone());
            sum.shared.iter_mut().zip(&call.shared).for_each(|(sum, error)| sum.add(weight, error));
            let random = call.random.iter().filter(|_| with_random);
            sum.random.extend(random.map(|error| zero.clone().plus(weight, error)));
        }
        Some(sum)
    }
}

type Weighted<'a> = Vec<(f64, &'a Measured)>;

/// The calls that count with their weights, and each group's repeats. `None` if a group has no call.
fn weighted<'a>(
    groups: &[Group<'a>],
    is_trimmed: bool,
) -> Option<(Weighted<'a>, Vec<Repeats<'a>>)> {
    let (mut kept, mut observed) = (Vec::new(), Vec::new());
    for &(factor, calls) in groups {
        let mut calls = Some(calls.to_vec()).filter(|calls| !calls.is_empty())?;
        let trim = if is_trimmed && calls.len() >= MIN_CALLS_TO_TRIM {
            calls.sort_by(|a, b| a.amounts.total_j().total_cmp(&b.amounts.total_j()));
            (calls.len() / 10).max(1)
        } else {
            0
        };
        let middle = &calls[trim..calls.len() - trim];
        kept.extend(middle.iter().map(|&call| (factor / middle.len() as f64, call)));
        let calls = calls.iter().map(|call| &call.amounts).collect();
        observed.push(Repeats { calls, trim, factor });
    }
    (!groups.is_empty()).then_some((kept, observed))
}

pub fn trimmed_j(groups: &[Group<'_>]) -> Option<f64> {
    Some(
        weighted(groups, true)?
            .0
            .iter()
            .map(|(weight, call)| weight * call.amounts.total_j())
            .sum(),
    )
}

pub struct Combiner<'a> {
    pub budget: &'a Budget,
    pub unrepeated: Unrepeated,
}

/// What became of a kernel with N and 2N loops.
pub enum Proportion {
    /// With the part of the difference that is due to the loops' growing dearer, in joules.
    Holds(f64),
    /// With the ratios of the durations and of the energies.
    Fails([f64; 2]),
}

impl Combiner<'_> {
    /// The duration and the figures, or `None` if a group has no call. `allowance` gives a further
    /// error from the amounts.
    pub fn figures(
        &self,
        groups: &[Group<'_>],
        is_trimmed: bool,
        allowance: impl Fn(&Amounts) -> Option<Amounts>,
    ) -> Option<(f64, Figures)> {
        let (kept, observed) = weighted(groups, is_trimmed)?;
        let is_repeated = observed.iter().all(|group| group.calls.len() > 1);
        let Sum { amounts, mut shared, random } = Sum::of(kept.iter().copied(), !is_repeated)?;
        if let Some(error) = allowance(&amounts) {
            shared.resize(shared.len().max(LAUNCH + 1), amounts.zeroed());
            shared[LAUNCH] = error;
        }
        let variance =
            |errors: &[Amounts]| errors.iter().map(|it| it.total_j().powi(2)).sum::<f64>();
        let mut pooled = Vec::new();
        let scatter = match self.unrepeated {
            _ if is_repeated => Scatter::Observed(&observed),
            Unrepeated::Itself => Scatter::Modelled(&random),
            Unrepeated::Unknown => Scatter::Unknown,
            Unrepeated::Pooled(pool) => {
                for (weight, call) in &kept {
                    pooled.extend(
                        pool.errors(&call.amounts).map(|it| it.zeroed().plus(*weight, &it)),
                    );
                }
                // A brief or faint kernel may be noisier than the others.
                let larger = if variance(&pooled) > variance(&random) { &pooled } else { &random };
                Scatter::Pooled(larger, pool.freedom)
            }
        };
        Some((amounts.duration_s, Figures::new(&amounts, self.budget, &scatter, &shared)))
    }

    /// Twice a call of N loops less one of 2N leaves the launch, if the loops all cost the same. A
    /// launch takes no negative time or energy, and no more than its time allows.
    pub fn proportion(&self, once: &[&Measured], twice: &[&Measured]) -> Option<Proportion> {
        let (launch_s, launch) = self.figures(&[(2.0, once), (-1.0, twice)], true, |_| None)?;
        let of_once = once.iter().map(|&call| (1.0 / once.len() as f64, call));
        let call = Sum::of(of_once, false)?.amounts;
        let (call_j, launch_j) = (call.total_j(), launch.energy_j?);
        let slack = |size: f64, u95: Option<f64>| match u95 {
            Some(u95) => PROPORTION_SHARE * size.abs() + PROPORTION_U95S * u95,
            None => UNKNOWN_PROPORTION_SHARE * size.abs(),
        };
        let slack_j = slack(call_j, launch.repeat_u95_j.or(launch.u95_j));
        let most_j = MAX_LAUNCH_POWER * call_j * launch_s.max(0.0) / call.duration_s;
        let holds = launch_s >= -slack(call.duration_s, launch.duration_u95_s)
            && (-slack_j..=most_j + slack_j).contains(&launch_j);
        Some(if holds {
            Proportion::Holds((-launch_j - launch.repeat_u95_j.unwrap_or(f64::INFINITY)).max(0.0))
        } else {
            Proportion::Fails([2.0 - launch_s / call.duration_s, 2.0 - launch_j / call_j])
        })
    }
}

/// The error of a call's figures that stand for its loops alone.
pub fn launch_allowance(call: &Amounts) -> Amounts {
    call.zeroed().plus((LAUNCH_S / call.duration_s).min(0.5), call)
}
