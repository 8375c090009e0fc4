use super::forest::Forest;
use super::least_squares::Design;
use super::online::{Learner, Learning};
use super::term::Term;
use super::*;
use crate::analysis::planted::{Noise, assert_near};
use crate::signal::strict_toml::Document;
use crate::signal::{Control, Diagnostics};

/// Three counters from 0 to 1, in ten workloads.
fn table(rows: usize, seed: u64, mut power_w: impl FnMut(&mut [f64], &mut Noise) -> f64) -> Data {
    let mut noise = Noise::new(seed);
    let input = |name: &str| Input {
        name: name.into(),
        unit: None,
        role: Role::Counter,
        range: [0.0, 1.0],
    };
    let row = |number: usize| {
        let mut values = Vec::from_iter((0..3).map(|_| noise.within(0.0..1.0)));
        Row {
            line: number as u64,
            workload: number % 10,
            part: String::new(),
            power_w: power_w(&mut values, &mut noise),
            values,
            u95_w: f64::NAN,
            sensor_w: f64::NAN,
            time_s: f64::NAN,
            duration_s: f64::NAN,
        }
    };
    Data {
        workloads: (0..10).map(|it| it.to_string()).collect(),
        inputs: ["a", "b", "c"].map(input).into(),
        rows: (0..rows).map(row).collect(),
        ..Data::default()
    }
}

/// The third counter costs nothing.
fn plain_w(values: &[f64]) -> f64 {
    40.0 + 100.0 * values[0] + 30.0 * values[1]
}

fn noisy_table(rows: usize, seed: u64) -> Data {
    table(rows, seed, |values, noise| plain_w(values) + noise.normal(1.0))
}

fn trained(recipe: &Recipe, data: &Data) -> Predictor {
    train(recipe, &data.inputs, &data.all(), &Control::default()).unwrap().predictor
}

fn coefficient(predictor: &Predictor, name: &str) -> Option<f64> {
    predictor.terms.iter().find(|term| term.name == name).map(|term| term.coefficient)
}

fn mape_pct(data: &Data, power_w: impl Fn(&[f64]) -> f64) -> f64 {
    Errors::of(data.rows.iter().map(|row| (row, power_w(&row.values)))).unwrap().mape_pct
}

#[test]
fn squares_and_products_are_recovered_exactly() {
    let data = table(40, 1, |it, _| plain_w(it) + 12.0 * it[2] * it[2] - 8.0 * it[0] * it[1]);
    let predictor = trained(&Recipe::new(Family::QmlrI), &data);
    for (name, planted) in
        [("constant", 40.0), ("a", 100.0), ("c", 0.0), ("c^2", 12.0), ("a*b", -8.0)]
    {
        assert_near(coefficient(&predictor, name).unwrap(), planted, 1e-8);
    }
}

#[test]
fn a_fixed_idle_power_takes_the_constants_place() {
    let recipe = Recipe { idle_w: Some(40.0), ..Recipe::new(Family::Mlr) };
    let predictor = trained(&recipe, &table(20, 2, |values, _| plain_w(values)));
    assert_eq!(coefficient(&predictor, "constant"), Some(40.0));
    assert_near(coefficient(&predictor, "b").unwrap(), 30.0, 1e-9);
}

#[test]
fn standard_errors_are_those_of_the_planted_noise() {
    let (data, recipe) = (noisy_table(600, 3), Recipe::new(Family::Mlr));
    let rows = data.all();
    let statistics = Linear::new(&recipe, &data.inputs, &rows).unwrap().statistics(&data.inputs);
    // A uniform counter has a variance of a twelfth.
    let stderr = (12.0_f64 / 600.0).sqrt();
    for term in 0..3 {
        assert_near(statistics.stderrs_hc3[term].unwrap(), stderr, 0.15 * stderr);
        assert_near(statistics.vifs[term].unwrap(), 1.0, 0.03);
    }
}

#[test]
fn a_counter_that_is_the_sum_of_others_is_named_and_left_out() {
    let data = table(30, 4, |values, _| {
        values[2] = values[0] + values[1];
        plain_w(values)
    });
    let (recipe, rows) = (Recipe::new(Family::Mlr), data.all());
    let linear = Linear::new(&recipe, &data.inputs, &rows).unwrap();
    assert_eq!(linear.statistics(&data.inputs).collinear, ["c"]);
    assert_near(coefficient(&linear.predictor(), "a").unwrap(), 100.0, 1e-9);
}

