//! The readings in the pauses, and their weights in a fit.
//!
//! The idle level is free to wander, so a fit sees only how readings differ within a segment of a
//! pause, and how each segment's level differs from the one before.

use std::collections::BTreeMap;
use std::ops::Range;

use nalgebra::{Complex, DVector};

use super::modes::{Mode, Period};
use crate::analysis::stats::{mean, median, robust_sigma, variance};
use crate::analysis::trace::Trace;
use crate::signal::Result;

/// Later readings are means over this share of the time since the edge, since what lasts that long
/// is slow.
const BIN_SHARE: f64 = 1.0 / 12.0;

/// A period's last power differs from its mean, and its end from its timestamp. That moves the
/// start of the lag's tail by about this share.
const TAIL_SCATTER: f64 = 0.08;

/// A segment or a step further off than so many standard deviations counts as if it were this far.
const OUTLIER_SIGMAS: f64 = 4.0;

/// Noise-free data are still rounded, to about this share of the power.
const MIN_NOISE_SHARE: f64 = 1e-4;

#[derive(Debug, Clone, Copy)]
struct Reading {
    /// The one that it follows.
    period: usize,
    since_s: f64,
    width_s: f64,
    /// The root of the number of its samples.
    weight: f64,
}

#[derive(Debug, Clone, Default)]
pub struct Readings {
    rows: Vec<Reading>,
    pub watts: Vec<f64>,
    segments: Vec<Range<usize>>,
}

impl Readings {
    /// Adds the pause after a period that ends at `end_s` on the trace. `since_s` is the part to
    /// read, and the idle level is taken to hold for `steady_s`.
    pub fn add_pause(
        &mut self,
        trace: &Trace<'_>,
        period: usize,
        end_s: f64,
        since_s: Range<f64>,
        steady_s: f64,
    ) -> Result<()> {
        let mut from_s = since_s.end.min(2.0 * trace.resolution_s / BIN_SHARE).max(since_s.start);
        let samples = trace.points(end_s + since_s.start, end_s + from_s, 0.0)?;
        let mut rows = Vec::from_iter(samples.iter().map(|it| (it.0 - end_s, 0.0, it.1)));
        rows.retain(|row| (since_s.start..from_s).contains(&row.0));
        while since_s.end - from_s >= trace.resolution_s {
            let width_s = (BIN_SHARE * from_s).min(steady_s.max(from_s / 64.0));
            let width_s = width_s.max(trace.resolution_s).min(since_s.end - from_s);
            rows.push((from_s, width_s, trace.mean_w(end_s + from_s, end_s + from_s + width_s)?));
            from_s += width_s;
        }
        let mut segment_s = f64::NEG_INFINITY;
        for (since_s, width_s, watts) in rows.into_iter().filter(|row| row.2.is_finite()) {
            let row = self.rows.len();
            match self.segments.last_mut().filter(|_| since_s < segment_s + steady_s) {
                Some(segment) => segment.end = row + 1,
                None => {
                    segment_s = since_s;
                    self.segments.push(row..row + 1);
                }
            }
            let weight = (width_s / trace.resolution_s).max(1.0).sqrt();
            self.rows.push(Reading { period, since_s, width_s, weight });
            self.watts.push(watts);
        }
        Ok(())
    }

    pub fn pauses(&self) -> usize {
        self.rows.chunk_by(|a, b| a.period == b.period).count()
    }

    /// The rms of the residuals' means at each time from `from_s` on, beyond their noise.
    /// `levels_w` are the segments'.
    pub fn common_w(&self, residuals_w: &[f64], levels_w: &[f64], from_s: f64, step_s: f64) -> f64 {
        let mut bins = BTreeMap::<usize, Vec<f64>>::new();
        for (rows, level_w) in self.segments.iter().zip(levels_w) {
            for row in rows.clone().filter(|&row| self.rows[row].since_s >= from_s) {
                let bin = (self.rows[row].since_s / step_s) as usize;
                bins.entry(bin).or_default().push(residuals_w[row] - level_w);
            }
        }
        let least = (self.pauses() / 2).max(2);
        let full = bins.values().filter(|bin| bin.len() >= least);
        let squares =
            Vec::from_iter(full.map(|bin| mean(bin).powi(2) - variance(bin) / bin.len() as f64));
        mean(&squares).max(0.0).sqrt()
    }

    /// What a mode of unit gain adds to each reading, from its state at the end of each period.
    pub fn of_mode(&self, mode: &Mode, states: &[Complex<f64>]) -> Vec<Complex<f64>> {
        let of_row = |row: &Reading| states[row.period] * mode.mean_left(row.since_s, row.width_s);
        self.rows.iter().map(of_row).collect()
    }
}

/// Turns values at the readings into independent ones of unit variance, without the idle level.
pub struct Whitener<'a> {
    readings: &'a Readings,
    /// For each row, its part of the direction in which its pause's tail scatters.
    tails: Vec<f64>,
    /// The same for a change of the level, once weighted.
    levels: Vec<f64>,
    /// For each segment: one over its noise, and the factor that shrinks the tail's direction.
    factors: Vec<[f64; 2]>,
    /// The standard deviation of each step between segments.
    steps_w: Vec<f64>,
}

fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

