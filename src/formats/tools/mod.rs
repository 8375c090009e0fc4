//! Logs that are no tables. Each program's module picks the named readings out of its lines, and
//! this one lays them out as a table.

mod amd_smi;
mod dcgm;
mod json_lines;
mod labelled;
mod mllog;
mod powermetrics;
mod smi_screen;
mod tegrastats;
mod turbostat;

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::records::{Records, Row, Separator, Text};
use super::table::{Found, MAX_COLUMNS, Table, Traits};
use crate::signal::secrets::pattern;
use crate::signal::{Code, Error, Result};

/// The heading of a time that is a date, or a number in a unit that its size shows.
const TIME: &str = "time";

/// The readings of one device at one time, each under its heading.
#[derive(Default)]
struct Sample {
    line: u64,
    cells: Vec<(String, String)>,
}

/// Where a program's reader puts what it finds.
struct Samples<'a> {
    line: u64,
    open: &'a mut Option<Sample>,
    done: &'a mut VecDeque<Sample>,
    found: &'a mut Found,
}

impl Samples<'_> {
    fn begin(&mut self) {
        self.end();
        *self.open = Some(Sample { line: self.line, cells: Vec::new() });
    }

    /// A sample with nothing but a time is none.
    fn end(&mut self) {
        self.done.extend(
            self.open.take().filter(|it| it.cells.iter().any(|cell| !cell.0.starts_with(TIME))),
        );
    }

    fn has(&self, heading: &str) -> bool {
        self.open.iter().flat_map(|sample| &sample.cells).any(|cell| cell.0 == heading)
    }

    /// The first value under a heading counts, and none outside a sample.
    fn set(&mut self, heading: impl Into<String>, value: &str) {
        let heading = heading.into();
        if !self.has(&heading)
            && let Some(sample) = self.open.as_mut().filter(|it| it.cells.len() <= MAX_COLUMNS)
        {
            sample.cells.push((heading, value.to_owned()));
        }
    }

    /// Whether a row has as many cells as its header. Only the last may have fewer.
    fn is_whole(&mut self, cells: usize, headings: usize) -> Result<bool> {
        if cells < headings && self.found.is_unterminated {
            self.found.diagnostics.add(Code::FileCut, "the last row is cut short and was left out");
        } else if cells != headings {
            return Err(Error::input(
                format!("this row has {cells} cells, and its header has {headings}"),
                "correct or remove it",
            ));
        }
        Ok(cells == headings)
    }
}

/// The reader of one program's lines.
trait Tool: Clone + Send + 'static {
    /// Present if these first lines are that program's.
    fn of(lines: &[String]) -> Option<Self>;
    fn traits(&self) -> Traits;
    fn read(&mut self, line: &str, samples: &mut Samples<'_>) -> Result<()>;
}

/// Without a terminal's colours, and with ordinary spaces.
fn as_shown(line: String) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[\d;?]*[A-Za-z]"));
    match line.contains(['\x1b', '\u{a0}']) {
        true => ESCAPE.replace_all(&line, "").replace('\u{a0}', " ").trim().to_owned(),
        false => line,
    }
}

struct Reader<T> {
    tool: T,
    file: String,
    records: Records,
    open: Option<Sample>,
    done: VecDeque<Sample>,
}

impl<T: Tool> Reader<T> {
    fn new(tool: T, path: &Path) -> Result<Self> {
        let (file, records) =
            (path.display().to_string(), Text::open(path)?.records(Separator::None));
        Ok(Self { tool, file, records, open: None, done: VecDeque::new() })
    }

    fn next(&mut self, found: &mut Found) -> Result<Option<Sample>> {
        let mut row = Row::default();
        while self.done.is_empty() {
            let has_more = found.read(&mut self.records, &mut row)?;
            let mut samples =
                Samples { line: row.line, open: &mut self.open, done: &mut self.done, found };
            if !has_more {
                samples.end();
                break;
            }
            let read = self.tool.read(&as_shown(row.word(0)), &mut samples);
            read.map_err(|error| error.at(format_args!("{}:{}", self.file, row.line)))?;
        }
        Ok(self.done.pop_front())
    }
}

/// A reading may first appear late, so the whole file names the columns.
fn table<T: Tool>(tool: T, path: &Path) -> Result<Table> {
    let (traits, mut survey) = (tool.traits(), Reader::new(tool.clone(), path)?);
    let (mut headings, mut columns) = (Vec::new(), HashMap::new());
    while headings.len() <= MAX_COLUMNS
        && let Some(sample) = survey.next(&mut Found::default())?
    {
        for (heading, _) in sample.cells {
            columns.entry(heading).or_insert_with_key(|heading: &String| {
                headings.push(heading.clone());
                headings.len() - 1
            });
        }
    }
    if headings.is_empty() {
        return Err(Error::input(
            format!("{} is a log of {}, and holds no readings", path.display(), traits.format),
            "give the log in which it recorded the power",
        ));
    }
    let mut reader = Reader::new(tool, path)?;
    Table::new(path, headings, traits, move |row, found| {
        let Some(sample) = reader.next(found)? else { return Ok(false) };
        let mut cells = vec![""; columns.len()];
        for (heading, value) in &sample.cells {
            columns.get(heading).into_iter().for_each(|&column| cells[column] = value);
        }
        row.restart(sample.line);
        cells.iter().for_each(|cell| row.push(cell));
        Ok(true)
    })
}

fn open_as<T: Tool>(lines: &[String], path: &Path) -> Option<Result<Table>> {
    T::of(lines).map(|tool| table(tool, path))
}

/// Present if a known program wrote the file.
pub fn open(text: &Text) -> Option<Result<Table>> {
    let (lines, path) = (text.first_lines(), &text.path);
    let readers = [
        open_as::<mllog::Mllog>,
        open_as::<json_lines::JsonLines>,
        open_as::<tegrastats::Tegrastats>,
        open_as::<powermetrics::Powermetrics>,
        open_as::<smi_screen::SmiScreen>,
        open_as::<dcgm::Dcgm>,
        open_as::<amd_smi::AmdSmi>,
        open_as::<turbostat::Turbostat>,
    ];
    readers.into_iter().find_map(|open| open(&lines, path))
}

/// Present if any program printed times and watts among its other text.
pub fn open_labelled(text: &Text) -> Option<Result<Table>> {
    open_as::<labelled::Labelled>(&text.first_lines(), &text.path)
}

/// The time that a script wrote before a program's line, without what sets it off.
fn stamp(prefix: &str) -> &str {
    prefix.trim_matches(|it: char| it.is_whitespace() || "[]|,;:".contains(it))
}
