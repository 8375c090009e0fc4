//! Tells a hole in an imported file from the ordinary jitter of its sampling.

use crate::signal::NS_PER_S;

/// On a regular grid, one missing row doubles an interval.
const GRID_FACTOR: f64 = 1.5;

/// Meters that stamp each sample on arrival stray by up to twice their usual interval.
const UNEVEN_FACTOR: f64 = 3.0;

/// Times are rounded to nanoseconds, which makes a fast oscilloscope's intervals uneven.
const MIN_HOLE_NS: i64 = 4;

/// Intervals on each side that set the usual one, so that the rate may change within a file.
const NEIGHBOURS: usize = 16;

/// Intervals kept from one chunk of rows to the next.
const HISTORY: usize = 512;

/// A logger that is late by no more than this many polls has stalled, and lost no power.
const MAX_STALL_POLLS: f64 = 10.0;

/// A quicker log is kept for its brief events, which a straight line of seconds would hide.
const SLOW_POLL_NS: f64 = 5e7;

/// The late polls of a logger, across which its power is taken to change steadily.
#[derive(Debug, Clone, Copy, Default)]
pub struct Stalls {
    /// One up to this long counts as one too, unless the polls are quick.
    pub allowed_ns: i64,
    pub count: u64,
    /// The time by which they were late, together.
    pub late_s: f64,
    pub longest_ns: i64,
}

#[derive(Debug, Default)]
pub struct HoleFinder {
    /// Present for a polled reading.
    pub stalls: Option<Stalls>,
    /// The time between the rows so far, without the holes.
    pub covered_s: f64,
    /// The user's limit, which replaces the rules above.
    pub max_interval_ns: Option<i64>,
    /// No shorter interval is a hole.
    pause_ns: i64,
    last_ns: Option<i64>,
    intervals_ns: Vec<i64>,
}

/// The lower median of the intervals above zero, or 0.
fn median_ns(intervals_ns: &[i64]) -> f64 {
    let mut positive: Vec<i64> = intervals_ns.iter().copied().filter(|&ns| ns > 0).collect();
    match positive.len().checked_sub(1) {
        Some(last) => *positive.select_nth_unstable(last / 2).1 as f64,
        None => 0.0,
    }
}

/// Whether the intervals that skip no more than a few rows are whole multiples of the usual one.
fn is_on_grid(intervals_ns: &[i64]) -> bool {
    let usual_ns = median_ns(intervals_ns);
    let multiples = intervals_ns.iter().map(|&ns| ns as f64 / usual_ns);
    let astray = multiples.filter(|&m| m < UNEVEN_FACTOR && (m - m.round().max(1.0)).abs() > 0.1);
    astray.count() * 200 <= intervals_ns.len()
}

impl HoleFinder {
    pub fn new(max_interval_ns: Option<i64>, pause_ns: i64, stalls: Option<Stalls>) -> Self {
        Self { max_interval_ns, pause_ns, stalls, ..Self::default() }
    }

    /// The rows of the next chunk that have a hole before them.
    pub fn rows_after_holes(&mut self, times_ns: &[i64]) -> Vec<usize> {
        self.intervals_ns.drain(..self.intervals_ns.len().saturating_sub(HISTORY));
        let known = self.intervals_ns.len();
        let first_row = usize::from(self.last_ns.is_none());
        for &time_ns in times_ns {
            let last_ns = self.last_ns.replace(time_ns);
            self.intervals_ns.extend(last_ns.map(|last_ns| time_ns.saturating_sub(last_ns)));
        }
        let intervals_ns = &self.intervals_ns;
        let mut factor = None;
        let mut is_hole = |at: usize| {
            let interval_ns = intervals_ns[at];
            if let Some(limit_ns) = self.max_interval_ns {
                return interval_ns > limit_ns;
            }
            let before = &intervals_ns[at.saturating_sub(NEIGHBOURS)..at];
            let after = &intervals_ns[at + 1..intervals_ns.len().min(at + 1 + NEIGHBOURS)];
            let stands_out = |&other_ns: &i64| interval_ns as f64 > GRID_FACTOR * other_ns as f64;
            let close = before.iter().rev().take(2).chain(after.iter().take(2));
            if !close.into_iter().any(stands_out) || interval_ns <= self.pause_ns.max(MIN_HOLE_NS) {
                return false;
            }
            let factor = *factor.get_or_insert_with(|| {
                if is_on_grid(intervals_ns) { GRID_FACTOR } else { UNEVEN_FACTOR }
            });
            let usual_ns = median_ns(before).max(median_ns(after));
            let is_late = usual_ns > 0.0 && interval_ns as f64 > factor * usual_ns;
            let is_brief = |it: &&mut Stalls| {
                (interval_ns <= it.allowed_ns && usual_ns >= SLOW_POLL_NS)
                    || interval_ns as f64 <= MAX_STALL_POLLS * usual_ns
            };
            let Some(stalls) = self.stalls.as_mut().filter(|it| is_late && is_brief(it)) else {
                return is_late;
            };
            stalls.count += 1;
            stalls.late_s += (interval_ns as f64 - usual_ns) / NS_PER_S;
            stalls.longest_ns = stalls.longest_ns.max(interval_ns);
            false
        };
        let (mut rows, mut covered_ns) = (Vec::new(), 0_i64);
        for (at, &interval_ns) in intervals_ns.iter().enumerate().skip(known) {
            if is_hole(at) {
                rows.push(at - known + first_row);
            } else {
                covered_ns = covered_ns.saturating_add(interval_ns);
            }
        }
        self.covered_s += covered_ns as f64 / NS_PER_S;
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(intervals: impl IntoIterator<Item = i64>) -> Vec<i64> {
        intervals
            .into_iter()
            .scan(0, |time, interval| {
                *time += interval;
                Some(*time)
            })
            .collect()
    }

    #[test]
    fn one_row_missing_from_a_grid_is_a_hole_even_between_chunks() {
        let times = times((0..200).map(|row| if row == 40 || row == 100 { 20 } else { 10 }));
        let mut finder = HoleFinder::default();
        assert_eq!(finder.rows_after_holes(&times[..100]), [40]);
        assert_eq!(finder.rows_after_holes(&times[100..]), [0]);
    }

    #[test]
    fn jitter_is_no_hole_but_a_long_pause_is() {
        let interval =
            |row: i64| if row == 150 { 900 } else { [205, 198, 252, 205, 346][row as usize % 5] };
        assert_eq!(HoleFinder::default().rows_after_holes(&times((0..300).map(interval))), [150]);
    }

    #[test]
    fn a_poll_that_is_late_is_a_stall_unless_it_is_very_late() {
        let times =
            times((0..100).map(|row| {
                [(20, 50), (60, 500)].iter().find(|it| it.0 == row).map_or(10, |it| it.1)
            }));
        let mut finder = HoleFinder::new(None, 0, Some(Stalls::default()));
        assert_eq!(finder.rows_after_holes(&times), [60]);
        assert_eq!(finder.stalls.map(|it| (it.count, it.longest_ns)), Some((1, 50)));
    }

    #[test]
    fn a_change_of_rate_is_no_hole() {
        let times = times((0..300).map(|row| if row < 200 { 10 } else { 100 }));
        assert!(HoleFinder::default().rows_after_holes(&times).is_empty());
    }
}
