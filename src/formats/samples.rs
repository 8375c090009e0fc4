//! Imports a file's samples, a chunk of rows at a time.

use std::path::Path;

use super::cells::DecimalMark;
use super::columns::{ColumnReader, to_readings};
use super::imported_stream::{ImportedStream, Wire};
use super::marks::Labels;
use super::nvidia_smi::Cards;
use super::options::Options;
use super::recognise;
use super::records::{Row, file_name};
use super::table::{Mark, Places, Table};
use super::times::Times;
use crate::signal::placeholders::Limited;
use crate::signal::{
    Block, Channel, Code, Control, Diagnostics, Error, MARKED_CLOCK, Result, Stream,
    seconds_between, units,
};
use crate::store::CaptureWriter;

/// Turns the rows of one stream into blocks, and holds time to running forwards.
#[derive(Clone)]
pub struct Parser {
    places: Places,
    mark: DecimalMark,
    time_mark: DecimalMark,
    pub times: Times,
    pub readers: Vec<ColumnReader>,
    limited: Vec<Limited>,
    block: Block,
    last_ns: Option<i64>,
    rows: u64,
    repeated_times: u64,
    is_even: bool,
}

impl Parser {
    /// Also returns the columns that the options name and the table has.
    pub fn new(
        table: &mut Table,
        options: &Options,
        diagnostics: &mut Diagnostics,
    ) -> Result<(Self, Vec<String>)> {
        let mapped = options.map(&mut table.places.headings);
        let times = Times::of_table(table, options, diagnostics)?;
        let (headings, has_own_time) = (&table.places.headings, table.traits.origin_ns.is_some());
        let written = || {
            (usize::from(has_own_time)..headings.len()).filter(|it| !mapped.skipped.contains(it))
        };
        // A column with no unit may be text, so it decides the decimal mark only as a last resort.
        let has_unit = |it: &usize| {
            Some(*it) != times.column && units::split_heading(&headings[*it]).1.is_some()
        };
        let any_unit = written().any(|it| has_unit(&it));
        let deciding =
            written().filter(|it| !any_unit || has_unit(it) || Some(*it) == times.column);
        let mark = table.decimal(options.decimal, &Vec::from_iter(deciding))?;
        let passed_over = Vec::from_iter(times.columns().chain(mapped.skipped.iter().copied()));
        let mut readers = ColumnReader::for_table(table, &passed_over, mark, diagnostics)?;
        if readers.is_empty() {
            return Err(Error::input(
                format!("{} has no column of values", table.places.file),
                "keep at least one beside the time",
            ));
        }
        for (column, scale) in mapped.scales {
            match readers.iter_mut().find(|it| it.column == column) {
                Some(reader) => reader.factor_to_si *= scale,
                None => {
                    let cause = format!("`{}` is no channel, so it has no scale", headings[column]);
                    return Err(Error::input(cause, "give a time its unit with --unit"));
                }
            }
        }
        let parser = Self {
            places: table.places.clone(),
            mark,
            time_mark: if has_own_time && times.column == Some(0) {
                DecimalMark::Point
            } else {
                mark
            },
            is_even: table.traits.is_even || times.are_counted(),
            times,
            block: Block::empty(readers.iter().map(|it| it.channel.storage)),
            limited: Limited::all(readers.iter().map(|it| &it.channel)),
            readers,
            last_ns: None,
            rows: 0,
            repeated_times: 0,
        };
        Ok((parser, mapped.matched))
    }

    pub fn channels(&self) -> Vec<Channel> {
        self.readers.iter().map(|reader| reader.channel.clone()).collect()
    }

    #[inline]
    pub fn push(&mut self, row: &Row) -> Result<i64> {
        let time_ns = self.next_time_ns(row);
        let time_ns = time_ns
            .map_err(|it| self.places.locate(row, self.times.column.unwrap_or_default(), it))?;
        self.block.times_ns.push(time_ns);
        for (reader, values) in self.readers.iter_mut().zip(&mut self.block.columns) {
            let pushed = reader.push(row.cell(reader.column), self.mark, values);
            pushed.map_err(|error| self.places.locate(row, reader.column, error))?;
        }
        Ok(time_ns)
    }

    fn take(&mut self) -> Block {
        to_readings(&mut self.readers, &mut self.limited, &mut self.block.columns);
        let empty = Block::empty(self.readers.iter().map(|it| it.channel.storage));
        std::mem::replace(&mut self.block, empty)
    }

