//! An alignment in words, for a report, the terminal and the app alike.

use crate::analysis::align::AlignOn;
use crate::analysis::pipeline::analyze::{Analysis, Markers};
use crate::analysis::stats::{known, quantile};
use crate::signal::numbers::{quantity, with_u95};

fn counts(markers: &Markers) -> String {
    let Markers { found, expected, missed, lost, too_brief, .. } = *markers;
    let others = [(missed, "missed"), (lost.saturating_sub(too_brief), "lost")];
    let others = others.iter().filter(|it| it.0 > 0).map(|(count, how)| format!(", {count} {how}"));
    format!("{found} of {} markers found{}", expected - too_brief, String::from_iter(others))
}

impl Analysis {
    /// Each with its name. The first is what the alignment rests on.
    #[doc(hidden)]
    pub fn alignment_facts(&self) -> Vec<(&'static str, String)> {
        let Self { markers, clock, .. } = self;
        let basis = match clock.aligned_on {
            AlignOn::Markers => counts(markers),
            AlignOn::Edges => format!("{} kernel starts", clock.points),
            AlignOn::Clock => "the target's own timestamps".to_owned(),
        };
        let correlation = |share| quantile(markers.correlations.iter().flatten().copied(), share);
        let correlations = known(correlation(0.5))
            .map(|median| format!("median {median:.3}, least {:.3}", correlation(0.0)));
        let drift = clock.drift_ppm.map_or("not known".to_owned(), |_| {
            with_u95(clock.drift_ppm, clock.drift_u95_ppm, 1.0) + " ppm"
        });
        let seconds = |it: f64| quantity(it, "s");
        let facts = [
            ("rests on", Some(basis)),
            ("correlation", correlations),
            ("offset", Some(with_u95(Some(clock.offset_s), Some(clock.offset_u95_s), 1.0) + " s")),
            ("drift", Some(drift)),
            ("u95 of the map", Some(seconds(clock.u95_s))),
            ("residual", clock.residual_s.map(seconds)),
            ("wander", Some(clock.wander_s).filter(|&it| it > 0.0).map(seconds)),
            ("lag", Some(seconds(clock.time_constant_s))),
        ];
        facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}
