//! Linear least squares by the sweep operator, and the Levenberg-Marquardt step of a nonlinear fit.

use nalgebra::allocator::Allocator;
use nalgebra::{DefaultAllocator, Dim, Dyn, OMatrix, OVector};

/// Normal equations, solved for the terms that are in. A term goes in or out in one sweep.
#[derive(Debug, Clone)]
pub struct Solution<D: Dim = Dyn>
where
    DefaultAllocator: Allocator<D, D> + Allocator<D>,
{
    swept: OMatrix<f64, D, D>,
    right: OVector<f64, D>,
    squares: f64,
    is_in: OVector<bool, D>,
    min_pivots: OVector<f64, D>,
}

impl<D: Dim> Solution<D>
where
    DefaultAllocator: Allocator<D, D> + Allocator<D>,
{
    /// From `XᵀX`, `Xᵀy` and `yᵀy`, with no term in. A term follows from those that are in, and
    /// stays out, unless they leave more of its squares than `min_pivot` gives for their sum.
    pub fn new(
        gram: OMatrix<f64, D, D>,
        right: OVector<f64, D>,
        squares: f64,
        min_pivot: impl Fn(f64) -> f64,
    ) -> Self {
        let min_pivots = gram.map_diagonal(min_pivot);
        Self { is_in: right.map(|_| false), swept: gram, right, squares, min_pivots }
    }

    pub fn has(&self, term: usize) -> bool {
        self.is_in[term]
    }

    pub fn count(&self) -> usize {
        self.is_in.iter().filter(|&&it| it).count()
    }

    /// Of the residuals.
    pub fn squares(&self) -> f64 {
        self.squares.max(0.0)
    }

    fn squares_after_sweep(&self, term: usize) -> Option<f64> {
        let pivot = self.swept[(term, term)];
        let explained = self.right[term].powi(2) / pivot;
        if self.has(term) {
            Some(self.squares + explained)
        } else {
            (pivot > self.min_pivots[term]).then_some(self.squares - explained)
        }
    }

    /// With this term put in or taken out; `None` if it follows from the others.
    pub fn squares_toggled(&self, term: usize) -> Option<f64> {
        self.squares_after_sweep(term).map(|squares| squares.max(0.0))
    }

    /// Puts a term in or takes it out, unless it follows from the others.
    pub fn toggle(&mut self, term: usize) {
        let Some(squares) = self.squares_after_sweep(term) else { return };
        let pivot = self.swept[(term, term)];
        let column = self.swept.column(term).clone_owned();
        let coefficient = self.right[term] / pivot;
        for other in 0..column.len() {
            let share = self.swept[(term, other)] / pivot;
            self.swept.column_mut(other).axpy(-share, &column, 1.0);
            self.swept[(term, other)] = share;
        }
        self.right.axpy(-coefficient, &column, 1.0);
        self.right[term] = coefficient;
        self.swept.set_column(term, &(column / -pivot));
        self.swept[(term, term)] = pivot.recip();
        self.squares = squares;
        self.is_in[term] ^= true;
    }

    /// Penalises each term that is out by this share of the squares that it has left.
    pub fn add_ridge(&mut self, share: f64) {
        for term in (0..self.is_in.len()).filter(|&term| !self.is_in[term]) {
            self.swept[(term, term)] *= 1.0 + share;
        }
    }

    /// Zero for the terms that are out.
    pub fn coefficients(&self) -> OVector<f64, D> {
        self.right.zip_map(&self.is_in, |coefficient, is_in| if is_in { coefficient } else { 0.0 })
    }

    /// The coefficient of `term` where those that are in are fitted to `other`, which is out.
    pub fn coefficient_towards(&self, term: usize, other: usize) -> f64 {
        if self.has(term) { self.swept[(term, other)] } else { 0.0 }
    }

    /// The inverse of the Gram matrix of the terms that are in; zero for the others.
    pub fn inverse(&self) -> OMatrix<f64, D, D> {
        self.swept.map_with_location(|i, j, it| if self.has(i) && self.has(j) { it } else { 0.0 })
    }
}

/// Levenberg and Marquardt's damping, which carries over from one step of a fit to the next.
#[derive(Debug, Clone, Copy)]
pub struct Damping {
    pub value: f64,
    /// It falls by this factor after a success, and rises by it after a failure.
    pub factor: f64,
    /// A failure raises it to this at least.
    pub floor: f64,
    /// From here on a step is too short to be worth trying.
    pub ceiling: f64,
}

impl Damping {
    /// Tries ever shorter steps. `attempt` takes the damping, and gives the outcome of its step if
    /// that lowers the cost. `None` means that no step does.
    pub fn step<T>(&mut self, mut attempt: impl FnMut(f64) -> Option<T>) -> Option<T> {
        while self.value < self.ceiling {
            if let Some(better) = attempt(self.value) {
                self.value /= self.factor;
                return Some(better);
            }
            self.value = (self.value * self.factor).max(self.floor);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::{DMatrix, DVector};

    use super::*;
    use crate::analysis::planted::{Noise, assert_near};

    /// Four terms, of which the last is the first plus twice the second.
    fn problem(sigma: f64) -> (DMatrix<f64>, DVector<f64>, Solution) {
        let mut noise = Noise::new(1);
        let mut x = DMatrix::from_fn(40, 4, |_, _| noise.normal(1.0));
        x.set_column(3, &(x.column(0) + x.column(1) * 2.0));
        let y =
            (&x * DVector::from_vec(vec![3.0, -2.0, 0.5, 0.0])).map(|it| it + noise.normal(sigma));
        let mut solution = Solution::new(x.tr_mul(&x), x.tr_mul(&y), y.dot(&y), |it| 1e-10 * it);
        (0..4).for_each(|term| solution.toggle(term));
        (x, y, solution)
    }

    #[test]
    fn planted_coefficients_are_recovered_and_a_repeated_term_stays_out() {
        let (.., solution) = problem(0.0);
        for (&found, planted) in solution.coefficients().iter().zip([3.0, -2.0, 0.5, 0.0]) {
            assert_near(found, planted, 1e-12);
        }
        assert_eq!((solution.count(), solution.squares_toggled(3)), (3, None));
        assert_near(solution.coefficient_towards(1, 3), 2.0, 1e-12);
    }

    #[test]
    fn a_term_taken_out_leaves_the_fit_of_the_others() {
        let (x, y, mut solution) = problem(0.3);
        let foretold = solution.squares_toggled(0).unwrap();
        solution.toggle(0);
        let others = x.columns(1, 2);
        let inverse = others.tr_mul(&others).try_inverse().unwrap();
        let coefficients = &inverse * others.tr_mul(&y);
        assert!((solution.inverse().view((1, 1), (2, 2)) - inverse).amax() < 1e-12);
        assert!((solution.coefficients().rows(1, 2) - &coefficients).amax() < 1e-12);
        assert_near(foretold, (y - others * coefficients).norm_squared(), 1e-9);
        assert_eq!(solution.squares(), foretold);
    }

    #[test]
    fn damping_reaches_a_root_from_where_full_steps_diverge() {
        let mut damping = Damping { value: 1e-6, factor: 10.0, floor: 0.0, ceiling: 1e6 };
        let residual = |x: f64| (x - 2.0).atan();
        let mut x = 7.0_f64;
        while let Some(better) = damping.step(|damping| {
            let slope = 1.0 / (1.0 + (x - 2.0).powi(2));
            let tried = x - slope * residual(x) / (slope * slope + damping);
            (residual(tried).abs() < residual(x).abs()).then_some(tried)
        }) {
            x = better;
        }
        assert_near(x, 2.0, 1e-12);
    }
}
