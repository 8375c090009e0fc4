//! The analysis of powers that are aligned with the events: by markers, by edges or by the clock.

use std::collections::HashSet;

use super::analyze::{Clock, Found, Job, Markers};
use super::layers::Layers;
use crate::analysis::align::evidence::Evidence;
use crate::analysis::align::{
    ASSUMED_CLOCK_S, AlignOn, Alignment, Detection, MAX_DRIFT, MAX_HOST_DRIFT,
    MIN_SAMPLES_PER_CHIP, Timed, Timeline, identifies_run,
};
use crate::analysis::coverage::warn_of_half_rails;
use crate::analysis::energy::{self, Budget, ChannelLevel, PowerSource};
use crate::analysis::power::{Power, Rail, check_polarity, warn_of_range};
use crate::analysis::quantisation;
use crate::analysis::trace::Trace;
use crate::calibration::Drifts;
use crate::signal::numbers::quantity;
use crate::signal::{
    ClockSync, Code, Diagnostics, Error, ErrorKind, Event, Events, MARKER, Result, Source, Summary,
    seconds_between,
};
use crate::store::{Attachment, Capture};

fn markers(
    alignment: &Alignment<'_>,
    timeline: &Timeline<'_>,
    on: AlignOn,
    diagnostics: &mut Diagnostics,
) -> Markers {
    let expected = timeline.of_kind(MARKER).count();
    let detections = if on == AlignOn::Markers {
        alignment.detections()
    } else {
        vec![Detection::Lost; expected]
    };
    let origin_s = seconds_between(0, alignment.main().0.origin_ns);
    let found = detections.iter().map(|detection| match *detection {
        Detection::Found { start_s, correlation } => (Some(origin_s + start_s), Some(correlation)),
        Detection::Missed | Detection::Lost => (None, None),
    });
    let (starts_s, correlations) = found.unzip();
    let count =
        |wanted: Detection| detections.iter().filter(|&&detection| detection == wanted).count();
    let (lost, missed) = (count(Detection::Lost), count(Detection::Missed));
    let least_s = MIN_SAMPLES_PER_CHIP * alignment.main().0.resolution_s;
    let is_brief = |(marker, detection): &(&Timed<'_>, &Detection)| {
        **detection == Detection::Lost
            && marker.end_s - marker.start_s < least_s * marker.event.name.len() as f64
    };
    let too_brief = timeline.of_kind(MARKER).zip(&detections).filter(is_brief).count();
    if lost > too_brief && on == AlignOn::Markers {
        diagnostics.add(
            Code::MarkersMissing,
            format!(
                "{} of {expected} markers are lost in gaps or outside the recording",
                lost - too_brief
            ),
        );
    }
    if missed > 0 {
        diagnostics.add(
            Code::MarkersMissing,
            format!("{missed} of {expected} markers were not found where the trace was recorded"),
        );
    }
    let late_s = |marker: &Timed<'_>| {
        marker.event.details.edge_error_ns.map(|late_ns| seconds_between(0, late_ns.into()))
    };
    let edge_errors_s = timeline.of_kind(MARKER).map(late_s).collect();
    Markers {
        expected,
        found: expected - lost - missed,
        lost,
        too_brief,
        missed,
        starts_s,
        correlations,
        edge_errors_s,
    }
}

pub(super) fn warn_of_zone(zone_ns: i64, address: &str, diagnostics: &mut Diagnostics) {
    if zone_ns != 0 {
        let hours = seconds_between(0, zone_ns) / 3600.0;
        diagnostics.add(
            Code::Assumed,
            format!(
                "the times of {address} are taken to be in a zone {hours:+} h from the events'; \
                 `import --timezone` states it"
            ),
        );
    }
}

/// Of what an alignment by the timestamps takes on trust.
fn warn_of_timestamps(alignment: &Alignment<'_>, diagnostics: &mut Diagnostics) {
    let (trace, placement) = alignment.main();
    let (Some(stamped), address) = (placement.clock.stamped, &trace.power.address) else { return };
    warn_of_zone(stamped.zone_ns, address, diagnostics);
    if placement.found() == 0 {
        let u95 = quantity(1.96 * placement.clock.stderr_s(0.0), "s");
        diagnostics.add(
            Code::ClockAssumed,
            format!(
                "the events are taken to be on the clock of {address} to within {u95}, which the \
                 trace does not confirm"
            ),
        );
    } else if !stamped.is_telling && !identifies_run(placement.found(), f64::INFINITY) {
        diagnostics.add(
            Code::WeakMatch,
            "both clocks count from zero and the events are few, so only the work inside them \
             shows that they are this trace's",
        );
    }
}

