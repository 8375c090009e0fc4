//! A bench's certificate: what was measured of each channel, when, and against what.
//!
//! Its figures are *outputs*: volts at the converter, or the reading of a meter that has no such
//! volts. They hold whichever way round the probe is, and however many turns the wire makes.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Gain;
use crate::signal::strict_toml::{Document, FORMAT, to_text};
use crate::signal::{
    Channel, Code, Diagnostics, Distribution, Effect, Error, ErrorTerm, Linear, OF_RANGE, Result,
    is_drift, is_position,
};

/// A clamp's zero wanders with heat and magnetisation, and steps further apart are no one
/// calibration.
pub(super) const ONE_SITTING: SignedDuration = SignedDuration::from_hours(24);

/// Of a probe or meter that states no limit.
const PLAUSIBLE_GAIN_ERROR: f64 = 0.06;

/// What must be the same for a channel's figures to hold.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Identity {
    /// The instrument's model, with its serial number where it has one.
    pub instrument: String,
    /// The probe's model and nominal sensitivity.
    pub probe: Option<String>,
    /// The probe's or module's serial number, as the bench file gives it.
    pub serial: Option<String>,
    /// The input's range.
    pub range_v: Option<f64>,
    /// A meter's current range.
    pub range_a: Option<f64>,
}

/// The output with nothing to measure.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Zero {
    /// When it was read.
    pub date: Timestamp,
    /// As the user gave it.
    pub temperature_c: Option<f64>,
    /// The mean.
    pub output: f64,
    /// Its standard error.
    pub stderr: f64,
}

/// How a channel follows a marker's edges.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Response {
    /// When it was found.
    pub date: Timestamp,
    /// Behind the earliest channel of its instrument.
    pub delay_s: f64,
    /// Of the probe and the supply together.
    pub time_constant_s: f64,
    /// Theirs together, or half the sample rate if that is less. The probe's own is no lower.
    pub bandwidth_hz: f64,
}

/// One channel of a certificate.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CertifiedChannel {
    /// Its instrument's name in the bench file.
    pub instrument: String,
    /// The instrument's input.
    pub input: usize,
    /// `A`, `V` or `W`.
    pub unit: String,
    /// Output per unit and turn, by the probe's or meter's own figures.
    pub nominal_sensitivity: f64,
    /// The output at zero by those.
    pub nominal_zero: f64,
    /// When its polarity was last found.
    pub polarity_date: Option<Timestamp>,
    /// What it was when it was calibrated.
    pub identity: Identity,
    /// Its latest zero.
    pub zero: Option<Zero>,
    /// Its latest calibration of gain.
    pub gain: Option<Gain>,
    /// Its delay and bandwidth.
    pub response: Option<Response>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Certificate {
    pub format: Option<u32>,
    #[serde(default)]
    pub simulated: bool,
    #[serde(default)]
    pub channels: Vec<CertifiedChannel>,
}

impl Certificate {
    pub fn parse(document: &Document) -> Result<Self> {
        let certificate: Self = document.parse().map_err(|mut error| {
            error.remedy += "; `wattbench probe` writes a probe certificate";
            error
        })?;
        let is_sound = |it: &CertifiedChannel| {
            it.zero.as_ref().is_none_or(|zero| zero.output.is_finite() && zero.stderr.is_finite())
                && it.gain.as_ref().is_none_or(Gain::is_sound)
        };
        match certificate.channels.iter().find(|it| !is_sound(it)) {
            Some(it) => Err(Error::input(
                format!(
                    "{}: input {} of `{}` has no usable zero or sensitivity",
                    document.name, it.input, it.instrument
                ),
                "restore the file, or remove that channel and calibrate it again",
            )),
            None => Ok(certificate),
        }
    }

    pub fn to_toml(&self) -> Result<String> {
        to_text(
            "Wattbench probe certificate: output = sensitivity * value * turns + zero",
            &Self { format: Some(FORMAT), ..self.clone() },
        )
    }

    pub fn position(&self, instrument: &str, input: usize, unit: &str) -> Option<usize> {
        self.channels.iter().position(|it| {
            (it.instrument.as_str(), it.input, it.unit.as_str()) == (instrument, input, unit)
        })
    }
}

impl Identity {
    /// In words, for a warning.
    pub(crate) fn difference(&self, now: &Self) -> Option<String> {
        let named = |name: &Option<String>| name.clone().unwrap_or_else(|| "none".to_owned());
        if self.instrument != now.instrument {
            Some(format!("{}, and this is {}", self.instrument, now.instrument))
        } else if self.probe != now.probe {
            Some(format!("the probe {}, and this is {}", named(&self.probe), named(&now.probe)))
        } else if self.serial != now.serial {
            Some(format!(
                "the serial number {}, and this has {}",
                named(&self.serial),
                named(&now.serial)
            ))
        } else {
            (self != now).then(|| "another range".to_owned())
        }
    }
}

impl CertifiedChannel {
    pub(crate) fn gain_error(&self) -> Option<f64> {
        self.gain.as_ref().map(|gain| gain.sensitivity / self.nominal_sensitivity - 1.0)
    }

    /// The output that stands for nothing, where that was measured.
    pub(crate) fn zero_output(&self) -> Option<f64> {
        self.gain
            .as_ref()
            .and_then(|gain| gain.intercept)
            .or(self.zero.as_ref().map(|zero| zero.output))
    }

    pub(crate) fn set_zero(&mut self, zero: Zero) {
        self.gain.iter_mut().for_each(|gain| gain.take_zero(zero.output));
        self.zero = Some(zero);
    }

