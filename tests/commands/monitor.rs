//! `monitor` on a mock sysfs and `ipmitool`, with no NVIDIA library.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Folder, assert_near, list, named, number, signal, wait_until, warns};

const MONITOR: &str = "monitor --pad 0.4 --out capture --force";

/// Small, so that a package wraps several times in a test.
const RANGE_UJ: f64 = 25e6;

/// A zone, its name, and its watts at rest and while the file `busy` exists.
const ZONES: [(&str, &str, f64, f64); 6] = [
    ("intel-rapl:0", "package-0", 20.0, 60.0),
    ("intel-rapl:0:0", "core", 5.0, 40.0),
    ("intel-rapl:0:1", "dram", 4.0, 8.0),
    ("intel-rapl:1", "package-1", 20.0, 20.0),
    ("intel-rapl:2", "psys", 70.0, 120.0),
    ("intel-rapl-mmio:0", "package-0", 20.0, 60.0),
];

/// A machine with no sensor.
pub fn bare() -> Folder {
    let mut folder = Folder::new();
    folder.set("WATTBENCH_SYSFS", folder.path("sys"));
    folder.set("WATTBENCH_NVML", folder.path("absent.so"));
    folder.script("ipmitool", "echo 'Could not open device at /dev/ipmi0' >&2; exit 1");
    folder
}

/// Replaces a file of sysfs at once, as a reader of the real one would see it.
pub fn set(folder: &Folder, file: &str, value: impl std::fmt::Display) {
    let path = folder.path(&format!("sys/class/{file}"));
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    folder.write("next", format!("{value}\n"));
    std::fs::rename(folder.path("next"), path).unwrap();
}

/// Runs a command while the counters of [`ZONES`] advance.
fn with_rapl(folder: &Folder, line: &str) -> Value {
    beside_zones(folder, &ZONES, || folder.try_json(line).unwrap())
}

pub fn beside_zones<T>(
    folder: &Folder,
    zones: &[(&str, &str, f64, f64)],
    work: impl FnOnce() -> T,
) -> T {
    for &(zone, name, ..) in zones {
        for (file, value) in
            [("name", name), ("energy_uj", "0"), ("max_energy_range_uj", "25000000")]
        {
            set(folder, &format!("powercap/{zone}/{file}"), value);
        }
    }
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut used_uj, mut last) = (vec![0.0; zones.len()], Instant::now());
            while !is_over.load(Ordering::Relaxed) {
                let step_us =
                    1e6 * std::mem::replace(&mut last, Instant::now()).elapsed().as_secs_f64();
                for ((zone, _, idle_w, busy_w), used_uj) in zones.iter().zip(&mut used_uj) {
                    *used_uj +=
                        step_us * if folder.path("busy").exists() { busy_w } else { idle_w };
                    set(
                        folder,
                        &format!("powercap/{zone}/energy_uj"),
                        (*used_uj % RANGE_UJ) as u64,
                    );
                }
                std::thread::sleep(Duration::from_millis(4));
            }
        });
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_over.store(true, Ordering::Relaxed);
        result.unwrap()
    })
}

#[test]
fn rapl_wraps_and_no_domain_counts_twice() {
    let mut folder = bare();
    folder.script("work", "touch busy; sleep 1.5; rm busy");
    folder.set("SLURM_JOB_ID", "3");
    let summary = with_rapl(&folder, &format!("{MONITOR} --sensors rapl -- work"));
    let (package, total) =
        (named(&summary["channels"], "rapl:package-0"), named(&summary["totals"], "cpus"));
    assert_eq!(list(&summary["channels"]).len(), 5);
    assert_near(&package["power_w"], 60.0, 6.0);
    assert_near(&package["baseline_w"], 20.0, 4.0);
    assert!(number(&package["u95_j"]) > 0.14 * number(&package["energy_j"]));
    assert_eq!(
        total["channels"],
        json!(["rapl:package-0", "rapl:package-0.dram", "rapl:package-1"])
    );
    assert_near(&total["power_w"], 88.0, 9.0);
    assert!(total["shared"] == true && warns(&summary, "shared with other jobs"));
    assert!(number(&summary["own_cpu_share"]) > 0.0);
    assert!(number(&named(&summary["counters"], "host:memory.used")["value"]) > 1e6);
}

