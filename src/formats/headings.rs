//! Brings the headings of a table of samples to the form `name [unit]`, each with a name of its own.

use super::cells::{is_absent, is_number, with_unit};
use super::names::unit_in;
use super::table::Table;
use crate::signal::{Code, Diagnostics, units};

/// The unit that most of a column's first cells carry, as in `124.7 W`.
fn unit_in_cells(cells: &[&[u8]]) -> Option<String> {
    let unit_of = |cell: &[u8]| Some(with_unit(cell)?.1.into_owned());
    let first = cells.iter().take(2).find_map(|cell| unit_of(cell))?;
    let base = |unit: &str| units::to_si(unit).map(|si| si.unit);
    let alike = cells.iter().filter_map(|cell| unit_of(cell)).filter(|it| base(it) == base(&first));
    (2 * alike.count() > cells.len()).then_some(first)
}

/// `cells` are the column's first ones that hold something.
fn completed(heading: &str, cells: &[&[u8]]) -> String {
    let (name, written) = units::split_heading(heading);
    let holds_numbers = || {
        let numbers = cells.iter().filter(|cell| is_number(&String::from_utf8_lossy(cell)));
        cells.is_empty() || 2 * numbers.count() > cells.len()
    };
    let unit = match written {
        Some(unit) if units::to_si(unit).is_some() => return heading.to_owned(),
        // `Util[ 0]` is the first of several.
        Some(index) if index.parse::<u32>().is_ok() && !heading.contains(" [") => unit_in(name),
        Some(_) if unit_in(name).is_some() && name.contains(['(', '[']) => unit_in(name),
        // `[Yes/No]` is no unit.
        Some(_) if !holds_numbers() && !cells[0][0].is_ascii_digit() => {
            return format!("{name} []");
        }
        Some(_) => return heading.to_owned(),
        None => match unit_in_cells(cells).or_else(|| unit_in(name).filter(|_| holds_numbers())) {
            Some(unit) => return format!("{name} [{unit}]"),
            None => return heading.to_owned(),
        },
    };
    format!("{heading} [{}]", unit.unwrap_or_default())
}

/// Whether a second column of this name could be the one that a result is meant to be of.
fn is_telling(heading: &str) -> bool {
    let (name, unit) = units::split_heading(heading);
    let name = name.to_lowercase();
    name.ends_with(".current")
        || name.ends_with(".voltage")
        || unit.and_then(units::to_si).is_some_and(|si| si.unit == "W")
}

/// Numbers the later columns of one name. Two powers of one name are left to be refused, unless the
/// program that wrote them is known to repeat names.
fn number_repeats(table: &mut Table, diagnostics: &mut Diagnostics) {
    let (headings, mut renamed) = (&mut table.places.headings, Vec::new());
    for column in 0..headings.len() {
        let (name, unit) = units::split_heading(&headings[column]);
        let has = |heading: &String, name: &str| units::split_heading(heading).0 == name;
        let is_ambiguous = |other: &String| is_telling(other) && is_telling(&headings[column]);
        let earlier = Vec::from_iter(headings[..column].iter().filter(|it| has(it, name)));
        if name.is_empty()
            || earlier.is_empty()
            || (earlier.into_iter().any(is_ambiguous) && !table.traits.is_loose)
        {
            continue;
        }
        let mut numbered = (2..).map(|number| format!("{name} {number}"));
        let free = numbered.find(|it| !headings.iter().any(|heading| has(heading, it)));
        let free = free.unwrap_or_default();
        headings[column] = unit.map_or(free.clone(), |unit| format!("{free} [{unit}]"));
        renamed.push(free);
    }
    if !renamed.is_empty() {
        let (file, all) = (table.places.file_name(), renamed.join(", "));
        diagnostics.add(Code::Renamed, format!("{file} repeats names, which became {all:.200}"));
    }
}

pub fn complete(table: &mut Table, diagnostics: &mut Diagnostics) {
    for (column, heading) in table.places.headings.iter_mut().enumerate() {
        let cells = table.preview.iter().map(|row| row.cell(column));
        *heading = completed(heading, &Vec::from_iter(cells.filter(|cell| !is_absent(cell))));
    }
    number_repeats(table, diagnostics);
}
