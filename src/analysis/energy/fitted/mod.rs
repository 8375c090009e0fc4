//! The energies of events that are too brief to integrate, from the fit of their powers.

mod claim;
mod kinds;
mod sensor;

pub use kinds::{ANY_REGION, Kinds, Place};
pub use sensor::{EventFitReport, MIN_BRIEF_OCCURRENCES, Sensor, SensorFit};

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use self::claim::{Claim, Counted, groups};
use super::amounts::Amounts;
use super::budget::Budget;
use super::calls::{Call, Flag, LeftOut, Measured};
use super::figures::Figures;
use super::kernels::{Kernel, Method};
use super::work::PerUnit;
use crate::analysis::power::PerRail;
use crate::analysis::stats::{mean, variance};
use crate::signal::{Code, Diagnostics};

/// A group's name lists so many of its members, each cut to this length.
const NAMED_MEMBERS: usize = 3;
const MEMBER_CHARACTERS: usize = 40;

/// An occurrence that has less than this share of its own time ran beside others.
const WHOLE_SHARE: f64 = 0.999;

/// All the occurrences of one name in one layer.
struct Unit {
    place: Place,
    name: String,
    kinds: Vec<usize>,
    count: usize,
    /// Present if the readings fix it.
    claim: Option<Claim>,
    is_grouped: bool,
}

/// The fits of all the sensors of a power, and what they give for each name.
pub struct Fitted<'a> {
    kinds: &'a Kinds,
    fits: Vec<Rc<SensorFit<'a>>>,
    budget: &'a Budget,
    /// Those that have no integral to fall back on, or a fit that is better.
    units: Vec<Unit>,
    numbers: HashMap<(Place, String), usize>,
    groups: Vec<(Vec<usize>, Claim)>,
}

/// The standard error of a sum of groups' mean lengths as a share of it, and its degrees of freedom.
fn scatter(groups: &[(f64, Vec<f64>)]) -> Option<(f64, f64)> {
    let freedom = groups.iter().map(|group| group.1.len()).min().filter(|&least| least > 1)? - 1;
    let of_mean = |(factor, lengths_s): &(f64, Vec<f64>)| {
        factor * factor * variance(lengths_s) / lengths_s.len() as f64
    };
    let sum_s: f64 = groups.iter().map(|group| group.0 * mean(&group.1)).sum();
    Some((groups.iter().map(of_mean).sum::<f64>().sqrt() / sum_s, freedom as f64))
}

impl<'a> Fitted<'a> {
    /// `budget` has a rail for each fit. A fit that was refused fixes nothing.
    pub fn new(kinds: &'a Kinds, fits: Vec<Rc<SensorFit<'a>>>, budget: &'a Budget) -> Self {
        let mut fitted = Self {
            kinds,
            fits,
            budget,
            units: Vec::new(),
            numbers: HashMap::new(),
            groups: Vec::new(),
        };
        let (mut all, mut places) = (Vec::<Unit>::new(), HashMap::new());
        for (number, kind) in
            kinds.list.iter().enumerate().filter(|it| fitted.seeing(it.0).next().is_some())
        {
            let place = *places.entry((kind.place, &kind.name)).or_insert(all.len());
            let new = || Unit {
                place: kind.place,
                name: kind.name.clone(),
                kinds: Vec::new(),
                count: 0,
                claim: None,
                is_grouped: false,
            };
            all.resize_with(places.len(), new);
            all[place].kinds.push(number);
            all[place].count += kind.intervals_s.len();
        }
        let (mut open, mut lumped) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for mut unit in all {
            let seen = || {
                unit.kinds.iter().flat_map(|&kind| fitted.seeing(kind).map(move |own| (kind, own)))
            };
            if !seen().any(|(kind, own)| kinds.list[kind].is_wanted(own.sensor.resolution_s)) {
                continue;
            }
            let is_brief =
                seen().any(|(kind, own)| kinds.list[kind].is_brief(own.sensor.resolution_s));
            let is_explained = seen().all(|(_, own)| !own.fit.is_refused);
            let is_alone = seen().all(|(kind, own)| own.owners[kind].is_some_and(|it| it.1));
            let claim = (is_explained && is_alone)
                .then(|| Claim::of(&fitted.fits, fitted.occurrences(&unit)));
            match claim {
                Some(claim) if claim.is_known(&fitted.fits) => {
                    if is_brief && !claim.is_firm(&fitted.fits) {
                        open.entry(unit.place)
                            .or_default()
                            .push((fitted.units.len(), claim.clone()));
                    }
                    unit.claim = Some(claim);
                }
                _ if !is_brief => continue,
                Some(claim) => {
                    open.entry(unit.place).or_default().push((fitted.units.len(), claim))
                }
                None if is_explained => {
                    lumped.entry(unit.place).or_default().push(fitted.units.len())
                }
                None => {}
            }
            fitted.numbers.insert((unit.place, unit.name.clone()), fitted.units.len());
            fitted.units.push(unit);
        }
        fitted.groups =
            open.into_values().flat_map(|claims| groups(claims, &fitted.fits)).collect();
        for members in lumped.into_values() {
            let claim = Claim::of(
                &fitted.fits,
                members.iter().flat_map(|&it| fitted.occurrences(&fitted.units[it])),
            );
            fitted.groups.extend(claim.is_known(&fitted.fits).then_some((members, claim)));
        }
        for &member in fitted.groups.iter().flat_map(|group| &group.0) {
            (fitted.units[member].claim, fitted.units[member].is_grouped) = (None, true);
        }
        fitted
    }

