//! A corrected sensor's energies and their intervals, against a planted load.

use std::rc::Rc;

use super::Correction;
use crate::analysis::planted::{Noise, Recording, assert_near};
use crate::analysis::sensors::{Meter, Series};
use crate::calibration::{SensorCertificate, SensorIdentity};
use crate::signal::{
    Block, BlockInfo, Contents, Effect, ErrorTerm, Event, Result, Rows, Scale, Source, Stream,
    to_ns,
};

const PERIOD_S: f64 = 0.1;
const POLLS_PER_UPDATE: u32 = 5;
const LENGTH_S: f64 = 30.0;
const IDLE_W: f64 = 60.0;

/// A stream of one block, whose times may be uneven.
pub(super) struct Table(Contents, Block);

impl Table {
    pub fn new(stream: Stream, rows: Block) -> Self {
        Self(Contents { streams: vec![stream], ..Contents::default() }, rows)
    }
}

impl Source for Table {
    fn contents(&self) -> &Contents {
        &self.0
    }

    fn block_count(&self, _: usize) -> usize {
        1
    }

    fn block_info(&self, _: usize, _: usize) -> Result<BlockInfo> {
        Ok(BlockInfo { rows: self.1.rows(), ..BlockInfo::default() })
    }

    fn read_block(&self, _: usize, _: usize) -> Result<Block> {
        Ok(self.1.clone())
    }

    fn lend_block(
        &self,
        _: usize,
        _: usize,
        each: &mut dyn FnMut(&BlockInfo, &Rows<'_>),
    ) -> Result<()> {
        self.block_info(0, 0).map(|info| each(&info, &self.1.borrowed()))
    }

    fn events(&self) -> Result<Vec<Event>> {
        Ok(Vec::new())
    }

    fn for_each_info(&self, _: usize, _: usize, each: &mut dyn FnMut(&BlockInfo)) -> Result<()> {
        self.block_info(0, 0).map(|info| each(&info))
    }
}

/// Times of work, each with its power above idle.
struct Load(Vec<(f64, f64, f64)>);

impl Load {
    /// 130 W for a share of each period, which varies by the share `jitter`.
    fn square(period_s: f64, duty: f64, jitter: f64, seed: u64) -> Self {
        let (mut noise, mut pulses) = (Noise::new(seed), Vec::new());
        let mut start_s = noise.within(1.0..2.0);
        while start_s < LENGTH_S - 2.0 {
            let length_s = period_s * (1.0 + noise.normal(jitter));
            pulses.push((start_s, start_s + duty * length_s, 130.0));
            start_s += length_s;
        }
        Self(pulses)
    }

    fn energy_j(&self, from_s: f64, to_s: f64) -> f64 {
        let part_j = |it: &(f64, f64, f64)| it.2 * (to_s.min(it.1) - from_s.max(it.0)).max(0.0);
        IDLE_W * (to_s - from_s) + self.0.iter().map(part_j).sum::<f64>()
    }

    /// By a sensor of 0.95 × the mean over its window + 4 W, whose certificate may lack the window.
    fn corrected(&self, window_s: f64, is_window_fixed: bool) -> Corrected {
        let mut noise = Noise::new(1);
        let update = |number: u32| {
            let end_s = f64::from(number) * PERIOD_S;
            let watts = 0.95 * self.energy_j(end_s - window_s, end_s) / window_s + 4.0;
            [watts + noise.normal(0.2); POLLS_PER_UPDATE as usize]
        };
        let polls = (0..(LENGTH_S / PERIOD_S) as u32).flat_map(update).collect();
        let raw = Recording::of_power(PERIOD_S / f64::from(POLLS_PER_UPDATE), polls);
        let series = Series { source: &raw, stream: 0, channel: 0 };
        let correction = Correction::new(series, &certificate(window_s, is_window_fixed)).unwrap();
        let rows = correction.rows();
        let watts = rows.columns[0].scaled(&Scale::IDENTITY);
        Corrected {
            recording: Table::new(correction.stream.clone(), rows),
            correction: Rc::new(correction),
            watts,
        }
    }
}

fn certificate(window_s: f64, is_window_fixed: bool) -> SensorCertificate {
    let mut certificate = SensorCertificate::new(SensorIdentity::default(), false);
    certificate.errors = vec![ErrorTerm::within("planted", Effect::Gain, 0.005, true)];
    let figures = &mut certificate.figures;
    (figures.gain, figures.offset_w) = (Some(0.95), Some(4.0));
    (figures.rms_w, figures.misfit_w) = (Some(0.2), Some(0.1));
    (figures.age_s, figures.age_u95_s) = (Some(window_s / 2.0), Some(0.01));
    figures.update_period_s = Some(PERIOD_S);
    figures.range_w = Some([IDLE_W - 1.0, 200.0]);
    if is_window_fixed {
        figures.window_s = Some(window_s);
        figures.seen_share = Some((window_s / PERIOD_S).min(1.0));
    }
    certificate
}

struct Corrected {
    recording: Table,
    correction: Rc<Correction>,
    watts: Vec<f64>,
}

impl Corrected {
    /// With its `u95`.
    fn energy_j(&self, from_s: f64, to_s: f64) -> (f64, f64) {
        let series = Series { source: &self.recording, stream: 0, channel: 0 };
        let interval_ns = (to_ns(from_s), to_ns(to_s));
        let meter = Meter::new(series, Some(self.correction.clone()), interval_ns, 0.0).unwrap();
        meter.channel.energy.energy_j.zip(meter.channel.energy.u95_j).unwrap()
    }

