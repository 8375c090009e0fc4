//! Gives each row of a table its time: from numbers, from dates, or from a rate.

use jiff::tz::TimeZone;

use super::cells::{DecimalMark, unreadable};
use super::dates::{DateOrder, Spelled, parse_zone, placed_ns};
use super::options::Options;
use super::records::{Row, Value};
use super::table::Table;
use super::time_column;
use super::time_unit::{self, Rows, TimeUnit};
use crate::signal::{Code, Diagnostics, Error, NS_PER_S, Result};

const DAY_NS: i64 = 86_400_000_000_000;

/// The first day of 1970, as a spreadsheet numbers it.
const UNIX_SERIAL_DAY: f64 = 25_569.0;

/// Of the two orders of a date, one is wrong if it makes the rows span this many times as long.
const WRONG_ORDER_FACTOR: f64 = 20.0;

#[derive(Debug, Clone)]
enum Kind {
    Number { ns_per_unit: i64, origin_ns: i64 },
    Serial { zone: TimeZone },
    Date { zone: TimeZone, order: DateOrder, date_column: Option<usize> },
    Rate { period_ns: f64 },
}

#[derive(Debug, Clone)]
pub struct Times {
    /// Absent where a rate gives the times.
    pub column: Option<usize>,
    kind: Kind,
}

/// A row's date and time, which may stand in two cells.
fn date_text(row: &Row, column: usize, date_column: Option<usize>) -> Vec<u8> {
    match date_column {
        Some(date) => [&*row.text(date), b" ", &*row.text(column)].concat(),
        None => row.text(column).into_owned(),
    }
}

/// A log that passes midnight goes on a day later, and not a month.
fn order_by_span(first: &[u8], last: &[u8]) -> Option<DateOrder> {
    let span_s = |order| {
        let [from, to] = [first, last].map(|text| Spelled::of(text)?.civil(order));
        Some(to?.duration_since(from?).as_secs_f64().abs())
    };
    let (dmy_s, mdy_s) = (span_s(DateOrder::Dmy)?, span_s(DateOrder::Mdy)?);
    let order = if dmy_s < mdy_s { DateOrder::Dmy } else { DateOrder::Mdy };
    (dmy_s.max(mdy_s) > WRONG_ORDER_FACTOR * dmy_s.min(mdy_s)).then_some(order)
}

fn date_order(table: &Table, column: usize, date_column: Option<usize>) -> Result<DateOrder> {
    let texts = || table.preview.iter().map(|row| date_text(row, column, date_column));
    let is_undated = |text: Vec<u8>| Spelled::of(&text).is_some_and(|it| !it.has_date());
    let usual =
        (table.traits.is_american || texts().take(1).all(is_undated)).then_some(DateOrder::Mdy);
    let by_span = || order_by_span(&texts().next()?, &texts().next_back()?);
    texts().find_map(|text| Spelled::of(&text)?.order()).or(usual).or_else(by_span).ok_or_else(
        || {
            let (row, column) = (&table.preview[0], date_column.unwrap_or(column));
            let error = Error::input(
                format!("`{}` may begin with its day or its month", row.word(column)),
                "say which with --date-order dmy or --date-order mdy",
            );
            table.places.locate(row, column, error)
        },
    )
}

/// A float holds Unix time only to a quarter of a microsecond, so its last digits are dropped.
#[inline]
fn real_ns(value: f64, ns_per_unit: i64) -> Option<i64> {
    const EXACT_NS: f64 = (1_u64 << 52) as f64;
    let time_ns = value * ns_per_unit as f64;
    if time_ns.abs() < EXACT_NS {
        return Some(time_ns.round() as i64);
    }
    let whole_ns =
        (value.trunc() as i64).checked_mul(ns_per_unit).filter(|_| time_ns.abs() < 9e18)?;
    whole_ns.checked_add(1000 * (value.fract() * ns_per_unit as f64 / 1000.0).round() as i64)
}

/// A cell's number of nanoseconds.
#[inline]
pub fn number_ns(row: &Row, column: usize, ns_per_unit: i64, mark: DecimalMark) -> Option<i64> {
    match row.value(column) {
        Some(Value::Real(value)) => real_ns(value, ns_per_unit),
        Some(Value::Integer(value)) => value.checked_mul(ns_per_unit),
        _ => mark.exact(row.cell(column), ns_per_unit).map(|exact| exact.value),
    }
}

/// A spreadsheet keeps times to the millisecond.
fn serial_ns(days: f64, zone: &TimeZone, last_ns: Option<i64>) -> Option<i64> {
    let since_ms = ((days - UNIX_SERIAL_DAY) * (DAY_NS / 1_000_000) as f64).round() as i64;
    let moment = jiff::Timestamp::from_millisecond(since_ms).ok()?;
    placed_ns(TimeZone::UTC.to_datetime(moment), zone, last_ns)
}

