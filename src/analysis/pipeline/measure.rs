use std::path::PathBuf;

use serde::Serialize;

use super::circuit::applied_circuit;
use super::info::Described;
use crate::analysis::coverage::Coverage;
use crate::analysis::describe::StreamInfo;
use crate::signal::{
    Code, Control, Diagnostics, Error, Reading, Result, Source, seconds_between, to_ns,
};
use crate::store::Capture;

/// What a built-in sensor is taken to average over, where it does not say.
const USUAL_WINDOW_S: f64 = 0.1;

/// Which interval [`measure`] measures.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Measure {
    /// The capture.
    pub capture: PathBuf,
    /// By default the first.
    pub stream: Option<String>,
    /// On the stream's own time axis, as the results' `start_s` are.
    pub from_s: f64,
    /// On the same axis.
    pub to_s: f64,
}

impl Measure {
    /// Measures the first stream between these times.
    pub fn new(capture: impl Into<PathBuf>, from_s: f64, to_s: f64) -> Self {
        Self { capture: capture.into(), stream: None, from_s, to_s }
    }
}

/// An interval of one stream.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Measured {
    /// Whether the capture or its circuit is simulated.
    pub simulated: bool,
    /// Which of the card's rails its `power` includes.
    pub coverage: Coverage,
    /// From one time to the other.
    pub duration_s: f64,
    /// The figures of the samples between them. An energy reaches to the very times.
    pub stream: StreamInfo,
    /// Reasons for caution.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
}

/// Gives each channel's extremes and mean between two times, and each power's energy.
pub fn measure(request: &Measure, control: &Control) -> Result<Measured> {
    let Measure { from_s, to_s, .. } = *request;
    if !(from_s.is_finite() && to_s.is_finite() && from_s < to_s) {
        let cause = format!("there is no time from {from_s} s to {to_s} s");
        return Err(Error::input(cause, "give the earlier time first"));
    }
    let capture = Capture::open(&request.capture)?;
    let (stream, circuit) =
        (capture.choose_stream(request.stream.as_deref())?, applied_circuit(&capture)?);
    let (name, within_ns) = (&capture.contents().streams[stream].name, to_ns(from_s)..=to_ns(to_s));
    let mut diagnostics = capture.diagnostics();
    let recorded_ns = capture.extent_ns(stream)?;
    let [first_s, last_s] = recorded_ns.map(|time_ns| seconds_between(0, time_ns));
    let reach = format!("`{name}` runs from {first_s} s to {last_s} s");
    if to_s < first_s || last_s < from_s {
        let remedy = "give times on its own axis; `info` gives its `start_s`";
        return Err(Error::input(format!("{reach}, and has nothing between those times"), remedy));
    } else if from_s < first_s || last_s < to_s {
        diagnostics.add(
            Code::PartlyRecorded,
            format!("{reach}, so its figures cover only part of the time"),
        );
    }
    let Described { mut info, power } = Described::new(
        &capture,
        stream,
        circuit.as_ref(),
        within_ns.clone(),
        &mut diagnostics,
        control,
    )?;
    let duration_s = seconds_between(*within_ns.start(), *within_ns.end());
    let channels = &capture.contents().streams[stream].channels;
    let windows_s = channels.iter().filter(|it| it.is_in("W") && it.reading != Reading::Point);
    let window_s = windows_s.map(|it| it.window_s.unwrap_or(USUAL_WINDOW_S)).fold(0.0, f64::max);
    if info.samples < 2 {
        info.channels
            .iter_mut()
            .for_each(|channel| (channel.energy_j, channel.u95_j) = (None, None));
        diagnostics.add(
            Code::TooBrief,
            format!("`{name}` has fewer than two samples in that time, so it gives no energy"),
        );
    } else if duration_s < 4.0 * window_s {
        diagnostics.add(
            Code::TooBrief,
            format!("`{name}` averages and lags by too much to resolve so short a time"),
        );
    }
    Ok(Measured {
        simulated: capture.contents().simulated || circuit.as_ref().is_some_and(|it| it.simulated),
        coverage: Coverage::of(&capture, power.as_slice(), circuit.as_ref(), &mut diagnostics)?,
        duration_s,
        stream: info,
        warnings: diagnostics.warnings(),
        diagnostics,
    })
}
