//! How the supply and the instrument's filter together follow a change of the load.

use std::f64::consts::{PI, TAU};

use nalgebra::Complex;

type Phasor = Complex<f64>;

/// After this many time constants nothing of a step is left in an `f64`.
const GONE_CONSTANTS: f64 = 40.0;

/// What each of a supply's modes has settled to so far.
pub type Charge = [Phasor; 2];

/// Its response to a rising step is `1 − Σ Re(share × exp(−pole × t))`, which conserves energy.
#[derive(Debug, Clone, Copy)]
pub struct Supply {
    /// Shares and poles.
    modes: [(Phasor, Phasor); 2],
}

impl Supply {
    pub fn lag(lag_s: f64) -> Self {
        Self::with_tail(lag_s, 0.0, lag_s)
    }

    pub fn with_tail(lag_s: f64, share: f64, tail_s: f64) -> Self {
        let mode = |share: f64, constant_s: f64| (share.into(), constant_s.recip().into());
        Self { modes: [mode(1.0 - share, lag_s), mode(share, tail_s)] }
    }

    pub fn ringing(frequency_hz: f64, damping: f64) -> Self {
        Self::of_pole_pairs(&[Phasor::from_polar(TAU * frequency_hz, damping.acos())])
    }

    /// Of four poles.
    pub fn butterworth(frequency_hz: f64) -> Self {
        Self::of_pole_pairs(
            &[1.0, 3.0].map(|it| Phasor::from_polar(TAU * frequency_hz, it * PI / 8.0)),
        )
    }

    /// The shares are the partial fractions of these poles and their conjugates.
    fn of_pole_pairs(poles: &[Phasor]) -> Self {
        let mode = |number: usize| {
            let Some(&pole) = poles.get(number) else { return (Phasor::ZERO, poles[0]) };
            let others = poles.iter().flat_map(|it| [*it, it.conj()]).filter(|&it| it != pole);
            (others.map(|other| other / (other - pole)).product::<Phasor>() * 2.0, pole)
        };
        Self { modes: [mode(0), mode(1)] }
    }

    /// After `after_s` at a steady load.
    pub fn charge(&self, start: Charge, load_w: f64, after_s: f64) -> Charge {
        std::array::from_fn(|number| {
            let (share, pole) = self.modes[number];
            let left = match -pole * after_s {
                exponent if share == Phasor::ZERO || exponent.re < -GONE_CONSTANTS => Phasor::ZERO,
                exponent if exponent.im == 0.0 => exponent.re.exp().into(),
                exponent => exponent.exp(),
            };
            (start[number] - load_w) * left + load_w
        })
    }

    pub fn supplied_w(&self, start: Charge, load_w: f64, after_s: f64) -> f64 {
        let charges = self.modes.iter().zip(self.charge(start, load_w, after_s));
        load_w + charges.map(|(mode, charge)| (mode.0 * (charge - load_w)).re).sum::<f64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_starts_from_rest_and_overshoots_as_the_textbook_says() {
        for (supply, overshoot) in [
            (Supply::with_tail(30e-6, 0.1, 1e-3), 0.0),
            (Supply::ringing(5e3, 0.25), 0.4443),
            (Supply::butterworth(5e3), 0.1083),
        ] {
            let at =
                |micros: i32| supply.supplied_w([Phasor::ZERO; 2], 1.0, f64::from(micros) * 1e-6);
            let peak = (0..20_000).map(at).fold(0.0, f64::max);
            assert!(at(0).abs() < 1e-12 && (peak - 1.0 - overshoot).abs() < 1e-3, "{peak}");
        }
    }
}
