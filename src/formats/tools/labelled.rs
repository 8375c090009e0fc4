//! Any text with dates and labelled watts, as `nvidia-smi -q`, `ipmitool` and scripts print.

use std::sync::LazyLock;

use regex::Regex;

use super::{Samples, TIME, Tool};
use crate::formats::dates;
use crate::formats::table::{MAX_COLUMNS, Traits};
use crate::signal::secrets::pattern;
use crate::signal::{Code, Result};

/// Up to five words, a colon or an equals sign, and a power. A bare `300 W` may be anything.
static READING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b([A-Za-z][\w.]*(?: [\w.]+){0,4})\s*[:=]\s*(-?\d[\d.,]*) ?(mW|kW|W|[Ww]atts?)\b")
});

/// A text that gives a power fewer times only mentions it.
const MIN_SAMPLES: usize = 3;

#[derive(Clone)]
pub struct Labelled {
    /// Each date follows the lines that it is of, as `ipmitool dcmi power reading` has it.
    is_dated_below: bool,
}

impl Tool for Labelled {
    fn of(lines: &[String]) -> Option<Self> {
        let lines_with =
            |has: fn(&str) -> bool| Vec::from_iter((0..lines.len()).filter(|&at| has(&lines[at])));
        let readings = lines_with(|line| READING.is_match(line));
        let dated = (readings.len() >= MIN_SAMPLES)
            .then(|| lines_with(|line| dates::find_in(line).is_some()))?;
        // In a table, a date is followed by the readings.
        let is_log = dated.len() >= MIN_SAMPLES && readings[readings.len() - 1] > dated[1];
        is_log.then(|| Self {
            is_dated_below: readings[0] < dated[0] && !readings.contains(&dated[0]),
        })
    }

    fn traits(&self) -> Traits {
        Traits {
            decimal: None,
            is_one_device: false,
            ..Traits::of_tool("text with labelled watts")
        }
    }

    fn read(&mut self, line: &str, samples: &mut Samples<'_>) -> Result<()> {
        let time = dates::find_in(line);
        if self.is_dated_below && samples.open.is_none() || !self.is_dated_below && time.is_some() {
            samples.begin();
        }
        let rest = time.map_or(line.to_owned(), |time| line.replacen(time, ";", 1));
        for reading in READING.captures_iter(&rest) {
            let heading = |turn| match turn {
                1 => format!("{} [{}]", &reading[1], &reading[3]),
                _ => format!("{} {turn} [{}]", &reading[1], &reading[3]),
            };
            let free = (1..=MAX_COLUMNS).map(heading).find(|heading| !samples.has(heading));
            free.into_iter().for_each(|heading| samples.set(heading, &reading[2]));
            samples.found.diagnostics.add(
                Code::Assumed,
                "it is no table, so each label before a number of watts was taken for a channel; \
                 --preview shows them",
            );
        }
        if let Some(time) = time {
            samples.set(TIME, time);
            if self.is_dated_below {
                samples.end();
            }
        }
        Ok(())
    }
}
