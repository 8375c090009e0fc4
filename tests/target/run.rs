use std::collections::HashSet;
use std::path::Path;

use crate::rig::{card, plan};
use crate::support::{Folder, assert_near, list, named, number, warns};

pub const RUN: &str = "run plan.toml --bench local --out capture --force";

/// For tests of what is launched, with nothing measured.
pub const AT_ONCE: &str = "repeats = 1\npause_s = 0\nslow_marker.enabled = false";

const SAXPY: &str = "kernel = 'saxpy'\nfile = 'saxpy.cu'\nloops = 2\ngrid = 'ceil(n / 100)'\nblock = 100\noperations = '2 * n'\nparameters.n = 250
arguments = [{ type = 'int', value = 'n' }, { type = 'float', value = 1.5 }, { type = 'f32', file = 'x.bin' }, { type = 'f32', count = 'n', fill = 7, restore = true }]\n";

fn with_saxpy(quirks: &str) -> Folder {
    let folder = card(quirks);
    folder.copy_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/saxpy.cu"));
    folder.write("x.bin", [1_f32, 2.0, 3.0].map(f32::to_le_bytes).as_flattened());
    folder
}

pub fn every_suite_kernel_gives_its_reference_result_and_a_wrong_one_is_refused() {
    let folder = card("");
    let kernels = "kernel = 'suite'\nloops = 20\nparameters = { blocks = 3, threads = 64 }";
    for (style, late_s) in [("timer", 2e-6), ("copies", 1.0)] {
        plan(&folder, &format!("{AT_ONCE}\nmarker.style = '{style}'"), kernels);
        folder.refuses(RUN, &["too briefly", "--align clock"]);
        let analysis = folder.json("analyze capture --align clock");
        assert_eq!(list(&analysis["kernels"]).len(), list(&folder.json("suite")["kernels"]).len());
        assert!(list(&analysis["kernels"]).len() >= 20 && analysis["markers"]["expected"] == 55);
        assert!(
            list(&analysis["markers"]["edge_errors_s"]).iter().all(|late| number(late) <= late_s)
        );
        let mix = named(&analysis["kernels"], "mix-fp32-l2-3x64");
        assert!(
            mix["per_operation"]["count"] == 128.0 * 192.0 * 20.0
                && mix["per_byte"]["count"] == 64.0 * 192.0 * 20.0
        );
        assert!(mix["energy_j"].is_null() && mix["left_out"]["too_brief"] == 2);
    }
    assert!(folder.read("log").contains("checked tensor_int8 for sm_80"));
    let turing = card("turing");
    plan(&turing, AT_ONCE, &kernels.replace("'suite'", "'tensor-int8'"));
    // Whether so few markers align is no matter here.
    turing.output(RUN);
    assert!(turing.read("log").contains("checked tensor_int8 for sm_75"));
    let counts = [&folder, &turing].map(|card| {
        let analysis = card.json("analyze capture --align clock");
        named(&analysis["kernels"], "tensor-int8-3x64")["per_operation"]["count"].clone()
    });
    assert_eq!(counts, [1024.0 * 192.0 * 20.0; 2]);
    plan(&folder, AT_ONCE, "kernel = 'dram-read'\nparameters = { blocks = 257, threads = 256 }");
    folder.refuses(RUN, &["within the L2 cache", "at most 16 `blocks`"]);
    let faulty = card("drops-a-loop");
    for kernel in list(&folder.json("suite")["kernels"]).iter().map(|kernel| &kernel["name"]) {
        plan(&faulty, AT_ONCE, &kernels.replace("'suite'", &kernel.to_string()));
        faulty.refuses(RUN, &["wrong result"]);
    }
}

pub fn slow_markers_are_found_in_the_cards_own_trace_and_counters_are_merged() {
    let folder = card("throttled");
    let top = "repeats = 1\nwarm_up.enabled = true\nslow_marker.every_s = 3\ncounters = ['pm:a__b.sum', 'pm:c__d.sum', 'pm:e__f.sum']";
    plan(&folder, top, "kernel = 'fp32-fma'\ncall_s = 0.3");
    let analysis = folder.json(&format!("{RUN} --csv kernels.csv"));
    let (markers, kernel) = (&analysis["markers"], &analysis["kernels"][0]);
    assert!(markers["expected"] == 3 && markers["found"] == 3, "{markers}");
    assert!(analysis["power"][0] == "nvml1:power.draw.instant" && analysis["simulated"] == false);
    assert_near(&kernel["duration_s"], 0.3, 0.035);
    assert_near(&kernel["power_w"], 200.0, 10.0);
    assert_near(
        &kernel["per_operation"]["energy_j"],
        200.0 * 10e-6 / (128.0 * 8.0 * 256.0),
        0.4e-9,
    );
    assert!(
        kernel["calls"] == 6
            && kernel["calls_used"] == 2
            && kernel["left_out"]["profiled"] == 4
            && kernel["calls_throttled"] == 6
            && warns(&analysis, "throttled (power cap)")
    );
    for metric in ["a__b", "e__f"] {
        assert_near(
            &named(&kernel["counters"], &format!("nvml1.pm:{metric}.sum"))["value"],
            150e3,
            15e3,
        );
    }
    assert!(
        folder.read("kernels.csv").contains("nvml1.pm:e__f.sum [1/s]")
            && number(&analysis["clock"]["tie_error_s"]) > 0.0
    );
    assert!(
        analysis["target"]["driver"] == "570.0"
            && analysis["target"]["cards"][1]["power_limit_w"] == 350.0
    );
    assert_eq!(folder.json("info capture")["events"]["setup"], 1);
}

