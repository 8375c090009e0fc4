//! The family `auto`: physically shaped terms, and trees on what they leave, chosen by how well
//! they predict whole workloads that they did not see.

use super::data::{counters, position};
use super::forest::Forest;
use super::least_squares::Design;
use super::term::{Factor, Term};
use super::train::workload_folds;
use super::{Input, Predictor, Role, Row, Trained};
use crate::analysis::stats::{mean, median, spread};
use crate::signal::{Control, Result};

const FOLDS: usize = 4;
const RIDGES: [f64; 4] = [1e-5, 1e-3, 1e-2, 1e-1];
const CHOOSING_TREES: usize = 12;
const TREES: usize = 40;

/// The choice is made on so many rows, and the fit on so many.
const MAX_CHOOSING_ROWS: usize = 3000;
const MAX_FITTED_ROWS: usize = 20_000;

/// Of more counters, the terms take those that explain most. The trees see all.
const MAX_SHAPED_COUNTERS: usize = 12;
const MAX_KNOTS: usize = 12;

/// Trees must lower the error by this share, since they make a model hard to read.
const TREES_GAIN: f64 = 0.03;

/// Keeps near copies of a counter from both being chosen for the noise between them.
const LEADING_RIDGE: f64 = 1e-3;

/// Keeps the weights of an exact fit finite.
const MIN_USUAL_ERROR: f64 = 1e-9;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Shape {
    Constant,
    /// Each input as it is.
    Plain,
    /// Activity × V², and the clocks' own power.
    Physical,
    /// Also each counter's dependence on the clocks, and a level for each clock.
    Clocked,
    /// Also square roots, for units that cost less as they fill up.
    Saturating,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Loss {
    Squares,
    RelativeSquares,
    RelativeAbsolute,
}

#[derive(Debug, Clone, Copy)]
struct Choice {
    shape: Shape,
    loss: Loss,
    ridge: f64,
    has_trees: bool,
}

/// A level for each value that the clock takes, with straight lines between them.
fn levels(inputs: &[Input], clock: usize, rows: &[&Row]) -> Vec<Term> {
    let mut values = Vec::from_iter(rows.iter().map(|it| it.values[clock]));
    values.sort_by(f64::total_cmp);
    values.dedup();
    let knots = Vec::from_iter(spread(values.len(), MAX_KNOTS).map(|it| values[it]));
    let hat =
        |at: usize| [knots[at.saturating_sub(1)], knots[at], knots[(at + 1).min(knots.len() - 1)]];
    (0..knots.len())
        .map(|at| {
            Term::new(
                format!("{} near {:.0} MHz", inputs[clock].name, knots[at] / 1e6),
                vec![Factor::Hat(clock, hat(at))],
            )
        })
        .collect()
}

fn terms(shape: Shape, inputs: &[Input], counters: &[usize], rows: &[&Row]) -> Vec<Term> {
    let [voltage, clock, memory, temperature] = Role::STATES.map(|it| position(inputs, it.0));
    let mut terms: Vec<Term> = Vec::new();
    // A factor that the table lacks is left out of the product.
    let mut add = |factors: &[(Option<usize>, f64)]| {
        let powers = Vec::from_iter(
            factors.iter().filter(|it| it.1 != 0.0).filter_map(|it| Some((it.0?, it.1))),
        );
        let term = Term::of(inputs, &powers);
        terms.extend((factors[0].0.is_some() && !terms.contains(&term)).then_some(term));
    };
    match shape {
        Shape::Constant => return terms,
        Shape::Plain => {
            counters
                .iter()
                .copied()
                .map(Some)
                .chain([voltage, clock, memory, temperature])
                .for_each(|it| add(&[(it, 1.0)]));
            return terms;
        }
        _ => {}
    }
    for &counter in counters {
        let (own, clocks) = ((Some(counter), 1.0), f64::from(!inputs[counter].is_rate()));
        add(&[own, (clock, clocks), (voltage, 2.0)]);
        if shape != Shape::Physical {
            // With no voltage, its rise with the clock shows as a higher power of the clock.
            add(&[own, (clock, if voltage.is_some() { clocks } else { clocks + 2.0 })]);
            add(&[own]);
            add(&[own, (memory, 1.0)]);
        }
        if shape == Shape::Saturating {
            add(&[(Some(counter), 0.5), (clock, clocks.max(0.5)), (voltage, 2.0)]);
            add(&[(Some(counter), 0.5), (memory, 1.0)]);
        }
    }
    add(&[(clock, 1.0), (voltage, 2.0)]);
    add(&[(voltage.or(clock), if voltage.is_some() { 1.0 } else { 3.0 })]);
    add(&[(memory, 1.0)]);
    [1.0, 2.0].into_iter().for_each(|exponent| add(&[(temperature, exponent), (voltage, 1.0)]));
    terms.extend(
        [clock, memory]
            .into_iter()
            .flatten()
            .filter(|_| shape != Shape::Physical)
            .flat_map(|it| levels(inputs, it, rows)),
    );
    terms
}

/// Rates are taken per cycle, so that one split holds at every clock.
fn features(inputs: &[Input]) -> Vec<Term> {
    let per_cycle = |it: usize| {
        position(inputs, Role::Frequency).filter(|&clock| {
            inputs[it].role == Role::Counter && inputs[it].is_rate() && inputs[clock].range[0] > 0.0
        })
    };
    (0..inputs.len())
        .map(|it| {
            Term::of(
                inputs,
                &Vec::from_iter(
                    [(it, 1.0)].into_iter().chain(per_cycle(it).map(|clock| (clock, -1.0))),
                ),
            )
        })
        .collect()
}

fn leading_counters(inputs: &[Input], rows: &[&Row]) -> Vec<usize> {
    let all = counters(inputs);
    let design = Design::new(terms(Shape::Physical, inputs, &all, rows), rows, None);
    let mut solution = design.solve(
        &design.gram(&Vec::from_iter(rows.iter().map(|it| it.power_w.powi(-2)))),
        LEADING_RIDGE,
        all.len()..design.terms.len(),
    );
    for _ in 0..MAX_SHAPED_COUNTERS {
        let rest = (0..all.len())
            .filter(|&it| !solution.has(it))
            .filter_map(|it| Some((it, solution.squares_toggled(it)?)));
        rest.min_by(|a, b| a.1.total_cmp(&b.1)).into_iter().for_each(|it| solution.toggle(it.0));
    }
    (0..all.len()).filter(|&it| solution.has(it)).map(|it| all[it]).collect()
}

/// The fit of one shape, on the rows that `is_used`, for each ridge. It gives every row's power.
fn fits(
    design: &Design,
    rows: &[&Row],
    is_used: impl Fn(usize) -> bool,
    loss: Loss,
    ridges: &[f64],
) -> Vec<(Vec<Term>, Vec<f64>)> {
    let weights = Vec::from_iter((0..rows.len()).map(|it| {
        f64::from(is_used(it)) * if loss == Loss::Squares { 1.0 } else { rows[it].power_w.powi(-2) }
    }));
    let (gram, all) = (design.gram(&weights), 0..design.terms.len());
    let fit = |&ridge: &f64| {
        let mut solution = design.solve(&gram, ridge, all.clone());
        for _ in 0..if loss == Loss::RelativeAbsolute { 2 } else { 0 } {
            let errors = Vec::from_iter(
                design
                    .predictions_w(&solution)
                    .iter()
                    .zip(rows)
                    .map(|(watts, row)| (watts / row.power_w - 1.0).abs()),
            );
            let usual = median((0..rows.len()).filter(|&it| is_used(it)).map(|it| errors[it]))
                .max(MIN_USUAL_ERROR);
            solution = design.solve(
                &design.gram(&Vec::from_iter(
                    weights.iter().zip(errors).map(|(weight, error)| weight / error.max(usual)),
                )),
                ridge,
                all.clone(),
            );
        }
        (design.fitted(&solution), design.predictions_w(&solution).as_slice().to_vec())
    };
    ridges.iter().map(fit).collect()
}

/// For each shape, the best way to fit it, and that with trees; each with its error.
fn trials(
    inputs: &[Input],
    counters: &[usize],
    rows: &[&Row],
    seed: u64,
    control: &Control,
) -> Result<Vec<(Choice, f64)>> {
    let (folds, count) = workload_folds(rows, FOLDS, 0);
    let error = |predicted_w: &dyn Fn(usize) -> f64| {
        mean(&Vec::from_iter(
            (0..rows.len()).map(|it| (predicted_w(it) / rows[it].power_w - 1.0).abs()),
        ))
    };
    let mut trials = Vec::new();
    for shape in [Shape::Constant, Shape::Plain, Shape::Physical, Shape::Clocked, Shape::Saturating]
    {
        control.proceed("choosing a model")?;
        let design = Design::new(terms(shape, inputs, counters, rows), rows, None);
        let attempt = |loss: Loss, ridges: &[f64]| {
            let by_fold = Vec::from_iter(
                (0..count).map(|fold| fits(&design, rows, |it| folds[it] != fold, loss, ridges)),
            );
            Vec::from_iter(ridges.iter().enumerate().map(|(number, &ridge)| {
                let powers_w = Vec::from_iter(by_fold.iter().map(|it| it[number].1.clone()));
                (
                    Choice { shape, loss, ridge, has_trees: false },
                    error(&|row| powers_w[folds[row]][row]),
                    powers_w,
                )
            }))
        };
        let best = |all: Vec<(Choice, f64, Vec<Vec<f64>>)>| {
            all.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).expect("there is a ridge")
        };
        let squares = best(
            [attempt(Loss::RelativeSquares, &RIDGES), attempt(Loss::Squares, &RIDGES)].concat(),
        );
        let (choice, own_error, base_w) =
            best([attempt(Loss::RelativeAbsolute, &[squares.0.ridge]), vec![squares]].concat());
        let forest = |fold: usize| {
            let (used, used_w): (Vec<&Row>, Vec<f64>) = (0..rows.len())
                .filter(|&it| folds[it] != fold)
                .map(|it| (rows[it], base_w[fold][it]))
                .unzip();
            Forest::grow(features(inputs), &used, &used_w, CHOOSING_TREES, seed)
        };
        let forests = Vec::from_iter((0..count).map(forest));
        let with_trees = error(&|row| {
            forests[folds[row]].corrected_w(base_w[folds[row]][row], &rows[row].values)
        });
        trials.extend([
            (choice, own_error),
            (Choice { has_trees: true, ..choice }, with_trees * (1.0 + TREES_GAIN)),
        ]);
    }
    Ok(trials)
}

