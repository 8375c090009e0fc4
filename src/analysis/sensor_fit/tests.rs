use super::correction_tests::Table;
use super::least_squares::{Equations, LEVEL, Parameters, Row, Spread};
use super::line::Point;
use super::timing::Problem;
use super::*;
use crate::analysis::planted::{Noise, Recording, Run, assert_near};
use crate::analysis::sensors::Series;
use crate::calibration::{SensorCertificate, SensorIdentity};
use crate::signal::{
    Block, Channel, Column, Control, Source, Storage, Stream, seconds_between, to_ns,
};

const BIN_S: f64 = 0.005;
const POLL_S: f64 = 0.01;
const NAMES: [&str; 2] = ["sensor", "meter"];

/// Twelve seconds in bins, at levels and for times that are uneven.
fn load_w(seed: u64) -> Vec<f64> {
    let (mut watts, mut noise) = (Vec::new(), Noise::new(seed));
    while watts.len() < 2400 {
        watts.extend(vec![noise.within(50.0..250.0); noise.within(10.0..80.0) as usize]);
    }
    watts.truncate(2400);
    watts
}

fn reference(watts: &[f64]) -> Reference {
    Reference::new(0, 0.0, BIN_S, BIN_S, watts.into())
}

fn mean_w(watts: &[f64], from_s: f64, to_s: f64) -> f64 {
    let (from, to) = (from_s / BIN_S, to_s / BIN_S);
    let share = |bin: usize| (to.min(bin as f64 + 1.0) - from.max(bin as f64)) / (to - from);
    (from as usize..=to as usize).map(|bin| share(bin) * watts[bin]).sum()
}

/// It reads 0.95 of the mean over its window, plus 4 W.
#[derive(Clone, Copy)]
struct Sensor {
    period_s: f64,
    window_s: f64,
    /// On the load's axis, when its first poll is.
    start_s: f64,
}

impl Sensor {
    const USUAL: Self = Self { period_s: 0.1013, window_s: 0.1, start_s: 1.234 };
    const PHASE_S: f64 = 0.037;

    /// Ten seconds of polls.
    fn record(self, watts: &[f64]) -> Recording {
        let poll = |number: u32| {
            let update = ((f64::from(number) * POLL_S + Self::PHASE_S) / self.period_s).floor();
            let end_s = self.start_s + update * self.period_s - Self::PHASE_S;
            let noise_w = Noise::new(update as u64).normal(0.2);
            0.95 * mean_w(watts, end_s - self.window_s, end_s) + 4.0 + noise_w
        };
        Recording::of_power(POLL_S, (0..1000).map(poll).collect())
    }
}

fn series(source: &dyn Source) -> Series<'_> {
    Series { source, stream: 0, channel: 0 }
}

fn updates(recording: &dyn Source) -> Updates {
    Updates::read(series(recording)).unwrap()
}

/// The truth lies within the interval, and that is no wider than `most`.
#[track_caller]
fn assert_covers(found: Bounded, planted: f64, most: f64) {
    assert_near(found.value, planted, found.u95);
    assert!(found.u95 <= most, "{found:?} is wider than {most}");
}

#[test]
fn the_update_period_is_recovered_far_below_one_poll() {
    for period_s in [0.0237, 0.1013, 0.4871] {
        let updates = updates(&Sensor { period_s, ..Sensor::USUAL }.record(&load_w(1)));
        let (period, intervals) = (updates.period.unwrap(), (10.0 / period_s).floor() - 1.0);
        assert_near(period.value, period_s, POLL_S / intervals);
        // With no jitter the misses wander by under two polls.
        assert_covers(period, period_s, 4.0 * POLL_S / intervals);
    }
}

#[test]
fn the_period_of_a_sensor_with_jitter_is_covered_nine_times_in_ten() {
    let is_covered = |seed: &u64| {
        let (mut noise, mut due_s, mut watts) = (Noise::new(*seed), 0.0, 0.0);
        let poll = |number: u32| {
            if f64::from(number) * POLL_S >= due_s {
                due_s += 0.1013 + noise.normal(0.004);
                watts += 1.0;
            }
            watts
        };
        let period = updates(&Recording::of_power(POLL_S, (0..1000).map(poll).collect())).period;
        period.is_some_and(|it| (it.value - 0.1013).abs() <= it.u95 && it.u95 < 0.002)
    };
    assert!((0..400).filter(is_covered).count() >= 360);
}

#[test]
fn updates_are_timed_to_a_quarter_of_a_poll() {
    let sensor = Sensor::USUAL;
    let list = updates(&sensor.record(&load_w(1))).list;
    for (number, update) in list.iter().enumerate().skip(1) {
        assert_near(update.time_s, number as f64 * sensor.period_s - Sensor::PHASE_S, POLL_S / 4.0);
    }
}