pub fn own_kernels_get_their_buffers_from_either_nvrtc() {
    for (quirks, copies, cache) in [("", "2", "warm"), ("cuda-13", "'cold'", "cold")] {
        let folder = with_saxpy(quirks);
        plan(
            &folder,
            AT_ONCE,
            &format!("{SAXPY}copies = {copies}").replace("loops = 2", "loops = 3"),
        );
        let kernel = folder.json(RUN)["kernels"][0].take();
        assert!(
            kernel["name"] == "saxpy-250"
                && kernel["cache"] == cache
                && kernel["per_launch"]["count"] == 3.0
        );
        let log = folder.read("log");
        let launches: Vec<(&str, &str)> = log
            .lines()
            .filter_map(|line| line.strip_prefix("saxpy 3 100 n=250 a=1.5 x=2 ")?.split_once(' '))
            .collect();
        let buffers: HashSet<&str> = launches.iter().map(|launch| launch.1).collect();
        // A trial and a call of three launches, and a call of six.
        assert_eq!((launches.len(), buffers.len()), (12, if cache == "warm" { 2 } else { 12 }));
        if cache == "warm" {
            assert_eq!(launches.iter().filter(|launch| launch.0 == "y=7").count(), 6, "{log}");
        }
    }
    let folder = with_saxpy("");
    plan(&folder, "repeats = 1", &SAXPY.replace("loops = 2", "loops = 500"));
    let kernel = folder.json(RUN)["kernels"][0].take();
    assert_near(&kernel["per_launch"]["energy_j"], 250.0 * 500e-6, 0.01);
    assert_eq!(kernel["per_operation"]["count"], 250_000.0);
}

pub fn mistakes_in_own_code_are_refused_before_anything_is_recorded() {
    let folder = with_saxpy("");
    folder.write("broken.cu", "__global__ void saxpy() {\n\tint x = undeclared;\n}");
    folder.write("broken.ptx", ".entry saxpy() { nonsense }");
    for (from, to, words) in [
        ("saxpy.cu", "broken.cu", &["broken.cu(2)", "\"undeclared\" is undefined"][..]),
        ("saxpy.cu", "broken.ptx", &["Parsing error"]),
        ("'saxpy'", "'saxpi'", &["saxpi", "function's name"]),
        ("'float'", "'double'", &["argument 2 is f64", "4 bytes"]),
        ("block = 100", "block = 2000", &["the card's limits"]),
        ("count = 'n'", "count = 1e9", &["smaller buffers"]),
        ("x.bin", "y.bin", &["plan.toml:", "y.bin"]),
    ] {
        plan(&folder, AT_ONCE, &SAXPY.replace(from, to));
        folder.refuses(RUN, words);
        assert!(!folder.path("capture").exists());
    }
    let old = card("cuda-11");
    plan(&old, AT_ONCE, "kernel = 'add'");
    old.refuses(RUN, &["CUDA 11.8", "driver 525"]);
}

pub fn a_command_runs_between_markers_with_its_regions_and_kernels() {
    let folder = card("in-use");
    plan(
        &folder,
        "repeats = 1\npause_s = 0.5\nslow_marker.chip_s = 0.16",
        "command = ['program']\ntrace = true",
    );
    let analysis = folder.json(RUN);
    assert!(analysis["markers"]["found"] == 2 && warns(&analysis, "ids 4242"));
    assert_near(&named(&analysis["kernels"], "program")["power_w"], 230.0, 30.0);
    assert_near(&named(&analysis["named"]["kernels"], "first phase")["energy_j"], 150.0, 10.0);
    // A fit's group, or the pool where it fixes none.
    let is_pool = |it: &&serde_json::Value| it["per_launch"]["count"].as_f64() > Some(1.0);
    let pool = list(&analysis["traced"]["kernels"]).iter().find(is_pool).unwrap();
    assert_near(&pool["per_launch"]["energy_j"], 0.25, 0.025);
    assert_eq!(number(&pool["per_launch"]["count"]) * number(&pool["calls"]), 400.0);
}

pub fn a_sweep_keeps_its_regions_apart() {
    let folder = card("");
    folder.write("wattbench.py", folder.text("helper python"));
    folder.write("job.py", "import sys, time, wattbench\nwith wattbench.region('train'): time.sleep(int(sys.argv[1]) / 10)");
    plan(
        &folder,
        AT_ONCE,
        "name = 'job'\ncommand = ['python3', 'job.py', '{n}']\nparameters = { n = [5, 15] }",
    );
    let analysis = folder.json(RUN);
    for tenths in [5, 15] {
        let name = format!("train in job-{tenths}");
        let (mean, first) = (
            named(&analysis["named"]["kernels"], &name),
            named(&analysis["named"]["regions"], &name),
        );
        assert!(mean["parameters"]["n"] == tenths && first["parameters"]["n"] == tenths);
        assert!(first["process"].is_u64());
        assert_near(&mean["duration_s"], f64::from(tenths) / 10.0 + 0.2, 0.21);
    }
}

pub fn doctor_tries_the_card() {
    let diagnosis = card("in-use no-permission").json("doctor");
    let of = |check: &str| {
        list(&diagnosis["findings"]).iter().find(|finding| finding["check"] == check).unwrap()
    };
    assert_eq!(diagnosis["ok"], true, "{diagnosis}");
    for check in ["link", "driver", "kernels", "marker", "nvrtc", "cupti", "nvml", "gpm"] {
        assert_eq!(of(check)["status"], "ok", "{}", of(check));
    }
    for (check, remedy) in
        [("processes", "stop them"), ("pm", "NVreg_Restrict"), ("rapl", "modprobe")]
    {
        assert!(
            of(check)["status"] == "warning"
                && of(check)["remedy"].as_str().unwrap().contains(remedy)
        );
    }
}
