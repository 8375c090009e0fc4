//! Finds the header and separator of a table as people save it.

use std::path::Path;

use super::cells::{DecimalMark, is_number, starts_with_digit, with_unit};
use super::dates::Spelled;
use super::parquet;
use super::records::{Row, Separator, Text};
use super::remarks::{Remarks, is_of_units};
use super::table::{Table, Traits};
use super::time_unit::may_be_date;
use crate::signal::{Error, Result, units};

pub struct Header {
    separator: Separator,
    pub headings: Vec<String>,
    /// The rows up to the first of the values.
    rows: usize,
    /// Whether the user gave the headings, in place of the file.
    is_given: bool,
}

/// Rows of units, or rules, may stand between a header and its values.
const ROWS_TO_VALUES: usize = 3;

/// With or without a unit.
pub fn is_reading(cell: &str) -> bool {
    is_number(cell.split(' ').next().unwrap_or_default()) || with_unit(cell.as_bytes()).is_some()
}

fn has_value(cells: &[String]) -> bool {
    cells.iter().any(|cell| starts_with_digit(cell.as_bytes()))
}

impl Header {
    /// The widest row above values that `is_header` accepts, so that a title is passed over.
    pub fn find(text: &Text, is_header: impl Fn(&[String]) -> bool) -> Option<Self> {
        let is_value = |it: &String| it.contains([':', '.']) && !it.contains(char::is_alphabetic);
        let mut best: Option<((bool, usize), Self)> = None;
        for separator in Separator::USUAL.into_iter().chain([Separator::Spaces]) {
            // Any sentence splits at spaces, so they are the last resort.
            if separator == Separator::Spaces
                && best.as_ref().is_some_and(|it| it.1.headings.len() > 1)
            {
                break;
            }
            let rows = text.first_rows(separator);
            for (row, cells) in rows.iter().enumerate() {
                let mut headings = Vec::from_iter(
                    cells.iter().map(|it| it.trim_matches(['#', '"', ' ']).to_owned()),
                );
                if separator == Separator::Spaces {
                    headings = with_units_joined(headings);
                }
                let below = || rows[row + 1..].iter().find(|it| !it.is_empty());
                let needs_proof = separator == Separator::Spaces || headings.len() == 1;
                let is_proven = |it: &Vec<String>| {
                    it.len() == headings.len() && it.iter().any(|cell| is_reading(cell))
                };
                let mut next =
                    rows[row + 1..].iter().filter(|it| !it.is_empty()).take(ROWS_TO_VALUES);
                let rank = (
                    next.any(|it| 2 * it.len() >= headings.len() && has_value(it)),
                    headings.len(),
                );
                if !headings.is_empty()
                    && best.as_ref().is_none_or(|best| rank > best.0)
                    && !headings.iter().any(is_value)
                    && (!needs_proof || below().is_some_and(is_proven))
                    && is_header(&headings)
                {
                    best =
                        Some((rank, Self { separator, headings, rows: row + 1, is_given: false }));
                }
            }
        }
        best.map(|best| best.1)
    }

    /// Of a file that has none, and whose cells show a time and a power by themselves.
    pub fn unneeded(text: &Text) -> Option<Self> {
        let is_time = |cell: &String| {
            Spelled::of(cell.as_bytes()).is_some_and(|it| it.has_seconds())
                || DecimalMark::any_number(cell.as_bytes()).is_some_and(may_be_date)
        };
        let is_power = |cell: &String| {
            with_unit(cell.as_bytes())
                .and_then(|it| units::to_si(&it.1))
                .is_some_and(|si| si.unit == "W")
        };
        Separator::USUAL.into_iter().find_map(|separator| {
            let first = text.first_rows(separator).into_iter().next()?;
            let (time, power) = (first.iter().position(is_time)?, first.iter().position(is_power)?);
            let mut headings = Vec::from_iter((1..=first.len()).map(|it| format!("column{it}")));
            "time".clone_into(&mut headings[time]);
            if first.iter().filter(|cell| is_power(cell)).count() == 1 {
                "power".clone_into(&mut headings[power]);
            }
            Some(Self { separator, headings, rows: 0, is_given: true })
        })
    }

