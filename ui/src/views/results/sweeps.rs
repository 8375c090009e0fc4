//! Any figure against any parameter or other figure, with a line for each value of the rest.

use std::collections::{HashMap, HashSet};

use egui::Ui;
use wattbench::jobs::{Analysis, Kernel};
use wattbench::view::schema::{Quantity, spelled};

use crate::capture::Opened;
use crate::plot::{self, Axis, Chart, Figure, Point, Series, Style};
use crate::widgets;
use crate::workspace::Workspace;

/// With more, the lines would say nothing, and all kernels are one cloud.
const MAX_SERIES: usize = 60;
const SPEED: &str = "speed";
const PER_OPERATION: &str = "energy per operation";

/// For x and y: a place among the quantities, and whether the axis is logarithmic.
type Choice = [(usize, bool); 2];

#[derive(Default)]
pub struct Sweeps {
    quantities: Vec<Quantity>,
    /// The parameter that a line runs along where x is no parameter.
    along: Option<usize>,
    choices: [Choice; 2],
    figures: Option<[Figure; 2]>,
}

impl Sweeps {
    pub fn redraw(&mut self) {
        self.figures = None;
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.quantities.iter().position(|it| !it.is_parameter && it.name == name)
    }

    /// The pairs of plots that this analysis can show, the most telling first.
    fn presets(&self) -> Vec<(&'static str, [Choice; 2])> {
        let (linear, log) = (
            |name| self.find(name).map(|it| (it, false)),
            |name| self.find(name).map(|it| (it, true)),
        );
        let swept = self.along.map(|it| (it, true));
        let pairs = [
            ("Speed and power by sweep", [[swept, log(SPEED)], [swept, linear("power")]]),
            (
                "Power and efficiency by speed",
                [[linear(SPEED), linear("power")], [log(SPEED), log(PER_OPERATION)]],
            ),
            ("Energy and power by sweep", [[swept, linear("energy")], [swept, linear("power")]]),
            (
                "Energy and power by time",
                [[linear("time"), linear("energy")], [linear("time"), linear("power")]],
            ),
        ];
        pairs
            .into_iter()
            .filter_map(|(name, [[a, b], [c, d]])| Some((name, [[a?, b?], [c?, d?]])))
            .collect()
    }

    fn prepare(&mut self, analysis: &Analysis) {
        self.quantities = analysis.kernel_table(&analysis.all_kernels()).quantities();
        let values = |quantity: &Quantity| {
            let known = quantity.values.iter().filter_map(|it| it.0);
            known.map(f64::to_bits).collect::<HashSet<_>>().len()
        };
        let swept =
            self.quantities.iter().enumerate().filter(|it| it.1.is_parameter && values(it.1) > 1);
        self.along = swept.max_by_key(|it| values(it.1)).map(|it| it.0);
        self.choices = self.presets().first().map(|preset| preset.1).unwrap_or_default();
    }

    fn figure(&self, analysis: &Analysis, shown: &[usize], choice: Choice) -> Figure {
        let ([x, y], kernels) = (choice.map(|it| &self.quantities[it.0]), analysis.all_kernels());
        let along =
            Some(x).filter(|x| x.is_parameter).or(self.along.map(|it| &self.quantities[it]));
        // A configuration's name ends in its parameters' values.
        let family = |it: &Kernel| {
            let values: Vec<String> = it.parameters.values().map(spelled).collect();
            it.name.strip_suffix(&format!("-{}", values.join("x"))).unwrap_or(&it.name).to_owned()
        };
        let has_families = kernels.iter().any(|it| family(it.1) != family(kernels[0].1));
        let (mut series, mut places, mut rows) =
            (Vec::<Series>::new(), HashMap::new(), shown.to_vec());
        rows.sort_unstable();
        for row in rows {
            let kernel = kernels[row].1;
            let ((Some(at_x), _), (Some(at_y), uncertainty)) = (x.values[row], y.values[row])
            else {
                continue;
            };
            let rest =
                kernel.parameters.iter().filter(|it| along.is_none_or(|along| along.name != *it.0));
            let words = has_families
                .then(|| family(kernel))
                .into_iter()
                .chain(rest.map(|(name, value)| format!("{name} {}", spelled(value))));
            let name = widgets::filled(&words.collect::<Vec<_>>().join(", "))
                .unwrap_or_else(|| family(kernel));
            let place = *places.entry(name.clone()).or_insert(series.len());
            if place == series.len() {
                let style = if x.is_parameter { Style::JoinedSymbols } else { Style::Symbols };
                series.push(Series { name, style, hue: place, points: Vec::new() });
            }
            series[place].points.push(Point {
                at: [at_x, at_y],
                uncertainty,
                tag: Some(row),
                label: kernel.name.clone(),
            });
        }
        if series.len() > MAX_SERIES {
            series = vec![Series::new(
                "kernels",
                Style::Symbols,
                0,
                series.into_iter().flat_map(|it| it.points),
            )];
        }
        series.iter_mut().for_each(|it| it.points.sort_by(|a, b| a.at[0].total_cmp(&b.at[0])));
        let axis = |it: &Quantity, is_logarithmic| Axis {
            is_logarithmic,
            ..Axis::new(&it.name, &it.unit)
        };
        let title = format!("{} against {}", widgets::sentence(&y.name), x.name);
        let chart = Chart::new(title, axis(x, choice[0].1), axis(y, choice[1].1), series);
        Figure(Chart { caution: super::caution(analysis), ..chart })
    }

    /// Gives whether one was chosen.
    pub fn choose_preset(&mut self, ui: &mut Ui, analysis: &Analysis, is_shown: bool) -> bool {
        if self.quantities.is_empty() {
            self.prepare(analysis);
        }
        let mut is_chosen = false;
        for (name, choices) in self.presets() {
            if ui.selectable_label(is_shown && self.choices == choices, name).clicked() {
                (self.choices, self.figures, is_chosen) = (choices, None, true);
            }
        }
        is_chosen
    }

    fn choose_axes(&mut self, ui: &mut Ui, plot: usize) {
        for (axis, letter) in [(1, "y"), (0, "x")] {
            let (name, (quantity, is_logarithmic)) =
                (format!("{letter} of plot {}", plot + 1), &mut self.choices[plot][axis]);
            ui.weak(letter);
            let names = self.quantities.iter().map(|it| it.name.clone()).enumerate();
            *quantity = widgets::choice(ui, &name, &self.quantities[*quantity].name, 110.0, names)
                .unwrap_or(*quantity);
            ui.checkbox(is_logarithmic, "log").accessible_name(format!("Logarithmic {name}"));
        }
    }

    /// Gives the row of a point that was clicked.
    pub fn show(
        &mut self,
        ui: &mut Ui,
        analysis: &Analysis,
        shown: &[usize],
        opened: &Opened,
        workspace: &mut Workspace,
    ) -> Option<usize> {
        if self.quantities.is_empty() {
            plot::absent(ui, "No kernel has a figure to plot.");
            return None;
        }
        let (before, mut clicked) = (self.choices, None);

        let figures = self
            .figures
            .take()
            .unwrap_or_else(|| before.map(|it| self.figure(analysis, shown, it)));
        plot::cells(ui, [2, 1], |ui, plot| {
            clicked =
                clicked
                    .or(figures[plot]
                        .show_with(ui, opened, workspace, |ui| self.choose_axes(ui, plot)));
        });
        self.figures = Some(figures).filter(|_| before == self.choices);
        if self.figures.is_none() {
            ui.ctx().request_repaint();
        }
        clicked
    }
}
