//! Idle levels, calls, settling and budgets, against a card whose every watt is known.

use super::amounts::Amounts;
use super::budget::{Budget, ChannelLevel};
use super::calls::{Call, Flag, LeftOut};
use super::figures::{Figures, Repeats, Scatter};
use super::idle::Idle;
use super::kernels::{self, Method};
use super::settling::{flag_states, keep_one_state};
use crate::analysis::align::{AlignOn, Alignment, Timeline};
use crate::analysis::planted::{Meter, Noise, Recording, Run, assert_near};
use crate::analysis::power::PerRail;
use crate::analysis::trace::Trace;
use crate::signal::{Code, Control, Diagnostics, Effect, ErrorTerm, KERNEL, Source};

const CALL_S: f64 = 0.02;

/// A marker, a call at each of these powers, and an uneven pause.
fn run(calls_w: &[f64]) -> Run {
    let (mut run, mut noise) = (Run::default(), Noise::new(1));
    for &watts in calls_w {
        run.marker();
        run.pause(0.01);
        run.kernel("work", CALL_S, watts);
        run.pause(noise.within(0.02..0.04));
    }
    run
}

fn budget_of(recording: &Recording, errors: Vec<ErrorTerm>) -> Budget {
    let mut stream = recording.contents().streams[0].clone();
    stream.channels[0].errors = errors;
    let level = ChannelLevel { summary: recording.summaries(0).unwrap()[0], quantisation: None };
    let mut budget = Budget::new(Some(0.0));
    budget.add_power(&stream, &recording.power(), &[level], &mut Diagnostics::default());
    budget
}

fn measured<'a>(recording: &Recording, run: &'a Run) -> (Idle, Vec<Call<'a>>, Diagnostics) {
    let (power, timeline) = (recording.power(), Timeline::new(&run.events));
    let (mut diagnostics, control) = (Diagnostics::default(), Control::default());
    let traces = Trace::spans(recording, &power).unwrap();
    let alignment = Alignment::new(traces, &timeline, AlignOn::Markers, &mut diagnostics, &control)
        .unwrap_or_else(|unaligned| panic!("{}", unaligned.error));
    let idle = Idle::measure(&alignment, &timeline, &mut diagnostics, &control).unwrap();
    let kernels = timeline.events.iter().enumerate().filter(|it| it.1.event.kind == KERNEL);
    let calls = kernels.map(|(at, &timed)| Call::measure(&alignment, timed, &idle, at).unwrap());
    let calls = calls.collect();
    (idle, calls, diagnostics)
}

#[test]
fn idle_between_kernels_cold_idle_and_noise_are_recovered() {
    let run = run(&[200.0; 12]);
    // In parts of only a few time constants, the noise of the lag's correction would count too.
    let meter = Meter { lead_s: 2.1, ..Meter::USUAL };
    let (idle, ..) = measured(&meter.record(&run, 2), &run);
    for (level, planted_w) in [(idle.between, Run::IDLE_W), (idle.cold, Run::COLD_W)] {
        let level = level.unwrap();
        assert_near(level.rails_w[0], planted_w, 3.0 * level.stderr_w);
        assert!(level.stderr_w < 0.05);
    }
    let density = Meter::USUAL.noise_w.powi(2) * Meter::STEP_S;
    assert_near((idle.noise[0] / density).sqrt(), 1.0, 0.4);
}

#[test]
fn work_that_no_event_lists_is_kept_out_of_the_idle_level() {
    let mut run = run(&[200.0; 8]);
    run.draw(0.02, 180.0);
    run.pause(0.02);
    run.marker();
    run.pause(0.02);
    let (idle, _, diagnostics) = measured(&Meter::USUAL.record(&run, 3), &run);
    assert!(diagnostics.has(Code::UnlistedWork));
    assert_near(idle.near(15).unwrap().rails_w[0], Run::IDLE_W, 0.1);
}

#[test]
fn a_call_gets_back_the_energy_that_a_slow_supply_delivers_late() {
    let (run, meter) = (run(&[200.0; 20]), Meter { lag_s: 1e-3, drift: 0.0, ..Meter::USUAL });
    let recording = meter.record(&run, 4);
    let budget = budget_of(&recording, Vec::new());
    let mut covered = 0;
    for call in measured(&recording, &run).1 {
        let figures = call.figures(&budget);
        let (energy_j, u95_j) = (figures.energy_j.unwrap(), figures.u95_j.unwrap());
        // The plain integral over the call is 3.75% short.
        assert_near(energy_j, 4.0, 0.008);
        assert_near(figures.above_idle_j.unwrap(), 3.0, 0.008);
        assert!(u95_j < 0.02);
        covered += usize::from((energy_j - 4.0).abs() <= u95_j);
    }
    assert!(covered >= 17, "{covered} of 20");
}

#[test]
fn a_call_that_touches_a_gap_has_no_energy() {
    let (run, meter) = (run(&[200.0; 8]), Meter::USUAL);
    let mut samples_w = meter.samples_w(&run, 5);
    samples_w[(meter.time_s(0.034) / Meter::STEP_S) as usize] = f64::NAN;
    let calls = measured(&Recording::of_power(Meter::STEP_S, samples_w), &run).1;
    assert!(calls[0].left_out == Some(LeftOut::Gap) && calls[0].measured.is_none());
    assert!(calls[1..].iter().all(|call| call.left_out.is_none()));
}

