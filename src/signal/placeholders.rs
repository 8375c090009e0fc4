//! Finds the numbers that a logger or a meter gave in place of a reading.
//!
//! A clamp's noise may be −1 A, and a card may draw 65,535 mW. So a usual placeholder counts as one
//! only where the readings around it come nowhere near it.

use super::Channel;

/// Error codes, and the ends of integer types, which some loggers divide down to their unit.
const NEGATIVE: [f64; 16] = [
    -1.0,
    -2.0,
    -99.0,
    -99.9,
    -127.0,
    -128.0,
    -999.0,
    -999.9,
    -1_000.0,
    -3_276.8,
    -9_999.0,
    -32_767.0,
    -32_768.0,
    -99_999.0,
    -999_999.0,
    -2_147_483_648.0,
];
/// In rising order.
const POSITIVE: [f64; 18] = [
    655.35,
    3_276.7,
    6_553.5,
    9_999.0,
    9_999.9,
    32_767.0,
    65_534.0,
    65_535.0,
    99_999.0,
    999_999.0,
    2_147_483.647,
    4_294_967.0,
    4_294_967.295,
    16_777_215.0,
    2_147_483_647.0,
    4_294_967_295.0,
    9_223_372_036_854_775_807.0,
    18_446_744_073_709_551_615.0,
];
/// A number with no unit may be an index or a set of bits.
const MEASURED_UNITS: [&str; 7] = ["W", "V", "A", "J", "Hz", "C", "%"];
/// Hioki's meters write 999.99E+9 and the like. No watts, volts or amperes are so many.
const IMPOSSIBLE: f64 = 1e9;
/// The readings on each side that a value is held against.
const NEIGHBOURS: usize = 64;

/// A card overshoots its limit for moments, but not by this factor.
const FAR_ABOVE_LIMIT: f64 = 2.0;
const LIMIT_WORDS: [&str; 8] = ["limit", "cap", "tdp", "pl1", "pl2", "pl4", "psyspl1", "psyspl2"];
/// These words of a channel's name do not say which device it is of.
const GENERAL_WORDS: [&str; 14] = [
    "power",
    "pwr",
    "draw",
    "usage",
    "watts",
    "w",
    "average",
    "avg",
    "instant",
    "current",
    "enforced",
    "default",
    "max",
    "management",
];

/// Compared as `f32`, which a Parquet or TDMS file may have rounded them to.
#[inline]
fn is_usual(written: f64) -> bool {
    let is_among = |codes: &[f64]| codes.iter().any(|&code| code as f32 == written as f32);
    (written <= NEGATIVE[0] && is_among(&NEGATIVE))
        || (written > POSITIVE[0] - 1.0 && is_among(&POSITIVE))
}

/// Whether the signal may truly have this value, between these readings.
fn is_reached(value: f64, before: &[f64], after: &[f64]) -> bool {
    let around = || before.iter().chain(after);
    if around().any(|reading| reading / value >= 0.5) {
        return true;
    }
    // A meter that counts whole units has no reading between −1 and 0.
    let mut adjacent = before.last().into_iter().chain(after.first());
    (-2.0..0.0).contains(&value)
        && adjacent.any(|&reading| reading <= 3.0)
        && around().any(|&reading| reading <= 1.0)
        && around().all(|reading| reading.fract() == 0.0)
}

/// Of one column.
#[derive(Debug, Clone, Default)]
pub struct Placeholders {
    /// The last readings of the rows before.
    recent: Vec<f64>,
}

