//! Fits any family, and predicts each row from a fit that did not see its workload.

use std::collections::BTreeMap;

use clap::ValueEnum;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

use super::linear::{RATE_COLUMNS, THREADS_COLUMN};
use super::network::{HIDDEN_NODES, Network};
use super::{Input, Linear, Predictor, Role, Row, auto};
use crate::signal::{Control, Error, ErrorKind, Result};

/// Of the families that are slow to fit.
const FOLDS: usize = 5;

/// A network leaves out one workload at a time in a table of up to this many rows.
const MAX_ROWS_FOR_ONE_OUT: usize = 100;

/// Each of `auto`'s folds needs a row.
const MIN_ROWS: usize = 4;

/// A kind of power model.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Family {
    /// The best single counter
    Slr,
    /// Every counter
    Mlr,
    /// And each pair's product
    MlrI,
    /// Every counter and its square
    Qmlr,
    /// And each pair's product
    QmlrI,
    /// Each counter × V², then V²f, V and a constant
    Vf,
    /// A network with one layer of tanh nodes
    Bp,
    /// Base power, joules per operation, and the cost of idle threads
    Flops,
    /// Whatever predicts unseen workloads best
    #[default]
    Auto,
}

impl Family {
    /// As `--family` spells it.
    pub fn name(self) -> String {
        self.to_possible_value().map(|it| it.get_name().to_owned()).unwrap_or_default()
    }

    pub(crate) fn is_linear(self) -> bool {
        !matches!(self, Self::Bp | Self::Auto)
    }
}

/// How a model is fitted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct Recipe {
    /// Its kind.
    pub family: Family,
    /// Whether a sum of terms has one for the temperature. `auto` and `bp` take it where it is.
    pub temperature: bool,
    /// The power at active idle, at which the constant is then fixed.
    pub idle_w: Option<f64>,
    /// Whether each workload counts alike, however many rows it has.
    pub equal_weights: bool,
    /// Whether terms are dropped and added by Akaike's criterion.
    pub stepwise: bool,
    /// The nodes of `bp`, from 3 to 13; by default chosen.
    pub hidden: Option<usize>,
    /// The threads that draw power together, for `flops`; by default the best fit from 4 to 64.
    pub group: Option<u32>,
    /// Of networks and trees. Any but 0 also deals the workloads into other folds.
    pub seed: u64,
}

impl Recipe {
    /// This family with its defaults.
    pub fn new(family: Family) -> Self {
        Self { family, ..Self::default() }
    }

    /// Refuses an option that the family would ignore.
    pub(crate) fn check(&self) -> Result<()> {
        let (family, is_sum) = (self.family, self.family.is_linear());
        let options = [
            ("--idle", self.idle_w.is_some(), is_sum),
            ("--equal-weights", self.equal_weights, is_sum),
            ("--stepwise", self.stepwise, is_sum && family != Family::Slr),
            ("--temperature", self.temperature, family != Family::Flops),
            ("--hidden", self.hidden.is_some(), family == Family::Bp),
            ("--group", self.group.is_some(), family == Family::Flops),
        ];
        if let Some((option, ..)) = options.iter().find(|it| it.1 && !it.2) {
            return Err(Error::input(
                format!("the family `{}` has no {option}", family.name()),
                "leave it out",
            ));
        } else if self.hidden.is_some_and(|it| !HIDDEN_NODES.contains(&it))
            || self.group == Some(0)
            || self.idle_w.is_some_and(|it| !it.is_finite())
        {
            return Err(Error::input(
                "--hidden, --group or --idle is out of range",
                "give 3 to 13 nodes, a group of 1 or more, and a number of watts",
            ));
        }
        Ok(())
    }

    /// Whether it cannot do without this input.
    pub(crate) fn needs(&self, input: &Input) -> bool {
        match (self.family, input.role) {
            (Family::Flops, _) => RATE_COLUMNS
                .iter()
                .chain([&THREADS_COLUMN])
                .any(|it| input.name.eq_ignore_ascii_case(it)),
            (Family::Vf, Role::Voltage | Role::Frequency) => true,
            _ => false,
        }
    }

    pub(crate) fn takes(&self, input: &Input) -> bool {
        let is_usual = input.role == Role::Counter
            || (input.role == Role::Temperature && self.temperature)
            || !self.family.is_linear();
        self.needs(input) || (is_usual && self.family != Family::Flops)
    }
}

#[derive(Debug, Clone)]
pub struct Trained {
    pub predictor: Predictor,
    /// What was chosen by the data.
    pub chosen: Option<String>,
}

