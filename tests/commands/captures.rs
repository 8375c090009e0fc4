use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::synthetic::Campaign;
use crate::support::{Folder, assert_near, warns};

fn with_capture(rows: usize) -> Folder {
    let folder = Folder::new();
    let table: String = (0..rows).map(|row| format!("{row},{}\n", 50 + row % 7)).collect();
    folder.write("meter.csv", format!("time [ms],power [W]\n{table}"));
    folder.write("events.csv", "kind,name,start_ns,end_ns\nkernel,k,0,10\n");
    folder.json("import meter.csv --events events.csv --out capture");
    folder
}

/// Edits the manifest's text, and seals it with a new checksum.
fn edit_manifest(folder: &Folder, edit: impl Fn(&mut serde_json::Value)) {
    let mut manifest = serde_json::from_str::<serde_json::Value>(
        &folder.read("capture/manifest.json"),
    )
    .unwrap()["manifest"]
        .take();
    edit(&mut manifest);
    let crc32 = crc32fast::hash(manifest.to_string().as_bytes());
    folder.write(
        "capture/manifest.json",
        json!({ "wattbench_capture": 1, "crc32": crc32, "manifest": manifest }).to_string(),
    );
}

const FILES: [&str; 5] = [
    "manifest.json",
    "streams/000/000.arrows",
    "streams/000/000.index",
    "streams/001/000.arrows",
    "streams/001/000.index",
];

#[test]
fn a_flipped_bit_or_a_cut_anywhere_is_found_and_named() {
    let folder = with_capture(20_000);
    assert_eq!(folder.json("verify capture")["batches"], 4);
    for file in FILES {
        let path = format!("capture/{file}");
        let intact = fs::read(folder.path(&path)).unwrap();
        for at in (0..12).map(|n| n * (intact.len() - 1) / 11) {
            let mut flipped = intact.clone();
            flipped[at] ^= 0x04;
            for damaged in [&flipped[..], &intact[..at]] {
                folder.write(&path, damaged);
                folder.refuses(
                    "verify capture",
                    &[Path::new(file).file_name().unwrap().to_str().unwrap()],
                );
                folder.refuses("info capture", &[]);
            }
        }
        folder.write(&path, intact);
    }
}

#[test]
fn an_unfinished_capture_cut_mid_batch_opens_with_all_whole_batches() {
    let folder = with_capture(20_000);
    edit_manifest(&folder, |manifest| {
        (manifest["ending"], manifest["streams"][1]["batches"]) = (json!(null), json!([]))
    });
    for (file, cut_bytes, samples) in [("index", 1, 16_384), ("arrows", 100_000, 8192)] {
        let path = format!("capture/streams/001/000.{file}");
        let bytes = fs::read(folder.path(&path)).unwrap();
        folder.write(&path, &bytes[..bytes.len() - cut_bytes]);
        let info = folder.json("info capture");
        assert!(
            info["complete"] == false
                && info["streams"][0]["samples"] == samples
                && warns(&info, "killed")
        );
        assert_eq!(folder.json("verify capture")["complete"], false);
    }
}

#[test]
fn unknown_keys_are_ignored_and_a_newer_format_is_refused() {
    let folder = with_capture(10);
    edit_manifest(&folder, |manifest| {
        (manifest["later"], manifest["streams"][1]["channels"][0]["later"]) = (json!(1), json!(2))
    });
    assert_eq!(folder.json("info capture")["streams"][0]["samples"], 10);
    folder.write(
        "capture/manifest.json",
        folder.read("capture/manifest.json").replace("capture\":1", "capture\":2"),
    );
    folder.refuses("info capture", &["format 2", "update"]);
}

