//! Faults that need real processes. `src/tests/fault.rs` has the seeded campaign.

use std::io::{BufRead, BufReader};

use crate::support::{Folder, list, number, wait_until, warns};

const PLAN: &str = "idle_s = 0.1\npause_s = 0.03\nrest_s = 0\nkernels = [{ kernel = 'add', parameters = { threads = [8, 64, 256] } }]";

#[test]
fn a_killed_run_resumes_with_only_the_calls_that_it_lacks() {
    let (folder, run) = (Folder::new(), "run plan.toml --bench virtual --out run --resume");
    folder.write("plan.toml", PLAN);
    let running = folder.spawn(&format!("{run} --real-time"));
    let calls = |analysis: serde_json::Value| {
        list(&analysis["regions"]).iter().filter(|it| it["left_out"].is_null()).count()
    };
    wait_until(|| folder.try_json("analyze run").is_ok_and(|it| calls(it) >= 10));
    folder.refuses(run, &["another program"]);
    drop(running);
    let killed = folder.json("analyze run");
    let (made, kept) = (list(&killed["regions"]).len(), calls(killed));
    folder.write("other.toml", PLAN.replace("256", "128"));
    folder.refuses("run other.toml --bench virtual --out run --resume", &["another plan"]);
    let resumed = folder.json(run);
    assert_eq!(list(&resumed["regions"]).len(), made + 60 - kept);
    assert!(
        warns(&resumed, "resumed")
            && list(&resumed["kernels"]).iter().all(|it| it["calls_used"] == 20)
    );
    assert_eq!(folder.json(run), resumed);
    assert_eq!(folder.json("verify run")["complete"], true);
    folder.json("export run --out set");
    folder.json("verify set");
}

#[cfg(unix)]
#[test]
fn a_second_program_is_refused_an_instrument_and_the_first_loses_nothing() {
    let folder = Folder::new();
    let (mut emulator, mut port) = (folder.spawn("emulate hioki-3334"), String::new());
    BufReader::new(emulator.0.stdout.take().unwrap()).read_line(&mut port).unwrap();
    let record = |out: &str| {
        format!("record --instrument hioki-3334:{} --seconds 3 --out {out}", port.trim())
    };
    let mut first = folder.spawn(&record("first"));
    wait_until(|| folder.path("first/streams/000").exists());
    folder.refuses(&record("second"), &["other program"]);
    assert!(first.0.wait().unwrap().success());
    assert!(number(&folder.json("info first")["streams"][0]["samples"]) >= 10.0);
}

#[test]
fn one_bad_capture_does_not_stop_the_rest() {
    let folder = Folder::new();
    folder.write("plan.toml", PLAN.replace("0.03", "250e-6"));
    let alone = folder.json("run plan.toml --bench virtual --out good");
    let output = folder.output("analyze absent good --json");
    let all: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(
        output.status.code() == Some(1) && all["failed"] == 1 && warns(&all, "absent: no result")
    );
    assert_eq!(all["captures"][1]["kernels"], alone["kernels"]);
}

#[cfg(unix)]
#[test]
fn a_strangers_capture_leads_nowhere_outside_its_folder() {
    let folder = Folder::new();
    folder.write("log.csv", "time [s],power [W]\n0,1\n1,1\n");
    folder.write("events.csv", "kind,name,start_ns,end_ns\nkernel,k,0,1\n");
    folder.write("outside", "untouched");
    for part in ["lock", "notes", "streams/000/000.arrows"] {
        folder.json("import log.csv --out capture");
        let link = folder.path("capture").join(part);
        let _ = std::fs::remove_file(&link);
        std::os::unix::fs::symlink(folder.path("outside"), link).unwrap();
        for command in [
            "info capture",
            "add-events capture events.csv",
            "note add capture text --at 0",
            "export capture --out set",
        ] {
            folder.refuses(command, &[part, "is a link"]);
        }
        std::fs::remove_dir_all(folder.path("capture")).unwrap();
    }
    folder.json("import log.csv --out capture");
    folder.json("export capture --out set");
    folder.write(
        "set/datapackage.json",
        folder.read("set/datapackage.json").replace("\"README.md\"", "\"../outside\""),
    );
    folder.refuses("verify set", &["outside the dataset"]);
    assert_eq!(folder.read("outside"), "untouched");
}
