//! How often the 95% intervals hold the truth, over seeded virtual benches whose errors are drawn
//! from their specifications, and whose quirks are drawn at random. All kernels of one bench share
//! its errors, so each bench counts once.
//!
//! `WATTBENCH_BENCHES=1000` makes the quick test the full proof.

use std::ops::Range;

use super::virtual_bench::{Outcome, rms, run_on};
use crate::bench::{BUILT_IN_BENCHES, Bench};
use crate::jobs::{Control, Known, ProbePoint, ProbeZero, probe_point, probe_zero};
use crate::simulation::{CardModel, Quirk, Rig};

const QUICK_BENCHES: u64 = 48;

/// A plan that lets the bench's quirks show: one repeat where the power varies, and enough to
/// outlast a boost or to meet slow calls. One plain bench in two has pauses of three lags.
fn plan(seed: u64, is_unkind: bool) -> String {
    let quirks = Rig::with_quirks(CardModel::Paper, seed, &[Quirk::Random]).quirks;
    let has = |wanted: &[Quirk]| is_unkind && wanted.iter().any(|quirk| quirks.all.contains(quirk));
    let (repeats, blocks) = match () {
        () if has(&[Quirk::VaryingPower]) => (1, "6, 12, 18, 24, 30, 36, 42, 48"),
        () if has(&[Quirk::LateBoost, Quirk::RareSlowCalls]) => (40, "6, 48"),
        () => (10, "6, 48"),
    };
    let is_lag = !has(&[Quirk::SlowTail, Quirk::Ringing, Quirk::AntiAlias]);
    let pause_s = if is_unkind && is_lag && seed.is_multiple_of(2) { 90e-6 } else { 250e-6 };
    format!(
        "idle_s = 0.1\nrepeats = {repeats}\npause_s = {pause_s}\n\
         kernels = [{{ kernel = 'add', parameters = {{ blocks = [{blocks}], threads = 256 }} }}]"
    )
}

fn calibrate(bench: &std::path::Path) {
    let control = Control::default();
    probe_zero(&ProbeZero { seconds: 0.05, ..ProbeZero::new(bench) }, &control).unwrap();
    for (rail, volts) in [("pcie12", 12.4), ("aux12", 12.4), ("pcie3v3", 3.4)] {
        for (quantity, value) in [("current", 6.0), ("voltage", volts)] {
            let known = Known::Value { value, limit: Some(0.001), reference: "meter".to_owned() };
            probe_point(
                &ProbePoint {
                    seconds: 0.05,
                    in_place: true,
                    ..ProbePoint::new(bench, format!("{rail}.{quantity}"), known)
                },
                &control,
            )
            .unwrap();
        }
    }
}

fn play(text: &str, seed: u64, is_calibrated: bool, is_unkind: bool) -> Outcome {
    let quirks = if is_unkind { "['random']" } else { "[]" };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bench.toml");
    std::fs::write(
        &path,
        text.replace("[simulation]", &format!("[simulation]\nseed = {seed}\nquirks = {quirks}")),
    )
    .unwrap();
    if is_calibrated {
        calibrate(&path);
    }
    run_on(&plan(seed, is_unkind), &Bench::load(&path).unwrap(), folder)
}

fn seeds() -> Range<u64> {
    1000..1000 + std::env::var("WATTBENCH_BENCHES").map_or(QUICK_BENCHES, |it| it.parse().unwrap())
}