impl Placeholders {
    /// Makes the next values missing where they are placeholders, and gives `note` each reason.
    /// They are as the file writes them, and `factor_to_si` leads to `unit`.
    pub fn remove(
        &mut self,
        written: &mut [f64],
        unit: &str,
        factor_to_si: f64,
        mut note: impl FnMut(&str),
    ) {
        if !MEASURED_UNITS.contains(&unit) {
            return;
        }
        let most = if MEASURED_UNITS[..3].contains(&unit) { IMPOSSIBLE } else { f64::INFINITY };
        let (readings, mut doubtful) = (&mut self.recent, Vec::new());
        for (row, value) in written.iter_mut().enumerate() {
            // A reversed clamp may well show a steady −2 A.
            if is_usual(*value) && (*value != -2.0 || unit == "W") {
                doubtful.push((row, readings.len()));
            } else if (*value * factor_to_si).abs() >= most {
                note("overload");
                *value = f64::NAN;
            } else if !value.is_nan() {
                readings.push(*value);
            }
        }
        for (row, place) in doubtful {
            let before = &readings[place.saturating_sub(NEIGHBOURS)..place];
            let after = &readings[place..readings.len().min(place + NEIGHBOURS)];
            if !is_reached(written[row], before, after) {
                note(&format!("placeholder {}", written[row]));
                written[row] = f64::NAN;
            }
        }
        readings.drain(..readings.len().saturating_sub(NEIGHBOURS));
    }
}

/// Whether a column of watts is named as a limit, and so is no power.
pub fn is_limit(name: &str) -> bool {
    name.to_lowercase()
        .split(|it: char| !it.is_alphanumeric())
        .any(|word| LIMIT_WORDS.contains(&word))
}

/// A power, and the columns of its log that state its limit.
#[derive(Debug, Clone)]
pub struct Limited {
    pub power: usize,
    pub limits: Vec<usize>,
    /// The highest so far, since a mean over time lags behind a limit that was lowered.
    highest_w: f64,
}

impl Limited {
    /// A limit is of the powers that name the same device, so that of a card is not the wall's.
    pub fn all<'a>(channels: impl Iterator<Item = &'a Channel>) -> Vec<Self> {
        let (mut powers, mut limits) = (Vec::new(), Vec::new());
        for (number, channel) in channels.enumerate().filter(|(_, channel)| channel.is_in("W")) {
            let name = channel.name.to_lowercase();
            let mut words = Vec::from_iter(name.split(|it: char| !it.is_alphanumeric()));
            words.retain(|word| {
                !word.is_empty() && !LIMIT_WORDS.contains(word) && !GENERAL_WORDS.contains(word)
            });
            if is_limit(&name) { &mut limits } else { &mut powers }.push((number, words.join(" ")));
        }
        let limited = |(power, device): (usize, String)| {
            let own =
                limits.iter().filter(|(_, of)| *of == device || (of.is_empty() && device == "gpu"));
            let limits = Vec::from_iter(own.map(|limit| limit.0));
            (!limits.is_empty()).then_some(Self { power, limits, highest_w: 0.0 })
        };
        powers.into_iter().filter_map(limited).collect()
    }

    /// Why a row's power cannot be, given the limits that the row states.
    pub fn objection(
        &mut self,
        power_w: f64,
        limits_w: impl Iterator<Item = f64>,
    ) -> Option<String> {
        self.highest_w = limits_w.fold(self.highest_w, f64::max);
        (self.highest_w > 0.0 && power_w > FAR_ABOVE_LIMIT * self.highest_w)
            .then(|| format!("far above the power limit of {} W", self.highest_w))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn removed(written: &[f64]) -> Vec<usize> {
        let mut values = written.to_vec();
        Placeholders::default().remove(&mut values, "W", 1.0, |_| ());
        (0..values.len()).filter(|&row| values[row].is_nan()).collect()
    }

    #[test]
    fn a_code_among_readings_is_missing() {
        assert_eq!(
            removed(&[-1.0, 250.0, -1.0, -999.0, 65_535.0, 251.0, 777.77e9]),
            [0, 2, 3, 4, 6]
        );
        assert_eq!(removed(&[0.0, 250.0, -1.0, 250.0]), [2]);
        assert_eq!(removed(&[0.02, -0.03, -1.0, 0.01]), [2]);
        assert_eq!(removed(&[-1.0, -1.0]), [0, 1]);
    }

    #[test]
    fn a_signal_that_comes_near_a_code_keeps_it() {
        for signal in [
            &[0.3, -0.7, -1.0, 0.2][..],
            &[0.0, -1.0, 1.0, -2.0, 250.0],
            &[-120.0, -99.0, -1.0, 40.0],
            &[61_204.0, 65_535.0, 64_880.0],
            &[-12.0, -12.0],
        ] {
            assert!(removed(signal).is_empty(), "{signal:?}");
        }
    }
}
