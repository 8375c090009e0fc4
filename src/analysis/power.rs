//! Which channels make up a power, and its value on each rail.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::sensors::Series;
use crate::calibration::{Circuit, RailCircuit, wrong_switch};
use crate::signal::placeholders::is_limit;
use crate::signal::{
    Block, Channel, Code, Contents, Diagnostics, Error, Result, Rows, Scale, Stream, Summary, WALL,
    nearest,
};

/// A probe's zero error does not reach this, so a mean below its negative means a reversed clamp.
pub const REVERSED_BELOW_A: f64 = -0.25;

/// No working supply sags by this share of its voltage.
const MAX_DROP: f64 = 0.25;

/// An input with nothing connected reads less than this.
pub const UNPOWERED_BELOW_V: f64 = 0.5;

/// A figure for each rail. Every call has dozens, so those of a usual card take no allocation.
pub type PerRail = SmallVec<[f64; 4]>;

#[derive(Debug, Clone)]
pub enum Voltage {
    Measured(usize),
    /// With the channel and resistance of each current that lowers it.
    Estimated(Box<RailCircuit>, Vec<(usize, f64)>),
    /// A meter gives the rail's watts.
    Metered,
    /// A channel in watts, of which it is not known what it measures.
    NotNeeded,
}

#[derive(Debug, Clone)]
pub struct Rail {
    pub name: String,
    /// Its current, or its power where the voltage is not needed.
    pub channel: usize,
    pub voltage: Voltage,
}

impl Rail {
    pub fn is_wall(&self) -> bool {
        self.name == WALL && matches!(self.voltage, Voltage::Metered)
    }

    /// Every channel that its power depends on.
    pub fn channels(&self) -> Vec<usize> {
        let others = match &self.voltage {
            Voltage::Measured(channel) => vec![*channel],
            Voltage::Estimated(_, drops) => drops.iter().map(|drop| drop.0).collect(),
            Voltage::Metered | Voltage::NotNeeded => Vec::new(),
        };
        [self.channel].into_iter().chain(others).collect()
    }

    /// Refuses a circuit that cannot be this rail's. `summaries` are the stream's channels'.
    pub fn check_circuit(&self, summaries: &[Summary]) -> Result<()> {
        let Voltage::Estimated(circuit, drops) = &self.voltage else { return Ok(()) };
        let mean_a = |channel: usize| vec![summaries[channel].mean().unwrap_or(0.0)];
        let mean_v = estimated_v(circuit.v0_v, drops, 1, mean_a)[0];
        if (mean_v / circuit.v0_v - 1.0).abs() <= MAX_DROP {
            return Ok(());
        }
        let cause = format!(
            "the circuit puts `{}` at {mean_v:.1} V, from a source of {} V",
            self.name, circuit.v0_v
        );
        Err(Error::input(
            cause,
            "check that its resistances are in ohms, and the currents in amperes",
        ))
    }

    /// Appends its power in each row.
    pub fn append_power_w(&self, rows: &Rows<'_>, scales: &[Scale], watts: &mut Vec<f64>) {
        let scaled = |channel: usize| rows.deskewed(channel, scales);
        let values = scaled(self.channel);
        let volts = match &self.voltage {
            Voltage::Metered | Voltage::NotNeeded => return watts.extend_from_slice(&values),
            Voltage::Measured(channel) => scaled(*channel),
            Voltage::Estimated(circuit, drops) => {
                let amperes = |channel| match channel == self.channel {
                    true => Cow::from(&*values),
                    false => scaled(channel),
                };
                estimated_v(circuit.v0_v, drops, values.len(), amperes).into()
            }
        };
        watts.extend(values.iter().zip(&*volts).map(|(amperes, volts)| amperes * volts));
    }
}

pub fn estimated_v<A: AsRef<[f64]>>(
    v0_v: f64,
    drops: &[(usize, f64)],
    rows: usize,
    amperes: impl Fn(usize) -> A,
) -> Vec<f64> {
    let mut volts = vec![v0_v; rows];
    for &(channel, ohms) in drops {
        let amperes = amperes(channel);
        volts
            .iter_mut()
            .zip(amperes.as_ref())
            .for_each(|(volts, amperes)| *volts -= ohms * amperes);
    }
    volts
}

/// The channel and resistance of each current in a rail's circuit.
pub fn drops_in(stream: &Stream, name: &str, circuit: &RailCircuit) -> Result<Vec<(usize, f64)>> {
    let drop = |(other, &ohms): (&String, &f64)| {
        let is_it = |rail: &str| rail.eq_ignore_ascii_case(other);
        let channel =
            stream.channels.iter().position(|channel| channel.current_of().is_some_and(is_it));
        channel.map(|channel| (channel, ohms)).ok_or_else(|| {
            Error::input(
                format!(
                    "the circuit needs `{other}.current` for the voltage of `{name}`, and `{}` \
                     lacks it",
                    stream.name
                ),
                "record that current too, or fit the circuit again with --no-cross-terms",
            )
        })
    };
    circuit.resistances_ohm.iter().map(drop).collect()
}

