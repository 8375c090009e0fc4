//! How a table of samples is to be read, as its first rows and the user's options decide.

use super::cells::DecimalMark;
use super::columns::ColumnReader;
use super::devices::{Devices, is_identified};
use super::options::{Mapped, Options};
use super::pace::{FirstRows, Pace, burst_rows, unnamed_devices};
use super::parser::Parser;
use super::records::Row;
use super::table::{Places, Table, Traits};
use super::times::Times;
use super::{headings, names};
use crate::signal::numbers::quantity;
use crate::signal::{Code, Diagnostics, Error, Reading, Result, Storage, seconds_between, units};

/// In a long table, such a column holds whatever each row's other cells name.
const VALUE_NAMES: [&str; 5] = ["value", "_value", "val", "reading", "state"];

/// Each row's own joules do not rise this often in a row, and a counter seldom wraps.
const MIN_COUNTER_RISES: usize = 8;
const MIN_RISES_PER_WRAP: usize = 100;

pub struct Layout {
    places: Places,
    pub traits: Traits,
    mark: DecimalMark,
    pub times: Times,
    pub readers: Vec<ColumnReader>,
    pub devices: Devices,
    pub pace: Pace,
    /// The columns that the options name and the table has.
    pub matched: Vec<String>,
}

fn decimal_mark(
    table: &Table,
    options: &Options,
    mapped: &Mapped,
    times: &Times,
) -> Result<DecimalMark> {
    let (headings, has_own_time) = (&table.places.headings, table.traits.origin_ns.is_some());
    let written =
        || (usize::from(has_own_time)..headings.len()).filter(|it| !mapped.skipped.contains(it));
    // A column with no unit may be text, so it decides the decimal mark only as a last resort.
    let has_unit =
        |it: &usize| Some(*it) != times.column && units::split_heading(&headings[*it]).1.is_some();
    let any_unit = written().any(|it| has_unit(&it));
    let deciding = written().filter(|it| !any_unit || has_unit(it) || Some(*it) == times.column);
    table.decimal(options.decimal, &Vec::from_iter(deciding))
}

/// Of the first rows, or none if they are counted or one cannot be read.
fn own_times_ns(table: &Table, times: &Times, mark: DecimalMark) -> Vec<i64> {
    let mut last_ns = None;
    let read = |row| {
        last_ns = times.of_row(row, 0, last_ns, mark).ok();
        last_ns
    };
    let rows = table.preview.iter().filter(|_| !times.are_counted());
    rows.map(read).collect::<Option<_>>().unwrap_or_default()
}

