//! The families that are sums of terms: Adhinarayanan's five, Chadha's `vf`, and Suda and Ren's.

use nalgebra::{DMatrix, DVector};

use super::data::{counters, position};
use super::least_squares::{Design, inflation};
use super::term::{Factor, Term};
use super::{Family, Input, Predictor, Recipe, Role, Row};
use crate::analysis::solver::Solution;
use crate::signal::{Control, Error, Result};

const MAX_TERMS: usize = 400;

/// The sizes of a group of threads that `flops` chooses among.
const GROUPS: [u32; 5] = [4, 8, 16, 32, 64];

/// The columns of `flops`: operations a second, and threads in a block.
pub const RATE_COLUMNS: [&str; 2] = ["operations", "flops"];
pub const THREADS_COLUMN: &str = "threads";

/// Akaike's criterion charges this for a term. A step must lower it by more than rounding, or two
/// could alternate.
const AIC_PER_TERM: f64 = 2.0;
const MIN_AIC_GAIN: f64 = 1e-7;

/// A row whose leverage is this near to one fixes a coefficient alone, and leaves no residual to
/// judge it by.
const MIN_LEVERAGE_LEFT: f64 = 1e-9;

fn required(inputs: &[Input], role: Role, column: &str) -> Result<usize> {
    position(inputs, role).ok_or_else(|| {
        Error::input(
            format!("the family `vf` needs the column `{column}`"),
            "name it with its option, or use `auto`, which does without",
        )
    })
}

fn flops_terms(inputs: &[Input], group: u32) -> Result<Vec<Term>> {
    let find = |names: &[&str]| {
        inputs
            .iter()
            .position(|it| names.iter().any(|name| it.name.eq_ignore_ascii_case(name)))
            .ok_or_else(|| {
                Error::input(
                    format!("the family `flops` needs the column `{}`", names[0]),
                    "give `operations [1/s]` and `threads`, as `model table` does for a sweep of \
                     `add`",
                )
            })
    };
    let (rate, threads) = (find(&RATE_COLUMNS)?, find(&[THREADS_COLUMN])?);
    Ok(vec![
        Term::of(inputs, &[(rate, 1.0)]),
        Term::new(
            format!("idle threads in groups of {group}"),
            vec![Factor::Power(rate, 1.0), Factor::IdleThreads(threads, group)],
        ),
    ])
}

/// The terms that the counters give, and those that the family has whatever they are.
pub fn terms(
    family: Family,
    inputs: &[Input],
    counters: &[usize],
) -> Result<(Vec<Term>, Vec<Term>)> {
    let term = |powers: &[(usize, f64)]| Term::of(inputs, powers);
    let mut always =
        Vec::from_iter(position(inputs, Role::Temperature).map(|it| term(&[(it, 1.0)])));
    if family == Family::Vf {
        let (voltage, frequency) = (
            required(inputs, Role::Voltage, "voltage [V]")?,
            required(inputs, Role::Frequency, "frequency [MHz]")?,
        );
        always.splice(0..0, [term(&[(voltage, 2.0), (frequency, 1.0)]), term(&[(voltage, 1.0)])]);
        return Ok((
            counters.iter().map(|&it| term(&[(it, 1.0), (voltage, 2.0)])).collect(),
            always,
        ));
    }
    let mut own: Vec<Term> = counters.iter().map(|&it| term(&[(it, 1.0)])).collect();
    if matches!(family, Family::Qmlr | Family::QmlrI) {
        own.extend(counters.iter().map(|&it| term(&[(it, 2.0)])));
    }
    if matches!(family, Family::MlrI | Family::QmlrI) {
        let pairs = (0..counters.len())
            .flat_map(|one| (one + 1..counters.len()).map(move |other| [one, other]));
        own.extend(pairs.take(MAX_TERMS).map(|pair| term(&pair.map(|it| (counters[it], 1.0)))));
    }
    if own.len() > MAX_TERMS {
        return Err(Error::input(
            format!("{} counters make more than {MAX_TERMS} terms", counters.len()),
            "choose some with `model select` and --counters",
        ));
    }
    Ok((own, always))
}

