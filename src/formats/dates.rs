//! Dates and times of day, as loggers, spreadsheets and people spell them.

use std::sync::LazyLock;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};
use regex::Regex;

use crate::signal::secrets::pattern;
use crate::signal::{Error, Result};

/// The order of a date that does not begin with its year.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum DateOrder {
    /// 31/01/2024
    Dmy,
    /// 01/31/2024
    Mdy,
}

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

const WEEKDAY: &str = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?";
const TIME: &str = r"(\d\d?):(\d\d?)(?::(\d\d?)(?:[.,:](\d+))?)?\s*([ap]m)?";
const ZONE: &str = r"(z|utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?";

/// The parts of a date and time.
const FIRST: usize = 0;
const SEPARATOR: usize = 1;
const SECOND: usize = 2;
const THIRD: usize = 3;
const HOUR: usize = 4;
const MINUTE: usize = 5;
const SECONDS: usize = 6;
const FRACTION: usize = 7;
const HALF_DAY: usize = 8;
const ZONE_NAME: usize = 9;
const SIGN: usize = 10;
const ZONE_HOURS: usize = 11;
const ZONE_MINUTES: usize = 12;

/// Each pattern, with the part that each of its groups holds. The commonest comes first.
static SPELLINGS: LazyLock<[(Regex, Vec<usize>); 3]> = LazyLock::new(|| {
    let whole = |text: String| pattern(&format!("(?i-u)^{text}$"));
    let date = r"(?:(\d{1,4}|[a-z]{3,9})([-/. ])\s?(\d{1,2}|[a-z]{3,9})[-/., ]+(\d{1,4})|(\d{4})(\d\d)(\d\d))";
    let time = [HOUR, MINUTE, SECONDS, FRACTION, HALF_DAY];
    let zone = [ZONE_NAME, SIGN, ZONE_HOURS, ZONE_MINUTES];
    [
        (
            whole(format!(r"(?:{WEEKDAY}{date}(?:t|_|-|,?\s+))?{TIME}\s*{ZONE}")),
            [&[FIRST, SEPARATOR, SECOND, THIRD, FIRST, SECOND, THIRD][..], &time, &zone].concat(),
        ),
        // As `date` and C's `asctime` write it. An abbreviation such as CST names no one zone.
        (
            whole(format!(
                r"{WEEKDAY}([a-z]{{3}})\s+(\d\d?)\s+{TIME}\s*(?:(utc|gmt)|[a-z]{{3,5}})?\s*(\d{{4}})\s*{ZONE}"
            )),
            [&[FIRST, SECOND][..], &time, &[ZONE_NAME, THIRD], &zone].concat(),
        ),
        // As in a file's name.
        (
            whole(format!(
                r"(\d{{4}})-?(\d\d)-?(\d\d)[-t_ ](\d\d)[-_]?(\d\d)[-_]?(\d\d)(?:[._](\d+))?{ZONE}"
            )),
            [&[FIRST, SECOND, THIRD][..], &time[..4], &zone].concat(),
        ),
    ]
});

/// The first date and time within a line of text.
pub fn find_in(line: &str) -> Option<&str> {
    static ANYWHERE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?x-u)\b(?: [A-Z][a-z]{2}\s+\d\d?\s+\d\d:\d\d:\d\d\s+(?:[A-Z]{3,5}\s+)?\d{4}
            | (?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[T_\s])? \d\d:\d\d:\d\d (?:[.,]\d{3,9})? (?:\s[AP]M)? (?:Z|[-+]\d\d:?\d\d)? )",
        )
    });
    ANYWHERE.find(line).map(|found| found.as_str())
}

/// Of the two moments that share a time at the end of summer time, the one nearer `last_ns`.
pub fn placed_ns(civil: DateTime, zone: &TimeZone, last_ns: Option<i64>) -> Option<i64> {
    let moments = zone.to_ambiguous_timestamp(civil);
    let both = [to_ns(moments.compatible().ok()?)?, to_ns(moments.later().ok()?)?];
    both.into_iter().min_by_key(|&ns| last_ns.map(|last_ns| ns.abs_diff(last_ns)))
}

fn to_ns(moment: jiff::Timestamp) -> Option<i64> {
    moment.as_nanosecond().try_into().ok()
}

/// A cell that holds a time of day, and perhaps a date and a zone.
pub struct Spelled<'a>([&'a str; ZONE_MINUTES + 1]);

impl<'a> Spelled<'a> {
    pub fn of(cell: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(cell).ok()?;
        SPELLINGS.iter().find_map(|(spelling, places)| {
            let mut parts = [""; _];
            for (group, &place) in spelling.captures(text)?.iter().skip(1).zip(places) {
                parts[place] = group.map_or(parts[place], |it| it.as_str());
            }
            Some(Self(parts))
        })
    }

