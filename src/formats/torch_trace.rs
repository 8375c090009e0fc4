//! Reads the GPU's kernels and annotations from a `torch.profiler` trace, in Chrome's JSON format.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use serde::de::{Error as _, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::bounded::{Gunzip, Json};
use crate::signal::{Error, Event, MAX_TRACED, OnFile, REGION, Result, TRACED, kernel_name};
use crate::store::{MAX_HELD_BYTES, allowed_bytes};

/// A number, in the entries that we read. In others it may be anything, which stays text.
type Number = Option<Box<RawValue>>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    device: Number,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    ph: String,
    cat: String,
    name: String,
    /// In microseconds, as `dur` is.
    ts: Number,
    dur: Number,
    args: Option<Arguments>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Trace {
    #[serde(deserialize_with = "on_the_gpu")]
    trace_events: Vec<Event>,
    #[serde(default)]
    base_time_nanoseconds: i64,
}

/// In two parts, since a float cannot hold Unix time in nanoseconds.
fn to_ns(microseconds: &Number) -> Option<i64> {
    let microseconds =
        microseconds.as_ref()?.get().parse().ok().filter(|value: &f64| *value >= 0.0)?;
    (microseconds as i64)
        .checked_mul(1000)?
        .checked_add((microseconds.fract() * 1e3).round() as i64)
}

/// Keeps only what ran on the GPU, which is a small part of a trace.
struct GpuEvents;

impl<'de> Visitor<'de> for GpuEvents {
    type Value = Vec<Event>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a list of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Vec<Event>, A::Error> {
        let (mut events, mut written_bytes, mut name_bytes) = (Vec::new(), 0, 0);
        while let Some(Entry { ph, cat, name, ts, dur, args }) = entries.next_element()? {
            written_bytes += name.len() as u64;
            let (kind, name) = match (ph.as_str(), cat.to_lowercase().as_str()) {
                ("X", "kernel") => (TRACED, kernel_name::plain(&name)),
                ("X", "gpu_user_annotation") => (REGION, name),
                _ => continue,
            };
            // A mangled name is compressed too.
            name_bytes += name.len() as u64;
            if name_bytes > allowed_bytes(written_bytes).min(MAX_HELD_BYTES) {
                return Err(A::Error::custom("its kernels' names take too much memory"));
            }
            let times_ns = to_ns(&ts).zip(to_ns(&dur)).and_then(|(start_ns, length_ns)| {
                Some((start_ns, start_ns.checked_add(length_ns)?))
            });
            let (start_ns, end_ns) = times_ns.ok_or_else(|| {
                A::Error::custom(format!("`{name:.60}` has no valid `ts` and `dur`"))
            })?;
            let mut event = Event::new(kind, name, start_ns, end_ns);
            event.details.device = args
                .and_then(|args| args.device?.get().parse::<u64>().ok())
                .map(|index| index.to_string());
            events.push(event);
            if events.len() > MAX_TRACED {
                return Err(A::Error::custom(format!("it has more than {MAX_TRACED} kernels")));
            }
        }
        Ok(events)
    }
}

fn on_the_gpu<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Event>, D::Error> {
    deserializer.deserialize_seq(GpuEvents)
}

pub fn is_trace(path: &Path) -> bool {
    let name = super::file_name(path).to_lowercase();
    name.ends_with(".json") || name.ends_with(".json.gz")
}

/// The events are in Unix time.
pub fn read_trace(path: &Path) -> Result<Vec<Event>> {
    let mut bytes: Box<dyn Read> = Box::new(File::open(path).on_file("open", path)?);
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
        bytes = Box::new(Gunzip::new(bytes));
    }
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes);
    let Trace { trace_events: mut events, base_time_nanoseconds } =
        serde_json::from_reader(BufReader::new(Json::new(text))).map_err(|error| {
            Error::input(
                format!("{} cannot be read as a torch.profiler trace: {error}", path.display()),
                "use a whole file from `export_chrome_trace`, of a shorter run if it is too \
                 large; other events go in a CSV table",
            )
        })?;
    if events.iter().all(|event| event.kind != TRACED) {
        return Err(Error::input(
            format!("{} has no GPU kernels", path.display()),
            "profile with ProfilerActivity.CUDA",
        ));
    }
    for event in &mut events {
        event.start_ns = event.start_ns.saturating_add(base_time_nanoseconds);
        event.end_ns = event.end_ns.saturating_add(base_time_nanoseconds);
    }
    events.sort_by_key(|event| event.start_ns);
    Ok(events)
}
