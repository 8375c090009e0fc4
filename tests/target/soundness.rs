//! Cards whose sensors mislead, and cards that others use.

use serde_json::{Value, json};

use crate::rig::{UUID, card, plan};
use crate::run::{AT_ONCE, RUN};
use crate::support::{Folder, PROGRAM, assert_near, list, named, number, wait_until, warns};

const MONITOR: &str = "monitor --pad 0.4 --out capture --force";

/// Its second card does the work.
fn two_cards(quirks: &str) -> Folder {
    let mut folder = card(quirks);
    folder.set("CUDA_VISIBLE_DEVICES", "0,1");
    folder
}

fn gpus(summary: &Value) -> &Value {
    named(&summary["totals"], "gpus")
}

pub fn a_counter_that_polling_drains_is_never_totalled() {
    for (quirks, why) in [("drains", "polling drains this card's"), ("half-counter", "disagrees")] {
        let summary = two_cards(quirks).json(&format!("{MONITOR} -- program"));
        let counter = named(&summary["channels"], "nvml1.energy:energy");
        assert!(counter["missing"].as_str().unwrap().contains(why), "{counter}");
        assert_eq!(gpus(&summary)["channels"][1], "nvml1:power.draw.instant");
        assert_near(&gpus(&summary)["above_baseline_j"], 200.0, 14.0);
        let region = &named(&summary["regions"], "first phase")["channels"];
        assert_near(&named(region, "nvml1:power.draw.instant")["energy_j"], 150.0, 14.0);
        assert_eq!(gpus(&summary)["channels"][0] == "nvml0.energy:energy", quirks == "drains");
        assert_eq!(warns(&summary, "drains the energy counter of GPU 1"), quirks == "drains");
    }
}

pub fn cards_that_are_not_the_jobs_are_left_alone() {
    let polled = |folder: &Folder| [0, 1].map(|it| folder.path(&format!("polled-{it}")).exists());
    let folder = card("");
    assert!(crate::support::notes(
        &folder.json(&format!("{MONITOR} -- true")),
        "GPU 0 is not measured"
    ));
    folder.json(&format!("{MONITOR} --trace -- true"));
    plan(&folder, AT_ONCE, "command = ['true']");
    folder.json(RUN);
    assert_eq!(polled(&folder), [false, true]);

    let folder = two_cards("");
    let summary = folder.json(&format!("{MONITOR} -- env CUDA_VISIBLE_DEVICES=1 true"));
    assert!(polled(&folder) == [false, true] && list(&gpus(&summary)["channels"]).len() == 1);
}

pub fn polling_follows_the_sensors_updates_or_the_interval() {
    let folder = card("");
    let poll_hz = |options: &str| {
        let summary = folder.json(&format!("{MONITOR} {options} -- sleep 0.5"));
        number(&named(&summary["channels"], "nvml1:power.draw.instant")["poll_hz"])
    };
    // Only the upper bounds hold however busy the machine is.
    assert!(poll_hz("--interval 0.1") <= 10.5 && poll_hz("") <= 505.0);
    assert!(poll_hz("--interval 0.002") > poll_hz("--interval 0.02"));
    folder.refuses(&format!("{MONITOR} --interval 60 -- true"), &["the interval cannot be 60"]);
}

pub fn power_far_above_the_limit_is_missing() {
    let summary = card("reads-593-w").json(&format!("{MONITOR} -- sleep 1"));
    for channel in list(&summary["channels"]).iter().chain([gpus(&summary)]) {
        let why = channel["missing"].as_str().unwrap_or_default();
        assert!(channel["energy_j"].is_null() && why.contains("power limit"), "{channel}");
    }
}

pub fn a_card_that_cannot_be_read_is_in_the_result_and_is_refused_by_run() {
    for (quirks, why) in [
        ("mismatch", "differ in version"),
        ("first-is-lost", "the GPU is lost"),
        ("no-power", "not supported"),
    ] {
        let summary = two_cards(quirks).json(&format!("{MONITOR} -- sleep 0.2"));
        let total = gpus(&summary);
        assert!(total["energy_j"].is_null() && total["missing"].as_str().unwrap().contains(why));
        assert!(warns(&summary, why), "{summary}");
    }
    assert!(
        gpus(&card("first-is-lost").json(&format!("{MONITOR} -- sleep 0.2")))["missing"].is_null()
    );

    let folder = card("no-power");
    plan(&folder, AT_ONCE, "kernel = 'add'");
    folder.refuses(RUN, &["nvml1:power.draw", "cannot be read: not supported"]);
    assert!(!folder.path("capture").exists());
    let diagnosis = folder.json("doctor");
    let nvml = list(&diagnosis["findings"]).iter().filter(|finding| finding["check"] == "nvml");
    assert_eq!(Vec::from_iter(nvml.map(|finding| &finding["status"])), ["warning"]);
}

