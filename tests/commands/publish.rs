//! Datasets and reports.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::released::released;
use crate::support::{Folder, assert_near, fixture, list, named, number, warns};

pub const PLAN: &str = "idle_s = 0.2\nkernels = [{ kernel = 'add', loops = 2000, parameters = { blocks = 12, threads = [8, 64] } }]";

pub fn with_run() -> (Folder, Value) {
    let folder = Folder::new();
    folder.write("plan.toml", PLAN);
    let analysis = folder.json("run plan.toml --bench virtual --out run");
    (folder, analysis)
}

pub fn files(root: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = fs::read_dir(root).unwrap().map(|it| it.unwrap().path());
    let within = |path: PathBuf| {
        match path.is_dir() {
            true => files(&path),
            false => BTreeMap::from([(PathBuf::new(), fs::read(&path).unwrap())]),
        }
        .into_iter()
        .map(move |(rest, bytes)| (Path::new(path.file_name().unwrap()).join(rest), bytes))
    };
    entries.flat_map(within).collect()
}

#[test]
fn a_dataset_has_the_same_bytes_each_time_and_opens_as_its_capture() {
    let (folder, analysis) = with_run();
    folder.json("export run --out one --csv --license CC0-1.0");
    folder.json("export run --out two --csv --license CC0-1.0");
    assert!(files(&folder.path("one")) == files(&folder.path("two")));
    assert_eq!(folder.json("analyze one")["kernels"], analysis["kernels"]);
    assert_eq!(folder.json("info one")["streams"], folder.json("info run")["streams"]);
    assert_eq!(folder.json("circuit fit one")["rails"], folder.json("circuit fit run")["rails"]);
    assert_eq!(folder.json("verify one")["energies"], 44);
    let totals = folder.read("one/tables/totals.csv");
    assert!(totals.contains(",meter,") && totals.contains(",raw sensor,"));
    let card = folder.read("one/README.md");
    assert!(
        ["SIMULATED", "CC0-1.0", "Uncertainty budget", "fluke-i30s", "41 markers found"]
            .iter()
            .all(|it| card.contains(it))
    );
    folder.refuses("note add one text --at 0.1", &["dataset"]);
    let again =
        folder.json("import one/captures/run/samples/daq.parquet --skip time_s --out again");
    let power = |info: &Value| named(&info["streams"][0]["channels"], "power")["energy_j"].clone();
    assert_near(&power(&again), number(&power(&folder.json("info run"))), 1e-6);
}

#[test]
fn verify_names_a_changed_file_and_an_energy_that_the_samples_do_not_give() {
    let (folder, _) = with_run();
    folder.write("plan.toml", PLAN.replace("2000", "2100"));
    folder.json("run plan.toml --bench virtual --out other/run");
    folder.json("export run --out set");
    folder.json("export other/run --out forged");
    fs::copy(
        folder.path("forged/tables/kernels.parquet"),
        folder.path("set/tables/kernels.parquet"),
    )
    .unwrap();
    folder.refuses("verify set", &["kernels.parquet does not match its SHA-256 sum"]);
    let sum = |set: &str| {
        let package: Value =
            serde_json::from_str(&folder.read(&format!("{set}/datapackage.json"))).unwrap();
        named(&package["resources"], "tables/kernels.parquet")["hash"].as_str().unwrap().to_owned()
    };
    folder.write(
        "set/datapackage.json",
        folder.read("set/datapackage.json").replace(&sum("set"), &sum("forged")),
    );
    folder.refuses("verify set", &["kernels.parquet", "add-12x8", "energy_j"]);

    assert_eq!(folder.json("export run other/run --out both")["captures"], json!(["run", "run-2"]));
    assert_eq!(folder.json("verify both")["energies"], 88);
    assert!(warns(&folder.json("info both"), "only the first"));
}

#[test]
fn names_stay_text_everywhere() {
    let (folder, name) = (Folder::new(), "=1+1<script>alert(1)</script>../../x");
    let watts = |n: u32| if (300..500).contains(&n) || (620..700).contains(&n) { 100 } else { 50 } + n * 7 % 3;
    let rows = String::from_iter((0..1000).map(|n| format!("{n},{}\n", watts(n))));
    folder.write("=a<i>.csv", format!("time [ms],{name} [W]\n{rows}"));
    folder.write("events.csv", format!("kind,name,start_ns,end_ns\nkernel,{name},300000000,500000000\nkernel,{name},620000000,700000000\n"));
    folder.json("import =a<i>.csv --events events.csv --out <b>run");
    let power = format!("--power =a<i>:{name}");
    folder.json(&format!("export <b>run --out set --csv {power}"));
    folder.json(&format!("report <b>run --out report.html --title <script> {power}"));
    let (html, card) = (folder.read("report.html"), folder.read("set/README.md"));
    assert!(
        html.contains("&lt;script&gt;alert")
            && ["<script", "<i>", "<b>", "src=", "href="].iter().all(|it| !html.contains(it))
    );
    assert!(!card.replace("\\<", "").contains('<'));
    for (path, bytes) in files(&folder.path("set")) {
        assert!(
            path.to_str()
                .unwrap()
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || "/._-".contains(it)),
            "{path:?}"
        );
        let text = String::from_utf8_lossy(&bytes);
        assert!(
            !path.to_str().unwrap().contains(".csv")
                || !(text.contains(",=") || text.contains("\n=")),
            "{path:?}"
        );
    }
    assert!(folder.read("set/tables/kernels.csv").contains("'=1+1"));
    folder.json("verify set");
}

