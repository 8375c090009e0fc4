//! A Jetson's `tegrastats`: a line for each sample, with each rail as `NAME NOW/MEAN` in milliwatts.

use std::sync::LazyLock;

use regex::Regex;

use super::{Samples, TIME, Tool, stamp};
use crate::formats::table::Traits;
use crate::signal::Result;
use crate::signal::secrets::pattern;

static START: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bRAM (\d+)/\d+MB \(lfb "));
static RAIL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b([A-Z][A-Z0-9_]*) (\d+)(?:mW)?/\d+(?:mW)?(?:/\S+)?(?:\s|$)"));
static LOAD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b([A-Z0-9]+_FREQ) (\d+)%"));
static TEMPERATURE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(\w+)@(-?[\d.]+)C\b"));

/// What a zone that is switched off reads.
const NO_TEMPERATURE: &str = "-256";

#[derive(Clone)]
pub struct Tegrastats;

impl Tool for Tegrastats {
    fn of(lines: &[String]) -> Option<Self> {
        lines.iter().any(|line| START.is_match(line)).then_some(Self)
    }

    fn traits(&self) -> Traits {
        Traits {
            is_american: true,
            rate_hint: "its default is --rate 1",
            ..Traits::of_tool("tegrastats")
        }
    }

    fn read(&mut self, line: &str, samples: &mut Samples<'_>) -> Result<()> {
        let Some(memory) = START.captures(line) else { return Ok(()) };
        samples.begin();
        let time = stamp(&line[..memory.get_match().start()]);
        if !time.is_empty() {
            samples.set(TIME, time);
        }
        RAIL.captures_iter(line).for_each(|it| samples.set(format!("{} [mW]", &it[1]), &it[2]));
        LOAD.captures_iter(line).for_each(|it| samples.set(format!("{} [%]", &it[1]), &it[2]));
        for zone in TEMPERATURE.captures_iter(line).filter(|it| &it[2] != NO_TEMPERATURE) {
            samples.set(format!("temperature.{} [C]", &zone[1]), &zone[2]);
        }
        samples.set("RAM [MiB]", &memory[1]);
        samples.end();
        Ok(())
    }
}
