//! Means and covariances gathered in one pass, and least squares from them alone.

use nalgebra::{DMatrix, DVector};
use ndarray::{Array1, Array2, ArrayView1, Axis};

use crate::analysis::solver::Solution;

/// The share of a normal variable's sum of squares that its smaller three quarters hold.
const QUIET_SHARE: f64 = 0.276;

/// A current of which less than this share is left beside the others is only their rounding.
const COLLINEAR_SHARE: f64 = 1e-10;

#[derive(Debug)]
pub struct Moments {
    pub count: f64,
    pub means: Array1<f64>,
    /// Sums of products about the means.
    products: Array2<f64>,
    /// Sums of squared differences between neighbouring rows, and their number.
    steps: Array1<f64>,
    step_count: f64,
    /// The same sums as the smaller differences alone suggest them.
    quiet_steps: Array1<f64>,
}

#[derive(Debug, Clone)]
pub struct Regression {
    pub predictors: Vec<usize>,
    pub slopes: Array1<f64>,
    pub intercept: f64,
    pub residual_variance: f64,
    /// Of the slopes, if the residuals are independent.
    pub covariance: Array2<f64>,
}

impl Moments {
    pub fn new(columns: usize) -> Self {
        let zeros = Array1::zeros(columns);
        Self {
            count: 0.0,
            means: zeros.clone(),
            products: Array2::zeros((columns, columns)),
            steps: zeros.clone(),
            quiet_steps: zeros,
            step_count: 0.0,
        }
    }

    /// Merges a block about its own means, so that 12 V with millivolts of change loses no digits.
    pub fn add(&mut self, columns: &[Vec<f64>]) {
        let rows = columns[0].len() as f64;
        let means: Array1<f64> =
            columns.iter().map(|column| column.iter().sum::<f64>() / rows).collect();
        let centred: Vec<Array1<f64>> =
            columns.iter().zip(&means).map(|(c, &mean)| &ArrayView1::from(c) - mean).collect();
        let shift = &means - &self.means;
        let weight = self.count * rows / (self.count + rows);
        for ((i, j), product) in self.products.indexed_iter_mut() {
            *product += centred[i].dot(&centred[j]) + weight * shift[i] * shift[j];
        }
        self.count += rows;
        self.means.scaled_add(rows / self.count, &shift);
        for (number, column) in columns.iter().enumerate().filter(|_| rows > 1.0) {
            let mut squares: Vec<f64> =
                column.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).collect();
            self.steps[number] += squares.iter().sum::<f64>();
            let quiet = squares.len() * 3 / 4;
            let smaller = squares.select_nth_unstable_by(quiet, f64::total_cmp).0;
            self.quiet_steps[number] += smaller.iter().sum::<f64>() / QUIET_SHARE;
        }
        self.step_count += rows - 1.0;
    }

    pub fn variance(&self, column: usize) -> f64 {
        self.products[[column, column]] / self.count
    }

    /// The variance from one row to the next: noise, and any signal as fast as noise.
    pub fn noise_variance(&self, column: usize) -> f64 {
        self.steps[column] / (2.0 * self.step_count)
    }

    /// The noise alone, where edges make up less than a quarter of the rows.
    pub fn quiet_variance(&self, column: usize) -> f64 {
        self.quiet_steps[column] / (2.0 * self.step_count)
    }

    pub fn correlation(&self, one: usize, other: usize) -> f64 {
        self.products[[one, other]]
            / (self.products[[one, one]] * self.products[[other, other]]).sqrt()
    }

    /// `None` where a predictor is constant or repeats the others.
    pub fn regress(&self, response: usize, predictors: &[usize]) -> Option<Regression> {
        let count = predictors.len();
        let mut solution = Solution::new(
            DMatrix::from_fn(count, count, |i, j| self.products[[predictors[i], predictors[j]]]),
            DVector::from_fn(count, |i, _| self.products[[predictors[i], response]]),
            self.products[[response, response]],
            |squares| COLLINEAR_SHARE * squares,
        );
        (0..count).for_each(|term| solution.toggle(term));
        if solution.count() < count {
            return None;
        }
        let slopes: Array1<f64> = solution.coefficients().iter().copied().collect();
        let residual_variance = solution.squares() / (self.count - count as f64 - 1.0);
        let covariance = solution.inverse() * residual_variance;
        Some(Regression {
            predictors: predictors.to_vec(),
            intercept: self.means[response] - slopes.dot(&self.means.select(Axis(0), predictors)),
            slopes,
            residual_variance,
            covariance: Array2::from_shape_fn((count, count), |at| covariance[at]),
        })
    }
}
