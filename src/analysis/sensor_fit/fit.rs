//! From the best offset to a sensor's whole response, with an interval for each part.

use std::ops::Range;

use super::held_out::{MAX_GLITCH_UPDATES, is_no_glitch};
use super::judge::{self, Evidence, Match, Verdict};
use super::least_squares::{LAG, OFFSET, RATE, Spread, WINDOW};
use super::line::Point;
use super::search::{self, Candidate, VARY_THE_LOAD, refusal};
use super::timestamps::Timestamps;
use super::timing::{self, Problem};
use super::{Bounded, Line, Reference, Timing, Update, Updates};
use crate::analysis::align::MAX_DRIFT;
use crate::analysis::stats::{known, mean, median, robust_sigma, spread};
use crate::signal::{Code, Control, Diagnostics, Result, Summary};

const MAX_FITTED_UPDATES: usize = 40_000;

/// A lag is real if it leaves less than this share of the squares.
const LAG_LEAVES: f64 = 0.5;

/// A window is not given if noise, or the reference's blur, leaves it less sure than this share.
const MAX_WINDOW_U95_SHARE: f64 = 0.15;

/// With fewer readings on edges, the offset, drift and window can fit any of them.
const MIN_ON_EDGES: usize = 6;

/// So many can decide between two windows by themselves.
const MANY_ON_EDGES: usize = 30;

/// The drift takes this many whose windows do not overlap.
const MIN_APART_ON_EDGES: f64 = 12.0;

/// At an edge the power changes by this share of its range.
const MIN_EDGE: f64 = 0.1;

/// The lags that are tried, as shares of the window: about an octave apart, which a descent
/// bridges.
const LAG_SHARES: [f64; 6] = [0.03, 0.06, 0.12, 0.25, 0.4, 0.8];

/// A lag that leaves under this share of the squares is worth refining, and one that leaves over
/// the second is ruled out.
const PROMISING_LAG_LEAVES: f64 = 0.9;
const EXCLUDED_LAG_LEAVES: f64 = 1.25;

/// On a slope this many times the usual one, a residual is mostly an error of timing.
const STEEP_FACTOR: f64 = 10.0;

/// A window is given only if the data rule out these multiples of it.
const RIVAL_WINDOWS: [f64; 2] = [0.7, 1.4];

/// Windows that differ from the best by these shares are its neighbours. So many are fitted in full,
/// and one takes its place if it leaves under this share of the loss, beyond so many times the noise.
const NEAR_WINDOW_SHARES: Range<f64> = 0.03..0.25;
const MAX_NEAR_WINDOWS: usize = 3;
const NEAR_WINDOW_LEAVES: f64 = 0.7;
const OUTLYING_NOISES: f64 = 3.0;

/// No sensor is exactly a window behind a first-order lag, so neither is known better than this
/// share.
const MIN_WINDOW_U95_SHARE: f64 = 0.01;
const MIN_LAG_U95_SHARE: f64 = 0.005;

/// A rate that is less sure than this only repeats what is known of clocks.
const MAX_RATE_U95: f64 = 0.9 * MAX_DRIFT;

/// Glitches spoil fewer than one update in this many.
const UPDATES_PER_OUTLIER: usize = 20;

/// Steady levels show the gain if they span this share of the range.
const MIN_STEADY_SPAN_SHARE: f64 = 0.5;

#[derive(Debug, Clone)]
pub struct Fit {
    pub timing: Timing,
    /// Those that the reference covers.
    pub updates: Vec<Update>,
    pub seen_w: Vec<f64>,
    pub line: Line,
    pub verdict: Verdict,
    /// The share of the gain that rests on the model of the timing. The line's `u95` includes it.
    pub timing_share: f64,
    /// `None` where the recording does not fix it.
    pub window_s: Option<Bounded>,
    pub lag_s: Option<Bounded>,
    spread: Spread,
    shows_rate: bool,
}