#[test]
fn stepwise_drops_a_counter_that_explains_nothing() {
    // Each row comes twice, with the third counter at either end, so it cannot fit the noise.
    let mut data = noisy_table(30, 5);
    let twice = |row: &Row| {
        [0.0, 1.0].map(|c| Row { values: vec![row.values[0], row.values[1], c], ..row.clone() })
    };
    data.rows = data.rows.iter().flat_map(twice).collect();
    let predictor = trained(&Recipe { stepwise: true, ..Recipe::new(Family::Mlr) }, &data);
    assert_eq!(Vec::from_iter(predictor.terms.iter().map(|it| &it.name)), ["a", "b", "constant"]);
}

#[test]
fn a_held_out_workload_does_not_see_its_own_error() {
    let mut data = table(50, 6, |values, _| plain_w(values));
    data.rows.iter_mut().filter(|row| row.workload == 3).for_each(|row| row.power_w += 25.0);
    let held = held_out(&Recipe::new(Family::Mlr), &data.inputs, &data.all(), &Control::default());
    for (row, watts) in data.rows.iter().zip(held.unwrap().unwrap().0).skip(3).step_by(10) {
        assert_near(watts, plain_w(&row.values), 1e-8);
    }
}

#[test]
fn counters_are_chosen_in_the_order_of_their_planted_costs() {
    let data = noisy_table(100, 7);
    let together = select::Together { data: &data, groups: Vec::new() };
    let next = |chosen: &[usize]| select::next_by_r2(&together, Family::Mlr, &[2, 1, 0], chosen);
    assert_eq!((next(&[]).unwrap(), next(&[0]).unwrap()), (Some(0), Some(1)));
    // Of a variance of (100² + 30²) / 12 + 1, the noise is 1.
    assert_near(select::r2(&data, Family::Mlr, &[0, 1]).unwrap().unwrap(), 1.0 - 1.0 / 909.3, 5e-4);
}

#[test]
fn a_network_learns_a_saturating_power_to_half_a_percent() {
    let saturating = |it: &mut [f64], _: &mut Noise| 60.0 + 120.0 * (2.0 * it[0] + it[1]).tanh();
    let recipe = Recipe { hidden: Some(3), ..Recipe::new(Family::Bp) };
    let predictor = trained(&recipe, &table(40, 8, saturating));
    assert_near(mape_pct(&table(50, 9, saturating), |it| predictor.power_w(it)), 0.0, 0.5);
}

#[test]
fn trees_learn_a_factor_that_the_terms_miss() {
    let stepped = |it: &mut [f64], _: &mut Noise| if it[2] > 0.5 { 130.0 } else { 100.0 };
    let data = table(200, 10, stepped);
    let features = (0..3).map(|it| Term::of(&data.inputs, &[(it, 1.0)])).collect();
    let forest = Forest::grow(features, &data.all(), &[100.0; 200], 20, 0);
    assert!(forest.is_sound());
    assert_near(forest.corrected_w(200.0, &[0.5, 0.5, 0.2]), 200.0, 2.0);
    assert_near(forest.corrected_w(200.0, &[0.5, 0.5, 0.8]), 260.0, 2.6);
}

#[test]
fn auto_predicts_unseen_rows_better_than_the_noise_of_its_own() {
    let predictor = trained(&Recipe::new(Family::Auto), &noisy_table(40, 11));
    let exact = table(50, 12, |values, _| plain_w(values));
    assert_near(mape_pct(&exact, |it| predictor.power_w(it)), 0.0, 0.8);
}

#[test]
fn errors_keep_their_signs_in_the_bias_and_lose_them_in_the_mean() {
    let data = table(10, 13, |_, _| 100.0);
    let errors = Errors::of(data.rows.iter().zip([102.0, 92.0].into_iter().cycle())).unwrap();
    assert_near(errors.mape_pct, 5.0, 1e-9);
    assert_near(errors.geomean_pct, 4.0, 1e-9);
    assert_near(errors.bias_pct, -3.0, 1e-9);
    assert_near(errors.worst_pct, -8.0, 1e-9);
}

