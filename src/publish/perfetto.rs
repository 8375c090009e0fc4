//! A capture in Chrome's JSON trace format, which Perfetto opens: slices above, counters below.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde_json::{Value, json};

use super::Study;
use crate::signal::numbers::quantity;
use crate::signal::{Code, Control, Diagnostics, KERNEL, OnFile, Result, Source, seconds_between};

/// Of each power. Perfetto holds a whole JSON trace in a browser's memory.
const MAX_VALUES: u64 = 1_000_000;
const TARGET: u32 = 1;
const POWERS: u32 = 2;

struct Trace<W> {
    file: W,
    origin_ns: i64,
    written: io::Result<()>,
    /// The name of each track, and when its last slice ends.
    tracks: Vec<(String, i64)>,
}

impl<W: Write> Trace<W> {
    fn microseconds(&self, time_ns: i64) -> f64 {
        time_ns.saturating_sub(self.origin_ns) as f64 / 1e3
    }

    fn add(&mut self, entry: impl std::fmt::Display) {
        if self.written.is_ok() {
            self.written = write!(self.file, ",\n{entry}");
        }
    }

    /// Slices that overlap go on tracks of their own, since one track can only nest them.
    fn slice(&mut self, track: &str, name: &str, [start_ns, end_ns]: [i64; 2], args: Value) {
        let free = self.tracks.iter().position(|it| it.0 == track && it.1 <= start_ns);
        let tid = 10 + free.unwrap_or(self.tracks.len());
        match free {
            Some(free) => self.tracks[free].1 = end_ns,
            None => {
                self.tracks.push((track.to_owned(), end_ns));
                self.add(json!({ "ph": "M", "name": "thread_name", "pid": TARGET, "tid": tid, "args": { "name": track } }));
            }
        }
        let (ts, dur) = (self.microseconds(start_ns), end_ns.saturating_sub(start_ns) as f64 / 1e3);
        self.add(json!({ "ph": "X", "cat": track, "name": name, "pid": TARGET, "tid": tid, "ts": ts, "dur": dur, "args": args }));
    }
}

fn add_events(trace: &mut Trace<impl Write>, study: &Study) -> Result<()> {
    let Some(axis) = &study.axes.events else { return Ok(()) };
    let mut calls = HashMap::<&str, Vec<_>>::new();
    study
        .analysis()
        .iter()
        .flat_map(|it| it.regions.iter().rev())
        .for_each(|it| calls.entry(&it.name).or_default().push(it));
    for event in study.capture.events()? {
        let mut args = json!(event.details);
        if let Some(call) =
            calls.get_mut(&*event.name).filter(|_| event.kind == KERNEL).and_then(Vec::pop)
        {
            let it = &call.figures;
            for (key, value) in [
                ("energy_j", json!(it.energy_j)),
                ("u95_j", json!(it.u95_j)),
                ("power_w", json!(it.power_w)),
                ("source", json!(study.source().name())),
                ("left_out", json!(call.left_out)),
            ] {
                args[key] = value;
            }
        }
        args.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
        trace.slice(
            &event.kind,
            &event.name,
            [event.start_ns, event.end_ns].map(|it| axis.place(it)),
            args,
        );
    }
    Ok(())
}

/// It returns its warnings. `out` names the file in errors.
pub fn write(
    study: &Study,
    file: impl Write,
    out: &Path,
    control: &Control,
) -> Result<Diagnostics> {
    let (capture, curves, mut diagnostics) =
        (&study.capture, study.curves()?, Diagnostics::default());
    let placed_ns = |stream: usize| {
        let axis = study.axes.streams[stream].as_ref()?;
        Some(capture.extent_ns(stream).ok()?.map(|it| axis.place(it)))
    };
    // Perfetto drops what lies before zero.
    let first_event_ns = capture
        .events()?
        .first()
        .zip(study.axes.events.as_ref())
        .map(|(event, axis)| axis.place(event.start_ns));
    let starts_ns = curves.iter().filter_map(|it| Some(placed_ns(it.power.stream)?[0]));
    let origin_ns = starts_ns.chain(first_event_ns).min().unwrap_or(0);
    let mut trace =
        Trace { file: BufWriter::new(file), origin_ns, written: Ok(()), tracks: Vec::new() };
    let mark = if study.is_simulated() { " (SIMULATED)" } else { "" };
    let process = |pid, name: String| json!({ "ph": "M", "name": "process_name", "pid": pid, "args": { "name": name + mark } });
    let about = json!({ "axis_origin_s": seconds_between(0, origin_ns), "warnings": study.diagnostics.warnings() });
    let target = process(TARGET, format!("1 Kernels of {}", study.name));
    trace.written = write!(
        trace.file,
        "{{\"displayTimeUnit\":\"ns\",\"otherData\":{about},\"traceEvents\":[\n{target}"
    );
    trace.add(process(POWERS, "2 Power".to_owned()));
    add_events(&mut trace, study)?;
    for curve in &curves {
        let (stream, address) = (curve.power.stream, &curve.power.address);
        let Some([first_ns, last_ns]) = placed_ns(stream) else { continue };
        let samples = study.info.streams.get(stream).map_or(0, |it| it.samples);
        let bin_ns = if samples > MAX_VALUES {
            last_ns.saturating_sub(first_ns) / MAX_VALUES as i64
        } else {
            0
        };
        if bin_ns > 0 {
            let length = quantity(seconds_between(0, bin_ns), "s");
            diagnostics.add(
                Code::Thinned,
                format!(
                    "{address} is in the trace as means over {length}; a dataset has every sample"
                ),
            );
        }
        let (name, mut gap_ns) = (json!(format!("{address} ({})", curve.source.name())), None);
        study.for_each_bin(curve, bin_ns, control, |[time_ns, _], summary| {
            // A counter holds its value, so a gap needs a slice to show it.
            let Some(watts) = summary.mean() else { return gap_ns = Some(time_ns) };
            if let Some(from_ns) = gap_ns.take() {
                trace.slice(
                    "gap",
                    &format!("no samples of {address}"),
                    [from_ns, time_ns],
                    json!({}),
                );
            }
            let (ts, watts) =
                (trace.microseconds(time_ns).max(0.0), (watts as f32).clamp(f32::MIN, f32::MAX));
            trace.add(format_args!(
                "{{\"ph\":\"C\",\"name\":{name},\"pid\":{POWERS},\"ts\":{ts},\"args\":{{\"W\":\
                     {watts}}}}}"
            ));
        })?;
    }
    let Trace { mut file, written, .. } = trace;
    written
        .and_then(|()| file.write_all(b"\n]}\n"))
        .and_then(|()| file.flush())
        .on_file("write", out)?;
    Ok(diagnostics)
}
