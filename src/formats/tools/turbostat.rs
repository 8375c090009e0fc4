//! `turbostat`: a header, a row for the whole machine and one for each CPU, at every interval.

use super::{Samples, Tool};
use crate::formats::cells::starts_with_digit;
use crate::formats::table::Traits;
use crate::signal::Result;

const FIGURES: [&str; 6] = ["PkgWatt", "CorWatt", "RAMWatt", "Pkg_J", "Bzy_MHz", "Avg_MHz"];

/// The row for the whole machine has `-` in these.
const TOPOLOGY: [&str; 8] = ["Package", "Die", "Node", "L3", "Core", "CPU", "APIC", "X2APIC"];

#[derive(Clone, Default)]
pub struct Turbostat {
    header: Vec<String>,
}

/// A script's table may have the same names, beside a date.
fn is_header(words: &[&str]) -> bool {
    let is_of_script = |word: &&str| ["time", "timestamp", "date"].contains(&&*word.to_lowercase());
    words.iter().any(|word| FIGURES.contains(word))
        && !words.iter().any(|word| word.contains([',', ';']) || is_of_script(word))
        && !words.iter().any(|word| starts_with_digit(word.as_bytes()))
}

impl Tool for Turbostat {
    fn of(lines: &[String]) -> Option<Self> {
        let has_header = lines.iter().any(|it| is_header(&Vec::from_iter(it.split_whitespace())));
        has_header.then(Self::default)
    }

    fn traits(&self) -> Traits {
        Traits {
            is_log: true,
            rate_hint: "its default of 5 s is --rate 0.2, and `turbostat --enable \
                        Time_Of_Day_Seconds` logs the times",
            ..Traits::of_tool("turbostat")
        }
    }

    fn read(&mut self, line: &str, samples: &mut Samples<'_>) -> Result<()> {
        let cells = Vec::from_iter(line.split_whitespace());
        if is_header(&cells) {
            self.header = cells.into_iter().map(str::to_owned).collect();
            return Ok(());
        }
        let is_topology = |name: &String| TOPOLOGY.contains(&name.as_str());
        let is_figure = |cell: &&str| cell.starts_with('-') || starts_with_digit(cell.as_bytes());
        let is_summary = !self.header.is_empty()
            && cells.iter().take(2).all(is_figure)
            && self
                .header
                .iter()
                .position(is_topology)
                .is_none_or(|at| cells.get(at) == Some(&"-"));
        if !is_summary || cells.is_empty() || !samples.is_whole(cells.len(), self.header.len())? {
            return Ok(());
        }
        samples.begin();
        for (name, cell) in self.header.iter().zip(cells).filter(|it| !is_topology(it.0)) {
            let unit = match name.as_str() {
                name if name.contains('%') => " [%]",
                name if name.ends_with("Tmp") => " [C]",
                name if name.ends_with("_J") => " [J]",
                _ => "",
            };
            samples.set(format!("{name}{unit}"), cell);
        }
        samples.end();
        Ok(())
    }
}
