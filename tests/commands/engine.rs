//! Every command gives the same joules for the same time, and every occurrence counts.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::released::released;
use crate::support::{Folder, assert_near, list, named, number};

fn assert_same(value: &Value, other: &Value) {
    assert_near(value, number(other), 1e-6 * number(other));
}

fn has_code(result: &Value, code: &str) -> bool {
    list(&result["diagnostics"]).iter().any(|diagnostic| diagnostic["code"] == code)
}

/// The named columns of a dataset's table, from its CSV.
fn table<const N: usize>(folder: &Folder, file: &str, columns: [&str; N]) -> Vec<[String; N]> {
    let text = folder.read(file);
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let headings = reader.headers().unwrap().clone();
    let place = |name| headings.iter().position(|it| it.split(' ').next() == Some(name)).unwrap();
    let places = columns.map(place);
    reader
        .records()
        .map(|row| places.map(|place| row.as_ref().unwrap()[place].to_owned()))
        .collect()
}

#[test]
fn every_view_of_a_monitored_command_has_the_same_joules() {
    let folder = released();
    let (summary, analysis) =
        (folder.json("summarize monitored"), folder.json("analyze monitored"));
    let (gpus, command) = (named(&summary["totals"], "gpus"), &analysis["kernels"][0]);
    assert_eq!(analysis["power"], gpus["channels"]);
    assert_same(&command["energy_j"], &gpus["energy_j"]);
    assert_same(&command["u95_j"], &gpus["u95_j"]);
    let epochs = named(&named(&summary["regions"], "epoch")["totals"], "gpus");
    assert_same(
        &named(&analysis["named"]["kernels"], "epoch")["total_energy_j"],
        &epochs["energy_j"],
    );

    let from_s = number(&analysis["regions"][0]["start_s"]);
    let to_s = from_s + number(&summary["duration_s"]);
    for address in ["nvml1:power.draw.instant", "nvml0.energy:energy", "rapl:package-0"] {
        let joules = &named(&summary["channels"], address)["energy_j"];
        assert_same(
            &folder.json(&format!("analyze monitored --power {address}"))["kernels"][0]["energy_j"],
            joules,
        );
        let (stream, channel) = address.split_once(':').unwrap();
        let measured = folder
            .json(&format!("measure monitored --stream {stream} --from {from_s} --to {to_s}"));
        assert_same(&named(&measured["stream"]["channels"], channel)["energy_j"], joules);
    }
    assert_near(&folder.json("analyze monitored --device 1")["kernels"][0]["power_w"], 200.0, 0.5);
    let comparison = folder.json("compare monitored monitored");
    assert_same(&comparison["kernels"][0]["before_j"], &gpus["energy_j"]);
    let epoch = named(&comparison["kernels"], "epoch");
    assert_same(&epoch["before_j"], &named(&analysis["named"]["kernels"], "epoch")["energy_j"]);
    assert_eq!(epoch["before_calls"], 2);

    folder.json("export monitored --out set --csv");
    folder.json("verify set");
    for file in ["set/tables/calls.csv", "set/tables/kernels.csv"] {
        let rows = table(&folder, file, ["summable", "energy_j"]);
        let summed =
            rows.iter().filter(|row| row[0] == "true").map(|row| row[1].parse::<f64>().unwrap());
        assert_same(&json!(summed.sum::<f64>()), &gpus["energy_j"]);
    }
    let totals = table(&folder, "set/tables/totals.csv", ["summable", "channel"]);
    let summed = totals.iter().filter(|row| row[0] == "true").map(|row| &row[1]);
    assert_eq!(json!(Vec::from_iter(summed)), gpus["channels"]);
}

/// 100 W until 4 s, 300 W until 8 s, and 100 W until 12 s.
fn step_w(time_s: f64) -> f64 {
    if (4.0..8.0).contains(&time_s) { 300.0 } else { 100.0 }
}

