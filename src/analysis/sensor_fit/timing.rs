//! What a sensor sees of the reference, and when; and the descent to the best such timing.

use super::least_squares::{
    self, Equations, GAIN, LAG, LEVEL, OFFSET, Parameters, RATE, Row, WINDOW,
};
use super::{Reference, Update};
use crate::analysis::align::MAX_DRIFT;
use crate::analysis::solver::Damping;
use crate::analysis::stats::Plane;

const MAX_STEPS: usize = 40;
const MAX_WINDOW_S: f64 = 600.0;

/// As a share of the Gram matrix's diagonal. The last step tried is a thousandth of a full one.
const DAMPING: Damping = Damping { value: 1e-3, factor: 10.0, floor: 1e-4, ceiling: 2e3 };

/// A step must keep this share of the updates on the reference, or it could gain by sliding off.
const MIN_KEPT_SHARE: f64 = 0.8;

/// A step that removes less than this share of the squares ends the descent.
const MIN_GAINED_SHARE: f64 = 1e-5;

/// One step changes a window or lag by at most this factor, as far as its derivative holds.
const MAX_STEP_FACTOR: f64 = 3.0;

/// Wider than any clock's drift, so that a match which needs a bent clock shows it and is refused.
const MAX_RATE: f64 = 2.5 * MAX_DRIFT;

/// Derivatives are differences over a small part of the window or lag, within which the model is
/// straight.
const NUDGES_PER_WINDOW: f64 = 50.0;
const LAG_NUDGE_SHARE: f64 = 0.01;

#[derive(Debug, Clone, Copy, Default)]
pub struct Timing {
    /// From an update's time to the centroid of what it saw, on the reference's axis, at
    /// `pivot_s`.
    pub offset_s: f64,
    /// How that offset grows.
    pub rate: f64,
    pub pivot_s: f64,
    /// Beyond the update's own span. Zero is held at zero, as for a counter; so is a lag of zero.
    pub window_s: f64,
    pub lag_s: f64,
}

/// The straight line from what was seen to what was read.
pub fn line(seen_w: &[f64], updates: &[Update], weight: impl Fn(usize) -> f64) -> Plane<1> {
    let known = (0..updates.len()).filter(|&n| seen_w[n].is_finite());
    Plane::fit(known.map(|n| ([seen_w[n]], updates[n].watts, weight(n))))
}

impl Timing {
    pub fn on_reference_s(&self, time_s: f64) -> f64 {
        time_s + self.offset_s + self.rate * (time_s - self.pivot_s)
    }

    #[must_use]
    pub fn later(self, by_s: f64) -> Self {
        Self { offset_s: self.offset_s + by_s, ..self }
    }

    /// From the reference's axis to the sensor's.
    #[must_use]
    pub fn inverse(self) -> Self {
        Self {
            offset_s: -self.offset_s,
            rate: -self.rate / (1.0 + self.rate),
            pivot_s: self.pivot_s + self.offset_s,
            ..Self::default()
        }
    }

    /// For each update; NaN where the reference has nothing.
    pub fn seen_w(&self, reference: &Reference, updates: &[Update]) -> Vec<f64> {
        let lagged = (self.lag_s > 0.0).then(|| reference.behind(self.lag_s));
        let reference = lagged.as_deref().unwrap_or(reference);
        let seen = |update: &Update| {
            let (middle_s, half_s) = (
                self.on_reference_s(update.time_s) + self.lag_s,
                (update.span_s + self.window_s) / 2.0,
            );
            reference.mean_w(middle_s - half_s, middle_s + half_s)
        };
        updates.iter().map(seen).collect()
    }

    fn moved(self, by: &Parameters, least_s: f64) -> Self {
        let bounded = |old_s: f64, by_s: f64| {
            if old_s > 0.0 {
                (old_s + by_s)
                    .clamp(old_s / MAX_STEP_FACTOR, old_s * MAX_STEP_FACTOR)
                    .min(MAX_WINDOW_S)
                    .max(least_s)
            } else {
                0.0
            }
        };
        Self {
            offset_s: self.offset_s + by[OFFSET],
            rate: (self.rate + by[RATE]).clamp(-MAX_RATE, MAX_RATE),
            window_s: bounded(self.window_s, by[WINDOW]),
            lag_s: bounded(self.lag_s, by[LAG]),
            ..self
        }
    }
}

/// Updates with their weights, against a reference.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub reference: &'a Reference,
    pub updates: &'a [Update],
    /// All alike if it is empty.
    pub weights: &'a [f64],
    /// What the updates of a steady power saw, whatever the timing; NaN for the others. A wider
    /// window would fit them better only by averaging the reference's noise.
    pub steady_w: &'a [f64],
    pub holds_lag: bool,
}

