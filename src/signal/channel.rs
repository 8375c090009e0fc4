//! What a channel's values are, how codes become units, and what is known of their error.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Domain, ErrorTerm, Measurand};

/// The rail of a meter that measures the whole machine.
pub const WALL: &str = "wall";

/// The type in which a channel's values are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Storage {
    /// A converter's own unsigned 16-bit codes.
    Code,
    Number,
    Integer,
    Text,
}

/// What one value says about the signal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    /// The signal at that instant.
    Point,
    /// A sensor's latest update, repeated until the next.
    Held,
    /// A running total, repeated until its next update. It falls only if it was reset.
    Counter,
    /// The mean since the row before.
    Mean,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Channel {
    pub name: String,
    pub unit: Option<String>,
    pub storage: Storage,
    pub reading: Reading,
    /// As its sensor states it. [`Stream::measurand`](super::Stream::measurand) also infers it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measurand: Option<Measurand>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<ErrorTerm>,
    /// Sources of error whose size nobody states. [`Self::all_errors`] gives each an allowance.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_errors: Vec<String>,
    /// How many values are missing for each reason that the source gave.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub missing_reasons: BTreeMap<String, u64>,
    /// The time that a reading averages over, where its maker states one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window_s: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub domain: Option<Domain>,
    /// The values that its certificate covers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calibrated_range: Option<[f64; 2]>,
    /// More power than its device can draw, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub impossible_w: Option<f64>,
    /// The time before its first row that a [`Reading::Mean`] covers, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_interval_s: Option<f64>,
}

impl Channel {
    pub fn new(name: impl Into<String>, unit: Option<&str>, storage: Storage) -> Self {
        Self {
            name: name.into(),
            unit: unit.map(str::to_owned),
            storage,
            reading: Reading::Point,
            measurand: None,
            errors: Vec::new(),
            unknown_errors: Vec::new(),
            missing_reasons: BTreeMap::new(),
            window_s: None,
            domain: None,
            calibrated_range: None,
            impossible_w: None,
            first_interval_s: None,
        }
    }

    pub fn add_missing(&mut self, reasons: BTreeMap<String, u64>) {
        for (reason, count) in reasons {
            let total = self.missing_reasons.entry(reason).or_default();
            *total = total.saturating_add(count);
        }
    }

    pub fn u95_at(&self, value: f64) -> f64 {
        super::error_term::u95_at(&self.all_errors(&self.name, None, value.abs()), value)
    }

    pub fn is_in(&self, unit: &str) -> bool {
        self.unit.as_deref() == Some(unit) && self.storage != Storage::Text
    }

    /// The rail whose current this is.
    pub fn current_of(&self) -> Option<&str> {
        self.name.strip_suffix(".current").filter(|_| self.is_in("A"))
    }

    /// The rail whose power this is, as a meter gives it.
    pub fn power_of(&self) -> Option<&str> {
        self.name.strip_suffix(".power").filter(|_| self.is_in("W"))
    }

    /// The rail whose voltage this is.
    pub fn voltage_of(&self) -> Option<&str> {
        self.name.strip_suffix(".voltage").filter(|_| self.is_in("V"))
    }
}

/// `slope × input + offset`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Linear {
    pub slope: f64,
    pub offset: f64,
}

impl Linear {
    pub const IDENTITY: Self = Self { slope: 1.0, offset: 0.0 };

    pub fn apply(self, input: f64) -> f64 {
        self.slope * input + self.offset
    }

    pub fn invert(self, output: f64) -> f64 {
        (output - self.offset) / self.slope
    }

    pub fn then(self, next: Self) -> Self {
        Self { slope: self.slope * next.slope, offset: next.apply(self.offset) }
    }
}

/// Stored value to volts at the instrument's input, then to the channel's unit.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    pub to_volts: Linear,
    pub to_unit: Linear,
    /// Stored values at or below this are clipped.
    pub clip_low: Option<f64>,
    /// Stored values at or above this are clipped.
    pub clip_high: Option<f64>,
    /// How long after its row's time a multiplexed converter takes this channel.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub skew_s: f64,
}

fn is_zero(value: &f64) -> bool {
    *value == 0.0
}

impl Scale {
    pub const IDENTITY: Self = Self {
        to_volts: Linear::IDENTITY,
        to_unit: Linear::IDENTITY,
        clip_low: None,
        clip_high: None,
        skew_s: 0.0,
    };

    /// Of a converter that clips at both ends of its codes.
    pub fn of_codes(to_volts: Linear, max_code: u16) -> Self {
        Self { to_volts, clip_low: Some(0.0), clip_high: Some(max_code.into()), ..Self::IDENTITY }
    }

    pub fn overall(&self) -> Linear {
        self.to_volts.then(self.to_unit)
    }

    pub fn clips(&self, stored: f64) -> bool {
        self.clip_low.is_some_and(|low| stored <= low)
            || self.clip_high.is_some_and(|high| stored >= high)
    }
}
