//! Power models on real tables of counters.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde_json::Value;

use crate::support::{assert_near, list, number};
use crate::with;

trials![
    the_linear_families_agree_with_statsmodels,
    auto_meets_its_errors_on_unseen_workloads,
    auto_beats_mlr_on_small_rough_tables
];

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

/// 25 workloads at four clocks, each with a cost of up to 15% that no counter shows.
fn auto_beats_mlr_on_small_rough_tables() {
    let folder = with(&["counters/gtx-titan-x.csv"]);
    let whole = folder.read("gtx-titan-x.csv");
    let (header, rows) = whole.split_once('\n').unwrap();
    let rows = Vec::from_iter(rows.lines().map(|line| Vec::from_iter(line.split(','))));
    let (mut auto_pct, mut mlr_pct) = (0.0, 0.0);
    for seed in 0..6 {
        let (mut rng, mut table) = (Pcg64Mcg::seed_from_u64(seed), format!("{header}\n"));
        for workload in rows.chunk_by(|a, b| a[0] == b[0]).skip(seed as usize).take(25) {
            let factor = rng.random_range(0.85..1.15);
            for row in &workload[..4] {
                let watts = factor * row[1].parse::<f64>().unwrap();
                table += &format!("{},{watts},{}\n", row[0], row[2..].join(","));
            }
        }
        folder.write("rough.csv", table);
        let fit = folder.json("model fit rough.csv");
        auto_pct += number(&fit["mape_held_out_pct"]);
        mlr_pct += number(&fit["mape_mlr_pct"]);
        assert!(number(&fit["held_out"]["worst_pct"]).abs() < 50.0, "{fit}");
    }
    assert!(auto_pct < 0.9 * mlr_pct, "{auto_pct} against {mlr_pct}");
}
