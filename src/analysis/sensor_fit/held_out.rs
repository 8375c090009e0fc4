//! Holds a line against points that it was not fitted to: each part of the run in turn, against the
//! line through the others.

use super::line::Point;
use crate::analysis::stats::{Plane, known, mean};
use crate::signal::{Linear, Summary};

const PARTS: usize = 10;

/// The misfit is sought in so many bands of the range, which count alike however long the load
/// stayed in each.
const BANDS: usize = 6;

/// Where the other parts span less of the range, they fix no line, and the whole run's stands in.
const MIN_SPAN_SHARE: f64 = 0.25;

/// Outliers in a longer run than this are no glitch. They count against a match, and as misfit.
pub const MAX_GLITCH_UPDATES: usize = 3;

/// Powers are the sensor's.
#[derive(Debug, Clone, Copy)]
pub struct CrossCheck {
    pub parts: usize,
    /// The sizes of the parts' errors together, as a share of the energy.
    pub energy_error: f64,
    /// The sensor's sum over the reference's.
    pub raw_ratio: f64,
    pub rms_w: f64,
    /// The rms of the errors that last, which another load may have throughout.
    pub misfit_w: f64,
}

/// For each weight, whether it belongs to no brief run of outliers.
pub fn is_no_glitch(weights: &[f64]) -> Vec<bool> {
    let runs = weights.chunk_by(|a, b| (*a > 0.0) == (*b > 0.0));
    runs.flat_map(|run| vec![run[0] > 0.0 || run.len() > MAX_GLITCH_UPDATES; run.len()]).collect()
}

impl CrossCheck {
    /// `weights` are the fit's, and `noise_w` is the scatter of a steady reading.
    pub fn of(
        points: &[Point],
        weights: &[f64],
        whole: Linear,
        [low_w, high_w]: [f64; 2],
        noise_w: f64,
    ) -> Self {
        let counts = is_no_glitch(weights);
        let size = points.len().div_ceil(PARTS);
        let (mut parts, mut errors_w, mut squares) = (0, 0.0, Vec::new());
        let (mut reference_w, mut sensor_w) = (0.0, 0.0);
        // For each band, the squares of its parts' mean errors beyond their noise, and its count.
        let mut bands = [(0.0, 0.0); BANDS];
        for first in (0..points.len()).step_by(size) {
            let own = first..points.len().min(first + size);
            let others = || (0..points.len()).filter(|n| !own.contains(n) && weights[*n] > 0.0);
            let span = Summary::of(others().map(|n| points[n].reference_w));
            let plane = Plane::fit(
                others().map(|n| ([points[n].reference_w], points[n].sensor_w, weights[n])),
            );
            let line = if span.max - span.min >= MIN_SPAN_SHARE * (high_w - low_w) {
                Linear { slope: plane.slopes[0], offset: plane.constant }
            } else {
                whole
            };
            let (mut part_w, mut steady_w) = (0.0, [const { Vec::new() }; BANDS]);
            for point in own.clone().filter(|&n| counts[n]).map(|n| points[n]) {
                let Some(error_w) = known(point.sensor_w - line.apply(point.reference_w)) else {
                    continue;
                };
                part_w += error_w;
                squares.push(error_w * error_w);
                reference_w += point.reference_w;
                sensor_w += point.sensor_w;
                let band = BANDS as f64 * (point.reference_w - low_w) / (high_w - low_w);
                if point.unsteady_w <= noise_w {
                    steady_w[(band as usize).min(BANDS - 1)].push(error_w);
                }
            }
            for (band, errors_w) in bands.iter_mut().zip(steady_w).filter(|it| !it.1.is_empty()) {
                let count = errors_w.len() as f64;
                band.0 += count * mean(&errors_w).powi(2) - noise_w * noise_w;
                band.1 += count;
            }
            parts += 1;
            errors_w += part_w.abs();
        }
        let variances = bands.iter().filter(|it| it.1 > 0.0).map(|it| (it.0 / it.1).max(0.0));
        let rms_w = mean(&squares).sqrt();
        Self {
            parts,
            energy_error: errors_w / (whole.slope * reference_w).abs(),
            raw_ratio: sensor_w / reference_w,
            rms_w,
            // With no steady reading, nothing shows that any of the error averages out.
            misfit_w: known(mean(&Vec::from_iter(variances)).sqrt()).unwrap_or(rms_w),
        }
    }

    /// With the two powers exchanged.
    #[must_use]
    pub fn inverse(self, gain: f64) -> Self {
        Self {
            raw_ratio: self.raw_ratio.recip(),
            rms_w: self.rms_w / gain,
            misfit_w: self.misfit_w / gain,
            ..self
        }
    }
}
