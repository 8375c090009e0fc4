//! The CSV files of Rigol's, Keysight's and Tektronix's oscilloscopes.

use super::cells::is_number;
use super::cells::{DecimalMark, unreadable};
use super::records::{Separator, Text};
use super::table::{OWN_TIME, Table, Traits, push_heading};
use crate::signal::{Error, Result, units};

type Rows = [Vec<String>];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Axis {
    Column(usize),
    /// `start + n × increment`, with `n` in the first column if the rows are numbered.
    Even {
        start_s: f64,
        increment_s: f64,
        is_numbered: bool,
    },
}

/// Where a file keeps its times and channels.
struct Layout {
    maker: &'static str,
    axis: Axis,
    /// Each with its column, name and unit.
    channels: Vec<(usize, String, String)>,
    time_unit: String,
}

pub struct Waveform {
    separator: Separator,
    header_rows: usize,
    layout: Layout,
}

/// A setting has no grouped digits, so a comma in it is a decimal one.
fn number(text: &str) -> Option<f64> {
    text.trim().replace(',', ".").parse().ok()
}

fn is(cell: Option<&String>, words: &[&str]) -> bool {
    cell.is_some_and(|cell| words.iter().any(|it| cell.eq_ignore_ascii_case(it)))
}

/// The values of a setting, written as `Name,value`, `Name:,value` or `Name:value`.
fn setting(rows: &Rows, name: &str) -> Vec<String> {
    let values = |row: &Vec<String>| {
        let cells =
            row.iter().flat_map(|it| it.split(':')).map(str::trim).filter(|it| !it.is_empty());
        let is_name = |it: &&str| it.eq_ignore_ascii_case(name);
        let others = cells.clone().filter(|it| !is_name(it)).map(str::to_owned);
        cells.clone().next().filter(is_name).map(|_| others.collect())
    };
    rows.iter().find_map(values).unwrap_or_default()
}

/// `CH1V` is CH1 in volts.
fn name_and_unit(heading: &str) -> (String, String) {
    let is_joined = |it: &&str| it.starts_with("CH") && it[2..].parse::<u8>().is_ok();
    match heading.strip_suffix(['V', 'A', 'W']).filter(is_joined) {
        Some(name) => (name.to_owned(), heading[name.len()..].to_owned()),
        None => {
            let (name, unit) = units::split_heading(heading);
            (name.to_owned(), unit.unwrap_or_default().to_owned())
        }
    }
}

impl Layout {
    fn new(
        maker: &'static str,
        axis: Axis,
        channels: impl Iterator<Item = (usize, (String, String))>,
    ) -> Option<Self> {
        let channels = Vec::from_iter(channels.map(|(column, (name, unit))| (column, name, unit)));
        (!channels.is_empty()).then_some(Self { maker, axis, channels, time_unit: "s".to_owned() })
    }

    /// Tektronix's older models keep settings in three columns beside each channel's two.
    fn beside(rows: &Rows) -> Option<Self> {
        let first = rows.first().filter(|it| is(it.first(), &["Record Length"]) && it.len() > 4)?;
        let starts =
            (0..first.len() - 4).filter(|&it| first[it] == first[0] && is_number(&first[it + 3]));
        let value = |start: usize, name| {
            rows.iter().find(|it| is(it.get(start), &[name]))?.get(start + 1).cloned()
        };
        let channel = |(number, start): (usize, usize)| {
            let name = value(start, "Source").unwrap_or(format!("CH{}", number + 1));
            (start + 4, (name, value(start, "Vertical Units").unwrap_or_default()))
        };
        let layout = Self::new("Tektronix", Axis::Column(3), starts.enumerate().map(channel))?;
        Some(Self { time_unit: value(0, "Horizontal Units").unwrap_or("s".to_owned()), ..layout })
    }

    fn tektronix(above: &Rows) -> Option<Self> {
        let (names, units) = (
            above.last().filter(|it| is(it.first(), &["TIME"]))?,
            setting(above, "Vertical Units"),
        );
        units.first()?;
        let columns =
            Vec::from_iter((1..names.len()).filter(|&it| !is(names.get(it), &["", "TIME"])));
        let unit = |number: usize| match units.len() == columns.len() {
            true => units[number].clone(),
            false if units.iter().all(|it| *it == units[0]) => units[0].clone(),
            false => String::new(),
        };
        let channels =
            columns.iter().enumerate().map(|(number, &it)| (it, (names[it].clone(), unit(number))));
        let layout = Self::new("Tektronix", Axis::Column(0), channels)?;
        Some(Self {
            time_unit: setting(above, "Horizontal Units").pop().unwrap_or("s".to_owned()),
            ..layout
        })
    }

    /// Keysight's Infiniium writes pairs of time and value, or the values alone.
    fn infiniium(above: &Rows, width: usize) -> Option<Self> {
        let first = |name| number(setting(above, name).first()?);
        let (start_s, increment_s, units) =
            (first("XOrg")?, first("XInc")?, setting(above, "YUnits"));
        let has_times = width > units.len().max(1);
        let axis = if has_times {
            Axis::Column(0)
        } else {
            Axis::Even { start_s, increment_s, is_numbered: false }
        };
        let names = above.first().filter(|it| is(it.first(), &[""]));
        let channel = |(number, unit): (usize, &String)| {
            let name = names
                .and_then(|it| it.get(number + 1).cloned())
                .unwrap_or(format!("CH{}", number + 1));
            (number + usize::from(has_times), (name, unit.clone()))
        };
        let layout = Self::new("Keysight", axis, units.iter().enumerate().map(channel))?;
        Some(Self { time_unit: setting(above, "XUnits").pop().unwrap_or("s".to_owned()), ..layout })
    }

