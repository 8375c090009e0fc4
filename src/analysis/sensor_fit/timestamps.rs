//! What the two recordings' own times say of their offset.

use super::{Reference, Timing, Updates};
use crate::signal::seconds_between;

/// Time zones differ by whole numbers of these, and by less than this in all.
const QUARTER_HOUR_S: f64 = 900.0;
const MAX_ZONES_S: f64 = 26.0 * 3600.0;

/// Two programs' timestamps of one moment have been seen 50 ms apart, on one machine.
const SLACK_S: f64 = 0.075;

/// The part of a difference of two times that time zones explain.
pub fn zones_s(apart_s: f64) -> f64 {
    let zones_s = QUARTER_HOUR_S * (apart_s / QUARTER_HOUR_S).round();
    if zones_s.abs() <= MAX_ZONES_S { zones_s } else { 0.0 }
}

#[derive(Debug, Clone, Copy)]
pub struct Timestamps {
    /// From an update's time to the reference's axis, if both are from one clock. `None` if the two
    /// then share no time.
    pub offset_s: Option<f64>,
    /// Likewise, if the two recordings began together.
    together_s: f64,
    /// The update's time at which a timing is held against them, before any drift has told.
    first_s: f64,
    spacing_s: f64,
}

impl Timestamps {
    pub fn of(updates: &Updates, reference: &Reference) -> Self {
        let apart_s = seconds_between(reference.origin_ns, updates.origin_ns);
        let end_s = reference.start_s + reference.length_s();
        let overlaps =
            |offset_s: &f64| *offset_s < end_s && updates.end_s + offset_s > reference.start_s;
        let middles_s = apart_s + updates.end_s / 2.0 - reference.start_s.midpoint(end_s);
        let offset_s = [apart_s, apart_s - zones_s(middles_s)].into_iter().find(overlaps);
        Self {
            offset_s,
            together_s: reference.start_s,
            first_s: offset_s.map_or(0.0, |offset_s| (reference.start_s - offset_s).max(0.0)),
            spacing_s: updates.spacing_s,
        }
    }

    /// A value is older than its time by half its window, its lag and up to an update more.
    fn allows(&self, timing: Timing, offset_s: f64, at_s: f64) -> bool {
        let age_s = at_s + offset_s - timing.on_reference_s(at_s);
        let delay_s = if timing.window_s > 0.0 { self.spacing_s } else { 0.0 };
        (-SLACK_S..=timing.window_s / 2.0 + timing.lag_s + delay_s + SLACK_S).contains(&age_s)
    }

    pub fn agree_with(&self, timing: Timing) -> bool {
        self.offset_s.is_some_and(|offset_s| self.allows(timing, offset_s, self.first_s))
    }

    pub fn begin_together(&self, timing: Timing) -> bool {
        self.allows(timing, self.together_s, 0.0)
    }
}
