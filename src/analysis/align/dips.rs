//! Alignment on pauses that are too short for the power to settle in.
//!
//! Such a pause is a dip whose depth depends on the kernels on both sides, and before a weak kernel
//! the power may not rise at all. It always falls, though. So falls find the dips, and each is timed
//! as a whole, as the pause that the events give it behind a first-order lag.

use super::edges::{self, Busy, IDENTIFYING_EDGES, MIN_SAMPLES, TOLERANCE_SAMPLES};
use super::matching::Matcher;
use super::scan::scan;
use super::{ClockMap, Detection, Placement, Refusal, Search, Stop};
use crate::analysis::parallel::along;
use crate::analysis::stats::{Plane, median, quantile, spread};
use crate::analysis::trace::Trace;
use crate::signal::Result;

/// A pause of fewer samples leaves no dip that can be timed.
const MIN_PAUSE_SAMPLES: f64 = 2.0;

/// A longer pause than this share of a kernel is no dip between two levels.
const MAX_PAUSE_SHARE: f64 = 0.5;

/// A rise is timed from the quarter of its pause that is nearest to it, which has settled if the
/// pause lasts so many time constants and samples.
const SETTLING_CONSTANTS: f64 = 12.0;
const SETTLING_SAMPLES: f64 = 8.0;

/// The levels are read for this many short pauses before a dip and after it. A pause of more than
/// the second is timed by its rise alone.
const LEAD_PAUSES: f64 = 1.5;
const TRAIL_PAUSES: f64 = 4.0;

/// A fall correlates best somewhere in the first short pause after it, so it is matched to within
/// the first share of one, and its dip is sought within the second.
const MATCH_PAUSES: f64 = 0.75;
const REACH_PAUSES: f64 = 1.25;

/// The work does not grow with the sampling rate.
const POINTS_PER_PAUSE: f64 = 12.0;

/// So many dips show the lag.
const FITTED_DIPS: usize = 24;

/// The share of a dip's variance that the lag must explain.
const MIN_EXPLAINED: f64 = 0.7;

/// Each round of a search narrows it by half of its steps.
const STEPS: usize = 10;
const ROUNDS: usize = 4;

/// The argument at which `cost` is least, and that cost.
fn least(mut low: f64, mut high: f64, cost: impl Fn(f64) -> f64) -> (f64, f64) {
    let mut best = (low, f64::INFINITY);
    for _ in 0..ROUNDS {
        let step = (high - low) / STEPS as f64;
        let tried = (0..=STEPS).map(|n| low + n as f64 * step).map(|it| (it, cost(it)));
        best = tried.fold(best, |best, next| if next.1 < best.1 { next } else { best });
        (low, high) = (best.0 - step, best.0 + step);
    }
    best
}

struct Dip {
    /// Each with its time from where the next kernel is thought to start.
    points: Vec<(f64, f64)>,
    /// Infinite where the kernel before is out of sight.
    pause_s: f64,
    reach_s: f64,
}

impl Dip {
    /// The slopes are the heights of the kernels after it and before it.
    fn fit(&self, shift_s: f64, time_constant_s: f64) -> Plane<2> {
        let left = |since_s: f64| (-since_s.max(0.0) / time_constant_s).exp();
        Plane::fit(self.points.iter().map(|&(time_s, watts)| {
            let since_s = time_s - shift_s;
            ([1.0 - left(since_s), left(since_s + self.pause_s)], watts, 1.0)
        }))
    }

    /// Its shift, and the squares that are left.
    fn locate(&self, time_constant_s: f64) -> (f64, f64) {
        least(-self.reach_s, self.reach_s, |it| self.fit(it, time_constant_s).residual_squares)
    }

    /// Its shift, if it is the dip that the events say.
    fn shift_s(&self, time_constant_s: f64) -> Option<f64> {
        let (shift_s, left) = self.locate(time_constant_s);
        let all = Plane::fit(self.points.iter().map(|it| ([0.0], it.1, 1.0))).residual_squares;
        let [after_w, before_w] = self.fit(shift_s, time_constant_s).slopes;
        let is_dip = after_w > 0.0 && (before_w > 0.0 || self.pause_s.is_infinite());
        (is_dip && shift_s.abs() < self.reach_s && left < (1.0 - MIN_EXPLAINED) * all)
            .then_some(shift_s)
    }
}

/// The kernels and their short pause, where pauses are brief beside the kernels.
pub(super) struct Dips {
    periods: Vec<Busy>,
    pause_s: f64,
    length_s: f64,
}

