//! Seeded faults in runs on the virtual bench, whose results are held against its truth.
//!
//! `WATTBENCH_FAULTS=1200` makes the quick test the full campaign, and `WATTBENCH_FAULT=N` plays
//! one case. The probes are ideal, so that their errors leave no room to hide a fault's.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::virtual_bench::truth;
use crate::bench::{BUILT_IN_BENCHES, Bench};
use crate::jobs::{Analysis, Analyze, Control, ErrorKind, Result, Run, analyze, info, run, verify};
use crate::signal::strict_toml::Document;
use crate::simulation::Rig;
use crate::store::DiskFault;

const KINDS: [&str; 15] = [
    "kill",
    "full disk",
    "stalling disk",
    "cut file",
    "flipped bit",
    "unplug",
    "damaged byte",
    "lost bytes",
    "overrun",
    "hung agent",
    "dropped agent",
    "stepped clock",
    "lost GPU",
    "hung GPU",
    "two programs",
];

/// About 1.8 s of recording, so that a second is not all of it.
const PLAN: &str = "idle_s = 0.1\nrest_s = 0\npause_s = 0.018\n[[kernels]]\nkernel = 'add'\n\
                    timeout_s = 3\nparameters = { blocks = [6, 48], threads = 256 }";
const RUN_S: f64 = 1.8;
const CALLS: usize = 40;

/// A built-in bench, with its instrument, rate and stored bytes a row. The last has another profile.
const BENCHES: [(usize, &str, f64, f64); 4] = [
    (3, "daq", 50e3, 48.0),
    (0, "daq", 50e3, 14.0),
    (2, "powersensor3", 20e3, 20.0),
    (0, "daq", 20e3, 14.0),
];

#[derive(Debug, Default)]
struct Tally {
    cases: usize,
    interrupted: usize,
    refused: usize,
    energies: usize,
    /// Those whose `u95_j` holds the truth, and whose `repeat_u95_j` alone does.
    held: usize,
    held_by_scatter: usize,
    calls: usize,
    stray_calls: usize,
    most_lost_s: f64,
}

struct Case {
    seed: u64,
    kind: &'static str,
    rng: Pcg64Mcg,
    bench: (usize, &'static str, f64, f64),
    out: PathBuf,
    tally: Tally,
}

pub(crate) fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|it| it.parse().unwrap())
}

pub(crate) fn files_in(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.to_owned()] };
    let mut files = Vec::from_iter(entries.flat_map(|it| files_in(&it.unwrap().path())));
    files.sort();
    files
}

impl Case {
    fn bench(&self, faults: &str) -> Bench {
        let mut text = format!("{}\n{faults}", BUILT_IN_BENCHES[self.bench.0].1);
        if self.bench == BENCHES[3] {
            text = text.replace("mcc-usb-1608fs-plus", "dataq-di-2108").replace("50_000", "20_000");
            text = regex::Regex::new(r", range_v = \d+").unwrap().replace_all(&text, "").into();
        }
        let mut bench = Bench::parse(Document::new("bench", text), Path::new("")).unwrap();
        let simulation = bench.simulation.as_mut().unwrap();
        (simulation.seed, simulation.probe_errors) = (self.seed, false);
        bench
    }

    fn record(bench: &Bench, out: &Path, resume: bool, control: &Control) -> Result<()> {
        let request = Run { resume, force: true, ..Run::new("", "", out) };
        run::acquire(Document::new("plan", PLAN), bench, &request, control).map(drop)
    }

    /// What the bench file says of it.
    fn planted(&mut self) -> String {
        let (rng, (_, instrument, rate_hz, _)) = (&mut self.rng, self.bench);
        let (at_s, at_byte) = (rng.random_range(0.0..RUN_S), rng.random_range(0..22_000));
        let keys = match self.kind {
            "unplug" if rng.random_bool(0.3) => format!("'unplug'\nat_s = {at_s}"),
            "unplug" => format!("'unplug'\nat_s = {at_s}\nfor_s = {}", rng.random_range(0.01..0.6)),
            "damaged byte" => format!("'flip-bit'\nat_s = {at_s}"),
            "lost bytes" => format!(
                "'lose-bytes'\nat_s = {at_s}\nbytes = {}",
                2_f64.powf(rng.random_range(0.0..10.0)) as u32
            ),
            "hung agent" => format!("'hang-agent'\nat_byte = {at_byte}"),
            "dropped agent" => format!("'drop-agent'\nat_byte = {at_byte}"),
            "lost GPU" => format!("'lose-gpu'\nat_s = {at_s}"),
            "hung GPU" => format!("'hang-gpu'\nat_s = {at_s}"),
            "stepped clock" => {
                let by_s =
                    10_f64.powf(rng.random_range(-4.0..3.6)) * [-1.0, 1.0].choose(rng).unwrap();
                format!(
                    "'step-{}-clock'\nat_s = {at_s}\nby_s = {by_s}",
                    ["host", "target"].choose(rng).unwrap()
                )
            }
            "overrun" => {
                let (at, samples) =
                    ((at_s * rate_hz) as u64, 2_f64.powf(rng.random_range(0.0..12.0)) as u32);
                return format!(
                    "[[simulation.losses]]\ninstrument = '{instrument}'\nat_sample = {at}\nsamples = {samples}"
                );
            }
            _ => return String::new(),
        };
        format!("[[simulation.faults]]\nkind = {keys}")
    }

