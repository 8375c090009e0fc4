//! `align` and `sensor`, on logs of a planted sensor and on the virtual bench.

use std::fmt::Write;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::support::{Folder, assert_near, list, number, warns};

/// Watts in each millisecond: levels of random height and length.
fn random_load(seed: u64, seconds: usize) -> Vec<f64> {
    let (mut rng, mut load) = (Pcg64Mcg::seed_from_u64(seed), Vec::new());
    while load.len() < 1000 * seconds {
        load.extend(vec![rng.random_range(80.0..320.0); rng.random_range(20..900)]);
    }
    load
}

fn meter(load: &[f64], every_ms: usize, start_s: f64) -> String {
    let row = |ms: usize| {
        format!(
            "{:.4},{:.2}\n",
            start_s + (ms as f64 + 0.5) / 1e3,
            load[ms] + (ms * 7919 % 100) as f64 / 100.0 - 0.5
        )
    };
    "time [s],power [W]\n".to_owned()
        + &String::from_iter((0..load.len()).step_by(every_ms).map(row))
}

/// It reads 0.94 × the mean over `window_ms` + 3 W, 30 ms late and every 100 ms, and is polled every
/// 7 ms by a clock that is two hours ahead and 200 ppm fast.
fn sensor(load: &[f64], window_ms: usize, spoil: impl Fn(usize, f64) -> f64) -> String {
    let mut log = "time [s],uuid,power.draw [W]\n".to_owned();
    for ms in (1200..load.len()).step_by(7) {
        let end = ms / 100 * 100 - 30;
        let watts = 0.94 * load[end - window_ms..end].iter().sum::<f64>() / window_ms as f64 + 3.0;
        writeln!(
            log,
            "{:.4},GPU-1,{:.2}",
            7200.0 + 1.0002 * ms as f64 / 1e3,
            spoil(ms / 100, watts)
        )
        .unwrap();
    }
    log
}

fn imported(meter: &str, sensor: &str) -> Folder {
    let folder = Folder::new();
    folder.write("meter.csv", meter);
    folder.write("smi.csv", sensor);
    folder.json("import meter.csv smi.csv --out capture");
    folder
}

const ALIGN: &str = "align capture --channel smi:power.draw --reference meter:power";
const CHARACTERIZE: &str =
    "sensor characterize capture --sensor smi:power.draw --reference meter:power --out sensor.toml";
const CORRECT: &str = "sensor correct capture --sensor smi:power.draw --certificate sensor.toml";

#[test]
fn hours_of_offset_and_a_drift_are_found_either_way_round() {
    let load = random_load(1, 200);
    let folder = imported(&meter(&load[..150_000], 2, 0.0), &sensor(&load, 100, |_, watts| watts));
    let aligned = folder.json(ALIGN);
    assert_near(&aligned["offset_s"], -7200.080, 0.004);
    assert_near(&aligned["drift_ppm"], 200.0, 20.0);
    let back = folder.json("align capture --channel meter:power --reference smi:power.draw");
    assert_near(&back["offset_s"], 7200.080, 0.004);
    assert_near(&back["drift_ppm"], -200.0, 20.0);
    assert!(number(&aligned["observations"]) < 1500.0 && number(&aligned["correlation"]) > 0.99);
}

#[test]
fn two_fast_meters_are_aligned_within_a_sample() {
    let load = random_load(2, 30);
    let folder = imported(&meter(&load, 1, 0.0), &meter(&load[4000..], 3, 504.0));
    let aligned = folder.json("align capture --channel smi:power --reference meter:power");
    assert_near(&aligned["offset_s"], -500.0, number(&aligned["u95_s"]).min(0.002));
}

#[test]
fn idle_unrelated_and_periodic_pairs_are_refused() {
    let (load, same) = (random_load(3, 30), |_, watts| watts);
    imported(
        &meter(&load, 2, 0.0),
        &sensor(&[90.0; 30_000], 100, |n, watts| watts + (n % 3) as f64 / 10.0),
    )
    .refuses(ALIGN, &["idle"]);
    imported(&meter(&[90.0; 30_000], 2, 0.0), &sensor(&load, 100, same))
        .refuses(ALIGN, &["do not correlate"]);
    let unrelated = imported(&meter(&random_load(4, 30), 2, 0.0), &sensor(&load, 100, same));
    unrelated.refuses(CHARACTERIZE, &["do not correlate"]);
    assert!(!unrelated.path("sensor.toml").exists());
    let square = Vec::from_iter((0..30_000).map(|ms| if ms % 1400 < 700 { 100.0 } else { 250.0 }));
    imported(&meter(&square, 2, 300.0), &sensor(&square, 100, same)).refuses(ALIGN, &["ambiguous"]);
}

