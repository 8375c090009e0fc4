//! Finds where a sensor's updates lie on a reference, with nothing known of the two clocks.
//!
//! The reference is smoothed at a ladder of scales. At each, an interval too short for drift to
//! matter is correlated at every offset, and each peak is then followed out to the whole recording.

use super::peaks::{self, MIN_OVERLAP, MIN_PAIRS, MIN_UNEXPLAINED};
use super::timing::{self, Problem};
use super::{Reference, Timing, Update, Updates};
use crate::analysis::align::MAX_DRIFT;
use crate::analysis::stats::{mean, median, spread, variance};
use crate::signal::numbers::quantity;
use crate::signal::{Control, Error, ErrorKind, Result};

const MAX_CORRELATED_BINS: f64 = 120_000.0;
const PEAKS_PER_SCALE: usize = 5;
const MAX_SEARCHED_UPDATES: usize = 2500;

/// The ladder reaches windows of a few seconds, however fast the updates are.
const TOP_SCALE_S: f64 = 2.0;

/// A power whose range is less than this share of its level is idle.
const MIN_SWING: f64 = 0.03;

/// Fewer independent values than this are a few edges.
const FEW_INDEPENDENT: f64 = 20.0;

/// What a match must show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    /// More likeness than two unrelated powers have by chance.
    TwoPowers,
    /// Only a plain correlation: a card's power is not a copy of its load.
    KnownLoad,
}

#[derive(Debug, Clone, Copy)]
pub struct Candidate {
    pub timing: Timing,
    pub pairs: usize,
    /// One less the squared correlation.
    unexplained: f64,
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

/// Best first.
pub fn candidates(
    updates: &Updates,
    reference: &Reference,
    control: &Control,
) -> Result<Vec<Candidate>> {
    let list = tamed(&updates.list);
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
        for offset_s in peaks::best_offsets_s(moving, fixed, step_s, PEAKS_PER_SCALE) {
            let (from_s, to_s) = (
                moving[0].0.max(fixed[0].0 - offset_s),
                moving[moving.len() - 1].0.min(fixed[fixed.len() - 1].0 - offset_s),
            );
            let start = Timing {
                offset_s,
                pivot_s: from_s.midpoint(to_s),
                window_s: scale_s,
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
const DECISIVE_SCORE: f64 = 16.0;

/// Neighbours err alike, so however many they are, a rival must leave about a fifth more of the
/// squares to lose.
const DECISIVE_SCORE_PER_PAIR: f64 = 0.2;

/// Two views of one power reach this correlation, and the second on a few edges, which always look
/// alike.
const MIN_CORRELATION: f64 = 0.5;
const MIN_CORRELATION_OF_FEW: f64 = 0.985;

/// A match on a few edges that needs more drift than this has bent the clock to suit.
const MAX_RATE_OF_FEW: f64 = 1.5 * MAX_DRIFT;

/// A known load must explain half of the variance.
const MIN_LOAD_CORRELATION: f64 = 0.7;

/// Offsets closer than this share of a window see much the same, and are no rivals.
const MIN_APART_WINDOWS: f64 = 0.75;

/// Where a ridge is sought between two offsets. Halfway alone may be another period of the load.
const RIDGE_SHARES: [f64; 2] = [0.37, 0.5];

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

/// How many independent values two smooth series hold between them (Bartlett).
fn independent_values(one: &[f64], other: &[f64]) -> f64 {
    let [one, other] = [one, other].map(|values| {
        let centre = mean(values);
        Vec::from_iter(values.iter().map(|it| it - centre))
    });
    let product = |values: &[f64], lag: usize| {
        values.iter().zip(&values[lag..]).map(|(a, b)| a * b).sum::<f64>()
    };
    let shared: f64 = (1..one.len() / 4).map(|lag| product(&one, lag) * product(&other, lag)).sum();
    one.len() as f64 / (1.0 + 2.0 * shared / (product(&one, 0) * product(&other, 0))).max(1.0)
}

/// Refuses a match that chance could give, or that another offset rivals. `updates` are those that
/// it covers, without stray glitches. It gives the correlation, and whether that rests on little.
pub fn judge(
    best: Timing,
    others: &[Candidate],
    spacing_s: f64,
    reference: &Reference,
    updates: &[Update],
    evidence: Evidence,
    [name, other]: [&str; 2],
) -> Result<(f64, bool)> {
    let (own, seen_w) = (Candidate::of(best, reference, updates), best.seen_w(reference, updates));
    let pairs = seen_w.iter().zip(updates).filter(|it| it.0.is_finite());
    let (seen_w, read_w): (Vec<f64>, Vec<f64>) =
        pairs.map(|(seen_w, update)| (*seen_w, update.watts)).unzip();
    let independent = independent_values(&seen_w, &read_w);
    let is_thin = independent < FEW_INDEPENDENT;
    // Any two steps look alike, so there the rest must agree as well, with no clock bent to suit.
    let is_close = own.correlation() > MIN_CORRELATION_OF_FEW && best.rate.abs() < MAX_RATE_OF_FEW;
    let is_real = match evidence {
        Evidence::TwoPowers if independent < FEW_INDEPENDENT / 2.0 && !is_close => false,
        Evidence::TwoPowers => {
            own.correlation() > MIN_CORRELATION
                && -independent * own.unexplained.ln() > DECISIVE_SCORE + 2.0 * independent.ln()
        }
        Evidence::KnownLoad => own.correlation() > MIN_LOAD_CORRELATION,
    };
    if !is_real {
        let cause = format!(
            "{name} and {other} do not correlate: the best offset reaches {:.2}, which chance \
             could give",
            own.correlation()
        );
        return Err(refusal(
            cause,
            "check that they were recorded together, for 40% of the shorter or more, under a load \
             that changes",
        ));
    }
    let (middle_s, plain) =
        (updates[updates.len() / 2].time_s, Candidate::of(others[0].timing, reference, updates));
    for rival in others {
        let apart_s = rival.timing.on_reference_s(middle_s) - plain.timing.on_reference_s(middle_s);
        // Without a ridge between them they are one broad optimum, which the interval covers.
        let is_ridge = |share: &f64| {
            !Candidate::of(plain.timing.later(share * apart_s), reference, updates).rivals(&plain)
        };
        if apart_s.abs() > MIN_APART_WINDOWS * plain.timing.window_s.max(spacing_s)
            && Candidate::of(rival.timing, reference, updates).rivals(&plain)
            && RIDGE_SHARES.iter().any(is_ridge)
        {
            let cause = format!(
                "the offset between {name} and {other} is ambiguous: another, {} away, fits as \
                 well",
                quantity(apart_s.abs(), "s")
            );
            return Err(refusal(
                cause,
                "make the load uneven, or record a quiet time before and after it in both",
            ));
        }
    }
    Ok((own.correlation(), is_thin))
}
