use std::path::PathBuf;

use serde::Serialize;

use super::predict::read_with;
use crate::analysis::stats::{known, mean};
use crate::model::tables::data::{ModelData, matching};
use crate::model::tables::predict::Predictions;
use crate::model::tables::{PredictedPoint, points};
use crate::model::{self, Errors, WorkloadErrors, reference_u95_pct};
use crate::signal::{Code, Control, Diagnostics, Error, Result};

/// Whose predictions are validated.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Predicted {
    /// Those of a model's file.
    Model(PathBuf),
    /// Those in a column of the table, with the workloads that their maker trained on, if that is
    /// known. `*` stands for any text.
    Column(String, Option<Vec<String>>),
}

/// What [`model_validate`] holds against what.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ModelValidate {
    /// The predictions.
    pub predicted: Predicted,
    /// The reference: a table with a power, or a capture.
    pub data: ModelData,
}

impl ModelValidate {
    /// Against every row of this table or capture.
    pub fn new(predicted: Predicted, reference: impl Into<PathBuf>) -> Self {
        Self { predicted, data: ModelData::new(reference) }
    }
}

/// The errors on some workloads, beside those of what a user could have for free.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// Of the predictions.
    #[serde(flatten)]
    pub errors: Errors,
    /// Of the raw built-in sensor, where the reference has it.
    pub sensor: Option<Errors>,
    /// Of the model's mean training power or, for a column, of the reference's own mean.
    pub constant: Option<Errors>,
}

/// The result of [`model_validate`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ModelValidation {
    /// The mean error on workloads that the model has not seen.
    pub mape_held_out_pct: Option<f64>,
    /// All the errors on them.
    pub held_out: Option<Score>,
    /// Those on workloads that it was trained on, which flatter.
    pub training: Option<Score>,
    /// Those on workloads of which that is not known.
    pub unstated: Option<Score>,
    /// The reference's own `u95`, where it is known.
    pub reference_u95_pct: Option<f64>,
    /// The share of the rows with an interval whose reference lies within it.
    pub within_interval: Option<f64>,
    /// Whether the model or the reference is simulated.
    pub simulated: bool,
    /// The worst first.
    pub workloads: Vec<WorkloadErrors>,
    /// Reasons for caution.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
    #[doc(hidden)]
    #[serde(skip)]
    pub points: Vec<PredictedPoint>,
}

/// Holds a model, or someone else's predictions, against a reference.
pub fn model_validate(request: &ModelValidate, control: &Control) -> Result<ModelValidation> {
    let (mut diagnostics, mut within_interval) = (Diagnostics::default(), None);
    let (data, powers_w, trained_on, constant_w, simulated) = match &request.predicted {
        Predicted::Model(path) => {
            let (model, data) = read_with(path, &request.data, true, &mut diagnostics, control)?;
            let predictions = Predictions::of(&model, &data, std::mem::take(&mut diagnostics));
            diagnostics.extend(&predictions.diagnostics);
            if let Some((own, theirs)) =
                model.covers.as_ref().zip(data.covers.as_ref()).filter(|it| it.0 != it.1)
            {
                diagnostics.add(
                    Code::UnlikeRuns,
                    format!("the model is of {own}, and the reference of {theirs}"),
                );
            }
            let bounded = data.rows.iter().enumerate().filter(|it| it.1.power_w > 0.0);
            let holds = bounded.filter_map(|(row, it)| {
                Some(f64::from(
                    (predictions.power_w[row]? - it.power_w).abs() <= predictions.u95_w[row]?,
                ))
            });
            within_interval = known(mean(&Vec::from_iter(holds)));
            // Rows that no workload names cannot be told from those that were trained on.
            let is_named =
                |names: &[String]| !names.iter().any(|it| it.starts_with(super::data::UNNAMED));
            let is_trained =
                |name: &String| model.workloads.iter().any(|it| it.eq_ignore_ascii_case(name));
            let trained_on = (is_named(&model.workloads) && is_named(&data.workloads))
                .then(|| data.workloads.iter().map(is_trained).collect());
            (
                data,
                Vec::from_iter(predictions.power_w.iter().map(|it| it.unwrap_or(f64::NAN))),
                trained_on,
                model.mean_power_w,
                predictions.simulated,
            )
        }
        Predicted::Column(name, trained_on) => {
            let opened = request.data.open(&[], &mut diagnostics, control)?;
            let data =
                opened.require_power().and_then(|()| opened.data_of(name, &mut diagnostics))?;
            let trained_on = trained_on
                .as_ref()
                .map(|patterns| matching(&data.workloads, patterns))
                .transpose()?;
            let constant_w =
                mean(&Vec::from_iter(data.rows.iter().map(|it| it.power_w).filter(|&it| it > 0.0)));
            let (powers_w, simulated) =
                (data.rows.iter().map(|it| it.values[0]).collect(), data.simulated);
            (data, powers_w, trained_on, constant_w, simulated)
        }
    };
    let scored = model::scored(&data.rows, powers_w);
    if scored.is_empty() {
        return Err(Error::input(
            format!("no row of {} has both a power and a prediction", data.name),
            "check that it has the model's counters, all in the same rows",
        ));
    } else if scored.len() < data.rows.len() {
        diagnostics.add(
            Code::RowsLeftOut,
            format!(
                "{} of {} rows lack a power or a prediction, and are left out",
                data.rows.len() - scored.len(),
                data.rows.len()
            ),
        );
    }
    let is_held_out = |workload: usize| trained_on.as_ref().map(|it: &Vec<bool>| !it[workload]);
    let score = |kind: Option<bool>| {
        let own = || scored.iter().copied().filter(|it| is_held_out(it.0.workload) == kind);
        Some(Score {
            errors: Errors::of(own())?,
            sensor: Errors::of_sensor(own().map(|it| it.0)),
            constant: Errors::of(own().map(|it| (it.0, constant_w))),
        })
    };
    let held_out = score(Some(true));
    if held_out.is_none() {
        diagnostics.add(Code::NotValidated, if trained_on.is_some() {
            "the model was trained on every one of these workloads, so this is no held-out error"
        } else {
            "it is not known which workloads were trained on, so this is no held-out error"
        });
    }
    let by_name: std::collections::HashMap<&str, usize> =
        data.workloads.iter().map(String::as_str).zip(0..).collect();
    Ok(ModelValidation {
        mape_held_out_pct: held_out.as_ref().map(|it| it.errors.mape_pct),
        held_out,
        training: score(Some(false)),
        unstated: score(None),
        reference_u95_pct: reference_u95_pct(scored.iter().map(|it| it.0)),
        within_interval,
        simulated,
        workloads: model::by_workload(scored.iter().copied(), &data.workloads, |name| {
            is_held_out(by_name[name])
        }),
        warnings: diagnostics.warnings(),
        diagnostics,
        points: points(&scored),
    })
}