pub fn other_processes_on_a_card_are_in_the_result() {
    let folder = two_cards("");
    let work = |other: &str| {
        folder.script("work", &format!("echo $$ > computes-1; {other}; sleep 2.5; rm [cd]*-[01]"));
        folder.json(&format!("{MONITOR} -- work"))
    };
    let alone = work("true");
    assert!(gpus(&alone)["shared"] == false && !warns(&alone, "did not start"));
    assert!(alone["processes"][0]["own"] == true && alone["processes"][0]["device"] == UUID);

    // This test is no child of the command.
    let beside = work(&format!("echo {} > computes-0", std::process::id()));
    assert_eq!(gpus(&beside)["channels"], json!(["nvml1.energy:energy"]));
    assert!(gpus(&beside)["shared"] == false && warns(&beside, "only other processes used"));

    // As an id does from outside a container, this one names no process here.
    let desktop = work("echo 4999999 > draws-1");
    assert!(gpus(&desktop)["shared"] == true && warns(&desktop, "ids 4999999"));

    let folder = card("");
    folder.script("work", "echo $$ > computes-0; sleep 2");
    let strayed = folder.json(&format!("{MONITOR} -- work"));
    assert!(gpus(&strayed)["energy_j"].is_null() && warns(&strayed, "CUDA_VISIBLE_DEVICES hid"));
}

pub fn kernels_and_bursts_are_charged_to_the_card_that_ran_them() {
    // The program's first card is the second of ours, or one that we do not see.
    for (visible, channel) in [("0,1", "nvml1.energy:energy"), ("0", "nvml1:power.draw")] {
        let mut folder = card("");
        folder.set("CUDA_VISIBLE_DEVICES", visible);
        let summary = folder.json(&format!("{MONITOR} --trace -- program"));
        let charged = &named(&summary["kernels"], "spin_long<float>")["channels"];
        assert!(
            list(charged).len() == 1 && list(&gpus(&summary)["channels"]).contains(&json!(channel))
        );
        assert_near(&named(charged, channel)["energy_j"], 150.0, 20.0);
    }

    let folder = two_cards("");
    folder.write("wattbench.py", folder.text("helper python"));
    let repeat = |call: &str, options: &str| {
        let code = format!(
            "import os, time, wattbench\nprint(wattbench.repeat(lambda: {call}, precision=0.5, \
             rise_s=0.2, program='{PROGRAM}', {options}).device)"
        );
        let mut python = std::process::Command::new("python3");
        let output =
            python.args(["-c", &code]).current_dir(folder.path("")).envs(folder.variables());
        let output = output.output().unwrap();
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
    };
    assert_eq!(repeat("os.system('./program')", "").trim(), UUID);
    assert!(repeat("time.sleep(0.01)", "").contains("not clear which card does the work"));
    assert!(repeat("time.sleep(0.01)", "gpu='GPU-0000'").starts_with("GPU-00000000-"));
}

pub fn the_tracer_flushes_before_a_kill_and_keeps_within_a_size_limit() {
    let folder = card("waits-to-be-killed");
    let wait = "until [ $(grep -c ^kernel $WATTBENCH_REGIONS) = 401 ]; do sleep 0.1; done";
    folder.script("work", &format!("program & {wait}; kill -KILL $!; touch killed"));
    let mut running = folder.spawn(&format!("{MONITOR} --trace -- work"));
    wait_until(|| folder.path("killed").exists());
    assert!(running.0.wait().unwrap().success());
    let kernels = &folder.json("summarize capture")["kernels"];
    assert!(named(kernels, "spin_a")["calls"] == 300 && named(kernels, "spin_b")["calls"] == 100);

    let folder = card("");
    folder.script("work", "ulimit -f 8; exec program");
    folder.write("card", vec![0; 16 << 20]);
    let summary = folder.json(&format!("{MONITOR} --trace -- work"));
    assert!(summary["exit_status"] == 0 && warns(&summary, "its log was full"), "{summary}");
}
