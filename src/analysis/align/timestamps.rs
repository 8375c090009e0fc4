//! Alignment by timestamps that already agree, moved only as far as the trace demands.

use super::bounds::Bounds;
use super::clock::Stamped;
use super::edges::{self, Busy, IDENTIFYING_EDGES, SAME_CLOCK_S};
use super::zones::Extents;
use super::{ClockMap, MAX_DRIFT, MIN_FOUND_SHARE, Placement, Refusal, Search, Stop};
use crate::analysis::stats::{median, spread};
use crate::signal::{Result, seconds_between};

/// Two programs' timestamps of one moment have been seen 50 ms apart, on one machine.
pub const ASSUMED_CLOCK_S: f64 = 0.05;

/// The shares of its height at which work begins and ends. The second is for a card that stays
/// above the first when its work is done.
const LEVELS: [f64; 2] = [0.25, 0.5];

/// More periods add time and no evidence. Fewer are enough for a rough offset, or the usual slack.
const MAX_PERIODS: usize = 2000;
const FEW_PERIODS: usize = 24;

/// A rough offset is sought in steps of this share of a short kernel or pause, and in no more steps.
const ROUGH_STEP_SHARE: f64 = 0.25;
const ROUGH_STEPS: [usize; 2] = [16, 1 << 15];

/// A kernel's last blocks finish up to this share of its time, and this long, before its end. With
/// no more slack than that, the events are the device's own and their rises time them.
const KERNEL_SLACK_SHARE: f64 = 0.03;
const MAX_KERNEL_SLACK_S: f64 = 0.025;

/// Where the times count from zero, a few events must work for this share of their time. Any longer
/// event would hold another run's work.
const MIN_WORKING_SHARE: f64 = 0.5;

/// Narrows the rate to far below a part in a million.
const RATE_STEPS: usize = 40;

/// The standard error that sets a call's margins stays below this share of the slack and of a short
/// pause. Within its range, the offset moves only idle time across the ends of a call.
const MARGIN_SHARE: f64 = 1.0 / 12.0;

/// The timestamps, held against the trace.
struct Fit {
    bounds: Bounds,
    clock: ClockMap,
    stamped: Stamped,
}

impl Fit {
    fn is_confirmed(&self) -> bool {
        let working = self.bounds.list.len();
        working > 0 && working as f64 >= MIN_FOUND_SHARE * (working + self.bounds.flat) as f64
    }

    /// Whether the work alone shows that the events are this trace's.
    fn is_convincing(&self) -> bool {
        let list = &self.bounds.list;
        let shares = list.iter().map(|it| (it.fall_s - it.rise_s) / it.period.length_s());
        self.is_confirmed()
            && (list.len() >= IDENTIFYING_EDGES || median(shares) >= MIN_WORKING_SHARE)
    }

    fn placement(self) -> Placement {
        let Bounds { time_constant_s, detections, .. } = self.bounds;
        Placement { clock: self.clock, time_constant_s, detections }
    }
}

struct Timestamps<'a> {
    search: &'a Search<'a>,
    periods: Vec<Busy>,
    extents: Extents,
}

impl<'a> Timestamps<'a> {
    fn new(search: &'a Search<'a>) -> Self {
        let Search { trace, timeline, .. } = search;
        let all = edges::visible_periods(trace, timeline);
        let periods = spread(all.len(), MAX_PERIODS).map(|period| all[period]).collect();
        Self { search, periods, extents: search.extents() }
    }

    /// The trace's time minus the target's, by the timestamps of this zone.
    fn offset_s(&self, zone_ns: i64) -> f64 {
        let Search { trace, timeline, .. } = self.search;
        seconds_between(trace.origin_ns, timeline.origin_ns.saturating_add(zone_ns))
    }

    fn few_periods(&self) -> Vec<Busy> {
        spread(self.periods.len(), FEW_PERIODS).map(|period| self.periods[period]).collect()
    }

