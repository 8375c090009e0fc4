//! Whether a power is that of the whole card, of a part of it, or of the wall.

use serde::Serialize;

use super::power::{Power, Rail, Voltage};
use crate::calibration::Circuit;
use crate::signal::{Code, Contents, Diagnostics, Result, Source, Summary, WALL};

/// A clamp that is switched off reads less than this.
pub const NO_CURRENT_A: f64 = 0.05;

/// Where a power is measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scope {
    /// On the card's rails, or by its own sensor.
    Card,
    /// Before the supply, whose losses it includes with the rest of the machine.
    Wall,
}

/// Which of the card's rails a result includes.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    /// `None` for a channel in watts of which nothing more is known.
    pub scope: Option<Scope>,
    /// Whether every rail of the card is included; `None` where its rails were never declared.
    pub complete: Option<bool>,
    /// The rails that are included.
    pub rails: Vec<String>,
    /// The card's rails that are not, or whose clamp reads nothing.
    pub missing: Vec<String>,
}

impl Coverage {
    pub(crate) fn of(
        source: &dyn Source,
        powers: &[Power],
        circuit: Option<&Circuit>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let declared = source.contents().card_rails.clone();
        let (mut rails, mut missing, mut estimated) = (Vec::new(), Vec::new(), false);
        if !powers.is_empty() && powers.iter().all(Power::is_wall) {
            return Ok(Self {
                scope: Some(Scope::Wall),
                complete: None,
                rails: vec![WALL.to_owned()],
                missing,
            });
        }
        for power in powers.iter().filter(|power| !power.is_direct() && !power.is_wall()) {
            let summaries = source.summaries(power.stream)?;
            for Rail { name, channel, voltage } in &power.rails {
                rails.push(name.clone());
                estimated |= matches!(voltage, Voltage::Estimated(..));
                // An inline meter's spare input is no fault, but a rail that is known to be used
                // is.
                let known = declared.is_some()
                    || circuit.is_some_and(|circuit| circuit.rail(name).is_some());
                if known
                    && !matches!(voltage, Voltage::Metered)
                    && summaries[*channel].mean().is_some_and(|mean_a| mean_a.abs() < NO_CURRENT_A)
                {
                    diagnostics.add(
                        Code::ProbeOff,
                        format!(
                            "`{name}` carries next to no current: its clamp may be switched off"
                        ),
                    );
                    missing.push(name.clone());
                }
            }
        }
        // Where the card's rails are not declared, those of the circuit in use are some of them.
        let of_circuit =
            circuit.filter(|_| estimated).map(|circuit| circuit.rails.keys().cloned().collect());
        let expected: Vec<String> =
            declared.clone().or(of_circuit).filter(|_| !rails.is_empty()).unwrap_or_default();
        missing.extend(
            expected
                .into_iter()
                .filter(|name| !rails.iter().any(|rail| rail.eq_ignore_ascii_case(name))),
        );
        let complete = if missing.is_empty() {
            declared.filter(|_| !rails.is_empty()).map(|_| true)
        } else {
            Some(false)
        };
        let is_of_gpu = |power: &Power| {
            let kind = source.contents().streams[power.stream].sensor_kind(power.rails[0].channel);
            kind.is_some_and(|kind| kind.is_of_gpu())
        };
        let is_card = !rails.is_empty() || powers.first().is_some_and(is_of_gpu);
        let coverage = Self { scope: is_card.then_some(Scope::Card), complete, rails, missing };
        if complete == Some(false) {
            diagnostics.add(
                Code::PartialCoverage,
                format!("power and energy cover only {}", coverage.summary()),
            );
        }
        Ok(coverage)
    }

    /// One line for a table's heading.
    pub fn summary(&self) -> String {
        let live = self.rails.iter().filter(|rail| !self.missing.contains(rail));
        let rails = live.cloned().collect::<Vec<_>>().join(" + ");
        match self.complete {
            Some(true) => format!("the whole card ({rails})"),
            Some(false) => {
                format!("PART of the card ({rails}, without {})", self.missing.join(" and "))
            }
            None if self.scope == Some(Scope::Wall) => {
                "the WALL (the whole machine and its supply's losses, not the card)".to_owned()
            }
            None if rails.is_empty() && self.scope == Some(Scope::Card) => {
                "the card, by its own sensor".to_owned()
            }
            None if rails.is_empty() => "whatever the channel measures".to_owned(),
            None => format!("{rails} (not stated whether the card has other rails)"),
        }
    }
}

/// A card's own sensor is some percent off, and a range switch a factor of ten on one rail.
const SENSOR_AGREES: std::ops::RangeInclusive<f64> = 0.75..=1.33;

/// Holds the mean power of the whole card against that of its own sensor, if the capture has one.
pub fn warn_of_sensor_mismatch(
    source: &dyn Source,
    card_w: f64,
    diagnostics: &mut Diagnostics,
) -> Result<()> {
    let contents = source.contents();
    for (number, stream) in contents.streams.iter().enumerate() {
        if stream.is_of_gpu(contents.device.as_ref())
            && stream.is_power(0)
            && let Some(sensor_w) = source.summaries(number)?[0].mean()
        {
            if !SENSOR_AGREES.contains(&(card_w / sensor_w)) {
                diagnostics.add(Code::SensorsDisagree, format!(
                    "the instruments measure {card_w:.0} W on average, and the card's own sensor \
                     {sensor_w:.0} W; check each probe's range switch and turns, and that every \
                     wire of a rail is in its clamp"
                ));
            }
            break;
        }
    }
    Ok(())
}

/// Where the card's rails are not declared, a channel that nothing uses may belong to one.
pub fn warn_of_half_rails(
    contents: &Contents,
    power: &Power,
    summaries: &[Summary],
    diagnostics: &mut Diagnostics,
) {
    if contents.card_rails.is_some()
        || power.is_direct()
        || power.is_wall()
        || !power.address.ends_with(":power")
    {
        return;
    }
    let used: Vec<usize> = power.rails.iter().flat_map(|rail| rail.channels()).collect();
    for (number, channel) in contents.streams[power.stream].channels.iter().enumerate() {
        let lone = match (channel.current_of(), channel.voltage_of(), summaries[number].mean()) {
            _ if used.contains(&number) => continue,
            (Some(rail), _, Some(mean_a)) => {
                format!("`{rail}` carries {mean_a:.2} A but has no voltage")
            }
            (_, Some(rail), _) => format!("`{rail}` has a voltage but no current"),
            _ => continue,
        };
        diagnostics.add(Code::PartialCoverage, format!(
            "{lone}, so it is not in {}; if it feeds the card, the figures cover only part of the \
             card",
            power.address
        ));
    }
}
