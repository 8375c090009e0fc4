use serde_json::Value;

use crate::support::score::{Score, rms};
use crate::support::synthetic::{Campaign, Tables};
use crate::support::{assert_near, list, number, warns};

fn small(seed: u64) -> Campaign {
    Campaign { kernels: 6, ..Campaign::clean(seed) }
}

/// One kernel at an exact period, with no markers.
fn square_wave(seed: u64) -> Campaign {
    Campaign {
        pattern: "",
        rate_hz: 5e3,
        kernels: 1,
        repeats: 40,
        loop_multiples: &[1],
        call_s: 0.05..0.050_001,
        pause_s: 0.05,
        launch_delay_s: 0.0,
        ..Campaign::clean(seed)
    }
}

fn score(campaign: &Campaign) -> Score {
    let (analysis, truth) = campaign.analyze();
    Score::of(&analysis, &truth, campaign.pattern.len() as f64 * campaign.chip_s)
}

fn marker_s(tables: &Tables, marker: usize) -> f64 {
    number(&tables.truth["marker_starts_s"][marker])
}

#[track_caller]
fn assert_refused(tables: &Tables, words: &str) {
    match tables.analyze() {
        Ok(analysis) => panic!("not refused: {}", analysis["clock"]),
        Err(message) => assert!(message.contains(words), "{message}"),
    }
}

#[track_caller]
fn assert_markers_right(analysis: &Value, tables: &Tables) {
    for (marker, found) in list(&analysis["markers"]["starts_s"])
        .iter()
        .enumerate()
        .filter(|(_, found)| !found.is_null())
    {
        assert_near(found, marker_s(tables, marker), 3e-6);
    }
}

#[test]
fn drift_of_2000_ppm_either_way_keeps_every_marker() {
    for drift_ppm in [-2000.0, 2000.0] {
        let score = score(&Campaign { drift_ppm, ..Campaign::clean(1) });
        assert!(score.lost_outside_holes == 0 && score.jitter_s() < 1e-6, "{}", score.summary());
        assert!(
            score.drift_errors_ppm[0].abs() < 0.5 && rms(&score.energy_errors) < 0.003,
            "{}",
            score.summary()
        );
    }
}

#[test]
fn the_offset_is_the_traces_time_minus_the_targets_at_the_first_event() {
    let campaign = small(2);
    let (analysis, truth) = campaign.analyze();
    let expected_s = -635_000.0 - number(&truth["first_event_s"]) * campaign.drift_ppm * 1e-6;
    assert_near(
        &analysis["clock"]["offset_s"],
        expected_s,
        1.5 * number(&analysis["clock"]["offset_u95_s"]),
    );
    assert!(number(&analysis["clock"]["offset_u95_s"]) < 2e-6);
}

#[test]
fn any_pattern_is_found_among_kernels_that_look_like_it() {
    for pattern in ["101010101", "1110010", "11100010010", "0110100", "111"] {
        let score = score(&Campaign { pattern, kernels: 8, ..Campaign::rough(3) });
        assert!(
            score.lost_outside_holes == 0 && score.worst_marker_s() < 25e-6,
            "{pattern}: {}",
            score.summary()
        );
    }
}

#[test]
fn kernels_that_adjoin_or_continue_the_pattern_do_not_shift_it() {
    for (pause_s, look_alikes) in [(0.0, 0), (90e-6, 3)] {
        let score = score(&Campaign { pause_s, look_alikes, launch_delay_s: 5e-6, ..small(8) });
        assert!(
            score.lost_outside_holes == 0 && score.worst_marker_s() < 3e-6,
            "{}",
            score.summary()
        );
    }
}

#[test]
fn wander_of_several_chips_is_followed_and_reported() {
    let campaign = Campaign { wander_s: 200e-6, kernels: 40, ..Campaign::clean(4) };
    let (analysis, truth) = campaign.analyze();
    let score = Score::of(&analysis, &truth, 900e-6);
    assert!(
        score.lost_outside_holes == 0 && rms(&score.power_errors_w) < 0.15,
        "{}",
        score.summary()
    );
    assert!(
        number(&analysis["clock"]["wander_s"]) > 100e-6
            && number(&analysis["clock"]["residual_s"]) < 2e-6
    );
}

