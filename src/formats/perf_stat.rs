//! `perf stat -x SEPARATOR -I MILLISECONDS`: a line for each counter and interval.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::cells::DecimalMark;
use super::records::{Records, Row, Separator, Text};
use super::table::{Found, MAX_COLUMNS, OWN_TIME, Table, Traits};
use crate::signal::{Code, Error, Reading, Result};

/// A time with nine decimals, then the separator.
static START: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\d+\.\d{9}([^0-9A-Za-z<]+)").expect("the pattern is valid"));

/// A socket, die, core, cache or node. The number of its processors follows it.
static GROUP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[SN]\d+(-[A-Z]+\d+)*$").expect("the pattern is valid"));

#[derive(Clone)]
pub struct Log {
    separator: String,
}

/// One line.
struct Count {
    time: String,
    /// The event, after the socket or thread that counted it.
    name: String,
    unit: String,
    /// A number, or in brackets why there is none.
    value: String,
    is_estimate: bool,
}

fn number(text: &str) -> Option<f64> {
    DecimalMark::Point.number(text.as_bytes())
}

/// The counts that share a time.
struct Intervals {
    log: Log,
    records: Records,
    ahead: Option<(u64, Count)>,
}

impl Intervals {
    fn next(&mut self, found: &mut Found) -> Result<Option<(u64, Vec<Count>)>> {
        let (mut row, mut all) = (Row::default(), Vec::from_iter(self.ahead.take()));
        while all.len() <= MAX_COLUMNS && found.read(&mut self.records, &mut row)? {
            let Some(count) = self.log.count(&row.word(0)) else { continue };
            if all.first().is_some_and(|first| first.1.time != count.time) {
                self.ahead = Some((row.line, count));
                break;
            }
            all.push((row.line, count));
        }
        let line = all.first().map(|it| it.0);
        let (mut counts, mut seen) =
            (Vec::from_iter(all.into_iter().map(|it| it.1)), HashMap::new());
        // An event may be counted in several groups.
        for count in &mut counts {
            let turn = *seen.entry(count.name.clone()).and_modify(|it| *it += 1).or_insert(1);
            if turn > 1 {
                count.name += &format!(" {turn}");
            }
        }
        Ok(line.map(|line| (line, counts)))
    }
}

impl Log {
    pub fn of(text: &Text) -> Option<Self> {
        let lines = text.first_rows(Separator::None).concat();
        let first = lines.iter().find(|line| START.is_match(line))?;
        let log = Self { separator: START.captures(first)?[1].to_owned() };
        log.count(first).map(|_| log)
    }

    /// `None` for any other line: a comment, a derived metric, the program's output, or a cut one.
    fn count(&self, line: &str) -> Option<Count> {
        let line = line
            .replace("<not counted>", "[uncounted]")
            .replace("<not supported>", "[unsupported]");
        let mut fields = line.split(&self.separator).map(str::trim).peekable();
        let time = fields.next().filter(|it| number(it).is_some())?.to_owned();
        let is_value = |it: &str| it.starts_with('[') || number(&it.replace(',', ".")).is_some();
        let owner = fields.next_if(|it| !is_value(it));
        if owner.is_some_and(|it| GROUP.is_match(it)) {
            fields.next();
        }
        let mut value = fields.next().filter(|it| is_value(it))?.replace(',', ".");
        // In some locales a decimal comma splits the value in two.
        if let Some(fraction) = fields.next_if(|it| self.separator == "," && number(it).is_some()) {
            value += &format!(".{fraction}");
        }
        let unit = fields.next().filter(|it| number(it).is_none())?.to_owned();
        let mut event = fields.next().filter(|it| it.contains(char::is_alphabetic))?.to_owned();
        // The terms of `cpu/event=0x3c,umask=0/` may hold the separator.
        while event.matches('/').count() % 2 == 1 {
            event += &format!("{}{}", self.separator, fields.next()?);
        }
        let mut numbers = fields.filter_map(|it| number(&it.replace(',', ".")));
        let (_running_ns, running_pct) = (numbers.next()?, numbers.next()?);
        Some(Count {
            time,
            name: owner.map_or(event.clone(), |it| format!("{it}.{event}")).replace(['[', ']'], ""),
            unit,
            is_estimate: running_pct < 99.0 && !value.starts_with('['),
            value: value
                .replace("[uncounted]", "[not counted]")
                .replace("[unsupported]", "[not supported]"),
        })
    }

