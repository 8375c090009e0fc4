//! A model's predictions beside their reference.

use std::path::{Path, PathBuf};

use egui::{Grid, ScrollArea, Sense, Ui, vec2};
use wattbench::jobs::WorkloadErrors;
use wattbench::view::chart::usual;
use wattbench::view::{PredictedPoint, models};

use crate::plot::{self, Axis, Figure, Point, Series, Style, Subject};
use crate::theme::Palette;
use crate::widgets;
use crate::workspace::Workspace;

const MAX_WORKLOADS: usize = 200;
const BAR_WIDTH: f32 = 160.0;

pub struct Plots {
    source: PathBuf,
    is_simulated: bool,
    figures: Vec<Figure>,
}

fn is_known(at: &[f64; 2]) -> bool {
    at.iter().all(|it| it.is_finite())
}

fn trace(points: &[PredictedPoint], rows: &str) -> Option<Figure> {
    // A table may have no times, or those of several captures.
    let has_times = points.is_sorted_by(|a, b| a.time_s < b.time_s)
        && points.iter().all(|it| it.time_s.is_finite());
    let line = |name: &str, hue, watts: fn(&PredictedPoint) -> f64| {
        let places = points
            .iter()
            .zip(1..)
            .map(|(it, number)| [if has_times { it.time_s } else { f64::from(number) }, watts(it)]);
        let places = places.filter(is_known).map(Point::from).collect();
        Series::new(name, Style::Line, hue, plot::thinned(places))
    };
    let mut series = vec![
        line("raw sensor", 2, |it| it.sensor_w),
        line("reference", 0, |it| it.power_w),
        line("model", 1, |it| it.predicted_w),
    ];
    series.retain(|it| !it.points.is_empty());
    let x = if has_times { Axis::new("time", "s") } else { Axis::new("row", "") };
    let title = format!("Trace, {rows}");
    (!series.is_empty()).then(|| Figure::new(title, x, Axis::new("power", "W"), series))
}

impl Plots {
    /// `rows` says whether the model had seen the points.
    pub fn new(source: &Path, is_simulated: bool, points: &[PredictedPoint], rows: &str) -> Self {
        let figures = [usual::predictions(points, rows).map(Figure), trace(points, rows)]
            .into_iter()
            .flatten();
        Self { source: source.to_owned(), is_simulated, figures: figures.collect() }
    }

    pub fn show(&self, ui: &mut Ui, workspace: &mut Workspace) {
        if self.figures.is_empty() {
            return plot::absent(
                ui,
                "No row could be predicted unseen, so there is nothing to draw.",
            );
        }
        let subject = Subject { path: &self.source, is_simulated: self.is_simulated };
        plot::cells(ui, [self.figures.len(), 1], |ui, number| {
            self.figures[number].show(ui, subject, workspace);
        });
    }
}

/// Their errors, each with a bar for its mean.
pub fn show_workloads(ui: &mut Ui, workloads: &[WorkloadErrors]) {
    let (sheet, palette) = (models::workloads(workloads, MAX_WORKLOADS), Palette::of(ui));
    let most_pct = workloads.iter().map(|it| it.errors.mape_pct).fold(f64::MIN_POSITIVE, f64::max);
    if workloads.iter().all(|it| it.held_out == Some(true)) {
        widgets::hint(ui, "Each is held out: its model was fitted without it.");
    }
    ScrollArea::both().id_salt("workloads").auto_shrink(false).show(ui, |ui| {
        Grid::new("workloads").striped(true).spacing([14.0, 3.0]).show(ui, |ui| {
            sheet.headings.iter().for_each(|heading| _ = ui.weak(*heading));
            ui.end_row();
            for (cells, it) in sheet.rows.into_iter().zip(workloads) {
                cells.into_iter().for_each(|cell| _ = ui.label(cell));
                let (mut bar, _) = ui.allocate_exact_size(vec2(BAR_WIDTH, 10.0), Sense::hover());
                bar.set_width(BAR_WIDTH * (it.errors.mape_pct / most_pct) as f32);
                let colour = if it.held_out == Some(true) { palette.nth(1) } else { palette.faint };
                ui.painter().rect_filled(bar, 1.0, colour);
                ui.end_row();
            }
        });
    });
}
