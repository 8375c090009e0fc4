//! The series' names, outside the plot so that they hide none of it.

use egui::{Panel, RichText, Sense, Shape, Stroke, Ui, Vec2, vec2};
use egui_plot::MarkerShape;

use super::{Series, Style};
use crate::theme::Palette;

/// With more, the pointer alone names each point.
const MAX_ENTRIES: usize = 14;
const MAX_IN_A_ROW: usize = 3;

fn show_entry(ui: &mut Ui, series: &Series) {
    let (rect, _) = ui.allocate_exact_size(vec2(14.0, 10.0), Sense::hover());
    let (centre, colour) = (rect.center(), super::colour(series, Palette::of(ui)));
    let at = |offset: (f32, f32)| centre + 4.0 * Vec2::from(offset);
    let polygon = |corners: &[(f32, f32)]| {
        Shape::convex_polygon(corners.iter().copied().map(at).collect(), colour, Stroke::NONE)
    };
    let line = |from, to| Shape::line_segment([at(from), at(to)], (1.5, colour));
    ui.painter().add(match super::shape(series) {
        _ if series.style == Style::Line => line((-1.7, 0.0), (1.7, 0.0)),
        MarkerShape::Cross => {
            Shape::Vec(vec![line((-1.0, -1.0), (1.0, 1.0)), line((-1.0, 1.0), (1.0, -1.0))])
        }
        MarkerShape::Square => polygon(&[(-0.8, -0.8), (0.8, -0.8), (0.8, 0.8), (-0.8, 0.8)]),
        MarkerShape::Up => polygon(&[(0.0, -1.0), (1.0, 0.8), (-1.0, 0.8)]),
        MarkerShape::Down => polygon(&[(0.0, 1.0), (-1.0, -0.8), (1.0, -0.8)]),
        MarkerShape::Diamond => polygon(&[(0.0, -1.1), (1.1, 0.0), (0.0, 1.1), (-1.1, 0.0)]),
        _ => Shape::circle_filled(centre, 3.5, colour),
    });
    ui.add(egui::Label::new(RichText::new(&series.name).small()).truncate());
}

/// Takes its room from the top or the right of `ui`.
pub fn show(ui: &mut Ui, all: &[Series]) {
    let tighten = |ui: &mut Ui| {
        (ui.spacing_mut().item_spacing, ui.spacing_mut().interact_size.y) = (vec2(3.0, 1.0), 12.0)
    };
    let longest = all.iter().map(|series| series.name.chars().count()).max().unwrap_or(0);
    if (2..=MAX_IN_A_ROW).contains(&all.len()) && longest < 20 {
        ui.horizontal(|ui| {
            tighten(ui);
            ui.add_space(70.0);
            for series in all {
                show_entry(ui, series);
                ui.add_space(10.0);
            }
        });
    } else if (2..=MAX_ENTRIES).contains(&all.len()) {
        let panel = Panel::right(ui.scope_id().with("legend"))
            .frame(egui::Frame::new().inner_margin(egui::Margin { left: 6, ..0.into() }));
        panel
            .exact_size(28.0 + 5.8 * longest.min(26) as f32)
            .resizable(false)
            .show_separator_line(false)
            .show(ui, |ui| {
                tighten(ui);
                all.iter().for_each(|series| _ = ui.horizontal(|ui| show_entry(ui, series)));
            });
    }
}