pub fn train(
    recipe: &Recipe,
    inputs: &[Input],
    rows: &[&Row],
    control: &Control,
) -> Result<Trained> {
    if rows.len() < MIN_ROWS {
        return Err(Error::input(
            format!("{} rows are too few for a model", rows.len()),
            "measure more",
        ));
    }
    Ok(match recipe.family {
        Family::Auto => auto::train(inputs, rows, recipe.seed, control)?,
        Family::Bp => {
            let network = Network::train(rows, recipe.hidden, recipe.seed, control)?;
            Trained {
                chosen: Some(format!("{} hidden nodes", network.nodes())),
                predictor: Predictor { network: Some(network), ..Predictor::default() },
            }
        }
        _ => Trained { predictor: Linear::new(recipe, inputs, rows)?.predictor(), chosen: None },
    })
}

pub fn shuffled(count: usize, seed: u64) -> Vec<usize> {
    let mut order = Vec::from_iter(0..count);
    order.shuffle(&mut Pcg64Mcg::seed_from_u64(seed));
    order
}

/// Each row's fold, and how many there are. Workloads are dealt in turn; a single one is cut into
/// intervals.
pub(super) fn workload_folds(rows: &[&Row], most: usize, seed: u64) -> (Vec<usize>, usize) {
    let mut turns: BTreeMap<usize, usize> = rows.iter().map(|it| (it.workload, 0)).collect();
    if turns.len() == 1 {
        return (
            (0..rows.len()).map(|it| it * most.min(rows.len()) / rows.len()).collect(),
            most.min(rows.len()),
        );
    }
    let (count, order) = (
        most.min(turns.len()),
        if seed == 0 { Vec::from_iter(0..turns.len()) } else { shuffled(turns.len(), seed) },
    );
    turns.values_mut().zip(order).for_each(|(fold, turn)| *fold = turn % count);
    (rows.iter().map(|it| turns[&it.workload]).collect(), count)
}

/// Each row's power from `fit` on the other folds, two at a time. It is NaN where they are too few.
pub fn predict_folds<P: Fn(&Row) -> f64>(
    rows: &[&Row],
    folds: &[usize],
    fit: impl Fn(&[&Row]) -> Result<P> + Sync,
) -> Result<Vec<f64>> {
    let count = folds.iter().max().map_or(0, |it| it + 1);
    let share = |first: usize| {
        let mut predicted = Vec::new();
        for fold in (first..count).step_by(2) {
            let (tested, others): (Vec<usize>, Vec<usize>) =
                (0..rows.len()).partition(|&it| folds[it] == fold);
            match fit(&Vec::from_iter(others.iter().map(|&it| rows[it]))) {
                Ok(predict) => {
                    predicted.extend(tested.into_iter().map(|it| (it, predict(rows[it]))))
                }
                Err(error) if error.kind == ErrorKind::Input => {}
                Err(error) => return Err(error),
            }
        }
        Ok(predicted)
    };
    let (even, odd) = std::thread::scope(|scope| {
        let odd = scope.spawn(|| share(1));
        (share(0), odd.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let mut powers_w = vec![f64::NAN; rows.len()];
    even?.into_iter().chain(odd?).for_each(|(row, watts)| powers_w[row] = watts);
    Ok(powers_w)
}

/// Each row's power from a fit, with all its choices, that never saw its workload; and how the
/// workloads were left out. `None` if there is only one.
pub fn held_out(
    recipe: &Recipe,
    inputs: &[Input],
    rows: &[&Row],
    control: &Control,
) -> Result<Option<(Vec<f64>, String)>> {
    const ONE_OUT: &str = "leaving out one workload at a time";
    if rows.iter().all(|it| it.workload == rows[0].workload) {
        return Ok(None);
    } else if recipe.family.is_linear() {
        return Ok(Some((
            Linear::new(recipe, inputs, rows)?.held_out_w(control)?,
            ONE_OUT.to_owned(),
        )));
    }
    let is_one_out = recipe.family == Family::Bp && rows.len() <= MAX_ROWS_FOR_ONE_OUT;
    let (folds, count) =
        workload_folds(rows, if is_one_out { usize::MAX } else { FOLDS }, recipe.seed);
    let fit = |rows: &[&Row]| {
        train(recipe, inputs, rows, control)
            .map(|it| move |row: &Row| it.predictor.power_w(&row.values))
    };
    Ok(Some((
        predict_folds(rows, &folds, fit)?,
        if is_one_out { ONE_OUT.to_owned() } else { format!("{count} folds of whole workloads") },
    )))
}
