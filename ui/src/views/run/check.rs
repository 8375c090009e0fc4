//! What `plan check` finds.

use egui::{CollapsingHeader, Label, RichText, Ui};
use wattbench::jobs::{CheckedPlan, Status};
use wattbench::view::numbers::{quantity, with_u95};

use crate::theme::Palette;
use crate::views::budget;
use crate::widgets;

pub fn show(ui: &mut Ui, checked: &CheckedPlan) {
    for it in checked.findings.iter().filter(|it| it.status != Status::Ok) {
        let text = format!(
            "{}: {}.",
            widgets::sentence(&it.finding),
            it.remedy.as_deref().unwrap_or_default()
        );
        ui.add(Label::new(RichText::new(text).color(Palette::of(ui).for_status(it.status))).wrap());
    }
    widgets::diagnostics(ui, &checked.estimate.diagnostics);
    let Some((expected, shortest_s)) = checked.expected.as_ref().zip(checked.shortest_kernel_s)
    else {
        return;
    };
    let title = format!(
        "Expect {} W, for calls of {} or more",
        with_u95(Some(expected.power_w), expected.u95_w, 1.0),
        quantity(shortest_s, "s")
    );
    CollapsingHeader::new(title).id_salt("expected").show(ui, |ui| {
        checked
            .findings
            .iter()
            .filter(|it| it.status == Status::Ok)
            .for_each(|it| widgets::hint(ui, &format!("{}: {}", it.check, it.finding)));
        expected.budget.iter().for_each(|table| budget::show(ui, table));
    });
}
