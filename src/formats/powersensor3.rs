//! PowerSensor3's dump files. Their times are the host's, which gets the frames in bursts and may
//! round them to six digits, so they only anchor each run of frames.

use super::cells::{DecimalMark, unreadable};
use super::records::{Row, Separator, Text};
use super::table::{Mark, OWN_TIME, Table, Traits};
use crate::signal::{Code, Result, seconds_between, to_ns};

/// The device counts microseconds up to this.
const TIMER_PERIOD_US: i64 = 1024;

/// A longer silence is a hole, and no delay in the host.
const HOLE_S: f64 = 0.1;

pub struct Dump {
    header_rows: usize,
    headings: Vec<String>,
    has_timer: bool,
}

/// Frames with no hole among them.
#[derive(Debug, Clone, Copy)]
struct Run {
    first_ns: i64,
    last_ns: i64,
    frames: u64,
    /// From the first to the last, by the device's timer.
    timer_us: i64,
}

/// How far six digits can be from a time that has no more.
fn rounding_s(time_ns: i64) -> f64 {
    let time_s = seconds_between(0, time_ns).abs();
    if time_s > 1e8 { 0.0 } else { 1e-5 * time_s }
}

impl Run {
    fn trusts_timer(&self) -> bool {
        let host_s = seconds_between(self.first_ns, self.last_ns);
        let allowed_s = 0.002 * host_s + rounding_s(self.last_ns) + (0.5 * host_s).min(0.02);
        self.timer_us > 0 && (self.timer_us as f64 * 1e-6 - host_s).abs() <= allowed_s
    }
}

/// The host's time of a frame, and the device's microseconds since the one before.
struct Stamps {
    timer_column: Option<usize>,
    last_timer: i64,
    width: usize,
}

impl Stamps {
    /// `None` for a row that is no whole frame.
    fn of(&mut self, row: &Row) -> Result<Option<(i64, i64)>> {
        if row.width() < self.width || row.cell(0) == b"marker" {
            return Ok(None);
        }
        let number = |column, unit| {
            let exact = DecimalMark::Point.exact(row.cell(column), unit).map(|it| it.value);
            exact.ok_or_else(|| unreadable(row.cell(column), "a time", "correct or remove the row"))
        };
        let timer = self.timer_column.map(|it| number(it, 1)).transpose()?.unwrap_or(0);
        let step_us = timer.wrapping_sub(std::mem::replace(&mut self.last_timer, timer));
        Ok(Some((number(1, 1_000_000_000)?, step_us.rem_euclid(TIMER_PERIOD_US))))
    }
}

impl Dump {
    pub fn of(text: &Text) -> Option<Self> {
        let rows = text.first_rows(Separator::Spaces);
        let at = rows.iter().position(|it| it.join(" ").starts_with("marker time dt_micro "))?;
        let has_timer = rows[at][3] == "device_timestamp";
        let heading = |name: &String| match name.split_at(name.find(char::is_numeric).unwrap_or(0))
        {
            ("current", pair) => format!("pair{pair}.current [A]"),
            ("voltage", pair) => format!("pair{pair}.voltage [V]"),
            _ if name.starts_with("power") => format!("{name} [W]"),
            _ => name.clone(),
        };
        let values = rows[at][3 + usize::from(has_timer)..].iter().map(heading);
        let headings = [OWN_TIME.to_owned()].into_iter().chain(values).collect();
        Some(Self { header_rows: at + 1, headings, has_timer })
    }

    fn first_value(&self) -> usize {
        3 + usize::from(self.has_timer)
    }

    fn stamps(&self) -> Stamps {
        let width = self.first_value() + self.headings.len() - 1;
        Stamps { timer_column: self.has_timer.then_some(3), last_timer: 0, width }
    }

    fn runs(&self, text: Text) -> Result<Vec<Run>> {
        let (file, mut stamps) = (text.to_string(), self.stamps());
        let mut records = text.records(Separator::Spaces).skip(self.header_rows)?;
        let (mut runs, mut row) = (Vec::<Run>::new(), Row::default());
        while records.read(&mut row)? {
            let stamped =
                stamps.of(&row).map_err(|it| it.at(format_args!("{file}:{}", row.line)))?;
            let Some((time_ns, step_us)) = stamped else { continue };
            let follows = |run: &&mut Run| {
                (0.0..=HOLE_S + rounding_s(time_ns))
                    .contains(&seconds_between(run.last_ns, time_ns))
            };
            match runs.last_mut().filter(follows) {
                Some(run) => {
                    (run.last_ns, run.frames, run.timer_us) =
                        (time_ns, run.frames + 1, run.timer_us + step_us);
                }
                None => {
                    runs.push(Run { first_ns: time_ns, last_ns: time_ns, frames: 1, timer_us: 0 })
                }
            }
        }
        Ok(runs)
    }

    pub fn open(self, text: Text) -> Result<Table> {
        let path = text.path.clone();
        let runs = self.runs(text)?;
        let origin_ns = runs.first().map_or(0, |it| it.first_ns);
        let records = Text::open(&path)?.records(Separator::Spaces).skip(self.header_rows)?;
        let traits = Traits {
            origin_ns: Some(origin_ns),
            decimal: Some(DecimalMark::Point),
            ..Traits::of("PowerSensor3 dump")
        };
        let (first_value, mut stamps, mut runs) =
            (self.first_value(), self.stamps(), runs.into_iter().peekable());
        let (mut frame, mut timer_us, mut time_s) = (0, 0, 0.0);
        Table::rewritten(&path, records, self.headings, traits, move |written, row, found| {
            let mut mark = |name: String, time_s| {
                found.marks.push(Mark { time_ns: origin_ns.saturating_add(to_ns(time_s)), name })
            };
            let Some(((_, step_us), &run)) = stamps.of(written)?.zip(runs.peek()) else {
                // Hosts up to 1.4 write a mark on a line of its own.
                if written.cell(0) == b"M" {
                    mark(written.words().pop().unwrap_or_default().replace('"', ""), time_s);
                }
                return Ok(![&b"M"[..], b"marker"].contains(&written.cell(0)));
            };
            timer_us = if frame == 0 { 0 } else { timer_us + step_us };
            let spread_s = seconds_between(run.first_ns, run.last_ns) * frame as f64
                / (run.frames - 1).max(1) as f64;
            time_s = seconds_between(origin_ns, run.first_ns)
                + if run.trusts_timer() { timer_us as f64 * 1e-6 } else { spread_s };
            if written.cell(0) != b"S" {
                mark(written.word(0), time_s);
            }
            if frame == 1 && !run.trusts_timer() {
                found.diagnostics.add(
                    Code::Estimated,
                    "the frames were spread evenly over the host's time, as the device's timer is \
                     absent or disagrees with it; lost frames cannot be seen",
                );
            }
            frame += 1;
            if frame == run.frames {
                (frame, _) = (0, runs.next());
            }
            row.push_number(time_s);
            written.cells().skip(first_value).for_each(|cell| row.push(cell));
            Ok(true)
        })
    }
}