    /// A kill is a disk that takes nothing more from some byte on. A full one may take a manifest.
    /// It also gives the bytes of samples that the disk took.
    fn disk(&mut self) -> (DiskFault, Arc<AtomicUsize>) {
        let most = RUN_S * self.bench.2 * self.bench.3;
        let room = if self.rng.random_bool(0.3) {
            2_f64.powf(self.rng.random_range(6.0..16.0))
        } else {
            self.rng.random_range(0.0..most)
        };
        let (room, kind, taken) =
            (Mutex::new(Some(room as usize)), self.kind, Arc::new(AtomicUsize::new(0)));
        let (counted, frees_space) =
            (taken.clone(), kind == "full disk" && self.rng.random_bool(0.5));
        let admit = move |path: &Path, bytes: usize| {
            let mut room = room.lock().unwrap();
            let left = room.unwrap_or(usize::MAX);
            let fitting = match kind {
                "stalling disk" if bytes > left => {
                    std::thread::sleep(Duration::from_millis(1500));
                    *room = None;
                    bytes
                }
                "kill" | "full disk" if !(frees_space && path.ends_with("manifest.json")) => {
                    bytes.min(left)
                }
                _ => bytes,
            };
            *room = room.map(|it| it.saturating_sub(fitting));
            if path.ends_with("000/000.arrows") {
                counted.fetch_add(fitting, Ordering::Relaxed);
            }
            fitting
        };
        (DiskFault::under(&self.out, admit), taken)
    }

    /// Tries a second run into the capture while the first is recording.
    fn rival(&mut self, refusals: Arc<Mutex<Vec<ErrorKind>>>) -> Control {
        let (bench, out, resume) = (self.bench(""), self.out.clone(), self.rng.random_bool(0.5));
        Control::with_progress(move |now| {
            if now.stage == "recording" && refusals.lock().unwrap().is_empty() {
                let second = || Self::record(&bench, &out, resume, &Control::default());
                let refusal =
                    std::thread::scope(|it| it.spawn(second).join().unwrap()).unwrap_err();
                refusals.lock().unwrap().push(refusal.kind);
            }
        })
    }

    fn damage(&mut self) {
        let files = files_in(&self.out);
        let file = Vec::from_iter(files.iter().filter(|it| !it.ends_with("lock")))
            .choose(&mut self.rng)
            .copied()
            .unwrap();
        let mut bytes = fs::read(file).unwrap();
        let at = self.rng.random_range(0..bytes.len());
        match self.kind {
            "cut file" => bytes.truncate(at),
            _ => bytes[at] ^= 1 << self.rng.random_range(0..8),
        }
        fs::write(file, bytes).unwrap();
        assert!(verify(&self.out, &Control::default()).is_err(), "{file:?} at {at}");
    }

    /// No energy may be far from the truth, warning or not.
    fn judge(&mut self, rig: &Rig) -> Option<Analysis> {
        let analysis = analyze(&Analyze::new(&self.out), &Control::default()).ok();
        // A run that failed before its first call has only the whole recording.
        let analysis = analysis.filter(|it| it.kernels.iter().all(|it| it.name != "recording"))?;
        for kernel in &analysis.kernels {
            let Some((joules, u95_j)) = kernel.figures.energy_j.zip(kernel.figures.u95_j) else {
                continue;
            };
            let (true_w, true_j) = truth(rig, kernel);
            assert!(
                (joules - true_j).abs() <= 3.0 * u95_j,
                "{}: {joules} ± {u95_j} for {true_j}; {:?}",
                kernel.name,
                analysis.warnings
            );
            let holds = |u95_j| usize::from((joules - true_j).abs() <= u95_j);
            self.tally.energies += 1;
            self.tally.held += holds(u95_j);
            self.tally.held_by_scatter += holds(kernel.figures.repeat_u95_j.unwrap_or(u95_j));
            for call in analysis.regions.iter().filter(|it| it.name == kernel.name) {
                let Some((watts, u95_w)) = call.figures.power_w.zip(call.figures.power_u95_w)
                else {
                    continue;
                };
                // The launch, which the truth leaves out, moves a call's mean by up to 1%.
                let strays = (watts - true_w).abs() > u95_w + 0.01 * true_w;
                (self.tally.calls, self.tally.stray_calls) =
                    (self.tally.calls + 1, self.tally.stray_calls + usize::from(strays));
                if strays {
                    println!(
                        "case {} ({}): a call has {watts:.1} ± {u95_w:.1} W for {true_w:.1} W",
                        self.seed, self.kind
                    );
                }
            }
        }
        Some(analysis)
    }

