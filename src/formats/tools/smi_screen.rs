//! Plain `nvidia-smi -l`: a date, and a drawn table with two lines for each GPU.

use std::sync::LazyLock;

use regex::Regex;

use super::{Samples, TIME, Tool};
use crate::formats::dates::Spelled;
use crate::formats::nvidia_smi::WHOLE_SECONDS_PAUSE_NS;
use crate::formats::table::Traits;
use crate::signal::Result;
use crate::signal::secrets::pattern;

/// Its index, and then its bus in the next box.
static CARD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\|\s+(\d+)\s[^|]*\|\s*[[:xdigit:]]+:[[:xdigit:]]{2}:"));
/// Fan, temperature, state, and the power over its limit; then the memory and the utilisation.
static FIGURES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^\|\s*\S+\s+(\S+)\s+(\S+)\s+(\S+)\s+/\s+(\S+)\s*\|(?:[^|]*\|\s*(\d+)%)?")
});

#[derive(Clone, Default)]
pub struct SmiScreen {
    time: Option<String>,
    /// The GPU of the line before.
    index: Option<String>,
}

impl Tool for SmiScreen {
    fn of(lines: &[String]) -> Option<Self> {
        lines.iter().any(|line| line.contains("Pwr:Usage/Cap")).then(Self::default)
    }

    fn traits(&self) -> Traits {
        Traits { is_log: false, ..Traits::of_gpus("nvidia-smi -l", WHOLE_SECONDS_PAUSE_NS) }
    }

    fn read(&mut self, line: &str, samples: &mut Samples<'_>) -> Result<()> {
        if let Some((index, figures)) = self.index.take().zip(FIGURES.captures(line)) {
            samples.begin();
            self.time.iter().for_each(|time| samples.set(TIME, time));
            samples.set("index", &index);
            samples.set("power.draw [W]", &figures[3]);
            samples.set("power.limit [W]", &figures[4]);
            samples.set("temperature.gpu [C]", &figures[1]);
            samples.set("pstate", &figures[2]);
            figures.get(5).iter().for_each(|it| samples.set("utilization.gpu [%]", it.as_str()));
            samples.end();
        } else if let Some(card) = CARD.captures(line) {
            self.index = Some(card[1].to_owned());
        } else if Spelled::of(line.as_bytes()).is_some_and(|it| it.has_date()) {
            self.time = Some(line.to_owned());
        }
        Ok(())
    }
}
