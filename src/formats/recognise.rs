//! Tells a file's format from its content, and opens it as tables of samples.

use std::path::Path;

use super::options::Options;
use super::plain::{self, Header, is_reading};
use super::records::Text;
use super::table::Table;
use super::time_column::likely_time_column;
use super::{
    dialects, lvm, nvidia_smi, parquet, perf_stat, pmt, powersensor3, ptdaemon, scope, tdms, tools,
};
use crate::signal::{Error, Result};

const MAX_PARTS: usize = 64;

/// Enough to tell text from other bytes.
const OPENING_BYTES: usize = 256;

/// One table for each time axis in the file.
pub fn tables(path: &Path, options: &Options) -> Result<Vec<Table>> {
    let text = Text::open(path)?;
    plain::refuse_packed(&text)?;
    let table = if tdms::is_tdms(&text) {
        return tdms::open(path);
    } else if parquet::is_parquet(&text) {
        parquet::open(path)?
    } else if lvm::is_lvm(&text) {
        return lvm::open(path, options);
    } else if let Some(layout) = nvidia_smi::Dmon::of(&text) {
        layout.open(text)?
    } else if let Some(layout) = powersensor3::Dump::of(&text) {
        layout.open(text)?
    } else if let Some(layout) = ptdaemon::Log::of(&text) {
        layout.open(text)?
    } else if let Some(table) = tools::open(&text) {
        table?
    } else if !options.fields.is_empty() && (options.are_fields_its_own || !has_header(&text)) {
        let header = Header::given(
            &text,
            options.fields.iter().map(|it| nvidia_smi::with_unit(it)).collect(),
        )?;
        with_header(header, text)?
    } else if let Some(layout) = perf_stat::Log::of(&text) {
        layout.open(text)?
    } else if let Some(layout) = pmt::Log::of(&text) {
        layout.open(text)?
    } else if let Some(layout) = scope::Waveform::of(&text) {
        layout.open(text)?
    } else if let Some(header) = Header::unneeded(&text) {
        with_header(header, text)?
    } else if !has_header(&text)
        && let Some(table) = tools::open_labelled(&text)
    {
        table?
    } else {
        refuse_other_kinds(&text)?;
        with_header(find_header(&text, options)?, text)?
    };
    Ok(vec![table])
}

fn is_dated(cell: &str) -> bool {
    super::dates::find_in(cell).is_some()
}

/// Says what a file is that would otherwise be refused for lacking a header.
fn refuse_other_kinds(text: &Text) -> Result<()> {
    let start = text.start.trim_ascii_start();
    let is_list = start.starts_with(b"[") && start[1..].trim_ascii_start().starts_with(b"{");
    let opening = &text.start[..text.start.len().min(OPENING_BYTES)];
    let (what, remedy) = if start.is_empty() {
        ("empty, and has no header", "check that the program that wrote it recorded anything")
    } else if start.starts_with(b"version https://git-lfs") {
        ("a pointer of Git LFS", "fetch the file itself with `git lfs pull`")
    } else if start.starts_with(b"<?xml") || start.starts_with(b"<!") {
        ("XML or HTML", "log a table or plain text; for powermetrics, leave out `--format plist`")
    } else if start.starts_with(b"{") || is_list {
        (
            "a JSON document",
            "save it as CSV, or as one object a line; a profiler's trace goes after --events",
        )
    } else if opening.windows(3).any(|it| it[0] == 0 && it[1] != 0 && it[2] == 0) {
        ("binary, or UTF-16 with no byte-order mark", "export it as CSV, in UTF-8")
    } else {
        return Ok(());
    };
    Err(Error::input(format!("{text} is {what}"), remedy))
}

fn names_time(headings: &[String]) -> bool {
    headings.len() > 1 && likely_time_column(headings).is_some() && !is_dated(&headings[0])
}

fn has_header(text: &Text) -> bool {
    Header::find(text, names_time).is_some()
}

fn with_header(header: Header, text: Text) -> Result<Table> {
    let traits = dialects::traits(&header.headings);
    let mut table = header.table(text, traits)?;
    for heading in &mut table.places.headings {
        *heading = dialects::with_known_unit(heading, table.traits.format);
    }
    Ok(table)
}

fn find_header(text: &Text, options: &Options) -> Result<Header> {
    let is_words = |headings: &[String]| {
        // A rail may be called `12V`.
        let is_rail = |heading: &str| heading.ends_with('V') && !heading.contains(' ');
        !headings.iter().any(|it| is_reading(it) && !is_rail(it)) && !is_dated(&headings[0])
    };
    let names_chosen =
        |headings: &[String]| options.time_column_in(headings).is_some() && is_words(headings);
    (Header::find(text, names_chosen))
        .or_else(|| Header::find(text, names_time))
        .or_else(|| Header::find(text, is_words))
        .ok_or_else(|| {
            Error::input(
                format!("{text}: no header names a time column and a channel"),
                "begin the table with a line such as `time [s],pcie12.current [A]`, or give that \
                 line to --fields",
            )
        })
}

/// Refuses a file with no time axis, or with more than is reasonable.
pub fn check_parts(path: &Path, parts: usize) -> Result<()> {
    let (what, remedy) = match parts {
        0 => (
            "no channel with values that can be read".to_owned(),
            "check that it recorded anything",
        ),
        1..=MAX_PARTS => return Ok(()),
        _ => (format!("{parts} time axes, above {MAX_PARTS}"), "split it into several files"),
    };
    Err(Error::input(format!("{} has {what}", path.display()), remedy))
}
