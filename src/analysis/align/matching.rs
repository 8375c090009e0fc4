//! Decides which candidate in the trace is which landmark, with no idea of the offset.
//!
//! Each pairing of a seed landmark with a candidate is a hypothesis. The timestamps predict the
//! next landmark from it, and the next, so a wrong one soon misses. Those that survive are
//! followed to both ends of the run and scored as found minus missed.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use rayon::prelude::*;

use super::{MAX_DRIFT, NearMiss, Refusal, SPAN_UNCERTAINTY_S, Stop};
use crate::analysis::stats::spread;
use crate::signal::Result;

const SEEDS: usize = 24;

/// Landmarks that a hypothesis must predict before it is followed further.
const TRIAL_LENGTH: usize = 16;

/// A periodic run moved by one period loses one find and gains one miss.
const CLOSE_SCORE: isize = 2;

/// Bounds the work on a periodic run, whose rivals are met long before.
const MAX_FOLLOWED_STEPS: usize = 20_000_000;

/// How fast the clocks' relative rate may wander, per square root of a second.
const RATE_WANDER: f64 = 20e-6;

/// A candidate may lie this many of the prediction's standard errors beyond the tolerance.
const GATE_SIGMAS: f64 = 3.0;

/// Before any landmark shows the rate, this is its standard error, so that the gate holds the
/// largest drift.
const FIRST_RATE_STDERR: f64 = 0.4 * MAX_DRIFT;

/// Bounds the work after a pause so long that most of the trace is in reach.
const MAX_TRIED_CANDIDATES: usize = 256;

/// A fit is given up once misses outnumber finds by this, which a short disturbance does not cause.
const MAX_DEFICIT: isize = 24;

/// Finds for each miss. A short trial needs more than a whole fit, since chance passes it more
/// easily.
const MIN_TRIAL_FINDS_PER_MISS: usize = 3;
const MIN_FINDS_PER_MISS: usize = 2;

/// Any two pairs fit an offset and a rate, so the third is the first evidence. A fit that holds
/// under half of the landmarks needs more.
const MIN_PAIRS: usize = 3;
const MIN_PAIRS_OF_PART: usize = 6;

/// Only the best few fits can rival the first.
const KEPT_FITS: usize = 8;

/// A Kalman filter of the trace's time minus the target's, and of its rate.
#[derive(Debug, Clone, Copy)]
struct Tracker {
    target_s: f64,
    offset_s: f64,
    rate: f64,
    /// The offset's variance, the covariance and the rate's variance.
    covariance: [f64; 3],
    /// Where among the candidates it last looked.
    place: usize,
}

impl Tracker {
    fn advance(&mut self, target_s: f64) {
        let (step_s, [offset, both, rate]) = (target_s - self.target_s, self.covariance);
        let wander = RATE_WANDER.powi(2) * step_s.abs();
        self.covariance = [
            offset + step_s * (2.0 * both + step_s * (rate + wander / 3.0)),
            both + step_s * (rate + wander / 2.0),
            rate + wander,
        ];
        self.offset_s += self.rate * step_s;
        self.target_s = target_s;
    }

    fn observe(&mut self, time_s: f64, variance: f64) {
        let [offset, both, rate] = self.covariance;
        let (surprise_s, total) = (time_s - self.target_s - self.offset_s, offset + variance);
        self.offset_s += offset / total * surprise_s;
        self.rate += both / total * surprise_s;
        self.covariance =
            [offset * variance / total, both * variance / total, rate - both * both / total];
    }
}

/// One way in which the landmarks fit the candidates.
#[derive(Debug, Clone, Default)]
pub struct Fit {
    /// Landmark and candidate.
    pub pairs: Vec<(usize, usize)>,
    missed: usize,
}

impl Fit {
    /// Becomes the other, if that has more pairs.
    fn keep_longer(&mut self, other: &Self) {
        if other.pairs.len() > self.pairs.len() {
            self.clone_from(other);
        }
    }

