//! What each emulated meter understands.
//!
//! Hioki's and Yokogawa's commands are written out here, apart from their profiles, so that a
//! mistake in a profile is refused. Any other meter is emulated from its profile alone.

use std::collections::HashMap;

use super::{Dialect, Item};
use crate::instrument::Profile;
use crate::instrument::emulation::EMULATED;
use crate::signal::{Error, Result};

pub enum Reply {
    Done,
    Answer(String),
    Refused,
    /// It and all behind it wait for the next update.
    NotYet,
}

#[derive(Default)]
pub struct State {
    pub update_s: f64,
    pub has_error: bool,
    /// Whether the host has asked about its readings.
    pub is_watched: bool,
    /// Watts, volts and amperes.
    latest: Option<[f64; 3]>,
    is_updated: bool,
    /// Volts and amperes, unless they are automatic.
    ranges: [Option<f64>; 2],
    /// By the long form of their headers.
    settings: HashMap<String, String>,
}

impl State {
    pub fn update(&mut self, means: [f64; 3]) {
        self.is_updated = true;
        // A WT310 that holds its numbers goes on signalling its updates.
        if !self.has("NUMeric:HOLD", &["ON", "1"]) {
            self.latest = Some(means);
        }
    }

    fn take_update(&mut self) -> bool {
        self.is_watched = true;
        std::mem::take(&mut self.is_updated)
    }

    fn is_over(&self, item: usize) -> bool {
        let is_beyond = |n: usize| {
            self.latest
                .zip(self.ranges[n])
                .is_some_and(|(it, range)| it[n + 1].abs() > 1.05 * range)
        };
        if item == 0 { is_beyond(0) || is_beyond(1) } else { is_beyond(item - 1) }
    }

    fn ratio(&self, setting: &str) -> f64 {
        self.settings.get(setting).and_then(|ratio| ratio.parse().ok()).unwrap_or(1.0)
    }

    /// The latest update, with the ratios of the voltage, the current and the power applied.
    fn scaled(&self, [voltage, current, power]: [f64; 3]) -> Option<[f64; 3]> {
        let [watts, volts, amperes] = self.latest?;
        Some([watts * voltage * current * power, volts * voltage, amperes * current])
    }

    fn has(&self, setting: &str, values: &[&str]) -> bool {
        self.settings.get(setting).is_some_and(|value| values.contains(&value.as_str()))
    }
}

/// Whether a header is the short or long form of a pattern such as `VOLTage:RANGe`, in which `#` is
/// any number.
fn matches(header: &str, pattern: &str) -> bool {
    let is_form = |(word, part): (&str, &str)| {
        let (word, part) = part
            .strip_suffix('#')
            .map_or((word, part), |part| (word.trim_end_matches(char::is_numeric), part));
        word == part.to_uppercase() || word == part.replace(char::is_lowercase, "")
    };
    header.split(':').count() == pattern.split(':').count()
        && header.split(':').zip(pattern.split(':')).all(is_form)
}

const HIOKI_SETTINGS: &str = "HEADer RECTifier AVERaging HOLD PEAKhold RS232:ANSWer VOLTage:AUTO \
                              CURRent:AUTO VOLTage:RANGe CURRent:RANGe INTEGrate:STATe SCALe:VT \
                              SCALe:CT";
const YOKOGAWA_SETTINGS: &str = "COMMunicate:HEADer COMMunicate:REMote COMMunicate:VERBose \
                                 COMMunicate:LOCKout STATus:QMESsage STATus:FILTer# SAMPle:RATE \
                                 SAMPle:HOLD INTEGrate:MODE INTEGrate:RESet INTEGrate:STOP";
const WT310_SETTINGS: &str = "RATE HOLD SYSTem:COMMunicate:COMMand NUMeric:FORMat NUMeric:HOLD NUMeric:NORMal:NUMber \
     NUMeric:NORMal:ITEM# MEASure:MHOLd MEASure:AVERaging:STATe INPut:CFACtor INPut:MODE \
     INPut:VOLTage:RANGe INPut:CURRent:RANGe INPut:VOLTage:AUTO INPut:CURRent:AUTO";
const WT210_SETTINGS: &str = "MEASure:ITEM:V MEASure:ITEM:A MEASure:ITEM:W CONFigure:MHOLd \
                              CONFigure:AVERaging:STATe CONFigure:CFACtor CONFigure:MODE \
                              CONFigure:VOLTage:RANGe CONFigure:CURRent:RANGe \
                              CONFigure:VOLTage:AUTO CONFigure:CURRent:AUTO";

/// The switch, and then the ratios of the voltage, the current and the power.
const WT310_SCALING: [&str; 4] = [
    "INPut:SCALing:STATe",
    "INPut:SCALing:VT:ELEMent1",
    "INPut:SCALing:CT:ELEMent1",
    "INPut:SCALing:SFACtor:ELEMent1",
];
const WT210_SCALING: [&str; 4] = [
    "CONFigure:SCALing:STATe",
    "CONFigure:SCALing:PT:ELEMent1",
    "CONFigure:SCALing:CT:ELEMent1",
    "CONFigure:SCALing:SFACtor:ELEMent1",
];