    fn seeing(&self, kind: usize) -> impl Iterator<Item = &SensorFit<'a>> {
        self.fits.iter().map(Rc::as_ref).filter(move |own| own.owners[kind].is_some())
    }

    fn occurrences(&self, unit: &Unit) -> impl Iterator<Item = Counted> {
        let of_kind = |&kind: &usize| {
            self.kinds.list[kind].intervals_s.iter().map(move |&it| (kind, it, 1.0))
        };
        unit.kinds.iter().flat_map(of_kind)
    }

    fn unit(&self, place: Place, name: &str) -> Option<&Unit> {
        self.numbers.get(&(place, name.to_owned())).map(|&number| &self.units[number])
    }

    pub fn is_refused(&self) -> bool {
        self.fits.iter().any(|own| own.fit.is_refused)
    }

    pub fn place_of_calls(&self) -> Place {
        if self.kinds.traced_are_calls { Place::Traced } else { Place::Call }
    }

    pub fn reports(&self) -> Vec<EventFitReport> {
        self.fits.iter().map(|own| own.report()).collect()
    }

    /// The power between the events, and its `u95`.
    pub fn idle_w(&self) -> Option<(f64, f64)> {
        let claim = Some(Claim::of_idle(&self.fits))
            .filter(|it| !self.is_refused() && it.is_known(&self.fits))?;
        let figures = claim.figures(1.0, None, &self.fits, self.budget);
        figures.power_w.zip(figures.power_u95_w)
    }

    /// Gives each call of a fitted name its share, in place of its integral.
    pub fn allocate(&self, place: Place, calls: &mut [Call<'_>]) {
        // A pool keeps its integral.
        for call in calls
            .iter_mut()
            .filter(|call| place != Place::Traced && call.left_out != Some(LeftOut::Profiled))
        {
            let event = call.timed.event;
            let Some((unit, kind)) =
                self.unit(place, &event.name).zip(self.kinds.find(place, event))
            else {
                continue;
            };
            call.forget_integral();
            if unit.claim.is_none() {
                call.left_out =
                    Some(if unit.is_grouped { LeftOut::Inseparable } else { LeftOut::TooBrief });
                continue;
            }
            let interval_s = self.kinds.interval_s(event);
            let parts = Vec::from_iter(self.fits.iter().map(|own| {
                own.owners[kind].map_or([0.0; 3], |(owner, _)| own.fit.allocate(interval_s, owner))
            }));
            let joules = |column: usize| PerRail::from_iter(parts.iter().map(|part| part[column]));
            let duration_s = parts.iter().map(|part| part[0]).fold(0.0, f64::max);
            let energy_j = joules(1).into_iter().map(|joules| joules.max(0.0)).collect();
            let amounts = Amounts { duration_s, energy_j, above_idle_j: joules(2) };
            call.measured = Some(Measured { amounts, random: Vec::new(), shared: Vec::new() });
            call.flags.push(Flag::Allocated);
            if duration_s < WHOLE_SHARE * (interval_s[1] - interval_s[0]) {
                call.share = duration_s / (interval_s[1] - interval_s[0]);
                call.flags.push(Flag::Concurrent);
            }
        }
    }

    /// The mean of the calls that count or, as `kernel` has it, the difference of two means.
    fn of_calls(
        &self,
        place: Place,
        kernel: &Kernel,
        calls: &[&Call<'_>],
    ) -> Option<(Claim, Option<(f64, f64)>)> {
        let groups = match kernel.method {
            Method::Difference => {
                vec![(1.0, kernel.loops.map(|loops| 2 * loops)), (-1.0, kernel.loops)]
            }
            _ => vec![(1.0, kernel.loops)],
        };
        let (mut occurrences, mut lengths_s) = (Vec::new(), Vec::new());
        for (factor, loops) in groups {
            let events =
                calls.iter().filter(|call| call.left_out.is_none()).map(|call| call.timed.event);
            let own =
                Vec::from_iter(events.filter(|it| loops.is_none() || it.details.loops == loops));
            for event in &own {
                let kind = self.kinds.find(place, event)?;
                occurrences.push((kind, self.kinds.interval_s(event), factor / own.len() as f64));
            }
            let intervals_s = own.iter().map(|event| self.kinds.interval_s(event));
            lengths_s.push((factor, Vec::from_iter(intervals_s.map(|it| it[1] - it[0]))));
        }
        let claim = Claim::of(&self.fits, occurrences.into_iter());
        (kernel.figures.energy_j.is_some() && claim.joules() > 0.0)
            .then(|| (claim, scatter(&lengths_s)))
    }

    /// A row with the mean of `count` rounds of a claim.
    fn row(
        &self,
        name: String,
        count: usize,
        claim: &Claim,
        scatter: Option<(f64, f64)>,
    ) -> Kernel {
        let mut kernel = Kernel { name, calls: count, calls_used: count, ..Kernel::default() };
        let figures = claim.figures((count as f64).recip(), scatter, &self.fits, self.budget);
        kernel.set_fitted(claim.duration_s / count as f64, figures);
        kernel.set_total(claim.duration_s, claim.figures(1.0, None, &self.fits, self.budget));
        kernel
    }

    fn row_of(&self, unit: &Unit) -> Kernel {
        let lengths_s = Vec::from_iter(self.occurrences(unit).map(|it| it.1[1] - it.1[0]));
        let Some(claim) = &unit.claim else {
            let total_duration_s = lengths_s.iter().sum();
            let mut kernel = Kernel {
                name: unit.name.clone(),
                calls: unit.count,
                total_duration_s,
                ..Kernel::default()
            };
            let counts = &mut kernel.left_out;
            *(if unit.is_grouped { &mut counts.inseparable } else { &mut counts.too_brief }) =
                unit.count;
            kernel.method = Method::Fitted;
            return kernel;
        };
        self.row(unit.name.clone(), unit.count, claim, scatter(&[(1.0, lengths_s)]))
    }

    /// A group's figures are for one occurrence of its rarest member, with the others' share.
    fn group_rows(&self, place: Place) -> impl Iterator<Item = Kernel> {
        self.groups.iter().filter(move |group| self.units[group.0[0]].place == place).map(
            |(members, claim)| {
                let members = Vec::from_iter(members.iter().map(|&number| &self.units[number]));
                let names = members
                    .iter()
                    .take(NAMED_MEMBERS)
                    .map(|it| format!("{:.MEMBER_CHARACTERS$}", it.name));
                let more = members
                    .len()
                    .checked_sub(NAMED_MEMBERS + 1)
                    .map(|more| format!("{} more", more + 1));
                let rounds = members.iter().map(|unit| unit.count).min().unwrap_or(1);
                let mut row =
                    self.row(Vec::from_iter(names.chain(more)).join(" + "), rounds, claim, None);
                row.members =
                    members.iter().map(|unit| (unit.name.clone(), unit.count as u64)).collect();
                row
            },
        )
    }

    /// Every name of a layer that has no integral or a better fit, and then the groups.
    pub fn rows(&self, place: Place) -> Vec<Kernel> {
        let own =
            self.units.iter().filter(|unit| unit.place == place).map(|unit| self.row_of(unit));
        let mut rows = with_groups(own.collect(), self.group_rows(place));
        for row in rows.iter_mut().filter(|_| place == Place::Traced) {
            let launches = row.members.values().sum::<u64>() as f64 / row.calls as f64;
            row.per_launch = Some(PerUnit::of(&row.figures, launches.max(1.0)));
        }
        rows
    }

    /// Puts the fitted figures into a layer's kernels, which were made from these calls.
    pub fn complete(
        &self,
        place: Place,
        calls: &[Call<'_>],
        mut kernels: Vec<Kernel>,
    ) -> Vec<Kernel> {
        if place == Place::Traced {
            let rows = self.rows(place);
            if self.is_refused() || rows.is_empty() {
                return kernels;
            }
            // A pool has no kind of its name.
            let is_kind = |name: &String| {
                self.kinds.list.iter().any(|it| it.place == place && it.name == *name)
            };
            let keeps_pools = !replaces_pools(&rows, kernels.iter().map(|it| &it.name));
            kernels.retain(|kernel| {
                self.unit(place, &kernel.name).is_none() && (keeps_pools || is_kind(&kernel.name))
            });
            return kernels.into_iter().chain(rows).collect();
        }
        let mut by_name = HashMap::<&String, Vec<&Call<'_>>>::new();
        calls.iter().for_each(|call| by_name.entry(&call.timed.event.name).or_default().push(call));
        for kernel in &mut kernels {
            let Some(unit) = self.unit(place, &kernel.name) else { continue };
            let (duration_s, figures) = match self.of_calls(place, kernel, &by_name[&kernel.name]) {
                Some((claim, scatter)) => {
                    (claim.duration_s, claim.figures(1.0, scatter, &self.fits, self.budget))
                }
                None => (f64::NAN, Figures::default()),
            };
            kernel.set_fitted(duration_s, figures);
            if let Some(claim) = unit.claim.as_ref().filter(|_| kernel.left_out.profiled == 0) {
                kernel
                    .set_total(claim.duration_s, claim.figures(1.0, None, &self.fits, self.budget));
            }
        }
        with_groups(kernels, self.group_rows(place))
    }

    pub fn warn(&self, diagnostics: &mut Diagnostics) {
        self.fits.iter().for_each(|own| own.warn(diagnostics));
        let open = Vec::from_iter(self.units.iter().filter(|unit| unit.claim.is_none()));
        let Some(first) = open.first().filter(|_| !self.is_refused()) else { return };
        let grouped: usize = self.groups.iter().map(|group| group.0.len()).sum();
        let message = format!(
            "the readings do not fix {} of {} names alone, such as `{:.60}`, since they always run \
             together or take too little time; {grouped} of them have an energy in {} group(s)",
            open.len(),
            self.units.len(),
            first.name,
            self.groups.len()
        );
        diagnostics.add(Code::Inseparable, message);
    }
}

/// Whether a fit's rows have an energy for any kernel that the integrals, by their names, only pool.
pub fn replaces_pools<'a>(rows: &[Kernel], integrated: impl Iterator<Item = &'a String>) -> bool {
    let integrated = HashSet::<&String>::from_iter(integrated);
    rows.iter().any(|row| row.figures.energy_j.is_some() && !integrated.contains(&row.name))
}

fn with_groups(mut kernels: Vec<Kernel>, groups: impl Iterator<Item = Kernel>) -> Vec<Kernel> {
    for group in groups {
        let members = kernels.iter_mut().filter(|kernel| group.members.contains_key(&kernel.name));
        members.for_each(|member| member.group = Some(group.name.clone()));
        kernels.push(group);
    }
    kernels
}