#[test]
fn a_stuck_or_unreadable_sensor_is_missing_and_never_zero() {
    let folder = bare();
    for (file, value) in [
        ("powercap/intel-rapl:0/name", "package-0"),
        ("powercap/intel-rapl:0/energy_uj", "777"),
        ("hwmon/hwmon0/device/name", "power_meter"),
        ("hwmon/hwmon0/device/power1_average", "150000000"),
        ("hwmon/hwmon0/device/power2_input", "junk"),
        ("hwmon/hwmon0/device/power3_input", "0"),
        ("hwmon/hwmon1/name", "drivetemp"),
        ("hwmon/hwmon1/temp1_input", "30000"),
    ] {
        set(&folder, file, value);
    }
    let summary = folder.json(&format!("{MONITOR} -- sleep 0.5"));
    for (name, why) in [
        ("rapl:package-0", "the counter is stuck"),
        ("hwmon0.power_meter:power2", "it holds no number"),
        ("hwmon0.power_meter:power3", "it reads zero"),
    ] {
        let channel = named(&summary["channels"], name);
        assert!(channel["energy_j"].is_null() && channel["missing"] == why, "{channel}");
        assert!(warns(&summary, &format!("{name} has no energy")));
    }
    assert!(named(&summary["totals"], "cpus")["energy_j"].is_null());
    assert_near(&named(&summary["channels"], "hwmon0.power_meter:power1")["power_w"], 150.0, 1e-6);
    assert!(warns(&summary, "power1 never changed") && !summary.to_string().contains("drivetemp"));
}

#[test]
fn placeholders_are_missing_and_never_power() {
    let folder = bare();
    set(&folder, "hwmon/hwmon0/name", "psu");
    for (number, microwatts) in ["-1000000", "4294967295", "65535000000"].iter().enumerate() {
        set(&folder, &format!("hwmon/hwmon0/power{number}_input"), microwatts);
    }
    let summary = folder.json(&format!("{MONITOR} -- sleep 0.2"));
    assert_eq!(list(&summary["channels"]).len(), 3);
    for channel in list(&summary["channels"]) {
        assert!(channel["missing"] == "it gives a placeholder, and no power", "{channel}");
    }
    let diagnosis = folder.json("doctor");
    let hwmon = list(&diagnosis["findings"]).iter().filter(|it| it["check"] == "hwmon");
    assert_eq!(Vec::from_iter(hwmon.map(|it| &it["status"])), ["warning"]);
}

#[test]
fn dies_that_mirror_one_counter_count_once_and_others_count_each() {
    let zones = [
        ("intel-rapl:0", "package-0-die-0", 10.0, 0.0),
        ("intel-rapl:1", "package-0-die-1", 10.0, 0.0),
        ("intel-rapl:2", "package-1-die-0", 10.0, 0.0),
        ("intel-rapl:3", "package-1-die-1", 5.0, 0.0),
    ];
    let folder = bare();
    let summary = beside_zones(&folder, &zones, || folder.json(&format!("{MONITOR} -- sleep 1")));
    assert_near(&named(&summary["totals"], "cpus")["power_w"], 25.0, 2.5);
    let mirror = named(&summary["channels"], "rapl:package-0-die-1");
    assert_eq!(mirror["not_summed"], "it mirrors rapl:package-0-die-0");
}

#[test]
fn a_slow_bmc_delays_no_other_sensor_and_a_deactivated_one_is_missing() {
    let folder = bare();
    let bmc = |state: &str| {
        let reading =
            format!("Instantaneous power reading: 332 Watts\n Power reading state is: {state}");
        folder.script("ipmitool", &format!("[ $1 = dcmi ] || exit 1; sleep 0.6; echo '{reading}'"));
    };
    bmc("activated");
    let summary = with_rapl(&folder, &format!("{MONITOR} -- sleep 1"));
    let [ipmi, rapl] =
        ["ipmi:dcmi.power", "rapl:package-0"].map(|name| named(&summary["channels"], name));
    assert_near(&ipmi["energy_j"], 332.0 * number(&summary["duration_s"]), 1e-3);
    assert!(ipmi["baseline_w"] == 332.0 && ipmi["resolved"] == false && ipmi["u95_j"].is_null());
    assert!(number(&rapl["poll_hz"]) > 10.0 * number(&ipmi["poll_hz"]));
    bmc("deactivated");
    let summary = folder.json("monitor --pad 0 --sensors ipmi --out other -- true");
    assert!(summary["channels"][0]["energy_j"].is_null() && warns(&summary, "deactivated"));
}