    fn resume(&mut self, before: Option<Analysis>, rig: &Rig) {
        let usable = |it: &Analysis| it.regions.iter().filter(|it| it.left_out.is_none()).count();
        let made = || {
            info(&self.out, &Control::default())
                .map_or(0, |it| it.events.get("kernel").copied().unwrap_or(0))
        };
        let (made_before, kept) = (made(), before.as_ref().map_or(0, usable));
        Self::record(&self.bench(""), &self.out, true, &Control::default()).unwrap();
        assert_eq!(made() - made_before, CALLS - kept);
        assert!(verify(&self.out, &Control::default()).unwrap().complete);
        assert_eq!(self.judge(rig).as_ref().map(usable), Some(CALLS));
    }

    fn play(mut self) -> Tally {
        let (planted, refusals) = (self.planted(), Arc::default());
        let (bench, (disk, taken)) = (self.bench(&planted), self.disk());
        let rig = Rig::new(bench.simulation.as_ref().unwrap().card, self.seed);
        let control = if self.kind == "two programs" {
            self.rival(Arc::clone(&refusals))
        } else {
            Control::default()
        };
        let outcome = Self::record(&bench, &self.out, false, &control);
        drop(disk);
        match self.kind {
            "cut file" | "flipped bit" => self.damage(),
            "two programs" => {
                assert!(outcome.is_ok() && *refusals.lock().unwrap() == [ErrorKind::Exists])
            }
            "stalling disk" => assert!(outcome.is_ok()),
            "kill" | "full disk" => {
                let rows = info(&self.out, &Control::default())
                    .map_or(0, |it| it.streams.first().map_or(0, |it| it.samples));
                self.tally.most_lost_s = (taken.load(Ordering::Relaxed) as f64 / self.bench.3
                    - rows as f64)
                    / self.bench.2;
                assert!(self.tally.most_lost_s < 1.0);
            }
            _ => {}
        }
        let analysis = self.judge(&rig);
        if let Some(analysis) = analysis.as_ref().filter(|_| self.tally.stray_calls > 0) {
            println!(
                "case {} on {:?}: {planted:?}, {:?}",
                self.seed, self.bench, analysis.warnings
            );
        }
        (self.tally.cases, self.tally.refused) = (1, analysis.is_none().into());
        if outcome.is_err() {
            assert!(
                analysis.iter().all(|it| it.warnings.iter().any(|it| it.contains("incomplete")))
            );
            self.tally.interrupted = 1;
            self.resume(analysis, &rig);
        }
        self.tally
    }
}

fn play(seed: u64) -> (&'static str, Tally) {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), Pcg64Mcg::seed_from_u64(seed));
    let kind = KINDS[seed as usize % KINDS.len()];
    // NI's library gives numbers, so there are no bytes to damage.
    let bench = *BENCHES[kind.contains("byte").into()..].choose(&mut rng).unwrap();
    let case = Case {
        seed,
        kind,
        rng,
        bench,
        out: folder.path().join("capture"),
        tally: Tally::default(),
    };
    let (ended, end) = std::sync::mpsc::channel();
    let name = format!("case {seed}, {kind}, on {bench:?}");
    std::thread::Builder::new().name(name).spawn(move || ended.send(case.play())).unwrap();
    // A panic or a hang counts as no case.
    (kind, end.recv_timeout(Duration::from_secs(180)).unwrap_or_default())
}

#[test]
fn no_fault_gives_a_wrong_energy_and_every_interrupted_run_resumes() {
    let seeds = setting("WATTBENCH_FAULT")
        .map_or(0..setting("WATTBENCH_FAULTS").unwrap_or(30), |it| it..it + 1);
    let (next, tallies) = (AtomicU64::new(seeds.start), Mutex::new(BTreeMap::<_, Tally>::new()));
    let work = || {
        while let Some(seed) =
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|it| seeds.contains(it))
        {
            let (kind, it) = play(seed);
            for kind in [kind, "all"] {
                let mut tallies = tallies.lock().unwrap();
                let sum = tallies.entry(kind).or_default();
                (sum.cases, sum.interrupted) =
                    (sum.cases + it.cases, sum.interrupted + it.interrupted);
                (sum.refused, sum.energies, sum.held) =
                    (sum.refused + it.refused, sum.energies + it.energies, sum.held + it.held);
                (sum.calls, sum.stray_calls) =
                    (sum.calls + it.calls, sum.stray_calls + it.stray_calls);
                sum.held_by_scatter += it.held_by_scatter;
                sum.most_lost_s = sum.most_lost_s.max(it.most_lost_s);
            }
        }
    };
    // More threads than cores, since a hung agent is waited for.
    std::thread::scope(|scope| (0..6).for_each(|_| _ = scope.spawn(work)));
    let tallies = tallies.into_inner().unwrap();
    tallies.iter().for_each(|(kind, tally)| println!("{kind}: {tally:?}"));
    let all = &tallies["all"];
    assert_eq!(all.cases, seeds.count());
    let slack = 3.0 * (0.95 * 0.05 / all.cases as f64).sqrt();
    assert!(
        all.held as f64 >= (0.95 - slack) * all.energies as f64
            && all.stray_calls * 100 <= all.calls
    );
}
