//! macOS's `powermetrics`: a block of text for each sample, under a line with its date.

use std::sync::LazyLock;

use jiff::tz::TimeZone;
use regex::Regex;

use super::{Samples, Tool};
use crate::formats::cells::unreadable;
use crate::formats::dates::{DateOrder, Spelled};
use crate::formats::table::Traits;
use crate::signal::secrets::pattern;
use crate::signal::{Result, to_ns};

static START: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^\*\*\* (Sampled|Summary) system activity \((.+?)\) \(([\d.]+) ?ms elapsed\)")
});
static READING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^([A-Z][^:(]*?)(?: \([^)]*\))?: +([\d.]+) ?(mW|W|MHz|%|C)(?:\s|$)"));

/// The dates are whole seconds, so the intervals give the times until they are this far from them.
const MAX_SLIP_NS: u64 = 1_500_000_000;

#[derive(Clone, Default)]
pub struct Powermetrics {
    last_ns: Option<i64>,
}

impl Tool for Powermetrics {
    fn of(lines: &[String]) -> Option<Self> {
        lines.iter().any(|line| START.is_match(line)).then(Self::default)
    }

    fn traits(&self) -> Traits {
        Traits::of_tool("powermetrics")
    }

    fn read(&mut self, line: &str, samples: &mut Samples<'_>) -> Result<()> {
        if let Some(start) = START.captures(line) {
            samples.end();
            if &start[1] == "Summary" {
                return Ok(());
            }
            let date = start[2].as_bytes();
            let dated_ns = Spelled::of(date)
                .and_then(|it| it.unix_ns(DateOrder::Mdy, &TimeZone::UTC, None))
                .ok_or_else(|| {
                    unreadable(date, "a date and time", "use the log as it was written")
                })?;
            let elapsed_ns = to_ns(start[3].parse().unwrap_or(0.0) / 1e3);
            let counted_ns = self.last_ns.map(|last_ns| last_ns.saturating_add(elapsed_ns));
            let time_ns =
                counted_ns.filter(|it| it.abs_diff(dated_ns) <= MAX_SLIP_NS).unwrap_or(dated_ns);
            self.last_ns = Some(time_ns);
            samples.begin();
            samples.set("time [ns]", &time_ns.to_string());
        } else if let Some(reading) = READING.captures(line) {
            // Each core's figures would bury the powers.
            let is_of_core = reading[1].split(' ').any(|word| word.parse::<u32>().is_ok());
            if !is_of_core {
                samples.set(format!("{} [{}]", &reading[1], &reading[3]), &reading[2]);
            }
        }
        Ok(())
    }
}
