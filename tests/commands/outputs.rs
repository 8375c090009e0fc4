//! What outputs replace, and what they never do.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::monitor::bare;
use crate::support::synthetic::Campaign;
use crate::support::{Folder, PROGRAM, list, signal, wait_until, warns};

fn table(rows: usize) -> String {
    let rows: String = (0..rows).map(|row| format!("{row},{}\n", 50 + row % 7)).collect();
    format!("time [ms],power [W]\n{rows}")
}

fn with_capture() -> Folder {
    let folder = bare();
    folder.write("meter.csv", table(100));
    folder.json("import meter.csv --out capture");
    folder
}

fn put(folder: &Folder, name: &str, text: &str) {
    fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
    folder.write(name, text);
}

fn hidden(folder: &Folder, within: &str) -> Vec<String> {
    let names = fs::read_dir(folder.path(within)).unwrap().map(|it| it.unwrap().file_name());
    names.map(|name| name.into_string().unwrap()).filter(|name| name.starts_with('.')).collect()
}

fn samples(folder: &Folder, capture: &str) -> serde_json::Value {
    folder.json(&format!("info {capture}"))["streams"][0]["samples"].take()
}

#[test]
fn force_keeps_every_file_that_wattbench_did_not_write() {
    let folder = with_capture();
    folder.json("export capture --csv --out set");
    let own =
        ["set/.git/HEAD", "set/LICENSE", "set/tables/mine.txt", "capture/streams/000/mine.txt"];
    own.iter().for_each(|name| put(&folder, name, "mine"));
    folder.write("capture/scope.csv", table(7));
    folder.json("import capture/scope.csv --out capture --force");
    folder.json("export capture --out set --force");
    assert!(own.iter().all(|name| folder.read(name) == "mine") && samples(&folder, "set") == 7);
    assert!(
        folder.path("capture/scope.csv").exists() && !folder.path("set/tables/totals.csv").exists()
    );
    folder.json("verify set");

    folder.write("set/README.md", folder.read("set/README.md") + "My own words.");
    folder.refuses("export capture --out set --force", &["README.md has changed"]);
    assert!(folder.read("set/README.md").ends_with("My own words."));

    put(&folder, "app/manifest.json", r#"{"name": "a web app"}"#);
    put(&folder, "app/streams/000/000.index", "mine");
    put(&folder, "theirs/datapackage.json", r#"{"resources": []}"#);
    put(&folder, "theirs/captures/a.csv", "mine");
    folder.refuses("import meter.csv --out app --force", &["not a capture"]);
    folder.refuses("export capture --out theirs --force", &["not a dataset"]);
}

#[test]
fn a_dataset_does_not_grow_over_a_file_of_the_users() {
    let folder = with_capture();
    folder.json("export capture --out set");
    put(&folder, "set/tables/totals.csv", "mine");
    folder.refuses("export capture --csv --out set --force", &["totals.csv is in the way"]);
    assert!(folder.read("set/tables/totals.csv") == "mine" && samples(&folder, "set") == 100);
}

#[test]
fn a_recording_replaces_a_capture_only_once_it_is_complete() {
    let folder = with_capture();
    folder.write("windows.sh", "#!/bin/sh\r\ntrue\r\n");
    fs::set_permissions(folder.path("windows.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    for out in ["capture", "fresh"] {
        let line = format!("monitor --pad 0 --out {out} --force -- ./windows.sh");
        folder.refuses(&line, &["cannot start"]);
    }
    assert!(!folder.path("fresh").exists() && !folder.path("capture/unfinished").exists());

    let recording = folder.spawn("record --bench virtual-powersensor3 --out capture --force");
    wait_until(|| folder.try_json("info capture/unfinished").is_ok());
    folder.refuses("import meter.csv --out capture --force", &["another program"]);
    drop(recording);
    assert!(
        samples(&folder, "capture") == 100 && warns(&folder.json("info capture"), "`unfinished`")
    );

    folder.json("monitor --pad 0 --out capture --force -- true");
    assert_eq!(folder.json("summarize capture")["command"], "true");
    assert!(!folder.path("capture/unfinished").exists());
}

#[test]
fn an_interrupted_run_that_was_to_replace_a_capture_is_resumed_and_then_does() {
    let folder = with_capture();
    folder.json("init");
    let sound = folder.read("bench.toml");
    folder.write(
        "faulty.toml",
        format!("{sound}\n[[simulation.faults]]\nkind = 'lose-gpu'\nat_s = 0.7"),
    );
    folder.write("plan.toml", "repeats = 200\nrest_s = 0\nidle_s = 0.1\nwarm_up.enabled = false\nkernels = [{ kernel = 'add', call_s = 0.002 }]");
    let run = "run plan.toml --out capture --bench";
    folder.refuses(&format!("{run} faulty.toml --force"), &["capture/unfinished"]);
    assert_eq!(samples(&folder, "capture"), 100);
    let analysis = folder.json(&format!("{run} bench.toml --resume"));
    assert!(warns(&analysis, "resumed") && !folder.path("capture/unfinished").exists());
    assert_eq!(folder.json("verify capture")["complete"], true);
}

#[test]
fn no_output_replaces_an_input_or_a_captures_own_file() {
    let folder = Campaign { kernels: 1, ..Campaign::clean(1) }.tables().import();
    folder.json("init");
    folder.json("export capture --circuit circuit.toml --out set");
    for file in ["model.toml", "model-table.csv"] {
        folder.copy_in(&crate::support::fixture(&format!("format-1/{file}")));
    }
    symlink("circuit.toml", folder.path("link")).unwrap();
    symlink("capture/streams", folder.path("inside")).unwrap();
    let analyze = "analyze capture --circuit circuit.toml --force --csv";
    let (input, own) = ("which the command reads", "lies among the files");
    for (line, words) in [
        (format!("{analyze} ./circuit.toml"), input),
        (format!("{analyze} link"), input),
        ("run plan.toml --bench bench.toml --out new --force --calls-csv plan.toml".into(), input),
        ("report capture --circuit circuit.toml --force --out circuit.toml".into(), input),
        ("model fit model-table.csv --family mlr --force --out model-table.csv".into(), input),
        ("model predict model.toml model-table.csv --force --csv model.toml".into(), input),
        ("export set --out set --force".into(), input),
        ("export set/captures/capture --out set --force".into(), input),
        (format!("{analyze} capture/manifest.json"), own),
        (format!("{analyze} inside/new.csv"), own),
        (format!("{analyze} absent/../set/README.md"), own),
        ("circuit fit capture --out capture/applied/circuit.toml".into(), own),
        ("import daq.csv --out set/captures/capture --force".into(), own),
        ("export capture --format perfetto --force --out capture/lock".into(), own),
    ] {
        folder.refuses(&line, &[words]);
    }
    folder.json(&format!("{analyze} capture/kernels.csv"));
    folder.json("verify set");
    assert!(folder.read("plan.toml").contains("[[kernels]]"));
}

#[test]
fn pipes_devices_and_links_are_written_through() {
    let folder = Campaign { kernels: 1, ..Campaign::clean(1) }.tables().import();
    let analyze = "analyze capture --circuit circuit.toml --csv";
    assert!(folder.text(&format!("{analyze} /dev/stdout")).starts_with("name,"));
    let trace = "export capture --circuit circuit.toml --format perfetto --out";
    assert!(folder.text(&format!("{trace} /dev/stdout")).contains("traceEvents"));

    assert!(Command::new("mkfifo").arg(folder.path("pipe")).status().unwrap().success());
    let _writer = folder.spawn(&format!("{analyze} pipe --force"));
    assert!(folder.read("pipe").starts_with("name,") && !folder.path("pipe").is_file());

    folder.write("private.csv", "");
    fs::set_permissions(folder.path("private.csv"), fs::Permissions::from_mode(0o600)).unwrap();
    symlink("private.csv", folder.path("soft")).unwrap();
    folder.json(&format!("{analyze} soft --force"));
    assert!(folder.path("soft").is_symlink() && folder.read("private.csv").starts_with("name,"));
    assert_eq!(folder.path("private.csv").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    folder.write("private.csv", "");
    fs::hard_link(folder.path("private.csv"), folder.path("hard")).unwrap();
    folder.json(&format!("{analyze} hard --force"));
    assert!(folder.read("private.csv").starts_with("name,"));

    symlink("elsewhere", folder.path("latest")).unwrap();
    for rows in [3, 5] {
        folder.write("meter.csv", table(rows));
        folder.json("import meter.csv --out latest/ --force");
        assert!(folder.path("latest").is_symlink() && samples(&folder, "elsewhere") == rows);
    }
}

#[test]
fn changes_made_at_once_are_all_kept_or_refused() {
    let folder = with_capture();
    folder.write("events.csv", "kind,name,start_ns,end_ns\nkernel,k,0,10\n");
    let accepted = |line: &dyn Fn(usize) -> String| {
        let all = Vec::from_iter((0..12).map(|number| folder.spawn(&line(number))));
        all.into_iter().filter_map(|mut it| it.0.wait().unwrap().success().then_some(())).count()
    };
    assert_eq!(accepted(&|number| format!("note add capture n{number} --at 0.01")), 12);
    let notes = folder.json("note list capture");
    assert_eq!(
        BTreeSet::from_iter(list(&notes["notes"]).iter().map(|it| it.to_string())).len(),
        12
    );
    assert_eq!(accepted(&|_| "add-events capture events.csv".into()), 1);
    assert_eq!(folder.json("info capture")["events"]["kernel"], 1);
    assert_eq!(accepted(&|_| "import meter.csv --out second".into()), 1);
    assert!(accepted(&|_| "import meter.csv --out second --force".into()) >= 1);
    assert_eq!(samples(&folder, "second"), 100);
    assert!(["", "capture", "second"].iter().all(|within| hidden(&folder, within).is_empty()));
}

#[test]
fn a_killed_import_leaves_nothing_hidden_for_good() {
    let folder = with_capture();
    assert!(Command::new("mkfifo").arg(folder.path("never.csv")).status().unwrap().success());
    for (out, within) in [("new", ""), ("capture", "capture")] {
        let mut import = folder.spawn(&format!("import never.csv --out {out} --force"));
        let has_begun = |name: &String| folder.path(within).join(name).join("capture").exists();
        wait_until(|| hidden(&folder, within).iter().any(has_begun));
        signal("KILL", import.0.id());
        import.0.wait().unwrap();
        assert_eq!(samples(&folder, "capture"), 100);
        folder.json(&format!("import meter.csv --out {out} --force"));
        assert_eq!(hidden(&folder, within), [""; 0]);
    }
}

#[test]
fn a_limit_on_a_files_size_is_an_ordinary_error() {
    let folder = with_capture();
    folder.write("long.csv", table(100_000));
    for line in
        ["import long.csv --out capture --force", "record --bench virtual --seconds 9 --out new"]
    {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("ulimit -f 200; $0 {line}"), PROGRAM]);
        let output = shell.current_dir(folder.path("")).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains("ulimit -f"));
    }
    assert!(samples(&folder, "capture") == 100 && hidden(&folder, "capture").is_empty());
}
