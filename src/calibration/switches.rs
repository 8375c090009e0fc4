//! A probe's range switch cannot be read, but a wrong one makes its reading ten times off.

use crate::signal::Channel;
use crate::signal::allowance::UNCALIBRATED_IMPORT;

const SUPPLIES_V: [f64; 4] = [3.3, 5.0, 12.0, 48.0];

/// The largest of a card's connectors carries 55 A.
const MAX_MEAN_A: f64 = 70.0;

/// Why a rail's mean suggests a wrong switch, if it does. Only a probe has one.
pub fn wrong_switch(channel: &Channel, mean: f64) -> Option<String> {
    let supply_near =
        |volts: f64| SUPPLIES_V.into_iter().find(|supply_v| (volts / supply_v - 1.0).abs() < 0.1);
    let known = channel.errors.iter().filter(|term| !term.is_stated()).map(|term| &term.source);
    known.chain(&channel.unknown_errors).find(|source| *source != UNCALIBRATED_IMPORT)?;
    if channel.current_of().is_some() {
        return (mean > MAX_MEAN_A)
            .then(|| format!("{mean:.0} A is more than any of a card's cables carries"));
    }
    channel.voltage_of().filter(|_| supply_near(mean).is_none())?;
    let tenfold = [(10.0, "a tenth of"), (0.1, "ten times")]
        .into_iter()
        .find_map(|(factor, words)| Some((words, supply_near(factor * mean)?)));
    tenfold.map(|(words, supply_v)| format!("{mean:.2} V is {words} {supply_v} V"))
}
