//! Gives each row of a table its time: from numbers, from dates, or from a rate.

use jiff::tz::TimeZone;

use super::cells::{DecimalMark, unreadable};
use super::dates::{DateOrder, Spelled, parse_zone};
use super::options::Options;
use super::records::Row;
use super::table::Table;
use crate::signal::{Code, Diagnostics, Error, NS_PER_S, Result, units};

const DAY_NS: i64 = 86_400_000_000_000;

/// Names of a time column that the user need not point out, beside those of [`time_column`].
const OTHER_NAMES: [&str; 10] = [
    "time_s",
    "t_s",
    "time_ms",
    "time_us",
    "time_ns",
    "datetime",
    "date time",
    "date/time",
    "date_time",
    "time stamp",
];

fn named(headings: &[String], names: &[&str]) -> Option<usize> {
    let split = |column: &usize| units::split_heading(&headings[*column]);
    let is_named = |column: &usize| names.iter().any(|it| split(column).0.eq_ignore_ascii_case(it));
    (0..headings.len()).filter(is_named).min_by_key(|column| split(column).1.is_none())
}

/// The time column among these headings. One with a unit goes before a bare `time`.
pub fn time_column(headings: &[String]) -> Option<usize> {
    named(headings, &["time", "timestamp", "t_ns"])
}

/// The same, for a table that is known to hold samples.
pub fn likely_time_column(headings: &[String]) -> Option<usize> {
    let in_seconds = |it: &String| {
        units::split_heading(it).1.and_then(units::to_si).is_some_and(|it| it.unit == "s")
    };
    let first = || headings.first().filter(|it| in_seconds(it)).map(|_| 0);
    time_column(headings).or_else(|| named(headings, &OTHER_NAMES)).or_else(first)
}

#[derive(Debug, Clone)]
enum Kind {
    Number { ns_per_unit: i64, origin_ns: i64 },
    Date { zone: TimeZone, order: DateOrder, date_column: Option<usize> },
    Rate { period_ns: f64 },
}

#[derive(Debug, Clone)]
pub struct Times {
    /// Absent where a rate gives the times and the table has none.
    pub column: Option<usize>,
    kind: Kind,
}

/// A row's date and time, which may stand in two cells.
fn date_text(row: &Row, column: usize, date_column: Option<usize>) -> Vec<u8> {
    match date_column {
        Some(date) => [row.cell(date), b" ", row.cell(column)].concat(),
        None => row.cell(column).to_vec(),
    }
}

fn date_order(table: &Table, column: usize, date_column: Option<usize>) -> Result<DateOrder> {
    let texts = || table.preview.iter().map(|row| date_text(row, column, date_column));
    let is_undated = |text: Vec<u8>| Spelled::of(&text).is_some_and(|it| !it.has_date());
    let usual =
        (table.traits.is_american || texts().take(1).all(is_undated)).then_some(DateOrder::Mdy);
    texts().find_map(|text| Spelled::of(&text)?.order()).or(usual).ok_or_else(|| {
        let (row, column) = (&table.preview[0], date_column.unwrap_or(column));
        let error = Error::input(
            format!("`{}` may begin with its day or its month", row.word(column)),
            "say which with --date-order dmy or --date-order mdy",
        );
        table.places.locate(row, column, error)
    })
}

fn ns_per_unit(table: &Table, column: usize, diagnostics: &mut Diagnostics) -> Result<i64> {
    let (name, written) = units::split_heading(&table.places.headings[column]);
    let suffix = name.rsplit_once('_').map(|it| it.1.to_lowercase());
    let suffix = suffix.filter(|it| ["s", "ms", "us", "ns"].contains(&it.as_str()));
    let Some(unit) = written.or(suffix.as_deref()) else {
        diagnostics.add(Code::Assumed, format!(
            "the column `{name}` names no unit and was read as seconds; --unit {name}=UNIT says \
             otherwise"
        ));
        return Ok(NS_PER_S as i64);
    };
    let lower = unit.to_lowercase();
    match units::to_si(&lower).filter(|si| si.unit == "s" && si.factor <= 3600.0) {
        Some(si) => Ok((si.factor * NS_PER_S).round() as i64),
        None => Err(Error::input(
            format!("{}: `{unit}` is not a unit of time", table.places.file),
            "write [s], [ms], [us] or [ns] in the header",
        )),
    }
}

