//! Sums over cards and processors, in which each counts once, and doubts about single sensors.

use serde::Serialize;

use super::meter::{Meter, SensorChannel, SensorEnergy};
use crate::signal::numbers::quantity;
use crate::signal::{Code, DeviceKind, Diagnostics, Uncertainty};

/// The sum over a family's sensors that do not overlap.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Total {
    /// `gpus` for the job's cards, or `cpus` for RAPL's packages and memory.
    pub name: String,
    /// The addresses that were summed.
    pub channels: Vec<String>,
    /// Whether any also sees other jobs' work.
    pub shared: bool,
    /// Absent unless each of them has it.
    #[serde(flatten)]
    pub energy: SensorEnergy,
    /// The sum of their baselines.
    pub baseline_w: Option<f64>,
}

/// One for each domain: its certified sensor, its counter if that works, or else its quickest
/// power.
pub fn preferred<'a, 'b>(meters: &'b [Meter<'a>]) -> Vec<&'b Meter<'a>> {
    let rank = |Meter { channel, series, correction, .. }: &&Meter<'_>| {
        (
            channel.energy.energy_j.is_none(),
            correction.is_none(),
            !channel.counter,
            series.about().window_s.is_some(),
        )
    };
    let best_of = |meter: &Meter<'_>| {
        meters.iter().filter(|other| other.domain() == meter.domain()).min_by_key(rank)
    };
    meters
        .iter()
        .filter(|meter| best_of(meter).is_some_and(|best| std::ptr::eq(best, *meter)))
        .collect()
}

/// Like sensors may all err the same way, so their doubts add in full. `unread_gpu` says why a
/// card that belongs in the total has no sensor.
pub fn totals(preferred: &[&Meter<'_>], unread_gpu: Option<&str>) -> Vec<Total> {
    let total = |(name, device): (&str, DeviceKind)| {
        let all = preferred.iter().map(|meter| &meter.channel);
        let summed: Vec<&SensorChannel> =
            all.filter(|it| it.sensor.device() == device && it.not_summed.is_none()).collect();
        let sum = |figure: fn(&SensorChannel) -> Option<f64>| {
            summed.iter().map(|channel| figure(channel)).sum()
        };
        let energy = SensorEnergy {
            energy_j: sum(|it| it.energy.energy_j),
            u95_j: sum(|it| it.energy.u95_j),
            raw_energy_j: sum(|it| it.energy.raw_energy_j.or(it.energy.energy_j))
                .filter(|_| summed.iter().any(|it| it.energy.raw_energy_j.is_some())),
            power_w: sum(|it| it.energy.power_w),
            above_baseline_j: sum(|it| it.energy.above_baseline_j),
            above_baseline_u95_j: sum(|it| it.energy.above_baseline_u95_j),
            errors: [0, 1].map(|part| {
                summed
                    .iter()
                    .fold(Uncertainty::default(), |sum, it| sum.plus(&it.energy.errors[part]))
            }),
            resolved: summed.iter().all(|it| it.energy.resolved),
            missing: summed
                .iter()
                .find_map(|it| Some(format!("{}: {}", it.name, it.energy.missing.as_ref()?))),
        };
        let (channels, shared) =
            (summed.iter().map(|it| it.name.clone()).collect(), summed.iter().any(|it| it.shared));
        if let Some(why) = unread_gpu.filter(|_| device == DeviceKind::Gpu) {
            let energy = SensorEnergy::absent(why);
            return Some(Total {
                name: name.to_owned(),
                channels,
                shared,
                energy,
                baseline_w: None,
            });
        }
        (!summed.is_empty()).then(|| Total {
            name: name.to_owned(),
            channels,
            shared,
            energy,
            baseline_w: sum(|it| it.baseline_w),
        })
    };
    [("gpus", DeviceKind::Gpu), ("cpus", DeviceKind::Cpu)].into_iter().filter_map(total).collect()
}

pub fn warn(meters: &[Meter<'_>], preferred: &[&Meter<'_>], diagnostics: &mut Diagnostics) {
    for meter @ Meter { channel: SensorChannel { name, energy, .. }, survey, .. } in meters {
        let is_preferred = preferred.iter().any(|other| std::ptr::eq(*other, meter));
        // A card that lacks one of its several readings is no cause for alarm.
        if let Some(why) =
            energy.missing.as_ref().filter(|_| is_preferred || survey.first.is_some())
        {
            diagnostics.add(Code::NoEnergy, format!("{name} has no energy: {why}"));
        } else if energy.missing.is_none() && survey.changes == 0 {
            diagnostics.add(Code::SensorStuck, format!("{name} never changed, and may be stuck"));
        }
    }
    let mut warn_of =
        |applies: &dyn Fn(&Meter<'_>) -> bool, code: Code, before: &str, after: &str| {
            let chosen = preferred
                .iter()
                .filter(|meter| meter.channel.energy.energy_j.is_some() && applies(meter));
            let names: Vec<&str> = chosen.map(|meter| meter.channel.name.as_str()).collect();
            if !names.is_empty() {
                diagnostics.add(code, format!("{before}{}{after}", names.join(", ")));
            }
        };
    warn_of(
        &|it| !it.channel.energy.resolved,
        Code::TooBrief,
        "the command is shorter than ",
        " can resolve, so the energy is rough and has no u95; run it for longer",
    );
    warn_of(
        &|it| it.channel.counter && it.survey.update_s.is_none(),
        Code::SensorStuck,
        "",
        " advanced only a few times, and may be stuck",
    );
    warn_of(
        &|it| it.channel.baseline_settled == Some(false),
        Code::Unsettled,
        "the power of ",
        " had not settled before the command; wait, or raise --pad",
    );
    warn_of(
        &|it| it.channel.tail_ended == Some(false),
        Code::TailCut,
        "the tail of ",
        " outlasts the pad, and is cut short; raise --pad",
    );
    warn_of(
        &|it| it.channel.shared,
        Code::Shared,
        "shared with other jobs on the node or card, whose work is included: ",
        "",
    );
    for Meter { channel, unseen_s, .. } in preferred {
        if channel.energy.energy_j.is_some() && *unseen_s > 1e-3 {
            diagnostics.add(
                Code::Unobserved,
                format!(
                    "{} was not observed for {}, which its u95 allows for",
                    channel.name,
                    quantity(*unseen_s, "s")
                ),
            );
        }
        if let Some(why) = channel.not_summed.as_ref().filter(|_| channel.sensor.is_of_gpu()) {
            diagnostics
                .add(Code::NotInTotal, format!("{} is not in the total: {why}", channel.name));
        }
    }
}
