//! A linear response as a sum of decaying modes, and what it makes of a run's busy periods.
//!
//! Any supply, probe or filter is such a sum: a lag is one real mode, and ringing a complex one.
//! Times are on the target's clock, and watts are above idle.

use nalgebra::Complex;

type Phasor = Complex<f64>;

/// A period's power is solved for only while the modes leave this share of its energy in its window.
const MIN_SHARE_IN_WINDOW: f64 = 0.2;

/// A time in which the card works, as one rectangle or as a marker's chips.
#[derive(Debug, Clone)]
pub struct Period<'a> {
    pub start_s: f64,
    pub end_s: f64,
    /// A marker's pattern; empty for other work.
    pub chips: &'a [u8],
    /// It reaches into the pauses on both sides.
    pub window_s: [f64; 2],
    /// The energy in the window, idle included and the first-order lag undone. NaN if not recorded.
    pub window_j: f64,
    /// Its mean power.
    pub watts: f64,
}

/// One term of the response to a falling edge: `gain × exp(−pole × t)`, of which the real part shows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Mode {
    pub gain: Phasor,
    pub decay_s: f64,
    /// The radians by which it turns in `decay_s`; zero for a lag.
    pub turn: f64,
}

impl Mode {
    pub fn new(decay_s: f64, turn: f64) -> Self {
        Self { gain: Phasor::ZERO, decay_s, turn }
    }

    pub fn rings(&self) -> bool {
        self.turn != 0.0
    }

    fn pole(&self) -> Phasor {
        Phasor::new(1.0, self.turn) / self.decay_s
    }

    pub fn left(&self, after_s: f64) -> Phasor {
        (-self.pole() * after_s).exp()
    }

    /// The mean of [`left`](Self::left) over a bin, or its value where the bin has no width.
    pub fn mean_left(&self, from_s: f64, width_s: f64) -> Phasor {
        if width_s > 0.0 {
            self.left(from_s) * (1.0 - self.left(width_s)) / (self.pole() * width_s)
        } else {
            self.left(from_s)
        }
    }

    /// Its state at the end of a period of one watt, from rest.
    fn charge(&self, period: &Period<'_>, contrast: f64) -> Phasor {
        let length_s = period.end_s - period.start_s;
        let steady = 1.0 - self.left(length_s);
        let highs = period.chips.iter().filter(|&&chip| chip == b'1').count();
        if highs == 0 {
            return steady;
        }
        let count = period.chips.len() as f64;
        let left = self.left(length_s / count);
        let pulsed = period.chips.iter().fold(Phasor::ZERO, |state, &chip| {
            state * left + (1.0 - left) * f64::from(u8::from(chip == b'1'))
        });
        steady + (pulsed * count / highs as f64 - steady) * contrast
    }

    /// Its state at the end of each period. `before_w` is the load that it had settled to.
    pub fn states(&self, periods: &[Period<'_>], contrast: f64, before_w: f64) -> Vec<Phasor> {
        let start = (Phasor::from(before_w), periods[0].start_s);
        let next = |(state, at_s): &mut (Phasor, f64), period: &Period<'_>| {
            *state = *state * self.left(period.end_s - *at_s)
                + self.charge(period, contrast) * period.watts;
            *at_s = period.end_s;
            Some(*state)
        };
        periods.iter().scan(start, next).collect()
    }

    /// The joules that a state of one watt has yet to deliver, beyond what a first-order lag
    /// accounts for. Straight lines between samples scale a mode, by the last factor.
    fn owed_s(&self, sampling: Sampling) -> Phasor {
        let half_step = self.pole() * sampling.step_s / 2.0;
        self.gain * (self.pole().inv() - sampling.lag_s) * (half_step.sinh() / half_step).powi(2)
    }
}

