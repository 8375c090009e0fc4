//! Reads `ncu --csv`: the details page, with a row per metric, or the raw one, with a row per
//! launch.

use std::path::Path;

use super::cells::{DecimalMark, unreadable};
use super::plain;
use super::records::Row;
use super::table::Traits;
use crate::signal::{Control, Diagnostics, Error, LaunchShape, Result, kernel_name};

/// The columns of the raw page that are no metrics.
const LABELS: [&str; 13] = [
    "ID",
    "Process ID",
    "Process Name",
    "Host Name",
    "Kernel Name",
    "Kernel Time",
    "Context",
    "Stream",
    "Block Size",
    "Grid Size",
    "Device",
    "CC",
    "Function Name",
];

/// One metric of one launch, in SI units.
#[derive(Debug)]
pub struct Metric {
    pub launch: String,
    pub function: String,
    pub shape: Option<LaunchShape>,
    pub name: String,
    pub unit: Option<String>,
    pub value: f64,
}

/// Such as `Kbyte`, `usecond` or `Ghz`. Its prefixes are decimal, for bytes too.
fn simple_unit(written: &str) -> (&str, f64) {
    let prefixes = [
        ("", 1.0),
        ("n", 1e-9),
        ("u", 1e-6),
        ("m", 1e-3),
        ("K", 1e3),
        ("M", 1e6),
        ("G", 1e9),
        ("T", 1e12),
    ];
    let known =
        prefixes.into_iter().find_map(|(prefix, factor)| match written.strip_prefix(prefix)? {
            "byte" => Some(("B", factor)),
            "second" | "s" => Some(("s", factor)),
            "hz" | "Hz" => Some(("Hz", factor)),
            _ => None,
        });
    known.unwrap_or((written, 1.0))
}

/// The profiler picks a prefix for each value, so launches can be averaged only in SI.
fn unit(written: &str) -> (Option<String>, f64) {
    match written.split_once('/').map(|(above, below)| (simple_unit(above), simple_unit(below))) {
        Some((above, below)) => (Some(format!("{}/{}", above.0, below.0)), above.1 / below.1),
        None => (
            (!written.is_empty()).then(|| simple_unit(written).0.to_owned()),
            simple_unit(written).1,
        ),
    }
}

/// Such as `(256, 1, 1)`.
fn dimensions(cell: &[u8]) -> Option<[u32; 3]> {
    let numbers = str::from_utf8(cell)
        .ok()?
        .trim_matches(['(', ')'])
        .split(',')
        .map(|number| number.trim().parse().ok());
    numbers.collect::<Option<Vec<u32>>>()?.try_into().ok()
}

fn column_of(headings: &[String], name: &str) -> Option<usize> {
    headings.iter().position(|heading| heading.eq_ignore_ascii_case(name))
}

pub fn read_metrics(
    path: &Path,
    decimal: Option<DecimalMark>,
    diagnostics: &mut Diagnostics,
    control: &Control,
    mut each: impl FnMut(Metric),
) -> Result<()> {
    let no_header = Error::input(
        "no header has Nsight Compute's columns `ID` and `Kernel Name`",
        "write the file with `ncu --csv --log-file FILE`",
    );
    let is_header = |headings: &[String]| {
        ["ID", "Kernel Name"].iter().all(|name| column_of(headings, name).is_some())
    };
    let table =
        plain::open(path, Traits { is_ragged: true, ..Traits::default() }, is_header, no_header)?;
    let places = table.places.clone();
    let column = |name: &str| column_of(&places.headings, name);
    let (id, kernel) =
        (column("ID").unwrap_or_default(), column("Kernel Name").unwrap_or_default());
    let details = column("Metric Name").zip(column("Metric Value"));
    let is_metric = |&number: &usize| LABELS.iter().all(|label| column(label) != Some(number));
    let values: Vec<usize> = details.map_or_else(
        || (0..places.headings.len()).filter(is_metric).collect(),
        |(_, value)| vec![value],
    );
    let mark = table.decimal(decimal, &values)?;
    let units_row = table.preview.front().filter(|row| row.cell(id).is_empty()).cloned();
    if details.map_or(units_row.is_none(), |_| column("Metric Unit").is_none()) {
        return Err(Error::input(
            format!("{} does not give its metrics' units", places.file),
            "use the file as `ncu --csv` wrote it",
        ));
    }
    let units_row = units_row.unwrap_or_default();
    let mut read = |row: &Row| {
        let sizes = |name| dimensions(row.cell(column(name)?));
        let shape = sizes("Grid Size")
            .zip(sizes("Block Size"))
            .map(|(grid, block)| LaunchShape { grid, block });
        let (launch, function) = (row.word(id), kernel_name::plain(&row.word(kernel)));
        for &number in &values {
            let cell = row.cell(number);
            let Some(value) = mark.number(cell) else {
                // Some metrics are words or lists, and the rows of rules have none.
                if cell.iter().any(u8::is_ascii_digit)
                    && cell.iter().all(|byte| b"0123456789.,".contains(byte))
                    && details.is_some()
                {
                    return Err(places.locate(
                        row,
                        number,
                        unreadable(
                            cell,
                            "a number like the others",
                            "say which decimal mark the file has with --decimal",
                        ),
                    ));
                }
                continue;
            };
            let (name, written) = match details.zip(column("Metric Unit")) {
                Some(((name, _), unit)) => (row.word(name), row.word(unit)),
                None => (places.headings[number].clone(), units_row.word(number)),
            };
            let (unit, factor) = unit(&written);
            each(Metric {
                launch: launch.clone(),
                function: function.clone(),
                shape,
                name,
                unit,
                value: value * factor,
            });
        }
        Ok(())
    };
    // The units and the profiler's own messages have no kernel.
    table.for_each_chunk(diagnostics, control, |rows| {
        rows.iter().filter(|row| !row.cell(kernel).is_empty()).try_for_each(&mut read)
    })?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_profilers_units_become_si() {
        for (written, si, factor) in [
            ("usecond", "s", 1e-6),
            ("Gbyte/s", "B/s", 1e9),
            ("cycle/nsecond", "cycle/s", 1e9),
            ("sector", "sector", 1.0),
        ] {
            let (found, by) = unit(written);
            assert!(found.as_deref() == Some(si) && (by / factor - 1.0).abs() < 1e-12, "{written}");
        }
    }
}
