//! A sensor's updates on the events' clock, with the times at which they may have been made.

use crate::analysis::stats::{Plane, quantile};

/// Polls blur the updates' times, which a steady period restores. It is fitted over so many updates
/// on each side, since the sensor's own clock may wander.
const STEADY_REACHES: [usize; 2] = [32, 1024];

/// The work does not grow with the reach: a line is fitted anew at each such share of it.
const LINE_SHARE: usize = 8;

/// A few readings at either extreme may be glitches.
const EXTREME_QUANTILE: f64 = 0.005;

#[derive(Debug, Clone, Copy)]
pub struct Reading {
    /// For a counter, the end of its rise.
    pub time_s: f64,
    pub watts: f64,
    /// A counter's span over the usual one; 1 for a power.
    pub width: f64,
}

/// A figure of a certificate, and its standard uncertainty.
pub type Certified = Option<(f64, f64)>;

#[derive(Debug, Clone, Default)]
pub struct Readings {
    /// The same readings under each guess at their times. The first is the safest.
    pub timings: Vec<Vec<Reading>>,
    pub spacing_s: f64,
    /// The step of the values.
    pub quantum_w: f64,
    pub age_s: Certified,
    pub window_s: Certified,
    pub lag_s: Certified,
}

/// Each time on the line through its neighbours, and at most `poll_s` from where it was seen.
fn steadied_s(times_s: &[f64], period_s: f64, poll_s: f64, reach: usize) -> Vec<f64> {
    let mut count = 0.0;
    let counts = Vec::from_iter((0..times_s.len()).map(|number| {
        count += ((times_s[number] - times_s[number.saturating_sub(1)]) / period_s).round();
        count
    }));
    let (size, mut steadied_s) = (reach / LINE_SHARE, Vec::new());
    for first in (0..times_s.len()).step_by(size) {
        let near = first.saturating_sub(reach)..times_s.len().min(first + size + reach);
        let line = Plane::fit(
            near.map(|it| ([counts[it] - counts[first]], times_s[it] - times_s[first], 1.0)),
        );
        steadied_s.extend((first..times_s.len().min(first + size)).map(|it| {
            let time_s = times_s[first] + line.at([counts[it] - counts[first]]);
            time_s.max(times_s[it] - poll_s).min(times_s[it] + poll_s)
        }));
    }
    steadied_s
}

impl Readings {
    /// Adds readings that follow the others after a hole. `period_s` is the sensor's if it has a
    /// steady one, and each of a counter's readings begins where the last ended.
    pub fn extend(
        &mut self,
        run: &[Reading],
        period_s: Option<f64>,
        poll_s: f64,
        is_counter: bool,
    ) {
        let Some(first) = run.first() else { return };
        let start_s = is_counter.then_some(first.time_s - first.width * self.spacing_s);
        let seen_s = Vec::from_iter(start_s.into_iter().chain(run.iter().map(|it| it.time_s)));
        let steadied = period_s.iter().flat_map(|&period_s| {
            STEADY_REACHES.map(|reach| steadied_s(&seen_s, period_s, poll_s, reach))
        });
        let all_s = Vec::from_iter(steadied.chain([seen_s.clone()]));
        self.timings.resize(all_s.len(), Vec::new());
        for (timing, times_s) in self.timings.iter_mut().zip(all_s) {
            timing.extend(run.iter().enumerate().map(|(number, &reading)| {
                if !is_counter {
                    return Reading { time_s: times_s[number], ..reading };
                }
                let width = (times_s[number + 1] - times_s[number]) / self.spacing_s;
                let watts = reading.watts * reading.width / width;
                let steadied = Reading { time_s: times_s[number + 1], watts, width };
                if width > 0.0 { steadied } else { reading }
            }));
        }
    }

    pub fn count(&self) -> usize {
        self.timings.first().map_or(0, Vec::len)
    }

    /// `keeps` takes a reading's position, and its time.
    pub fn retain(&mut self, keeps: impl Fn(usize, f64) -> bool) {
        let first = self.timings.iter().take(1).flatten().enumerate();
        let kept = Vec::from_iter(first.map(|(number, it)| keeps(number, it.time_s)));
        for timing in &mut self.timings {
            let mut kept = kept.iter();
            timing.retain(|_| kept.next() == Some(&true));
        }
    }

    /// The lowest and the highest.
    pub fn range_w(&self) -> [f64; 2] {
        let watts = || self.timings[0].iter().map(|reading| reading.watts);
        [EXTREME_QUANTILE, 1.0 - EXTREME_QUANTILE].map(|share| quantile(watts(), share))
    }
}