#[test]
fn nothing_is_replaced_without_force_and_only_captures_with_it() {
    let folder = with_capture(10);
    folder.refuses("import meter.csv --out capture", &["--force"]);
    folder.write("bad.csv", "time [s],power [W]\n1,1\n0,1\n");
    folder.refuses("import bad.csv --out capture --force", &["backwards"]);
    assert_eq!(folder.json("info capture")["events"]["kernel"], 1);
    assert_eq!(folder.json("import meter.csv --out capture --force")["events"], json!({}));

    fs::create_dir(folder.path("thesis")).unwrap();
    folder.write("thesis/draft.tex", "years of work");
    for taken in ["thesis", "meter.csv"] {
        folder.refuses(&format!("import meter.csv --out {taken} --force"), &["not a capture"]);
    }
    assert_eq!(folder.read("thesis/draft.tex"), "years of work");
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 5);
    folder.refuses("info thesis", &["not a capture"]);
}

#[test]
fn wrong_usage_exits_with_2() {
    let folder = Folder::new();
    for line in [
        "",
        "analyse x",
        "demo --csv a --calls-csv a",
        "import --out x",
        "record --out x",
        "record --bench virtual --seconds 0 --out x",
    ] {
        assert_eq!(folder.output(line).status.code(), Some(2), "{line}");
    }
}

#[test]
fn files_of_format_1_still_open() {
    let (folder, fixtures) =
        (Folder::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1"));
    let on_capture = |command: &str| {
        let output = folder.command(command).arg(fixtures.join("capture")).output().unwrap();
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()
    };
    assert_eq!(on_capture("verify --json")["complete"], true);
    let daq = on_capture("info --json")["streams"][0].take();
    assert!(daq["samples"] == 2664 && daq["gaps"] == 1);
    assert_near(&on_capture("analyze --json")["kernels"][0]["energy_j"], 0.08179, 0.0003);
    ["bench.toml", "plan.toml", "circuit.toml"]
        .iter()
        .for_each(|file| folder.copy_in(&fixtures.join(file)));
    assert_eq!(
        folder.json("run plan.toml --bench bench.toml --out capture")["markers"]["found"],
        11
    );
}

#[test]
fn events_can_be_added_to_a_capture_once() {
    let folder = Campaign { kernels: 2, ..Campaign::clean(1) }.tables().import();
    folder.json("import daq.csv --accuracy 0 --out later");
    folder.refuses("analyze later --align markers", &["add-events"]);
    folder.write("bad.csv", folder.read("events.csv") + "kernel,k,,9,1\n");
    folder.refuses("add-events later bad.csv", &["ends before"]);
    assert_eq!(folder.json("add-events later events.csv")["events"]["marker"], 41);
    folder.refuses("add-events later events.csv", &["already"]);
    assert_eq!(folder.json("verify later")["complete"], true);
    let [together, later] = ["capture", "later"]
        .map(|name| folder.json(&format!("analyze {name} --circuit circuit.toml")));
    assert_eq!(together, later);
}

#[test]
fn a_changed_digit_in_the_applied_circuit_is_damage() {
    let folder = Campaign { kernels: 1, ..Campaign::clean(1) }.tables().import();
    folder.json("circuit apply capture --circuit circuit.toml");
    let applied = "capture/applied/circuit.toml";
    folder.write(applied, folder.read(applied).replace("12.471", "13.471"));
    for command in ["verify", "analyze", "info"] {
        folder.refuses(&format!("{command} capture"), &["circuit.toml is damaged"]);
    }
}

#[test]
fn models_certificates_and_wall_readings_of_format_1_still_open() {
    let (folder, fixtures) =
        (Folder::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1"));
    for file in [
        "model.toml",
        "model-table.csv",
        "sensor.toml",
        "certified-bench.toml",
        "probes.certificate.toml",
        "wall.toml",
    ] {
        folder.copy_in(&fixtures.join(file));
    }
    assert_near(
        &folder.json("model predict model.toml model-table.csv")["power_w"][1],
        368.210419,
        1e-5,
    );
    assert_near(&folder.json("sensor show sensor.toml")["gain"], 0.985136, 1e-6);
    let probes = folder.json("probe show --bench certified-bench.toml");
    assert_near(&probes["channels"][0]["zero"], -0.00133119, 1e-8);
    assert_near(&folder.json("wall show wall.toml")["results"][0]["runtime_w"], 70.0, 1e-9);
}
