//! The nearest that a search came, kept so that a refusal can be shown and not only told.

use super::{ClockMap, Detection, Placement};
use crate::analysis::trace::Trace;

#[derive(Debug, Clone, Default)]
pub struct NearMiss {
    /// On the target's clock.
    pub landmarks_s: Vec<f64>,
    /// Everything in the trace that looks like one.
    pub candidates_s: Vec<f64>,
    /// Landmark and candidate, in order.
    pub pairs: Vec<(usize, usize)>,
}

impl NearMiss {
    /// `None` if not even one landmark had a likeness.
    pub fn placement(&self, trace: &Trace<'_>) -> Option<Placement> {
        let times_s = |&(landmark, candidate): &(usize, usize)| {
            (self.landmarks_s[landmark], self.candidates_s[candidate])
        };
        let points: Vec<(f64, f64)> = self.pairs.iter().map(times_s).collect();
        let clock = ClockMap::fit(points.first().map(|_| &points)?, trace.resolution_s);
        let unmatched = |&target_s: &f64| {
            let time_s = clock.to_trace_s(target_s);
            (
                target_s,
                if trace.covers(time_s, time_s) { Detection::Missed } else { Detection::Lost },
            )
        };
        let mut detections: Vec<_> = self.landmarks_s.iter().map(unmatched).collect();
        for (&(landmark, _), &(_, start_s)) in self.pairs.iter().zip(&points) {
            detections[landmark].1 = Detection::Found { start_s, correlation: f64::NAN };
        }
        Some(Placement { clock, time_constant_s: 0.0, detections })
    }
}