#[test]
fn a_slow_late_sensor_teaches_the_power_of_a_single_sample() {
    let learning =
        Learning { window_s: 0.1, delay_s: 0.05, lag_s: 0.0, readings: 30, refits: true };
    let (mut learner, mut noise) = (Learner::new(learning, 1, 0), Noise::new(14));
    let counts = Vec::from_iter((0..60).flat_map(|_| [noise.within(0.0..1.0); 7]));
    let power_w = |count: f64| 50.0 + 150.0 * count;
    let mut estimates = 0;
    for (sample, &count) in counts.iter().enumerate() {
        let time_s = sample as f64 * 0.01;
        if sample >= 20 && sample % 10 == 0 {
            let seen = counts[sample - 14..=sample - 5].iter().sum::<f64>() / 10.0;
            learner.reading(time_s, power_w(seen));
        }
        if let Some(watts) = learner.sample(time_s, &[count]) {
            assert_near(watts, power_w(count), 0.02 * power_w(count));
            estimates += 1;
        }
    }
    assert!(estimates > 100 && learner.fits_s.len() == 1);
}

fn state(name: &str, unit: &str, role: Role) -> Input {
    Input { name: name.into(), unit: Some(unit.into()), role, range: [0.0; 2] }
}

#[test]
fn vf_recovers_the_costs_of_events_of_the_clock_and_of_leakage() {
    let mut data = table(40, 15, |values, _| {
        let [rate, volts, hertz] = [2e9 * values[0], 0.8 + 0.4 * values[1], 5e8 + 1e9 * values[2]];
        values.copy_from_slice(&[rate, volts, hertz]);
        volts * volts * (3e-9 * rate + 2e-9 * hertz) + 1.5 * volts + 0.7
    });
    data.inputs = vec![
        state("a", "1/s", Role::Counter),
        state("voltage", "V", Role::Voltage),
        state("frequency", "Hz", Role::Frequency),
    ];
    let predictor = trained(&Recipe::new(Family::Vf), &data);
    for (name, planted) in [("a*V^2", 3e-9), ("V^2*f", 2e-9), ("V", 1.5), ("constant", 0.7)] {
        assert_near(coefficient(&predictor, name).unwrap(), planted, 1e-7 * planted);
    }
}

#[test]
fn flops_recovers_the_group_and_the_cost_of_its_idle_threads() {
    let mut data = table(40, 16, |values, _| {
        let (rate, threads) = (1e11 * values[0], (1.0 + 99.0 * values[1]).round());
        values[..2].copy_from_slice(&[rate, threads]);
        let idle = (threads / 16.0).ceil() * 16.0 - threads;
        72.0 + 1e-10 * rate * (1.0 + 0.7 * idle / threads)
    });
    (data.inputs[0].name, data.inputs[1].name) = ("operations".into(), "threads".into());
    let predictor = trained(&Recipe::new(Family::Flops), &data);
    for (name, planted) in
        [("constant", 72.0), ("operations", 1e-10), ("idle threads in groups of 16", 7e-11)]
    {
        assert_near(coefficient(&predictor, name).unwrap(), planted, 1e-8 * planted);
    }
}

#[test]
fn a_non_negative_fit_is_the_best_of_those_with_no_negative_term() {
    for seed in 0..20 {
        let data = table(12, seed, |values, noise| {
            values[2] = values[0] + values[1] + 0.2 * values[2];
            100.0 + 30.0 * values[0] - 5.0 * values[1] + noise.normal(10.0)
        });
        let terms = (0..3).map(|it| Term::of(&data.inputs, &[(it, 1.0)])).collect();
        let design = Design::new(terms, &data.all(), None);
        let gram = design.gram(&[1.0; 12]);
        let subsets =
            (0..8).map(|bits| design.solve(&gram, 0.0, (0..3).filter(|it| bits >> it & 1 == 1)));
        let allowed = subsets.filter(|fit| fit.coefficients().rows(0, 3).min() >= 0.0);
        let best = allowed.min_by(|a, b| a.squares().total_cmp(&b.squares())).unwrap();
        assert!(
            (design.solve_non_negative(&gram).coefficients() - best.coefficients()).amax() < 1e-6
        );
    }
}

