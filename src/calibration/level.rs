//! A channel's steady reading, and what it shows with no reference: its zero and its polarity.

use super::{Certificate, CertifiedChannel, Identity, Zero};
use crate::signal::numbers::quantity;
use crate::signal::{Channel, Code, Diagnostics, Error, Linear, Result};

/// In amperes or volts. A rail that is live reads more, and a probe's own knob trims to less.
const MAX_ZERO: f64 = 0.5;
const USUAL_ZERO: f64 = 0.1;

/// A zero in watts is judged as a current on a rail of about this many volts.
const WATTS_PER_AMPERE: f64 = 10.0;

/// One channel's mean.
#[derive(Debug, Clone)]
pub struct Level {
    pub instrument: String,
    /// As a certificate is bound to it.
    pub identity: String,
    pub input: usize,
    /// With the errors that remain after any certificate.
    pub channel: Channel,
    /// From an output to the channel's unit: by the certificate, and by the nominal figures.
    pub to_unit: Linear,
    pub nominal: Linear,
    pub output: f64,
    /// Of the output, widened for the few parts that it is known from.
    pub stderr: f64,
    pub clipped: u64,
    pub simulated: bool,
}

impl Level {
    pub fn address(&self) -> String {
        format!("{}:{}", self.instrument, self.channel.name)
    }

    pub fn unit(&self) -> &str {
        self.channel.unit.as_deref().unwrap_or_default()
    }

    /// The value and its standard error, in the channel's unit. A reading that cannot be used is
    /// refused.
    pub fn value(&self) -> Result<(f64, f64)> {
        if self.clipped > 0 || !(self.output + self.stderr).is_finite() {
            let cause = format!("{} is clipped, over its range or without values", self.address());
            return Err(Error::input(cause, "choose a wider range, or apply less"));
        }
        Ok((self.to_unit.apply(self.output), self.stderr * self.to_unit.slope.abs()))
    }

    /// What it reads in words, if that can be a zero.
    pub fn check_zero(&self, diagnostics: &mut Diagnostics) -> Result<String> {
        let (_, stderr) = self.value()?;
        let value = self.nominal.apply(self.output);
        let finding = format!(
            "{} reads {} ± {}",
            self.address(),
            quantity(value, self.unit()),
            quantity(2.0 * stderr, self.unit())
        );
        let size = value.abs() / if self.unit() == "W" { WATTS_PER_AMPERE } else { 1.0 };
        if size > MAX_ZERO {
            return Err(Error::input(
                format!("{finding}, which is no zero"),
                "switch the target off or take the wire out of the jaw, and trim the probe's own knob \
             first",
            ));
        } else if size > USUAL_ZERO {
            diagnostics.add(
                Code::CalibrationStep,
                format!("{finding}; if a current was flowing, this zero is wrong"),
            );
        }
        Ok(finding)
    }

    pub fn as_zero(&self, temperature_c: Option<f64>) -> Zero {
        Zero { date: super::now(), temperature_c, output: self.output, stderr: self.stderr }
    }

    pub fn in_words(&self) -> String {
        format!(
            "{} reads {}",
            self.address(),
            quantity(self.to_unit.apply(self.output), self.unit())
        )
    }

    /// `None` where it reads less than `least` either way.
    pub fn is_backwards(&self, least: f64, diagnostics: &mut Diagnostics) -> Option<bool> {
        let value = self.to_unit.apply(self.output);
        if value.abs() >= least {
            return Some(value < 0.0);
        }
        let advice = "too little to show its polarity; put a load on that rail";
        diagnostics.add(Code::CalibrationStep, format!("{}, {advice}", self.in_words()));
        None
    }
}

impl Certificate {
    /// The place of a level's channel. What that held of another probe or range is dropped.
    pub fn entry(
        &mut self,
        level: &Level,
        identity: Identity,
        turns: f64,
        diagnostics: &mut Diagnostics,
    ) -> Result<&mut CertifiedChannel> {
        if level.simulated && !self.simulated && !self.channels.is_empty() {
            return Err(Error::input(
                "the certificate is of real instruments, and this reading is simulated",
                "give the virtual bench a file of its own",
            ));
        }
        self.simulated |= level.simulated;
        let fresh = CertifiedChannel {
            instrument: level.instrument.clone(),
            input: level.input,
            unit: level.unit().to_owned(),
            nominal_sensitivity: 1.0 / (level.nominal.slope.abs() * turns),
            nominal_zero: level.nominal.invert(0.0) + 0.0,
            identity,
            ..CertifiedChannel::default()
        };
        let position = self.position(&level.instrument, level.input, level.unit());
        let position = position.unwrap_or_else(|| {
            self.channels.push(fresh.clone());
            self.channels.len() - 1
        });
        let entry = &mut self.channels[position];
        if let Some(difference) = entry.identity.difference(&fresh.identity) {
            let address = level.address();
            let message =
                format!("the calibration of {address} begins anew: it was for {difference}");
            diagnostics.add(Code::CertificateUnused, message);
            *entry = fresh;
        }
        Ok(entry)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::signal::Storage;

    /// Of a clamp that nominally gives 0.1 V per ampere.
    pub fn clamp(output_v: f64) -> Level {
        let nominal = Linear { slope: 10.0, offset: 0.0 };
        Level {
            instrument: "daq".to_owned(),
            identity: "a DAQ".to_owned(),
            input: 0,
            channel: Channel::new("aux12.current", Some("A"), Storage::Number),
            to_unit: nominal,
            nominal,
            output: output_v,
            stderr: 1e-5,
            clipped: 0,
            simulated: false,
        }
    }

    #[test]
    fn a_zero_is_accepted_doubted_or_refused_by_its_size() {
        let judged = |level: Level| {
            let mut diagnostics = Diagnostics::default();
            level.check_zero(&mut diagnostics).ok().map(|_| diagnostics.has(Code::CalibrationStep))
        };
        assert_eq!([0.005, -0.03, 0.2].map(clamp).map(judged), [Some(false), Some(true), None]);
        assert_eq!(judged(Level { clipped: 1, ..clamp(0.0) }), None);
    }

    #[test]
    fn polarity_needs_a_load() {
        let found = |output_v| clamp(output_v).is_backwards(0.25, &mut Diagnostics::default());
        assert_eq!([0.3, -0.3, -0.01, f64::NAN].map(found), [Some(false), Some(true), None, None]);
    }

    #[test]
    fn an_entry_is_per_turn_and_another_probe_begins_it_anew() {
        let (mut certificate, mut diagnostics) = (Certificate::default(), Diagnostics::default());
        let mut enter = |level: Level, serial: &str| {
            let identity = Identity { serial: Some(serial.to_owned()), ..Identity::default() };
            let entry = certificate.entry(&level, identity, 4.0, &mut diagnostics).ok()?;
            assert_eq!(entry.nominal_sensitivity, 0.025);
            Some(entry.zero.replace(level.as_zero(None)).map(|zero| zero.output))
        };
        assert_eq!(enter(clamp(0.001), "a"), Some(None));
        assert_eq!(enter(clamp(0.002), "a"), Some(Some(0.001)));
        assert_eq!(enter(clamp(0.003), "b"), Some(None));
        assert_eq!(enter(Level { simulated: true, ..clamp(0.0) }, "b"), None);
        assert!(diagnostics.has(Code::CertificateUnused) && certificate.channels.len() == 1);
    }
}
