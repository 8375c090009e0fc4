//! Events that a host stamped on the power's own clock, some time before and after their work.

use std::fmt::Write;
use std::ops::Range;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde_json::Value;

use crate::support::{Folder, assert_near, list, number, warns};

const DATE_NS: i64 = 1_790_000_000_000_000_000;
const IDLE_W: f64 = 60.0;
const BUSY_W: f64 = 250.0;
const QUIET_S: f64 = 3.0;

#[derive(Clone)]
struct Load {
    calls: usize,
    /// The work, and the pause after each event.
    work_s: Range<f64>,
    /// From an event's start to its work, and from the work to its end.
    rise_s: Range<f64>,
    fall_s: Range<f64>,
    sample_s: f64,
    /// Each sample is the mean over so long before it or, if this is zero, over its own time.
    window_s: f64,
}

const PROGRAM: Load = Load {
    calls: 1,
    work_s: 3.0..5.0,
    rise_s: 0.3..0.8,
    fall_s: 0.1..0.4,
    sample_s: 1e-3,
    window_s: 0.0,
};
const LAUNCHES: Load = Load {
    calls: 40,
    work_s: 0.02..0.06,
    rise_s: 0.0015..0.0025,
    fall_s: 0.0..0.0005,
    sample_s: 2e-4,
    window_s: 0.0,
};

/// A capture and its calls' true energies.
struct Stamped(Folder, Vec<f64>);

impl Load {
    /// The log's clock is `ahead_s` of the host's. `column` makes it a meter's or a sensor's.
    fn imported(&self, seed: u64, ahead_s: f64, column: &str) -> Stamped {
        let (mut rng, folder) = (Pcg64Mcg::seed_from_u64(seed), Folder::new());
        let in_ns = |time_s: f64| DATE_NS + (1e9 * time_s).round() as i64;
        let mut events = "kind,name,start_ns,end_ns\n".to_owned();
        let (mut time_s, mut works_s, mut energies_j) = (QUIET_S, Vec::new(), Vec::new());
        for _ in 0..self.calls {
            let [rise_s, work_s, fall_s, pause_s] =
                [&self.rise_s, &self.work_s, &self.fall_s, &self.work_s]
                    .map(|range| rng.random_range(range.clone()));
            let end_s = time_s + rise_s + work_s + fall_s;
            writeln!(events, "kernel,k,{},{}", in_ns(time_s), in_ns(end_s)).unwrap();
            works_s.push((time_s + rise_s, time_s + rise_s + work_s));
            energies_j.push(IDLE_W * (rise_s + fall_s) + BUSY_W * work_s);
            time_s = end_s + pause_s;
        }
        let mut log = format!("t_ns,{column} [W]\n");
        for row in 0..((time_s + QUIET_S) / self.sample_s) as usize {
            let at_s = row as f64 * self.sample_s;
            let to_s = if self.window_s > 0.0 { at_s } else { at_s + self.sample_s / 2.0 };
            let from_s = to_s - self.window_s.max(self.sample_s);
            let busy_s: f64 =
                works_s.iter().map(|it| (it.1.min(to_s) - it.0.max(from_s)).max(0.0)).sum();
            let watts = IDLE_W + (BUSY_W - IDLE_W) * busy_s / (to_s - from_s);
            let noise_w = rng.random_range(-2.0..2.0);
            writeln!(log, "{},{:.2}", in_ns(at_s + ahead_s), watts + noise_w).unwrap();
        }
        folder.write("events.csv", events);
        folder.write("log.csv", log);
        folder.json("import log.csv --events events.csv --accuracy 0 --out capture");
        Stamped(folder, energies_j)
    }
}

