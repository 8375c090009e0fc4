//! One result per kernel name: the paper's difference of trimmed means, or a plain mean.

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Map, Value};

use super::amounts::Amounts;
use super::budget::Budget;
use super::calls::{Call, Flag, LeftOut, Measured};
use super::figures::{Figures, Repeats, Scatter};
use super::table::BudgetTable;
use super::work::PerUnit;
use crate::analysis::sensors::state::Counter;
use crate::signal::{Cache, Code, Diagnostics, Work};

/// The paper drops the highest and lowest of 10 calls; this drops a tenth at each end, and at
/// least one call where there are this many.
const MIN_CALLS_TO_TRIM: usize = 5;

/// Where twice the loops add less than this share of a call's time, the difference is mostly noise.
const MIN_DIFFERENCE_SHARE: f64 = 0.1;

/// How a kernel's figures come from its calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Method {
    /// The trimmed mean with 2N loops minus that with N: the cost of N loops, without the launch.
    Difference,
    /// The mean of all its calls.
    Mean,
}

/// A kernel's calls that were left out, by reason.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[non_exhaustive]
pub struct LeftOutCounts {
    /// See [`LeftOut::Gap`].
    pub gap: usize,
    /// See [`LeftOut::Clipped`].
    pub clipped: usize,
    /// See [`LeftOut::Unconfirmed`].
    pub unconfirmed: usize,
    /// See [`LeftOut::ProbeOff`].
    pub probe_off: usize,
    /// See [`LeftOut::Unsettled`].
    pub unsettled: usize,
    /// See [`LeftOut::TooBrief`].
    pub too_brief: usize,
    /// See [`LeftOut::Profiled`].
    pub profiled: usize,
}

/// All the calls of one name.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Kernel {
    /// The name of its events.
    pub name: String,
    /// The parameters that all its calls share.
    pub parameters: Map<String, Value>,
    /// How the figures come from the calls.
    pub method: Method,
    /// The number of loops that the figures are for.
    pub loops: Option<u64>,
    /// The time that the figures are for.
    pub duration_s: Option<f64>,
    /// Its energy and power, which are absent if too few calls could be measured.
    #[serde(flatten)]
    pub figures: Figures,
    /// What its energy's uncertainty is made of.
    pub budget: Option<BudgetTable>,
    /// The figures per operation, where the kernel declares them.
    pub per_operation: Option<PerUnit>,
    /// The figures per byte, where the kernel declares them.
    pub per_byte: Option<PerUnit>,
    /// The figures per launch, where a call is made of launches.
    pub per_launch: Option<PerUnit>,
    /// The energy of all its calls together, if each was measured. Profiled ones do not count.
    pub total_energy_j: Option<f64>,
    /// The figures of that sum.
    #[serde(skip)]
    pub(crate) total: Option<Box<Figures>>,
    #[serde(skip)]
    pub(crate) total_duration_s: f64,
    /// For the user's own kernel, whether its buffers stayed in the L2 cache.
    pub cache: Option<Cache>,
    /// The card's clocks, temperature and counters during its calls, and those of a profiler.
    pub counters: Vec<Counter>,
    /// Where each event is a burst, the calls in the first. The figures are for one call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls_per_burst: Option<u32>,
    /// Its events.
    pub calls: usize,
    /// Those that were not left out, counted before trimming.
    pub calls_used: usize,
    /// Those that ran before the power had settled.
    pub calls_unsettled: usize,
    /// Those that ran while the card was throttled.
    pub calls_throttled: usize,
    /// Those that were left out.
    pub left_out: LeftOutCounts,
}

