//! The linear step of a fit, and intervals that allow for errors that last.

use nalgebra::{SMatrix, SVector};

use crate::signal::student_95;

pub const OFFSET: usize = 0;
pub const RATE: usize = 1;
pub const WINDOW: usize = 2;
pub const LAG: usize = 3;
pub const GAIN: usize = 4;
pub const LEVEL: usize = 5;

/// One number for each of those. A parameter whose derivatives are all zero is held.
pub type Parameters = SVector<f64, 6>;
type Matrix = SMatrix<f64, 6, 6>;

/// Neighbours err alike, so the rows are left out in this many intervals, one at a time.
const INTERVALS: usize = 20;

/// As shares of the diagonal: the first keeps a held parameter's row solvable, and the second one
/// that only the rows left out had fixed.
const MIN_DAMPING: f64 = 1e-12;
const JACKKNIFE_DAMPING: f64 = 1e-9;

#[derive(Debug, Clone, Copy)]
pub struct Row {
    pub derivatives: Parameters,
    pub residual: f64,
    pub weight: f64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Equations {
    pub matrix: Matrix,
    pub right: Parameters,
}

impl Equations {
    pub fn of(rows: &[Row]) -> Self {
        rows.iter().fold(Self::default(), |sum, Row { derivatives, residual, weight }| Self {
            matrix: sum.matrix + derivatives * derivatives.transpose() * *weight,
            right: sum.right + derivatives * (residual * weight),
        })
    }

    /// `damping` is a share of the diagonal, which shortens the step.
    fn inverse(&self, damping: f64) -> Matrix {
        let scale = Matrix::from_diagonal(
            &self.matrix.diagonal().map(|it| if it > 0.0 { it.sqrt().recip() } else { 0.0 }),
        );
        let balanced = scale * self.matrix * scale + Matrix::identity() * (damping + MIN_DAMPING);
        scale * balanced.try_inverse().unwrap_or_else(|| Matrix::repeat(f64::NAN)) * scale
    }

    pub fn solve(&self, damping: f64) -> Parameters {
        self.inverse(damping) * self.right
    }
}

/// Of the residuals, as they are weighted.
pub fn variance(rows: &[Row]) -> f64 {
    let free = Equations::of(rows).matrix.diagonal().iter().filter(|&&it| it > 0.0).count();
    rows.iter().map(|it| it.weight * it.residual.powi(2)).sum::<f64>()
        / (rows.len().saturating_sub(free).max(1) as f64)
}

/// The covariance of a fit, by its formula and by the jackknife.
#[derive(Debug, Clone)]
pub struct Spread {
    covariances: [Matrix; 2],
    factor: f64,
}

impl Spread {
    /// The weights are inverse variances, and a fit that does better than they say is only lucky.
    /// `prior` is what is known of the parameters without the rows.
    pub fn of(rows: &[Row], prior: Equations) -> Self {
        let parts: Vec<Equations> =
            rows.chunks(rows.len().div_ceil(INTERVALS).max(1)).map(Equations::of).collect();
        let plus = |sum: Equations, part: &Equations, sign: f64| Equations {
            matrix: sum.matrix + part.matrix * sign,
            right: sum.right + part.right * sign,
        };
        let all = parts.iter().fold(prior, |sum, part| plus(sum, part, 1.0));
        let (count, whole) = (parts.len() as f64, all.solve(0.0));
        let changes =
            parts.iter().map(|part| plus(all, part, -1.0).solve(JACKKNIFE_DAMPING) - whole);
        let resampled = changes.map(|change| change * change.transpose()).sum::<Matrix>()
            * ((count - 1.0) / count);
        Self {
            covariances: [all.inverse(0.0) * variance(rows).max(1.0), resampled],
            factor: student_95((count - 1.0).min(rows.len() as f64 - 2.0)),
        }
    }

    /// Of a sum of parameters, each with its factor. The wider covariance counts.
    pub fn u95(&self, terms: &[(usize, f64)]) -> f64 {
        let mut factors = Parameters::zeros();
        terms.iter().for_each(|&(parameter, factor)| factors[parameter] = factor);
        let [formal, resampled] = self.covariances.map(|it| factors.dot(&(it * factors)));
        self.factor * formal.max(resampled).sqrt()
    }
}
