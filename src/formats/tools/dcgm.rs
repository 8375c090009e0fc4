//! `dcgmi dmon`: a header of short names that comes again and again, and a row for each GPU.

use super::{Samples, TIME, Tool, stamp};
use crate::formats::nvidia_smi::POLLING_PAUSE_NS;
use crate::formats::table::Traits;
use crate::signal::Result;

/// DCGM reads NVML, so its fields take the names that nvidia-smi gives them.
const FIELDS: [(&str, &str); 9] = [
    ("POWER", "power.draw [W]"),
    ("PMLMT", "power.limit [W]"),
    ("TOTEC", "total_energy [mJ]"),
    ("TMPTR", "temperature.gpu [C]"),
    ("MMTMP", "temperature.memory [C]"),
    ("SMCLK", "clocks.sm [MHz]"),
    ("MMCLK", "clocks.memory [MHz]"),
    ("GPUTL", "utilization.gpu [%]"),
    ("MCUTL", "utilization.memory [%]"),
];

#[derive(Clone, Default)]
pub struct Dcgm {
    headings: Vec<String>,
}

fn fields_of(line: &str) -> Option<&str> {
    line.split_once("#Entity").or_else(|| line.split_once("# Entity")).map(|it| it.1)
}

impl Tool for Dcgm {
    fn of(lines: &[String]) -> Option<Self> {
        let is_header = |line: &String| fields_of(line).is_some_and(|it| !it.contains(','));
        lines.iter().any(is_header).then(Self::default)
    }

    fn traits(&self) -> Traits {
        Traits {
            rate_hint: "its default is --rate 1",
            ..Traits::of_gpus("dcgmi dmon", POLLING_PAUSE_NS)
        }
    }

    fn read(&mut self, line: &str, samples: &mut Samples<'_>) -> Result<()> {
        if let Some(fields) = fields_of(line) {
            let heading =
                |field| FIELDS.iter().find(|it| it.0 == field).map_or(field, |it| it.1).to_owned();
            self.headings = fields.split_whitespace().map(heading).collect();
            return Ok(());
        }
        // A MIG instance is `GPU-I`, and has no power of its own.
        let Some((prefix, rest)) = line.split_once("GPU ") else { return Ok(()) };
        let cells = Vec::from_iter(rest.split_whitespace());
        let is_row =
            !self.headings.is_empty() && cells.first().is_some_and(|it| it.parse::<u32>().is_ok());
        if !is_row || !samples.is_whole(cells.len(), self.headings.len() + 1)? {
            return Ok(());
        }
        samples.begin();
        if !stamp(prefix).is_empty() {
            samples.set(TIME, stamp(prefix));
        }
        samples.set("gpu", cells[0]);
        self.headings
            .iter()
            .zip(&cells[1..])
            .for_each(|(heading, cell)| samples.set(heading, cell));
        samples.end();
        Ok(())
    }
}