    fn score(&self) -> isize {
        self.pairs.len() as isize - self.missed as isize
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Matcher<'a> {
    /// On the target's clock, in order.
    pub landmarks_s: &'a [f64],
    /// On the trace's clock, in order.
    pub candidates_s: &'a [f64],
    pub visible_s: &'a [Range<f64>],
    /// How far a candidate may lie from a well-predicted place.
    pub tolerance_s: f64,
    pub rough_offset_s: Option<f64>,
}

fn within(sorted: &[f64], from: f64, to: f64) -> Range<usize> {
    within_near(sorted, sorted.len() / 2, from, to)
}

/// The same, and quick if the range is near `guess`.
fn within_near(sorted: &[f64], guess: usize, from: f64, to: f64) -> Range<usize> {
    let start = partition_near(sorted, guess, |value| value < from);
    start..partition_near(sorted, start, |value| value <= to).max(start)
}

fn partition_near(sorted: &[f64], guess: usize, is_before: impl Fn(f64) -> bool) -> usize {
    let (mut low, mut high, mut step) = (guess, guess, 1);
    while low > 0 && !is_before(sorted[low - 1]) {
        (low, high, step) = (low.saturating_sub(step), low, 2 * step);
    }
    while high < sorted.len() && is_before(sorted[high]) {
        (low, high, step) = (high + 1, sorted.len().min(high + step), 2 * step);
    }
    low + sorted[low..high].partition_point(|&value| is_before(value))
}

impl Matcher<'_> {
    fn variance(&self) -> f64 {
        (self.tolerance_s / 3.0).powi(2)
    }

    fn is_visible(&self, time_s: f64) -> bool {
        let next =
            self.visible_s.partition_point(|visible| visible.end < time_s + self.tolerance_s);
        self.visible_s.get(next).is_some_and(|visible| visible.start <= time_s - self.tolerance_s)
    }

    fn seed(&self, landmark: usize, candidate: usize) -> Tracker {
        let target_s = self.landmarks_s[landmark];
        let covariance = [self.variance(), 0.0, FIRST_RATE_STDERR.powi(2)];
        let offset_s = self.candidates_s[candidate] - target_s;
        Tracker { target_s, offset_s, rate: 0.0, covariance, place: candidate }
    }

    /// Follows the landmarks in the given order, until misses outnumber finds by `patience`.
    fn walk(
        &self,
        mut tracker: Tracker,
        mut order: impl Iterator<Item = usize> + Clone,
        timeout: isize,
        fit: &mut Fit,
    ) {
        let mut deficit = 0;
        while let Some(landmark) = order.next().filter(|_| deficit < timeout) {
            tracker.advance(self.landmarks_s[landmark]);
            let predicted_s = tracker.target_s + tracker.offset_s;
            let gate_s = self.tolerance_s + GATE_SIGMAS * tracker.covariance[0].max(0.0).sqrt();
            let (from_s, to_s) = (predicted_s - gate_s, predicted_s + gate_s);
            let near = within_near(self.candidates_s, tracker.place, from_s, to_s);
            tracker.place = near.start;
            let after = |candidate: usize| {
                let mut next = tracker;
                next.observe(self.candidates_s[candidate], self.variance());
                next
            };
            // After a long pause several may be in reach; only the next landmarks can tell which.
            let chosen = match near.len() {
                0 | 1 => near.clone().next(),
                _ if timeout <= CLOSE_SCORE => None,
                _ => {
                    let ahead: Vec<usize> = order.clone().take(TRIAL_LENGTH).collect();
                    let trial = |candidate: usize| {
                        let mut trial = Fit::default();
                        self.walk(
                            after(candidate),
                            ahead.iter().copied().take(TRIAL_LENGTH),
                            CLOSE_SCORE,
                            &mut trial,
                        );
                        (trial.score(), candidate)
                    };
                    near.clone()
                        .take(MAX_TRIED_CANDIDATES)
                        .map(trial)
                        .max()
                        .filter(|best| best.0 > 0)
                        .map(|best| best.1)
                }
            };
            if let Some(candidate) = chosen {
                tracker = after(candidate);
                fit.pairs.push((landmark, candidate));
                deficit = (deficit - 1).max(0);
            } else if near.is_empty() && self.is_visible(predicted_s) {
                fit.missed += 1;
                deficit += 1;
            }
        }
        // Giving up must not spare a fit the misses that it had coming.
        if deficit >= timeout && timeout > CLOSE_SCORE {
            let offset_s = tracker.offset_s;
            fit.missed += order
                .filter(|&landmark| self.is_visible(self.landmarks_s[landmark] + offset_s))
                .count();
        }
    }

