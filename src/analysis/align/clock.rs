//! The map from the target's clock to a trace's: a line, plus as much slow wander as the data show.
//!
//! From the first event on, `target elapsed = trace elapsed × (1 + drift)`.

use super::Refusal;
use crate::analysis::stats::{mean, median, robust_sigma};
use crate::signal::student_95;

/// The largest relative rate of two clocks that is searched for.
pub const MAX_DRIFT: f64 = 2000e-6;

/// The most by which a real clock's rate changes within a few dozen landmarks.
const MAX_RATE_CHANGE: f64 = 200e-6;

/// The most by which it departs from its mean over a run: NTP slews no faster.
const MAX_RATE_SWING: f64 = 500e-6;

const MIN_POINTS_PER_KNOT: usize = 10;
const MIN_POINTS_FOR_SCATTER: f64 = 6.0;

/// Normal scatter passes this about once in two million points.
const OUTLIER_SIGMAS: f64 = 5.0;

/// A rate is fitted only if the largest drift would stand this many standard errors from zero.
const MEASURABLE_SIGMAS: f64 = 2.0;

/// Jitter alone strays about as far from a long chord as from a short one. The margin on that grows
/// by the second figure over the root of the number of points, since few points show it badly.
const STRAY_MARGIN: f64 = 1.2;
const STRAY_MARGIN_OF_FEW: f64 = 4.0;

/// A drift at the very limit of the search is still accepted.
const DRIFT_MARGIN: f64 = 1.05;

/// How a map stands to the timestamps that it was made from.
#[derive(Debug, Clone, Copy)]
pub struct Stamped {
    /// The whole quarter hours by which the trace's times are ahead.
    pub zone_ns: i64,
    /// Whether the trace demanded more than that.
    pub is_moved: bool,
    /// False where the times count from zero, so that any two runs' would agree.
    pub is_telling: bool,
}

#[derive(Debug, Clone, Default)]
pub struct ClockMap {
    /// The trace's time minus the target's, at `centre_s`.
    offset_s: f64,
    centre_s: f64,
    /// Of that offset, per second; zero where the points do not determine it.
    rate: f64,
    rate_stderr: Option<f64>,
    /// Target times, each with the offset's departure from the line there.
    wander_s: Vec<(f64, f64)>,
    points: f64,
    /// The standard deviation of the points about the map.
    pub scatter_s: f64,
    /// Of an offset that no points give.
    offset_stderr_s: f64,
    /// How far the offset may be off with all work still inside its events. That moves none of
    /// their energy, so it is no part of [`stderr_s`](Self::stderr_s).
    pub slack_s: f64,
    /// Present where it rests on the timestamps, and not on landmarks.
    pub stamped: Option<Stamped>,
}

/// Least squares for a broken line through `points`, with `pieces` equal shares of them.
fn broken_line(points: &[(f64, f64)], pieces: usize) -> Vec<(f64, f64)> {
    let knot = |n: usize| n * (points.len() - 1) / pieces;
    // The normal equations are tridiagonal. The small start keeps them solvable for any times.
    let (mut diagonal, mut beside, mut values) =
        (vec![1e-9; pieces + 1], vec![0.0; pieces], vec![0.0; pieces + 1]);
    for piece in 0..pieces {
        let (from_s, to_s) = (points[knot(piece)].0, points[knot(piece + 1)].0);
        for &(time_s, value) in
            &points[knot(piece)..knot(piece + 1) + usize::from(piece + 1 == pieces)]
        {
            let right = if to_s > from_s { (time_s - from_s) / (to_s - from_s) } else { 0.5 };
            let left = 1.0 - right;
            diagonal[piece] += left * left;
            diagonal[piece + 1] += right * right;
            beside[piece] += left * right;
            values[piece] += left * value;
            values[piece + 1] += right * value;
        }
    }
    for n in 0..pieces {
        let factor = beside[n] / diagonal[n];
        diagonal[n + 1] -= factor * beside[n];
        values[n + 1] -= factor * values[n];
    }
    values[pieces] /= diagonal[pieces];
    for n in (0..pieces).rev() {
        values[n] = (values[n] - beside[n] * values[n + 1]) / diagonal[n];
    }
    (0..=pieces).map(|n| (points[knot(n)].0, values[n])).collect()
}

