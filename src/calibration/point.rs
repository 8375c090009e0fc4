//! One point of a channel's calibration, against a known value or a better meter.

use super::{CertifiedChannel, Gain, Level, Point, Reference};
use crate::signal::numbers::quantity;
use crate::signal::{Effect, Error, ErrorTerm, Result};

/// No working probe is further from its nominal sensitivity.
const MAX_GAIN_ERROR: f64 = 0.25;

/// What a probe that was never zeroed may read beyond that, in the channel's unit.
const UNZEROED_SLACK: f64 = 0.3;

/// A worse reference is no better than a probe's own datasheet.
const MAX_REFERENCE_LIMIT: f64 = 0.05;

/// A known value of fewer standard errors is less certain than the worst reference.
const MIN_STANDARD_ERRORS: f64 = 1.0 / MAX_REFERENCE_LIMIT;

/// Where the true value comes from.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Known {
    /// A source that is set to it, or a meter that the user reads.
    Value {
        /// In amperes, volts or watts, and not multiplied by the turns.
        value: f64,
        /// The share by which it may be wrong. Without it, that is listed as unknown.
        limit: Option<f64>,
        /// The source's or meter's name. Channels that name the same one share its error.
        reference: String,
    },
    /// Another of the bench's channels, which measures the same at the same time.
    Channel(String),
}

impl Reference {
    /// With the name and the error of a value that the user gives, if this is one.
    pub fn of_typed(mut self, known: &Known, unit: &str) -> Result<Self> {
        let Known::Value { value, limit, reference: name } = known else { return Ok(self) };
        if !value.is_normal() {
            let cause = format!("the known value cannot be {value}");
            return Err(Error::input(cause, "`probe zero` takes the zero"));
        }
        match *limit {
            Some(limit) if !(0.0..=MAX_REFERENCE_LIMIT).contains(&limit) => {
                return Err(Error::input(
                    format!("a reference that is {}% off calibrates nothing", 100.0 * limit),
                    "give its limit as a share: 0.1% is 0.001",
                ));
            }
            Some(limit) => self.errors.push(ErrorTerm {
                shared_by: Some(format!("{name} ({unit})")),
                ..ErrorTerm::within("reference's gain", Effect::Gain, limit, true)
            }),
            None => self.unknown_errors.push("the calibration's reference".to_owned()),
        }
        Ok(Self { name: name.clone(), limit: *limit, ..self })
    }

    /// Takes a better channel's errors. One that the runs use too, and so is not dedicated, must
    /// meet them again under their own names.
    pub fn inherit(&mut self, better: &Level, is_dedicated: bool) {
        let (whose, owner) = match is_dedicated {
            true => ("reference's ", better.address()),
            false => ("", better.channel.name.clone()),
        };
        let inherited = |term: &ErrorTerm| ErrorTerm {
            source: format!("{whose}{}", term.source),
            shared_by: term.shared_by.clone().or(Some(owner.clone())),
            ..term.clone()
        };
        self.errors = better.channel.errors.iter().map(inherited).collect();
        let unknown = better.channel.unknown_errors.iter();
        self.unknown_errors = unknown.map(|source| format!("the reference's {source}")).collect();
    }
}

/// `known` is times the turns.
fn check_nominal(
    certified: &CertifiedChannel,
    output: f64,
    known: f64,
    address: &str,
) -> Result<()> {
    let zero_output = certified.zero_output();
    let seen = (output - zero_output.unwrap_or(certified.nominal_zero)).abs()
        / certified.nominal_sensitivity;
    let (ratio, slack) = (seen / known, if zero_output.is_some() { 0.0 } else { UNZEROED_SLACK });
    if (seen - known).abs() <= MAX_GAIN_ERROR * known + slack {
        return Ok(());
    }
    let is_near = |other: f64| (ratio / other - 1.0).abs() < 0.1;
    let remedy = match () {
        () if is_near(10.0) || is_near(0.1) => {
            "check the turns, and the probe's range switch against its `probe` in the bench file"
        }
        () if ratio < 0.05 => "switch the probe on, and close its jaw round one wire",
        () => "check the known value, its unit, and the turns",
    };
    Err(Error::input(format!("{address} reads {ratio:.2} times the known value"), remedy))
}

