//! Finds where a sensor's updates lie on a reference, with nothing known of the two clocks.
//!
//! The reference is smoothed at a ladder of scales. At each, an interval too short for drift to
//! matter is correlated at every offset, and each peak is then followed out to the whole recording.

use super::peaks::{self, MIN_OVERLAP, MIN_PAIRS, MIN_UNEXPLAINED};
use super::timestamps::Timestamps;
use super::timing::{self, Problem};
use super::{Reference, Timing, Update, Updates};
use crate::analysis::align::MAX_DRIFT;
use crate::analysis::stats::{median, spread, variance};
use crate::signal::{Control, Error, ErrorKind, Result};

const MAX_CORRELATED_BINS: f64 = 120_000.0;
const PEAKS_PER_SCALE: usize = 5;
const MAX_SEARCHED_UPDATES: usize = 2500;

/// The ladder reaches windows of a few seconds, however fast the updates are.
const TOP_SCALE_S: f64 = 2.0;

/// A power whose range is less than this share of its level is idle.
const MIN_SWING: f64 = 0.03;

#[derive(Debug, Clone, Copy)]
pub struct Candidate {
    pub timing: Timing,
    pub pairs: usize,
    /// One less the squared correlation.
    pub unexplained: f64,
}

impl Candidate {
    pub fn of(timing: Timing, reference: &Reference, updates: &[Update]) -> Self {
        let seen_w = timing.seen_w(reference, updates);
        let correlation = timing::line(&seen_w, updates, |_| 1.0).correlation.max(0.0);
        let pairs = seen_w.iter().filter(|it| it.is_finite()).count();
        Self { timing, pairs, unexplained: (1.0 - correlation * correlation).max(MIN_UNEXPLAINED) }
    }

    pub fn correlation(&self) -> f64 {
        (1.0 - self.unexplained).sqrt()
    }

    fn score(&self) -> f64 {
        -(self.pairs as f64) * self.unexplained.ln()
    }

    /// Whether this one fits so nearly as well that the data cannot choose.
    pub fn rivals(&self, best: &Self) -> bool {
        let pairs = self.pairs as f64;
        2 * self.pairs >= best.pairs
            && pairs * (self.unexplained / best.unexplained).ln()
                < (DECISIVE_SCORE_PER_PAIR * pairs).max(DECISIVE_SCORE)
    }
}

pub fn thinned(updates: &[Update]) -> Vec<Update> {
    spread(updates.len(), MAX_SEARCHED_UPDATES).map(|number| updates[number]).collect()
}

/// The lowest and highest power that lasts for more than one update.
fn range_w(updates: &[Update]) -> (f64, f64) {
    let lasting = updates.windows(3).map(|three| median(three.iter().map(|it| it.watts)));
    lasting.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), it| (low.min(it), high.max(it)))
}

/// With wild values pulled in, so that one glitch does not outweigh the rest.
pub fn tamed(updates: &[Update]) -> Vec<Update> {
    let (low_w, high_w) = range_w(updates);
    let room_w = (high_w - low_w) / 2.0;
    updates
        .iter()
        .map(|it| Update { watts: it.watts.max(low_w - room_w).min(high_w + room_w), ..*it })
        .collect()
}

fn between<T>(list: &[T], time_s: impl Fn(&T) -> f64, from_s: f64, to_s: f64) -> &[T] {
    &list[list.partition_point(|it| time_s(it) < from_s)
        ..list.partition_point(|it| time_s(it) <= to_s)]
}

/// The interval of this length whose values vary most.
fn liveliest(points: &[(f64, f64)], length_s: f64) -> &[(f64, f64)] {
    let [(first_s, _), .., (last_s, _)] = *points else { return points };
    let room_s = (last_s - first_s - length_s).max(0.0);
    let steps = (2.0 * room_s / length_s).ceil().max(1.0);
    let starts_s = (0..=steps as usize).map(|step| first_s + room_s * step as f64 / steps);
    let intervals = starts_s.map(|from_s| between(points, |it| it.0, from_s, from_s + length_s));
    let squares = |interval: &[(f64, f64)]| {
        let values = Vec::from_iter(interval.iter().map(|it| it.1).filter(|it| it.is_finite()));
        (values.len() as f64 * variance(&values)).max(0.0)
    };
    intervals
        .map(|it| (squares(it), it))
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or(points, |it| it.1)
}

