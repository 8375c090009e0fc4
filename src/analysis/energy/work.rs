//! A kernel's energy over what it did: operations, bytes, launches or any count that it states.

use serde::Serialize;

use super::Figures;

/// A kernel's figures divided by a count of its work.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PerUnit {
    /// How many the kernel's figures are for.
    pub count: f64,
    /// The energy of each, idle power included.
    pub energy_j: Option<f64>,
    /// Of that energy.
    pub u95_j: Option<f64>,
    /// The energy of each above idle.
    pub above_idle_j: Option<f64>,
    /// Of that energy.
    pub above_idle_u95_j: Option<f64>,
}

impl PerUnit {
    /// `counts` has one for each call that the figures are the mean of.
    pub(super) fn new(
        figures: &Figures,
        counts: impl Iterator<Item = Option<f64>>,
    ) -> Option<Self> {
        let count = crate::analysis::stats::mean(&counts.collect::<Option<Vec<f64>>>()?);
        (count > 0.0).then(|| Self::of(figures, count))
    }

    pub(super) fn of(figures: &Figures, count: f64) -> Self {
        let each = |joules: Option<f64>| joules.map(|joules| joules / count);
        Self {
            count,
            energy_j: each(figures.energy_j),
            u95_j: each(figures.u95_j),
            above_idle_j: each(figures.above_idle_j),
            above_idle_u95_j: each(figures.above_idle_u95_j),
        }
    }
}
