//! Finds the calls that ran before the card reached its working clocks.
//!
//! A call is compared with the late calls of the same kernel. In each burst of work, the unsettled
//! calls are the opening interval in which most differ, so a lone outlier later on is not one.

use std::collections::HashMap;

use super::calls::{Call, Flag, LeftOut};
use crate::analysis::stats::{median, robust_sigma};
use crate::signal::{Code, Diagnostics};

/// A smaller difference in power is taken for thermal drift.
const MIN_DIFFERENCE: f64 = 0.05;

/// After a pause this long a card may have dropped its clocks.
const REST_S: f64 = 1.0;

/// A card may take 0.3 s to boost, and a shorter run has no settled calls to compare with.
const MIN_RUN_S: f64 = 0.4;

/// A difference must also pass this many standard deviations of the late calls, so that noise is
/// not flagged.
const MIN_SIGMAS: f64 = 5.0;

pub fn flag_unsettled(calls: &mut [Call<'_>], leave_out: bool, diagnostics: &mut Diagnostics) {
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
    let power_w = |call: &Call<'_>| {
        call.measured.as_ref().map_or(f64::NAN, |m| m.amounts.total_j() / m.amounts.duration_s)
    };
    let mut by_kernel: HashMap<(&str, Option<u64>), Vec<usize>> = HashMap::new();
    for (number, call) in calls.iter().enumerate().filter(|(_, call)| power_w(call).is_finite()) {
        by_kernel
            .entry((&call.timed.event.name, call.timed.event.details.loops))
            .or_default()
            .push(number);
    }
    let (mut differences, mut late_differences) = (vec![f64::NAN; calls.len()], Vec::new());
    for numbers in by_kernel.values().filter(|numbers| numbers.len() > 1) {
        let late = &numbers[numbers.len() * 2 / 3..];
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
    for burst in calls.chunk_by_mut(|call, next| next.timed.start_s - call.timed.end_s < REST_S) {
        let (mut balance, mut best) = (0, (0, 0));
        for (number, difference) in
            differences.by_ref().take(burst.len()).enumerate().filter(|(_, d)| !d.is_nan())
        {
            balance += if difference.abs() > limit { 1 } else { -1 };
            if balance > best.0 {
                best = (balance, number + 1);
            }
        }
        for call in &mut burst[..best.1] {
            call.flags.push(Flag::Unsettled);
            call.left_out = call.left_out.or(leave_out.then_some(LeftOut::Unsettled));
        }
    }
}
