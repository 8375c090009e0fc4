//! How busy the target's CPUs and memory are, and its cores' frequency and voltage.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use serde_json::{Map, Value as Json};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, System};

use super::poller::{FIRST_ROW, Polled, Value};
use super::{Family, Found, Purpose, SensorChoice, channel, node_stream, sysfs};
use crate::signal::DeviceKind::{Cpu, Dram};
use crate::signal::Quantity::{CoreClock, CoreVoltage, MemoryUsed, Utilization};
use crate::signal::{Error, Reading, Result, SensorKind};

pub(super) const FAMILY: Family = Family { open };

/// The system counts CPU time in ticks of 10 ms, and `sysinfo` wants 200 ms between readings.
const PERIOD_S: f64 = 0.25;

/// Intel's IA32_PERF_STATUS, whose bits 32 to 47 are the core voltage in steps of 1/8192 V.
const VOLTAGE_REGISTER: u64 = 0x198;

fn core_volts(registers: &mut File) -> Value {
    let mut bytes = [0; 8];
    let read = registers
        .seek(SeekFrom::Start(VOLTAGE_REGISTER))
        .and_then(|_| registers.read_exact(&mut bytes));
    let steps = u16::from_le_bytes([bytes[4], bytes[5]]);
    if read.is_ok() && steps > 0 { Ok(f64::from(steps) / 8192.0) } else { Err("no reading".into()) }
}

fn mean_hz(files: &[PathBuf]) -> Value {
    let kilohertz: Vec<f64> = files.iter().filter_map(|file| sysfs::number(file).ok()).collect();
    if kilohertz.is_empty() {
        return Err("no reading".into());
    }
    Ok(1e3 * kilohertz.iter().sum::<f64>() / kilohertz.len() as f64)
}

fn open(_: &SensorChoice, _: Purpose<'_>) -> Result<Found> {
    let unreadable = |error| {
        Error::target(
            format!("the system's figures cannot be read: {error}"),
            "check that /proc is mounted",
        )
    };
    let mut system = System::new().map_err(unreadable)?;
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    let policies = sysfs::path("devices/system/cpu/cpufreq");
    let files = sysfs::names_in(&policies)
        .into_iter()
        .map(|policy| policies.join(policy).join("scaling_cur_freq"));
    let frequencies: Vec<PathBuf> = files.filter(|file| file.exists()).collect();
    let is_intel = system.cpus().first().is_some_and(|cpu| cpu.vendor_id() == "GenuineIntel");
    let mut registers = is_intel.then(|| File::open("/dev/cpu/0/msr").ok()).flatten();
    registers.take_if(|registers| core_volts(registers).is_err());

    let mut channels = vec![
        channel("cpu.utilization", Utilization.of(Cpu), Some("%"), Reading::Mean),
        channel("memory.used", MemoryUsed.of(Dram), Some("B"), Reading::Point),
    ];
    channels.extend(
        (!frequencies.is_empty())
            .then(|| channel("cpu.frequency", CoreClock.of(Cpu), Some("Hz"), Reading::Point)),
    );
    channels.extend(
        registers
            .is_some()
            .then(|| channel("cpu.core_voltage", CoreVoltage.of(Cpu), Some("V"), Reading::Point)),
    );
    let mut is_first = true;
    let read = move |_: &_| {
        system.refresh_cpu_usage();
        system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
        let busy = if std::mem::take(&mut is_first) {
            FIRST_ROW
        } else {
            Ok(system.global_cpu_usage().into())
        };
        let mut values = vec![busy, Ok(system.used_memory() as f64)];
        values.extend((!frequencies.is_empty()).then(|| mean_hz(&frequencies)));
        values.extend(registers.as_mut().map(core_volts));
        values
    };
    Ok(vec![Polled::new(
        node_stream(SensorKind::Host, "host", "the system", channels),
        PERIOD_S,
        read,
    )]
    .into())
}

pub fn facts() -> Map<String, Json> {
    let cpu = System::new().ok().and_then(|mut system| {
        system.refresh_cpu_list(CpuRefreshKind::nothing());
        Some(system.cpus().first()?.brand().to_owned())
    });
    let facts = [
        ("host", System::host_name().ok()),
        ("system", System::long_os_version().ok()),
        ("kernel", System::kernel_version().ok()),
        ("cpu", cpu),
        ("slurm_job", std::env::var("SLURM_JOB_ID").ok()),
    ];
    facts.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.into()))).collect()
}
