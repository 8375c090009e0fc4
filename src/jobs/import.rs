use std::cell::Cell;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{ColumnMap, Control, DateOrder, DecimalMark, Error, Info, PreviewedTable, Result};
use crate::bench::Bench;
use crate::formats::{
    self, Importer, Options, Previewer, file_name, preview_events, read_events, warn_of_no_power,
};
use crate::signal::{Diagnostics, Source, Stream};
use crate::store::{
    Attachment, Capture, CaptureWriter, Destination, Ending, EventWriter, Manifest,
};

/// Options for one file of an [`Import`], which go before those for all. Each is as it is there.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct FileOptions {
    /// The file's path as it was given, its name or its stem.
    pub file: String,
    pub timezone: Option<String>,
    pub date_order: Option<DateOrder>,
    pub decimal: Option<DecimalMark>,
    pub max_interval_s: Option<f64>,
    pub fields: Vec<String>,
    pub time_column: Option<String>,
    pub rate_hz: Option<f64>,
    pub gpus: Option<usize>,
    pub split: Vec<String>,
    pub columns: Vec<ColumnMap>,
    pub accuracy_pct: Option<f64>,
}

impl FileOptions {
    /// Changes nothing yet.
    pub fn new(file: impl Into<String>) -> Self {
        Self { file: file.into(), ..Self::default() }
    }

    /// Whether they are meant for this file.
    pub fn is_for(&self, path: &Path) -> bool {
        [Some(path.as_os_str()), path.file_name(), path.file_stem()]
            .contains(&Some(self.file.as_ref()))
    }

    fn apply(&self, options: &mut Options) {
        options.timezone = self.timezone.clone().or(options.timezone.take());
        options.date_order = self.date_order.or(options.date_order);
        options.decimal = self.decimal.or(options.decimal);
        options.max_interval_s = self.max_interval_s.or(options.max_interval_s);
        options.time_column = self.time_column.clone().or(options.time_column.take());
        options.rate_hz = self.rate_hz.or(options.rate_hz);
        options.gpus = self.gpus.or(options.gpus);
        options.are_gpus_its_own |= self.gpus.is_some();
        options.accuracy_pct = self.accuracy_pct.or(options.accuracy_pct);
        options.columns.extend(self.columns.iter().cloned());
        if !self.fields.is_empty() {
            (options.fields, options.are_fields_its_own) = (self.fields.clone(), true);
        }
        if !self.split.is_empty() {
            options.split.clone_from(&self.split);
        }
    }
}

/// What [`import`] reads, and how.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Import {
    /// Files of samples, in any format that is known. Each becomes a stream named by its stem, or
    /// several whose names begin so. A capture among them gives its streams, events and devices.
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
    /// The headings of a file that has none, such as the fields given to `--query-gpu`. Where there
    /// is one file, they replace its header.
    pub fields: Vec<String>,
    /// Needed only where no heading is one of the usual names for a time.
    pub time_column: Option<String>,
    /// Rows per second, for files that have no times of their own.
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
    /// The columns that tell a table's devices apart, or `none`. By default they are sought.
    pub split: Vec<String>,
    /// Options for single files, the events' among them.
    pub per_file: Vec<FileOptions>,
}

