//! The ways in which a real bench is less kind than a first-order lag with white noise and steady
//! calls. Each one's size is drawn from the seed.

use std::f64::consts::TAU;

use rand::RngExt;
use rand::seq::IndexedRandom;
use serde::Deserialize;

use super::random;
use super::supply::Supply;

/// A wandering zero is a sum of this many waves, whose spectrum is that of a first-order process.
const WAVES: usize = 12;

/// Of the calls, this share is slow, by this factor.
const SLOW_SHARE: f64 = 0.1;
const SLOW_FACTOR: f64 = 5.0;

/// A call that works for longer than this has outgrown the cache.
const CACHED_S: f64 = 0.9e-3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Quirk {
    SlowTail,
    Ringing,
    AntiAlias,
    WanderingZero,
    RareSlowCalls,
    LateBoost,
    VaryingPower,
    FallsOutOfCache,
    /// The probes' and meters' errors of unknown size are drawn within their allowances.
    UnstatedErrors,
    /// That, at most one response, a wandering zero one time in three, and at most one of the card's.
    Random,
}

#[derive(Debug, Clone, Default)]
pub struct Quirks {
    pub all: Vec<Quirk>,
    seed: u64,
    /// Each wave's amplitude, angular frequency and phase.
    waves: Vec<[f64; 3]>,
}

impl Quirks {
    pub fn new(asked: &[Quirk], seed: u64) -> Self {
        use Quirk::{
            AntiAlias, FallsOutOfCache, LateBoost, RareSlowCalls, Ringing, SlowTail, VaryingPower,
            WanderingZero,
        };
        let (mut all, mut rng) = (asked.to_vec(), random::keyed(seed, "quirks", 0));
        if asked.contains(&Quirk::Random) {
            let kinds: [&[Option<Quirk>]; 3] = [
                &[None, Some(SlowTail), Some(Ringing), Some(AntiAlias)],
                &[None, None, Some(WanderingZero)],
                &[
                    None,
                    Some(RareSlowCalls),
                    Some(LateBoost),
                    Some(VaryingPower),
                    Some(FallsOutOfCache),
                ],
            ];
            all.push(Quirk::UnstatedErrors);
            all.extend(kinds.iter().filter_map(|kind| *kind.choose(&mut rng)?));
        }
        let (rms_w, memory_s) = (rng.random_range(0.2..1.0), rng.random_range(0.01..0.1));
        let wave = |_| {
            let frequency = (rng.random_range(0.0..0.99) * TAU / 4.0).tan() / memory_s;
            [rms_w * (2.0 / WAVES as f64).sqrt(), frequency, rng.random_range(0.0..TAU)]
        };
        let waves = (0..if all.contains(&WanderingZero) { WAVES } else { 0 }).map(wave).collect();
        Self { all, seed, waves }
    }

    fn size(&self, name: &str, range: std::ops::Range<f64>) -> f64 {
        random::keyed(self.seed, name, 0).random_range(range)
    }

    pub(super) fn supply(&self, lag_s: f64) -> Supply {
        let supply = |quirk: &Quirk| match quirk {
            Quirk::SlowTail => Some(Supply::with_tail(
                lag_s,
                self.size("tail", 0.03..0.2),
                self.size("tail time", 0.3e-3..4e-3),
            )),
            Quirk::Ringing => Some(Supply::ringing(
                self.size("ringing", 5e3..10e3),
                self.size("damping", 0.15..0.5),
            )),
            Quirk::AntiAlias => Some(Supply::butterworth(self.size("corner", 5e3..10e3))),
            _ => None,
        };
        self.all.iter().find_map(supply).unwrap_or_else(|| Supply::lag(lag_s))
    }

    /// What the instruments read beside the card's power.
    pub(super) fn zero_w(&self, true_s: f64) -> f64 {
        self.waves
            .iter()
            .map(|[size_w, frequency, phase]| size_w * (frequency * true_s + phase).sin())
            .sum()
    }

    /// The share of its power above idle that the card draws, so long after its first work.
    pub(super) fn boost(&self, awake_s: f64) -> f64 {
        let is_late =
            self.all.contains(&Quirk::LateBoost) && awake_s < self.size("boost time", 0.05..0.3);
        if is_late { self.size("boost", 0.6..0.85) } else { 1.0 }
    }

    fn outgrown_s(&self, work_s: f64) -> f64 {
        let factor = if self.all.contains(&Quirk::FallsOutOfCache) {
            self.size("cache", 2.0..4.0)
        } else {
            1.0
        };
        work_s + (factor - 1.0) * (work_s - CACHED_S).max(0.0)
    }

    /// One call's time for work of `work_s`, and the factor of its power.
    pub(super) fn call(&self, work_s: f64, number: u64) -> (f64, f64) {
        if self.all.is_empty() {
            return (work_s, 1.0);
        }
        let mut rng = random::keyed(self.seed, "call", number);
        let is_slow = self.all.contains(&Quirk::RareSlowCalls) && rng.random_bool(SLOW_SHARE);
        let scatter = if self.all.contains(&Quirk::VaryingPower) {
            self.size("scatter", 0.005..0.02)
        } else {
            0.0
        };
        let power = 1.0 + scatter * rng.sample::<f64, _>(rand_distr::StandardNormal);
        (self.outgrown_s(work_s) * if is_slow { SLOW_FACTOR } else { 1.0 }, power)
    }

    /// The mean of that time over many calls.
    #[cfg(test)]
    pub fn mean_s(&self, work_s: f64) -> f64 {
        let slow = f64::from(self.all.contains(&Quirk::RareSlowCalls));
        self.outgrown_s(work_s) * (1.0 + slow * SLOW_SHARE * (SLOW_FACTOR - 1.0))
    }
}
