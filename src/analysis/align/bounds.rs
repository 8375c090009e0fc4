//! How far the events can move along a trace with its busy time still inside them.
//!
//! A host stamps an event before the power rises and after it falls. So a rise is only the latest
//! that an event can start, and a fall the earliest that it can end.

use super::edges::{self, Busy, MIN_LOAD_SHARE, TOLERANCE_SAMPLES, crossing_s};
use super::{ClockMap, Detection, MAX_DRIFT, MIN_FOUND_SHARE};
use crate::analysis::stats::{known, median, quantile, spread};
use crate::analysis::trace::Trace;
use crate::signal::Result;

/// The parts in which the level of an event, or of the time beside it, is read.
const INSIDE_BINS: usize = 64;
const OUTSIDE_BINS: usize = 16;
const MIN_BIN_SAMPLES: f64 = 2.0;

/// A program may work for little of its time, and a pause may begin with a tail.
const BUSY_QUANTILE: f64 = 0.97;
const IDLE_QUANTILE: f64 = 0.25;

/// The extremes of the parts of a steady power are not this many of their standard errors apart.
const WORK_SIGMAS: f64 = 8.0;

/// Noise does not reach this many standard errors in a search for an edge.
const EDGE_SIGMAS: f64 = 5.0;

/// An edge is sought in steps that grow, so that they stay below this share of the way so far.
const STEPS: usize = 32;

/// A real response is only roughly a lag, so an edge is uncertain by this share of it.
const LAG_SHARE: f64 = 0.25;

/// Enough rises to show the lag.
const TIMED_RISES: usize = 32;

/// An event's own times on the target's clock, and those of its work on the trace's.
#[derive(Debug, Clone, Copy)]
pub struct Bound {
    pub period: Busy,
    pub rise_s: f64,
    pub fall_s: f64,
}

impl Bound {
    /// How much longer the event is than its work.
    pub fn slack_s(&self) -> f64 {
        (self.period.end_s - self.period.start_s) - (self.fall_s - self.rise_s)
    }
}

enum Seen {
    Unrecorded,
    /// It shows no work. This is its power.
    Flat(f64),
    /// There is work beside it that it cannot hold.
    Spilling,
    Working(Bound),
}

#[derive(Debug)]
pub struct Bounds {
    pub list: Vec<Bound>,
    pub detections: Vec<(f64, Detection)>,
    /// The recorded periods that show no work.
    pub flat: usize,
    pub time_constant_s: f64,
    /// How far an edge may be from where it is seen.
    pub tolerance_s: f64,
}

/// The recorded parts of an interval, and the standard error of one.
fn parts_w(trace: &Trace<'_>, ends_s: [f64; 2], most: usize) -> Result<(Vec<f64>, f64)> {
    let from_s = ends_s[0].min(ends_s[1]).max(trace.start_s);
    let length_s = ends_s[0].max(ends_s[1]).min(trace.end_s) - from_s;
    let count = ((length_s / (MIN_BIN_SAMPLES * trace.resolution_s)) as usize).clamp(1, most);
    let bin_s = length_s / count as f64;
    let stderr_w = trace.noise_w * (trace.resolution_s / bin_s).min(1.0).sqrt();
    Ok((trace.bin_means_w(from_s, bin_s, count)?, stderr_w))
}

fn is_work(high_w: f64, low_w: f64, stderr_w: f64) -> bool {
    high_w - low_w > (WORK_SIGMAS * stderr_w).max(MIN_LOAD_SHARE * high_w.abs())
}

/// One end of an event.
struct End<'a> {
    trace: &'a Trace<'a>,
    at_s: f64,
    /// −1 at its start, and 1 at its end.
    outwards: f64,
    length_s: f64,
    room_s: f64,
}

