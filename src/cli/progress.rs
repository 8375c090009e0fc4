//! Progress on standard error: a bar on a terminal, and an occasional line in a log.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::ProgressStyle;
use wattbench::jobs::{Control, Monitor, Outage, Progress};

const STEPS: f64 = 1000.0;
const LOG_EVERY: Duration = Duration::from_secs(5);

pub struct ProgressBar(indicatif::ProgressBar);

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}

/// The lines for instruments that have been lost, or have come back, since `told`.
fn news(told: &[Outage], outages: &[Outage]) -> Vec<String> {
    let mut lines = Vec::new();
    for outage in outages {
        let before = told.iter().find(|before| before.instrument == outage.instrument);
        // A better cause for the same loss is no news.
        if before.is_some_and(|before| before.lasted_s == outage.lasted_s) {
            continue;
        }
        // A brief one may be over before it is first reported.
        if before.is_none_or(Outage::is_over) {
            lines.push(format!("warning: `{}` is lost: {}", outage.instrument, outage.cause));
        }
        lines.extend(outage.is_over().then(|| format!("note: {outage}")));
    }
    lines
}

/// The stage, with each instrument that is lost now.
fn title(stage: &str, outages: &[Outage]) -> String {
    let lost = outages.iter().filter(|outage| !outage.is_over());
    lost.fold(stage.to_owned(), |title, outage| {
        format!("{title} (`{}` is lost)", outage.instrument)
    })
}

impl ProgressBar {
    pub fn new() -> Self {
        Self(indicatif::ProgressBar::new(STEPS as u64))
    }

    pub fn control(&self) -> Control {
        Control::with_progress(self.listener(true))
    }

    /// It shows nothing while the command runs, and writes no lines among the command's own.
    pub fn beside_a_command(&self) -> impl Fn(Progress<'_>) + Send + Sync + use<> {
        let (bar, show) = (self.0.clone(), self.listener(false));
        move |progress| {
            if progress.stage == Monitor::RUNNING { bar.finish_and_clear() } else { show(progress) }
        }
    }

    fn listener(&self, may_log: bool) -> impl Fn(Progress<'_>) + Send + Sync + use<> {
        let (bar, on_terminal) = (self.0.clone(), io::stderr().is_terminal());
        let shown = Mutex::new((String::new(), Instant::now(), Vec::new()));
        move |Progress { stage, fraction, outages, .. }| {
            let (shown_stage, logged, told) =
                &mut *shown.lock().unwrap_or_else(PoisonError::into_inner);
            let is_new = shown_stage != stage;
            if is_new {
                stage.clone_into(shown_stage);
                bar.reset();
                bar.set_style(style(if fraction.is_some() {
                    "{msg} {wide_bar} {percent}%, {eta} left"
                } else {
                    "{msg} {elapsed}"
                }));
            }
            if is_new || told != outages {
                bar.set_message(title(stage, outages));
                for line in news(told, outages) {
                    let _ = bar.suspend(|| writeln!(io::stderr(), "{line}"));
                }
                outages.clone_into(told);
            }
            if on_terminal {
                bar.set_position((fraction.unwrap_or(0.0) * STEPS) as u64);
            } else if may_log && ((is_new && stage == "recording") || logged.elapsed() >= LOG_EVERY)
            {
                *logged = Instant::now();
                let percent = fraction.map(|fraction| format!(" {:.0}%", 100.0 * fraction));
                let _ = writeln!(
                    io::stderr(),
                    "{}{}",
                    title(stage, outages),
                    percent.unwrap_or_default()
                );
            }
        }
    }

    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}
