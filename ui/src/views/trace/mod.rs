//! Channels stacked on one time axis.

mod cursors;
mod events;
mod lanes;
mod navigation;
mod notes;
mod time_axis;

use std::ops::Range;

use egui::{CentralPanel, Panel, Rect, ScrollArea, Sense, Ui, pos2, vec2};
use wattbench::view::numbers::quantity;
use wattbench::view::{Basis, Lane, MarkKind, Outline, Request, StreamOutline};

use self::cursors::Cursors;
use self::events::Chosen;
pub use self::lanes::show_live;
use self::navigation::Window;
use self::notes::NoteList;
use self::time_axis::Scale;
use crate::capture::{Opened, Slot, Track};
use crate::theme::Palette;
use crate::widgets::{self, counted};

const MAX_LANES: usize = 16;
const LANES_AT_FIRST: usize = 5;
const OVERVIEW_HEIGHT: f32 = 38.0;

#[derive(Default)]
pub struct TraceView {
    window: Window,
    /// The addresses that the user has picked, once they have.
    picked: Option<Vec<String>>,
    cursors: Cursors,
    notes: NoteList,
    chosen: Option<Chosen>,
}

/// The main stream's power, other streams' powers, then the main stream's channels.
fn usual_lanes(outline: &Outline, count: usize) -> Vec<String> {
    let mut ranked = Vec::new();
    for (number, stream) in outline.streams.iter().enumerate().filter(|it| it.1.samples > 0) {
        let (is_main, power) =
            (number == outline.main, stream.lanes.iter().position(|it| it.is_power));
        let quickest = stream.lanes.iter().position(|it| it.is_quick);
        let is_comparable = is_main || stream.placing.basis != Basis::Unrelated;
        for (position, lane) in stream.lanes.iter().enumerate() {
            match quickest.or(power) == Some(position) {
                true if is_comparable => ranked.push(((0, !is_main), lane)),
                false if is_main => ranked.push(((1, lane.unit.as_deref() == Some("V")), lane)),
                _ => {}
            }
        }
    }
    ranked.sort_by_key(|it| it.0);
    ranked.iter().take(count).map(|it| it.1.address.clone()).collect()
}

/// Each with its stream: the main stream's first.
fn lanes_of<'a>(outline: &'a Outline, addresses: &[String]) -> Vec<(&'a StreamOutline, &'a Lane)> {
    let (before, rest) = outline.streams.split_at(outline.main.min(outline.streams.len()));
    let all = rest
        .iter()
        .chain(before)
        .flat_map(|stream| stream.lanes.iter().map(move |lane| (stream, lane)));
    all.filter(|it| addresses.contains(&it.1.address)).collect()
}

fn tracks(opened: &Opened) -> &[Track] {
    opened.inspection().map_or(&[], |inspection| &inspection.tracks)
}

impl TraceView {
    pub fn forget_analysis(&mut self) {
        self.chosen = None;
    }

    /// With room around it, and the cursors on its ends.
    pub fn show_time(&mut self, range_s: Range<f64>) {
        self.window.show_around(&range_s);
        self.cursors.at_s = Some([range_s.start, range_s.end]);
    }

    pub fn show_calls(&mut self, opened: &Opened, kind: MarkKind, name: &str) {
        self.chosen = Chosen::new(tracks(opened), kind, name);
        self.step(opened, 0.0, 0);
    }

    /// To the chosen kernel's next call, or else to the next call of any.
    fn step(&mut self, opened: &Opened, from_s: f64, by: isize) {
        let next = match &mut self.chosen {
            Some(chosen) => Some(chosen.step(by)),
            None => events::next_call(tracks(opened), from_s, by > 0),
        };
        next.into_iter().for_each(|range_s| self.show_time(range_s));
    }

    fn addresses(&self, outline: &Outline) -> Vec<String> {
        self.picked.clone().unwrap_or_else(|| usual_lanes(outline, LANES_AT_FIRST))
    }

