//! LabVIEW's measurement text files: a header, then segments that may each have one of their own.

use std::collections::HashMap;
use std::path::Path;

use jiff::tz::TimeZone;

use super::cells::{DecimalMark, unreadable};
use super::dates::{DateOrder, Spelled, parse_zone};
use super::options::Options;
use super::records::{Records, Row, Separator, Text};
use super::table::{OWN_TIME, Table, Traits, push_heading};
use crate::signal::{Code, Error, Result, seconds_between};

const SIGNATURE: &[u8] = b"LabVIEW Measurement";
const NAMES: &str = "X_Value";

pub fn is_lvm(text: &Text) -> bool {
    text.start.trim_ascii_start().starts_with(SIGNATURE)
}

/// LabVIEW groups no digits, and its headers need not use the mark that its values do.
fn number(text: &str) -> Option<f64> {
    text.replace(',', ".").parse().ok().filter(|it: &f64| it.is_finite())
}

/// The headers' rows so far, by their first cell. A channel's entry is in its own column.
#[derive(Default)]
struct Tags {
    rows: HashMap<String, Vec<String>>,
    is_in_special: bool,
}

/// A channel's place in time.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Axis {
    start_s: f64,
    step_s: f64,
    stamp_ns: Option<i64>,
}

impl Tags {
    /// Whether the row belongs to a header.
    fn take(&mut self, row: &Row) -> bool {
        let first = row.cell(0);
        if first.starts_with(b"***") {
            self.is_in_special = first.starts_with(b"***Start_Special");
        } else if !self.is_in_special && !first.first().is_some_and(u8::is_ascii_alphabetic) {
            return false;
        } else if !self.is_in_special && self.rows.len() < 256 {
            self.rows.insert(row.word(0), row.words());
        }
        true
    }

    fn at(&self, tag: &str, column: usize) -> &str {
        self.rows.get(tag).and_then(|it| it.get(column)).map_or("", String::as_str)
    }

    fn axis(&self, column: usize, zone: &TimeZone) -> Option<Axis> {
        let stamp = format!("{} {}", self.at("Date", column), self.at("Time", column));
        Some(Axis {
            start_s: number(self.at("X0", column))?,
            step_s: number(self.at("Delta_X", column)).filter(|it| *it > 0.0)?,
            stamp_ns: Spelled::of(stamp.as_bytes())
                .and_then(|it| it.unix_ns(DateOrder::Mdy, zone, None)),
        })
    }
}

/// LabVIEW writes a step with six decimals.
const STEP_ROUNDING_S: f64 = 5e-7;

/// The channels that share a time axis.
struct Part {
    columns: Vec<usize>,
    /// The column of their times, where those are written.
    times: Option<usize>,
    axis: Axis,
}

/// Gives a part's rows their times, across the segments.
struct Clock {
    origin_ns: Option<i64>,
    axis: Axis,
    /// What is added to the segment's own times. Its first row settles it.
    shift_s: Option<f64>,
    rows: f64,
    last_s: Option<f64>,
}

impl Clock {
    fn begin(&mut self, axis: Axis) {
        (self.axis, self.shift_s) = (axis, None);
    }

    fn shift_s(&self, first_s: f64) -> f64 {
        let (Some(last_s), step_s) = (self.last_s, self.axis.step_s) else { return 0.0 };
        let stamped_s =
            self.origin_ns.zip(self.axis.stamp_ns).map_or(0.0, |it| seconds_between(it.0, it.1));
        // Some writers let the times run on. Others begin them again, and stamp each segment.
        let shift_s = if first_s > last_s - 0.5 * self.rows * step_s && first_s != 0.0 {
            0.0
        } else {
            stamped_s
        };
        let (pause_s, rounding_s) =
            (first_s + shift_s - (last_s + step_s), STEP_ROUNDING_S * self.rows);
        let is_next = (-0.5 * self.rows * step_s..=0.5 * step_s + rounding_s).contains(&pause_s);
        if is_next || (stamped_s == 0.0 && pause_s < 0.0) { shift_s - pause_s } else { shift_s }
    }

    fn time_s(&mut self, written_s: Option<f64>) -> f64 {
        if self.shift_s.is_none() {
            (self.shift_s, self.rows) =
                (Some(self.shift_s(written_s.unwrap_or(self.axis.start_s))), 0.0);
        }
        let own_s = written_s.unwrap_or(self.axis.start_s + self.rows * self.axis.step_s);
        self.rows += 1.0;
        *self.last_s.insert(own_s + self.shift_s.unwrap_or_default())
    }
}

/// The file up to the names of its first segment's columns.
fn begin(path: &Path) -> Result<(Records, Tags)> {
    // LabVIEW writes in the system's code page.
    let text = Text::open_in(path, Some(encoding_rs::WINDOWS_1252))?;
    let separator = text.start.iter().find(|it| b"\t,;".contains(it)).copied().unwrap_or(b'\t');
    let (mut records, mut tags, mut row) =
        (text.records(Separator::Byte(separator)), Tags::default(), Row::default());
    while !tags.rows.contains_key(NAMES) {
        if !records.read(&mut row)?
            || !(row.is_blank() || tags.take(&row) || tags.rows.contains_key("Description"))
        {
            return Err(Error::input(
                format!("{} has no segment header, with its row `{NAMES}`", path.display()),
                "write it with a header, or import it as a plain table with --fields and --rate",
            ));
        }
    }
    Ok((records, tags))
}

