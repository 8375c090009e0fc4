//! A meter's commands, as its profile's `[scpi]` table gives them.

use serde::Deserialize;

/// What a position in the meter's reply holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    Power,
    Voltage,
    Current,
    /// Something that is not recorded.
    Other,
}

impl Item {
    /// In the order of an emulator's converters.
    pub const RECORDED: [(Self, &str, &str); 3] = [
        (Self::Power, "power", "W"),
        (Self::Voltage, "voltage", "V"),
        (Self::Current, "current", "A"),
    ];
}

/// A query whose answer is a number: true if it has a bit of `mask`, or with no mask if it is not
/// 0.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Register {
    pub query: String,
    pub mask: Option<u32>,
}

impl Register {
    /// `None` if the answer is no number.
    pub fn is_set(&self, answer: &str) -> Option<bool> {
        let bits = *numbers(answer).first()?;
        bits.is_finite().then(|| self.mask.map_or(bits != 0.0, |mask| bits as u32 & mask != 0))
    }
}

/// A command with `{}` for its value.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setting {
    pub command: String,
    pub values: Vec<f64>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dialect {
    #[serde(default = "line_feed")]
    pub line_end: String,
    /// Sent before errors can be asked for, and so not checked.
    #[serde(default)]
    pub prepare: Vec<String>,
    pub errors: Option<Register>,
    #[serde(default)]
    pub setup: Vec<String>,
    /// A refusal of these is a warning.
    #[serde(default)]
    pub optional_setup: Vec<String>,
    pub voltage_range: Option<Setting>,
    pub current_range: Option<Setting>,
    /// A query for the transformer ratios by which it multiplies its readings: the voltage's, the
    /// current's, and any further ones of the power.
    pub ratios: Option<String>,
    /// Set while it applies them. Without this it always does.
    pub scaling: Option<Register>,
    /// Its limits of error hold only above this share of a range.
    #[serde(default)]
    pub least_share: f64,
    pub update_s: f64,
    pub update: Option<Setting>,
    /// Set by an update, and cleared by being read.
    pub updated: Option<Register>,
    pub read: String,
    pub values: Vec<Item>,
    pub over_range: Option<Register>,
    /// A magnitude from this on stands for no value.
    #[serde(default = "scpi_infinity")]
    pub invalid_from: f64,
    #[serde(default)]
    pub release: Vec<String>,
}

fn line_feed() -> String {
    "\n".to_owned()
}

fn scpi_infinity() -> f64 {
    9e37
}

impl Dialect {
    pub fn fault(&self) -> Option<&'static str> {
        let count = |wanted| self.values.iter().filter(|&&item| item == wanted).count();
        let is_interval = |seconds: &f64| (0.001..=60.0).contains(seconds);
        if count(Item::Power) != 1 || count(Item::Voltage) > 1 || count(Item::Current) > 1 {
            Some("`values` must name `power`, and nothing but `other` twice")
        } else if !(is_interval(&self.update_s)
            && self.update.iter().flat_map(|it| &it.values).all(is_interval))
        {
            Some("the time between updates must be from 0.001 to 60 s")
        } else if !self.read.contains('?') || !self.line_end.ends_with(['\n', '\r']) {
            Some("`read` must be a query, and `line_end` a line's end")
        } else {
            None
        }
    }
}

/// The numbers in a reply, with or without headers. What is no number is NaN.
pub fn numbers(reply: &str) -> Vec<f64> {
    let number = |part: &str| {
        part.split_whitespace().last().and_then(|word| word.parse().ok()).unwrap_or(f64::NAN)
    };
    reply.split([',', ';']).map(number).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_are_read_with_or_without_headers() {
        for reply in [
            "+150.00E+0;+020.00E+0;+03.000E+3",
            "V +150.00E+0;A +020.00E+0;W +03.000E+3",
            "150,20,3000",
        ] {
            assert_eq!(numbers(reply), [150.0, 20.0, 3000.0]);
        }
        assert!(numbers("103.79E+00,INF,NAN")[1..].iter().all(|value| !value.is_finite()));
        let errors = Register { query: String::new(), mask: None };
        assert_eq!(
            ["+0,\"No error\"", "113,\"Undefined header\"", "what"].map(|it| errors.is_set(it)),
            [Some(false), Some(true), None]
        );
    }
}
