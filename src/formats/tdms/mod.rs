//! NI's TDMS files. The crates that read them do not scale DAQmx's raw values.

mod bytes;
mod scaling;
mod segments;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use bytes::{Bytes, TIMESTAMP, Value, is_real, size_of};
use scaling::Scaling;
use segments::{Contents, Object, Piece};

use super::cells::DecimalMark;
use super::records::{Row, Text};
use super::table::{OWN_TIME, Table, Traits, push_heading};
use crate::signal::{Code, Diagnostics, OnFile, Result, units};

const READ_BYTES: u64 = 1 << 16;

pub fn is_tdms(text: &Text) -> bool {
    text.start.starts_with(segments::TAG)
}

/// `/'group'/'channel'`, in which a quote is doubled.
fn split_path(path: &str) -> Option<(String, String)> {
    let (group, channel) = path.strip_prefix("/'")?.strip_suffix('\'')?.split_once("'/'")?;
    Some((group.replace("''", "'"), channel.replace("''", "'")))
}

/// A waveform's place in time.
#[derive(Debug, Clone, PartialEq)]
struct Axis {
    step_s: f64,
    offset_s: f64,
    /// Each start in Unix time, with the number of its first value.
    starts: Vec<(u64, i128)>,
}

impl Axis {
    fn of(object: &Object) -> Option<Self> {
        let number = |name: &str| object.properties.get(name)?.number();
        let is_time = ["", "s"]
            .contains(&units::to_si(&property(object, "wf_xunit_string")).map_or("", |it| it.unit));
        let step_s = number("wf_increment").filter(|it| *it > 0.0 && is_time)?;
        let (mut starts, mut kept) =
            (Vec::<(u64, i128)>::new(), object.starts.iter().filter(|it| it.1.abs() < 1 << 62));
        starts.extend(kept.next());
        for &(value, start_ns) in kept {
            let (from, from_ns) = starts[starts.len() - 1];
            let (length_s, passed_s) =
                ((value - from) as f64 * step_s, (start_ns - from_ns) as f64 * 1e-9);
            // Each block of one acquisition may be stamped by the host, a little early or late.
            if passed_s - length_s > step_s || passed_s < 0.5 * length_s {
                starts.push((value, start_ns));
            }
        }
        Some(Self { step_s, offset_s: number("wf_start_offset").unwrap_or(0.0), starts })
    }

    fn origin_ns(&self) -> i64 {
        self.starts.first().map_or(0, |it| it.1 as i64)
    }

    fn time_s(&self, value: u64) -> f64 {
        let start = self.starts[..self.starts.partition_point(|it| it.0 <= value)].last();
        let (first, since_ns) =
            start.map_or((0, 0), |it| (it.0, it.1 - i128::from(self.origin_ns())));
        since_ns as f64 * 1e-9 + self.offset_s + (value - first) as f64 * self.step_s
    }
}

fn property(object: &Object, name: &str) -> String {
    match object.properties.get(name) {
        Some(Value::Text(text)) => text.clone(),
        _ => String::new(),
    }
}

/// Reads one channel's values in order.
struct Channel {
    pieces: VecDeque<Piece>,
    /// The values of the first piece's first chunk that have been read.
    done: u64,
    ready: VecDeque<Value>,
    scaling: Scaling,
    bit: Option<u32>,
}

impl Channel {
    /// An error says why it is left out.
    fn of(object: &Object, contents: &Contents) -> Result<Self, String> {
        let index = object.index.as_ref().filter(|it| is_real(it.kind) || it.kind == TIMESTAMP);
        let scaler = index.ok_or("its values are no real numbers")?.scaler.as_ref();
        if object.is_inconsistent {
            return Err("its step or scale changes within the file".to_owned());
        }
        let group = object.path.split_once("'/'").map(|it| format!("{}'", it.0));
        let owners =
            [Some(object), group.and_then(|it| contents.object(&it)), contents.object("/")];
        let of_owner =
            |it: &Object| Scaling::of(&it.properties, scaler.map(|it| it.scale)).transpose();
        let scaling = owners.into_iter().flatten().find_map(of_owner).transpose();
        Ok(Self {
            pieces: object.pieces.clone().into(),
            done: 0,
            ready: VecDeque::new(),
            scaling: scaling
                .map_err(|kind| format!("its scale is of a kind that is not applied: {kind}"))?
                .unwrap_or_default(),
            bit: scaler.and_then(|it| it.bit),
        })
    }

    fn read_ahead(&mut self, file: &mut File) -> io::Result<()> {
        let Some(piece) = self.pieces.front_mut() else { return Ok(()) };
        let count = (piece.values - self.done).min(READ_BYTES.div_ceil(piece.stride)).min(4096);
        let mut bytes =
            vec![0; ((count - 1) * piece.stride + size_of(piece.kind).unwrap_or(0)) as usize];
        file.seek(SeekFrom::Start(piece.offset + self.done * piece.stride))?;
        file.read_exact(&mut bytes)?;
        let value = |rest| Bytes { rest, is_big_endian: piece.is_big_endian }.value(piece.kind);
        self.ready.extend(bytes.chunks(piece.stride as usize).filter_map(value));
        self.done += count;
        if self.done == piece.values {
            (self.done, piece.offset, piece.chunks) =
                (0, piece.offset.saturating_add(piece.pitch), piece.chunks - 1);
            self.pieces.pop_front_if(|it| it.chunks == 0);
        }
        Ok(())
    }