impl Choice {
    fn words(self) -> String {
        let shape = match self.shape {
            Shape::Constant => {
                return if self.has_trees { "trees alone" } else { "a constant" }.to_owned();
            }
            Shape::Plain => "each column as it is",
            Shape::Physical => "activity × V² and the clocks",
            Shape::Clocked => "activity by each clock, and a level for each clock",
            Shape::Saturating => {
                "activity and its square root by each clock, and a level for each clock"
            }
        };
        let loss =
            ["squared watts", "squared relative errors", "relative errors"][self.loss as usize];
        format!(
            "{shape}; least {loss}; ridge {}{}",
            self.ridge,
            if self.has_trees { "; trees on what is left" } else { "" }
        )
    }
}

pub fn train(inputs: &[Input], rows: &[&Row], seed: u64, control: &Control) -> Result<Trained> {
    let some = |most: usize| Vec::from_iter(spread(rows.len(), most).map(|it| rows[it]));
    let (few, rows) = (some(MAX_CHOOSING_ROWS), some(MAX_FITTED_ROWS));
    let all = counters(inputs);
    let counters =
        if all.len() > MAX_SHAPED_COUNTERS { leading_counters(inputs, &few) } else { all };
    let trials = trials(inputs, &counters, &few, seed, control)?;
    let choice = trials.iter().min_by(|a, b| a.1.total_cmp(&b.1)).expect("there is a shape").0;
    let design = Design::new(terms(choice.shape, inputs, &counters, &rows), &rows, None);
    let (terms, base_w) = fits(&design, &rows, |_| true, choice.loss, &[choice.ridge]).remove(0);
    let mut forest =
        choice.has_trees.then(|| Forest::grow(features(inputs), &rows, &base_w, TREES, seed));
    forest.iter_mut().for_each(Forest::round);
    Ok(Trained {
        predictor: Predictor { terms, network: None, forest },
        chosen: Some(choice.words()),
    })
}