/// A reading on a slope is off by as much as its time is, so it counts less and may stray further.
fn fit_line(
    timing: Timing,
    reference: &Reference,
    updates: &[Update],
    all: &Updates,
) -> Option<Line> {
    let nudge_s = (all.poll_s / 2.0).min(all.spacing_s / 4.0).max(reference.step_s);
    let [earlier_w, seen_w, later_w] =
        [-nudge_s, 0.0, nudge_s].map(|by_s| timing.later(by_s).seen_w(reference, updates));
    let plane = timing::line(&seen_w, &search::tamed(updates), |_| 1.0);
    let slope = |n: usize| {
        (plane.slopes[0] * (later_w[n] - seen_w[n]).abs().max((seen_w[n] - earlier_w[n]).abs())
            / nudge_s)
            .max(0.0)
    };
    let residual_w = |n: usize| updates[n].watts - plane.at([seen_w[n]]);
    let steep = STEEP_FACTOR
        * median((0..updates.len()).map(slope))
            .max((0..updates.len()).map(slope).fold(0.0, f64::max) / 100.0);
    let jitter_s = robust_sigma(
        (0..updates.len()).filter(|&n| slope(n) > steep).map(|n| residual_w(n) / slope(n)),
    );
    let point = |n: usize| Point {
        reference_w: seen_w[n],
        sensor_w: updates[n].watts,
        unsteady_w: slope(n) * updates[n].time_stderr_s.max(jitter_s),
    };
    Line::fit(&Vec::from_iter((0..updates.len()).map(point)), all.quantum_w)
}

/// Tries lags from far below the window up to one that would explain all of it. Gives the best, if
/// it is clearly better than none; or else the shortest that is clearly worse.
fn seek_lag(plain: Timing, spacing_s: f64, problem: Problem<'_>) -> Result<Timing, Option<f64>> {
    let seen = |timing: Timing| timing.seen_w(problem.reference, problem.updates);
    let (width_s, plain_w) = (plain.window_s.max(problem.updates[0].span_s), seen(plain));
    let tried = LAG_SHARES.map(|share| {
        let lag_s = share * width_s;
        let window_s = (width_s.powi(2) - 12.0 * lag_s * lag_s)
            .max(0.0)
            .sqrt()
            .max(spacing_s)
            .min(plain.window_s);
        let timing =
            Problem { holds_lag: true, ..problem }.refine(Timing { lag_s, window_s, ..plain });
        let [without, with] = problem.costs([&plain_w, &seen(timing)]);
        (timing, with / without)
    });
    if let Some(&(start, _)) =
        tried.iter().filter(|it| it.1 < PROMISING_LAG_LEAVES).min_by(|a, b| a.1.total_cmp(&b.1))
    {
        let timing = problem.refine(start);
        let [without, with] = problem.costs([&plain_w, &seen(timing)]);
        // A far shorter lag is the card's own rise, or the reference's.
        if with < LAG_LEAVES * without
            && timing.lag_s > (spacing_s / 4.0).max(problem.reference.resolution_s)
        {
            return Ok(timing);
        }
    }
    Err(tried.iter().find(|it| it.1 > EXCLUDED_LAG_LEAVES).map(|it| it.0.lag_s))
}

/// What each update saw, or NaN if it has an edge in or next to its window.
fn steady_w(
    timing: Timing,
    reference: &Reference,
    updates: &[Update],
    range_w: [f64; 2],
) -> Vec<f64> {
    let steady = |(update, seen_w): (&Update, f64)| {
        let (middle_s, width_s) = (
            timing.on_reference_s(update.time_s),
            (update.span_s + timing.window_s + 6.0 * timing.lag_s)
                .max(2.0 * reference.resolution_s),
        );
        let parts_w = [-5.0, -3.0, -1.0, 1.0, 3.0]
            .map(|eighths: f64| middle_s + eighths * width_s / 8.0)
            .map(|from_s| reference.mean_w(from_s, from_s + width_s / 4.0));
        let parts = Summary::of(parts_w.into_iter());
        if parts.max - parts.min > MIN_EDGE * (range_w[1] - range_w[0]) { f64::NAN } else { seen_w }
    };
    updates.iter().zip(timing.seen_w(reference, updates)).map(steady).collect()
}

/// With hardly an edge, the ripple of a steady power is all that there is to go by.
fn steady_if_few(steady_w: &[f64]) -> &[f64] {
    if steady_w.iter().filter(|it| it.is_nan()).count() >= MIN_ON_EDGES { steady_w } else { &[] }
}

fn without_glitches(updates: &[Update], weights: &[f64]) -> Vec<Update> {
    updates.iter().zip(is_no_glitch(weights)).filter(|it| it.1).map(|it| *it.0).collect()
}

