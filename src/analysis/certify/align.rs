use std::path::PathBuf;

use serde::Serialize;

use super::channels::{MAX_MEANS, Measured, stored};
use super::saved_alignment::save;
use crate::analysis::pipeline::circuit::chosen_circuit;
use crate::analysis::sensor_fit::{Bounded, Fit, Updates};
use crate::signal::{
    Code, Control, Diagnostics, Error, ErrorKind, Result, Source, seconds_between, to_ns,
};
use crate::store::Capture;

/// Which two powers [`align`] aligns.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Align {
    /// The capture that holds both.
    pub capture: PathBuf,
    /// The address of the power or energy counter whose times are to be moved.
    pub channel: String,
    /// That of the one whose times stay.
    pub reference: String,
    /// For rails whose voltage was not measured, in place of the capture's own.
    pub circuit: Option<PathBuf>,
    /// Whether to store the result in the capture, for every later command.
    pub save: bool,
}

impl Align {
    /// Aligns this channel with this reference.
    pub fn new(
        capture: impl Into<PathBuf>,
        channel: impl Into<String>,
        reference: impl Into<String>,
    ) -> Self {
        Self {
            capture: capture.into(),
            channel: channel.into(),
            reference: reference.into(),
            circuit: None,
            save: false,
        }
    }
}

/// How two powers' clocks relate.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Aligned {
    /// Whether the capture is simulated.
    pub simulated: bool,
    /// Add it to the channel's times. It puts each reading at the middle of what it averaged.
    pub offset_s: f64,
    /// Its 95% interval's half-width, which reaches to the ends of that average.
    pub u95_s: f64,
    /// The channel's time at which the offset holds: the start of what the two share.
    pub at_s: f64,
    /// Positive where the channel's clock runs fast; `None` where the recording cannot show it.
    pub drift_ppm: Option<f64>,
    /// Its 95% interval's half-width.
    pub drift_u95_ppm: Option<f64>,
    /// Between the slower power and the other, averaged alike.
    pub correlation: f64,
    /// The time that the two share.
    pub overlap_s: f64,
    /// The slower power's updates in that time.
    pub observations: usize,
    /// Whether the capture now holds it.
    pub saved: bool,
    /// Reasons for caution.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
}

impl Aligned {
    /// A time of the channel's, on the reference's clock.
    pub(crate) fn on_reference_ns(&self, own_ns: i64) -> i64 {
        let since_ns = own_ns.saturating_sub(to_ns(self.at_s)) as f64;
        let lead_ns = since_ns * 1e-6 * self.drift_ppm.unwrap_or(0.0);
        own_ns.saturating_add(to_ns(self.offset_s)).saturating_sub(lead_ns as i64)
    }
}

/// Finds the offset and drift between two powers from their shapes, or refuses. Their times only
/// choose among offsets that fit alike.
pub fn align(request: &Align, control: &Control) -> Result<Aligned> {
    if request.save {
        let (capture, _unchanging) = Capture::open_to_change(&request.capture)?;
        return align_open(&capture, request, control);
    }
    align_open(&Capture::open(&request.capture)?, request, control)
}

