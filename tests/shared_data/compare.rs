//! Comparisons of real runs.

use std::fmt::Write;

use serde_json::Value;

use crate::support::{Folder, number};
use crate::{data, with};

trials![blocks_of_a_real_run_agree_and_show_a_rise_of_five_percent, rare_slow_calls_do_not_pass];

/// The meter's clock is this far ahead of the events' at first, and runs so much faster.
const RUNS: [(&str, f64, f64); 2] =
    [("rtx3090-square", 0.0512, 870e-6), ("a100-square", 0.0502, -84e-6)];

/// The RTX 3090 boosts after so many calls.
const UNSETTLED_CALLS: usize = 3;

/// Imports each block of calls as `same-N`, and with 5% more current as `more-N`. It gives how many.
fn import_blocks(folder: &Folder, (run, offset_s, drift): (&str, f64, f64), calls: usize) -> usize {
    let read = |name: &str| {
        std::fs::read_to_string(data().join(format!("meter-and-sensor/{run}/{name}.csv"))).unwrap()
    };
    let (meter, events) = (read("meter"), read("events"));
    let cell =
        |line: &str, column: usize| line.split(',').nth(column).unwrap().parse::<f64>().unwrap();
    let (meter, events) = (Vec::from_iter(meter.lines()), Vec::from_iter(events.lines()));
    let first_s = 1e-9 * cell(events[1], 2);
    let on_meter_s = |ns: f64| first_s + offset_s + (1e-9 * ns - first_s) * (1.0 + drift);
    let blocks = events[1 + UNSETTLED_CALLS..].chunks_exact(calls);
    for (number, block) in blocks.clone().enumerate() {
        // Most of the pause on either side.
        let within_s =
            on_meter_s(cell(block[0], 2)) - 0.04..on_meter_s(cell(block[calls - 1], 3)) + 0.04;
        let [from, to] = [within_s.start, within_s.end]
            .map(|time_s| 1 + meter[1..].partition_point(|line| cell(line, 0) < time_s));
        // Only times that agree can place a part of a periodic run.
        let on_meter = |line: &&str| {
            let [start_ns, end_ns] = [2, 3].map(|column| 1e9 * on_meter_s(cell(line, column)));
            format!("kernel,load,{start_ns:.0},{end_ns:.0}\n")
        };
        let rows = String::from_iter(block.iter().map(on_meter));
        folder.write("events.csv", format!("{}\n{rows}", events[0]));
        for (name, gain) in [("same", 1.0), ("more", 1.05)] {
            let mut log = meter[0].to_owned();
            for line in &meter[from..to] {
                write!(log, "\n{}", line.split(',').next().unwrap()).unwrap();
                for column in 1..meter[0].split(',').count() {
                    let factor = if column % 2 == 0 { gain } else { 1.0 };
                    write!(log, ",{:.4}", factor * cell(line, column)).unwrap();
                }
            }
            folder.write(&format!("{name}-{number}.csv"), log + "\n");
            folder.json(&format!(
                "import {name}-{number}.csv --events events.csv --out {name}-{number}"
            ));
        }
    }
    blocks.len()
}

/// The only kernel's change at a threshold of 2%, and whether that passes.
fn gate(folder: &Folder, line: &str) -> (Value, bool) {
    let output = folder.output(&format!("--json compare {line} --threshold 2"));
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(result["kernels"].is_array(), "{line}: {result}");
    (result["kernels"][0].clone(), output.status.success())
}

fn blocks_of_a_real_run_agree_and_show_a_rise_of_five_percent() {
    for (run, calls) in RUNS.into_iter().flat_map(|run| [(run, 10), (run, 18)]) {
        let folder = Folder::new();
        let count = import_blocks(&folder, run, calls);
        let pairs = Vec::from_iter((0..count).flat_map(|b| (0..b).map(move |a| (a, b))));
        let mut lines = Vec::from_iter(pairs.iter().map(|(a, b)| format!("same-{a} KIND-{b}")));
        lines.push("--before same-0 same-2 --after KIND-1 KIND-3".to_owned());
        let mut differing = 0;
        for line in &lines {
            let (same, passed) = gate(&folder, &line.replace("KIND", "same"));
            differing += usize::from(!passed || same["verdict"] != "unchanged");
            let (more, passed) = gate(&folder, &line.replace("KIND", "more"));
            assert!(!passed && more["verdict"] == "regression", "{}, {line}: {more}", run.0);
            assert!((number(&more["change_pct"]) - 5.0).abs() < number(&more["u95_pct"]));
        }
        println!("{}, blocks of {calls}: {differing} of {} differ", run.0, lines.len());
        assert!(10 * differing <= lines.len(), "{}: {differing} of {}", run.0, lines.len());
    }
}

/// The baseline is the same recording, of which only the quick calls are listed under its name.
fn rare_slow_calls_do_not_pass() {
    let folder = with(&["hard/rare-slow-calls/meter.parquet", "hard/rare-slow-calls/events.csv"]);
    folder.json("import meter.parquet --events events.csv --out slow");
    let renamed = |line: &str| {
        let numbers = Vec::from_iter(line.split(',').filter_map(|cell| cell.parse::<i64>().ok()));
        let is_slow =
            matches!(numbers[..], [loops, start_ns, end_ns] if end_ns - start_ns > 3000 * loops);
        if is_slow {
            line.replace("kernel,k,", "kernel,aside,") + "\n"
        } else {
            format!("{line}\n")
        }
    };
    folder.write("events.csv", String::from_iter(folder.read("events.csv").lines().map(renamed)));
    folder.json("import meter.parquet --events events.csv --out quick");
    let (change, passed) = gate(&folder, "quick slow");
    assert!(!passed && change["name"] == "k", "{change}");
    assert!(change["verdict"] == "regression" || change["verdict"] == "inconclusive", "{change}");
}
