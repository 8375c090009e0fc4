//! `import`, and its preview.

use std::path::PathBuf;

use clap::Args;
use wattbench::jobs::{
    self, ColumnMap, Control, DateOrder, DecimalMark, Diagnostic, ImportPreview, PreviewedTable,
    Result,
};

use super::arguments::positive;
use super::layout::{printable, table};
use super::{Printed, Show, render};

#[derive(Debug, Args)]
pub struct Import {
    /// Files of samples, known by their content; each becomes a stream named by its stem
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// A table of kind,name,start_ns,end_ns and optionally loops; or a torch.profiler trace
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
    #[arg(long, value_name = "PERCENT", value_parser = percent, allow_negative_numbers = true)]
    accuracy: Option<f64>,
    /// Every rail that feeds the card, measured or not, separated by commas
    #[arg(long, value_name = "RAILS", value_delimiter = ',')]
    card_rails: Option<Vec<String>>,
    /// The headings of a file that has none, or the fields given to --query-gpu
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    fields: Vec<String>,
    /// The column that holds the times [default: by its heading]
    #[arg(long, value_name = "COLUMN")]
    time_column: Option<String>,
    /// Rows per second, in place of any times in the file
    #[arg(long, alias = "rate-hz", value_name = "HZ", value_parser = positive)]
    rate: Option<f64>,
    /// A column's channel, such as CH1=aux12.current; may be repeated
    #[arg(long, value_name = "COLUMN=NAME", value_parser = pair)]
    rename: Vec<(String, String)>,
    /// A column's unit after any scale, such as CH1=A or time=ms; may be repeated
    #[arg(long, value_name = "COLUMN=UNIT", value_parser = pair)]
    unit: Vec<(String, String)>,
    /// A factor on a column's cells, such as CH1=10; may be repeated
    #[arg(long, value_name = "COLUMN=FACTOR", value_parser = factor)]
    scale: Vec<(String, f64)>,
    /// A column to leave out; may be repeated
    #[arg(long, value_name = "COLUMN")]
    skip: Vec<String>,
    /// The GPUs that take turns in a log with no column to tell them apart
    #[arg(long, value_name = "COUNT")]
    gpus: Option<usize>,
    /// The zone of dates that name none, such as Europe/London or +01:00 [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    /// For dates that could begin with the day or the month
    #[arg(long)]
    date_order: Option<DateOrder>,
    /// For numbers that could hold a decimal mark or a thousands separator
    #[arg(long)]
    decimal: Option<DecimalMark>,
    /// Take any longer time between rows for a gap [default: from the rows' spacing]
    #[arg(long, value_name = "SECONDS", value_parser = positive)]
    max_interval: Option<f64>,
    /// The magnitude at which a channel clips, such as aux12.current=30; may be repeated
    #[arg(long, value_name = "CHANNEL=LIMIT", value_parser = limit)]
    clip: Vec<(String, f64)>,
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

impl Import {
    pub(super) fn execute(self, json: bool, control: &Control) -> Result<Printed> {
        let mut request = jobs::Import::new(self.files, self.out.unwrap_or_default());
        (request.force, request.events, request.bench) = (self.force, self.events, self.bench);
        (request.card_rails, request.fields, request.gpus) =
            (self.card_rails, self.fields, self.gpus);
        (request.time_column, request.rate_hz) = (self.time_column, self.rate);
        (request.timezone, request.date_order) = (self.timezone, self.date_order);
        (request.decimal, request.max_interval_s) = (self.decimal, self.max_interval);
        request.clip_limits = self.clip;
        request.accuracy_pct = self.accuracy;
        let mut map = |column: String, set: &dyn Fn(&mut ColumnMap)| {
            set(request.columns.push_mut(ColumnMap::new(column)));
        };
        self.rename
            .into_iter()
            .for_each(|(column, name)| map(column, &|it| it.name = Some(name.clone())));
        self.unit
            .into_iter()
            .for_each(|(column, unit)| map(column, &|it| it.unit = Some(unit.clone())));
        self.scale
            .into_iter()
            .for_each(|(column, scale)| map(column, &|it| it.scale = Some(scale)));
        self.skip.into_iter().for_each(|column| map(column, &|it| it.skip = true));
        Ok(match self.preview {
            true => render(&jobs::import_preview(&request)?, json),
            false => render(&jobs::import(&request, control)?, json),
        })
    }
}

fn previewed(it: &PreviewedTable) -> String {
    let rows =
        it.columns.iter().map(|it| vec![it.heading.clone(), it.outcome(), it.cells.join("  ")]);
    let title = printable(&format!("{}: {}, {} stream(s)", it.file, it.format, it.streams));
    let problem = it.problem.as_ref().map(|it| format!("\n{}", super::explained(it)));
    format!(
        "{title}\n{}{}",
        table(&["column", "becomes", "first cells"], 3, rows),
        problem.unwrap_or_default()
    )
}

impl Show for ImportPreview {
    fn text(&self) -> String {
        Vec::from_iter(self.tables.iter().map(previewed)).join("\n\n")
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}
