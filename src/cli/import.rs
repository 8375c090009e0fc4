//! `import`, and its preview.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use wattbench::jobs::{
    self, ColumnMap, Control, DateOrder, DecimalMark, Diagnostic, FileOptions, ImportPreview,
    PreviewedTable, Result,
};

use super::arguments::positive;
use super::for_file::{ForFile, or_for_file};
use super::layout::{printable, table};
use super::{Printed, Show, render};

#[derive(Debug, Args)]
#[command(after_help = "An option that says how a file is read may be given to one file of \
    several, as in --rate daq.csv:1000 or --unit meter:value=W.")]
pub struct Import {
    /// Files of samples, known by their content; each becomes a stream named by its stem. A
    /// capture among them gives its streams, events and devices
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// A table with a name, a start and an end for each event; or a profiler's trace
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    /// The new capture
    #[arg(long, value_name = "CAPTURE", required_unless_present = "preview")]
    out: Option<PathBuf>,
    /// Replace the capture if it exists
    #[arg(long)]
    force: bool,
    /// Show what each column would become, and write nothing
    #[arg(long)]
    preview: bool,
    /// A bench file, whose probes turn the columns in volts into currents and voltages
    #[arg(long)]
    bench: Option<PathBuf>,
    /// The limit of error of the imported power, such as 2 or 2%; 0 declares it exact [default: an
    /// allowance]
    #[arg(long, value_name = "PERCENT", value_parser = or_for_file(percent), allow_negative_numbers = true)]
    accuracy: Vec<ForFile<f64>>,
    /// Every rail that feeds the card, measured or not, separated by commas
    #[arg(long, value_name = "RAILS", value_delimiter = ',')]
    card_rails: Option<Vec<String>>,
    /// The headings of a file that has none or wrong ones, or the fields given to --query-gpu
    #[arg(long, value_name = "NAMES", value_parser = or_for_file(word))]
    fields: Vec<ForFile<String>>,
    /// The column that holds the times [default: by its heading]
    #[arg(long, value_name = "COLUMN", value_parser = or_for_file(word))]
    time_column: Vec<ForFile<String>>,
    /// Make a stream for each value of this column, or `none`; may be repeated [default: by any
    /// column that tells devices apart]
    #[arg(long, value_name = "COLUMN", value_parser = or_for_file(word))]
    split: Vec<ForFile<String>>,
    /// Rows per second of each device, for a file that has no times of its own
    #[arg(long, alias = "rate-hz", value_name = "HZ", value_parser = or_for_file(positive))]
    rate: Vec<ForFile<f64>>,
    /// A column's channel, such as CH1=aux12.current; may be repeated
    #[arg(long, value_name = "COLUMN=NAME", value_parser = or_for_file(pair))]
    rename: Vec<ForFile<(String, String)>>,
    /// A column's unit after any scale, such as CH1=A or time=ms; may be repeated
    #[arg(long, value_name = "COLUMN=UNIT", value_parser = or_for_file(pair))]
    unit: Vec<ForFile<(String, String)>>,
    /// A factor on a column's cells, such as CH1=10; may be repeated
    #[arg(long, value_name = "COLUMN=FACTOR", value_parser = or_for_file(factor))]
    scale: Vec<ForFile<(String, f64)>>,
    /// A column to leave out; may be repeated
    #[arg(long, value_name = "COLUMN", value_parser = or_for_file(word))]
    skip: Vec<ForFile<String>>,
    /// The GPUs or other devices that take turns in a log with no column to tell them apart
    #[arg(long, value_name = "COUNT", value_parser = or_for_file(str::parse::<usize>))]
    gpus: Vec<ForFile<usize>>,
    /// The zone of dates that name none, such as Europe/London or +01:00 [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, value_parser = or_for_file(word))]
    timezone: Vec<ForFile<String>>,
    /// For dates that could begin with the day or the month
    #[arg(long, value_name = "dmy|mdy", value_parser = or_for_file(choice::<DateOrder>))]
    date_order: Vec<ForFile<DateOrder>>,
    /// For numbers that could hold a decimal mark or a thousands separator
    #[arg(long, value_name = "point|comma", value_parser = or_for_file(choice::<DecimalMark>))]
    decimal: Vec<ForFile<DecimalMark>>,
    /// Take any longer time between rows for a gap [default: from the rows' spacing]
    #[arg(long, value_name = "SECONDS", value_parser = or_for_file(positive))]
    max_interval: Vec<ForFile<f64>>,
    /// The magnitude at which a channel clips, such as aux12.current=30; may be repeated
    #[arg(long, value_name = "CHANNEL=LIMIT", value_parser = limit)]
    clip: Vec<(String, f64)>,
}

fn word(text: &str) -> Result<String, &'static str> {
    Ok(text.to_owned())
}

