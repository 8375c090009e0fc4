//! The card's idle power between kernels and before the run, and the noise that it shows.

use super::calls::{Margins, settled_energy_j};
use crate::analysis::align::{Alignment, Placement, Timeline};
use crate::analysis::parallel::along;
use crate::analysis::power::PerRail;
use crate::analysis::stats::{median, quantile, robust_sigma, spread, variance};
use crate::analysis::trace::Trace;
use crate::signal::{Code, Control, Diagnostics, Result};

/// The cold idle is taken from at most this long before the first event, in this many parts.
const COLD_S: f64 = 2.0;
const PARTS: usize = 64;
const MIN_PART_SAMPLES: f64 = 4.0;

/// A call's idle level comes from the pauses around it, as many as hold this many samples.
const LOCAL_SAMPLES: f64 = 1000.0;
const MAX_LOCAL_PAUSES: usize = 256;

/// In a pause this long the card may leave its ready state, so a fall in power is no sign of work.
const READY_STATE_S: f64 = 0.25;

/// A rail that idles at this many watts and then gives this share of that has lost its probe.
const LIVE_RAIL_W: f64 = 2.0;
const DEAD_RAIL_SHARE: f64 = 0.1;

/// A rail's live level is a high quantile, since its probe may be off for most of the run.
const LIVE_QUANTILE: f64 = 0.97;

/// A pause this many standard deviations from the median is an outlier, given enough to show their
/// scatter.
const OUTLIER_SIGMAS: f64 = 4.0;
const MIN_PAUSES_FOR_OUTLIERS: usize = 5;

/// So many events show how far work raises the power. This quantile of them stands for the weaker.
const SURVEYED_EVENTS: usize = 32;
const WEAK_QUANTILE: f64 = 0.1;

/// Work is the highest part of a pause less the lowest, which noise alone does not take this far.
const WORK_SIGMAS: f64 = 9.0;

/// In fewer parts, work is not told from the tail of the event before.
const MIN_PARTS_FOR_WORK: usize = 6;

/// The cold idle starts from a low quantile, since work may fill most of the time before the run.
const COLD_QUANTILE: f64 = 0.05;

/// The noise is taken from the cold idle, which no call disturbs, if it has this many parts or as
/// many as there are pauses. Fewer than the second do not show it at all.
const ENOUGH_COLD_PARTS: usize = 16;
const MIN_PARTS_FOR_NOISE: usize = 4;

/// After this many time constants, 5% of a step is left.
const SETTLED_CONSTANTS: f64 = 3.0;

#[derive(Debug, Clone)]
pub struct Level {
    pub rails_w: PerRail,
    /// Of the rails' sum.
    pub stderr_w: f64,
}

/// The mean power of an idle interval.
#[derive(Debug)]
struct Pause {
    /// The position in the timeline of the event before it.
    after: usize,
    length_s: f64,
    rails_w: PerRail,
}

impl Pause {
    fn measure(
        trace: &Trace<'_>,
        placement: &Placement,
        after: usize,
        from_s: f64,
        to_s: f64,
    ) -> Result<Option<Self>> {
        let length_s = to_s - from_s;
        Ok(trace.integrate(from_s, to_s)?.filter(|integral| !integral.clipped).map(|integral| {
            let rails_w =
                settled_energy_j(&integral, placement).map(|joules| joules / length_s).collect();
            Self { after, length_s, rails_w }
        }))
    }

    fn total_w(&self) -> f64 {
        self.rails_w.iter().sum()
    }
}

/// Each rail's noise density in J²/s: the variance of an energy over one second.
fn noise_of(pauses: &[Pause]) -> Vec<f64> {
    let density = |watts: &dyn Fn(&Pause) -> f64| {
        let steps = pauses.windows(2).map(|p| {
            (watts(&p[1]) - watts(&p[0])) / (1.0 / p[0].length_s + 1.0 / p[1].length_s).sqrt()
        });
        robust_sigma(steps).powi(2)
    };
    let rails: Vec<f64> =
        (0..pauses[0].rails_w.len()).map(|rail| density(&|pause| pause.rails_w[rail])).collect();
    // The card's own ripple is on all rails at once, so their variances do not simply add.
    let together = (density(&Pause::total_w) / rails.iter().sum::<f64>()).max(1.0);
    rails.iter().map(|rail| rail * together).collect()
}

fn level_of(pauses: &[&Pause], noise: &[f64]) -> Option<Level> {
    let length_s: f64 = pauses.iter().map(|pause| pause.length_s).sum();
    let rail_w = |rail: usize| {
        pauses.iter().map(|pause| pause.rails_w[rail] * pause.length_s).sum::<f64>() / length_s
    };
    let totals_w: Vec<f64> = pauses.iter().map(|pause| pause.total_w()).collect();
    let stderr_w = (variance(&totals_w) / pauses.len() as f64)
        .max(noise.iter().sum::<f64>() / length_s)
        .sqrt();
    Some(Level { rails_w: (0..pauses.first()?.rails_w.len()).map(rail_w).collect(), stderr_w })
}

