//! Small statistics that the analyses share. An empty input gives NaN.

use nalgebra::{SMatrix, SVector};

use super::solver::Solution;

/// A term of which less than this share is left beside the earlier ones is only their rounding.
const COLLINEAR_SHARE: f64 = 1e-9;

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The sample variance.
pub fn variance(values: &[f64]) -> f64 {
    let centre = mean(values);
    values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / (values.len() as f64 - 1.0)
}

/// The value with this share of the others below it. NaNs are passed over.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().filter(|value| !value.is_nan()).collect();
    match values.len().checked_sub(1) {
        Some(last) => {
            *values.select_nth_unstable_by((last as f64 * share) as usize, f64::total_cmp).1
        }
        None => f64::NAN,
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// The standard deviation of residuals about zero, from their median size, so outliers do not
/// count.
pub fn robust_sigma(residuals: impl IntoIterator<Item = f64>) -> f64 {
    1.4826 * median(residuals.into_iter().map(f64::abs))
}

/// The standard error of a mean without its `trim` highest and lowest values, and its degrees of
/// freedom. It uses the winsorized variance (Yuen): that of the kept values alone is too small.
pub fn trimmed_stderr(mut values: Vec<f64>, trim: usize) -> (f64, f64) {
    values.sort_by(f64::total_cmp);
    let (count, kept) = (values.len(), (values.len() - 2 * trim) as f64);
    let (low, high) = (values[trim], values[count - 1 - trim]);
    values[..trim].fill(low);
    values[count - trim..].fill(high);
    let (centre, variance) = (mean(&values), variance(&values));
    // A variance that rests on a few far values is as uncertain as one of fewer values.
    let kurtosis = values.iter().map(|it| (it - centre).powi(4)).sum::<f64>()
        / count as f64
        / variance.powi(2);
    let freedom = (kept - 1.0).min(2.0 * kept / (kurtosis - 1.0).max(f64::MIN_POSITIVE));
    ((variance * (count as f64 - 1.0) / (kept * (kept - 1.0))).sqrt(), freedom)
}

/// Weighted least squares for `y = constant + Σ slopes[k] × x[k]`.
#[derive(Debug, Clone, Copy)]
pub struct Plane<const N: usize> {
    pub constant: f64,
    pub slopes: [f64; N],
    pub residual_squares: f64,
    /// Between `y` and `x[0]`.
    pub correlation: f64,
}

impl<const N: usize> Plane<N> {
    /// Each point is its `x`, its `y` and its weight. A term that repeats earlier ones gets no
    /// slope.
    pub fn fit(points: impl IntoIterator<Item = ([f64; N], f64, f64)>) -> Self {
        let (mut total, mut y_sum, mut yy) = (0.0, 0.0, 0.0);
        let (mut x_sums, mut xy, mut xx) = ([0.0; N], [0.0; N], [[0.0; N]; N]);
        for (x, y, weight) in points {
            (total, y_sum, yy) = (total + weight, y_sum + weight * y, yy + weight * y * y);
            for i in 0..N {
                x_sums[i] += weight * x[i];
                xy[i] += weight * x[i] * y;
                (0..N).for_each(|j| xx[i][j] += weight * x[i] * x[j]);
            }
        }
        yy -= y_sum * y_sum / total;
        for i in 0..N {
            xy[i] -= x_sums[i] * y_sum / total;
            (0..N).for_each(|j| xx[i][j] -= x_sums[i] * x_sums[j] / total);
        }
        let min_pivot = |squares: f64| COLLINEAR_SHARE * squares;
        let mut solution = Solution::new(SMatrix::from(xx), SVector::from(xy), yy, min_pivot);
        (0..N).for_each(|term| solution.toggle(term));
        let slopes: [f64; N] = solution.coefficients().into();
        let residual_squares = yy - dot(slopes, xy);
        // No points, or a NaN among them, must not pass for a slope of zero.
        let slopes = if residual_squares.is_nan() { [f64::NAN; N] } else { slopes };
        let constant = (y_sum - dot(slopes, x_sums)) / total;
        let correlation = xy[0] / (xx[0][0] * yy).sqrt();
        Self { constant, slopes, residual_squares, correlation }
    }

    pub fn at(&self, x: [f64; N]) -> f64 {
        self.constant + dot(self.slopes, x)
    }
}

fn dot<const N: usize>(one: [f64; N], other: [f64; N]) -> f64 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

/// At most `limit` of the positions below `count`, evenly spread, with the first and the last.
pub fn spread(count: usize, limit: usize) -> impl Iterator<Item = usize> + Clone {
    let taken = count.min(limit);
    (0..taken).map(move |n| n * (count - 1) / (taken - 1).max(1))
}

/// `None` for what could not be determined.
pub fn known(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_planted_plane_is_recovered() {
        let point = |n: i32| {
            let (a, b) = (f64::from(n), f64::from(n * n % 7));
            ([a, b, 2.0 * a], 3.0 + 2.0 * a - 0.5 * b, 1.0)
        };
        let plane = Plane::fit((0..20).map(point));
        assert!((plane.constant - 3.0).abs() < 1e-6 && plane.slopes[2] == 0.0);
        assert!((plane.slopes[0] - 2.0).abs() < 1e-6 && (plane.slopes[1] + 0.5).abs() < 1e-6);
    }

    #[test]
    fn no_points_or_a_missing_value_give_no_slope() {
        assert!(Plane::<1>::fit([]).slopes[0].is_nan());
        let points = [([0.0], 1.0, 1.0), ([1.0], 2.0, 1.0), ([f64::NAN], 3.0, 1.0)];
        assert!(Plane::fit(points).slopes[0].is_nan());
    }

    #[test]
    fn a_trimmed_outlier_does_not_widen_the_standard_error() {
        let with_top = |top: f64| trimmed_stderr((1..10).map(f64::from).chain([top]).collect(), 1);
        assert_eq!(with_top(10.0), with_top(1e6));
        // Winsorized: 2 2 3 4 5 6 7 8 9 9, whose squares about the mean sum to 66.5.
        assert!((with_top(10.0).0 - (66.5_f64 / 56.0).sqrt()).abs() < 1e-12);
    }
}
