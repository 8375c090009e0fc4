//! Sensors and counters on the events' clock as a power source, alone or summed.

use std::collections::{HashMap, HashSet};

use super::amounts::Amounts;
use super::budget::Budget;
use super::calls::{Call, Flag, LeftOut, MIN_SENSOR_VALUES, Measured, Window};
use super::figures::{Figures, Scatter};
use super::idle::Level;
use crate::analysis::align::{MAX_HOST_DRIFT, Timed};
use crate::analysis::sensors::{Integrated, Meter, SensorEnergy, Unmeasured, without};
use crate::signal::{Event, Result, seconds_between};

/// A limit of error is taken for the 95% point of a normal term.
const LIMIT_PER_STDERR: f64 = 2.0;

pub struct SensorSum<'a> {
    pub meters: Vec<&'a Meter<'a>>,
    pub budget: Budget,
    /// The times that belong to no interval, in order.
    suspended_ns: &'a [(i64, i64)],
}

type Joules<'a> = &'a dyn Fn(&Integrated) -> f64;

/// Like sensors may all err the same way, so each error adds in full over them. `beat_share` is the
/// part of what a beat may hide that does not average out over the calls of this name.
fn measured(parts: &[Integrated], beat_share: f64) -> Measured {
    let on_rails = |whole: Joules<'_>, above_idle: Joules<'_>| Amounts {
        duration_s: 0.0,
        energy_j: parts.iter().map(whole).collect(),
        above_idle_j: parts.iter().map(above_idle).collect(),
    };
    let on_both = |error_j: Joules<'_>| on_rails(error_j, error_j);
    let amounts = Amounts {
        duration_s: parts.first().map_or(0.0, |part| part.duration_s),
        ..on_rails(&|part| part.energy_j, &|part| part.above_baseline_j)
    };
    let shared = vec![
        on_rails(&|_| 0.0, &|part| part.baseline_stderr_j),
        on_both(&|part| part.lag_limit_j / LIMIT_PER_STDERR),
        on_both(&|part| {
            part.unseen_limit_j.hypot(beat_share * part.beat_limit_j) / LIMIT_PER_STDERR
        }),
        on_both(&|part| part.beyond_limit_j / LIMIT_PER_STDERR),
    ];
    let own_share = (1.0 - beat_share * beat_share).sqrt();
    let random = vec![
        on_both(&|part| part.ends_stderr_j),
        on_both(&|part| {
            part.chance_stderr_j.hypot(own_share * part.beat_limit_j / LIMIT_PER_STDERR)
        }),
    ];
    Measured { amounts, random, shared }
}

impl<'a> SensorSum<'a> {
    pub fn new(meters: Vec<&'a Meter<'a>>, suspended_ns: &'a [(i64, i64)]) -> Self {
        let mut budget = Budget::new(Some(MAX_HOST_DRIFT));
        for meter in &meters {
            budget.add_sensor(&meter.channel.name, meter.series.about(), &meter.allowances);
        }
        Self { meters, budget, suspended_ns }
    }

