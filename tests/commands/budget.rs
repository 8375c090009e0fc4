use serde_json::{Value, json};

use crate::support::{Folder, assert_near, list, named, number, warns};

const PLAN: &str =
    "idle_s = 0.1\nkernels = [{ kernel = 'add', parameters = { blocks = [1, 48] } }]";

fn term(energy: &Value, name: &str, key: &str) -> f64 {
    number(&named(&energy["budget"]["terms"], name)[key])
}

#[test]
fn systematic_terms_stay_with_repeats_and_cancel_where_they_should() {
    let folder = Folder::new();
    let [few, many] = [8, 128].map(|repeats| {
        folder.write("plan.toml", format!("repeats = {repeats}\n{PLAN}"));
        folder.json("run plan.toml --bench virtual-ni --out capture --force")["kernels"][1].take()
    });
    let shrinking = |name| {
        term(&many, name, "standard_uncertainty_j") / term(&few, name, "standard_uncertainty_j")
    };
    assert!(
        shrinking("repeatability") < 0.5
            && (shrinking("probe gain") - 1.0).abs() < 0.02
            && many["budget"]["largest"] == "probe gain"
    );
    let shares: f64 =
        list(&many["budget"]["terms"]).iter().filter_map(|it| it["share"].as_f64()).sum();
    assert!((shares - 1.0).abs() < 1e-9 && term(&many, "DAQ gain", "share") > 0.0);

    let energy =
        folder.json("budget capture --kernel add-48 --against add-1")["energies"][0].take();
    let relative = number(&energy["u95_j"]) / number(&energy["energy_j"]);
    assert!(number(&energy["ratio"]["u95"]) / number(&energy["ratio"]["ratio"]) < 0.1 * relative);
    assert_eq!(list(&named(&energy["budget"]["terms"], "conductor position")["sources"]).len(), 3);
    // A current's offset cancels above idle, and a voltage's acts as a gain.
    for source in list(&named(&energy["budget"]["terms"], "probe zero")["sources"]) {
        let is_of_current = source["name"].as_str().unwrap().contains(".current");
        assert!(number(&source["standard_uncertainty_j"]) > 0.0);
        assert_eq!(source["above_idle_j"] == 0.0, is_of_current, "{source}");
    }
    assert!(folder.text("budget capture --call 3").contains("The largest term is"));
    folder.refuses("budget capture --kernel add-84", &["did you mean `add-48`"]);
}

#[test]
fn an_unknown_term_gets_an_allowance_that_is_marked_as_assumed() {
    let folder = Folder::new();
    folder.write("plan.toml", PLAN);
    let analysis = folder.json("run plan.toml --bench virtual --out capture");
    let kernel = &analysis["kernels"][0];
    // One converter reads the currents and the voltages, so its 0.1% counts twice.
    let limit_j = 3_f64.sqrt() * term(kernel, "DAQ gain", "standard_uncertainty_j");
    assert_near(&kernel["energy_j"], limit_j / 0.002, 1e-4 * limit_j / 0.002);
    assert!(list(&analysis["uncertainty"]["unknown"]).is_empty());
    assert!(assumes(&analysis, "DAQ gain") && assumes(&analysis, "zero drift"));
    assert!(folder.text("budget capture").contains("DAQ gain **"));
}

fn assumes(result: &Value, words: &str) -> bool {
    let is_noted = |it: &Value| {
        it["code"] == "assumed_accuracy" && it["message"].as_str().unwrap().contains(words)
    };
    list(&result["diagnostics"]).iter().any(is_noted)
        && result.get("uncertainty").is_none_or(|it| it["assumed"].to_string().contains(words))
}

/// Imports 100 s of these steady columns as `capture`.
fn steady(file: &str, headings: &str, cells: &str, options: &str) -> Folder {
    let rows = (0..=10_000).map(|row| format!("{},{cells}\n", f64::from(row) / 100.0));
    let folder = Folder::new();
    folder.write(file, format!("time [s],{headings}\n{}", String::from_iter(rows)));
    folder.json(&format!("import {file} {options} --out capture"));
    folder
}

fn u95_pct(figures: &Value) -> Value {
    json!(100.0 * number(&figures["u95_j"]) / number(&figures["energy_j"]))
}

const RAILS: (&str, &str) =
    ("a.current [A],a.voltage [V],b.current [A],b.voltage [V]", "5,12,15,12");

