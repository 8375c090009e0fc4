//! What an alignment rests on, or what a refused one came nearest to, in a form to draw.
//!
//! Times are seconds from the power stream's first sample.
#![allow(missing_docs)]

use std::ops::Range;

use super::markers::families;
use super::{AlignOn, Alignment, Detection, Timed, Timeline, Unaligned};
use crate::analysis::density::{Density, extent};
use crate::analysis::power::Power;
use crate::analysis::stats::{known, median, spread};
use crate::signal::{
    ClockSync, Contents, Control, Event, KERNEL, MARKER, REGION, Result, SETUP, TRACED, to_ns,
};

const COLUMNS: usize = 440;

/// The windows that decide an overlay's range of power.
const RANGED: usize = 400;

/// Odd timestamps can make every marker a family of its own.
const MAX_OVERLAYS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum MarkKind {
    Marker,
    Call,
    Setup,
    Named,
    Traced,
}

/// An event, placed on the trace.
#[derive(Debug, Clone)]
pub struct Mark {
    pub kind: MarkKind,
    pub name: String,
    pub start_s: f64,
    pub end_s: f64,
    /// Its place among those of its kind, and so among the result's markers or regions.
    pub number: usize,
}

impl Mark {
    /// `place` gives an event's start and end. Kinds that are not analysed are left out.
    pub(crate) fn all<'a>(
        events: impl Iterator<Item = &'a Event>,
        place: impl Fn(&Event) -> (f64, f64),
    ) -> Vec<Self> {
        let mut counts = [0; 5];
        let mark = |event: &Event| {
            let kind = match event.kind.as_str() {
                MARKER => MarkKind::Marker,
                KERNEL => MarkKind::Call,
                SETUP => MarkKind::Setup,
                REGION => MarkKind::Named,
                TRACED => MarkKind::Traced,
                _ => return None,
            };
            let ((start_s, end_s), number) = (place(event), counts[kind as usize]);
            counts[kind as usize] += 1;
            Some(Self { kind, name: event.name.clone(), start_s, end_s, number })
        };
        events.filter_map(mark).collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Seen {
    Found,
    Missed,
    Lost,
}

/// A marker, or the start of a busy period.
#[derive(Debug, Clone)]
pub struct Landmark {
    pub number: usize,
    /// Where it was found, or else where the clocks put it.
    pub start_s: f64,
    pub length_s: f64,
    pub seen: Seen,
    pub correlation: Option<f64>,
    /// How much later it was found than the clocks put it.
    pub residual_s: Option<f64>,
}

/// Like landmarks on top of each other. A curve's points are a time from the start, and watts.
#[derive(Debug, Clone)]
pub struct Overlay {
    /// The chips that were played, or `None` for kernels' starts.
    pub pattern: Option<String>,
    pub length_s: f64,
    /// Those that lie in recorded time.
    pub count: usize,
    pub density: Density,
    pub average: Vec<[f64; 2]>,
    /// The first and the last: its number, and its samples.
    pub ends: [(usize, Vec<[f64; 2]>); 2],
}

/// Two moments of another stream, each as its own time and the power stream's.
#[derive(Debug, Clone, Copy)]
pub struct StreamSync {
    pub stream: usize,
    pub moments: [(i64, f64); 2],
}

#[derive(Debug, Clone, Default)]
pub struct Evidence {
    /// The power stream and its address, once they are known.
    pub power: Option<(usize, String)>,
    /// True where the rest shows only the best attempt.
    pub is_refused: bool,
    pub marks: Vec<Mark>,
    pub landmarks: Vec<Landmark>,
    pub overlays: Vec<Overlay>,
    /// After a refusal, every place that looks like a landmark.
    pub look_alikes_s: Vec<f64>,
    pub syncs: Vec<StreamSync>,
    /// The powers that were summed, each with the map from the target's clock to its own.
    pub(crate) aligned: Vec<(Power, Vec<ClockSync>)>,
}

/// Landmarks of one shape, by their places among all.
struct Group {
    pattern: Option<String>,
    length_s: f64,
    window_s: Range<f64>,
    members: Vec<usize>,
}

/// Each landmark's start on the target's clock and its length, and their groups.
type Sought = (Vec<(f64, f64)>, Vec<Group>);

fn sought_markers(timeline: &Timeline<'_>) -> Result<Sought> {
    let markers: Vec<&Timed<'_>> = timeline.of_kind(MARKER).collect();
    let (mut sought, mut groups) = (vec![(0.0, 0.0); markers.len()], Vec::new());
    for family in families(&markers)? {
        let (length_s, chip_s) = (family.shape.duration_s(), family.shape.chip_s);
        for &member in &family.members {
            // As the clock was fitted: by both of its timestamps.
            let centre_s = markers[member].start_s.midpoint(markers[member].end_s);
            sought[member] = (centre_s - length_s / 2.0, length_s);
        }
        groups.push(Group {
            pattern: Some(markers[family.members[0]].event.name.clone()),
            length_s,
            window_s: -chip_s..length_s + chip_s,
            members: family.members,
        });
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.members.len()));
    Ok((sought, groups))
}

