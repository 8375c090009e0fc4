//! Turns an instrument's raw columns into rails' currents, voltages and powers.

use super::{Bench, Instrument, Wiring};
use crate::calibration::{Certificate, Identity, Quantity};
use crate::instrument::{Column, Description, Input, Kind, Setup};
use crate::signal::{Channel, Code, Diagnostics, Linear, Segment, Stream, is_drift, is_position};

impl Wiring {
    /// What its probe nominally does: amperes or volts to the volts at the input.
    pub fn to_volts(&self) -> Linear {
        let sign = if self.reversed { -1.0 } else { 1.0 };
        Linear { slope: sign * self.volts_per_unit * self.turns, offset: self.zero_v }
    }

    /// Adds its probe's errors, and puts the user's own figures in place of the probe's or meter's.
    pub fn add_errors(&self, channel: &mut Channel) {
        let owner = self.probe.as_ref().map_or("", |probe| probe.model.as_str());
        if let Some(probe) = &self.probe {
            channel.errors.extend(probe.error_terms(self.turns));
            channel
                .unknown_errors
                .extend(probe.unknown_errors.iter().map(|source| format!("{owner} {source}")));
        }
        for (_, own) in self.own_errors.iter().filter(|own| channel.unit.as_deref() == Some(own.0))
        {
            let is_replaced = |source: &str| {
                source.starts_with(owner) && !is_drift(source) && !is_position(source)
            };
            channel.errors.retain(|term| term.effect != own.effect || !is_replaced(&term.source));
            channel
                .unknown_errors
                .retain(|source| !source.contains(own.effect.word()) || !is_replaced(source));
            channel.errors.push(own.clone().scaled(1.0 / self.turns));
        }
    }

    pub(super) fn apply(&self, Column { channel, scale, .. }: &mut Column, kind: Kind) {
        let quantity = channel.name.rsplit('.').next().unwrap_or_default().to_owned();
        if let Some(probe) = &self.probe {
            let to_volts = self.to_volts();
            (channel.name, channel.unit) = (
                self.probe_channel().unwrap_or_default(),
                Some(probe.measures.name_and_unit().1.to_owned()),
            );
            scale.to_unit = Linear { slope: 1.0 / to_volts.slope, offset: to_volts.invert(0.0) };
            channel.errors =
                channel.errors.drain(..).map(|term| term.scaled(scale.to_unit.slope)).collect();
            // The probe may saturate before the converter does.
            if let Some(range) = probe.range {
                let [low, high] = [-1.0, 1.0]
                    .map(|sign| scale.to_volts.invert(sign * range * self.volts_per_unit));
                scale.clip_low = Some(scale.clip_low.map_or(low, |limit| limit.max(low)));
                scale.clip_high = Some(scale.clip_high.map_or(high, |limit| limit.min(high)));
            }
        } else {
            if self.reversed && !channel.is_in("V") {
                scale.to_unit = scale.to_unit.then(Linear { slope: -1.0, offset: 0.0 });
            }
            // A meter's volts and amperes are named so that nothing multiplies them.
            let word = match (kind, quantity.as_str()) {
                (Kind::Meter, "voltage") => "volts",
                (Kind::Meter, "current") => "amperes",
                _ => &quantity,
            };
            channel.name = format!("{}.{word}", self.rail);
        }
        self.add_errors(channel);
    }

    /// `instrument` is what that says it is.
    pub fn identity(&self, instrument: &str) -> Identity {
        Identity {
            instrument: instrument.to_owned(),
            probe: self.probe.as_ref().map(|probe| {
                format!(
                    "{} at {} V/{}",
                    probe.model,
                    self.volts_per_unit,
                    probe.measures.name_and_unit().1
                )
            }),
            serial: self.serial.clone(),
            range_v: self.range_v,
            range_a: self.range_a,
        }
    }
}

