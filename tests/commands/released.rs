//! What release 1 stored and printed: its capture of `monitor`, and the keys of its JSON.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::support::{Folder, assert_near, fixture, list, named};

fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        let to = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy(&entry.path(), &to);
        } else {
            std::fs::copy(entry.path(), to).unwrap();
        }
    }
}

/// `monitored` has mock cards of 300 and 200 W, RAPL at 100 W, and two regions of 0.7 s.
pub fn released() -> Folder {
    let folder = Folder::new();
    copy(&fixture("format-1"), &folder.path(""));
    folder
}

fn add_keys(value: &Value, before: &str, keys: &mut BTreeSet<String>) {
    for item in value.as_array().into_iter().flatten() {
        add_keys(item, before, keys);
    }
    for (key, inner) in value.as_object().into_iter().flatten() {
        keys.insert(format!("{before}{key}"));
        add_keys(inner, &format!("{before}{key}."), keys);
    }
}

#[test]
fn every_key_of_the_released_json_is_still_there() {
    let folder = released();
    let pinned = std::fs::read(fixture("released-keys.json")).unwrap();
    for (command, pinned) in serde_json::from_slice::<Value>(&pinned).unwrap().as_object().unwrap()
    {
        let (result, mut keys) = (folder.json(command), BTreeSet::new());
        add_keys(&result, "", &mut keys);
        let lost =
            Vec::from_iter(pinned.as_str().unwrap().split(' ').filter(|it| !keys.contains(*it)));
        assert!(lost.is_empty(), "{command}: {lost:?}");
        if let Some(warnings) = result.get("warnings") {
            let diagnostics = list(&result["diagnostics"]).iter();
            let messages =
                diagnostics.filter(|it| it["severity"] == "warning").map(|it| &it["message"]);
            assert!(messages.eq(list(warnings)), "{command}");
        }
    }
}

#[test]
fn the_released_monitoring_gives_its_joules() {
    let summary = released().json("summarize monitored");
    assert_near(&named(&summary["totals"], "gpus")["power_w"], 500.0, 0.5);
    assert_near(&named(&summary["totals"], "gpus")["u95_j"], 60.0, 5.0);
    assert_near(&named(&summary["totals"], "cpus")["power_w"], 100.0, 0.5);
    let epoch = named(&summary["regions"], "epoch");
    assert_eq!(epoch["calls"], 2);
    assert_near(&named(&epoch["totals"], "gpus")["energy_j"], 700.0, 1.0);
}
