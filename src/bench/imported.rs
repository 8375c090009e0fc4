//! Applies a bench file's probes to volts that another program recorded.

use super::{Bench, Instrument, Wiring};
use crate::instrument::{Column, Kind};
use crate::signal::{Code, Diagnostics, Error, Result, Stream};

/// The number at the end of `CH2` or `Dev1/ai2`.
fn input_of(name: &str) -> Option<usize> {
    name[name.trim_end_matches(|it: char| it.is_ascii_digit()).len()..].parse().ok()
}

impl Bench {
    /// The instrument of the stream's name, or else the only one that has probes.
    fn instrument_for(&self, stream: &Stream) -> Result<&Instrument> {
        let with_probes =
            || self.instruments.iter().filter(|it| it.wiring.iter().any(|it| it.probe.is_some()));
        let only = || with_probes().next().filter(|_| with_probes().count() == 1);
        with_probes().find(|it| it.name == stream.clock).or_else(only).ok_or_else(|| {
            Error::input(
                format!(
                    "no one instrument with probes in {} is for {}",
                    self.document.name, stream.origin
                ),
                "name the file as the bench names its instrument",
            )
        })
    }

    /// Each channel of probe volts with its wiring: by name, by the input's number, or in order.
    fn pairs<'a>(
        wiring: &'a [Wiring],
        stream: &Stream,
        volts: &[usize],
    ) -> Option<Vec<(usize, &'a Wiring)>> {
        let by = |fits: fn(&Wiring, &str) -> bool| {
            let pair = |&it: &usize| {
                Some((it, wiring.iter().find(|wire| fits(wire, &stream.channels[it].name))?))
            };
            Vec::from_iter(volts.iter().filter_map(pair))
        };
        let named = by(|wire, name| wire.probe_channel().as_deref() == Some(name));
        let numbered = by(|wire, name| input_of(name) == Some(wire.input));
        let is_each_once = |pairs: &[(usize, &Wiring)]| {
            wiring
                .iter()
                .all(|wire| pairs.iter().filter(|it| it.1.input == wire.input).count() == 1)
        };
        if !named.is_empty() {
            Some(named)
        } else if is_each_once(&numbered) {
            Some(numbered)
        } else {
            let mut in_order = Vec::from_iter(wiring);
            in_order.sort_by_key(|it| it.input);
            (volts.len() == wiring.len()).then(|| volts.iter().copied().zip(in_order).collect())
        }
    }

    /// Returns whether the stream had any volts to turn into currents and voltages.
    pub fn wire_imported(
        &self,
        stream: &mut Stream,
        diagnostics: &mut Diagnostics,
    ) -> Result<bool> {
        let has_current =
            |rail: &str| stream.channels.iter().any(|it| it.current_of() == Some(rail));
        let is_volts = |&it: &usize| {
            stream.channels[it].is_in("V")
                && !stream.channels[it].voltage_of().is_some_and(has_current)
        };
        let volts = Vec::from_iter((0..stream.channels.len()).filter(is_volts));
        if volts.is_empty() {
            return Ok(false);
        }
        let instrument = self.instrument_for(stream)?;
        let pairs = Self::pairs(&instrument.wiring, stream, &volts).ok_or_else(|| {
            let wanted = Vec::from_iter(instrument.wiring.iter().filter_map(Wiring::probe_channel));
            Error::input(
                format!(
                    "{} has {} columns in volts, and `{}` has {} inputs",
                    stream.origin,
                    volts.len(),
                    instrument.name,
                    wanted.len()
                ),
                format!(
                    "say which is which, as in --rename {}={}; the inputs give {}",
                    stream.channels[volts[0]].name,
                    wanted[0],
                    wanted.join(", ")
                ),
            )
        })?;
        let mut renamed = Vec::new();
        for (number, wire) in pairs {
            let (channel, scale) =
                (&mut stream.channels[number], &mut stream.segments[0].scales[number]);
            let mut column = Column { input: wire.input, channel: channel.clone(), scale: *scale };
            column.channel.unknown_errors = vec!["the recorder's calibration".to_owned()];
            wire.apply(&mut column, Kind::Daq);
            if channel.name != column.channel.name {
                renamed.push(format!("{} as {}", channel.name, column.channel.name));
            }
            (*channel, *scale) = (column.channel, column.scale);
        }
        if !renamed.is_empty() {
            diagnostics.add(
                Code::Renamed,
                format!(
                    "{}: the bench file takes {}; --rename says otherwise",
                    stream.origin,
                    renamed.join(", ")
                ),
            );
        }
        if self.certificate.is_some() {
            diagnostics.add(
                Code::CertificateUnused,
                "the bench's certificate is not used, as a file does not say which instrument \
                 recorded it",
            );
        }
        Ok(true)
    }
}
