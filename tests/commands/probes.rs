use std::io::Write;

use serde_json::Value;

use crate::support::{Folder, assert_near, list, named, notes, number, warns};

const RUN: &str = "run plan.toml --bench bench.toml --out capture --force";
const ON: &str = "--bench bench.toml --seconds 0.2";

/// The virtual bench's files, with one kernel of 83.63 W and these further keys of the simulation.
fn bench(simulation: &str) -> Folder {
    let folder = Folder::new();
    folder.json("init");
    folder.write(
        "bench.toml",
        folder.read("bench.toml").replace("seed = 1", &format!("seed = 7\n{simulation}")),
    );
    folder.write(
        "plan.toml",
        "idle_s = 0.1\nrepeats = 40\nkernels = [{ kernel = 'add', parameters = { blocks = 48 } }]",
    );
    folder
}

fn channel<'a>(probes: &'a Value, name: &str) -> &'a Value {
    list(&probes["channels"]).iter().find(|it| it["channel"] == name).unwrap()
}

fn term<'a>(analysis: &'a Value, name: &str) -> &'a Value {
    named(&analysis["kernels"][0]["budget"]["terms"], name)
}

#[test]
fn a_calibration_narrows_the_interval_round_the_truth_and_the_capture_keeps_its_certificate() {
    let folder = bench("zero_drift_a = 0.01");
    let before = folder.json(RUN)["kernels"][0].take();
    folder.json(&format!("probe zero {ON} --temperature 23"));
    for rail in ["pcie12", "aux12", "pcie3v3"] {
        for (quantity, known) in [
            ("current", 2.0),
            ("current", 6.0),
            ("voltage", if rail == "pcie3v3" { 3.3 } else { 12.0 }),
        ] {
            folder.json(&format!("probe point {rail}.{quantity} --known {known} --limit 0.05% --reference DMM-17 --in-place {ON}"));
        }
    }
    let after = folder.json(RUN);
    assert!(number(&after["kernels"][0]["power_u95_w"]) < number(&before["power_u95_w"]) / 3.0);
    assert_near(&after["kernels"][0]["power_w"], 83.63, 0.2);
    let certificate = folder.read("capture/provenance/certificate.toml");
    assert!(
        ["DMM-17", "EMULATED", "temperature_c = 23", "valid_until"]
            .iter()
            .all(|it| certificate.contains(it))
    );
    // Until it is measured, the allowance for the zero's drift is the largest term left.
    assert!(notes(&after, "zero drift, assumed") && number(&term(&after, "drift")["share"]) > 0.5);

    let drifts = folder.json(&format!("probe zero {ON} --capture capture"))["drifts"].take();
    assert!(
        list(&drifts).len() == 4
            && list(&drifts).iter().any(|it| number(&it["change"]).abs() > 0.002)
    );
    let bounded = folder.json("analyze capture");
    assert!(
        !notes(&bounded, "zero drift, assumed")
            && number(&bounded["kernels"][0]["power_u95_w"]) < 0.4
    );
    folder.json("verify capture");
}

#[test]
fn a_wire_that_will_be_moved_keeps_its_position_term_and_turns_are_allowed_for() {
    let folder = bench("");
    folder.write(
        "bench.toml",
        folder.read("bench.toml").replace("probe_errors = true", "probe_errors = false"),
    );
    let probes = folder.json(&format!("probe point aux12.current --known 0.5 --turns 10 {ON}"));
    assert_near(&channel(&probes, "daq:aux12.current")["gain_error"], 0.0, 5e-4);
    let analysis = folder.json(RUN);
    assert!(notes(&analysis, "the calibration's reference, assumed within 1%"));
    assert!(
        analysis["uncertainty"]["included"]
            .to_string()
            .contains("aux12.current: Fluke i30s conductor position")
    );
    assert!(
        !analysis["uncertainty"]["included"]
            .to_string()
            .contains("aux12.current: Fluke i30s gain\"")
    );
}

