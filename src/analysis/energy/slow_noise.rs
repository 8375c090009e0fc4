//! Noise that is slower than a call, such as a probe's wandering zero, as the pauses show it.
//!
//! Repeats do not average it away, and the pauses cannot tell it from a true change of the idle
//! power. So it is not subtracted from an energy, but enters its uncertainty.

use crate::analysis::stats::{mean, robust_sigma, variance};
use crate::signal::student_95;

/// The pauses are averaged in this many blocks, of at least so many each.
const BLOCKS: usize = 16;
const MIN_BLOCK_PAUSES: usize = 2;
const MIN_BLOCKS: usize = 6;

/// White noise alone gives the blocks this many times its variance about once in a thousand runs.
const MIN_VARIANCE_RATIO: f64 = 3.0;

/// Even a steady drift is seen at its start and its end, so it counts as this many values.
const MIN_INDEPENDENT: f64 = 1.5;

/// Fewer pauses are used only if they foretell one another this much better, in variance.
const MIN_IMPROVEMENT: f64 = 0.8;

/// A miss of more standard deviations is a change of state, which no number of pauses foretells.
const OUTLIER_SIGMAS: f64 = 5.0;

/// With fewer pauses, that judgement is itself mostly noise.
const MIN_PAUSES_FOR_REACH: usize = 16;

#[derive(Debug, Clone, Copy)]
pub struct SlowNoise {
    /// The level over the whole run.
    pub mean_w: f64,
    /// How far the noise moves that, widened for its few degrees of freedom.
    pub stderr_w: f64,
    /// The furthest that it takes the level from the mean.
    pub reach_w: f64,
}

/// That of white noise, from one level to the next.
fn white_variance(levels_w: &[f64]) -> f64 {
    mean(&Vec::from_iter(levels_w.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)))) / 2.0
}

impl SlowNoise {
    /// `None` where the pauses' levels, in order, show only white noise.
    pub fn of(levels_w: &[f64]) -> Option<Self> {
        let count =
            Some(BLOCKS.min(levels_w.len() / MIN_BLOCK_PAUSES)).filter(|&it| it >= MIN_BLOCKS)?;
        let edge = |block: usize| block * levels_w.len() / count;
        let blocks_w = Vec::from_iter((0..count).map(|it| mean(&levels_w[edge(it)..edge(it + 1)])));
        let count = count as f64;
        let white = white_variance(levels_w) * count / levels_w.len() as f64;
        let all = Some(variance(&blocks_w)).filter(|&all| all > MIN_VARIANCE_RATIO * white)?;
        // Neighbours' correlation, less the bias that taking out the mean gives it.
        let correlation = 1.0 - white_variance(&blocks_w) / all;
        let correlation = (correlation + (1.0 + 3.0 * correlation) / count).clamp(0.0, 1.0);
        let independent = (count * (1.0 - correlation) / (1.0 + correlation)).max(MIN_INDEPENDENT);
        let widening = student_95(independent + 1.0) / student_95(f64::INFINITY);
        let mean_w = mean(levels_w);
        Some(Self {
            mean_w,
            stderr_w: widening * ((all - white) / independent).sqrt(),
            reach_w: levels_w.iter().map(|it| (it - mean_w).abs()).fold(0.0, f64::max),
        })
    }
}

/// The number of pauses on each side, up to `most`, whose mean best foretells the one between them.
pub fn best_reach(levels_w: &[f64], most: usize) -> usize {
    if levels_w.len() < MIN_PAUSES_FOR_REACH {
        return most;
    }
    let sums = levels_w.iter().scan(0.0, |sum, level_w| {
        *sum += level_w;
        Some(*sum)
    });
    let sums = Vec::from_iter([0.0].into_iter().chain(sums));
    let limit_w = OUTLIER_SIGMAS * robust_sigma(levels_w.windows(2).map(|pair| pair[1] - pair[0]));
    let squares = |reach: usize| {
        let miss_w = |(number, level_w): (usize, &f64)| {
            let (first, end) =
                (number.saturating_sub(reach), levels_w.len().min(number + reach + 1));
            (sums[end] - sums[first] - level_w) / (end - first - 1) as f64 - level_w
        };
        levels_w.iter().enumerate().map(|it| miss_w(it).abs().min(limit_w).powi(2)).sum::<f64>()
    };
    let fewer = std::iter::successors(Some(most / 2), |it| Some(it / 2)).take_while(|&it| it > 0);
    let best = fewer.map(|reach| (reach, squares(reach))).min_by(|a, b| a.1.total_cmp(&b.1));
    best.filter(|best| best.1 < MIN_IMPROVEMENT * squares(most)).map_or(most, |best| best.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::planted::Noise;

    /// 480 pauses with 0.2 W of white noise, and this much that forgets itself in 80 of them.
    fn levels_w(noise: &mut Noise, slow_w: f64) -> Vec<f64> {
        let (kept, mut state_w) = ((-1.0_f64 / 80.0).exp(), noise.normal(slow_w));
        let level_w = |_| {
            state_w = kept * state_w + noise.normal(slow_w * (1.0 - kept * kept).sqrt());
            state_w + noise.normal(0.2)
        };
        (0..480).map(level_w).collect()
    }

    #[test]
    fn white_noise_has_no_slow_part_and_keeps_all_its_pauses() {
        let mut noise = Noise::new(1);
        for _ in 0..50 {
            let levels_w = levels_w(&mut noise, 0.0);
            assert!(SlowNoise::of(&levels_w).is_none() && best_reach(&levels_w, 64) == 64);
        }
    }

    #[test]
    fn the_mean_of_a_wandering_zero_is_inside_its_interval() {
        let mut noise = Noise::new(2);
        let is_covered = |_: &u32| {
            let levels_w = levels_w(&mut noise, 1.0);
            let slow = SlowNoise::of(&levels_w).unwrap();
            assert!(best_reach(&levels_w, 64) <= 8);
            slow.mean_w.abs() <= 1.96 * slow.stderr_w
        };
        let covered = (0..400).filter(is_covered).count();
        assert!((364..=394).contains(&covered), "{covered} of 400");
    }
}