    /// Replaces a channel's nominal scale and errors by those that were measured.
    pub(crate) fn apply(&self, channel: &mut Channel, to_unit: &mut Linear, turns: f64) {
        let zero_output = self.zero_output().unwrap_or(to_unit.invert(0.0));
        let per_turn = to_unit.slope.signum() / turns;
        if let Some(gain) = &self.gain {
            to_unit.slope = per_turn / gain.sensitivity;
            let stays = gain.placed_on.as_ref() == Some(&channel.name) && gain.turns == turns;
            supersede(channel, Effect::Gain, |source| stays && is_position(source));
            let known = gain.points.iter().map(|point| point.known.abs() / turns);
            channel.calibrated_range = known.reduce(f64::max).map(|most| [0.0, most]);
            // Through a zero that is wrong, the slope is wrong by just as much the other way.
            let through = gain.through.map(|value| value * per_turn);
            let offsets = channel.errors.iter().filter(|term| {
                term.effect == Effect::Offset && is_measured(&term.source, Effect::Offset)
            });
            let slopes: Vec<ErrorTerm> = offsets
                .filter_map(|term| {
                    Some(ErrorTerm { effect: Effect::Gain, ..term.clone().scaled(-1.0 / through?) })
                })
                .collect();
            channel.errors.extend(slopes);
        }
        to_unit.offset = -to_unit.slope * zero_output;
        if self.zero_output().is_some() {
            // A share of a meter's range covers its whole scale, of which a zero shows one end.
            supersede(channel, Effect::Offset, |source| {
                self.gain.is_some() && source.contains(OF_RANGE)
            });
        }
        if let Some(zero) = self
            .zero
            .as_ref()
            .filter(|_| self.gain.as_ref().is_none_or(|gain| gain.intercept.is_none()))
        {
            channel.errors.push(ErrorTerm::measured(
                "measured zero",
                Effect::Offset,
                zero.stderr * to_unit.slope,
                Distribution::Normal,
            ));
        }
        if let Some(gain) = &self.gain {
            channel.errors.extend(gain.errors.iter().map(|term| term.clone().scaled(per_turn)));
            channel.unknown_errors.extend(gain.unknown_errors.iter().cloned());
            channel.unknown_errors.extend(
                (gain.valid_until < Timestamp::now())
                    .then(|| "gain drift since the certificate expired".to_owned()),
            );
        }
    }

    /// `channel` has its nominal errors.
    pub(crate) fn warn(&self, address: &str, channel: &Channel, diagnostics: &mut Diagnostics) {
        let now = Timestamp::now();
        let gains = channel.errors.iter().filter(|term| term.effect == Effect::Gain);
        let stated: f64 =
            gains.clone().map(|term| term.standard_uncertainty.abs() * 3_f64.sqrt()).sum();
        let plausible = if gains.clone().any(|term| !term.source.starts_with("DAQ")) {
            2.0 * stated
        } else {
            PLAUSIBLE_GAIN_ERROR
        };
        if let Some(error) = self.gain_error().filter(|error| error.abs() > plausible.max(0.005)) {
            diagnostics.add(Code::CertificateDoubtful, format!(
                "the certificate has {address} {:+.1}% off its nominal gain, which is far beyond \
                 its limits; check the known values, and calibrate it again",
                100.0 * error
            ));
        }
        if let Some(gain) = self.gain.as_ref().filter(|gain| gain.valid_until < now) {
            diagnostics.add(Code::CertificateOld, format!(
                "the certificate of {address} expired on {}; calibrate it again with `probe point`",
                gain.valid_until.strftime("%F")
            ));
        }
        let dates = [
            self.zero.as_ref().map(|it| it.date),
            self.gain.as_ref().filter(|it| it.intercept.is_some()).map(|it| it.date),
        ];
        if let Some(date) = dates
            .into_iter()
            .flatten()
            .max()
            .filter(|&date| self.unit == "A" && now.duration_since(date) > ONE_SITTING)
        {
            diagnostics.add(
                Code::CertificateOld,
                format!(
                    "{address} was last zeroed on {}; `probe zero` does it again",
                    date.strftime("%F")
                ),
            );
        }
    }
}

/// Whether a calibration of that effect measures this source. Hysteresis, for one, it does not.
fn is_measured(source: &str, effect: Effect) -> bool {
    source.contains(effect.word()) && !is_drift(source) && !source.contains(OF_RANGE)
}

/// Drops the errors that a calibration has measured, with those that it has `also`, and leaves the
/// drift since then.
fn supersede(channel: &mut Channel, effect: Effect, also: impl Fn(&str) -> bool) {
    let remains = |source: &str| !is_measured(source, effect) && !also(source);
    channel.errors.retain(|term| term.effect != effect || remains(&term.source));
    for term in
        channel.errors.iter_mut().filter(|term| term.effect == effect && is_position(&term.source))
    {
        // The wire lay somewhere during the calibration too.
        (term.standard_uncertainty, term.distribution) =
            (term.standard_uncertainty * 2_f64.sqrt(), Distribution::Normal);
    }
    channel.unknown_errors.retain(|source| remains(source));
    let drift = if effect == Effect::Gain { "gain drift" } else { "zero drift" };
    let mut sources = channel.errors.iter().map(|term| &term.source).chain(&channel.unknown_errors);
    if !sources.any(|source| source.contains(drift)) {
        channel.unknown_errors.push(format!("{drift} since the calibration"));
    }
}
