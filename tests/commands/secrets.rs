//! Made-up secrets are planted wherever a user could put one, and every output is searched.

use std::fs::{self, File};
use std::path::Path;

use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::{Value, json};

use crate::publish::files;
use crate::support::{Folder, list, warns};

/// Every secret has it, in some letter case.
const MARK: &str = "s3cr";

/// All of a file or folder: names, bytes and unpacked Parquet pages.
fn contents(path: &Path) -> String {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap().map(|entry| entry.unwrap());
        return entries.map(|it| format!("{:?}{}", it.file_name(), contents(&it.path()))).collect();
    }
    let mut bytes = fs::read(path).unwrap();
    if path.extension().is_some_and(|it| it == "parquet") {
        let reader = SerializedFileReader::new(File::open(path).unwrap()).unwrap();
        for group in (0..reader.num_row_groups()).map(|it| reader.get_row_group(it).unwrap()) {
            let columns = 0..group.num_columns();
            let pages = columns.flat_map(|it| group.get_column_page_reader(it).unwrap());
            pages.for_each(|page| bytes.extend(page.unwrap().buffer()));
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[track_caller]
fn assert_clean(text: &str) {
    let text = text.to_lowercase();
    let found = Vec::from_iter(text.split(MARK).skip(1).map(|rest| format!("{rest:.12}")));
    assert!(found.is_empty(), "{found:?}");
}

/// It gives what `export` said of the dataset `set`.
fn publishes_no_secret(folder: &Folder, capture: &str) -> Value {
    let exported = folder.json(&format!("export {capture} --out set --csv"));
    folder.json(&format!("export {capture} --out anonymous --anonymize"));
    folder.json(&format!("export {capture} --out trace.json --format perfetto"));
    folder.json(&format!("report {capture} --out report.html"));
    for output in ["set", "anonymous", "trace.json", "report.html"] {
        assert_clean(&contents(&folder.path(output)));
    }
    assert_clean(&exported.to_string());
    let previewed = folder.json(&format!("export {capture} --preview"));
    assert_eq!(previewed["free_text"], exported["free_text"]);
    folder.json("verify set");
    folder.json("verify anonymous");
    folder.json("export set --out again --csv");
    assert!(files(&folder.path("set")) == files(&folder.path("again")));
    exported
}

fn names(rows: &Value) -> Vec<&str> {
    let mut names = Vec::from_iter(list(rows).iter().map(|it| it["name"].as_str().unwrap()));
    names.sort_unstable();
    names
}

fn lists(exported: &Value, place: &str, text: &str) -> bool {
    list(&exported["free_text"]).contains(&json!({ "place": place, "text": text }))
}

#[test]
fn an_import_publishes_its_names_without_secrets_and_no_other_text() {
    let folder = Folder::new();
    let calls = [(300, 500), (620, 700), (900, 1150), (1300, 1420)];
    let row = |ms: u32| {
        let is_busy = calls.iter().any(|&(start, end)| (start..end).contains(&ms));
        let watts = if is_busy { 100 } else { 50 } + ms * 7 % 3;
        let fan = if ms == 5 { "[S3CR01]" } else { "30" };
        format!("{ms},{watts},{fan},P0,job S3CR02-{is_busy},73915824\n")
    };
    let header = "time [ms],power [W],fan?k=S3CR03 [%],pstate,job,password\n";
    folder.write("log.csv", header.to_owned() + &String::from_iter((0..1600).map(row)));
    let given = ["GET /v1?key=S3CR04", "GET /v1?key=S3CR05", "max_tokens=512", "pwd=S3CR06 go"];
    let event =
        |(name, (start, end))| format!("kernel,{name},{start}000000,{end}000000,32,S3CR07\n");
    let events = String::from_iter(given.into_iter().zip(calls).map(event));
    let others = "S3CR12,S3CR08,1,2,,\nsetup,S3CR09,1,2,,\n";
    folder.write("events.csv", format!("kind,name,start_ns,end_ns,batch,remark\n{events}{others}"));
    folder.json("import log.csv --events events.csv --out token=S3CR10");
    folder.json("note add token=S3CR10 S3CR11 --at 0.1");

    let analysis = folder.json("analyze token=S3CR10 --csv kernels.csv");
    let public = ["GET /v1", "GET /v1 (2)", "max_tokens=512", "pwd=REMOVED go"];
    assert_eq!(names(&analysis["kernels"]), public);
    assert!(!folder.read("kernels.csv").contains("S3CR04"));

    let exported = publishes_no_secret(&folder, "token=S3CR10");
    assert!(public.iter().all(|name| lists(&exported, "events.name", name)));
    assert!(list(&exported["withheld"]).contains(&json!("events.parameters.remark")));
    let samples = folder.read("set/captures/token-removed/samples/log.csv");
    assert!(samples.contains(",P0,WITHHELD,,") && samples.contains(",P0,WITHHELD (2),,"));
    let of_dataset = folder.json("analyze set");
    assert_eq!(of_dataset["kernels"][0]["parameters"], json!({ "batch": "32" }));
    assert_eq!(of_dataset["kernels"][0]["energy_j"], analysis["kernels"][0]["energy_j"]);

    let asked = folder.text("export token=S3CR10 --out whole --include-free-text");
    let whole = contents(&folder.path("whole"));
    for text in ["S3CR01", "S3CR02", "S3CR07", "S3CR08", "S3CR11"] {
        assert!(asked.contains(text) && whole.contains(text), "{text}");
    }
    assert!(["S3CR03", "S3CR04", "S3CR06"].iter().all(|secret| !whole.contains(secret)));
}

#[cfg(target_os = "linux")]
#[test]
fn a_run_publishes_no_argument_and_nothing_that_its_job_wrote() {
    let mut folder = crate::monitor::bare();
    folder.set("SLURM_JOB_ID", "S3CR01");
    folder.script(
        "work",
        "echo \"$@\" >> given; began=$(date +%s%N); sleep 0.2\n\
         { echo \"region $began $(date +%s%N) get https://me:S3CR02@a.example/m?sig=S3CR03\"\n\
           echo 'S3CR04 is no region'; echo 'failed the word s3cr'; } >> \"$WATTBENCH_REGIONS\"",
    );
    folder.write(
        "plan.toml",
        "# S3CR05\nrepeats = 1\nrest_s = 0\nidle_s = 0.2\npause_s = 0.1\n[[kernels]]\n\
         command = ['work', 'S3CR06', '--api-key', '{who}', '{token}', '-n', '{tokens}']\n\
         parameters = { token = ['S3CR07', 'S3CR08'], who = 'S3CR09', tokens = 128 }",
    );
    let (_meter, address) = crate::instruments::emulate(&folder, "powersensor3");
    let agent = json!(["env", "X=S3CR10", crate::support::PROGRAM, "agent"]);
    folder.write(
        "bench.toml",
        format!(
            "card_rails = ['aux12'] # S3CR11\n[target]\ngpu = 'none'\ncommand = {agent}\n\
             [[instruments]]\nname = 'ps'\nprofile = 'powersensor3'\naddress = '{address}'\n\
             channels = [{{ input = 0, rail = 'aux12' }}]"
        ),
    );
    // The emulator's load does not follow the command, so the analysis may refuse.
    let _ = folder.try_json("run plan.toml --bench bench.toml --out run");
    assert!(folder.read("given").contains("S3CR06 --api-key S3CR09 S3CR08 -n 128"));

    let exported = publishes_no_secret(&folder, "run");
    for name in
        ["work-REMOVEDxREMOVEDx128", "work-REMOVED (2)xREMOVEDx128", "get https://a.example/m"]
    {
        assert!(lists(&exported, "events.name", name), "{name}");
    }
    assert!(warns(&exported, "kernels were not traced: WITHHELD"));
    let plan = folder.read("set/captures/run/provenance/plan.toml");
    assert!(plan.contains(r#"command = ["work", "WITHHELD"]"#) && plan.contains("tokens = 128"));
    let tuning: toml::Table = folder.read("run/applied/tuning.toml").parse().unwrap();
    assert!(!contents(&folder.path("set")).contains(tuning["plan_sha256"].as_str().unwrap()));

    folder.json("export run --out whole --include-free-text");
    let plan = folder.read("whole/captures/run/provenance/plan.toml");
    assert!(plan.contains("S3CR06") && !plan.contains("S3CR07") && !plan.contains("S3CR09"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_monitored_job_publishes_nothing_that_a_tool_printed() {
    let folder = crate::monitor::bare();
    folder.script(
        "ipmitool",
        "[ -e began ] && { touch failed; echo 'the word is secretive' >&2; exit 1; }\n\
         case \"$*\" in *dcmi*) echo 'Instantaneous power reading: 200 Watts'\n\
         echo 'Power reading state is: activated';; *) exit 1;; esac",
    );
    folder.script(
        "work",
        "began=$(date +%s%N); touch began; until [ -e failed ]; do sleep 0.05; done; rm began\n\
         for key in S3CR01 S3CR02; do echo \"region $began $(date +%s%N) ask api_key=$key\"\n\
         done >> \"$WATTBENCH_REGIONS\"",
    );
    let summary = folder.json("monitor --sensors ipmi --pad 0 --out run -- work S3CR03");
    assert_eq!(names(&summary["regions"]), ["ask api_key=REMOVED", "ask api_key=REMOVED (2)"]);
    assert_clean(&summary.to_string());
    assert!(folder.read("run/manifest.json").contains("secretive"));
    publishes_no_secret(&folder, "run");
    for output in ["set", "trace.json", "report.html"] {
        assert!(!contents(&folder.path(output)).contains("secretive"), "{output}");
    }
}