impl<'a> Problem<'a> {
    pub fn plain(reference: &'a Reference, updates: &'a [Update]) -> Self {
        Self { reference, updates, weights: &[], steady_w: &[], holds_lag: false }
    }

    fn seen_w(&self, timing: Timing) -> Vec<f64> {
        let mut seen_w = timing.seen_w(self.reference, self.updates);
        seen_w
            .iter_mut()
            .zip(self.steady_w)
            .filter(|it| it.1.is_finite())
            .for_each(|(seen_w, steady_w)| *seen_w = *steady_w);
        seen_w
    }

    fn weight(&self, number: usize) -> f64 {
        self.weights.get(number).copied().unwrap_or(1.0)
    }

    /// The squares that two timings leave, on the updates that both cover.
    pub fn costs(&self, seen_w: [&[f64]; 2]) -> [f64; 2] {
        let weight =
            |n: usize| if (seen_w[0][n] + seen_w[1][n]).is_finite() { self.weight(n) } else { 0.0 };
        seen_w.map(|seen_w| line(seen_w, self.updates, weight).residual_squares)
    }

    /// The model's derivatives and residuals, and what clocks are known to drift by.
    pub fn linearised(&self, timing: Timing) -> (Vec<Row>, Equations) {
        let seen = |timing: Timing| self.seen_w(timing);
        let span_s = self.updates.first().map_or(0.0, |it| it.span_s);
        let nudge_s =
            ((timing.window_s + span_s) / NUDGES_PER_WINDOW).max(self.reference.step_s / 2.0);
        let (seen_w, later_w, earlier_w) =
            (seen(timing), seen(timing.later(nudge_s)), seen(timing.later(-nudge_s)));
        let wider_w = (timing.window_s > 0.0)
            .then(|| seen(Timing { window_s: timing.window_s + nudge_s, ..timing }));
        let slower_w = (timing.lag_s > 0.0 && !self.holds_lag)
            .then(|| seen(Timing { lag_s: (1.0 + LAG_NUDGE_SHARE) * timing.lag_s, ..timing }));
        let plane = line(&seen_w, self.updates, |n| self.weight(n));
        let row = |(n, update): (usize, &Update)| {
            let (mut derivatives, gain) = (Parameters::zeros(), plane.slopes[0]);
            derivatives[OFFSET] = gain * (later_w[n] - earlier_w[n]) / (2.0 * nudge_s);
            derivatives[RATE] = derivatives[OFFSET] * (update.time_s - timing.pivot_s);
            derivatives[WINDOW] =
                wider_w.as_ref().map_or(0.0, |it| gain * (it[n] - seen_w[n]) / nudge_s);
            derivatives[LAG] = slower_w
                .as_ref()
                .map_or(0.0, |it| gain * (it[n] - seen_w[n]) / (LAG_NUDGE_SHARE * timing.lag_s));
            (derivatives[GAIN], derivatives[LEVEL]) = (seen_w[n], 1.0);
            Row {
                derivatives,
                residual: update.watts - plane.at([seen_w[n]]),
                weight: self.weight(n),
            }
        };
        let rows = self.updates.iter().enumerate().map(row);
        let rows: Vec<Row> =
            rows.filter(|it| it.weight > 0.0 && it.derivatives.sum().is_finite()).collect();
        let mut prior = Equations::default();
        prior.matrix[(RATE, RATE)] = least_squares::variance(&rows) / (MAX_DRIFT / 2.0).powi(2);
        prior.right[RATE] = -prior.matrix[(RATE, RATE)] * timing.rate;
        (rows, prior)
    }

    /// Levenberg and Marquardt's descent. The gain and offset follow each step exactly.
    pub fn refine(&self, mut timing: Timing) -> Timing {
        let (mut damping, mut seen_w) = (DAMPING, self.seen_w(timing));
        for _ in 0..MAX_STEPS {
            let (rows, prior) = self.linearised(timing);
            let Equations { matrix, right } = Equations::of(&rows);
            let equations = Equations { matrix: matrix + prior.matrix, right: right + prior.right };
            let penalty = |it: Timing| prior.matrix[(RATE, RATE)] * it.rate * it.rate;
            let better = damping.step(|damping| {
                let tried = timing.moved(&equations.solve(damping), self.reference.step_s);
                let tried_w = self.seen_w(tried);
                let [old, new] = self.costs([&seen_w, &tried_w]);
                let (old, new) = (old + penalty(timing), new + penalty(tried));
                let covered = tried_w.iter().filter(|it| it.is_finite()).count();
                let keeps_overlap = covered as f64 >= MIN_KEPT_SHARE * rows.len() as f64;
                (new < old && keeps_overlap).then_some((tried, tried_w, 1.0 - new / old))
            });
            let Some((tried, tried_w, gained)) = better else { break };
            (timing, seen_w) = (tried, tried_w);
            if gained < MIN_GAINED_SHARE {
                break;
            }
        }
        timing
    }
}
