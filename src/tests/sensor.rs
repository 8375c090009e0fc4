//! Each kind of virtual sensor, calibrated and then used, against what was planted.

use crate::bench::BUILT_IN_BENCHES;
use crate::jobs::{Control, Run, Scope, SensorCalibrate, run, sensor_calibrate};
use crate::simulation::{CardModel, Rig, SensorModel, machine_w};

const BURSTS: &str = "[bursts]\n[[kernels]]\nkernel = 'add'\ncall_s = 0.005\nparameters = { \
                      blocks = 48, threads = 256 }";

/// Gives how many of its figures lie outside their intervals, and the kernel's error.
fn certify_and_use(
    model: SensorModel,
    name: &str,
    sensor: Option<&str>,
    seed: u64,
) -> (usize, f64) {
    let (folder, control) = (tempfile::tempdir().unwrap(), Control::default());
    let file = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    };
    let (is_node, simulation) = (
        model == SensorModel::Bmc,
        format!("[simulation]\nsensor = '{name}'\nseed = {seed}\nprobe_errors = false\n"),
    );
    let bench = BUILT_IN_BENCHES
        .iter()
        .find(|it| it.0 == if is_node { "virtual-wall" } else { "virtual-ni" })
        .unwrap()
        .1;
    let bench = bench.replace("[simulation]\n", &simulation).replace("50_000", "1000");
    let mut request =
        SensorCalibrate::new(file("bench.toml", &bench), folder.path().join("sensor.toml"));
    request.sensor = sensor.map(str::to_owned);
    let report = sensor_calibrate(&request, &control).unwrap();
    let (rig, it) = (Rig::new(CardModel::Paper, seed), &report.figures);
    let planted = model.response(&rig);
    let figures = [
        ("period", planted.period_s(), it.update_period_s, it.update_period_u95_s),
        ("window", planted.window_s, it.window_s, it.window_u95_s),
        ("delay", planted.delay_s, it.delay_s, it.delay_u95_s),
        ("lag", planted.lag_s, it.lag_s, it.lag_u95_s),
        ("gain", planted.gain, it.gain, it.gain_u95),
        ("offset", planted.offset_w, it.offset_w, it.offset_u95_w),
    ];
    let mut outside = 0;
    // A charging curve hides the window, and a wall meter is only just fast enough for a BMC's.
    let may_lack = |figure| match name {
        "kepler" => figure == "window",
        "bmc" => seed > 1 && ["window", "delay"].contains(&figure),
        _ => false,
    };
    for (figure, truth, value, u95) in
        figures.into_iter().filter(|it| it.2.is_some() || !may_lack(it.0))
    {
        let (value, u95) =
            value.zip(u95).unwrap_or_else(|| panic!("{name} has no {figure}: {it:?}"));
        println!("{name}, seed {seed}: {figure} {value:.5} ± {u95:.5}, planted {truth:.5}");
        outside += usize::from((value - truth).abs() > u95);
    }
    assert!(
        report.simulated && report.held_out.unwrap().energy_error_pct.abs() < 1.0,
        "{:?}",
        report.held_out
    );

    let mut request = Run::new(
        file("plan.toml", BURSTS),
        file("bare.toml", &simulation),
        folder.path().join("run"),
    );
    request.certificates.extend(report.certificate);
    let analysis = run(&request, &control).unwrap();
    assert_eq!(analysis.coverage.scope, Some(if is_node { Scope::Wall } else { Scope::Card }));
    let (kernel, card_w) = (&analysis.kernels[0], rig.card.adding_w(48, 256));
    let (figures, duration_s) = (&kernel.figures, kernel.duration_s.unwrap());
    let true_j = duration_s * if is_node { machine_w(card_w, 0.0) } else { card_w };
    let [error, raw_error] =
        [figures.energy_j, figures.raw_energy_j].map(|it| it.unwrap() / true_j - 1.0);
    println!(
        "{name}, seed {seed}: the kernel is {:+.2}% off (raw {:+.2}%), u95 {:.2}%",
        100.0 * error,
        100.0 * raw_error,
        100.0 * figures.u95_j.unwrap() / true_j
    );
    assert!(
        (duration_s / 0.005 - 1.0).abs() < 0.12 && error.abs() * true_j < figures.u95_j.unwrap()
    );
    (outside, error)
}

fn holds(model: SensorModel, name: &str, sensor: Option<&str>) {
    let seeds = std::env::var("WATTBENCH_BENCHES").map_or(1, |it| it.parse().unwrap());
    let results =
        Vec::from_iter((1..=seeds).map(|seed| certify_and_use(model, name, sensor, seed)));
    let (outside, worst) =
        results.iter().fold((0, 0.0_f64), |all, it| (all.0 + it.0, all.1.max(it.1.abs())));
    println!(
        "{name}, {seeds} benches: {outside} figures outside their intervals; worst kernel {:.2}%",
        100.0 * worst
    );
    assert!(outside <= results.len() * 6 / 20 && worst < 0.02);
}

#[test]
fn a_mean_of_100_ms() {
    holds(SensorModel::Mean100ms, "mean-100ms", None);
}

#[test]
fn a_mean_of_a_second() {
    holds(SensorModel::Mean1s, "mean-1s", None);
}

#[test]
fn a_window_of_a_quarter_of_the_period() {
    holds(SensorModel::A100, "a100", None);
}

#[test]
fn a_charging_curve() {
    holds(SensorModel::Kepler, "kepler", None);
}

#[test]
fn a_coarse_bmc_against_the_wall() {
    holds(SensorModel::Bmc, "bmc", Some("ipmi"));
}

#[test]
fn a_counter_that_wraps() {
    holds(SensorModel::Counter, "counter", Some("sensor.energy:energy"));
}
