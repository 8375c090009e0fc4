use serde_json::{Value, json};

use crate::support::score::{Score, rms};
use crate::support::synthetic::{Campaign, IDLE_W};
use crate::support::{assert_near, list, named, number, warns};

fn small(seed: u64) -> Campaign {
    Campaign { kernels: 4, ..Campaign::clean(seed) }
}

fn left_out(analysis: &Value, reason: &str) -> usize {
    let calls = list(&analysis["regions"]).iter().filter(|call| call["left_out"] == reason);
    let counted: f64 =
        list(&analysis["kernels"]).iter().map(|kernel| number(&kernel["left_out"][reason])).sum();
    assert!(
        calls.clone().all(|call| call["energy_j"].is_null()) && calls.count() == counted as usize
    );
    counted as usize
}

#[test]
fn over_500_kernels_u95_covers_the_truth_without_being_wide() {
    let (mut clean, mut rough) = (Score::default(), Score::default());
    for seed in 0..12 {
        let (analysis, truth) = Campaign::clean(seed).analyze();
        clean.add(&analysis, &truth, 900e-6);
        let (analysis, truth) = Campaign::rough(seed).analyze();
        rough.add(&analysis, &truth, 3.25e-3);
    }
    for (score, jitter_s, power_w) in [(clean, 1e-6, 0.15), (rough, 10e-6, 0.25)] {
        assert!(score.coverage() >= 0.9 && score.interval_ratio() <= 3.5, "{}", score.summary());
        assert!(
            score.lost_outside_holes == 0 && score.jitter_s() <= jitter_s,
            "{}",
            score.summary()
        );
        assert!(
            rms(&score.power_errors_w) <= power_w && rms(&score.energy_errors) <= 0.003,
            "{}",
            score.summary()
        );
    }
}

/// A call also holds 25 µs at 90 W, which only the difference of two loop counts removes.
#[test]
fn a_single_calls_energy_has_its_tail_and_its_interval_holds() {
    for pause_s in [250e-6, 40e-6] {
        let (analysis, truth) = Campaign {
            pause_s,
            launch_delay_s: 5e-6,
            loop_multiples: &[1],
            repeats: 100,
            ..small(30)
        }
        .analyze();
        let true_j = |call: &Value| {
            number(&truth["kernels"][call["name"].as_str().unwrap()]["energy_j"]) + 90.0 * 25e-6
        };
        let calls = list(&analysis["regions"]);
        let covered = calls
            .iter()
            .filter(|call| {
                (number(&call["energy_j"]) - true_j(call)).abs() <= number(&call["u95_j"])
            })
            .count();
        assert!(
            (0.9..0.995).contains(&(covered as f64 / calls.len() as f64)),
            "{covered} of {}",
            calls.len()
        );
        assert_near(&analysis["idle"]["power_w"], IDLE_W, number(&analysis["idle"]["u95_w"]));
        for kernel in list(&analysis["kernels"]) {
            assert_eq!(kernel["method"], "mean");
            assert_near(&kernel["energy_j"], true_j(kernel), 0.001 * true_j(kernel));
        }
    }
}

#[test]
fn idle_the_part_above_it_and_the_rails_shares_are_recovered() {
    let (analysis, truth) = small(31).analyze();
    assert_near(&analysis["idle"]["power_w"], IDLE_W, 0.1);
    assert_near(&analysis["idle"]["cold_power_w"], IDLE_W, 0.05);
    for (name, expected) in truth["kernels"].as_object().unwrap() {
        let kernel = named(&analysis["kernels"], name);
        let above_idle_j =
            number(&expected["energy_j"]) * (1.0 - IDLE_W / number(&expected["power_w"]));
        assert_near(
            &kernel["above_idle_j"],
            above_idle_j,
            2.0 * number(&kernel["above_idle_u95_j"]),
        );
        assert!(number(&kernel["above_idle_u95_j"]) < 0.05 * above_idle_j);
        assert_near(&named(&kernel["rails"], "pcie12")["share"], 0.45, 0.003);
    }
    assert!(list(&analysis["regions"]).iter().all(|call| call["flags"] == json!([])));
    assert_eq!(analysis["uncertainty"]["assumed"], json!([]), "the tables are imported as exact");
}

#[test]
fn one_disturbed_call_counts_in_the_mean_and_is_trimmed_from_the_papers_figure() {
    let (clean, truth) = small(32).analyze();
    let start_s = number(&clean["regions"][40]["start_s"]);
    let spike = |[time_s, first_a, second_a]: [f64; 3]| {
        Some([
            time_s,
            first_a + if (1e-4..4e-4).contains(&(time_s - start_s)) { 9.0 } else { 0.0 },
            second_a,
        ])
    };
    let mut analysis = small(32).tables().edited(spike).analyze().unwrap();
    assert!(
        number(&analysis["regions"][40]["energy_j"])
            > 1.2 * number(&clean["regions"][40]["energy_j"])
    );
    let score = Score::of(&analysis, &truth, 900e-6);
    assert!(score.energy_errors.iter().any(|error| error.abs() > 0.02));
    for kernel in analysis["kernels"].as_array_mut().unwrap() {
        kernel["energy_j"] = kernel["trimmed_energy_j"].clone();
    }
    assert!(rms(&Score::of(&analysis, &truth, 900e-6).energy_errors) < 0.004);
}

