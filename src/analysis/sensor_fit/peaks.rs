//! The offsets at which two series with holes correlate best, by the FFT.

use realfft::RealFftPlanner;
use realfft::num_complex::Complex;

use crate::analysis::stats::mean;

/// Of the most rows that any offset pairs. At a smaller overlap any two edges would match.
pub const MIN_OVERLAP: f64 = 0.4;
pub const MIN_PAIRS: usize = 8;

/// A smaller share of the largest sum of squares is the FFT's rounding.
const ROUNDING_SHARE: f64 = 1e-9;

/// Keeps the score of a perfect match finite.
pub const MIN_UNEXPLAINED: f64 = 1e-9;

/// Each power of the values, from the zeroth to the second, summed in bins.
fn moments(points: &[(f64, f64)], step_s: f64, size: usize) -> [Vec<f64>; 3] {
    let known = || points.iter().filter(|it| it.1.is_finite());
    let (centre, mut moments) =
        (mean(&Vec::from_iter(known().map(|it| it.1))), [(); 3].map(|()| vec![0.0; size]));
    for (time_s, value) in known() {
        let bin = ((time_s - points[0].0) / step_s).round() as usize;
        (0..3)
            .zip(&mut moments)
            .for_each(|(power, moment)| moment[bin] += (value - centre).powi(power));
    }
    moments
}

/// What to add to the times of `moving`, best first. Both are in order of time.
pub fn best_offsets_s(
    moving: &[(f64, f64)],
    fixed: &[(f64, f64)],
    step_s: f64,
    count: usize,
) -> Vec<f64> {
    let ([first, .., last], [start, .., end]) = (moving, fixed) else { return Vec::new() };
    let [moving_bins, fixed_bins] =
        [last.0 - first.0, end.0 - start.0].map(|it| (it / step_s) as usize + 2);
    let (size, mut planner) =
        ((moving_bins + fixed_bins).next_power_of_two(), RealFftPlanner::new());
    let (forward, inverse) = (planner.plan_fft_forward(size), planner.plan_fft_inverse(size));
    let spectra = |points: &[(f64, f64)]| {
        moments(points, step_s, size).map(|mut moment| {
            let mut spectrum = forward.make_output_vec();
            forward.process(&mut moment, &mut spectrum).expect("the buffers are the plan's own");
            spectrum
        })
    };
    let (of_moving, of_fixed) = (spectra(moving), spectra(fixed));
    let [pairs, x, xx, y, yy, xy] =
        [(0, 0), (0, 1), (0, 2), (1, 0), (2, 0), (1, 1)].map(|(one, other): (usize, usize)| {
            let products = of_moving[one]
                .iter()
                .zip(&of_fixed[other])
                .map(|(a, b)| a.conj() * b / size as f64);
            let (mut products, mut sums) =
                (products.collect::<Vec<Complex<f64>>>(), inverse.make_output_vec());
            // It refuses only ends that are not real, as after a value too large to square.
            inverse.process(&mut products, &mut sums).map_or(vec![0.0; size], |()| sums)
        });
    let [most, most_xx, most_yy] =
        [&pairs, &xx, &yy].map(|sums| sums.iter().copied().fold(0.0, f64::max));
    let score = |shift: isize| {
        let at = shift.rem_euclid(size as isize) as usize;
        let n = pairs[at];
        let (spread_x, spread_y) = (xx[at] - x[at] * x[at] / n, yy[at] - y[at] * y[at] / n);
        let correlation = (xy[at] - x[at] * y[at] / n) / (spread_x * spread_y).sqrt();
        let is_sound = n >= (MIN_OVERLAP * most).max(MIN_PAIRS as f64 - 0.5)
            && spread_x > ROUNDING_SHARE * most_xx
            && spread_y > ROUNDING_SHARE * most_yy;
        if is_sound && correlation > 0.0 {
            -n * (1.0 - correlation * correlation).max(MIN_UNEXPLAINED).ln()
        } else {
            0.0
        }
    };
    let scores: Vec<(isize, f64)> =
        (-(moving_bins as isize)..fixed_bins as isize).map(|it| (it, score(it))).collect();
    let mut peaks: Vec<(isize, f64)> = scores
        .windows(3)
        .filter(|it| it[1].1 > it[0].1 && it[1].1 >= it[2].1)
        .map(|it| it[1])
        .collect();
    peaks.sort_by(|a, b| b.1.total_cmp(&a.1));
    peaks.iter().take(count).map(|peak| start.0 - first.0 + peak.0 as f64 * step_s).collect()
}
