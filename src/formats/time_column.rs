//! Finds the column that gives a table's rows their times.

use super::cells::DecimalMark;
use super::dates::{DateOrder, Spelled};
use super::names::{has_any, words};
use super::table::Table;
use super::time_unit;
use crate::signal::units;

const TIME_WORDS: [&str; 20] = [
    "timestamps",
    "time",
    "timestamp",
    "stamp",
    "ts",
    "t",
    "datetime",
    "unixtime",
    "elapsed",
    "uptime",
    "runtime",
    "seconds",
    "secs",
    "sec",
    "millis",
    "micros",
    "utc",
    "zeit",
    "tiempo",
    "tempo",
];
/// A day's number and a training epoch are no times, so these name one only at a date's size.
const DATE_WORDS: [&str; 3] = ["date", "epoch", "unix"];
/// With any other word, as in `cpu_time`, a name is that of a duration.
const QUALIFIERS: [&str; 21] = [
    "system",
    "sys",
    "wall",
    "clock",
    "local",
    "rel",
    "relative",
    "sample",
    "in",
    "of",
    "day",
    "since",
    "start",
    "iso",
    "monotonic",
    "mono",
    "log",
    "current",
    "host",
    "abs",
    "total",
];

/// Enough rows to see whether a column runs forwards.
const JUDGED_ROWS: usize = 512;

/// A column that advances in fewer than this share of the rows in which another does is rounded.
const FINE_SHARE: f64 = 0.75;

fn named(headings: &[String], names: &[&str]) -> Option<usize> {
    let split = |column: &usize| units::split_heading(&headings[*column]);
    let is_named = |column: &usize| names.iter().any(|it| split(column).0.eq_ignore_ascii_case(it));
    (0..headings.len()).filter(is_named).min_by_key(|column| split(column).1.is_none())
}

/// The time column among these headings. One with a unit goes before a bare `time`.
pub fn time_column(headings: &[String]) -> Option<usize> {
    named(headings, &["time", "timestamp", "t_ns"])
}

fn is_in_seconds(unit: &str) -> bool {
    units::to_si(unit).is_some_and(|si| si.unit == "s")
}

/// The words of a heading that has only those of a time, and no unit of anything else.
fn time_words(heading: &str) -> Option<Vec<String>> {
    let (name, unit) = units::split_heading(heading);
    let words = words(name);
    let is_usual = |word: &String| {
        [&TIME_WORDS[..], &DATE_WORDS, &QUALIFIERS].iter().any(|all| all.contains(&word.as_str()))
            || is_in_seconds(word)
    };
    let is_other = unit.and_then(units::to_si).is_some_and(|si| si.unit != "s");
    (words.iter().all(is_usual) && !is_other).then_some(words)
}

fn names_time(heading: &str) -> bool {
    time_words(heading).is_some_and(|words| has_any(&words, &TIME_WORDS))
}

/// By the headings alone, for a table that is known to hold samples.
pub fn likely_time_column(headings: &[String]) -> Option<usize> {
    let is_first = || units::split_heading(headings.first()?).1.filter(|it| is_in_seconds(it));
    time_column(headings)
        .or_else(|| headings.iter().position(|heading| names_time(heading)))
        .or_else(|| is_first().map(|_| 0))
}

/// In any unit, which is enough to put cells in order.
fn rough_time(cell: &[u8]) -> Option<f64> {
    let of_date = || {
        let spelled = Spelled::of(cell)?;
        let civil = spelled.civil(spelled.order().unwrap_or(DateOrder::Dmy))?;
        Some(
            civil
                .duration_since(jiff::civil::DateTime::constant(1970, 1, 1, 0, 0, 0, 0))
                .as_secs_f64(),
        )
    };
    DecimalMark::any_number(cell).or_else(of_date)
}

/// The rows in which it advances, or zero if it often runs backwards.
fn advances(table: &Table, column: usize) -> usize {
    let cells = table.preview.iter().take(JUDGED_ROWS).map(|row| row.cell(column));
    let times = Vec::from_iter(cells.filter_map(rough_time));
    let rises = times.windows(2).filter(|pair| pair[1] > pair[0]).count();
    let falls = times.windows(2).filter(|pair| pair[1] < pair[0]).count();
    if 2 * falls <= rises { rises } else { 0 }
}

/// The best-named of the columns that run forwards, unless another is much finer.
pub fn find(table: &Table, skipped: &[usize]) -> Option<usize> {
    let (headings, first) = (&table.places.headings, &table.preview[0]);
    let kept = || (0..headings.len()).filter(|column| !skipped.contains(column));
    let spelled = |column: usize| Spelled::of(first.cell(column));
    let is_dated = |&column: &usize| spelled(column).is_some_and(|it| it.has_date());
    let is_time_of_day = |&column: &usize| spelled(column).is_some_and(|it| it.has_seconds());
    let is_numbered_date = |&column: &usize| {
        time_words(&headings[column]).is_some_and(|words| has_any(&words, &DATE_WORDS))
            && DecimalMark::any_number(first.cell(column)).is_some_and(time_unit::may_be_date)
    };
    let plain = time_column(headings).filter(|column| !skipped.contains(column));
    let is_first_in_seconds = |&column: &usize| {
        column == 0 && units::split_heading(&headings[0]).1.is_some_and(is_in_seconds)
    };
    let candidates = (plain.into_iter())
        .chain(kept().filter(|&column| names_time(&headings[column])))
        .chain(kept().filter(is_first_in_seconds))
        .chain(kept().filter(is_dated))
        .chain(kept().filter(is_numbered_date))
        .chain(kept().filter(is_time_of_day));
    let judged = Vec::from_iter(candidates.map(|column| (column, advances(table, column))));
    let most = judged.iter().map(|it| it.1).max().unwrap_or(0);
    if most > 0 || table.preview.len() == 1 {
        return judged.iter().find(|it| it.1 as f64 >= FINE_SHARE * most as f64).map(|it| it.0);
    }
    // Its fault is then named with its line.
    plain
        .or_else(|| kept().find(is_dated))
        .or_else(|| kept().find(is_time_of_day))
        .or_else(|| kept().find(is_first_in_seconds))
}

/// The column of dates beside one that has only times of day.
pub fn date_column(table: &Table, time: usize) -> Option<usize> {
    let (headings, first) = (&table.places.headings, &table.preview[0]);
    let completes = |column: &usize| {
        let joined = [first.cell(*column), b" ", first.cell(time)].concat();
        Spelled::of(&joined).is_some_and(|it| it.has_date())
    };
    // Eight digits are a date only under that name.
    let is_spelled = |column: &usize| !first.cell(*column).iter().all(u8::is_ascii_digit);
    named(headings, &["date"]).or_else(|| (0..headings.len()).filter(is_spelled).find(completes))
}
