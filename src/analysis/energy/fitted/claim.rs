//! The fitted energy of some occurrences on all the sensors of a sum, and whether the readings fix it.

use std::rc::Rc;

use super::sensor::SensorFit;
use crate::analysis::energy::amounts::Amounts;
use crate::analysis::energy::budget::Budget;
use crate::analysis::energy::calls::FIRST_RESPONSE;
use crate::analysis::energy::figures::{Figures, Scatter};
use crate::analysis::event_fit::{Estimate, Owner, Variances};
use crate::analysis::power::PerRail;

/// An energy is not known if the fit's `u95` passes this share of it.
const MAX_U95_SHARE: f64 = 0.25;

/// One that passes this gives up its own figure for a group's, if another has none without it.
const FIRM_U95_SHARE: f64 = 0.1;

/// It is so much more mistaken for the group than chance would have it.
const MIN_KNOWN_CORRELATION: f64 = 0.7;

/// Nor is an energy known if most of its variance is what the readings leave open, unless that is below this.
const MAX_OPEN_U95_SHARE: f64 = 0.03;

/// An occurrence: its kind, its times, and the factor with which it counts.
pub type Counted = (usize, [f64; 2], f64);

pub type Fits<'a> = [Rc<SensorFit<'a>>];

#[derive(Debug, Clone)]
pub struct Claim {
    pub duration_s: f64,
    /// On each sensor: the whole, and the part above idle.
    parts: Vec<[Estimate; 2]>,
}

impl Claim {
    pub fn of(fits: &Fits<'_>, occurrences: impl Iterator<Item = Counted>) -> Self {
        let (mut tallies, mut duration_s) =
            (Vec::from_iter(fits.iter().map(|it| it.fit.tally())), 0.0);
        for (kind, interval_s, factor) in occurrences {
            let mut owned_s = None;
            for (own, tally) in fits.iter().zip(&mut tallies) {
                let Some((owner, _)) = own.owners[kind] else { continue };
                owned_s = owned_s.or(Some(own.fit.count(tally, factor, interval_s, owner)));
            }
            duration_s += factor * owned_s.unwrap_or(0.0);
        }
        Self {
            duration_s,
            parts: fits.iter().zip(&tallies).map(|(own, it)| own.fit.estimates(it)).collect(),
        }
    }