impl Times {
    /// A rate gives times only to a table that has none, outside the `skipped` columns.
    pub fn of_table(
        table: &Table,
        options: &Options,
        skipped: &[usize],
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let headings = &table.places.headings;
        let own = table.traits.origin_ns.map(|_| 0).filter(|column| !skipped.contains(column));
        let column =
            options.time_column_in(headings).or(own).or_else(|| time_column::find(table, skipped));
        match (column, options.rate_hz) {
            (Some(column), _) => {
                Self::of_column(table, column, options, Rows::Samples, diagnostics)
            }
            (None, Some(rate_hz)) => {
                Ok(Self { column: None, kind: Kind::Rate { period_ns: NS_PER_S / rate_hz } })
            }
            (None, None) if !table.traits.rate_hint.is_empty() => Err(Error::input(
                format!("{}: this log of {} has no times", table.places.file, table.traits.format),
                format!("give its samples per second with --rate; {}", table.traits.rate_hint),
            )),
            (None, None) => Err(Error::input(
                format!(
                    "{}: no header names a time column among {:.200}",
                    table.places.file,
                    headings.join(", ")
                ),
                "name it with --time-column or, if the rows are evenly spaced samples, give each \
                 device's rate with --rate; a table of events goes after --events",
            )),
        }
    }

    pub fn of_column(
        table: &Table,
        column: usize,
        options: &Options,
        rows: Rows,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let zone = parse_zone(options.timezone.as_deref())?;
        let spelled = Spelled::of(table.preview[0].cell(column));
        let is_undated = spelled.as_ref().is_some_and(|it| !it.has_date());
        let date_column = is_undated.then(|| time_column::date_column(table, column)).flatten();
        let infer = |diagnostics| {
            let all = Vec::from_iter([column].into_iter().chain(0..table.places.headings.len()));
            let mark = table.decimal(options.decimal, &all[..1]);
            let mark = mark.or_else(|_| table.decimal(options.decimal, &all))?;
            time_unit::inferred(table, column, mark, rows, diagnostics)
        };
        let kind = match spelled {
            Some(spelled)
                if spelled.has_date() || spelled.has_seconds() || date_column.is_some() =>
            {
                let order = options
                    .date_order
                    .map_or_else(|| date_order(table, column, date_column), Ok)?;
                let is_placed = spelled.has_date() || date_column.is_some();
                if is_placed && !spelled.has_seconds() && rows == Rows::Events {
                    let message = "the events' times are whole minutes, so their ends are rough";
                    diagnostics.add(Code::Assumed, message);
                }
                Kind::Date {
                    zone: if is_placed { zone } else { TimeZone::UTC },
                    order,
                    date_column,
                }
            }
            _ => match time_unit::stated(table, column)?.map_or_else(|| infer(diagnostics), Ok)? {
                TimeUnit::SerialDays => Kind::Serial { zone },
                TimeUnit::Nanoseconds(ns_per_unit) => Kind::Number {
                    ns_per_unit,
                    origin_ns: table.traits.origin_ns.filter(|_| column == 0).unwrap_or(0),
                },
            },
        };
        Ok(Self { column: Some(column), kind })
    }

    /// The same kind of times, from another column.
    pub fn moved_to(&self, column: usize) -> Self {
        Self { column: Some(column), kind: self.kind.clone() }
    }

    /// The columns that it uses up.
    pub fn columns(&self) -> impl Iterator<Item = usize> + use<> {
        let date = if let Kind::Date { date_column, .. } = self.kind { date_column } else { None };
        self.column.into_iter().chain(date)
    }

    pub fn are_dates(&self) -> bool {
        matches!(self.kind, Kind::Date { .. } | Kind::Serial { .. })
    }

    pub fn are_counted(&self) -> bool {
        matches!(self.kind, Kind::Rate { .. })
    }

    /// Present where they are numbers.
    pub fn ns_per_unit(&self) -> Option<i64> {
        if let Kind::Number { ns_per_unit, .. } = self.kind { Some(ns_per_unit) } else { None }
    }

    /// How they are read, for a preview.
    pub fn description(&self) -> String {
        match &self.kind {
            Kind::Number { ns_per_unit, .. } => {
                let step = crate::signal::numbers::quantity(*ns_per_unit as f64 / NS_PER_S, "s");
                format!("numbers in units of {step}")
            }
            Kind::Serial { .. } => "a spreadsheet's dates".to_owned(),
            Kind::Date { .. } => "dates or times of day".to_owned(),
            Kind::Rate { period_ns } => format!("counted at {} Hz", NS_PER_S / period_ns),
        }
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
        let no_time = || {
            let remedy = "each row needs a date and time with its hours and seconds, or a number \
                          in the unit that the header or --unit names";
            unreadable(&row.text(column), "a time", remedy)
        };
        match &self.kind {
            Kind::Number { ns_per_unit, origin_ns } => number_ns(row, column, *ns_per_unit, mark)
                .and_then(|time_ns| time_ns.checked_add(*origin_ns))
                .ok_or_else(no_time),
            Kind::Serial { zone } => (row.number(column, mark))
                .and_then(|days| serial_ns(days, zone, last_ns))
                .ok_or_else(no_time),
            Kind::Rate { period_ns } => Ok((number as f64 * period_ns).round() as i64),
            Kind::Date { zone, order, date_column } => {
                if let Some(Value::Moment { unix_ns, has_zone }) = row.value(column) {
                    let on_face = || {
                        let moment = jiff::Timestamp::from_nanosecond(unix_ns.into()).ok()?;
                        placed_ns(TimeZone::UTC.to_datetime(moment), zone, last_ns)
                    };
                    return if has_zone { Ok(unix_ns) } else { on_face().ok_or_else(no_time) };
                }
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
