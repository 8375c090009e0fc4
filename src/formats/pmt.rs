//! The Power Measurement Toolkit's logs: watts between spaces, and marks as `M TIME "NAME"`.

use super::cells::DecimalMark;
use super::cells::is_number;
use super::names::{has_any, unit_in, words};
use super::records::{Row, Separator, Text};
use super::table::{Mark, OWN_TIME, Table, Traits, push_heading};
use crate::signal::{Reading, Result};

const OTHER_WORDS: [&str; 13] = [
    "temp",
    "temperature",
    "util",
    "utilization",
    "usage",
    "clock",
    "freq",
    "frequency",
    "voltage",
    "current",
    "energy",
    "index",
    "id",
];

pub struct Log {
    headings: Vec<String>,
    /// None in early versions, which begin each row with `S`.
    header_rows: usize,
}

fn time_ns(cell: &[u8]) -> Option<i64> {
    let exact = |mark: DecimalMark| mark.exact(cell, 1_000_000_000);
    exact(DecimalMark::Point).or_else(|| exact(DecimalMark::Comma)).map(|it| it.value)
}

/// The name in quotes, or else the last word.
fn mark_name(row: &Row) -> String {
    let line = row.words().join(" ");
    let quoted = line.split_once('"').map(|it| it.1.trim_end_matches('"').to_owned());
    quoted.or(row.words().pop()).filter(|it| !it.is_empty()).unwrap_or("mark".to_owned())
}

impl Log {
    pub fn of(text: &Text) -> Option<Self> {
        let rows = text.first_rows(Separator::Spaces);
        let at = rows.iter().position(|row| {
            row.len() > 1 && ["timestamp", "s"].contains(&&*row[0].to_lowercase())
        })?;
        let (first, mut headings) = (&rows[at], vec![OWN_TIME.to_owned()]);
        if first[0] == "S" && first.len() > 2 && is_number(&first[1]) && is_number(&first[2]) {
            for (number, cell) in first[2..].iter().enumerate() {
                let unnamed =
                    if number == 0 { "power".to_owned() } else { format!("power{number}") };
                push_heading(&mut headings, cell.rsplit_once(':').map_or(&unnamed, |it| it.0), "W");
            }
            return Some(Self { headings, header_rows: 0 });
        }
        let values = rows[at + 1..].iter().find(|row| row.first().is_some_and(|it| it != "M"))?;
        let is_bare = first.iter().all(|it| !it.contains([',', ';', '[', '(', '|']));
        // PMT names only devices, and gives them all in watts.
        let is_other =
            |name: &String| unit_in(name).is_some() || has_any(&words(name), &OTHER_WORDS);
        let is_bare = is_bare && !first[1..].iter().any(is_other);
        // A table with tabs splits at spaces too, and its columns need not be watts.
        let is_spaced = text.first_rows(Separator::None)[at].iter().all(|it| !it.contains('\t'));
        first[1..].iter().for_each(|name| push_heading(&mut headings, name, "W"));
        (is_bare
            && is_spaced
            && first[0] != "S"
            && values.len() == first.len()
            && is_number(&values[0]))
        .then_some(Self { headings, header_rows: at + 1 })
    }

    pub fn open(self, text: Text) -> Result<Table> {
        let path = text.path.clone();
        let records = text.records(Separator::Spaces).skip(self.header_rows)?;
        let traits =
            Traits { reading: Some(Reading::Held), pause_ns: 250_000_000, ..Traits::of_log("PMT") };
        let (mut first_ns, mut last_ns, mut stated) = (None, None, Vec::new());
        Table::rewritten(&path, records, self.headings, traits, move |written, row, found| {
            if written.cell(0) == b"M" {
                found.marks.push(Mark { time_ns: last_ns.unwrap_or(0), name: mark_name(written) });
                stated.push((found.marks.len() - 1, time_ns(written.cell(1))));
                return Ok(false);
            } else if written.cell(0) == b"timestamp" {
                return Ok(false);
            }
            for cell in written.cells().skip(usize::from(written.cell(0) == b"S")) {
                row.push(cell.rsplit(|&it| it == b':').next().unwrap_or(cell));
            }
            let Some(now_ns) = time_ns(row.cell(0)) else { return Ok(true) };
            let (origin_ns, since_ns) =
                (*first_ns.get_or_insert(now_ns), last_ns.replace(now_ns).unwrap_or(now_ns));
            // Versions count a mark's time from different origins, but all write it in its place.
            for (mark, stated_ns) in stated.drain(..) {
                let readings =
                    stated_ns.into_iter().flat_map(|it| [it, it.saturating_add(origin_ns)]);
                let fitting = readings.into_iter().find(|it| (since_ns..=now_ns).contains(it));
                found.marks[mark].time_ns = fitting.unwrap_or(since_ns);
            }
            Ok(true)
        })
    }
}