impl Times {
    pub fn of_table(
        table: &Table,
        options: &Options,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let (headings, first) = (&table.places.headings, &table.preview[0]);
        let is_dated = |&it: &usize| Spelled::of(first.cell(it)).is_some_and(|it| it.has_date());
        let column = (options.time_column_in(headings))
            .or_else(|| likely_time_column(headings))
            .or_else(|| (0..headings.len()).find(is_dated));
        if let Some(rate_hz) = options.rate_hz {
            return Ok(Self { column, kind: Kind::Rate { period_ns: NS_PER_S / rate_hz } });
        }
        let Some(column) = column else {
            return Err(Error::input(
                format!(
                    "{}: no header names a time column among {:.200}",
                    table.places.file,
                    headings.join(", ")
                ),
                "name it with --time-column, or give the rows' rate with --rate; a table of \
                 events goes after --events",
            ));
        };
        let zone = parse_zone(options.timezone.as_deref())?;
        let kind = match Spelled::of(first.cell(column)) {
            Some(spelled) if spelled.has_date() || spelled.has_seconds() => {
                let date_column = named(headings, &["date"]).filter(|_| !spelled.has_date());
                let order = options
                    .date_order
                    .map_or_else(|| date_order(table, column, date_column), Ok)?;
                let is_placed = spelled.has_date() || date_column.is_some();
                Kind::Date {
                    zone: if is_placed { zone } else { TimeZone::UTC },
                    order,
                    date_column,
                }
            }
            _ => Kind::Number {
                ns_per_unit: ns_per_unit(table, column, diagnostics)?,
                origin_ns: table.traits.origin_ns.filter(|_| column == 0).unwrap_or(0),
            },
        };
        Ok(Self { column: Some(column), kind })
    }

    /// The columns that it uses up.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        let date = if let Kind::Date { date_column, .. } = self.kind { date_column } else { None };
        self.column.into_iter().chain(date)
    }

    pub fn are_dates(&self) -> bool {
        matches!(self.kind, Kind::Date { .. })
    }

    pub fn are_counted(&self) -> bool {
        matches!(self.kind, Kind::Rate { .. })
    }

    /// `number` counts the rows of this row's stream, and `last_ns` is the time of the one before.
    #[inline]
    pub fn of_row(
        &self,
        row: &Row,
        number: u64,
        last_ns: Option<i64>,
        mark: DecimalMark,
    ) -> Result<i64> {
        let column = self.column.unwrap_or_default();
        match &self.kind {
            Kind::Number { ns_per_unit, origin_ns } => {
                let exact = mark.exact(row.cell(column), *ns_per_unit);
                exact.and_then(|it| it.value.checked_add(*origin_ns)).ok_or_else(|| {
                    let remedy = "each row needs a date and time with its hours and seconds, or a \
                                  number in the unit that the header or --unit names";
                    unreadable(row.cell(column), "a time", remedy)
                })
            }
            Kind::Rate { period_ns } => Ok((number as f64 * period_ns).round() as i64),
            Kind::Date { zone, order, date_column } => {
                let text = date_text(row, column, *date_column);
                let read = |spelled: Spelled<'_>| {
                    let time_ns = spelled.unix_ns(*order, zone, last_ns)?;
                    // A time of day is on the day that puts it nearest the row before.
                    let behind_ns =
                        last_ns.filter(|_| !spelled.has_date()).map_or(0, |it| it - time_ns);
                    Some(time_ns + (behind_ns + DAY_NS / 2).div_euclid(DAY_NS) * DAY_NS)
                };
                Spelled::of(&text).and_then(read).ok_or_else(|| {
                    unreadable(&text, "a date and time", "write it as 2024-01-31 13:05:09.250")
                })
            }
        }
    }
}