    /// Follows a hypothesis for up to `reach` landmarks each way.
    fn follow(&self, seed: (usize, usize), reach: usize, timeout: isize, fit: &mut Fit) {
        fit.pairs.clear();
        fit.missed = 0;
        let tracker = self.seed(seed.0, seed.1);
        self.walk(tracker, (0..seed.0).rev().take(reach), timeout, fit);
        fit.pairs.reverse();
        fit.pairs.push(seed);
        self.walk(tracker, (seed.0 + 1..self.landmarks_s.len()).take(reach), timeout, fit);
    }

    /// The landmarks that could fall among the candidates at this offset, give or take `slack_s`.
    fn in_reach(&self, offset_s: f64, slack_s: f64) -> Range<usize> {
        let (first_s, last_s) =
            (self.candidates_s[0], self.candidates_s[self.candidates_s.len() - 1]);
        let slack_s = slack_s + 1.5 * MAX_DRIFT * (last_s - first_s);
        within(self.landmarks_s, first_s - offset_s - slack_s, last_s - offset_s + slack_s)
    }

    /// The hypotheses that pass a short trial, each with the best score that it could reach.
    fn hypotheses(&self, longest: &mut Fit) -> Vec<(isize, (usize, usize))> {
        let all = 0..self.landmarks_s.len();
        let seeds =
            self.rough_offset_s.map_or(all, |offset_s| self.in_reach(offset_s, SPAN_UNCERTAINTY_S));
        let of_seed = |landmark: usize| {
            let near = |offset_s: f64| {
                let time_s = self.landmarks_s[landmark] + offset_s;
                within(self.candidates_s, time_s - SPAN_UNCERTAINTY_S, time_s + SPAN_UNCERTAINTY_S)
            };
            let (mut passed, mut trial, mut longest) = (Vec::new(), Fit::default(), Fit::default());
            for candidate in self.rough_offset_s.map_or(0..self.candidates_s.len(), near) {
                self.follow((landmark, candidate), TRIAL_LENGTH / 2, CLOSE_SCORE, &mut trial);
                longest.keep_longer(&trial);
                if trial.pairs.len() >= MIN_TRIAL_FINDS_PER_MISS * trial.missed {
                    let offset_s = self.candidates_s[candidate] - self.landmarks_s[landmark];
                    let bound = self.in_reach(offset_s, self.tolerance_s).len() as isize;
                    passed.push((-trial.score(), -bound, (landmark, candidate)));
                }
            }
            (passed, longest)
        };
        let landmarks = Vec::from_iter(spread(seeds.len(), SEEDS).map(|n| seeds.start + n));
        let mut passed = Vec::new();
        for (more, trial) in landmarks.into_par_iter().map(of_seed).collect::<Vec<_>>() {
            passed.extend(more);
            longest.keep_longer(&trial);
        }
        passed.sort_unstable();
        passed.into_iter().map(|(_, bound, seed)| (-bound, seed)).collect()
    }

    /// Whether a fit rests on enough: most of the landmarks, or a fair share of the candidates.
    /// A few at the very end of a recording can match by chance, with no room to miss.
    fn is_substantial(&self, fit: &Fit) -> bool {
        let (found, landmarks) = (fit.pairs.len(), self.landmarks_s.len());
        let enough = (2 * found > landmarks && found >= landmarks.min(MIN_PAIRS))
            || found >= (self.candidates_s.len() / 4).max(MIN_PAIRS_OF_PART);
        enough && found >= MIN_FINDS_PER_MISS * fit.missed
    }