/// The mean of each group times its sign, or `None` if a group has no call.
fn combine(
    groups: Vec<(f64, Vec<&Measured>)>,
    method: Method,
    budget: &Budget,
) -> Option<(f64, Figures)> {
    let zero = groups.first()?.1.first()?.amounts.zeroed();
    let (mut amounts, mut shared, mut modelled, mut observed) =
        (zero.clone(), Vec::new(), Vec::new(), Vec::new());
    for (sign, mut calls) in groups {
        shared.resize(calls.first()?.shared.len(), zero.clone());
        calls.sort_by(|a, b| a.amounts.total_j().total_cmp(&b.amounts.total_j()));
        let trimmed = method == Method::Difference && calls.len() >= MIN_CALLS_TO_TRIM;
        let trim = if trimmed { (calls.len() / 10).max(1) } else { 0 };
        let kept = &calls[trim..calls.len() - trim];
        let weight = sign / kept.len() as f64;
        for call in kept {
            amounts = amounts.plus(weight, &call.amounts);
            shared = shared
                .into_iter()
                .zip(&call.shared)
                .map(|(sum, error): (Amounts, _)| sum.plus(weight, error))
                .collect();
            modelled.extend(call.random.iter().map(|error| zero.clone().plus(weight, error)));
        }
        observed.push(Repeats { calls: calls.iter().map(|call| &call.amounts).collect(), trim });
    }
    let repeated = observed.iter().all(|group| group.calls.len() > 1);
    let scatter =
        if repeated { Scatter::Observed(&observed) } else { Scatter::Modelled(&modelled) };
    Some((amounts.duration_s, Figures::new(&amounts, budget, &scatter, &shared)))
}

