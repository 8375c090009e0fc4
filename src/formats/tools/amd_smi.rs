//! `amd-smi monitor`: columns between spaces, whose cells carry their units.

use super::{Samples, TIME, Tool};
use crate::formats::cells::{is_absent, starts_with_digit};
use crate::formats::nvidia_smi::WHOLE_SECONDS_PAUSE_NS;
use crate::formats::table::Traits;
use crate::signal::Result;

#[derive(Clone, Default)]
pub struct AmdSmi {
    header: Vec<String>,
}

fn is_header(words: &[&str]) -> bool {
    matches!(words, ["GPU", ..] | ["TIMESTAMP", "GPU", ..])
        && words.contains(&"POWER")
        && words.iter().all(|word| !word.contains(char::is_lowercase) && !word.contains(['[', '(']))
}

/// `183 W` and `0.3/ 48.0 GB` are one cell each.
fn cells_of(words: &[&str]) -> Vec<String> {
    let mut cells: Vec<String> = Vec::new();
    for word in words {
        let is_value = starts_with_digit(word.as_bytes()) || is_absent(word.as_bytes());
        match cells.last_mut() {
            Some(last) if last.ends_with('/') || !is_value => *last += &format!(" {word}"),
            _ => cells.push((*word).to_owned()),
        }
    }
    cells
}

impl Tool for AmdSmi {
    fn of(lines: &[String]) -> Option<Self> {
        let has_header = lines.iter().any(|it| is_header(&Vec::from_iter(it.split_whitespace())));
        has_header.then(Self::default)
    }

    fn traits(&self) -> Traits {
        Traits {
            rate_hint: "`amd-smi monitor --watch` logs the times",
            ..Traits::of_gpus("amd-smi monitor", WHOLE_SECONDS_PAUSE_NS)
        }
    }

    fn read(&mut self, line: &str, samples: &mut Samples<'_>) -> Result<()> {
        let words = Vec::from_iter(line.split_whitespace());
        if is_header(&words) {
            self.header = words.iter().map(|word| word.to_lowercase()).collect();
            return Ok(());
        }
        let cells = cells_of(&words);
        let is_row = !self.header.is_empty() && starts_with_digit(line.as_bytes());
        if !is_row || !samples.is_whole(cells.len(), self.header.len())? {
            return Ok(());
        }
        let named = || self.header.iter().map(String::as_str).zip(&cells);
        // Each partition of a card has a row, and the power is the card's.
        if named().any(|(name, cell)| name == "xcp" && cell.parse().is_ok_and(|it: u32| it > 0)) {
            return Ok(());
        }
        samples.begin();
        for (name, cell) in named().filter(|it| !["xcp", "vram_usage"].contains(&it.0)) {
            samples.set(if name == "timestamp" { TIME } else { name }, cell);
        }
        samples.end();
        Ok(())
    }
}