#[test]
fn a_sensor_that_outruns_its_polls_is_given_no_period() {
    let updates = updates(&Sensor { period_s: 0.003, ..Sensor::USUAL }.record(&load_w(1)));
    assert!(updates.outruns_polls && updates.period.is_none());
}

#[test]
fn a_counter_gives_its_power_across_a_wrap() {
    let joules = |poll: u32| (120.0 * 0.1013 * (f64::from(poll) * POLL_S / 0.1013).floor()) % 700.0;
    let recording = Recording::new(POLL_S, &[("energy", "J", (0..1000).map(joules).collect())]);
    let updates = updates(&recording);
    assert!(updates.is_counter && updates.list.len() > 90);
    updates.list.iter().for_each(|update| assert_near(update.watts, 120.0, 3.0));
}

#[test]
fn the_step_of_the_readings_is_their_common_divisor() {
    let readings = [3, 17, 40, 41, 77, 90, 121, 500].map(|steps| 20.1 + 0.25 * f64::from(steps));
    assert_eq!(updates::quantum(readings.into_iter()), Some(0.25));
    assert_eq!(updates::quantum(readings.into_iter().take(3)), None);
}

#[test]
fn a_reference_gives_the_mean_of_any_window_and_none_across_a_gap() {
    let mut watts = load_w(2);
    watts[1000] = f64::NAN;
    let reference = reference(&watts);
    for (from_s, to_s) in [(0.0123, 0.9871), (5.0071, 11.3), (7.001, 7.009)] {
        assert_near(reference.mean_w(from_s, to_s), mean_w(&watts, from_s, to_s), 1e-7);
    }
    assert!(reference.mean_w(4.9, 5.1).is_nan() && reference.mean_w(11.9, 12.1).is_nan());
}

#[test]
fn a_step_behind_a_lag_loses_its_height_times_the_lag() {
    let lagged = reference(&[[50.0; 400], [150.0; 400]].concat()).behind(0.05);
    assert_near(lagged.mean_w(2.0, 3.0), 150.0 - 100.0 * 0.05, 1e-6);
}

#[test]
fn the_best_correlation_is_at_the_planted_offset_despite_holes() {
    let fixed = Vec::from_iter((0..).map(|bin| f64::from(bin) * BIN_S).zip(load_w(3)));
    let mut moving = Vec::from_iter(fixed[700..1500].iter().map(|it| (it.0 + 40.0, 0.5 * it.1)));
    moving[200..300].iter_mut().for_each(|point| point.1 = f64::NAN);
    assert_near(peaks::best_offsets_s(&moving, &fixed, BIN_S, 3)[0], -40.0, BIN_S / 2.0);
}

#[test]
fn the_descent_recovers_offset_drift_and_window_from_a_rough_start() {
    let watts = load_w(4);
    let update = |number: u32| {
        let time_s = 0.1 * f64::from(number);
        let middle_s = time_s + 1.0 + 800e-6 * (time_s - 5.0);
        let watts = 0.9 * mean_w(&watts, middle_s - 0.125, middle_s + 0.125) + 7.0;
        Update { time_s, watts, span_s: 0.0, time_stderr_s: 0.0, follows_hole: false }
    };
    let start = Timing { offset_s: 1.06, pivot_s: 5.0, window_s: 0.1, ..Timing::default() };
    let timing =
        Problem::plain(&reference(&watts), &Vec::from_iter((0..100).map(update))).refine(start);
    assert_near(timing.offset_s, 1.0, 1e-5);
    assert_near(timing.rate, 800e-6, 5e-6);
    assert_near(timing.window_s, 0.25, 1e-4);
}

#[test]
fn a_sensors_window_offset_and_gain_are_recovered_with_nothing_known_of_its_clock() {
    let watts = load_w(5);
    let sensor = Sensor { window_s: 0.25, ..Sensor::USUAL };
    let updates = updates(&sensor.record(&watts));
    let fit =
        Fit::of_powers(&updates, &reference(&watts), false, NAMES, &Control::default()).unwrap();
    assert_covers(fit.window_s.unwrap(), 0.25, 0.02);
    assert_covers(fit.line.gain, 0.95, 0.01);
    assert_covers(fit.line.offset_w, 4.0, 1.5);
    assert_near(fit.on_reference_s(5.0).value, 5.0 + sensor.start_s - 0.125, POLL_S / 4.0);
    assert_eq!(fit.lag_s.map(|it| it.value), Some(0.0));
}

