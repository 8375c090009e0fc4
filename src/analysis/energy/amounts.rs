//! The quantities of a call that add and subtract. Every reported figure is linear in them, at
//! least to first order, so an error is just another `Amounts`: the change that it would cause.

use crate::analysis::power::PerRail;

#[derive(Debug, Clone, PartialEq)]
pub struct Amounts {
    pub duration_s: f64,
    pub energy_j: PerRail,
    /// NaN where the idle level is not known.
    pub above_idle_j: PerRail,
}

impl Amounts {
    pub fn total_j(&self) -> f64 {
        self.energy_j.iter().sum()
    }

    pub fn total_above_idle_j(&self) -> f64 {
        self.above_idle_j.iter().sum()
    }

    pub fn zeroed(&self) -> Self {
        let zeros = PerRail::from_elem(0.0, self.energy_j.len());
        Self { duration_s: 0.0, energy_j: zeros.clone(), above_idle_j: zeros }
    }

    /// `self + factor × other`.
    #[must_use]
    pub fn plus(mut self, factor: f64, other: &Self) -> Self {
        self.add(factor, other);
        self
    }

    pub fn add(&mut self, factor: f64, other: &Self) {
        self.duration_s += factor * other.duration_s;
        for (to, from) in
            [(&mut self.energy_j, &other.energy_j), (&mut self.above_idle_j, &other.above_idle_j)]
        {
            to.iter_mut().zip(from).for_each(|(to, from)| *to += factor * from);
        }
    }

    /// Adds another stream's rails after these. The duration stays that of the first stream.
    pub fn extend(&mut self, other: &Self) {
        self.energy_j.extend_from_slice(&other.energy_j);
        self.above_idle_j.extend_from_slice(&other.above_idle_j);
    }
}
