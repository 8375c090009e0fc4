//! `wattbench probe`: its options, its guide, and its result as text.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use wattbench::jobs::{self, Diagnostic, Known, ProbePoint, ProbeState, ProbeZero, Probes, Result};

use super::arguments::{positive, share};
use super::layout::{SIMULATED, printable, table};
use super::progress::ProgressBar;
use super::{Show, explained};

const USUAL_REFERENCE: &str = "the reference";

#[derive(Debug, Clone, Args)]
pub struct ProbeRun {
    /// The bench file. It names the certificate, which the first step makes
    #[arg(long)]
    bench: PathBuf,
    /// How long each reading lasts
    #[arg(long, default_value_t = 2.0, value_parser = positive)]
    seconds: f64,
    /// The room's, for the certificate
    #[arg(long, value_name = "CELSIUS", allow_negative_numbers = true)]
    temperature: Option<f64>,
}

#[derive(Debug, Subcommand)]
pub enum Probe {
    /// Ask for each step in turn
    Guide {
        #[command(flatten)]
        probe_run: ProbeRun,
    },
    /// Show how far each channel is calibrated, and which step is due
    Show {
        /// The bench file
        #[arg(long)]
        bench: PathBuf,
    },
    /// With the target off or no wire in the jaws: take each channel's zero
    Zero {
        /// As [INSTRUMENT:]CHANNEL [default: every current]
        channels: Vec<String>,
        /// A run that has just ended, which gets the bound on the zero's drift
        #[arg(long)]
        capture: Option<PathBuf>,
        #[command(flatten)]
        probe_run: ProbeRun,
    },
    /// With the target on: correct `reversed` in the bench file
    Polarity {
        /// The bench file
        #[arg(long)]
        bench: PathBuf,
    },
    /// With a steady value that is known: add a point to a channel's gain and offset
    #[command(group = clap::ArgGroup::new("truth").required(true))]
    Point {
        /// As [INSTRUMENT:]CHANNEL, such as aux12.current
        channel: String,
        /// The true amperes, volts or watts, not multiplied by the turns
        #[arg(long, group = "truth", value_name = "VALUE", value_parser = positive)]
        known: Option<f64>,
        /// Or a better meter's channel on the same bench, which measures the same
        #[arg(long, group = "truth", value_name = "INSTRUMENT:CHANNEL")]
        against: Option<String>,
        /// The most by which the known value is wrong, such as 0.05% [default: listed as unknown]
        #[arg(long, value_name = "SHARE", conflicts_with = "against", value_parser = share)]
        limit: Option<f64>,
        /// The name and serial number of what gives the known value
        #[arg(long, value_name = "NAME", conflicts_with = "against", default_value = USUAL_REFERENCE)]
        reference: String,
        /// Of the wire through the clamp in this step [default: the channel's]
        #[arg(long)]
        turns: Option<u32>,
        /// The wire lies in the jaw as it will in the runs, and will not be moved
        #[arg(long)]
        in_place: bool,
        /// Drop the earlier points
        #[arg(long)]
        restart: bool,
        /// How long the calibration holds
        #[arg(long, value_name = "DAYS", default_value_t = 365, value_parser = clap::value_parser!(u32).range(1..=36500))]
        valid_days: u32,
        #[command(flatten)]
        probe_run: ProbeRun,
    },
    /// Find each current's delay and bandwidth from the markers of a run
    Response {
        /// A capture with markers
        capture: PathBuf,
        /// The bench whose certificate gets them
        #[arg(long)]
        bench: Option<PathBuf>,
    },
}

impl ProbeRun {
    fn zero(&self) -> ProbeZero {
        let mut request = ProbeZero::new(&self.bench);
        (request.seconds, request.temperature_c) = (self.seconds, self.temperature);
        request
    }

    fn point(&self, channel: &str, known: Known) -> ProbePoint {
        let mut request = ProbePoint::new(&self.bench, channel, known);
        (request.seconds, request.temperature_c) = (self.seconds, self.temperature);
        request
    }
}

/// `None` at the end of the input.
fn ask(question: &str) -> Option<String> {
    let _ = write!(io::stderr(), "{} ", printable(question));
    io::stdin().lines().next()?.ok().map(|line| line.trim().to_owned())
}