/// How the trace is integrated.
#[derive(Debug, Clone, Copy)]
pub struct Sampling {
    pub step_s: f64,
    /// The first-order lag that its integrals already undo.
    pub lag_s: f64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Shape {
    pub modes: Vec<Mode>,
    /// How far a marker's low chips fall: 1 is to idle, and 0 is not at all.
    pub contrast: f64,
}

/// The energy that is on its way through a response, at any time of a run.
#[derive(Debug)]
pub struct Backlog {
    modes: Vec<(Mode, Phasor)>,
    /// For each period: its start, its end and its power.
    periods: Vec<[f64; 3]>,
    /// For each period, every mode's state at its end.
    states: Vec<Phasor>,
}

impl Backlog {
    /// Solves for each period's power in turn, since its window lacks what is still on its way and
    /// holds what the periods before left. One that was not recorded keeps the power that it has.
    pub fn new(
        shape: &Shape,
        sampling: Sampling,
        periods: &[Period<'_>],
        idle_w: f64,
        before_w: f64,
    ) -> Self {
        let modes = Vec::from_iter(shape.modes.iter().map(|it| (*it, it.owed_s(sampling))));
        let mut now = vec![Phasor::from(before_w); modes.len()];
        let mut at_s = periods.first().map_or(0.0, |first| first.window_s[0]);
        let (mut solved, mut states, mut charges) = (Vec::new(), Vec::new(), Vec::new());
        for period in periods {
            let Period { start_s, end_s, window_s: [from_s, to_s], .. } = *period;
            let mut known_j = period.window_j - idle_w * (to_s - from_s);
            let mut own_s = end_s - start_s;
            charges.clear();
            for ((mode, owed_s), state) in modes.iter().zip(&now) {
                let charge = mode.charge(period, shape.contrast);
                known_j +=
                    (owed_s * state * (mode.left(to_s - at_s) - mode.left(from_s - at_s))).re;
                own_s -= (owed_s * charge * mode.left(to_s - end_s)).re;
                charges.push(charge);
            }
            let is_solvable =
                known_j.is_finite() && own_s > MIN_SHARE_IN_WINDOW * (end_s - start_s);
            let watts = if is_solvable { known_j / own_s } else { period.watts };
            for (((mode, _), state), charge) in modes.iter().zip(&mut now).zip(&charges) {
                *state = *state * mode.left(end_s - at_s) + charge * watts;
            }
            at_s = end_s;
            solved.push([start_s, end_s, watts]);
            states.extend(&now);
        }
        Self { modes, periods: solved, states }
    }

    pub fn watts(&self) -> impl Iterator<Item = f64> {
        self.periods.iter().map(|period| period[2])
    }

    pub fn at_j(&self, time_s: f64) -> f64 {
        let ended = self.periods.partition_point(|period| period[1] <= time_s);
        let running = self.periods.get(ended).filter(|period| period[0] < time_s);
        let of_mode = |(number, (mode, owed_s)): (usize, &(Mode, Phasor))| {
            let earlier = ended.checked_sub(1).map_or(Phasor::ZERO, |last| {
                self.states[last * self.modes.len() + number]
                    * mode.left(time_s - self.periods[last][1])
            });
            let own = running.map_or(Phasor::ZERO, |&[start_s, _, watts]| {
                (1.0 - mode.left(time_s - start_s)) * watts
            });
            (owed_s * (earlier + own)).re
        };
        self.modes.iter().enumerate().map(of_mode).sum()
    }

    /// What the integral between two times lacks.
    pub fn growth_j(&self, [from_s, to_s]: [f64; 2]) -> f64 {
        self.at_j(to_s) - self.at_j(from_s)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::planted::assert_near;

    #[test]
    fn a_period_gets_back_what_a_slow_mode_delivers_after_its_window() {
        let slow = Mode { gain: 0.2.into(), ..Mode::new(4.0, 0.0) };
        // 100 W for 2 s, of which the mode still holds this much 1 s later.
        let owed_j = 0.2 * 4.0 * 100.0 * (1.0 - (-0.5_f64).exp()) * (-0.25_f64).exp();
        let period = Period {
            start_s: 0.0,
            end_s: 2.0,
            chips: &[],
            window_s: [-1.0, 3.0],
            window_j: 4.0 * 50.0 + 200.0 - owed_j,
            watts: 0.0,
        };
        let shape = Shape { modes: vec![slow], contrast: 1.0 };
        let backlog =
            Backlog::new(&shape, Sampling { step_s: 1e-4, lag_s: 0.0 }, &[period], 50.0, 0.0);
        assert_near(backlog.watts().sum(), 100.0, 1e-6);
        assert_near(backlog.growth_j([-1.0, 3.0]), owed_j, 1e-6);
        assert_near(backlog.at_j(2.0 - 1e-9), backlog.at_j(2.0), 1e-6);
    }
}
