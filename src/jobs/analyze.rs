use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::circuit::chosen_circuit;
use super::corrected;
use super::kernel_details::{Layers, add_states};
use super::sensor::certified::Certified;
use super::{
    AlignOn, Control, CorrectedSensor, Coverage, Error, ErrorKind, IdlePower, Kernel, Layer,
    Region, Result, UncertaintyNotes,
};
use crate::analysis::align::evidence::{Evidence, StreamTie};
use crate::analysis::align::{
    Alignment, Detection, MIN_SAMPLES_PER_CHIP, Timed, Timeline, identifies_run,
};
use crate::analysis::coverage::{warn_of_half_rails, warn_of_sensor_mismatch};
use crate::analysis::energy::{self, Budget, ChannelLevel, Energies};
use crate::analysis::piece_cache::Room;
use crate::analysis::power::{Power, Rail, check_polarity, warn_of_range};
use crate::analysis::quantisation;
use crate::analysis::trace::Trace;
use crate::calibration::Drifts;
use crate::signal::{
    ClockTie, Code, Diagnostics, KERNEL, MARKER, Source, Summary, TRACED, seconds_between, to_ns,
};
use crate::store::{Attachment, Capture, Inputs};

/// The most by which a computer's clock runs fast or slow.
const MAX_HOST_DRIFT: f64 = 500e-6;

/// What [`analyze`] analyses, and how.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Analyze {
    /// A capture with events.
    pub capture: PathBuf,
    /// A circuit for rails whose voltage was not measured, in place of the capture's own.
    pub circuit: Option<PathBuf>,
    /// The power's address; by default `power`, the sum of the card's rails, or the card's own
    /// sensor in a capture with no instrument.
    pub power: Option<String>,
    /// By default markers where there are any, and otherwise the clock for a built-in sensor and
    /// edges for an instrument.
    pub align: Option<AlignOn>,
    /// Whether to leave out the calls that ran before the power had settled.
    pub settled_only: bool,
    /// CUDA's index of the measured card, where kernels were traced on several.
    pub device: Option<u32>,
    /// Built-in sensors' certificates, in place of those that the capture keeps.
    pub certificates: Vec<PathBuf>,
}

impl Analyze {
    pub(super) fn inputs(&self) -> Inputs {
        Inputs::of([&self.capture]).and(&self.circuit).and(&self.certificates)
    }

    /// Analyses this capture with the defaults.
    pub fn new(capture: impl Into<PathBuf>) -> Self {
        Self { capture: capture.into(), ..Self::default() }
    }
}

/// The options that a dataset keeps, so that it gives the same figures to anyone.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Choices {
    pub power: Option<String>,
    pub align: Option<AlignOn>,
    pub settled_only: bool,
    pub device: Option<u32>,
    pub measured_by: Option<super::EnergySource>,
    /// Its names are aliases, which say nothing beyond the dataset.
    pub anonymous: bool,
}

impl Choices {
    /// Those that were asked for and, for the rest, the dataset's.
    pub fn of(request: &Analyze, capture: &Capture) -> Self {
        let kept = capture.manifest().exported.as_ref().map(|it| it.choices.clone().into());
        let kept: Self = kept.and_then(|it| serde_json::from_value(it).ok()).unwrap_or_default();
        Self {
            align: request.align.or(kept.align.filter(|_| request.power.is_none())),
            power: request.power.clone().or_else(|| kept.power.clone()),
            settled_only: request.settled_only || kept.settled_only,
            device: request.device.or(kept.device),
            ..kept
        }
    }
}

/// The markers, in the order of their events.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Markers {
    /// Marker events.
    pub expected: usize,
    /// Those found in the trace.
    pub found: usize,
    /// Those in a gap, outside the recording, or not sought.
    pub lost: usize,
    /// Those of the lost whose chips are too brief for this power.
    pub too_brief: usize,
    /// Those that were sought in recorded time and not found.
    pub missed: usize,
    /// On the power stream's time axis.
    pub starts_s: Vec<Option<f64>>,
    /// With the average marker.
    pub correlations: Vec<Option<f64>>,
    /// How late the latest edge of each was, by the card's own timer.
    pub edge_errors_s: Vec<Option<f64>>,
}

/// How the target's clock relates to the power stream's.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Clock {
    /// What the alignment rests on.
    pub aligned_on: AlignOn,
    /// The number of markers or edges found.
    pub points: usize,
    /// The power stream's time minus the target's, at the first event.
    pub offset_s: f64,
    /// Its 95% interval's half-width.
    pub offset_u95_s: f64,
    /// Positive where the target's clock runs fast; `None` where one moment cannot show it.
    pub drift_ppm: Option<f64>,
    /// Its 95% interval's half-width.
    pub drift_u95_ppm: Option<f64>,
    /// The range of the clocks' slow departure from a steady drift.
    pub wander_s: f64,
    /// The 95% half-width of the fitted map in the middle of the run, wander included.
    pub u95_s: f64,
    /// The standard deviation of the points about the map, the timestamps' own jitter included.
    pub residual_s: Option<f64>,
    /// The lag of the supply and the instrument together.
    pub time_constant_s: f64,
    /// The most by which the card's timer was misplaced on the target's clock, which a command's
    /// regions and the built-in sensors are on.
    pub tie_error_s: Option<f64>,
}

