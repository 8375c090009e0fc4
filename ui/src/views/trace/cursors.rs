//! Two cursors, and the figures between them. Those come from the samples, never from the picture.

use std::ops::Range;

use egui::{Align2, FontId, Grid, Rect, RichText, Ui, pos2, vec2};
use wattbench::jobs::{self, ChannelInfo, Measure, Measured};
use wattbench::view::numbers::{prefix, significant};
use wattbench::view::{Lane, StreamOutline};

use super::time_axis::Scale;
use crate::capture::Opened;
use crate::command_line::CommandLine;
use crate::job::Job;
use crate::theme::{Palette, SMALL};
use crate::widgets;

#[derive(Default)]
pub struct Cursors {
    pub at_s: Option<[f64; 2]>,
    /// The one that is being dragged.
    pub held: Option<usize>,
    /// One for each stream in view.
    jobs: Vec<Job<Measured>>,
}

fn precisely(value: Option<f64>, unit: &str) -> String {
    let (prefix, factor) = value
        .filter(|_| ["s", "J", "W", "A", "V", "Hz", "B"].contains(&unit))
        .map_or(("", 1.0), prefix);
    value.map_or("none".to_owned(), |value| {
        format!("{} {prefix}{unit}", significant(Some(value / factor), 5))
    })
}

fn show_channel(ui: &mut Ui, address: &str, channel: &ChannelInfo) {
    let unit = channel.unit.as_deref().unwrap_or_default();
    ui.label(address);
    Grid::new(address).spacing(vec2(6.0, 0.0)).min_row_height(15.0).min_col_width(24.0).show(
        ui,
        |ui| {
            let figures = [
                ("min", channel.min, unit),
                ("max", channel.max, unit),
                ("mean", channel.mean, unit),
                ("energy", channel.energy_j, "J"),
            ];
            for (number, (name, value, unit)) in
                figures.into_iter().filter(|it| it.0 != "energy" || it.1.is_some()).enumerate()
            {
                ui.label(RichText::new(name).small().weak());
                let text = RichText::new(precisely(value, unit));
                ui.label(if unit == "J" { text.strong() } else { text.small() });
                if number == 1 {
                    ui.end_row();
                }
            }
        },
    );
}

impl Cursors {
    pub fn range_s(&self) -> Option<Range<f64>> {
        self.at_s.map(|[a, b]| a.min(b)..a.max(b)).filter(|range_s| !range_s.is_empty())
    }

    pub fn paint(&self, ui: &Ui, scale: &Scale, plot: Rect) {
        let (painter, palette) = (ui.painter_at(plot), Palette::of(ui));
        if let Some(range_s) = self.range_s() {
            painter.rect_filled(
                scale.span(&range_s, plot.y_range(), 0.0),
                0,
                palette.ink.gamma_multiply(0.05),
            );
        }
        for (&at_s, name) in self.at_s.iter().flatten().zip(["A", "B"]) {
            let flag = Rect::from_center_size(
                pos2(scale.to_x(at_s), plot.bottom() - 8.0),
                vec2(15.0, 16.0),
            );
            painter.vline(flag.center().x, plot.y_range(), (1.0, palette.ink));
            painter.rect_filled(flag, 2, palette.ink);
            painter.text(
                flag.center(),
                Align2::CENTER_CENTER,
                name,
                FontId::proportional(SMALL),
                palette.paper,
            );
        }
    }

    pub fn show(&mut self, ui: &mut Ui, opened: &Opened, lanes: &[(&StreamOutline, &Lane)]) {
        widgets::section(ui, "Between the cursors");
        let Some(range_s) = self.range_s() else {
            self.jobs.clear();
            return widgets::hint(
                ui,
                "Drag with the right button, or click a call, to measure an interval.",
            );
        };
        ui.strong(format!("Duration {}", precisely(Some(range_s.end - range_s.start), "s")));
        let streams: Vec<_> = lanes.chunk_by(|a, b| a.0.name == b.0.name).collect();
        self.jobs.resize_with(streams.len(), Job::default);
        for (lanes, job) in streams.into_iter().zip(&mut self.jobs) {
            let stream = lanes[0].0;
            let [from_s, to_s] =
                [range_s.start, range_s.end].map(|time_s| stream.placing.to_own_s(time_s));
            let command =
                CommandLine::new("measure").word(&opened.path).option("--stream", &stream.name);
            let command =
                command.option("--from", from_s.to_string()).option("--to", to_s.to_string());
            job.has_just_ended();
            if job.command != command && !(self.held.is_some() && job.is_running()) {
                let mut request = Measure::new(&opened.path, from_s, to_s);
                request.stream = Some(stream.name.clone());
                // Older figures stay, greyed, only while a cursor moves.
                job.outcome = job.outcome.take().filter(|_| self.held.is_some());
                job.start(ui.ctx(), command, move |control| jobs::measure(&request, control));
            }
            ui.add_enabled_ui(!job.is_running(), |ui| {
                let Some(measured) = job.value() else { return };
                for (_, lane) in lanes {
                    let channel = measured.stream.channels.iter().rfind(|it| it.name == lane.name);
                    channel
                        .into_iter()
                        .for_each(|channel| show_channel(ui, &lane.address, channel));
                }
                measured
                    .diagnostics
                    .iter()
                    .filter(|it| widgets::is_news(it))
                    .for_each(|it| widgets::diagnostic(ui, it));
            });
            if job.outcome.is_none() {
                job.show_progress(ui, "Cancel");
            }
            job.show_error(ui);
            widgets::command_line(ui, &job.command);
        }
    }
}
