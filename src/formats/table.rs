//! Headings and rows. Every format is turned into one, so that one reader serves them all.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::mpsc;

use super::cells::DecimalMark;
use super::records::{Records, Row, file_name};
use crate::signal::{Code, Control, Diagnostics, Error, Reading, Result, units};

pub const MAX_COLUMNS: usize = 1024;

/// Rows that are read ahead to decide what each column holds.
const PREVIEW_ROWS: usize = 4096;

/// The heading of a first column that was worked out here.
pub const OWN_TIME: &str = "time [s]";

pub const CHUNK_ROWS: usize = 4096;

/// What names a cell in a message.
#[derive(Debug, Clone)]
pub struct Places {
    pub file: String,
    pub headings: Vec<String>,
}

impl Places {
    pub fn file_name(&self) -> String {
        file_name(Path::new(&self.file))
    }

    /// Gives an error the file, line and column of a cell.
    pub fn locate(&self, row: &Row, column: usize, error: Error) -> Error {
        error.at(format_args!("{}:{}: column `{}`", self.file, row.line, self.headings[column]))
    }
}

/// A moment that a program named in its log. One with no name only ends the interval before it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mark {
    pub time_ns: i64,
    pub name: String,
}

/// What reading finds beside the rows.
#[derive(Debug, Default)]
pub struct Found {
    pub share_read: f64,
    /// Whether the latest row is the last and has no line ending.
    pub is_unterminated: bool,
    pub diagnostics: Diagnostics,
    pub marks: Vec<Mark>,
}

impl Found {
    #[inline]
    pub fn read(&mut self, records: &mut Records, row: &mut Row) -> Result<bool> {
        let more = records.read(row)?;
        (self.share_read, self.is_unterminated) = (records.share_read(), records.is_unterminated());
        Ok(more)
    }
}

/// What a format says of its rows.
#[derive(Debug, Clone, Default)]
pub struct Traits {
    pub format: &'static str,
    /// Tells this table's stream from the others of its file.
    pub part: Option<String>,
    pub decimal: Option<DecimalMark>,
    /// Present where the first column was worked out here, as seconds since this time.
    pub origin_ns: Option<i64>,
    pub reading: Option<Reading>,
    /// No shorter interval is a hole.
    pub pause_ns: i64,
    /// Its rows are evenly spaced, perhaps by less than the nanosecond to which times are kept.
    pub is_even: bool,
    /// A program wrote each number alike, so a last one that is shorter was cut.
    pub is_log: bool,
    /// A column whose text names the interval that a row belongs to.
    pub label_column: Option<usize>,
    /// The month comes first in a date that does not show its order.
    pub is_american: bool,
    /// Its rows may end early, and it may have thousands of columns.
    pub is_ragged: bool,
    /// Messages may stand between its rows, and a summary below them.
    pub has_remarks: bool,
    /// Its program repeats names, changes its rows' width and ends with a summary.
    pub is_loose: bool,
    /// Each row is one GPU's, and nvidia-smi's fields say whose.
    pub is_of_gpus: bool,
    /// Rows that share a time are not of several devices.
    pub is_one_device: bool,
    /// Its reader has used the user's rate in place of a step that the file rounds.
    pub takes_rate: bool,
    /// What to tell the user of a log of this format that has no times.
    pub rate_hint: &'static str,
    /// The time before the first row that its powers are the mean of.
    pub first_interval_s: Option<f64>,
}

impl Traits {
    pub fn of(format: &'static str) -> Self {
        Self { format, ..Self::default() }
    }

    pub fn of_log(format: &'static str) -> Self {
        Self { is_log: true, ..Self::of(format) }
    }

    /// Of a program that polls one machine's sensors.
    pub fn of_tool(format: &'static str) -> Self {
        let (reading, decimal) = (Some(Reading::Held), Some(DecimalMark::Point));
        Self { reading, decimal, is_one_device: true, ..Self::of(format) }
    }

    pub fn of_gpus(format: &'static str, pause_ns: i64) -> Self {
        Self { reading: Some(Reading::Held), pause_ns, is_of_gpus: true, ..Self::of_log(format) }
    }