#[test]
fn auto_keeps_a_counter_that_clearly_lowers_the_power() {
    let stalled = |it: &mut [f64], _: &mut Noise| 30.0 + plain_w(it) - 25.0 * it[2];
    let predictor = trained(&Recipe::new(Family::Auto), &table(40, 17, stalled));
    assert_near(mape_pct(&table(50, 18, stalled), |it| predictor.power_w(it)), 0.0, 0.1);
}

#[test]
fn auto_does_not_multiply_the_noise_of_a_unit_that_its_table_hardly_uses() {
    for seed in 0..10 {
        let data = table(20, seed, |values, noise| {
            values[2] *= 0.01;
            plain_w(values) + noise.normal(5.0)
        });
        let predictor = trained(&Recipe::new(Family::Auto), &data);
        assert_near(predictor.power_w(&[0.5, 0.5, 1.0]), 105.0, 15.0);
        let highest_w = data.rows.iter().map(|row| row.power_w).fold(0.0, f64::max);
        assert!((highest_w..=1.5 * highest_w).contains(&predictor.power_w(&[100.0; 3])));
    }
}

#[test]
fn cleaning_takes_out_and_names_the_planted_faults_alone() {
    let mut data = noisy_table(30, 19);
    let sound = data.clone();
    for name in ["zero", "fixed", "rare", "sum"] {
        data.inputs.push(Input { name: name.into(), ..data.inputs[0].clone() });
    }
    for row in &mut data.rows {
        let rare = if row.line < 10 { row.line as f64 } else { f64::NAN };
        row.values.extend([0.0, 7.0, rare, row.values[0] + row.values[2]]);
    }
    (data.rows[0].power_w, data.rows[1].power_w) = (0.0, f64::NAN);
    data.rows[2].values[1] = f64::NAN;
    let mut diagnostics = Diagnostics::default();
    prepare(&mut data, true, |_| false, &mut diagnostics).unwrap();
    assert!(data.rows.iter().map(|it| &it.values).eq(sound.rows[3..].iter().map(|it| &it.values)));
    let said = diagnostics.warnings();
    let planted = [
        "2 row(s) have no power",
        "`rare` is missing in 20 of 28",
        "1 row(s) have no `b`",
        "`zero` is all zero",
        "`fixed` is constant",
        "`sum` is collinear with `a` and `c`",
    ];
    assert_eq!(said.len(), planted.len(), "{said:?}");
    said.iter()
        .zip(planted)
        .for_each(|(message, start)| assert!(message.starts_with(start), "{message}"));
}

#[test]
fn a_file_gives_back_its_model_and_one_that_cannot_be_evaluated_is_refused() {
    let data = table(200, 20, |it, _| plain_w(it) * if it[2] > 0.5 { 1.3 } else { 1.0 });
    let model = Fitted::new(&Recipe::default(), &data, None, &Control::default()).unwrap().model;
    assert!(model.predictor.forest.is_some() && model.predictor.bounds.is_some());
    let parse = |text: &str| Model::parse(&Document::new("m.toml", text));
    let text = model.to_text().unwrap();
    assert_eq!(parse(&text).unwrap(), model);
    assert!(parse(&text[..text.len() / 2]).unwrap_err().cause.contains("cut short"));
    let fewer_inputs = Model { inputs: model.inputs[..2].to_vec(), ..model.clone() };
    let crossed = text.replace("\npower_w = [", "\npower_w = [1e9, 0]\n# ");
    for unsound in [fewer_inputs.to_text().unwrap(), crossed] {
        assert!(parse(&unsound).unwrap_err().cause.contains("do not fit together"));
    }
}

#[test]
fn the_interval_holds_nineteen_unseen_rows_in_twenty() {
    let noisy = |it: &mut [f64], noise: &mut Noise| plain_w(it) * (1.0 + noise.normal(0.02));
    let (data, recipe) = (table(2000, 21, noisy), Recipe::new(Family::Mlr));
    let model = Fitted::new(&recipe, &data, None, &Control::default()).unwrap().model;
    assert_near(model.validation.u95_share.unwrap(), 1.96 * 0.02, 0.002);
}