/// Keeps or gives back one of the settings in these lists.
fn setting(state: &mut State, lists: &[&str], header: &str, argument: &str) -> Reply {
    let bare = header.trim_end_matches('?');
    let Some(pattern) = lists.iter().flat_map(|list| list.split(' ')).find(|it| matches(bare, it))
    else {
        return Reply::Refused;
    };
    let key = pattern.replace('#', bare.trim_start_matches(|letter: char| !letter.is_numeric()));
    if bare != header {
        return Reply::Answer(state.settings.get(&key).cloned().unwrap_or_else(|| "0".to_owned()));
    }
    let number = argument.parse::<f64>().ok().filter(|number| (0.001..1e3).contains(number));
    match (pattern.ends_with("RANGe"), pattern.ends_with("RATE"), number) {
        (true, _, Some(range)) => state.ranges[usize::from(pattern.contains("CURR"))] = Some(range),
        (_, true, Some(update_s)) => state.update_s = update_s,
        (false, false, _) => {}
        _ => return Reply::Refused,
    }
    state.settings.insert(key, argument.to_owned());
    Reply::Done
}

fn hioki(state: &mut State, header: &str, argument: &str) -> Reply {
    let bits = |is_set: bool, bits: u32| Reply::Answer((u32::from(is_set) * bits).to_string());
    match header {
        "*IDN?" => Reply::Answer(format!("HIOKI,3334,00,V1.00-{EMULATED}")),
        "*ESR?" => bits(std::mem::take(&mut state.has_error), 32),
        "SCAL?" | "SCALE?" => {
            let ratio = |name| state.settings.get(name).map_or("1", String::as_str);
            Reply::Answer(format!("{};{}", ratio("SCALe:VT"), ratio("SCALe:CT")))
        }
        "ESR0?" => bits(state.take_update(), 128),
        "ESR1?" => bits(state.is_over(0), 4),
        "MEAS?" | "MEASURE?" => {
            state.is_watched = true;
            let ratios = [state.ratio("SCALe:VT"), state.ratio("SCALe:CT"), 1.0];
            let Some(latest) = state.scaled(ratios) else { return Reply::NotYet };
            let text = |name: &str| {
                let item = [["W", "P"], ["V", "U"], ["A", "I"]]
                    .iter()
                    .position(|names| names.contains(&name));
                let (value, header) = (
                    item.map_or(0.0, |item| latest[item]),
                    if state.has("HEADer", &["OFF"]) { String::new() } else { format!("{name} ") },
                );
                let decimals = 4_usize.saturating_sub(value.abs().max(1.0).log10() as usize);
                if item.is_some_and(|item| state.is_over(item)) {
                    format!("{header}+999.99E+9")
                } else {
                    format!("{header}{value:+07.decimals$}E+0")
                }
            };
            Reply::Answer(
                argument.split(',').map(|name| text(name.trim())).collect::<Vec<_>>().join(";"),
            )
        }
        _ => setting(state, &[HIOKI_SETTINGS], header, argument),
    }
}

fn yokogawa(state: &mut State, is_wt310: bool, header: &str, argument: &str) -> Reply {
    let asks = |pattern: &str| header.strip_suffix('?').is_some_and(|bare| matches(bare, pattern));
    let is_armed = state.has("STATus:FILTer1", &["FALL"]);
    let scaling = if is_wt310 { WT310_SCALING } else { WT210_SCALING };
    let [switch, ratios @ ..] = scaling;
    let is_scaling = state.has(switch, &["ON", "1"]);
    if let Some(ratio) = ratios.into_iter().find(|ratio| asks(ratio)) {
        return Reply::Answer(format!("{:.3}", state.ratio(ratio)));
    }
    let latest = state.scaled(ratios.map(|name| if is_scaling { state.ratio(name) } else { 1.0 }));
    let value = |item: Option<usize>| match (item.zip(latest), is_wt310) {
        (Some((item, _)), true) if state.is_over(item) => "INF".to_owned(),
        (Some((item, _)), false) if state.is_over(item) => "9.9E+37".to_owned(),
        (Some((item, latest)), _) => format!("{:.4E}", latest[item]),
        (None, true) => "NAN".to_owned(),
        (None, false) => "9.91E+37".to_owned(),
    };
    Reply::Answer(match header {
        "*IDN?" => {
            format!("YOKOGAWA,{},{EMULATED},F1.03", if is_wt310 { "WT310" } else { "760401" })
        }
        _ if asks("STATus:ERRor") => if std::mem::take(&mut state.has_error) {
            "113,\"Undefined header\""
        } else {
            "0,\"No error\""
        }
        .to_owned(),
        _ if asks("STATus:EESR") => u8::from(state.take_update() && is_armed).to_string(),
        _ if asks("STATus:CONDition") => (64 * u8::from(state.is_over(0))).to_string(),
        _ if asks(switch) => u8::from(is_scaling).to_string(),
        _ if asks("INTEGrate:STATe") => "RESET".to_owned(),
        _ if matches(header, "COMMunicate:WAIT") => {
            return if state.is_updated { Reply::Done } else { Reply::NotYet };
        }
        _ if is_wt310 && asks("NUMeric:NORMal:VALue") => {
            let count = state
                .settings
                .get("NUMeric:NORMal:NUMber")
                .and_then(|it| it.parse().ok())
                .unwrap_or(10_u8);
            let item = |n| {
                ["P", "U", "I"]
                    .iter()
                    .position(|name| state.has(&format!("NUMeric:NORMal:ITEM{n}"), &[name]))
            };
            (1..=count).map(|n| value(item(n))).collect::<Vec<_>>().join(",")
        }
        _ if !is_wt310 && asks("MEASure:VALue") => {
            let on = [("V", 1), ("A", 2), ("W", 0)]
                .into_iter()
                .filter(|it| state.has(&format!("MEASure:ITEM:{}", it.0), &["ON", "1"]));
            on.map(|it| value(Some(it.1))).collect::<Vec<_>>().join(",")
        }
        _ => {
            let own = if is_wt310 { WT310_SETTINGS } else { WT210_SETTINGS };
            return setting(state, &[YOKOGAWA_SETTINGS, own, &scaling.join(" ")], header, argument);
        }
    })
}