/// The mean of the pauses that are no outliers, as those before a boost are.
fn usual_level(pauses: &[Pause], noise: &[f64]) -> Option<Level> {
    let centre_w = median(pauses.iter().map(Pause::total_w));
    let limit_w =
        OUTLIER_SIGMAS * robust_sigma(pauses.iter().map(|pause| pause.total_w() - centre_w));
    let is_usual = |pause: &&Pause| {
        pauses.len() < MIN_PAUSES_FOR_OUTLIERS || (pause.total_w() - centre_w).abs() <= limit_w
    };
    level_of(&pauses.iter().filter(is_usual).collect::<Vec<_>>(), noise)
}

/// The rise in power that counts as work: a third of the weaker events' own, and beyond noise.
fn work_threshold_w(alignment: &Alignment<'_>, timeline: &Timeline<'_>) -> Result<f64> {
    let (mut busy_w, mut quiet_w) = (Vec::new(), Vec::new());
    for timed in
        spread(timeline.events.len(), SURVEYED_EVENTS).map(|position| timeline.events[position])
    {
        let (trace, placement) = alignment.span_at(timed.start_s);
        let (start_s, end_s) = timed.on_trace_s(&placement.clock);
        let before_s = start_s - Margins::at(trace, placement, timed.start_s).lead_s;
        busy_w.push(trace.mean_w(start_s, end_s)?);
        quiet_w.push(trace.mean_w(before_s - MIN_PART_SAMPLES * trace.resolution_s, before_s)?);
    }
    let step_w = quantile(busy_w, WEAK_QUANTILE) - median(quiet_w);
    Ok((step_w / 3.0).max(WORK_SIGMAS * alignment.main().0.noise_w / MIN_PART_SAMPLES.sqrt()))
}

/// Whether something ran between two times although no event says so.
fn holds_work(
    trace: &Trace<'_>,
    placement: &Placement,
    from_s: f64,
    to_s: f64,
    threshold_w: f64,
) -> Result<bool> {
    let (length_s, least_s) = (
        to_s - from_s,
        (MIN_PART_SAMPLES * trace.resolution_s).max(2.0 * placement.time_constant_s),
    );
    let parts = PARTS.min((length_s / least_s) as usize);
    if parts < MIN_PARTS_FOR_WORK {
        return Ok(false);
    }
    let mut parts_w = trace.bin_means_w(from_s, length_s / parts as f64, parts)?;
    // Work may fill nearly all of the pause, but not its very end.
    parts_w.push(trace.mean_w(to_s - least_s, to_s)?);
    let may_fall = length_s > READY_STATE_S;
    let mut lowest_w = if may_fall {
        f64::INFINITY
    } else {
        parts_w.iter().copied().fold(f64::INFINITY, f64::min)
    };
    Ok(parts_w.into_iter().any(|watts| {
        lowest_w = lowest_w.min(watts);
        watts > lowest_w + threshold_w
    }))
}

/// The time before the first event, in parts.
fn cold_parts(alignment: &Alignment<'_>, timeline: &Timeline<'_>) -> Result<Vec<Pause>> {
    let first_s = timeline.events[0].start_s;
    let (trace, placement) = alignment.span_at(first_s);
    let to_s =
        placement.clock.to_trace_s(first_s) - 2.0 * Margins::at(trace, placement, first_s).lead_s;
    let least_s = MIN_PART_SAMPLES * trace.resolution_s;
    let from_s = trace.start_s.max(to_s - COLD_S.max(16.0 * least_s));
    let parts = PARTS.min(((to_s - from_s) / least_s) as usize);
    let edge_s = |part: usize| from_s + (to_s - from_s) * part as f64 / parts as f64;
    (0..parts)
        .filter_map(|part| {
            Pause::measure(trace, placement, 0, edge_s(part), edge_s(part + 1)).transpose()
        })
        .collect()
}

#[derive(Debug)]
pub struct Idle {
    pauses: Vec<Pause>,
    local_s: f64,
    pub between: Option<Level>,
    pub cold: Option<Level>,
    /// As [`noise_of`] gives it; empty where too little idle time was recorded.
    pub noise: Vec<f64>,
    /// The least that each rail gives while its probe works.
    alive_above_w: Vec<f64>,
}