    /// Whether its format says all that there is to know of its rows and their times.
    pub fn is_of_instrument(&self) -> bool {
        self.origin_ns.is_some() || self.is_even || self.reading == Some(Reading::Mean)
    }
}

type ReadRow = Box<dyn FnMut(&mut Row, &mut Found) -> Result<bool> + Send>;

pub struct Table {
    pub places: Places,
    pub traits: Traits,
    /// The first rows, which are given again with the rest.
    pub preview: VecDeque<Row>,
    pub found: Found,
    /// Whether the rows after the first leave their numbers unspelled, for a reader that takes numbers.
    pub keeps_numbers: bool,
    read_row: ReadRow,
    cut_line: Option<u64>,
    /// The least [`ending`] of the last column in the first rows.
    least_ending: Option<(bool, usize)>,
}

/// Whether a number has a fraction, and the length of that with its unit, or else its own length.
fn ending(cell: &[u8]) -> Option<(bool, usize)> {
    let point =
        cell.iter().position(|&byte| byte == b'.').or(cell.iter().position(|&it| it == b' '));
    cell.first()?.is_ascii_digit().then_some((point.is_some(), cell.len() - point.unwrap_or(0)))
}

impl Table {
    pub fn new(
        path: &Path,
        headings: Vec<String>,
        traits: Traits,
        read_row: impl FnMut(&mut Row, &mut Found) -> Result<bool> + Send + 'static,
    ) -> Result<Self> {
        let (file, columns) = (path.display().to_string(), headings.len());
        if columns > MAX_COLUMNS && !traits.is_ragged {
            let cause = format!("{file} has {columns} columns, above {MAX_COLUMNS}");
            return Err(Error::input(cause, "split it into several files"));
        }
        let mut table = Self {
            places: Places { file, headings },
            traits,
            preview: VecDeque::new(),
            found: Found::default(),
            keeps_numbers: false,
            read_row: Box::new(read_row),
            cut_line: None,
            least_ending: None,
        };
        let mut row = Row::default();
        while table.preview.len() < PREVIEW_ROWS && table.read(&mut row)? {
            let endings = ending(row.cell(columns.saturating_sub(1))).into_iter();
            table.least_ending = endings.chain(table.least_ending).min();
            table.preview.push_back(row.clone());
        }
        table.refuse_empty().map(|()| table)
    }

