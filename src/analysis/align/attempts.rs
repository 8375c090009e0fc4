//! Aligns a run that was resumed. Its clocks started anew each time, so an attempt's events are
//! sought in that attempt's samples alone.

use super::{AlignOn, Alignment, Detection, Timeline, Unaligned};
use crate::analysis::trace::Trace;
use crate::signal::{
    Code, Control, Diagnostics, Error, ErrorKind, KERNEL, MARKER, seconds_between,
};

impl<'a> Timeline<'a> {
    /// The events of each attempt, with this timeline's origin.
    pub fn attempts(&self) -> Vec<Self> {
        let empty = |_| Self {
            origin_ns: self.origin_ns,
            events: Vec::new(),
            resumes: Vec::new(),
            ..*self
        };
        let mut attempts: Vec<Self> = (0..=self.resumes.len()).map(empty).collect();
        for timed in &self.events {
            let number = self.resumes.partition_point(|it| it.start_ns <= timed.event.start_ns);
            attempts[number].events.push(*timed);
        }
        attempts
    }

    /// A `resume` event has the time at which each stream had ended before it.
    fn attempt_of(&self, trace: &Trace<'_>) -> usize {
        self.resumes.partition_point(|resume| {
            let end_ns = resume.details.parameters.get(trace.stream_name());
            let end_ns = end_ns.and_then(serde_json::Value::as_i64);
            end_ns.is_none_or(|end_ns| seconds_between(trace.origin_ns, end_ns) < trace.start_s)
        })
    }
}

/// Gives an attempt's placements the landmarks of the others, as lost.
fn widen(alignment: &mut Alignment<'_>, landmarks_s: &[Vec<f64>], attempt: usize) {
    let lost =
        |others: &[Vec<f64>]| others.concat().into_iter().map(|at_s| (at_s, Detection::Lost));
    for placement in alignment.spans.iter_mut().filter_map(|span| span.1.as_mut()) {
        placement.detections.splice(0..0, lost(&landmarks_s[..attempt]));
        placement.detections.extend(lost(&landmarks_s[attempt + 1..]));
    }
}

/// One attempt must align. Others that do not are left out.
pub(super) fn align<'a>(
    traces: Vec<Trace<'a>>,
    timeline: &Timeline<'_>,
    on: AlignOn,
    diagnostics: &mut Diagnostics,
    control: &Control,
) -> Result<Alignment<'a>, Box<Unaligned<'a>>> {
    let attempts = timeline.attempts();
    let mut own_traces: Vec<Vec<Trace<'a>>> = attempts.iter().map(|_| Vec::new()).collect();
    traces.into_iter().for_each(|trace| own_traces[timeline.attempt_of(&trace)].push(trace));
    let (mut aligned, mut landmarks_s) = (Vec::new(), Vec::new());
    let mut refusal: Box<Unaligned<'a>> =
        Error::input("no attempt of the run has a call", "resume it again").into();
    for (number, (attempt, traces)) in attempts.iter().zip(own_traces).enumerate() {
        let markers = attempt.of_kind(MARKER).filter(|_| on == AlignOn::Markers);
        landmarks_s.push(markers.map(|marker| marker.start_s).collect());
        if attempt.of_kind(KERNEL).next().is_none() {
            continue;
        }
        match Alignment::new(traces, attempt, on, diagnostics, control) {
            Ok(alignment) => {
                landmarks_s[number] = alignment.main().1.detections.iter().map(|it| it.0).collect();
                aligned.push((number, alignment));
            }
            Err(it) if matches!(it.error.kind, ErrorKind::Alignment | ErrorKind::Input) => {
                diagnostics.add(
                    Code::Unaligned,
                    format!(
                        "attempt {} of {} could not be aligned, and its calls are left out: {}",
                        number + 1,
                        attempts.len(),
                        it.error.cause
                    ),
                );
                refusal = it;
            }
            Err(failure) => return Err(failure),
        }
    }
    let (mut all, mut most_found) = (Alignment { spans: Vec::new(), longest: 0 }, 0);
    for (number, mut alignment) in aligned {
        widen(&mut alignment, &landmarks_s, number);
        let found = alignment.main().1.found();
        if found >= most_found {
            (all.longest, most_found) = (all.spans.len() + alignment.longest, found);
        }
        all.spans.append(&mut alignment.spans);
    }
    if all.spans.is_empty() { Err(refusal) } else { Ok(all) }
}
