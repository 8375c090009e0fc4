//! The online model on the modern virtual card, against a truth that only the simulation knows.

use std::path::Path;

use super::online::replay;
use crate::analysis::certify::certified::Certified;
use crate::analysis::stats::mean;
use crate::bench::{BUILT_IN_BENCHES, Bench};
use crate::jobs::{Control, Run, SensorCalibrate, run, sensor_calibrate};
use crate::model::tables::estimator::{Estimator, USUAL_READINGS};
use crate::model::tables::slices::Slices;
use crate::signal::strict_toml::Document;
use crate::signal::{Diagnostics, Source, to_ns};
use crate::store::Capture;

fn plan() -> String {
    let kernel = |name| {
        format!(
            "[[kernels]]\nkernel = '{name}'\ncall_s = 0.03\nparameters = {{ blocks = [40, 328] \
             }}\n"
        )
    };
    "counters = ['pm']\ncounter_interval_s = 200e-6\nrepeats = 40\n".to_owned()
        + &["fp32-fma", "dram-read", "tensor-fp16", "mix-int-dram"].map(kernel).concat()
}

/// The mean errors in percent, in slices of 20 ms and of 200 µs.
fn errors_pct(seed: u64) -> [f64; 2] {
    let (folder, control) = (tempfile::tempdir().unwrap(), Control::default());
    let [bench_file, certificate, out] =
        ["bench.toml", "card.toml", "capture"].map(|it| folder.path().join(it));
    let bench = BUILT_IN_BENCHES.iter().find(|it| it.0 == "virtual-modern").unwrap().1;
    let mut bench: toml::Table = bench.parse().unwrap();
    let simulation = bench["simulation"].as_table_mut().unwrap();
    simulation.insert("seed".into(), (seed as i64).into());
    simulation.insert("probe_errors".into(), false.into());
    let bench = bench.to_string();
    std::fs::write(&bench_file, bench.replace("50000", "1000")).unwrap();
    sensor_calibrate(&SensorCalibrate::new(&bench_file, &certificate), &control).unwrap();

    let bench = Bench::parse(Document::new("bench", &bench), Path::new("")).unwrap();
    let rig =
        run::acquire(Document::new("plan", plan()), &bench, &Run::new("", "", &out), &control);
    let (rig, mut capture) = (rig.unwrap().unwrap(), Capture::open(&out).unwrap());
    let mut diagnostics = Diagnostics::default();
    let certified = Certified::all(&mut capture, &[certificate], &mut diagnostics).unwrap();
    let (streams, certificates) = (&capture.contents().streams, [certified[0].certificate.clone()]);
    let mut estimator =
        Estimator::new(streams, &certificates, USUAL_READINGS, true, &mut diagnostics).unwrap();
    let slices = Slices::over(&capture.events().unwrap(), 0.02).unwrap();
    let (mut sums, mut fine) = (slices.sums(), Vec::new());
    let error_pct =
        |from_ns, to_ns, watts: f64| 100.0 * (watts / rig.true_mean_w(from_ns, to_ns) - 1.0).abs();
    let start_ns = |slice: usize| slices.from_ns + to_ns(slice as f64 * slices.length_s);
    let each = |from_ns, to_ns, watts| {
        sums.add(from_ns, to_ns, watts);
        fine.extend((to_ns < start_ns(slices.count)).then(|| error_pct(from_ns, to_ns, watts)));
    };
    replay(&capture, &mut estimator, each, &control).unwrap();
    let estimated = sums.means().into_iter().enumerate().filter(|it| it.1.is_finite());
    let coarse = Vec::from_iter(
        estimated.map(|(slice, watts)| error_pct(start_ns(slice), start_ns(slice + 1), watts)),
    );
    assert!(coarse.len() > 500, "{} slices", coarse.len());
    [mean(&coarse), mean(&fine)]
}

#[test]
fn a_hundred_readings_teach_the_power_of_later_slices() {
    for seed in 1..=std::env::var("WATTBENCH_BENCHES").map_or(1, |it| it.parse().unwrap()) {
        let [coarse_pct, fine_pct] = errors_pct(seed);
        println!("seed {seed}: {coarse_pct:.2}% in 20 ms, {fine_pct:.2}% in 200 µs");
        assert!(coarse_pct <= 1.5);
    }
}