#[test]
fn calls_that_touch_a_hole_a_missing_value_or_a_clip_are_left_out_and_counted() {
    let (clean, _) = small(33).analyze();
    let inside = |call: usize, time_s: f64| {
        (2e-4..2.1e-4).contains(&(time_s - number(&clean["regions"][call]["start_s"])))
    };
    let tables = small(33).tables().edited(|[time_s, first_a, second_a]| {
        let first_a = if inside(20, time_s) {
            f64::NAN
        } else if inside(30, time_s) {
            10.0
        } else {
            first_a
        };
        (!inside(10, time_s)).then_some([time_s, first_a, second_a])
    });
    let folder = tables.import();
    folder
        .json("import daq.csv --events events.csv --out capture --force --clip pcie12.current=10");
    let analysis = folder.json("analyze capture --circuit circuit.toml");
    assert_eq!((left_out(&analysis, "gap"), left_out(&analysis, "clipped")), (2, 1));
    assert!(
        warns(&analysis, "2 of 80 calls touch a gap")
            && warns(&analysis, "1 of 80 calls touch clipped")
    );
}

#[test]
fn a_recording_that_ends_within_a_calls_tail_says_how_much_it_lacks() {
    let (clean, _) = small(33).analyze();
    assert!(!warns(&clean, "has not settled by then"));
    let last = &clean["regions"][79];
    let end_s = number(&last["start_s"]) + number(&last["duration_s"]) + 30e-6;
    let cut = small(33).tables().edited(|row| (row[0] < end_s).then_some(row)).analyze().unwrap();
    assert_eq!(cut["regions"][79]["left_out"], "gap");
    assert!(warns(&cut, "1 of 80 calls end so near") && warns(&cut, " µs more"));
}

#[test]
fn a_ceiling_in_an_imported_current_counts_as_clipping() {
    let campaign = Campaign { look_alikes: 1, ..small(34) };
    let analysis = campaign
        .tables()
        .edited(|[time_s, first_a, second_a]| Some([time_s, first_a, second_a.min(4.3)]))
        .analyze()
        .unwrap();
    assert!(
        named(&analysis["kernels"], "k0")["energy_j"].is_null()
            && left_out(&analysis, "clipped") >= 20
    );
}

#[test]
fn rails_in_two_files_on_different_clocks_are_summed() {
    let tables = small(35).tables();
    let folder = tables.import();
    let whole = folder.json("analyze capture --circuit circuit.toml");
    let later = small(35)
        .tables()
        .edited(|[time_s, first_a, second_a]| Some([time_s + 77.0, first_a, second_a]))
        .samples;
    let column = |table: &str, kept: usize| {
        table
            .lines()
            .map(|row| row.split(',').collect::<Vec<_>>())
            .map(|cells| format!("{},{}\n", cells[0], cells[kept]))
            .collect::<String>()
    };
    folder.write("slot.csv", column(&tables.samples, 1));
    folder.write("cable.csv", column(&later, 2));
    folder.json("import slot.csv cable.csv --events events.csv --out two");
    let summed = folder.json("analyze two --circuit circuit.toml");
    assert_eq!(summed["power"], json!(["slot:power", "cable:power"]));
    assert_near(&summed["regions"][0]["start_s"], number(&whole["regions"][0]["start_s"]), 1e-6);
    assert_near(
        &summed["kernels"][0]["energy_j"],
        number(&whole["kernels"][0]["energy_j"]),
        number(&whole["kernels"][0]["u95_j"]) / 4.0,
    );
    folder.json("import daq.csv slot.csv --events events.csv --out twice");
    folder.refuses("analyze twice --circuit circuit.toml", &["`pcie12`", "twice"]);
}

#[test]
fn every_output_says_when_only_part_of_the_card_is_covered() {
    let folder = small(36).tables().import();
    folder.json(
        "import daq.csv --events events.csv --out capture --force --card-rails \
         pcie12,aux12,pcie3v3",
    );
    let info = folder.json("circuit apply capture --circuit circuit.toml");
    let analysis = folder.json("analyze capture --csv kernels.csv --calls-csv calls.csv");
    for result in [&info, &analysis] {
        assert_eq!(
            (&result["coverage"]["complete"], &result["coverage"]["missing"]),
            (&json!(false), &json!(["pcie3v3"]))
        );
        assert!(warns(result, "without pcie3v3"));
    }
    assert!(
        ["info capture", "analyze capture"]
            .iter()
            .all(|line| folder.text(line).contains("PART of the card"))
    );
    assert!(
        ["kernels.csv", "calls.csv"].iter().all(|file| folder
            .read(file)
            .lines()
            .skip(1)
            .all(|row| row.contains("without pcie3v3")))
    );
}

