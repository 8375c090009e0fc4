//! A sensor's update period, and the times of its updates, from the polls that saw a change.

use super::Bounded;
use crate::analysis::stats::{mean, quantile};
use crate::signal::Summary;

const MIN_INTERVALS: usize = 4;

/// Longer runs of one value are not counted in periods, which could be off by one.
const MAX_MULTIPLE: f64 = 4.0;
const MIN_REGULAR_SHARE: f64 = 0.7;

/// Of the clock that polled.
const CLOCK_ERROR: f64 = 100e-6;

/// An update is timed by this many others on each side.
const NEIGHBOURS: usize = 8;

/// An update that repeats the value doubles an interval, so the shorter intervals show the period.
const SHORT_QUANTILE: f64 = 0.15;

/// Halfway from one period, or one poll, to two.
const UNDER_TWO: f64 = 1.5;

/// In a period of more polls than this, one poll's lateness cannot miscount the periods in an
/// interval.
const MIN_POLLS_TO_COUNT: f64 = 2.5;

/// A regular interval is off by up to a poll, and by the sensor's own jitter as a share of the
/// period.
const MAX_MISS_POLLS: f64 = 1.1;
const MAX_JITTER_SHARE: f64 = 0.1;

/// A random walk ends within this many times its range about its own trend, 95 times in 100.
const U95_PER_WANDER: f64 = 1.8;

/// One value, from the poll that first saw it to the last that did.
#[derive(Debug, Clone, Copy)]
pub struct Change {
    pub value: f64,
    /// The poll before; `None` at the start and after a hole, where the value is already old.
    pub before_s: Option<f64>,
    pub seen_s: f64,
    pub until_s: f64,
    /// Whether readings were missing just before it, which may have been a whole update.
    pub follows_missing: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum UpdatePeriod {
    Regular(Bounded),
    /// As fast as it is read, or faster.
    EveryPoll,
    /// It holds its values, and changes too seldom or too unevenly to show a period.
    Unclear,
}

pub fn update_period(changes: &[Change], poll_s: f64) -> UpdatePeriod {
    let timed = changes.windows(2).filter(|pair| pair.iter().all(|it| it.before_s.is_some()));
    let intervals_s: Vec<f64> = timed.map(|pair| pair[1].seen_s - pair[0].seen_s).collect();
    if intervals_s.len() < MIN_INTERVALS {
        return UpdatePeriod::Unclear;
    }
    let short_s = quantile(intervals_s.iter().copied(), SHORT_QUANTILE);
    let single_s = (UNDER_TWO * short_s).max(short_s + UNDER_TWO * poll_s);
    let singles_s: Vec<f64> = intervals_s.iter().copied().filter(|&it| it <= single_s).collect();
    let mut period_s = mean(&singles_s);
    if short_s < UNDER_TWO * poll_s {
        // Under two polls, a period is told from a steady power by never lasting three.
        let repeats = changes.iter().filter(|it| it.until_s > it.seen_s).count();
        let is_period =
            20 * singles_s.len() >= 19 * intervals_s.len() && 8 * repeats >= changes.len();
        if !is_period {
            return UpdatePeriod::EveryPoll;
        }
    }
    let mut counted: Vec<(f64, f64)> = singles_s.iter().map(|&it| (it, 1.0)).collect();
    // A late poll lengthens one interval and shortens the next, so their sums are still right.
    for _ in 0..if period_s > MIN_POLLS_TO_COUNT * poll_s { 3 } else { 0 } {
        counted = intervals_s.iter().map(|&it| (it, (it / period_s).round())).collect();
        counted.retain(|it| it.1 <= MAX_MULTIPLE);
        period_s =
            counted.iter().map(|it| it.0).sum::<f64>() / counted.iter().map(|it| it.1).sum::<f64>();
    }
    let misses_s = counted.iter().map(|(interval_s, periods)| interval_s - periods * period_s);
    let regular = misses_s
        .clone()
        .filter(|miss_s| miss_s.abs() <= MAX_MISS_POLLS * poll_s + MAX_JITTER_SHARE * period_s)
        .count();
    if counted.len() < MIN_INTERVALS || (regular as f64) < MIN_REGULAR_SHARE * counted.len() as f64
    {
        return UpdatePeriod::Unclear;
    }
    // The polls' errors cancel in the sum, and the sensor's own jitter piles up. How far the running
    // sum of the misses wanders shows both.
    let wander = Summary::of(misses_s.scan(0.0, |sum_s, miss_s| {
        *sum_s += miss_s;
        Some(*sum_s)
    }));
    let periods: f64 = counted.iter().map(|it| it.1).sum();
    let u95 = (U95_PER_WANDER * (wander.max - wander.min)).max(poll_s) / periods;
    UpdatePeriod::Regular(Bounded { value: period_s, u95 }.widened(CLOCK_ERROR * period_s))
}

/// When a change was made: in step with its neighbours, as far as its own two polls allow.
pub fn time_s(changes: &[Change], number: usize, update_period: UpdatePeriod) -> f64 {
    let Change { before_s, seen_s, follows_missing, .. } = changes[number];
    let (before_s, period_s) = match (before_s, update_period) {
        // After a stall of the polls, the value is still that of the latest update.
        (Some(before_s), UpdatePeriod::Regular(period)) => {
            (before_s.max(seen_s - period.value), period.value)
        }
        (Some(before_s), UpdatePeriod::Unclear) => return before_s.midpoint(seen_s),
        _ => return seen_s,
    };
    let near =
        &changes[number.saturating_sub(NEIGHBOURS)..changes.len().min(number + NEIGHBOURS + 1)];
    // Both ends of a whole period are in step. Missing readings most likely ended with an update.
    let share = if follows_missing { 0.75 } else { 0.5 };
    let (own_s, mut sum) = (before_s + share * (seen_s - before_s), [0.0; 2]);
    for other in
        near.iter().filter(|it| (it.seen_s - seen_s).abs() < 2.0 * NEIGHBOURS as f64 * period_s)
    {
        let Some(from_s) = other.before_s else { continue };
        let angle = std::f64::consts::TAU * (from_s.midpoint(other.seen_s) - own_s) / period_s;
        let weight = (other.seen_s - from_s).max(period_s / 100.0).powi(-2);
        sum = [sum[0] + weight * angle.cos(), sum[1] + weight * angle.sin()];
    }
    (own_s + period_s * sum[1].atan2(sum[0]) / std::f64::consts::TAU).clamp(before_s, seen_s)
}