/// The slack of a clock moves no energy out of a call, but it does out of the events within one.
fn allow_for_inner_events(alignment: &mut Alignment<'_>, layers: &Layers) {
    let ends_ns = |event: &Event| [event.start_ns, event.end_ns];
    let outer_ns = HashSet::<i64>::from_iter(layers.top.iter().flat_map(ends_ns));
    if layers
        .regions
        .iter()
        .chain(&layers.traced)
        .flat_map(ends_ns)
        .all(|it| outer_ns.contains(&it))
    {
        return;
    }
    for placement in alignment.spans.iter_mut().filter_map(|span| span.1.as_mut()) {
        let Some(stamped) = placement.clock.stamped else { continue };
        let most_s = if stamped.is_moved { f64::INFINITY } else { ASSUMED_CLOCK_S };
        let stderr_s = (placement.clock.slack_s / 3_f64.sqrt()).min(most_s);
        placement.clock = placement.clock.clone().widened(stderr_s);
    }
}

fn clock(
    syncs: &[ClockSync],
    alignment: &Alignment<'_>,
    timeline: &Timeline<'_>,
    on: AlignOn,
    diagnostics: &mut Diagnostics,
) -> Clock {
    let ((trace, main), first) = (alignment.main(), &alignment.span_at(0.0).1.clock);
    let middle_s = timeline.events.last().map_or(0.0, |last| last.end_s / 2.0);
    if main.clock.drift().is_none() && !trace.is_sensor() {
        diagnostics.add(
            Code::DriftUnknown,
            "the alignment rests on one moment of the run, so the clocks' drift is not known and \
             u95 allows for 2000 ppm",
        );
    }
    // Where in a sample or a lag an edge begins is a matter of model, which no averaging settles.
    let origin_s =
        if on == AlignOn::Edges { trace.resolution_s / 2.0 } else { trace.resolution_s / 20.0 };
    let points = alignment.placed().map(|(_, placement)| placement.found()).sum();
    let offset_s = seconds_between(timeline.origin_ns, trace.origin_ns) + first.to_trace_s(0.0);
    if on == AlignOn::Edges && !identifies_run(points, offset_s) {
        diagnostics.add(
            Code::WeakMatch,
            "the clocks are unrelated and the kernels few, so only their lengths show that the \
             events are this trace's",
        );
    }
    // Timestamps show of the drift only that it kept the work inside the events.
    let slack_s = main.clock.slack_s;
    let stamped_drift = main
        .clock
        .stamped
        .map(|_| (slack_s.hypot(main.clock.stderr_s(middle_s)) / middle_s).min(MAX_DRIFT));
    Clock {
        aligned_on: on,
        points,
        offset_s,
        offset_u95_s: (1.96 * first.stderr_s(0.0)).hypot(origin_s).hypot(first.slack_s),
        drift_ppm: main.clock.drift().map(|drift| drift * 1e6),
        drift_u95_ppm: stamped_drift.or(main.clock.drift_u95()).map(|u95| u95 * 1e6),
        wander_s: main.clock.wander_range_s(),
        u95_s: (1.96 * alignment.span_at(middle_s).1.clock.stderr_s(middle_s)).hypot(slack_s),
        residual_s: main.clock.observed_scatter_s(),
        time_constant_s: main.time_constant_s,
        tie_error_s: syncs
            .iter()
            .map(|sync| sync.error_ns)
            .max()
            .map(|error_ns| seconds_between(0, error_ns)),
    }
}

/// Refuses a power that cannot be trusted, and gives its stream's summaries.
pub(crate) fn check_power(
    capture: &Capture,
    power: &Power,
    diagnostics: &mut Diagnostics,
) -> Result<Vec<Summary>> {
    let (stream, summaries) =
        (&capture.contents().streams[power.stream], capture.summaries(power.stream)?);
    for channel in power.rails.iter().flat_map(Rail::channels) {
        check_polarity(stream, channel, &summaries[channel], diagnostics)?;
        warn_of_range(stream, channel, &summaries[channel], diagnostics);
        if summaries[channel].present == 0 {
            let cause = format!(
                "{} has no values, and {} needs them",
                stream.address(channel),
                power.address
            );
            return Err(Error::input(
                cause,
                "choose another --power, or import again without that rail",
            ));
        }
    }
    if stream.sensor.as_ref().is_some_and(|sensor| sensor.shared) {
        diagnostics.add(
            Code::Shared,
            format!("{} is shared with other jobs, whose work is included", power.address),
        );
    }
    power.rails.iter().try_for_each(|rail| rail.check_circuit(&summaries))?;
    warn_of_half_rails(capture.contents(), power, &summaries, diagnostics);
    Ok(summaries)
}

pub(crate) fn add_to_budget(
    budget: &mut Budget,
    capture: &Capture,
    power: &Power,
    summaries: Vec<Summary>,
    diagnostics: &mut Diagnostics,
) -> Result<()> {
    let drifts: Drifts = capture
        .attachment(Attachment::ZeroDrift)?
        .map_or_else(|| Ok(Drifts::default()), |it| it.parse())?;
    let levels = summaries.into_iter().zip(quantisation::standard_errors(capture, power.stream)?);
    let levels = Vec::from_iter(
        levels.map(|(summary, quantisation)| ChannelLevel { summary, quantisation }),
    );
    budget.add_power(
        &drifts.bounded(&capture.contents().streams[power.stream]),
        power,
        &levels,
        diagnostics,
    );
    Ok(())
}

