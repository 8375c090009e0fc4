//! What a sensor that sees only a part of each update period may have missed.
//!
//! A load that is unrelated to the updates is missed by chance, which shows as steps between the
//! readings. A load whose period is near a multiple or fraction of theirs beats against the window:
//! the readings rest at its top, pass gradually to its bottom, and rest there, while the mean never
//! moves. The window takes its own share of the beat to slide over an edge of the load, so the
//! length of such a flank gives the beat's. A sheer step is no flank, and costs nothing here.

use std::collections::BTreeMap;

use super::survey::{Series, Survey};
use crate::analysis::stats::mean;
use crate::signal::{Result, SensorKind, seconds_between, to_ns};

/// A sensor that sees less of the time than this is partly blind.
const SEES_ALL_FROM: f64 = 0.85;

/// What an unknown window is taken to see: somewhat less than the A100's quarter.
const LEAST_SEEN_SHARE: f64 = 0.2;

/// A smaller change, as a share of the mean power, is noise. A move counts towards a flank from the
/// second share of that.
const NOISE_SHARE: f64 = 0.02;
const MIN_MOVE_SHARE: f64 = 0.25;

/// The ways in which flanks are sought: in means of so many updates, which show a load of as many
/// periods, and past reversals of so many times the noise, which a load with jitter has.
const VIEWS: [(usize, f64); 7] =
    [(1, 1.0), (1, 4.0), (1, 16.0), (2, 1.0), (2, 4.0), (3, 1.0), (4, 1.0)];

/// A flank is timed between these shares of its height, clear of the levels at its ends.
const FLANK: [f64; 2] = [0.1, 0.9];

/// A step that falls within a window takes two moves.
const MAX_MOVES_OF_STEP: f64 = 2.0;

/// Readings that alternate travel more than this many times the height of their means' flank.
const MIN_ALTERNATING_HEIGHTS: f64 = 1.5;

/// A beat turns back within this many of its lengths, even where its load is nearly always on.
const LONE_BEATS: f64 = 2.0;

/// Between any two times a beat moves at most a quarter of its height times its length.
const BEAT_AREA_SHARE: f64 = 0.25;

/// Whole beats cancel, save for this share of each flank's limit, by which they may differ.
const UNCANCELLED_SHARE: f64 = 0.3;

/// A rest between two flanks is part of their beat if it is within this many times their lengths.
const MAX_REST_BEATS: f64 = 2.0;

/// Readings are searched in batches, and the lobes merged beyond this many, to bound the memory.
const BATCH_UPDATES: usize = 1 << 16;
const MAX_LOBES: usize = 1 << 14;

/// A value that is held this many periods was updated to the same.
const REPEAT_PERIODS: f64 = 1.5;

/// A time in which the readings may lie to one side of the truth.
#[derive(Debug, Clone, Copy)]
struct Lobe {
    from_ns: i64,
    to_ns: i64,
    /// The limits of the error in power, and in energy over any part of it.
    watts: f64,
    joules: f64,
    /// The part of `joules` that other lobes do not cancel.
    uncancelled_j: f64,
}

/// The lobes of one view, in order of their starts.
#[derive(Debug, Default)]
struct Lobes {
    list: Vec<Lobe>,
    longest_ns: i64,
}

impl Lobes {
    fn extend(&mut self, more: Vec<Lobe>) {
        self.list.extend(more);
        self.list.sort_by_key(|lobe| lobe.from_ns);
        while self.list.len() > MAX_LOBES {
            let merged = |pair: &[Lobe]| {
                pair[1..].iter().fold(pair[0], |first, second| Lobe {
                    from_ns: first.from_ns,
                    to_ns: first.to_ns.max(second.to_ns),
                    watts: first.watts.max(second.watts),
                    joules: first.joules.max(second.joules),
                    uncancelled_j: first.uncancelled_j.hypot(second.uncancelled_j),
                })
            };
            self.list = self.list.chunks(2).map(merged).collect();
        }
        let lengths_ns = self.list.iter().map(|lobe| lobe.to_ns.saturating_sub(lobe.from_ns));
        self.longest_ns = lengths_ns.max().unwrap_or(0);
    }

