//! What the engine takes energies from.

use super::calls::{Call, settled_energy_j};
use super::idle::{Idle, Level};
use super::sensed::SensorSum;
use crate::analysis::align::{Alignment, Timed, Timeline};
use crate::analysis::parallel::along;
use crate::signal::{Control, Diagnostics, Event, Result, seconds_between};

pub enum PowerSource<'a> {
    /// The sum of these streams, each aligned with the events. An interval that touches a gap has
    /// no energy, and the response's tail is followed into the pause after it.
    Aligned(Vec<(&'a Alignment<'a>, Idle)>),
    /// Sensors on the events' clock, with the interval that they were read for. Short gaps are
    /// bridged.
    Sensors(&'a SensorSum<'a>, &'a Event),
}

fn summed(levels: impl Iterator<Item = Option<Level>>) -> Option<Level> {
    let levels: Vec<Level> = levels.collect::<Option<_>>()?;
    Some(Level {
        rails_w: levels.iter().flat_map(|level| level.rails_w.iter().copied()).collect(),
        stderr_w: levels.iter().map(|level| level.stderr_w.powi(2)).sum::<f64>().sqrt(),
    })
}

impl<'a> PowerSource<'a> {
    pub fn aligned(
        alignments: &'a [Alignment<'a>],
        timeline: &Timeline<'_>,
        diagnostics: &mut Diagnostics,
        control: &Control,
    ) -> Result<Self> {
        let mut streams = Vec::new();
        for alignment in alignments {
            streams.push((alignment, Idle::measure(alignment, timeline, diagnostics, control)?));
        }
        Ok(Self::Aligned(streams))
    }

    pub(super) fn is_instrument(&self) -> bool {
        matches!(self, Self::Aligned(streams) if !streams[0].0.main().0.is_sensor())
    }

    /// The time on the power's own axis from which the calls' starts count.
    pub(super) fn origin_s(&self) -> f64 {
        match self {
            Self::Aligned(streams) => seconds_between(0, streams[0].0.main().0.origin_ns),
            Self::Sensors(..) => 0.0,
        }
    }

    /// The idle levels between the calls, and before the first.
    pub(super) fn idle_levels(&self) -> [Option<Level>; 2] {
        match self {
            Self::Aligned(streams) => [
                summed(streams.iter().map(|(_, idle)| idle.between.clone())),
                summed(streams.iter().map(|(_, idle)| idle.cold.clone())),
            ],
            Self::Sensors(sum, _) => [sum.baseline(), sum.baseline()],
        }
    }

    /// Each event comes with its place in the timeline.
    pub(super) fn calls<'e>(
        &self,
        events: &[(usize, Timed<'e>)],
        control: &Control,
    ) -> Result<Vec<Call<'e>>> {
        let streams = match self {
            Self::Aligned(streams) => streams,
            Self::Sensors(sum, command) => {
                return sum.calls(&Vec::from_iter(events.iter().map(|it| it.1)), command);
            }
        };
        let mut calls: Vec<Call<'_>> = Vec::new();
        for (alignment, idle) in streams {
            let measured = along(events, "integrating", control, |&(position, timed)| {
                Call::measure(alignment, timed, idle, position)
            })?;
            if calls.is_empty() {
                calls = measured;
            } else {
                calls.iter_mut().zip(measured).for_each(|(first, call)| first.join(call));
            }
        }
        Ok(calls)
    }

    /// The bare energy of intervals of the events' clock, NaN where it is not known.
    pub(super) fn energies_j(
        &self,
        intervals_ns: &[(i64, i64)],
        timeline: &Timeline<'_>,
    ) -> Result<Vec<f64>> {
        let streams = match self {
            Self::Aligned(streams) => streams,
            Self::Sensors(sum, _) => return sum.energies_j(intervals_ns),
        };
        let of_interval = |&(from_ns, to_ns): &(i64, i64)| {
            let [from_s, to_s] = [from_ns, to_ns].map(|ns| seconds_between(timeline.origin_ns, ns));
            streams.iter().map(|(alignment, _)| Ok(between(alignment, from_s, to_s)?.0)).sum()
        };
        intervals_ns.iter().map(of_interval).collect()
    }
}

/// The energy between two times of the timeline, with no margins, and their distance on the power's
/// own clock. The energy is NaN where a call would be left out.
pub fn between(alignment: &Alignment<'_>, from_s: f64, to_s: f64) -> Result<(f64, f64)> {
    let (trace, placement) = alignment.span_at(from_s);
    let [start_s, end_s] = [from_s, to_s].map(|time_s| placement.clock.to_trace_s(time_s));
    let sound =
        trace.integrate(start_s, end_s)?.filter(|it| !it.clipped && placement.confirms(from_s));
    let joules = sound.map_or(f64::NAN, |integral| settled_energy_j(&integral, placement).sum());
    Ok((joules, end_s - start_s))
}
