//! Places the target's events on a trace's time axis, or refuses.
//!
//! A *landmark* is what is sought: a marker or, without markers, the start of a busy period.
//! `scan` lists everything in the trace that looks like one, `matching` finds the one way in
//! which the target's timestamps fit that list, `markers` and `edges` time each landmark finely,
//! and `clock` fits the map between the two clocks. `dips` does so where pauses are very short.
//!
//! Where the clocks may be one (`zones`), `timestamps` keeps the events' own times as far as the
//! trace's `bounds` allow.

mod attempts;
mod bounds;
mod clock;
mod dips;
mod edges;
pub mod evidence;
mod lag;
mod markers;
mod matching;
mod near_miss;
mod refusal;
mod response;
mod scan;
mod synced;
mod template;
#[cfg(test)]
mod tests;
mod timestamps;
mod zones;

pub use clock::{ClockMap, MAX_DRIFT};
pub use edges::identifies_run;
pub use markers::MIN_SAMPLES_PER_CHIP;
pub use refusal::Refusal;
pub use response::response;
pub use timestamps::ASSUMED_CLOCK_S;
pub use zones::Extents;

use std::cell::RefCell;

use serde::Serialize;

use self::near_miss::NearMiss;
use super::trace::Trace;
use crate::signal::{
    ClockSync, Code, Control, Diagnostics, Error, Event, KERNEL, MARKER, RESUME, Result, SETUP,
    seconds_between, to_ns,
};

/// The most by which a computer's clock runs fast or slow.
pub const MAX_HOST_DRIFT: f64 = 500e-6;

/// The share of the landmarks in recorded time that must be found.
const MIN_FOUND_SHARE: f64 = 0.9;

/// How far the host's clock may misplace a span that follows a loss of unknown length.
const SPAN_UNCERTAINTY_S: f64 = 0.25;

/// What is sought in the trace.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, serde::Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AlignOn {
    /// The marker events.
    Markers,
    /// The kernels' own on and off pattern.
    Edges,
    /// Nothing: the events and the power have one clock, but for a time zone.
    Clock,
}

/// An event's times in seconds from the first event, on the target's clock.
#[derive(Debug, Clone, Copy)]
pub struct Timed<'a> {
    pub event: &'a Event,
    pub start_s: f64,
    pub end_s: f64,
    /// The idle time on each side: infinite at the ends of the run, negative in an overlap.
    pub room_before_s: f64,
    pub room_after_s: f64,
}

impl Timed<'_> {
    /// Its start and end on a trace's time axis.
    pub fn on_trace_s(&self, clock: &ClockMap) -> (f64, f64) {
        (clock.to_trace_s(self.start_s), clock.to_trace_s(self.end_s))
    }
}

/// The markers, the calls and the work around them, in order.
#[derive(Debug)]
pub struct Timeline<'a> {
    pub origin_ns: i64,
    pub events: Vec<Timed<'a>>,
    /// Where the run went on after an interruption.
    resumes: Vec<&'a Event>,
    /// Where the events are taken to be on the power's own clock, the standard error of that.
    pub assumed_clock_s: Option<f64>,
    /// Whether timestamps that agree with the power's are evidence beside the edges.
    pub weighs_timestamps: bool,
}

impl<'a> Timeline<'a> {
    pub fn new(events: &'a [Event]) -> Self {
        let origin_ns = events.first().map_or(0, |event| event.start_ns);
        let mut timed: Vec<Timed<'a>> = Vec::new();
        let mut busy_until_s = f64::NEG_INFINITY;
        let (mut resumes, kinds) = (Vec::new(), [MARKER, KERNEL, SETUP, RESUME]);
        for event in events.iter().filter(|event| kinds.contains(&event.kind.as_str())) {
            if event.kind == RESUME {
                resumes.push(event);
                busy_until_s = f64::NEG_INFINITY;
                continue;
            }
            let [start_s, end_s] =
                [event.start_ns, event.end_ns].map(|ns| seconds_between(origin_ns, ns));
            let room_before_s = start_s - busy_until_s;
            if let Some(previous) = timed.last_mut() {
                previous.room_after_s = room_before_s;
            }
            timed.push(Timed { event, start_s, end_s, room_before_s, room_after_s: f64::INFINITY });
            busy_until_s = busy_until_s.max(end_s);
        }
        Self { origin_ns, events: timed, resumes, assumed_clock_s: None, weighs_timestamps: false }
    }

