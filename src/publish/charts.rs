//! A report's charts of the results, the traces and the alignment.

use super::Study;
use super::curves::Curve;
use super::page::{Chart, Page, Style};
use crate::analysis::align::evidence::{MarkKind, Seen};
use crate::analysis::stats::{median, spread};
use crate::signal::numbers::prefix;
use crate::signal::{Control, Result, seconds_between, to_ns};

const COLUMNS: i64 = 900;
const MAX_CURVES: usize = 6;
pub const MAX_POINTS: usize = 1500;
/// The calls that the closer look shows.
const SHOWN_CALLS: usize = 6;

impl Study {
    pub fn add_kernel_chart(&self, page: &mut Page) {
        let Some(kernels) = self.analysis().map(|it| &it.kernels).filter(|it| it.len() > 3) else {
            return;
        };
        let bars = spread(kernels.len(), MAX_POINTS).flat_map(|number| {
            let it = &kernels[number].figures;
            let bar = it.power_w.map(|watts| {
                [-1.0, 1.0]
                    .map(|side| [number as f64 + 1.0, watts + side * it.power_u95_w.unwrap_or(0.0)])
            });
            bar.into_iter().flatten()
        });
        let caption = "Each kernel's mean power, with its 95% interval. Systematic errors move \
                       them all alike.";
        page.chart(Chart::new(caption, "kernel, by its number in the table", "power [W]").with(
            "",
            Style::Bars,
            bars,
        ));
    }

    /// Times count from the main stream's first sample, in units of `factor` seconds from
    /// `within_s`'s start.
    fn with_curve(
        &self,
        chart: Chart,
        curve: &Curve,
        within_s: [f64; 2],
        factor: f64,
        control: &Control,
    ) -> Result<Chart> {
        let (origin_ns, mut means, mut band) = (self.extent_ns()[0], Vec::new(), Vec::new());
        self.for_each_bin(
            curve,
            to_ns(within_s[1] - within_s[0]) / COLUMNS,
            control,
            |times_ns, summary| {
                let time_s = seconds_between(origin_ns, times_ns[0].midpoint(times_ns[1]));
                if (within_s[0]..=within_s[1]).contains(&time_s)
                    && means.len() < 8 * COLUMNS as usize
                {
                    let at = (time_s - within_s[0]) / factor;
                    means.push([at, summary.mean().unwrap_or(f64::NAN)]);
                    band.extend([[at, summary.min], [at, summary.max]]);
                }
            },
        )?;
        let is_thick = band.chunks(2).any(|it| it[0][1] < it[1][1]);
        let name = format!("{} ({})", curve.power.address, curve.source.name());
        let is_drawn = means.iter().any(|it| it[1].is_finite());
        Ok(chart.with(&name, Style::Line, means).with(
            "",
            Style::Band,
            band.into_iter().filter(|_| is_thick && is_drawn),
        ))
    }

    pub fn add_traces(&self, page: &mut Page, control: &Control) -> Result<()> {
        let ([first_ns, last_ns], mut curves) = (self.extent_ns(), self.curves()?);
        let analysed = self.evidence.aligned.first().map(|it| &it.0);
        curves.sort_by_key(|it| {
            (
                it.power.stream != self.axes.main,
                analysed.is_none_or(|main| main.address != it.power.address),
            )
        });
        let length_s = seconds_between(first_ns, last_ns);
        let more = if curves.len() > MAX_CURVES {
            format!(" These are {MAX_CURVES} of {} powers.", curves.len())
        } else {
            String::new()
        };
        let mut whole = Chart::new(
            format!(
                "The whole recording. A line is the mean, and a band reaches to the \
                 extremes.{more}"
            ),
            "time [s]",
            "power [W]",
        );
        for curve in curves.iter().take(MAX_CURVES) {
            whole = self.with_curve(whole, curve, [0.0, length_s], 1.0, control)?;
        }
        page.heading("Traces");
        page.chart(whole);
        let marks = |kind| {
            self.evidence
                .marks
                .iter()
                .filter(move |it| it.kind == kind && self.analysis().is_some())
        };
        let calls = Vec::from_iter(
            marks(MarkKind::Call).filter(|it| (0.0..length_s).contains(&it.start_s)),
        );
        let shown =
            &calls[calls.len().saturating_sub(SHOWN_CALLS) / 2..][..calls.len().min(SHOWN_CALLS)];
        let (Some(first), Some(last), Some(curve)) = (shown.first(), shown.last(), curves.first())
        else {
            return Ok(());
        };
        let margin_s = 0.06 * (last.end_s - first.start_s);
        let within_s = [first.start_s - margin_s, last.end_s + margin_s];
        let (letter, factor) = prefix((within_s[1] - within_s[0]).min(1.0));
        let caption = format!(
            "Calls from the middle of the run, {:.3} s in, where the alignment puts them.",
            within_s[0]
        );
        let mut close = self.with_curve(
            Chart::new(caption, format!("time [{letter}s]"), "power [W]"),
            curve,
            within_s,
            factor,
            control,
        )?;
        for (name, kind) in [("calls", MarkKind::Call), ("markers", MarkKind::Marker)] {
            let near = marks(kind).filter(|it| it.end_s > within_s[0] && it.start_s < within_s[1]);
            close = close.with(
                name,
                Style::Spans,
                near.map(|it| [it.start_s, it.end_s].map(|it| (it - within_s[0]) / factor)),
            );
        }
        page.chart(close);
        Ok(())
    }

    pub fn add_evidence(&self, page: &mut Page) {
        let evidence = &self.evidence;
        if evidence.is_refused {
            page.heading("Alignment");
            page.paragraph("It was refused. The charts show the attempt that came nearest.");
        }
        for overlay in evidence.overlays.iter().take(2) {
            let (letter, factor) = prefix(overlay.length_s.min(1.0));
            let scaled = |points: &[[f64; 2]]| {
                Vec::from_iter(points.iter().map(|it| [it[0] / factor, it[1]]))
            };
            let what = overlay.pattern.as_ref().map_or("kernels' starts".to_owned(), |it| {
                format!("markers of the pattern {it:.40}")
            });
            let caption = format!(
                "{} {what} on top of each other. The first and the last agree only if offset and \
                 drift are right.",
                overlay.count
            );
            page.chart(
                Chart::new(caption, format!("time from its start [{letter}s]"), "power [W]")
                    .with("their average", Style::Line, scaled(&overlay.average))
                    .with("the first", Style::Points, scaled(&overlay.ends[0].1))
                    .with("the last", Style::Points, scaled(&overlay.ends[1].1)),
            );
        }
        let all = &evidence.landmarks;
        let (letter, factor) =
            prefix(3.0 * median(all.iter().filter_map(|it| Some(it.residual_s?.abs()))).max(1e-9));
        let found = spread(all.len(), MAX_POINTS)
            .filter_map(|it| Some([all[it].start_s, all[it].residual_s? / factor]));
        let missed = all
            .iter()
            .filter(|it| it.seen == Seen::Missed)
            .take(MAX_POINTS)
            .map(|it| [it.start_s, 0.0]);
        if all.len() > 2 {
            let caption =
                "How much later each marker or edge was found than the fitted clocks put it.";
            page.chart(
                Chart::new(caption, "time [s]", format!("residual [{letter}s]"))
                    .with("found", Style::Cloud, found)
                    .with("missed", Style::Points, missed),
            );
        }
    }
}
