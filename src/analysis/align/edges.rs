//! Alignment on the kernels' own on and off pattern.
//!
//! Only rising edges are timed. A real card's power falls in steps, as its last blocks finish,
//! for up to a few percent of a long kernel; so falling edges only confirm or reject a fit.

use super::dips::Dips;
use super::matching::{Fit, Matcher};
use super::scan::{BinaryTemplate, scan};
use super::template::{Shape, Template, Window};
use super::{ClockMap, Detection, MAX_DRIFT, Placement, Refusal, Search, Stop, Timed, Timeline};
use crate::analysis::stats::{median, quantile, spread};
use crate::analysis::trace::Trace;
use crate::signal::{Result, seconds_between};

/// Samples that a kernel or a pause must last to show as one.
pub(super) const MIN_SAMPLES: f64 = 4.0;

/// The longest interval on each side of an edge that is compared, unless the meter is slower.
/// It is shorter than a card's boost delay, whose step would otherwise blur the edge.
const MAX_SIDE_S: f64 = 0.05;

const SIDE_BINS: usize = 8;
const MIN_STEP_CORRELATION: f64 = 0.75;

/// The share of a kernel's length by which its power may fall before its end.
const EARLY_FALL: f64 = 0.003;

/// The same where another run is not in question, as the clocks agree or many kernels match.
const EARLY_FALL_IDENTIFIED: f64 = 0.1;
pub(super) const SAME_CLOCK_S: f64 = 1.0;
pub(super) const IDENTIFYING_EDGES: usize = 6;

/// The parts in which a kernel's power is checked to stay up.
const INSIDE_BINS: usize = 2000;

/// A rise is timed between these shares of its height, clear of the noise below and the rounding at
/// its top.
const RISE_FROM: f64 = 0.3;
const RISE_TO: f64 = 0.7;

/// Lines between samples draw even a sheer step out over this long between those two levels.
const SHEER_RISE_SAMPLES: f64 = 0.4;

/// The levels around an edge are read this near to it, so that a slow change of the power does not
/// count.
const LEVEL_SAMPLES: f64 = 100.0;

/// A crossing is narrowed to this many parts of a sample, which is below its noise.
const PARTS_PER_SAMPLE: f64 = 16.0;

/// A lag of this many samples has a shape that can be fitted.
const MIN_FITTED_LAG_SAMPLES: f64 = 3.0;

/// The power has returned to idle if it falls by this share of its rise, and lands no further below
/// where it began than the second share of that fall. A card may idle higher after work.
const MIN_FALL_SHARE: f64 = 0.3;
const MAX_UNDERSHOOT_SHARE: f64 = 0.4;

/// A smaller share of the power is the ripple of an idle card.
pub(super) const MIN_LOAD_SHARE: f64 = 0.03;

/// With this share of its fall left, a kernel's last blocks have finished.
const DOWN_SHARE: f64 = 0.15;

/// A kernel may dip for this share of its time. In the rest it keeps the second share of its
/// height.
const DIP_QUANTILE: f64 = 0.2;
const UP_SHARE: f64 = 0.2;

/// The template is sized for the shorter kernels and pauses, so that it fits nearly all.
pub(super) const SHORT_QUANTILE: f64 = 0.1;

/// Where unseen pauses take more of the busy time, the trace does not show the kernels.
const MAX_HIDDEN_SHARE: f64 = 0.25;

/// An edge may lie this many samples from its place or, for a launch's delay, this share of a short
/// kernel up to this long.
pub(super) const TOLERANCE_SAMPLES: f64 = 1.5;
const TOLERANCE_SHARE: f64 = 0.04;
const MAX_LAUNCH_TOLERANCE_S: f64 = 0.002;

/// So many ends are checked. Unlisted work may spoil some, so only this share must agree.
const JUDGED_ENDS: usize = 48;
const MIN_AGREEING_SHARE: f64 = 0.8;

/// Whether the spacing of many edges, or clocks that already agree, show that the events are this
/// trace's. Otherwise only the kernels' lengths can.
pub fn identifies_run(edges: usize, offset_s: f64) -> bool {
    edges >= IDENTIFYING_EDGES || offset_s.abs() < SAME_CLOCK_S
}

/// Events with no visible pause between them, as one.
#[derive(Debug, Clone, Copy)]
pub(super) struct Busy {
    pub start_s: f64,
    pub end_s: f64,
    pub room_before_s: f64,
    pub room_after_s: f64,
}

impl Busy {
    pub fn length_s(&self) -> f64 {
        self.end_s - self.start_s
    }
}

