//! What the Alignment and Results views share: the analysis's options, and its state.

use std::sync::Arc;

use egui::{Panel, Ui};
use wattbench::view::Outline;

use super::View;
use crate::capture::{Inspection, Opened};
use crate::widgets;
use crate::workspace::{Action, Workspace};
use wattbench::jobs::Code;

/// Gives whether any has changed.
fn show_options(ui: &mut Ui, opened: &mut Opened, outline: &Outline) -> bool {
    let (options, automatic) = (&mut opened.options, "automatic".to_owned());
    let lanes = outline.streams.iter().flat_map(|stream| &stream.lanes);
    let rails = lanes
        .clone()
        .filter_map(|lane| Some(format!("{}.power", lane.address.strip_suffix(".current")?)));
    let powers = lanes.filter(|lane| lane.is_power).map(|lane| lane.address.clone()).chain(rails);
    let powers =
        [(None, automatic.clone())].into_iter().chain(powers.map(|it| (Some(it.clone()), it)));
    ui.label("Power").on_hover_text("--power");
    let power = widgets::choice(
        ui,
        "Power to analyse",
        options.power.as_ref().unwrap_or(&automatic),
        100.0,
        powers,
    );
    let mut has_changed = power.map(|power| options.power = power).is_some();
    ui.label("Align on").on_hover_text("--align");
    has_changed |= widgets::optional(ui, "What to align on", &mut options.align);
    let settled = ui.checkbox(&mut options.settled_only, "Settled calls only");
    has_changed |= settled
        .on_hover_text("Leave out calls before the power had settled, or throttled among free ones")
        .changed();
    if opened.options.device.is_some()
        || opened.refusal().is_some_and(|it| it.code == Code::SeveralDevices)
    {
        let shown = opened.options.device.map(|device| device.to_string()).unwrap_or_default();
        ui.label("Device");
        let device =
            widgets::choice(ui, "Device", &shown, 40.0, (0..16).map(|it| (it, it.to_string())));
        has_changed |= device.map(|device| opened.options.device = Some(device)).is_some();
    }
    has_changed
}

/// Shows the options, and gives the analysis if it has ended. If not, it shows why.
pub fn show(
    ui: &mut Ui,
    opened: &mut Opened,
    workspace: &mut Workspace,
) -> Option<Arc<Inspection>> {
    let outline = opened.outline.clone()?;
    if outline.is_growing {
        widgets::empty(
            ui,
            "The recording is still going on",
            "It is analysed as soon as it ends.",
            |_| (),
        );
        return None;
    } else if !std::mem::replace(&mut opened.is_wanted, true) {
        ui.ctx().request_repaint();
    }
    Panel::top("options of the analysis").show(ui, |ui| {
        ui.add_space(3.0);
        ui.horizontal(|ui| {
            if !outline.is_monitored && show_options(ui, opened, &outline) {
                opened.analyse(ui.ctx());
            }
            widgets::command_line(ui, &opened.analysis.command);
        });
        if !outline.has_events && !outline.is_monitored {
            ui.horizontal(|ui| {
                ui.label("This capture has no events, so its whole recording is one call.");
                if ui.button("Add events").clicked() {
                    workspace.ask(Action::Go(View::Contents));
                }
            });
        }
        ui.add_space(3.0);
    });
    if opened.inspection().is_none() {
        let title = if opened.analysis.is_running() { "Analysing" } else { "There is no analysis" };
        widgets::empty(ui, title, "", |ui| {
            opened.analysis.show_progress(ui, "Cancel");
            opened.analysis.show_error(ui);
            if !opened.analysis.is_running() && widgets::primary(ui, "Analyse", true).clicked() {
                opened.analyse(ui.ctx());
            }
        });
    }
    opened.inspection().cloned()
}

/// The step that most often lifts a refusal which no option does.
pub fn offer_circuit(ui: &mut Ui, opened: &Opened, workspace: &mut Workspace) {
    let lacks_circuit = opened.refusal().is_some_and(|it| it.code == Code::NoCircuit);
    if lacks_circuit && ui.button("Give it a circuit").clicked() {
        workspace.ask(Action::Go(View::Circuit));
    }
}