/// The sum of the calls, if each was measured. How they vary is no error of their sum.
fn total(calls: &[&Call<'_>], budget: &Budget) -> Option<Figures> {
    let counted = Vec::from_iter(calls.iter().filter(|call| !call.timed.event.details.profiled));
    let first = counted.first()?.measured.as_ref()?;
    let mut amounts = first.amounts.zeroed();
    let mut shared = vec![amounts.clone(); first.shared.len()];
    let mut random = Vec::new();
    for call in counted {
        let measured = call.measured.as_ref()?;
        let count = call.timed.event.details.burst.map_or(1.0, |burst| burst.calls.into());
        amounts = amounts.plus(count, &measured.amounts);
        shared =
            shared.into_iter().zip(&measured.shared).map(|(sum, it)| sum.plus(count, it)).collect();
        random.extend(measured.random.iter().map(|error| error.zeroed().plus(count, error)));
    }
    Some(Figures::new(&amounts, budget, &Scatter::Modelled(&random), &shared))
}

fn kernel(calls: &[&Call<'_>], budget: &Budget, diagnostics: &mut Diagnostics) -> Kernel {
    let first = calls[0].timed.event;
    let name = &first.name;
    let used = |wanted: &dyn Fn(Option<u64>) -> bool| -> Vec<&Measured> {
        let chosen = calls
            .iter()
            .filter(|call| call.left_out.is_none() && wanted(call.timed.event.details.loops));
        chosen.filter_map(|call| call.measured.as_ref()).collect()
    };
    let counts: Vec<Option<u64>> =
        BTreeSet::from_iter(calls.iter().map(|call| call.timed.event.details.loops))
            .into_iter()
            .collect();
    let (method, loops, groups) =
        match counts[..] {
            [Some(once), Some(twice)] if once.checked_mul(2) == Some(twice) => {
                let groups = vec![
                    (1.0, used(&|loops| loops == Some(twice))),
                    (-1.0, used(&|loops| loops == Some(once))),
                ];
                (Method::Difference, Some(once), groups)
            }
            [loops] => (Method::Mean, loops, vec![(1.0, used(&|_| true))]),
            _ => {
                diagnostics.add(Code::LoopCounts, format!(
                "`{name}` ran with loop counts that are not N and 2N, so its figures are means \
                 over unlike calls"
            ));
                (Method::Mean, None, vec![(1.0, used(&|_| true))])
            }
        };
    let shortest_s = calls.iter().map(|call| call.duration_s).fold(f64::INFINITY, f64::min);
    let mut result = combine(groups, method, budget);
    if method == Method::Difference
        && result
            .take_if(|(duration_s, _)| *duration_s < MIN_DIFFERENCE_SHARE * shortest_s)
            .is_some()
    {
        diagnostics.add(
            Code::LoopCounts,
            format!(
                "`{name}` has no result: it takes hardly longer with 2N loops than with N; raise N"
            ),
        );
    }
    let (duration_s, figures) = result.unzip();
    let left_out = |reason| calls.iter().filter(|call| call.left_out == Some(reason)).count();
    let mut parameters = first.details.parameters.clone();
    parameters.retain(|key, value| {
        calls.iter().all(|call| call.timed.event.details.parameters.get(key) == Some(value))
    });
    let figures = figures.unwrap_or_default();
    let per_unit = |count: fn(&Work) -> Option<f64>| {
        let is_counted = |call: &&&Call<'_>| match method {
            Method::Difference => call.timed.event.details.loops == loops,
            Method::Mean => call.left_out.is_none() || figures.energy_j.is_none(),
        };
        PerUnit::new(
            &figures,
            calls
                .iter()
                .filter(is_counted)
                .map(|call| count(call.timed.event.details.work.as_deref()?)),
        )
    };
    let total = total(calls, budget).map(Box::new);
    Kernel {
        name: name.clone(),
        parameters,
        method,
        loops,
        duration_s,
        per_operation: per_unit(|work| work.operations),
        per_byte: per_unit(|work| work.bytes),
        per_launch: per_unit(|work| work.launches.map(|launches| launches as f64)),
        budget: figures.budget().map(BudgetTable::without_sources),
        figures,
        total_energy_j: total.as_ref().and_then(|total| total.energy_j),
        total,
        total_duration_s: calls
            .iter()
            .filter(|call| !call.timed.event.details.profiled)
            .map(|call| {
                let each_s =
                    call.measured.as_ref().map_or(call.duration_s, |it| it.amounts.duration_s);
                each_s * call.timed.event.details.burst.map_or(1.0, |burst| burst.calls.into())
            })
            .sum(),
        cache: first.details.work.as_ref().and_then(|work| work.cache),
        counters: Vec::new(),
        calls_throttled: 0,
        calls_per_burst: first.details.burst.map(|it| it.calls),
        calls: calls.len(),
        calls_used: used(&|_| true).len(),
        calls_unsettled: calls.iter().filter(|call| call.flags.contains(&Flag::Unsettled)).count(),
        left_out: LeftOutCounts {
            gap: left_out(LeftOut::Gap),
            clipped: left_out(LeftOut::Clipped),
            unconfirmed: left_out(LeftOut::Unconfirmed),
            probe_off: left_out(LeftOut::ProbeOff),
            unsettled: left_out(LeftOut::Unsettled),
            too_brief: left_out(LeftOut::TooBrief),
            profiled: left_out(LeftOut::Profiled),
        },
    }
}

/// In the plan's order where the events give it, and otherwise in order of first call.
pub fn summarise(
    calls: &[Call<'_>],
    budget: &Budget,
    diagnostics: &mut Diagnostics,
) -> Vec<Kernel> {
    let (mut groups, mut positions): (Vec<Vec<&Call<'_>>>, HashMap<&str, usize>) =
        (Vec::new(), HashMap::new());
    for call in calls {
        let position = *positions.entry(&call.timed.event.name).or_insert(groups.len());
        groups.resize(positions.len(), Vec::new());
        groups[position].push(call);
    }
    groups.sort_by_key(|group| group[0].timed.event.details.step);
    let of_group = |group: &Vec<&Call<'_>>| {
        let mut own = Diagnostics::default();
        (kernel(group, budget, &mut own), own)
    };
    let (kernels, more): (_, Vec<_>) = groups.par_iter().map(of_group).unzip();
    diagnostics.extend(more.into_iter().flatten());
    kernels
}
