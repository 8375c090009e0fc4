//! Real traces whose clocks already agree, or nearly.

use crate::support::{assert_near, number, warns};
use crate::{RAPL_RUNS, rapl, real};

trials![
    real_rapl_runs_are_aligned_wherever_their_times_begin,
    no_rapl_run_is_aligned_with_another_runs_meter,
    the_clock_of_a_real_meter_is_taken_as_it_is_and_u95_allows_for_its_error
];

const ALIGN: &str = "align capture --channel rapl:dram --reference meter:power";

/// The two loggers began within this of each other.
const STARTS_APART_S: f64 = 0.02;

fn real_rapl_runs_are_aligned_wherever_their_times_begin() {
    for later_s in [0.0, 1234.5] {
        let mut aligned = 0;
        for run in RAPL_RUNS {
            let folder = rapl(run, run);
            let moved = |line: &str| {
                let (time, watts) = line.split_once(',').unwrap();
                let time = time.parse().map_or(time.into(), |it: f64| (it + later_s).to_string());
                format!("{time},{watts}\n")
            };
            folder.write("rapl.csv", String::from_iter(folder.read("rapl.csv").lines().map(moved)));
            folder.json("import meter.csv rapl.csv --out capture --force");
            // At idle the two hardly follow each other, and only its times place the periodic run.
            match folder.try_json(ALIGN) {
                Ok(found) => {
                    let tolerance_s = STARTS_APART_S + number(&found["u95_s"]).min(0.03);
                    assert_near(&found["offset_s"], -later_s, tolerance_s);
                }
                Err(_) if run.ends_with("idle") => continue,
                Err(refusal) if later_s > 0.0 && refusal.contains("ambiguous") => {
                    assert!(run.ends_with("stream_add"), "{run}: {refusal}");
                    continue;
                }
                Err(refusal) => panic!("{run}: {refusal}"),
            }
            aligned += 1;
        }
        println!("{aligned} of {} runs aligned, {later_s} s apart", RAPL_RUNS.len());
    }
}

fn no_rapl_run_is_aligned_with_another_runs_meter() {
    for meter in RAPL_RUNS {
        for sensor in RAPL_RUNS.into_iter().filter(|&sensor| sensor != meter) {
            let found = rapl(meter, sensor).try_json(ALIGN);
            assert!(found.is_err(), "{meter} and {sensor}: {found:?}");
        }
    }
}

/// The meter's clock is 51 ms ahead, which is as long as a kernel.
fn the_clock_of_a_real_meter_is_taken_as_it_is_and_u95_allows_for_its_error() {
    let (folder, _) = real("rtx3090-square", "rtx3090-square");
    let analysis = folder.json("analyze capture --power meter:power --align clock");
    let clock = &analysis["clock"];
    assert!(clock["aligned_on"] == "clock" && number(&clock["offset_s"]).abs() < 1e-6, "{clock}");
    assert!(number(&clock["offset_u95_s"]) > 0.0511 && warns(&analysis, "does not confirm"));
    let kernel = &analysis["kernels"][0];
    assert_near(&kernel["energy_j"], 1760.1 / 80.0, number(&kernel["u95_j"]));
}