impl Idle {
    pub fn measure(
        alignment: &Alignment<'_>,
        timeline: &Timeline<'_>,
        diagnostics: &mut Diagnostics,
        control: &Control,
    ) -> Result<Self> {
        let threshold_w = work_threshold_w(alignment, timeline)?;
        let pause_after = |&after: &usize| {
            let next = timeline.events[after + 1];
            let (trace, placement) = alignment.span_at(next.start_s);
            let (room_s, margins) =
                (next.room_before_s, Margins::at(trace, placement, next.start_s));
            let next_s = placement.clock.to_trace_s(next.start_s);
            let (from_s, to_s) =
                (next_s - room_s + margins.tail_s.min(room_s / 2.0), next_s - margins.lead_s);
            if to_s - from_s >= trace.resolution_s
                && let Some(pause) = Pause::measure(trace, placement, after, from_s, to_s)?
                && placement.confirms(next.start_s)
            {
                return Ok(Some((pause, holds_work(trace, placement, from_s, to_s, threshold_w)?)));
            }
            Ok(None)
        };
        let positions = Vec::from_iter(0..timeline.events.len() - 1);
        let measured = along(&positions, "measuring idle", control, pause_after)?;
        let with_work = measured.iter().flatten().filter(|it| it.1).count();
        let mut pauses =
            Vec::from_iter(measured.into_iter().flatten().filter(|it| !it.1).map(|it| it.0));
        if with_work > 0 {
            diagnostics.add(Code::UnlistedWork, format!(
                "{with_work} pause(s) hold work that no event accounts for, and do not count as \
                 idle"
            ));
        }
        let mut cold = cold_parts(alignment, timeline)?;
        let rail_level_w = |rail: usize| {
            quantile(cold.iter().chain(&pauses).map(|pause| pause.rails_w[rail]), LIVE_QUANTILE)
        };
        let levels_w = (0..alignment.main().0.power.rails.len()).map(rail_level_w);
        let alive_above_w = levels_w.map(|watts| {
            if watts > LIVE_RAIL_W.max(threshold_w) {
                DEAD_RAIL_SHARE * watts
            } else {
                f64::NEG_INFINITY
            }
        });
        let alive_above_w: Vec<f64> = alive_above_w.collect();
        for intervals in [&mut cold, &mut pauses] {
            intervals.retain(|pause| {
                pause.rails_w.iter().zip(&alive_above_w).all(|(watts, least_w)| watts > least_w)
            });
        }
        let (parts, lowest_w) =
            (cold.len(), quantile(cold.iter().map(Pause::total_w), COLD_QUANTILE));
        cold.retain(|part| part.total_w() <= lowest_w + threshold_w);
        if cold.len() < parts - parts / 10 {
            diagnostics.add(
                Code::UnlistedWork,
                "the card was at work before the first event; the cold idle is of the quiet part",
            );
        }
        let quiet = if cold.len() >= pauses.len().min(ENOUGH_COLD_PARTS) { &cold } else { &pauses };
        let noise = if quiet.len() >= MIN_PARTS_FOR_NOISE { noise_of(quiet) } else { Vec::new() };
        let local_s = LOCAL_SAMPLES * alignment.main().0.resolution_s;
        let (between, cold) = (usual_level(&pauses, &noise), usual_level(&cold, &noise));
        let idle = Self { pauses, local_s, between, cold, noise, alive_above_w };
        idle.warn(timeline, alignment.main().1, diagnostics);
        Ok(idle)
    }

    fn warn(&self, timeline: &Timeline<'_>, placement: &Placement, diagnostics: &mut Diagnostics) {
        let room_s = median(timeline.events.iter().map(|timed| timed.room_before_s));
        match (&self.between, &self.cold) {
            (None, None) => diagnostics.add(
                Code::IdleUncertain,
                "no idle time was recorded, so the energy above idle is not known",
            ),
            (None, Some(_)) => diagnostics.add(
                Code::IdleUncertain,
                "no pause between kernels could be measured (it takes three clean samples or \
                 more), so `above idle` is above the cold idle",
            ),
            _ if room_s < SETTLED_CONSTANTS * placement.time_constant_s => {
                diagnostics.add(
                    Code::IdleUncertain,
                    "the power does not settle in the pauses, so idle and the tails rest on the \
                     fitted lag; use longer pauses",
                );
            }
            _ => {}
        }
        if self.noise.is_empty() {
            diagnostics.add(
                Code::IdleUncertain,
                "too little idle time was recorded to show the noise, so a single call's u95 \
                 leaves it out",
            );
        }
    }

    /// Whether a rail gives so little that its probe must have switched itself off.
    pub fn lacks_a_probe(&self, rails_w: impl Iterator<Item = f64>) -> bool {
        rails_w.zip(&self.alive_above_w).any(|(watts, &least_w)| watts <= least_w)
    }

    /// The level around the event at this position, since heat and clock states move it.
    pub fn near(&self, position: usize) -> Option<Level> {
        let (before, after) =
            self.pauses.split_at(self.pauses.partition_point(|pause| pause.after < position));
        let (mut near, mut length_s): (Vec<&Pause>, f64) =
            (Vec::with_capacity(MAX_LOCAL_PAUSES), 0.0);
        for step in 0..MAX_LOCAL_PAUSES / 2 {
            for pause in before.iter().nth_back(step).into_iter().chain(after.get(step)) {
                length_s += pause.length_s;
                near.push(pause);
            }
            if length_s >= self.local_s {
                break;
            }
        }
        level_of(&near, &self.noise).or_else(|| self.cold.clone())
    }
}