#[test]
fn an_anonymous_dataset_names_no_serial_number_or_path_and_still_verifies() {
    let folder = Folder::new();
    folder.json("init");
    let bench = folder.read("bench.toml").replace(
        "rail = \"aux12\", range_v = 1",
        "rail = \"aux12\", range_v = 1, serial = \"SN778899\"",
    );
    folder.write("bench.toml", format!("# password hunter2\n{bench}"));
    folder.write("plan.toml", PLAN);
    folder.json("run plan.toml --bench bench.toml --out run");
    folder.json("note add run see=/home/someuser/logs/a.txt --at 0.1");
    let holds = |set: &str, words: &str| {
        files(&folder.path(set)).values().any(|it| String::from_utf8_lossy(it).contains(words))
    };
    folder.json("export run --out open --csv --include-free-text");
    folder.json("export run --out set --csv --include-free-text --anonymize");
    assert!(holds("open", "SN778899") && holds("open", "someuser") && !holds("open", "hunter2"));
    assert!(["SN778899", "someuser", "/home", "hunter2"].iter().all(|it| !holds("set", it)));
    folder.json("verify set");
}

#[test]
fn a_report_says_what_was_done_and_a_trace_has_the_kernels_over_the_power() {
    let (folder, analysis) = with_run();
    let methods =
        folder.json("report run --out report.html")["methods"].as_str().unwrap().to_owned();
    assert!(
        ["simulated", "50.0 kS/s", "41 of 41 power markers", "2N loops"]
            .iter()
            .all(|it| methods.contains(it)),
        "{methods}"
    );
    let html = folder.read("report.html");
    assert!(
        html.matches("<svg").count() >= 5
            && html.contains("add-12x64")
            && html.contains("Uncertainty budget")
    );
    folder.refuses("report run --out report.html", &["--force"]);

    folder.json("export run --format perfetto --out trace.json");
    let trace: Value = serde_json::from_str(&folder.read("trace.json")).unwrap();
    let call = list(&trace["traceEvents"]).iter().find(|it| it["cat"] == "kernel").unwrap();
    assert_eq!(call["args"]["energy_j"], analysis["regions"][0]["energy_j"]);
    let middle_us = number(&call["ts"]) + number(&call["dur"]) / 2.0;
    let is_under =
        |it: &&Value| it["name"] == "daq:power (meter)" && number(&it["ts"]) >= middle_us;
    assert_near(
        &list(&trace["traceEvents"]).iter().find(is_under).unwrap()["args"]["W"],
        number(&call["args"]["power_w"]),
        4.0,
    );
}

#[test]
fn a_dataset_of_format_1_still_opens_and_verifies() {
    let (folder, set) = (Folder::new(), fixture("format-1/dataset"));
    let of = |command: &str, path: &Path| folder.json(&format!("{command} {}", path.display()));
    assert!(number(&of("verify", &set)["energies"]) > 0.0);
    assert_eq!(
        of("analyze", &set)["kernels"],
        of("analyze", &fixture("format-1/capture"))["kernels"]
    );
}

#[test]
fn a_dataset_survives_git_and_its_owners_files() {
    let (folder, _) = with_run();
    let exported = folder.json("export run --out set --csv");
    assert_eq!(list(&exported["files"]).len() + 1, files(&folder.path("set")).len());
    folder.write("set/LICENSE", "Free to all.\n");
    let git = |line: &str| {
        let mut git = std::process::Command::new("git");
        git.args(["-c", "user.name=a", "-c", "user.email=a@example.org"]).args(line.split(' '));
        assert!(git.current_dir(folder.path("set")).output().unwrap().status.success(), "{line}");
    };
    ["init", "add .", "commit -m one", "clone -c core.autocrlf=true . ../clone"]
        .into_iter()
        .for_each(git);
    assert_eq!(folder.json("verify clone")["energies"], 44);

    // Earlier versions wrote none.
    ["rm .gitattributes", "commit -m two", "clone -c core.autocrlf=true . ../changed"]
        .into_iter()
        .for_each(git);
    for command in ["verify", "analyze"] {
        folder.refuses(&format!("{command} changed"), &["CRLF", "core.autocrlf=false"]);
    }
    git("clone -c core.autocrlf=false . ../unchanged");
    assert_eq!(folder.json("verify unchanged")["energies"], 44);
}

