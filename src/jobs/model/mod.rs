//! The jobs that make tables for power models, fit them, and hold them against a reference.

mod features;
mod fit;
mod online;
#[cfg(test)]
mod online_tests;
mod scenarios;
mod select;

pub use crate::model::tables::data::{ModelData, TableOutline, table_outline};
pub use crate::model::tables::predict::{Predictions, model_predict};
pub use crate::model::tables::table::{ModelTable, TableReport, model_table};
pub use crate::model::tables::validate::{
    ModelValidate, ModelValidation, Predicted, Score, model_validate,
};
pub use features::{Features, KernelFeatures, features};
pub use fit::{FitReport, FlopsFigures, ModelFit, ModelTerm, PowerSplit, model_fit};
pub use online::{ModelOnline, OnlineReport, SampleSize, model_online};
pub use scenarios::{Scenario, Scenarios, model_scenarios};
pub use select::{
    CounterCorrelation, ModelSelect, Selection, SelectionMethod, SelectionStep, model_select,
};

pub use crate::model::tables::PredictedPoint;
use crate::model::tables::points;
