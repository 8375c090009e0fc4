//! The energy of a monitored command's named regions and traced kernels.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use serde::Serialize;

use super::analyze::Job;
use super::fitting::fitted;
use crate::analysis::energy::{
    EventFitReport, Fitted, Kernel, Kinds, PerUnit, Place, Sensor, SensorFit, SensorSum,
    replaces_pools,
};
use crate::analysis::pooling::{self, Pool};
use crate::analysis::sensors::totals::{Family, Total};
use crate::analysis::sensors::{Meter, SensorEnergy, without};
use crate::signal::{Code, Diagnostics, Events, REGION, Result, seconds_between};
use crate::store::Monitored;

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
    /// For a pool, or a group that a fit cannot tell apart, the occurrences of each name in it.
    pub pooled: BTreeMap<String, u64>,
    /// Their energy together: on each sensor for a region, and on its own card for a kernel.
    pub channels: Vec<PartEnergy>,
    /// For a region, the sums in which nothing counts twice.
    pub totals: Vec<Total>,
    /// The work that all of them state together, such as `tokens`.
    pub work: BTreeMap<String, f64>,
    #[serde(skip)]
    intervals_ns: Vec<(i64, i64)>,
}

impl Part {
    /// With no energy yet.
    pub(crate) fn of(kernel: &Kernel) -> Self {
        let all =
            |(unit, each): (&String, &PerUnit)| (unit.clone(), each.count * kernel.calls as f64);
        Self {
            name: kernel.name.clone(),
            calls: kernel.calls,
            duration_s: kernel.total_duration_s,
            pooled: kernel.members.clone(),
            work: kernel.per_unit.iter().map(all).collect(),
            ..Self::default()
        }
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
        parts.resize_with(positions.len(), || Part { name: event.name.clone(), ..Part::default() });
        let part = &mut parts[position];
        // A count that some occurrences lack is no count of all.
        if part.calls == 0 {
            part.work = event.details.counts().map(|count| (count.0.to_owned(), 0.0)).collect();
        }
        part.work
            .retain(|unit, sum| event.details.count_of(unit).map(|count| *sum += count).is_some());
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

/// Those of a monitored command.
pub struct Parts {
    pub regions: Vec<Part>,
    pub kernels: Vec<Part>,
    pub fits: Vec<EventFitReport>,
}

/// Each sensor is fitted once, whatever sums it is in.
struct Fitter<'a> {
    job: &'a Job<'a>,
    kinds: &'a Kinds,
    fits: BTreeMap<String, Option<Rc<SensorFit<'a>>>>,
}

impl<'a> Fitter<'a> {
    fn fitted(&mut self, sum: &'a SensorSum<'a>) -> Result<Option<Fitted<'a>>> {
        let sensors =
            Vec::from_iter(sum.meters.iter().map(|it| self.job.sensor_of(it, self.kinds)));
        fitted(self.kinds, &sensors, &sum.budget, |sensor: &Sensor<'a>| {
            self.job.control.proceed("fitting brief events")?;
            let address = sensor.raw.address();
            if !self.fits.contains_key(&address) {
                self.fits.insert(address.clone(), sensor.fit(self.kinds)?.map(Rc::new));
            }
            Ok(self.fits[&address].clone())
        })
    }
}

/// Gives each part of a fitted name to `set`, with its energy. A group becomes a further part.
fn apply(rows: Vec<Kernel>, parts: &mut Vec<Part>, set: impl Fn(&mut Part, SensorEnergy)) {
    let places =
        HashMap::<String, usize>::from_iter(parts.iter().map(|it| it.name.clone()).zip(0..));
    for row in rows {
        let part = match places.get(&row.name) {
            Some(&place) => &mut parts[place],
            None => parts.push_mut(Part::of(&row)),
        };
        set(part, SensorEnergy::fitted(&row));
    }
}

fn set_on_channel(part: &mut Part, name: &str, energy: SensorEnergy) {
    match part.channels.iter_mut().find(|channel| channel.name == name) {
        Some(channel) => channel.energy = energy,
        None => part.channels.push(PartEnergy { name: name.to_owned(), energy }),
    }
}

