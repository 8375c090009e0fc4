//! Finds the responses under which the events explain the readings best.

use rayon::prelude::*;

use super::problem::{Problem, Trial};
use super::readings::Readings;
use super::response::Response;

/// Two clocks that are taken for one may be this far apart, or so many of a slow meter's readings.
const SLACK_S: f64 = 0.15;
const SLACK_SPACINGS: f64 = 1.5;

/// A value may wait this many updates before it can be read.
const MAX_DELAY_SPACINGS: f64 = 2.0;

/// The windows that are tried double, from the A100's to beyond the mean of a second that newer
/// drivers give. A slow meter's reach from a quarter of its readings' spacing to twice that.
const TRIED_WINDOWS_S: [f64; 2] = [0.025, 1.7];
const TRIED_WINDOW_SHARES: [f64; 2] = [0.25, 2.1];

/// Ages are tried in steps of this share of the window, and in no more steps than this.
const STEP_SHARE: f64 = 0.3;
const MAX_AGES: f64 = 72.0;

/// So many valleys are followed down.
const VALLEYS: usize = 4;

/// A lag is tried at these shares of the window that fits without one. It is real if it leaves less
/// than this share of the squares.
const LAG_SHARES: [f64; 2] = [0.2, 0.4];
const LAG_LEAVES: f64 = 0.9;

fn windows_s(readings: &Readings) -> Vec<f64> {
    if let Some((window_s, _)) = readings.window_s {
        return vec![window_s];
    }
    let [least_s, most_s] = TRIED_WINDOW_SHARES.map(|share| share * readings.spacing_s);
    let doubled = std::iter::successors(Some(least_s.min(TRIED_WINDOWS_S[0])), |it| Some(2.0 * it));
    doubled.take_while(|&window_s| window_s <= most_s.max(TRIED_WINDOWS_S[1])).collect()
}

/// The ages at which this window fits better than at the next ones.
fn valleys(problem: &Problem<'_>, window_s: f64) -> Vec<Trial> {
    let Readings { spacing_s, age_s, lag_s, .. } = *problem.readings;
    let lag_s = lag_s.map_or(0.0, |lag| lag.0);
    let slack_s = SLACK_S.max(SLACK_SPACINGS * spacing_s);
    let (least_s, range_s) = match age_s {
        Some((age_s, _)) => (age_s - slack_s, 2.0 * slack_s),
        None => (-slack_s, window_s / 2.0 + lag_s + 2.0 * slack_s + MAX_DELAY_SPACINGS * spacing_s),
    };
    let step_s = (STEP_SHARE * window_s).max(range_s / MAX_AGES);
    let tried = |number: usize| {
        let age_s = least_s + number as f64 * step_s;
        problem.solve(0, Response::of([age_s, 0.0, window_s, step_s, lag_s]))
    };
    let steps = (range_s / step_s).ceil() as usize;
    let trials: Vec<Trial> = (0..=steps).into_par_iter().filter_map(tried).collect();
    let is_valley = |&number: &usize| {
        let beside = &trials[number.saturating_sub(1)..trials.len().min(number + 2)];
        beside.iter().all(|other| other.cost >= trials[number].cost)
    };
    (0..trials.len()).filter(is_valley).map(|number| trials[number].clone()).collect()
}

fn best(trials: impl IntoIterator<Item = Trial>) -> Option<Trial> {
    trials.into_iter().min_by(|a, b| a.cost.total_cmp(&b.cost))
}

/// With the timing of the readings that suits it, and a lag if it needs one.
fn completed(problem: &Problem<'_>, trial: Trial) -> Trial {
    let refined =
        |timing, response| Some(problem.refine(problem.solve(timing, response)?, usize::MAX));
    let timings = (1..problem.readings.timings.len()).filter_map(|it| refined(it, trial.response));
    let trial = best(timings).filter(|other| other.cost < trial.cost).unwrap_or(trial);
    let Response { window_s, blur_s, .. } = trial.response;
    let lagging = LAG_SHARES.into_iter().filter(|_| problem.readings.lag_s.is_none());
    let lagging = lagging.filter_map(|share| {
        let lag_s = share * (window_s + blur_s);
        let window_s = problem.readings.window_s.map_or((1.0 - 2.0 * share) * window_s, |it| it.0);
        let blur_s = blur_s.min(window_s / 4.0);
        refined(trial.timing, Response { window_s, blur_s, lag_s, ..trial.response })
    });
    best(lagging).filter(|other| other.squares < LAG_LEAVES * trial.squares).unwrap_or(trial)
}

/// The best first, and then those in other valleys.
pub fn responses(problem: &Problem<'_>) -> Vec<Trial> {
    let by_cost = |a: &Trial, b: &Trial| a.cost.total_cmp(&b.cost);
    let windows_s = windows_s(problem.readings);
    let mut all = Vec::from_iter(windows_s.into_iter().flat_map(|it| valleys(problem, it)));
    all.sort_by(by_cost);
    all.truncate(VALLEYS);
    let mut all: Vec<Trial> =
        all.into_par_iter().map(|it| problem.refine(it, usize::MAX)).collect();
    all.sort_by(by_cost);
    let mut distinct = Vec::<Trial>::new();
    for trial in all {
        let is_like = |other: &Trial| {
            let (own, other) = (trial.response, other.response);
            let apart_s = (own.age_s - other.age_s).abs() + (own.window_s - other.window_s).abs();
            apart_s < STEP_SHARE * own.window_s.min(other.window_s)
        };
        if !distinct.iter().any(is_like) {
            distinct.push(trial);
        }
    }
    if let Some(first) = distinct.first_mut() {
        *first = completed(problem, first.clone());
    }
    distinct
}