fn between(before: (f64, f64), after: (f64, f64), time_s: f64) -> f64 {
    before.1 + (after.1 - before.1) * (time_s - before.0) / (after.0 - before.0)
}

/// A broken line's value, constant beyond its ends.
fn value_at(knots: &[(f64, f64)], time_s: f64) -> f64 {
    let next = knots.partition_point(|knot| knot.0 <= time_s);
    match (knots[..next].last(), knots.get(next)) {
        (Some(&before), Some(&after)) => between(before, after, time_s),
        (Some(end), None) | (None, Some(end)) => end.1,
        (None, None) => 0.0,
    }
}

impl ClockMap {
    /// Fits `(target, trace)` times, in order and at least one, passing over outliers.
    /// `expected_scatter_s` stands in where the points are too few to show their own.
    pub fn fit(points: &[(f64, f64)], expected_scatter_s: f64) -> Self {
        let mut map = Self::fit_all(points, expected_scatter_s);
        for _ in 0..2 {
            let residual_s = |&(target_s, trace_s): &(f64, f64)| trace_s - map.to_trace_s(target_s);
            let limit_s = OUTLIER_SIGMAS * robust_sigma(points.iter().map(residual_s));
            let kept: Vec<_> =
                points.iter().copied().filter(|point| residual_s(point).abs() <= limit_s).collect();
            if points.len() >= MIN_POINTS_PER_KNOT && kept.len() < points.len() {
                map = Self::fit_all(&kept, expected_scatter_s);
            }
        }
        map
    }

    /// The line through two `(target, trace)` times, whose slope is sure and whose offset is not.
    pub fn through(first: (f64, f64), last: (f64, f64), offset_stderr_s: f64) -> Self {
        Self {
            offset_s: first.1 - first.0,
            centre_s: first.0,
            rate: (last.1 - first.1) / (last.0 - first.0) - 1.0,
            rate_stderr: Some(0.0),
            points: 1.0,
            scatter_s: offset_stderr_s,
            ..Self::default()
        }
    }

    /// An exact line, with this offset at the first event.
    pub(super) fn line(offset_s: f64, rate: f64) -> Self {
        Self { offset_s, rate, rate_stderr: Some(0.0), points: 1.0, ..Self::default() }
    }

    #[must_use]
    pub(super) fn resting_on(self, stamped: Stamped) -> Self {
        Self { stamped: Some(stamped), ..self }
    }

    #[must_use]
    pub(super) fn with_slack(self, slack_s: f64) -> Self {
        Self { slack_s, ..self }
    }

    /// With at least this standard error of its offset.
    #[must_use]
    pub fn widened(self, stderr_s: f64) -> Self {
        Self { offset_stderr_s: self.offset_stderr_s.max(stderr_s), ..self }
    }

    fn fit_all(points: &[(f64, f64)], expected_scatter_s: f64) -> Self {
        let count = points.len() as f64;
        let (times_s, offsets_s): (Vec<f64>, Vec<f64>) =
            points.iter().map(|&(target, trace)| (target, trace - target)).unzip();
        let (centre_s, offset_s) = (mean(&times_s), mean(&offsets_s));
        let centred = || {
            times_s
                .iter()
                .zip(&offsets_s)
                .map(|(time, offset)| (time - centre_s, offset - offset_s))
        };
        let spread: f64 = centred().map(|(time, _)| time * time).sum();
        let measurable = MEASURABLE_SIGMAS * expected_scatter_s < MAX_DRIFT * spread.sqrt();
        let rate = if measurable {
            centred().map(|(time, offset)| time * offset).sum::<f64>() / spread
        } else {
            0.0
        };
        let residuals: Vec<(f64, f64)> =
            centred().map(|(time, offset)| (time + centre_s, offset - rate * time)).collect();

        // The number of pieces is the one with the best Bayesian information criterion.
        let squares = |knots: &[(f64, f64)]| {
            residuals.iter().map(|&(t, r)| (r - value_at(knots, t)).powi(2)).sum::<f64>()
        };
        let criterion = |knots: &[(f64, f64)]| {
            count * (squares(knots) + 1e-24).ln() + knots.len().max(2) as f64 * count.ln()
        };
        let choices = std::iter::successors(Some(2), |pieces| Some(pieces * 3 / 2));
        let lines = choices
            .take_while(|pieces| pieces * MIN_POINTS_PER_KNOT <= points.len())
            .map(|pieces| broken_line(&residuals, pieces));
        let scored = [Vec::new()].into_iter().chain(lines).map(|knots| (criterion(&knots), knots));
        let wander_s =
            scored.min_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1).unwrap_or_default();

