use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use crate::analysis::stats::known;
use crate::formats::{Cell, to_csv};
use crate::model::tables::data::ModelData;
use crate::model::{Data, Model, Row};
use crate::signal::strict_toml::Document;
use crate::signal::{Code, Control, Diagnostics, Result};
use crate::store::Inputs;

/// Of an input's training range, on each side.
const RANGE_MARGIN: f64 = 0.02;

/// A model's power for each row of a table.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Predictions {
    /// The model's mean error on workloads that it had not seen.
    pub mape_held_out_pct: Option<f64>,
    /// Whether the model or the table is simulated.
    pub simulated: bool,
    /// What its power is of, where its table said.
    pub covers: Option<String>,
    /// Each row's workload.
    pub workloads: Vec<String>,
    /// `None` where a row lacks an input.
    pub power_w: Vec<Option<f64>>,
    /// The half-width that held 95% of the model's unseen rows, with its reference's own. It is
    /// `None` outside the training range.
    pub u95_w: Vec<Option<f64>>,
    /// Each row's inputs that lie outside that range.
    pub outside: Vec<Vec<String>>,
    /// Reasons for caution.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
    #[serde(skip)]
    inputs: Inputs,
}

impl Predictions {
    /// Writes a row for each. An existing file is an error unless `force` is set.
    pub fn write_csv(&self, path: impl AsRef<Path>, force: bool) -> Result<()> {
        let row = |row: usize| {
            let cells = [
                Cell::Text(self.workloads[row].clone()),
                Cell::Number(self.power_w[row]),
                Cell::Number(self.u95_w[row]),
                Cell::Text(self.outside[row].join(" ")),
                Cell::Text(self.simulated.to_string()),
            ];
            ["workload", "predicted [W]", "u95 [W]", "outside", "simulated"]
                .map(str::to_owned)
                .into_iter()
                .zip(cells)
                .collect()
        };
        self.inputs.write_output(
            path.as_ref(),
            to_csv((0..self.power_w.len()).map(row)).as_bytes(),
            force,
        )
    }

    pub(crate) fn of(model: &Model, data: &Data, mut diagnostics: Diagnostics) -> Self {
        let (used, mut counts) = (model.used(), BTreeMap::new());
        let (mut power_w, mut u95_w, mut outside) = (Vec::new(), Vec::new(), Vec::new());
        for row in &data.rows {
            let mut names = Vec::new();
            for (number, input) in model.inputs.iter().enumerate() {
                let ([low, high], value) = (input.range, row.values[number]);
                if !used[number] && (value.is_nan() || !input.is_condition()) {
                    continue;
                }
                let least_share = if used[number] { 1e-6 } else { RANGE_MARGIN };
                let margin = (RANGE_MARGIN * (high - low)).max(least_share * high.abs());
                if !(low - margin..=high + margin).contains(&value) {
                    counts.entry((number, value.is_nan())).or_insert((0, row.line)).0 += 1;
                    names.extend((!value.is_nan()).then(|| input.name.clone()));
                }
            }
            let watts = known(model.power_w(row)).filter(|_| {
                used.iter().zip(&row.values).all(|(is_used, it)| !is_used || !it.is_nan())
            });
            let share = share_for(model, row).filter(|_| names.is_empty());
            u95_w.push(watts.zip(share).map(|(watts, share)| {
                watts.abs() * share.hypot(model.validation.reference_u95_pct.unwrap_or(0.0) / 100.0)
            }));
            power_w.push(watts);
            outside.push(names);
        }
        for ((number, is_missing), (count, line)) in counts {
            let (name, [low, high]) = (&model.inputs[number].name, model.inputs[number].range);
            let what = if is_missing {
                format!("lack `{name}`, and have no power")
            } else {
                format!(
                    "have `{name}` outside its training range of {low:.3e} to {high:.3e}, and no \
                     interval"
                )
            };
            diagnostics.add(
                Code::Extrapolated,
                format!("{count} row(s) {what}; the first is on line {line}"),
            );
        }
        let implausible = power_w
            .iter()
            .flatten()
            .filter(|&&it| it < model.power_range_w[0] / 2.0 || it > 2.0 * model.power_range_w[1])
            .count();
        if implausible > 0 {
            diagnostics.add(
                Code::Extrapolated,
                format!(
                    "{implausible} prediction(s) are under half or over twice any power that the \
                 model has seen"
                ),
            );
        }
        if data.rows.iter().any(|row| share_for(model, row).is_none()) {
            diagnostics.add(
                Code::NotValidated,
                "the model was not validated on rows like some of these, which therefore have no \
                 interval",
            );
        }
        model.warn_if_few_workloads(&mut diagnostics);
        if model.simulated {
            diagnostics.add(Code::Simulated, "the model was fitted on simulated data");
        }
        Self {
            mape_held_out_pct: model.validation.held_out.map(|it| it.mape_pct),
            simulated: model.simulated || data.simulated,
            covers: model.covers.clone(),
            workloads: data.rows.iter().map(|it| data.workloads[it.workload].clone()).collect(),
            power_w,
            u95_w,
            outside,
            warnings: diagnostics.warnings(),
            diagnostics,
            inputs: Inputs::default(),
        }
    }
}

/// The interval of a model with parts is that of its parts, and says nothing of another program.
fn share_for(model: &Model, row: &Row) -> Option<f64> {
    model.validation.u95_share.filter(|_| model.per.is_none() || model.part_of(row).is_some())
}

pub(crate) fn read_with(
    path: &Path,
    table: &ModelData,
    needs_power: bool,
    diagnostics: &mut Diagnostics,
    control: &Control,
) -> Result<(Model, Data)> {
    let model = Model::parse(&Document::read(path)?)?;
    let opened = table.open(
        &Vec::from_iter(model.inputs.iter().map(|it| it.name.as_str())),
        diagnostics,
        control,
    )?;
    if needs_power {
        opened.require_power()?;
    }
    let data = opened.data_for(&model, diagnostics)?;
    if let [only] = &model.workloads[..]
        && data.workloads.iter().any(|it| it != only)
    {
        diagnostics.add(
            Code::Extrapolated,
            format!(
                "the model is of `{only}` alone, and neither it nor its interval holds for another \
             program"
            ),
        );
    }
    Ok((model, data))
}

/// Gives a model's power for each row of a table, which needs no power of its own.
pub fn model_predict(
    model: impl AsRef<Path>,
    table: &ModelData,
    control: &Control,
) -> Result<Predictions> {
    let mut diagnostics = Diagnostics::default();
    let inputs = Inputs::of([model.as_ref(), &table.source]);
    let (model, data) = read_with(model.as_ref(), table, false, &mut diagnostics, control)?;
    Ok(Predictions { inputs, ..Predictions::of(&model, &data, diagnostics) })
}
