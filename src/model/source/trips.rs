//! Gives each loop its trip count, and so each instruction the number of times it runs.

use std::collections::HashMap;

use serde::Serialize;

use super::counters::{Count, Counters};
use super::loops::Flow;
use super::ptx::Function;
use crate::signal::{Code, Diagnostics, Error, Result};

const ASSUMED_ITERATIONS: u64 = 100;

/// A loop of the kernel, or of a function that it calls.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SourceLoop {
    /// The label at its head.
    pub label: String,
    /// That label's line in the PTX.
    pub line: usize,
    /// How often the body in the PTX runs each time the loop is entered.
    pub trips: u64,
    /// Where the count came from.
    pub origin: TripOrigin,
    /// The factor by which a given or assumed count was divided for unrolling; otherwise 1.
    pub unrolled: u64,
    /// The unrolled loop whose leftover iterations it runs; it then takes no count of its own.
    pub remainder_of: Option<String>,
}

/// Where a trip count came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TripOrigin {
    /// The PTX shows it.
    Ptx,
    /// The user gave it.
    Given,
    /// Nothing showed it.
    Assumed,
}

impl std::fmt::Display for TripOrigin {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(match self {
            Self::Ptx => "PTX",
            Self::Given => "given",
            Self::Assumed => "assumed",
        })
    }
}

/// Hands out the user's counts, to functions in the order of the text.
pub struct Trips<'g> {
    given: &'g [u64],
    /// The loops that needed a count.
    open: Vec<String>,
    /// Those that follow another of them, as the remainder of an unrolling with no mask does.
    followers: Vec<String>,
    loops: Vec<SourceLoop>,
}

impl<'g> Trips<'g> {
    pub fn new(given: &'g [u64]) -> Self {
        Self { given, open: Vec::new(), followers: Vec::new(), loops: Vec::new() }
    }

    /// How often each instruction runs in one call of the function.
    pub fn executions(&mut self, function: &Function) -> Result<Vec<f64>> {
        let flow = Flow::of(function)?;
        let counters = Counters::new(function, &flow);
        let mut counts: Vec<Count> = (0..flow.loops.len()).map(|it| counters.count(it)).collect();
        let mut in_text: Vec<usize> = (0..counts.len()).collect();
        in_text.sort_by_key(|&index| flow.loops[index].header);
        let main_of = pair_remainders(&flow, &in_text, &mut counts);

        let head = |index: usize| {
            let header = flow.loops[index].header;
            let label = function.labels.get(&header);
            label
                .map_or(("(no label)", function.instructions[header].line), |it| (it.text, it.line))
        };
        let mut previous = HashMap::new();
        for &index in &in_text {
            let before = previous.insert(flow.loops[index].parent, index);
            if before.is_some_and(|it| {
                matches!((counts[it], counts[index]), (Count::Unknown, Count::Unknown))
            }) {
                self.followers.push(head(index).0.to_owned());
            }
        }
        let mut iterations = vec![ASSUMED_ITERATIONS; counts.len()];
        for &index in &in_text {
            if matches!(counts[index], Count::Unknown | Count::Unrolled(_)) {
                let given = self.given.get(self.open.len()).or(self.given.first());
                iterations[index] = given.copied().unwrap_or(ASSUMED_ITERATIONS);
                self.open.push(format!("{} (line {})", head(index).0, head(index).1));
            }
        }

        let mut executions = vec![0.0; function.instructions.len()];
        flow.order.iter().for_each(|&node| executions[node] = 1.0);
        let unseen = if self.given.is_empty() { TripOrigin::Assumed } else { TripOrigin::Given };
        for &index in &in_text {
            let (members, main) = (&flow.loops[index].members, main_of.get(&index).copied());
            let own = iterations[main.unwrap_or(index)];
            let (passes, exit, origin, unrolled) = match counts[index] {
                Count::Constant { passes, exit } => (passes, Some(exit), TripOrigin::Ptx, 1),
                Count::Unrolled(factor) => (own / factor, None, unseen, factor),
                Count::Remainder(divisor) => (own % divisor, None, unseen, 1),
                Count::Wait => (1, None, TripOrigin::Assumed, 1),
                Count::Unknown => (own, None, unseen, 1),
            };
            // What follows the test is skipped in the last pass.
            let test = members.iter().position(|&node| Some(node) == exit);
            let (before, after) = members.split_at(test.map_or(members.len(), |at| at + 1));
            before.iter().for_each(|&node| executions[node] *= passes as f64);
            after.iter().for_each(|&node| executions[node] *= (passes - 1) as f64);
            let works_after = after.iter().any(|&node| function.instructions[node].opcode != "bra");
            self.loops.push(SourceLoop {
                label: head(index).0.to_owned(),
                line: head(index).1,
                trips: passes - u64::from(works_after),
                origin,
                unrolled,
                remainder_of: main.map(|main| head(main).0.to_owned()),
            });
        }
        Ok(executions)
    }

    pub fn finish(self, diagnostics: &mut Diagnostics) -> Result<Vec<SourceLoop>> {
        let names = self.open.join(", ");
        match (self.given.len(), self.open.len()) {
            (0, 0) | (1, 1..) => {}
            (0, _) => diagnostics.add(
                Code::FeaturesAssumed,
                format!(
                    "the PTX does not show the trip count of {names}, so {ASSUMED_ITERATIONS} is \
                 assumed; give the iterations per thread with --loops"
                ),
            ),
            (_, 0) => diagnostics
                .add(Code::FeaturesAssumed, "--loops is unused: no loop lacks a trip count"),
            (given, open) if given == open => {}
            (given, open) => {
                return Err(Error::input(
                    format!("--loops gives {given} counts, and {open} loop(s) need one"),
                    format!("give one for all, or one for each of: {names}"),
                ));
            }
        }
        if self.given.len() < 2 && !self.followers.is_empty() {
            diagnostics.add(Code::FeaturesAssumed, format!(
                "{} may be the remainder of an unrolled loop, and both were counted in full; give \
                 --loops the passes of each of: {names}",
                self.followers.join(", ")
            ));
        }
        Ok(self.loops)
    }
}

/// A remainder follows its unrolled loop, or precedes it when the stride is not constant.
fn pair_remainders(flow: &Flow, in_text: &[usize], counts: &mut [Count]) -> HashMap<usize, usize> {
    let (mut main_of, mut previous) = (HashMap::new(), HashMap::new());
    let mut paired = vec![false; counts.len()];
    for &index in in_text {
        let Some(before) = previous.insert(flow.loops[index].parent, index) else { continue };
        match (counts[before], counts[index]) {
            _ if paired[before] => continue,
            (Count::Unrolled(factor), Count::Remainder(divisor)) if divisor <= factor => {
                main_of.insert(index, before);
            }
            (Count::Remainder(divisor), Count::Unknown) => {
                counts[index] = Count::Unrolled(divisor);
                main_of.insert(before, index);
            }
            _ => continue,
        }
        paired[index] = true;
    }
    for (index, count) in counts.iter_mut().enumerate() {
        if matches!(count, Count::Remainder(_)) && !main_of.contains_key(&index) {
            *count = Count::Unknown;
        }
    }
    main_of
}