    fn show_channels(&mut self, ui: &mut Ui, outline: &Outline) {
        let mut addresses = self.addresses(outline);
        for (number, stream) in outline.streams.iter().enumerate() {
            egui::CollapsingHeader::new(&stream.name).default_open(number == outline.main).show(
                ui,
                |ui| {
                    let (samples, gaps) =
                        (counted(stream.samples, "sample"), counted(stream.gaps as u64, "gap"));
                    ui.small(format!("{samples}, {gaps}, {} clipped", stream.clipped));
                    for lane in &stream.lanes {
                        let mut is_shown = addresses.contains(&lane.address);
                        let check = ui.add_enabled(
                            is_shown || addresses.len() < MAX_LANES,
                            egui::Checkbox::new(&mut is_shown, &lane.name),
                        );
                        if check.accessible_name(&lane.address).changed() {
                            addresses.retain(|it| *it != lane.address);
                            addresses.extend(is_shown.then(|| lane.address.clone()));
                            self.picked = Some(addresses.clone());
                        }
                    }
                },
            );
        }
    }

    fn show_toolbar(&mut self, ui: &mut Ui, opened: &Opened, outline: &Outline) {
        let range_s = self.window.range_s(outline);
        let (width_s, centre_s) =
            (range_s.end - range_s.start, range_s.start.midpoint(range_s.end));
        if ui.button("Whole").on_hover_text("Home").clicked() {
            self.window = Window::default();
        }
        for (text, name, factor) in [("–", "Zoom out", 4.0), ("+", "Zoom in", 0.25)] {
            if ui.button(text).accessible_name(name).on_hover_text(name).clicked() {
                self.window.zoom(outline, centre_s, factor);
            }
        }
        if ui
            .selectable_label(self.cursors.at_s.is_some(), "Cursors")
            .on_hover_text("Or drag with the right button")
            .clicked()
        {
            self.cursors.at_s =
                self.cursors.at_s.xor(Some([centre_s - width_s / 6.0, centre_s + width_s / 6.0]));
        }
        if !tracks(opened).is_empty() {
            for (text, key, by) in
                [("Previous call", egui::Key::Comma, -1), ("Next call", egui::Key::Period, 1)]
            {
                if ui.button(text).on_hover_text(key.symbol_or_name()).clicked()
                    || navigation::pressed(ui, key)
                {
                    self.step(opened, centre_s, by);
                }
            }
        }
        if let Some(chosen) = &self.chosen
            && ui
                .selectable_label(true, chosen.describe())
                .on_hover_text("Click to step through all kernels again")
                .clicked()
        {
            self.chosen = None;
        }
        ui.weak(format!("{} in view", quantity(width_s, "s")));
        if opened.analysis.is_running() {
            opened.analysis.show_progress(ui, "Cancel");
        } else if let Some(error) = opened.analysis.error().filter(|_| outline.has_events) {
            let text = format!("The events are not drawn: {}.", error.cause);
            ui.add(
                egui::Label::new(egui::RichText::new(text).color(Palette::of(ui).problem))
                    .truncate(),
            );
        } else if outline.has_events && opened.refusal().is_some() && tracks(opened).is_empty() {
            ui.colored_label(
                Palette::of(ui).problem,
                "The events are not drawn; Alignment says why.",
            );
        } else if opened.pictures.latest(Slot::Main).is_some_and(|picture| picture.unread > 0) {
            ui.weak("Pale bands are bounds, until the samples have been read.");
        }
    }