#[test]
fn an_imported_meters_allowance_or_stated_accuracy_reaches_every_view() {
    for (headings, cells, allowance_pct) in [("power [W]", "240", 2.95), (RAILS.0, RAILS.1, 3.2)] {
        // What is left of exact data is the time base, which may be 0.05% off.
        for (options, expected_pct) in
            [("", allowance_pct), ("--accuracy 2%", 1.9), ("--accuracy 0", 0.0)]
        {
            let folder = steady("meter.csv", headings, cells, options);
            let views = ["analyze", "summarize", "budget", "info", "measure --from 10 --to 90"];
            let [analysis, summary, budget, info, measured] =
                views.map(|command| folder.json(&format!("{command} capture")));
            for (result, figures) in [
                (&analysis, &analysis["kernels"][0]),
                (&summary, &summary["totals"][0]),
                (&budget, &budget["energies"][0]),
                (&info, named(&info["streams"][0]["channels"], "power")),
                (&measured, named(&measured["stream"]["channels"], "power")),
            ] {
                assert_near(&u95_pct(figures), expected_pct, 0.2);
                assert_eq!(assumes(result, "imported gain"), options.is_empty(), "{result}");
                assert!(!warns(result, "u95"), "{result}");
            }
            folder.json("export capture --out set");
            folder.json("verify set");
            let exported = folder.json("analyze set");
            assert_near(&u95_pct(&exported["kernels"][0]), expected_pct, 0.2);
        }
    }
}

#[test]
fn an_imported_sensor_gets_the_allowance_of_its_family() {
    for (file, heading, words, gain_pct) in [
        ("log.csv", "power.draw [W]", "nvml sensor, gain within 7%", 7.0),
        ("nvidia-smi.csv", "power [W]", "nvml sensor, gain within 7%", 7.0),
        ("log.csv", "gpu_instant [W]", "nvml sensor, gain within 7%", 7.0),
        ("log.csv", "package-0 [W]", "rapl sensor, gain within 15%", 15.0),
        ("log.csv", "bmc [W]", "ipmi sensor, gain within 10%", 10.0),
    ] {
        let folder = steady(file, heading, "2000", "");
        let (analysis, info) = (folder.json("analyze capture"), folder.json("info capture"));
        assert!(assumes(&analysis, words) && assumes(&info, words), "{heading}");
        assert_near(&u95_pct(&analysis["kernels"][0]), 0.95 * gain_pct, 0.2);
        assert_near(&info["streams"][0]["channels"][0]["energy_j"], 200_000.0, 1e-6);
        assert_near(&u95_pct(&info["streams"][0]["channels"][0]), 0.95 * gain_pct, 0.2);
        folder.json("export capture --out set --anonymous");
        folder.json("verify set");
        assert_near(&u95_pct(&folder.json("analyze set")["kernels"][0]), 0.95 * gain_pct, 0.2);
    }
    let stated = steady("log.csv", "power.draw [W]", "200", "--accuracy 1").json("analyze capture");
    assert_near(&u95_pct(&stated["kernels"][0]), 0.95, 0.05);
}

#[test]
fn a_circuit_keeps_the_accuracy_of_its_import_and_a_stated_one_counts_once() {
    let rows = (0..2000).map(|row| {
        let amperes = f64::from(2 + row / 100 % 8);
        format!("{row},{amperes},{}\n", 12.0 - 0.01 * amperes)
    });
    let rails = format!("time [s],a.current [A],a.voltage [V]\n{}", String::from_iter(rows));
    // The supply may have changed by 0.5% unless the currents are exact.
    for (of_circuit, of_currents, expected_pct) in [
        ("--accuracy 0", "--accuracy 0", 0.05),
        ("", "--accuracy 0", 0.95),
        ("--accuracy 4", "--accuracy 0", 3.8),
        ("--accuracy 4", "--accuracy 4", 3.85),
    ] {
        let folder = steady("amps.csv", "a.current [A]", "5", of_currents);
        folder.write("rails.csv", &rails);
        folder.json(&format!("import rails.csv {of_circuit} --out rails"));
        folder.json("circuit fit rails --out circuit.toml");
        let analysis = folder.json("analyze capture --circuit circuit.toml");
        assert_near(&u95_pct(&analysis["kernels"][0]), expected_pct, 0.15);
        assert_eq!(assumes(&analysis, "the supply"), of_currents != "--accuracy 0");
    }
}

#[test]
fn an_accuracy_that_no_meter_has_is_refused() {
    let folder = steady("meter.csv", "power [W]", "240", "");
    for nonsense in ["-1", "nan", "inf", "good", "2%%"] {
        let output = folder.output(&format!("import meter.csv --accuracy {nonsense} --out bad"));
        assert_eq!(output.status.code(), Some(2), "{nonsense}");
    }
    folder.refuses("import meter.csv --accuracy 98 --out bad", &["98%", "limit of error"]);
}

