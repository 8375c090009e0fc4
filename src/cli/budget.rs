//! An uncertainty budget as text.

use wattbench::jobs::{BudgetLine, BudgetTable, Budgets, Diagnostic, EnergyBudget};

use super::Show;
use super::layout::{SIMULATED, prefix, printable, significant, table, with_u95};

fn percent(share: Option<f64>) -> String {
    share.map_or("-".to_owned(), |share| format!("{:.1}%", 100.0 * share))
}

pub fn largest(budget: &BudgetTable) -> String {
    format!("The largest term is {}: {}.", budget.largest, budget.advice)
}

pub fn terms(budget: &BudgetTable, with_sources: bool) -> String {
    let (letter, joules) = prefix(budget.standard_uncertainty_j);
    let size = |it: Option<f64>| significant(it.map(|it| it / joules), 2);
    let row = |indent: &str, it: &BudgetLine| {
        let kind = it.distribution.unwrap_or(if it.systematic { "systematic" } else { "random" });
        let own = it
            .standard_uncertainty_j
            .map_or("unknown".to_owned(), |_| size(it.standard_uncertainty_j));
        let mark = match (it.is_assumed(), it.unchecked) {
            (true, _) => " **",
            (false, true) => " *",
            (false, false) => "",
        };
        vec![
            format!("{indent}{}{mark}", it.name),
            kind.to_owned(),
            own,
            percent(it.share),
            size(it.above_idle_j),
        ]
    };
    let mut rows = Vec::new();
    for term in &budget.terms {
        rows.push(row("", term));
        rows.extend(
            term.sources
                .iter()
                .filter(|it| with_sources && it.name != term.name)
                .map(|it| row("  ", it)),
        );
        rows.extend(
            term.unknown
                .iter()
                .filter(|name| **name != term.name)
                .map(|name| vec![format!("  {name}"), String::new(), "unknown".to_owned()]),
        );
    }
    rows.push(vec![
        "all together".to_owned(),
        format!("k = {}", significant(budget.coverage_factor, 3)),
        size(Some(budget.standard_uncertainty_j)),
    ]);
    let headings =
        ["term", "kind", &format!("u [{letter}J]"), "share", &format!("u above idle [{letter}J]")];
    let columns = if budget.terms.iter().any(|it| it.above_idle_j.is_some()) { 5 } else { 4 };
    rows.iter_mut().for_each(|row| row.truncate(columns));
    let listed = table(&headings[..columns], 2, rows);
    let mut note = String::new();
    if budget.terms.iter().any(|it| it.unchecked && !it.is_assumed()) {
        note += "\n* rests on a figure that was not checked against a datasheet.";
    }
    if budget.terms.iter().any(BudgetLine::is_assumed) {
        note += "\n** rests on an assumed limit, since none is stated.";
    }
    format!("{listed}\n{note}\n{}", largest(budget))
}

fn overview(budgets: &Budgets) -> String {
    let (letter, joules) =
        prefix(budgets.energies.iter().filter_map(|it| it.energy_j).fold(1.0, f64::min));
    let row = |it: &EnergyBudget| {
        let largest = it
            .budget
            .as_ref()
            .and_then(|budget| budget.terms.iter().find(|term| term.name == budget.largest));
        let mut row = vec![
            format!("{:.60}", it.name),
            largest
                .map_or("-".to_owned(), |term| format!("{} ({})", term.name, percent(term.share))),
            with_u95(it.energy_j, it.u95_j, joules),
            with_u95(it.above_idle_j, it.above_idle_u95_j, joules),
        ];
        row.extend(it.ratio.iter().flat_map(|it| {
            [with_u95(it.ratio, it.u95, 1.0), with_u95(it.above_idle_ratio, it.above_idle_u95, 1.0)]
        }));
        row
    };
    let mut headings = vec![
        "kernel".to_owned(),
        "largest term".to_owned(),
        format!("energy [{letter}J]"),
        format!("above idle [{letter}J]"),
    ];
    headings.extend(
        budgets
            .against
            .iter()
            .flat_map(|name| [format!("over {name}"), "the same above idle".to_owned()]),
    );
    table(&Vec::from_iter(headings.iter().map(String::as_str)), 2, budgets.energies.iter().map(row))
}

impl Show for Budgets {
    fn text(&self) -> String {
        let mut parts =
            vec![printable(&format!("power is {}", self.coverage.summary())), overview(self)];
        let size = |it: &&EnergyBudget| it.energy_j.unwrap_or(0.0);
        if let Some(EnergyBudget { name, budget: Some(budget), .. }) =
            self.energies.iter().max_by(|a, b| size(a).total_cmp(&size(b)))
        {
            let is_alone = self.energies.len() == 1;
            parts.extend((!is_alone).then(|| {
                printable(&format!("Of {name}; --kernel gives any one, with each term's sources:"))
            }));
            parts.push(terms(budget, is_alone));
        }
        format!("{}{}", if self.simulated { SIMULATED } else { "" }, parts.join("\n\n"))
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}
