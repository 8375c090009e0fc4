//! A table of steady phases: a row each, and no time column.

use std::path::Path;

use super::cells::DecimalMark;
use super::columns::{ColumnReader, to_readings};
use super::plain;
use super::table::Traits;
use super::time_column::time_column;
use crate::signal::placeholders::Limited;
use crate::signal::{Channel, Column, Control, Diagnostics, Error, Result, nearest, units};

const MAX_ROWS: usize = 1_000_000;

/// Every column of a table, in SI units.
pub struct Phases {
    pub file: String,
    /// Each row's line in the file.
    pub lines: Vec<u64>,
    pub columns: Vec<(Channel, Column)>,
}

impl Phases {
    /// Its header is the widest row near the top that `is_header` accepts.
    pub fn read(
        path: &Path,
        is_header: impl Fn(&[String]) -> bool,
        no_header: Error,
        decimal: Option<DecimalMark>,
        diagnostics: &mut Diagnostics,
        control: &Control,
    ) -> Result<Self> {
        let table = plain::open(path, Traits::default(), is_header, no_header)?;
        let places = table.places.clone();
        let all = 0..places.headings.len();
        let mut deciding = Vec::from_iter(
            all.clone().filter(|&it| units::split_heading(&places.headings[it]).1.is_some()),
        );
        if deciding.is_empty() {
            deciding.extend(all);
        }
        let mark = table.decimal(decimal, &deciding)?;
        let mut readers = ColumnReader::for_table(&table, &[], mark, diagnostics)?;
        let (mut lines, mut values) = (
            Vec::new(),
            Vec::from_iter(readers.iter().map(|it| Column::empty(it.channel.storage))),
        );
        table.for_each_chunk(diagnostics, control, |rows| {
            if lines.len() + rows.len() > MAX_ROWS {
                return Err(Error::input(
                    format!("{} has more than {MAX_ROWS} rows", places.file),
                    "average or split it",
                ));
            }
            for row in rows {
                lines.push(row.line);
                for (reader, values) in readers.iter_mut().zip(&mut values) {
                    reader
                        .push(row, mark, values)
                        .map_err(|error| places.locate(row, reader.column, error))?;
                }
            }
            Ok(())
        })?;
        let mut limited = Limited::all(readers.iter().map(|it| &it.channel));
        to_readings(&mut readers, &mut limited, &mut values);
        Ok(Self {
            file: places.file,
            lines,
            columns: readers.into_iter().map(|it| it.channel).zip(values).collect(),
        })
    }

    /// Of a table whose columns are powers.
    pub fn of_powers(
        path: &Path,
        decimal: Option<DecimalMark>,
        diagnostics: &mut Diagnostics,
        control: &Control,
    ) -> Result<Self> {
        let is_power = |heading: &String| {
            units::split_heading(heading).1.and_then(units::to_si).is_some_and(|it| it.unit == "W")
        };
        let no_header = Error::input(
            "it is no capture, and no table of steady phases",
            "give a table a header such as `bmc [W],pdu [W]`; `import` one that has a time column",
        );
        Self::read(
            path,
            |headings| time_column(headings).is_none() && headings.iter().any(is_power),
            no_header,
            decimal,
            diagnostics,
            control,
        )
    }

    /// By its name, which may have its unit or the file's stem with it.
    pub fn find(&self, wanted: &str) -> Result<usize> {
        let (wanted, names) =
            (units::split_heading(wanted).0, || self.columns.iter().map(|it| it.0.name.as_str()));
        let position = |name: &str| {
            names()
                .position(|it| it == name)
                .or_else(|| names().position(|it| it.eq_ignore_ascii_case(name)))
        };
        position(wanted).or_else(|| position(wanted.split_once(':')?.1)).ok_or_else(|| {
            let (hint, all) =
                (nearest(wanted, names()).unwrap_or_default(), Vec::from_iter(names()).join(", "));
            Error::input(
                format!("{} has no column `{wanted}`", self.file),
                format!("did you mean `{hint}`? Its columns are: {all}"),
            )
        })
    }

    pub fn watts(&self, wanted: &str) -> Result<(&str, &[f64])> {
        match &self.columns[self.find(wanted)?] {
            (channel, Column::Numbers(watts)) if channel.is_in("W") => Ok((&channel.name, watts)),
            _ => Err(Error::input(
                format!("the column `{wanted}` of {} is not a power", self.file),
                "choose one whose header has a unit such as [W]",
            )),
        }
    }
}
