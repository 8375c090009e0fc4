//! The two ways in which a plan serves a slow sensor: bursts, and the load that calibrates it.

use serde::Deserialize;
use toml::Spanned;

use super::Reader;
use crate::signal::{Burst, Result};

/// A card raises its clocks within this.
const USUAL_RISE_S: f64 = 0.5;

/// A burst lasts for this many of the sensor's values beyond that. Up to six go to its two edges.
const VALUES_PER_BURST: f64 = 16.0;
const USUAL_SENSOR_S: f64 = 0.1;
const MAX_CALLS_PER_BURST: f64 = 200_000.0;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BurstsText {
    enabled: Option<bool>,
    burst_s: Option<Spanned<f64>>,
    rise_s: Option<Spanned<f64>>,
}

impl BurstsText {
    pub fn is_on(&self) -> bool {
        self.enabled.unwrap_or(true)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SensorLoadText {
    dwell_s: Option<Spanned<f64>>,
    card: Option<bool>,
    processors: Option<bool>,
}

/// Each call becomes as many as fill this time.
#[derive(Debug, Clone, Copy)]
pub struct Bursts {
    pub burst_s: f64,
    rise_s: f64,
    /// The time over which a burst's start is spread, so that it meets the sensor in any phase.
    pub phase_s: f64,
}

impl Bursts {
    pub fn of(&self, call_s: f64) -> Burst {
        Burst {
            calls: (self.burst_s / call_s).ceil().clamp(1.0, MAX_CALLS_PER_BURST) as u32,
            rise_ms: (1e3 * self.rise_s).round() as u32,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct SensorLoad {
    pub dwell_s: f64,
    pub card: bool,
    pub cpus: bool,
}

impl Reader<'_> {
    pub(super) fn bursts(&self, text: &BurstsText) -> Result<Bursts> {
        let phase_s =
            self.setting.sensor_window_s.max(self.setting.slowest_period_s).max(USUAL_SENSOR_S);
        let rise_s = self.seconds("rise_s", &text.rise_s, 0.0)?.unwrap_or(USUAL_RISE_S);
        let burst_s = self.seconds("burst_s", &text.burst_s, 2.0 * rise_s + 0.01)?;
        Ok(Bursts {
            burst_s: burst_s.unwrap_or(rise_s + VALUES_PER_BURST * phase_s),
            rise_s,
            phase_s,
        })
    }

    pub(super) fn sensor_load(&self, text: &SensorLoadText) -> Result<SensorLoad> {
        let dwell_s = self.seconds("dwell_s", &text.dwell_s, 0.1)?.unwrap_or(3.0);
        Ok(SensorLoad {
            dwell_s,
            card: text.card.unwrap_or(true),
            cpus: text.processors.unwrap_or(false),
        })
    }
}
