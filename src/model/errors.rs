//! How far predictions are from a reference.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Row;
use crate::analysis::stats::{known, mean, median};

/// A row, with the power that was predicted for it.
pub type Scored<'a> = (&'a Row, f64);

/// Of predicted powers, as shares of the reference. Too high is positive.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Errors {
    /// The rows that have both.
    pub rows: usize,
    /// The mean of the errors' sizes.
    pub mape_pct: f64,
    /// The geometric mean of that over the workloads.
    pub geomean_pct: f64,
    /// The mean of the errors with their signs.
    pub bias_pct: f64,
    /// The largest of a single row.
    pub worst_pct: f64,
    /// That of the energy of all rows. Those with no duration count alike.
    pub energy_error_pct: f64,
}

/// One workload's errors.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkloadErrors {
    /// Its name.
    pub name: String,
    /// Whether the model had never seen it; `None` where that is not known.
    pub held_out: Option<bool>,
    /// Of its rows.
    #[serde(flatten)]
    pub errors: Errors,
}

fn has_both((row, watts): &Scored<'_>) -> bool {
    row.power_w > 0.0 && watts.is_finite()
}

/// The rows that have both a power and a prediction.
pub fn scored(rows: &[Row], powers_w: impl IntoIterator<Item = f64>) -> Vec<Scored<'_>> {
    rows.iter().zip(powers_w).filter(has_both).collect()
}

/// The usual `u95` of the rows' own powers, where they have one.
pub fn reference_u95_pct<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Option<f64> {
    known(median(rows.into_iter().map(|row| 100.0 * row.u95_w / row.power_w)))
}

fn grouped<'a>(scored: impl IntoIterator<Item = Scored<'a>>) -> BTreeMap<usize, Vec<Scored<'a>>> {
    let mut groups = BTreeMap::<usize, Vec<Scored<'a>>>::new();
    for it in scored.into_iter().filter(has_both) {
        groups.entry(it.0.workload).or_default().push(it);
    }
    groups
}

impl Errors {
    /// Of the raw built-in sensor, where the rows have it.
    pub(crate) fn of_sensor<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Option<Self> {
        Self::of(rows.into_iter().map(|row| (row, row.sensor_w)))
    }

    /// `None` if no row has both powers.
    pub(crate) fn of<'a>(scored: impl IntoIterator<Item = Scored<'a>>) -> Option<Self> {
        let groups = grouped(scored);
        let (all, error_pct) = (
            || groups.values().flatten(),
            |(row, watts): &Scored<'_>| 100.0 * (watts / row.power_w - 1.0),
        );
        let mape_pct = |scored: &[Scored<'_>]| {
            mean(&Vec::from_iter(scored.iter().map(|it| error_pct(it).abs())))
        };
        let are_timed = all().all(|it| it.0.duration_s > 0.0);
        let energy = |watts: fn(&Scored<'_>) -> f64| {
            all().map(|it| watts(it) * if are_timed { it.0.duration_s } else { 1.0 }).sum::<f64>()
        };
        Some(Self {
            worst_pct: all().map(error_pct).max_by(|a, b| a.abs().total_cmp(&b.abs()))?,
            rows: all().count(),
            mape_pct: mape_pct(&Vec::from_iter(all().copied())),
            geomean_pct: mean(&Vec::from_iter(groups.values().map(|it| mape_pct(it).ln()))).exp(),
            bias_pct: mean(&Vec::from_iter(all().map(error_pct))),
            energy_error_pct: 100.0 * (energy(|it| it.1) / energy(|it| it.0.power_w) - 1.0),
        })
    }
}

/// The worst first.
pub fn by_workload<'a>(
    scored: impl IntoIterator<Item = Scored<'a>>,
    names: &[String],
    held_out: impl Fn(&str) -> Option<bool>,
) -> Vec<WorkloadErrors> {
    let errors = |(number, scored): (usize, Vec<Scored<'a>>)| {
        Some(WorkloadErrors {
            name: names[number].clone(),
            held_out: held_out(&names[number]),
            errors: Errors::of(scored)?,
        })
    };
    let mut all = Vec::from_iter(grouped(scored).into_iter().filter_map(errors));
    all.sort_by(|a, b| b.errors.mape_pct.total_cmp(&a.errors.mape_pct));
    all
}
