//! A marker's shape in a trace, from the average of those found, and the timing of one against it.
//!
//! Markers fall at every phase of the sampling, so their average resolves the shape far below
//! one sample. An average has no natural start, though. That comes from fitting the chip pattern
//! behind a first-order lag, which also gives the supply's time constant.

use super::lag::Lagged;
use crate::analysis::stats::Plane;

/// A cell of the average weighs as much as the fitted lag once it holds this many points.
const PRIOR_POINTS: f64 = 4.0;

/// They narrow a range to a thousandth.
const GOLDEN_STEPS: usize = 15;

/// The start is sought within half a chip, beyond which the next edge would fit.
const REACH_CHIPS: f64 = 0.45;

/// A step follows the template's slope, which holds only near an edge. Together they reach two
/// chips.
const STEPS_PER_CHIP: f64 = 6.0;
const MAX_STEPS: usize = 12;

/// A step of this share of a cell is far below any marker's noise.
const CONVERGED_CELLS: f64 = 0.01;

/// What the target played, and the quiet time around it that belongs to its shape.
#[derive(Debug, Clone)]
pub struct Shape {
    pub chips: Vec<bool>,
    pub chip_s: f64,
    pub lead_s: f64,
    pub trail_s: f64,
}

impl Shape {
    pub fn duration_s(&self) -> f64 {
        self.chips.len() as f64 * self.chip_s
    }
}

/// The points around one marker in order of time, and where it is thought to start.
#[derive(Debug, Clone)]
pub struct Window {
    pub points: Vec<(f64, f64)>,
    pub start_s: f64,
}

#[derive(Debug, Clone, Copy)]
pub struct Match {
    pub start_s: f64,
    pub correlation: f64,
    /// Its height over the template's.
    pub scale: f64,
}

#[derive(Debug)]
pub struct Template {
    from_s: f64,
    step_s: f64,
    /// Watts about the mean, and their slope.
    values: Vec<[f64; 2]>,
    chip_s: f64,
    pub time_constant_s: f64,
    /// How far the fit moved the windows' starts.
    pub shift_s: f64,
    /// Whether the high chips draw more than the low ones.
    pub upright: bool,
}

/// The argument between `low` and `high` at which `cost` is least, by golden-section search.
/// Brent's small steps would be misled where `cost` is itself the outcome of a search.
fn minimise(mut low: f64, mut high: f64, cost: impl Fn(f64) -> f64) -> (f64, f64) {
    const GOLDEN: f64 = 0.618_033_988_749_895;
    let at = |argument: f64| (argument, cost(argument));
    let (mut left, mut right) = (at(high - GOLDEN * (high - low)), at(low + GOLDEN * (high - low)));
    for _ in 0..GOLDEN_STEPS {
        if left.1 < right.1 {
            (high, right) = (right.0, left);
            left = at(high - GOLDEN * (high - low));
        } else {
            (low, left) = (left.0, right);
            right = at(low + GOLDEN * (high - low));
        }
    }
    if left.1 < right.1 { left } else { right }
}

