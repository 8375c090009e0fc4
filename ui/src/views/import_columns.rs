//! A preview of the files to import, in which the user maps their columns.

use std::collections::BTreeMap;

use egui::{Grid, Ui};
use wattbench::jobs::{self, ColumnMap, Import, ImportPreview, PreviewedColumn, Result};

use crate::command_line::CommandLine;
use crate::job::Job;
use crate::widgets::{self, filled};

/// A wider table is mapped on the command line.
const MAX_SHOWN: usize = 64;

/// In a wide table, the times and the powers come before the rest.
fn shown(columns: &[PreviewedColumn]) -> Vec<&PreviewedColumn> {
    let mut shown = Vec::from_iter(columns);
    if shown.len() > MAX_SHOWN {
        shown.sort_by_key(|column| !column.is_time && column.unit.as_deref() != Some("W"));
        shown.truncate(MAX_SHOWN);
    }
    shown
}

#[derive(Default)]
struct Typed {
    name: String,
    unit: String,
    scale: String,
    skip: bool,
}

#[derive(Default)]
pub struct Columns {
    /// By heading, as the options apply to every file that has it.
    typed: BTreeMap<String, Typed>,
    time_column: Option<String>,
    preview: Job<ImportPreview>,
}

impl Columns {
    pub fn fill(&self, request: &mut Import) -> Result<()> {
        for (heading, typed) in &self.typed {
            let mut map = ColumnMap::new(heading);
            (map.name, map.unit, map.skip) = (filled(&typed.name), filled(&typed.unit), typed.skip);
            map.scale = widgets::number("a scale", &typed.scale)?;
            request.columns.extend(Some(map).filter(|it| *it != ColumnMap::new(heading)));
        }
        let renamed = |heading: &String| filled(&self.typed.get(heading)?.name);
        request.time_column = self.time_column.as_ref().map(|it| renamed(it).unwrap_or(it.clone()));
        Ok(())
    }

    /// Reads the files' first rows again whenever the request, which `command` spells, has changed.
    pub fn follow(&mut self, ui: &Ui, request: &Import, command: &CommandLine) {
        if self.preview.command != *command {
            let request = request.clone();
            self.preview.start(ui.ctx(), command.clone(), move |_| jobs::import_preview(&request));
        }
    }

    pub fn has_problem(&self) -> bool {
        self.preview.error().is_some()
            || self
                .preview
                .value()
                .is_some_and(|it| it.tables.iter().chain(&it.events).any(|it| it.problem.is_some()))
    }

    fn show_column(
        ui: &mut Ui,
        column: &PreviewedColumn,
        place: &str,
        typed: &mut Typed,
        time_column: &mut Option<String>,
    ) {
        let heading = &column.heading;
        ui.strong(format!("{heading:.40}"));
        ui.monospace(format!("{:.44}", column.cells.join("  ")));
        if ui
            .radio(column.is_time, "")
            .accessible_name(format!("{heading} is the time{place}"))
            .clicked()
        {
            *time_column = Some(heading.clone());
        }
        for (what, text, width) in [
            ("Name", &mut typed.name, 150.0),
            ("Unit", &mut typed.unit, 44.0),
            ("Scale", &mut typed.scale, 56.0),
        ] {
            widgets::text_field(ui, &format!("{what} of {heading}{place}"), text, "", width);
        }
        ui.checkbox(&mut typed.skip, "").accessible_name(format!("Skip {heading}{place}"));
        ui.label(column.outcome());
        ui.end_row();
    }

    pub fn show(&mut self, ui: &mut Ui) {
        self.preview.has_just_ended();
        self.preview.show_error(ui);
        let Some(preview) = self.preview.value() else { return };
        let is_listed = |heading: &String| {
            preview.tables.iter().any(|it| it.columns.iter().any(|it| it.heading == *heading))
        };
        self.typed.retain(|heading, _| is_listed(heading));
        self.time_column.take_if(|it| !is_listed(it));
        for (number, table) in preview.tables.iter().enumerate() {
            let place =
                if number == 0 { String::new() } else { format!(" in table {}", number + 1) };
            ui.add_space(4.0);
            ui.label(table.summary());
            Grid::new(("columns", number)).striped(true).show(ui, |ui| {
                let headings = [
                    "column",
                    "first cells",
                    "time",
                    "new name",
                    "unit",
                    "scale",
                    "skip",
                    "becomes",
                ];
                headings.into_iter().for_each(|it| _ = ui.weak(it));
                ui.end_row();
                for column in shown(&table.columns) {
                    let typed = self.typed.entry(column.heading.clone()).or_default();
                    Self::show_column(ui, column, &place, typed, &mut self.time_column);
                }
            });
            table.problem.iter().for_each(|it| widgets::error(ui, it));
        }
        if let Some(events) = &preview.events {
            let roles = events.columns.iter().filter(|it| it.role.is_some());
            let roles =
                Vec::from_iter(roles.map(|it| format!("{} is {}", it.heading, it.outcome())));
            ui.add_space(4.0);
            ui.label(events.summary());
            ui.weak(roles.join(", "));
            events.problem.iter().for_each(|it| widgets::error(ui, it));
        }
        if !preview.joined_streams.is_empty() {
            ui.label(format!("From the capture: {}", preview.joined_streams.join(", ")));
        }
        widgets::diagnostics(ui, &preview.diagnostics);
    }
}
