//! The whole path on the virtual bench, held against a truth that only the simulation knows.

use std::path::Path;

use crate::bench::{BUILT_IN_BENCHES, Bench, PAPER_PLAN, STARTER_PLAN};
use crate::jobs::{Analysis, Analyze, Control, Flag, Kernel, Run, analyze, run};
use crate::signal::strict_toml::Document;
use crate::simulation::Rig;

pub(crate) struct Outcome {
    pub analysis: Analysis,
    pub rig: Rig,
    folder: tempfile::TempDir,
}

fn play(plan: &str, bench: &str, seed: u64, probe_errors: bool) -> Outcome {
    let mut bench = Bench::parse(Document::new("bench", bench), Path::new("")).unwrap();
    let simulation = bench.simulation.as_mut().unwrap();
    (simulation.seed, simulation.probe_errors) = (seed, probe_errors);
    run_on(plan, &bench, tempfile::tempdir().unwrap())
}

pub(crate) fn run_on(plan: &str, bench: &Bench, folder: tempfile::TempDir) -> Outcome {
    let (out, control) = (folder.path().join("capture"), Control::default());
    let rig = run::acquire(Document::new("plan", plan), bench, &Run::new("", "", &out), &control)
        .unwrap()
        .unwrap();
    Outcome { analysis: analyze(&Analyze::new(out), &control).unwrap(), rig, folder }
}

pub(crate) fn rms(values: impl Iterator<Item = f64>) -> f64 {
    let squares: Vec<f64> = values.map(|value| value * value).collect();
    (squares.iter().sum::<f64>() / squares.len() as f64).sqrt()
}

/// The true power and energy of a kernel's N loops.
pub(crate) fn truth(rig: &Rig, kernel: &Kernel) -> (f64, f64) {
    let [blocks, threads] =
        ["blocks", "threads"].map(|key| kernel.parameters[key].as_u64().unwrap());
    let watts = rig.card.adding_w(blocks, threads);
    let work_s = kernel.loops.unwrap() as f64 * rig.card.seconds_per_loop(blocks, threads);
    (watts, watts * rig.quirks.mean_s(work_s))
}

impl Outcome {
    pub fn truth(&self, kernel: &Kernel) -> (f64, f64) {
        truth(&self.rig, kernel)
    }

    fn power_rms_w(&self) -> f64 {
        rms(self
            .analysis
            .kernels
            .iter()
            .map(|kernel| kernel.figures.power_w.unwrap() - self.truth(kernel).0))
    }

    pub fn covers(&self, kernel: &Kernel) -> bool {
        (kernel.figures.energy_j.unwrap() - self.truth(kernel).1).abs()
            <= kernel.figures.u95_j.unwrap()
    }
}

#[test]
fn with_ideal_probes_the_papers_campaign_meets_the_papers_figures() {
    for seed in [1, 2] {
        let outcome = play(PAPER_PLAN, BUILT_IN_BENCHES[0].1, seed, false);
        let Analysis { markers, clock, kernels, regions, .. } = &outcome.analysis;
        assert_eq!((kernels.len(), regions.len(), markers.found), (124, 2480, 2481));
        let true_starts_s = outcome.rig.true_marker_starts_s("daq");
        let errors_s: Vec<f64> = markers
            .starts_s
            .iter()
            .zip(true_starts_s)
            .map(|(found, true_s)| found.unwrap() - true_s)
            .collect();
        let mean_s = errors_s.iter().sum::<f64>() / errors_s.len() as f64;
        let jitter_s = rms(errors_s.iter().map(|error_s| error_s - mean_s));
        let drift_error_ppm = clock.drift_ppm.unwrap() - outcome.rig.true_drift("daq") * 1e6;
        let energy_rms = rms(kernels
            .iter()
            .map(|kernel| kernel.figures.energy_j.unwrap() / outcome.truth(kernel).1 - 1.0));
        println!(
            "jitter {jitter_s:.2e} s, drift off {drift_error_ppm:.2} ppm, {:.3} W, {energy_rms:.4}",
            outcome.power_rms_w()
        );
        assert!(jitter_s <= 1e-6 && drift_error_ppm.abs() <= 0.5);
        assert!(outcome.power_rms_w() <= 0.15 && energy_rms <= 0.003);
        let repeats = |kernel: &&Kernel| {
            (kernel.figures.energy_j.unwrap() - outcome.truth(kernel).1).abs()
                <= kernel.figures.repeat_u95_j.unwrap()
        };
        assert!(kernels.iter().filter(repeats).count() >= 112);
    }
}

