//! What the alignment rests on: the markers on top of each other, and each one's fit.

use egui::{CentralPanel, Ui};
use wattbench::jobs::{AlignOn, Analysis};
use wattbench::view::numbers::{quantity, with_u95};
use wattbench::view::{Evidence, Landmark, Overlay, Seen};

use super::analysing;
use crate::capture::{Findings, Opened};
use crate::plot::{self, Axis, Figure, Point, Series, Style, thinned};
use crate::widgets::{self, counted};
use crate::workspace::{Action, Workspace};

#[derive(Default)]
pub struct AlignmentView {
    overlay: usize,
    figures: Option<[Result<Figure, &'static str>; 4]>,
}

fn noun(evidence: &Evidence) -> &'static str {
    if evidence.overlays.first().is_some_and(|it| it.pattern.is_none()) {
        "kernel start"
    } else {
        "marker"
    }
}

fn overlaid(overlay: &Overlay, noun: &str) -> [Figure; 2] {
    let figure = |title: String, series| {
        let figure = Figure::new(
            title,
            Axis::new("time from its start", "s"),
            Axis::new("power", "W"),
            series,
        );
        let end_s = overlay.pattern.as_ref().map(|_| overlay.length_s);
        Figure { rules_x: [0.0].into_iter().chain(end_s).collect(), ..figure }
    };
    let average = |hue| Series::new("average", Style::Line, hue, overlay.average.iter().copied());
    let end = |which: usize, name: &str| {
        let (number, samples) = &overlay.ends[which];
        let point = |&at: &[f64; 2]| Point { tag: Some(*number), ..at.into() };
        let style = if samples.len() > 150 { Style::Line } else { Style::JoinedSymbols };
        Series::new(name, style, which, samples.iter().map(point))
    };
    [
        figure(
            format!("{} on their average", counted(overlay.count as u64, noun)),
            vec![average(1)],
        )
        .over(&overlay.density),
        figure(
            format!("The first and the last {noun}"),
            vec![average(6), end(0, "first"), end(1, "last")],
        ),
    ]
}

fn over_the_run(
    evidence: &Evidence,
    title: &str,
    y: Axis,
    value: fn(&Landmark) -> Option<f64>,
) -> Option<Figure> {
    let noun = noun(evidence);
    let point = |it: &Landmark, y: f64| Point { tag: Some(it.number), ..[it.start_s, y].into() };
    let labelled = |points: Vec<Point>| {
        let label =
            |it: Point| Point { label: format!("{noun} {}", it.tag.unwrap_or(0) + 1), ..it };
        thinned(points).into_iter().map(label)
    };
    let found: Vec<Point> =
        evidence.landmarks.iter().filter_map(|it| Some(point(it, value(it)?))).collect();
    let floor = found.iter().map(|it| it.at[1]).reduce(f64::min)?;
    let absent = |seen| {
        let landmarks = evidence.landmarks.iter().filter(|it| it.seen == seen);
        labelled(landmarks.map(|it| point(it, floor)).collect())
    };
    let mut series = vec![
        Series::new("found", Style::Dots, 0, labelled(found)),
        Series::new("not found", Style::Crosses, 0, absent(Seen::Missed)),
        Series::new("not recorded", Style::Symbols, 1, absent(Seen::Lost)),
    ];
    series.retain(|series| !series.points.is_empty());
    Some(Figure::new(title, Axis::new("time in the run", "s"), y, series))
}

/// After a refusal: the rhythm that the events have, beside the rhythm that the trace has.
fn spacings(evidence: &Evidence) -> Option<Figure> {
    let spaced = |starts_s: &[f64], is_tagged: bool| {
        let point = |(number, pair): (usize, &[f64])| Point {
            tag: is_tagged.then_some(number),
            ..[pair[0], pair[1] - pair[0]].into()
        };
        thinned(starts_s.windows(2).enumerate().map(point).collect())
    };
    let expected_s: Vec<f64> = evidence.landmarks.iter().map(|it| it.start_s).collect();
    let series = vec![
        Series::new("in the events", Style::Symbols, 1, spaced(&expected_s, true)),
        Series::new("in the trace", Style::Dots, 0, spaced(&evidence.look_alikes_s, false)),
    ];
    let (title, y) = (
        format!("The spacing of what looks like a {}", noun(evidence)),
        Axis::new("time to the next", "s"),
    );
    let has_any = series.iter().any(|series| !series.points.is_empty());
    has_any.then(|| {
        Figure::new(
            title,
            Axis::new("time in the run", "s"),
            Axis { is_logarithmic: true, ..y },
            series,
        )
    })
}

