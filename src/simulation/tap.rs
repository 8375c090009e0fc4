//! One instrument's view of the rig: the volts that its probes put on its converters.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use rand::RngExt;

use super::faults::Stepped;
use super::timeline::Interval;
use super::wire::{State, Wire};
use super::{Rig, random};
use crate::instrument::emulation::{CONVERTERS, Signals};
use crate::signal::{HostClock, seconds_between, to_ns};

/// The main board's current changes this often.
const BOARD_STEP_S: f64 = 0.07;
const STEADY_BOARD_A: f64 = 4.0;

/// With no plan to follow, the card idles or works at a new level this often.
const FREE_STEP_S: f64 = 0.05;

const MAX_CLOCK_ERROR: f64 = 50e-6;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pace {
    /// The agent's schedule is the load, and time passes as fast as it can be computed.
    Scheduled,
    /// The same load, at the pace of the wall clock.
    Watched,
    /// A seeded, varying load, at the pace of the wall clock.
    FreeRunning,
    /// This load, as fast as it can be computed.
    Steady(Steady),
}

/// A load that a user holds steady while an instrument is read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Steady {
    /// `None` with the card taken out.
    pub card_w: Option<f64>,
    pub host_is_busy: bool,
}

/// An instrument's host clock: the true time of its latest sample.
#[derive(Debug, Default)]
pub(super) struct Position(AtomicI64);

impl Position {
    pub fn true_s(&self) -> f64 {
        seconds_between(0, self.now_ns())
    }

    pub fn reach(&self, true_s: f64) {
        self.0.store(to_ns(true_s), Ordering::Relaxed);
    }
}

impl HostClock for Position {
    fn now_ns(&self) -> i64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// True seconds in a second of this instrument's clock.
pub(super) fn seconds_per_second(rig: &Rig, instrument: &str) -> f64 {
    1.0 + rig.draw(&format!("{instrument} clock"), MAX_CLOCK_ERROR)
}

pub struct Tap {
    rig: Rig,
    wires: Vec<Wire>,
    pace: Pace,
    noise_key: u64,
    rate: f64,
    position: Arc<Position>,
    /// When it was first started, with the true time then.
    first_started: Option<(Instant, f64)>,
    /// The true time of its latest start.
    zero_s: f64,
    load: Interval,
    /// The main board's current, and the step of time that it holds for.
    board: (u64, f64),
}

impl Tap {
    /// Each `occasion` has other noise.
    pub fn new(rig: &Rig, instrument: &str, occasion: &str, wires: Vec<Wire>, pace: Pace) -> Self {
        Self {
            wires,
            pace,
            noise_key: random::key(rig.seed, &format!("{instrument} noise{occasion}")),
            rate: seconds_per_second(rig, instrument),
            position: Arc::default(),
            first_started: None,
            zero_s: 0.0,
            load: Interval::default(),
            board: (u64::MAX, 0.0),
            rig: rig.clone(),
        }
    }

    /// The host clock for this instrument's driver.
    pub fn host_clock(&self) -> Arc<dyn HostClock> {
        Arc::new(Stepped(self.position(), self.rig.faults.clone()))
    }

    pub(super) fn position(&self) -> Arc<Position> {
        self.position.clone()
    }

    fn free_load(&self, true_s: f64) -> Interval {
        let card = self.rig.card;
        let level_w = |step: u64| {
            let mut rng = random::keyed(self.rig.seed, "free load", step);
            if rng.random_bool(0.3) {
                card.idle_w
            } else {
                rng.random_range(card.base_w..card.marker_high_w)
            }
        };
        let step = (true_s / FREE_STEP_S) as u64;
        let start_s = step as f64 * FREE_STEP_S;
        Interval {
            start_s,
            end_s: start_s + FREE_STEP_S,
            ..Interval::after(level_w(step.saturating_sub(1)), level_w(step))
        }
    }

    fn wall_s(&self) -> f64 {
        self.first_started.map_or(0.0, |(started, true_s)| true_s + started.elapsed().as_secs_f64())
    }

    /// Samples leave in bursts, as they do over USB.
    fn wait_for_wall(&self, wanted_s: f64) -> f64 {
        if self.wall_s() < wanted_s + 0.001 {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.wall_s()
    }
}

impl Signals for Tap {
    fn start(&mut self) {
        self.zero_s = match (self.pace, self.first_started) {
            (Pace::FreeRunning, _) => self.wall_s(),
            (_, None) => self.rig.timeline.end_s(),
            (_, Some(_)) => self.position.true_s(),
        };
        self.first_started.get_or_insert((Instant::now(), self.zero_s));
        self.position.reach(self.zero_s);
    }

    fn known_until_s(&mut self, wanted_s: f64) -> f64 {
        let wanted_s = self.zero_s + wanted_s * self.rate;
        let known_s = match self.pace {
            Pace::Scheduled => self.rig.timeline.wait_for(wanted_s),
            Pace::Watched => self.rig.timeline.wait_for(wanted_s).min(self.wait_for_wall(wanted_s)),
            Pace::FreeRunning => self.wait_for_wall(wanted_s),
            Pace::Steady(_) => f64::INFINITY,
        };
        if known_s < wanted_s {
            self.position.reach(known_s);
        }
        (known_s - self.zero_s) / self.rate
    }

    fn volts(&mut self, sample: u64, time_s: f64) -> [f64; CONVERTERS] {
        let true_s = self.zero_s + time_s * self.rate;
        self.position.reach(true_s);
        if true_s >= self.load.end_s {
            self.load = match self.pace {
                Pace::Scheduled | Pace::Watched => self.rig.timeline.interval_at(true_s),
                Pace::FreeRunning => self.free_load(true_s),
                Pace::Steady(Steady { card_w, .. }) => {
                    let load_w = card_w.unwrap_or(0.0);
                    Interval { end_s: f64::INFINITY, ..Interval::after(load_w, load_w) }
                }
            };
        }
        let step = (true_s / BOARD_STEP_S) as u64;
        if step != self.board.0 {
            self.board =
                (step, random::keyed(self.rig.seed, "board", step).random_range(2.0..11.0));
        }
        let card_w = self.load.supplied_w(true_s, &self.rig.timeline.supply)
            + self.rig.quirks.zero_w(true_s);
        let state = match self.pace {
            Pace::Steady(steady) => {
                State::new(self.rig.card, card_w, STEADY_BOARD_A, steady.host_is_busy.into())
            }
            _ => State::new(self.rig.card, card_w, self.board.1, self.load.inside.cpu_share),
        };
        let (mut rng, mut volts) = (random::at(self.noise_key, sample), [0.0; CONVERTERS]);
        for wire in &self.wires {
            volts[wire.converter] = wire.volts(&state, &mut rng);
        }
        volts
    }

    fn keeps_wall_time(&self) -> bool {
        self.pace == Pace::FreeRunning
    }
}
