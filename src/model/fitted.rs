//! A whole model of a table: its general fit, its parts, and its errors on what it did not see.

use std::collections::BTreeMap;

use super::{
    Data, Errors, Family, Model, Part, Recipe, Role, Row, Scored, Validation, held_out,
    predict_folds, reference_u95_pct, scored, train,
};
use crate::analysis::stats::{mean, quantile};
use crate::signal::strict_toml::FORMAT;
use crate::signal::{Control, Error, ErrorKind, Result, Summary};

/// A workload's own rows are tested in this many intervals.
const INTERVALS: usize = 5;

/// Fewer unseen rows than this do not show where 95% of them lie.
const MIN_ROWS_FOR_INTERVAL: usize = 19;

pub struct Fitted<'a> {
    pub model: Model,
    /// Each row by a fit without its workload.
    pub held_out: Vec<Scored<'a>>,
    /// For a model of single workloads or kernels, each row by a fit without its interval.
    pub unseen: Vec<Scored<'a>>,
}

/// Those that have rows enough for a model of their own.
fn parts(recipe: &Recipe, data: &Data, rows: &[&Row], control: &Control) -> Result<Vec<Part>> {
    let (mut members, mut parts) = (BTreeMap::<&str, Vec<&Row>>::new(), Vec::new());
    rows.iter().for_each(|row| members.entry(&row.part).or_default().push(row));
    for (name, rows) in members {
        match train(recipe, &data.inputs, &rows, control) {
            Ok(trained) => parts.push(Part { name: name.to_owned(), predictor: trained.predictor }),
            Err(error) if error.kind == ErrorKind::Input => {}
            Err(error) => return Err(error),
        }
    }
    Ok(parts)
}

fn part_w(parts: &[Part], row: &Row) -> Option<f64> {
    Part::of(parts, row).map(|part| part.predictor.power_w(&row.values))
}

/// Each row's power from a fit without its own fifth of its workload or part.
fn unseen_rows_w(recipe: &Recipe, data: &Data, control: &Control) -> Result<Vec<f64>> {
    let (rows, mut totals) = (data.all(), BTreeMap::<&str, (usize, usize)>::new());
    rows.iter().for_each(|row| totals.entry(&row.part).or_default().1 += 1);
    let fold = |row: &&Row| {
        let (seen, all) = totals.get_mut(row.part.as_str()).expect("it was counted");
        *seen += 1;
        (*seen - 1) * INTERVALS / *all
    };
    predict_folds(&rows, &Vec::from_iter(rows.iter().map(fold)), |rows| {
        let parts = parts(recipe, data, rows, control)?;
        Ok(move |row: &Row| part_w(&parts, row).unwrap_or(f64::NAN))
    })
}

/// The quantile that holds 95% of new rows like these (split conformal prediction).
fn u95_share(scored: &[Scored<'_>]) -> Option<f64> {
    let shares = scored.iter().map(|(row, watts)| (row.power_w / watts - 1.0).abs());
    let shares = Vec::from_iter(shares.filter(|share| share.is_finite()));
    let count = shares.len() as f64;
    (shares.len() >= MIN_ROWS_FOR_INTERVAL)
        .then(|| quantile(shares, (((0.95 * (count + 1.0)).ceil() - 0.5) / (count - 1.0)).min(1.0)))
}

impl<'a> Fitted<'a> {
    /// `per` is the column by which the rows have parts.
    pub fn new(
        recipe: &Recipe,
        data: &'a Data,
        per: Option<&str>,
        control: &Control,
    ) -> Result<Self> {
        let (rows, inputs) = (data.all(), &data.inputs);
        let trained = train(recipe, inputs, &rows, control)?;
        let (held_out_w, method) = held_out(recipe, inputs, &rows, control)?.unzip();
        let held_out = scored(&data.rows, held_out_w.unwrap_or_default());
        let is_specific = per.is_some() || data.workloads.len() == 1;
        let unseen_w = is_specific.then(|| unseen_rows_w(recipe, data, control)).transpose()?;
        let unseen = scored(&data.rows, unseen_w.unwrap_or_default());
        let parts = per.map(|_| parts(recipe, data, &rows, control)).transpose()?;
        let parts = parts.unwrap_or_default();
        let fitted_w =
            |row| part_w(&parts, row).unwrap_or_else(|| trained.predictor.power_w(&row.values));
        let in_sample = Errors::of(data.rows.iter().map(|row| (row, fitted_w(row))));
        let validation = Validation {
            u95_share: u95_share(if is_specific { &unseen } else { &held_out }),
            reference_u95_pct: reference_u95_pct(&data.rows),
            held_out: Errors::of(held_out.iter().copied()),
            unseen_rows: Errors::of(unseen.iter().copied()),
            in_sample: in_sample.ok_or_else(|| {
                Error::input(
                    "the model's terms are not numbers on this table",
                    "look for zeros in `threads` or the clocks, and for huge values",
                )
            })?,
            method,
        };
        let powers_w = Vec::from_iter(rows.iter().map(|row| row.power_w));
        let Summary { min, max, .. } = Summary::of(powers_w.iter().copied());
        let conditions = data.dropped.iter().filter(|input| input.is_condition());
        let model = Model {
            format: FORMAT,
            table: data.name.clone(),
            simulated: data.simulated,
            covers: data.covers.clone(),
            chosen: trained.chosen,
            per: per.map(str::to_owned),
            workloads: data.workloads.clone(),
            mean_power_w: mean(&powers_w),
            power_range_w: [min, max],
            recipe: recipe.clone(),
            validation,
            inputs: inputs.iter().chain(conditions).cloned().collect(),
            predictor: trained.predictor,
            parts,
            end: Default::default(),
        };
        Ok(Self { model, held_out, unseen })
    }
}

/// The held-out error of the mean of the other workloads.
pub fn mape_of_constant_pct(data: &Data) -> Option<f64> {
    let mut sums = vec![(0.0, 0.0); data.workloads.len()];
    for row in &data.rows {
        let (own_w, own_rows) = &mut sums[row.workload];
        (*own_w, *own_rows) = (*own_w + row.power_w, *own_rows + 1.0);
    }
    let total_w: f64 = sums.iter().map(|sum| sum.0).sum();
    let others_w = |row: &Row| {
        let (own_w, own_rows) = sums[row.workload];
        (total_w - own_w) / (data.rows.len() as f64 - own_rows)
    };
    Errors::of(data.rows.iter().map(|row| (row, others_w(row)))).map(|errors| errors.mape_pct)
}

/// That of `mlr`, where the table allows it.
pub fn mape_of_mlr_pct(data: &Data, control: &Control) -> Option<f64> {
    let mut data = data.clone();
    data.keep_inputs(|_, input| input.role == Role::Counter);
    let (powers_w, _) =
        held_out(&Recipe::new(Family::Mlr), &data.inputs, &data.all(), control).ok()??;
    Errors::of(scored(&data.rows, powers_w)).map(|errors| errors.mape_pct)
}
