//! nvidia-smi's logs: `--query-gpu` and `dmon`.

use super::records::{Separator, Text};
use super::table::{Table, Traits};
use crate::signal::{Result, units};

/// A sensor holds its value for 100 ms or so, so a shorter pause in polling loses nothing.
pub const POLLING_PAUSE_NS: i64 = 250_000_000;

/// `dmon` writes whole seconds, so now and then it skips one.
pub const WHOLE_SECONDS_PAUSE_NS: i64 = 2_000_000_000;

/// The fields that tell one card from another, the surest first.
pub const CARD_FIELDS: [&str; 10] = [
    "index",
    "gpu",
    "uuid",
    "gpu_uuid",
    "pci.bus_id",
    "gpu_bus_id",
    "serial",
    "gpu_serial",
    "pci.bus",
    "name",
];

/// The units of the fields that begin so. The first match counts.
const FIELD_UNITS: [(&str, &str); 13] = [
    ("power.management", ""),
    ("power.", "W"),
    ("enforced.power.", "W"),
    ("module.power.", "W"),
    ("clocks.", "MHz"),
    ("utilization.", "%"),
    ("fan.speed", "%"),
    ("memory.", "MiB"),
    ("pwr", "W"),
    ("mclk", "MHz"),
    ("pclk", "MHz"),
    ("gtemp", "C"),
    ("mtemp", "C"),
];

/// A field of a log that has no header, as the header would have named it.
pub fn with_unit(field: &str) -> String {
    let field = field.trim();
    match FIELD_UNITS.iter().find(|it| field.starts_with(it.0)) {
        Some((_, unit)) if !unit.is_empty() && units::split_heading(field).1.is_none() => {
            format!("{field} [{unit}]")
        }
        _ => field.to_owned(),
    }
}

/// Present if the headings are nvidia-smi's fields.
pub fn traits(headings: &[String]) -> Option<Traits> {
    let has = |fields: &[&str]| {
        headings.iter().any(|it| fields.iter().any(|field| it.to_lowercase().starts_with(field)))
    };
    if has(&["power.draw", "utilization.", "temperature.gpu", "clocks.", "pstate", "memory.used"]) {
        Some(Traits::of_gpus("nvidia-smi --query-gpu", POLLING_PAUSE_NS))
    } else {
        (has(&["gpu"]) && has(&["pwr", "gtemp", "pclk"]))
            .then(|| Traits::of_gpus("nvidia-smi dmon", WHOLE_SECONDS_PAUSE_NS))
    }
}

pub struct Dmon {
    separator: Separator,
    headings: Vec<String>,
    header_rows: usize,
}

impl Dmon {
    pub fn of(text: &Text) -> Option<Self> {
        let bare = |row: &Vec<String>| {
            let words = row.iter().map(|it| it.trim_start_matches(['#', ' ']).to_owned());
            Vec::from_iter(words.filter(|it| !it.is_empty()))
        };
        let with_unit = |(name, unit): (&String, &String)| match unit.as_str() {
            "Idx" | "YYYYMMDD" | "HH:MM:SS" | "bool" | "errs" | "-" => name.clone(),
            // It counts memory as the driver does.
            "MB" => format!("{name} [MiB]"),
            _ => format!("{name} [{unit}]"),
        };
        [Separator::Byte(b','), Separator::Spaces].into_iter().find_map(|separator| {
            let rows = Vec::from_iter(text.first_rows(separator).iter().map(bare));
            let is_header = |pair: &[Vec<String>]| {
                pair[0].len() == pair[1].len()
                    && pair[0]
                        .iter()
                        .zip(&pair[1])
                        .any(|(name, unit)| name == "gpu" && unit == "Idx")
            };
            let at = rows.windows(2).position(is_header)?;
            let headings = rows[at].iter().zip(&rows[at + 1]).map(with_unit).collect();
            Some(Self { separator, headings, header_rows: at + 2 })
        })
    }

    pub fn open(self, text: Text) -> Result<Table> {
        let path = text.path.clone();
        let records = text.records(self.separator).skip(self.header_rows)?;
        let traits = Traits {
            rate_hint: "its default is --rate 1, and `dmon -o DT` logs the times",
            ..Traits::of_gpus("nvidia-smi dmon", WHOLE_SECONDS_PAUSE_NS)
        };
        Table::rewritten(&path, records, self.headings, traits, |written, row, _| {
            row.clone_from(written);
            Ok(!written.cell(0).starts_with(b"#"))
        })
    }
}
