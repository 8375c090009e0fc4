//! The card's true load as steps in time, and what the supply makes of it.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::supply::{Charge, Supply};
use crate::signal::{HostClock, to_ns};

/// What goes on in the machine, beside the card's power.
#[derive(Debug, Clone, Copy, Default)]
pub struct Inside {
    /// The share of the host's CPUs that work.
    pub cpu_share: f64,
    pub activity: super::activity::Activity,
    /// The card's clock as a share of its full one; zero while it sleeps.
    pub speed: f64,
    pub leakage_w: f64,
}

/// An interval of constant load.
#[derive(Debug, Clone, Copy, Default)]
pub struct Interval {
    pub start_s: f64,
    pub end_s: f64,
    pub load_w: f64,
    /// The supply's state as it began.
    pub charge: Charge,
    /// The load's energy up to its start.
    pub energy_before_j: f64,
    pub inside: Inside,
    /// The integral of the CPUs' share up to its start.
    pub cpu_before_s: f64,
}

impl Interval {
    /// A load that follows a steady one.
    pub fn after(before_w: f64, load_w: f64) -> Self {
        Self { load_w, charge: [before_w.into(); 2], ..Self::default() }
    }

    pub fn supplied_w(&self, time_s: f64, supply: &Supply) -> f64 {
        supply.supplied_w(self.charge, self.load_w, time_s - self.start_s)
    }

    pub fn cpu_until_s(&self, time_s: f64) -> f64 {
        self.cpu_before_s + self.inside.cpu_share * (time_s - self.start_s)
    }

    pub fn energy_until_j(&self, time_s: f64) -> f64 {
        self.energy_before_j + self.load_w * (time_s - self.start_s)
    }
}

#[derive(Debug)]
pub struct Timeline {
    pub supply: Supply,
    /// Never empty.
    intervals: Mutex<Vec<Interval>>,
    grown: Condvar,
}

fn last(intervals: &[Interval]) -> Interval {
    intervals[intervals.len() - 1]
}

impl Timeline {
    pub fn new(idle_w: f64, supply: Supply) -> Self {
        let first = Interval::after(idle_w, idle_w);
        Self { supply, intervals: Mutex::new(vec![first]), grown: Condvar::new() }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Interval>> {
        self.intervals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds loads, each with what causes it and its duration.
    pub fn extend(&self, loads: impl IntoIterator<Item = (f64, Inside, f64)>) {
        let mut intervals = self.lock();
        for (load_w, inside, duration_s) in loads {
            let before = last(&intervals);
            let start_s = before.end_s;
            intervals.push(Interval {
                start_s,
                end_s: start_s + duration_s,
                load_w,
                charge: self.supply.charge(before.charge, before.load_w, start_s - before.start_s),
                energy_before_j: before.energy_until_j(start_s),
                inside,
                cpu_before_s: before.cpu_until_s(start_s),
            });
        }
        self.grown.notify_all();
    }

    pub fn end_s(&self) -> f64 {
        last(&self.lock()).end_s
    }

    /// The end, after a short wait if it is not yet past `wanted_s`.
    pub fn wait_for(&self, wanted_s: f64) -> f64 {
        let waited = self.grown.wait_timeout_while(self.lock(), Duration::from_millis(5), |s| {
            last(s).end_s < wanted_s
        });
        last(&waited.unwrap_or_else(PoisonError::into_inner).0).end_s
    }

    pub fn interval_at(&self, time_s: f64) -> Interval {
        let intervals = self.lock();
        intervals
            [intervals.partition_point(|interval| interval.start_s <= time_s).saturating_sub(1)]
    }

    #[cfg(test)]
    pub fn rises_from_idle_to(&self, load_w: f64) -> Vec<f64> {
        let intervals = self.lock();
        let rises = intervals
            .windows(2)
            .filter(|pair| pair[0].load_w == intervals[0].load_w && pair[1].load_w == load_w);
        rises.map(|pair| pair[1].start_s).collect()
    }
}

impl HostClock for Timeline {
    fn now_ns(&self) -> i64 {
        to_ns(self.end_s())
    }
}
