//! Turns the rows of one stream into blocks, and holds time to running forwards.

use super::cells::DecimalMark;
use super::columns::{ColumnReader, to_readings};
use super::pace::{MAX_REPEATED_SHARE, Rounding};
use super::records::Row;
use super::spreading::Spreader;
use super::table::Places;
use super::times::Times;
use crate::signal::numbers::quantity;
use crate::signal::placeholders::Limited;
use crate::signal::{Block, Channel, Code, Diagnostics, Error, Result, seconds_between};

#[derive(Clone)]
pub struct Parser {
    places: Places,
    mark: DecimalMark,
    times: Times,
    readers: Vec<ColumnReader>,
    limited: Vec<Limited>,
    block: Block,
    spreader: Option<Spreader>,
    last_ns: Option<i64>,
    rows: u64,
    repeated_times: u64,
    /// Rows may share a time without fault.
    is_even: bool,
}

impl Parser {
    pub fn new(
        places: Places,
        mark: DecimalMark,
        times: Times,
        readers: Vec<ColumnReader>,
        rounding: Option<Rounding>,
        is_even: bool,
    ) -> Self {
        let block = Block::empty(readers.iter().map(|it| it.channel.storage));
        Self {
            places,
            mark,
            is_even: is_even || times.are_counted() || rounding.is_some(),
            times,
            spreader: rounding.map(|rounding| Spreader::new(rounding, block.clone())),
            block,
            limited: Limited::all(readers.iter().map(|it| &it.channel)),
            readers,
            last_ns: None,
            rows: 0,
            repeated_times: 0,
        }
    }

    pub fn channels(&self) -> Vec<Channel> {
        self.readers.iter().map(|reader| reader.channel.clone()).collect()
    }

    /// Whether the row's time is before that of the last one pushed.
    pub fn runs_backwards(&self, row: &Row) -> bool {
        let time_ns = self.times.of_row(row, self.rows, self.last_ns, self.mark);
        time_ns.ok().zip(self.last_ns).is_some_and(|(time_ns, last_ns)| time_ns < last_ns)
    }

    #[inline]
    pub fn push(&mut self, row: &Row) -> Result<i64> {
        let time_ns = self.next_time_ns(row);
        let time_ns = time_ns
            .map_err(|it| self.places.locate(row, self.times.column.unwrap_or_default(), it))?;
        self.block.times_ns.push(time_ns);
        for (reader, values) in self.readers.iter_mut().zip(&mut self.block.columns) {
            let pushed = reader.push(row, self.mark, values);
            pushed.map_err(|error| self.places.locate(row, reader.column, error))?;
        }
        Ok(time_ns)
    }

    /// The rows that were pushed, but for those whose times the next ones still decide.
    pub fn take(&mut self, is_last: bool) -> Result<Block> {
        to_readings(&mut self.readers, &mut self.limited, &mut self.block.columns);
        let empty = Block::empty(self.readers.iter().map(|it| it.channel.storage));
        let block = std::mem::replace(&mut self.block, empty);
        match &mut self.spreader {
            Some(spreader) => spreader.next(&block, is_last).map_err(|it| it.at(&self.places.file)),
            None => Ok(block),
        }
    }

    #[inline]
    fn next_time_ns(&mut self, row: &Row) -> Result<i64> {
        let time_ns = self.times.of_row(row, self.rows, self.last_ns, self.mark)?;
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
            "if another device or run begins here, name its column with --split, or split the file \
             here; sort the rows by time only if they are all of one device and run"
        };
        Error::input(format!("time runs backwards by {}", quantity(step_s, "s")), remedy)
    }

    pub fn finish(self, diagnostics: &mut Diagnostics) -> Result<Vec<Channel>> {
        let (repeated, rows, file) = (self.repeated_times, self.rows, &self.places.file);
        let what = format!("{repeated} of {rows} rows repeat the time of the row before");
        if repeated as f64 > MAX_REPEATED_SHARE * rows as f64 {
            let name = &self.places.headings[self.times.column.unwrap_or_default()];
            return Err(Error::input(
                format!("{file}: {what}"),
                format!(
                    "if they are of several devices, name their column with --split; if the times \
                     were rounded, save them with all their digits, or replace them with --skip \
                     '{name}' and --rate"
                ),
            ));
        } else if rows == 1 {
            let message = format!(
                "{} has a device with one sample, which gives no energy",
                self.places.file_name()
            );
            diagnostics.add(Code::NoSamples, message);
        } else if repeated > 0 {
            diagnostics.add(Code::RepeatedTimes, format!("{}: {what}", self.places.file_name()));
        }
        Ok(self.channels())
    }
}
