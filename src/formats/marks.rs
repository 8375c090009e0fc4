//! Turns the marks in a meter's log into events.

use super::table::Mark;
use crate::signal::{Event, KERNEL};

/// The kind of event that keeps a mark itself.
pub const MARK: &str = "mark";

const ENDINGS: [&str; 5] = ["end", "stop", "done", "finish", "finished"];

/// Finds where a column's label changes.
#[derive(Debug, Default)]
pub struct Labels {
    marks: Vec<Mark>,
    current: Vec<u8>,
    last_ns: Option<i64>,
}

impl Labels {
    /// A reading is the mean since the one before, so its label begins there.
    pub fn observe(&mut self, time_ns: i64, label: &[u8]) {
        let time_ns = self.last_ns.replace(time_ns).unwrap_or(time_ns);
        if label != self.current {
            label.clone_into(&mut self.current);
            self.marks.push(Mark { time_ns, name: String::from_utf8_lossy(label).into_owned() });
        }
    }

    pub fn finish(mut self) -> Vec<Mark> {
        self.observe(0, b"");
        self.marks
    }
}

/// Each mark, and as a kernel the interval from each to the next, unless its name says `end`.
pub fn to_events(marks: &[Mark]) -> Vec<Event> {
    let mut events = Vec::new();
    for (number, Mark { time_ns, name }) in
        marks.iter().enumerate().filter(|it| !it.1.name.is_empty())
    {
        events.push(Event::new(MARK, name, *time_ns, *time_ns));
        let mut words = name.split(|it: char| !it.is_alphabetic());
        let is_ending = words.any(|word| ENDINGS.iter().any(|it| word.eq_ignore_ascii_case(it)));
        let next = marks.get(number + 1).filter(|next| !is_ending && next.time_ns > *time_ns);
        events.extend(next.map(|next| Event::new(KERNEL, name, *time_ns, next.time_ns)));
    }
    events
}