/// The `covered` updates and the next beyond each end. An outlier is kept where it may be an edge
/// that only one of the two has: where the reference moves, and at the ends.
fn with_lone_edges(
    all: &[Update],
    covered: &[Update],
    weights: &[f64],
    steady_w: &[f64],
) -> Vec<Update> {
    let counts = is_no_glitch(weights);
    let inner = MAX_GLITCH_UPDATES..covered.len().saturating_sub(MAX_GLITCH_UPDATES);
    let kept = (0..covered.len())
        .filter(|&n| counts[n] || steady_w[n].is_nan() || !inner.contains(&n))
        .map(|n| covered[n]);
    let before = all.iter().rfind(|it| it.time_s < covered[0].time_s).copied();
    let after = all.iter().find(|it| it.time_s > covered[covered.len() - 1].time_s).copied();
    search::thinned(&search::tamed(&Vec::from_iter(before.into_iter().chain(kept).chain(after))))
}

/// A wrong window or time passes for a wrong gain, by up to the share that the fit leaves
/// unexplained beyond the noise, or by what the gain does over the `windows_s` that it leaves open.
/// Levels that are steady whatever the timing may show that it is less.
fn timing_share(
    (timing, windows_s): (Timing, [f64; 2]),
    reference: &Reference,
    updates: &[Update],
    line: &Line,
    all: &Updates,
) -> f64 {
    let (seen_w, counts) = (timing.seen_w(reference, updates), is_no_glitch(&line.weights));
    let plane = timing::line(&seen_w, updates, |n| f64::from(counts[n]));
    let count = counts.iter().filter(|&&it| it).count() as f64;
    let beyond_noise = (1.0 - count * line.noise_w.powi(2) / plane.residual_squares).max(0.0);
    let change = |window_s: f64| {
        let seen_w = Timing { window_s, ..timing }.seen_w(reference, updates);
        let other = timing::line(&seen_w, updates, |n| f64::from(counts[n]));
        (other.slopes[0] / plane.slopes[0] - 1.0).abs()
    };
    let unexplained = beyond_noise * (plane.correlation.powi(-2) - 1.0);
    let unexplained = windows_s.map(change).into_iter().fold(unexplained, f64::max);
    let margin_s = if all.is_counter { all.poll_s } else { all.spacing_s };
    let wider = Timing { window_s: timing.window_s + 2.0 * margin_s, ..timing };
    let steady_w = steady_w(wider, reference, updates, line.range_w);
    let is_level = |n: usize| steady_w[n].is_finite() && counts[n];
    let levels = Summary::of((0..updates.len()).filter(|&n| is_level(n)).map(|n| seen_w[n]));
    if levels.max - levels.min < MIN_STEADY_SPAN_SHARE * (line.range_w[1] - line.range_w[0]) {
        return unexplained;
    }
    let steady_gain = timing::line(&seen_w, updates, |n| f64::from(is_level(n))).slopes[0];
    unexplained.min((steady_gain / line.gain.value - 1.0).abs())
}

/// A periodic load fits windows that are a period apart almost alike, and a few stray readings can
/// decide among them. These are the best's neighbours.
fn near_windows(candidates: &[Candidate]) -> Vec<Timing> {
    let (best, mut found) = (candidates[0].timing, Vec::<Timing>::new());
    for timing in candidates.iter().map(|it| it.timing) {
        let apart = |other: &Timing| (timing.window_s / other.window_s - 1.0).abs();
        let shift_s = timing.on_reference_s(best.pivot_s) - best.on_reference_s(best.pivot_s);
        if NEAR_WINDOW_SHARES.contains(&apart(&best))
            && shift_s.abs() < NEAR_WINDOW_SHARES.end * best.window_s
            && found.iter().all(|other| apart(other) >= NEAR_WINDOW_SHARES.start)
        {
            found.push(timing);
        }
    }
    found.truncate(MAX_NEAR_WINDOWS);
    found
}

/// Cauchy's loss, in which a reading far beyond `scale_w` counts little more than one near it.
fn robust_cost(
    timing: Timing,
    line: &Line,
    reference: &Reference,
    updates: &[Update],
    scale_w: f64,
) -> f64 {
    let loss = |(update, seen_w): (&Update, f64)| {
        known(((update.watts - line.linear().apply(seen_w)) / scale_w).powi(2).ln_1p())
    };
    mean(&Vec::from_iter(updates.iter().zip(timing.seen_w(reference, updates)).filter_map(loss)))
}

impl Fit {
    /// With `on_clock`, the offset is the timestamps', save for the sensor's own delay. `names` are
    /// the sensor's and the reference's, for a refusal.
    pub fn of_powers(
        updates: &Updates,
        reference: &Reference,
        on_clock: bool,
        names: [&str; 2],
        control: &Control,
    ) -> Result<Self> {
        Self::new(updates, reference, Evidence::TwoPowers, on_clock, names, control)
    }