#[test]
fn the_default_demo_has_the_truth_inside_u95() {
    let outcome = play(PAPER_PLAN, BUILT_IN_BENCHES[0].1, 1, true);
    assert!(outcome.analysis.kernels.iter().all(|kernel| outcome.covers(kernel)));
}

#[test]
fn a_powersensor3_measures_the_same_card() {
    let outcome = play(STARTER_PLAN, BUILT_IN_BENCHES[2].1, 3, false);
    assert!(outcome.analysis.markers.found == 181 && outcome.power_rms_w() <= 0.25);
}

#[test]
fn the_modern_cards_boost_delay_and_ready_state_show() {
    let outcome = play(
        &STARTER_PLAN.replace("repeats = 10", "repeats = 30").replace("[1, 12, 48]", "[82, 820]"),
        BUILT_IN_BENCHES[1].1,
        4,
        false,
    );
    let Analysis { idle, regions, .. } = &outcome.analysis;
    assert!(
        (idle.cold_power_w.unwrap() - 60.0).abs() < 0.5
            && (idle.power_w.unwrap() - 85.0).abs() < 1.0,
        "{idle:?}"
    );
    for call in regions {
        let after_s = call.start_s - regions[0].start_s;
        assert!(
            call.flags.contains(&Flag::Unsettled) == (after_s < 0.25)
                || (after_s - 0.25).abs() < 0.005,
            "{after_s}"
        );
    }
    let request = Analyze::new(outcome.folder.path().join("capture"));
    let settled = Outcome { analysis: analyze(&request, &Control::default()).unwrap(), ..outcome };
    let peak_w = settled
        .analysis
        .kernels
        .iter()
        .filter_map(|kernel| kernel.figures.power_w)
        .fold(0.0, f64::max);
    assert!(
        settled.power_rms_w() < 1.0 && (430.0..470.0).contains(&peak_w),
        "{} {peak_w}",
        settled.power_rms_w()
    );
}

#[test]
fn after_losses_each_span_is_aligned_on_its_own() {
    for (bench, instrument, rate) in [(0, "daq", 50), (2, "powersensor3", 20)] {
        let loss = |at_ms: u32, samples: u32| {
            format!(
                "[[simulation.losses]]\ninstrument = '{instrument}'\nat_sample = {}\nsamples = \
                 {samples}\n",
                at_ms * rate
            )
        };
        let bench = BUILT_IN_BENCHES[bench].1.to_owned()
            + &loss(1100, 7)
            + &loss(1200, 333)
            + &loss(1350, 512);
        let outcome = play(STARTER_PLAN, &bench, 5, false);
        let Analysis { markers, regions, .. } = &outcome.analysis;
        let left_out = regions.iter().filter(|call| call.left_out.is_some()).count();
        assert!(
            markers.missed == 0 && (3..25).contains(&markers.lost) && (3..25).contains(&left_out),
            "{instrument}: {markers:?} {left_out}"
        );
        assert!(outcome.power_rms_w() <= 0.25);
    }
}

#[test]
fn slow_markers_on_a_fast_daq_still_show_the_lag() {
    let fast = play(STARTER_PLAN, BUILT_IN_BENCHES[0].1, 6, false).analysis.clock.time_constant_s;
    for chip_s in ["4e-3", "50e-3"] {
        let plan = STARTER_PLAN
            .replace("100e-6", chip_s)
            .replace("[1, 12, 48]", "48")
            .replace("[8, 64, 256]", "256");
        let outcome = play(&plan, BUILT_IN_BENCHES[0].1, 6, false);
        let Analysis { clock, idle, .. } = &outcome.analysis;
        // Slow markers are timed less sharply, which blurs their average edge a little.
        assert!((clock.time_constant_s / fast - 1.0).abs() < 0.3, "{chip_s}: {clock:?}");
        assert!(
            (idle.power_w.unwrap() - 62.0).abs() < 0.3 && outcome.power_rms_w() < 0.2,
            "{idle:?}"
        );
    }
}
