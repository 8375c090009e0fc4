//! Alignment by timestamps alone, for a sensor that the target itself read.

use super::{ClockMap, Placement, Search};
use crate::signal::{ClockSyncs, seconds_between, to_ns};

/// `None` for a power that has a clock of its own.
pub(super) fn place(Search { trace, timeline, .. }: &Search<'_>) -> Option<Placement> {
    let syncs = trace.syncs().or(timeline.assumed_clock_s.map(|_| ClockSyncs(&[])))?;
    let point = |target_s: f64| {
        let host_ns = syncs.to_host_ns(timeline.origin_ns.saturating_add(to_ns(target_s)));
        (target_s, seconds_between(trace.origin_ns, host_ns))
    };
    let end_s = timeline.events.iter().map(|timed| timed.end_s).fold(1.0, f64::max);
    // The sensor's own delay is taken to be within its resolution, or far less once it is
    // corrected.
    let clock = ClockMap::through(
        point(0.0),
        point(end_s),
        (trace.resolution_s / if trace.is_corrected() { 4.0 } else { 3_f64.sqrt() })
            .hypot(timeline.assumed_clock_s.unwrap_or(0.0))
            .hypot(trace.saved_tie_u95_s() / 1.96),
    );
    Some(Placement { clock, time_constant_s: 0.0, detections: Vec::new() })
}