    /// The one fit that stands out. `bears_out` may reject a fit on other evidence. `attempt` gets the
    /// longest fit, unless it has a longer one.
    pub fn best(
        &self,
        near_miss: &RefCell<NearMiss>,
        mut bears_out: impl FnMut(&Fit) -> Result<bool>,
    ) -> Result<Fit, Stop> {
        let (mut longest, mut steps, mut rejected_score) = (Fit::default(), 0, None);
        let mut fits: Vec<Fit> = Vec::new();
        let mut followed: HashSet<(usize, usize)> = HashSet::new();
        let hypotheses =
            if self.candidates_s.is_empty() { Vec::new() } else { self.hypotheses(&mut longest) };
        let mut seeds = BTreeSet::new();
        seeds.extend(hypotheses.iter().map(|(_, seed)| seed.0));
        for (bound, seed) in hypotheses {
            let to_beat = fits.first().map_or(isize::MIN, |best| best.score() - CLOSE_SCORE);
            if bound < to_beat || followed.contains(&seed) || steps > MAX_FOLLOWED_STEPS {
                continue;
            }
            let mut fit = Fit::default();
            self.follow(seed, usize::MAX, MAX_DEFICIT, &mut fit);
            steps += fit.pairs.len() + fit.missed;
            longest.keep_longer(&fit);
            let of_seed = |seed| fit.pairs.binary_search_by_key(seed, |pair| pair.0).ok();
            followed.extend(seeds.iter().filter_map(of_seed).map(|place| fit.pairs[place]));
            if fit.score() < to_beat || !self.is_substantial(&fit) {
                continue;
            }
            if bears_out(&fit)? {
                fits.push(fit);
                fits.sort_by_key(|fit| -fit.score());
                fits.truncate(KEPT_FITS);
            } else {
                rejected_score = rejected_score.max(Some(fit.score()));
            }
        }
        let found = longest.pairs.len();
        if near_miss.borrow().pairs.len() < found.max(1) {
            let (landmarks_s, candidates_s) = (self.landmarks_s.into(), self.candidates_s.into());
            near_miss.replace(NearMiss { landmarks_s, candidates_s, pairs: longest.pairs });
        }
        // If the fit with the best spacing fails on other evidence, the runner-up is no answer.
        match fits.split_first().filter(|(best, _)| Some(best.score()) >= rejected_score) {
            Some((best, others)) => self.refuse_rivals(best, others).map(|()| best.clone()),
            None if rejected_score.is_some() => Err(Refusal::WrongEnds.into()),
            None => Err(Refusal::NoMatch { found, expected: self.landmarks_s.len() }.into()),
        }
    }

    fn refuse_rivals(&self, best: &Fit, others: &[Fit]) -> Result<(), Stop> {
        let offset_s = |(landmark, candidate): (usize, usize)| {
            self.candidates_s[candidate] - self.landmarks_s[landmark]
        };
        let (first, last) = (best.pairs[0], best.pairs[best.pairs.len() - 1]);
        // One period away, a periodic run is wrong about one landmark only. That settles it only if
        // the rival puts one where the trace has none, and the best fit's run lies wholly inside
        // the recording: else an unlisted kernel, or one that went unnoticed, would decide.
        let run_s = [
            self.landmarks_s[0] + offset_s(first),
            self.landmarks_s[self.landmarks_s.len() - 1] + offset_s(last),
        ];
        let recorded_s = self
            .visible_s
            .first()
            .zip(self.visible_s.last())
            .map(|(first, last)| first.start..=last.end);
        let is_whole = recorded_s
            .is_some_and(|recorded_s| run_s.iter().all(|time_s| recorded_s.contains(time_s)));
        let is_close = |other: &&Fit| {
            other.score() == best.score()
                || (other.score() >= best.score() - CLOSE_SCORE
                    && !(is_whole && other.missed > best.missed))
        };
        let differs = |other: &&Fit| {
            2 * other.pairs.iter().filter(|pair| best.pairs.binary_search(pair).is_ok()).count()
                < other.pairs.len()
        };
        match others.iter().filter(is_close).find(differs) {
            Some(rival) => Err(Refusal::Ambiguous {
                apart_s: (offset_s(rival.pairs[0]) - offset_s(first)).abs(),
            }
            .into()),
            None => Ok(()),
        }
    }

    /// Each pair's time on the target's clock and on the trace's.
    pub fn times_s(&self, fit: &Fit) -> Vec<(f64, f64)> {
        fit.pairs
            .iter()
            .map(|&(landmark, candidate)| {
                (self.landmarks_s[landmark], self.candidates_s[candidate])
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_found_from_any_guess() {
        let sorted = Vec::from_iter((0..20).map(|n| f64::from(n / 2)));
        for (from, to) in (-1..12).flat_map(|from| (from..12).map(move |to| (from, to))) {
            let (from, to) = (f64::from(from), f64::from(to));
            let expected =
                sorted.partition_point(|&it| it < from)..sorted.partition_point(|&it| it <= to);
            assert!((0..=20).all(|guess| within_near(&sorted, guess, from, to) == expected));
        }
    }
}
