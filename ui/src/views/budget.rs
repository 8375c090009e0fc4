//! An uncertainty budget, with a bar for each term's share.

use egui::{Grid, ProgressBar, Ui};
use wattbench::jobs::{BudgetLine, BudgetTable};
use wattbench::view::numbers::{quantity, significant};

use crate::theme::Palette;
use crate::widgets;

fn joules(joules: Option<f64>) -> String {
    joules.map_or("-".to_owned(), |it| if it < 1e-15 { "0".to_owned() } else { quantity(it, "J") })
}

fn show_parts(ui: &mut Ui, term: &BudgetLine) {
    for it in &term.sources {
        ui.label(format!(
            "{}: {}, {}",
            it.name,
            joules(it.standard_uncertainty_j),
            it.distribution.unwrap_or_default()
        ));
    }
    term.unknown.iter().for_each(|name| _ = ui.label(format!("{name}: of unknown size")));
}

pub fn show(ui: &mut Ui, budget: &BudgetTable) {
    let palette = Palette::of(ui);
    let has_idle = budget.terms.iter().any(|term| term.above_idle_j.is_some());
    Grid::new("budget").striped(true).spacing(egui::vec2(12.0, 2.0)).show(ui, |ui| {
        ["term", "u", "share", if has_idle { "u above idle" } else { "" }, ""]
            .into_iter()
            .for_each(|it| _ = ui.weak(it));
        ui.end_row();
        for term in &budget.terms {
            ui.label(&term.name).on_hover_ui(|ui| show_parts(ui, term));
            ui.label(
                term.standard_uncertainty_j.map_or("unknown".to_owned(), |it| joules(Some(it))),
            );
            match term.share {
                Some(share) => ui.add(
                    ProgressBar::new(share as f32)
                        .desired_width(120.0)
                        .corner_radius(2)
                        .text(format!("{:.1}%", 100.0 * share)),
                ),
                None => ui.label(""),
            };
            ui.label(if has_idle { joules(term.above_idle_j) } else { String::new() });
            let remarks = [
                (term.is_assumed(), "assumed"),
                (term.unchecked && !term.is_assumed(), "not from a datasheet"),
                (term.share.is_some() && !term.unknown.is_empty(), "partly unknown"),
            ];
            ui.colored_label(
                palette.warning,
                Vec::from_iter(remarks.iter().filter(|it| it.0).map(|it| it.1)).join(", "),
            )
            .on_hover_ui(|ui| show_parts(ui, term));
            ui.end_row();
        }
        ui.strong("all together");
        ui.strong(joules(Some(budget.standard_uncertainty_j)));
        ui.label(format!("× {} for 95%", significant(budget.coverage_factor, 3)));
    });
    widgets::hint(
        ui,
        &format!(
            "The largest term is {}: {}. Repeats reduce only the repeatability.",
            budget.largest, budget.advice
        ),
    );
}
