//! Finds the columns of a table of events under their usual names.

use super::names::{has_any, words};
use crate::signal::units;

/// The likeliest first.
const NAMES: [&str; 15] = [
    "name",
    "kernel",
    "region",
    "label",
    "phase",
    "event",
    "task",
    "stage",
    "step",
    "benchmark",
    "workload",
    "function",
    "job",
    "test",
    "app",
];
const STARTS: [&str; 6] = ["start", "started", "begin", "began", "from", "starttime"];
const ENDS: [&str; 8] = ["end", "ended", "stop", "stopped", "finish", "finished", "to", "endtime"];
const DURATIONS: [&str; 4] = ["duration", "dur", "elapsed", "runtime"];
const FILLERS: [&str; 13] = [
    "t",
    "ts",
    "time",
    "timestamp",
    "stamp",
    "date",
    "datetime",
    "at",
    "unix",
    "epoch",
    "utc",
    "in",
    "name",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Time(usize),
    Duration(usize),
}

#[derive(Debug, Clone, Copy)]
pub struct EventColumns {
    pub kind: Option<usize>,
    pub name: usize,
    pub start: usize,
    pub ending: Ending,
    pub loops: Option<usize>,
    /// Whether it is the table of what ran on the GPU that Nsight Systems writes.
    pub is_of_nsight: bool,
}

/// The first that has one of these words, and otherwise only such as `time` and `ms`.
pub fn column_of(headings: &[String], wanted: &[&str]) -> Option<usize> {
    let is_it = |heading: &String| {
        let words = words(units::split_heading(heading).0);
        let is_usual = |word: &String| {
            wanted.contains(&word.as_str())
                || FILLERS.contains(&word.as_str())
                || units::to_si(word).is_some_and(|si| si.unit == "s")
        };
        has_any(&words, wanted) && words.iter().all(is_usual)
    };
    headings.iter().position(is_it)
}

impl EventColumns {
    pub fn of(headings: &[String]) -> Option<Self> {
        let end = column_of(headings, &ENDS).map(Ending::Time);
        Some(Self {
            kind: column_of(headings, &["kind"]),
            name: NAMES.iter().find_map(|name| column_of(headings, &[name]))?,
            start: column_of(headings, &STARTS)?,
            ending: end.or_else(|| column_of(headings, &DURATIONS).map(Ending::Duration))?,
            loops: column_of(headings, &["loops"]),
            is_of_nsight: headings.iter().any(|it| ["CorrId", "GrdX"].contains(&it.as_str())),
        })
    }

    pub fn end(&self) -> usize {
        let (Ending::Time(column) | Ending::Duration(column)) = self.ending;
        column
    }

    /// Each column that is no parameter, with what it gives.
    pub fn roles(&self) -> impl Iterator<Item = (usize, &'static str)> + use<> {
        let ending = if matches!(self.ending, Ending::Time(_)) { "end" } else { "duration" };
        let all = [
            (self.kind, "kind"),
            (Some(self.name), "name"),
            (Some(self.start), "start"),
            (Some(self.end()), ending),
            (self.loops, "loops"),
        ];
        all.into_iter().filter_map(|(column, role)| Some((column?, role)))
    }
}
