//! Learns the power from a slow sensor while a program runs, and estimates it at the counters'
//! rate.
//!
//! Each counter and its square is averaged just as the sensor averages the power, so the fit is of
//! like with like, and its coefficients hold for a single sample.

use std::collections::VecDeque;

use nalgebra::{DMatrix, DVector};

use crate::analysis::stats::mean;

/// A fit is of the latest readings, up to this many times those of the first.
const KEPT_SHARE: usize = 3;

/// The error is judged over this many readings, and has grown once it passes both the share and
/// so many times that of the fit.
const JUDGED_READINGS: usize = 10;
const MIN_GROWN_ERROR: f64 = 0.005;
const GROWN_FACTOR: f64 = 2.0;

/// As a share of each term's own squares.
const RIDGE: f64 = 1e-4;

/// The clock and the temperature rise with the load, but are read seldom and outlast it. They are
/// left only what the counters cannot explain.
const STATE_RIDGE: f64 = 1e-2;

/// Readings and counters may come this far out of step.
const SLACK_S: f64 = 2.0;

/// A reading is learnt from only if the counters missed no more of its window than rounding.
const MAX_UNSEEN_SHARE: f64 = 1e-6;

/// How the sensor sees the power, and how soon a model is trusted.
#[derive(Debug, Clone, Copy)]
pub struct Learning {
    pub window_s: f64,
    pub delay_s: f64,
    pub lag_s: f64,
    pub readings: usize,
    pub refits: bool,
}

#[derive(Debug)]
pub struct Learner {
    learning: Learning,
    /// The inputs before this are counters, which have squares. The rest, such as the temperature,
    /// do not.
    counters: usize,
    terms: Vec<f64>,
    lagged: Vec<f64>,
    /// Each sample's time, and one after another its integrals: of the lagged terms, and of the
    /// time that was not seen.
    times_s: VecDeque<f64>,
    integrals: VecDeque<f64>,
    waiting: VecDeque<(f64, f64)>,
    examples: VecDeque<(Vec<f64>, f64)>,
    /// The constant is last.
    coefficients: Option<Vec<f64>>,
    fit_error: f64,
    recent_errors: Vec<f64>,
    pub fits_s: Vec<f64>,
    /// The sum and count of the errors on readings that the model had not yet seen.
    pub unseen: (f64, usize),
}

impl Learner {
    pub fn new(learning: Learning, counters: usize, others: usize) -> Self {
        let size = 2 * counters + others;
        let (times_s, integrals, waiting, examples, recent_errors, fits_s) = Default::default();
        Self {
            learning,
            counters,
            terms: vec![0.0; size],
            lagged: vec![f64::NAN; size],
            times_s,
            integrals,
            waiting,
            examples,
            coefficients: None,
            fit_error: 0.0,
            recent_errors,
            fits_s,
            unseen: (0.0, 0),
        }
    }

    fn estimate_w(&self, terms: &[f64]) -> Option<f64> {
        let coefficients = self.coefficients.as_ref()?;
        Some(
            terms
                .iter()
                .zip(coefficients)
                .fold(coefficients[terms.len()], |sum, (term, coefficient)| {
                    sum + term * coefficient
                }),
        )
    }

    /// Takes the inputs' means since the sample before, and gives the power in that time.
    pub fn sample(&mut self, time_s: f64, inputs: &[f64]) -> Option<f64> {
        let (size, length_s) =
            (self.terms.len() + 1, self.times_s.back().map_or(0.0, |last_s| time_s - last_s));
        self.terms[..inputs.len()].copy_from_slice(inputs);
        self.terms[inputs.len()..]
            .iter_mut()
            .zip(&inputs[..self.counters])
            .for_each(|(square, input)| *square = input * input);
        let is_whole = inputs.iter().all(|it| it.is_finite());
        let follows = if self.learning.lag_s > 0.0 {
            -(-length_s / self.learning.lag_s).exp_m1()
        } else {
            1.0
        };
        for term in 0..size {
            let before = self
                .integrals
                .len()
                .checked_sub(size)
                .filter(|_| !self.times_s.is_empty())
                .map_or(0.0, |at| self.integrals[at]);
            let value = match self.lagged.get_mut(term) {
                Some(lagged) if is_whole => {
                    *lagged = if lagged.is_nan() {
                        self.terms[term]
                    } else {
                        *lagged + follows * (self.terms[term] - *lagged)
                    };
                    *lagged
                }
                Some(_) => 0.0,
                None => f64::from(!is_whole),
            };
            self.integrals.push_back(before + value * length_s);
        }
        self.times_s.push_back(time_s);
        if time_s - self.times_s[0] > self.learning.window_s + self.learning.delay_s + SLACK_S
            && self.times_s.len() > 2
        {
            self.times_s.pop_front();
            self.integrals.drain(..size);
        }
        while let Some((end_s, watts)) = self.waiting.pop_front_if(|it| it.0 <= time_s) {
            self.learn(end_s, watts);
        }
        self.estimate_w(&self.terms).filter(|_| is_whole)
    }

