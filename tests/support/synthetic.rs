//! Campaigns with a known truth, written as plain tables. This shares no code with the virtual
//! bench, so that the two cannot share a mistake.

use std::fmt::Write;

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use super::Folder;

pub const IDLE_W: f64 = 62.0;
const HIGH_W: f64 = 104.0;
const LOW_W: f64 = 70.0;

/// Name, source volts, ohms, and share of the power.
pub const RAILS: [(&str, f64, f64, f64); 2] =
    [("pcie12", 12.471, 0.044, 0.45), ("aux12", 12.514, 0.020, 0.55)];

pub const CIRCUIT: &str = "[rails.pcie12]\nv0_v = 12.471\nresistances_ohm = { pcie12 = 0.044 }\n\
                           [rails.aux12]\nv0_v = 12.514\nresistances_ohm = { aux12 = 0.020 }\n";

#[derive(Debug, Clone)]
pub struct Campaign {
    /// Fixes the kernels and their order.
    pub plan_seed: u64,
    /// Fixes the noise, the lag and the launch delays.
    pub seed: u64,
    pub rate_hz: f64,
    pub noise_a: f64,
    pub lag_s: std::ops::Range<f64>,
    /// Empty for no markers.
    pub pattern: &'static str,
    pub chip_s: f64,
    pub kernels: usize,
    /// How many of them switch on and off at the chips' rate.
    pub look_alikes: usize,
    pub repeats: usize,
    pub call_s: std::ops::Range<f64>,
    pub loop_multiples: &'static [u32],
    pub pause_s: f64,
    pub launch_delay_s: f64,
    pub drift_ppm: f64,
    pub wander_s: f64,
    /// Each from a share of the way through the run, for some seconds.
    pub holes: Vec<(f64, f64)>,
}

pub struct Tables {
    pub samples: String,
    pub events: String,
    /// In the layout that `score` reads.
    pub truth: Value,
}

impl Campaign {
    /// 100 kS/s and the paper's marker.
    pub fn clean(seed: u64) -> Self {
        Self {
            plan_seed: seed,
            seed,
            rate_hz: 100e3,
            noise_a: 0.04,
            lag_s: 20e-6..50e-6,
            pattern: "101010101",
            chip_s: 100e-6,
            kernels: 24,
            look_alikes: 0,
            repeats: 10,
            call_s: 500e-6..1e-3,
            loop_multiples: &[1, 2],
            pause_s: 250e-6,
            launch_delay_s: 30e-6,
            drift_ppm: Pcg64::seed_from_u64(seed).random_range(-100.0..100.0),
            wander_s: 0.0,
            holes: Vec::new(),
        }
    }

    /// 20 kS/s, more noise, a wandering clock, holes, and kernels that look like markers.
    pub fn rough(seed: u64) -> Self {
        let mut rng = Pcg64::seed_from_u64(seed + 1000);
        Self {
            rate_hz: 20e3,
            noise_a: 0.08,
            pattern: "1111100110101",
            chip_s: 250e-6,
            kernels: 19,
            look_alikes: 3,
            call_s: 2e-3..4e-3,
            wander_s: 30e-6,
            holes: (0..3)
                .map(|_| (rng.random_range(0.0..1.0), rng.random_range(0.005..0.03)))
                .collect(),
            ..Self::clean(seed)
        }
    }

