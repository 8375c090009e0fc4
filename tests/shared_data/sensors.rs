//! Real sensors against their meters.

use serde_json::Value;

use crate::support::{Folder, assert_near, list, named, number, warns};
use crate::{RAPL_RUNS, rapl, real, with};

trials![
    real_sensors_have_their_gains_periods_and_windows,
    a_real_certificate_corrects_another_run_with_no_meter,
    a_real_bmc_is_fitted_without_its_six_outliers,
    a_load_that_beats_against_the_a100_gives_no_certificate,
    what_the_a100_does_not_see_is_in_its_intervals,
    the_mean_of_a_second_gives_a_kernels_energy,
    rapl_certificates_hold_on_their_machines_other_workloads
];

const CHARACTERIZE: &str =
    "sensor characterize capture --reference meter:power --out sensor.toml --force";

fn real_sensors_have_their_gains_periods_and_windows() {
    for (capture, field, gain, period_s, window_s) in [
        ("rtx3090-square", "power.draw.instant", 0.955, 0.1, Some(0.1)),
        ("rtx3090-square", "power.draw", 0.951, 0.1, Some(1.1)),
        ("rtx3090-step", "power.draw.instant", 0.951, 0.1, None),
        ("rtx3090-step", "power.draw", 0.951, 0.1, Some(1.1)),
        ("a100-step", "power.draw", 0.959, 0.104, None),
    ] {
        let found =
            real(capture, capture).0.json(&format!("{CHARACTERIZE} --sensor nvidia-smi:{field}"));
        assert_near(&found["gain"], gain, 0.01);
        assert_near(&found["update_period_s"], period_s, 0.005);
        match window_s {
            Some(window_s) => assert_near(&found["window_s"], window_s, 0.1 * window_s),
            None => assert!(
                found["window_s"].is_null() && found["undetermined"]["window_s"].is_string()
            ),
        }
    }
}

fn a_real_certificate_corrects_another_run_with_no_meter() {
    let ((step, _), (square, info)) =
        (real("rtx3090-step", "rtx3090-step"), real("rtx3090-square", "rtx3090-square"));
    let sensor = "nvidia-smi:power.draw.instant";
    step.json(&format!("{CHARACTERIZE} --sensor {sensor}"));
    square.copy_in(&step.path("sensor.toml"));
    let aligned = square.json(&format!("align capture --channel {sensor} --reference meter:power"));
    assert_near(&aligned["offset_s"], -3599.949, number(&aligned["u95_s"]).min(0.06));
    let meter = named(&info["streams"], "meter");
    let from_s = number(&meter["start_s"]) + 3599.949;
    square.json("import nvidia-smi.csv --out alone");
    let corrected = square.json(&format!(
        "sensor correct alone --sensor {sensor} --certificate sensor.toml --from {from_s} --to {}",
        from_s + number(&meter["duration_s"])
    ));
    println!("RTX 3090, square: {} ± {} J", corrected["energy_j"], corrected["u95_j"]);
    assert_near(&corrected["energy_j"], 2693.4, 26.9);
    assert!(number(&corrected["u95_j"]) < 134.0 && number(&corrected["raw_energy_j"]) < 2580.0);
}

fn a_real_bmc_is_fitted_without_its_six_outliers() {
    let found = with(&["meter-and-sensor/power9-phase-means.csv"])
        .json("sensor characterize power9-phase-means.csv --sensor bmc --reference pdu");
    assert_near(&found["gain"], 0.921, 0.001);
    assert_near(&found["offset_w"], -127.0, 1.0);
    assert_eq!(list(&found["outliers"]).len(), 6);
}

/// A meter's own file: its times, and its power or the sum of its pairs of volts and amperes.
struct Truth(Vec<(f64, f64)>);

impl Truth {
    fn of(folder: &Folder) -> Self {
        let row = |line: &str| {
            let cells = Vec::from_iter(line.split(',').map(|cell| cell.parse::<f64>().unwrap()));
            (cells[0], cells[1..].chunks(2).map(|pair| pair.iter().product::<f64>()).sum())
        };
        Self(folder.read("meter.csv").lines().skip(1).map(row).collect())
    }

    fn energy_j(&self, from_s: f64, to_s: f64) -> f64 {
        let piece_j = |pair: &[(f64, f64)]| {
            (pair[1].0.min(to_s) - pair[0].0.max(from_s)).max(0.0) * pair[0].1.midpoint(pair[1].1)
        };
        self.0.windows(2).map(piece_j).sum()
    }
}

/// The size of a corrected energy's error and its `u95`, as shares of the truth.
fn shares(corrected: &Value, true_j: f64) -> (f64, f64) {
    ((number(&corrected["energy_j"]) / true_j - 1.0).abs(), number(&corrected["u95_j"]) / true_j)
}

/// Prints how many intervals hold, asserts nine in ten, and gives their median width.
#[track_caller]
fn assert_covered(what: &str, mut all: Vec<(f64, f64)>) -> f64 {
    all.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (held, usual) = (all.iter().filter(|it| it.0 <= it.1).count(), all[all.len() / 2].1);
    let worst = all.iter().map(|it| it.0).fold(0.0, f64::max);
    println!("{what}: {held} of {} hold, median u95 {usual:.3}, worst error {worst:.3}", all.len());
    assert!(10 * held >= 9 * all.len(), "{all:?}");
    usual
}

