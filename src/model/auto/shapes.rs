//! The sets of terms that `auto` tries, from a constant to a law of the clocks.

use crate::analysis::stats::spread;
use crate::model::data::{counters, position};
use crate::model::least_squares::Design;
use crate::model::term::{Factor, Term};
use crate::model::{Input, Role, Row};

/// Of more counters, the terms take those that explain most. The trees see all.
const MAX_SHAPED_COUNTERS: usize = 12;
const MAX_KNOTS: usize = 12;

/// Keeps near copies of a counter from both being chosen for the noise between them.
const LEADING_RIDGE: f64 = 1e-3;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    Constant,
    /// Each input as it is.
    Plain,
    /// Also the counters' square roots, for units that cost less as they fill up.
    Roots,
    /// Activity × V², and the clocks' own power.
    Physical,
    /// Also each counter's dependence on the clocks, and a level for each clock.
    Clocked,
    /// Also square roots.
    Saturating,
}

impl Shape {
    pub const ALL: [Self; 6] =
        [Self::Constant, Self::Plain, Self::Roots, Self::Physical, Self::Clocked, Self::Saturating];

    pub fn words(self) -> &'static str {
        match self {
            Self::Constant => "a constant",
            Self::Plain => "each column as it is",
            Self::Roots => "each column, and the counters' square roots",
            Self::Physical => "activity × V² and the clocks",
            Self::Clocked => "activity by each clock, and a level for each clock",
            Self::Saturating => {
                "activity and its square root by each clock, and a level for each clock"
            }
        }
    }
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

pub fn terms(shape: Shape, inputs: &[Input], counters: &[usize], rows: &[&Row]) -> Vec<Term> {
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
        Shape::Plain | Shape::Roots => {
            counters
                .iter()
                .copied()
                .map(Some)
                .chain([voltage, clock, memory, temperature])
                .for_each(|it| add(&[(it, 1.0)]));
            let roots = counters.iter().filter(|_| shape == Shape::Roots);
            roots.for_each(|&counter| add(&[(Some(counter), 0.5)]));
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
pub fn features(inputs: &[Input]) -> Vec<Term> {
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

pub fn leading_counters(inputs: &[Input], rows: &[&Row]) -> Vec<usize> {
    let all = counters(inputs);
    if all.len() <= MAX_SHAPED_COUNTERS {
        return all;
    }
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

/// For each term, the first that differs from it only in having another utilisation. Fully used
/// units draw like powers, whereas events of two kinds may cost anything.
pub fn peers(terms: &[Term], inputs: &[Input]) -> Vec<usize> {
    let form = |term: &Term| match term.factors.split_first()? {
        (&Factor::Power(input, exponent), rest) if inputs[input].is_utilisation() => {
            Some((&inputs[input].unit, exponent, rest.to_vec()))
        }
        _ => None,
    };
    let forms = Vec::from_iter(terms.iter().map(form));
    let first = |own: usize| forms.iter().position(|it| it.is_some() && *it == forms[own]);
    (0..terms.len()).map(|own| first(own).unwrap_or(own)).collect()
}