    pub fn tables(&self) -> Tables {
        let (mut plan, mut rng) =
            (Pcg64::seed_from_u64(self.plan_seed), Pcg64::seed_from_u64(self.seed ^ 0xABCD));
        let mut kernels = Vec::new();
        for number in 0..self.kernels {
            let duration_s = plan.random_range(self.call_s.clone());
            kernels.push(match number < self.look_alikes {
                true => (
                    0.5 * (HIGH_W + LOW_W),
                    (duration_s / (2.0 * self.chip_s)).ceil() * 2.0 * self.chip_s,
                ),
                false => (plan.random_range(72.0..84.0), duration_s),
            });
        }
        let round = (0..self.kernels)
            .flat_map(|kernel| self.loop_multiples.iter().map(move |&multiple| (kernel, multiple)));
        let mut calls: Vec<(usize, u32)> = round.collect::<Vec<_>>().repeat(self.repeats);
        calls.shuffle(&mut plan);

        // Each step of the load, and each event.
        let (mut steps, mut events, mut now_s) =
            (vec![(0.0, IDLE_W)], Vec::new(), rng.random_range(0.2..0.4));
        let mut play = |label: String, loads: Vec<(f64, f64)>| {
            let start_s = now_s;
            for (watts, duration_s) in loads {
                steps.push((now_s, watts));
                now_s += duration_s;
            }
            steps.push((now_s, IDLE_W));
            events.push((label, start_s, now_s));
            now_s += self.pause_s + self.launch_delay_s * rng.sample::<f64, _>(Exp1);
        };
        let chip = |high: bool| (if high { HIGH_W } else { LOW_W }, self.chip_s);
        for call in [None].into_iter().chain(calls.into_iter().map(Some)) {
            if let Some((kernel, multiple)) = call {
                let (watts, duration_s) =
                    (kernels[kernel].0, kernels[kernel].1 * f64::from(multiple));
                let pulses =
                    (0..(duration_s / self.chip_s).round() as usize).map(|n| chip(n % 2 == 0));
                let work = if kernel < self.look_alikes {
                    pulses.collect()
                } else {
                    vec![(watts, duration_s)]
                };
                play(
                    format!("kernel,k{kernel},{}", 1000 * multiple),
                    [vec![(90.0, 25e-6)], work].concat(),
                );
            }
            if !self.pattern.is_empty() {
                play(
                    format!("marker,{},", self.pattern),
                    self.pattern.bytes().map(|digit| chip(digit == b'1')).collect(),
                );
            }
        }
        let (first_s, last_s) = (events[0].1, now_s);
        let holes: Vec<[f64; 2]> = self
            .holes
            .iter()
            .map(|&(share, length_s)| {
                let from_s = first_s + share * (last_s - first_s);
                [from_s, from_s + length_s]
            })
            .collect();

        let mut table = "kind,name,loops,start_ns,end_ns\n".to_owned();
        for (label, start_s, end_s) in &events {
            let [start_ns, end_ns] = [start_s, end_s].map(|time_s| {
                let error_s = self.wander_s * (1.3 * time_s).sin()
                    + 1.5e-6 * rng.sample::<f64, _>(StandardNormal);
                635_000_000_000_000
                    + ((time_s * (1.0 + self.drift_ppm * 1e-6) + error_s) * 1e9) as i64
            });
            writeln!(table, "{label},{start_ns},{end_ns}").unwrap();
        }
        let markers = events.iter().filter(|event| event.0.starts_with("marker"));
        let truth = json!({
            "drift_ppm": self.drift_ppm,
            "holes_s": holes,
            "marker_starts_s": markers.map(|event| event.1).collect::<Vec<_>>(),
            "first_event_s": first_s,
            "kernels": (0..).zip(&kernels).map(|(n, (watts, duration_s))| {
                (format!("k{n}"), json!({ "power_w": watts, "energy_j": watts * duration_s }))
            }).collect::<serde_json::Map<_, _>>(),
        });
        Tables {
            samples: self.sample(&steps, last_s + 0.2, &holes, &mut rng),
            events: table,
            truth,
        }
    }

    fn sample(
        &self,
        steps: &[(f64, f64)],
        end_s: f64,
        holes: &[[f64; 2]],
        rng: &mut Pcg64,
    ) -> String {
        let lag_s = rng.random_range(self.lag_s.clone());
        let mut table = "time [s],pcie12.current [A],aux12.current [A]\n".to_owned();
        let (mut step, mut watts, mut at_s) = (0, IDLE_W, 0.0);
        for time_s in
            (0..).map(|n| f64::from(n) / self.rate_hz).take_while(|&time_s| time_s < end_s)
        {
            while at_s < time_s {
                let next_s = steps.get(step + 1).map_or(f64::INFINITY, |next| next.0);
                let until_s = next_s.min(time_s);
                watts = steps[step].1 + (watts - steps[step].1) * ((at_s - until_s) / lag_s).exp();
                (at_s, step) = (until_s, step + usize::from(next_s <= time_s));
            }
            if holes.iter().any(|hole| (hole[0]..hole[1]).contains(&time_s)) {
                continue;
            }
            let [first_a, second_a] = RAILS.map(|(_, source_v, ohms, share)| {
                let amperes = (source_v
                    - (source_v * source_v - 4.0 * ohms * share * watts).sqrt())
                    / (2.0 * ohms);
                amperes + self.noise_a * rng.sample::<f64, _>(StandardNormal)
            });
            writeln!(table, "{time_s:.6},{first_a:.5},{second_a:.5}").unwrap();
        }
        table
    }

    /// The analysis, and the truth.
    pub fn analyze(&self) -> (Value, Value) {
        let tables = self.tables();
        (tables.analyze().unwrap_or_else(|refusal| panic!("{refusal}: {self:?}")), tables.truth)
    }
}

impl Tables {
    /// Imports them as the capture `capture`, beside `circuit.toml`.
    pub fn import(&self) -> Folder {
        let folder = Folder::new();
        folder.write("daq.csv", &self.samples);
        folder.write("events.csv", &self.events);
        folder.write("circuit.toml", CIRCUIT);
        folder.json("import daq.csv --events events.csv --accuracy 0 --out capture");
        folder
    }

    pub fn analyze(&self) -> Result<Value, String> {
        self.import().try_json("analyze capture --circuit circuit.toml")
    }

    /// Rewrites each row's time and two currents, or drops the row.
    #[must_use]
    pub fn edited(mut self, edit: impl Fn([f64; 3]) -> Option<[f64; 3]>) -> Self {
        let (header, rows) = self.samples.split_once('\n').unwrap();
        let mut table = format!("{header}\n");
        for row in rows.lines() {
            let cells: Vec<f64> = row.split(',').map(|cell| cell.parse().unwrap()).collect();
            if let Some([time_s, first_a, second_a]) = edit(cells.try_into().unwrap()) {
                writeln!(table, "{time_s:.6},{first_a:.5},{second_a:.5}").unwrap();
            }
        }
        self.samples = table;
        self
    }
}
