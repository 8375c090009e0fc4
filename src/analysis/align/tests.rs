use super::*;
use crate::analysis::planted::{Meter, Noise, Recording, Run, assert_near};

/// Twelve kernels of uneven lengths, each after a marker if `is_marked`.
fn run(is_marked: bool, seed: u64) -> Run {
    let (mut run, mut noise) = (Run::default(), Noise::new(seed));
    for _ in 0..12 {
        if is_marked {
            run.marker();
            run.pause(0.01);
        }
        run.kernel("work", noise.within(0.02..0.04), 200.0);
        run.pause(noise.within(0.02..0.04));
    }
    run
}

fn place(recording: &Recording, run: &Run, on: AlignOn) -> Result<Placement, Refusal> {
    let power = recording.power();
    let search = Search {
        trace: &Trace::spans(recording, &power).unwrap()[0],
        timeline: &Timeline::new(&run.events),
        rough_offset_s: None,
        near_miss: RefCell::default(),
        control: &Control::default(),
    };
    search.run(on).map_err(|stop| match stop {
        Stop::Refused(refusal) => refusal,
        Stop::Failed(error) => panic!("{error}"),
    })
}

#[track_caller]
fn assert_clock(placement: &Placement, meter: Meter, bound_s: f64) {
    for &(target_s, _) in &placement.detections {
        assert_near(placement.clock.to_trace_s(target_s), meter.time_s(target_s), bound_s);
    }
}

#[test]
fn markers_give_the_clock_to_a_tenth_of_a_sample_and_the_lag_to_5_percent() {
    let (run, meter) = (run(true, 1), Meter::USUAL);
    let placement = place(&meter.record(&run, 2), &run, AlignOn::Markers).unwrap();
    assert_eq!(placement.found(), 12);
    assert_clock(&placement, meter, Meter::STEP_S / 10.0);
    assert_near(placement.time_constant_s, meter.lag_s, 0.05 * meter.lag_s);
}

#[test]
fn drift_of_1500_ppm_either_way_is_measured_to_20_ppm() {
    for drift in [-1500e-6, 1500e-6] {
        let (run, meter) = (run(true, 3), Meter { drift, ..Meter::USUAL });
        let placement = place(&meter.record(&run, 4), &run, AlignOn::Markers).unwrap();
        assert_near(placement.clock.drift().unwrap(), drift, 20e-6);
    }
}

#[test]
fn a_marker_in_a_gap_is_lost_and_not_missed() {
    let (run, meter) = (run(true, 1), Meter::USUAL);
    let mut samples_w = meter.samples_w(&run, 2);
    let sixth_s = meter.time_s(seconds_between(0, run.events[10].start_ns));
    samples_w[(sixth_s / Meter::STEP_S) as usize..][..40].fill(f64::NAN);
    let recording = Recording::of_power(Meter::STEP_S, samples_w);
    let placement = place(&recording, &run, AlignOn::Markers).unwrap();
    assert_eq!((placement.found(), placement.detections[5].1), (11, Detection::Lost));
    assert_clock(&placement, meter, Meter::STEP_S / 10.0);
}

#[test]
fn a_trace_that_is_upside_down_is_refused_as_such() {
    let run = run(true, 1);
    let samples_w = Meter::USUAL.samples_w(&run, 2).iter().map(|watts| 300.0 - watts).collect();
    let placed = place(&Recording::of_power(Meter::STEP_S, samples_w), &run, AlignOn::Markers);
    assert_eq!(placed.unwrap_err(), Refusal::Inverted);
}

#[test]
fn the_events_of_another_run_are_refused() {
    for on in [AlignOn::Markers, AlignOn::Edges] {
        let [recorded, other] = [1, 5].map(|seed| run(on == AlignOn::Markers, seed));
        let placed = place(&Meter::USUAL.record(&recorded, 2), &other, on);
        assert!(matches!(placed, Err(Refusal::NoMatch { .. })), "{on:?}: {placed:?}");
    }
}

#[test]
fn edges_give_the_clock_to_half_a_sample_behind_a_fast_or_slow_lag() {
    for lag_s in [200e-6, 1.5e-3] {
        let (run, meter) = (run(false, 6), Meter { lag_s, ..Meter::USUAL });
        let placement = place(&meter.record(&run, 7), &run, AlignOn::Edges).unwrap();
        assert_eq!(placement.found(), 12);
        assert_clock(&placement, meter, Meter::STEP_S / 2.0);
        assert_near(placement.time_constant_s, lag_s, Meter::STEP_S / 2.0);
    }
}

#[test]
fn edges_whose_kernels_end_elsewhere_are_refused() {
    let mut run = run(false, 6);
    let recording = Meter::USUAL.record(&run, 7);
    run.events.iter_mut().for_each(|event| event.end_ns -= to_ns(0.008));
    assert_eq!(place(&recording, &run, AlignOn::Edges).unwrap_err(), Refusal::WrongEnds);
}

