//! Events as a stream: `t_ns` is the start, and `details` is JSON text.

use std::collections::HashSet;

use super::{CaptureWriter, StreamWriter};
use crate::signal::{
    Block, Channel, Column, EVENT_CLOCK, Event, RESUME, Result, Storage, Stream, secrets,
};

pub struct EventWriter(StreamWriter);

impl EventWriter {
    pub fn start(capture: &CaptureWriter, origin: &str) -> Result<Self> {
        let channels = vec![
            Channel::new("end_ns", None, Storage::Integer),
            Channel::new("kind", None, Storage::Text),
            Channel::new("name", None, Storage::Text),
            Channel::new("details", None, Storage::Text),
        ];
        capture.add(Stream::timed("events", EVENT_CLOCK, origin, channels), true).map(Self)
    }

    /// Writes the events through to the system at once.
    pub fn append(&mut self, events: &[Event]) -> Result<()> {
        let texts = |text: fn(&Event) -> String| Column::Texts(events.iter().map(text).collect());
        let shift_ns = self.0.shift_ns();
        self.0.append(&Block {
            times_ns: events.iter().map(|event| event.start_ns).collect(),
            columns: vec![
                Column::Integers(
                    events.iter().map(|it| it.end_ns.saturating_add(shift_ns)).collect(),
                ),
                texts(|event| event.kind.clone()),
                texts(|event| event.name.clone()),
                texts(|event| serde_json::json!(event.details).to_string()),
            ],
        })?;
        self.0.flush()
    }

    /// Waits until they are on the disk.
    pub fn sync(&self) -> Result<()> {
        self.0.sync()
    }

    pub fn finish(self) -> Result<()> {
        self.0.finish(|_| ())
    }
}

/// `None` where the block does not hold events.
pub(super) fn from_block(block: &Block) -> Option<Vec<Event>> {
    let [
        Column::Integers(ends),
        Column::Texts(kinds),
        Column::Texts(names),
        Column::Texts(details),
        ..,
    ] = block.columns.as_slice()
    else {
        return None;
    };
    let event = |row: usize| {
        Some(Event {
            kind: kinds[row].clone(),
            name: names[row].clone(),
            start_ns: block.times_ns[row],
            end_ns: ends[row],
            details: serde_json::from_str(&details[row]).ok()?,
        })
    };
    (0..block.rows()).map(event).collect()
}

/// The events as every result shows them. The stored ones keep their secrets.
pub(super) fn without_secrets(mut events: Vec<Event>) -> Vec<Event> {
    // The parameters of a resumption are times, under the names of streams.
    let named = events.iter_mut().filter(|event| event.kind != RESUME);
    let named = named.map(|event| (&mut event.name, &mut event.details.parameters));
    secrets::remove_from(&mut Vec::from_iter(named), &HashSet::new());
    events
}