pub const SWITCH_REMEDY: &str =
    "check the probe's range switch against its `probe` in the bench file";

/// Of a mean that suggests a wrong switch, or lies far beyond what the channel was calibrated at.
pub fn warn_of_range(
    stream: &Stream,
    channel: usize,
    summary: &Summary,
    diagnostics: &mut Diagnostics,
) {
    if let Some(([_, most], mean)) = stream.channels[channel].calibrated_range.zip(summary.mean())
        && mean > 1.5 * most
    {
        diagnostics.add(Code::OutsideCalibration, format!(
            "{} reads {mean:.2} on average, and was calibrated only up to {most:.2}; u95 leaves \
             out its nonlinearity beyond",
            stream.address(channel)
        ));
    }
    if let Some(reason) =
        summary.mean().and_then(|mean| wrong_switch(&stream.channels[channel], mean))
    {
        diagnostics.add(
            Code::WrongRange,
            format!("{}: {reason}; {SWITCH_REMEDY}", stream.address(channel)),
        );
    }
}

/// Refuses a current or voltage that is backwards, and warns of a current that may be.
pub fn check_polarity(
    stream: &Stream,
    channel: usize,
    summary: &Summary,
    diagnostics: &mut Diagnostics,
) -> Result<()> {
    if let (Some(rail), Some(mean_v)) = (stream.channels[channel].voltage_of(), summary.mean())
        && mean_v < -UNPOWERED_BELOW_V
    {
        let cause = format!("the voltage probe on `{rail}` is reversed: it reads {mean_v:.2} V");
        return Err(Error::input(
            cause,
            "swap its leads or change its `reversed` in the bench file; in a table, negate the \
             column",
        ));
    }
    let (Some(rail), Some(mean_a)) = (stream.channels[channel].current_of(), summary.mean()) else {
        return Ok(());
    };
    if mean_a < REVERSED_BELOW_A {
        return Err(Error::input(
            format!("the clamp on `{rail}` is reversed: its mean current is {mean_a:.2} A"),
            "turn the clamp round or change its `reversed` in the bench file; in a table, negate \
             the column",
        ));
    }
    if summary.max < 0.0 {
        diagnostics.add(Code::Reversed, format!(
            "`{rail}` always reads below zero ({mean_a:.3} A): its clamp is reversed or not zeroed"
        ));
    }
    Ok(())
}

/// A power that one stream gives.
#[derive(Debug, Clone)]
pub struct Power {
    pub stream: usize,
    /// `STREAM:CHANNEL`.
    pub address: String,
    pub rails: Vec<Rail>,
}

/// The rails of a stream whose power is metered, or whose voltage is measured or given by the
/// circuit.
fn rails_of(contents: &Contents, stream: &Stream, circuit: Option<&Circuit>) -> Result<Vec<Rail>> {
    let mut rails = Vec::new();
    let is_metered = |name: &&str| {
        let is_known =
            *name == WALL || contents.card_rails.iter().flatten().any(|rail| rail == name);
        is_known && stream.channels.iter().all(|other| other.current_of() != Some(name))
    };
    for (channel, about) in stream.channels.iter().enumerate() {
        if let Some(name) = about.power_of().filter(is_metered) {
            rails.push(Rail { name: name.to_owned(), channel, voltage: Voltage::Metered });
        }
        let Some(name) = about.current_of() else { continue };
        let measured = stream.channels.iter().position(|other| other.voltage_of() == Some(name));
        let voltage = match (measured, circuit.and_then(|circuit| circuit.rail(name))) {
            (Some(voltage), _) => Voltage::Measured(voltage),
            (None, Some(rail)) => {
                Voltage::Estimated(Box::new(rail.clone()), drops_in(stream, name, rail)?)
            }
            (None, None) => continue,
        };
        rails.push(Rail { name: name.to_owned(), channel, voltage });
    }
    Ok(rails)
}

impl Power {
    /// `STREAM:CHANNEL` for a channel in watts, `RAIL.power`, or `power`; `None` if there is none.
    pub fn of_stream(
        contents: &Contents,
        stream: usize,
        name: &str,
        circuit: Option<&Circuit>,
    ) -> Result<Option<Self>> {
        let about = &contents.streams[stream];
        let is_it = |it: &Channel| it.name.eq_ignore_ascii_case(name) && it.is_in("W");
        let stored = about.channels.iter().position(is_it).filter(|_| !is_limit(name));
        let metered = stored.and_then(|channel| {
            rails_of(contents, about, None).ok()?.into_iter().find(|it| it.channel == channel)
        });
        let rails = if let Some(channel) = stored {
            vec![metered.unwrap_or(Rail {
                name: about.channels[channel].name.clone(),
                channel,
                voltage: Voltage::NotNeeded,
            })]
        } else {
            let feeds_card =
                |rail: &String| contents.card_rails.as_ref().is_none_or(|card| card.contains(rail));
            let mut rails = rails_of(contents, about, circuit)?;
            rails.retain(|rail| match name.strip_suffix(".power") {
                Some(wanted) => rail.name == wanted,
                None => name == "power" && (feeds_card(&rail.name) || rail.is_wall()),
            });
            if !rails.iter().all(Rail::is_wall) {
                rails.retain(|rail| !rail.is_wall());
            }
            rails
        };
        Ok((!rails.is_empty()).then(|| Self {
            stream,
            address: format!("{}:{name}", about.name),
            rails,
        }))
    }