    fn limit_j(&self, intervals_ns: &[(i64, i64)]) -> f64 {
        let mut overlaps_s = BTreeMap::<usize, f64>::new();
        let mut most_j = 0.0;
        for &(from_ns, to_ns) in intervals_ns {
            let [first, end] = [from_ns.saturating_sub(self.longest_ns), to_ns]
                .map(|time_ns| self.list.partition_point(|lobe| lobe.from_ns < time_ns));
            let mut most_w = 0.0_f64;
            for number in (first..end).filter(|&number| self.list[number].to_ns > from_ns) {
                let lobe = self.list[number];
                *overlaps_s.entry(number).or_default() +=
                    seconds_between(from_ns.max(lobe.from_ns), to_ns.min(lobe.to_ns));
                most_w = most_w.max(lobe.watts);
            }
            most_j += most_w * seconds_between(from_ns, to_ns);
        }
        let (mut largest_j, mut uncancelled_j) = (0.0_f64, 0.0_f64);
        for (number, overlap_s) in overlaps_s {
            let lobe = self.list[number];
            let share = (lobe.watts * overlap_s / lobe.joules).min(1.0);
            largest_j = largest_j.max(share * lobe.joules);
            uncancelled_j = uncancelled_j.hypot(share * lobe.uncancelled_j);
        }
        largest_j.hypot(uncancelled_j).min(most_j)
    }
}

/// The positions of the peaks and troughs from which the values turn by more than the tolerance.
fn turns(watts: &[f64], tolerance_w: f64) -> Vec<usize> {
    let (mut turns, mut extreme, mut direction) = (vec![0], 0, 0.0);
    for (number, value) in watts.iter().enumerate() {
        let change_w = value - watts[extreme];
        if change_w * direction > 0.0 {
            extreme = number;
        } else if change_w.abs() > tolerance_w {
            turns.extend((extreme > 0).then_some(extreme));
            (extreme, direction) = (number, change_w.signum());
        }
    }
    turns.extend((extreme > 0).then_some(extreme));
    turns
}

/// A gradual passage from one level to another, in updates.
#[derive(Debug, Clone, Copy)]
struct Flank {
    middle: f64,
    length: f64,
    height_w: f64,
    /// The power halfway up.
    level_w: f64,
}

impl Flank {
    /// Whether the single readings go up and down around a flank of their `pooled` means. Otherwise
    /// the pooling has only drawn out what they show themselves.
    fn alternates(&self, all_w: &[f64], pooled: usize) -> bool {
        let [from, to] = [-1.0 - self.length / 2.0, 2.0 + self.length / 2.0]
            .map(|by| (((self.middle + by) * pooled as f64) as usize).min(all_w.len()));
        let way_w: f64 = all_w[from..to].windows(2).map(|pair| (pair[1] - pair[0]).abs()).sum();
        way_w > MIN_ALTERNATING_HEIGHTS * self.height_w
    }

    /// Whether the readings stay on their sides of it for `reach` updates, which no beat does. The
    /// low side may be cut short by an end of the recording.
    fn is_lone(&self, watts: &[f64], reach: f64) -> bool {
        let at = |by: f64| ((self.middle + by).round() as usize).min(watts.len());
        let sides = [&watts[at(-reach)..at(-self.length)], &watts[at(self.length)..at(reach)]];
        let stays_up = |side: &[f64]| {
            side.len() as f64 + 1.0 >= reach - self.length
                && side.iter().all(|&it| it > self.level_w)
        };
        let stays_down = |side: &[f64]| side.iter().all(|&it| it < self.level_w);
        (stays_up(sides[0]) && stays_down(sides[1])) || (stays_down(sides[0]) && stays_up(sides[1]))
    }
}

fn flanks(watts: &[f64], noise_w: f64, tolerance_w: f64) -> Vec<Flank> {
    let flank = |ends: &[usize]| {
        let rise_w = watts[ends[1]] - watts[ends[0]];
        let passed = |at: usize| ((watts[at] - watts[ends[0]]) / rise_w).clamp(FLANK[0], FLANK[1]);
        let (mut sum, mut squares, mut moment) = (0.0, 0.0, 0.0);
        for at in ends[0]..ends[1] {
            let moved = (passed(at + 1) - passed(at)).abs();
            if moved * rise_w.abs() >= MIN_MOVE_SHARE * noise_w {
                sum += moved;
                squares += moved * moved;
                moment += moved * (at as f64 + 0.5);
            }
        }
        // The number of equal moves that are as concentrated as these.
        let length = sum * sum / squares;
        (length > MAX_MOVES_OF_STEP).then_some(Flank {
            middle: moment / sum,
            length,
            height_w: rise_w.abs(),
            level_w: watts[ends[0]] + rise_w / 2.0,
        })
    };
    turns(watts, tolerance_w).windows(2).filter_map(flank).collect()
}

