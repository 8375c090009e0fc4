//! Captures with a known truth from a generator outside this repository, each unkind in one way.

use serde_json::Value;

use crate::support::{assert_near, list, named, number};
use crate::{data, with};

trials![
    a_response_of_any_shape_is_covered_and_narrow,
    a_wandering_zero_is_covered,
    rare_slow_calls_count_in_the_mean_and_not_in_the_trimmed_one,
    calls_before_the_boost_are_left_out_and_counted,
    one_repeat_has_a_pooled_scatter_or_no_interval,
    loops_that_are_not_in_proportion_give_no_difference,
];

/// The analysis of a case as exact data, and its truth.
pub fn hard(case: &str, samples: &str) -> (Value, Value) {
    let folder = with(&[&format!("hard/{case}/{samples}"), &format!("hard/{case}/events.csv")]);
    folder.json(&format!("import {samples} --events events.csv --accuracy 0 --out capture"));
    let truth = std::fs::read(data().join(format!("hard/{case}/truth.json"))).unwrap();
    (folder.json("analyze capture"), serde_json::from_slice(&truth).unwrap())
}

/// Each figure's error and `u95`, as shares of the truth: of the energies, and of those above idle.
pub fn judged((analysis, truth): &(Value, Value)) -> [Vec<[f64; 2]>; 2] {
    [("energy_j", "u95_j"), ("above_idle_j", "above_idle_u95_j")].map(|(key, u95)| {
        let judge = |kernel: &Value| {
            let true_j = number(&truth["kernels"][kernel["name"].as_str().unwrap()][key]);
            [number(&kernel[key]) / true_j - 1.0, number(&kernel[u95]) / true_j]
        };
        list(&analysis["kernels"]).iter().filter(|it| it["calls_used"] != 0).map(judge).collect()
    })
}

#[track_caller]
pub fn assert_covered(figures: &[[f64; 2]]) {
    let covered = figures.iter().filter(|it| it[0].abs() <= it[1]).count();
    assert!(covered > 0 && 10 * covered >= 9 * figures.len(), "{figures:.4?}");
}

fn a_response_of_any_shape_is_covered_and_narrow() {
    let mut all = Vec::new();
    for case in ["slow-tail", "ringing", "anti-alias", "short-pauses"] {
        let result = hard(case, "meter.parquet");
        let [whole, above_idle] = judged(&result);
        assert!(whole.iter().all(|it| it[1] <= 0.01), "{case}: {whole:.4?}");
        assert!(above_idle.iter().all(|it| it[1] <= 0.05), "{case}: {above_idle:.4?}");
        let idle = &result.0["idle"];
        assert_near(&idle["power_w"], number(&result.1["idle_w"]), 1.5 * number(&idle["u95_w"]));
        all.extend([whole, above_idle].concat());
    }
    assert_covered(&all);
}

fn a_wandering_zero_is_covered() {
    assert_covered(&judged(&hard("wandering-zero", "meter.parquet")).concat());
}

fn rare_slow_calls_count_in_the_mean_and_not_in_the_trimmed_one() {
    let result = hard("rare-slow-calls", "meter.parquet");
    assert_covered(&judged(&result).concat());
    let kernel = &result.0["kernels"][0];
    assert!(number(&kernel["trimmed_energy_j"]) < 0.9 * number(&kernel["energy_j"]));
}

fn calls_before_the_boost_are_left_out_and_counted() {
    let result = hard("late-boost", "meter.parquet");
    assert_covered(&judged(&result).concat());
    let unsettled = |kernel: &Value| number(&kernel["left_out"]["unsettled"]);
    // The first kernel ran wholly before the boost, and the second in part.
    let kernels = list(&result.0["kernels"]);
    assert!(kernels[0]["energy_j"].is_null() && unsettled(&kernels[0]) == 60.0);
    assert!((20.0..=24.0).contains(&unsettled(&kernels[1])));
    assert!(kernels[2..].iter().all(|kernel| unsettled(kernel) == 0.0));
}

fn one_repeat_has_a_pooled_scatter_or_no_interval() {
    let result = hard("one-repeat", "meter.parquet");
    if list(&result.0["kernels"]).iter().any(|kernel| !kernel["u95_j"].is_null()) {
        assert_covered(&judged(&result).concat());
    } else {
        assert!(crate::support::warns(&result.0, "no u95"));
    }
}

fn loops_that_are_not_in_proportion_give_no_difference() {
    let result = hard("falls-out-of-cache", "meter.parquet");
    assert_covered(&judged(&result).concat());
    let name = result.1["kernels"].as_object().unwrap().keys().next().unwrap();
    assert_eq!(named(&result.0["kernels"], name)["method"], "mean");
}