    /// Of a text whose rows `rewrite` turns into the table's, or passes over by returning false.
    pub fn rewritten(
        path: &Path,
        mut records: Records,
        headings: Vec<String>,
        traits: Traits,
        mut rewrite: impl FnMut(&Row, &mut Row, &mut Found) -> Result<bool> + Send + 'static,
    ) -> Result<Self> {
        let (mut written, file) = (Row::default(), path.display().to_string());
        Self::new(path, headings, traits, move |row, found| {
            while found.read(&mut records, &mut written)? {
                row.restart(written.line);
                let place = |error: Error| error.at(format_args!("{file}:{}", written.line));
                if !written.is_blank() && rewrite(&written, row, found).map_err(place)? {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }

    pub fn refuse_empty(&self) -> Result<()> {
        if self.preview.is_empty() {
            return Err(Error::input(
                format!("{} has a header and no rows", self.places.file),
                "check that the program that wrote it recorded anything",
            ));
        }
        Ok(())
    }

    /// The file's own, the user's, or the one that these columns show.
    pub fn decimal(&self, chosen: Option<DecimalMark>, columns: &[usize]) -> Result<DecimalMark> {
        self.traits.decimal.or(chosen).map_or_else(|| DecimalMark::of_table(self, columns), Ok)
    }

    /// Gives the rows to `each` in chunks, and returns the marks among them. Splitting rows into
    /// cells is a third of an import's work, so another thread does that meanwhile.
    pub fn for_each_chunk(
        mut self,
        diagnostics: &mut Diagnostics,
        control: &Control,
        mut each: impl FnMut(&[Row]) -> Result<()>,
    ) -> Result<Vec<Mark>> {
        let table = &mut self;
        std::thread::scope(|scope| {
            let ((filled, to_use), (used, to_fill)) = (mpsc::sync_channel(1), mpsc::channel());
            scope.spawn(move || {
                loop {
                    let chunk = table.fill(to_fill.try_recv().unwrap_or_default(), control);
                    let is_last = !chunk.as_ref().is_ok_and(|rows| rows.len() == CHUNK_ROWS);
                    if filled.send(chunk).is_err() || is_last {
                        break;
                    }
                }
            });
            to_use.into_iter().try_for_each(|chunk| {
                let rows = chunk?;
                each(&rows)?;
                // Rows go back to be filled again, unless the file has ended.
                let _ = used.send(rows);
                Ok::<_, Error>(())
            })
        })?;
        let file = self.places.file_name();
        if let Some(line) = self.cut_line {
            diagnostics.add(
                Code::FileCut,
                format!("{file}:{line}: the last row is cut short and was left out"),
            );
        }
        for warning in self.found.diagnostics {
            diagnostics.push(warning.at(&file));
        }
        Ok(self.found.marks)
    }

    fn fill(&mut self, mut rows: Vec<Row>, control: &Control) -> Result<Vec<Row>> {
        control.step("importing", (self.found.share_read * 1e4) as usize, 10_000)?;
        rows.resize_with(CHUNK_ROWS, Row::default);
        for number in 0..CHUNK_ROWS {
            if let Some(previewed) = self.preview.pop_front() {
                rows[number] = previewed;
            } else if !self.read(&mut rows[number])? {
                rows.truncate(number);
                break;
            }
        }
        Ok(rows)
    }

    fn read(&mut self, row: &mut Row) -> Result<bool> {
        let columns = self.places.headings.len();
        while (self.read_row)(row, &mut self.found)? {
            if !self.keeps_numbers {
                row.spell();
            }
            // A short row is forgiven only as the last one, which a killed logger leaves.
            let too_long = (columns..row.width()).any(|n| !row.cell(n).is_empty());
            if let Some(line) = self.cut_line.or(too_long.then_some(row.line)) {
                return Err(Error::input(
                    format!(
                        "{}:{line}: this row does not have the header's {columns} cells",
                        self.places.file
                    ),
                    "correct or remove it; if all rows are so, name their cells with --fields or, with \
                     decimal commas, separate them by semicolons",
                ));
            }
            if self.traits.is_ragged || (row.width() >= columns && !self.ends_early(row)) {
                return Ok(true);
            }
            self.cut_line = Some(row.line);
        }
        Ok(false)
    }

    /// Whether the file ends inside the row's last number.
    fn ends_early(&mut self, row: &Row) -> bool {
        if !self.found.is_unterminated {
            return false;
        }
        let last = row.cell(self.places.headings.len().saturating_sub(1));
        let is_shorter =
            ending(last).zip(self.least_ending).is_some_and(|(own, least)| own < least);
        if is_shorter
            && !self.traits.is_log
            && self.preview.len() > 100
            && self.traits.format == "table"
        {
            self.found
                .diagnostics
                .add(Code::FileCut, "the last number is shorter than the others, and may be cut");
        }
        self.traits.is_log && (is_shorter || (last.starts_with(b"[") && !last.ends_with(b"]")))
    }
}

/// A heading of a name and a unit, with a number after the name where that is taken.
pub fn push_heading(headings: &mut Vec<String>, name: &str, unit: &str) {
    let (name, own_unit) = units::split_heading(name);
    let is_taken = |name: &String| headings.iter().any(|it| units::split_heading(it).0 == name);
    let mut names = (1..).map(|n| if n == 1 { name.to_owned() } else { format!("{name} {n}") });
    let name = names.find(|it| !is_taken(it)).unwrap_or_default();
    headings.push(match Some(unit).filter(|it| !it.is_empty()).or(own_unit) {
        Some(unit) => format!("{name} [{}]", unit.replace(['[', ']'], "")),
        None => name,
    });
}
