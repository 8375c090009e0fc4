//! Tells a log's rows of values from the messages between them and the summary below them.

use super::cells::{is_absent, starts_with_digit};
use super::names::{is_of_power, unit_in};
use super::records::Row;
use super::table::Found;
use crate::signal::{Code, Error, Result, units};

const SUMMARIES: [&str; 7] = ["total", "sum", "average", "avg", "mean", "min", "max"];

/// Remarks that follow each other.
struct Run {
    first_line: u64,
    lines: u64,
    /// Why no values may follow.
    objection: Option<Error>,
}

pub struct Remarks {
    file: String,
    header: Vec<String>,
    /// The user's headings replace any header, wherever it stands.
    is_given: bool,
    is_loose: bool,
    /// Whether the first rows all end before the header does.
    is_narrow: bool,
    /// The words that begin a row of a summary.
    summaries: Vec<&'static str>,
    /// The width of the first row of values, and whether it begins with a digit.
    first: Option<(usize, bool)>,
    run: Option<Run>,
    /// The first line of the remarks between values, and their number.
    between: Option<(u64, u64)>,
}

/// Whether it holds only units, as the row below an instrument's header does.
pub fn is_of_units(row: &Row) -> bool {
    let words = row.words();
    let mut units = words.iter().map(|word| word.trim_matches(['[', ']', '(', ')']));
    units.all(|unit| unit.is_empty() || unit == "-" || units::to_si(unit).is_some())
}

impl Remarks {
    /// `first_rows` are the first ones below the header.
    pub fn new(
        file: String,
        header: Vec<String>,
        first_rows: &[Vec<String>],
        is_given: bool,
        is_loose: bool,
    ) -> Self {
        let has_number = |row: &&Vec<String>| row.iter().any(|it| starts_with_digit(it.as_bytes()));
        let values = Vec::from_iter(first_rows.iter().filter(has_number));
        let is_narrow = values.len() > 1 && values.iter().all(|row| row.len() < header.len());
        // In a long table, `total` may be a device.
        let is_once =
            |word: &&str| values.iter().filter(|row| row[0].eq_ignore_ascii_case(word)).count() < 2;
        let summaries = SUMMARIES.into_iter().filter(is_once).collect();
        Self {
            file,
            header,
            is_given,
            is_loose,
            is_narrow,
            summaries,
            first: None,
            run: None,
            between: None,
        }
    }

    fn is_remark(&self, row: &Row) -> bool {
        let first = row.cell(0);
        // A spreadsheet's `#DIV/0!` is a bad cell, which is refused as one.
        if starts_with_digit(first) || first.starts_with(b"#") || row.cells().all(is_absent) {
            return false;
        }
        let has_number = || row.cells().any(starts_with_digit);
        let has_digit = || row.cells().any(|cell| cell.iter().any(u8::is_ascii_digit));
        match self.first {
            Some((_, true)) => !is_absent(first) || !has_number(),
            Some((width, false)) => {
                self.summaries.iter().any(|word| first.eq_ignore_ascii_case(word.as_bytes()))
                    || !has_digit()
                    || (row.width() < width && !has_number())
            }
            None => !has_digit() && !is_of_units(row),
        }
    }

    fn objection(&self, row: &Row) -> Option<Error> {
        let (place, words) = (format!("{}:{}", self.file, row.line), row.words());
        if self.is_given || self.first.is_none() {
            None
        } else if words.first() == self.header.first() {
            Some(Error::input(
                format!("{place}: a new header names other columns than the first"),
                "split the file here, and import each part",
            ))
        } else {
            (words.len() == self.header.len()).then(|| {
                Error::input(
                    format!(
                        "{place}: `{:.40}` begins neither a row of values nor the header",
                        words[0]
                    ),
                    "correct or remove the line",
                )
            })
        }
    }

    fn is_header_again(&self, row: &Row) -> bool {
        let bare = |words: &[String]| words.concat().replace([' ', '#', '"'], "");
        bare(&row.words()) == bare(&self.header)
    }

    /// Whether the row holds values. It is then as wide as the header, if it may be made so.
    #[inline]
    pub fn admit(&mut self, row: &mut Row, found: &mut Found) -> Result<bool> {
        if row.is_torn() {
            found.diagnostics.add(
                Code::FileCut,
                "it has NUL bytes, as a crash leaves, and any row that they cut was left out",
            );
            return Ok(false);
        } else if row.cell(0).starts_with(b"#") && self.is_header_again(row) {
            return Ok(false);
        } else if self.is_remark(row) {
            if !self.is_header_again(row) {
                let objection = self.objection(row);
                let run =
                    self.run.get_or_insert(Run { first_line: row.line, lines: 0, objection: None });
                run.lines += 1;
                run.objection = run.objection.take().or(objection);
            }
            return Ok(false);
        }
        if let Some(run) = self.run.take() {
            run.objection.map_or(Ok(()), Err)?;
            if self.first.is_some() {
                self.between.get_or_insert((run.first_line, 0)).1 += run.lines;
            }
        }
        if self.first.is_none() && !is_of_units(row) {
            self.first = Some((row.width(), starts_with_digit(row.cell(0))));
        }
        if row.width() != self.header.len() {
            self.fit(row, found);
        }
        Ok(true)
    }

    fn fit(&self, row: &mut Row, found: &mut Found) {
        let (columns, first_width) = (self.header.len(), self.first.map_or(0, |first| first.0));
        let Some(absent) = self.header.get(row.width()..) else {
            // HWiNFO appends the sensors that it finds later.
            if self.is_loose && first_width <= columns + 1 {
                row.resize(columns);
            }
            return;
        };
        // Beside a power with no cell, the cells that there are may stand under the wrong names.
        let is_power = |heading: &String| {
            let (name, unit) = units::split_heading(heading);
            let unit = unit.map(str::to_owned).or_else(|| unit_in(name));
            is_of_power(name)
                || unit.and_then(|it| units::to_si(&it)).is_some_and(|si| si.unit == "W")
        };
        if self.is_loose && (!found.is_unterminated || row.width() >= first_width) {
            row.resize(columns);
        } else if self.is_narrow && row.width() == first_width && !absent.iter().any(is_power) {
            let message = format!(
                "the rows are shorter than the header, and were taken to lack `{:.80}`; --fields \
                 names their cells otherwise",
                absent.join(", ")
            );
            found.diagnostics.add(Code::Assumed, message);
            row.resize(columns);
        }
    }

    pub fn finish(&mut self, found: &mut Found) {
        if let Some((line, lines)) = self.between.take() {
            let message =
                format!("{lines} line(s) of text were left out, the first at line {line}");
            found.diagnostics.add(Code::LeftOut, message);
        }
        // The programs that are known end every log with a summary.
        if let Some(Run { first_line, .. }) = self.run.take().filter(|_| !self.is_loose) {
            let message =
                format!("the text from line {first_line} on holds no samples, and was left out");
            found.diagnostics.add(Code::LeftOut, message);
        }
    }
}