#[derive(Debug)]
pub struct Blindness {
    spacing_s: f64,
    seen_share: f64,
    views: [Lobes; VIEWS.len()],
}

impl Blindness {
    /// With no readings yet; `None` if it sees all the time. An unknown share may be a small one.
    fn new(spacing_s: f64, seen_share: Option<f64>) -> Option<Self> {
        let seen_share = seen_share.unwrap_or(LEAST_SEEN_SHARE);
        (seen_share < SEES_ALL_FROM).then(|| Self { spacing_s, seen_share, views: <_>::default() })
    }

    /// From a power for each update, which is NaN in a hole.
    pub fn of_updates(
        updates: &[(i64, f64)],
        spacing_s: f64,
        seen_share: Option<f64>,
    ) -> Option<Self> {
        let mut blindness = Self::new(spacing_s, seen_share)?;
        let runs = updates.split(|update| update.1.is_nan());
        runs.flat_map(|run| run.chunks(BATCH_UPDATES)).for_each(|batch| blindness.search(batch));
        Some(blindness)
    }

    /// Of a sensor with no certificate, whose window is known only if its maker states it.
    pub fn of_raw(series: Series<'_>, survey: &Survey) -> Result<Option<Self>> {
        let usual_s = series.kind().map_or(0.0, SensorKind::usual_update_s);
        let spacing_s = survey.update_s.map_or(usual_s, |it| it.min(usual_s)).max(survey.poll_s);
        let seen_share = series.about().window_s.map(|window_s| window_s / spacing_s);
        let may_be_blind = series.is_sensor() && !series.is_counter() && !series.is_rate();
        let Some(mut blindness) = Self::new(spacing_s, seen_share).filter(|_| may_be_blind) else {
            return Ok(None);
        };
        let mut batch = Vec::<(i64, f64)>::new();
        series.for_each(|time_ns, watts| {
            match batch.last() {
                _ if watts.is_nan() => {}
                Some(&(last_ns, last_w)) if watts == last_w => {
                    let is_due = seconds_between(last_ns, time_ns) > REPEAT_PERIODS * spacing_s;
                    batch.extend(is_due.then(|| (last_ns + to_ns(spacing_s), watts)));
                }
                _ => batch.push((time_ns, watts)),
            }
            if batch.len() == BATCH_UPDATES {
                blindness.search(&std::mem::take(&mut batch));
            }
        })?;
        blindness.search(&batch);
        Ok(Some(blindness))
    }

    fn search(&mut self, updates: &[(i64, f64)]) {
        let all_w = Vec::from_iter(updates.iter().map(|update| update.1));
        let noise_w = NOISE_SHARE * mean(&all_w).abs();
        for (view, (pooled, tolerance)) in VIEWS.into_iter().enumerate() {
            let watts = Vec::from_iter(all_w.chunks_exact(pooled).map(mean));
            let beat = |flank: Flank| {
                let middle_ns = updates[((flank.middle + 0.5) * pooled as f64) as usize].0;
                let length_s = flank.length * pooled as f64 * self.spacing_s / self.seen_share;
                let watts = (1.0 - self.seen_share) * flank.height_w;
                let joules = BEAT_AREA_SHARE * watts * length_s;
                Lobe {
                    from_ns: middle_ns.saturating_sub(to_ns(length_s)),
                    to_ns: middle_ns.saturating_add(to_ns(length_s)),
                    watts,
                    joules,
                    uncancelled_j: UNCANCELLED_SHARE * joules,
                }
            };
            let may_be_beat = |flank: &Flank| {
                (pooled == 1 || flank.alternates(&all_w, pooled))
                    && !flank.is_lone(&watts, LONE_BEATS * flank.length / self.seen_share)
            };
            let flanks = flanks(&watts, noise_w, tolerance * noise_w).into_iter();
            let mut lobes = Vec::from_iter(flanks.filter(may_be_beat).map(beat));
            if pooled == 1 {
                lobes.extend(uneven_rests(&lobes));
            }
            self.views[view].extend(lobes);
        }
    }