/// A log of nvidia-smi, in which the second card draws half as much as the first.
fn log(cards: usize) -> String {
    let mut log =
        "time [s],index,power.limit [W],power.draw.average [W],power.draw.instant [W]\n".to_owned();
    for row in 0..=600 {
        let time_s = f64::from(row) / 50.0;
        for card in 0..cards {
            let watts = step_w(time_s) / (card + 1) as f64 + f64::from(row % 2) / 100.0;
            let instant = if row == 77 { "[N/A]".to_owned() } else { watts.to_string() };
            writeln!(log, "{time_s},{card},400,7,{instant}").unwrap();
        }
    }
    log
}

#[test]
fn a_log_needs_no_events_and_no_power_and_its_cards_are_summed() {
    for (cards, true_j) in [(1, 2000.0), (2, 3000.0)] {
        let folder = Folder::new();
        folder.write("smi.csv", log(cards));
        let info = folder.json("import smi.csv --out capture");
        let of_card =
            |stream: &Value| number(&named(&stream["channels"], "power.draw.instant")["energy_j"]);
        let joules = json!(list(&info["streams"]).iter().map(of_card).sum::<f64>());
        assert_near(&joules, true_j, 1.0);
        assert_same(
            &named(&folder.json("analyze capture")["kernels"], "recording")["energy_j"],
            &joules,
        );
        let summary = folder.json("summarize capture");
        assert_same(&named(&summary["totals"], "gpus")["energy_j"], &joules);
        assert_eq!(list(&summary["channels"]).len(), cards);
    }
}

#[test]
fn two_logs_that_may_be_of_one_card_are_not_summed() {
    let folder = Folder::new();
    ["a.csv", "b.csv"].iter().for_each(|name| folder.write(name, log(1)));
    folder.json("import a.csv b.csv --out capture");
    folder.refuses("analyze capture", &["--power"]);
}

fn regions(times_s: &[(f64, f64)]) -> String {
    let row = |(from_s, to_s): &(f64, f64)| {
        format!("region,request,{:.0},{:.0}\n", from_s * 1e9, to_s * 1e9)
    };
    "kind,name,start_ns,end_ns\n".to_owned() + &String::from_iter(times_s.iter().map(row))
}

#[test]
fn overlapping_requests_keep_their_count_and_share_each_moment() {
    let meter =
        (0..=12_000).map(|ms| format!("{},{}\n", f64::from(ms) / 1e3, step_w(f64::from(ms) / 1e3)));
    let meter = "time [s],power [W]\n".to_owned() + &String::from_iter(meter);
    for (power, options) in [(log(1), ""), (meter, "--align clock")] {
        let folder = Folder::new();
        folder.write("power.csv", power);
        folder.write("events.csv", regions(&[(2.0, 6.0), (5.0, 7.0), (9.0, 10.0)]));
        folder.json("import power.csv --events events.csv --out capture");
        let analysis = folder.json(&format!("analyze capture {options}"));
        let occurrences = list(&analysis["named"]["regions"]);
        for (occurrence, true_j) in occurrences.iter().zip([650.0, 450.0, 100.0]) {
            assert_near(&occurrence["energy_j"], true_j, 3.0);
        }
        assert!(occurrences.len() == 3 && occurrences[1]["flags"] == json!(["concurrent"]));
        assert!(has_code(&analysis, "clock_assumed") && has_code(&analysis, "concurrent"));
        let request = named(&analysis["named"]["kernels"], "request");
        assert_near(&request["energy_j"], 400.0, 1.0);
        if options.is_empty() {
            let summary = folder.json("summarize capture");
            let all = named(&summary["regions"], "request");
            assert_eq!(all["calls"], 3);
            assert_near(&all["duration_s"], 6.0, 1e-6);
            assert_same(&all["totals"][0]["energy_j"], &request["total_energy_j"]);
        }
    }
}