    /// Of a second at the idle level that lies between the events.
    pub fn of_idle(fits: &Fits<'_>) -> Self {
        let part = |own: &Rc<SensorFit<'_>>| {
            let (mut tally, run_s) = (own.fit.tally(), own.fit.run_s());
            own.fit.count(&mut tally, (run_s[1] - run_s[0]).recip(), run_s, Owner::Anyone);
            let [mut idle, mut nothing] = own.fit.estimates(&tally);
            idle.add(-1.0, &nothing);
            nothing.add(-1.0, &nothing.clone());
            [idle, nothing]
        };
        Self { duration_s: 1.0, parts: fits.iter().map(part).collect() }
    }

    pub fn add(&mut self, other: &Self) {
        self.duration_s += other.duration_s;
        let pairs = self.parts.iter_mut().flatten().zip(other.parts.iter().flatten());
        pairs.for_each(|(own, other)| own.add(1.0, other));
    }

    pub fn joules(&self) -> f64 {
        self.parts.iter().map(|part| part[0].joules()).sum()
    }

    pub fn covariance(&self, other: &Self, fits: &Fits<'_>) -> f64 {
        let parts = fits.iter().zip(self.parts.iter().zip(&other.parts));
        parts.map(|(own, (one, other))| own.fit.covariance(&one[0], &other[0])).sum()
    }

    pub fn is_known(&self, fits: &Fits<'_>) -> bool {
        self.is_within(MAX_U95_SHARE, fits)
    }

    /// Whether it is known so well that it joins no group.
    pub fn is_firm(&self, fits: &Fits<'_>) -> bool {
        self.is_within(FIRM_U95_SHARE, fits)
    }

    fn is_within(&self, most_share: f64, fits: &Fits<'_>) -> bool {
        let variances = fits.iter().zip(&self.parts).map(|(own, part)| own.fit.variances(&part[0]));
        let (all, open) =
            variances.fold((0.0, 0.0), |sum, own| (sum.0 + own.total(), sum.1 + own.open));
        let is_within = |variance: f64, share: f64| 2.0 * variance.sqrt() < share * self.joules();
        is_within(all, most_share) && (2.0 * open < all || is_within(open, MAX_OPEN_U95_SHARE))
    }

    /// Of this many times it. `scatter` is the standard error of its duration as a share, with its
    /// degrees of freedom.
    pub fn figures(
        &self,
        factor: f64,
        scatter: Option<(f64, f64)>,
        fits: &Fits<'_>,
        budget: &Budget,
    ) -> Figures {
        let joules = |part: usize| {
            PerRail::from_iter(self.parts.iter().map(|it| factor * it[part].joules()))
        };
        let amounts = Amounts {
            duration_s: factor * self.duration_s,
            energy_j: joules(0),
            above_idle_j: joules(1),
        };
        let (mut random, mut shared) = (Vec::new(), vec![amounts.zeroed(); FIRST_RESPONSE + 2]);
        let (mut squares, mut spread) = (0.0, 0.0);
        let mut count = |error: &Amounts, freedom: f64| {
            squares += error.total_j().powi(2);
            spread += error.total_j().powi(4) / freedom;
        };
        for (rail, (own, part)) in fits.iter().zip(&self.parts).enumerate() {
            let variances = part.each_ref().map(|it| own.fit.variances(it));
            let stderrs_j = |of: fn(Variances) -> f64| variances.map(|it| factor * of(it).sqrt());
            let set = |error: &mut Amounts, stderrs_j: [f64; 2]| {
                [error.energy_j[rail], error.above_idle_j[rail]] = stderrs_j;
            };
            let mut noise = amounts.zeroed();
            set(&mut noise, stderrs_j(|it| it.noise + it.open));
            count(&noise, own.fit.freedom());
            random.push(noise);
            // Like cards err alike in these.
            set(&mut shared[0], stderrs_j(|it| it.idle));
            set(&mut shared[FIRST_RESPONSE], stderrs_j(|it| it.shape));
            set(
                &mut shared[FIRST_RESPONSE + 1],
                part.each_ref().map(|it| factor * own.line_stderr_j(it)),
            );
        }
        if let Some((share, freedom)) = scatter {
            random.push(amounts.zeroed().plus(share, &amounts));
            count(&random[random.len() - 1], freedom);
        }
        let scatter = Scatter::Pooled(&random, (squares * squares / spread).max(1.0));
        let mut figures = Figures::new(&amounts, budget, &scatter, &shared);
        let raw_j = |(own, &joules): (&Rc<SensorFit<'_>>, &f64)| {
            let certified = own.sensor.certified.filter(|_| joules != 0.0);
            certified.map_or(joules, |it| it.correction.raw_j(joules, amounts.duration_s))
        };
        let is_corrected = fits.iter().any(|own| own.sensor.certified.is_some());
        figures.raw_energy_j =
            is_corrected.then(|| fits.iter().zip(&amounts.energy_j).map(raw_j).sum());
        figures
    }
}

/// Sets of the claims that the readings fix together, each begun by one that they do not fix alone.
/// Each comes with its sum.
pub fn groups(claims: Vec<(usize, Claim)>, fits: &Fits<'_>) -> Vec<(Vec<usize>, Claim)> {
    let described = |(number, claim): (usize, Claim)| {
        (number, claim.covariance(&claim, fits), claim.is_known(fits), claim)
    };
    let mut left = Vec::from_iter(claims.into_iter().map(described));
    left.sort_by(|a, b| b.2.cmp(&a.2).then(a.1.total_cmp(&b.1)));
    let (mut groups, mut strays) = (Vec::new(), None::<(Vec<usize>, Claim)>);
    while let Some((number, _, false, mut sum)) = left.pop() {
        let mut members = vec![number];
        while !sum.is_known(fits) {
            // The one that is most mistaken for the group.
            let variance = sum.covariance(&sum, fits);
            let partners =
                left.iter().enumerate().filter_map(|(place, (_, own, is_known, claim))| {
                    let correlation = -sum.covariance(claim, fits) / (own * variance).sqrt();
                    (correlation > f64::from(*is_known) * MIN_KNOWN_CORRELATION)
                        .then_some((place, correlation))
                });
            let Some((place, _)) = partners.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            let (number, .., claim) = left.remove(place);
            members.push(number);
            sum.add(&claim);
        }
        match &mut strays {
            _ if sum.is_known(fits) => groups.push((members, sum)),
            Some((others, all)) => {
                others.append(&mut members);
                all.add(&sum);
            }
            None => strays = Some((members, sum)),
        }
    }
    groups.extend(strays.filter(|strays| strays.1.is_known(fits)));
    groups.iter_mut().for_each(|group| group.0.sort_unstable());
    groups
}