/// Chadha judges the counters as events per cycle, since every rate grows with the clock.
pub fn counter_inflation(
    family: Family,
    inputs: &[Input],
    counters: &[usize],
    rows: &[&Row],
) -> Vec<Option<f64>> {
    let per_cycle =
        position(inputs, Role::Frequency).filter(|_| family == Family::Vf).map(|it| (it, -1.0));
    inflation(
        counters
            .iter()
            .map(|&it| Term::of(inputs, &Vec::from_iter([(it, 1.0)].into_iter().chain(per_cycle))))
            .collect(),
        rows,
    )
}

#[derive(Debug, Clone, Default)]
pub struct Statistics {
    /// For each of the predictor's terms.
    pub stderrs_hc3: Vec<Option<f64>>,
    pub vifs: Vec<Option<f64>>,
    /// The terms that follow from the others.
    pub collinear: Vec<String>,
    /// The coefficients that were fitted.
    pub fitted: usize,
}

pub struct Linear<'a> {
    recipe: &'a Recipe,
    rows: &'a [&'a Row],
    design: Design,
    /// The terms before this may be chosen among.
    own: usize,
    weights: Vec<f64>,
    gram: DMatrix<f64>,
}

impl<'a> Linear<'a> {
    pub fn new(recipe: &'a Recipe, inputs: &[Input], rows: &'a [&'a Row]) -> Result<Self> {
        let mut counts = vec![0.0; rows.iter().map(|it| it.workload + 1).max().unwrap_or(0)];
        rows.iter().for_each(|row| counts[row.workload] += 1.0);
        let weights = Vec::from_iter(
            rows.iter()
                .map(|row| if recipe.equal_weights { 1.0 / counts[row.workload] } else { 1.0 }),
        );
        let with = |(mut terms, always): (Vec<Term>, Vec<Term>)| {
            let own = terms.len();
            terms.extend(always);
            let design = Design::new(terms, rows, recipe.idle_w);
            Self {
                recipe,
                rows,
                own,
                gram: design.gram(&weights),
                design,
                weights: weights.clone(),
            }
        };
        let linear = if recipe.family == Family::Flops {
            let groups = recipe.group.map_or(GROUPS.to_vec(), |it| vec![it]);
            let all = groups
                .into_iter()
                .map(|group| Ok(with((flops_terms(inputs, group)?, Vec::new()))))
                .collect::<Result<Vec<_>>>()?;
            all.into_iter()
                .min_by(|a, b| a.whole().squares().total_cmp(&b.whole().squares()))
                .expect("there is a group")
        } else {
            with(terms(recipe.family, inputs, &counters(inputs))?)
        };
        let needed = linear.design.terms.len() + 1
            - if recipe.family == Family::Slr { linear.own - 1 } else { 0 };
        if rows.len() <= needed {
            let cause = format!(
                "{} rows are too few for the {needed} terms of `{}`",
                rows.len(),
                recipe.family.name()
            );
            return Err(Error::input(
                cause,
                "measure more, choose fewer counters with --counters, or use a smaller family",
            ));
        }
        Ok(linear)
    }

    fn whole(&self) -> Solution {
        self.solve(&self.gram, self.rows.len())
    }

    fn solve(&self, gram: &DMatrix<f64>, rows: usize) -> Solution {
        let is_single = self.recipe.family == Family::Slr;
        let mut solution = self.design.solve(
            gram,
            0.0,
            (self.own..self.design.terms.len()).chain(0..if is_single { 0 } else { self.own }),
        );
        let best = |solution: &Solution, cost: &dyn Fn(usize, f64) -> f64| {
            let costs = (0..self.own)
                .filter_map(|term| Some((term, cost(term, solution.squares_toggled(term)?))));
            costs.min_by(|a, b| a.1.total_cmp(&b.1))
        };
        if is_single {
            best(&solution, &|_, squares| squares).into_iter().for_each(|it| solution.toggle(it.0));
            return solution;
        }
        // Each step lowers Akaike's criterion, from the full model on, in either direction.
        for _ in 0..if self.recipe.stepwise { 4 * self.own } else { 0 } {
            let change = |term: usize, squares: f64| {
                rows as f64 * (squares / solution.squares()).ln()
                    + if solution.has(term) { -AIC_PER_TERM } else { AIC_PER_TERM }
            };
            let Some((term, _)) = best(&solution, &change).filter(|it| it.1 < -MIN_AIC_GAIN) else {
                break;
            };
            solution.toggle(term);
        }
        solution
    }

    pub fn predictor(&self) -> Predictor {
        Predictor::of(self.design.fitted(&self.whole()))
    }

    /// Each row's prediction by a fit without its workload; NaN where too few rows are left.
    pub fn held_out_w(&self, control: &Control) -> Result<Vec<f64>> {
        let (mut members, mut predictions_w) = (
            std::collections::BTreeMap::<usize, Vec<usize>>::new(),
            vec![f64::NAN; self.rows.len()],
        );
        self.rows
            .iter()
            .enumerate()
            .for_each(|(number, row)| members.entry(row.workload).or_default().push(number));
        let needed = self.whole().count();
        for (done, rows) in
            members.values().enumerate().filter(|it| self.rows.len() - it.1.len() >= needed)
        {
            control.step("validating", done, members.len())?;
            let solution = self.solve(
                &(&self.gram - self.design.gram_of(rows, &self.weights)),
                self.rows.len() - rows.len(),
            );
            rows.iter()
                .zip(&self.design.prediction_w(&solution, rows))
                .for_each(|(&row, &watts)| predictions_w[row] = watts);
        }
        Ok(predictions_w)
    }

    pub fn statistics(&self, inputs: &[Input]) -> Statistics {
        let (solution, size) = (self.whole(), self.design.terms.len());
        let (terms, predictions_w) =
            (self.design.matrix.columns(0, size + 1), self.design.predictions_w(&solution));
        // A row's column is how far its residual moves each coefficient.
        let mut influence = solution.inverse() * terms.transpose();
        let mut is_determined = true;
        for (row, mut column) in influence.column_iter_mut().enumerate() {
            let left = 1.0 - self.weights[row] * column.dot(&terms.row(row).transpose());
            is_determined &= left > MIN_LEVERAGE_LEFT;
            column *= self.weights[row] * (self.rows[row].power_w - predictions_w[row]) / left;
        }
        let influence = self.design.in_units() * influence;
        let stderrs = DVector::from_fn(size + 1, |term, _| influence.row(term).norm());
        let kept = Vec::from_iter((0..size).filter(|&it| solution.has(it)));
        let mut vifs = if self.recipe.family == Family::Vf {
            let own = kept
                .iter()
                .filter(|&&it| it < self.own)
                .filter_map(|&it| self.design.terms[it].inputs().next());
            counter_inflation(Family::Vf, inputs, &Vec::from_iter(own), self.rows)
        } else {
            inflation(kept.iter().map(|&it| self.design.terms[it].clone()).collect(), self.rows)
        };
        vifs.resize(kept.len() + 1, None);
        let is_collinear =
            |&term: &usize| !solution.has(term) && solution.squares_toggled(term).is_none();
        Statistics {
            stderrs_hc3: kept
                .iter()
                .chain([&size])
                .map(|&it| (is_determined && solution.has(it)).then(|| stderrs[it]))
                .collect(),
            vifs,
            collinear: (0..size)
                .filter(is_collinear)
                .map(|it| self.design.terms[it].name.clone())
                .collect(),
            fitted: solution.count(),
        }
    }
}
