//! Comparisons of runs.

use std::fmt::Write;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde_json::{Value, json};

use crate::publish::{PLAN, with_run};
use crate::released::released;
use crate::support::synthetic::{CIRCUIT, Campaign};
use crate::support::{Folder, assert_near, list, named, number, warns};

/// The result, and whether its exit status is 0.
fn compared(folder: &Folder, line: &str) -> (Value, bool) {
    let output = folder.output(&format!("--json compare {line}"));
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(result["kernels"].is_array(), "{line}: {result}");
    assert_eq!(output.status.success(), result["passed"] != false);
    (result, output.status.success())
}

/// The verdict on the first energy at a threshold of 2%, and whether the comparison passes.
fn gate(folder: &Folder, line: &str) -> (String, bool) {
    let (result, passed) = compared(folder, &format!("{line} --threshold 2"));
    (result["kernels"][0]["verdict"].as_str().unwrap().to_owned(), passed)
}

fn has_code(result: &Value, code: &str) -> bool {
    list(&result["diagnostics"]).iter().any(|diagnostic| diagnostic["code"] == code)
}

/// Imports a meter's log at 2 kS/s as `out`. Each call has its name, watts and milliseconds.
fn import(folder: &Folder, out: &str, calls: impl IntoIterator<Item = (&'static str, f64, usize)>) {
    let mut rng = Pcg64Mcg::seed_from_u64(out.bytes().map(u64::from).sum());
    let (mut powers_w, mut events) = (vec![60.0; 600], "kind,name,start_ns,end_ns\n".to_owned());
    for (name, watts, length_ms) in calls {
        let start_ns = powers_w.len() * 500_000;
        writeln!(events, "kernel,{name},{start_ns},{}", start_ns + length_ms * 1_000_000).unwrap();
        powers_w.extend(vec![watts; 2 * length_ms]);
        powers_w.extend(vec![60.0; rng.random_range(40..100)]);
    }
    let mut log = "time [s],card.power [W]\n".to_owned();
    for (row, watts) in powers_w.into_iter().chain([60.0; 600]).enumerate() {
        let time_s = (row as f64 + 0.5) / 2000.0;
        writeln!(log, "{time_s:.5},{:.2}", watts + rng.random_range(-0.5..0.5)).unwrap();
    }
    folder.write(&format!("{out}.csv"), log);
    folder.write("events.csv", events);
    folder.json(&format!("import {out}.csv --events events.csv --out {out}"));
}

fn steady(watts: f64) -> [(&'static str, f64, usize); 20] {
    [("k", watts, 40); 20]
}

/// The released capture of `monitor`, with its manifest changed.
fn monitored_with(change: impl FnOnce(&mut Value)) -> (Folder, String) {
    let folder = released();
    let envelope: Value = serde_json::from_str(&folder.read("monitored/manifest.json")).unwrap();
    let mut manifest = envelope["manifest"].clone();
    change(&mut manifest);
    let crc32 = crc32fast::hash(manifest.to_string().as_bytes());
    let text = format!(r#"{{"wattbench_capture":1,"crc32":{crc32},"manifest":{manifest}}}"#);
    folder.write("monitored/manifest.json", text);
    let path = folder.path("monitored").display().to_string();
    (folder, path)
}

#[test]
fn errors_that_both_runs_share_cancel_in_a_comparison() {
    let (folder, analysis) = with_run();
    folder.write("plan.toml", format!("seed = 2\n{PLAN}"));
    folder.json("run plan.toml --bench virtual --out again");
    let [shared, apart] = ["", "--independent"]
        .map(|it| folder.json(&format!("compare run again --threshold 1 --run-variation 0 {it}")));
    let own_pct = 100.0 * number(&analysis["kernels"][0]["u95_j"])
        / number(&analysis["kernels"][0]["energy_j"]);
    assert!(number(&shared["kernels"][0]["u95_pct"]) < 0.5 * own_pct && shared["passed"] == true);
    assert_near(&apart["kernels"][0]["u95_pct"], 2_f64.sqrt() * own_pct, 0.1 * own_pct);
}

#[test]
fn a_threshold_sets_the_exit_status() {
    let (folder, campaign) = (Folder::new(), Campaign { kernels: 4, ..Campaign::clean(1) });
    folder.write("circuit.toml", CIRCUIT);
    for (out, seed, gain) in [("before", 1, 1.0), ("same", 2, 1.0), ("more", 3, 1.03)] {
        let tables = Campaign { seed, ..campaign.clone() }
            .tables()
            .edited(|[time_s, a, b]| Some([time_s, gain * a, gain * b]));
        folder.write("daq.csv", tables.samples);
        folder.write("events.csv", tables.events);
        folder.json(&format!("import daq.csv --events events.csv --out {out}"));
    }
    let status = |line: &str| {
        folder.output(&format!("compare {line} --circuit circuit.toml")).status.code().unwrap()
    };
    let lines = [
        "before same --threshold 1",
        "before more --threshold 1",
        "before more --threshold 5%",
        "more before --threshold 1",
        "before more",
    ];
    assert_eq!(lines.map(status), [0, 1, 0, 0, 0]);
    for change in list(&folder.json("compare before more --circuit circuit.toml")["kernels"]) {
        assert!(change["significant"] == true && change["verdict"] == "higher");
        assert_near(&change["change_pct"], 2.97, 1.5 * number(&change["u95_pct"]));
    }
}

#[test]
fn runs_vary_by_a_stated_allowance_until_they_are_enough_to_measure() {
    let folder = Folder::new();
    let runs = [("a", 200.0), ("b", 203.0), ("c", 197.0), ("d", 210.0), ("e", 213.0), ("f", 207.0)];
    runs.into_iter().for_each(|(out, watts)| import(&folder, out, steady(watts)));
    let (single, passed) = compared(&folder, "a b --threshold 2");
    assert!(passed && single["kernels"][0]["verdict"] == "unchanged");
    assert_eq!(single["assumed_run_variation_pct"], 2.5);
    assert_near(&single["kernels"][0]["u95_pct"], 2.55, 0.1);
    assert_eq!(gate(&folder, "a b --run-variation 0.5"), ("higher".into(), true));
    assert_eq!(gate(&folder, "a d"), ("regression".into(), false));

    let (several, passed) = compared(&folder, "--before a b c --after d e f --threshold 2");
    let change = &several["kernels"][0];
    assert!(!passed && change["verdict"] == "regression" && change["after_calls"] == 60);
    assert!(several["assumed_run_variation_pct"].is_null() && several["before_runs"] == 3);
    assert_near(&change["change_pct"], 5.0, 0.05);
    // The sides' standard deviations are 1.5 and 1.43%, with four degrees of freedom together.
    assert_near(&change["u95_pct"], 1.05 * 2.776 * 1.5_f64.hypot(1.43) / 3_f64.sqrt(), 0.1);
    assert_near(&change["run_variation_pct"], 1.96 * 1.5_f64.hypot(1.43), 0.1);
    assert_eq!(compared(&folder, "a --after d e f").0["after_runs"], 3);
    folder.refuses("compare --before a ./a --after d", &["twice"]);
    assert_eq!(folder.output("compare --before a b").status.code(), Some(2));
}

#[test]
fn a_drifting_run_is_named_and_its_halves_do_not_differ() {
    let folder = Folder::new();
    let call = |number: i32| ("k", 200.0 * (1.0 + 0.0018 * f64::from(number)), 40);
    import(&folder, "early", (0..20).map(call));
    import(&folder, "late", (20..40).map(call));
    let (result, _) = compared(&folder, "early late");
    assert_near(&result["kernels"][0]["change_pct"], 3.54, 0.1);
    assert!(result["kernels"][0]["verdict"] == "unchanged" && has_code(&result, "drifting"));
}

#[test]
fn a_wide_or_absent_interval_passes_nothing() {
    let folder = Folder::new();
    import(&folder, "quick", steady(200.0));
    let with_slow_calls = |usual_ms| {
        (0..20).map(move |number| ("k", 200.0, if number % 10 == 4 { 200 } else { usual_ms }))
    };
    import(&folder, "slower", with_slow_calls(40));
    import(&folder, "erratic", with_slow_calls(22));
    import(&folder, "once", [("k", 280.0, 40)]);
    for after in ["slower", "erratic"] {
        assert_eq!(gate(&folder, &format!("quick {after}")), ("inconclusive".into(), false));
    }
    assert!(!gate(&folder, "quick once").1);
}

#[test]
fn a_kernel_that_any_run_lacks_does_not_pass() {
    let folder = Folder::new();
    import(&folder, "one", steady(200.0));
    for out in ["both", "again"] {
        import(&folder, out, steady(200.0).into_iter().chain([("other", 150.0, 60); 5]));
    }
    for (line, verdict) in
        [("both one", "missing"), ("one both", "new"), ("both --after again one", "missing")]
    {
        let (result, passed) = compared(&folder, &format!("{line} --threshold 2"));
        assert!(!passed && named(&result["kernels"], "other")["verdict"] == verdict, "{line}");
        assert_eq!(named(&result["kernels"], "k")["verdict"], "unchanged");
    }
}

#[test]
fn a_crashed_or_incomplete_run_never_passes() {
    let changes: [fn(&mut Value); 6] = [
        |manifest| manifest["monitored"]["exit_status"] = json!(1),
        |manifest| manifest["monitored"]["exit_status"] = json!(128 + 9),
        |manifest| manifest["monitored"]["exit_status"] = Value::Null,
        |manifest| manifest["monitored"]["unseen_end_s"] = json!(0.01),
        |manifest| manifest["ending"] = json!({ "stopped": "a signal came" }),
        |manifest| manifest["ending"] = Value::Null,
    ];
    let folder = released();
    assert!(compared(&folder, "monitored monitored --threshold 50").1);
    for change in changes {
        let (_kept, failed) = monitored_with(change);
        for line in ["monitored RUN", "RUN monitored", "monitored --after monitored RUN --device 0"]
        {
            let line = line.replace("RUN", &failed);
            let (result, passed) = compared(&folder, &format!("{line} --threshold 50"));
            assert!(!passed && has_code(&result, "failed_run"), "{result}");
            assert_eq!(result["failed_runs"], json!([failed]));
            assert!(list(&result["kernels"]).iter().all(|it| it["verdict"] == "failed_run"));
        }
    }
}

#[test]
fn a_sensors_errors_cancel_only_on_its_own_card_or_host() {
    let folder = released();
    let shares = |other: &str, options: &str| {
        let (result, _) = compared(&folder, &format!("monitored {other} {options}"));
        let shared = result["shared_errors"].to_string();
        ["nvml", "rapl"].map(|sensor| shared.contains(&format!("{sensor} sensor, gain")))
    };
    let (_kept, other_card) = monitored_with(|manifest| {
        let uuid = manifest["monitored"]["visible_gpus"][0].as_str().unwrap();
        *manifest = serde_json::from_str(&manifest.to_string().replace(uuid, "GPU-other")).unwrap();
    });
    let (_kept, other_host) = monitored_with(|manifest| manifest["target"]["host"] = json!("b"));
    assert_eq!(shares("monitored", ""), [true, true]);
    assert_eq!(shares(&other_card, ""), [false, true]);
    assert_eq!(shares(&other_host, ""), [true, false]);
    assert_eq!(shares(&other_card, "--same-devices"), [true, true]);
    // The changed card is recorded, and is not the one that is measured.
    assert_eq!(shares(&other_card, "--device 1"), [true, false]);

    let mut request = wattbench::jobs::Compare::new(folder.path("monitored"), &other_host);
    (request.before.device, request.after.device) = (Some(0), Some(1));
    let cards = wattbench::jobs::compare(&request, &Default::default()).unwrap();
    assert!(cards.shared_errors.is_empty() && cards.kernels[0].u95_pct > Some(7.0));
}

#[test]
fn imported_logs_are_of_one_device_unless_they_show_otherwise() {
    let folder = Folder::new();
    for (out, heading, label, watts) in [
        ("first", "name", "RTX 3090", 200),
        ("second", "name", "RTX 3090", 210),
        ("model", "name", "A100", 210),
        ("known", "uuid", "GPU-1a", 200),
        ("again", "uuid", "GPU-1a", 210),
        ("other", "uuid", "GPU-2b", 210),
    ] {
        let mut log = format!("timestamp, {heading}, power.draw.instant [W]\n");
        for row in 0..600 {
            let time = format!("2025/01/01 10:00:{:02}.{}00", row / 10, row % 10);
            writeln!(log, "{time}, {label}, {watts}.{} W", row % 2).unwrap();
        }
        folder.write(&format!("{out}.csv"), log);
        folder.json(&format!("import {out}.csv --out {out}"));
    }
    for (line, verdict, is_assumed) in [
        ("first second", "higher", true),
        ("first second --same-devices", "higher", false),
        ("first second --independent", "unchanged", false),
        ("first model", "unchanged", false),
        ("known again", "higher", false),
        ("known other", "unchanged", false),
    ] {
        let (result, _) = compared(&folder, line);
        assert_eq!(result["kernels"][0]["verdict"], verdict, "{line}: {result}");
        assert_eq!(result["same_devices_assumed"], is_assumed, "{line}");
        assert_eq!(warns(&result, "taken to be the same"), is_assumed);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn how_a_monitored_regions_occurrences_vary_is_in_its_interval() {
    let folder = crate::monitor::bare();
    // Six of each. The uneven ones last 200 and 400 ms in turn.
    let lines = r#"now=$(date +%s%N); sleep 2.5
        for n in 0 1 2 3 4 5; do
            start=$((now + n * 400000000))
            echo "region $start $((start + 300000000)) even"
            echo "region $start $((start + (1 + n % 2) * 200000000)) uneven"
        done >> $WATTBENCH_REGIONS"#;
    folder.script("job", lines);
    let zones = [("intel-rapl:0", "package-0", 20.0, 20.0)];
    crate::monitor::beside_zones(&folder, &zones, || {
        folder.json("monitor --pad 0.2 --out a -- job")
    });
    let (result, _) = compared(&folder, "a a");
    let [even, uneven] = ["even", "uneven"].map(|name| named(&result["kernels"], name));
    // Their mean has a standard error of 14.9%, and two such have ten degrees of freedom.
    assert_near(&uneven["u95_pct"], 2.228 * 14.9 * 2_f64.sqrt(), 7.0);
    assert!(number(&even["u95_pct"]) < 0.5 * number(&uneven["u95_pct"]), "{result}");
    assert_near(&uneven["before_j"], 6.0, 0.6);
}