#[test]
fn the_csv_holds_the_figures_runs_no_formula_and_replaces_nothing() {
    let mut tables = small(37).tables();
    tables.events = tables.events.replace(",k1,", ",=1+1,");
    let folder = tables.import();
    let analysis = folder.json("analyze capture --circuit circuit.toml --csv kernels.csv");
    let energy = number(&named(&analysis["kernels"], "=1+1")["energy_j"]).to_string();
    assert!(
        folder
            .read("kernels.csv")
            .lines()
            .any(|row| row.starts_with("'=1+1,") && row.contains(&energy))
    );
    folder.refuses("analyze capture --circuit circuit.toml --csv kernels.csv", &["--force"]);
    folder.refuses("analyze capture", &["no voltage", "--circuit"]);
    folder.refuses("analyze capture --power dak:power", &["`daq`"]);
}

#[test]
fn work_that_no_event_lists_is_not_taken_for_idle() {
    for campaign in [small(38), Campaign { kernels: 5, ..Campaign::rough(38) }] {
        let mut tables = campaign.tables();
        let listed = |row: &&str| !row.starts_with("kernel") || row.contains(",k3,");
        tables.events =
            tables.events.lines().filter(listed).map(|row| format!("{row}\n")).collect();
        let analysis = tables.analyze().unwrap();
        assert_near(&analysis["idle"]["power_w"], IDLE_W, 0.5);
        assert!(warns(&analysis, "no event accounts for"));
    }
    let warm_up = |[time_s, first_a, second_a]: [f64; 3]| {
        Some([time_s, first_a + if time_s < 0.15 { 2.0 } else { 0.0 }, second_a])
    };
    let analysis = small(38).tables().edited(warm_up).analyze().unwrap();
    assert_near(&analysis["idle"]["cold_power_w"], IDLE_W, 0.1);
    assert!(warns(&analysis, "before the first event"));
}

#[test]
fn a_clamp_that_is_off_or_absent_never_passes_for_low_power() {
    let off_from = |from_s: f64| {
        let switch_off = |[time_s, first_a, second_a]: [f64; 3]| {
            Some([time_s, first_a, if time_s < from_s { second_a } else { 0.01 }])
        };
        small(39).tables().edited(switch_off).analyze().unwrap()
    };
    let (clean, truth) = small(39).analyze();
    let later = off_from(number(&clean["regions"][60]["start_s"]) - 1e-4);
    assert!(
        left_out(&later, "probe_off") + left_out(&later, "unconfirmed") == 20
            && warns(&later, "battery")
    );
    assert!(rms(&Score::of(&later, &truth, 900e-6).energy_errors) < 0.004);
    assert_eq!(off_from(0.0)["coverage"]["missing"], json!(["aux12"]));

    let mut tables = small(39).tables();
    tables.samples = tables
        .samples
        .lines()
        .map(|row| format!("{}\n", row.rsplit_once(',').unwrap().0))
        .collect();
    assert!(warns(&tables.analyze().unwrap(), "without aux12"));
}

#[test]
fn a_lag_as_long_as_a_chip_is_measured_and_undone() {
    let slow_markers =
        Campaign { lag_s: 250e-6..251e-6, chip_s: 300e-6, pause_s: 500e-6, ..small(40) };
    let slow_edges = Campaign {
        lag_s: 3e-3..3.01e-3,
        pattern: "",
        rate_hz: 20e3,
        call_s: 0.02..0.03,
        pause_s: 0.02,
        launch_delay_s: 2e-3,
        noise_a: 0.01,
        kernels: 2,
        ..small(40)
    };
    for campaign in [slow_markers, slow_edges] {
        let (analysis, truth) = Campaign { loop_multiples: &[1], ..campaign.clone() }.analyze();
        assert_near(
            &analysis["clock"]["time_constant_s"],
            campaign.lag_s.start,
            0.05 * campaign.lag_s.start,
        );
        let true_j = number(&truth["kernels"]["k0"]["energy_j"]) + 90.0 * 25e-6;
        let kernel = named(&analysis["kernels"], "k0");
        assert_near(&kernel["energy_j"], true_j, number(&kernel["u95_j"]).min(0.005 * true_j));
    }
}

#[test]
fn milliohms_typed_as_ohms_are_refused() {
    let folder = small(41).tables().import();
    folder.write("circuit.toml", folder.read("circuit.toml").replace("0.044", "44"));
    folder.refuses("analyze capture --circuit circuit.toml", &["`pcie12`", "in ohms"]);
}