#[test]
fn an_inline_meters_module_is_calibrated_against_a_better_meter() {
    let folder = bench("");
    folder.write(
        "bench.toml",
        "card_rails = ['aux12']
        simulation = {}
        instruments = [
            { name = 'ps', profile = 'powersensor3', channels = [{ input = 0, rail = 'aux12', gain_limit = 0.05, offset_limit = 0.2, voltage_gain_limit = 0.02 }] },
            { name = 'good', profile = 'ni-usb-6216', reference = true, channels = [
                { input = 0, rail = 'aux12', probe = 'shunt', volts_per_unit = 0.1, gain_limit = 0.001, range_v = 1 },
                { input = 1, rail = 'aux12', probe = 'voltage-direct', volts_per_unit = 0.5, gain_limit = 0.001 },
            ] },
        ]",
    );
    let true_w = 0.54 * 62.0 + 0.44 * (83.63 - 62.0);
    assert!((number(&folder.json(RUN)["kernels"][0]["power_w"]) - true_w).abs() > 0.4);
    folder.json(&format!("probe zero {ON}"));
    for quantity in ["current", "current", "voltage"] {
        folder
            .json(&format!("probe point ps:aux12.{quantity} --against good:aux12.{quantity} {ON}"));
    }
    let analysis = folder.json(RUN);
    assert_near(
        &analysis["kernels"][0]["power_w"],
        true_w,
        number(&analysis["kernels"][0]["power_u95_w"]).min(0.2),
    );
    assert!(
        analysis["uncertainty"]["included"]
            .to_string()
            .contains("good:aux12.current: reference's Shunt gain")
    );
}

#[test]
fn polarity_is_corrected_in_the_bench_file_whose_comments_stay() {
    let folder = bench("reversed_clamps = ['aux12']");
    folder.refuses(RUN, &["reversed"]);
    let before = folder.read("bench.toml");
    assert!(folder.text("probe polarity --bench bench.toml").contains("`reversed = true`"));
    let after = folder.read("bench.toml").replace("certificate = \"bench.certificate.toml\"\n", "");
    assert_eq!(
        after,
        before.replace("\"aux12\", range_v = 1 }", "\"aux12\", range_v = 1, reversed = true }")
    );
    folder.json(&format!("probe point aux12.current --known 4 --in-place {ON}"));
    assert_near(&folder.json(RUN)["kernels"][0]["power_w"], 83.63, 1.5);
}

#[test]
fn a_wrong_range_switch_and_clipping_are_named() {
    let folder = bench("wrong_switches = ['aux12.current', 'pcie12.voltage']");
    folder.refuses(
        &format!("probe point aux12.current --known 5 {ON}"),
        &["0.10 times", "range switch"],
    );
    folder.refuses(&format!("probe point pcie12.current --known 20 {ON}"), &["clipped"]);
    let analysis = folder.json(RUN);
    assert!(warns(&analysis, "is a tenth of 12 V") && warns(&analysis, "the card's own sensor"));
    assert_eq!(
        named(&folder.json("watch --bench bench.toml --seconds 0.2")["channels"], "pcie12.voltage")
            ["finding"],
        "wrong range"
    );
    assert!(!folder.path("bench.certificate.toml").exists());
}

#[test]
fn a_certificate_that_has_expired_or_is_for_another_probe_warns() {
    let folder = bench("");
    folder.json(&format!("probe zero {ON}"));
    folder.json(&format!("probe point aux12.current --known 5 --valid-days 30 {ON}"));
    let old = |line: &str| match line.split_once(" = \"20") {
        Some((key, rest)) => format!("{key} = \"2001{}\n", &rest[2..].replace("02-29", "02-28")),
        None => format!("{line}\n"),
    };
    folder.write(
        "bench.certificate.toml",
        folder.read("bench.certificate.toml").lines().map(old).collect::<String>(),
    );
    let analysis = folder.json(RUN);
    assert!(
        warns(&analysis, "daq:aux12.current expired on 2001")
            && warns(&analysis, "last zeroed on 2001")
    );
    assert!(warns(&folder.json("plan check plan.toml --bench bench.toml"), "expired"));
    let text = folder.read("bench.toml");
    folder.write(
        "bench.toml",
        text.replace(
            "rail = \"aux12\", range_v = 1",
            "rail = \"aux12\", range_v = 1, serial = '42'",
        ),
    );
    assert!(warns(
        &folder.json(RUN),
        "not used for daq:aux12.current: it is for the serial number none"
    ));
    folder.write("bench.toml", text.replace("seed = 7", "seed = 8"));
    assert!(warns(&folder.json(RUN), "of seed 7"));
    folder.refuses("probe zero --bench virtual", &["wattbench init"]);
}