    /// An event that lies within others, and so has no idle time that is surely its own.
    pub fn inner<'b>(&self, event: &'b Event) -> Timed<'b> {
        let [start_s, end_s] =
            [event.start_ns, event.end_ns].map(|ns| seconds_between(self.origin_ns, ns));
        Timed { event, start_s, end_s, room_before_s: 0.0, room_after_s: 0.0 }
    }

    pub fn of_kind(&self, kind: &'static str) -> impl Iterator<Item = &Timed<'a>> {
        self.events.iter().filter(move |timed| timed.event.kind == kind)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Detection {
    Found {
        start_s: f64,
        correlation: f64,
    },
    /// The trace was recorded there and does not show it.
    Missed,
    /// In a gap, outside the recording, or too brief for this trace.
    Lost,
}

/// The alignment of one span.
#[derive(Debug)]
pub struct Placement {
    pub clock: ClockMap,
    /// The supply's and instrument's lag together, as one first-order time constant.
    pub time_constant_s: f64,
    /// Each landmark's start on the target's clock, and what the trace shows there.
    pub detections: Vec<(f64, Detection)>,
}

impl Placement {
    pub fn found(&self) -> usize {
        self.detections
            .iter()
            .filter(|(_, detection)| matches!(detection, Detection::Found { .. }))
            .count()
    }

    fn missed(&self) -> usize {
        self.detections.iter().filter(|(_, detection)| *detection == Detection::Missed).count()
    }

    fn if_mostly_found(self) -> Result<Self, Stop> {
        let (found, missed) = (self.found(), self.missed());
        if (found as f64) < MIN_FOUND_SHARE * (found + missed) as f64 {
            return Err(Refusal::NoMatch { found, expected: self.detections.len() }.into());
        }
        Ok(self)
    }

    /// Whether the trace bears out the clock around this time. It does not where the nearest
    /// recorded landmark on either side was sought in vain: a clock may have stepped in between.
    pub fn confirms(&self, target_s: f64) -> bool {
        let (before, after) = self
            .detections
            .split_at(self.detections.partition_point(|&(at_s, _)| at_s <= target_s));
        let recorded = |(_, detection): &&(f64, Detection)| *detection != Detection::Lost;
        let nearest = [before.iter().rev().find(recorded), after.iter().find(recorded)];
        nearest.iter().flatten().all(|(_, detection)| *detection != Detection::Missed)
    }
}

/// One span's search.
struct Search<'a> {
    trace: &'a Trace<'a>,
    timeline: &'a Timeline<'a>,
    /// The trace's time minus the target's, where another span has shown it roughly.
    rough_offset_s: Option<f64>,
    near_miss: RefCell<NearMiss>,
    control: &'a Control,
}

/// A search ends in a refusal, which is about the data, or in a failure to read them.
enum Stop {
    Refused(Refusal),
    Failed(Error),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Search<'_> {
    fn extents(&self) -> Extents {
        let Self { trace, timeline, .. } = self;
        let start_s = timeline.events.first().map_or(0.0, |timed| timed.start_s);
        let end_s = timeline.events.iter().map(|timed| timed.end_s).fold(start_s, f64::max);
        let in_ns = |origin_ns: i64, times_s: [f64; 2]| {
            times_s.map(|time_s| origin_ns.saturating_add(to_ns(time_s)))
        };
        Extents {
            recorded_ns: in_ns(trace.origin_ns, [trace.start_s, trace.end_s]),
            events_ns: in_ns(timeline.origin_ns, [start_s, end_s]),
        }
    }

    fn run(&self, on: AlignOn) -> Result<Placement, Stop> {
        // After a loss of unknown length, a span's times are only the host's estimate.
        let has_own_times = self.timeline.weighs_timestamps && self.rough_offset_s.is_none();
        let placement = match on {
            AlignOn::Markers => markers::place(self),
            AlignOn::Edges if has_own_times => timestamps::weigh(self),
            AlignOn::Edges => edges::place(self),
            AlignOn::Clock => synced::place(self).map_or_else(|| timestamps::take(self), Ok),
        };
        self.trace.release();
        placement?.if_mostly_found()
    }
}

/// A stream's spans, each with its alignment if it has one.
pub struct Alignment<'a> {
    pub spans: Vec<(Trace<'a>, Option<Placement>)>,
    longest: usize,
}

/// Why there is no alignment and, if it was refused, the nearest thing to one.
pub struct Unaligned<'a> {
    pub error: Error,
    pub near_miss: Option<Alignment<'a>>,
    pub look_alikes_s: Vec<f64>,
}

impl From<Error> for Box<Unaligned<'_>> {
    fn from(error: Error) -> Self {
        Self::new(Unaligned { error, near_miss: None, look_alikes_s: Vec::new() })
    }
}

