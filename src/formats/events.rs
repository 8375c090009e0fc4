//! Reads a table of events: a name, a start and an end for each, and perhaps a kind and a loop count.

use std::path::Path;

use super::cells::{DecimalMark, is_absent, unreadable};
use super::event_columns::{Ending, EventColumns, column_of};
use super::options::Options;
use super::plain;
use super::preview::PreviewedTable;
use super::records::Row;
use super::table::{Places, Table, Traits};
use super::time_unit::{self, Rows, TimeUnit};
use super::times::{Times, number_ns};
use crate::signal::{
    Code, Control, Diagnostics, Error, Event, KERNEL, KINDS, MARKER, MAX_TRACED, NS_PER_S, Pattern,
    Result, SETUP, TRACED, kernel_name,
};

enum End {
    Time(Times),
    Duration { ns_per_unit: i64 },
}

struct Layout {
    places: Places,
    columns: EventColumns,
    start: Times,
    end: End,
    device: Option<usize>,
    mark: DecimalMark,
}

impl Layout {
    fn new(
        table: &Table,
        columns: EventColumns,
        options: &Options,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let start = Times::of_column(table, columns.start, options, Rows::Events, diagnostics)?;
        let end = match (columns.ending, time_unit::stated(table, columns.end())?) {
            (Ending::Time(column), None) => End::Time(start.moved_to(column)),
            (Ending::Time(column), Some(_)) => {
                End::Time(Times::of_column(table, column, options, Rows::Events, diagnostics)?)
            }
            (Ending::Duration(_), Some(TimeUnit::Nanoseconds(ns_per_unit))) => {
                End::Duration { ns_per_unit }
            }
            (Ending::Duration(column), _) => {
                let ns_per_unit = start.ns_per_unit().unwrap_or(NS_PER_S as i64);
                let heading = &table.places.headings[column];
                if ns_per_unit != NS_PER_S as i64 {
                    let error = Error::input(
                        "the durations name no unit",
                        format!("write it in the heading, as in `{heading} [s]`"),
                    );
                    return Err(table.places.locate(&table.preview[0], column, error));
                }
                diagnostics.add(
                    Code::Assumed,
                    format!("the column `{heading}` names no unit and was read as seconds"),
                );
                End::Duration { ns_per_unit }
            }
        };
        let numeric =
            Vec::from_iter([columns.start, columns.end()].into_iter().chain(columns.loops));
        Ok(Self {
            mark: table.decimal(options.decimal, &numeric)?,
            device: column_of(&table.places.headings, &["device"]),
            places: table.places.clone(),
            columns,
            start,
            end,
        })
    }

    /// `near_ns` gives a time of day its day.
    fn time_ns(&self, times: &Times, row: &Row, near_ns: Option<i64>) -> Result<i64> {
        let column = times.column.unwrap_or_default();
        let cell = row.cell(column);
        let exact = self.mark.exact(cell, 1).filter(|_| row.value(column).is_none());
        // A spreadsheet shows, and saves, a long integer as six digits and an exponent.
        if exact.is_some_and(|it| {
            it.unwritten_digits > 0 && it.value > 1_000_000_000 && cell.len() < 13
        }) {
            return Err(unreadable(
                cell,
                "precise enough to time an event",
                "use the original file, or format the column as text before a spreadsheet saves it",
            ));
        }
        times.of_row(row, 0, near_ns, self.mark).map_err(|error| Error {
            remedy:
                "write a date and time, or a number in the heading's unit, on the target's clock"
                    .to_owned(),
            ..error
        })
    }