impl Dips {
    pub fn of(Search { trace, timeline, .. }: &Search<'_>) -> Option<Self> {
        let mut periods =
            edges::busy_periods(&timeline.events, MIN_PAUSE_SAMPLES * trace.resolution_s);
        periods.retain(|period| period.length_s() >= MIN_SAMPLES * trace.resolution_s);
        let pauses_s = || periods.iter().map(|period| period.room_after_s);
        let pause_s = quantile(pauses_s(), edges::SHORT_QUANTILE);
        let length_s = quantile(periods.iter().map(Busy::length_s), edges::SHORT_QUANTILE);
        // A sensor's window is no lag.
        let are_dips = periods.len() >= IDENTIFYING_EDGES
            && !trace.is_held()
            && pause_s < MAX_PAUSE_SHARE * length_s;
        are_dips.then_some(Self { periods, pause_s, length_s })
    }

    pub fn are_unsettled(&self, trace: &Trace<'_>, time_constant_s: f64) -> bool {
        self.pause_s < SETTLING_CONSTANTS * time_constant_s + SETTLING_SAMPLES * trace.resolution_s
    }

    /// The dip before a period, if it was recorded.
    fn before(&self, trace: &Trace<'_>, period: Busy, start_s: f64) -> Result<Option<Dip>> {
        let reach_s = REACH_PAUSES * self.pause_s;
        let side_s = |pauses: f64| (pauses * self.pause_s + reach_s).min(0.75 * self.length_s);
        let (pause_s, lead_s) = match period.room_before_s {
            room_s if room_s > TRAIL_PAUSES * self.pause_s => (f64::INFINITY, side_s(LEAD_PAUSES)),
            room_s => (room_s, room_s + side_s(LEAD_PAUSES)),
        };
        let (from_s, to_s) = (start_s - lead_s, start_s + side_s(TRAIL_PAUSES));
        if trace.mean_w(from_s, to_s)?.is_nan() {
            return Ok(None);
        }
        let mut points = trace.points(from_s, to_s, self.pause_s / POINTS_PER_PAUSE)?;
        points.iter_mut().for_each(|point| point.0 -= start_s);
        Ok(Some(Dip { points, pause_s, reach_s }))
    }

    /// A first clock, good to a part of a pause.
    fn acquire(&self, search: &Search<'_>) -> Result<ClockMap, Stop> {
        let candidates = scan(search, &edges::step(self.pause_s), self.periods.len())?;
        let tolerance_s =
            (MATCH_PAUSES * self.pause_s).max(TOLERANCE_SAMPLES * search.trace.resolution_s);
        let falls_s = candidates.inverted.iter().map(|peak| peak.time_s - self.pause_s / 4.0);
        let matcher = Matcher {
            landmarks_s: &Vec::from_iter(self.periods.iter().map(|period| period.end_s)),
            candidates_s: &Vec::from_iter(falls_s),
            visible_s: &candidates.visible_s,
            tolerance_s,
            rough_offset_s: search.rough_offset_s,
        };
        // A refusal is shown by the rises, so the nearest miss of the falls is not kept.
        let fit = matcher.best(&Default::default(), |_| Ok(true))?;
        Ok(ClockMap::fit(&matcher.times_s(&fit), tolerance_s / 4.0))
    }

    pub fn place(&self, search: &Search<'_>) -> Result<Placement, Stop> {
        let (trace, rough) = (search.trace, self.acquire(search)?);
        let dip = |period: &Busy| self.before(trace, *period, rough.to_trace_s(period.start_s));
        let mut fitted = Vec::new();
        for period in spread(self.periods.len(), 4 * FITTED_DIPS) {
            fitted.extend(dip(&self.periods[period])?);
        }
        let fitted = Vec::from_iter(spread(fitted.len(), FITTED_DIPS).map(|it| &fitted[it]));
        let misfit = |log: f64| median(fitted.iter().map(|dip| dip.locate(log.exp()).1));
        let time_constant_s =
            least((trace.resolution_s / 8.0).ln(), (4.0 * self.pause_s).ln(), misfit).0.exp();
        let detections = along(&self.periods, "timing pauses", search.control, |period| {
            let detection = dip(period)?.map_or(Detection::Lost, |dip| {
                dip.shift_s(time_constant_s).map_or(Detection::Missed, |shift_s| Detection::Found {
                    start_s: rough.to_trace_s(period.start_s) + shift_s,
                    correlation: f64::NAN,
                })
            });
            Ok((period.start_s, detection))
        })?;
        let points = Vec::from_iter(detections.iter().filter_map(|it| match *it {
            (target_s, Detection::Found { start_s, .. }) => Some((target_s, start_s)),
            _ => None,
        }));
        if points.len() < IDENTIFYING_EDGES || !self.are_unsettled(trace, time_constant_s) {
            return Err(Refusal::NoMatch { found: points.len(), expected: detections.len() }.into());
        }
        let clock = ClockMap::fit(&points, trace.resolution_s / 4.0);
        clock.check(&points, trace.resolution_s / 2.0, self.pause_s / 4.0)?;
        Ok(Placement { clock, time_constant_s, detections })
    }
}
