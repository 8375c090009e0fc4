//! The first rows of a file, and what an import would make of each column.

use std::path::Path;

use serde::Serialize;

use super::imported_stream::Wire;
use super::layout::Layout;
use super::options::Options;
use super::parser::Parser;
use super::recognise;
use super::table::Table;
use crate::signal::{Diagnostics, Error, Result, Stream};

const ROWS: usize = 5;

/// A column of a file.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PreviewedColumn {
    /// As the file has it.
    pub heading: String,
    /// Its first cells.
    pub cells: Vec<String>,
    /// Whether it gives the rows their times.
    pub is_time: bool,
    /// In a table of events, what it gives: `name`, `start` and so on.
    pub role: Option<String>,
    /// The channel that it becomes, if any.
    pub channel: Option<String>,
    /// That channel's unit.
    pub unit: Option<String>,
}

impl PreviewedColumn {
    /// What it becomes, in a word or two.
    pub fn outcome(&self) -> String {
        match (&self.channel, &self.unit) {
            (Some(channel), Some(unit)) => format!("{channel} [{unit}]"),
            (Some(channel), None) => channel.clone(),
            (None, _) if let Some(role) = &self.role => format!("the {role}"),
            (None, _) => (if self.is_time { "the time" } else { "nothing" }).to_owned(),
        }
    }
}

/// The part of a file that has one time axis.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PreviewedTable {
    /// The file's name.
    pub file: String,
    /// What the file was recognised as.
    pub format: String,
    /// The streams that it becomes, such as one for each GPU.
    pub streams: usize,
    /// Their names, as far as the first rows show them.
    pub stream_names: Vec<String>,
    /// The columns that tell their devices apart.
    pub split_by: Vec<String>,
    /// How its times are read.
    pub times: Option<String>,
    /// In the file's order.
    pub columns: Vec<PreviewedColumn>,
    /// Why its first rows cannot be imported as things stand.
    pub problem: Option<Error>,
}

impl PreviewedTable {
    /// With nothing decided.
    pub(super) fn of(table: &Table) -> Self {
        let column = |(number, heading): (usize, &String)| PreviewedColumn {
            heading: heading.clone(),
            cells: table.preview.iter().take(ROWS).map(|row| row.word(number)).collect(),
            is_time: false,
            role: None,
            channel: None,
            unit: None,
        };
        Self {
            file: table.places.file_name(),
            format: table.traits.format.to_owned(),
            streams: 1,
            stream_names: Vec::new(),
            split_by: Vec::new(),
            times: None,
            columns: table.places.headings.iter().enumerate().map(column).collect(),
            problem: None,
        }
    }

    /// Its file, its format and what it becomes, in a line.
    pub fn summary(&self) -> String {
        let mut parts = vec![format!("{}: {}", self.file, self.format)];
        parts.extend((self.streams > 0).then(|| format!("{} stream(s)", self.streams)));
        let mut line = parts.join(", ");
        if self.streams > 1 {
            let by =
                Vec::from_iter(self.split_by.iter().map(|it| format!(" by {it}"))).join(" and");
            line += &format!("{by} ({:.300})", self.stream_names.join(", "));
        }
        line.extend(self.times.iter().map(|times| format!("; times are {times}")));
        line
    }
}

/// Tries the first rows as an import does, and writes nothing.
pub struct Previewer<'a> {
    pub wire: &'a Wire<'a>,
    pub diagnostics: Diagnostics,
    /// Those that the files so far would become.
    pub streams: Vec<Stream>,
}

impl Previewer<'_> {
    fn try_out(
        &mut self,
        previewed: &mut PreviewedTable,
        table: &mut Table,
        stem: &str,
        options: &Options,
    ) -> Result<()> {
        let mut layout = Layout::new(table, options, &mut self.diagnostics)?;
        layout.times.columns().for_each(|it| previewed.columns[it].is_time = true);
        previewed.times = Some(layout.times.description());
        let (mut parsers, mut read) = (Vec::<Parser>::new(), Ok(()));
        for row in &table.preview {
            let device = layout.devices.of_row(row, || false)?;
            if device == parsers.len() {
                parsers.push(layout.parser(row));
            }
            read = read.and_then(|()| parsers[device].push(row).map(drop));
        }
        (previewed.streams, previewed.split_by) = (parsers.len(), layout.devices.split_by());
        for (device, parser) in parsers.into_iter().enumerate() {
            let name = layout.stream_name(stem, device);
            let mut stream = Stream::timed(&name, stem, &previewed.file, parser.channels());
            read = read.and((self.wire)(&mut stream, &mut self.diagnostics));
            read = read.and_then(|()| parser.finish(&mut Diagnostics::default()).map(drop));
            for (reader, channel) in layout.readers.iter().zip(&stream.channels) {
                let column = &mut previewed.columns[reader.column];
                column.channel.get_or_insert_with(|| channel.name.clone());
                column.unit = column.unit.take().or(channel.unit.clone());
            }
            previewed.stream_names.push(name);
            self.streams.push(stream);
        }
        read
    }

    pub fn add(
        &mut self,
        path: &Path,
        stem: &str,
        options: &Options,
    ) -> Result<Vec<PreviewedTable>> {
        let of_table = |mut table: Table| {
            let mut previewed = PreviewedTable::of(&table);
            previewed.problem = self.try_out(&mut previewed, &mut table, stem, options).err();
            self.diagnostics
                .extend(table.found.diagnostics.iter().map(|it| it.at(&previewed.file)));
            previewed
        };
        Ok(recognise::tables(path, options)?.into_iter().map(of_table).collect())
    }
}