        let freedom = count - wander_s.len().max(2) as f64;
        let seen_s = if freedom >= 1.0 { (squares(&wander_s) / freedom).sqrt() } else { 0.0 };
        let scatter_s = if count >= MIN_POINTS_FOR_SCATTER {
            seen_s * student_95(freedom) / 1.96
        } else {
            seen_s.max(expected_scatter_s)
        };
        let rate_stderr = measurable.then(|| scatter_s / spread.sqrt());
        Self {
            offset_s,
            centre_s,
            rate,
            rate_stderr,
            wander_s,
            points: count,
            scatter_s,
            ..Self::default()
        }
    }

    #[must_use]
    pub fn with_scatter_of_at_least(mut self, scatter_s: f64) -> Self {
        if scatter_s > self.scatter_s {
            let factor = scatter_s / self.scatter_s.max(f64::MIN_POSITIVE);
            (self.rate_stderr, self.scatter_s) =
                (self.rate_stderr.map(|stderr| stderr * factor), scatter_s);
        }
        self
    }

    pub fn to_trace_s(&self, target_s: f64) -> f64 {
        target_s
            + self.offset_s
            + self.rate * (target_s - self.centre_s)
            + value_at(&self.wander_s, target_s)
    }

    /// The standard error of [`to_trace_s`](Self::to_trace_s).
    pub fn stderr_s(&self, target_s: f64) -> f64 {
        let local_s =
            self.scatter_s * ((2 * self.wander_s.len()).max(1) as f64 / self.points).sqrt();
        local_s.hypot(self.rate_stderr() * (target_s - self.centre_s)).hypot(self.offset_stderr_s)
    }

    /// The relative standard error of a duration.
    pub fn rate_stderr(&self) -> f64 {
        self.rate_stderr.unwrap_or(MAX_DRIFT / 3_f64.sqrt())
    }

    /// The scatter, where there were enough points to show it.
    pub fn observed_scatter_s(&self) -> Option<f64> {
        (self.points >= MIN_POINTS_FOR_SCATTER).then_some(self.scatter_s)
    }

    /// Positive where the target's clock runs fast.
    pub fn drift(&self) -> Option<f64> {
        self.rate_stderr.map(|_| 1.0 / (1.0 + self.rate) - 1.0)
    }

    /// Wander counts too: another interval of the same clocks would give another mean rate.
    pub fn drift_u95(&self) -> Option<f64> {
        let from_wander = match self.wander_s.as_slice() {
            [first, .., last] => 2.0 * self.wander_range_s() / (last.0 - first.0),
            _ => 0.0,
        };
        self.rate_stderr.map(|stderr| (1.96 * stderr).hypot(from_wander))
    }

    /// From the lowest departure from the line to the highest.
    pub fn wander_range_s(&self) -> f64 {
        let departures_s = || self.wander_s.iter().map(|knot| knot.1);
        departures_s().fold(0.0, f64::max) - departures_s().fold(0.0, f64::min)
    }

    /// Refuses points that no pair of real clocks would give.
    ///
    /// Another run of the same plan has the same landmarks in the same order, but each launch
    /// is a little early or late, and these delays add up. So its points stray further from a
    /// long chord than from a short one, which a timestamp's own jitter does not cause.
    /// `slack_s` is how far the timestamps may stray together all the same.
    pub fn check(
        &self,
        points: &[(f64, f64)],
        slack_s: f64,
        max_scatter_s: f64,
    ) -> Result<(), Refusal> {
        let chords = |reach: usize| {
            points.windows(2 * reach + 1).map(move |run| (run[0], run[reach], run[2 * reach]))
        };
        let stray_s = |reach| {
            let strays_s = chords(reach)
                .map(|(first, middle, last)| (middle.1 - between(first, last, middle.0)).abs());
            mean(&strays_s.collect::<Vec<_>>())
        };
        let by_chance_s =
            (STRAY_MARGIN + STRAY_MARGIN_OF_FEW / (points.len() as f64).sqrt()) * stray_s(1);
        for reach in [4, 8, 16, 32].into_iter().filter(|reach| 4 * reach <= points.len()) {
            let chord_s = median(chords(reach).map(|(first, _, last)| last.0 - first.0));
            if stray_s(reach) > by_chance_s + MAX_RATE_CHANGE * chord_s / 8.0 + slack_s {
                return Err(Refusal::Unsteady { stray_s: stray_s(reach) });
            }
        }
        if let [first, .., last] = self.wander_s.as_slice()
            && 2.0 * (self.wander_range_s() - 2.0 * slack_s) > MAX_RATE_SWING * (last.0 - first.0)
        {
            return Err(Refusal::Unsteady { stray_s: self.wander_range_s() });
        }
        if self.observed_scatter_s().is_some_and(|scatter_s| scatter_s > max_scatter_s) {
            return Err(Refusal::Unsteady { stray_s: self.scatter_s });
        }
        match self.drift().zip(self.drift_u95()) {
            Some((drift, u95)) if drift.abs() > DRIFT_MARGIN * MAX_DRIFT + u95 => {
                Err(Refusal::Drift { drift_ppm: drift * 1e6 })
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_distr::StandardNormal;

    use super::*;

    fn points(offset_s: impl Fn(f64, f64) -> f64) -> Vec<(f64, f64)> {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(7);
        let times_s = (0..1000).map(|n| f64::from(n) * 0.01);
        times_s
            .map(|time_s| (time_s, time_s + offset_s(time_s, rng.sample(StandardNormal))))
            .collect()
    }

    #[test]
    fn steady_clocks_get_a_line_and_no_wander() {
        let map =
            ClockMap::fit(&points(|time_s, noise| 3.0 - 900e-6 * time_s + 2e-6 * noise), 1e-5);
        assert!((map.drift().unwrap() - 900.81e-6).abs() < map.drift_u95().unwrap() + 0.01e-6);
        assert_eq!(map.wander_range_s(), 0.0);
    }

    #[test]
    fn wander_is_followed_and_an_outlier_is_not() {
        let wander_s = |time_s: f64| 80e-6 * time_s.sin();
        let mut points = points(|time_s, noise| wander_s(time_s) + 2e-6 * noise);
        points[500].1 += 300e-6;
        let map = ClockMap::fit(&points, 1e-5);
        assert!(points.iter().all(|&(t, _)| (map.to_trace_s(t) - t - wander_s(t)).abs() < 3e-6));
        assert_eq!(map.check(&points, 2e-6, 2e-5), Ok(()));
    }

    #[test]
    fn delays_that_add_up_are_no_clock() {
        let delay_s = std::cell::Cell::new(0.0);
        let points = points(|_, noise| {
            delay_s.set(delay_s.get() + 30e-6 * noise);
            delay_s.get()
        });
        assert!(matches!(
            ClockMap::fit(&points, 1e-5).check(&points, 2e-6, 1e-4),
            Err(Refusal::Unsteady { .. })
        ));
    }

    #[test]
    fn one_point_gives_an_offset_and_no_drift() {
        let map = ClockMap::fit(&[(0.0, 5.0)], 1e-4);
        assert_eq!((map.to_trace_s(2.0), map.drift()), (7.0, None));
        assert!(map.stderr_s(2.0) > MAX_DRIFT);
    }
}
