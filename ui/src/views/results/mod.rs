//! The figures of each kernel, as a table and as plots.

mod budget;
mod calls;
mod rows;
mod sweeps;
mod table;

use std::sync::Arc;

use egui::{CentralPanel, Panel, Ui};
use wattbench::jobs::{Analysis, Method, Scope, Summary, UncertaintyNotes};
use wattbench::view::numbers::{quantity, with_u95};
use wattbench::view::write_file;

use self::budget::BudgetPanel;
use self::calls::CallPlots;
use self::sweeps::Sweeps;
use self::table::{Order, Table};
use super::{View, analysing};
use crate::capture::{Findings, Inspection, Opened};
use crate::files::Saving;
use crate::plot;
use crate::theme::Palette;
use crate::widgets;
use crate::workspace::{Action, Workspace};

/// What stands below the table.
#[derive(Default, Clone, Copy, PartialEq)]
enum Lower {
    #[default]
    Sweeps,
    Calls,
    Budget,
}

#[derive(Default)]
pub struct ResultsView {
    filter: String,
    order: Option<Order>,
    /// The table, and its rows that pass the filter, in order.
    shown: Option<(Table, Vec<usize>)>,
    sweeps: Sweeps,
    lower: Lower,
    budget: BudgetPanel,
    call_plots: Option<CallPlots>,
}

fn is_not_the_card(analysis: &Analysis) -> bool {
    analysis.coverage.complete == Some(false) || analysis.coverage.scope == Some(Scope::Wall)
}

/// For a plot's file, which travels without the table.
fn caution(analysis: &Analysis) -> String {
    if is_not_the_card(analysis) { analysis.coverage.summary() } else { String::new() }
}

fn show_budget(ui: &mut Ui, notes: &UncertaintyNotes) {
    ui.link("± is a 95% interval").on_hover_ui(|ui| {
        let parts = [
            ("It includes", &notes.included),
            ("Of unknown size, and not included", &notes.unknown),
            ("Never checked against a datasheet", &notes.unchecked),
        ];
        for (title, terms) in parts.into_iter().filter(|part| !part.1.is_empty()) {
            ui.strong(title);
            terms.iter().for_each(|term| _ = ui.label(term));
        }
    });
}

fn show_basis(ui: &mut Ui, analysis: &Analysis) {
    let (palette, idle) = (Palette::of(ui), &analysis.idle);
    let colour = if is_not_the_card(analysis) { palette.warning } else { palette.ink };
    ui.colored_label(
        colour,
        format!("{}: {}.", analysis.power.join(" + "), analysis.coverage.summary()),
    );
    if idle.power_w.is_some() {
        ui.label(format!("Idle {} W.", with_u95(idle.power_w, idle.u95_w, 1.0)));
    }
    let any = |method| analysis.kernels.iter().any(|kernel| kernel.method == method);
    ui.label(match (any(Method::Difference), any(Method::Mean)) {
        (true, false) => "A row is the cost of N loops: calls with 2N, less those with N.",
        (true, true) => "A row is the cost of N loops where it ran with N and 2N, and else a mean.",
        (false, _) => "A row is the mean of its calls.",
    });
    show_budget(ui, &analysis.uncertainty);
}

fn show_command(ui: &mut Ui, summary: &Summary) {
    let status = summary
        .exit_status
        .map(|status| format!(" and ended with status {status}"))
        .unwrap_or_default();
    let colour =
        if summary.exit_status == Some(0) { Palette::of(ui).ink } else { Palette::of(ui).warning };
    ui.colored_label(
        colour,
        format!("{} ran for {}{status}.", summary.command, quantity(summary.duration_s, "s")),
    );
    summary.own_cpu_share.iter().for_each(|share| {
        _ = ui.label(format!("Monitoring used {:.1}% of one core.", 100.0 * share))
    });
    show_budget(ui, &summary.uncertainty);
}

/// A monitored command's table is always whole.
fn csv(findings: &Findings, rows: &[usize]) -> String {
    match findings {
        Findings::Kernels(analysis) => {
            let all = analysis.all_kernels();
            analysis.csv_of(&Vec::from_iter(rows.iter().map(|&row| all[row])))
        }
        Findings::Monitored(summary) => summary.to_csv(),
    }
}

fn show_exports(
    ui: &mut Ui,
    inspection: &Arc<Inspection>,
    rows: &[usize],
    is_whole: bool,
    opened: &Opened,
    workspace: &mut Workspace,
) {
    let Ok(findings) = &inspection.findings else { return };
    let command = |flag| opened.analysis.command.clone().word(flag);
    if ui.button("Copy CSV").on_hover_text("The rows that are shown, with every column").clicked() {
        ui.ctx().copy_text(csv(findings, rows));
        workspace.ask(Action::Notice("The table is copied".to_owned()));
    }
    if ui.button("Save CSV…").on_hover_text("The rows that are shown, with every column").clicked()
    {
        let text = csv(findings, rows);
        let saving = Saving::new(
            "Save the table",
            &opened.beside("results", "csv"),
            move |path, replace, _| write_file(path, text.as_bytes(), replace),
        );
        workspace.ask(Action::Save(if is_whole { saving.like(command("--csv")) } else { saving }));
    }
    if inspection.analysis().is_some() && ui.button("Save every call…").clicked() {
        let inspection = inspection.clone();
        let write = move |path: &_, replace, _: &_| {
            inspection.analysis().map_or(Ok(()), |it| it.write_calls_csv(path, replace))
        };
        workspace.ask(Action::Save(
            Saving::new("Save every call", &opened.beside("calls", "csv"), write)
                .like(command("--calls-csv")),
        ));
    }
}

