//! What a virtual probe or meter reads: one of the card's rails, the main board's, or the wall.

use rand::RngExt;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

use super::timeline::Interval;
use super::{Card, Rig};
use crate::signal::{Error, Linear, Result, WALL};

/// The main board's 12 V supply, which is not the card's but lowers the slot's voltage.
const BOARD_RAIL: &str = "board12";
const BOARD_V: f64 = 12.3;

/// Current noise is this share of the rail's current at the marker's high level.
const CURRENT_NOISE: f64 = 0.008;

/// What the rest of the machine takes from the supply, at rest and with its CPU at work.
const HOST_W: [f64; 2] = [55.0, 80.0];
const MAINS_V: f64 = 230.0;
const POWER_FACTOR: f64 = 0.9;

/// Of that, what the CPU's package takes at rest.
const PACKAGE_W: f64 = 12.0;

/// At the wall. The virtual supply is 84% efficient at 100 W, and 88% at 300 W.
pub fn machine_w(card_w: f64, cpu_share: f64) -> f64 {
    let output_w = card_w + HOST_W[0] + cpu_share * (HOST_W[1] - HOST_W[0]);
    output_w + 12.0 + 0.06 * output_w + 1e-4 * output_w * output_w
}

/// The package's energy up to a time in this interval.
pub(super) fn cpu_j(interval: Interval, time_s: f64) -> f64 {
    PACKAGE_W * time_s + (HOST_W[1] - HOST_W[0]) * interval.cpu_until_s(time_s)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Place {
    Rail(usize),
    Board,
    Wall,
}

/// The machine at one moment.
pub(super) struct State {
    /// Amperes and volts.
    rails: [(f64, f64); 3],
    board_a: f64,
    wall_w: f64,
}

impl State {
    pub fn new(card: &Card, card_w: f64, board_a: f64, cpu_share: f64) -> Self {
        let rails = card.rails.each_ref().map(|rail| card.operating_point(rail, card_w, board_a));
        Self { rails, board_a, wall_w: machine_w(card_w, cpu_share) }
    }

    fn value(&self, place: Place, unit: u8) -> f64 {
        let (amperes, volts) = match place {
            Place::Rail(rail) => self.rails[rail],
            Place::Board => (self.board_a, BOARD_V),
            Place::Wall => (self.wall_w / (MAINS_V * POWER_FACTOR), MAINS_V),
        };
        match unit {
            b'A' => amperes,
            b'V' => volts,
            _ => amperes * volts * if place == Place::Wall { POWER_FACTOR } else { 1.0 },
        }
    }
}

/// A probe between a rail and a converter.
#[derive(Debug, Clone)]
pub struct Wire {
    pub converter: usize,
    place: Place,
    /// The letter of `A`, `V` or `W`.
    unit: u8,
    noise: f64,
    /// What the probe really does, its errors included.
    pub to_volts: Linear,
    /// What a calibration applies in place of the rail.
    pub applied: Option<f64>,
}

impl Wire {
    pub fn new(rig: &Rig, converter: usize, rail: &str, unit: &str) -> Result<Self> {
        let (card, unit) = (rig.card, unit.as_bytes()[0]);
        let place = match card.rails.iter().position(|other| other.name == rail) {
            Some(position) => Place::Rail(position),
            None if rail == BOARD_RAIL => Place::Board,
            None if rail == WALL => Place::Wall,
            None => {
                let names = card.rails.each_ref().map(|rail| rail.name).join(", ");
                return Err(Error::input(
                    format!("the virtual card has no rail `{rail}`"),
                    format!(
                        "its rails are {names}; {BOARD_RAIL} feeds the main board, and {WALL} the \
                         machine"
                    ),
                ));
            }
        };
        let noise = match (place, unit) {
            (Place::Rail(rail), b'V') => card.rails[rail].voltage_noise_v,
            (Place::Board, _) => 0.02,
            _ => CURRENT_NOISE * State::new(card, card.marker_high_w, 0.0, 0.0).value(place, unit),
        };
        Ok(Self { converter, place, unit, noise, to_volts: Linear::IDENTITY, applied: None })
    }

    pub(super) fn volts(&self, state: &State, rng: &mut Pcg64Mcg) -> f64 {
        let value = self.applied.unwrap_or_else(|| state.value(self.place, self.unit));
        self.to_volts.apply(value + self.noise * rng.sample::<f64, _>(StandardNormal))
    }
}