fn sought_edges(alignment: &Alignment<'_>, timeline: &Timeline<'_>) -> Sought {
    let (trace, placement) = alignment.main();
    let with_length = |&(start_s, _): &(f64, Detection)| {
        let next = timeline.events.partition_point(|event| event.start_s < start_s);
        (start_s, timeline.events.get(next).map_or(0.0, |event| event.end_s - event.start_s))
    };
    let sought: Vec<(f64, f64)> = placement.detections.iter().map(with_length).collect();
    let length_s = median(sought.iter().map(|landmark| landmark.1));
    let side_s = (40.0 * trace.resolution_s).max(8.0 * placement.time_constant_s).min(length_s);
    let members = (0..sought.len()).collect();
    (sought, vec![Group { pattern: None, length_s, window_s: -side_s / 2.0..side_s, members }])
}

fn landmark(alignment: &Alignment<'_>, number: usize, sought: (f64, f64)) -> Landmark {
    let ((target_s, length_s), placement) = (sought, alignment.span_at(sought.0).1);
    let (reach_s, detections) = (length_s / 4.0, &placement.detections);
    let nearest = detections.get(detections.partition_point(|it| it.0 < target_s - reach_s));
    let expected_s = placement.clock.to_trace_s(target_s);
    let (seen, found_s, correlation) = match nearest.filter(|it| it.0 <= target_s + reach_s) {
        Some(&(_, Detection::Found { start_s, correlation })) => {
            (Seen::Found, Some(start_s), known(correlation))
        }
        Some((_, Detection::Missed)) => (Seen::Missed, None, None),
        _ => (Seen::Lost, None, None),
    };
    let residual_s = found_s.map(|found_s| found_s - expected_s);
    let start_s = found_s.unwrap_or(expected_s);
    Landmark { number, start_s, length_s, seen, correlation, residual_s }
}

/// The value on the line between two points; NaN outside them all.
fn value_at(points: &[[f64; 2]], time_s: f64) -> f64 {
    let next = points.partition_point(|point| point[0] < time_s);
    match (points[..next].last(), points.get(next)) {
        (Some(a), Some(b)) => a[1] + (b[1] - a[1]) * (time_s - a[0]) / (b[0] - a[0]),
        _ => f64::NAN,
    }
}

fn overlay(
    alignment: &Alignment<'_>,
    group: Group,
    landmarks: &[Landmark],
    control: &Control,
) -> Result<Option<Overlay>> {
    let Range { start: from_s, end: to_s } = group.window_s;
    let step_s = (to_s - from_s) / COLUMNS as f64;
    let samples = |member: usize| -> Result<Vec<[f64; 2]>> {
        let start_s = landmarks[member].start_s;
        let holder = alignment.placed().find(|(trace, _)| trace.covers(start_s, start_s));
        let Some((trace, _)) = holder else { return Ok(Vec::new()) };
        let margin_s = trace.resolution_s.max(step_s);
        let points =
            trace.points(start_s + from_s - margin_s, start_s + to_s + margin_s, step_s)?;
        Ok(points.into_iter().map(|(time_s, watts)| [time_s - start_s, watts]).collect())
    };
    let mut members = group.members;
    members.retain(|&member| landmarks[member].seen != Seen::Lost);
    let mut levels_w = Vec::new();
    for member in spread(members.len(), RANGED) {
        levels_w.extend(samples(members[member])?.iter().map(|point| point[1]));
    }
    if levels_w.is_empty() {
        return Ok(None);
    }
    let mut density = Density::new(from_s..to_s, extent(levels_w.into_iter()), COLUMNS);
    let (mut sums, edge_s) = (vec![(0.0, 0.0); COLUMNS], |n: usize| from_s + n as f64 * step_s);
    for (done, &member) in members.iter().enumerate() {
        control.step("overlaying", done, members.len())?;
        let points = samples(member)?;
        let edges_w: Vec<f64> = (0..=COLUMNS).map(|n| value_at(&points, edge_s(n))).collect();
        for (column, pair) in edges_w.windows(2).enumerate() {
            if let Some(watts) = known(pair[0].midpoint(pair[1])) {
                density.add(column, pair[0], pair[1]);
                sums[column] = (sums[column].0 + watts, sums[column].1 + 1.0);
            }
        }
    }
    let average = sums.iter().enumerate().filter(|(_, sum)| sum.1 > 0.0);
    let (first, last) = (members[0], members[members.len() - 1]);
    Ok(Some(Overlay {
        pattern: group.pattern,
        length_s: group.length_s,
        count: members.len(),
        density,
        average: average.map(|(n, sum)| [edge_s(n) + step_s / 2.0, sum.0 / sum.1]).collect(),
        ends: [(first, samples(first)?), (last, samples(last)?)],
    }))
}

