//! How old a sensor's value is, which takes a tie between its clock and the reference's.

use super::channels::Measured;
use crate::analysis::align::{AlignOn, Alignment, Timeline};
use crate::analysis::sensor_fit::{Bounded, Fit, Reference, Updates, zones_s};
use crate::analysis::trace::Trace;
use crate::signal::{
    Code, Control, Diagnostics, ErrorKind, MARKER, Result, Source, seconds_between, to_ns,
};
use crate::store::Capture;

/// No sensor's value is older than this, beyond its window.
const MAX_DELAY_S: f64 = 10.0;

/// A moment on some clock, with its `u95`.
type Moment = (i64, f64);

/// Takes a time of the reference's to the events' clock, by the markers or the kernels' edges.
pub(super) fn on_events(
    capture: &Capture,
    measured: &Measured,
    (time_ns, u95_s): Moment,
    control: &Control,
) -> Result<Option<Moment>> {
    if let Some(syncs) = capture.contents().stamped_syncs_to(measured.stream) {
        return Ok(Some((syncs.to_device_ns(time_ns), u95_s)));
    }
    let events = capture.events()?;
    let timeline = Timeline::new(&events);
    let Some(power) = measured.powers.first().filter(|_| !timeline.events.is_empty()) else {
        return Ok(None);
    };
    let on =
        if timeline.of_kind(MARKER).next().is_some() { AlignOn::Markers } else { AlignOn::Edges };
    let alignment = match Alignment::new(
        Trace::spans(capture, power)?,
        &timeline,
        on,
        &mut Diagnostics::default(),
        control,
    ) {
        Ok(alignment) => alignment,
        Err(unaligned) if unaligned.error.kind == ErrorKind::Alignment => return Ok(None),
        Err(unaligned) => return Err(unaligned.error),
    };
    let (trace, placement) = alignment.main();
    let trace_s = seconds_between(trace.origin_ns, time_ns) - placement.time_constant_s;
    let target_s =
        (0..3).fold(0.0, |target_s, _| target_s + trace_s - placement.clock.to_trace_s(target_s));
    let doubt_s = (1.96 * placement.clock.stderr_s(target_s)).hypot(trace.resolution_s / 2.0);
    Ok(Some((timeline.origin_ns.saturating_add(to_ns(target_s)), u95_s.hypot(doubt_s))))
}

fn without_zones(age: Bounded) -> Bounded {
    Bounded { value: age.value - zones_s(age.value), ..age }
}

pub struct Clocks<'a> {
    pub capture: &'a Capture,
    pub sensor_stream: usize,
    /// `None` for the known load, which is on the events' clock.
    pub measured: Option<&'a Measured>,
    pub are_one: bool,
    /// Whether the offset is to be taken from the timestamps, and not sought.
    pub are_trusted: bool,
}

impl Clocks<'_> {
    /// From the centroid of what an update saw to the update; `None` if the clocks are not tied.
    pub fn age_s(
        &self,
        fit: &Fit,
        updates: &Updates,
        reference: &Reference,
        diagnostics: &mut Diagnostics,
        control: &Control,
    ) -> Result<Option<Bounded>> {
        // Polls in step with the updates may all be late alike, by up to half of one either way.
        let seen = fit.on_reference_s(fit.middle_s());
        let seen = Bounded { u95: seen.u95 + updates.poll_s / 2.0, ..seen };
        let (seen, made_ns) = (
            (reference.origin_ns.saturating_add(to_ns(seen.value)), seen.u95),
            updates.origin_ns.saturating_add(to_ns(fit.middle_s())),
        );
        let age =
            |(seen_ns, u95): Moment| Bounded { value: seconds_between(seen_ns, made_ns), u95 };
        let is_plausible =
            |it: &Bounded| (-it.u95..MAX_DELAY_S + fit.timing.window_s).contains(&it.value);
        if self.are_one
            || self.are_trusted
            || self.measured.is_some_and(|it| it.stream == self.sensor_stream)
        {
            let age = without_zones(age(seen));
            if !is_plausible(&age) {
                diagnostics.add(Code::ClockAssumed, format!(
                    "on one clock the sensor would be {:.3} s behind the reference, which cannot \
                     be; its delay is left out",
                    age.value
                ));
            }
            return Ok(Some(age).filter(is_plausible));
        }
        let seen = self
            .measured
            .map_or(Ok(Some(seen)), |it| on_events(self.capture, it, seen, control))?;
        let Some((seen_ns, u95_s)) = seen else { return Ok(None) };
        if let Some(syncs) = self.capture.contents().stamped_syncs_to(self.sensor_stream) {
            return Ok(Some(age((syncs.to_host_ns(seen_ns), u95_s))).filter(is_plausible));
        }
        let age = age((seen_ns, u95_s));
        let zones_s = zones_s(age.value);
        let age = Some(without_zones(age)).filter(is_plausible);
        if age.is_some() {
            diagnostics.add(
                Code::ClockAssumed,
                format!(
                    "the delay takes the sensor's times and the events' to be from one clock, {} h \
                 apart",
                    zones_s / 3600.0 + 0.0
                ),
            );
        }
        Ok(age)
    }
}