impl CertifiedChannel {
    /// Fits the gain again, with this level of a known value and its standard error. It gives the
    /// finding in words.
    pub(crate) fn add_point(
        &mut self,
        level: &Level,
        (known, known_stderr): (f64, f64),
        reference: &Reference,
        restart: bool,
    ) -> Result<String> {
        level.value()?;
        let (address, amount) = (level.address(), quantity(known, level.unit()));
        if known.abs() < MIN_STANDARD_ERRORS * known_stderr || known == 0.0 {
            return Err(Error::input(
                format!("the reference reads {amount}, too little or too unsteady"),
                "hold a larger load steady, or read for longer",
            ));
        }
        let known_in_jaw = known.abs() * reference.turns;
        check_nominal(self, level.output, known_in_jaw, &address)?;
        let earlier = self.gain.as_ref().filter(|_| !restart);
        let mut points = Gain::earlier_points(earlier, self.zero.as_ref(), reference)?;
        let zero_output = self.zero_output().unwrap_or(self.nominal_zero);
        points.push(Point {
            known: known_in_jaw.copysign(level.output - zero_output),
            output: level.output,
            stderr: level.stderr.hypot(known_stderr * reference.turns * self.nominal_sensitivity),
        });
        let zero =
            self.zero.as_ref().map_or((self.nominal_zero, true), |zero| (zero.output, false));
        let gain = Gain::fit(points, zero, reference);
        let error = gain.sensitivity / self.nominal_sensitivity - 1.0;
        let (count, percent) = (gain.points.len(), 100.0 * error);
        if !(-MAX_GAIN_ERROR..=MAX_GAIN_ERROR).contains(&error) {
            return Err(Error::input(
                format!(
                    "with the earlier points, {address} would be {percent:.0}% off its nominal gain"
                ),
                "zero it, and begin again with --restart",
            ));
        }
        self.gain = Some(gain);
        Ok(format!(
            "{address} at {amount}: {count} point(s) give a gain {percent:+.3}% from the nominal"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calibration::level::tests::clamp;

    fn unknown_clamp() -> CertifiedChannel {
        CertifiedChannel { nominal_sensitivity: 0.1, ..CertifiedChannel::default() }
    }

    fn typed(value: f64, limit: f64, turns: f64) -> Result<Reference> {
        let known = Known::Value { value, limit: Some(limit), reference: "source".to_owned() };
        Reference { turns, ..Reference::default() }.of_typed(&known, "A")
    }

    #[test]
    fn a_planted_gain_and_zero_are_recovered_through_turns_either_way_round() {
        for (turns, sign) in [(1.0, 1.0), (5.0, -1.0)] {
            let mut certified = unknown_clamp();
            for amperes in [1.0, 2.0, 4.0] {
                let level = clamp(sign * 0.102 * turns * amperes + 0.004);
                let reference = typed(amperes, 1e-3, turns).unwrap();
                certified.add_point(&level, (amperes, 0.0), &reference, false).unwrap();
            }
            assert!((certified.gain_error().unwrap() - 0.02).abs() < 1e-9);
            assert!((certified.zero_output().unwrap() - 0.004).abs() < 1e-9);
        }
    }

    #[test]
    fn a_point_that_cannot_be_right_is_refused_with_its_likely_cause() {
        let remedy = |output_v, known| {
            let reference = typed(5.0, 1e-3, 1.0).unwrap();
            unknown_clamp()
                .add_point(&clamp(output_v), known, &reference, false)
                .unwrap_err()
                .remedy
        };
        assert!(remedy(0.05, (5.0, 0.0)).contains("range switch"));
        assert!(remedy(0.001, (5.0, 0.0)).contains("switch the probe on"));
        assert!(remedy(0.5, (5.0, 0.3)).contains("steady"));
        assert!(typed(0.0, 1e-3, 1.0).is_err() && typed(5.0, 0.1, 1.0).is_err());
    }

    #[test]
    fn a_reference_that_the_runs_use_too_keeps_its_errors_names() {
        let mut better = clamp(0.5);
        better.channel.errors.push(ErrorTerm::within("gain", Effect::Gain, 0.01, true));
        let key = |is_dedicated| {
            let mut reference = Reference::default();
            reference.inherit(&better, is_dedicated);
            reference.errors[0].key("another channel")
        };
        assert_eq!(key(false), better.channel.errors[0].key("aux12.current"));
        assert_eq!(key(true), "daq:aux12.current: reference's gain");
    }
}