#[test]
fn mistakes_are_refused_before_the_command_runs() {
    let folder = bare();
    for (options, words) in [
        ("--sensors nvml", &["`nvml` is absent", "WATTBENCH_NVML"][..]),
        ("--sensors rapl", &["`rapl` is absent", "modprobe"]),
        ("--sensors ipmi", &["`ipmi` is absent", "Could not open device"]),
        ("--counters perf:cycels", &["did you mean `cycles`"]),
        ("--counters gpmm", &["did you mean `gpm`"]),
        ("--pad=-1", &["the pad cannot be -1"]),
        ("--bmc admin:secret@bmc", &["IPMI_PASSWORD"]),
    ] {
        let refusal =
            folder.try_json(&format!("monitor {options} --out capture -- touch ran")).unwrap_err();
        assert!(
            words.iter().all(|word| refusal.contains(word)) && !refusal.contains("secret"),
            "{refusal}"
        );
    }
    folder.refuses("monitor --out capture -- absent", &["`absent` is not a program"]);
    assert!(!folder.path("ran").exists() && !folder.path("capture").exists());
}

#[test]
fn the_command_keeps_its_input_output_and_status() {
    let folder = bare();
    folder.script("work", "cat; echo \"$@\"; exit 7");
    let mut running = folder.spawn("monitor --pad 0 --out capture -- work --json token");
    running.0.stdin.take().unwrap().write_all(b"typed ").unwrap();
    let mut printed = String::new();
    running.0.stdout.take().unwrap().read_to_string(&mut printed).unwrap();
    assert_eq!(
        (printed.as_str(), running.0.wait().unwrap().code()),
        ("typed --json token\n", Some(7))
    );
    assert!(!folder.read("capture/manifest.json").contains("token"));

    let output = folder.output("monitor --json --pad 0 --out other -- work aside");
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(summary["exit_status"] == 7 && warns(&summary, "no sensor of power"));
    assert!(output.stderr.starts_with(b"aside\n") && output.status.code() == Some(7));
}

#[test]
fn sigterm_reaches_the_command_and_leaves_a_result() {
    let folder = bare();
    folder.script("work", "touch started; exec sleep 600");
    let mut running = folder.spawn("monitor --pad 0 --out capture -- work");
    wait_until(|| folder.path("started").exists());
    signal("TERM", running.0.id());
    assert_eq!(running.0.wait().unwrap().code(), Some(143));
    let summary = folder.json("summarize capture");
    assert!(summary["exit_status"] == 143 && warns(&summary, "stopped by a signal"));
}

#[test]
fn perf_counts_the_commands_children_or_names_the_setting() {
    let folder = bare();
    folder.script("work", "sh -c 'n=0; while [ $n -lt 300000 ]; do n=$((n+1)); done'; true");
    let summary = folder.json("monitor --pad 0 --counters perf:task-clock --out capture -- work");
    if !warns(&summary, "perf_event_paranoid") {
        let cores = 1e-9 * number(&named(&summary["counters"], "perf:task-clock")["value"]);
        assert!((0.05..1.2).contains(&cores), "{summary}");
    }
}

#[test]
fn regions_come_from_python_and_from_a_shell() {
    let folder = bare();
    folder.write("wattbench.py", folder.text("helper python"));
    let python = "import time, wattbench
with wattbench.region('outer  step', synchronize=lambda: time.sleep(0.2)):
    for _ in range(2):
        with wattbench.region('inner'):
            time.sleep(0.1)";
    folder.write("work.py", python);
    folder.script("work", "python3 work.py; t=$(date +%s%N); printf \"region $t $t shell\\nregion 1 2 seconds\\nregoin\\n\" >> $WATTBENCH_REGIONS");
    let summary = with_rapl(&folder, &format!("{MONITOR} -- work"));
    let [outer, inner] = ["outer step", "inner"].map(|name| named(&summary["regions"], name));
    assert!(
        inner["calls"] == 2 && number(&outer["duration_s"]) >= number(&inner["duration_s"]) + 0.2
    );
    assert_near(&named(&outer["channels"], "rapl:package-1")["power_w"], 20.0, 5.0);
    assert_eq!(named(&summary["regions"], "shell")["channels"][0]["resolved"], false);
    assert!(warns(&summary, "such as `regoin`") && warns(&summary, "outside the command's run"));
    let alone = std::process::Command::new("python3").arg(folder.path("work.py")).status();
    assert!(alone.unwrap().success());
    assert_eq!(
        folder.text("helper c"),
        std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("clients/wattbench.h"))
            .unwrap()
    );
}