impl End<'_> {
    fn reach_s(&self) -> f64 {
        self.room_s.min(self.length_s.max(OUTSIDE_BINS as f64 * self.trace.resolution_s))
    }

    fn beside_w(&self) -> Result<(Vec<f64>, f64)> {
        parts_w(self.trace, [self.at_s, self.at_s + self.outwards * self.reach_s()], OUTSIDE_BINS)
    }

    /// Where the power first passes the level: outwards from an end that is above it, and otherwise
    /// inwards. `None` if it does not, and NaN if a gap comes first.
    fn passing_s(&self, level_w: f64, least_s: f64) -> Result<Option<f64>> {
        let Self { trace, at_s, outwards, .. } = *self;
        let is_busy = trace.mean_w(at_s - least_s / 2.0, at_s + least_s / 2.0)? > level_w;
        let (way, reach_s) =
            if is_busy { (outwards, self.reach_s()) } else { (-outwards, self.length_s) };
        let mut done_s = 0.0;
        while done_s < reach_s {
            let bin_s = least_s.max(done_s / STEPS as f64);
            let count = STEPS.min(((reach_s - done_s) / bin_s).ceil() as usize);
            let until_s = done_s + count as f64 * bin_s;
            let from_s = if way > 0.0 { at_s + done_s } else { at_s - until_s };
            let mut bins_w = trace.bin_means_w(from_s, bin_s, count)?;
            if way < 0.0 {
                bins_w.reverse();
            }
            if let Some(bin) =
                bins_w.iter().position(|&it| it.is_nan() || (it > level_w) != is_busy)
            {
                let near_s = at_s + way * (done_s + bin as f64 * bin_s);
                let [from_s, to_s] = [near_s - 1.5 * bin_s, near_s + 1.5 * bin_s];
                return crossing_s(trace, from_s, to_s, level_w, -outwards).map(Some);
            }
            done_s = until_s;
        }
        Ok(None)
    }

    /// The edge at this share of the work's height, if the card is quiet beyond it.
    fn edge_s(&self, idle_w: f64, busy_w: f64, share: f64) -> Result<Option<f64>> {
        let (trace, step_w) = (self.trace, share * (busy_w - idle_w));
        let samples = (EDGE_SIGMAS * trace.noise_w / step_w).powi(2).max(1.0);
        let least_s = (samples * trace.resolution_s).min(self.length_s);
        let Some(edge_s) = self.passing_s(idle_w + step_w, least_s)? else { return Ok(None) };
        if edge_s.is_nan() {
            return Ok(Some(edge_s));
        }
        let quiet_s = [edge_s, edge_s + self.outwards * self.reach_s() / 2.0];
        let goes_on = parts_w(trace, quiet_s, 1)?.0[0] > idle_w + step_w;
        Ok((!goes_on).then_some(edge_s))
    }
}

fn see(trace: &Trace<'_>, period: Busy, [start_s, end_s]: [f64; 2], share: f64) -> Result<Seen> {
    if !trace.covers(start_s, end_s) {
        return Ok(Seen::Unrecorded);
    }
    let ends = [(start_s, -1.0, period.room_before_s), (end_s, 1.0, period.room_after_s)].map(
        |(at_s, outwards, room_s)| End { trace, at_s, outwards, length_s: end_s - start_s, room_s },
    );
    let (inside_w, inside_stderr_w) = parts_w(trace, [start_s, end_s], INSIDE_BINS)?;
    let busy_w = quantile(inside_w, BUSY_QUANTILE);
    let mut edges_s = Vec::new();
    for end in &ends {
        let (beside_w, stderr_w) = end.beside_w()?;
        let stderr_w = stderr_w.max(inside_stderr_w);
        let idle_w = quantile(beside_w.iter().copied(), IDLE_QUANTILE);
        if (busy_w + idle_w).is_nan() {
            return Ok(Seen::Unrecorded);
        } else if is_work(busy_w, idle_w, stderr_w) {
            edges_s.push(end.edge_s(idle_w, busy_w, share)?);
        } else if is_work(median(beside_w), busy_w, stderr_w) {
            return Ok(Seen::Spilling);
        }
    }
    Ok(match edges_s[..] {
        [] => Seen::Flat(busy_w),
        [Some(rise_s), Some(fall_s)] if (rise_s + fall_s).is_nan() => Seen::Unrecorded,
        [Some(rise_s), Some(fall_s)] => Seen::Working(Bound { period, rise_s, fall_s }),
        _ => Seen::Spilling,
    })
}