impl<'a> Whitener<'a> {
    /// The noise and the wander are those that `residuals_w` show.
    pub fn new(
        readings: &'a Readings,
        periods: &[Period<'_>],
        lag_s: f64,
        residuals_w: &[f64],
    ) -> Self {
        let tail = |row: &Reading| {
            TAIL_SCATTER * row.weight * periods[row.period].watts * (-row.since_s / lag_s).exp()
        };
        let mut whitener = Self {
            readings,
            tails: readings.rows.iter().map(tail).collect(),
            levels: Vec::new(),
            factors: Vec::new(),
            steps_w: Vec::new(),
        };
        let least_w = MIN_NOISE_SHARE * median(readings.watts.iter().map(|it| it.abs())).max(1.0);
        let changes_w = residuals_w.windows(2).map(|pair| pair[1] - pair[0]);
        let first_w = robust_sigma(changes_w).max(least_w);
        whitener.set_noise(readings.segments.iter().map(|_| first_w));
        let within = whitener.split(residuals_w).0;
        let own_w = Vec::from_iter(readings.segments.iter().map(|rows| {
            let within = &within[rows.clone()];
            // One reading shows no noise of its own.
            if rows.len() > 1 {
                first_w * (dot(within, within) / (rows.len() - 1) as f64).sqrt()
            } else {
                f64::NAN
            }
        }));
        let limit_w = OUTLIER_SIGMAS * median(own_w.iter().copied());
        let (mut squares, mut count) = (0.0, 0.0);
        for (rows, own_w) in readings.segments.iter().zip(&own_w).filter(|it| it.0.len() > 1) {
            squares += own_w.min(limit_w).powi(2) * (rows.len() - 1) as f64;
            count += (rows.len() - 1) as f64;
        }
        let noise_w = if count > 0.0 { (squares / count).sqrt().max(least_w) } else { first_w };
        whitener.set_noise(own_w.iter().map(|own_w| noise_w.max(own_w / OUTLIER_SIGMAS)));

        let variance = |rows: &Range<usize>| {
            dot(&whitener.levels[rows.clone()], &whitener.levels[rows.clone()]).recip()
        };
        let pairs = readings.segments.windows(2);
        let white = Vec::from_iter(pairs.map(|pair| variance(&pair[0]) + variance(&pair[1])));
        let levels_w = whitener.levels_w(residuals_w);
        let steps_w = Vec::from_iter(levels_w.windows(2).map(|pair| pair[1] - pair[0]));
        let wander = robust_sigma(steps_w.iter().copied()).powi(2) - median(white.iter().copied());
        let sigma_w = |(white, step_w): (&f64, &f64)| {
            (white + wander.max(0.0)).sqrt().max(step_w.abs() / OUTLIER_SIGMAS)
        };
        whitener.steps_w = white.iter().zip(&steps_w).map(sigma_w).collect();
        whitener
    }

    fn set_noise(&mut self, noise_w: impl Iterator<Item = f64>) {
        let factors = self.readings.segments.iter().zip(noise_w).map(|(rows, noise_w)| {
            let squares = dot(&self.tails[rows.clone()], &self.tails[rows.clone()]);
            let kept = noise_w / (noise_w * noise_w + squares).sqrt();
            [noise_w.recip(), (1.0 - kept) / squares.max(f64::MIN_POSITIVE)]
        });
        self.factors = factors.collect();
        self.levels = self.weighted(&vec![1.0; self.tails.len()]);
    }

    fn weighted(&self, values_w: &[f64]) -> Vec<f64> {
        let rows = self.readings.rows.iter();
        let mut all = Vec::from_iter(rows.zip(values_w).map(|(row, watts)| row.weight * watts));
        for (rows, [scale, shrink]) in self.readings.segments.iter().zip(&self.factors) {
            let (own, tail) = (&mut all[rows.clone()], &self.tails[rows.clone()]);
            let along = shrink * dot(own, tail);
            own.iter_mut().zip(tail).for_each(|(it, tail)| *it = (*it - along * tail) * scale);
        }
        all
    }

    /// What is left within the segments, and their levels.
    fn split(&self, values_w: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let mut within = self.weighted(values_w);
        let level_w = |rows: &Range<usize>| {
            let (own, level) = (&mut within[rows.clone()], &self.levels[rows.clone()]);
            let level_w = dot(own, level) / dot(level, level);
            own.iter_mut().zip(level).for_each(|(it, level)| *it -= level_w * level);
            level_w
        };
        let levels_w = self.readings.segments.iter().map(level_w).collect();
        (within, levels_w)
    }

    pub fn levels_w(&self, values_w: &[f64]) -> Vec<f64> {
        self.split(values_w).1
    }

    pub fn apply(&self, values_w: &[f64]) -> DVector<f64> {
        let (mut all, levels_w) = self.split(values_w);
        let steps = levels_w.windows(2).zip(&self.steps_w);
        all.extend(steps.map(|(pair, sigma_w)| (pair[1] - pair[0]) / sigma_w));
        all.into()
    }

    /// The square of Student's t for the segments' parts of the product of two whitened vectors.
    /// It stays small where a few segments, or a ripple of any phase, make that product.
    pub fn agreement(&self, one: &DVector<f64>, other: &DVector<f64>) -> f64 {
        let products = one.component_mul(other);
        let (within, steps) = products.as_slice().split_at(self.tails.len());
        let steps = [0.0].iter().chain(steps);
        let part =
            |(rows, step): (&Range<usize>, &f64)| within[rows.clone()].iter().sum::<f64>() + step;
        let squares: f64 =
            self.readings.segments.iter().zip(steps).map(|it| part(it).powi(2)).sum();
        products.sum().powi(2) / squares
    }
}