    /// The offset near `offset_s` that puts the most energy inside the events.
    fn rough_offset_s(&self, offset_s: f64) -> Result<f64> {
        let trace = self.search.trace;
        let step_s = (ROUGH_STEP_SHARE * edges::shortest_s(&self.periods))
            .min(SAME_CLOCK_S / ROUGH_STEPS[0] as f64)
            .max(trace.resolution_s / 2.0);
        let steps = ((SAME_CLOCK_S / step_s) as usize).clamp(ROUGH_STEPS[0], ROUGH_STEPS[1]);
        let (from_s, mut gains_w) = (offset_s - steps as f64 * step_s, vec![0.0; 2 * steps]);
        for period in self.few_periods() {
            let left_w = trace.bin_means_w(period.start_s + from_s, step_s, 2 * steps)?;
            let entered_w = trace.bin_means_w(period.end_s + from_s, step_s, 2 * steps)?;
            // What was not recorded counts as idle.
            let idle_w = left_w.iter().chain(&entered_w).copied().fold(f64::NAN, f64::min);
            for ((gain_w, left_w), entered_w) in gains_w.iter_mut().zip(left_w).zip(entered_w) {
                *gain_w += (entered_w - idle_w).max(0.0) - (left_w - idle_w).max(0.0);
            }
        }
        let (mut sum_w, mut most) = (0.0, (0.0, 0));
        for (step, gain_w) in gains_w.into_iter().enumerate() {
            sum_w += gain_w;
            if sum_w > most.0 {
                most = (sum_w, step + 1);
            }
        }
        Ok(from_s + most.1 as f64 * step_s)
    }

    /// The least change of this zone's timestamps that keeps the bounds, if there is any.
    fn settle(&self, bounds: Bounds, zone_ns: i64) -> Option<Fit> {
        let (offset_s, tolerance_s) = (self.offset_s(zone_ns), bounds.tolerance_s);
        let range_s = |rate| bounds.range_s(&ClockMap::line(offset_s, 0.0), rate);
        let width_s = |rate| range_s(rate)[1] - range_s(rate)[0];
        let mut rates = [0.0; 2];
        if width_s(0.0) < -2.0 * tolerance_s {
            // The width is concave in the rate.
            rates = (0..RATE_STEPS).fold([-MAX_DRIFT, MAX_DRIFT], |[low, high], _| {
                let [left, right] = [(2.0 * low + high) / 3.0, (low + 2.0 * high) / 3.0];
                if width_s(left) < width_s(right) { [left, high] } else { [low, right] }
            });
        }
        let [least_s, most_s] = range_s(rates[0]);
        let is_moved = rates[0] != 0.0 || least_s > tolerance_s || most_s < -tolerance_s;
        let shift_s = match is_moved {
            false => 0.0,
            true if least_s <= most_s => 0_f64.clamp(least_s, most_s),
            true => least_s.midpoint(most_s),
        };
        let stamped = Stamped { zone_ns, is_moved, is_telling: self.extents.are_telling() };
        let clock = ClockMap::line(offset_s + shift_s, rates[0]).resting_on(stamped);
        let sampling_s = self.search.trace.resolution_s / 2.0;
        let clock = if bounds.list.is_empty() {
            clock.widened(sampling_s.hypot(ASSUMED_CLOCK_S))
        } else {
            // At the end of its range, a move leaves the foot of an edge outside the event.
            let room_s = (most_s - least_s).min(edges::shortest_s(&self.periods)).max(0.0);
            let margin_s = if is_moved { MARGIN_SHARE * room_s } else { 0.0 };
            let slack_s = (shift_s - least_s).max(most_s - shift_s).max(0.0);
            // Work that keeps clear of both ends needs no margin, which would take in its afterglow.
            let is_clear = (shift_s - least_s).min(most_s - shift_s) > sampling_s;
            let sampling_s = if is_clear { 0.0 } else { sampling_s };
            clock.widened(sampling_s.hypot(margin_s)).with_slack(slack_s)
        };
        (most_s - least_s >= -2.0 * tolerance_s).then_some(Fit { bounds, clock, stamped })
    }

    fn fit_from(&self, trial: &ClockMap, zone_ns: i64) -> Result<Option<Fit>> {
        for share in LEVELS {
            let bounds = Bounds::of(self.search.trace, &self.periods, trial, share)?;
            if let Some(fit) = bounds.and_then(|bounds| self.settle(bounds, zone_ns)) {
                return Ok(Some(fit));
            }
        }
        Ok(None)
    }