/// Whether the power before or after the run is well above `level_w`, for a whole period's length.
fn has_work_around(
    trace: &Trace<'_>,
    run_s: [f64; 2],
    length_s: f64,
    level_w: f64,
) -> Result<bool> {
    for ends_s in
        [[trace.start_s, run_s[0].max(trace.start_s)], [run_s[1].min(trace.end_s), trace.end_s]]
    {
        let most =
            ((2.0 * (ends_s[1] - ends_s[0]) / length_s) as usize).clamp(OUTSIDE_BINS, 1 << 16);
        let (parts_w, stderr_w) = parts_w(trace, ends_s, most)?;
        if parts_w.into_iter().any(|watts| is_work(watts, level_w, stderr_w)) {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Bounds {
    /// Follows the periods from where `trial` puts them, with edges at this `share` of their height.
    /// `None` if the trace contradicts them.
    pub fn of(
        trace: &Trace<'_>,
        periods: &[Busy],
        trial: &ClockMap,
        share: f64,
    ) -> Result<Option<Self>> {
        let (mut list, mut detections, mut flats_w) = (Vec::new(), Vec::new(), Vec::new());
        let max_spilling = |count: usize| (1.0 - MIN_FOUND_SHARE) * count as f64;
        let (mut moved_s, mut spilling) = (0.0_f64, 0);
        for &period in periods {
            let ends_s = [period.start_s, period.end_s].map(|it| trial.to_trace_s(it));
            let detection = match see(trace, period, ends_s.map(|it| it + moved_s), share)? {
                Seen::Working(bound) => {
                    // The next is sought where this one was, so that a drift is followed.
                    moved_s = moved_s.max(bound.fall_s - ends_s[1]).min(bound.rise_s - ends_s[0]);
                    list.push(bound);
                    Detection::Found { start_s: bound.rise_s, correlation: f64::NAN }
                }
                Seen::Flat(watts) => {
                    flats_w.push(watts);
                    Detection::Lost
                }
                Seen::Unrecorded => Detection::Lost,
                Seen::Spilling => Detection::Missed,
            };
            spilling += usize::from(detection == Detection::Missed);
            if spilling as f64 > max_spilling(periods.len()) {
                return Ok(None);
            }
            detections.push((period.start_s, detection));
        }
        let side_s = edges::side_s(trace, periods);
        let mut rises = Vec::new();
        for bound in spread(list.len(), TIMED_RISES) {
            rises.extend(edges::time_rise(trace, list[bound].rise_s, side_s)?);
        }
        let time_constant_s = known(edges::lag(trace, &rises, side_s)?.0).unwrap_or(0.0);
        let tolerance_s = TOLERANCE_SAMPLES * trace.resolution_s + LAG_SHARE * time_constant_s;
        list.retain_mut(|bound| {
            bound.rise_s += time_constant_s * (1.0 - share).ln();
            bound.fall_s += time_constant_s * share.ln();
            let length_s = bound.period.end_s - bound.period.start_s;
            let fits = bound.slack_s() >= -2.0 * tolerance_s - MAX_DRIFT * length_s;
            if !fits {
                let place = detections.partition_point(|it| it.0 < bound.period.start_s);
                detections[place].1 = Detection::Missed;
                spilling += 1;
            }
            fits
        });
        // Events that show no work may be those whose work lies elsewhere.
        let is_misplaced = match (periods, known(quantile(flats_w.iter().copied(), 0.0))) {
            ([first, ..], Some(level_w)) => {
                let run_s = [first.start_s, periods[periods.len() - 1].end_s];
                let run_s = [trial.to_trace_s(run_s[0]), trial.to_trace_s(run_s[1]) + moved_s];
                has_work_around(trace, run_s, first.end_s - first.start_s, level_w)?
            }
            _ => false,
        };
        let holds = !is_misplaced && spilling as f64 <= max_spilling(spilling + list.len());
        Ok(holds.then_some(Self {
            list,
            detections,
            flat: flats_w.len(),
            time_constant_s,
            tolerance_s,
        }))
    }

    /// By how much an event usually outlasts its work; zero if the trace does not show that.
    pub fn slack_s(&self) -> f64 {
        let slack_s = median(self.list.iter().map(Bound::slack_s));
        if slack_s > self.tolerance_s + LAG_SHARE * self.time_constant_s { slack_s } else { 0.0 }
    }

    /// The least and the most that can be added to `clock`, beside `rate` times the target's time.
    pub fn range_s(&self, clock: &ClockMap, rate: f64) -> [f64; 2] {
        let beyond_s =
            |trace_s: f64, target_s: f64| trace_s - clock.to_trace_s(target_s) - rate * target_s;
        self.list.iter().fold([f64::NEG_INFINITY, f64::INFINITY], |[least_s, most_s], it| {
            [
                least_s.max(beyond_s(it.fall_s, it.period.end_s)),
                most_s.min(beyond_s(it.rise_s, it.period.start_s)),
            ]
        })
    }
}