    /// Rigol's, and Keysight's InfiniiVision's: a row of names, and one of units.
    fn with_units(above: &Rows) -> Option<Self> {
        let [names, units] = above.last_chunk()?;
        let is_scope =
            is(names.first(), &["X", "x-axis", ""]) && is(units.first(), &["Second", "Sequence"]);
        let place = |word| (0..names.len()).find(|&it| is(names.get(it), &[word]));
        let axis = match is(units.first(), &["Sequence"]) {
            true => Axis::Even {
                start_s: number(units.get(place("Start")?)?)?,
                increment_s: number(units.get(place("Increment")?)?)?,
                is_numbered: true,
            },
            false => Axis::Column(0),
        };
        let channel =
            |it: usize| (it, (names[it].clone(), units.get(it).cloned().unwrap_or_default()));
        let maker = if is(names.first(), &["x-axis"]) { "Keysight" } else { "Rigol" };
        Self::new(maker, axis, (1..place("Start").unwrap_or(names.len())).map(channel))
            .filter(|_| is_scope)
    }

    /// Rigol's other models: `CH1V,t0 = …,tInc = …`, `Time(s),CH1V` or `X,CH 1 (V)`.
    fn in_one_row(above: &Rows) -> Option<Self> {
        let names = above.last()?;
        let value = |key| {
            names.iter().find_map(|it| {
                number(it.strip_prefix(key)?.trim_start().strip_prefix('=')?.trim_end_matches('s'))
            })
        };
        let is_time = is(names.first(), &["X", "Time(s)", "Time (s)"]);
        let axis = match value("t0").zip(value("tInc")) {
            Some((start_s, increment_s)) if !is_time => {
                Axis::Even { start_s, increment_s, is_numbered: false }
            }
            _ => is_time.then_some(Axis::Column(0))?,
        };
        let listed = setting(above, "Channel Data");
        let columns = (usize::from(is_time)..names.len())
            .filter(|&it| !names[it].is_empty() && !names[it].contains('='));
        let channel = |it: usize| {
            let (name, unit) = name_and_unit(&names[it]);
            (it, (listed.get(it.saturating_sub(1)).cloned().unwrap_or(name), unit))
        };
        // `Time (s),CH1 (V)` is a plain table too, and is read as one.
        let is_plain = is_time
            && !is(names.first(), &["X"])
            && listed.is_empty()
            && !names.iter().any(|it| name_and_unit(it).0 != units::split_heading(it).0);
        Self::new("Rigol", axis, columns.map(channel)).filter(|it| {
            !is_plain
                && it.channels.iter().all(|it| it.1.starts_with("CH") || it.1.starts_with("MATH"))
        })
    }
}

impl Waveform {
    pub fn of(text: &Text) -> Option<Self> {
        Separator::USUAL.into_iter().find_map(|separator| {
            let rows = text.first_rows(separator);
            if let Some(layout) = Layout::beside(&rows) {
                return Some(Self { separator, header_rows: 0, layout });
            }
            let is_values = |row: &Vec<String>| {
                row.first().is_some_and(|it| is_number(it))
                    && row.iter().all(|it| it.is_empty() || is_number(it))
            };
            let header_rows = rows.iter().position(is_values)?;
            let above =
                Vec::from_iter(rows[..header_rows].iter().filter(|it| !it.is_empty()).cloned());
            let layout = (Layout::with_units(&above))
                .or_else(|| Layout::tektronix(&above))
                .or_else(|| Layout::infiniium(&above, rows[header_rows].len()))
                .or_else(|| Layout::in_one_row(&above))?;
            Some(Self { separator, header_rows, layout })
        })
    }

    pub fn open(self, text: Text) -> Result<Table> {
        let Layout { maker, axis, channels, time_unit } = self.layout;
        if units::to_si(&time_unit).is_none_or(|it| it.unit != "s" || it.factor != 1.0) {
            let cause = format!("{text}: its horizontal unit is `{time_unit}`");
            return Err(Error::input(cause, "save a waveform over time, not a spectrum"));
        }
        let mut headings = vec![OWN_TIME.to_owned()];
        channels.iter().for_each(|(_, name, unit)| push_heading(&mut headings, name, unit));
        let origin_ns = matches!(axis, Axis::Even { .. }).then_some(0);
        let (path, mut rows) = (text.path.clone(), 0.0);
        let records = text.records(self.separator).skip(self.header_rows)?;
        let traits = Traits { origin_ns, is_even: true, ..Traits::of(maker) };
        Table::rewritten(&path, records, headings, traits, move |written, row, _| {
            match axis {
                Axis::Column(column) => row.push(written.cell(column)),
                Axis::Even { start_s, increment_s, is_numbered } => {
                    let place = if is_numbered {
                        DecimalMark::Point.number(written.cell(0))
                    } else {
                        Some(rows)
                    };
                    let place = place.ok_or_else(|| {
                        unreadable(
                            written.cell(0),
                            "a sample's number",
                            "correct or remove the row",
                        )
                    })?;
                    row.push_number(start_s + place * increment_s);
                }
            }
            rows += 1.0;
            channels
                .iter()
                .filter(|it| it.0 < written.width())
                .for_each(|it| row.push(written.cell(it.0)));
            Ok(true)
        })
    }
}
