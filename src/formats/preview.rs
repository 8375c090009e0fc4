//! The first rows of a file, and what an import would make of each column.

use std::path::Path;

use serde::Serialize;

use super::imported_stream::Wire;
use super::nvidia_smi::Cards;
use super::options::Options;
use super::recognise;
use super::samples::Parser;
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
    /// In the file's order.
    pub columns: Vec<PreviewedColumn>,
    /// Why its first rows cannot be imported as things stand.
    pub problem: Option<Error>,
}

impl PreviewedTable {
    fn try_out(
        &mut self,
        mut table: Table,
        stem: &str,
        options: &Options,
        wire: &Wire<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<()> {
        let (mut parser, _) = Parser::new(&mut table, options, diagnostics)?;
        parser.times.columns().for_each(|it| self.columns[it].is_time = true);
        let mut stream = Stream::timed(stem, stem, &self.file, parser.channels());
        let wired = wire(&mut stream, diagnostics);
        for (reader, channel) in parser.readers.iter().zip(stream.channels) {
            let column = &mut self.columns[reader.column];
            (column.channel, column.unit) = (Some(channel.name), channel.unit);
        }
        let mut cards = Cards::of_table(&table, &parser.times, options.gpus)?;
        self.streams = cards.count();
        for row in &table.preview {
            if cards.of_row(row)? == 0 {
                parser.push(row)?;
            }
        }
        wired
    }
}

pub fn preview(
    path: &Path,
    stem: &str,
    options: &Options,
    wire: &Wire<'_>,
    diagnostics: &mut Diagnostics,
) -> Result<Vec<PreviewedTable>> {
    let of_table = |table: Table| {
        let column = |(number, heading): (usize, &String)| PreviewedColumn {
            heading: heading.clone(),
            cells: table.preview.iter().take(ROWS).map(|row| row.word(number)).collect(),
            is_time: false,
            channel: None,
            unit: None,
        };
        let mut previewed = PreviewedTable {
            file: super::file_name(path),
            format: table.traits.format.to_owned(),
            streams: 1,
            columns: table.places.headings.iter().enumerate().map(column).collect(),
            problem: None,
        };
        previewed.problem = previewed.try_out(table, stem, options, wire, diagnostics).err();
        previewed
    };
    Ok(recognise::tables(path, options)?.into_iter().map(of_table).collect())
}