/// The energy of every call and kernel in a capture.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Analysis {
    /// Whether the capture or the circuit is simulated.
    pub simulated: bool,
    /// The addresses of the powers that were summed. Times are on the first one's axis.
    pub power: Vec<String>,
    /// Which of the card's rails they include.
    pub coverage: Coverage,
    /// Where the markers were found.
    pub markers: Markers,
    /// The map between the clocks.
    pub clock: Clock,
    /// The idle levels.
    pub idle: IdlePower,
    /// One per kernel name.
    pub kernels: Vec<Kernel>,
    /// One per kernel event, in order of time.
    pub regions: Vec<Region>,
    /// The regions that a command named. They lie within its calls.
    pub named: Layer,
    /// A command's traced kernels, pooled. They lie within its calls.
    pub traced: Layer,
    /// Each certified sensor, from the first event to the last.
    pub corrected: Vec<CorrectedSensor>,
    /// The target's card, versions, modes and limits.
    pub target: Map<String, Value>,
    /// What the `u95` figures rest on.
    pub uncertainty: UncertaintyNotes,
    /// Reasons for caution.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
    #[serde(skip)]
    pub(super) inputs: Inputs,
}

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

fn clock(
    ties: &[ClockTie],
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
    Clock {
        aligned_on: on,
        points,
        offset_s,
        offset_u95_s: (1.96 * first.stderr_s(0.0)).hypot(origin_s),
        drift_ppm: main.clock.drift().map(|drift| drift * 1e6),
        drift_u95_ppm: main.clock.drift_u95().map(|u95| u95 * 1e6),
        wander_s: main.clock.wander_range_s(),
        u95_s: 1.96 * alignment.span_at(middle_s).1.clock.stderr_s(middle_s),
        residual_s: main.clock.observed_scatter_s(),
        time_constant_s: main.time_constant_s,
        tie_error_s: ties
            .iter()
            .map(|tie| tie.error_ns)
            .max()
            .map(|error_ns| seconds_between(0, error_ns)),
    }
}

