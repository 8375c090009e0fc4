//! The sections on results and their quality, which a data card and a report share.

use super::page::Page;
use super::{Results, Study};
use crate::analysis::align::AlignOn;
use crate::analysis::energy::{BudgetLine, Kernel, LeftOut};
use crate::analysis::pipeline::analyze::Analysis;
use crate::analysis::stats::{known, quantile};
use crate::signal::numbers::{prefix, quantity, significant, with_u95};
use crate::signal::{Control, Result, Source, seconds_between};

const MAX_LISTED_GAPS: usize = 20;

fn pairs(
    page: &mut Page,
    headings: [&str; 2],
    rows: impl IntoIterator<Item = (&'static str, Option<String>)>,
) {
    page.table(
        &headings,
        2,
        rows.into_iter().filter_map(|(name, value)| Some(vec![name.to_owned(), value?])),
    );
}

fn kernel_table(page: &mut Page, what: &str, kernels: &[Kernel]) {
    let least = |figure: fn(&Kernel) -> Option<f64>| {
        prefix(kernels.iter().filter_map(figure).fold(1.0, f64::min))
    };
    let ((time, seconds), (energy, joules)) =
        (least(|it| it.duration_s), least(|it| it.figures.energy_j));
    let headings = [
        what.to_owned(),
        "no.".to_owned(),
        "calls used".to_owned(),
        "loops".to_owned(),
        format!("time [{time}s]"),
        format!("energy [{energy}J]"),
        format!("scatter [{energy}J]"),
        "power [W]".to_owned(),
        format!("above idle [{energy}J]"),
    ];
    page.table(
        &headings,
        1,
        kernels.iter().zip(1..).map(|(kernel, number): (_, usize)| {
            let it = &kernel.figures;
            vec![
                kernel.name.clone(),
                number.to_string(),
                format!("{}/{}", kernel.calls_used, kernel.calls),
                kernel.loops.map_or("-".to_owned(), |it| it.to_string()),
                significant(kernel.duration_s.map(|it| it / seconds), 4),
                with_u95(it.energy_j, it.u95_j, joules),
                significant(it.repeat_u95_j.map(|it| it / joules), 2),
                with_u95(it.power_w, it.power_u95_w, 1.0),
                with_u95(it.above_idle_j, it.above_idle_u95_j, joules),
            ]
        }),
    );
}

fn exclusions(analysis: &Analysis) -> impl Iterator<Item = Vec<String>> {
    let reasons = [
        (LeftOut::Gap, "in a gap, or outside the recording"),
        (LeftOut::Clipped, "clipped"),
        (LeftOut::Unconfirmed, "where the alignment is not confirmed"),
        (LeftOut::ProbeOff, "with a probe off"),
        (LeftOut::Unsettled, "before the power had settled"),
        (LeftOut::TooBrief, "too brief for the sensor"),
        (LeftOut::Profiled, "run only for their counters"),
    ];
    reasons.into_iter().filter_map(|(reason, words)| {
        let count = analysis.regions.iter().filter(|it| it.left_out == Some(reason)).count();
        (count > 0)
            .then(|| vec![words.to_owned(), format!("{count} of {}", analysis.regions.len())])
    })
}

impl Study {
    pub fn add_cautions(&self, page: &mut Page) {
        if !self.diagnostics.is_empty() {
            page.heading("Cautions");
            page.list(self.diagnostics.iter().map(|it| it.message.clone()));
        }
    }

    pub fn add_results(&self, page: &mut Page) {
        match &self.results {
            Results::Kernels(analysis) => {
                page.paragraph(format!(
                    "Source: {}, covering {}. ± is a 95% interval over every known error, and \
                     scatter is its part from repeated calls.",
                    self.source().name(),
                    analysis.coverage.summary()
                ));
                let layers =
                    ["kernel", "named region", "traced kernel"].into_iter().zip(analysis.layers());
                layers.for_each(|(what, layer)| kernel_table(page, what, layer.1));
            }
            Results::Command(summary, _) => {
                page.paragraph(
                    "± is a 95% interval over every known error. Several channels may measure the \
                     same thing; a total counts each once.",
                );
                let headings = [
                    "of",
                    "channel",
                    "source",
                    "time [s]",
                    "energy [J]",
                    "power [W]",
                    "above baseline [J]",
                ];
                page.table(
                    &headings,
                    3,
                    summary.all_energies().into_iter().map(
                        |super::csv::Entry {
                             name,
                             channel,
                             duration_s,
                             energy: it,
                             source,
                             ..
                         }| {
                            vec![
                                name.to_owned(),
                                if summary.totals.iter().any(|total| total.name == channel) {
                                    format!("all {channel}")
                                } else {
                                    channel.to_owned()
                                },
                                source.name().to_owned(),
                                significant(Some(duration_s), 4),
                                with_u95(it.energy_j, it.u95_j, 1.0),
                                significant(it.power_w, 4),
                                with_u95(it.above_baseline_j, it.above_baseline_u95_j, 1.0),
                            ]
                        },
                    ),
                );
            }
            Results::None(error) if !self.info.events.is_empty() => {
                page.notice(format!("No kernel has an energy: {}.", error.cause))
            }
            Results::None(_) => page.paragraph(
                "The capture has no events, so its energies are those of the whole recording, \
                 below.",
            ),
        }
    }

    pub fn add_recording(&self, page: &mut Page, control: &Control) -> Result<()> {
        page.heading("The recording");
        let headings = ["stream", "from", "on the common axis by", "samples", "length [s]", "gaps"];
        page.table(
            &headings,
            3,
            self.info.streams.iter().zip(&self.axes.streams).map(|(it, axis)| {
                let basis = axis.as_ref().map_or("nothing", |it| it.basis);
                vec![
                    it.name.clone(),
                    it.origin.clone(),
                    basis.to_owned(),
                    it.samples.to_string(),
                    format!("{:.3}", it.duration_s),
                    it.gaps.to_string(),
                ]
            }),
        );
        let mut rows = Vec::new();
        for curve in self.curves()? {
            let (duration_s, energy_j) = self.whole(&curve, control)?;
            rows.push(vec![
                curve.power.address,
                curve.source.name().to_owned(),
                format!("{duration_s:.3}"),
                significant(energy_j, 6),
            ]);
        }
        page.table(&["power", "source", "recorded [s]", "energy [J]"], 2, rows);
        Ok(())
    }

    pub fn add_alignment(&self, page: &mut Page) {
        let Some(Analysis { markers, clock, .. }) = self.analysis() else { return };
        let correlations = || markers.correlations.iter().flatten().copied();
        let seconds = |it: f64| quantity(it, "s");
        page.heading("Alignment");
        pairs(
            page,
            ["alignment", "quality"],
            [
                (
                    "rests on",
                    Some(match clock.aligned_on {
                        AlignOn::Markers => format!(
                            "{} markers found, {} missed and {} lost, of {}",
                            markers.found, markers.missed, markers.lost, markers.expected
                        ),
                        AlignOn::Edges => format!("{} rising edges", clock.points),
                        AlignOn::Clock => "the target's own timestamps".to_owned(),
                    }),
                ),
                (
                    "markers' correlation",
                    known(quantile(correlations(), 0.5)).map(|median| {
                        format!("median {median:.3}, least {:.3}", quantile(correlations(), 0.0))
                    }),
                ),
                (
                    "offset",
                    Some(with_u95(Some(clock.offset_s), Some(clock.offset_u95_s), 1.0) + " s"),
                ),
                (
                    "drift",
                    Some(clock.drift_ppm.map_or("not known".to_owned(), |_| {
                        with_u95(clock.drift_ppm, clock.drift_u95_ppm, 1.0) + " ppm"
                    })),
                ),
                ("u95 of the map", Some(seconds(clock.u95_s))),
                ("scatter about it", clock.residual_s.map(seconds)),
                ("wander", Some(clock.wander_s).filter(|&it| it > 0.0).map(seconds)),
                ("lag of supply and instrument", Some(seconds(clock.time_constant_s))),
            ],
        );
    }

    pub fn add_exclusions(&self, page: &mut Page) -> Result<()> {
        let (mut gaps, mut count) = (Vec::new(), 0);
        for (stream, about) in self.info.streams.iter().enumerate().filter(|it| it.1.gaps > 0) {
            let mut before_ns = None;
            self.capture.for_each_info(stream, 0, &mut |info| {
                let from_ns = before_ns.replace(info.last_ns).unwrap_or(info.first_ns);
                let Some(gap) = info.gap_before else { return };
                let length = quantity(seconds_between(from_ns, info.first_ns), "s");
                count += 1;
                gaps.extend((count <= MAX_LISTED_GAPS).then(|| {
                    vec![
                        about.name.clone(),
                        gap.cause.name().to_owned(),
                        format!("{:.6}", seconds_between(0, from_ns)),
                        if gap.starts_span { format!("about {length}") } else { length },
                    ]
                }));
            })?;
        }
        let channels = self
            .info
            .streams
            .iter()
            .flat_map(|stream| stream.channels.iter().map(move |it| (stream, it)));
        let flawed = Vec::from_iter(channels.filter(|(_, it)| it.missing + it.clipped > 0).map(
            |(stream, it)| {
                vec![
                    format!("{}:{}", stream.name, it.name),
                    it.missing.to_string(),
                    it.clipped.to_string(),
                ]
            },
        ));
        let left_out = Vec::from_iter(self.analysis().into_iter().flat_map(exclusions));
        page.heading("Gaps and exclusions");
        if gaps.is_empty() && flawed.is_empty() && left_out.is_empty() {
            page.paragraph(
                "There is no gap, no value is missing or clipped, and no call was left out.",
            );
        }
        page.table(&["gap in", "cause", "at its own time [s]", "length"], 2, gaps);
        (count > MAX_LISTED_GAPS)
            .then(|| page.paragraph(format!("These are the first of {count} gaps.")));
        page.table(&["channel", "missing values", "clipped values"], 1, flawed);
        page.table(&["calls left out", "count"], 1, left_out);
        Ok(())
    }

    pub fn add_budget(&self, page: &mut Page) {
        let notes = match &self.results {
            Results::Kernels(analysis) => &analysis.uncertainty,
            Results::Command(summary, _) => &summary.uncertainty,
            Results::None(_) => return,
        };
        page.heading("Uncertainty budget");
        let kernels = self
            .analysis()
            .into_iter()
            .flat_map(|it| &it.kernels)
            .filter(|it| it.figures.energy_j.is_some());
        let mut kernels = Vec::from_iter(kernels);
        kernels.sort_by(|a, b| {
            a.figures.energy_j.unwrap_or(0.0).total_cmp(&b.figures.energy_j.unwrap_or(0.0))
        });
        if let Some((kernel, budget)) =
            kernels.get(kernels.len() / 2).and_then(|it| Some((it, it.budget.as_ref()?)))
        {
            let (letter, joules) = prefix(budget.standard_uncertainty_j);
            let size = |it: Option<f64>| significant(it.map(|it| it / joules), 2);
            page.paragraph(format!(
                "Of {}, the kernel of median energy: {} {letter}J, with a coverage factor of {}. \
                 The largest term is {}.",
                kernel.name,
                with_u95(kernel.figures.energy_j, kernel.figures.u95_j, joules),
                significant(budget.coverage_factor, 3),
                budget.largest
            ));
            let row = |it: &BudgetLine| {
                vec![
                    format!("{}{}", it.name, if it.unchecked { " (unchecked)" } else { "" }),
                    if it.systematic { "systematic" } else { "random" }.to_owned(),
                    it.standard_uncertainty_j.map_or("unknown".to_owned(), |it| size(Some(it))),
                    it.share.map_or("-".to_owned(), |it| format!("{:.1}%", 100.0 * it)),
                    size(it.above_idle_j),
                ]
            };
            let all = vec![
                "all that is known".to_owned(),
                String::new(),
                size(Some(budget.standard_uncertainty_j)),
            ];
            let headings = [
                "term",
                "kind",
                &format!("standard uncertainty [{letter}J]"),
                "share of the variance",
                &format!("above idle [{letter}J]"),
            ];
            page.table(&headings, 2, budget.terms.iter().map(row).chain([all]));
        } else {
            page.paragraph(format!("The intervals include: {}.", notes.included.join("; ")));
        }
        let lists = [
            ("Of unknown size, and not included", &notes.unknown),
            ("Not checked against a datasheet", &notes.unchecked),
        ];
        page.list(
            lists
                .iter()
                .filter(|it| !it.1.is_empty())
                .map(|(what, items)| format!("{what}: {}.", items.join("; "))),
        );
    }
}
