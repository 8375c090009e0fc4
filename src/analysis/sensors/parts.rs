//! The energy of a monitored command's named regions and traced kernels.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use super::meter::{Meter, SensorEnergy};
use super::totals::{Family, Total};
use crate::analysis::energy::SensorSum;
use crate::analysis::pooling::{self, Pool};
use crate::signal::{Code, Diagnostics, Event, REGION, Result, TRACED, seconds_between};

/// All the regions, kernels or pools of one name.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Part {
    /// Their name.
    pub name: String,
    /// How many there were.
    pub calls: usize,
    /// The time in which any of them ran.
    pub duration_s: f64,
    /// For a pool, the launches of each kernel in it.
    pub pooled: BTreeMap<String, u64>,
    /// Their energy together: on each sensor for a region, and on its own card for a kernel.
    pub channels: Vec<PartEnergy>,
    /// For a region, the sums in which nothing counts twice.
    pub totals: Vec<Total>,
    #[serde(skip)]
    intervals_ns: Vec<(i64, i64)>,
}

impl Part {
    pub(crate) fn new(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    /// Its occurrences, or the launches in its pools.
    pub fn occurrences(&self) -> u64 {
        self.pooled.values().copied().reduce(|a, b| a + b).unwrap_or(self.calls as u64)
    }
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

/// In order of first appearance. `pools` are in order of their starts.
fn measure(
    pools: impl IntoIterator<Item = Pool>,
    meters: &[&Meter<'_>],
    families: &[Family<'_>],
    suspended_ns: &[(i64, i64)],
) -> Result<Vec<Part>> {
    let (mut parts, mut positions) = (Vec::<Part>::new(), HashMap::new());
    for Pool { event, members } in pools {
        let position = *positions.entry(event.name.clone()).or_insert(parts.len());
        parts.extend((position == parts.len()).then(|| Part::new(event.name)));
        let part = &mut parts[position];
        part.calls += 1;
        match part.intervals_ns.last_mut() {
            Some((_, until_ns)) if event.start_ns < *until_ns => {
                *until_ns = event.end_ns.max(*until_ns)
            }
            _ => part.intervals_ns.push((event.start_ns, event.end_ns)),
        }
        for (name, count) in members {
            *part.pooled.entry(name).or_default() += count;
        }
    }
    for part in &mut parts {
        part.intervals_ns =
            part.intervals_ns.iter().flat_map(|&it| without(it, suspended_ns)).collect();
        part.duration_s = part.intervals_ns.iter().map(|it| seconds_between(it.0, it.1)).sum();
    }
    let mut integrated = HashMap::new();
    for &meter in meters {
        let own = meter.integrate(&Vec::from_iter(parts.iter().map(|it| &it.intervals_ns[..])))?;
        let alone = SensorSum::new(vec![meter], suspended_ns);
        for (part, own) in parts.iter_mut().zip(&own) {
            let energy = alone.energy([own]);
            part.channels.push(PartEnergy { name: meter.channel.name.clone(), energy });
        }
        integrated.insert(&meter.channel.name, own);
    }
    for (number, part) in parts.iter_mut().enumerate() {
        let of = |meter: &Meter<'_>| integrated[&meter.channel.name][number].clone();
        part.totals = families.iter().map(|family| family.total(of)).collect();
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
    families: &[Family<'_>],
    suspended_ns: &[(i64, i64)],
    diagnostics: &mut Diagnostics,
) -> Result<Vec<Part>> {
    let alone = |event: &Event| Pool { event: event.clone(), members: BTreeMap::new() };
    let regions = events.iter().filter(|event| event.kind == REGION);
    measure(regions.map(alone), meters, families, suspended_ns)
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
        parts.extend(measure(pools, meter.as_slice(), &[], suspended_ns)?);
    }
    warn_of_brief(&parts, "kernel", diagnostics);
    Ok(parts)
}
