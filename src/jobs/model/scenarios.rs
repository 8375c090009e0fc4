use serde::Serialize;

use super::fit::{ModelFit, prepared};
use crate::model::tables::data::matching;
use crate::model::{self, Errors, Row};
use crate::signal::{Code, Control, Diagnostics, ErrorKind, Result};

const TRAINING_WORKLOADS: usize = 4;
const RANDOM_FOLDS: usize = 10;

/// One of Chadha's four ways to validate.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Scenario {
    /// What is trained on, and what is tested.
    pub name: String,
    /// Whether the tested workloads are unseen. With random rows they are not.
    pub held_out: bool,
    /// Absent where the table cannot give them.
    pub errors: Option<Errors>,
}

/// The result of [`model_scenarios`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Scenarios {
    /// Whether the table is simulated.
    pub simulated: bool,
    /// In the paper's order.
    pub scenarios: Vec<Scenario>,
    /// Reasons for caution.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
}

/// Validates a recipe in Chadha's four scenarios. `synthetic` names the workloads that are small
/// kernels; `*` stands for any text. It writes no file.
pub fn model_scenarios(
    request: &ModelFit,
    synthetic: &[String],
    control: &Control,
) -> Result<Scenarios> {
    let (recipe, mut diagnostics) = (&request.recipe, Diagnostics::default());
    let data = prepared(&request.data, recipe, None, &mut diagnostics, control)?;
    let (rows, is_synthetic) = (data.all(), matching(&data.workloads, synthetic)?);
    let fit = |rows: &[&Row]| {
        model::train(recipe, &data.inputs, rows, control)
            .map(|it| move |row: &Row| it.predictor.power_w(&row.values))
    };
    let across = |is_trained: &dyn Fn(usize) -> bool| {
        let (trained, tested): (Vec<&Row>, Vec<&Row>) =
            rows.iter().partition(|it| is_trained(it.workload));
        match fit(&trained) {
            Err(error) if error.kind == ErrorKind::Input => Ok(None),
            fitted => fitted.map(|predict| Errors::of(tested.iter().map(|&it| (it, predict(it))))),
        }
    };
    let within = |rows: Vec<&Row>| {
        let folds = Vec::from_iter(
            model::shuffled(rows.len(), recipe.seed).iter().map(|it| it % RANDOM_FOLDS),
        );
        model::predict_folds(&rows, &folds, fit)
            .map(|powers_w| Errors::of(rows.iter().copied().zip(powers_w)))
    };
    let few = Vec::from_iter(
        model::shuffled(data.workloads.len(), recipe.seed).into_iter().take(TRAINING_WORKLOADS),
    );
    let names = Vec::from_iter(few.iter().map(|&it| data.workloads[it].as_str())).join(", ");
    let scenarios = [
        (
            format!("trained on four random workloads ({names}), tested on the rest"),
            true,
            across(&|it| few.contains(&it))?,
        ),
        (
            "trained on the synthetic workloads, tested on the rest".to_owned(),
            true,
            across(&|it| is_synthetic[it])?,
        ),
        ("ten folds of random rows".to_owned(), false, within(rows.clone())?),
        (
            "ten folds of random rows of the synthetic workloads".to_owned(),
            false,
            within(rows.iter().copied().filter(|it| is_synthetic[it.workload]).collect())?,
        ),
    ];
    if synthetic.is_empty() {
        diagnostics.add(
            Code::NotValidated,
            "two scenarios need the synthetic workloads, which --synthetic names",
        );
    }
    let without_synthetic = if synthetic.is_empty() { 2 } else { 0 };
    if scenarios.iter().filter(|it| it.2.is_none()).count() > without_synthetic {
        diagnostics.add(Code::TooFewRows, "a scenario has too few rows to fit, or none to test");
    }
    Ok(Scenarios {
        simulated: data.simulated,
        scenarios: scenarios
            .map(|(name, held_out, errors)| Scenario { name, held_out, errors })
            .into(),
        warnings: diagnostics.warnings(),
        diagnostics,
    })
}
