use super::moments::Moments;
use super::*;
use crate::analysis::planted::{Noise, Recording, assert_near};
use crate::calibration::{Circuit, RailCircuit};
use crate::signal::{Code, Diagnostics};

const ROWS: usize = 2000;

/// A current that takes a new level every 50 rows.
fn load_a(noise: &mut Noise) -> Vec<f64> {
    (0..ROWS / 50).flat_map(|_| [noise.within(2.0..12.0); 50]).collect()
}

/// The rail `a` loses 20 mΩ to its own current and `cross_ohm` to that of `b`.
fn supply(cross_ohm: f64, current_noise_a: f64, seed: u64) -> Recording {
    let mut noise = Noise::new(seed);
    let (own_a, other_a) = (load_a(&mut noise), load_a(&mut noise));
    let drops_v = own_a.iter().zip(&other_a).map(|(own, other)| 0.02 * own + cross_ohm * other);
    let volts = drops_v.map(|drop_v| 12.1 - drop_v + noise.normal(0.005)).collect();
    let read_a = own_a.iter().map(|amperes| amperes + noise.normal(current_noise_a)).collect();
    let columns =
        [("a.current", "A", read_a), ("b.current", "A", other_a), ("a.voltage", "V", volts)];
    Recording::new(1e-3, &columns)
}

fn fitted(recording: &Recording) -> (RailCircuit, Diagnostics) {
    let mut diagnostics = Diagnostics::default();
    let fitted = fit(recording, 0, true, &mut diagnostics, &Control::default()).unwrap();
    (fitted.rails["a"].clone(), diagnostics)
}

#[test]
fn source_resistance_and_cross_term_are_recovered_within_three_standard_errors() {
    let rail = fitted(&supply(0.004, 0.0, 1)).0;
    assert_near(rail.v0_v, 12.1, 3.0 * rail.v0_stderr_v.unwrap());
    for (current, planted_ohm) in [("a", 0.02), ("b", 0.004)] {
        let stderr_ohm = rail.resistance_stderrs_ohm[current];
        assert_near(rail.resistances_ohm[current], planted_ohm, 3.0 * stderr_ohm);
        assert!(stderr_ohm < 1e-4);
    }
    assert_near(rail.rms_v.unwrap(), 0.005, 0.0003);
}

#[test]
fn a_current_that_shares_no_path_gets_no_term() {
    assert_eq!(Vec::from_iter(fitted(&supply(0.0, 0.0, 2)).0.resistances_ohm.keys()), ["a"]);
}

#[test]
fn the_bias_from_a_noisy_current_is_in_the_standard_error() {
    let rail = fitted(&supply(0.0, 0.6, 3)).0;
    let (found_ohm, stderr_ohm) = (rail.resistances_ohm["a"], rail.resistance_stderrs_ohm["a"]);
    assert!(found_ohm < 0.0196, "the noise has flattened the slope");
    assert_near(found_ohm, 0.02, 2.0 * stderr_ohm);
}

#[test]
fn a_steady_current_gives_a_constant_voltage_and_says_so() {
    let mut noise = Noise::new(4);
    let mut steady = |level: f64| (0..ROWS).map(|_| level + noise.normal(0.01)).collect();
    let columns = [("a.current", "A", steady(5.0)), ("a.voltage", "V", steady(11.9))];
    let (rail, diagnostics) = fitted(&Recording::new(1e-3, &columns));
    assert!(rail.resistances_ohm.is_empty() && diagnostics.has(Code::CircuitUndetermined));
    assert_near(rail.v0_v, 11.9, 1e-3);
}

#[test]
fn a_check_shows_the_volts_by_which_a_circuit_is_off() {
    let resistances_ohm = [("a".to_owned(), 0.02)].into();
    let rail = RailCircuit { v0_v: 12.13, resistances_ohm, ..RailCircuit::default() };
    let circuit = Circuit::new([("a".to_owned(), rail)].into(), false);
    let residual = &check(&supply(0.0, 0.0, 5), 0, &circuit, &Control::default()).unwrap()[0];
    assert_near(residual.bias_v, 0.03, 0.0005);
    assert_near(residual.rms_v, 0.03_f64.hypot(0.005), 0.0005);
    assert_eq!(residual.nominal.voltage_v, 12.0);
}

#[test]
fn microvolts_on_12_volts_keep_their_digits_across_blocks() {
    let mut moments = Moments::new(3);
    for block in 0..10 {
        let amperes = Vec::from_iter((0..100).map(|row| f64::from(100 * block + row) * 1e-6));
        let volts = amperes.iter().map(|it| 12.0 - 0.02 * it).collect();
        let doubled = amperes.iter().map(|it| 2.0 * it).collect();
        moments.add(&[amperes, volts, doubled]);
    }
    let regression = moments.regress(1, &[0]).unwrap();
    assert_near(regression.slopes[0], -0.02, 1e-9);
    assert_near(regression.intercept, 12.0, 1e-12);
    assert!(moments.regress(1, &[0, 2]).is_none());
}

#[test]
fn noise_is_measured_apart_from_the_edges() {
    let mut noise = Noise::new(6);
    let mut moments = Moments::new(1);
    moments.add(&[load_a(&mut noise).iter().map(|it| it + noise.normal(0.1)).collect()]);
    assert_near(moments.quiet_variance(0).sqrt(), 0.1, 0.01);
}