impl Bench {
    /// An entry for no channel is mistyped, or its channel was renamed or moved. Either way a
    /// channel that the user takes for calibrated may not be.
    pub fn warn_of_unused_calibrations(&self, diagnostics: &mut Diagnostics) {
        let Some((document, certificate)) = &self.certificate else { return };
        for entry in &certificate.channels {
            let is_its = |instrument: &Instrument| {
                let wire = instrument.wire_at(entry.input);
                let units = match (wire.map(|it| &it.probe), instrument.profile.kind()) {
                    (None, _) => vec![],
                    (Some(Some(probe)), _) => vec![probe.measures.name_and_unit().1],
                    (Some(None), Kind::Meter) => vec!["W", "V", "A"],
                    (Some(None), _) => vec!["V", "A"],
                };
                instrument.name == entry.instrument && units.contains(&entry.unit.as_str())
            };
            if !self.instruments.iter().chain(&self.references).any(is_its) {
                diagnostics.add(Code::CertificateUnused, format!(
                    "{} calibrates input {} of `{}` in `{}`, and the bench has no such channel, \
                     so that is not used; correct or remove it there",
                    document.name, entry.input, entry.instrument, entry.unit
                ));
            }
        }
    }
}

impl Instrument {
    pub fn setup(&self) -> Setup {
        let input = |wire: &Wiring| Input {
            number: wire.input,
            range_v: wire.range_v,
            range_a: wire.range_a,
        };
        let voltages = self.wiring.iter().filter(|wire| !wire.measures(Quantity::Current));
        Setup {
            rate_hz: self.rate_hz,
            terminals: self.terminals,
            inputs: self.wiring.iter().map(input).collect(),
            voltage_inputs: voltages.map(|wire| wire.input).collect(),
        }
    }

    pub fn wire_at(&self, input: usize) -> Option<&Wiring> {
        self.wiring.iter().find(|wire| wire.input == input)
    }

    /// The stream that its samples will make, by the nominal figures.
    pub fn stream(&self, description: &Description) -> Stream {
        let mut columns = description.columns.clone();
        for column in &mut columns {
            column
                .channel
                .errors
                .iter_mut()
                .filter_map(|term| term.shared_by.as_mut())
                .for_each(|shared_by| self.name.clone_into(shared_by));
            if let Some(wire) = self.wire_at(column.input) {
                wire.apply(column, self.profile.kind());
            }
        }
        let (channels, scales) =
            columns.into_iter().map(|column| (column.channel, column.scale)).unzip();
        Stream {
            name: self.name.clone(),
            clock: self.name.clone(),
            origin: description.identity.clone(),
            channels,
            segments: vec![Segment { timing: description.timing, scales }],
            sensor: None,
        }
    }

    /// The same by the certificate, as far as it is this instrument's. With no `identity`, it is
    /// taken to be.
    pub fn calibrated_stream(
        &self,
        description: &Description,
        identity: Option<&str>,
        certificate: &Certificate,
        diagnostics: &mut Diagnostics,
    ) -> Stream {
        let mut stream = self.stream(description);
        for (number, column) in description.columns.iter().enumerate() {
            let (address, channel) = (stream.address(number), &mut stream.channels[number]);
            let position = certificate.position(
                &self.name,
                column.input,
                channel.unit.as_deref().unwrap_or_default(),
            );
            let Some((wire, certified)) =
                self.wire_at(column.input).zip(position.map(|it| &certificate.channels[it]))
            else {
                continue;
            };
            match certified
                .identity
                .difference(&wire.identity(identity.unwrap_or(&certified.identity.instrument)))
            {
                Some(difference) => diagnostics.add(
                    Code::CertificateUnused,
                    format!("the certificate is not used for {address}: it is for {difference}"),
                ),
                None => {
                    certified.warn(&address, channel, diagnostics);
                    certified.apply(
                        channel,
                        &mut stream.segments[0].scales[number].to_unit,
                        wire.turns,
                    );
                }
            }
        }
        stream
    }
}
