//! Each call's figures over the run, where drift and stray calls show.

use std::collections::HashSet;

use wattbench::jobs::{Analysis, Figures};
use wattbench::view::Mark;
use wattbench::view::schema::Uncertain;

use crate::capture::Inspection;
use crate::plot::{Axis, Chart, Figure, Point, Series, Style, thinned};

pub struct CallPlots {
    pub figures: [Figure; 2],
    /// What the points' tags count.
    pub marks: Vec<Mark>,
}

impl CallPlots {
    /// `shown` are places among the analysis's kernels.
    pub fn new(inspection: &Inspection, analysis: &Analysis, shown: &[usize]) -> Self {
        let kernels = analysis.all_kernels();
        let wanted = |&row: &usize| (super::mark_kind(kernels[row].0), &*kernels[row].1.name);
        let wanted: HashSet<_> = shown.iter().map(wanted).collect();
        let marks = inspection.tracks.iter().flat_map(|track| &track.marks);
        let marks: Vec<Mark> =
            marks.filter(|it| wanted.contains(&(it.kind, &it.name))).cloned().collect();
        let figure = |name: &str, unit, value: fn(&Figures) -> Uncertain| {
            let mut points: [Vec<Point>; 3] = Default::default();
            for (tag, mark) in marks.iter().enumerate() {
                let Some(call) = inspection.region(mark) else { continue };
                let (Some(y), uncertainty) = value(&call.figures) else { continue };
                let class =
                    if call.left_out.is_some() { 2 } else { usize::from(!call.flags.is_empty()) };
                // Many bars would hide the points.
                let uncertainty = uncertainty.filter(|_| marks.len() <= 200);
                points[class].push(Point {
                    at: [mark.start_s, y],
                    uncertainty,
                    tag: Some(tag),
                    label: mark.name.clone(),
                });
            }
            let classes =
                [("calls", Style::Dots), ("flagged", Style::Symbols), ("left out", Style::Crosses)];
            let series = classes.into_iter().zip(points).enumerate();
            let series = series.map(|(hue, ((name, style), points))| {
                Series::new(name, style, hue, thinned(points))
            });
            let chart = Chart::new(
                format!("The {name} of each call"),
                Axis::new("time in the run", "s"),
                Axis::new(name, unit),
                series.collect(),
            );
            Figure(Chart { caution: super::caution(analysis), ..chart })
        };
        let figures = [
            figure("energy", "J", |it| (it.energy_j, it.u95_j)),
            figure("power", "W", |it| (it.power_w, it.power_u95_w)),
        ];
        Self { figures, marks }
    }
}