    /// A stored channel of watts, or a counter.
    pub fn of_series(series: Series<'_>) -> Self {
        let rail = Rail {
            name: series.about().name.clone(),
            channel: series.channel,
            voltage: Voltage::NotNeeded,
        };
        Self { stream: series.stream, address: series.address(), rails: vec![rail] }
    }

    pub fn total_w(&self, block: &Block, scales: &[Scale]) -> Vec<f64> {
        let (mut total_w, mut rail_w) = (vec![0.0; block.rows()], Vec::new());
        let rows = block.borrowed();
        for rail in &self.rails {
            rail.append_power_w(&rows, scales, &mut rail_w);
            total_w.iter_mut().zip(rail_w.drain(..)).for_each(|(sum, more)| *sum += more);
        }
        total_w
    }

    /// Roughly, from the means of its stream's channels.
    pub fn mean_w(&self, summaries: &[Summary]) -> f64 {
        let mean = |channel: usize| summaries[channel].mean().unwrap_or(f64::NAN);
        let volts = |rail: &Rail| match &rail.voltage {
            Voltage::Measured(channel) => mean(*channel),
            Voltage::Estimated(circuit, _) => circuit.v0_v,
            Voltage::Metered | Voltage::NotNeeded => 1.0,
        };
        self.rails.iter().map(|rail| mean(rail.channel) * volts(rail)).sum()
    }

    /// Whether it is a channel in watts, which says nothing of rails.
    pub fn is_direct(&self) -> bool {
        matches!(self.rails[0].voltage, Voltage::NotNeeded)
    }

    pub fn is_wall(&self) -> bool {
        self.rails[0].is_wall()
    }

    /// The powers whose sum an address means: one for `STREAM:CHANNEL`, and for `power` alone
    /// one per stream that holds rails.
    pub fn resolve(
        contents: &Contents,
        address: &str,
        circuit: Option<&Circuit>,
    ) -> Result<Vec<Self>> {
        let (streams, name) = match address.split_once(':') {
            Some((stream, name)) => (vec![contents.find_stream(stream)?], name),
            None => ((0..contents.streams.len()).collect(), address),
        };
        let mut powers = Vec::new();
        for stream in streams {
            powers.extend(Self::of_stream(contents, stream, name, circuit)?);
        }
        if powers.iter().any(|power| !power.is_direct()) {
            powers.retain(|power| !power.is_direct());
        }
        // The wall includes the card, and so is never added to it.
        if !powers.iter().all(Self::is_wall) {
            powers.retain(|power| !power.is_wall());
        }
        let mut names: Vec<&str> =
            powers.iter().flat_map(|power| &power.rails).map(|rail| &*rail.name).collect();
        names.sort_unstable();
        if let Some(twice) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Error::input(
                format!(
                    "more than one stream measures `{}`, so their sum would count it twice",
                    twice[0]
                ),
                format!("choose one, as in --power {}", powers[0].address),
            ));
        }
        if powers.is_empty() { Err(no_power(contents, address)) } else { Ok(powers) }
    }
}

fn no_power(contents: &Contents, address: &str) -> Error {
    let (mut in_watts, mut lone_currents) = (Vec::new(), Vec::new());
    for (number, stream) in contents.streams.iter().enumerate() {
        let stored =
            stream.channels.iter().filter(|channel| channel.is_in("W") && !is_limit(&channel.name));
        in_watts.extend(stored.map(|channel| format!("{}:{}", stream.name, channel.name)));
        match Power::of_stream(contents, number, "power", None) {
            Ok(Some(power)) if !power.is_direct() => in_watts.push(power.address),
            _ => lone_currents
                .extend(stream.channels.iter().filter_map(|channel| channel.current_of())),
        }
    }
    if !lone_currents.is_empty() && address.ends_with("power") {
        return Error::input(
            format!("there are currents ({}) and no voltage for them", lone_currents.join(", ")),
            "give --circuit a file from `circuit fit` that names these rails",
        )
        .coded(Code::NoCircuit);
    }
    let remedy = match nearest(address, in_watts.iter().map(String::as_str)) {
        Some(hint) => {
            format!("did you mean --power {hint}? The powers are: {}", in_watts.join(", "))
        }
        None => {
            "import columns `RAIL.current [A]` and `RAIL.voltage [V]`, or one in watts".to_owned()
        }
    };
    Error::input(format!("there is no power `{address}`"), remedy).coded(Code::NoPower)
}