#[test]
fn a_released_capture_gets_its_allowances_and_an_imported_limit_no_energy() {
    let analysis = crate::released::released().json("analyze capture");
    assert!(["DAQ gain", "the supply", "zero drift"].iter().all(|it| assumes(&analysis, it)));
    let folder = steady("smi.csv", "power.draw [W],power.limit [W]", "200,300", "");
    let channels = folder.json("info capture")["streams"][0]["channels"].take();
    assert_near(&channels[0]["energy_j"], 20_000.0, 1e-6);
    assert!(channels[1]["energy_j"].is_null());
    folder.refuses("analyze capture --power smi:power.limit", &["smi:power.draw"]);
}

#[test]
fn a_check_foresees_the_run_and_names_what_would_spoil_it() {
    let folder = Folder::new();
    folder.json("init");
    folder.write("plan.toml", PLAN);
    let checked = folder.json("plan check plan.toml --bench bench.toml --watts 83.6");
    let kernel = folder.json("run plan.toml --bench bench.toml --out capture")["kernels"][1].take();
    assert!(checked["ok"] == true && number(&checked["free_bytes"]) > number(&checked["bytes"]));
    assert_near(&checked["expected"]["u95_w"], number(&kernel["power_u95_w"]), 0.15);
    assert_near(&checked["shortest_kernel_s"], 80e-6, 1e-9);

    assert!(
        folder
            .text("plan check plan.toml --bench bench.toml --watts 600")
            .contains("`aux12` may carry 44.2 A, and it clips at 10.")
    );

    let bench = folder.read("bench.toml");
    for (rate, plan, check, status) in [
        ("100_000 ", PLAN.to_owned(), "rates", "problem"),
        ("5_000 ", format!("marker.chip_s = 1e-4\n{PLAN}"), "marker", "problem"),
        (
            "5_000 ",
            PLAN.replace("kernel = 'add'", "kernel = 'add', call_s = 3e-4"),
            "kernels",
            "warning",
        ),
        ("50_000 ", format!("repeats = 40000\npause_s = 3600\n{PLAN}"), "disk", "problem"),
    ] {
        folder.write("bench.toml", bench.replace("50_000 ", rate));
        folder.write("plan.toml", plan);
        let checked = folder.json("plan check plan.toml --bench bench.toml");
        assert!(
            list(&checked["findings"])
                .iter()
                .any(|it| it["check"] == check && it["status"] == status),
            "{checked}"
        );
        assert_eq!(checked["ok"], status != "problem");
    }
    folder.write("plan.toml", PLAN);
    assert!(number(&folder.json("plan check plan.toml --bench local")["expected"]["u95_w"]) > 7.0);

    folder.write("bench.toml", "[target]\ngpu = 'none'");
    folder.write("plan.toml", "[[kernels]]\nname = 'idle'\ncommand = ['true']");
    let checked = folder.text("plan check plan.toml --bench bench.toml");
    assert!(checked.contains("no instrument and no card") && !checked.contains("card's sensor"));
}

#[test]
fn a_plan_repeats_until_its_precision_is_reached_or_says_that_it_was_not() {
    let folder = Folder::new();
    folder.write("plan.toml", format!("precision = 0.0012\n{PLAN}"));
    let analysis = folder.json("run plan.toml --bench virtual --out capture");
    for kernel in list(&analysis["kernels"]) {
        assert!(
            number(&kernel["calls"]) > 20.0
                && number(&kernel["repeat_u95_j"]) <= 0.00121 * number(&kernel["energy_j"]),
            "{kernel}"
        );
    }
    assert!(
        !warns(&analysis, "did not reach")
            && warns(&analysis, "systematic errors, which no repeats reduce")
    );
    folder.write("plan.toml", format!("precision = 0.00001\nmax_repeats = 12\n{PLAN}"));
    let analysis = folder.json("run plan.toml --bench virtual --out capture --force");
    assert!(
        analysis["kernels"][0]["calls"] == 24
            && warns(&analysis, "2 of 2 kernels did not reach the precision of 0.001%")
    );
    folder.write("plan.toml", format!("precision = 1\n{PLAN}"));
    folder.refuses(
        "run plan.toml --bench virtual --out capture --force",
        &["plan.toml:1", "0.1% is 0.001"],
    );
}
