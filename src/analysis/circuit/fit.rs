//! Least squares for each rail's voltage on the currents that matter to it.

use std::collections::BTreeMap;

use ndarray::Axis;

use super::moments::{Moments, Regression};
use super::{RailResidual, check, for_each_clean_block, measured_rails};
use crate::analysis::power::{UNPOWERED_BELOW_V, check_polarity};
use crate::calibration::{Circuit, RailCircuit};
use crate::signal::{Code, Control, Diagnostics, Error, Result, Source};

/// A cross-term must lower the rms residual by this share.
const CROSS_TERM_GAIN: f64 = 0.05;

/// On few samples chance can do that, so it must also stand this many standard errors from zero.
const SIGNIFICANCE: f64 = 4.0;

/// No usable current channel is this noisy.
const MAX_NOISE_A: f64 = 0.5;

/// A resistance that is not told from zero is still a result with a standard error below this.
const CLOSELY_OHM: f64 = 1e-4;

/// Fewer rows do not show the noise, on which every other test rests.
const MIN_SAMPLES: f64 = 20.0;

/// Noise pulls a slope towards zero by its share of the current's variance: here by a fifth.
const MIN_VARIANCE_OVER_NOISE: f64 = 5.0;

/// A probe's noise does not pull the voltage down, so a correlation below this shows a real change.
const PLAIN_CORRELATION: f64 = -0.5;

/// A change of a smaller share of the current may be its probe's drift.
const MIN_SWING_SHARE: f64 = 0.01;

/// Below a microvolt the residual is rounding.
const ROUNDING_VARIANCE_V2: f64 = 1e-12;

/// With fewer of the rows left, those that clipped could bias the slope.
const MIN_CLEAN_SHARE: f64 = 0.98;

/// A steady current within this many standard deviations of its noise is a probe's zero error, as
/// far as such errors go.
const ZERO_SIGMAS: f64 = 4.0;
const MIN_ZERO_ERROR_A: f64 = 0.05;
const MAX_ZERO_ERROR_A: f64 = 0.25;

/// Another rail's current shares only part of this one's path, so it cannot count for this much
/// more, even with noise.
const MAX_CROSS_RATIO: f64 = 2.0;

/// The rails of one stream.
#[derive(Debug, Default)]
pub struct Fitted {
    pub rails: BTreeMap<String, RailCircuit>,
    /// In the stream's order.
    pub residuals: Vec<RailResidual>,
    pub unused: Vec<String>,
}

/// Whether a current changes enough to measure a resistance with. Noise in it pulls the slope
/// towards zero, so the change must be well above the noise, or be plain in the voltage.
fn varies(moments: &Moments, current: usize, voltage: usize) -> bool {
    let variance = moments.variance(current);
    let beyond_noise = variance > MIN_VARIANCE_OVER_NOISE * moments.noise_variance(current)
        || variance.sqrt() > MAX_NOISE_A
        || moments.correlation(current, voltage) < PLAIN_CORRELATION;
    beyond_noise && variance.sqrt() > MIN_SWING_SHARE * moments.means[current].abs()
}

/// The rail's own current first, then the others that matter, the most useful first.
fn choose_terms(
    moments: &Moments,
    current: usize,
    voltage: usize,
    others: &[usize],
) -> Option<Regression> {
    let constant = || moments.regress(voltage, &[]);
    let own = moments.regress(voltage, &[current]).filter(|_| varies(moments, current, voltage));
    let Some(mut best) = own else { return constant() };
    while best.residual_variance > ROUNDING_VARIANCE_V2 {
        let unused = others.iter().filter(|other| !best.predictors.contains(other));
        let trials = unused.filter_map(|&other| {
            moments.regress(voltage, &[&best.predictors[..], &[other]].concat())
        });
        let matters = |trial: &Regression| {
            trial.residual_variance <= (1.0 - CROSS_TERM_GAIN).powi(2) * best.residual_variance
                && is_significant(trial, trial.predictors.len() - 1)
        };
        match trials
            .filter(matters)
            .min_by(|a, b| a.residual_variance.total_cmp(&b.residual_variance))
        {
            Some(better) => best = better,
            None => break,
        }
    }
    // A stiff supply's resistance is not told from zero, and is a result only if known closely.
    if is_significant(&best, 0) || best.covariance[[0, 0]].sqrt() < CLOSELY_OHM {
        Some(best)
    } else {
        constant()
    }
}

fn is_significant(regression: &Regression, term: usize) -> bool {
    regression.slopes[term].abs() > SIGNIFICANCE * regression.covariance[[term, term]].sqrt()
}