impl Job<'_> {
    pub(super) fn parts<'a>(
        &'a self,
        Events { listed, launches, .. }: &Events,
        Monitored { visible_gpus, suspended_ns, .. }: &'a Monitored,
        meters: &[&'a Meter<'a>],
        families: &'a [Family<'a>],
        diagnostics: &mut Diagnostics,
    ) -> Result<Parts> {
        let named = Vec::from_iter(listed.iter().filter(|event| event.kind == REGION).cloned());
        let devices =
            BTreeSet::from_iter(launches.kernels.iter().map(|it| it.details.device.as_deref()));
        let uuid = |index: Option<&str>| visible_gpus.get(index?.parse::<usize>().ok()?);
        let cards = Vec::from_iter(devices.into_iter().map(|index| (index, uuid(index))));
        let kinds = if suspended_ns.is_empty() {
            Kinds::new(&[], &named, launches, &cards)
        } else {
            Kinds::default()
        };
        let alone = Vec::from_iter(meters.iter().map(|&it| SensorSum::new(vec![it], suspended_ns)));
        let mut fitter = Fitter { job: self, kinds: &kinds, fits: BTreeMap::new() };
        let of_meters = alone.iter().map(|sum| fitter.fitted(sum)).collect::<Result<Vec<_>>>()?;

        let pools = named.into_iter().map(|event| Pool { event, members: BTreeMap::new() });
        let mut regions = measure(pools, meters, families, suspended_ns)?;
        for (meter, fitted) in meters.iter().zip(&of_meters) {
            let Some(fitted) = fitted else { continue };
            fitted.warn(diagnostics);
            apply(fitted.rows(Place::Named), &mut regions, |part, it| {
                set_on_channel(part, &meter.channel.name, it)
            });
        }
        for family in families.iter().filter(|family| family.unread.is_none()) {
            let rows = fitter.fitted(&family.sum)?.map(|fitted| fitted.rows(Place::Named));
            apply(rows.unwrap_or_default(), &mut regions, |part, energy| {
                match part.totals.iter_mut().find(|total| total.name == family.name) {
                    Some(total) => total.energy = energy,
                    None => part
                        .totals
                        .push(Total { energy, ..family.total(|meter| meter.whole.clone()) }),
                }
            });
        }
        warn_of_brief(&regions, "region", diagnostics);

        let mut kernels = Vec::new();
        for (index, uuid) in cards {
            let own =
                meters.iter().position(|it| uuid.is_some() && it.channel.device.as_ref() == uuid);
            let meter = own.map(|own| meters[own]);
            if meter.is_none() {
                diagnostics.add(Code::NoEnergy, format!(
                    "the kernels on CUDA's device {} have no energy, since no sensor is known to be \
                     that card's",
                    index.unwrap_or("?")
                ));
            }
            let pools =
                pooling::pool(launches, index, meter.map_or(0.0, |it| it.survey.resolution_s));
            let mut parts = measure(pools, meter.as_slice(), &[], suspended_ns)?;
            let fitted = own.and_then(|own| of_meters[own].as_ref()).filter(|it| !it.is_refused());
            let rows = fitted.map(|fitted| fitted.rows(Place::Traced)).unwrap_or_default();
            if let Some(meter) = meter.filter(|_| !rows.is_empty()) {
                let keeps_pools = !replaces_pools(&rows, parts.iter().map(|it| &it.name));
                parts.retain(|part| {
                    (keeps_pools || part.pooled.is_empty())
                        && rows.iter().all(|it| it.name != part.name)
                });
                apply(rows, &mut parts, |part, it| set_on_channel(part, &meter.channel.name, it));
            }
            kernels.append(&mut parts);
        }
        warn_of_brief(&kernels, "kernel", diagnostics);
        let fits = fitter.fits.values().flatten().map(|fit| fit.report()).collect();
        Ok(Parts { regions, kernels, fits })
    }
}
