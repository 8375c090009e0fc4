//! What each column of a table of samples holds, and how its cells become values.

use super::cells::{DecimalMark, is_absent, unreadable, with_unit};
use super::records::Row;
use super::table::Table;
use crate::signal::allowance::UNCALIBRATED_IMPORT;
use crate::signal::placeholders::{Limited, Placeholders};
use crate::signal::{Channel, Code, Column, Diagnostics, Error, Reading, Result, Storage, units};

/// Distinct reasons kept per channel. Further ones are still counted as missing.
const MAX_MISSING_REASONS: usize = 16;

/// SCPI instruments write 9.9e37 for a reading that is out of range.
const OVERLOAD: f64 = 9e37;

#[derive(Debug, Clone)]
pub struct ColumnReader {
    pub column: usize,
    pub channel: Channel,
    written_unit: String,
    pub factor_to_si: f64,
    placeholders: Placeholders,
}

fn channel_name(written: &str, column: usize) -> String {
    match written.rsplit_once('.') {
        Some((rail, quantity)) if ["current", "voltage"].contains(&&*quantity.to_lowercase()) => {
            format!("{rail}.{}", quantity.to_lowercase())
        }
        _ if written.is_empty() => format!("column{}", column + 1),
        _ => written.to_owned(),
    }
}

impl ColumnReader {
    /// A reader for every column but those `passed_over`.
    pub fn for_table(
        table: &Table,
        passed_over: &[usize],
        mark: DecimalMark,
        diagnostics: &mut Diagnostics,
    ) -> Result<Vec<Self>> {
        let reading = table.traits.reading.unwrap_or(Reading::Point);
        let mut readers: Vec<Self> = Vec::new();
        for column in
            (0..table.places.headings.len()).filter(|column| !passed_over.contains(column))
        {
            let mut reader = Self::new(table, column, mark);
            reader.channel.reading = reading;
            let Channel { name, .. } = &reader.channel;
            if readers.iter().any(|other| other.channel.name == *name) {
                let cause = format!("{} has two columns named `{name}`", table.places.file);
                return Err(Error::input(
                    cause,
                    format!(
                        "rename or remove one of them, as --rename column{}=NAME does",
                        column + 1
                    ),
                ));
            }
            for (suffix, unit) in [(".current", "A"), (".voltage", "V")] {
                if name.ends_with(suffix) && !reader.channel.is_in(unit) {
                    diagnostics.add(
                        Code::Assumed,
                        format!(
                            "`{name}` is not part of a rail, as its header lacks a unit such as \
                         [{unit}]"
                        ),
                    );
                }
            }
            readers.push(reader);
        }
        Ok(readers)
    }

    fn new(table: &Table, column: usize, mark: DecimalMark) -> Self {
        let (name, written_unit) = units::split_heading(&table.places.headings[column]);
        let si = written_unit.and_then(units::to_si);
        let cells = table.preview.iter().map(|row| row.cell(column));
        let is_number = |cell: &[u8]| mark.number(cell).is_some();
        let numeric = written_unit.is_some()
            || (cells.clone().any(is_number)
                && cells.clone().all(|cell| is_number(cell) || is_absent(cell)));
        let storage = if numeric { Storage::Number } else { Storage::Text };
        let mut channel = Channel::new(
            channel_name(name, column),
            si.map(|si| si.unit).or(written_unit),
            storage,
        );
        if numeric {
            channel.unknown_errors.push(UNCALIBRATED_IMPORT.to_owned());
        }
        let written_unit = written_unit.unwrap_or_default().to_owned();
        Self {
            column,
            channel,
            written_unit,
            factor_to_si: si.map_or(1.0, |si| si.factor),
            placeholders: Placeholders::default(),
        }
    }

    /// A number stays as it is written, until [`to_readings`].
    #[inline]
    pub fn push(&mut self, row: &Row, mark: DecimalMark, values: &mut Column) -> Result<()> {
        match values {
            Column::Numbers(numbers) => {
                let number = row.number(self.column, mark).filter(|number| number.abs() < OVERLOAD);
                let unusual = || self.unusual(&row.text(self.column), mark);
                numbers.push(number.map_or_else(unusual, Ok)?);
            }
            Column::Texts(texts) => texts.push(row.word(self.column)),
            Column::Codes(_) | Column::Integers(_) => unreachable!("tables hold numbers and text"),
        }
        Ok(())
    }