pub fn fit(
    source: &dyn Source,
    stream: usize,
    cross_terms: bool,
    diagnostics: &mut Diagnostics,
    control: &Control,
) -> Result<Fitted> {
    let about = &source.contents().streams[stream];
    let summaries = source.summaries(stream)?;
    let mut fitted = Fitted::default();
    let mut rails = measured_rails(about);
    rails.retain(|&(name, current, voltage)| {
        let powered = summaries[current].present > 0
            && summaries[voltage].mean().is_some_and(|v| v.abs() > UNPOWERED_BELOW_V);
        fitted.unused.extend((!powered).then(|| name.to_owned()));
        powered
    });
    if rails.is_empty() {
        return Ok(fitted);
    }
    let is_current = |&channel: &usize| {
        let rail = about.channels[channel].current_of();
        summaries[channel].present > 0
            && rail.is_some_and(|rail| !fitted.unused.iter().any(|unused| unused == rail))
    };
    let currents: Vec<usize> = (0..about.channels.len()).filter(is_current).collect();
    let channels: Vec<usize> =
        currents.iter().copied().chain(rails.iter().map(|rail| rail.2)).collect();
    for &channel in &channels {
        check_polarity(about, channel, &summaries[channel], diagnostics)?;
    }
    let mut moments = Moments::new(channels.len());
    for_each_clean_block(source, stream, &channels, control, |columns| moments.add(columns))?;
    if moments.count < MIN_SAMPLES {
        return Err(Error::input(
            format!(
                "`{}` has {} rows with every rail present and unclipped",
                about.name, moments.count
            ),
            format!(
                "a circuit needs at least {MIN_SAMPLES}; record for longer, with ranges that do \
                 not clip"
            ),
        ));
    }
    let rows = channels.iter().map(|&channel| summaries[channel].present).max().unwrap_or(0) as f64;
    if moments.count < MIN_CLEAN_SHARE * rows {
        let share = 100.0 * (1.0 - moments.count / rows);
        diagnostics.add(
            Code::MissingValues,
            format!(
                "{share:.0}% of the rows are missing or clipped and were left out; if a voltage \
             clips, its resistance comes out too low"
            ),
        );
    }
    let column =
        |channel: usize| channels.iter().position(|&other| other == channel).unwrap_or_default();
    let rail_of = |column: usize| {
        about.channels[channels[column]].current_of().unwrap_or_default().to_owned()
    };
    let mut regressions = BTreeMap::new();
    for (name, current_channel, voltage_channel) in rails {
        let (current, voltage) = (column(current_channel), column(voltage_channel));
        let zero_error_a = (ZERO_SIGMAS * moments.noise_variance(current).sqrt())
            .clamp(MIN_ZERO_ERROR_A, MAX_ZERO_ERROR_A);
        if !varies(&moments, current, voltage) && moments.means[current].abs() < zero_error_a {
            fitted.unused.push(name.to_owned());
            continue;
        }
        let others: Vec<usize> = (0..currents.len()).filter(|_| cross_terms).collect();
        let Some(regression) = choose_terms(&moments, current, voltage, &others) else { continue };
        match regression.slopes.first() {
            None => diagnostics.add(Code::CircuitUndetermined, format!(
                "the current of `{name}` varies too little to give a resistance, so its voltage \
                 is taken as constant"
            )),
            Some(&slope) if slope > 0.0 && is_significant(&regression, 0) => {
                diagnostics.add(Code::CircuitMiswired, format!(
                    "the voltage of `{name}` rises with its current: check that both probes are \
                     on that rail"
                ));
            }
            Some(&own) if regression.slopes.iter().any(|&other| -other > -MAX_CROSS_RATIO * own) => {
                diagnostics.add(Code::CircuitMiswired, format!(
                    "the voltage of `{name}` follows another rail's current more than its own: \
                     check its clamp"
                ));
            }
            Some(_) => {}
        }
        let ranged = regression.predictors.iter().chain([&current]);
        let voltage_channel = &about.channels[voltage_channel];
        let rail = RailCircuit {
            v0_v: regression.intercept,
            resistances_ohm: regression
                .predictors
                .iter()
                .zip(&regression.slopes)
                .map(|(&c, slope)| (rail_of(c), -slope))
                .collect(),
            current_ranges_a: ranged
                .map(|&c| (rail_of(c), [summaries[channels[c]].min, summaries[channels[c]].max]))
                .collect(),
            voltage_errors: voltage_channel.errors.clone(),
            unknown_errors: voltage_channel.unknown_errors.clone(),
            ..RailCircuit::default()
        };
        fitted.rails.insert(name.to_owned(), rail);
        regressions.insert(name, (regression, voltage));
    }
    fitted.residuals = check(source, stream, &Circuit::new(fitted.rails.clone(), false), control)?;
    for residual in &fitted.residuals {
        if let Some(rail) = fitted.rails.get_mut(&residual.name) {
            let (regression, voltage) = &regressions[&*residual.name];
            add_standard_errors(rail, residual, regression, &moments, *voltage, rail_of);
        }
    }
    Ok(fitted)
}

/// The textbook errors, widened for dependent residuals and for the bias from noisy currents.
fn add_standard_errors(
    rail: &mut RailCircuit,
    residual: &RailResidual,
    regression: &Regression,
    moments: &Moments,
    voltage: usize,
    rail_of: impl Fn(usize) -> String,
) {
    let means_a = moments.means.select(Axis(0), &regression.predictors);
    let mean_stderr_v = residual.dependence * (regression.residual_variance / moments.count).sqrt();
    let mut v0_variance = mean_stderr_v.powi(2)
        + residual.dependence.powi(2) * means_a.dot(&regression.covariance.dot(&means_a));
    for (k, &current) in regression.predictors.iter().enumerate() {
        // Both shares bound the part of the current's variance that is noise.
        let noise_share = (moments.quiet_variance(current) / moments.variance(current))
            .min(regression.residual_variance / moments.variance(voltage));
        let bias_ohm = regression.slopes[k] * noise_share;
        let stderr_ohm = bias_ohm.hypot(residual.dependence * regression.covariance[[k, k]].sqrt());
        rail.resistance_stderrs_ohm.insert(rail_of(current), stderr_ohm);
        v0_variance += (bias_ohm * means_a[k]).powi(2);
    }
    rail.v0_stderr_v = Some(v0_variance.sqrt());
    rail.mean_stderr_v = Some(mean_stderr_v);
    rail.rms_v = Some(residual.rms_v);
}