    /// The standard error that chance leaves, from the summed squares of the steps between readings.
    pub fn chance_stderr_j(&self, squared_steps_w2: f64) -> f64 {
        self.spacing_s * ((1.0 - self.seen_share) * squared_steps_w2.max(0.0) / 2.0).sqrt()
    }

    /// The limit of what a beat may hide in these intervals together.
    pub fn beat_limit_j(&self, intervals_ns: &[(i64, i64)]) -> f64 {
        self.views.iter().map(|lobes| lobes.limit_j(intervals_ns)).fold(0.0, f64::max)
    }
}

/// A load with jitter beats unevenly, and what one rest lasts longer than the next on the same side
/// is not cancelled. `beats` has a lobe around each flank, in order.
fn uneven_rests(beats: &[Lobe]) -> Vec<Lobe> {
    let middle_ns = |lobe: &Lobe| lobe.from_ns.midpoint(lobe.to_ns);
    let beat_s = |lobe: &Lobe| seconds_between(middle_ns(lobe), lobe.to_ns);
    let rest_s = |number: usize| {
        let (before, after) = (beats.get(number)?, beats.get(number + 1)?);
        Some(seconds_between(middle_ns(before), middle_ns(after)))
            .filter(|&rest_s| rest_s <= MAX_REST_BEATS * (beat_s(before) + beat_s(after)))
    };
    let uneven = |number: usize| {
        let own_s = rest_s(number)?;
        let others_s = [number.checked_sub(2).and_then(rest_s), rest_s(number + 2)];
        let apart_s = Vec::from_iter(others_s.iter().flatten().map(|it| (it - own_s).abs()));
        let watts = beats[number].watts.min(beats[number + 1].watts);
        let joules = watts * mean(&apart_s);
        (joules > 0.0).then(|| Lobe {
            from_ns: middle_ns(&beats[number]),
            to_ns: middle_ns(&beats[number + 1]),
            watts,
            joules,
            uncancelled_j: joules,
        })
    };
    (0..beats.len()).filter_map(uneven).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::planted::assert_near;

    #[test]
    fn a_ramp_is_a_flank_of_its_own_length_and_a_step_is_none() {
        let ramp_w = (0..60).map(|n| 60.0 + 10.0 * f64::from(n - 20).clamp(0.0, 10.0));
        let watts = Vec::from_iter(ramp_w.chain([100.0]).chain([60.0; 20]));
        let [flank] = flanks(&watts, 2.0, 2.0)[..] else { panic!("there is one flank") };
        assert_near(flank.middle, 25.0, 1e-9);
        assert_near(flank.length, 8.0, 1e-9);
        assert_near(flank.height_w, 100.0, 1e-9);
    }

    #[test]
    fn a_ramp_is_a_beat_only_if_the_readings_turn_back() {
        let limit_j = |top: i64| {
            let watts = |n: i64| 60.0 + 25.0 * (n - 20).min(30 + top - n).clamp(0, 5) as f64;
            let updates = Vec::from_iter((0..200).map(|n| (n * 100_000_000, watts(n))));
            let blindness = Blindness::of_updates(&updates, 0.1, Some(0.25)).unwrap();
            blindness.beat_limit_j(&[(to_ns(2.0), to_ns(3.0))])
        };
        assert!(limit_j(5) > 20.0 && limit_j(100) == 0.0, "{} {}", limit_j(5), limit_j(100));
    }

    #[test]
    fn a_long_recording_keeps_few_lobes_and_no_smaller_limit() {
        let update = |n: i64| (n * 100_000_000, 100.0 + 20.0 * (n % 12 - 6).abs() as f64);
        let limit_j = |count: i64| {
            let updates = Vec::from_iter((0..count).map(update));
            let blindness = Blindness::of_updates(&updates, 0.1, Some(0.25)).unwrap();
            assert!(blindness.views.iter().all(|lobes| lobes.list.len() <= MAX_LOBES));
            blindness.beat_limit_j(&[(to_ns(50.0), to_ns(60.0))])
        };
        assert!(limit_j(150_000) >= limit_j(1000) && limit_j(1000) > 30.0);
    }
}