    fn show_overview(&mut self, ui: &mut Ui, opened: &mut Opened, outline: &Outline, rect: Rect) {
        let (scale, palette) =
            (Scale { range_s: navigation::whole_s(outline), x: rect.x_range() }, Palette::of(ui));
        let request = Request { lanes: usual_lanes(outline, 1), ..scale.request(ui, &[]) };
        ui.painter().rect_filled(rect, 2, palette.paper);
        if let Some(picture) = opened.pictures.get(Slot::Overview, request) {
            picture.lanes.iter().for_each(|lane| {
                lanes::paint_plain(ui, &scale, rect, &picture, lane, palette.faint)
            });
        }
        let range_s = self.window.range_s(outline);
        let marked = scale.span(&range_s, rect.y_range(), 3.0).intersect(rect);
        ui.painter().rect(
            marked,
            2,
            palette.good.gamma_multiply(0.2),
            (1.0, palette.good),
            egui::StrokeKind::Inside,
        );
        let response = ui
            .interact(rect, ui.scope_id().with("overview"), Sense::click_and_drag())
            .accessible_name("Overview");
        if let Some(pointer) = response.interact_pointer_pos() {
            self.window.pan(outline, scale.time_s(pointer.x) - range_s.start.midpoint(range_s.end));
        }
    }

    fn show_plot(&mut self, ui: &mut Ui, opened: &mut Opened, outline: &Outline) {
        let (whole, addresses) = (ui.available_rect_before_wrap(), self.addresses(outline));
        let column = Rect::from_min_max(whole.min + vec2(lanes::GUTTER, 0.0), whole.max);
        let (upper, overview) = column.split_top_bottom_at_y(whole.bottom() - OVERVIEW_HEIGHT);
        let plot = upper.with_max_y(upper.bottom() - time_axis::HEIGHT);
        let response = ui
            .interact(plot, ui.scope_id().with("trace"), Sense::click_and_drag())
            .accessible_name("Trace");
        navigation::steer(ui, &response, outline, &mut self.window, &mut self.cursors);
        let scale = Scale { range_s: self.window.range_s(outline), x: plot.x_range() };
        let picture = opened.pictures.get(Slot::Main, scale.request(ui, &addresses));
        let (above, stack) =
            plot.split_top_bottom_at_y(plot.top() + events::height(tracks(opened)));
        lanes::paint_stack(ui, &scale, stack, picture.as_deref(), &lanes_of(outline, &addresses));
        if let Some(inspection) = opened.inspection() {
            let hovered = events::paint(
                ui,
                &scale,
                [above, stack],
                inspection,
                self.chosen.as_ref(),
                &response,
            );
            if let Some(mark) = hovered.filter(|_| response.clicked()) {
                self.cursors.at_s = Some([mark.start_s, mark.end_s]);
            }
        }
        self.notes.paint(ui, &scale, stack, outline);
        self.cursors.paint(ui, &scale, plot);
        self.show_overview(ui, opened, outline, overview);
        if addresses.is_empty() {
            let (font, colour) = (egui::TextStyle::Body.resolve(ui.style()), Palette::of(ui).faint);
            let advice = if self.picked.is_some() {
                "Pick channels on the right."
            } else {
                "There are no samples."
            };
            ui.painter().text(
                pos2(stack.center().x, stack.center().y),
                egui::Align2::CENTER_CENTER,
                advice,
                font,
                colour,
            );
        }
        ui.advance_cursor_after_rect(whole);
    }

    pub fn show(&mut self, ui: &mut Ui, opened: &mut Opened, outline: &Outline) {
        Panel::right("beside the trace").default_size(280.0).min_size(240.0).show(ui, |ui| {
            ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
                self.cursors.show(ui, opened, &lanes_of(outline, &self.addresses(outline)));
                let range_s = self.window.range_s(outline);
                let at_s =
                    self.cursors.at_s.map_or(range_s.start.midpoint(range_s.end), |at_s| at_s[0]);
                if let Some(time_s) =
                    self.notes.show(ui, opened, outline, at_s, self.cursors.at_s.is_some())
                {
                    self.window.pan(outline, time_s - range_s.start.midpoint(range_s.end));
                    self.cursors.at_s = Some([time_s; 2]);
                }
                widgets::section(ui, "Channels");
                self.show_channels(ui, outline);
            });
        });
        CentralPanel::default_margins().show(ui, |ui| {
            ui.horizontal(|ui| self.show_toolbar(ui, opened, outline));
            widgets::diagnostics(ui, &outline.diagnostics);
            self.show_plot(ui, opened, outline);
        });
    }
}