/// Asks until the answer can be used. An empty one is `None`.
fn ask_for(question: &str, parse: fn(&str) -> Result<f64, &'static str>) -> Option<f64> {
    let answer = ask(question).filter(|answer| !answer.is_empty())?;
    parse(&answer).ok().or_else(|| ask_for(&format!("{}:", parse(&answer).err()?), parse))
}

fn agrees(question: &str, usually: bool) -> bool {
    let answer = ask(&format!("{question} [{}]", if usually { "Y/n" } else { "y/N" }));
    answer.is_some_and(
        |answer| if answer.is_empty() { usually } else { answer.starts_with(['y', 'Y']) },
    )
}

/// A step that fails says why, and the guide goes on.
fn tell(outcome: Result<Probes>, progress: &ProgressBar) -> bool {
    progress.clear();
    let said = |it: &Probes| {
        it.found.iter().chain(&it.warnings).map(|line| format!("  {}\n", printable(line))).collect()
    };
    let _ = write!(io::stderr(), "{}", outcome.as_ref().map_or_else(explained, said));
    outcome.is_ok()
}

fn guide(probe_run: &ProbeRun, progress: &ProgressBar) -> Result<Probes> {
    let (bench, control): (&Path, _) = (&probe_run.bench, &progress.control());
    let channels = jobs::probe_show(bench)?.channels;
    while agrees(
        "1. Let the probes warm up. Switch the target off, or take the wires out of the jaws. \
         Zero now?",
        true,
    ) && !tell(jobs::probe_zero(&probe_run.zero(), control), progress)
    {}
    if agrees("2. Do you have known currents or voltages, from a source or a good meter?", false) {
        let reference = ask("Its name and serial number:")
            .filter(|name| !name.is_empty())
            .unwrap_or(USUAL_REFERENCE.to_owned());
        let limit = ask_for("The most by which it is wrong, such as 0.05%:", share);
        let in_place = agrees("Does each wire lie in its jaw as it will in the runs?", false);
        for ProbeState { channel, unit, .. } in &channels {
            while let Some(value) = ask_for(
                &format!(
                    "Apply a steady value to {channel}, and type it in {unit}; or nothing, to go \
                     on:"
                ),
                positive,
            ) {
                let mut request = probe_run
                    .point(channel, Known::Value { value, limit, reference: reference.clone() });
                request.in_place = in_place;
                tell(jobs::probe_point(&request, control), progress);
            }
        }
    }
    while agrees(
        "3. Put the probes in place, and switch the target on. Find their polarity now?",
        true,
    ) && !tell(jobs::probe_polarity(bench, control), progress)
    {}
    jobs::probe_show(bench)
}

pub fn execute(step: Probe, progress: &ProgressBar) -> Result<Probes> {
    let control = &progress.control();
    match step {
        Probe::Guide { probe_run } => guide(&probe_run, progress),
        Probe::Show { bench } => jobs::probe_show(bench),
        Probe::Zero { channels, capture, probe_run } => {
            let mut request = probe_run.zero();
            (request.channels, request.capture) = (channels, capture);
            jobs::probe_zero(&request, control)
        }
        Probe::Polarity { bench } => jobs::probe_polarity(bench, control),
        Probe::Point {
            channel,
            known,
            against,
            limit,
            reference,
            turns,
            in_place,
            restart,
            valid_days,
            probe_run,
        } => {
            let known = known.map_or_else(
                || Known::Channel(against.unwrap_or_default()),
                |value| Known::Value { value, limit, reference },
            );
            let mut request = probe_run.point(&channel, known);
            (request.turns, request.in_place, request.restart, request.valid_days) =
                (turns, in_place, restart, valid_days);
            jobs::probe_point(&request, control)
        }
        Probe::Response { capture, bench } => {
            jobs::probe_response(capture, bench.as_deref(), control)
        }
    }
}

impl Show for Probes {
    fn text(&self) -> String {
        let mut parts =
            vec![self.found.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")];
        let rows = self.channels.iter().map(|it| it.cells().into());
        parts.extend((!self.channels.is_empty()).then(|| table(&ProbeState::HEADINGS, 2, rows)));
        parts.extend(self.next.as_ref().map(|next| printable(&format!("Next: {next}."))));
        parts.retain(|part| !part.is_empty());
        format!("{}{}", if self.simulated { SIMULATED } else { "" }, parts.join("\n\n"))
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}