    pub(super) fn new(
        all: &Updates,
        reference: &Reference,
        evidence: Evidence,
        on_clock: bool,
        names: [&str; 2],
        control: &Control,
    ) -> Result<Self> {
        search::refuse_idle(all, names[0])?;
        let no_match = || {
            refusal(
                format!(
                    "{} and {} do not correlate: one is idle or too short, or they share under \
                     40% of the shorter",
                    names[0], names[1]
                ),
                VARY_THE_LOAD,
            )
        };
        let timestamps = Timestamps::of(all, reference);
        let mut candidates = search::candidates(all, reference, on_clock, control)?;
        if on_clock && candidates.is_empty() {
            return Err(refusal(
                format!("{} and {} do not match at the times that they state", names[0], names[1]),
                "leave out --align clock, and the offset is sought",
            ));
        }
        judge::prefer_timestamps(&mut candidates, timestamps);
        let mut timing = candidates.first().ok_or_else(no_match)?.timing;
        let covered =
            all.list.iter().zip(timing.seen_w(reference, &all.list)).filter(|it| it.1.is_finite());
        let covered: Vec<Update> = covered.map(|it| *it.0).collect();
        let updates: Vec<Update> =
            spread(covered.len(), MAX_FITTED_UPDATES).map(|it| covered[it]).collect();
        let settle = |mut timing: Timing| {
            for _ in 0..3 {
                control.proceed("fitting")?;
                let line = fit_line(timing, reference, &updates, all).ok_or_else(no_match)?;
                let steady_w = steady_w(timing, reference, &updates, line.range_w);
                timing = Problem {
                    weights: &line.weights,
                    steady_w: steady_if_few(&steady_w),
                    ..Problem::plain(reference, &updates)
                }
                .refine(timing);
            }
            Result::Ok((timing, fit_line(timing, reference, &updates, all).ok_or_else(no_match)?))
        };
        let mut line;
        (timing, line) = settle(timing)?;
        for other in near_windows(&candidates).into_iter().filter_map(|start| settle(start).ok()) {
            let scale_w = OUTLYING_NOISES * line.noise_w.min(other.1.noise_w);
            let cost = |timing, line| robust_cost(timing, line, reference, &updates, scale_w);
            if cost(other.0, &other.1) < NEAR_WINDOW_LEAVES * cost(timing, &line) {
                (timing, line) = other;
            }
        }
        let usual = search::thinned(&search::tamed(&without_glitches(&updates, &line.weights)));
        let lag = seek_lag(
            Problem::plain(reference, &usual).refine(timing),
            all.spacing_s,
            Problem::plain(reference, &usual),
        );
        if let Ok(lagging) = lag {
            (timing, line) = settle(lagging)?;
        }
        let steady_w = steady_w(timing, reference, &updates, line.range_w);
        let verdict = Match {
            timing,
            candidates: &candidates,
            reference,
            usual: &usual,
            all: &with_lone_edges(&all.list, &updates, &line.weights, &steady_w),
            spacing_s: all.spacing_s,
            timestamps,
            on_clock,
        }
        .judge(evidence, names)?;
        let (rows, mut prior) = Problem {
            weights: &line.weights,
            steady_w: steady_if_few(&steady_w),
            ..Problem::plain(reference, &updates)
        }
        .linearised(timing);
        prior.matrix[(RATE, RATE)] = prior.matrix[(RATE, RATE)].max((MAX_DRIFT / 2.0).powi(-2));
        let spread = Spread::of(&rows, prior);
        let (on_edges, edge_weights): (Vec<Update>, Vec<f64>) = (0..updates.len())
            .filter(|&n| steady_w[n].is_nan())
            .map(|n| (updates[n], line.weights[n]))
            .unzip();
        let telling = on_edges.len();
        let shows_rate =
            telling as f64 * (all.spacing_s / timing.window_s).min(1.0) >= MIN_APART_ON_EDGES;

        // The reference's own smoothing is not told from the sensor's.
        let blur_s =
            2.0 * reference.resolution_s.powi(2) / timing.window_s + reference.step_s / 2.0;
        let u95_s = spread.u95(&[(WINDOW, 1.0)]);
        // Where the noise is the reference's, each edge draws the window out a little.
        let noisy =
            edge_weights.iter().sum::<f64>() / line.weights.iter().copied().fold(0.0, f64::max);
        let drawn_s = 0.4 * u95_s * u95_s * noisy / timing.window_s;
        let window = Bounded { value: timing.window_s, u95: u95_s + drawn_s }.widened(blur_s);
        let largest_u95_s = (u95_s + drawn_s).max(blur_s);
        // The misfit of steady levels says nothing of the window, and can drown what the edges say.
        let on_edges = search::thinned(&on_edges);
        let rivals = |other: Timing, updates: &[Update]| {
            Candidate::of(other, reference, updates)
                .rivals(&Candidate::of(timing, reference, updates))
        };
        let fits_too = |other: Timing| {
            (other.window_s / timing.window_s - 1.0).abs() > MAX_WINDOW_U95_SHARE
                && rivals(other, &usual)
                && (on_edges.len() < MANY_ON_EDGES || rivals(other, &on_edges))
        };
        let stretched =
            RIVAL_WINDOWS.map(|factor| Timing { window_s: factor * timing.window_s, ..timing });
        let is_fixed = telling >= MIN_ON_EDGES
            && largest_u95_s <= MAX_WINDOW_U95_SHARE * window.value
            && !candidates.iter().map(|it| it.timing).chain(stretched).any(fits_too);
        // Beside a lag, or within a counter's span, the window hardly matters.
        let open_s = match (lag.is_ok() || all.is_counter, is_fixed) {
            (true, _) => [timing.window_s; 2],
            (false, true) => [-u95_s, u95_s].map(|by_s| timing.window_s + by_s),
            (false, false) => stretched.map(|it| it.window_s),
        };
        let timing_share = timing_share((timing, open_s), reference, &updates, &line, all);
        line.widen(timing_share);
        let lag_s = match lag {
            Ok(_) => Some(
                Bounded { value: timing.lag_s, u95: spread.u95(&[(LAG, 1.0)]) }.widened(
                    (reference.resolution_s.max(reference.step_s) / 2.0)
                        .max(MIN_LAG_U95_SHARE * timing.lag_s),
                ),
            ),
            Err(bound_s) => bound_s.map(|u95| Bounded { value: 0.0, u95 }),
        };
        let seen_w = timing.seen_w(reference, &updates);
        Ok(Self {
            timing,
            updates,
            seen_w,
            line,
            verdict,
            timing_share,
            // So does the jitter of the updates' times.
            window_s: is_fixed.then(|| {
                window.widened(
                    (1.5 * all.poll_s.min(all.spacing_s / 4.0).powi(2) / window.value)
                        .max(MIN_WINDOW_U95_SHARE * window.value),
                )
            }),
            lag_s,
            spread,
            shows_rate,
        })
    }