    /// Of the run's single seconds, how many are covered, and the largest error.
    fn seconds(&self, load: &Load) -> (usize, f64) {
        let second = |number: u32| {
            let from_s = 2.0 + f64::from(number);
            let (energy_j, u95_j) = self.energy_j(from_s, from_s + 1.0);
            let true_j = load.energy_j(from_s, from_s + 1.0);
            ((energy_j - true_j).abs() <= u95_j, (energy_j / true_j - 1.0).abs())
        };
        (0..25).map(second).fold((0, 0.0), |all, it| (all.0 + usize::from(it.0), it.1.max(all.1)))
    }
}

#[test]
fn a_load_that_beats_against_a_short_window_is_covered_second_by_second() {
    let loads = [
        (0.101, 0.5, 0.0),
        (0.097, 0.3, 0.0),
        (0.108, 0.7, 0.0),
        (0.051, 0.5, 0.0),
        (0.203, 0.25, 0.0),
        (0.103, 0.5, 0.03),
    ];
    for (seed, (period_s, duty, jitter)) in (0..).zip(loads) {
        let load = Load::square(period_s, duty, jitter, seed);
        for is_window_fixed in [true, false] {
            let corrected = load.corrected(0.025, is_window_fixed);
            let (covered, worst) = corrected.seconds(&load);
            assert!(covered >= 23 && worst > 0.08, "{period_s} s: {covered} covered, {worst} off");
            let (energy_j, u95_j) = corrected.energy_j(0.5, 29.5);
            assert_near(energy_j, load.energy_j(0.5, 29.5), u95_j);
            assert!(u95_j < 0.15 * energy_j, "{period_s} s: {energy_j} ± {u95_j}");
        }
    }
}

#[test]
fn a_load_that_is_unrelated_to_a_short_window_is_covered_too() {
    let covered = |seed| {
        let load = Load::square(0.037, 0.5, 0.2, seed);
        load.corrected(0.025, true).seconds(&load).0
    };
    assert!((0..4).map(covered).sum::<usize>() >= 93);
}

#[test]
fn a_whole_window_or_a_sheer_step_keeps_its_narrow_interval() {
    let (beating, step) = (Load::square(0.101, 0.5, 0.0, 1), Load(vec![(5.03, 20.07, 130.0)]));
    for (load, window_s) in [(&beating, 0.1), (&step, 0.025)] {
        let corrected = load.corrected(window_s, true);
        assert!(corrected.seconds(load).0 >= 24);
        let (energy_j, u95_j) = corrected.energy_j(10.0, 11.0);
        assert!(u95_j < 0.015 * energy_j, "{energy_j} ± {u95_j}");
    }
}

#[test]
fn a_window_of_a_second_is_undone_at_a_step_and_keeps_the_sum() {
    let load = Load(vec![(5.03, 11.07, 130.0)]);
    let corrected = load.corrected(1.0, true);
    // The window alone would carry an eighth of a second's rise, 16 J, out of each end.
    let (energy_j, u95_j) = corrected.energy_j(5.03, 11.07);
    assert_near(energy_j, load.energy_j(5.03, 11.07), u95_j.min(8.0));
    assert_near(corrected.energy_j(2.0, 14.0).0, load.energy_j(2.0, 14.0), 1.0);
    assert!(corrected.watts.iter().filter(|it| (70.0..180.0).contains(*it)).count() <= 4);
}

#[test]
fn the_interval_grows_with_the_distance_from_the_range() {
    let u95_j = |watts: f64| {
        Load(vec![(5.0, 25.0, watts - IDLE_W)]).corrected(0.1, true).energy_j(10.0, 20.0).1
    };
    assert!(u95_j(199.0) < 15.0);
    // A quarter of the 141 W beyond, and twice that at one width of the range.
    assert_near(u95_j(341.0), 10.0 * 0.5 * 141.0, 20.0);
}

#[test]
fn a_certificate_that_records_no_misfit_gets_an_allowance() {
    let mut certificate = certificate(0.1, true);
    assert_eq!(certificate.errors_in_use(), certificate.errors);
    (certificate.figures.misfit_w, certificate.figures.rms_w) = (None, Some(1.9));
    let allowance = certificate.errors_in_use().pop().unwrap();
    assert_near(allowance.standard_uncertainty, 2.0, 1e-9);
    assert!(!allowance.checked);
}