#[test]
fn a_lag_is_told_from_a_window() {
    let watts = load_w(6);
    let mut level_w = watts[0];
    let lagged_w = Vec::from_iter(watts.iter().map(|watts| {
        let before_w = level_w;
        level_w = watts + (level_w - watts) * (-BIN_S / 0.15).exp();
        before_w.midpoint(level_w)
    }));
    let updates = updates(&Sensor::USUAL.record(&lagged_w));
    let fit =
        Fit::of_powers(&updates, &reference(&watts), false, NAMES, &Control::default()).unwrap();
    assert_covers(fit.lag_s.unwrap(), 0.15, 0.015);
}

#[test]
fn powers_that_were_not_recorded_together_are_refused() {
    let updates = updates(&Sensor::USUAL.record(&load_w(7)));
    let fit = Fit::of_powers(&updates, &reference(&load_w(8)), false, NAMES, &Control::default());
    assert_eq!(fit.unwrap_err().kind, crate::signal::ErrorKind::Alignment);
}

#[test]
fn a_known_load_gives_the_window_without_a_meter() {
    let (mut run, mut noise, mut watts) = (Run::default(), Noise::new(9), Vec::new());
    while watts.len() < 2400 {
        let [busy, idle] = [(); 2].map(|()| noise.within(20.0..80.0) as usize);
        run.kernel("work", busy as f64 * BIN_S, 200.0);
        run.pause(idle as f64 * BIN_S);
        watts.extend([vec![200.0; busy], vec![Run::IDLE_W; idle]].concat());
    }
    let updates = updates(&Sensor::USUAL.record(&watts));
    let load = Load::of(&run.events, false).unwrap();
    let fit = load.fit(&updates, false, NAMES, &Control::default()).unwrap().1;
    assert_covers(fit.window_s.unwrap(), 0.1, 0.01);
}

/// Readings of `0.95 × reference + 4 W` whose middle bulges by `bend_w`.
fn points(bend_w: f64, seed: u64) -> Vec<Point> {
    let mut noise = Noise::new(seed);
    let point = |_| {
        let across = noise.within(-1.0..1.0);
        let reference_w = 150.0 + 100.0 * across;
        let error_w = bend_w * (1.0 - across * across) + noise.normal(0.5);
        Point { reference_w, sensor_w: 0.95 * reference_w + 4.0 + error_w, unsteady_w: 0.0 }
    };
    (0..60).map(point).collect()
}

#[test]
fn glitches_are_set_aside_and_do_not_move_the_line() {
    let mut points = points(0.0, 10);
    points.iter_mut().step_by(10).for_each(|point| point.sensor_w += 300.0);
    let line = Line::fit(&points, Some(0.001)).unwrap();
    assert_near(line.gain.value, 0.95, 0.004);
    assert_near(line.offset_w.value, 4.0, 0.6);
    assert!(line.weights.iter().enumerate().all(|(n, &it)| (it == 0.0) == (n % 10 == 0)));
    assert_near(line.inverse().linear().apply(line.linear().apply(123.0)), 123.0, 1e-9);
}

#[test]
fn a_planted_bend_is_measured() {
    let bend_w = Line::fit(&points(2.0, 11), Some(0.001)).unwrap().bend_w.unwrap();
    assert_near(bend_w.value, 2.0, 0.6);
    assert!(bend_w.u95 < 1.0);
}

#[test]
fn an_interval_covers_nine_times_in_ten_even_where_errors_last() {
    let mut noise = Noise::new(12);
    let is_covered = |_: &u32| {
        let derivatives = Parameters::ith(LEVEL, 1.0);
        let errors = Vec::from_iter((0..20).flat_map(|_| [noise.normal(1.0); 4]));
        let error = errors.iter().sum::<f64>() / 80.0;
        let row = |it: &f64| Row { derivatives, residual: it - error, weight: 1.0 };
        let rows = Vec::from_iter(errors.iter().map(row));
        error.abs() <= Spread::of(&rows, Equations::default()).u95(&[(LEVEL, 1.0)])
    };
    // The formula alone would cover 27 of them.
    assert!((0..40).filter(is_covered).count() >= 36);
}

#[test]
fn a_certificate_undoes_the_gain_offset_and_age() {
    let (watts, sensor) = (load_w(13), Sensor::USUAL);
    let mut certificate = SensorCertificate::new(SensorIdentity::default(), false);
    let figures = &mut certificate.figures;
    (figures.gain, figures.offset_w) = (Some(0.95), Some(4.0));
    (figures.window_s, figures.age_s) = (Some(sensor.window_s), Some(sensor.window_s / 2.0));
    figures.update_period_s = Some(sensor.period_s);
    let rows = Correction::new(series(&sensor.record(&watts)), &certificate).unwrap().rows();
    let corrected_w = rows.columns[0].scaled(&crate::signal::Scale::IDENTITY);
    let error_w = |row: usize| {
        let middle_s = sensor.start_s + seconds_between(0, rows.times_ns[row]);
        (corrected_w[row] - mean_w(&watts, middle_s - 0.05, middle_s + 0.05)).abs()
    };
    let errors_w = Vec::from_iter((2..rows.rows() - 1).map(error_w));
    assert!(errors_w.len() > 90);
    assert_near(errors_w.iter().sum::<f64>() / errors_w.len() as f64, 0.0, 0.5);
}

