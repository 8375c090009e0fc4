//! Comparisons of runs.

use crate::publish::{PLAN, with_run};
use crate::support::synthetic::{CIRCUIT, Campaign};
use crate::support::{Folder, assert_near, list, number};

#[test]
fn errors_that_both_runs_share_cancel_in_a_comparison() {
    let (folder, analysis) = with_run();
    folder.write("plan.toml", format!("seed = 2\n{PLAN}"));
    folder.json("run plan.toml --bench virtual --out again");
    let [shared, apart] = ["", "--independent"]
        .map(|it| folder.json(&format!("compare run again --threshold 1 {it}")));
    let own_pct = 100.0 * number(&analysis["kernels"][0]["u95_j"])
        / number(&analysis["kernels"][0]["energy_j"]);
    assert!(number(&shared["kernels"][0]["u95_pct"]) < 0.5 * own_pct && shared["passed"] == true);
    assert_near(&apart["kernels"][0]["u95_pct"], 2_f64.sqrt() * own_pct, 0.1 * own_pct);
}

#[test]
fn a_threshold_sets_the_exit_status() {
    let (folder, campaign) = (Folder::new(), Campaign { kernels: 4, ..Campaign::clean(1) });
    folder.write("circuit.toml", CIRCUIT);
    for (out, seed, gain) in [("before", 1, 1.0), ("same", 2, 1.0), ("more", 3, 1.03)] {
        let tables = Campaign { seed, ..campaign.clone() }
            .tables()
            .edited(|[time_s, a, b]| Some([time_s, gain * a, gain * b]));
        folder.write("daq.csv", tables.samples);
        folder.write("events.csv", tables.events);
        folder.json(&format!("import daq.csv --events events.csv --out {out}"));
    }
    let status = |line: &str| {
        folder.output(&format!("compare {line} --circuit circuit.toml")).status.code().unwrap()
    };
    let lines = [
        "before same --threshold 1",
        "before more --threshold 1",
        "before more --threshold 5%",
        "more before --threshold 1",
        "before more",
    ];
    assert_eq!(lines.map(status), [0, 1, 0, 0, 0]);
    for change in list(&folder.json("compare before more --circuit circuit.toml")["kernels"]) {
        assert!(change["significant"] == true && change["verdict"] == "higher");
        assert_near(&change["change_pct"], 2.97, 1.5 * number(&change["u95_pct"]));
    }
}