    fn end_ns(&self, row: &Row, start_ns: i64) -> Result<i64> {
        let column = self.columns.end();
        let end_ns = match &self.end {
            End::Time(times) => self.time_ns(times, row, Some(start_ns))?,
            End::Duration { ns_per_unit } => number_ns(row, column, *ns_per_unit, self.mark)
                .and_then(|duration_ns| start_ns.checked_add(duration_ns))
                .ok_or_else(|| {
                    unreadable(
                        row.cell(column),
                        "a duration",
                        "write a number in the heading's unit",
                    )
                })?,
        };
        if end_ns < start_ns {
            return Err(Error::input(
                "the event ends before it starts",
                "correct or remove the row",
            ));
        }
        Ok(end_ns)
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

    /// A copy is work that is not measured. The device is written as `NVIDIA A100 (0)`.
    fn as_of_nsight(&self, mut event: Event, row: &Row) -> Event {
        let is_copy = event.name.starts_with("[CUDA ");
        (if is_copy { SETUP } else { TRACED }).clone_into(&mut event.kind);
        if !is_copy {
            event.name = kernel_name::plain(&event.name);
        }
        let device = self.device.map(|column| row.word(column)).unwrap_or_default();
        let index =
            device.trim_end_matches(')').rsplit('(').next().and_then(|it| it.parse::<u32>().ok());
        event.details.device = index.map(|index| index.to_string());
        event
    }

    fn event(&self, row: &Row, last_ns: Option<i64>) -> Result<Event> {
        let columns = self.columns;
        let at = |column: usize| move |error: Error| self.places.locate(row, column, error);
        let word = |column: usize| {
            let empty = || Error::input("the cell is empty", "give each event a kind and a name");
            Some(row.word(column))
                .filter(|word| !word.is_empty())
                .ok_or_else(|| at(column)(empty()))
        };
        let kind = columns.kind.map_or(Ok(KERNEL.to_owned()), word)?.to_lowercase();
        let name = word(columns.name)?;
        let start_ns = self.time_ns(&self.start, row, last_ns).map_err(at(columns.start))?;
        let end_ns = self.end_ns(row, start_ns).map_err(at(columns.end()))?;
        let mut event = Event::new(&kind, name, start_ns, end_ns);
        if columns.is_of_nsight {
            return Ok(self.as_of_nsight(event, row));
        } else if event.kind == MARKER {
            event.name = event.name.parse::<Pattern>().map_err(at(columns.name))?.to_string();
        }
        if let Some(column) = columns.loops {
            event.details.loops = self.loops(row.cell(column)).map_err(at(column))?;
        }
        for (column, heading) in self.places.headings.iter().enumerate() {
            if !row.cell(column).is_empty() && columns.roles().all(|role| role.0 != column) {
                event.details.parameters.insert(heading.clone(), row.word(column).into());
            }
        }
        Ok(event)
    }

    /// `last_ns` is the start of the event before them.
    fn events<'a>(
        &self,
        rows: impl IntoIterator<Item = &'a Row>,
        last_ns: &mut Option<i64>,
    ) -> Result<Vec<Event>> {
        let read = |row| self.event(row, *last_ns).inspect(|event| *last_ns = Some(event.start_ns));
        rows.into_iter().map(read).collect()
    }
}

fn open(path: &Path) -> Result<(Table, EventColumns)> {
    let no_header = || {
        Error::input(
            "no header names the columns of a table of events",
            "begin the table with a name, a start and an end or a duration, as in \
             `kind,name,start_ns,end_ns`; from Nsight Systems, use the report `cuda_gpu_trace`",
        )
    };
    let is_header = |headings: &[String]| EventColumns::of(headings).is_some();
    let table = plain::open(path, Traits::of("events"), is_header, no_header())?;
    let columns = EventColumns::of(&table.places.headings).ok_or_else(no_header)?;
    Ok((table, columns))
}

/// What the columns of a table of events give. A profiler's trace has none.
pub fn preview_events(
    path: &Path,
    options: &Options,
    diagnostics: &mut Diagnostics,
) -> Result<Option<PreviewedTable>> {
    if super::is_trace(path) {
        return Ok(None);
    }
    let (table, columns) = open(path)?;
    let mut previewed = PreviewedTable { streams: 0, ..PreviewedTable::of(&table) };
    for (number, column) in previewed.columns.iter_mut().enumerate() {
        let role = columns.roles().find(|role| role.0 == number).map(|role| role.1);
        column.role = role.or((!columns.is_of_nsight).then_some("parameter")).map(str::to_owned);
    }
    let layout = Layout::new(&table, columns, options, diagnostics);
    previewed.times = layout.as_ref().ok().map(|layout| layout.start.description());
    previewed.problem = layout.and_then(|layout| layout.events(&table.preview, &mut None)).err();
    Ok(Some(previewed))
}

/// Gives a table's or a profiler's events to `each`, some thousands at a time.
pub fn read_events(
    path: &Path,
    options: &Options,
    diagnostics: &mut Diagnostics,
    control: &Control,
    mut each: impl FnMut(&[Event]) -> Result<()>,
) -> Result<()> {
    if super::is_trace(path) {
        return super::read_trace(path)?.chunks(8192).try_for_each(each);
    }
    let (table, columns) = open(path)?;
    let layout = Layout::new(&table, columns, options, diagnostics)?;
    let (mut other_kind, mut last_ns, mut count) = (None, None, 0);
    table.for_each_chunk(diagnostics, control, |rows| {
        let events = layout.events(rows, &mut last_ns)?;
        count += events.len();
        if columns.is_of_nsight && count > MAX_TRACED {
            let cause = format!("{} has more than {MAX_TRACED} kernels", path.display());
            return Err(Error::input(cause, "profile a shorter run"));
        }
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
