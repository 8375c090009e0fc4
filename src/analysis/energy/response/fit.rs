//! Finds the modes that the pauses show: one more at a time, from a dictionary, with all of them
//! refined after each.

use std::f64::consts::TAU;

use nalgebra::{Complex, DMatrix, DVector};
use rayon::prelude::*;

use super::modes::{Backlog, Mode, Period, Sampling, Shape};
use super::readings::{Readings, Whitener};
use crate::analysis::solver::Damping;
use crate::analysis::stats::median;

/// A lag, two tails and two pairs of a filter's poles.
const MAX_MODES: usize = 5;

/// A mode must lower χ² by this much, which noise does for none of the dictionary's.
const MIN_GAIN: f64 = 25.0;

/// And the pauses must agree on it to four standard errors, or it must halve χ².
const MIN_AGREEMENT: f64 = 16.0;

/// A new mode starts with this share of its gain.
const FIRST_GAIN_SHARE: f64 = 0.01;

/// The two pairs of poles of a filter of four or more: gain, decay in lags, and turn.
const STEEP_FILTER: [(f64, f64, f64); 2] = [(0.2, 1.9, 2.8), (0.8, 0.8, 0.7)];

/// A slow tail shows in few pauses, and in noise it may move idle without showing at all. It is
/// taken to last between so many lags and this long, to have about this share, and to be there at
/// these odds. From the last probability on it is fitted, and below that allowed for.
const MIN_TAIL_LAGS: f64 = 4.0;
const MAX_TAIL_S: f64 = 6e-3;
const TAIL_SIGMA: f64 = 0.1;
const TAIL_ODDS: f64 = 0.3;
const LIKELY_TAIL: f64 = 0.6;

/// An allowance for a tail of less than this share changes no interval.
const MIN_TAIL_SHARE: f64 = 0.003;

/// Ringing has twice the parameters, so it must do this much better than a lag.
const RINGING_HANDICAP: f64 = 0.9;

/// The dictionary's steps in decay time and in period, which refining bridges.
const LAG_RATIO: f64 = 2.0;
const PERIOD_RATIO: f64 = 1.35;

/// Its ringing has a damping ratio of 0.2, and a period of at least this many samples.
const USUAL_TURN: f64 = 5.0;
const MIN_PERIOD_SAMPLES: f64 = 2.5;

/// A marker's low chips lie between idle and its mean, usually nearer to idle.
const USUAL_CONTRAST: f64 = 0.75;

/// Weak priors keep the parameters that the pauses do not fix within reason: the contrast, a
/// mode's gain, and the logarithms of its time and its turn.
const CONTRAST_SIGMA: f64 = 0.3;
const GAIN_SIGMA: f64 = 2.0;
const LOG_SIGMA: f64 = 1.0;

/// The periods' powers depend on the modes, so the two are found in turn, this often.
const ALTERNATIONS: usize = 3;
const MAX_STEPS: usize = 8;

/// A step that lowers χ² by less changes no figure.
const CONVERGED_SQUARES: f64 = 0.5;

/// Of the parameters, for their derivatives.
const DIFFERENCE: f64 = 1e-5;

/// A step between levels shares its noise with the next, which at most doubles a variance.
const VARIANCE_FACTOR: f64 = 2.0;

/// Some consecutive periods, with the readings in their pauses.
#[derive(Clone)]
pub struct Fit<'a> {
    pub periods: Vec<Period<'a>>,
    readings: Readings,
    pub sampling: Sampling,
    /// The longest decay that is taken for the response's.
    slowest_s: f64,
    /// The mean load before the first period.
    before_w: f64,
    pub shape: Shape,
    pub idle_w: f64,
    /// Of the parameters.
    covariance: DMatrix<f64>,
    /// The rms of what a further mode would explain, as a share of what these do.
    pub misfit: f64,
    /// A slow tail that the pauses neither show nor rule out, with the rms of its gain.
    pub possible_tail: Option<Mode>,
}

/// Each parameter with its prior's standard deviation, and whether the prior is centred on zero.
fn parameters(shape: &Shape) -> Vec<(f64, f64, bool)> {
    let mut all = vec![(shape.contrast - USUAL_CONTRAST, CONTRAST_SIGMA, true)];
    for mode in &shape.modes {
        all.extend([(mode.gain.re, GAIN_SIGMA, true), (mode.decay_s.ln(), LOG_SIGMA, false)]);
        if mode.rings() {
            all.extend([(mode.gain.im, GAIN_SIGMA, true), (mode.turn.ln(), LOG_SIGMA, false)]);
        }
    }
    all
}

