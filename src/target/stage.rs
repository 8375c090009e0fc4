//! What the thread that plays a schedule shares with the agent that watches it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::Report;
use crate::signal::{ClockSync, Diagnostic, Error, ErrorKind, Event, Result};

#[derive(Debug)]
struct Limit {
    what: String,
    since: Instant,
    allowed: Duration,
}

#[derive(Debug, Clone)]
pub struct Stage {
    reports: Sender<Report>,
    stopped: Arc<AtomicBool>,
    limit: Arc<Mutex<Option<Limit>>>,
}

impl Stage {
    pub fn new() -> (Self, Receiver<Report>) {
        let (reports, reported) = mpsc::channel();
        (Self { reports, stopped: Arc::default(), limit: Arc::default() }, reported)
    }

    fn report(&self, report: Report) {
        // With nobody listening, the next `proceed` fails.
        let _ = self.reports.send(report);
    }

    pub fn events(&self, events: Vec<Event>) {
        self.report(Report::Events(events));
    }

    pub fn sync(&self, sync: ClockSync) {
        self.report(Report::ClockSync(sync));
    }

    pub fn warn(&self, warning: Diagnostic) {
        self.report(Report::Warning(warning));
    }

    /// Says that nothing more will be reported.
    pub fn finish(&self) {
        self.report(Report::Done { time_ns: 0 });
    }

    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    /// Fails once the agent has given the schedule up.
    pub fn proceed(&self) -> Result<()> {
        if self.stopped.load(Ordering::Relaxed) {
            return Err(ErrorKind::Cancelled.error("the schedule was stopped", "run it again"));
        }
        Ok(())
    }

    /// Gives what starts now a time limit, or none, in place of the one before.
    pub fn allow(&self, what: &str, seconds: Option<f64>) {
        let allowed = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        *self.limit.lock().unwrap_or_else(PoisonError::into_inner) =
            allowed.map(|allowed| Limit { what: what.to_owned(), since: Instant::now(), allowed });
    }

    /// Fails if the limit has passed. The player cannot tell: it may be stuck in the driver.
    pub fn check_limit(&self) -> Result<()> {
        match &*self.limit.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(Limit { what, since, allowed }) if since.elapsed() > *allowed => {
                Err(Error::target(
                    format!(
                        "{what} has not ended after {:.1} s, and seems to hang",
                        allowed.as_secs_f64()
                    ),
                    "look for an endless loop or a deadlock; if it needs longer, raise its \
                     `timeout_s` in the plan",
                ))
            }
            _ => Ok(()),
        }
    }
}
