//! Power models on real tables of counters.

use serde_json::Value;

use crate::support::{assert_near, list, number};
use crate::with;

trials![the_linear_families_agree_with_statsmodels, auto_meets_its_errors_on_unseen_workloads];

fn the_linear_families_agree_with_statsmodels() {
    let folder = with(&["counters/cortex-a15.csv", "counters/cortex-a15.expected.json"]);
    let expected: Value = serde_json::from_str(&folder.read("cortex-a15.expected.json")).unwrap();
    let agree = |ours: &Value, theirs: &Value| {
        for (key, value) in theirs.as_object().unwrap() {
            match value.as_f64() {
                Some(value) => assert_near(&ours[key], value, 1e-6 * value.abs()),
                None if value.is_array() => assert_eq!(list(&ours[key]).len(), list(value).len()),
                None => assert_eq!(&ours[key], value),
            }
        }
    };
    for family in ["mlr", "vf"] {
        let fit = folder.json(&format!("model fit cortex-a15.csv --family {family}"));
        agree(&fit, &expected[family]);
        list(&fit["terms"])
            .iter()
            .zip(list(&expected[family]["terms"]))
            .for_each(|it| agree(it.0, it.1));
    }
    let selection = folder.json("model select cortex-a15.csv --family vf --method r2 --count 5");
    assert_eq!(list(&selection["steps"]).len(), 5);
    list(&selection["steps"])
        .iter()
        .zip(list(&expected["vf_selection_by_r2"]))
        .for_each(|it| agree(it.0, it.1));
}

fn auto_meets_its_errors_on_unseen_workloads() {
    for (table, most_pct) in [("cortex-a15.csv", 2.8), ("gtx-titan-x.csv", 6.0)] {
        let fit =
            with(&[&format!("counters/{table}")]).json(&format!("model fit {table} --family auto"));
        assert!(number(&fit["mape_held_out_pct"]) <= most_pct, "{fit}");
    }
}
