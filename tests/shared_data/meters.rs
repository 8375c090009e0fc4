//! Circuits and alignment, on synthetic campaigns and real meters.

use serde_json::{Value, json};

use crate::support::score::{Score, rms};
use crate::support::{Folder, assert_near, list, named, number, shared_data as data, warns};
use crate::{real, with};

trials![
    the_known_circuit_is_recovered_with_only_its_true_cross_term,
    the_papers_campaign_meets_its_figures,
    the_rough_campaign_loses_only_the_markers_in_its_holes,
    events_of_another_run_are_refused,
    real_meters_give_their_energy_and_no_false_gap,
    real_circuits_have_no_invented_resistance,
    the_real_square_wave_aligns_on_the_right_period,
    one_real_step_gives_an_offset_and_admits_that_drift_is_unknown
];

fn truth(name: &str) -> Value {
    serde_json::from_slice(
        &std::fs::read(data().join(format!("known-truth/{name}/truth.json"))).unwrap(),
    )
    .unwrap()
}

fn known_truth(samples: &str, events: &str) -> Folder {
    let files = [
        &format!("known-truth/{samples}/daq.csv"),
        &format!("known-truth/{events}/events.csv"),
        "known-truth/circuit/rails.csv",
    ];
    let folder = with(&files);
    folder.json("import rails.csv --accuracy 0 --out rails");
    folder.json("circuit fit rails --out circuit.toml");
    folder.json("import daq.csv --events events.csv --accuracy 0 --out capture");
    folder
}

fn the_known_circuit_is_recovered_with_only_its_true_cross_term() {
    let folder = with(&["known-truth/circuit/rails.csv"]);
    folder.json("import rails.csv --accuracy 0 --out rails");
    let (fit, truth) = (folder.json("circuit fit rails"), truth("circuit"));
    assert_eq!(list(&fit["rails"]).len(), 3);
    for (name, expected) in truth["rails"].as_object().unwrap() {
        let (rail, resistances) =
            (named(&fit["rails"], name), expected["resistances_ohm"].as_object().unwrap());
        assert_near(&rail["v0_v"], number(&expected["v0_v"]), 0.003);
        assert_eq!(rail["resistances_ohm"].as_object().unwrap().len(), resistances.len());
        for (current, ohms) in resistances {
            assert_near(&rail["resistances_ohm"][current], number(ohms), 0.03 * number(ohms));
        }
    }
}

fn the_papers_campaign_meets_its_figures() {
    let analysis = known_truth("paper", "paper").json("analyze capture --circuit circuit.toml");
    let score = Score::of(&analysis, &truth("paper"), 900e-6);
    println!("paper: {}", score.summary());
    assert_eq!(analysis["markers"]["found"], 481);
    assert!(score.jitter_s() <= 1e-6 && score.drift_errors_ppm[0].abs() <= 0.5);
    assert!(rms(&score.power_errors_w) <= 0.15 && rms(&score.energy_errors) <= 0.003);
}

fn the_rough_campaign_loses_only_the_markers_in_its_holes() {
    let analysis = known_truth("rough", "rough").json("analyze capture --circuit circuit.toml");
    let score = Score::of(&analysis, &truth("rough"), 3.25e-3);
    println!("rough: {}", score.summary());
    assert!(
        score.lost_outside_holes == 0
            && score.worst_marker_s() < 25e-6
            && score.jitter_s() <= 10e-6
    );
    assert!(rms(&score.power_errors_w) <= 0.25);
}

fn events_of_another_run_are_refused() {
    known_truth("paper", "rough")
        .refuses("analyze capture --circuit circuit.toml", &["do not match"]);
    for (samples, events) in [
        ("a100-step", "rtx3090-step"),
        ("rtx3090-step", "a100-step"),
        ("rtx3090-step", "rtx3090-square"),
        ("rtx3090-square", "a100-step"),
        ("rtx3090-square", "rtx3090-step"),
    ] {
        real(samples, events).0.refuses("analyze capture", &["do not match"]);
    }
}

fn real_meters_give_their_energy_and_no_false_gap() {
    for (capture, energy_j) in
        [("rtx3090-square", 2693.4), ("rtx3090-step", 3715.5), ("a100-step", 1711.6)]
    {
        let info = real(capture, capture).1;
        assert_near(
            &named(&named(&info["streams"], "meter")["channels"], "power")["energy_j"],
            energy_j,
            0.1,
        );
        assert!(list(&info["streams"]).iter().all(|stream| stream["gaps"] == 0));
    }
}

fn real_circuits_have_no_invented_resistance() {
    for (capture, name, v0_v, ohms, rms_v) in [
        ("rtx3090-step", "ch2", 12.164, 4.31e-3, 9.2e-3),
        ("a100-step", "ch4", 12.126, 6.58e-3, 8.8e-3),
    ] {
        let fit = real(capture, capture).0.json("circuit fit capture");
        let rail = named(&fit["rails"], name);
        assert_near(&rail["v0_v"], v0_v, 0.001);
        assert_near(&rail["resistances_ohm"][name], ohms, 0.02e-3);
        assert_near(&rail["rms_v"], rms_v, 0.1e-3);
        if capture == "a100-step" {
            assert_eq!(
                (&fit["unused"], &named(&fit["rails"], "ch3")["resistances_ohm"]),
                (&json!(["ch1", "ch2"]), &json!({}))
            );
        } else {
            assert_eq!(fit["unused"], json!(["ch4"]));
        }
    }
}

fn the_real_square_wave_aligns_on_the_right_period() {
    let (folder, _) = real("rtx3090-square", "rtx3090-square");
    let analysis = folder.json("analyze capture");
    assert_near(&analysis["clock"]["offset_s"], 0.0511, 0.001);
    assert_near(&analysis["clock"]["drift_ppm"], -870.0, 30.0);
    let regions = list(&analysis["regions"]);
    let total_j: f64 = regions.iter().map(|region| number(&region["energy_j"])).sum();
    println!("rtx3090-square: {total_j:.1} J, {}", analysis["clock"]);
    assert!(regions.len() == 80 && (total_j / 1760.1 - 1.0).abs() < 0.005);
    assert_near(&analysis["idle"]["power_w"], 160.0, 3.0);
    assert_near(&analysis["idle"]["cold_power_w"], 134.0, 1.0);
    let unsettled: Vec<usize> =
        (0..80).filter(|&n| regions[n]["flags"] == json!(["unsettled"])).collect();
    assert_eq!(unsettled, [0, 1, 2]);
    assert_near(&regions[0]["power_w"], 319.0, 5.0);
    assert_near(&analysis["kernels"][0]["power_w"], 450.0, 3.0);
    assert_eq!(folder.json("analyze capture --settled-only")["kernels"], analysis["kernels"]);
    assert_eq!(folder.json("analyze capture --all-calls")["kernels"][0]["calls_used"], 80);
    let of_sensor = folder.json("analyze capture --power nvidia-smi:power.draw.instant");
    let kernel = &of_sensor["kernels"][0];
    assert_near(&kernel["power_w"], 450.0, number(&kernel["power_u95_w"]));
}

fn one_real_step_gives_an_offset_and_admits_that_drift_is_unknown() {
    for capture in ["rtx3090-step", "a100-step"] {
        let analysis = real(capture, capture).0.json("analyze capture");
        assert_near(&analysis["clock"]["offset_s"], 0.0507, 0.001);
        assert!(analysis["clock"]["drift_ppm"].is_null() && warns(&analysis, "drift is not known"));
    }
}
