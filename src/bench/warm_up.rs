//! Loads the card until its own sensors say that it has settled.

use super::Plan;
use super::plan::WarmUp;
use super::schedule::{Schedule, Tuned};
use crate::signal::{Code, Diagnostic, Event, Quantity, SETUP, seconds_between};
use crate::target::{Opened, Readings, Report};

/// The load is played in pieces of at least this length, and judged after each.
const PIECE_S: f64 = 0.25;

/// With no sensor to ask, a card has had time to raise its clocks.
const BLIND_S: f64 = 1.5;

/// A channel is steady once its means over the last two windows agree.
struct Gauge {
    what: &'static str,
    /// Its stream and channel.
    at: (usize, usize),
    window_s: f64,
    relative: f64,
    absolute: f64,
    readings: Vec<(i64, f64)>,
}

impl Gauge {
    fn is_steady(&self) -> bool {
        let Some(&(last_ns, _)) = self.readings.last() else { return false };
        let mean = |windows_ago: f64| {
            let inside = |reading: &&(i64, f64)| {
                (seconds_between(reading.0, last_ns) / self.window_s).floor() == windows_ago
            };
            let values: Vec<f64> =
                self.readings.iter().filter(inside).map(|reading| reading.1).collect();
            values.iter().sum::<f64>() / values.len() as f64
        };
        let has_both = seconds_between(self.readings[0].0, last_ns) >= 2.0 * self.window_s;
        has_both && (mean(0.0) - mean(1.0)).abs() <= self.absolute.max(self.relative * mean(0.0))
    }
}

pub struct Warming {
    /// One piece of the load.
    pub load: Schedule,
    options: WarmUp,
    gauges: Vec<Gauge>,
    /// The start of its first call, and the end of the latest.
    span_ns: Option<(i64, i64)>,
}

impl Warming {
    /// `None` if the plan wants no warm-up or has only commands, which start cold in any case.
    pub fn new(
        plan: &Plan,
        tuned: &[Tuned],
        target: &Opened,
        options: Option<WarmUp>,
    ) -> Option<Self> {
        let kernels: Vec<usize> =
            (0..tuned.len()).filter(|&step| !plan.configurations[step].is_command()).collect();
        let (options, mut load) = (options.filter(|_| !kernels.is_empty())?, Schedule::default());
        for &step in kernels.iter().cycle() {
            if load.duration_s >= PIECE_S {
                break;
            }
            let pause_s = plan.pause_s.clamp(50e-6, 250e-6);
            load.call(plan, step, tuned[step], 1, None, pause_s);
            load.idle(pause_s);
        }
        let of_card = |quantity| {
            target.find(|stream, channel| {
                stream.is_of_gpu(target.device.as_ref())
                    && stream.quantity(channel) == Some(quantity)
            })
        };
        // Whole pieces, so that both windows hold the same mix of kernels.
        let window_s = load.duration_s * (0.5 / load.duration_s).ceil();
        let wanted = [
            ("power", target.power_at(), window_s, 0.02, 1.0),
            ("clock", of_card(Quantity::CoreClock), window_s, 0.01, 0.0),
            (
                "temperature",
                of_card(Quantity::Temperature).filter(|_| options.temperature),
                window_s.max(15.0),
                0.0,
                0.5,
            ),
        ];
        let gauge = |(what, at, window_s, relative, absolute): (_, Option<_>, _, _, _)| {
            Some(Gauge { what, at: at?, window_s, relative, absolute, readings: Vec::new() })
        };
        Some(Self {
            load,
            options,
            gauges: wanted.into_iter().filter_map(gauge).collect(),
            span_ns: None,
        })
    }

    /// Takes the load's own events out, since they are no calls of the plan, and passes on the
    /// rest.
    pub fn observe(&mut self, report: Report) -> Option<Report> {
        match &report {
            Report::Events(events) => {
                for event in events {
                    self.span_ns =
                        Some((self.span_ns.map_or(event.start_ns, |span| span.0), event.end_ns));
                }
                return None;
            }
            Report::Readings(Readings { stream, times_ns, values, .. }) => {
                for gauge in self.gauges.iter_mut().filter(|gauge| gauge.at.0 == *stream) {
                    let rows = times_ns.iter().zip(values.get(gauge.at.1).into_iter().flatten());
                    gauge
                        .readings
                        .extend(rows.filter_map(|(&time_ns, &value)| Some((time_ns, value?))));
                }
            }
            _ => {}
        }
        Some(report)
    }

    fn length_s(&self) -> f64 {
        self.span_ns.map_or(0.0, |(start_ns, end_ns)| seconds_between(start_ns, end_ns))
    }

    fn working(&self) -> impl Iterator<Item = &Gauge> {
        self.gauges.iter().filter(|gauge| !gauge.readings.is_empty())
    }

    pub fn is_over(&self) -> bool {
        let is_steady = match self.working().next() {
            Some(_) => self.working().all(Gauge::is_steady),
            None => self.length_s() >= BLIND_S,
        };
        is_steady || self.length_s() >= self.options.max_s
    }

    /// One event for all of it, and a warning of what did not settle.
    pub fn reports(&self) -> Vec<Report> {
        let event = self.span_ns.map(|(start_ns, end_ns)| {
            Report::Events(vec![Event::new(SETUP, "warm-up", start_ns, end_ns)])
        });
        let unsteady = self.working().filter(|gauge| !gauge.is_steady()).map(|gauge| {
            format!(
                "the card's {} had not settled after a warm-up of {:.1} s; raise `max_s` under \
                 [warm_up]",
                gauge.what,
                self.length_s()
            )
        });
        let is_blind =
            self.options.temperature && self.working().all(|gauge| gauge.what != "temperature");
        let blind = is_blind.then(|| {
            "the warm-up did not wait for the card's temperature, which cannot be read".to_owned()
        });
        let warn = |message| Report::Warning(Diagnostic::new(Code::Unsettled, message));
        event.into_iter().chain(unsteady.chain(blind).map(warn)).collect()
    }
}
