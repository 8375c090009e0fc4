//! Holds the CPUs at one frequency while a command runs, and always lets go.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::os;
use super::sensors::sysfs;
use crate::signal::{Error, OnFile, Result};

/// It writes each value back to its file once its input ends, which it does however the agent dies.
const KEEPER: &str =
    "trap '' HUP INT TERM; read line; while [ $# -gt 1 ]; do echo \"$2\" > \"$1\"; shift 2; done";

pub struct HeldFrequency(Child);

/// Each policy's files of its lowest and highest frequency, once this one is known to be possible.
pub fn limits(mhz: u32) -> Result<Vec<[PathBuf; 2]>> {
    let root = sysfs::path("devices/system/cpu/cpufreq");
    let policies = Vec::from_iter(
        sysfs::names_in(&root)
            .into_iter()
            .map(|it| root.join(it))
            .filter(|it| sysfs::number(&it.join("scaling_max_freq")).is_ok()),
    );
    let limits = |policy: &PathBuf| {
        let [low, high] = ["cpuinfo_min_freq", "cpuinfo_max_freq"]
            .map(|it| sysfs::number(&policy.join(it)).unwrap_or(f64::NAN) / 1e3);
        if !(low..=high).contains(&mhz.into()) {
            return Err(Error::target(
                format!("the CPUs run from {low} to {high} MHz, and not at {mhz}"),
                "correct `cpu_mhz`",
            ));
        }
        let files = ["scaling_min_freq", "scaling_max_freq"].map(|it| policy.join(it));
        files.iter().try_for_each(|it| {
            std::fs::OpenOptions::new().write(true).open(it).map(drop).on_file("change", it)
        })?;
        Ok(files)
    };
    if policies.is_empty() {
        return Err(Error::target(
            "the target has no cpufreq policy, so its frequency cannot be set",
            "leave `cpu_mhz` out",
        ));
    }
    policies.iter().map(limits).collect()
}

/// Old kernels refuse a lowest frequency above the highest, so the lowest is set on both sides.
fn in_order([low, high]: &[PathBuf; 2], [low_khz, high_khz]: [String; 2]) -> [(&Path, String); 3] {
    [(low, low_khz.clone()), (high, high_khz), (low, low_khz)]
}

impl HeldFrequency {
    pub fn at(mhz: u32) -> Result<Self> {
        let (all, mut keeper) = (limits(mhz)?, Command::new("sh"));
        keeper
            .args(["-c", KEEPER, "wattbench"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        for (file, khz) in all.iter().flat_map(|files| {
            in_order(files, files.each_ref().map(|it| sysfs::text(it).unwrap_or_default()))
        }) {
            keeper.arg(file).arg(khz);
        }
        let held = Self(os::in_own_group(&mut keeper).spawn().on_file("start", Path::new("sh"))?);
        for files in &all {
            let [first, rest @ ..] =
                in_order(files, [(); 2].map(|()| (1000 * u64::from(mhz)).to_string()));
            let _ = std::fs::write(first.0, first.1);
            rest.into_iter()
                .try_for_each(|(file, khz)| std::fs::write(file, khz).on_file("change", file))?;
        }
        Ok(held)
    }
}

impl Drop for HeldFrequency {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.0.wait();
    }
}