/// The probability of a tail, and the likeliest with the rms of the gain that any may have. Each
/// comes with its column's squares, and that column's product with the residuals.
fn weigh_tails(tails: &[(Mode, f64, f64)]) -> Option<(f64, Mode)> {
    let weighed = Vec::from_iter(tails.iter().map(|&(mode, squares, product)| {
        let precision = squares + TAIL_SIGMA.powi(-2);
        let gain = product.max(0.0) / precision;
        // Beyond this the tail is certain anyway.
        let evidence = (gain * gain * precision / 2.0).min(500.0);
        let odds =
            evidence.exp() / (precision.sqrt() * TAIL_SIGMA) * TAIL_ODDS / tails.len() as f64;
        (mode, odds, odds * (gain * gain + precision.recip()))
    }));
    let [odds, squares] = weighed.iter().fold([0.0; 2], |sum, it| [sum[0] + it.1, sum[1] + it.2]);
    let likeliest = weighed.iter().max_by(|a, b| a.2.total_cmp(&b.2))?.0;
    Some((odds / (1.0 + odds), Mode { gain: (squares / (1.0 + odds)).sqrt().into(), ..likeliest }))
}

impl<'a> Fit<'a> {
    pub fn new(
        periods: Vec<Period<'a>>,
        readings: Readings,
        sampling: Sampling,
        slowest_s: f64,
        before_w: f64,
    ) -> Self {
        let decay_s = sampling.lag_s.max(sampling.step_s / 2.0);
        let lag = Mode { gain: 1.0.into(), ..Mode::new(decay_s, 0.0) };
        Self {
            idle_w: median(readings.watts.iter().copied()),
            periods,
            readings,
            sampling,
            slowest_s,
            before_w,
            shape: Shape { modes: vec![lag], contrast: USUAL_CONTRAST },
            covariance: DMatrix::zeros(0, 0),
            misfit: 0.0,
            possible_tail: None,
        }
    }

    /// Its shape with the parameters moved by these steps.
    pub fn moved(&self, steps: &[f64]) -> Shape {
        let mut steps = steps.iter().copied();
        let mut next = || steps.next().unwrap_or(0.0);
        let mut shape = self.shape.clone();
        shape.contrast += next();
        for mode in &mut shape.modes {
            mode.gain.re += next();
            let decay_s = mode.decay_s * next().exp();
            mode.decay_s = decay_s.max(self.sampling.step_s / 4.0).min(self.slowest_s);
            if mode.rings() {
                mode.gain.im += next();
                mode.turn *= next().exp();
            }
        }
        shape
    }

    pub fn backlog(&self, shape: &Shape) -> Backlog {
        Backlog::new(shape, self.sampling, &self.periods, self.idle_w, self.before_w)
    }

    /// Independent changes of the parameters, of one standard deviation each, as columns.
    pub fn errors(&self) -> Option<DMatrix<f64>> {
        Some((&self.covariance * VARIANCE_FACTOR).cholesky()?.unpack())
    }

    fn unit_response(&self, mode: &Mode, contrast: f64) -> Vec<Complex<f64>> {
        self.readings.of_mode(mode, &mode.states(&self.periods, contrast, self.before_w))
    }

    fn add_mode(&self, sum_w: &mut [f64], sign: f64, mode: &Mode, contrast: f64) {
        let unit = self.unit_response(mode, contrast);
        sum_w.iter_mut().zip(unit).for_each(|(sum_w, unit)| *sum_w += sign * (mode.gain * unit).re);
    }

    fn residuals_w(&self, shape: &Shape) -> Vec<f64> {
        let mut residuals_w = self.readings.watts.clone();
        shape.modes.iter().for_each(|it| self.add_mode(&mut residuals_w, -1.0, it, shape.contrast));
        residuals_w
    }

    fn jacobian(&self, whitener: &Whitener<'_>) -> DMatrix<f64> {
        let count = parameters(&self.shape).len();
        let column = |parameter: usize| {
            let steps =
                Vec::from_iter((0..count).map(|it| f64::from(it == parameter) * -DIFFERENCE));
            let moved = self.moved(&steps);
            let mut change_w = vec![0.0; self.readings.watts.len()];
            for (before, after) in self.shape.modes.iter().zip(&moved.modes) {
                if before != after || parameter == 0 {
                    self.add_mode(&mut change_w, 1.0, before, self.shape.contrast);
                    self.add_mode(&mut change_w, -1.0, after, moved.contrast);
                }
            }
            whitener.apply(&change_w) / DIFFERENCE
        };
        DMatrix::from_columns(&(0..count).into_par_iter().map(column).collect::<Vec<_>>())
    }