#[test]
fn holes_over_the_first_and_last_markers_lose_only_those() {
    let campaign = Campaign { holes: vec![(-0.01, 0.02), (0.4, 0.1), (0.98, 0.05)], ..small(5) };
    let (analysis, truth) = campaign.analyze();
    let score = Score::of(&analysis, &truth, 900e-6);
    assert!(
        analysis["markers"]["starts_s"][0].is_null()
            && analysis["markers"]["missed"] == 0
            && warns(&analysis, "lost in gaps")
    );
    assert!(score.lost_outside_holes == 0 && score.worst_marker_s() < 2e-6, "{}", score.summary());
}

#[test]
fn a_recording_of_only_the_middle_of_a_run_aligns() {
    let tables = Campaign::clean(6).tables();
    let kept_s = marker_s(&tables, 200) - 1e-4..marker_s(&tables, 260) - 1e-4;
    let tables = tables.edited(|row| kept_s.contains(&row[0]).then_some(row));
    let analysis = tables.analyze().unwrap();
    assert_eq!(analysis["markers"]["found"], 60);
    assert_markers_right(&analysis, &tables);
}

#[test]
fn two_slow_markers_around_one_long_kernel_are_enough() {
    let slow = Campaign {
        pattern: "1110010",
        chip_s: 0.1,
        rate_hz: 200.0,
        kernels: 1,
        repeats: 1,
        loop_multiples: &[1],
        call_s: 20.0..21.0,
        pause_s: 0.15,
        drift_ppm: 0.0,
        ..Campaign::clean(7)
    };
    let (mut analysis, truth) = slow.analyze();
    // One call does not show how its kernel varies, and has an interval only as itself.
    assert!(analysis["kernels"][0]["u95_j"].is_null());
    analysis["kernels"][0]["u95_j"] = analysis["regions"][0]["u95_j"].clone();
    let score = Score::of(&analysis, &truth, 0.7);
    assert!(
        score.marker_errors_s.len() == 2
            && score.worst_marker_s() < 5e-3
            && score.coverage() == 1.0,
        "{}",
        score.summary()
    );
}

#[test]
fn another_runs_events_are_refused_even_from_the_same_plan() {
    for seed in 10..14 {
        for campaign in [small(seed), Campaign { kernels: 6, ..Campaign::rough(seed) }] {
            for plan_seed in [seed, seed + 50] {
                let events =
                    Campaign { seed: seed + 50, plan_seed, ..campaign.clone() }.tables().events;
                assert_refused(&Tables { events, ..campaign.tables() }, "do not match");
            }
        }
    }
}

#[test]
fn calls_after_a_step_in_the_targets_clock_get_no_numbers() {
    let mut tables = Campaign::clean(15).tables();
    let step = |(line, row): (usize, &str)| {
        let mut cells: Vec<String> = row.split(',').map(str::to_owned).collect();
        for cell in cells.iter_mut().skip(3).filter(|_| line > 920) {
            *cell = (cell.parse::<i64>().unwrap() + 1_300_000).to_string();
        }
        cells.join(",") + "\n"
    };
    tables.events = tables.events.lines().enumerate().map(step).collect();
    let analysis = tables.analyze().unwrap();
    assert_markers_right(&analysis, &tables);
    assert!(
        list(&analysis["regions"])[459..]
            .iter()
            .all(|call| call["energy_j"].is_null() && call["left_out"] == "unconfirmed")
    );
}

#[test]
fn a_flat_trace_is_refused_with_or_without_noise() {
    for campaign in [small(16), square_wave(16)] {
        let noise = |time_s: f64| 0.05 * ((time_s * 1e7).sin() * 43758.5).fract();
        assert_refused(
            &campaign.tables().edited(|[time_s, ..]| Some([time_s, 2.0 + noise(time_s), 2.7])),
            "flat",
        );
        assert_refused(&campaign.tables().edited(|[time_s, ..]| Some([time_s, 2.0, 2.7])), "flat");
    }
}