impl Layout {
    pub fn new(
        table: &mut Table,
        options: &Options,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let written = table.places.headings.clone();
        headings::complete(table, diagnostics);
        let mapped = options.map(&written, &mut table.places.headings);
        let times = Times::of_table(table, options, &mapped.skipped, diagnostics)?;
        let mark = decimal_mark(table, options, &mapped, &times)?;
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
                    let heading = &table.places.headings[column];
                    let cause = format!("`{heading}` is no channel, so it has no scale");
                    return Err(Error::input(cause, "give a time its unit with --unit"));
                }
            }
        }
        let times_ns = own_times_ns(table, &times, mark);
        // A column that is left out of the capture still tells its devices apart.
        let used = Vec::from_iter(times.columns());
        let mut layout = Self {
            places: table.places.clone(),
            traits: table.traits.clone(),
            devices: Devices::of_table(table, options, &used, &times_ns, diagnostics),
            mark,
            times,
            readers,
            pace: Pace::default(),
            matched: mapped.matched,
        };
        layout.study_first_device(table, options, &times_ns)?;
        layout.report(options, diagnostics);
        Ok(layout)
    }

    fn study_first_device(
        &mut self,
        table: &Table,
        options: &Options,
        times_ns: &[i64],
    ) -> Result<()> {
        let (mut own, mut devices) = (Vec::new(), self.devices.clone());
        for (number, row) in table.preview.iter().enumerate() {
            let device = devices.of_row(row, || false).map_err(|it| it.at(&table.places.file))?;
            own.extend((device == 0).then_some(number));
        }
        let is_told =
            options.gpus.is_some() && (self.traits.is_of_gpus || options.are_gpus_its_own);
        let is_one_device = is_told || self.traits.is_one_device || is_identified(table);
        if self.traits.is_of_gpus
            && !is_one_device
            && let Some(gpus) = burst_rows(times_ns, devices.count())
        {
            return Err(unnamed_devices(table, "the rows come in bursts of", gpus));
        }
        let values = |reader: &ColumnReader| {
            let value = |&row: &usize| reader.peek(&table.preview[row], self.mark);
            Vec::from_iter(own.iter().map(value))
        };
        let power = self.readers.iter().find(|reader| reader.channel.is_in("W"));
        let first = FirstRows {
            times_ns: own.iter().filter_map(|&row| times_ns.get(row).copied()).collect(),
            watts: power.map(values).unwrap_or_default(),
            are_dates: self.times.are_dates(),
        };
        self.pace = Pace::of(table, &first, options, is_one_device)?;
        // Beside a power, a counter would only be a second answer.
        let may_count =
            |it: &ColumnReader| it.channel.is_in("J") && it.channel.reading != Reading::Mean;
        let is_counter = |reader: &ColumnReader| {
            let joules = values(reader);
            let rises = joules.windows(2).filter(|pair| pair[1] > pair[0]).count();
            let falls = joules.windows(2).filter(|pair| pair[1] < pair[0]).count();
            rises >= MIN_COUNTER_RISES.max(MIN_RISES_PER_WRAP * falls)
        };
        let counters = Vec::from_iter(
            self.readers.iter().map(|it| power.is_none() && may_count(it) && is_counter(it)),
        );
        for (reader, _) in self.readers.iter_mut().zip(counters).filter(|it| it.1) {
            reader.channel.reading = Reading::Counter;
        }
        Ok(())
    }

    fn report(&self, options: &Options, diagnostics: &mut Diagnostics) {
        let file = self.places.file_name();
        if let Some(rounding) = self.pace.rounding {
            let step = quantity(seconds_between(0, rounding.step_ns), "s");
            let message = format!(
                "the times of {file} are rounded to {step}, and the rows of each were spread evenly over it"
            );
            diagnostics.add(Code::RepeatedTimes, message);
        }
        let is_used = self.times.are_counted() || self.pace.is_confirmed || self.traits.takes_rate;
        if options.rate_hz.is_some() && !is_used {
            diagnostics
                .add(Code::RateUnused, format!("{file} keeps its own times, whatever --rate says"));
        }
    }

    /// The unit that a long table's row gives its value, in a column of units or in its metric's name.
    fn unit_of_value(&self, row: &Row) -> Option<String> {
        let stated =
            super::options::find_column(&self.places.headings, "unit").map(|it| row.word(it));
        let metrics = (0..self.places.headings.len()).filter(|column| {
            let words = names::words(&self.places.headings[*column]);
            self.devices.columns().contains(column)
                || names::has_any(&words, &["metric", "field", "measurement"])
        });
        let mut named = metrics.filter_map(|column| names::unit_in(&row.word(column)));
        stated.filter(|unit| !unit.is_empty()).or_else(|| named.next())
    }

    /// For the device of which this is the first row.
    pub fn parser(&self, first: &Row) -> Parser {
        let mut readers = self.readers.clone();
        let is_value = |it: &&mut ColumnReader| {
            it.channel.storage == Storage::Number
                && VALUE_NAMES.contains(&&*it.channel.name.to_lowercase())
        };
        if let Some((reader, unit)) =
            readers.iter_mut().find(is_value).zip(self.unit_of_value(first))
        {
            reader.take_unit(&unit);
        }
        for reader in readers.iter_mut().filter(|it| it.channel.is_in("W")) {
            reader.channel.first_interval_s = self.traits.first_interval_s;
        }
        let Self { places, mark, times, pace, traits, .. } = self;
        Parser::new(places.clone(), *mark, times.clone(), readers, pace.rounding, traits.is_even)
    }

    /// Of a device's stream, as far as the devices are known.
    pub fn stream_name(&self, stem: &str, device: usize) -> String {
        let part = self.devices.name(device).or(self.traits.part.clone());
        // A colon ends the stream's name in a channel's address.
        let is_unfit = |it: char| it == ':' || it.is_control();
        part.map_or(stem.to_owned(), |part| format!("{stem}.{}", part.replace(is_unfit, "_")))
    }

    pub fn note_split(&self, diagnostics: &mut Diagnostics) {
        let (count, columns) = (self.devices.count(), self.devices.split_by());
        if count > 1 && !columns.is_empty() {
            let (file, columns) = (self.places.file_name(), columns.join("` and `"));
            diagnostics.add(Code::Split, format!("{file} became {count} streams, by `{columns}`"));
        }
    }
}