    fn intervals(&self, text: Text) -> Intervals {
        Intervals { log: self.clone(), records: text.records(Separator::None), ahead: None }
    }

    pub fn open(self, text: Text) -> Result<Table> {
        // A thread's counters appear when it starts, so the whole file names the columns.
        let (path, mut survey) = (text.path.clone(), self.intervals(text));
        let (mut counters, mut places, mut first_times_s) =
            (Vec::new(), HashMap::new(), Vec::new());
        while let Some((_, counts)) = survey.next(&mut Found::default())? {
            first_times_s.extend(number(&counts[0].time).filter(|_| first_times_s.len() < 2));
            for Count { name, unit, .. } in counts {
                places.entry(name.clone()).or_insert_with(|| {
                    counters.push((name, unit));
                    counters.len() - 1
                });
            }
            if counters.len() > MAX_COLUMNS {
                let cause = format!("{} has more than {MAX_COLUMNS} counters", path.display());
                return Err(Error::input(cause, "count per socket, or fewer events"));
            }
        }
        let energies = Vec::from_iter((0..counters.len()).filter(|&it| counters[it].1 == "Joules"));
        let mut headings = vec![OWN_TIME.to_owned(), "interval [s]".to_owned()];
        headings.extend(counters.iter().map(|(name, unit)| {
            format!(
                "{name} [{}]",
                match unit.as_str() {
                    "" => "1",
                    "msec" => "ms",
                    unit => unit,
                }
            )
        }));
        headings.extend(energies.iter().map(|&it| format!("{}.watts [W]", counters[it].0)));
        // After --delay, the first interval does not begin at zero.
        let is_delayed = matches!(first_times_s[..], [first, second] if first > 1.5 * (second - first) && second - first > 0.5 * first.min(1.0));
        let mut last_s = if is_delayed { f64::NAN } else { 0.0 };
        let mut intervals = self.intervals(Text::open(&path)?);
        let traits = Traits {
            reading: Some(Reading::Mean),
            decimal: Some(DecimalMark::Point),
            pause_ns: i64::MAX,
            first_interval_s: first_times_s.first().copied().filter(|_| !is_delayed),
            ..Traits::of("perf stat")
        };
        Table::new(&path, headings, traits, move |row, found| {
            let Some((line, counts)) = intervals.next(found)? else { return Ok(false) };
            let time_s = number(&counts[0].time).unwrap_or_default();
            let interval_s =
                ((time_s - std::mem::replace(&mut last_s, time_s)) * 1e9).round() / 1e9;
            let mut cells = vec![""; places.len()];
            for count in &counts {
                places.get(&count.name).into_iter().for_each(|&it| cells[it] = &count.value);
                if count.is_estimate {
                    found.diagnostics.add(
                        Code::Estimated,
                        "perf shared its counters among the events, so their counts are its \
                         estimates",
                    );
                }
            }
            row.restart(line);
            row.push(&counts[0].time);
            row.push_number(interval_s);
            cells.iter().for_each(|cell| row.push(cell));
            for &energy in &energies {
                row.push_number(
                    number(cells[energy]).map_or(f64::NAN, |joules| joules / interval_s),
                );
            }
            if interval_s.is_nan() && !energies.is_empty() {
                found.diagnostics.add(
                    Code::PartlyRecorded,
                    "perf began after a delay, so `energy_j` leaves out the first interval, whose \
                     length is not known",
                );
            }
            Ok(true)
        })
    }
}