fn prove(name: &str, text: &str, is_calibrated: bool) {
    let (mut held, mut errors_w, mut widths_w) = ([0.0; 4], Vec::new(), Vec::new());
    for seed in seeds() {
        let outcome = play(text, seed, is_calibrated, true);
        let [other, .., kernel] = &outcome.analysis.kernels[..] else { panic!() };
        let ((watts, joules), figures) = (outcome.truth(kernel), &kernel.figures);
        // A kernel that runs once has no figure if that call is left out.
        let Some(ratio) = figures.ratio_to(&other.figures) else { continue };
        let holds = |value: Option<f64>, u95: Option<f64>, truth: f64| {
            f64::from((value.unwrap() - truth).abs() <= u95.unwrap())
        };
        held[0] += holds(figures.energy_j, figures.u95_j, joules);
        held[1] += holds(figures.power_w, figures.power_u95_w, watts);
        held[2] += holds(
            figures.above_idle_j,
            figures.above_idle_u95_j,
            joules * (1.0 - outcome.rig.card.idle_w / watts),
        );
        held[3] += holds(ratio.ratio, ratio.u95, joules / outcome.truth(other).1);
        if std::env::var_os("DEBUG").is_some() {
            let ab = joules * (1.0 - outcome.rig.card.idle_w / watts);
            println!(
                "ROW {name} {seed} {:?} {:?} E {:.4} {:.4} P {:.4} {:.4} A {:.4} {:.4} R {:.4} {:.4} modes {}",
                outcome.rig.quirks.all,
                kernel.method,
                figures.energy_j.unwrap() / joules - 1.0,
                figures.u95_j.unwrap() / joules,
                figures.power_w.unwrap() / watts - 1.0,
                figures.power_u95_w.unwrap() / watts,
                figures.above_idle_j.unwrap() / ab - 1.0,
                figures.above_idle_u95_j.unwrap() / ab,
                ratio.ratio.unwrap() * outcome.truth(other).1 / joules - 1.0,
                ratio.u95.unwrap() / ratio.ratio.unwrap(),
                outcome.analysis.idle.response.len()
            );
        }
        errors_w.push(100.0 * (figures.power_w.unwrap() / watts - 1.0));
        widths_w.push(100.0 * figures.power_u95_w.unwrap() / watts);
    }
    let benches = errors_w.len();
    assert!(100 * benches >= 95 * seeds().count(), "{name}: {benches} have figures");
    let shares = held.map(|count| count / benches as f64);
    let worst_w = errors_w.iter().fold(0.0, |worst, error_w: &f64| error_w.abs().max(worst));
    println!(
        "{name}, {benches} benches: energy, power, above idle and ratio held {shares:.3?}; per \
         100 W, u95 {:.2} W, rms {:.2} W, worst {worst_w:.2} W",
        rms(widths_w.into_iter()),
        rms(errors_w.iter().copied())
    );
    // Few benches can show only a coverage that is far off.
    let slack = (3.0 * (0.95 * 0.05 / benches as f64).sqrt()).max(0.02);
    assert!(shares.iter().all(|share| (share - 0.95).abs() <= slack), "{name}: {shares:?}");
}

#[test]
fn u95_holds_the_truth_with_clamps_on_a_multiplexed_daq() {
    prove("clamps", BUILT_IN_BENCHES[3].1, false);
}

#[test]
fn u95_holds_the_truth_with_an_inline_meters_own_limits() {
    let limits = "gain_limit = 0.02, offset_limit = 0.05, voltage_gain_limit = 0.005, \
                  voltage_offset_limit = 0.02, rail";
    prove("inline", &BUILT_IN_BENCHES[2].1.replace(", rail", &format!(", {limits}")), false);
}

#[test]
fn u95_holds_the_truth_with_calibrated_probes() {
    prove("calibrated", BUILT_IN_BENCHES[3].1, true);
}

#[test]
fn calibrated_probes_on_a_kind_bench_measure_100_w_to_0_3() {
    let error_w = |seed| {
        let outcome = play(BUILT_IN_BENCHES[3].1, seed, true, false);
        let kernel = outcome.analysis.kernels.last().unwrap();
        100.0 * (kernel.figures.power_w.unwrap() / outcome.truth(kernel).0 - 1.0)
    };
    let rms_w = rms(seeds().take(QUICK_BENCHES as usize).map(error_w));
    println!("calibrated and kind: {rms_w:.2} W rms per 100 W");
    assert!(rms_w < 0.15);
}