#[test]
fn a_channels_delay_and_lag_behind_the_markers_are_recovered() {
    let (run, meter) = (run(true, 1), Meter { lag_s: 700e-6, ..Meter::USUAL });
    let (recording, timeline) = (meter.record(&run, 8), Timeline::new(&run.events));
    let power = recording.power();
    let trace = &Trace::spans(&recording, &power).unwrap()[0];
    let early_s = |marker: &Timed<'_>| Some(meter.time_s(marker.start_s) - 300e-6);
    let starts_s = Vec::from_iter(timeline.of_kind(MARKER).map(early_s));
    let (delay_s, lag_s) =
        response(trace, &timeline, &starts_s, &Control::default()).unwrap().unwrap();
    assert_near(delay_s, 300e-6, Meter::STEP_S / 10.0);
    assert_near(lag_s, meter.lag_s, 0.05 * meter.lag_s);
}

#[test]
fn the_scan_finds_each_marker_within_a_bin_and_drops_its_echoes() {
    let (mut run, meter) = (Run::default(), Meter { lag_s: 50e-6, ..Meter::USUAL });
    for pause_s in [0.031, 0.047, 0.023, 0.04] {
        run.marker();
        run.pause(pause_s);
    }
    let (recording, timeline) = (meter.record(&run, 9), Timeline::new(&run.events));
    let power = recording.power();
    let search = Search {
        trace: &Trace::spans(&recording, &power).unwrap()[0],
        timeline: &timeline,
        rough_offset_s: None,
        near_miss: RefCell::default(),
        control: &Control::default(),
    };
    let (bin_s, high) = (Run::CHIP_S / 4.0, vec![4..16, 24..28]);
    let template = scan::BinaryTemplate { bin_s, bins: 36, high, origin: 4, min_correlation: 0.6 };
    let peaks = scan::scan(&search, &template, 4).unwrap().upright;
    assert_eq!(peaks.len(), 4, "{peaks:?}");
    for (peak, marker) in peaks.iter().zip(&timeline.events) {
        assert_near(peak.time_s, meter.time_s(marker.start_s), bin_s);
    }
}

#[test]
fn a_template_times_a_marker_to_a_twentieth_of_a_sample_at_any_phase() {
    let mut run = Run::default();
    run.marker();
    run.pause(0.01);
    let mut noise = Noise::new(10);
    let meters = Vec::from_iter((0..20).map(|_| Meter {
        lead_s: noise.within(0.01..0.011),
        drift: 0.0,
        ..Meter::USUAL
    }));
    let window = |(meter, seed): (&Meter, u64)| template::Window {
        points: (0..)
            .map(|n| f64::from(n) * Meter::STEP_S)
            .zip(meter.samples_w(&run, seed))
            .collect(),
        start_s: meter.lead_s + 300e-6,
    };
    let mut windows = Vec::from_iter(meters.iter().zip(0..).map(window));
    let (chips, chip_s) = ("1110010".chars().map(|it| it == '1').collect(), Run::CHIP_S);
    let shape = template::Shape { chips, chip_s, lead_s: chip_s, trail_s: chip_s };
    let template = template::Template::from_windows(&shape, chip_s / 32.0, &mut windows);
    assert_near(template.shift_s, -300e-6, Meter::STEP_S / 20.0);
    for (window, meter) in windows.iter_mut().zip(&meters) {
        window.start_s += noise.within(-400e-6..400e-6);
        let found = template.locate(window);
        assert_near(found.start_s, meter.lead_s, Meter::STEP_S / 20.0);
        assert_near(found.scale, 1.0, 0.01);
    }
}

fn best_pairs(landmarks_s: &[f64], candidates_s: &[f64]) -> Result<Vec<(usize, usize)>, Stop> {
    let visible_s = candidates_s[0] - 0.01..candidates_s[candidates_s.len() - 1] + 0.01;
    let matcher = matching::Matcher {
        landmarks_s,
        candidates_s,
        visible_s: std::slice::from_ref(&visible_s),
        tolerance_s: 1e-3,
        rough_offset_s: None,
    };
    matcher.best(&RefCell::default(), |_| Ok(true)).map(|fit| fit.pairs)
}

#[test]
fn landmarks_are_matched_among_as_many_look_alikes() {
    let mut noise = Noise::new(11);
    let landmarks_s = Vec::from_iter((0..50).map(|n| 0.1 * f64::from(n) + noise.within(0.0..0.04)));
    let with_look_alike = |target_s: &f64| {
        let time_s = 77.7 + 1.001 * target_s + noise.normal(1e-4);
        [time_s, time_s + noise.within(0.01..0.05)]
    };
    let candidates_s = Vec::from_iter(landmarks_s.iter().flat_map(with_look_alike));
    let planted = Vec::from_iter((0..50).map(|landmark| (landmark, 2 * landmark)));
    assert_eq!(best_pairs(&landmarks_s, &candidates_s).ok(), Some(planted));
}

#[test]
fn part_of_a_periodic_run_is_ambiguous() {
    let periodic_s = |count: u32| Vec::from_iter((0..count).map(|n| 0.1 * f64::from(n)));
    let matched = best_pairs(&periodic_s(40), &periodic_s(20));
    assert!(matches!(matched, Err(Stop::Refused(Refusal::Ambiguous { .. }))));
}
