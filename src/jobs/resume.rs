//! Finds out what is left of a plan whose capture exists.

use std::collections::HashSet;
use std::path::Path;

use super::{Analyze, Control, ErrorKind, LeftOut, Result};
use crate::bench::{CallKey, Interrupted, Plan, Tuning};
use crate::signal::{KERNEL, Source};
use crate::store::{Capture, CaptureWriter, Destination, Inputs, UNFINISHED, is_capture};

/// Where a run records.
pub(super) enum Place {
    New(Destination),
    /// The writer holds the capture's lock.
    Begun(CaptureWriter),
}

/// An event alone does not show that a call is finished: its samples may never have reached the
/// disk. So the analysis is asked.
fn finished(capture: &Capture, control: &Control) -> Result<HashSet<CallKey>> {
    let mut calls = capture.events()?;
    calls.retain(|event| event.kind == KERNEL);
    let (streams, by_sensor) =
        (&capture.contents().streams, capture.manifest().sensor_power.is_some());
    let is_empty = |stream: usize| {
        (by_sensor || streams[stream].sensor.is_none()) && capture.block_count(stream) < 2
    };
    let hardly_begun = calls.is_empty() || (0..streams.len()).any(is_empty);
    let regions = match super::analyze(&Analyze::new(capture.root()), control) {
        Ok(analysis) => analysis.regions,
        Err(error) if error.kind == ErrorKind::Alignment => Vec::new(),
        Err(error) if error.kind == ErrorKind::Input && hardly_begun => Vec::new(),
        // More calls would be refused in the same way.
        Err(error) => return Err(error),
    };
    let measured = calls.iter().zip(regions).filter(|(_, region)| {
        !matches!(region.left_out, Some(LeftOut::Gap | LeftOut::Unconfirmed | LeftOut::ProbeOff))
    });
    let details = measured.map(|(event, _)| &event.details);
    Ok(details.filter_map(|it| Some((it.step?, it.repeat?, it.loops))).collect())
}

/// Where nothing was recorded yet the run begins anew, so one command line serves every attempt.
/// `None` if the run is complete.
pub(super) fn start(
    out: &Path,
    plan: &Plan,
    inputs: &Inputs,
    control: &Control,
) -> Result<Option<(Place, Option<Box<Interrupted>>)>> {
    let anew = |replace| Ok(Some((Place::New(Destination::claim(out, replace, inputs)?), None)));
    if !is_capture(out) {
        return anew(false);
    }
    // The run that was interrupted may be one that was to replace the capture.
    let unfinished = Some(out.join(UNFINISHED)).filter(|it| is_capture(it));
    let root = unfinished.as_deref().unwrap_or(out);
    let capture = Capture::open(root)?;
    if capture.manifest().streams.is_empty() {
        return anew(true);
    }
    let tuning = Tuning::of(&capture, plan)?;
    let writer = match unfinished {
        Some(_) => CaptureWriter::extend_to_replace(&capture, out)?,
        None if capture.is_complete() => return Ok(None),
        None => CaptureWriter::extend(&capture)?,
    };
    // Another program may have written more until the lock was ours.
    let capture = Capture::open(root)?;
    capture.verify(control)?;
    let finished = finished(&capture, control)?;
    Ok(Some((Place::Begun(writer), Some(Box::new(Interrupted { capture, tuning, finished })))))
}
