//! The figures that Wattbench must reach on other people's data, which is not in this repository.
//! It is looked for in `../shared/data`, or where `WATTBENCH_SHARED_DATA` says.
#![allow(clippy::unwrap_used)]

/// Lists a module's tests.
macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        pub const TRIALS: &[(&str, fn())] = &[$((stringify!($test), $test)),*];
    };
}

mod clocks;
mod compare;
mod fitted;
mod formats;
mod hard;
mod meters;
mod models;
mod sensors;
#[path = "../support/mod.rs"]
mod support;

use libtest_mimic::{Arguments, Trial};
use serde_json::Value;
use support::{Folder, shared_data as data};

/// A scratch folder with these files of the data.
fn with(files: &[&str]) -> Folder {
    let folder = Folder::new();
    files.iter().for_each(|file| folder.copy_in(&data().join(file)));
    folder
}

fn real(samples: &str, events: &str) -> (Folder, Value) {
    let file = |capture: &str, name: &str| format!("meter-and-sensor/{capture}/{name}.csv");
    let folder =
        with(&[&file(samples, "meter"), &file(samples, "nvidia-smi"), &file(events, "events")]);
    let info = folder.json("import meter.csv nvidia-smi.csv --events events.csv --out capture");
    (folder, info)
}

const RAPL_RUNS: [&str; 10] = [
    "broadwell-both/idle",
    "broadwell-both/memorycopy",
    "broadwell-both/stream_add",
    "broadwell-both/stream_combined",
    "broadwell-socket0/idle",
    "broadwell-socket0/matmul",
    "broadwell-socket0/memorycopy",
    "broadwell-socket0/stream_combined",
    "icelake/stream_copy_32",
    "icelake/stream_triad",
];

/// One run's meter and one run's RAPL log, imported as `capture`. The meter is the truth.
fn rapl(meter: &str, sensor: &str) -> Folder {
    let folder = with(&[&format!("rapl/{meter}/meter.csv"), &format!("rapl/{sensor}/rapl.csv")]);
    folder.json("import meter.csv rapl.csv --accuracy 0 --out capture");
    folder
}

fn main() -> std::process::ExitCode {
    let modules = [
        clocks::TRIALS,
        compare::TRIALS,
        fitted::TRIALS,
        formats::TRIALS,
        hard::TRIALS,
        meters::TRIALS,
        models::TRIALS,
        sensors::TRIALS,
    ];
    let trial = |(name, test): (&str, fn())| {
        let passes = move || {
            test();
            Ok(())
        };
        Trial::test(name, passes).with_ignored_flag(!data().is_dir())
    };
    let trials = modules.concat().into_iter().map(trial).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
