//! Keeps a kernel's figure to one state of the card, by finding the calls that ran before it had
//! reached its working clocks, or while it was throttled.
//!
//! Every marker is the same work, so the markers show the card's state whatever the kernels are. A
//! call is also compared with the late calls of its own kernel.

use std::collections::HashMap;

use super::calls::{Call, Flag, LeftOut};
use crate::analysis::stats::{median, quantile, robust_sigma};
use crate::signal::{Code, Diagnostics};

/// A smaller difference in power is taken for thermal drift.
const MIN_DIFFERENCE: f64 = 0.05;

/// After a pause this long a card may have dropped its clocks.
const REST_S: f64 = 1.0;

/// A card may take 0.3 s to boost, and a shorter run has no settled calls to compare with.
const MIN_RUN_S: f64 = 0.4;

/// A late boost does not move the power of a call this long by the least difference, so such a
/// call that differs from its fellows did other work.
const LONG_CALL_S: f64 = 2.0;

/// A difference must also pass this many standard deviations of like calls or markers, so that
/// noise is not flagged.
const MIN_SIGMAS: f64 = 5.0;

/// Fewer markers do not show their own noise.
const MIN_MARKERS: usize = 6;

/// The markers' full height is a high quantile, or the median of the last so many if that is higher.
const TOP_QUANTILE: f64 = 0.9;
const CLOSING_MARKERS: usize = 5;

/// Full clocks that end for good within this share of the run are the sprint before a cap bites,
/// and the capped state is the card's own.
const MAX_SPRINT_SHARE: f64 = 0.25;

/// What the card reported of its states, and what to do about them.
#[derive(Debug, Default)]
pub struct States {
    /// For each call, whether the card said that it was throttled.
    pub throttled: Vec<bool>,
    /// Whether a kernel's figure is kept to one state.
    pub keeps_one: bool,
}

/// A marker's start on the timeline, and its power above idle.
pub type MarkerLevel = (f64, f64);

fn power_w(call: &Call<'_>) -> f64 {
    call.measured.as_ref().map_or(f64::NAN, |it| it.amounts.total_j() / it.amounts.duration_s)
}

fn bursts<'a, 'b>(calls: &'a mut [Call<'b>]) -> impl Iterator<Item = &'a mut [Call<'b>]> {
    calls.chunk_by_mut(|call, next| next.timed.start_s - call.timed.end_s < REST_S)
}

fn flag(call: &mut Call<'_>, flag: Flag) {
    call.flags.extend((!call.flags.contains(&flag)).then_some(flag));
}

/// For each marker, whether it is below the card's working state or above it.
fn departures(markers: &[MarkerLevel]) -> Vec<[bool; 2]> {
    let levels_w = Vec::from_iter(markers.iter().map(|marker| marker.1));
    let median_from = |first: usize| median(levels_w[first..].iter().copied());
    let steps_w = levels_w.windows(2).map(|pair| (pair[1] - pair[0]) / 2_f64.sqrt());
    let closing_w = median_from(levels_w.len() - CLOSING_MARKERS);
    let top_w = quantile(levels_w.iter().copied(), TOP_QUANTILE).max(closing_w);
    let limit_w = (MIN_DIFFERENCE * top_w.abs()).max(MIN_SIGMAS * robust_sigma(steps_w));
    let is_full = |level_w: &f64| (level_w - top_w).abs() <= limit_w;
    let full_until = levels_w.iter().rposition(is_full).unwrap_or(0) + 1;
    let working_w = if (full_until as f64) < MAX_SPRINT_SHARE * levels_w.len() as f64 {
        median_from(2 * levels_w.len() / 3)
    } else {
        median(levels_w.iter().copied().filter(is_full))
    };
    levels_w.iter().map(|it| [*it < working_w - limit_w, *it > working_w + limit_w]).collect()
}