    /// In the column's written unit, where the cell has that or another of its kind.
    fn with_own_unit(&self, cell: &[u8], mark: DecimalMark) -> Option<f64> {
        let bare = cell.strip_suffix(self.written_unit.as_bytes()).unwrap_or(cell).trim_ascii();
        mark.number(bare).or_else(|| {
            let (number, unit) = with_unit(cell)?;
            let (own, usual) = (units::to_si(&unit)?, units::to_si(&self.written_unit)?);
            (own.unit == usual.unit).then_some(mark.number(number)? * (own.factor / usual.factor))
        })
    }

    /// A row's number, or NaN.
    pub fn peek(&self, row: &Row, mark: DecimalMark) -> f64 {
        self.with_own_unit(row.cell(self.column), mark).unwrap_or(f64::NAN)
    }

    /// Of a long table's value, whose row names its unit. One of the same kind that the user gave holds.
    pub fn take_unit(&mut self, written: &str) {
        let si = units::to_si(written);
        let unit = si.map_or(written, |si| si.unit);
        if self.channel.unit.as_deref() != Some(unit) {
            let earlier = units::to_si(&self.written_unit).map_or(1.0, |si| si.factor);
            self.factor_to_si *= si.map_or(1.0, |si| si.factor) / earlier;
            self.channel.unit = Some(unit.to_owned());
            written.clone_into(&mut self.written_unit);
        }
    }

    /// A number that carries its unit, as nvidia-smi writes them, or NaN for an absent one.
    #[cold]
    fn unusual(&mut self, cell: &[u8], mark: DecimalMark) -> Result<f64> {
        let written = String::from_utf8_lossy(cell);
        let reason = match self.with_own_unit(cell, mark) {
            Some(number) if number.abs() < OVERLOAD => return Ok(number),
            Some(_) => "overload",
            None if cell.is_empty() => "empty",
            None if is_absent(cell) => &written,
            None => {
                return Err(unreadable(
                    cell,
                    "a number",
                    "correct it, or empty the cell to mark the value as missing",
                ));
            }
        };
        count_missing(&mut self.channel, reason);
        Ok(f64::NAN)
    }
}

fn count_missing(channel: &mut Channel, reason: &str) {
    let reasons = &mut channel.missing_reasons;
    if reasons.len() < MAX_MISSING_REASONS || reasons.contains_key(reason) {
        *reasons.entry(reason.to_owned()).or_default() += 1;
    }
}

/// Turns the numbers that were pushed into readings in SI units. Those that are no readings become
/// missing, with their reason.
pub fn to_readings(readers: &mut [ColumnReader], limited: &mut [Limited], columns: &mut [Column]) {
    for (reader, column) in readers.iter_mut().zip(&mut *columns) {
        let Column::Numbers(values) = column else { continue };
        let (unit, factor) = (reader.channel.unit.clone().unwrap_or_default(), reader.factor_to_si);
        let note = |reason: &str| count_missing(&mut reader.channel, reason);
        reader.placeholders.remove(values, &unit, factor, note);
        values.iter_mut().for_each(|value| *value *= factor);
    }
    for limited in limited {
        let numbers = |column: usize| match &columns[column] {
            Column::Numbers(values) => Some(values.clone()),
            _ => None,
        };
        let limits_w = Vec::from_iter(limited.limits.iter().copied().filter_map(numbers));
        let Column::Numbers(powers_w) = &mut columns[limited.power] else { continue };
        for (row, power_w) in powers_w.iter_mut().enumerate() {
            if let Some(reason) = limited.objection(*power_w, limits_w.iter().map(|it| it[row])) {
                count_missing(&mut readers[limited.power].channel, &reason);
                *power_w = f64::NAN;
            }
        }
    }
}