/// These columns of a dataset's table, with commas between them.
fn rows(folder: &Folder, table: &str, columns: &[&str]) -> Vec<String> {
    let text = folder.read(&format!("{table}.csv"));
    let row = |row: csv::Result<BTreeMap<String, String>>| {
        let row = row.unwrap();
        Vec::from_iter(columns.iter().map(|name| row[*name].as_str())).join(",")
    };
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(row).collect()
}

/// `monitored` has two cards, and `N.toml` is a certificate of card N.
fn with_certificates() -> Folder {
    let folder = released();
    let channels = folder.json("summarize monitored")["channels"].clone();
    for card in 0..2 {
        let uuid = &named(&channels, &format!("nvml{card}:power.draw.instant"))["device"];
        let certificate =
            folder.read("sensor.toml").replace("simulated = true", "simulated = false");
        let host = certificate.lines().find(|line| line.starts_with("host =")).unwrap();
        folder
            .write(&format!("{card}.toml"), certificate.replace(host, &format!("device = {uuid}")));
    }
    folder
}

#[test]
fn a_certified_sensor_is_summable_in_place_of_its_raw_readings() {
    let folder = with_certificates();
    let options = "--certificate 0.toml --certificate 1.toml";
    folder.json(&format!("export monitored --out set --csv {options}"));
    folder.json("verify set");
    let totals = rows(&folder, "set/tables/totals", &["summable", "channel", "source"]);
    assert_eq!(
        Vec::from_iter(totals.iter().filter_map(|row| row.strip_prefix("true,"))),
        ["nvml0:power.draw.instant,corrected sensor", "nvml1:power.draw.instant,corrected sensor"]
    );
    assert!(totals.contains(&"false,nvml0:power.draw.instant,raw sensor".to_owned()));
    let gpus =
        named(&folder.json(&format!("summarize monitored {options}"))["totals"], "gpus").clone();
    assert_ne!(gpus["energy_j"], gpus["raw_energy_j"]);
    for table in ["set/tables/calls", "set/tables/kernels"] {
        let all = rows(&folder, table, &["summable", "source", "energy_j [J]"]);
        let summable = all.iter().filter_map(|row| row.strip_prefix("true,corrected sensor,"));
        assert_near(&gpus["energy_j"], summable.map(|it| it.parse::<f64>().unwrap()).sum(), 1e-6);
    }
}

#[test]
fn a_sum_with_one_raw_sensor_is_labelled_raw_and_joins_no_meter_in_a_model_table() {
    let folder = with_certificates();
    folder.json("export monitored --out set --csv --certificate 0.toml");
    folder.json("verify set");
    assert!(rows(&folder, "set/tables/calls", &["source"]).iter().all(|it| it == "raw sensor"));
    let sensors = rows(&folder, "set/tables/sensors", &["kind", "channel", "source"]);
    for row in [
        "command,gpus,raw sensor",
        "command,nvml0:power.draw.instant,corrected sensor",
        "command,nvml1:power.draw.instant,raw sensor",
    ] {
        assert!(sensors.contains(&row.to_owned()), "{row} is not in {sensors:?}");
    }
    let exported = folder.json("export monitored capture --out both --csv");
    assert!(list(&exported["diagnostics"]).iter().any(|it| it["code"] == "no_model_table"));
    let mut sources = rows(&folder, "both/tables/kernels", &["capture", "source"]);
    sources.dedup();
    assert_eq!(sources, ["capture,meter", "monitored,raw sensor"]);
}

const HEADINGS: [(&str, &str); 3] = [
    (
        "kernels.csv",
        "name,method,loops,calls,calls_used,calls_unsettled,duration [s],energy [J],u95 [J],\
         repeat_u95 [J],power [W],power_u95 [W],above_idle [J],above_idle_u95 [J],\
         duration_u95 [s],simulated,covers,kind,calls_throttled,cache,operations,per_operation [J]",
    ),
    (
        "calls.csv",
        "name,loops,left_out,flags,start [s],duration [s],energy [J],u95 [J],repeat_u95 [J],\
         power [W],power_u95 [W],above_idle [J],above_idle_u95 [J],duration_u95 [s],simulated,\
         covers,kind,process,device,share",
    ),
    (
        "summary.csv",
        "kind,name,channel,duration [s],energy [J],u95 [J],power [W],above_baseline [J],\
         above_baseline_u95 [J],resolved,missing,raw_energy [J],calls",
    ),
];

#[test]
fn the_columns_keep_the_places_that_scripts_know() {
    let folder = released();
    folder.json("analyze monitored --csv kernels.csv --calls-csv calls.csv");
    folder.json("summarize monitored --csv summary.csv");
    for (file, headings) in HEADINGS {
        let text = folder.read(file);
        assert!(text.starts_with(headings), "{file}: {:?}", text.lines().next());
    }
}