fn parts(tags: &Tags, zone: &TimeZone) -> Result<Vec<Part>> {
    let (names, mut parts) = (&tags.rows[NAMES], Vec::<Part>::new());
    let is_channel =
        |&it: &usize| ![NAMES, "Comment"].contains(&&*names[it]) && tags.at("Samples", it) != "0";
    for column in (1..names.len()).filter(is_channel) {
        let (name, dimension) = (&names[column], tags.at("X_Dimension", column));
        let axis = tags
            .axis(column, zone)
            .filter(|_| ["", "Time"].contains(&dimension))
            .ok_or_else(|| {
                Error::input(
                    format!("`{name}` is no waveform over time, with an X0 and a Delta_X"),
                    "save the samples, not a spectrum, with their segment header",
                )
            })?;
        let times = match tags.at("X_Columns", 1) {
            "Multi" => Some(column - 1),
            "No" => None,
            _ => parts.is_empty().then_some(0),
        };
        match parts.iter_mut().find(|it| it.axis == axis) {
            Some(part) => part.columns.push(column),
            None => parts.push(Part { columns: vec![column], times, axis }),
        }
    }
    Ok(parts)
}

fn table(
    path: &Path,
    part: Part,
    name: Option<String>,
    zone: TimeZone,
    options: &Options,
) -> Result<Table> {
    let (records, mut tags) = begin(path)?;
    let Part { columns, times, axis } = part;
    let (mut headings, names) = (vec![OWN_TIME.to_owned()], tags.rows[NAMES].clone());
    columns
        .iter()
        .for_each(|&it| push_heading(&mut headings, &names[it], tags.at("Y_Unit_Label", it)));
    let decimal = match tags.at("Decimal_Separator", 1) {
        "." => Some(DecimalMark::Point),
        "," => Some(DecimalMark::Comma),
        _ => None,
    };
    let step = tags.at("Delta_X", columns[0]).to_owned();
    let is_rounded = !step.contains(['e', 'E']) && !step.ends_with('0') && axis.step_s < 0.05;
    let exact_step_s = options.rate_hz.map(f64::recip).filter(|_| times.is_none());
    let exact_step_s =
        exact_step_s.filter(|step_s| (step_s - axis.step_s).abs() <= STEP_ROUNDING_S);
    let exact = move |axis: Axis| match exact_step_s {
        Some(step_s) if (step_s - axis.step_s).abs() <= STEP_ROUNDING_S => Axis { step_s, ..axis },
        _ => axis,
    };
    let traits = Traits {
        takes_rate: exact_step_s.is_some(),
        part: name,
        decimal,
        origin_ns: Some(axis.stamp_ns.unwrap_or(0)),
        ..Traits::of("LabVIEW LVM")
    };
    let mut clock = Clock {
        origin_ns: axis.stamp_ns,
        axis: exact(axis),
        shift_s: None,
        rows: 0.0,
        last_s: None,
    };
    let mut table = Table::rewritten(path, records, headings, traits, move |written, row, _| {
        if tags.take(written) {
            if written.cell(0) == NAMES.as_bytes() {
                let axis = tags.axis(columns[0], &zone).filter(|_| tags.rows[NAMES] == names);
                clock.begin(axis.map(exact).ok_or_else(|| {
                    Error::input(
                        "this segment has other channels than the first",
                        "split the file here",
                    )
                })?);
            }
            return Ok(false);
        } else if columns.iter().all(|&it| written.cell(it).is_empty()) {
            return Ok(false);
        }
        let written_s = |it| {
            number(&written.word(it))
                .ok_or_else(|| unreadable(written.cell(it), "a time", "correct or remove the row"))
        };
        row.push_number(clock.time_s(times.map(written_s).transpose()?));
        columns.iter().for_each(|&it| row.push(written.cell(it)));
        Ok(true)
    })?;
    if is_rounded && times.is_none() && exact_step_s.is_none() {
        table.found.diagnostics.add(Code::Assumed, format!(
            "its step of {step} s may be rounded, by up to {:.2}%, and so may every duration and \
             energy; --rate gives the exact one",
            100.0 * STEP_ROUNDING_S / axis.step_s
        ));
    }
    Ok(table)
}

pub fn open(path: &Path, options: &Options) -> Result<Vec<Table>> {
    let (zone, (_, tags)) = (parse_zone(options.timezone.as_deref())?, begin(path)?);
    let parts = parts(&tags, &zone).map_err(|error| error.at(path.display()))?;
    super::recognise::check_parts(path, parts.len())?;
    let is_split = parts.len() > 1;
    let of_part = |part: Part| {
        let name = is_split.then(|| tags.at(NAMES, part.columns[0]).to_owned());
        table(path, part, name, zone.clone(), options)
    };
    parts.into_iter().map(of_part).collect()
}
