//! The known load, in place of a reference: when the target was busy, and with what.

use std::collections::BTreeMap;

use nalgebra::{DMatrix, DVector};

use super::judge::Evidence;
use super::reference::MAX_BINS;
use super::{Fit, Reference, Updates, search};
use crate::signal::{
    Control, Event, KERNEL, MARKER, PROCESSORS, Pattern, Result, SETUP, TRACED, seconds_between,
};

/// Each kind of work has a power of its own, which is fitted. Beyond this many, some share one.
const MAX_KINDS: usize = 24;

/// The target is taken to idle for this long on each side of its events.
const PAD_S: f64 = 2.0;
const MIN_STEP_S: f64 = 100e-6;

/// Below this singular value, the updates saw too little of a kind of work to give its power.
const MIN_SINGULAR_VALUE: f64 = 1e-3;

pub struct Load {
    origin_ns: i64,
    end_s: f64,
    /// For each kind of work, its starts and ends.
    kinds: Vec<Vec<(f64, f64)>>,
}

impl Load {
    /// `None` if no event tells of a load. A monitored command's own event does not.
    pub fn of(events: &[Event], is_monitored: bool) -> Option<Self> {
        let is_traced = is_monitored || events.iter().any(|it| it.kind == TRACED);
        let kinds = [if is_traced { TRACED } else { KERNEL }, MARKER, SETUP, PROCESSORS];
        let mut events = events.iter().filter(|it| kinds.contains(&it.kind.as_str())).peekable();
        let (origin_ns, mut by_name, mut last_s) =
            (events.peek()?.start_ns, BTreeMap::<_, Vec<_>>::new(), 0.0_f64);
        for event in events {
            let [start_s, end_s] =
                [event.start_ns, event.end_ns].map(|ns| seconds_between(origin_ns, ns));
            last_s = last_s.max(end_s);
            let Some(pattern) = event.name.parse::<Pattern>().ok().filter(|_| event.kind == MARKER)
            else {
                by_name.entry((None, event.name.as_str())).or_default().push((start_s, end_s));
                continue;
            };
            let edge_s = |chip: usize| {
                start_s + (end_s - start_s) * chip as f64 / pattern.chips().len() as f64
            };
            for (chip, &is_high) in pattern.chips().iter().enumerate() {
                by_name
                    .entry((Some(is_high), ""))
                    .or_default()
                    .push((edge_s(chip), edge_s(chip + 1)));
            }
        }
        let mut kinds = vec![Vec::new(); by_name.len().min(MAX_KINDS)];
        by_name
            .into_values()
            .enumerate()
            .for_each(|(number, spans)| kinds[number % MAX_KINDS].extend(spans));
        Some(Self { origin_ns, end_s: last_s, kinds })
    }

    fn at_levels(&self, level: impl Fn(usize) -> f64) -> Reference {
        let length_s = self.end_s + 2.0 * PAD_S;
        let step_s = (length_s / MAX_BINS as f64).max(MIN_STEP_S);
        let mut rises = vec![0.0; (length_s / step_s) as usize + 2];
        for (kind, spans) in self.kinds.iter().enumerate() {
            let edges = spans.iter().flat_map(|&(start_s, end_s)| [(start_s, 1.0), (end_s, -1.0)]);
            for (time_s, sign) in edges.filter(|_| level(kind) != 0.0) {
                let at = (time_s + PAD_S) / step_s;
                rises[at as usize] += sign * level(kind) * (1.0 - at.fract());
                rises[at as usize + 1] += sign * level(kind) * at.fract();
            }
        }
        let mut sum = 0.0;
        rises.iter_mut().for_each(|rise| {
            sum += *rise;
            *rise = sum;
        });
        Reference::new(self.origin_ns, -PAD_S, step_s, 0.0, rises)
    }

    /// The load at the powers that the sensor shows for it, and the sensor's fit to that.
    pub fn fit(
        &self,
        updates: &Updates,
        on_clock: bool,
        names: [&str; 2],
        control: &Control,
    ) -> Result<(Reference, Fit)> {
        let mut reference = self.at_levels(|_| 1.0);
        for _ in 0..if self.kinds.len() > 1 { 2 } else { 0 } {
            let Some(timing) = search::candidates(updates, &reference, on_clock, control)?
                .first()
                .map(|it| it.timing)
            else {
                break;
            };
            let some = search::thinned(&updates.list);
            let alone = |kind: usize| {
                timing.seen_w(&self.at_levels(|other| f64::from(other == kind)), &some)
            };
            let columns: Vec<Vec<f64>> = (0..self.kinds.len()).map(alone).collect();
            let rows: Vec<usize> =
                (0..some.len()).filter(|&row| columns[0][row].is_finite()).collect();
            let design = DMatrix::from_fn(rows.len(), columns.len() + 1, |row, kind| {
                columns.get(kind).map_or(1.0, |it| it[rows[row]])
            });
            let watts = DVector::from_iterator(rows.len(), rows.iter().map(|&row| some[row].watts));
            if let Ok(levels_w) = design.svd(true, true).solve(&watts, MIN_SINGULAR_VALUE) {
                reference = self.at_levels(|kind| levels_w[kind]);
            }
        }
        Fit::new(updates, &reference, Evidence::KnownLoad, on_clock, names, control)
            .map(|fit| (reference, fit))
    }
}