    /// Of a file that has none. Its values begin at the first row that has a number.
    pub fn given(text: &Text, headings: Vec<String>) -> Result<Self> {
        let is_values =
            |row: &Vec<String>| row.len() == headings.len() && row.iter().any(|it| is_reading(it));
        let fit = |separator| {
            let rows = text.first_rows(separator);
            Some((
                rows.iter().filter(|it| is_values(it)).count(),
                rows.iter().position(is_values)?,
                separator,
            ))
        };
        let separators = Separator::USUAL.into_iter().chain([Separator::Spaces]).rev();
        match separators.filter_map(fit).max_by_key(|fit| fit.0) {
            Some((_, rows, separator)) => Ok(Self { separator, headings, rows, is_given: true }),
            None => Err(Error::input(
                format!("{text}: no row has the {} cells that --fields names", headings.len()),
                "list every column in the file's order, as --query-gpu did",
            )),
        }
    }

    pub fn table(self, text: Text, traits: Traits) -> Result<Table> {
        let mut remarks = traits.has_remarks.then(|| {
            let first_rows = text.first_rows(self.separator);
            let below = first_rows.get(self.rows..).unwrap_or_default();
            Remarks::new(
                text.to_string(),
                self.headings.clone(),
                below,
                self.is_given,
                traits.is_loose,
            )
        });
        let (path, header, is_ragged) =
            (text.path.clone(), self.headings.clone(), traits.is_ragged);
        let mut records = text.records(self.separator).skip(self.rows)?;
        let mut table = Table::new(&path, self.headings, traits, move |row, found| {
            while found.read(&mut records, row)? {
                if !is_no_values(row, &header)
                    && remarks.as_mut().map_or(Ok(true), |it| it.admit(row, found))?
                {
                    return Ok(true);
                }
            }
            remarks.iter_mut().for_each(|remarks| remarks.finish(found));
            Ok(false)
        })?;
        if !is_ragged && !self.is_given {
            take_units_row(&mut table);
        }
        table.refuse_empty().map(|()| table)
    }
}

/// `power`, `[W]` as one heading.
fn with_units_joined(words: Vec<String>) -> Vec<String> {
    let mut headings: Vec<String> = Vec::new();
    for word in words.into_iter().filter(|it| !it.is_empty()) {
        match headings.last_mut() {
            Some(last) if word.starts_with(['[', '(']) => *last += &format!(" {word}"),
            _ => headings.push(word),
        }
    }
    headings
}

/// Whether a row is empty, a comment or the header again.
#[inline]
fn is_no_values(row: &Row, header: &[String]) -> bool {
    let first = row.cell(0);
    // A spreadsheet's `#DIV/0!` at the start of a full row is a bad cell, not a comment.
    first.starts_with(b"# ")
        || (first.starts_with(b"#") && row.width() != header.len())
        || header.iter().enumerate().all(|(n, heading)| row.cell(n) == heading.as_bytes())
        || row.is_blank()
}

/// Many instruments write the units in a row of their own, below the names.
fn take_units_row(table: &mut Table) {
    let (row, headings) = (&table.preview[0], &mut table.places.headings);
    let unit = |column| row.word(column).trim_matches(['[', ']', '(', ')']).to_owned();
    let units = Vec::from_iter((0..headings.len()).map(unit));
    if is_of_units(row) {
        for (heading, unit) in headings.iter_mut().zip(units) {
            if units::to_si(&unit).is_some()
                && units::split_heading(heading).1.is_none()
                && !heading.ends_with("_ns")
            {
                *heading += &format!(" [{unit}]");
            }
        }
        table.preview.pop_front();
    }
}

/// A workbook or an archive would otherwise be refused for lacking a header.
pub fn refuse_packed(text: &Text) -> Result<()> {
    let packed: [(&[u8], _, _); 3] = [
        (b"PK\x03\x04", "a workbook or a zip archive", "save the sheet as CSV, or unpack it"),
        (b"\xd0\xcf\x11\xe0", "a workbook", "save the sheet as CSV"),
        (b"\x1f\x8b", "compressed", "unpack it with gunzip"),
    ];
    match packed.iter().find(|it| text.start.starts_with(it.0)) {
        Some((_, what, remedy)) => Err(Error::input(format!("{text} is {what}"), *remedy)),
        None => Ok(()),
    }
}

/// Opens a table in text or Parquet, or returns `no_header` if no header satisfies `is_header`.
pub fn open(
    path: &Path,
    traits: Traits,
    is_header: impl Fn(&[String]) -> bool,
    no_header: Error,
) -> Result<Table> {
    let text = Text::open(path)?;
    refuse_packed(&text)?;
    let table = if parquet::is_parquet(&text) {
        Some(parquet::open(path)?).filter(|table| is_header(&table.places.headings))
    } else {
        let header = Header::find(&text, |headings| headings.len() > 1 && is_header(headings));
        header.map(|header| header.table(text, traits)).transpose()?
    };
    table.ok_or_else(|| no_header.at(path.display()))
}