/// The calls that open a burst between markers of another height are unsettled, and later ones
/// beside a low marker are throttled.
fn flag_by_markers(calls: &mut [Call<'_>], markers: &[MarkerLevel], diagnostics: &mut Diagnostics) {
    if markers.len() < MIN_MARKERS {
        return;
    }
    let (departures, all, mut throttled) = (departures(markers), calls.len(), 0);
    for burst in bursts(calls) {
        let mut is_opening = true;
        for call in burst {
            let next = markers.partition_point(|marker| marker.0 < call.timed.start_s);
            let near_s = call.timed.start_s - REST_S..call.timed.end_s + REST_S;
            let beside = (next.saturating_sub(1)..markers.len().min(next + 1))
                .filter(|&marker| near_s.contains(&markers[marker].0));
            let [is_low, is_high] =
                [0, 1].map(|side| beside.clone().any(|marker| departures[marker][side]));
            is_opening &= is_low || is_high;
            if is_opening {
                flag(call, Flag::Unsettled);
            } else if is_low {
                throttled += usize::from(!call.flags.contains(&Flag::Throttled));
                flag(call, Flag::Throttled);
            }
        }
    }
    if throttled > 0 {
        diagnostics.add(
            Code::Throttled,
            format!("{throttled} of {all} calls ran beside markers that show the card slowed down"),
        );
    }
}

/// In each burst, the unsettled calls are the opening interval in which most differ from their
/// kernel's late calls, so a lone outlier later on is not one.
fn flag_by_own_kernel(calls: &mut [Call<'_>]) {
    let mut by_kernel: HashMap<(&str, Option<u64>), Vec<usize>> = HashMap::new();
    let is_compared = |call: &Call<'_>| is_usual(call) && call.duration_s < LONG_CALL_S;
    for (number, call) in calls.iter().enumerate().filter(|it| is_compared(it.1)) {
        let event = call.timed.event;
        by_kernel.entry((&event.name, event.details.loops)).or_default().push(number);
    }
    let (mut differences, mut late_differences) = (vec![f64::NAN; calls.len()], Vec::new());
    for numbers in by_kernel.values().filter(|numbers| numbers.len() > 1) {
        let late = &numbers[(numbers.len() * 2 / 3).min(numbers.len() - 2).max(1)..];
        let settled_w = median(late.iter().map(|&number| power_w(&calls[number])));
        numbers
            .iter()
            .for_each(|&number| differences[number] = power_w(&calls[number]) / settled_w - 1.0);
        late_differences.extend(
            late.windows(2)
                .map(|pair| (differences[pair[1]] - differences[pair[0]]) / 2_f64.sqrt()),
        );
    }
    let limit = MIN_DIFFERENCE.max(MIN_SIGMAS * robust_sigma(late_differences));
    let mut differences = differences.into_iter();
    for burst in bursts(calls) {
        let (mut balance, mut best) = (0, (0, 0));
        for (number, difference) in
            differences.by_ref().take(burst.len()).enumerate().filter(|(_, d)| !d.is_nan())
        {
            balance += if difference.abs() > limit { 1 } else { -1 };
            if balance > best.0 {
                best = (balance, number + 1);
            }
        }
        burst[..best.1].iter_mut().for_each(|call| flag(call, Flag::Unsettled));
    }
}

/// Whether it was measured, with the card in its working state.
pub fn is_usual(call: &Call<'_>) -> bool {
    power_w(call).is_finite()
        && !call.flags.iter().any(|flag| [Flag::Unsettled, Flag::Throttled].contains(flag))
}

pub fn flag_states(
    calls: &mut [Call<'_>],
    states: &States,
    markers: &[MarkerLevel],
    diagnostics: &mut Diagnostics,
) {
    let reported = calls.iter_mut().zip(&states.throttled).filter(|it| *it.1);
    reported.for_each(|(call, _)| flag(call, Flag::Throttled));
    if let [first, .., last] = calls
        && last.timed.end_s - first.timed.start_s < MIN_RUN_S
    {
        diagnostics.add(
            Code::Unsettled,
            format!(
                "the calls span less than {MIN_RUN_S} s, too little to show whether the card had \
                 reached its clocks"
            ),
        );
    }
    flag_by_markers(calls, markers, diagnostics);
    flag_by_own_kernel(calls);
}

/// Leaves out the unsettled calls, and the throttled ones of a kernel that also ran freely.
pub fn keep_one_state(calls: &mut [Call<'_>]) {
    let mut by_kernel: HashMap<&str, Vec<&mut Call<'_>>> = HashMap::new();
    for call in calls.iter_mut().filter(|call| call.left_out.is_none()) {
        if call.flags.contains(&Flag::Unsettled) {
            call.left_out = Some(LeftOut::Unsettled);
        } else {
            by_kernel.entry(&call.timed.event.name).or_default().push(call);
        }
    }
    for mut own in by_kernel.into_values() {
        let is_free = |call: &&mut Call<'_>| !call.flags.contains(&Flag::Throttled);
        let Some(last_free) = own.iter().rposition(is_free) else { continue };
        if ((last_free + 1) as f64) < MAX_SPRINT_SHARE * own.len() as f64 {
            for call in &mut own[..=last_free] {
                flag(call, Flag::Unsettled);
                call.left_out = Some(LeftOut::Unsettled);
            }
        } else {
            let throttled = own.iter_mut().filter(|call| !is_free(call));
            throttled.for_each(|call| call.left_out = Some(LeftOut::Throttled));
        }
    }
}