pub fn align_open(capture: &Capture, request: &Align, control: &Control) -> Result<Aligned> {
    let mut diagnostics = capture.diagnostics();
    let circuit = chosen_circuit(request.circuit.as_deref(), capture, &mut diagnostics)?;
    let mut read = |address: &str| {
        Measured::read(capture, address, circuit.as_ref(), &mut diagnostics, control)
    };
    let (channel, reference) = (read(&request.channel)?, read(&request.reference)?);
    if channel.address == reference.address {
        return Err(Error::input(
            format!("{} is both the channel and the reference", channel.address),
            "name two powers",
        ));
    }
    // The slower one is the average of the other, so it is the one that is fitted.
    let is_swapped = channel.reference.resolution_s < 0.9 * reference.reference.resolution_s;
    let (slow, fast) = if is_swapped { (reference, channel) } else { (channel, reference) };
    let updates = slow.updates.clone().filter(|it| it.list.len() <= MAX_MEANS || !it.outruns_polls);
    let updates = updates.unwrap_or_else(|| Updates::of_means(&slow.reference, MAX_MEANS));
    let names = [slow.address.as_str(), &fast.address];
    let fit_of = |updates: Updates| {
        Fit::of_powers(&updates, &fast.reference, false, names, control).map(|fit| (fit, updates))
    };
    // A quick sensor's single rows may be mostly noise, which their means lose.
    let may_be_noisy = updates.outruns_polls && !updates.is_counter;
    let (fit, updates) = fit_of(updates).or_else(|refusal| {
        let series = stored(capture, &slow.address)
            .filter(|_| may_be_noisy && refusal.kind == ErrorKind::Alignment);
        series.and_then(|it| Updates::pooled(it).and_then(fit_of).ok()).ok_or(refusal)
    })?;
    let (first_s, last_s) = (fit.updates[0].time_s, fit.updates[fit.updates.len() - 1].time_s);
    // What the fit leaves unexplained may lie to one side, and pull it by that share of an update.
    let pull_s = (1.0 - fit.verdict.correlation.powi(2)).sqrt() * updates.spacing_s;
    let blur_s = (fit.timing.window_s.max(updates.poll_s) / 2.0 + fit.timing.lag_s)
        .hypot(fast.reference.resolution_s / 2.0)
        .hypot(pull_s);
    let on_fast = fit.on_reference_s(first_s).widened(blur_s);
    let offset_s =
        seconds_between(updates.origin_ns, fast.reference.origin_ns) + on_fast.value - first_s;
    let drift = |it: Bounded| Bounded {
        value: 1e6 * if is_swapped { it.value } else { -it.value / (1.0 + it.value) },
        u95: 1e6 * it.u95,
    };
    let (drift_ppm, drift_u95_ppm) =
        Bounded::pair(fit.rate().filter(|_| !fit.is_poor()).map(drift));
    fit.warn_of_evidence(&mut diagnostics);
    if fit.is_poor() {
        diagnostics.add(
            Code::Outliers,
            format!(
                "{} of {} values disagree, as after a step of a clock or with a stuck sensor; the \
             offset may hold for only part of the time",
                fit.outliers().count(),
                fit.updates.len()
            ),
        );
    } else if drift_ppm.is_none() {
        diagnostics.add(
            Code::DriftUnknown,
            "the recording is too short, or changes too seldom, to show the clocks' drift",
        );
    }
    if !updates.outruns_polls {
        diagnostics.add(
            Code::ClockAssumed,
            format!(
                "{} holds its values, and any delay of its own is part of the offset",
                slow.address
            ),
        );
    }
    let mut found = Aligned {
        saved: request.save,
        simulated: capture.contents().simulated,
        offset_s: if is_swapped { -offset_s } else { offset_s },
        u95_s: on_fast.u95,
        at_s: seconds_between(0, updates.origin_ns)
            + first_s
            + if is_swapped { offset_s } else { 0.0 },
        drift_ppm,
        drift_u95_ppm,
        correlation: fit.verdict.correlation,
        overlap_s: last_s - first_s,
        observations: fit.updates.len(),
        warnings: diagnostics.warnings(),
        diagnostics,
    };
    if request.save {
        if fit.is_poor() {
            return Err(ErrorKind::Alignment.error(
                "the offset holds for only part of the time, so it was not saved",
                "check both for a step of the clock, and split the log there",
            ));
        }
        let (sides, mut own) =
            (if is_swapped { [&fast, &slow] } else { [&slow, &fast] }, Diagnostics::default());
        save(capture, sides, &found, &mut own, control)?;
        found.diagnostics.extend(own);
        found.warnings = found.diagnostics.warnings();
    }
    Ok(found)
}