    /// Takes a sensor update, corrected for its gain and offset.
    pub fn reading(&mut self, time_s: f64, watts: f64) {
        self.waiting.push_back((time_s - self.learning.delay_s, watts));
    }

    fn integrals_at(&self, time_s: f64) -> Option<Vec<f64>> {
        let (size, next) = (self.terms.len() + 1, self.times_s.partition_point(|&it| it < time_s));
        let (from_s, to_s) = (self.times_s.get(next.checked_sub(1)?)?, self.times_s.get(next)?);
        let (share, at) = ((time_s - from_s) / (to_s - from_s), |sample: usize, term: usize| {
            self.integrals[sample * size + term]
        });
        Some(
            (0..size)
                .map(|term| at(next - 1, term) + share * (at(next, term) - at(next - 1, term)))
                .collect(),
        )
    }

    fn learn(&mut self, end_s: f64, watts: f64) {
        let Some((from, to)) =
            self.integrals_at(end_s - self.learning.window_s).zip(self.integrals_at(end_s))
        else {
            return;
        };
        let mut means = Vec::from_iter(
            from.iter().zip(to).map(|(from, to)| (to - from) / self.learning.window_s),
        );
        if means.pop().is_some_and(|unseen| unseen > MAX_UNSEEN_SHARE) || watts <= 0.0 {
            return;
        }
        if let Some(error) = self.estimate_w(&means).map(|it| (it / watts - 1.0).abs()) {
            self.recent_errors.push(error);
            self.unseen = (self.unseen.0 + error, self.unseen.1 + 1);
        }
        self.examples.push_back((means, watts));
        if self.examples.len() > KEPT_SHARE * self.learning.readings {
            self.examples.pop_front();
        }
        let is_due = match self.coefficients {
            None => self.examples.len() >= self.learning.readings,
            Some(_) if self.recent_errors.len() < JUDGED_READINGS => false,
            Some(_) => {
                mean(&std::mem::take(&mut self.recent_errors))
                    > MIN_GROWN_ERROR.max(GROWN_FACTOR * self.fit_error)
                    && self.learning.refits
            }
        };
        if is_due {
            self.fit();
            self.fits_s.push(end_s);
        }
    }

    fn fit(&mut self) {
        let (rows, size) = (self.examples.len(), self.terms.len());
        let mut design = DMatrix::from_fn(rows, size, |row, term| self.examples[row].0[term]);
        let (centres, watts) =
            (design.row_mean(), DVector::from_fn(rows, |row, _| self.examples[row].1));
        // By a term's size and not its spread, so that one which has hardly moved gets no large
        // slope.
        let sizes = Vec::from_iter(design.column_iter().map(|it| it.norm().max(f64::MIN_POSITIVE)));
        for (term, mut column) in design.column_iter_mut().enumerate() {
            column.add_scalar_mut(-centres[term]);
            column /= sizes[term];
        }
        let states = self.counters..size - self.counters;
        let ridge =
            DVector::from_fn(
                size,
                |term, _| if states.contains(&term) { STATE_RIDGE } else { RIDGE },
            );
        let Some(factors) = (design.tr_mul(&design) + DMatrix::from_diagonal(&ridge)).cholesky()
        else {
            return;
        };
        let solved = factors.solve(&design.tr_mul(&watts));
        let mut coefficients =
            Vec::from_iter(solved.iter().zip(sizes).map(|(solved, size)| solved / size));
        coefficients.push(
            watts.mean() - coefficients.iter().zip(&centres).map(|(a, b)| a * b).sum::<f64>(),
        );
        self.coefficients = Some(coefficients);
        self.fit_error = mean(&Vec::from_iter(
            self.examples
                .iter()
                .filter_map(|it| Some((self.estimate_w(&it.0)? / it.1 - 1.0).abs())),
        ));
    }
}
