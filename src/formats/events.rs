//! Reads a table of events: `kind,name,start_ns,end_ns`, optionally `loops`.

use std::path::Path;

use super::cells::{DecimalMark, is_absent, unreadable};
use super::plain;
use super::records::{Row, text};
use super::table::{Places, Traits};
use crate::signal::{
    Code, Control, Diagnostics, Error, Event, EventDetails, KINDS, MARKER, Pattern, Result, units,
};

const REQUIRED: [&str; 4] = ["kind", "name", "start_ns", "end_ns"];

fn column_of(headings: &[String], name: &str) -> Option<usize> {
    headings.iter().position(|heading| {
        units::split_heading(heading).0.replace([' ', '-'], "_").eq_ignore_ascii_case(name)
    })
}

struct Layout {
    places: Places,
    required: [usize; 4],
    loops: Option<usize>,
    mark: DecimalMark,
}

impl Layout {
    fn time_ns(&self, cell: &[u8]) -> Result<i64> {
        match self.mark.exact(cell, 1) {
            // A spreadsheet shows, and saves, a long integer as six digits and an exponent.
            Some(exact) if exact.unwritten_digits > 4 && exact.value > 100_000_000_000 => {
                Err(unreadable(
                    cell,
                    "precise enough to time an event",
                    "use the original file, or format the column as text before a spreadsheet \
                     saves it",
                ))
            }
            Some(exact) => Ok(exact.value),
            None => {
                Err(unreadable(cell, "a time", "write whole nanoseconds on the target's clock"))
            }
        }
    }

    fn loops(&self, cell: &[u8]) -> Result<Option<u64>> {
        match self.mark.number(cell) {
            Some(loops) if loops >= 0.0 && loops.fract() == 0.0 => {
                Ok(Some(loops as u64).filter(|&n| n > 0))
            }
            None if is_absent(cell) => Ok(None),
            _ => Err(unreadable(
                cell,
                "a loop count",
                "write a whole number, or leave the cell empty",
            )),
        }
    }

    fn event(&self, row: &Row) -> Result<Event> {
        let [kind, name, start, end] = self.required;
        let at = |column: usize| move |error: Error| self.places.locate(row, column, error);
        let word = |column: usize| match text(row.cell(column)).map_err(at(column))? {
            "" => Err(at(column)(Error::input(
                "the cell is empty",
                "give each event a kind and a name",
            ))),
            word => Ok(word.to_owned()),
        };
        let mut event = Event {
            kind: word(kind)?.to_lowercase(),
            name: word(name)?,
            start_ns: self.time_ns(row.cell(start)).map_err(at(start))?,
            end_ns: self.time_ns(row.cell(end)).map_err(at(end))?,
            details: EventDetails::default(),
        };
        if event.end_ns < event.start_ns {
            return Err(at(end)(Error::input(
                "the event ends before it starts",
                "correct or remove the row",
            )));
        }
        if event.kind == MARKER {
            event.name = event.name.parse::<Pattern>().map_err(at(name))?.to_string();
        }
        for column in
            (0..self.places.headings.len()).filter(|column| !self.required.contains(column))
        {
            let cell = row.cell(column);
            if Some(column) == self.loops {
                event.details.loops = self.loops(cell).map_err(at(column))?;
            } else if !cell.is_empty() {
                let value = text(cell).map_err(at(column))?.into();
                event.details.parameters.insert(self.places.headings[column].clone(), value);
            }
        }
        Ok(event)
    }
}

/// Gives a table's or a profiler's events to `each`, some thousands at a time.
pub fn read_events(
    path: &Path,
    decimal: Option<DecimalMark>,
    diagnostics: &mut Diagnostics,
    control: &Control,
    mut each: impl FnMut(&[Event]) -> Result<()>,
) -> Result<()> {
    if super::is_trace(path) {
        return super::read_trace(path)?.chunks(8192).try_for_each(each);
    }
    let no_header = Error::input(
        "no header names the columns of a table of events",
        "begin the table with `kind,name,start_ns,end_ns`, and optionally `loops`",
    );
    let is_header =
        |headings: &[String]| REQUIRED.iter().all(|name| column_of(headings, name).is_some());
    let table = plain::open(path, Traits::default(), is_header, no_header)?;
    let required = REQUIRED.map(|name| column_of(&table.places.headings, name).unwrap_or_default());
    let loops = column_of(&table.places.headings, "loops");
    let numeric: Vec<usize> = required[2..].iter().copied().chain(loops).collect();
    let mark = table.decimal(decimal, &numeric)?;
    let layout = Layout { places: table.places.clone(), required, loops, mark };

    let mut other_kind = None;
    table.for_each_chunk(diagnostics, control, |rows| {
        let events = rows.iter().map(|row| layout.event(row)).collect::<Result<Vec<_>>>()?;
        let other = events.iter().find(|event| !KINDS.contains(&event.kind.as_str()));
        other_kind = other_kind.take().or(other.map(|event| event.kind.clone()));
        each(&events)
    })?;
    if let Some(kind) = other_kind {
        diagnostics.add(
            Code::LeftOut,
            format!(
                "events of kind `{kind}` are kept, but only these are analysed: {}",
                KINDS.join(", ")
            ),
        );
    }

    Ok(())
}
