//! Model tables: made from captures, read from files, and held against a model.

pub mod data;
pub mod estimator;
pub mod predict;
pub mod sheet;
pub mod slices;
pub mod table;
pub mod validate;
pub mod workloads;

/// A row's reference and prediction, to draw.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct PredictedPoint {
    /// NaN where the table has no times.
    pub time_s: f64,
    pub power_w: f64,
    pub predicted_w: f64,
    pub sensor_w: f64,
}

pub const MAX_POINTS: usize = 20_000;

pub fn points(scored: &[crate::model::Scored<'_>]) -> Vec<PredictedPoint> {
    let some = crate::analysis::stats::spread(scored.len(), MAX_POINTS).map(|it| scored[it]);
    some.map(|(row, predicted_w)| PredictedPoint {
        time_s: row.time_s,
        power_w: row.power_w,
        predicted_w,
        sensor_w: row.sensor_w,
    })
    .collect()
}