impl Evidence {
    /// `inner` are the events that lie within the timeline's.
    pub(crate) fn show_alignments<'a>(
        &mut self,
        contents: &Contents,
        alignments: &[Alignment<'_>],
        timeline: &Timeline<'a>,
        inner: impl Iterator<Item = &'a Event>,
        on: AlignOn,
        control: &Control,
    ) -> Result<()> {
        let power = alignments[0].main().0.power;
        self.power = Some((power.stream, power.address.clone()));
        self.sync(contents, alignments, timeline);
        self.aligned =
            alignments.iter().map(|it| (it.main().0.power.clone(), it.syncs(timeline))).collect();
        self.show(&alignments[0], timeline, inner, on, control)
    }

    pub(crate) fn show_refusal(
        &mut self,
        power: &Power,
        unaligned: &Unaligned<'_>,
        timeline: &Timeline<'_>,
        on: AlignOn,
        control: &Control,
    ) -> Result<()> {
        (self.power, self.is_refused) = (Some((power.stream, power.address.clone())), true);
        self.look_alikes_s.clone_from(&unaligned.look_alikes_s);
        let show = |near_miss| self.show(near_miss, timeline, std::iter::empty(), on, control);
        unaligned.near_miss.as_ref().map_or(Ok(()), show)
    }

    fn show<'a>(
        &mut self,
        alignment: &Alignment<'_>,
        timeline: &Timeline<'a>,
        inner: impl Iterator<Item = &'a Event>,
        on: AlignOn,
        control: &Control,
    ) -> Result<()> {
        self.marks = Mark::all(timeline.events.iter().map(|it| it.event).chain(inner), |event| {
            let timed = timeline.inner(event);
            timed.on_trace_s(&alignment.span_at(timed.start_s).1.clock)
        });
        let (sought, groups) = match on {
            AlignOn::Markers => sought_markers(timeline)?,
            AlignOn::Edges => sought_edges(alignment, timeline),
            AlignOn::Clock => return Ok(()),
        };
        let numbered = sought.into_iter().enumerate();
        self.landmarks = numbered.map(|(number, it)| landmark(alignment, number, it)).collect();
        for group in groups.into_iter().take(MAX_OVERLAYS) {
            self.overlays.extend(overlay(alignment, group, &self.landmarks, control)?);
        }
        Ok(())
    }

    /// Places every stream that was aligned too, or that the target stamped.
    fn sync(&mut self, contents: &Contents, alignments: &[Alignment<'_>], timeline: &Timeline<'_>) {
        let end_s = timeline.events.iter().map(|timed| timed.end_s).fold(1.0, f64::max);
        let on_trace_s = |it: &Alignment<'_>, target_s: f64| it.main().1.clock.to_trace_s(target_s);
        for stream in 0..contents.streams.len() {
            let aligned = alignments.iter().find(|it| it.main().0.power.stream == stream);
            let own_ns = |target_s: f64| match aligned {
                Some(it) => Some(it.main().0.origin_ns + to_ns(on_trace_s(it, target_s))),
                None => contents
                    .syncs_to(stream)
                    .map(|syncs| syncs.to_host_ns(timeline.origin_ns + to_ns(target_s))),
            };
            let moment = |target_s| Some((own_ns(target_s)?, on_trace_s(&alignments[0], target_s)));
            let moments = moment(0.0).zip(moment(end_s));
            self.syncs
                .extend(moments.map(|moments| StreamSync { stream, moments: moments.into() }));
        }
    }
}