#[test]
fn times_that_agree_but_for_a_zone_choose_among_a_periodic_loads_offsets() {
    let square = Vec::from_iter((0..30_000).map(|ms| if ms % 1400 < 700 { 100.0 } else { 250.0 }));
    let folder = imported(&meter(&square, 2, 0.0), &sensor(&square, 100, |_, watts| watts));
    let aligned = folder.json(ALIGN);
    assert_near(&aligned["offset_s"], -7200.080, 0.01);
    assert!(warns(&aligned, "several offsets fit"));
    let found = folder.json(&format!("{CHARACTERIZE} --align clock"));
    assert_near(&found["gain"], 0.94, 0.002);
    assert_near(&found["age_s"], 0.083, 0.01);
}

#[test]
fn outliers_are_listed_and_the_certificate_corrects_and_warns() {
    let load = random_load(5, 60);
    // A placeholder is missing, and neither it nor the update after it is an outlier.
    let spoil = |update: usize, watts: f64| match update % 97 {
        0 => 4321.0,
        50 => 65535.0,
        _ => watts,
    };
    let folder = imported(&meter(&load, 1, 0.0), &sensor(&load, 25, spoil));
    let found = folder.json(CHARACTERIZE);
    for (key, planted, tolerance) in [
        ("update_period_s", 0.1, 0.001),
        ("window_s", 0.025, 0.0025),
        ("gain", 0.94, 0.002),
        ("offset_w", 3.0, 0.3),
        ("seen_share", 0.25, 0.03),
        ("quantisation_w", 0.01, 1e-9),
    ] {
        assert_near(&found[key], planted, tolerance);
    }
    assert_eq!(list(&found["outliers"]).len(), 6);
    assert!(
        found["delay_s"].is_null()
            && found["undetermined"]["delay_s"].as_str().unwrap().contains("--same-clock")
    );
    folder.refuses(CHARACTERIZE, &["exists already"]);
    assert_eq!(folder.json("sensor show sensor.toml")["gain"], found["gain"]);
    assert_eq!(list(&folder.json("sensor list")["certificates"]).len(), 1);

    let other = random_load(6, 60);
    let using = |log: String| {
        folder.write("smi.csv", log);
        folder.json("import smi.csv --out capture --force");
        folder.json(&format!("{CORRECT} --from 7205 --to 7255"))
    };
    let (corrected, true_j) = (
        using(sensor(&other, 25, |_, watts| watts)),
        other[5000..55_000].iter().sum::<f64>() / 1e3,
    );
    assert_near(&corrected["energy_j"], true_j, number(&corrected["u95_j"]).min(0.01 * true_j));
    assert_near(&corrected["raw_energy_j"], 0.94 * true_j + 150.0, 0.01 * true_j);
    assert!(
        warns(&corrected, "can hide")
            && !warns(&corrected, "another")
            && !warns(&corrected, "outside")
    );
    let stranger = using(sensor(&other, 25, |_, watts| 2.0 * watts).replace("GPU-1", "GPU-2"));
    assert!(
        warns(&stranger, "another card") && warns(&stranger, "outside its certificate's range")
    );
    folder.refuses(&format!("{CORRECT} --from 5 --to 55"), &["runs from 7201"]);
    folder.write("sensor.toml", folder.read("sensor.toml").replace("\ngain = 0", "\ngain = -0"));
    folder.refuses(CORRECT, &["sensor.toml", "`gain`"]);
}