fn from_profile(state: &mut State, identity: &str, dialect: &Dialect, line: &str) -> Reply {
    let bits = |register: &Option<super::dialect::Register>, is_set: &mut dyn FnMut() -> bool| {
        register
            .as_ref()
            .filter(|it| it.query == line)
            .map(|it| (u32::from(is_set()) * it.mask.unwrap_or(1)).to_string())
    };
    let interval_s =
        dialect.update.iter().flat_map(|it| it.values.iter().map(move |value| (it, value)));
    if let Some((_, &update_s)) = interval_s
        .into_iter()
        .find(|(it, value)| it.command.replace("{}", &value.to_string()) == line)
    {
        state.update_s = update_s;
    }
    if line == dialect.read {
        state.is_watched = true;
        let value = |item| {
            Item::RECORDED
                .iter()
                .position(|it| it.0 == item)
                .zip(state.latest)
                .map_or(f64::NAN, |(n, latest)| latest[n])
        };
        return Reply::Answer(
            dialect
                .values
                .iter()
                .map(|&item| format!("{:E}", value(item)))
                .collect::<Vec<_>>()
                .join(","),
        );
    }
    let answer = (line == "*IDN?").then(|| format!("{identity},{EMULATED},1.0"));
    let answer = answer.or_else(|| bits(&dialect.updated, &mut || state.take_update()));
    answer
        .or_else(|| bits(&dialect.errors, &mut || false))
        .or_else(|| bits(&dialect.over_range, &mut || false))
        .map_or(Reply::Done, Reply::Answer)
}

pub enum Meter {
    Hioki,
    Wt310,
    Wt210,
    Other(String, Box<Dialect>),
}

impl Meter {
    pub fn of(profile: &Profile) -> Result<(Self, State)> {
        let (dialect, identity) = profile
            .scpi
            .as_ref()
            .zip(profile.identity.first())
            .ok_or_else(|| Error::input("the profile has no `[scpi]`", "add it"))?;
        let (meter, update_s) = match identity.as_str() {
            "HIOKI,3334" => (Self::Hioki, 0.2),
            "YOKOGAWA,WT310" => (Self::Wt310, 0.25),
            "YOKOGAWA,760401" => (Self::Wt210, 0.25),
            _ => (Self::Other(identity.clone(), dialect.clone().into()), dialect.update_s),
        };
        Ok((meter, State { update_s, ..State::default() }))
    }

    /// A line's commands. A profile's are known only as whole lines.
    pub fn units<'a>(&self, line: &'a str) -> Vec<&'a str> {
        let units = line.split(|letter| letter == ';' && !matches!(self, Self::Other(..)));
        units.map(str::trim).filter(|unit| !unit.is_empty()).collect()
    }

    pub fn obey(&self, state: &mut State, command: &str) -> Reply {
        let upper = command.trim_start_matches(':').to_uppercase();
        let (header, argument) = upper.split_once(' ').unwrap_or((&upper, ""));
        match self {
            _ if header == "*CLS" => {
                (state.has_error, state.is_updated) = (false, false);
                Reply::Done
            }
            Self::Hioki => hioki(state, header, argument),
            Self::Wt310 => yokogawa(state, true, header, argument),
            Self::Wt210 => yokogawa(state, false, header, argument),
            Self::Other(identity, dialect) => from_profile(state, identity, dialect, command),
        }
    }
}