/// Refines a timing over ever more of the recording, from `reach_s` on each side of its pivot.
fn follow(
    mut timing: Timing,
    mut reach_s: f64,
    reference: &Reference,
    updates: &[Update],
) -> Timing {
    loop {
        let near =
            between(updates, |it| it.time_s, timing.pivot_s - reach_s, timing.pivot_s + reach_s);
        timing = Problem::plain(reference, &thinned(near)).refine(timing);
        if near.len() == updates.len() || reach_s > 2.0 * reference.length_s() {
            return timing;
        }
        reach_s *= 3.0;
    }
}

/// A periodic load fits several windows, each in a narrow valley that a descent would miss.
fn other_windows(
    best: Timing,
    spacing_s: f64,
    reference: &Reference,
    updates: &[Update],
) -> Vec<Timing> {
    let (reach_s, few) = (
        best.window_s.max(spacing_s),
        Vec::from_iter(updates.iter().copied().step_by(updates.len().div_ceil(600))),
    );
    let windows_s = std::iter::successors(Some((spacing_s / 16.0).max(reference.step_s)), |it| {
        Some(it * WINDOW_STEP_FACTOR)
    });
    let best_shift = |window_s: f64| {
        let shifted =
            (-8..=8).map(|step| Timing { window_s, ..best.later(reach_s * f64::from(step) / 8.0) });
        shifted
            .map(|it| Candidate::of(it, reference, &few))
            .min_by(|a, b| a.unexplained.total_cmp(&b.unexplained))
    };
    let scan: Vec<Candidate> =
        windows_s.take_while(|&it| it < 4.0 * reach_s).filter_map(best_shift).collect();
    let is_valley = |three: &&[Candidate]| {
        three[1].unexplained <= three[0].unexplained.min(three[2].unexplained)
    };
    let mut valleys: Vec<Candidate> =
        scan.windows(3).filter(is_valley).map(|three| three[1]).collect();
    valleys.sort_by(|a, b| a.unexplained.total_cmp(&b.unexplained));
    valleys
        .iter()
        .take(REFINED_VALLEYS)
        .map(|it| Problem::plain(reference, updates).refine(it.timing))
        .collect()
}

