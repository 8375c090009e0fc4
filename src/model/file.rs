//! A model's file: what it was fitted on, how wrong it was, and its numbers.

use serde::{Deserialize, Serialize};

use super::{Errors, Input, Predictor, Recipe, Row};
use crate::signal::strict_toml::{self, Document};
use crate::signal::{Code, Diagnostics, Error, Result};

/// A workload's rows err together, so an interval is only as good as the workloads are many.
const FEW_WORKLOADS: usize = 10;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Validation {
    /// How the workloads were left out.
    pub method: Option<String>,
    /// The share of a prediction within which 95% of the unseen rows lay.
    pub u95_share: Option<f64>,
    /// That of the reference itself, where it is known.
    pub reference_u95_pct: Option<f64>,
    pub held_out: Option<Errors>,
    /// On unseen intervals of the training workloads.
    pub unseen_rows: Option<Errors>,
    pub in_sample: Errors,
}

/// The model of one workload or kernel.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Part {
    pub name: String,
    pub predictor: Predictor,
}

impl Part {
    pub fn of<'a>(parts: &'a [Self], row: &Row) -> Option<&'a Self> {
        parts.iter().find(|part| part.name == row.part)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub format: u32,
    pub table: String,
    pub simulated: bool,
    pub covers: Option<String>,
    pub chosen: Option<String>,
    /// The column by which it has parts.
    pub per: Option<String>,
    pub workloads: Vec<String>,
    pub mean_power_w: f64,
    pub power_range_w: [f64; 2],
    pub recipe: Recipe,
    pub validation: Validation,
    /// Factors name them by their position, from 0.
    pub inputs: Vec<Input>,
    /// For every row that has no part.
    pub predictor: Predictor,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
    pub end: End,
}

/// The last table. A file that is cut between two terms would otherwise be another model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct End {}

impl Model {
    pub fn parse(document: &Document) -> Result<Self> {
        let refuse = |cause: &str| {
            Error::input(
                format!("{} {cause}", document.name),
                "name a file from `model fit`, as it was written",
            )
        };
        if !document.text.contains("[recipe]") {
            return Err(refuse("is not a model"));
        } else if !document.text.contains("[end]") {
            return Err(refuse("is cut short: it has no line `[end]`"));
        }
        let model: Self = document.parse()?;
        let is_sound = model.predictors().all(|it| it.is_sound(model.inputs.len()))
            && model.validation.u95_share.is_none_or(|it| it >= 0.0);
        is_sound
            .then_some(model)
            .ok_or_else(|| refuse("has terms, trees or weights that do not fit together"))
    }

    pub fn to_text(&self) -> Result<String> {
        strict_toml::to_text("A power model. Inputs are in SI units, and the power in watts.", self)
    }

    pub fn warn_if_few_workloads(&self, diagnostics: &mut Diagnostics) {
        let count = self.workloads.len();
        if self.per.is_none() && (2..FEW_WORKLOADS).contains(&count) {
            diagnostics.add(
                Code::NotValidated,
                format!(
                    "the model's error and interval rest on {count} workloads, and may be much too \
                 small for another"
                ),
            );
        }
    }

    fn predictors(&self) -> impl Iterator<Item = &Predictor> {
        [&self.predictor].into_iter().chain(self.parts.iter().map(|it| &it.predictor))
    }

    /// For each input, whether anything reads it.
    pub fn used(&self) -> Vec<bool> {
        let mut used = vec![false; self.inputs.len()];
        self.predictors().flat_map(Predictor::inputs).for_each(|it| used[it] = true);
        used
    }

    pub fn part_of(&self, row: &Row) -> Option<&Part> {
        Part::of(&self.parts, row)
    }

    pub fn power_w(&self, row: &Row) -> f64 {
        self.part_of(row).map_or(&self.predictor, |it| &it.predictor).power_w(&row.values)
    }
}
