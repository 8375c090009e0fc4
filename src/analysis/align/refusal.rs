//! Why an alignment was refused, in the user's terms.

use super::{AlignOn, MAX_DRIFT};
use crate::analysis::trace::Trace;
use crate::signal::numbers::quantity;
use crate::signal::{Error, ErrorKind, Result};

/// Noise alone has the variance that its steps suggest. A trace is flat up to this many times that,
/// plus a drift of this share of its level.
const FLAT_VARIANCE_RATIO: f64 = 2.0;
const FLAT_DRIFT_SHARE: f64 = 0.002;

#[derive(Debug, Clone, PartialEq)]
pub enum Refusal {
    /// The chips, or the kernels and pauses, are shorter than the trace can show.
    TooBrief {
        length_s: f64,
    },
    NoMatch {
        found: usize,
        expected: usize,
    },
    /// The landmarks appear only upside down.
    Inverted,
    Ambiguous {
        apart_s: f64,
    },
    /// The kernels' starts fit, and their ends do not.
    WrongEnds,
    /// The landmarks are all there, but stray from the timestamps as no clock does.
    Unsteady {
        stray_s: f64,
    },
    Drift {
        drift_ppm: f64,
    },
    /// The timestamps were to be used, and no one zone puts the events in the recording.
    Apart,
}

/// Whether the trace varies no more than its noise from sample to sample explains.
fn is_flat(trace: &Trace<'_>) -> Result<bool> {
    let (mut count, mut sum, mut squares, mut steps, mut level_w) = (0.0, 0.0, 0.0, 0.0, None);
    trace.for_each_block(|watts| {
        for pair in watts.windows(2).filter(|pair| (pair[0] + pair[1]).is_finite()) {
            let deviation_w = pair[1] - *level_w.get_or_insert(pair[1]);
            count += 1.0;
            sum += deviation_w;
            squares += deviation_w * deviation_w;
            steps += (pair[1] - pair[0]).powi(2);
        }
        Ok(())
    })?;
    let variance = squares / count - (sum / count).powi(2);
    Ok(variance
        <= FLAT_VARIANCE_RATIO * steps / (2.0 * count)
            + (FLAT_DRIFT_SHARE * level_w.unwrap_or(0.0)).powi(2))
}

impl Refusal {
    /// `is_overlapping` is whether the events' own times lie in the recording.
    pub(super) fn explain(
        self,
        trace: &Trace<'_>,
        on: AlignOn,
        is_overlapping: bool,
    ) -> Result<Error> {
        let power = &trace.power.address;
        let landmarks = match on {
            AlignOn::Markers => "markers",
            AlignOn::Edges | AlignOn::Clock => "kernel starts",
        };
        let same_run = "check that the events and the trace come from the same run";
        let (cause, remedy) = match self {
            Self::TooBrief { length_s } => {
                let (length, resolution) =
                    (quantity(length_s, "s"), quantity(trace.resolution_s, "s"));
                let (what, remedy) = match on {
                    AlignOn::Markers => (
                        "the markers' chips",
                        "use longer chips or a faster meter, or try --align edges",
                    ),
                    AlignOn::Edges | AlignOn::Clock => (
                        "the kernels or their pauses",
                        "use longer ones, markers, or a faster meter",
                    ),
                };
                (
                    format!(
                        "{what} last {length}, too briefly for {power}, which has a new value \
                         every {resolution}"
                    ),
                    remedy.to_owned(),
                )
            }
            Self::Apart => (
                format!("the events' times are not those of {power}, in any one time zone"),
                "import it with --timezone if its dates are local, or align on markers or edges"
                    .to_owned(),
            ),
            _ if is_flat(trace)? => (
                format!("{power} is flat: no {landmarks} stand out from its noise"),
                "check that the probes are switched on and on the card's wires, and that the \
                 recording covers the run; if it holds only steady rails, choose another with \
                 --power"
                    .to_owned(),
            ),
            Self::NoMatch { found, expected } => (
                format!(
                    "the {landmarks} do not match {power}: at best {found} of {expected} are \
                     where the events put them"
                ),
                format!("{same_run}, and that no clamp is reversed or switched off"),
            ),
            Self::Inverted => (
                format!("the {landmarks} appear upside down in {power}, so a clamp is reversed"),
                "turn the clamp round, or change its `reversed` in the bench file".to_owned(),
            ),
            Self::Ambiguous { apart_s } => (
                format!(
                    "two alignments of the {landmarks}, {} apart, fit {power} equally well, so \
                     the choice is ambiguous",
                    quantity(apart_s, "s")
                ),
                "record one whole run with idle time before and after it, and give all its \
                 events; kernels of varied length also settle it"
                    .to_owned(),
            ),
            Self::WrongEnds => (
                format!(
                    "the kernels do not match {power}: it rises where they start, but does not \
                     fall where they end"
                ),
                format!(
                    "{same_run}, and that the target waited for each kernel before taking its end \
                     time"
                ),
            ),
            Self::Unsteady { stray_s } => (
                format!(
                    "the {landmarks} do not match {power}: they stray from the events' times by \
                     {}, as another run's would",
                    quantity(stray_s, "s")
                ),
                format!("{same_run}, and that the timestamps are the device's own"),
            ),
            Self::Drift { drift_ppm } => (
                format!(
                    "the {landmarks} match {power} only if the clocks differ by {drift_ppm:.0} \
                     ppm, beyond the limit of {:.0}",
                    MAX_DRIFT * 1e6
                ),
                format!("{same_run}, and that the trace's sample rate is right"),
            ),
        };
        let remedy = match trace.syncs() {
            Some(_) => "the card's own sensor needs slow markers, with chips of four of its \
                        updates and no other work on the card; --align clock does without them"
                .to_owned(),
            None if is_overlapping && on != AlignOn::Clock => {
                format!(
                    "{remedy}; if the two share a clock, --align clock uses their times as they are"
                )
            }
            None => remedy,
        };
        Ok(ErrorKind::Alignment.error(cause, remedy))
    }
}