impl<'a> Alignment<'a> {
    /// The longest span must align on its own evidence. Others that do not are left out.
    pub fn new(
        mut traces: Vec<Trace<'a>>,
        timeline: &Timeline<'_>,
        on: AlignOn,
        diagnostics: &mut Diagnostics,
        control: &Control,
    ) -> Result<Self, Box<Unaligned<'a>>> {
        if !timeline.resumes.is_empty() && on != AlignOn::Clock {
            return attempts::align(traces, timeline, on, diagnostics, control);
        }
        let length_s = |span: &usize| traces[*span].end_s - traces[*span].start_s;
        let longest = (0..traces.len()).max_by(|a, b| length_s(a).total_cmp(&length_s(b)));
        let Some(longest) = longest.filter(|&span| traces[span].resolution_s.is_finite()) else {
            return Err(Error::input(
                "the power stream holds fewer than two samples",
                "record or import it again",
            )
            .into());
        };
        let search = |span: usize, rough_offset_s| Search {
            trace: &traces[span],
            timeline,
            rough_offset_s,
            near_miss: RefCell::default(),
            control,
        };
        let first = search(longest, None);
        let is_overlapping = first.extents().plain_shift_ns().is_some();
        let main = match (first.run(on), first.near_miss.into_inner()) {
            (Ok(placement), _) => placement,
            (Err(Stop::Failed(error)), _) => return Err(error.into()),
            (Err(Stop::Refused(refusal)), nearest) => {
                let trace = traces.swap_remove(longest);
                let error = refusal.explain(&trace, on, is_overlapping)?;
                let placement = nearest.placement(&trace);
                let near_miss =
                    placement.map(|it| Self { spans: vec![(trace, Some(it))], longest: 0 });
                return Err(Box::new(Unaligned {
                    error,
                    near_miss,
                    look_alikes_s: nearest.candidates_s,
                }));
            }
        };
        let mut placements = Vec::new();
        for (span, trace) in traces.iter().enumerate() {
            let target_s = trace.start_s - main.clock.to_trace_s(0.0);
            let rough_offset_s = main.clock.to_trace_s(target_s) - target_s;
            let searchable = span != longest && trace.resolution_s.is_finite();
            placements.push(match searchable.then(|| search(span, Some(rough_offset_s)).run(on)) {
                Some(Ok(placement)) => Some(placement),
                Some(Err(Stop::Failed(error))) => return Err(error.into()),
                Some(Err(Stop::Refused(_))) | None => None,
            });
        }
        placements[longest] = Some(main);
        let unplaced = placements.iter().filter(|placement| placement.is_none()).count();
        if unplaced > 0 {
            let (address, spans) = (&traces[longest].power.address, traces.len());
            diagnostics.add(Code::Unaligned, format!(
                "losses of unknown length cut {address} into {spans} spans; {unplaced} could not \
                 be aligned, and any calls in them are left out"
            ));
        }
        Ok(Self { spans: traces.into_iter().zip(placements).collect(), longest })
    }

    pub fn placed(&self) -> impl Iterator<Item = (&Trace<'a>, &Placement)> {
        self.spans.iter().filter_map(|(trace, placement)| Some((trace, placement.as_ref()?)))
    }

    pub fn main(&self) -> (&Trace<'a>, &Placement) {
        let (trace, placement) = &self.spans[self.longest];
        (trace, placement.as_ref().expect("the longest span is aligned"))
    }

    /// The aligned span that holds this time of the target's, or is nearest to it.
    pub fn span_at(&self, target_s: f64) -> (&Trace<'a>, &Placement) {
        let distance_s = |(trace, placement): &(&Trace<'_>, &Placement)| {
            let time_s = placement.clock.to_trace_s(target_s);
            (trace.start_s - time_s).max(time_s - trace.end_s)
        };
        self.placed()
            .min_by(|a, b| distance_s(a).total_cmp(&distance_s(b)))
            .unwrap_or_else(|| self.main())
    }

    /// The target's time and the stream's own at each event, and at the ends of the recording.
    pub fn syncs(&self, timeline: &Timeline<'_>) -> Vec<ClockSync> {
        let ends_s = self.placed().flat_map(|(trace, placement)| {
            [trace.start_s, trace.end_s].map(|it| it - placement.clock.to_trace_s(0.0))
        });
        let events_s = timeline.events.iter().flat_map(|it| [it.start_s, it.end_s]);
        let sync = |target_s: f64| {
            let (trace, placement) = self.span_at(target_s);
            ClockSync {
                device_ns: timeline.origin_ns.saturating_add(to_ns(target_s)),
                host_ns: trace
                    .origin_ns
                    .saturating_add(to_ns(placement.clock.to_trace_s(target_s))),
                error_ns: 0,
            }
        };
        ClockSync::in_order(events_s.chain(ends_s).map(sync).collect())
    }

    /// What the spans together show of each landmark.
    pub fn detections(&self) -> Vec<Detection> {
        let landmarks = self.main().1.detections.iter().enumerate();
        landmarks
            .map(|(number, &(target_s, _))| self.span_at(target_s).1.detections[number].1)
            .collect()
    }
}