/// Of a package that reads a fifth low.
const CERTIFICATE: &str = "format = 1\nmade_utc = '2020-01-01T00:00:00Z'\n[sensor]\nfield = 'package-1'\nhost = 'elsewhere'
[figures]\ngain = 0.8\noffset_w = 0.0
[[errors]]\nsource = 'certified sensor'\neffect = 'gain'\nstandard_uncertainty = 0.005\ndistribution = 'normal'\nchecked = true";

#[test]
fn a_certificate_corrects_a_command_and_the_python_helpers_bursts() {
    let folder = bare();
    folder.write("sensor.toml", CERTIFICATE);
    folder.write("wattbench.py", folder.text("helper python"));
    let repeat = "wattbench.repeat(lambda: time.sleep(0.002), certificate='sensor.toml', precision=0.2, rise_s=0.1, program=sys.argv[1])";
    folder.write(
        "work.py",
        format!(
            "import sys, time, json, wattbench\njson.dump(vars({repeat}), open('cost.json', 'w'))"
        ),
    );
    let summary = with_rapl(
        &folder,
        &format!(
            "{MONITOR} --certificate sensor.toml -- python3 work.py {}",
            crate::support::PROGRAM
        ),
    );
    let package = named(&summary["channels"], "rapl:package-1");
    assert_near(
        &package["energy_j"],
        number(&package["raw_energy_j"]) / 0.8,
        0.03 * number(&package["energy_j"]),
    );
    assert!(warns(&summary, "another host") && warns(&summary, "more than a year"));
    assert_eq!(folder.json("summarize capture")["channels"], summary["channels"]);
    let cost: Value = serde_json::from_str(&folder.read("cost.json")).unwrap();
    assert_near(&cost["power_w"], 25.0, 2.5);
    assert!(cost["channel"] == "rapl:package-1" && number(&cost["duration_s"]) >= 0.002);
}

#[test]
fn a_node_with_no_card_can_be_calibrated_only_if_it_has_the_sensor() {
    let folder = bare();
    folder.refuses(
        "sensor calibrate --bench local --sensor rapl --out sensor.toml",
        &["`rapl` is absent"],
    );
}

#[test]
fn doctor_gives_a_remedy_for_all_that_is_missing() {
    let folder = bare();
    let diagnosis = folder.json("doctor");
    for check in ["nvml", "ipmi", "rapl", "hwmon"] {
        let finding = list(&diagnosis["findings"]).iter().find(|it| it["check"] == check).unwrap();
        assert!(finding["status"] == "warning" && finding["remedy"].is_string(), "{finding}");
    }
    let simulated = folder.json("doctor --bench virtual");
    assert!(simulated["ok"] == true && simulated["simulated"] == true);
    assert!(simulated.to_string().contains("`daq` answers"));
}

#[test]
fn a_growing_recording_gives_each_region_as_it_ends_with_the_joules_of_the_analysis() {
    let folder = bare();
    // The command cannot end until the follower has printed its first region.
    folder.script(
        "job",
        "phase() { s=$(date +%s%N); sleep 0.5; echo \"region $s $(date +%s%N) $1\" >> \"$WATTBENCH_REGIONS\"; }
         phase first; touch begun; until [ -e seen ]; do sleep 0.05; done; phase second",
    );
    let lines = beside_zones(&folder, &ZONES, || {
        let _monitor = folder.spawn("monitor --pad 0.4 --out capture -- job");
        wait_until(|| folder.path("begun").exists());
        let mut follower = folder.command("summarize capture --follow");
        let mut follower = follower.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(follower.stderr.take().unwrap()).lines().map(Result::unwrap);
        let regions =
            lines.filter(|line| line.contains(" ran for ")).inspect(|_| folder.write("seen", ""));
        let regions = Vec::from_iter(regions);
        assert!(follower.wait().unwrap().success());
        regions
    });
    let analysis = folder.json("analyze capture");
    let regions = list(&analysis["named"]["regions"]);
    assert_eq!(lines.len(), 2, "{lines:?}");
    for (line, region) in lines.iter().zip(regions) {
        let joules = line.split_once("took ").unwrap().1.split(' ').next().unwrap();
        assert!(line.starts_with(region["name"].as_str().unwrap()), "{line}");
        assert_near(&region["energy_j"], joules.parse().unwrap(), 0.051);
    }
}