/// What the events are sought by, where the user does not say.
pub(crate) fn usual_alignment(
    capture: &Capture,
    power: &Power,
    timeline: &Timeline<'_>,
) -> AlignOn {
    let is_corrected = power.stream >= capture.stored_streams();
    match capture.contents().syncs_to(power.stream) {
        _ if timeline.assumed_clock_s.is_some() => AlignOn::Clock,
        Some(_) if is_corrected => AlignOn::Clock,
        _ if timeline.of_kind(MARKER).next().is_some() => AlignOn::Markers,
        Some(_) => AlignOn::Clock,
        None => AlignOn::Edges,
    }
}

impl<'a> Job<'a> {
    /// With `assumed_clock_s`, the events are taken to be on the powers' own clock, to within that.
    pub(super) fn of_aligned(
        &self,
        powers: &[Power],
        events: Events,
        assumed_clock_s: Option<f64>,
        evidence: Option<&mut Evidence>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Found> {
        let Self { capture, control, .. } = *self;
        let contents = capture.contents();
        let mut measured = Vec::new();
        for power in powers {
            measured
                .push((check_power(capture, power, diagnostics)?, Trace::spans(capture, power)?));
        }
        let sensor_of = |power: &Power| contents.streams[power.stream].sensor.as_ref();
        let uuid_of =
            |power| sensor_of(power).and_then(|it| it.device.clone()).or(contents.device.clone());
        let uuids = Vec::from_iter(powers.iter().filter_map(uuid_of));
        let traces = measured.iter().flat_map(|(_, traces)| traces);
        let resolution_s = traces.map(|trace| trace.resolution_s).fold(0.0, f64::max);
        let layers = Layers::new(capture, events, &uuids, self.choices.device, resolution_s)?;
        let mut timeline = Timeline::new(&layers.top);
        timeline.assumed_clock_s = assumed_clock_s;
        timeline.weighs_timestamps = self.choices.align.is_none();
        if timeline.events.is_empty() {
            return Err(Error::input(
                "no kernel was traced on the measured card",
                "choose another --power",
            ));
        }
        let asked = self.choices.align.filter(|_| assumed_clock_s.is_none());
        let on = asked.unwrap_or_else(|| usual_alignment(capture, &powers[0], &timeline));
        let (mut alignments, mut budget) = (Vec::new(), None);
        for (power, (summaries, traces)) in powers.iter().zip(measured) {
            let mut alignment = match Alignment::new(traces, &timeline, on, diagnostics, control) {
                Ok(alignment) => alignment,
                Err(unaligned) => {
                    if let Some(evidence) =
                        evidence.filter(|_| unaligned.error.kind == ErrorKind::Alignment)
                    {
                        evidence.show_refusal(power, &unaligned, &timeline, on, control)?;
                    }
                    return Err(unaligned.error);
                }
            };
            warn_of_timestamps(&alignment, diagnostics);
            allow_for_inner_events(&mut alignment, &layers);
            // A sensor has the target's own clock, whatever drift a few slow markers seem to show.
            let clock = &alignment.main().1.clock;
            let drift = if sensor_of(&powers[0]).is_some() || assumed_clock_s.is_some() {
                Some(MAX_HOST_DRIFT)
            } else if clock.stamped.is_some() {
                clock.drift().map(|drift| drift.abs().max(MAX_HOST_DRIFT))
            } else {
                clock.drift()
            };
            let budget = budget.get_or_insert_with(|| Budget::new(drift));
            add_to_budget(budget, capture, power, summaries, diagnostics)?;
            alignments.push(alignment);
        }
        let on = alignments[0].main().1.clock.stamped.map_or(on, |_| AlignOn::Clock);
        if let Some(evidence) = evidence {
            let inner = layers.regions.iter().chain(&layers.traced);
            evidence.show_alignments(contents, &alignments, &timeline, inner, on, control)?;
        }
        let budget = budget.unwrap_or_else(|| Budget::new(None));
        let markers = markers(&alignments[0], &timeline, on, diagnostics);
        let clock = clock(&contents.syncs, &alignments[0], &timeline, on, diagnostics);
        let sensors = self.aligned_sensors(&alignments, &timeline, &layers.kinds)?;
        let intervals = self.intervals((&layers, &timeline), &uuids, &sensors, &budget)?;
        let mut of_pauses = Diagnostics::default();
        let source = PowerSource::aligned(&alignments, &timeline, &mut of_pauses, control)?;
        // A fit has its own idle level.
        diagnostics.extend(of_pauses.iter().filter(|_| intervals.fitted.is_none()));
        let energies = energy::measure(&source, &intervals, &budget, diagnostics, control)?;
        let (powers, notes) = (powers.to_vec(), budget.notes);
        Ok(Found { powers, uuids, layers, energies, markers, clock, notes })
    }
}