#[test]
fn a_certificates_entry_for_no_channel_of_the_bench_warns() {
    let folder = bench("");
    folder.json(&format!("probe zero {ON}"));
    let (text, check) =
        (folder.read("bench.certificate.toml"), "plan check plan.toml --bench bench.toml");
    assert!(!warns(&folder.json(check), "no such channel"));
    for (right, wrong, words) in [
        ("instrument = \"daq\"", "instrument = \"dag\"", "input 0 of `dag` in `A`"),
        ("input = 0", "input = 7", "input 7 of `daq` in `A`"),
        ("unit = \"A\"", "unit = \"V\"", "input 0 of `daq` in `V`"),
    ] {
        folder.write("bench.certificate.toml", text.replacen(right, wrong, 1));
        assert!(warns(&folder.json(check), words), "{wrong}");
        assert!(warns(&folder.json(&format!("record {ON} --out capture --force")), words));
    }
}

#[test]
fn a_later_zero_leaves_the_gain_and_doubtful_points_are_not_taken_in_silence() {
    let folder = bench("");
    let gain = |probes: &Value| number(&channel(probes, "daq:aux12.current")["gain_error"]);
    folder.json(&format!("probe point aux12.current --known 0.5 --in-place {ON}"));
    let first = gain(&folder.json(&format!("probe zero {ON}")));
    folder.write(
        "bench.toml",
        folder
            .read("bench.toml")
            .replace("\"aux12\", range_v = 1", "\"aux12\", range_v = 1, zero_v = 0.008"),
    );
    assert_eq!(gain(&folder.json(&format!("probe zero {ON}"))), first);
    assert!(warns(&folder.json(RUN), "calibrated only up to 0.50"));
    folder.refuses(
        &format!("probe point aux12.current --known 5 {ON}"),
        &["taken in place", "--restart"],
    );
    folder.refuses(
        &format!("probe point aux12.current --known 5 --in-place --limit 1% {ON}"),
        &["with no limit"],
    );
    folder.refuses(
        &format!("probe point aux12.current --against pcie12.current --restart {ON}"),
        &["times the known value"],
    );
}

#[test]
fn delay_and_bandwidth_come_from_the_markers_edges() {
    // Two currents behind lags of 20 and 50 µs, the second also 12 µs late.
    let (mut samples, mut events) = (
        "time [s],a.current [A],a.voltage [V],b.current [A],b.voltage [V]\n".to_owned(),
        "kind,name,start_ns,end_ns\n".to_owned(),
    );
    let starts_us = Vec::from_iter((0..60_i64).map(|n| 20_000 + n * 4000 + n * n * 37 % 900));
    starts_us
        .iter()
        .for_each(|us| events += &format!("marker,1110010,{},{}\n", us * 1000, (us + 2100) * 1000));
    let load =
        |us: i64| starts_us.iter().any(|start| matches!((us - start).div_euclid(300), 0..=2 | 5));
    let mut amperes = [2.0, 2.0];
    for us in 0..290_000 {
        if us % 10 == 0 {
            samples += &format!("{},{},12,{},12\n", us as f64 * 1e-6, amperes[0], amperes[1]);
        }
        for (value, (late_us, lag_us)) in amperes.iter_mut().zip([(0, 20.0_f64), (12, 50.0)]) {
            *value += (if load(us - late_us) { 5.0 } else { 2.0 } - *value)
                * (1.0 - (-1.0 / lag_us).exp());
        }
    }
    let folder = Folder::new();
    folder.write("daq.csv", samples);
    folder.write("events.csv", events);
    folder.json("import daq.csv --events events.csv --out capture");
    let responses = folder.json("probe response capture")["responses"].take();
    assert_near(&responses[1]["delay_s"], 12e-6, 1.5e-6);
    assert_near(&responses[0]["bandwidth_hz"], 7958.0, 400.0);
    assert_near(&responses[1]["bandwidth_hz"], 3183.0, 160.0);
}

#[test]
fn the_guide_asks_for_each_step_and_goes_on_after_a_mistake() {
    let folder = bench("");
    let mut guide = folder.spawn(&format!("probe guide {ON}"));
    guide
        .0
        .stdin
        .take()
        .unwrap()
        .write_all(b"\ny\nDMM 17\n0,05\n0.05%\ny\n\n500\n5\n\n\n\n\n\n\ny\n")
        .unwrap();
    assert!(guide.0.wait().unwrap().success());
    let probes = folder.json("probe show --bench bench.toml");
    let certified = &channel(&probes, "daq:pcie12.current")["certified"];
    assert!(
        certified["gain"]["reference"] == "DMM 17"
            && list(&certified["gain"]["points"]).len() == 2
            && certified["polarity_date"].is_string()
    );
}
