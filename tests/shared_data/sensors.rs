//! Real sensors against their meters.

use crate::support::{assert_near, list, named, number};
use crate::{real, with};

trials![
    real_sensors_have_their_gains_periods_and_windows,
    a_real_certificate_corrects_another_run_with_no_meter,
    a_real_bmc_is_fitted_without_its_six_outliers
];

const CHARACTERIZE: &str =
    "sensor characterize capture --reference meter:power --out sensor.toml --force";

fn real_sensors_have_their_gains_periods_and_windows() {
    for (capture, field, gain, period_s, window_s) in [
        ("rtx3090-square", "power.draw.instant", 0.955, 0.1, Some(0.1)),
        ("rtx3090-step", "power.draw.instant", 0.951, 0.1, None),
        ("rtx3090-step", "power.draw", 0.951, 0.1, Some(1.1)),
        ("a100-step", "power.draw", 0.959, 0.104, None),
    ] {
        let found =
            real(capture, capture).0.json(&format!("{CHARACTERIZE} --sensor nvidia-smi:{field}"));
        assert_near(&found["gain"], gain, 0.01);
        assert_near(&found["update_period_s"], period_s, 0.005);
        match window_s {
            Some(window_s) => assert_near(&found["window_s"], window_s, 0.1 * window_s),
            None => assert!(
                found["window_s"].is_null() && found["undetermined"]["window_s"].is_string()
            ),
        }
    }
}

fn a_real_certificate_corrects_another_run_with_no_meter() {
    let ((step, _), (square, info)) =
        (real("rtx3090-step", "rtx3090-step"), real("rtx3090-square", "rtx3090-square"));
    let sensor = "nvidia-smi:power.draw.instant";
    step.json(&format!("{CHARACTERIZE} --sensor {sensor}"));
    square.copy_in(&step.path("sensor.toml"));
    let aligned = square.json(&format!("align capture --channel {sensor} --reference meter:power"));
    assert_near(&aligned["offset_s"], -3599.949, number(&aligned["u95_s"]).min(0.06));
    let meter = named(&info["streams"], "meter");
    let from_s = number(&meter["start_s"]) + 3599.949;
    square.json("import nvidia-smi.csv --out alone");
    let corrected = square.json(&format!(
        "sensor correct alone --sensor {sensor} --certificate sensor.toml --from {from_s} --to {}",
        from_s + number(&meter["duration_s"])
    ));
    println!("{corrected}");
    assert_near(&corrected["energy_j"], 2693.4, 26.9);
    assert!(number(&corrected["u95_j"]) < 134.0 && number(&corrected["raw_energy_j"]) < 2580.0);
}

fn a_real_bmc_is_fitted_without_its_six_outliers() {
    let found = with(&["meter-and-sensor/power9-phase-means.csv"])
        .json("sensor characterize power9-phase-means.csv --sensor bmc --reference pdu");
    assert_near(&found["gain"], 0.921, 0.001);
    assert_near(&found["offset_w"], -127.0, 1.0);
    assert_eq!(list(&found["outliers"]).len(), 6);
}