#[test]
fn the_misfit_is_the_error_that_lasts_and_not_the_noise() {
    let misfit_w = |lasting_w: f64| {
        let mut noise = Noise::new(14);
        let point = |number: u32| {
            let (phase, reference_w) = (number / 50, 50.0 + 50.0 * f64::from(number / 50 % 5));
            let error_w = noise.normal(2.0) + if phase % 2 == 0 { lasting_w } else { -lasting_w };
            Point { reference_w, sensor_w: 0.95 * reference_w + error_w, unsteady_w: 0.0 }
        };
        Line::fit(&Vec::from_iter((0..1000).map(point)), Some(0.001)).unwrap().held_out.misfit_w
    };
    assert!(misfit_w(0.0) < 0.3);
    assert_near(misfit_w(3.0), 3.0, 0.4);
}

#[test]
fn the_picture_shows_a_steps_response_and_marks_what_was_held_out() {
    let levels_w = [60.0, 200.0, 90.0, 250.0, 70.0, 220.0, 60.0, 180.0];
    let bins = [410, 270, 330, 250, 310, 290, 260, 280];
    let watts = Vec::from_iter(levels_w.iter().zip(bins).flat_map(|(&it, bins)| vec![it; bins]));
    let mut updates = updates(&Sensor { window_s: 0.4, ..Sensor::USUAL }.record(&watts));
    let (later, reference) = (updates.list.split_off(80), reference(&watts));
    let fit = Fit::of_powers(&updates, &reference, false, NAMES, &Control::default()).unwrap();
    let picture = SensorPicture::new(&fit, &reference, &later, updates.spacing_s);
    assert_eq!(picture.readings.iter().filter(|it| it.is_held_out).count(), later.len());
    for reading in &picture.readings {
        assert_near(reading.reference_w, mean_w(&watts, reading.at - 0.2, reading.at + 0.2), 2.0);
    }
    assert!(picture.steps.len() > 50);
    for [after_s, read, expected] in picture.steps {
        let planted = (0.5 + after_s / 0.4).clamp(0.0, 1.0);
        [read, expected].into_iter().for_each(|share| assert_near(share, planted, 0.03));
    }
}

/// Ten seconds at 11 W, with a brief dip to 4 W at each of these bins.
fn dips_w(bins: [usize; 2]) -> Vec<f64> {
    let is_low = |bin: usize| bins.iter().any(|&from| (from..from + 25).contains(&bin));
    (0..2400).map(|bin| if is_low(bin) { 4.0 } else { 11.0 }).collect()
}

#[test]
fn two_brief_edges_in_noise_match_only_at_their_own_distance() {
    let (watts, mut noise) = (dips_w([100, 2000]), Noise::new(15));
    let rows = Vec::from_iter(watts[40..2200].iter().map(|it| 0.8 * it + 3.0 + noise.normal(0.6)));
    let updates = Updates::pooled(series(&Recording::of_power(BIN_S, rows))).unwrap();
    let fit = |watts: &[f64]| {
        Fit::of_powers(&updates, &reference(watts), false, NAMES, &Control::default())
    };
    let found = fit(&watts).unwrap();
    assert!(found.verdict.correlation < 0.985);
    assert_near(found.on_reference_s(5.0).value, 5.0 + 41.0 * BIN_S, 0.01);
    for other in [[100, 1900], [100, 2100], [700, 2000]] {
        assert!(fit(&dips_w(other)).is_err(), "{other:?}");
    }
}

#[test]
fn uneven_rows_are_pooled_by_the_time_before_each() {
    let times_s = (0..).scan(0.0, |time_s, row| {
        *time_s += if row % 5 == 0 { 0.04 } else { 0.005 };
        Some(*time_s)
    });
    let rows = Block {
        times_ns: times_s.take(501).map(to_ns).collect(),
        columns: vec![Column::Numbers(
            (0..501).map(|row| f64::from(row % 5 == 0) * 6.0 + 4.0).collect(),
        )],
    };
    let channels = vec![Channel::new("dram", Some("W"), Storage::Number)];
    let recording = Table::new(Stream::timed("rapl", "rapl", "planted", channels), rows);
    updates(&recording).list.iter().for_each(|update| assert_near(update.watts, 8.0, 1e-6));
}