/// What [`import_preview`] found.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ImportPreview {
    /// One for each time axis of each file.
    pub tables: Vec<PreviewedTable>,
    /// The table of events, if there is one.
    pub events: Option<PreviewedTable>,
    /// The streams that come from captures.
    pub joined_streams: Vec<String>,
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

    fn logs(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().filter(|path| !path.is_dir())
    }

    fn open_captures(&self) -> Result<Vec<Capture>> {
        self.files.iter().filter(|path| path.is_dir()).map(|path| Capture::open(path)).collect()
    }

    fn stream_names(&self) -> Result<Vec<String>> {
        let mut names: Vec<String> = Vec::new();
        for file in self.logs() {
            // A colon ends the stream's name in a channel's address.
            let name = file.file_stem().unwrap_or_default().to_string_lossy().replace(':', "_");
            if names.contains(&name) {
                let cause = format!("two files would both become the stream `{name}`");
                return Err(Error::input(cause, "rename one of them"));
            }
            names.push(name);
        }
        if self.files.is_empty() {
            return Err(Error::input(
                "there is no file to import",
                "name at least one table of samples",
            ));
        }
        Ok(names)
    }

    fn check_per_file(&self) -> Result<()> {
        let files = || self.logs().chain(&self.events);
        match self.per_file.iter().find(|own| !files().any(|file| own.is_for(file))) {
            Some(own) => Err(Error::input(
                format!("an option is for `{}`, and no file has that name", own.file),
                format!(
                    "the files are: {}",
                    Vec::from_iter(files().map(|it| file_name(it))).join(", ")
                ),
            )),
            None => Ok(()),
        }
    }

    fn options_for(&self, file: &Path) -> Result<Options> {
        let is_alone = self.logs().count() == 1;
        let mut options = Options {
            split: self.split.clone(),
            are_fields_its_own: is_alone,
            are_gpus_its_own: is_alone,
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
        self.per_file.iter().filter(|own| own.is_for(file)).for_each(|own| own.apply(&mut options));
        options.check().map(|()| options)
    }

    fn load_bench(&self) -> Result<Option<Bench>> {
        self.bench.as_deref().map(Bench::load).transpose()
    }

    /// Also gives the ending that it is to have.
    fn create(
        &self,
        root: &Path,
        captures: &[Capture],
        bench: Option<&Bench>,
        control: &Control,
    ) -> Result<(CaptureWriter, Ending)> {
        let (capture, ending) = match captures {
            [] => (CaptureWriter::create(root, Manifest::default())?, Ending::Complete),
            _ => CaptureWriter::join(root, captures, control)?,
        };
        let of_bench = bench.map(|it| it.card_rails.clone()).filter(|it| !it.is_empty());
        let card_rails = self.card_rails.clone().or(of_bench);
        capture
            .update(|manifest| manifest.card_rails = card_rails.or(manifest.card_rails.take()))?;
        if let Some(bench) = bench {
            for joined in captures {
                if joined.attachment(Attachment::Bench)?.is_some() {
                    let cause = format!("{} has a bench file already", joined.root().display());
                    return Err(Error::input(
                        cause,
                        "map the columns with --rename, --unit and --scale",
                    ));
                }
            }
            Attachment::Bench.write(root, &bench.document.text, true)?;
            bench
                .circuit
                .iter()
                .try_for_each(|it| Attachment::Circuit.write(root, &it.0.text, true))?;
        }
        Ok((capture, ending))
    }

    fn write_events(
        &self,
        captures: &[Capture],
        importer: &mut Importer<'_>,
        control: &Control,
    ) -> Result<()> {
        let Some(events) = &self.events else { return Ok(()) };
        let (options, capture) = (self.options_for(events)?, importer.capture);
        if let Some(joined) = captures.iter().find(|it| it.is_of_target()) {
            return super::add_events::append(
                joined,
                events,
                &options,
                || Ok(capture.clone()),
                control,
            );
        }
        let mut writer = EventWriter::start(capture, &file_name(events))?;
        read_events(events, &options, &mut importer.diagnostics, control, |it| writer.append(it))?;
        writer.finish()
    }

    /// Returns a column that an option names and no file that it is for has.
    fn write_logs(&self, importer: &mut Importer<'_>, control: &Control) -> Result<Option<String>> {
        let (mut named, mut matched) = (Vec::new(), Vec::new());
        for (file, name) in self.logs().zip(self.stream_names()?) {
            let options = self.options_for(file)?;
            let own_matched = importer.add(file, &name, &options, control)?;
            let mut own = Options::default();
            self.per_file.iter().filter(|it| it.is_for(file)).for_each(|it| it.apply(&mut own));
            if let Some(column) = own.named().find(|column| !own_matched.contains(column)) {
                return Ok(Some(format!("{name}:{column}")));
            }
            named.extend(options.named().cloned());
            matched.extend(own_matched);
        }
        Ok(named.into_iter().find(|column| !matched.contains(column)))
    }

    fn write(&self, root: &Path, control: &Control) -> Result<()> {
        self.check_per_file()?;
        let (captures, bench, is_wired) =
            (self.open_captures()?, self.load_bench()?, Cell::new(false));
        let (capture, ending) = self.create(root, &captures, bench.as_ref(), control)?;
        let wire = |stream: &mut Stream, diagnostics: &mut Diagnostics| {
            let wired =
                bench.as_ref().map_or(Ok(false), |it| it.wire_imported(stream, diagnostics))?;
            is_wired.set(is_wired.get() || wired);
            Ok(())
        };
        let mut importer = Importer {
            capture: &capture,
            wire: &wire,
            diagnostics: Diagnostics::default(),
            wants_marks: self.events.is_none() && !captures.iter().any(Capture::is_of_target),
            marks: None,
        };
        // The events go first: a mistake in them should not wait for a long file of samples.
        self.write_events(&captures, &mut importer, control)?;
        let unmatched = self.write_logs(&mut importer, control)?;
        let Importer { mut diagnostics, marks, .. } = importer;
        if let Some((file, marks)) = marks {
            let mut writer = EventWriter::start(&capture, &file)?;
            writer.append(&formats::to_events(&marks))?;
            writer.finish()?;
        }
        let channels = capture.update(|manifest| {
            let samples = manifest.streams.iter().filter(|it| !it.holds_events);
            let streams = Vec::from_iter(samples.map(|it| it.about.clone()));
            warn_of_no_power(&streams, &mut diagnostics);
            manifest.add(diagnostics);
            Vec::from_iter(streams.into_iter().flat_map(|it| it.channels).map(|it| it.name))
        })?;
        let unclipped = self.clip_limits.iter().map(|it| &it.0).find(|it| !channels.contains(it));
        if let Some(name) = unclipped.or(unmatched.as_ref()) {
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
        capture.finish(ending)
    }
}

/// Makes a capture from other programs' files, and from other captures. A failure leaves `out` as it was.
pub fn import(request: &Import, control: &Control) -> Result<Info> {
    let inputs = request.load_bench()?.as_ref().map(Bench::inputs).unwrap_or_default();
    let inputs = inputs.and(&request.files).and(&request.events);
    Destination::claim(&request.out, request.force, &inputs)?
        .build_aside(|root| request.write(root, control))?;
    super::info(&request.out, control)
}

/// Shows what [`import`] would make of the first rows of each file, and writes nothing.
pub fn import_preview(request: &Import) -> Result<ImportPreview> {
    request.check_per_file()?;
    let (captures, bench) = (request.open_captures()?, request.load_bench()?);
    let wire = |stream: &mut Stream, diagnostics: &mut Diagnostics| {
        bench.iter().try_for_each(|it| it.wire_imported(stream, diagnostics).map(drop))
    };
    let streams = Vec::from_iter(captures.iter().flat_map(|it| it.contents().streams.clone()));
    let joined_streams = streams.iter().map(|stream| stream.name.clone()).collect();
    let mut previewer = Previewer { wire: &wire, diagnostics: Diagnostics::default(), streams };
    let mut tables = Vec::new();
    for (file, name) in request.logs().zip(request.stream_names()?) {
        tables.extend(previewer.add(file, &name, &request.options_for(file)?)?);
    }
    let Previewer { mut diagnostics, streams, .. } = previewer;
    warn_of_no_power(&streams, &mut diagnostics);
    let events = match &request.events {
        Some(file) => preview_events(file, &request.options_for(file)?, &mut diagnostics)?,
        None => None,
    };
    Ok(ImportPreview {
        tables,
        events,
        joined_streams,
        warnings: diagnostics.warnings(),
        diagnostics,
    })
}
