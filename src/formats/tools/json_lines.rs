//! A JSON object on each line, whose keys name the columns.

use serde_json::{Map, Value};

use super::{Samples, Tool};
use crate::formats::cells::DecimalMark;
use crate::formats::table::Traits;
use crate::signal::{Error, Result};

#[derive(Clone)]
pub struct JsonLines;

fn object(line: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(line)
}

/// What lies deeper is named by its path, as `gpus.0.power_w`.
fn flatten(name: String, value: &Value, samples: &mut Samples<'_>) {
    match value {
        Value::Object(all) => {
            all.iter().for_each(|(key, it)| flatten(format!("{name}.{key}"), it, samples))
        }
        Value::Array(all) => {
            all.iter()
                .enumerate()
                .for_each(|(at, it)| flatten(format!("{name}.{at}"), it, samples));
        }
        Value::String(text) => samples.set(name, text),
        other => samples.set(name, &other.to_string()),
    }
}

impl Tool for JsonLines {
    fn of(lines: &[String]) -> Option<Self> {
        (lines.len() > 1 && lines[..2].iter().all(|line| object(line).is_ok())).then_some(Self)
    }

    fn traits(&self) -> Traits {
        Traits { decimal: Some(DecimalMark::Point), ..Traits::of("JSON lines") }
    }

    fn read(&mut self, line: &str, samples: &mut Samples<'_>) -> Result<()> {
        let object = match object(line) {
            Ok(object) => object,
            Err(_) if line.is_empty() => return Ok(()),
            Err(_) if samples.found.is_unterminated => return samples.is_whole(0, 1).map(drop),
            Err(error) => {
                return Err(Error::input(
                    format!("the line is no JSON object: {error}"),
                    "correct or remove it",
                ));
            }
        };
        samples.begin();
        object.into_iter().for_each(|(key, value)| flatten(key, &value, samples));
        samples.end();
        Ok(())
    }
}