    pub fn duration_s(&self) -> f64 {
        self.updates[self.updates.len() - 1].time_s - self.updates[0].time_s
    }

    pub fn middle_s(&self) -> f64 {
        self.updates[self.updates.len() / 2].time_s
    }

    /// Where the centroid of what the sensor saw at this time lies on the reference's axis.
    pub fn on_reference_s(&self, time_s: f64) -> Bounded {
        let u95 = self.spread.u95(&[(OFFSET, 1.0), (RATE, time_s - self.timing.pivot_s)]);
        Bounded { value: self.timing.on_reference_s(time_s), u95 }
    }

    /// How much faster the reference's clock runs; `None` where the recording adds nothing to what
    /// is known of clocks.
    pub fn rate(&self) -> Option<Bounded> {
        Some(Bounded { value: self.timing.rate, u95: self.spread.u95(&[(RATE, 1.0)]) })
            .filter(|it| self.shows_rate && it.u95 < MAX_RATE_U95)
    }

    /// Whether so many updates disagree that the two cannot have kept in step throughout.
    pub fn is_poor(&self) -> bool {
        UPDATES_PER_OUTLIER * self.outliers().count() > self.updates.len()
    }

    pub fn warn_of_evidence(&self, diagnostics: &mut Diagnostics) {
        if self.verdict.rests_on_timestamps {
            diagnostics.add(
                Code::ClockAssumed,
                "the load repeats, so several offsets fit; this is the one at which the two \
                 recordings' times agree, whole quarter hours aside",
            );
        }
        if self.verdict.is_thin {
            diagnostics.add(
                Code::WeakMatch,
                "the match rests on a few changes of the power, which another run of a like load \
                 would have too; be sure that the two were recorded together",
            );
        }
    }

    /// Each with what the line expected.
    pub fn outliers(&self) -> impl Iterator<Item = (&Update, f64)> {
        let all = self.updates.iter().zip(&self.seen_w).zip(&self.line.weights);
        all.filter(|it| *it.1 == 0.0 && it.0.1.is_finite())
            .map(|((update, &seen_w), _)| (update, self.line.linear().apply(seen_w)))
    }
}