fn choice<T: ValueEnum>(text: &str) -> Result<T, String> {
    T::from_str(text, false).map_err(|_| {
        let names = T::value_variants().iter().filter_map(T::to_possible_value);
        format!("give {}", Vec::from_iter(names.map(|it| it.get_name().to_owned())).join(" or "))
    })
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).trim().parse().ok();
    number
        .filter(|it| (0.0..f64::INFINITY).contains(it))
        .ok_or("give a percentage, such as 2 or 2%")
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.rsplit_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn factor(text: &str) -> Result<(String, f64), &'static str> {
    let (name, value) = pair(text)?;
    Ok((name, value.parse().map_err(|_| "give a number with a decimal point and no unit")?))
}

fn limit(text: &str) -> Result<(String, f64), &'static str> {
    let (name, value) = pair(text)?;
    Ok((name, positive(&value)?))
}

/// The options for all files, and those for single ones.
struct Sorted {
    files: Vec<PathBuf>,
    for_all: FileOptions,
    per_file: Vec<FileOptions>,
}

impl Sorted {
    fn take<T>(&mut self, given: Vec<ForFile<T>>, set: impl Fn(&mut FileOptions, T)) {
        for (file, value) in given.into_iter().filter_map(|it| it.resolve(&self.files)) {
            match file {
                Some(file) => match self.per_file.iter_mut().find(|own| own.file == file) {
                    Some(own) => set(own, value),
                    None => set(self.per_file.push_mut(FileOptions::new(file)), value),
                },
                None => set(&mut self.for_all, value),
            }
        }
    }
}

fn mapped(options: &mut FileOptions, column: String) -> &mut ColumnMap {
    options.columns.push_mut(ColumnMap::new(column))
}

impl Import {
    pub(super) fn execute(self, json: bool, control: &Control) -> Result<Printed> {
        let files = self.files.iter().chain(&self.events).cloned().collect();
        let mut sorted = Sorted { files, for_all: FileOptions::default(), per_file: Vec::new() };
        sorted.take(self.accuracy, |options, percent| options.accuracy_pct = Some(percent));
        sorted.take(self.fields, |options, names| {
            options.fields.extend(names.split(',').map(str::to_owned))
        });
        sorted.take(self.time_column, |options, column| options.time_column = Some(column));
        sorted.take(self.split, |options, column| options.split.push(column));
        sorted.take(self.rate, |options, rate_hz| options.rate_hz = Some(rate_hz));
        sorted.take(self.gpus, |options, count| options.gpus = Some(count));
        sorted.take(self.timezone, |options, zone| options.timezone = Some(zone));
        sorted.take(self.date_order, |options, order| options.date_order = Some(order));
        sorted.take(self.decimal, |options, mark| options.decimal = Some(mark));
        sorted.take(self.max_interval, |options, seconds| options.max_interval_s = Some(seconds));
        sorted
            .take(self.rename, |options, (column, name)| mapped(options, column).name = Some(name));
        sorted.take(self.unit, |options, (column, unit)| mapped(options, column).unit = Some(unit));
        sorted.take(self.scale, |options, (column, scale)| {
            mapped(options, column).scale = Some(scale)
        });
        sorted.take(self.skip, |options, column| mapped(options, column).skip = true);

        let Sorted { for_all, per_file, .. } = sorted;
        let mut request = jobs::Import::new(self.files, self.out.unwrap_or_default());
        (request.force, request.events, request.bench) = (self.force, self.events, self.bench);
        (request.card_rails, request.clip_limits) = (self.card_rails, self.clip);
        (request.fields, request.columns) = (for_all.fields, for_all.columns);
        (request.split, request.gpus) = (for_all.split, for_all.gpus);
        (request.time_column, request.rate_hz) = (for_all.time_column, for_all.rate_hz);
        (request.timezone, request.date_order) = (for_all.timezone, for_all.date_order);
        (request.decimal, request.max_interval_s) = (for_all.decimal, for_all.max_interval_s);
        (request.accuracy_pct, request.per_file) = (for_all.accuracy_pct, per_file);
        Ok(match self.preview {
            true => render(&jobs::import_preview(&request)?, json),
            false => render(&jobs::import(&request, control)?, json),
        })
    }
}

fn previewed(it: &PreviewedTable) -> String {
    let rows =
        it.columns.iter().map(|it| vec![it.heading.clone(), it.outcome(), it.cells.join("  ")]);
    let title = printable(&it.summary());
    let problem = it.problem.as_ref().map(|it| format!("\n{}", super::explained(it)));
    format!(
        "{title}\n{}{}",
        table(&["column", "becomes", "first cells"], 3, rows),
        problem.unwrap_or_default()
    )
}

impl Show for ImportPreview {
    fn text(&self) -> String {
        let joined = (!self.joined_streams.is_empty())
            .then(|| printable(&format!("from captures: {}", self.joined_streams.join(", "))));
        let tables = self.tables.iter().chain(&self.events).map(previewed);
        Vec::from_iter(joined.into_iter().chain(tables)).join("\n\n")
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}
