//! The family `bp`: one hidden layer of tanh nodes, and a linear output.
//!
//! It is trained by Levenberg and Marquardt's steps, with a weight decay that the data set
//! (MacKay's evidence), so that no setting needs tuning and a few dozen rows do not overfit it.

use nalgebra::{DMatrix, DVector};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

use super::Row;
use crate::analysis::solver::Damping;
use crate::analysis::stats::spread;
use crate::signal::{Control, Result, Summary};

pub const HIDDEN_NODES: std::ops::RangeInclusive<usize> = 3..=13;
const STEPS: usize = 30;

/// The size is chosen on so many rows, and the network trained on so many.
const MAX_CHOOSING_ROWS: usize = 150;
const MAX_TRAINING_ROWS: usize = 1500;

/// It is added to the Gram matrix of inputs and powers that are scaled to −1…1.
const DAMPING: Damping = Damping { value: 0.1, factor: 5.0, floor: 0.0, ceiling: 1e6 };

/// The evidence holds only near an optimum, so the weights get this many steps to reach one.
const STEPS_PER_DECAY: usize = 6;
const FIRST_DECAY: f64 = 0.01;

/// Below these the Gram matrix may be singular, and above them every weight goes to zero.
const MIN_DECAY: f64 = 1e-7;
const MAX_DECAY: f64 = 10.0;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Network {
    /// Each input, and the power, is scaled from its range to −1…1.
    pub ranges: Vec<[f64; 2]>,
    power_range_w: [f64; 2],
    /// For each node: a weight per input, its bias, and its weight in the output. Then the
    /// output's bias.
    weights: Vec<f64>,
}

fn scaled(value: f64, [low, high]: [f64; 2]) -> f64 {
    if high > low { (2.0 * value - low - high) / (high - low) } else { 0.0 }
}

/// The output, and with `slopes` its derivative by each weight.
fn output(weights: &[f64], inputs: &[f64], mut slopes: Option<&mut [f64]>) -> f64 {
    let (size, mut sum) = (inputs.len() + 2, weights[weights.len() - 1]);
    for (number, node) in weights.chunks_exact(size).enumerate() {
        let level = inputs
            .iter()
            .zip(node)
            .fold(node[size - 2], |sum, (input, weight)| sum + input * weight)
            .tanh();
        sum += level * node[size - 1];
        if let Some(slopes) = &mut slopes {
            let (own, steepness) =
                (&mut slopes[number * size..], node[size - 1] * (1.0 - level * level));
            own.iter_mut().zip(inputs).for_each(|(slope, input)| *slope = steepness * input);
            (own[size - 2], own[size - 1]) = (steepness, level);
        }
    }
    sum
}

/// The weights, and their generalised cross-validation score.
fn descend(examples: &[(Vec<f64>, f64)], nodes: usize, seed: u64) -> (Vec<f64>, f64) {
    let (size, count, mut rng) = (
        nodes * (examples[0].0.len() + 2) + 1,
        examples.len() as f64,
        Pcg64Mcg::seed_from_u64(seed),
    );
    let mut weights = DVector::from_fn(size, |_, _| rng.random_range(-0.5..0.5));
    let squares = |weights: &DVector<f64>| {
        examples
            .iter()
            .map(|it| (it.1 - output(weights.as_slice(), &it.0, None)).powi(2))
            .sum::<f64>()
    };
    let (mut decay, mut damping, mut used) = (FIRST_DECAY, DAMPING, 0.0);
    for step in 0..STEPS {
        let mut slopes = DMatrix::repeat(size, examples.len(), 1.0);
        let columns = slopes.as_mut_slice().chunks_mut(size).zip(examples);
        let residuals = DVector::from_iterator(
            examples.len(),
            columns.map(|(slopes, it)| it.1 - output(weights.as_slice(), &it.0, Some(slopes))),
        );
        let (gram, gradient) =
            (&slopes * slopes.transpose(), &slopes * &residuals - &weights * decay);
        let factored =
            |diagonal: f64| (&gram + DMatrix::identity(size, size) * diagonal).cholesky();
        let cost = |weights: &DVector<f64>| squares(weights) + decay * weights.norm_squared();
        let better = damping.step(|damping| {
            let tried = &weights + factored(decay + damping)?.solve(&gradient);
            (cost(&tried) < cost(&weights)).then_some(tried)
        });
        weights = better.unwrap_or(weights);
        if (step + 1) % STEPS_PER_DECAY == 0
            && let Some(factors) = factored(decay)
        {
            used = (size as f64 - decay * factors.inverse().trace()).min(count - 1.0);
            decay = (used / weights.norm_squared() * squares(&weights) / (count - used))
                .clamp(MIN_DECAY, MAX_DECAY);
            damping.value = damping.value.min(DAMPING.value);
        }
    }
    (weights.as_slice().to_vec(), squares(&weights) / (count - used).powi(2))
}

impl Network {
    /// With no `nodes`, the size that should do best on unseen rows.
    pub fn train(
        rows: &[&Row],
        nodes: Option<usize>,
        seed: u64,
        control: &Control,
    ) -> Result<Self> {
        let range = |value: &dyn Fn(&Row) -> f64| {
            let Summary { min, max, .. } = Summary::of(rows.iter().map(|row| value(row)));
            [min, max]
        };
        let (ranges, power_range_w) = (
            Vec::from_iter((0..rows[0].values.len()).map(|it| range(&|row| row.values[it]))),
            range(&|row| row.power_w),
        );
        let example = |row: &Row| {
            (
                row.values
                    .iter()
                    .zip(&ranges)
                    .map(|(&value, &range)| scaled(value, range))
                    .collect(),
                scaled(row.power_w, power_range_w),
            )
        };
        let some =
            |most: usize| Vec::from_iter(spread(rows.len(), most).map(|it| example(rows[it])));
        let (few, mut best) = (some(MAX_CHOOSING_ROWS), (*HIDDEN_NODES.start(), f64::INFINITY));
        // It stops at the second size in a row that is no better.
        for size in HIDDEN_NODES.filter(|_| nodes.is_none()) {
            control.proceed("training")?;
            let score = descend(&few, size, seed).1;
            if score < best.1 {
                best = (size, score);
            } else if size >= best.0 + 2 {
                break;
            }
        }
        Ok(Self {
            weights: descend(&some(MAX_TRAINING_ROWS), nodes.unwrap_or(best.0), seed).0,
            ranges,
            power_range_w,
        })
    }

    pub fn nodes(&self) -> usize {
        self.weights.len() / (self.ranges.len() + 2)
    }

    pub fn power_w(&self, values: &[f64]) -> f64 {
        let inputs = Vec::from_iter(
            values.iter().zip(&self.ranges).map(|(&value, &range)| scaled(value, range)),
        );
        let [low_w, high_w] = self.power_range_w;
        (low_w + high_w + output(&self.weights, &inputs, None) * (high_w - low_w)) / 2.0
    }

    pub fn is_sound(&self) -> bool {
        self.weights.len() % (self.ranges.len() + 2) == 1
    }
}