    fn whitener(&self) -> Whitener<'_> {
        let lag_s = self.sampling.lag_s.max(self.sampling.step_s / 2.0);
        Whitener::new(&self.readings, &self.periods, lag_s, &self.residuals_w(&self.shape))
    }

    /// `XᵀX` with the priors, from the Jacobian.
    fn curvature(&self, jacobian: &DMatrix<f64>) -> DMatrix<f64> {
        let priors = Vec::from_iter(parameters(&self.shape).iter().map(|it| it.1.powi(-2)));
        jacobian.tr_mul(jacobian) + DMatrix::from_diagonal(&priors.into())
    }

    /// One step of Levenberg and Marquardt's, with the fall of χ².
    fn step(&self, damping: &mut Damping) -> Option<(Shape, f64)> {
        let whitener = self.whitener();
        let pulls =
            |shape: &Shape| {
                let each = parameters(shape).into_iter();
                Vec::from_iter(each.map(|(value, sigma, is_centred)| {
                    (f64::from(is_centred) * value / sigma, sigma)
                }))
            };
        let cost = |residuals: &DVector<f64>, shape: &Shape| {
            residuals.norm_squared() + pulls(shape).iter().map(|it| it.0 * it.0).sum::<f64>()
        };
        let residuals = whitener.apply(&self.residuals_w(&self.shape));
        let before = cost(&residuals, &self.shape);
        let jacobian = self.jacobian(&whitener);
        let curvature = self.curvature(&jacobian);
        let priors = Vec::from_iter(pulls(&self.shape).iter().map(|(pull, sigma)| pull / sigma));
        let slope = jacobian.tr_mul(&residuals) - DVector::from(priors);
        damping.step(|damping| {
            let damped = &curvature + DMatrix::from_diagonal(&(curvature.diagonal() * damping));
            let shape = self.moved(damped.cholesky()?.solve(&slope).as_slice());
            let fall = before - cost(&whitener.apply(&self.residuals_w(&shape)), &shape);
            (fall > 0.0).then_some((shape, fall))
        })
    }

    fn refine(&mut self, alternations: usize) {
        for _ in 0..alternations {
            let mut damping = Damping { value: 1e-4, factor: 10.0, floor: 1e-6, ceiling: 1e3 };
            for _ in 0..MAX_STEPS {
                let Some((shape, fall)) = self.step(&mut damping) else { break };
                self.shape = shape;
                if fall < CONVERGED_SQUARES {
                    break;
                }
            }
            self.idle_w = median(self.whitener().levels_w(&self.residuals_w(&self.shape)));
            if alternations > 1 {
                let backlog = self.backlog(&self.shape);
                self.periods
                    .iter_mut()
                    .zip(backlog.watts())
                    .for_each(|(it, watts)| it.watts = watts);
            }
        }
    }

    fn dictionary(&self) -> Vec<Mode> {
        let ladder = |first_s: f64, ratio: f64, last_s: f64| {
            std::iter::successors(Some(first_s), move |it| Some(it * ratio))
                .take_while(move |&it| it <= last_s)
        };
        let step_s = self.sampling.step_s;
        let lags = ladder(step_s, LAG_RATIO, self.slowest_s).map(|it| Mode::new(it, 0.0));
        let periods_s = ladder(MIN_PERIOD_SAMPLES * step_s, PERIOD_RATIO, self.slowest_s / 4.0);
        lags.chain(periods_s.map(|it| Mode::new(USUAL_TURN * it / TAU, USUAL_TURN))).collect()
    }

    /// The further mode that the pauses bear out best, if any. It notes the covariance and the
    /// misfit without it.
    fn further_mode(&mut self) -> Option<Mode> {
        let whitener = self.whitener();
        let residuals = whitener.apply(&self.residuals_w(&self.shape));
        let explained = (whitener.apply(&self.readings.watts) - &residuals).norm_squared();
        let jacobian = self.jacobian(&whitener);
        let covariance = self.curvature(&jacobian).try_inverse()?;
        let columns_of = |mode: &Mode| {
            let unit = self.unit_response(mode, self.shape.contrast);
            let parts: &[fn(&Complex<f64>) -> f64] = &[|it| it.re, |it| -it.im];
            let columns = parts[..1 + usize::from(mode.rings())].iter().map(|part| {
                let column = whitener.apply(&Vec::from_iter(unit.iter().map(part)));
                // Only what the present modes cannot do counts.
                &column - &jacobian * (&covariance * jacobian.tr_mul(&column))
            });
            DMatrix::from_columns(&Vec::from_iter(columns))
        };
        let attempt = |mode: &Mode| {
            let columns = columns_of(mode);
            let prior = DMatrix::identity(columns.ncols(), columns.ncols()) / GAIN_SIGMA.powi(2);
            let gains =
                (columns.tr_mul(&columns) + prior).cholesky()?.solve(&columns.tr_mul(&residuals));
            let fitted = columns * &gains;
            let fall = fitted.dot(&residuals);
            let is_borne_out = whitener.agreement(&fitted, &residuals) > MIN_AGREEMENT
                || fall > residuals.norm_squared() / 2.0;
            let gain = Complex::new(gains[0], gains.get(1).copied().unwrap_or(0.0));
            (fall > MIN_GAIN).then_some((Mode { gain, ..*mode }, fall, is_borne_out))
        };
        let attempts: Vec<_> = self.dictionary().par_iter().filter_map(attempt).collect();
        let left = attempts.iter().map(|it| it.1).fold(0.0, f64::max);
        let least_s = MIN_TAIL_LAGS * self.sampling.lag_s.max(self.sampling.step_s);
        let is_tail = |mode: &Mode| !mode.rings() && (least_s..=MAX_TAIL_S).contains(&mode.decay_s);
        let has_tail = self.shape.modes.iter().any(|it| !it.rings() && it.decay_s >= least_s);
        let tails =
            self.dictionary().into_iter().filter(|mode| !has_tail && is_tail(mode)).map(|mode| {
                let column = columns_of(&mode).column(0).into_owned();
                (mode, column.norm_squared(), column.dot(&residuals))
            });
        let tail = weigh_tails(&Vec::from_iter(tails));
        self.possible_tail = tail.map(|it| it.1).filter(|mode| mode.gain.re > MIN_TAIL_SHARE);
        (self.covariance, self.misfit) = (covariance, (left / explained).sqrt().min(1.0));
        let merit = |(mode, fall, _): &(Mode, f64, bool)| {
            fall * if mode.rings() { RINGING_HANDICAP } else { 1.0 }
        };
        let borne_out = attempts.into_iter().filter(|it| it.2);
        let likely_tail = tail.filter(|it| it.0 > LIKELY_TAIL).map(|it| it.1);
        borne_out.max_by(|a, b| merit(a).total_cmp(&merit(b))).map(|it| it.0).or(likely_tail)
    }

    /// Fits the lag alone, and says whether the pauses hold more.
    pub fn lag_falls_short(&mut self) -> bool {
        self.refine(1);
        self.further_mode().is_some() || self.possible_tail.is_some()
    }

    /// Adds every mode that the pauses bear out.
    fn grow(&mut self) {
        // In short pauses the first idle level holds tails, so the periods' first powers are low.
        self.refine(ALTERNATIONS);
        self.refine(1);
        while let Some(mode) = self.further_mode().filter(|_| self.shape.modes.len() < MAX_MODES) {
            // Its gain holds only together with changes of the others, which the next step makes.
            self.shape.modes.push(Mode { gain: mode.gain * FIRST_GAIN_SHARE, ..mode });
            self.refine(ALTERNATIONS);
            self.refine(1);
        }
    }

    /// From a lag and, since a steep filter is far from any lag, from such a filter too.
    pub fn complete(mut self) -> Self {
        let mut steep = self.clone();
        self.grow();
        if self.shape.modes.len() > 1 {
            let lag_s = steep.shape.modes[0].decay_s;
            let mode = |(gain, lags, turn): (f64, f64, f64)| Mode {
                gain: gain.into(),
                ..Mode::new(lags * lag_s, turn)
            };
            steep.shape.modes = STEEP_FILTER.map(mode).into();
            steep.refine(ALTERNATIONS);
            steep.grow();
            let cost = |fit: &Self| {
                let squares = self.whitener().apply(&fit.residuals_w(&fit.shape)).norm_squared();
                squares + MIN_GAIN * fit.shape.modes.len() as f64
            };
            if cost(&steep) < cost(&self) {
                return steep;
            }
        }
        self
    }

    /// The rms of what the pauses' readings have in common and the modes lack, after the edge itself.
    pub fn unexplained_w(&self, from_s: f64) -> f64 {
        let residuals_w = self.residuals_w(&self.shape);
        let levels_w = self.whitener().levels_w(&residuals_w);
        self.readings.common_w(&residuals_w, &levels_w, from_s, self.sampling.step_s)
    }
}
