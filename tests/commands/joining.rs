//! Events under their usual names, captures that gain files, and alignments that are saved.

use serde_json::{Value, json};

use crate::logs::{channel, rows, with};
use crate::released::released;
use crate::support::{Folder, assert_near, list, named, number};

fn energies(analysis: &Value) -> Vec<f64> {
    list(&analysis["regions"]).iter().map(|call| number(&call["energy_j"])).collect()
}

#[test]
fn events_give_the_same_energies_however_their_times_are_written() {
    let folder = with(&["same-clock-meter.csv", "same-clock-events.csv", "events-as-dates.csv"]);
    folder.write(
        "seconds.csv",
        "Phase,start_time,duration_s\nep,1741946460,50\nlu,1741946630,30\nmg,1741946780,123\n",
    );
    folder.write(
        "berlin.csv",
        "label;Begin;Stop\nep;14.3.2025 11:01:00;14.3.2025 11:01:50\nlu;14.3.2025 11:03:50;14.3.2025 11:04:20\n\
         mg;14.3.2025 11:06:20;14.3.2025 11:08:23\n",
    );
    let of = |events: &str| {
        folder
            .json(&format!("import same-clock-meter.csv --force --out capture --events {events}"));
        let analysis = folder.json("analyze capture --align clock");
        (energies(&analysis), analysis["clock"]["offset_s"].clone())
    };
    let expected = of("same-clock-events.csv");
    assert!((expected.0[0] / 31_598.2 - 1.0).abs() < 0.03, "{expected:?}");
    for events in
        ["events-as-dates.csv", "seconds.csv", "berlin.csv --timezone berlin:Europe/Berlin"]
    {
        assert_eq!(of(events), expected, "{events}");
    }
    folder.write("ticks.csv", "name,start,end\nk,635329831663307,635329832560173\n");
    folder.refuses(
        "import same-clock-meter.csv --events ticks.csv --out other",
        &["ticks.csv:2", "no unit"],
    );
}

#[test]
fn nsight_systems_kernels_are_traced_events() {
    let folder = with(&["nsys-cuda-gpu-trace.csv"]);
    let is_busy = |ms: usize| (100..180).contains(&ms) && (ms - 100) % 30 < 20;
    folder.write(
        "meter.csv",
        rows("time [us],power [W]", 3000, |n| {
            format!("{},{}", n * 100, if is_busy(n / 10) { 200 } else { 50 })
        }),
    );
    let info = folder.json("import meter.csv --events nsys-cuda-gpu-trace.csv --out capture");
    assert_eq!(info["events"], json!({ "traced": 3 }));
    let analysis = folder.json("analyze capture");
    assert_near(&named(&analysis["kernels"], "saxpy")["power_w"], 200.0, 4.0);
}

#[test]
fn events_are_added_to_those_that_a_capture_has_but_never_twice() {
    let folder = with(&["same-clock-meter.csv", "events-as-dates.csv"]);
    folder.write("first.csv", "name,start,end\nep,1741946460,1741946510\n");
    folder.write("unrelated.csv", "name,start_s,end_s\nk,0,1\n");
    folder.json("import same-clock-meter.csv --events first.csv --out capture");
    assert_eq!(
        folder.json("add-events capture events-as-dates.csv")["events"],
        json!({ "kernel": 3 })
    );
    folder.refuses("add-events capture first.csv", &["already"]);
    folder.refuses("add-events capture unrelated.csv", &["one clock"]);
    assert_eq!(energies(&folder.json("analyze capture --align clock")).len(), 3);
}

#[test]
fn a_monitored_command_gains_a_meters_log_and_regions_and_keeps_its_cards() {
    let folder = released();
    folder.write("meter.csv", "time [s],wall_w\n0,700\n1,700\n");
    let manifest: Value = serde_json::from_str(&folder.read("monitored/manifest.json")).unwrap();
    let (clock, before) = (&manifest["manifest"]["clocks"][0], folder.json("summarize monitored"));
    let start_s = number(&folder.json("analyze monitored")["regions"][0]["start_s"]);
    let unix_s = start_s + 1e-9 * (number(&clock["utc_ns"]) - number(&clock["ticks_ns"]));
    folder.write("phases.csv", format!("phase,start,duration_s\nlate,{},1\n", unix_s + 0.2));

    let info = folder.json("import meter.csv monitored --events phases.csv --out joined");
    assert_eq!(channel(&info, "meter:wall_w")["energy_j"], 700.0);
    let after = folder.json("summarize joined");
    for key in ["totals", "channels", "target"] {
        assert_eq!(after[key], before[key], "{key}");
    }
    let late = named(&after["regions"], "late");
    assert_near(&named(&late["totals"], "gpus")["energy_j"], 500.0, 25.0);
    assert_eq!(folder.json("verify joined")["complete"], true);

    folder.refuses("analyze joined --power meter:wall_w", &["align --save"]);

    folder.json("import meter.csv --out meter");
    assert_eq!(folder.json("import meter monitored --out both")["streams"], info["streams"]);
    folder.refuses("import monitored joined --out twice", &["one run"]);
    folder.refuses(
        "import monitored meter.csv --out monitored --force",
        &["which the command reads"],
    );
    folder.refuses("import dataset meter.csv --out other", &["dataset"]);
}

#[test]
fn a_saved_alignment_takes_the_events_to_a_meter_on_another_clock() {
    const AHEAD_S: f64 = 1234.5;
    let calls_s = [(2.0, 3.1), (4.3, 4.9), (7.0, 9.5), (10.2, 11.0), (13.1, 14.8), (16.0, 16.9)];
    let watts = |time_s: f64, n: usize| {
        let is_busy = calls_s.iter().any(|call| (call.0..call.1).contains(&time_s));
        (if is_busy { 300.0 } else { 100.0 }) + (n * 7919 % 13) as f64 / 10.0 - 0.6
    };
    let log = |step_s: f64, ahead_s: f64| {
        rows("time [s],power [W]", (20.0 / step_s) as usize, |n| {
            format!("{:.4},{:.1}", ahead_s + n as f64 * step_s, watts(n as f64 * step_s, n))
        })
    };
    let folder = Folder::new();
    folder.write("near.csv", log(0.01, 0.0));
    folder.write("far.csv", log(0.001, AHEAD_S));
    folder.write(
        "events.csv",
        rows("name,start_s,end_s", 6, |n| format!("k{n},{},{}", calls_s[n].0, calls_s[n].1)),
    );
    folder.json("import near.csv far.csv --events events.csv --out capture");
    let (align, analyze) = (
        "align capture --channel far:power --reference near:power",
        "analyze capture --power far:power --align clock",
    );
    assert_eq!(folder.json(align)["saved"], false);
    assert!(folder.try_json(analyze).is_err());
    for _ in 0..2 {
        assert_eq!(folder.json(&format!("{align} --save"))["saved"], true);
    }
    let analysis = folder.json(analyze);
    assert_near(
        &analysis["clock"]["offset_s"],
        AHEAD_S,
        number(&analysis["clock"]["offset_u95_s"]).min(0.02),
    );
    for (call, (start_s, end_s)) in list(&analysis["regions"]).iter().zip(calls_s) {
        assert_near(&call["energy_j"], 300.0 * (end_s - start_s), 4.0);
    }
    folder.json("export capture --out set");
    assert_eq!(energies(&folder.json(&analyze.replace("capture", "set"))), energies(&analysis));
}
