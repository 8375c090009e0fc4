use std::cell::Cell;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::monitor::unix_offset_ns;
use super::{ColumnMap, Control, DateOrder, DecimalMark, Error, Info, PreviewedTable, Result};
use crate::bench::Bench;
use crate::formats::{self, Importer, Options, file_name, is_trace, read_events, read_trace};
use crate::signal::{Diagnostics, Event, KERNEL, Source, Stream, TRACED};
use crate::store::{
    Attachment, Capture, CaptureWriter, Destination, Ending, EventWriter, Manifest,
};

/// What [`import`] reads, and how.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Import {
    /// Files of samples, in any format that is known. Each becomes a stream named by its stem, or
    /// several whose names begin so.
    pub files: Vec<PathBuf>,
    /// A table of markers and kernels, or a `torch.profiler` trace (`.json` or `.json.gz`).
    pub events: Option<PathBuf>,
    /// The new capture.
    pub out: PathBuf,
    /// Whether to replace a capture at `out`.
    pub force: bool,
    /// The zone of dates that name none; UTC by default.
    pub timezone: Option<String>,
    /// Needed only where the dates allow both orders.
    pub date_order: Option<DateOrder>,
    /// Needed only where the numbers allow both marks.
    pub decimal: Option<DecimalMark>,
    /// A longer time between rows is a gap. By default the rows' own spacing decides.
    pub max_interval_s: Option<f64>,
    /// Channel names, each with the magnitude in SI units at which it clips.
    pub clip_limits: Vec<(String, f64)>,
    /// Every rail that feeds the card, measured or not.
    pub card_rails: Option<Vec<String>>,
    /// The headings of a file that has none, such as the fields given to `--query-gpu`.
    pub fields: Vec<String>,
    /// Needed only where no heading is one of the usual names for a time.
    pub time_column: Option<String>,
    /// Rows per second, in place of any times in the file.
    pub rate_hz: Option<f64>,
    /// The GPUs that take turns in a log that has no column to tell them apart.
    pub gpus: Option<usize>,
    /// Names, units and scales, for each file that has the column.
    pub columns: Vec<ColumnMap>,
    /// A bench file, whose probes turn volts into currents and voltages.
    pub bench: Option<PathBuf>,
    /// The limit of error of the imported power, in place of the allowance for a meter or a sensor.
    /// Zero declares it exact.
    pub accuracy_pct: Option<f64>,
}

/// What [`import_preview`] found.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ImportPreview {
    /// One for each time axis of each file.
    pub tables: Vec<PreviewedTable>,
    /// Doubts about the first rows.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
}

impl Import {
    /// Imports these files with the defaults.
    pub fn new(
        files: impl IntoIterator<Item = impl Into<PathBuf>>,
        out: impl Into<PathBuf>,
    ) -> Self {
        Self {
            files: files.into_iter().map(Into::into).collect(),
            out: out.into(),
            ..Self::default()
        }
    }

    fn stream_names(&self) -> Result<Vec<String>> {
        let mut names: Vec<String> = Vec::new();
        for file in &self.files {
            // A colon ends the stream's name in a channel's address.
            let name = file.file_stem().unwrap_or_default().to_string_lossy().replace(':', "_");
            if names.contains(&name) {
                let cause = format!("two files would both become the stream `{name}`");
                return Err(Error::input(cause, "rename one of them"));
            }
            names.push(name);
        }
        if names.is_empty() {
            return Err(Error::input(
                "there is no file to import",
                "name at least one table of samples",
            ));
        }
        Ok(names)
    }

    fn options(&self) -> Result<Options> {
        let options = Options {
            timezone: self.timezone.clone(),
            date_order: self.date_order,
            decimal: self.decimal,
            max_interval_s: self.max_interval_s,
            clip_limits: self.clip_limits.clone(),
            fields: self.fields.clone(),
            time_column: self.time_column.clone(),
            rate_hz: self.rate_hz,
            gpus: self.gpus,
            columns: self.columns.clone(),
            accuracy_pct: self.accuracy_pct,
        };
        options.check().map(|()| options)
    }

    fn load_bench(&self) -> Result<Option<Bench>> {
        self.bench.as_deref().map(Bench::load).transpose()
    }

    fn create(&self, root: &Path, bench: Option<&Bench>) -> Result<CaptureWriter> {
        let of_bench = bench.map(|it| it.card_rails.clone()).filter(|it| !it.is_empty());
        let card_rails = self.card_rails.clone().or(of_bench);
        let capture = CaptureWriter::create(root, Manifest { card_rails, ..Manifest::default() })?;
        if let Some(bench) = bench {
            Attachment::Bench.write(root, &bench.document.text, true)?;
            bench
                .circuit
                .iter()
                .try_for_each(|it| Attachment::Circuit.write(root, &it.0.text, true))?;
        }
        Ok(capture)
    }