pub(super) fn busy_periods(events: &[Timed<'_>], min_pause_s: f64) -> Vec<Busy> {
    let period = |run: &[Timed<'_>]| Busy {
        start_s: run[0].start_s,
        end_s: run.iter().map(|event| event.end_s).fold(f64::NEG_INFINITY, f64::max),
        room_before_s: run[0].room_before_s,
        room_after_s: run[run.len() - 1].room_after_s,
    };
    events.chunk_by(|_, next| next.room_before_s < min_pause_s).map(period).collect()
}

/// Those that are long enough to show in the trace.
pub(super) fn visible_periods(trace: &Trace<'_>, timeline: &Timeline<'_>) -> Vec<Busy> {
    let least_s = MIN_SAMPLES * trace.resolution_s;
    let mut periods = busy_periods(&timeline.events, least_s);
    periods.retain(|period| period.length_s() >= least_s);
    periods
}

/// The length of the shorter kernels and pauses.
pub(super) fn shortest_s(periods: &[Busy]) -> f64 {
    quantile(
        periods.iter().map(|period| period.room_after_s.min(period.length_s())),
        SHORT_QUANTILE,
    )
}

/// The interval on each side of an edge that is compared.
pub(super) fn side_s(trace: &Trace<'_>, periods: &[Busy]) -> f64 {
    (shortest_s(periods) / 2.0).min(MAX_SIDE_S.max(2.0 * MIN_SAMPLES * trace.resolution_s))
}

/// A rise with this long on each side.
pub(super) fn step(side_s: f64) -> BinaryTemplate {
    BinaryTemplate {
        bin_s: side_s / SIDE_BINS as f64,
        bins: 2 * SIDE_BINS,
        high: std::iter::once(SIDE_BINS..2 * SIDE_BINS).collect(),
        origin: SIDE_BINS,
        min_correlation: MIN_STEP_CORRELATION,
    }
}

/// When the power passes `level_w`, upwards if `sign` is 1: the time that leaves the most energy
/// on the right side of the level, which noise moves far less than it moves a first crossing.
pub(super) fn crossing_s(
    trace: &Trace<'_>,
    mut from_s: f64,
    mut to_s: f64,
    level_w: f64,
    sign: f64,
) -> Result<f64> {
    const BINS: usize = 64;
    loop {
        let bin_s = (to_s - from_s) / BINS as f64;
        let (mut excess, mut least) = (0.0, (0.0, 0));
        for (bin, watts) in trace.bin_means_w(from_s, bin_s, BINS)?.into_iter().enumerate() {
            excess += sign * (watts - level_w);
            if excess < least.0 {
                least = (excess, bin + 1);
            }
        }
        let time_s = if excess.is_nan() { f64::NAN } else { from_s + least.1 as f64 * bin_s };
        if time_s.is_nan() || bin_s <= trace.resolution_s / PARTS_PER_SAMPLE {
            return Ok(time_s);
        }
        (from_s, to_s) = (time_s - 2.0 * bin_s, time_s + 2.0 * bin_s);
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Rise {
    half_way_s: f64,
    time_constant_s: f64,
    height_w: f64,
}

pub(super) fn time_rise(trace: &Trace<'_>, near_s: f64, side_s: f64) -> Result<Option<Rise>> {
    let levels_w = |at_s: f64, side_s: f64| -> Result<(f64, f64)> {
        Ok((
            trace.mean_w(at_s - side_s, at_s - side_s / 4.0)?,
            trace.mean_w(at_s + side_s / 2.0, at_s + side_s)?,
        ))
    };
    let passing_s = |at_s: f64, side_s: f64, (low_w, high_w): (f64, f64), share: f64| {
        crossing_s(trace, at_s - side_s, at_s + side_s, low_w + share * (high_w - low_w), 1.0)
    };
    let first_s = passing_s(near_s, 0.8 * side_s, levels_w(near_s, 0.8 * side_s)?, RISE_FROM)?;
    if first_s.is_nan() {
        return Ok(None);
    }
    let close_s = (0.8 * side_s).min(LEVEL_SAMPLES * trace.resolution_s);
    let levels_w = levels_w(first_s, close_s)?;
    let at = |share| passing_s(first_s, close_s, levels_w, share);
    let rise_s = at(RISE_TO)? - at(RISE_FROM)? - SHEER_RISE_SAMPLES * trace.resolution_s;
    let time_constant_s = rise_s.max(0.0) / (RISE_TO / RISE_FROM).ln();
    let rise = Rise { half_way_s: at(0.5)?, time_constant_s, height_w: levels_w.1 - levels_w.0 };
    Ok((rise.half_way_s.is_finite() && rise.height_w > 0.0).then_some(rise))
}

/// The time constant, and the time from an edge's start to its half-way point.
pub(super) fn lag(trace: &Trace<'_>, rises: &[Rise], side_s: f64) -> Result<(f64, f64)> {
    let time_constant_s = median(rises.iter().map(|rise| rise.time_constant_s));
    // Within an update, a sensor's rise is its window's, which leaves no tail.
    if trace.is_held() && time_constant_s < trace.resolution_s {
        return Ok((0.0, 0.0));
    } else if rises.is_empty() || time_constant_s < MIN_FITTED_LAG_SAMPLES * trace.resolution_s {
        return Ok((time_constant_s, std::f64::consts::LN_2 * time_constant_s));
    }
    // A slow edge has not reached its top where its height was read, so its shape must tell.
    let chip_s = (1.6 * side_s).min(20.0 * time_constant_s);
    let shape = Shape { chips: vec![true], chip_s, lead_s: chip_s / 2.0, trail_s: 0.0 };
    let mut windows = Vec::new();
    for start_s in spread(rises.len(), 100).map(|rise| rises[rise].half_way_s) {
        let points = trace.points(start_s - shape.lead_s, start_s + 0.6 * chip_s, chip_s / 64.0)?;
        windows.push(Window { points, start_s });
    }

    let template = Template::from_windows(&shape, chip_s / 64.0, &mut windows);
    Ok((template.time_constant_s, -template.shift_s))
}

struct Ends<'a> {
    trace: &'a Trace<'a>,
    side_s: f64,
    tolerance_s: f64,
}

impl Ends<'_> {
    /// Whether the power comes from idle and returns to it when the period ends, if that was
    /// recorded. Unless other evidence has `identified` the run, it must also stay up until then.
    fn agree(&self, period: Busy, rise: Rise, identified: bool) -> Result<Option<bool>> {
        let (trace, length_s) = (self.trace, period.end_s - period.start_s);
        let (start_s, end_s) = (rise.half_way_s, rise.half_way_s + length_s);
        let slack_s = MAX_DRIFT * length_s + self.tolerance_s + rise.time_constant_s;
        let reach_s = (0.9 * period.room_after_s)
            .min(self.side_s.max(0.02 * length_s) + 2.0 * slack_s)
            .min((0.9 * (trace.end_s - end_s)).max(self.side_s));
        let before_w = trace.bin_means_w(start_s - self.side_s, self.side_s / 4.0, 3)?;
        let idle_before_w = before_w.into_iter().fold(f64::NAN, f64::min);
        let busy_w = trace.mean_w(start_s, end_s)?;
        // The card may go on to work that no event lists, so idle is the lowest interval in reach.
        let after_w = trace.bin_means_w(end_s, reach_s / 4.0, 4)?;
        let lowest = (1..4).min_by(|&a, &b| after_w[a].total_cmp(&after_w[b])).unwrap_or(3);
        let (idle_after_w, reach_s) = (after_w[lowest], reach_s * (lowest + 1) as f64 / 4.0);
        let fall_w = busy_w - idle_after_w;
        let falls_s = |share: f64| {
            crossing_s(
                trace,
                end_s - length_s / 2.0,
                end_s + reach_s,
                idle_after_w + share * fall_w,
                -1.0,
            )
        };
        let (half_down_s, down_s) = (falls_s(0.5)?, falls_s(DOWN_SHARE)?);
        if (idle_before_w + fall_w + half_down_s).is_nan() {
            return Ok(None);
        }
        let from_idle = fall_w > MIN_FALL_SHARE * (busy_w - idle_before_w)
            && idle_before_w - idle_after_w < MAX_UNDERSHOOT_SHARE * fall_w;
        let is_load = fall_w > MIN_LOAD_SHARE * busy_w.abs();
        let early_s =
            slack_s + length_s * if identified { EARLY_FALL_IDENTIFIED } else { EARLY_FALL };
        let stays_up = identified || {
            let bins = INSIDE_BINS.min((length_s / trace.resolution_s) as usize);
            let inside_w = trace.bin_means_w(start_s, length_s / bins as f64, bins)?;
            quantile(inside_w, DIP_QUANTILE) > idle_after_w + UP_SHARE * fall_w
        };
        Ok(Some(
            from_idle
                && is_load
                && stays_up
                && half_down_s <= end_s + slack_s
                && down_s >= end_s - early_s,
        ))
    }
}

/// By the rises or, where the power does not settle in the pauses, by the dips that those leave.
pub(super) fn place(search: &Search<'_>) -> Result<Placement, Stop> {
    let by_rises = place_rises(search).and_then(Placement::if_mostly_found);
    let dips = Dips::of(search).filter(|dips| match &by_rises {
        Ok(placement) => dips.are_unsettled(search.trace, placement.time_constant_s),
        Err(stop) => matches!(stop, Stop::Refused(_)),
    });
    match dips.map(|dips| dips.place(search).and_then(Placement::if_mostly_found)) {
        None | Some(Err(Stop::Refused(_))) => by_rises,
        Some(by_dips) => by_dips,
    }
}

fn place_rises(search: &Search<'_>) -> Result<Placement, Stop> {
    let trace = search.trace;
    let least_s = MIN_SAMPLES * trace.resolution_s;
    let longest_s = busy_periods(&search.timeline.events, least_s)
        .iter()
        .map(Busy::length_s)
        .fold(0.0, f64::max);
    let periods = visible_periods(trace, search.timeline);
    let hidden_pauses = search.timeline.events.iter().filter(|event| event.room_before_s < least_s);
    let hidden_s: f64 = hidden_pauses.map(|event| event.room_before_s.max(0.0)).sum();
    if periods.is_empty()
        || hidden_s
            > MAX_HIDDEN_SHARE
                * periods.iter().map(|period| period.end_s - period.start_s).sum::<f64>()
    {
        let usual_s = median(
            search
                .timeline
                .events
                .iter()
                .map(|event| event.room_before_s.min(event.end_s - event.start_s)),
        );
        return Err(Refusal::TooBrief { length_s: usual_s.min(longest_s) }.into());
    }
    let side_s = side_s(trace, &periods);
    let candidates = scan(search, &step(side_s), periods.len())?;
    let mut rises = Vec::new();
    for peak in &candidates.upright {
        rises.extend(time_rise(trace, peak.time_s, side_s)?);
    }
    rises.sort_by(|a, b| a.half_way_s.total_cmp(&b.half_way_s));
    rises.dedup_by(|next, kept| next.half_way_s - kept.half_way_s < side_s / 2.0);

    let starts_s: Vec<f64> = periods.iter().map(|period| period.start_s).collect();
    let tolerance_s = (TOLERANCE_SAMPLES * trace.resolution_s)
        .max((TOLERANCE_SHARE * shortest_s(&periods)).min(MAX_LAUNCH_TOLERANCE_S));
    let half_ways_s: Vec<f64> = rises.iter().map(|rise| rise.half_way_s).collect();
    let matcher = Matcher {
        landmarks_s: &starts_s,
        candidates_s: &half_ways_s,
        visible_s: &candidates.visible_s,
        tolerance_s,
        rough_offset_s: search.rough_offset_s,
    };
    let is_telling = search.extents().are_telling();
    let ends = Ends { trace, side_s, tolerance_s };
    let fit = matcher.best(&search.near_miss, |fit: &Fit| {
        let (first_target_s, first_trace_s) = matcher.times_s(fit)[0];
        let offset_s = seconds_between(search.timeline.origin_ns, trace.origin_ns) + first_trace_s
            - first_target_s;
        // The offset between any two runs is small if both count from zero.
        let identified =
            identifies_run(fit.pairs.len(), if is_telling { offset_s } else { f64::INFINITY });
        let mut verdicts = Vec::new();
        for (period, rise) in spread(fit.pairs.len(), JUDGED_ENDS).map(|pair| fit.pairs[pair]) {
            verdicts.extend(ends.agree(periods[period], rises[rise], identified)?);
        }
        // Upside down, a square wave fits half a period away, but for its last edge.
        let agreeing = verdicts.iter().filter(|&&agrees| agrees).count();
        Ok(verdicts.last() == Some(&true)
            && agreeing as f64 >= MIN_AGREEING_SHARE * verdicts.len() as f64)
    })?;

    let (time_constant_s, delay_s) =
        lag(trace, &fit.pairs.iter().map(|pair| rises[pair.1]).collect::<Vec<_>>(), side_s)?;
    let points: Vec<(f64, f64)> = matcher
        .times_s(&fit)
        .into_iter()
        .map(|(target_s, trace_s)| (target_s, trace_s - delay_s))
        .collect();
    let clock = ClockMap::fit(&points, tolerance_s / 4.0);
    clock.check(&points, (tolerance_s / 10.0).max(trace.resolution_s / 2.0), tolerance_s / 2.0)?;
    let mut detections = Vec::new();
    for &start_s in &starts_s {
        let at_s = clock.to_trace_s(start_s);
        let recorded = !trace.mean_w(at_s - 1.25 * side_s, at_s + 1.25 * side_s)?.is_nan();
        detections.push((start_s, if recorded { Detection::Missed } else { Detection::Lost }));
    }
    for (&(period, _), &(_, start_s)) in fit.pairs.iter().zip(&points) {
        detections[period].1 = Detection::Found { start_s, correlation: f64::NAN };
    }
    Ok(Placement { clock, time_constant_s, detections })
}