    fn push_next(&mut self, file: &mut File, row: &mut Row) -> io::Result<()> {
        if self.ready.is_empty() {
            self.read_ahead(file)?;
        }
        match (self.ready.pop_front(), self.bit) {
            (Some(Value::Integer(port)), Some(bit)) => row.push_integer(port >> bit & 1),
            (Some(Value::Integer(integer)), _) if self.scaling.is_identity() => {
                row.push_integer(integer)
            }
            (Some(Value::Time(time_ns)), _) => row.push_moment(time_ns, true),
            (value, _) => match value.as_ref().and_then(Value::number) {
                Some(raw) => row.push_number(self.scaling.apply(raw)),
                None => row.push(""),
            },
        }
        Ok(())
    }
}

/// A group's channels that share a time axis.
struct Part {
    group: String,
    axis: Option<Axis>,
    headings: Vec<String>,
    channels: Vec<Channel>,
    rows: u64,
}

impl Part {
    fn table(self, path: &Path, name: Option<String>) -> Result<Table> {
        let Self { axis, headings, mut channels, rows, .. } = self;
        let traits = Traits {
            part: name,
            decimal: Some(DecimalMark::Point),
            origin_ns: axis.as_ref().map(Axis::origin_ns),
            is_even: axis.is_some(),
            ..Traits::of("TDMS")
        };
        let (mut file, named, mut numbers) =
            (File::open(path).on_file("open", path)?, path.to_owned(), 0..rows);
        Table::new(path, headings, traits, move |row, found| {
            let Some(number) = numbers.next() else { return Ok(false) };
            row.restart(number + 1);
            axis.iter().for_each(|it| row.push_number(it.time_s(number)));
            channels
                .iter_mut()
                .try_for_each(|it| it.push_next(&mut file, row))
                .on_file("read", &named)?;
            found.share_read = number as f64 / rows as f64;
            Ok(true)
        })
    }
}

pub fn open(path: &Path) -> Result<Vec<Table>> {
    let (contents, mut parts, mut diagnostics) =
        (Contents::read(path)?, Vec::<Part>::new(), Diagnostics::default());
    if contents.is_cut {
        diagnostics
            .add(Code::FileCut, "its last segment is cut short, and was read as far as it goes");
    }
    for object in contents.objects.iter().filter(|it| it.index.is_some()) {
        let Some((group, name)) = split_path(&object.path) else { continue };
        let (axis, channel) = match Channel::of(object, &contents) {
            Ok(_) if object.values == 0 => continue,
            Ok(channel) => (Axis::of(object), channel),
            Err(why) => {
                diagnostics.add(Code::LeftOut, format!("`{name}` was left out, as {why}"));
                continue;
            }
        };
        let known = parts.iter().position(|it| it.group == group && it.axis == axis);
        if known.is_none() {
            let headings = Vec::from_iter(axis.as_ref().map(|_| OWN_TIME.to_owned()));
            parts.push(Part { group, axis, headings, channels: Vec::new(), rows: 0 });
            super::recognise::check_parts(path, parts.len())?;
        }
        let number = known.unwrap_or(parts.len() - 1);
        let part = &mut parts[number];
        let unit = ["unit_string", "NI_UnitDescription"].map(|it| property(object, it));
        push_heading(
            &mut part.headings,
            &name,
            unit.iter().find(|it| !it.is_empty()).map_or("", |it| it),
        );
        part.channels.push(channel);
        part.rows = part.rows.max(object.values);
    }
    // Beside waveforms, a channel with no times is a setting or a result.
    if parts.iter().any(|it| it.axis.is_some()) {
        let has_times = |it: &Part| super::time_column::likely_time_column(&it.headings).is_some();
        for part in parts.extract_if(.., |it| !has_times(it)) {
            diagnostics.add(
                Code::LeftOut,
                format!("{:.200} have no times and were left out", part.headings.join(", ")),
            );
        }
    }
    super::recognise::check_parts(path, parts.len()).map_err(|mut error| {
        error.cause +=
            &diagnostics.iter().take(3).map(|it| format!("; {}", it.message)).collect::<String>();
        error
    })?;
    let (mut names, is_split, mut tables) = (Vec::new(), parts.len() > 1, Vec::new());
    for part in parts {
        push_heading(&mut names, &part.group, "");
        tables.push(part.table(path, names.last().filter(|_| is_split).cloned())?);
    }
    tables[0].found.diagnostics.extend(diagnostics);
    Ok(tables)
}
