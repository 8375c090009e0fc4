//! Charts as SVG.

use std::ops::Range;

use plotters::coord::Shift;
use plotters::prelude::*;

/// The drawing has whole coordinates, so it is made this much larger than it is shown.
const FINE: u32 = 3;
const SIZE: (u32, u32) = (860 * FINE, 270 * FINE);

/// Okabe and Ito's, which colour-blind readers can tell apart.
pub(super) fn colour(number: usize) -> RGBColor {
    let all = [
        (0, 114, 178),
        (213, 94, 0),
        (0, 158, 115),
        (204, 121, 167),
        (230, 159, 0),
        (86, 180, 233),
    ];
    let (red, green, blue) = all[number % all.len()];
    RGBColor(red, green, blue)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Broken where a value is NaN.
    Line,
    Points,
    /// Faint points, of which many make a shade.
    Cloud,
    /// Its points come in pairs: the low and the high value at one place.
    Band,
    /// Likewise, as error bars.
    Bars,
    /// Each point is an interval of the x axis.
    Spans,
}

#[derive(Debug, Clone)]
pub(super) struct Series {
    pub name: String,
    pub style: Style,
    pub colour: usize,
    points: Vec<[f64; 2]>,
}

#[derive(Debug, Clone)]
pub struct Chart {
    pub(super) caption: String,
    labels: [String; 2],
    pub(super) series: Vec<Series>,
}

/// Not NaN, nor so large that no axis could hold it.
fn is_drawn(point: &[f64; 2]) -> bool {
    point.iter().all(|it| it.abs() < 1e30)
}

/// As few decimals as tell the ticks of this range apart.
fn tick(value: f64, range: &Range<f64>) -> String {
    let decimals = (1.0 - (range.end - range.start).log10()).ceil().clamp(0.0, 12.0) as usize;
    format!(
        "{:.decimals$}",
        if value.abs() < 1e-9 * (range.end - range.start) { 0.0 } else { value }
    )
}

impl Chart {
    pub fn new(
        caption: impl Into<String>,
        x_label: impl Into<String>,
        y_label: impl Into<String>,
    ) -> Self {
        Self {
            caption: caption.into(),
            labels: [x_label.into(), y_label.into()],
            series: Vec::new(),
        }
    }

    /// A series with no name has the colour of the one before, and no legend.
    #[must_use]
    pub fn with(
        mut self,
        name: &str,
        style: Style,
        points: impl IntoIterator<Item = [f64; 2]>,
    ) -> Self {
        let colour = self.series.last().map_or(0, |it| it.colour + usize::from(!name.is_empty()));
        let points = Vec::from_iter(points);
        if points.iter().any(is_drawn) {
            self.series.push(Series { name: name.to_owned(), style, colour, points });
        }
        self
    }

    pub(super) fn ranges(&self) -> Option<[Range<f64>; 2]> {
        let range = |axis: usize, margin: f64| {
            let drawn = self.series.iter().filter(|it| it.style != Style::Spans);
            let values =
                drawn.flat_map(|it| &it.points).filter(|it| is_drawn(it)).map(|it| it[axis]);
            let (low, high) = (values.clone().reduce(f64::min)?, values.reduce(f64::max)?);
            let margin = if high - low > 1e-9 * high.abs() {
                margin * (high - low)
            } else {
                0.05 * high.abs().max(1.0)
            };
            Some(low - margin..high + margin)
        };
        Some([range(0, 0.015)?, range(1, 0.06)?])
    }

    pub(super) fn to_svg(&self) -> String {
        let mut svg = String::new();
        if let Some(ranges) = self.ranges() {
            self.draw(&SVGBackend::with_string(&mut svg, SIZE).into_drawing_area(), ranges)
                .expect("memory takes it");
        }
        svg
    }

    fn draw(
        &self,
        area: &DrawingArea<SVGBackend<'_>, Shift>,
        [across, up]: [Range<f64>; 2],
    ) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        let mut chart = ChartBuilder::on(area)
            .margin(8 * FINE)
            .margin_right(24 * FINE)
            .x_label_area_size(40 * FINE)
            .y_label_area_size(62 * FINE)
            .build_cartesian_2d(across.clone(), up.clone())?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .y_labels(7)
            .bold_line_style(RGBColor(226, 229, 234).stroke_width(2))
            .axis_style(BLACK.stroke_width(2))
            .set_all_tick_mark_size(4 * FINE)
            .label_style(("sans-serif", 16 * FINE))
            .x_label_formatter(&|it| tick(*it, &across))
            .y_label_formatter(&|it| tick(*it, &up))
            .x_desc(&self.labels[0])
            .y_desc(&self.labels[1])
            .draw()?;
        for Series { style, colour: number, points, .. } in &self.series {
            let (colour, at) = (colour(*number), |it: &[f64; 2]| (it[0], it[1]));
            let runs = points.split(|it| !is_drawn(it)).filter(|it| !it.is_empty());
            let all = runs.clone().flatten();
            match style {
                Style::Line => chart.draw_series(runs.map(|run| {
                    PathElement::new(Vec::from_iter(run.iter().map(at)), colour.stroke_width(4))
                })),
                Style::Points => {
                    chart.draw_series(all.map(|it| Circle::new(at(it), 6, colour.filled())))
                }
                Style::Cloud => chart
                    .draw_series(all.map(|it| Circle::new(at(it), 5, colour.mix(0.35).filled()))),
                Style::Band => chart.draw_series(runs.map(|run| {
                    let outline = run.iter().step_by(2).chain(run.iter().skip(1).step_by(2).rev());
                    Polygon::new(Vec::from_iter(outline.map(at)), colour.mix(0.25))
                })),
                Style::Bars => {
                    chart.draw_series(runs.flat_map(|it| it.chunks_exact(2)).map(|pair| {
                        let (low, high) = (pair[0][1], pair[1][1]);
                        ErrorBar::new_vertical(
                            pair[0][0],
                            low,
                            low.midpoint(high),
                            high,
                            colour.filled().stroke_width(3),
                            12,
                        )
                    }))
                }
                Style::Spans => chart.draw_series(
                    all.filter(|it| it[1] > across.start && it[0] < across.end).map(|it| {
                        Rectangle::new(
                            [(it[0].max(across.start), up.start), (it[1].min(across.end), up.end)],
                            colour.mix(0.16).filled(),
                        )
                    }),
                ),
            }?;
        }
        area.present()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absurd_point_breaks_a_line_as_a_missing_one_does() {
        let drawn = |point| {
            let points = [[0.0, 1.0], [1.0, 2.0], point, [3.0, 1.0], [4.0, 2.0]];
            Chart::new("", "s", "W").with("", Style::Line, points).to_svg()
        };
        for point in [[2.0, -1e300], [1e300, 1.0], [1e300, -1e300]] {
            assert_eq!(drawn(point), drawn([2.0, f64::NAN]));
        }
    }
}