#[test]
fn regions_on_another_clock_are_found_in_a_meters_trace() {
    let folder = Folder::new();
    let times_s = [(1.0, 1.3), (2.0, 2.7), (3.1, 3.3), (4.5, 5.0), (5.4, 5.8), (7.0, 7.6)];
    let row = |ms: i32| {
        let time_s = (f64::from(ms) + 0.5) / 1e3;
        let is_busy = times_s.iter().any(|it| (it.0..it.1).contains(&time_s));
        format!(
            "{time_s},{}\n",
            if is_busy { 300.0 } else { 100.0 } + f64::from(ms * 7919 % 100) / 100.0 - 0.5
        )
    };
    folder.write(
        "meter.csv",
        "time [s],power [W]\n".to_owned() + &String::from_iter((0..9000).map(row)),
    );
    folder.write("events.csv", regions(&times_s.map(|it| (it.0 + 5000.0, it.1 + 5000.0))));
    folder.json("import meter.csv --events events.csv --out capture");
    let info = folder.json("info capture");
    let whole = &folder.json("summarize capture")["totals"][0];
    assert_same(&whole["energy_j"], &named(&info["streams"][0]["channels"], "power")["energy_j"]);
    let analysis = folder.json("analyze capture");
    assert_near(&analysis["clock"]["offset_s"], -5000.0, 0.002);
    assert_near(&named(&analysis["named"]["kernels"], "request")["total_energy_j"], 810.0, 2.0);
}

#[test]
fn summarize_sums_a_meters_calls() {
    let folder = released();
    let (summary, analysis) = (folder.json("summarize capture"), folder.json("analyze capture"));
    assert_eq!(summary["simulated"], analysis["simulated"]);
    assert_eq!(list(&summary["kernels"]).len(), list(&analysis["kernels"]).len());
    for (all, kernel) in list(&summary["kernels"]).iter().zip(list(&analysis["kernels"])) {
        let calls = list(&analysis["regions"]).iter().filter(|call| call["name"] == kernel["name"]);
        assert_same(
            &all["totals"][0]["energy_j"],
            &json!(calls.map(|call| number(&call["energy_j"])).sum::<f64>()),
        );
    }
    // It has a gap.
    assert!(
        summary["totals"][0]["energy_j"].is_null() && summary["totals"][0]["missing"].is_string()
    );
}

#[test]
#[cfg(target_os = "linux")]
fn the_repeats_of_a_command_are_one_workload() {
    let folder = crate::monitor::bare();
    crate::monitor::set(&folder, "hwmon/hwmon0/name", "ina226");
    crate::monitor::set(&folder, "hwmon/hwmon0/power1_input", 50_000_000);
    folder.script("job", "sleep 0.2");
    for (name, words) in [("a", "train --seed=1"), ("b", "infer"), ("c", "train --seed=2")] {
        folder.json(&format!("monitor --pad 0 --out {name} -- job {words}"));
    }
    folder.json("export a b c --out set --csv --include-free-text");
    folder.json("verify set");
    assert_eq!(table(&folder, "set/tables/splits.csv", ["workload"]), [["a"], ["b"]]);
    folder.json("export a c --out repeats --csv");
    assert_eq!(
        table(&folder, "repeats/tables/splits.csv", ["workload", "split"]),
        [["a", "train"]]
    );
    assert!(!folder.read("set/captures/a/manifest.json").contains("fingerprint"));
}