#[test]
fn the_opening_calls_before_a_boost_are_unsettled_and_a_later_outlier_is_not() {
    let mut calls_w = [200.0; 12];
    calls_w[..3].fill(160.0);
    calls_w[6] = 160.0;
    let run = run(&calls_w);
    let (_, mut calls, mut diagnostics) = measured(&Meter::USUAL.record(&run, 6), &run);
    flag_states(&mut calls, &<_>::default(), &[], &mut diagnostics);
    keep_one_state(&mut calls);
    for (number, call) in calls.iter().enumerate() {
        assert_eq!(call.flags.contains(&Flag::Unsettled), number < 3, "call {number}");
        assert_eq!(call.left_out.is_some(), number < 3);
    }
}

#[test]
fn twice_the_loops_less_once_leaves_out_the_launch_and_only_the_trimmed_figure_an_outlier() {
    let (mut run, mut noise) = (Run::default(), Noise::new(7));
    for number in 0..12 {
        let loops = 1 + number % 2;
        run.marker();
        run.pause(0.01);
        run.kernel("work", 0.005 + 0.01 * loops as f64, if number == 4 { 300.0 } else { 200.0 });
        run.events.last_mut().unwrap().details.loops = Some(loops);
        run.pause(noise.within(0.02..0.04));
    }
    let recording = Meter { drift: 0.0, ..Meter::USUAL }.record(&run, 8);
    let (_, calls, mut diagnostics) = measured(&recording, &run);
    let budget = budget_of(&recording, Vec::new());
    let kernel = &kernels::summarise(&calls, &budget, true, &mut diagnostics)[0];
    assert_eq!(kernel.method, Method::Difference);
    assert_near(kernel.duration_s.unwrap(), 0.01, 1e-6);
    assert_near(kernel.trimmed_energy_j.unwrap(), 2.0, 0.004);
    // One of the six calls with N loops drew 1.5 J more.
    assert_near(kernel.figures.energy_j.unwrap(), 2.0 - 1.5 / 6.0, 0.004);
}

/// Two seconds at 200 W, of which 150 W are above idle, with this error.
fn amounts(error_j: f64) -> Amounts {
    let [energy_j, above_idle_j] = [400.0, 300.0].map(|it| PerRail::from_elem(it + error_j, 1));
    Amounts { duration_s: 2.0, energy_j, above_idle_j }
}

fn budget_with(errors: Vec<ErrorTerm>) -> Budget {
    budget_of(&Recording::of_power(1.0, vec![200.0; 2]), errors)
}

#[test]
fn a_gain_error_scales_both_energies_and_an_offset_cancels_above_idle() {
    // 95% of a rectangular distribution lies within 95% of its limit.
    for (effect, limit, limit_j, above_idle_limit_j) in
        [(Effect::Gain, 0.01, 4.0, 3.0), (Effect::Offset, 1.5, 3.0, 0.0)]
    {
        let budget = budget_with(vec![ErrorTerm::within("meter", effect, limit, true)]);
        let figures = Figures::new(&amounts(0.0), &budget, &Scatter::Modelled(&[]), &[]);
        assert_near(figures.u95_j.unwrap(), 0.95 * limit_j, 1e-9);
        assert_near(figures.power_u95_w.unwrap(), 0.95 * limit_j / 2.0, 1e-9);
        assert_near(figures.above_idle_u95_j.unwrap(), 0.95 * above_idle_limit_j, 1e-9);
    }
}

#[test]
fn an_error_of_the_time_base_cancels_in_the_power() {
    let budget = Budget::new(Some(-1e-3));
    let figures = Figures::new(&amounts(0.0), &budget, &Scatter::Modelled(&[]), &[]);
    assert_near(figures.u95_j.unwrap(), 0.95 * 0.4, 1e-9);
    assert_near(figures.duration_u95_s.unwrap(), 0.95 * 0.002, 1e-12);
    assert_near(figures.power_u95_w.unwrap(), 0.0, 1e-9);
}

#[test]
fn the_interval_of_four_repeats_covers_95_times_in_100() {
    let (budget, mut noise) = (budget_with(Vec::new()), Noise::new(9));
    let is_covered = |_: &u32| {
        let errors_j = [(); 4].map(|()| noise.normal(2.0));
        let (calls, error_j) = (errors_j.map(amounts), errors_j.iter().sum::<f64>() / 4.0);
        let repeats = [Repeats { calls: calls.iter().collect(), trim: 0, factor: 1.0 }];
        let figures = Figures::new(&amounts(error_j), &budget, &Scatter::Observed(&repeats), &[]);
        error_j.abs() <= figures.u95_j.unwrap()
    };
    // Three binomial standard deviations. A normal factor in place of Student's would cover 342.
    assert_near((0..400).filter(is_covered).count() as f64, 380.0, 13.0);
}