    /// `parts` has what each of its meters gives for the same intervals.
    pub fn energy<'b>(
        &self,
        parts: impl IntoIterator<Item = &'b Result<Integrated, Unmeasured>>,
    ) -> SensorEnergy {
        let parts = Vec::from_iter(parts);
        let resolved = parts.iter().all(|part| match part {
            Ok(part) => part.resolved,
            Err(unmeasured) => unmeasured.resolved,
        });
        let mut sound = Vec::new();
        for part in parts {
            match part {
                Ok(part) => sound.push(*part),
                Err(Unmeasured { why, .. }) => {
                    return SensorEnergy { resolved, ..SensorEnergy::absent(why) };
                }
            }
        }
        let Measured { amounts, random, shared } = measured(&sound, 1.0);
        let mut figures =
            Figures::new(&amounts, &self.budget, &Scatter::Modelled(&random), &shared);
        let is_corrected = sound.iter().any(|part| part.raw_j.is_some());
        figures.raw_energy_j = is_corrected
            .then(|| sound.iter().map(|part| part.raw_j.unwrap_or(part.energy_j)).sum());
        SensorEnergy::of(&figures, resolved)
    }

    /// That of its slowest sensor.
    pub fn resolution_s(&self) -> f64 {
        self.meters.iter().map(|it| it.survey.resolution_s).fold(0.0, f64::max)
    }

    pub(super) fn baseline(&self) -> Option<Level> {
        let baselines: Vec<_> = self.meters.iter().map(|it| it.baseline).collect::<Option<_>>()?;
        Some(Level {
            rails_w: baselines.iter().map(|baseline| baseline.watts).collect(),
            stderr_w: baselines.iter().map(|baseline| baseline.stderr_w).sum(),
        })
    }

    /// For each meter, what it gives for each interval.
    fn integrate(
        &self,
        intervals_ns: impl Iterator<Item = (i64, i64)>,
    ) -> Result<Vec<Vec<Result<Integrated, Unmeasured>>>> {
        let running = Vec::from_iter(intervals_ns.map(|it| without(it, self.suspended_ns)));
        let parts = Vec::from_iter(running.iter().map(Vec::as_slice));
        self.meters.iter().map(|meter| meter.integrate(&parts)).collect()
    }

    /// NaN where a meter has none.
    pub(super) fn energies_j(&self, intervals_ns: &[(i64, i64)]) -> Result<Vec<f64>> {
        let of_meters = self.integrate(intervals_ns.iter().copied())?;
        let joules =
            |part: &Result<Integrated, _>| part.as_ref().map_or(f64::NAN, |it| it.energy_j);
        let total_j = |number| of_meters.iter().map(|parts| joules(&parts[number])).sum();
        Ok((0..intervals_ns.len()).map(total_j).collect())
    }

    /// For each name, what a beat may hide in all its calls together, as a share of the sum of what
    /// it may in each.
    fn beat_shares<'e>(&self, events: &[Timed<'e>]) -> HashMap<&'e String, f64> {
        let mut by_name = HashMap::<&String, Vec<(i64, i64)>>::new();
        for Timed { event, .. } in events {
            by_name.entry(&event.name).or_default().push((event.start_ns, event.end_ns));
        }
        let limit_j = |intervals_ns: &[(i64, i64)]| -> f64 {
            let blind = self.meters.iter().filter_map(|meter| meter.blindness.as_ref());
            blind.map(|blindness| blindness.beat_limit_j(intervals_ns)).sum()
        };
        let share = |intervals_ns: &[(i64, i64)]| {
            let apart_j: f64 = intervals_ns.chunks(1).map(limit_j).sum();
            if apart_j > 0.0 { (limit_j(intervals_ns) / apart_j).min(1.0) } else { 1.0 }
        };
        by_name.into_iter().map(|(name, intervals_ns)| (name, share(&intervals_ns))).collect()
    }

    /// `command` is the event that the meters were made for.
    pub(super) fn calls<'e>(&self, events: &[Timed<'e>], command: &Event) -> Result<Vec<Call<'e>>> {
        let of_meters =
            self.integrate(events.iter().map(|timed| (timed.event.start_ns, timed.event.end_ns)))?;
        let resolution_s = self.resolution_s();
        let beat_shares = self.beat_shares(events);
        // To leave out only the brief occurrences of a name would raise its mean.
        let is_long =
            |timed: &&Timed<'_>| timed.end_s - timed.start_s >= MIN_SENSOR_VALUES * resolution_s;
        let measurable =
            HashSet::<&String>::from_iter(events.iter().filter(is_long).map(|it| &it.event.name));
        let call = |(number, &timed): (usize, &Timed<'e>)| {
            let event = timed.event;
            let running_ns = without((event.start_ns, event.end_ns), self.suspended_ns);
            let duration_s: f64 = running_ns.iter().map(|it| seconds_between(it.0, it.1)).sum();
            let mut call = Call::new(timed, seconds_between(0, event.start_ns), duration_s);
            // A traced kernel ran on one card.
            let card = event.details.device.as_ref().filter(|&uuid| {
                self.meters.iter().any(|it| it.channel.device.as_ref() == Some(uuid))
            });
            let mut parts = Vec::new();
            for (meter, own) in self.meters.iter().zip(&of_meters) {
                match if event == command { &meter.whole } else { &own[number] } {
                    _ if card.is_some() && card != meter.channel.device.as_ref() => parts
                        .push(Integrated { duration_s, resolved: true, ..Integrated::default() }),
                    _ if !measurable.contains(&event.name) => {
                        call.left_out = Some(LeftOut::TooBrief)
                    }
                    Ok(part) => parts.push(*part),
                    Err(_) => call.left_out = call.left_out.or(Some(LeftOut::Gap)),
                }
            }
            if call.left_out.is_none() {
                call.flags.extend(parts.iter().any(|part| !part.resolved).then_some(Flag::Brief));
                call.measured = Some(measured(&parts, beat_shares[&event.name]));
                // The samples also hold the time in which it was suspended.
                call.window = (running_ns.len() == 1).then_some(Window {
                    lead_s: 0.0,
                    length_s: duration_s,
                    lag_s: 0.0,
                    idle_w: Some(0.0),
                });
            }
            call
        };
        Ok(events.iter().enumerate().map(call).collect())
    }
}