    /// The timestamps' own fit. A zone needs the trace's word, and no other zone may have that too.
    fn fit(&self, may_look_around: bool) -> Result<Option<Fit>> {
        let mut fits = Vec::new();
        for zone_ns in self.extents.shifts_ns() {
            self.search.control.step("aligning", 0, 1)?;
            let offset_s = self.offset_s(zone_ns);
            let mut fit = self.fit_from(&ClockMap::line(offset_s, 0.0), zone_ns)?;
            if fit.is_none() && may_look_around {
                let trial = ClockMap::line(self.rough_offset_s(offset_s)?, 0.0);
                fit = self.fit_from(&trial, zone_ns)?.filter(Fit::is_confirmed);
            }
            if fit.is_some() && zone_ns == 0 {
                return Ok(fit);
            }
            fits.extend(fit.filter(Fit::is_confirmed));
        }
        Ok(fits.pop().filter(|_| fits.is_empty()))
    }

    /// Rises alone put each event as late as it can be. Where events outlast their work, that is no
    /// better than any earlier place.
    fn review(&self, edges: Placement) -> Result<Placement> {
        let trace = self.search.trace;
        let bounds = Bounds::of(trace, &self.few_periods(), &edges.clock, LEVELS[0])?;
        let slack_s = bounds.map_or(0.0, |bounds| bounds.slack_s());
        let length_s = median(self.periods.iter().map(Busy::length_s));
        let is_near = |&zone_ns: &i64| {
            (edges.clock.to_trace_s(0.0) - self.offset_s(zone_ns)).abs() < SAME_CLOCK_S + slack_s
        };
        if slack_s > (KERNEL_SLACK_SHARE * length_s).min(MAX_KERNEL_SLACK_S)
            && let Some(zone_ns) = self.extents.shifts_ns().into_iter().find(is_near)
            && let Some(fit) = self.fit_from(&edges.clock, zone_ns)?.filter(Fit::is_confirmed)
        {
            return Ok(fit.placement());
        }
        Ok(Placement { clock: edges.clock.with_slack(slack_s), ..edges })
    }
}

/// By the timestamps where the work lies inside the events with room to spare, by the edges where
/// those match, and otherwise by the timestamps if the trace lets them stand.
pub(super) fn weigh(search: &Search<'_>) -> Result<Placement, Stop> {
    let timestamps = Timestamps::new(search);
    let is_telling = timestamps.extents.are_telling();
    let stands = |fit: &Fit| {
        !fit.stamped.is_moved && if is_telling { fit.is_confirmed() } else { fit.is_convincing() }
    };
    let mut fit = timestamps.fit(false)?;
    if let Some(loose) = fit.take_if(|fit| stands(fit) && fit.bounds.slack_s() > 0.0) {
        return Ok(loose.placement());
    }
    let refusal = match edges::place(search) {
        Ok(edges) => return Ok(timestamps.review(edges)?),
        Err(Stop::Refused(refusal)) => refusal,
        Err(failure) => return Err(failure),
    };
    let fit = match refusal {
        // A sensor gives such calls no energy, wherever they are put.
        Refusal::TooBrief { .. } if search.trace.is_held() => None,
        // Only timestamps that need no moving can choose a period.
        Refusal::Ambiguous { .. } => fit.filter(stands),
        _ if !is_telling => fit.filter(stands),
        _ if fit.is_some() => fit,
        _ => timestamps.fit(true)?,
    };
    fit.map(Fit::placement).ok_or(refusal.into())
}

/// By the timestamps as they are. The trace only says how sure that is.
pub(super) fn take(search: &Search<'_>) -> Result<Placement, Stop> {
    let timestamps = Timestamps::new(search);
    let mut fit = timestamps.fit(true)?;
    if let Some(standing) = fit.take_if(|fit| !fit.stamped.is_moved) {
        return Ok(standing.placement());
    }
    let zone_ns = fit.as_ref().map(|fit| fit.stamped.zone_ns);
    let zone_ns = zone_ns.or(timestamps.extents.plain_shift_ns()).ok_or(Refusal::Apart)?;
    let offset_s = timestamps.offset_s(zone_ns);
    let (stderr_s, time_constant_s) = fit.map_or((ASSUMED_CLOCK_S, 0.0), |fit| {
        let misses_s = timestamps
            .periods
            .iter()
            .map(|it| fit.clock.to_trace_s(it.start_s) - it.start_s - offset_s);
        (misses_s.map(f64::abs).fold(0.0, f64::max), fit.bounds.time_constant_s)
    });
    let stamped =
        Stamped { zone_ns, is_moved: false, is_telling: timestamps.extents.are_telling() };
    let clock = ClockMap::line(offset_s, 0.0)
        .resting_on(stamped)
        .widened(stderr_s.hypot(search.trace.resolution_s / 2.0));
    Ok(Placement { clock, time_constant_s, detections: Vec::new() })
}
