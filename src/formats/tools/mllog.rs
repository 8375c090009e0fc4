//! MLPerf's power logs: `:::MLLOG` and a JSON object on each line.

use serde::Deserialize;
use serde_json::Value;

use super::{Samples, Tool};
use crate::formats::table::{Mark, Traits};
use crate::signal::{Code, Error, Result};

const TAG: &str = ":::MLLOG";

#[derive(Deserialize)]
struct Entry {
    time_ms: serde_json::Number,
    key: String,
    #[serde(default)]
    value: Value,
}

#[derive(Clone)]
pub struct Mllog;

impl Tool for Mllog {
    fn of(lines: &[String]) -> Option<Self> {
        lines.iter().any(|line| line.contains(TAG)).then_some(Self)
    }

    fn traits(&self) -> Traits {
        Traits { reading: None, ..Traits::of_tool("MLPerf's MLLOG") }
    }

    fn read(&mut self, line: &str, samples: &mut Samples<'_>) -> Result<()> {
        let Some((_, json)) = line.split_once(TAG) else { return Ok(()) };
        let Entry { time_ms, key, value } = match serde_json::from_str(json) {
            Ok(entry) => entry,
            Err(_) if samples.found.is_unterminated => return samples.is_whole(0, 1).map(drop),
            Err(_) if !json.contains("power_reading") => return Ok(()),
            Err(error) => {
                return Err(Error::input(
                    format!("the entry cannot be read: {error}"),
                    "correct or remove the line",
                ));
            }
        };
        match key.as_str() {
            "power_reading" => {
                samples.begin();
                samples.set("time [ms]", &time_ms.to_string());
                samples.set("power [W]", value.to_string().trim_matches('"'));
                samples.end();
            }
            "power_measurement_start" | "power_measurement_stop" => {
                let time_us = (time_ms.as_f64().unwrap_or(0.0) * 1e3).round() as i64;
                let name = key.replace("_start", "");
                samples.found.marks.push(Mark { time_ns: time_us.saturating_mul(1000), name });
            }
            "conversion_eff" if value.as_f64() != Some(1.0) => samples.found.diagnostics.add(
                Code::Assumed,
                format!("MLPerf multiplies its power by {value:.20}, which was not done; --scale power=FACTOR does"),
            ),
            _ => {}
        }
        Ok(())
    }
}