    #[inline]
    fn next_time_ns(&mut self, row: &Row) -> Result<i64> {
        let time_ns = self.times.of_row(row, self.rows, self.last_ns, self.time_mark)?;
        match self.last_ns.replace(time_ns) {
            Some(last_ns) if time_ns < last_ns => {
                return Err(self.backwards(seconds_between(time_ns, last_ns)));
            }
            last_ns => self.repeated_times += u64::from(last_ns == Some(time_ns) && !self.is_even),
        }
        self.rows += 1;
        Ok(time_ns)
    }

    fn backwards(&self, step_s: f64) -> Error {
        let remedy = if self.times.are_dates() && (1500.0..=3600.0).contains(&step_s) {
            "if summer time ended here, name the zone, as in --timezone Europe/Berlin; or split \
             the file here"
        } else {
            "sort the rows by time; or, if the clock was reset, split the file here"
        };
        Error::input(
            format!("time runs backwards by {}", crate::signal::numbers::quantity(step_s, "s")),
            remedy,
        )
    }

    fn finish(self, diagnostics: &mut Diagnostics) -> Result<Vec<Channel>> {
        let (repeated, rows, file) = (self.repeated_times, self.rows, &self.places.file);
        let what = format!("{repeated} of {rows} rows repeat the time of the row before");
        if repeated * 4 > rows {
            return Err(Error::input(
                format!("{file}: {what}"),
                "save the times with all their digits (a spreadsheet rounds them) or give the \
                 rate with --rate, and give each device its own file",
            ));
        } else if repeated > 0 {
            diagnostics.add(Code::RepeatedTimes, format!("{}: {what}", file_name(Path::new(file))));
        }
        Ok(self.channels())
    }
}

/// Adds files to a capture.
pub struct Importer<'a> {
    pub capture: &'a CaptureWriter,
    pub options: &'a Options,
    pub wire: &'a Wire<'a>,
    pub diagnostics: Diagnostics,
    /// Whether the next file that has marks gives the capture its events.
    pub wants_marks: bool,
    /// Those marks, with their file's name.
    pub marks: Option<(String, Vec<Mark>)>,
    /// The columns that the options name and some file has.
    pub matched: Vec<String>,
}

impl Importer<'_> {
    /// The file becomes the stream `name`, or several whose names begin so.
    pub fn add(&mut self, path: &Path, name: &str, control: &Control) -> Result<()> {
        let tables = recognise::tables(path, self.options)?;
        tables.into_iter().try_for_each(|table| self.add_table(table, name, control))
    }

    fn add_table(&mut self, mut table: Table, stem: &str, control: &Control) -> Result<()> {
        let (fresh, matched) = Parser::new(&mut table, self.options, &mut self.diagnostics)?;
        self.matched.extend(matched);
        let mut cards = Cards::of_table(&table, &fresh.times, self.options.gpus)?;
        let (traits, file) = (table.traits.clone(), file_name(Path::new(&table.places.file)));
        let (mut streams, mut labels) = (Vec::<(Parser, ImportedStream)>::new(), Labels::default());
        let mut later = Diagnostics::default();
        let mut marks = table.for_each_chunk(&mut later, control, |rows| {
            for row in rows {
                let card = cards.of_row(row)?;
                if card == streams.len() {
                    let part =
                        (cards.count() > 1).then(|| cards.name(card)).or(traits.part.clone());
                    // A colon ends the stream's name in a channel's address.
                    let name = part
                        .map_or(stem.to_owned(), |it| format!("{stem}.{}", it.replace(':', "_")));
                    let about = Stream::timed(&name, stem, &file, fresh.channels());
                    let started = ImportedStream::start(
                        self.capture,
                        about,
                        self.options,
                        traits.pause_ns,
                        self.wire,
                        &mut self.diagnostics,
                    )?;
                    streams.push((fresh.clone(), started));
                }
                let time_ns = streams[card].0.push(row)?;
                if let Some(column) = traits.label_column {
                    labels.observe(time_ns, row.cell(column));
                }
            }
            streams.iter_mut().try_for_each(|(parser, stream)| stream.append(&parser.take()))
        })?;
        self.diagnostics.extend(later);
        marks.extend(labels.finish());
        let takes_marks = !marks.is_empty()
            && !fresh.times.are_counted()
            && std::mem::take(&mut self.wants_marks);
        if takes_marks {
            self.marks = Some((file, marks));
        } else if !marks.is_empty() {
            self.diagnostics.add(Code::LeftOut, format!(
                "the marks in {file} are not events, as its times are not those of the capture's \
                 events"
            ));
        }
        for (parser, stream) in streams {
            let channels = parser.finish(&mut self.diagnostics)?;
            stream.finish(channels, takes_marks.then_some(MARKED_CLOCK), &mut self.diagnostics)?;
        }
        Ok(())
    }
}
