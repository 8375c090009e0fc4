//! What the numbers in a column of times count, by its heading or else by their size.

use std::ops::Range;

use super::cells::DecimalMark;
use super::names::words;
use super::table::Table;
use crate::signal::{Code, Diagnostics, Error, NS_PER_S, Result, units};

/// Unix time from 2001 to 2039.
const UNIX_S: Range<f64> = 1e9..2.2e9;
const UNIX_UNITS: [(&str, i64); 4] = [
    ("seconds", 1_000_000_000),
    ("milliseconds", 1_000_000),
    ("microseconds", 1_000),
    ("nanoseconds", 1),
];

/// A spreadsheet's days since the end of 1899, for about the same years.
const SERIAL_DAYS: Range<f64> = 36_526.0..51_136.0;
const DAY_S: f64 = 86_400.0;

/// A power is logged at least hourly.
const MAX_STEP_S: f64 = 3_700.0;

/// Rows this far apart are as likely to count milliseconds as seconds.
const DOUBTFUL_STEP: f64 = 100.0;

/// No run lasts this many seconds, so events that are later count something smaller.
const DOUBTFUL_EVENT_TIME: f64 = 1e7;

/// As seconds, steps below this would be those of a converter, whose times begin at zero.
const FINEST_POLL_S: f64 = 1e-4;

/// Dates that were whole seconds are still so, to within this, after a spreadsheet has saved them.
const SERIAL_ROUNDING_S: f64 = 0.05;

const DAY_WORDS: [&str; 3] = ["d", "day", "days"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimeUnit {
    Nanoseconds(i64),
    SerialDays,
}

/// Whether the rows follow each other closely, so that their spacing tells of the unit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rows {
    Samples,
    Events,
}

fn unix_unit(value: f64) -> Option<(&'static str, i64)> {
    UNIX_UNITS.into_iter().find(|(_, ns)| UNIX_S.contains(&(value * *ns as f64 / NS_PER_S)))
}

pub fn may_be_date(value: f64) -> bool {
    unix_unit(value).is_some() || SERIAL_DAYS.contains(&value)
}

fn of_written(unit: &str) -> Option<TimeUnit> {
    let lower = unit.to_lowercase();
    let si = match lower.as_str() {
        "millis" => units::to_si("ms"),
        "micros" => units::to_si("us"),
        "nanos" => units::to_si("ns"),
        _ => units::to_si(&lower),
    };
    let si = si.filter(|si| si.unit == "s" && si.factor <= 3600.0)?;
    Some(TimeUnit::Nanoseconds((si.factor * NS_PER_S).round() as i64))
}

/// The unit that a heading states, in brackets or as a word of its name.
pub fn stated(table: &Table, column: usize) -> Result<Option<TimeUnit>> {
    match units::split_heading(&table.places.headings[column]) {
        (_, Some(unit)) if DAY_WORDS.contains(&unit) => Ok(Some(TimeUnit::SerialDays)),
        (_, Some(unit)) => of_written(unit).map(Some).ok_or_else(|| {
            Error::input(
                format!("{}: `{unit}` is not a unit of time", table.places.file),
                "write [s], [ms], [us] or [ns] in the header",
            )
        }),
        (name, None) => Ok(words(name).iter().rev().find_map(|word| of_written(word))),
    }
}

/// Whether steps of this many days are whole seconds, and are not round as they stand.
fn are_whole_seconds(steps: &[f64]) -> bool {
    let is_whole = |value: f64, within: f64| (value - value.round()).abs() <= within;
    steps.iter().all(|step| is_whole(step * DAY_S, SERIAL_ROUNDING_S))
        && !steps.iter().all(|step| is_whole(step / FINEST_POLL_S, 1e-3))
}

/// Of a column whose heading states none. What could be either of two is refused.
pub fn inferred(
    table: &Table,
    column: usize,
    mark: DecimalMark,
    rows: Rows,
    diagnostics: &mut Diagnostics,
) -> Result<TimeUnit> {
    let name = units::split_heading(&table.places.headings[column]).0;
    let cells = table.preview.iter().map(|row| row.cell(column));
    let values = Vec::from_iter(cells.filter_map(|cell| mark.number(cell)));
    let mut steps =
        Vec::from_iter(values.windows(2).map(|it| it[1] - it[0]).filter(|it| *it > 0.0));
    steps.sort_by(f64::total_cmp);
    let first = values.first().copied().unwrap_or(0.0);
    let step = steps.get(steps.len() / 2).copied().unwrap_or(0.0);
    let sample_step = if rows == Rows::Samples { step } else { 0.0 };
    let option = |unit: &str| match rows {
        Rows::Samples => format!("--unit '{name}={unit}'"),
        Rows::Events => format!("the heading `{name} [{unit}]`"),
    };
    let mut assume = |what: &str| {
        let message = format!(
            "the column `{name}` names no unit and was read as {what}; {} says otherwise",
            option("UNIT")
        );
        diagnostics.add(Code::Assumed, message);
    };
    let refuse = |either: &str, other_unit: &str| {
        let error = Error::input(
            format!("the times name no unit, and may be seconds or {either}"),
            format!("say which with {} or {}", option("s"), option(other_unit)),
        );
        Err(table.places.locate(&table.preview[0], column, error))
    };
    let unix = unix_unit(first).filter(|(_, ns)| sample_step * *ns as f64 <= MAX_STEP_S * NS_PER_S);
    if let Some((unit, ns)) = unix {
        // The time since a machine started, in a smaller unit, may be of the same size.
        if ns > 1 && (unit != "seconds" || sample_step >= DOUBTFUL_STEP) {
            assume(&format!("Unix {unit}"));
        }
        Ok(TimeUnit::Nanoseconds(ns))
    } else if SERIAL_DAYS.contains(&first)
        && first.fract() + step > 0.0
        && step * DAY_S <= MAX_STEP_S
    {
        if step == 0.0 || !(step < FINEST_POLL_S || are_whole_seconds(&steps)) {
            return refuse("a spreadsheet's days", "d");
        }
        assume("a spreadsheet's dates");
        Ok(TimeUnit::SerialDays)
    } else if sample_step >= DOUBTFUL_STEP || (rows == Rows::Events && first >= DOUBTFUL_EVENT_TIME)
    {
        refuse("a smaller unit", "ms")
    } else {
        assume("seconds");
        Ok(TimeUnit::Nanoseconds(NS_PER_S as i64))
    }
}