#[test]
fn an_imported_counter_that_wraps_is_certified() {
    let (load, mut joules, mut log) =
        (random_load(7, 60), 0.0, "time [s],energy [uJ]\n".to_owned());
    for (ms, watts) in load.iter().enumerate() {
        if ms % 20 == 0 {
            writeln!(log, "{:.3},{:.0}", 1e4 + ms as f64 / 1e3, 1e6 * (joules % 2000.0)).unwrap();
        }
        joules += (0.8 * watts - 10.0) / 1e3;
    }
    let folder = imported(&meter(&load, 1, 1e4), &log);
    let found = folder.json(&(CHARACTERIZE.replace("power.draw", "energy") + " --same-clock"));
    assert_near(&found["gain"], 0.8, 0.002);
    assert_near(&found["delay_s"], 0.0, 0.003);
    assert!(found["update_period_s"].is_null() && found["seen_share"] == 1.0);
    let true_j = load.iter().sum::<f64>() / 1e3;
    assert_near(
        &folder.json(&CORRECT.replace("power.draw", "energy"))["energy_j"],
        true_j,
        0.003 * true_j,
    );

    // 16 s hold more than one turn, and end on a higher value than they began.
    let lines = log.lines().enumerate().filter(|it| !(30..830).contains(&it.0));
    let holed =
        imported(&meter(&load, 1, 1e4), &String::from_iter(lines.map(|it| it.1.to_owned() + "\n")));
    holed.copy_in(&folder.path("sensor.toml"));
    holed.refuses(&CORRECT.replace("power.draw", "energy"), &["27% of the time is missing"]);
}

#[test]
fn a_table_of_phases_gives_a_line_and_its_bend() {
    let (folder, line) =
        (Folder::new(), "sensor characterize phases.csv --sensor BMC --reference pdu");
    let row = |n: i32| {
        let (watts, across) = (f64::from(200 + 10 * n), f64::from(n - 20) / 20.0);
        format!(
            "w{n};{:.1};{}\n",
            0.9 * watts - 20.0 - 3.0 * across * across,
            if n == 7 { 900.0 } else { watts }
        )
        .replace('.', ",")
    };
    folder.write(
        "phases.csv",
        "workload;bmc [W];pdu [W]\n".to_owned() + &String::from_iter((0..=40).map(row)),
    );
    let found = folder.json(line);
    assert_near(&found["gain"], 0.9, 0.002);
    assert_near(&found["nonlinearity_w"], 3.0, 0.1);
    assert!(found["outliers"][0]["line"] == 9 && found["window_s"].is_null());
    folder.refuses(&line.replace("pdu", "pud"), &["did you mean `pdu`"]);
}

fn bench(name: &str, simulation: &str) -> Folder {
    let (folder, text) = (
        Folder::new(),
        wattbench::view::BUILT_IN_BENCHES.iter().find(|it| it.0 == name).unwrap().1,
    );
    folder.write(
        "bench.toml",
        text.replace("[simulation]\n", &format!("[simulation]\n{simulation}\n"))
            .replace("50_000", "1000"),
    );
    folder
}

const CALIBRATE: &str = "sensor calibrate --bench bench.toml --out sensor.toml --force";

#[test]
fn like_is_compared_with_like() {
    let folder = bench("virtual-ni", "sensor = 'bmc'");
    folder.refuses(&format!("{CALIBRATE} --sensor ipmi"), &["whole node", "card's rails"]);
    assert!(!folder.path("sensor.wattbench").exists());
    assert!(warns(
        &folder.json(&format!("{CALIBRATE} --dwell 1 --reference daq:aux12.power")),
        "missed pcie12 and pcie3v3"
    ));
    folder.refuses(
        "sensor characterize sensor.wattbench --sensor ipmi:dcmi.power --reference power",
        &["whole node"],
    );
    let found =
        bench("virtual-wall", "sensor = 'rapl'").json(&format!("{CALIBRATE} --sensor rapl"));
    assert!(
        warns(&found, "at the wall") && number(&found["held_out"]["energy_error_pct"]).abs() < 1.0
    );
}

#[test]
fn the_known_load_gives_the_timing_and_a_certificate_is_bound_to_its_bench() {
    let folder = Folder::new();
    folder.write("bench.toml", "[simulation]\ncard = 'modern'\nsensor = 'a100'");
    let found = folder.json(CALIBRATE);
    assert_near(&found["window_s"], 0.025, 0.003);
    assert_near(&found["delay_s"], 0.02, 0.006);
    assert!(found["gain"].is_null() && found["undetermined"]["gain"].is_string());

    folder.write("plan.toml", "[[kernels]]\nkernel = 'add'");
    folder.write("bench.toml", "[simulation]\nseed = 2");
    let run = folder.json("run plan.toml --bench bench.toml --certificate sensor.toml --out run");
    assert!(warns(&run, "another host") && warns(&run, "has no gain") && warns(&run, "can hide"));
    assert_eq!(
        folder.json("analyze run")["kernels"][0]["raw_energy_j"],
        run["kernels"][0]["raw_energy_j"]
    );
    folder.refuses("monitor --certificate sensor.toml --out other -- true", &["virtual bench"]);
}
