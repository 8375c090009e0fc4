//! Stores in a capture the alignment that was found between two of its streams.

use super::align::Aligned;
use super::channels::Measured;
use super::clocks::on_events;
use crate::signal::{
    ClockSync, Code, Control, Diagnostics, Error, Result, SavedAlignment, Source, to_ns,
};
use crate::store::{Capture, CaptureWriter};

/// One side of an alignment, with the times of the same two moments on its own clock.
struct Side<'a> {
    measured: &'a Measured,
    times_ns: [i64; 2],
}

/// The tie of `other` to the events, through the side that can be placed on them.
fn through(
    capture: &Capture,
    placed: &Side<'_>,
    other: &Side<'_>,
    u95_s: f64,
    control: &Control,
) -> Result<Option<SavedAlignment>> {
    let mut syncs = Vec::new();
    for (&placed_ns, &own_ns) in placed.times_ns.iter().zip(&other.times_ns) {
        let Some((device_ns, u95_s)) =
            on_events(capture, placed.measured, (placed_ns, u95_s), control)?
        else {
            return Ok(None);
        };
        syncs.push(ClockSync { device_ns, host_ns: own_ns, error_ns: to_ns(u95_s) });
    }
    Ok(Some(SavedAlignment { stream: other.measured.stream, reference: None, syncs }))
}

/// It replaces any that either stream had with the other, and any of the tied one with the events.
pub fn save(
    capture: &Capture,
    [channel, reference]: [&Measured; 2],
    found: &Aligned,
    diagnostics: &mut Diagnostics,
    control: &Control,
) -> Result<()> {
    let contents = capture.contents();
    let is_stamped = |side: &Side<'_>| contents.stamped_syncs_to(side.measured.stream).is_some();
    let own_ns = capture.extent_ns(channel.stream)?;
    let channel = Side { measured: channel, times_ns: own_ns };
    let reference =
        Side { measured: reference, times_ns: own_ns.map(|it| found.on_reference_ns(it)) };
    let clock = |side: &Side<'_>| &contents.streams[side.measured.stream].clock;
    if clock(&channel) == clock(&reference) || (is_stamped(&channel) && is_stamped(&reference)) {
        return Err(Error::input(
            "the two powers are on one clock, so there is no alignment to save",
            "leave out --save; `sensor characterize` finds a sensor's delay",
        ));
    }
    let syncs = reference.times_ns.into_iter().zip(own_ns);
    let syncs = syncs.map(|(device_ns, host_ns)| ClockSync {
        device_ns,
        host_ns,
        error_ns: to_ns(found.u95_s),
    });
    let mut saved = vec![SavedAlignment {
        stream: channel.measured.stream,
        reference: Some(reference.measured.stream),
        syncs: syncs.collect(),
    }];
    let (placed, other) =
        if is_stamped(&channel) { (&channel, &reference) } else { (&reference, &channel) };
    // A counter is integrated only on its own clock.
    let can_be_tied = !other.measured.powers.is_empty();
    let tie = can_be_tied
        .then(|| through(capture, placed, other, found.u95_s, control))
        .transpose()?
        .flatten();
    if tie.is_none() && !capture.events()?.is_empty() {
        let [placed, other] = [placed, other].map(|side| &side.measured.address);
        let message = format!(
            "the events cannot be taken from {placed} to {other}, so the saved alignment only places the two streams"
        );
        diagnostics.add(Code::Unaligned, message);
    }
    saved.extend(tie);
    saved.retain(|alignment| alignment.is_sound(contents.streams.len()));
    CaptureWriter::extend(capture)?.update(|manifest| {
        let pair = [channel.measured.stream, reference.measured.stream];
        manifest.alignments.retain(|old| match old.reference {
            Some(reference) => !(pair.contains(&old.stream) && pair.contains(&reference)),
            None => old.stream != other.measured.stream,
        });
        manifest.alignments.extend(saved);
    })
}