/// Refuses a power that cannot be trusted, and gives its stream's summaries.
pub(super) fn check_power(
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

pub(super) fn add_to_budget(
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

/// Aligns a capture's events with its power and measures every kernel, or refuses.
pub fn analyze(request: &Analyze, control: &Control) -> Result<Analysis> {
    inspect(request, None, control)
}

/// As [`analyze`], and fills in what the alignment or its refusal rests on. The evidence names
/// only streams that are on disk.
pub fn inspect(
    request: &Analyze,
    mut evidence: Option<&mut Evidence>,
    control: &Control,
) -> Result<Analysis> {
    let mut capture = Capture::open(&request.capture)?;
    let analysis = inspect_open(&mut capture, request, evidence.as_deref_mut(), control);
    evidence.map_or(Ok(()), |evidence| refer_to_stored_streams(evidence, &capture))?;
    analysis
}

/// A certified sensor's corrected stream is in this analysis's memory alone. Its raw stream has
/// the same name and clock, but begins later, so a tie says where the evidence's times count from.
fn refer_to_stored_streams(evidence: &mut Evidence, capture: &Capture) -> Result<()> {
    let (stored, streams) = (capture.stored_streams(), &capture.contents().streams);
    evidence.ties.retain(|tie| tie.stream < stored);
    let Some((power, _)) = evidence.power.as_mut().filter(|power| power.0 >= stored) else {
        return Ok(());
    };
    let [origin_ns, _] = capture.extent_ns(*power)?;
    let name = &streams[*power].name;
    let raw = streams.iter().take_while(|stream| stream.name != *name).count();
    *power = raw;
    evidence.ties.retain(|tie| tie.stream != raw);
    let moments = [0.0, 1.0].map(|at_s| (origin_ns.saturating_add(to_ns(at_s)), at_s));
    evidence.ties.push(StreamTie { stream: raw, moments });
    Ok(())
}

/// The capture gains a stream for each certified sensor.
pub(super) fn inspect_open(
    capture: &mut Capture,
    request: &Analyze,
    evidence: Option<&mut Evidence>,
    control: &Control,
) -> Result<Analysis> {
    let mut diagnostics = capture.diagnostics();
    let certified = Certified::all(capture, &request.certificates, &mut diagnostics)?;
    let capture = &*capture;
    let (contents, circuit) = (
        capture.contents(),
        chosen_circuit(request.circuit.as_deref(), capture, &mut diagnostics)?,
    );
    let inputs = request.inputs();
    let request = Choices::of(request, capture);
    let events = capture.events()?;
    let _room = Room::for_events(events.len());
    let has = |kind| events.iter().any(|event| event.kind == kind);
    let (has_markers, has_kernels) = (has(MARKER), has(KERNEL) || has(TRACED));
    if !has_markers && (request.align == Some(AlignOn::Markers) || !has_kernels) {
        let wanted = if has_kernels { "markers to align on" } else { "kernels or markers" };
        return Err(Error::input(
            format!("the capture has no {wanted}"),
            "add them with `add-events`, or make the capture with `run`",
        ));
    }
    let (powers, in_use) =
        corrected::powers(capture, request.power.as_deref(), circuit.as_ref(), &certified)?;
    let mut measured = Vec::new();
    for power in &powers {
        measured
            .push((check_power(capture, power, &mut diagnostics)?, Trace::spans(capture, power)?));
    }
    let sensor = contents.streams[powers[0].stream].sensor.as_ref();
    let uuid = sensor.and_then(|sensor| sensor.device.as_ref()).or(contents.device.as_ref());
    let resolution_s = measured
        .iter()
        .flat_map(|(_, traces)| traces)
        .map(|trace| trace.resolution_s)
        .fold(0.0, f64::max);
    let layers = Layers::new(capture, events, uuid, request.device, resolution_s)?;
    let timeline = Timeline::new(&layers.top);
    if timeline.events.is_empty() {
        return Err(Error::input(
            "no kernel was traced on the measured card",
            "choose another --power",
        ));
    }
    let on = request.align.unwrap_or(match contents.ties_to(powers[0].stream) {
        Some(_) if in_use.is_some() => AlignOn::Clock,
        _ if has_markers => AlignOn::Markers,
        Some(_) => AlignOn::Clock,
        None => AlignOn::Edges,
    });
    let (mut alignments, mut budget, mut mean_w) = (Vec::new(), None, 0.0);
    for (power, (summaries, traces)) in powers.iter().zip(measured) {
        let alignment = match Alignment::new(traces, &timeline, on, &mut diagnostics, control) {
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
        // A sensor has the target's own clock, whatever drift a few slow markers seem to show.
        let tied_drift = sensor.map(|_| MAX_HOST_DRIFT);
        let budget = budget
            .get_or_insert_with(|| Budget::new(tied_drift.or(alignment.main().1.clock.drift())));
        mean_w += power.mean_w(&summaries);
        add_to_budget(budget, capture, power, summaries, &mut diagnostics)?;
        alignments.push(alignment);
    }
    if let Some(evidence) = evidence {
        let inner = layers.regions.iter().chain(&layers.traced);
        evidence.show_alignments(contents, &alignments, &timeline, inner, on, control)?;
    }
    let (budget, mut coverage) = (
        budget.unwrap_or_else(|| Budget::new(None)),
        Coverage::of(capture, &powers, circuit.as_ref(), &mut diagnostics)?,
    );
    if coverage.complete == Some(true) {
        warn_of_sensor_mismatch(capture, mean_w, &mut diagnostics)?;
    }
    let markers = markers(&alignments[0], &timeline, on, &mut diagnostics);
    let clock = clock(&contents.ties, &alignments[0], &timeline, on, &mut diagnostics);
    let inner = [("regions", &layers.regions[..]), ("traced kernels and pools", &layers.traced)];
    let Energies { idle, mut calls, inner: [mut named, mut traced] } = energy::measure(
        &alignments,
        &timeline,
        inner,
        &budget,
        request.settled_only,
        &mut diagnostics,
        control,
    )?;
    add_states(
        capture,
        &mut calls,
        timeline.of_kind(KERNEL).map(|timed| timed.event),
        uuid,
        &mut diagnostics,
    )?;
    // Their throttling is that of the calls around them, which has its warning.
    for (layer, events) in [(&mut named, &layers.regions), (&mut traced, &layers.traced)] {
        add_states(capture, layer, events.iter(), uuid, &mut Diagnostics::default())?;
    }
    budget.notes.warn(&mut diagnostics);
    let corrected = corrected::over_run(capture, &certified, in_use, &timeline, &mut diagnostics)?;
    if let Some(in_use) = in_use {
        corrected::annotate(
            in_use,
            [&mut calls, &mut named, &mut traced],
            &mut coverage,
            &mut diagnostics,
        );
    }
    Ok(Analysis {
        simulated: contents.simulated || circuit.as_ref().is_some_and(|circuit| circuit.simulated),
        power: powers.iter().map(|power| power.address.clone()).collect(),
        coverage,
        markers,
        clock,
        idle,
        kernels: calls.kernels,
        regions: calls.regions,
        named,
        traced,
        corrected,
        target: capture.manifest().target.clone(),
        uncertainty: budget.notes,
        inputs,
        warnings: diagnostics.warnings(),
        diagnostics,
    })
}