#[test]
#[cfg(target_os = "linux")]
fn monitored_regions_are_compared_per_occurrence() {
    let folder = crate::monitor::bare();
    crate::monitor::set(&folder, "hwmon/hwmon0/name", "ina226");
    crate::monitor::set(&folder, "hwmon/hwmon0/power1_input", 50_000_000);
    // Each lasts 4.5 s, and they all overlap.
    let lines = r#"now=$(date +%s%N); sleep 4.6
        for n in $(seq $1); do echo "region $now $((now + 4500000000)) request"; done >> $WATTBENCH_REGIONS"#;
    folder.script("job", lines);
    for count in [8, 2] {
        let summary = folder.json(&format!("monitor --pad 0 --out {count} -- job {count}"));
        assert_eq!(summary["regions"][0]["calls"], count);
        assert_near(&summary["regions"][0]["channels"][0]["energy_j"], 225.0, 1e-6);
    }
    let comparison = folder.json("compare 8 2");
    let request = named(&comparison["kernels"], "request");
    assert_near(&request["before_j"], 225.0 / 8.0, 1e-6);
    assert_near(&request["after_j"], 225.0 / 2.0, 1e-6);
    assert!(request["verdict"] == "higher" && request["after_calls"] == 2);
}

/// 100 s of steady columns, of which each ends after so many rows.
fn steady(columns: &[(&str, f64, i32)]) -> Folder {
    let mut log = columns.iter().fold("time [s]".to_owned(), |log, it| log + "," + it.0);
    for row in 0..=100 {
        let cell = |&(_, value, rows): &(&str, f64, i32)| {
            if row < rows { format!(",{value}") } else { ",".into() }
        };
        write!(log, "\n{row}{}", String::from_iter(columns.iter().map(cell))).unwrap();
    }
    let folder = Folder::new();
    folder.write("log.csv", log + "\n");
    folder.json("import log.csv --out capture");
    folder
}

#[test]
fn the_default_power_is_the_cards_and_no_part_or_module() {
    let card = ("power.draw [W]", 100.0, 101);
    for (columns, true_j) in [
        ([card, ("module.power.draw.instant [W]", 500.0, 101)], 10e3),
        ([("memory.power.draw.instant [W]", 20.0, 101), card], 10e3),
        ([card, ("power.draw.instant [W]", 90.0, 3)], 10e3),
        ([("gpu0 power.draw [W]", 100.0, 101), ("gpu1 power.draw [W]", 300.0, 101)], 40e3),
    ] {
        assert_near(
            &steady(&columns).json("summarize capture")["totals"][0]["energy_j"],
            true_j,
            0.01,
        );
    }
    steady(&[("energy [J]", 100.0, 101)]).refuses("analyze capture", &["no power"]);
}

#[test]
fn one_card_of_a_log_can_be_chosen_and_one_that_ends_early_leaves_no_total() {
    let folder = Folder::new();
    folder.write("smi.csv", log(2));
    folder.json("import smi.csv --out capture");
    assert_near(&folder.json("analyze capture --device 1")["kernels"][0]["energy_j"], 1000.0, 1.0);
    folder.refuses("analyze capture --device 7", &["device 7"]);
    let whole = log(2);
    let kept = whole.lines().enumerate().filter(|(row, _)| row % 2 == 1 || *row < 400);
    folder.write("smi.csv", String::from_iter(kept.map(|(_, line)| format!("{line}\n"))));
    folder.json("import smi.csv --out capture --force");
    let summary = folder.json("summarize capture");
    assert!(summary["totals"][0]["energy_j"].is_null() && has_code(&summary, "no_energy"));
}

#[test]
fn a_region_is_not_moved_onto_another_phase_of_its_length() {
    let folder = Folder::new();
    let row = |ms: i32| {
        format!(
            "{},{}\n",
            f64::from(ms) / 1e3,
            step_w(f64::from(ms) / 1e3) + f64::from(ms % 7) / 10.0
        )
    };
    folder.write(
        "meter.csv",
        "time [s],power [W]\n".to_owned() + &String::from_iter((0..30_000).map(row)),
    );
    folder.write("events.csv", regions(&[(20.0, 24.0)]));
    folder.json("import meter.csv --events events.csv --out capture");
    assert_near(&folder.json("analyze capture")["named"]["kernels"][0]["energy_j"], 401.2, 0.5);
}