/// Seconds of a card's run, half a second apart, by the certificate of one of its runs.
fn corrected_seconds(certified: &str, run: &str, field: &str) -> Vec<(f64, f64)> {
    let (source, (folder, info)) = (real(certified, certified).0, real(run, run));
    source.json(&format!("{CHARACTERIZE} --sensor nvidia-smi:{field}"));
    folder.copy_in(&source.path("sensor.toml"));
    let (truth, log) = (Truth::of(&folder), named(&info["streams"], "nvidia-smi"));
    let (first_s, last_s) = (truth.0[0].0, truth.0[truth.0.len() - 1].0);
    let zone_s = 3600.0 * ((number(&log["start_s"]) - first_s) / 3600.0).round();
    // The meter's clock is 50.5 ms ahead a second in, and 870 ppm fast.
    let on_meter_s = |time_s: f64| time_s + 0.0505 + 870e-6 * (time_s - first_s - 1.0);
    let starts_s = (1..).map(|half| first_s + 0.5 * f64::from(half));
    let second = |from_s: f64| {
        let corrected = folder.json(&format!(
            "sensor correct capture --sensor nvidia-smi:{field} --certificate sensor.toml \
             --from {} --to {}",
            from_s + zone_s,
            from_s + zone_s + 1.0
        ));
        assert!(warns(&corrected, "can hide"));
        shares(&corrected, truth.energy_j(on_meter_s(from_s), on_meter_s(from_s + 1.0)))
    };
    starts_s.take_while(|from_s| from_s + 1.2 < last_s).map(second).collect()
}

fn a_load_that_beats_against_the_a100_gives_no_certificate() {
    let (folder, _) = real("a100-square", "a100-square");
    folder
        .refuses(&format!("{CHARACTERIZE} --sensor nvidia-smi:power.draw"), &["not fix the gain"]);
    assert!(!folder.path("sensor.toml").exists());
}

fn what_the_a100_does_not_see_is_in_its_intervals() {
    assert_covered("A100, square", corrected_seconds("a100-step", "a100-square", "power.draw"));
    let steady = corrected_seconds("a100-step", "a100-step", "power.draw");
    assert!(assert_covered("A100, step", steady) < 0.05);
}

/// The card's sensor reads 5% low.
fn the_mean_of_a_second_gives_a_kernels_energy() {
    let (folder, _) = real("rtx3090-step", "rtx3090-step");
    folder.json(&format!("{CHARACTERIZE} --sensor nvidia-smi:power.draw"));
    let true_j = number(&folder.json("analyze capture")["kernels"][0]["energy_j"]);
    for (options, gain, most_u95) in [
        ("--certificate sensor.toml", 1.0, 0.05),
        ("--certificate sensor.toml --align clock", 1.0, 0.05),
        ("", 0.95, 0.1),
        ("--align clock", 0.95, 0.1),
    ] {
        let analysis =
            folder.json(&format!("analyze capture --power nvidia-smi:power.draw {options}"));
        let kernel = &analysis["kernels"][0];
        let (error, u95) = shares(kernel, true_j);
        println!("power.draw {options}: {} for {true_j:.0} J, u95 {u95:.3}", kernel["energy_j"]);
        assert_near(&kernel["energy_j"], gain * true_j, 0.01 * true_j);
        assert!(error < u95 && u95 < most_u95);
    }
}

fn rapl_certificates_hold_on_their_machines_other_workloads() {
    let runs = RAPL_RUNS.map(|run| (run, rapl(run, run)));
    let (mut wholes, mut seconds) = (Vec::new(), Vec::new());
    for (certified, source) in &runs {
        let Ok(found) = source.try_json(&format!("{CHARACTERIZE} --sensor rapl:dram")) else {
            assert!(!certified.contains("stream_combined"), "{certified} has several levels");
            continue;
        };
        assert!(!certified.contains("idle") && !certified.contains("matmul"), "{found}");
        assert!(number(&found["gain_u95"]) < 0.1 * number(&found["gain"]));
        assert!(number(&found["misfit_w"]) >= 0.0 && found["held_out"]["parts"] == 10);
        let is_other =
            |run: &str| run != *certified && run.split('/').next() == certified.split('/').next();
        for (_, folder) in runs.iter().filter(|run| is_other(run.0)) {
            folder.write("other.toml", source.read("sensor.toml"));
            let (truth, line) = (
                Truth::of(folder),
                "sensor correct capture --sensor rapl:dram --certificate other.toml",
            );
            let scored = |corrected: Value| {
                let from_s = number(&corrected["from_s"]);
                shares(
                    &corrected,
                    truth.energy_j(from_s, from_s + number(&corrected["duration_s"])),
                )
            };
            wholes.push(scored(folder.json(line)));
            let second = |at_s| folder.json(&format!("{line} --from {at_s} --to {}", at_s + 1));
            seconds.extend([1, 3, 5, 7].map(second).map(scored));
        }
    }
    assert!(wholes.len() >= 8);
    assert!(assert_covered("RAPL, whole runs", wholes) < 0.25);
    assert_covered("RAPL, seconds", seconds);
}