#[test]
fn a_reversed_clamp_is_refused_and_named() {
    let with = |edit: fn([f64; 3]) -> [f64; 3]| small(17).tables().edited(|row| Some(edit(row)));
    assert_refused(
        &with(|[time_s, first_a, second_a]| [time_s, first_a, -second_a]),
        "`aux12` is reversed",
    );
    // Zeroed with current flowing, a reversed clamp still reads above zero.
    assert_refused(
        &with(|[time_s, first_a, second_a]| [time_s, 8.0 - first_a, 9.0 - second_a]),
        "reversed",
    );
    assert_refused(
        &with(|[time_s, first_a, second_a]| [time_s, 4.0 - 0.4 * first_a, second_a]),
        "`pcie12` falls",
    );
    assert_refused(
        &square_wave(17)
            .tables()
            .edited(|[time_s, first_a, second_a]| Some([time_s, 8.0 - first_a, 9.0 - second_a])),
        "do not match",
    );
}

#[test]
fn a_trace_that_holds_the_run_twice_is_ambiguous() {
    let mut tables = small(18).tables();
    let again = small(18)
        .tables()
        .edited(|[time_s, first_a, second_a]| Some([time_s + 2.0, first_a, second_a]));
    tables.samples += again.samples.split_once('\n').unwrap().1;
    assert_refused(&tables, "equally well");
}

#[test]
fn an_exactly_periodic_run_aligns_whole_and_is_ambiguous_in_part() {
    let with_markers = Campaign {
        kernels: 1,
        repeats: 100,
        loop_multiples: &[1],
        launch_delay_s: 0.0,
        ..Campaign::clean(19)
    };
    for (campaign, tolerance_s) in [(with_markers, 3e-6), (square_wave(19), 150e-6)] {
        let (analysis, truth) = campaign.analyze();
        assert_near(
            &analysis["clock"]["offset_s"],
            -635_000.0 - number(&truth["first_event_s"]) * campaign.drift_ppm * 1e-6,
            tolerance_s,
        );

        let mut fewer_events = campaign.tables();
        fewer_events.events =
            fewer_events.events.lines().take(30).map(|row| format!("{row}\n")).collect();
        assert_refused(&fewer_events, "equally well");
        let from_s = number(&truth["first_event_s"]) + 0.03;
        let to_s = number(&analysis["regions"][30]["start_s"]);
        assert_refused(
            &campaign.tables().edited(|row| (from_s..to_s).contains(&row[0]).then_some(row)),
            "equally well",
        );
    }
}

#[test]
fn without_markers_the_kernels_own_edges_give_their_energies() {
    let score = score(&Campaign {
        pattern: "",
        rate_hz: 20e3,
        kernels: 6,
        call_s: 5e-3..9e-3,
        pause_s: 4e-3,
        launch_delay_s: 3e-4,
        drift_ppm: -1500.0,
        ..Campaign::clean(20)
    });
    assert!(
        score.drift_errors_ppm[0].abs() < 10.0
            && rms(&score.power_errors_w) < 0.1
            && rms(&score.energy_errors) < 0.002,
        "{}",
        score.summary()
    );
}

#[test]
fn markers_too_fast_for_the_meter_are_refused() {
    assert_refused(&Campaign { rate_hz: 5e3, ..small(21) }.tables(), "too briefly");
}

#[test]
fn an_unlisted_kernel_cannot_move_a_periodic_run_by_one_period() {
    let (analysis, _) = square_wave(22).analyze();
    let cut_s = number(&analysis["regions"][39]["start_s"]) - 0.01;
    let mut tables = square_wave(22).tables().edited(|row| (row[0] < cut_s).then_some(row));
    let listed = tables.events.lines().enumerate().filter(|(line, _)| *line != 1);
    tables.events = listed.map(|(_, row)| format!("{row}\n")).collect();
    assert_refused(&tables, "equally well");
}

#[test]
fn kernels_that_outlast_their_events_are_refused() {
    let mut tables = Campaign { call_s: 2e-3..3e-3, ..small(23) }.tables();
    let end_early = |row: &str| match row.rsplit_once(',') {
        Some((rest, end_ns)) if row.starts_with("kernel") => {
            format!("{rest},{}\n", end_ns.parse::<i64>().unwrap() - 900_000)
        }
        _ => format!("{row}\n"),
    };
    tables.events = tables.events.lines().map(end_early).collect();
    assert_refused(&tables, "does not fall where they end");
}

#[test]
fn rows_far_apart_after_the_run_cost_nothing() {
    let mut tables = small(24).tables();
    tables.samples.extend((1..100).map(|row| format!("{row}00000,2.3,2.7\n")));
    assert_eq!(tables.analyze().unwrap()["markers"]["found"], 121);
}