impl ResultsView {
    pub fn forget_analysis(&mut self) {
        *self = Self { filter: std::mem::take(&mut self.filter), ..Self::default() };
    }

    pub fn show(&mut self, ui: &mut Ui, opened: &mut Opened, workspace: &mut Workspace) {
        let Some(inspection) = analysing::show(ui, opened, workspace) else { return };
        let findings = match &inspection.findings {
            Ok(findings) => findings,
            Err(error) => {
                return widgets::empty(ui, "There are no results", "", |ui| {
                    widgets::error(ui, error);
                    if inspection.evidence.is_refused
                        && widgets::primary(ui, "See the evidence", true).clicked()
                    {
                        workspace.ask(Action::Go(View::Alignment));
                    }
                    analysing::offer_circuit(ui, opened, workspace);
                });
            }
        };
        let (table, shown) = self.shown.get_or_insert_with(|| {
            let table = rows::table(findings);
            let shown = table.arrange(&self.filter, self.order);
            (table, shown)
        });
        let (before, mut clicked) = ((self.filter.clone(), self.order), None);
        if let Some(analysis) = inspection.analysis().filter(|_| !table.rows.is_empty()) {
            let height = ui.available_height();
            Panel::bottom("plots")
                .resizable(true)
                .default_size(0.5 * height)
                .size_range(150.0..=(height - 170.0).max(150.0))
                .show(ui, |ui| {
                    ui.add_space(4.0);
                    if self.lower == Lower::Sweeps && table.rows.len() == 1 {
                        self.lower = Lower::Calls;
                    }
                    ui.horizontal(|ui| {
                        if table.rows.len() > 1
                            && self.sweeps.choose_preset(ui, analysis, self.lower == Lower::Sweeps)
                        {
                            self.lower = Lower::Sweeps;
                        }
                        ui.selectable_value(
                            &mut self.lower,
                            Lower::Calls,
                            "Each call over the run",
                        );
                        ui.selectable_value(&mut self.lower, Lower::Budget, "Uncertainty budget");
                    });
                    if self.lower == Lower::Budget {
                        return self.budget.show(ui, analysis, shown, &opened.analysis.command);
                    } else if self.lower == Lower::Sweeps {
                        clicked = self.sweeps.show(ui, analysis, shown, opened, workspace);
                        return;
                    }
                    let wanted = shown.iter().map(|&row| &table.rows[row].calls);
                    let plots =
                        self.call_plots.get_or_insert_with(|| CallPlots::new(&inspection, wanted));
                    plot::cells(ui, [2, 1], |ui, number| {
                        if let Some(tag) = plots.figures[number].show(ui, &*opened, workspace) {
                            workspace.ask(Action::ShowTime(
                                plots.marks[tag].start_s..plots.marks[tag].end_s,
                            ));
                        }
                    });
                });
        }
        CentralPanel::default_margins().show(ui, |ui| {
            ui.horizontal_wrapped(|ui| match findings {
                Findings::Kernels(analysis) => show_basis(ui, analysis),
                Findings::Monitored(summary) => show_command(ui, summary),
            });
            widgets::diagnostics(
                ui,
                match findings {
                    Findings::Kernels(analysis) => &analysis.diagnostics,
                    Findings::Monitored(summary) => &summary.diagnostics,
                },
            );
            ui.horizontal(|ui| {
                widgets::text_field(
                    ui,
                    "Filter",
                    &mut self.filter,
                    "filter, as in add blocks=12 power>80",
                    260.0,
                );
                show_exports(
                    ui,
                    &inspection,
                    shown,
                    shown.len() == table.rows.len() || opened.is_monitored(),
                    opened,
                    workspace,
                );
                ui.weak(format!(
                    "{} of {} rows. Click one for its calls in the trace.",
                    shown.len(),
                    table.rows.len()
                ));
            });
            clicked = clicked.or(table.show(ui, shown, &mut self.order));
        });
        if before != (self.filter.clone(), self.order) {
            *shown = table.arrange(&self.filter, self.order);
            self.sweeps.redraw();
            self.call_plots = None;
            ui.ctx().request_repaint();
        }
        if let Some((kind, name)) = clicked.map(|row| table.rows[row].calls.clone()) {
            workspace.ask(Action::ShowCalls(kind, name));
        }
    }
}