    fn part(&self, place: usize) -> &'a str {
        self.0[place]
    }

    fn fields(&self) -> [&'a str; 3] {
        [FIRST, SECOND, THIRD].map(|place| self.part(place))
    }

    pub fn has_date(&self) -> bool {
        !self.fields()[0].is_empty()
    }

    pub fn has_seconds(&self) -> bool {
        !self.part(SECONDS).is_empty()
    }

    /// The order that this date must have, if it shows one.
    pub fn order(&self) -> Option<DateOrder> {
        let [first, second, _] = self.fields();
        let is_no_month = |field: &str| field.parse().is_ok_and(|number: u32| number > 12);
        let is_named = |field: &str| field.starts_with(char::is_alphabetic);
        if is_named(first) {
            Some(DateOrder::Mdy)
        } else if is_no_month(first) || is_named(second) || self.part(SEPARATOR) == "." {
            Some(DateOrder::Dmy)
        } else {
            is_no_month(second).then_some(DateOrder::Mdy)
        }
    }

    fn date(&self, order: DateOrder) -> Option<Date> {
        let [first, second, third] = self.fields();
        let (year, month, day) = match order {
            _ if first.len() == 4 && first.starts_with(char::is_numeric) => (first, second, third),
            DateOrder::Dmy => (third, second, first),
            DateOrder::Mdy => (third, first, second),
        };
        let named = || MONTHS.iter().position(|it| month.to_lowercase().starts_with(it));
        let month = month.parse().ok().or_else(|| Some(named()? as i8 + 1))?;
        let century = if year.len() <= 2 { 2000 } else { 0 };
        Date::new(century + year.parse::<i16>().ok()?, month, day.parse().ok()?).ok()
    }

    /// One with no date is on the first day of 1970.
    pub fn civil(&self, order: DateOrder) -> Option<DateTime> {
        let date = if self.has_date() { self.date(order)? } else { Date::constant(1970, 1, 1) };
        let number = |group| self.part(group).parse::<i8>().unwrap_or(0);
        let hour = match self.part(HALF_DAY).as_bytes().first() {
            Some(b'p' | b'P') => number(HOUR) % 12 + 12,
            Some(_) => number(HOUR) % 12,
            None => number(HOUR),
        };
        let nanoseconds = format!("{:0<9.9}", self.part(FRACTION)).parse().ok()?;
        Some(date.to_datetime(
            Time::new(hour, number(MINUTE), number(SECONDS).min(59), nanoseconds).ok()?,
        ))
    }

    fn offset(&self) -> Option<Offset> {
        let number = |group| self.part(group).parse::<i32>().unwrap_or(0);
        let sign = if self.part(SIGN) == "-" { -1 } else { 1 };
        let is_named = !self.part(ZONE_NAME).is_empty() || !self.part(SIGN).is_empty();
        Offset::from_seconds(sign * (3600 * number(ZONE_HOURS) + 60 * number(ZONE_MINUTES)))
            .ok()
            .filter(|_| is_named)
    }

    /// `zone` and `last_ns` place one that names no zone.
    pub fn unix_ns(&self, order: DateOrder, zone: &TimeZone, last_ns: Option<i64>) -> Option<i64> {
        let civil = self.civil(order)?;
        match self.offset() {
            Some(offset) => to_ns(offset.to_timestamp(civil).ok()?),
            None => placed_ns(civil, zone, last_ns),
        }
    }
}

pub fn parse_zone(name: Option<&str>) -> Result<TimeZone> {
    let Some(name) = name else { return Ok(TimeZone::UTC) };
    let fixed = || {
        let offset = jiff::fmt::strtime::parse("%:z", name).ok()?.offset()?;
        Some(Offset::to_time_zone(offset))
    };
    TimeZone::get(name).ok().or_else(fixed).ok_or_else(|| {
        Error::input(
            format!("`{name}` is not a time zone"),
            "give --timezone a name such as Europe/London, or an offset such as +01:00",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_instant_agree() {
        let within = |zone: &str, text: &str| {
            let spelled = Spelled::of(text.as_bytes())?;
            spelled.unix_ns(
                spelled.order().unwrap_or(DateOrder::Dmy),
                &parse_zone(Some(zone)).unwrap(),
                None,
            )
        };
        let expected = Some(1_688_807_307_236_000_000);
        for text in [
            "2023/07/08 09:08:27.236",
            "2023-07-08T09:08:27.236Z",
            "2023-07-08 10:08:27.236 +01:00",
            "2023-07-08 04:08:27.236-0500",
            "8.7.2023 9:08:27,236",
            "08-Jul-23 09:08:27.236 UTC",
            "Sat, July 8, 2023 9:08:27.236 AM",
            "Sat Jul  8 09:08:27.236 UTC 2023",
            "Sat Jul  8 01:08:27.236 2023 -0800",
            "2023-07-08_09-08-27.236",
            "8.7.2023 9:8:27.236",
            "20230708 09:08:27.2360000000001",
        ] {
            assert_eq!(within("UTC", text), expected, "{text}");
        }
        assert_eq!(within("+12:00", "2023/07/08 9:08:27.236 pm"), expected);
        assert_eq!(within("UTC", "2023/13/08 09:08:27"), None);
    }
}