impl Stamped {
    /// The analysis, once the calls' mean and nine in ten are seen to be right.
    #[track_caller]
    fn analyzed(&self, options: &str, tolerance: f64) -> Value {
        let Self(folder, energies_j) = self;
        let analysis = folder.json(&format!("analyze capture {options}"));
        let mean_j = energies_j.iter().sum::<f64>() / energies_j.len() as f64;
        assert_near(&analysis["kernels"][0]["energy_j"], mean_j, tolerance * mean_j);
        let holds = |(call, true_j): &(&Value, &f64)| {
            (number(&call["energy_j"]) - *true_j).abs() <= number(&call["u95_j"])
        };
        let held = list(&analysis["regions"]).iter().zip(energies_j).filter(holds).count();
        assert!(held >= 9 * energies_j.len() / 10, "{held} of {}", energies_j.len());
        analysis
    }
}

#[test]
fn work_that_begins_late_and_ends_early_keeps_its_timestamps() {
    for (seed, load) in (0..).zip([PROGRAM, Load { calls: 5, ..PROGRAM }, LAUNCHES]) {
        let stamped = load.imported(seed, 0.0, "power");
        for options in ["", "--align clock"] {
            let clock = &stamped.analyzed(options, 0.001)["clock"];
            assert!(clock["aligned_on"] == "clock" && clock["points"] == load.calls, "{clock}");
            assert_near(&clock["offset_s"], 0.0, 1e-6);
        }
    }
}

#[test]
fn a_time_zone_is_whole_quarter_hours_and_is_named() {
    for (seed, load) in (3..).zip([PROGRAM, LAUNCHES]) {
        let stamped = load.imported(seed, 20_700.0, "power");
        for options in ["", "--align clock"] {
            let analysis = stamped.analyzed(options, 0.001);
            assert_near(&analysis["clock"]["offset_s"], 20_700.0, 1e-6);
            assert!(warns(&analysis, "+5.75 h"));
        }
    }
}

#[test]
fn timestamps_that_the_trace_contradicts_are_moved_as_far_as_it_shows() {
    let clock = &LAUNCHES.imported(5, 0.05, "power").analyzed("", 0.002)["clock"];
    assert_near(&clock["offset_s"], 0.05, number(&clock["offset_u95_s"]));
    assert!(number(&clock["offset_u95_s"]) < 0.005, "{clock}");
}

#[test]
fn a_sensors_log_keeps_a_programs_timestamps() {
    let stamped = Load { calls: 3, sample_s: 0.1, ..PROGRAM }.imported(6, 3600.0, "power.draw");
    for options in ["", "--align clock"] {
        assert_near(&stamped.analyzed(options, 0.005)["clock"]["offset_s"], 3600.0, 1e-6);
    }
}

#[test]
fn the_mean_of_a_second_is_recognised_and_undone_with_no_certificate() {
    let slow = Load { calls: 3, work_s: 5.0..8.0, sample_s: 0.1, window_s: 1.0, ..PROGRAM };
    let tight = Load { rise_s: 0.0..0.001, fall_s: 0.0..0.001, ..slow.clone() };
    for (seed, load) in (10..).zip([&slow, &tight]) {
        let stamped = load.imported(seed, 0.0, "power.draw");
        for options in ["", "--align clock"] {
            let analysis = stamped.analyzed(options, 0.01);
            assert!(warns(&analysis, "mean of the second"));
            assert!(list(&analysis["corrected"]).is_empty());
        }
        stamped.0.json("export capture --out set");
        stamped.0.json("verify set");
        assert!(stamped.0.read("set/README.md").contains("not calibrated"));
    }
    let quick = Load { window_s: 0.1, ..tight }.imported(12, 0.0, "power.draw");
    assert!(!warns(&quick.analyzed("", 0.01), "mean of the second"));
}

#[test]
fn overlapping_times_do_not_make_another_runs_events_fit() {
    let (own, other) = (LAUNCHES.imported(7, 0.0, "power"), LAUNCHES.imported(8, 0.0, "power"));
    own.0.copy_in(&other.0.path("events.csv"));
    own.0.json("import log.csv --events events.csv --out mixed");
    own.0.refuses("analyze mixed", &["do not match", "--align clock"]);
}

#[test]
fn the_clock_is_refused_where_no_zone_puts_the_events_in_the_recording() {
    let Stamped(folder, _) = PROGRAM.imported(9, 400.0, "power");
    folder.refuses("analyze capture --align clock", &["in any one time zone"]);
}
