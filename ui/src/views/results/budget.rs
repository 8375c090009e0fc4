//! One kernel's uncertainty budget, and its ratio to another.

use egui::{ScrollArea, Ui};
use wattbench::jobs::Analysis;
use wattbench::view::numbers::{prefix, with_u95};

use crate::command_line::CommandLine;
use crate::views::budget;
use crate::widgets;

/// Rows of the table.
#[derive(Default)]
pub struct BudgetPanel {
    kernel: Option<usize>,
    against: Option<usize>,
}

impl BudgetPanel {
    /// `shown` are the rows that pass the filter, and `analyze` the command that made them.
    pub fn show(
        &mut self,
        ui: &mut Ui,
        analysis: &Analysis,
        shown: &[usize],
        analyze: &CommandLine,
    ) {
        let all = analysis.all_kernels();
        let Some(kernel) = self
            .kernel
            .filter(|it| shown.contains(it))
            .or(shown.first().copied())
            .map(|it| all[it].1)
        else {
            return;
        };
        let (figures, other) = (&kernel.figures, self.against.map(|it| all[it].1));
        let named = |&row: &usize| (row, all[row].1.name.clone());
        ui.horizontal_wrapped(|ui| {
            self.kernel = widgets::choice(
                ui,
                "Kernel of the budget",
                &kernel.name,
                130.0,
                shown.iter().map(named),
            )
            .or(self.kernel);
            let (letter, joules) = prefix(figures.energy_j.unwrap_or(1.0));
            ui.strong(format!("{} {letter}J", with_u95(figures.energy_j, figures.u95_j, joules)));
            ui.separator();
            ui.label("over");
            let name = other.map_or("another kernel", |it| &it.name);
            self.against = widgets::choice(
                ui,
                "Kernel to divide by",
                name,
                130.0,
                (0..all.len()).map(|row| named(&row)),
            )
            .or(self.against);
            if let Some(it) = other
                .filter(|it| it.name != kernel.name)
                .and_then(|it| figures.ratio_to(&it.figures))
            {
                ui.strong(with_u95(it.ratio, it.u95, 1.0))
                    .on_hover_text("What errs alike in both cancels");
                ui.label(format!(
                    "and above idle {}",
                    with_u95(it.above_idle_ratio, it.above_idle_u95, 1.0)
                ));
            }
        });
        ScrollArea::both().auto_shrink(false).show(ui, |ui| {
            match figures.budget() {
                Some(table) => budget::show(ui, &table),
                None => widgets::hint(ui, "This kernel has no result."),
            }
            let command =
                analyze.clone().with_subcommand("budget").option("--kernel", &kernel.name);
            widgets::command_line(ui, &command.each("--against", other.map(|it| &it.name)));
        });
    }
}
