//! The energy of a monitored command's named regions and traced kernels.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use super::meter::{Meter, SensorEnergy};
use crate::analysis::pooling::{self, Pool};
use crate::signal::{Code, Diagnostics, Event, Result, TRACED, seconds_between};

/// All the regions, kernels or pools of one name.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Part {
    /// Their name.
    pub name: String,
    /// How many there were.
    pub calls: usize,
    /// Their time together.
    pub duration_s: f64,
    /// For a pool, the launches of each kernel in it.
    pub pooled: BTreeMap<String, u64>,
    /// Their energy together: on each sensor for a region, and on its own card for a kernel.
    pub channels: Vec<PartEnergy>,
    #[serde(skip)]
    stretches_ns: Vec<(i64, i64)>,
}

/// What one channel gives for a [`Part`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PartEnergy {
    /// The channel's address.
    pub name: String,
    /// Its figures.
    #[serde(flatten)]
    pub energy: SensorEnergy,
}

/// What is left of an interval without the times in which the command was suspended, which are in
/// order.
pub fn without(interval_ns: (i64, i64), suspended_ns: &[(i64, i64)]) -> Vec<(i64, i64)> {
    let (mut from_ns, to_ns) = interval_ns;
    let mut left = Vec::new();
    for &(stop_ns, resume_ns) in
        suspended_ns.iter().filter(|it| it.1 > interval_ns.0 && it.0 < to_ns)
    {
        left.extend((stop_ns > from_ns).then_some((from_ns, stop_ns)));
        from_ns = resume_ns.min(to_ns);
    }
    left.extend((left.is_empty() || from_ns < to_ns).then_some((from_ns, to_ns)));
    left
}

/// In order of first appearance.
fn measure(
    pools: impl IntoIterator<Item = Pool>,
    meters: &[&Meter<'_>],
    suspended_ns: &[(i64, i64)],
) -> Result<Vec<Part>> {
    let (mut parts, mut positions) = (Vec::<Part>::new(), HashMap::new());
    for Pool { event, members } in pools {
        let position = *positions.entry(event.name.clone()).or_insert(parts.len());
        if position == parts.len() {
            let (pooled, channels, stretches_ns) = Default::default();
            parts.push(Part {
                name: event.name,
                calls: 0,
                duration_s: 0.0,
                pooled,
                channels,
                stretches_ns,
            });
        }
        let part = &mut parts[position];
        part.calls += 1;
        for (from_ns, to_ns) in without((event.start_ns, event.end_ns), suspended_ns) {
            part.duration_s += seconds_between(from_ns, to_ns);
            part.stretches_ns.push((from_ns, to_ns));
        }
        members
            .into_iter()
            .for_each(|(name, count)| *part.pooled.entry(name).or_default() += count);
    }
    for meter in meters {
        let energies =
            meter.energies(&parts.iter().map(|part| &part.stretches_ns[..]).collect::<Vec<_>>())?;
        for (part, energy) in parts.iter_mut().zip(energies) {
            part.channels.push(PartEnergy { name: meter.channel.name.clone(), energy });
        }
    }
    Ok(parts)
}

fn warn_of_brief(parts: &[Part], what: &str, diagnostics: &mut Diagnostics) {
    let mut brief = BTreeMap::<&str, Vec<&str>>::new();
    for part in parts {
        for channel in
            part.channels.iter().filter(|it| !it.energy.resolved && it.energy.energy_j.is_some())
        {
            brief.entry(&channel.name).or_default().push(&part.name);
        }
    }
    for (channel, names) in brief {
        let more = if names.len() > 1 {
            format!(" and {} more are", names.len() - 1)
        } else {
            " is".to_owned()
        };
        diagnostics.add(
            Code::TooBrief,
            format!(
                "the {what} `{:.60}`{more} shorter than {channel} can resolve, so the energy is \
             mostly that of the time around it",
                names[0]
            ),
        );
    }
}

pub fn regions(
    events: &[Event],
    meters: &[&Meter<'_>],
    suspended_ns: &[(i64, i64)],
    diagnostics: &mut Diagnostics,
) -> Result<Vec<Part>> {
    let alone = |event| Pool { event, members: BTreeMap::new() };
    measure(pooling::regions(events).into_iter().map(alone), meters, suspended_ns)
        .inspect(|parts| warn_of_brief(parts, "region", diagnostics))
}

/// `visible_gpus` are the UUIDs of the command's cards, by CUDA's index.
pub fn kernels(
    events: &[Event],
    meters: &[&Meter<'_>],
    visible_gpus: &[String],
    suspended_ns: &[(i64, i64)],
    diagnostics: &mut Diagnostics,
) -> Result<Vec<Part>> {
    let (traced, mut parts) = (|| events.iter().filter(|event| event.kind == TRACED), Vec::new());
    for device in BTreeSet::from_iter(traced().map(|event| event.details.device.as_deref())) {
        let uuid = device.and_then(|index| visible_gpus.get(index.parse::<usize>().ok()?));
        let meter = meters
            .iter()
            .copied()
            .find(|meter| uuid.is_some() && meter.channel.device.as_ref() == uuid);
        if meter.is_none() {
            diagnostics.add(Code::NoEnergy, format!(
                "the kernels on CUDA's device {} have no energy, since no sensor is known to be \
                 that card's",
                device.unwrap_or("?")
            ));
        }
        let kernels: Vec<&Event> =
            traced().filter(|event| event.details.device.as_deref() == device).collect();
        let pools = pooling::pool(&kernels, meter.map_or(0.0, |meter| meter.survey.resolution_s));
        parts.extend(measure(pools, meter.as_slice(), suspended_ns)?);
    }
    warn_of_brief(&parts, "kernel", diagnostics);
    Ok(parts)
}