    fn write(&self, root: &Path, control: &Control) -> Result<()> {
        let (options, bench, is_wired) = (self.options()?, self.load_bench()?, Cell::new(false));
        let capture = self.create(root, bench.as_ref())?;
        let wire = |stream: &mut Stream, diagnostics: &mut Diagnostics| {
            let wired =
                bench.as_ref().map_or(Ok(false), |it| it.wire_imported(stream, diagnostics))?;
            is_wired.set(is_wired.get() || wired);
            Ok(())
        };
        let mut importer = Importer {
            capture: &capture,
            options: &options,
            wire: &wire,
            diagnostics: Diagnostics::default(),
            wants_marks: self.events.is_none(),
            marks: None,
            matched: Vec::new(),
        };
        // The events go first: a mistake in them should not wait for a long file of samples.
        if let Some(events) = &self.events {
            let mut writer = EventWriter::start(&capture, &file_name(events))?;
            read_events(events, self.decimal, &mut importer.diagnostics, control, |it| {
                writer.append(it)
            })?;
            writer.finish()?;
        }
        for (file, name) in self.files.iter().zip(self.stream_names()?) {
            importer.add(file, &name, control)?;
        }
        let Importer { diagnostics, marks, matched, .. } = importer;
        if let Some((file, marks)) = marks {
            let mut writer = EventWriter::start(&capture, &file)?;
            writer.append(&formats::to_events(&marks))?;
            writer.finish()?;
        }
        let channels = capture.update(|manifest| {
            manifest.add(diagnostics);
            let channels = manifest.streams.iter().flat_map(|it| &it.about.channels);
            Vec::from_iter(channels.map(|it| it.name.clone()))
        })?;
        let unclipped = self.clip_limits.iter().map(|it| &it.0).find(|it| !channels.contains(it));
        if let Some(name) = unclipped.or(options.named().find(|it| !matched.contains(it))) {
            return Err(Error::input(
                format!("an option names `{name}`, and no file has that channel"),
                "name it as its header does, without the unit; --preview lists the columns",
            ));
        } else if bench.is_some() && !is_wired.get() {
            return Err(Error::input(
                "no file has a column in volts for the bench's probes",
                "give the columns their unit, as in --unit CH1=V; or leave out --bench",
            ));
        }
        capture.finish(Ending::Complete)
    }
}

/// Makes a capture from other programs' files. A failure leaves `out` as it was.
pub fn import(request: &Import, control: &Control) -> Result<Info> {
    let inputs = request.load_bench()?.as_ref().map(Bench::inputs).unwrap_or_default();
    let inputs = inputs.and(&request.files).and(&request.events);
    Destination::claim(&request.out, request.force, &inputs)?
        .build_aside(|root| request.write(root, control))?;
    super::info(&request.out, control)
}

/// Shows what [`import`] would make of the first rows of each file, and writes nothing.
pub fn import_preview(request: &Import) -> Result<ImportPreview> {
    let (options, bench) = (request.options()?, request.load_bench()?);
    let wire = |stream: &mut Stream, diagnostics: &mut Diagnostics| {
        bench.iter().try_for_each(|it| it.wire_imported(stream, diagnostics).map(drop))
    };
    let (mut tables, mut diagnostics) = (Vec::new(), Diagnostics::default());
    for (file, name) in request.files.iter().zip(request.stream_names()?) {
        tables.extend(formats::preview(file, &name, &options, &wire, &mut diagnostics)?);
    }
    Ok(ImportPreview { tables, warnings: diagnostics.warnings(), diagnostics })
}

/// A profiler's trace of the command that a capture from `monitor` holds, on that capture's clock.
fn trace_within(file: &Path, known: &[Event], unix_offset_ns: i64) -> Result<Vec<Event>> {
    let mut events = read_trace(file)?;
    for event in &mut events {
        event.start_ns = event.start_ns.saturating_sub(unix_offset_ns);
        event.end_ns = event.end_ns.saturating_sub(unix_offset_ns);
    }
    let holds_all = |command: &Event| {
        command.kind == KERNEL
            && events
                .iter()
                .all(|event| command.start_ns <= event.start_ns && event.end_ns <= command.end_ns)
    };
    if !known.iter().any(holds_all) {
        let cause = format!(
            "the kernels in {} did not all run during the monitored command",
            file.display()
        );
        return Err(Error::input(cause, "give the trace that this very run wrote"));
    }
    Ok(events)
}

/// Adds a table of events or a `torch.profiler` trace to a capture that has no events, such as one
/// from [`record`](super::record()); or adds its command's trace to one from
/// [`monitor`](super::monitor()). No sample is changed, and a mistake in the file changes nothing.
pub fn add_events(
    capture: impl AsRef<Path>,
    events: impl AsRef<Path>,
    control: &Control,
) -> Result<Info> {
    let (opened, _unchanging) = Capture::open_to_change(capture.as_ref())?;
    let file = events.as_ref();
    let (known, mut events, mut diagnostics) =
        (opened.events()?, Vec::new(), Diagnostics::default());
    match unix_offset_ns(opened.manifest()) {
        Some(offset_ns) if is_trace(file) && known.iter().all(|event| event.kind != TRACED) => {
            events = trace_within(file, &known, offset_ns)?;
        }
        _ if known.is_empty() => read_events(file, None, &mut diagnostics, control, |more| {
            events.extend_from_slice(more);
            Ok(())
        })?,
        _ => {
            let cause = format!("{} has events already", opened.root().display());
            return Err(Error::input(
                cause,
                "a capture holds one run; add these to a copy made before it had any",
            ));
        }
    }
    let extended = CaptureWriter::extend(&opened)?;
    let mut writer = EventWriter::start(&extended, &file_name(file))?;
    events.chunks(8192).try_for_each(|events| writer.append(events))?;
    writer.finish()?;
    extended.update(|manifest| manifest.add(diagnostics))?;
    drop(extended);
    super::info(capture, control)
}