fn figures(evidence: &Evidence, overlay: usize) -> [Result<Figure, &'static str>; 4] {
    let [all, ends] = match evidence.overlays.get(overlay) {
        Some(overlay) => overlaid(overlay, noun(evidence)).map(Ok),
        None => [
            Err("Nothing in the trace could be matched, so there is nothing to overlay."),
            Err("The Trace view shows what was recorded."),
        ],
    };
    let likeness = match evidence.is_refused {
        true => spacings(evidence).ok_or("Nothing in the trace looks like a marker."),
        false => over_the_run(
            evidence,
            "Correlation with the average",
            Axis::new("correlation", ""),
            |it| it.correlation,
        )
        .ok_or("There are no correlations."),
    };
    let residuals = over_the_run(
        evidence,
        "Timing residual",
        Axis::new("later than the clocks say", "s"),
        |it| it.residual_s,
    );
    let mut figures =
        [all, ends, likeness, residuals.ok_or("None was found, so there are no residuals.")];
    for figure in figures.iter_mut().flatten().filter(|_| evidence.is_refused) {
        figure.title += " (refused)";
    }
    figures
}

fn show_clock(ui: &mut Ui, analysis: &Analysis) {
    let (markers, clock) = (&analysis.markers, &analysis.clock);
    ui.strong(match clock.aligned_on {
        AlignOn::Markers => {
            format!("{} of {} markers found", markers.found, markers.expected - markers.too_brief)
        }
        _ => format!("Aligned on {}", counted(clock.points as u64, "kernel start")),
    });
    let facts = [
        ("offset", Some(with_u95(Some(clock.offset_s), Some(clock.offset_u95_s), 1.0) + " s")),
        (
            "drift",
            clock.drift_ppm.map(|_| with_u95(clock.drift_ppm, clock.drift_u95_ppm, 1.0) + " ppm"),
        ),
        ("residual", clock.residual_s.map(|residual_s| quantity(residual_s, "s"))),
        ("lag", Some(quantity(clock.time_constant_s, "s"))),
    ];
    for (name, value) in facts {
        ui.separator();
        ui.weak(name);
        ui.label(value.as_deref().unwrap_or("not known"));
    }
}

impl AlignmentView {
    fn choose_overlay(&mut self, ui: &mut Ui, overlays: &[Overlay]) {
        let text = |it: &Overlay| {
            format!(
                "{:.16} in {}",
                it.pattern.as_deref().unwrap_or_default(),
                quantity(it.length_s, "s")
            )
        };
        let choices = overlays.iter().map(text).enumerate();
        if let Some(chosen) =
            widgets::choice(ui, "Marker to overlay", &text(&overlays[self.overlay]), 150.0, choices)
        {
            (self.overlay, self.figures) = (chosen, None);
        }
    }

    pub fn show(&mut self, ui: &mut Ui, opened: &mut Opened, workspace: &mut Workspace) {
        let Some(inspection) = analysing::show(ui, opened, workspace) else { return };
        let evidence = &inspection.evidence;
        CentralPanel::default_margins().show(ui, |ui| {
            match &inspection.findings {
                Err(error) => {
                    widgets::error(ui, error);
                    analysing::offer_circuit(ui, opened, workspace);
                    if !evidence.is_refused && evidence.landmarks.is_empty() {
                        return;
                    } else if evidence.is_refused {
                        widgets::hint(
                            ui,
                            "Below is the best attempt, which was refused. No energy rests on it.",
                        );
                    }
                }
                Ok(Findings::Kernels(analysis)) if analysis.clock.aligned_on != AlignOn::Clock => {
                    ui.horizontal_wrapped(|ui| {
                        show_clock(ui, analysis);
                        if evidence.overlays.len() > 1 {
                            self.choose_overlay(ui, &evidence.overlays);
                        }
                    });
                    widgets::hint(
                        ui,
                        &format!("Click a point to see its {} in the trace.", noun(evidence)),
                    );
                }
                Ok(_) => {
                    let advice =
                        "The sensor's readings have the target's own timestamps, as the events do.";
                    return widgets::empty(ui, "There is nothing to align", advice, |_| ());
                }
            }
            let figures = self.figures.get_or_insert_with(|| figures(evidence, self.overlay));
            let mut show = |ui: &mut Ui, figure: &Result<Figure, &str>| match figure {
                Ok(figure) => {
                    let clicked = figure
                        .show(ui, &*opened, workspace)
                        .and_then(|it| evidence.landmarks.get(it));
                    if let Some(it) = clicked {
                        workspace.ask(Action::ShowTime(it.start_s..it.start_s + it.length_s));
                    }
                }
                Err(why) => plot::absent(ui, why),
            };
            // Kernels' starts have no correlation, and their residuals take the room.
            let lower = if figures[2].is_err() && !evidence.is_refused {
                &figures[3..]
            } else {
                &figures[2..]
            };
            plot::cells(ui, [1, 2], |ui, row| {
                let row = [&figures[..2], lower][row];
                plot::cells(ui, [row.len(), 1], |ui, column| show(ui, &row[column]));
            });
        });
    }
}
