//! Recordings with known values in them, for the tests of the mathematics. They share no code with
//! the analyses or the virtual bench.

use std::ops::Range;

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;

use super::power::Power;
use crate::signal::{
    Block, BlockInfo, Channel, Column, Contents, Event, KERNEL, MARKER, Result, Rows, Source,
    Storage, Stream, to_ns,
};

const BLOCK_ROWS: usize = 1000;

#[track_caller]
pub fn assert_near(found: f64, planted: f64, bound: f64) {
    assert!((found - planted).abs() <= bound, "found {found}, planted {planted} ± {bound}");
}

pub struct Noise(Pcg64);

impl Noise {
    pub fn new(seed: u64) -> Self {
        Self(Pcg64::seed_from_u64(seed))
    }

    pub fn normal(&mut self, sigma: f64) -> f64 {
        sigma * self.0.sample::<f64, _>(StandardNormal)
    }

    pub fn within(&mut self, range: Range<f64>) -> f64 {
        self.0.random_range(range)
    }
}

/// One evenly sampled stream in memory, which starts at time zero.
pub struct Recording {
    contents: Contents,
    blocks: Vec<Block>,
}

impl Recording {
    /// Each column has a name and a unit.
    pub fn new(step_s: f64, columns: &[(&str, &str, Vec<f64>)]) -> Self {
        let rows = columns[0].2.len();
        let block = |first: usize| {
            let own = first..rows.min(first + BLOCK_ROWS);
            Block {
                times_ns: own.clone().map(|row| to_ns(row as f64 * step_s)).collect(),
                columns: columns
                    .iter()
                    .map(|it| Column::Numbers(it.2[own.clone()].into()))
                    .collect(),
            }
        };
        let channels = columns.iter().map(|it| Channel::new(it.0, Some(it.1), Storage::Number));
        let streams = vec![Stream::timed("meter", "meter", "planted", channels.collect())];
        Self {
            contents: Contents { streams, ..Contents::default() },
            blocks: (0..rows).step_by(BLOCK_ROWS).map(block).collect(),
        }
    }

    pub fn of_power(step_s: f64, watts: Vec<f64>) -> Self {
        Self::new(step_s, &[("power", "W", watts)])
    }

    pub fn power(&self) -> Power {
        Power::of_stream(&self.contents, 0, "power", None).unwrap().unwrap()
    }
}

impl Source for Recording {
    fn contents(&self) -> &Contents {
        &self.contents
    }

    fn block_count(&self, _: usize) -> usize {
        self.blocks.len()
    }

    fn block_info(&self, _: usize, block: usize) -> Result<BlockInfo> {
        let Block { times_ns, columns } = &self.blocks[block];
        Ok(BlockInfo {
            rows: times_ns.len(),
            first_ns: times_ns[0],
            last_ns: times_ns[times_ns.len() - 1],
            summaries: columns.iter().map(Column::summary).collect(),
            ..BlockInfo::default()
        })
    }

    fn read_block(&self, _: usize, block: usize) -> Result<Block> {
        Ok(self.blocks[block].clone())
    }

    fn lend_block(
        &self,
        stream: usize,
        block: usize,
        each: &mut dyn FnMut(&BlockInfo, &Rows<'_>),
    ) -> Result<()> {
        each(&self.block_info(stream, block)?, &self.blocks[block].borrowed());
        Ok(())
    }

    fn events(&self) -> Result<Vec<Event>> {
        Ok(Vec::new())
    }

    fn for_each_info(
        &self,
        stream: usize,
        first: usize,
        each: &mut dyn FnMut(&BlockInfo),
    ) -> Result<()> {
        (first..self.blocks.len())
            .try_for_each(|it| self.block_info(stream, it).map(|it| each(&it)))
    }
}

/// What a card does, on the target's clock, from its first event on.
#[derive(Default)]
pub struct Run {
    pub events: Vec<Event>,
    /// Each power, with the time until which it lasts.
    levels: Vec<(f64, f64)>,
    now_s: f64,
}

impl Run {
    pub const COLD_W: f64 = 40.0;
    pub const IDLE_W: f64 = 50.0;
    pub const MARKER_W: f64 = 150.0;
    pub const CHIP_S: f64 = 0.002;

    /// A power that no event tells of.
    pub fn draw(&mut self, length_s: f64, watts: f64) {
        self.now_s += length_s;
        self.levels.push((watts, self.now_s));
    }

    pub fn pause(&mut self, length_s: f64) {
        self.draw(length_s, Self::IDLE_W);
    }

    fn list(&mut self, kind: &str, name: &str, length_s: f64) {
        self.events.push(Event::new(kind, name, to_ns(self.now_s), to_ns(self.now_s + length_s)));
    }

    pub fn kernel(&mut self, name: &str, length_s: f64, watts: f64) {
        self.list(KERNEL, name, length_s);
        self.draw(length_s, watts);
    }

    pub fn marker(&mut self) {
        let chips = "1110010";
        self.list(MARKER, chips, chips.len() as f64 * Self::CHIP_S);
        for chip in chips.chars() {
            self.draw(Self::CHIP_S, if chip == '1' { Self::MARKER_W } else { Self::IDLE_W });
        }
    }
}

/// A meter with a clock of its own, behind a supply's first-order lag.
#[derive(Debug, Clone, Copy)]
pub struct Meter {
    /// It starts this long before the run.
    pub lead_s: f64,
    /// Positive where the target's clock runs fast.
    pub drift: f64,
    pub lag_s: f64,
    pub noise_w: f64,
}

impl Meter {
    pub const STEP_S: f64 = 200e-6;
    pub const USUAL: Self = Self { lead_s: 0.123_45, drift: 500e-6, lag_s: 400e-6, noise_w: 0.5 };

    pub fn time_s(self, target_s: f64) -> f64 {
        self.lead_s + target_s / (1.0 + self.drift)
    }

    pub fn samples_w(self, run: &Run, seed: u64) -> Vec<f64> {
        let (mut samples_w, mut noise) = (Vec::new(), Noise::new(seed));
        let (mut from_s, mut from_w) = (0.0, Run::COLD_W);
        for &(level_w, until_s) in [(Run::COLD_W, 0.0)].iter().chain(&run.levels) {
            let until_s = self.time_s(until_s);
            let at =
                |time_s: f64| level_w + (from_w - level_w) * ((from_s - time_s) / self.lag_s).exp();
            for sample in samples_w.len()..(until_s / Self::STEP_S).ceil() as usize {
                samples_w.push(at(sample as f64 * Self::STEP_S) + noise.normal(self.noise_w));
            }
            (from_s, from_w) = (until_s, at(until_s));
        }
        samples_w
    }

    pub fn record(self, run: &Run, seed: u64) -> Recording {
        Recording::of_power(Self::STEP_S, self.samples_w(run, seed))
    }
}