/// Best first. With `on_clock`, only those that the timestamps allow.
pub fn candidates(
    updates: &Updates,
    reference: &Reference,
    on_clock: bool,
    control: &Control,
) -> Result<Vec<Candidate>> {
    let (list, timestamps) = (tamed(&updates.list), Timestamps::of(updates, reference));
    let (points, some) =
        (Vec::from_iter(list.iter().map(|it| (it.time_s, it.watts))), thinned(&list));
    let (own_s, other_s) = (points[points.len() - 1].0 - points[0].0, reference.length_s());
    let (least_step_s, shorter_s) =
        (((own_s + other_s) / MAX_CORRELATED_BINS).max(reference.step_s), own_s.min(other_s));
    let (mut found, mut scale_s) = (Vec::new(), (updates.spacing_s / 4.0).max(least_step_s));
    loop {
        control.proceed("correlating")?;
        let (step_s, interval_s) = ((scale_s / 6.0).max(least_step_s), 2.0 * scale_s / MAX_DRIFT);
        let smooth =
            reference.sampled(reference.start_s, reference.start_s + other_s, step_s, scale_s);
        let (moving, fixed) = if own_s <= other_s {
            (liveliest(&points, interval_s), &smooth[..])
        } else {
            (&points[..], liveliest(&smooth, interval_s))
        };
        let mut offsets_s = if on_clock {
            Vec::new()
        } else {
            peaks::best_offsets_s(moving, fixed, step_s, PEAKS_PER_SCALE)
        };
        let age_s = if updates.is_counter { 0.0 } else { scale_s / 2.0 };
        offsets_s.extend(timestamps.offset_s.map(|offset_s| offset_s - age_s));
        for offset_s in offsets_s {
            let (from_s, to_s) = (
                moving[0].0.max(fixed[0].0 - offset_s),
                moving[moving.len() - 1].0.min(fixed[fixed.len() - 1].0 - offset_s),
            );
            let start = Timing {
                offset_s,
                pivot_s: from_s.midpoint(to_s),
                window_s: if updates.is_counter && scale_s < updates.spacing_s {
                    0.0
                } else {
                    scale_s
                },
                ..Timing::default()
            };
            let mut timing = follow(start, (to_s - from_s).max(scale_s), reference, &list);
            if updates.is_counter {
                timing =
                    Problem::plain(reference, &some).refine(Timing { window_s: 0.0, ..timing });
            }
            found.push(timing);
        }
        scale_s *= 3.0;
        let is_enough = scale_s > TOP_SCALE_S.max(TOP_SCALE_UPDATES * updates.spacing_s)
            && interval_s >= shorter_s;
        if is_enough || 2.0 * scale_s > shorter_s {
            break;
        }
    }
    // Where the sensor's recording is the longer, most of `some` would lie outside the reference.
    let judged = |timing: Timing| {
        let from_s = reference.start_s - timing.offset_s;
        let near = between(&list, |it| it.time_s, from_s - 0.01 * other_s, from_s + 1.01 * other_s);
        let (few, count) = (thinned(near), near.len());
        let candidate = Candidate::of(timing, reference, &few);
        (Candidate { pairs: candidate.pairs * count / few.len().max(1), ..candidate }, few)
    };
    let rank = |found: &[Timing]| {
        let mut all: Vec<Candidate> = found.iter().map(|&it| judged(it).0).collect();
        all.retain(|it| !on_clock || timestamps.agree_with(it.timing));
        let most = all.iter().map(|it| it.pairs).max().unwrap_or(0) as f64;
        all.retain(|it| it.pairs >= MIN_PAIRS && it.pairs as f64 >= MIN_OVERLAP * most);
        all.sort_by(|a, b| b.score().total_cmp(&a.score()));
        all
    };
    if let Some(best) = rank(&found).first().filter(|_| !updates.is_counter) {
        found.extend(other_windows(
            best.timing,
            updates.spacing_s,
            reference,
            &judged(best.timing).1,
        ));
    }
    Ok(rank(&found))
}

pub fn refusal(cause: String, remedy: &str) -> Error {
    ErrorKind::Alignment.error(cause, remedy)
}

pub const VARY_THE_LOAD: &str =
    "record both while the load changes at uneven times, as `sensor calibrate` does";

/// Twice the logarithm of a likelihood ratio that chance does not give: four standard deviations,
/// squared.
pub const DECISIVE_SCORE: f64 = 16.0;

/// Neighbours err alike, so however many they are, a rival must leave about a fifth more of the
/// squares to lose.
const DECISIVE_SCORE_PER_PAIR: f64 = 0.2;

/// Windows are scanned in steps of this factor, finer than their valleys, and so many valleys are
/// refined.
const WINDOW_STEP_FACTOR: f64 = 1.05;
const REFINED_VALLEYS: usize = 6;

/// The ladder also reaches this many updates, for a slow sensor that averages several.
const TOP_SCALE_UPDATES: f64 = 12.0;

pub fn refuse_idle(updates: &Updates, name: &str) -> Result<()> {
    let (low_w, high_w) = range_w(&updates.list);
    if updates.list.len() < MIN_PAIRS {
        return Err(refusal(
            format!("{name} has only {} updates", updates.list.len()),
            VARY_THE_LOAD,
        ));
    } else if high_w - low_w <= MIN_SWING * high_w.abs() {
        return Err(refusal(
            format!("{name} is idle: it stays between {low_w:.1} and {high_w:.1} W"),
            VARY_THE_LOAD,
        ));
    }
    Ok(())
}
