//! Energy per call and per kernel (Suda and Ren, section IV-C), each with its uncertainty.

mod amounts;
mod budget;
mod calls;
mod figures;
mod idle;
mod kernels;
#[cfg(test)]
mod planted_tests;
mod settling;
mod table;
mod terms;
mod work;

pub use budget::{Budget, ChannelLevel, UncertaintyNotes};
pub use calls::{Flag, LeftOut};
pub use figures::{Figures, RailShare};
pub use kernels::{Kernel, LeftOutCounts, Method};
pub use table::{BudgetLine, BudgetTable, Ratio};
pub use work::PerUnit;

use rayon::prelude::*;
use serde::Serialize;

use self::amounts::Amounts;
use self::calls::{Call, Window};
use self::figures::Scatter;
use self::idle::{Idle, Level};
use super::align::{Alignment, Timed, Timeline};
use super::parallel::along;
use super::power::PerRail;
use crate::signal::{Code, Control, Diagnostics, Event, KERNEL, Result, seconds_between};

/// One call of a kernel.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Region {
    /// The kernel's name.
    pub name: String,
    /// Its loop count, if the event gave one.
    pub loops: Option<u64>,
    /// On the power stream's time axis.
    pub start_s: f64,
    /// On the same axis.
    pub duration_s: f64,
    /// Its energy and power, which are absent if it could not be measured.
    #[serde(flatten)]
    pub figures: Figures,
    /// Why it does not count towards its kernel, if it does not.
    pub left_out: Option<LeftOut>,
    /// Reasons for caution.
    pub flags: Vec<Flag>,
    #[serde(skip)]
    pub(crate) window: Option<Window>,
}

/// The card's power while nothing runs.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct IdlePower {
    /// The level between kernels.
    pub power_w: Option<f64>,
    /// Its 95% interval's half-width.
    pub u95_w: Option<f64>,
    /// The level before the first event.
    pub cold_power_w: Option<f64>,
    /// Its 95% interval's half-width.
    pub cold_u95_w: Option<f64>,
}

/// Events of one kind, measured.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Layer {
    /// One per name.
    pub kernels: Vec<Kernel>,
    /// One per event, in order of time.
    pub regions: Vec<Region>,
}

#[derive(Debug)]
pub struct Energies {
    pub idle: IdlePower,
    pub calls: Layer,
    /// In the order in which they were given.
    pub inner: [Layer; 2],
}

/// The figures that a kernel would get whose rails draw these watts. Of the scatter, only
/// `stderr_j` is foreseen.
pub fn expected(budget: &Budget, rails_w: &[f64], duration_s: f64, stderr_j: f64) -> Figures {
    let energy_j = rails_w.iter().map(|watts| watts * duration_s).collect();
    let above_idle_j = PerRail::from_elem(f64::NAN, rails_w.len());
    let amounts = Amounts { duration_s, energy_j, above_idle_j };
    let mut error = amounts.zeroed();
    error.energy_j[0] = stderr_j;
    Figures::new(&amounts, budget, &Scatter::Modelled(&[error]), &[])
}

/// Sums the rails of the streams. Each event comes with its place in the timeline.
fn measure_calls<'a>(
    streams: &[(&Alignment<'_>, Idle)],
    events: &[(usize, Timed<'a>)],
    control: &Control,
) -> Result<Vec<Call<'a>>> {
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

/// Sums the rails of several aligned streams, on the first one's time axis. `inner` has two lists
/// of events that lie within the timeline's, each with what they are called.
pub fn measure(
    alignments: &[Alignment<'_>],
    timeline: &Timeline<'_>,
    inner: [(&str, &[Event]); 2],
    budget: &Budget,
    settled_only: bool,
    diagnostics: &mut Diagnostics,
    control: &Control,
) -> Result<Energies> {
    let mut streams = Vec::new();
    for alignment in alignments {
        streams.push((alignment, Idle::measure(alignment, timeline, diagnostics, control)?));
    }
    let kernels: Vec<_> = timeline
        .events
        .iter()
        .copied()
        .enumerate()
        .filter(|(_, timed)| timed.event.kind == KERNEL)
        .collect();
    let mut calls = measure_calls(&streams, &kernels, control)?;
    if !alignments[0].main().0.is_sensor() {
        calls::refuse_falling_rail(&calls, budget)?;
    }
    settling::flag_unsettled(&mut calls, settled_only, diagnostics);
    let (between, cold) =
        streams.iter().map(|(_, idle)| (idle.between.clone(), idle.cold.clone())).unzip();

    let level = |levels: Vec<Option<Level>>| {
        let levels: Vec<Level> = levels.into_iter().collect::<Option<_>>()?;
        let watts: PerRail =
            levels.iter().flat_map(|level| level.rails_w.iter().copied()).collect();
        let one_second = Amounts {
            duration_s: 1.0,
            above_idle_j: PerRail::from_elem(0.0, watts.len()),
            energy_j: watts,
        };
        let mut error = one_second.zeroed();
        error.energy_j[0] = levels.iter().map(|level| level.stderr_w.powi(2)).sum::<f64>().sqrt();
        let figures = Figures::new(&one_second, budget, &Scatter::Modelled(&[error]), &[]);
        figures.power_w.zip(figures.power_u95_w)
    };
    let ((power_w, u95_w), (cold_power_w, cold_u95_w)) =
        (level(between).unzip(), level(cold).unzip());
    let origin_s = seconds_between(0, alignments[0].main().0.origin_ns);
    let region = |call: &Call<'_>| Region {
        name: call.timed.event.name.clone(),
        loops: call.timed.event.details.loops,
        start_s: origin_s + call.start_s,
        duration_s: call.duration_s,
        figures: call.figures(budget),
        left_out: call.left_out,
        flags: call.flags.clone(),
        window: call.window,
    };
    let mut layer = |noun: &str, calls: &[Call<'_>]| {
        calls::warn(calls, noun, diagnostics);
        Layer {
            kernels: kernels::summarise(calls, budget, diagnostics),
            regions: calls.par_iter().map(region).collect(),
        }
    };
    let calls = layer("calls", &calls);
    let [first, second] = inner.map(|(noun, events)| {
        let placed = events.iter().map(|event| {
            let timed = timeline.inner(event);
            (
                timeline
                    .events
                    .partition_point(|outer| outer.start_s <= timed.start_s)
                    .saturating_sub(1),
                timed,
            )
        });
        measure_calls(&streams, &placed.collect::<Vec<_>>(), control)
            .map(|calls| layer(noun, &calls))
    });
    let empty = calls.kernels.iter().filter(|kernel| kernel.figures.energy_j.is_none()).count();
    if empty > 0 {
        diagnostics.add(
            Code::NoEnergy,
            format!("{empty} of {} kernels have no result", calls.kernels.len()),
        );
    }
    Ok(Energies {
        idle: IdlePower { power_w, u95_w, cold_power_w, cold_u95_w },
        calls,
        inner: [first?, second?],
    })
}