impl Template {
    /// Averages the windows on a grid of `step_s`, and moves their starts to the fitted start.
    pub fn from_windows(shape: &Shape, step_s: f64, windows: &mut [Window]) -> Self {
        let (from_s, to_s) = (-shape.lead_s, shape.duration_s() + shape.trail_s);
        let cells = ((to_s - from_s) / step_s).ceil() as usize + 1;
        let mut sums = vec![[0.0; 3]; cells];
        for window in windows.iter() {
            let [first, end] = [from_s, to_s]
                .map(|edge_s| window.points.partition_point(|it| it.0 - window.start_s < edge_s));
            let points = &window.points[first..end];
            // Idle power drifts over a run, and is no part of the shape.
            let level_w = points.iter().map(|point| point.1).sum::<f64>() / points.len() as f64;
            for (time_s, watts) in points.iter().map(|it| (it.0 - window.start_s, it.1 - level_w)) {
                if let Some(sum) = sums.get_mut(((time_s - from_s) / step_s) as u32 as usize) {
                    *sum = [sum[0] + time_s, sum[1] + watts, sum[2] + 1.0];
                }
            }
        }
        let average: Vec<[f64; 3]> =
            sums.iter().filter(|sum| sum[2] > 0.0).map(|&[t, w, n]| [t / n, w / n, n]).collect();

        let best_shift = |log_constant: f64| {
            // A lag of this length would have moved the correlation's peak this much later.
            let centre_s = -0.5 * log_constant.exp().min(shape.chip_s / 2.0);
            let reach_s = REACH_CHIPS * shape.chip_s;
            let response = Lagged::new(shape, log_constant.exp());
            let fit = response.fitter(&average);
            minimise(centre_s - reach_s, centre_s + reach_s, |it| fit(it).residual_squares)
        };
        let log_constant =
            minimise((step_s / 4.0).ln(), (2.0 * shape.chip_s).ln(), |log| best_shift(log).1).0;
        let (shift_s, time_constant_s) = (best_shift(log_constant).0, log_constant.exp());
        windows.iter_mut().for_each(|window| window.start_s += shift_s);

        let response = Lagged::new(shape, time_constant_s);
        let plane = response.fitter(&average)(shift_s);
        let lagged_w = |time_s: f64| plane.at(response.at(time_s));
        // What the lag does not explain, such as ringing, comes from the average itself.
        let mut rest = vec![(0.0, PRIOR_POINTS); cells + 1];
        for &[time_s, watts, count] in &average {
            let place = ((time_s - shift_s - from_s) / step_s).clamp(0.0, cells as f64 - 1.0);
            for (cell, share) in
                [(place as usize, 1.0 - place.fract()), (place as usize + 1, place.fract())]
            {
                rest[cell].0 += count * share * (watts - lagged_w(time_s - shift_s));
                rest[cell].1 += count * share;
            }
        }
        let watts: Vec<f64> = (0..cells)
            .map(|n| lagged_w(from_s + n as f64 * step_s) + rest[n].0 / rest[n].1)
            .collect();
        let slope = |n: usize| {
            (watts[(n + 1).min(cells - 1)] - watts[n.saturating_sub(1)]) / (2.0 * step_s)
        };
        let values = (0..cells).map(|n| [watts[n], slope(n)]).collect();
        let has_low_chip = shape.chips.contains(&false);
        let upright = plane.slopes[0] + if has_low_chip { 0.0 } else { plane.slopes[1] } > 0.0;
        Self { from_s, step_s, values, chip_s: shape.chip_s, time_constant_s, shift_s, upright }
    }

    /// At a place among its cells.
    #[inline]
    fn at(&self, place: f64) -> [f64; 2] {
        let cell = (place as u32).min(self.values.len() as u32 - 2);
        let (left, right) = (self.values[cell as usize], self.values[cell as usize + 1]);
        [0, 1].map(|n| left[n] + (place - f64::from(cell)) * (right[n] - left[n]))
    }

    /// Slides the template to its best place by Gauss-Newton steps, with free level and height.
    pub fn locate(&self, window: &Window) -> Match {
        let mut found = Match { start_s: window.start_s, correlation: 0.0, scale: 0.0 };
        for _ in 0..MAX_STEPS {
            let (from_s, cells_per_s) = (found.start_s + self.from_s, self.step_s.recip());
            let place = |time_s: f64| (time_s - from_s) * cells_per_s;
            let [first, end] = [0, self.values.len() - 1]
                .map(|cell| window.points.partition_point(|it| place(it.0) < cell as f64));
            let points = window.points[first..end].iter();
            let plane =
                Plane::fit(points.map(|&(time_s, watts)| (self.at(place(time_s)), watts, 1.0)));
            let step_s = -plane.slopes[1] / plane.slopes[0].abs();
            if !step_s.is_finite() {
                break;
            }
            let start_s = found.start_s
                + step_s.clamp(-self.chip_s / STEPS_PER_CHIP, self.chip_s / STEPS_PER_CHIP);
            found = Match { start_s, correlation: plane.correlation, scale: plane.slopes[0] };
            if step_s.abs() < CONVERGED_CELLS * self.step_s {
                break;
            }
        }
        found
    }
}
