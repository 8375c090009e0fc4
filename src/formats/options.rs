//! What the user says of a file that does not say it itself.

use super::cells::DecimalMark;
use super::dates::DateOrder;
use crate::signal::allowance::MAX_ACCURACY_PCT;
use crate::signal::{Error, Result, units};

/// How to read one column. Its value is the cell times `scale`, in `unit`.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct ColumnMap {
    /// Its heading, with or without the unit; or `column3` for the third.
    pub column: String,
    /// The channel's name, which may end in a unit as a heading does.
    pub name: Option<String>,
    /// Replaces the heading's.
    pub unit: Option<String>,
    /// 1 by default.
    pub scale: Option<f64>,
    /// Whether to leave it out.
    pub skip: bool,
}

impl ColumnMap {
    /// Changes nothing yet.
    pub fn new(column: impl Into<String>) -> Self {
        Self { column: column.into(), ..Self::default() }
    }
}

/// Names no column, and keeps all of a table's rows in one stream.
pub const NO_SPLIT: &str = "none";

/// Those of one file.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub timezone: Option<String>,
    pub date_order: Option<DateOrder>,
    pub decimal: Option<DecimalMark>,
    pub max_interval_s: Option<f64>,
    /// Channel names with the magnitude, in SI units, at which each clips.
    pub clip_limits: Vec<(String, f64)>,
    pub fields: Vec<String>,
    pub time_column: Option<String>,
    pub rate_hz: Option<f64>,
    pub gpus: Option<usize>,
    pub columns: Vec<ColumnMap>,
    pub accuracy_pct: Option<f64>,
    pub split: Vec<String>,
    /// Whether they were meant for this very file, and not for whichever of several needs them.
    pub are_fields_its_own: bool,
    pub are_gpus_its_own: bool,
}

pub fn find_column(headings: &[String], wanted: &str) -> Option<usize> {
    let name = |it: &str| units::split_heading(it).0.to_owned();
    let numbered = || wanted.strip_prefix("column")?.parse::<usize>().ok()?.checked_sub(1);
    (headings.iter().position(|it| it == wanted))
        .or_else(|| headings.iter().position(|it| name(it).eq_ignore_ascii_case(&name(wanted))))
        .or_else(|| numbered().filter(|&it| it < headings.len()))
}

/// What the maps ask of a table, beside its new headings.
#[derive(Debug, Default)]
pub struct Mapped {
    pub skipped: Vec<usize>,
    pub scales: Vec<(usize, f64)>,
    /// The columns that the options name and this table has.
    pub matched: Vec<String>,
}

impl Options {
    pub fn check(&self) -> Result<()> {
        let refuse = |what: String, remedy| Err(Error::input(what, remedy));
        let mut scales = self.columns.iter().filter_map(|it| it.scale);
        if let Some(rate_hz) = self.rate_hz.filter(|it| !(1e-6..=1e12).contains(it)) {
            refuse(
                format!("the rate cannot be {rate_hz}"),
                "give the rows per second, from 1e-6 to 1e12",
            )
        } else if let Some(scale) = scales.find(|it| !it.is_normal()) {
            refuse(format!("a scale cannot be {scale}"), "give a factor other than zero")
        } else if let Some(percent) =
            self.accuracy_pct.filter(|it| !(0.0..=MAX_ACCURACY_PCT).contains(it))
        {
            Err(Error::input(
                format!("the accuracy cannot be {percent}%"),
                format!(
                    "give the limit of error, from 0 to {MAX_ACCURACY_PCT}: a meter that is right \
                     to within 2% has 2"
                ),
            ))
        } else if self.gpus == Some(0) {
            refuse("a log cannot be of 0 GPUs".to_owned(), "give the number that it lists in turn")
        } else {
            Ok(())
        }
    }

    pub fn time_column_in(&self, headings: &[String]) -> Option<usize> {
        find_column(headings, self.time_column.as_ref()?)
    }

    /// The columns that it names.
    pub fn named(&self) -> impl Iterator<Item = &String> {
        let split = self.split.iter().filter(|it| *it != NO_SPLIT);
        self.columns.iter().map(|it| &it.column).chain(&self.time_column).chain(split)
    }

    /// Rewrites the headings. A column is found by its old name or its new one.
    pub fn map(&self, written: &[String], headings: &mut [String]) -> Mapped {
        let (mut mapped, earlier) = (Mapped::default(), headings.to_vec());
        for map in &self.columns {
            let found = [written, &earlier, headings]
                .into_iter()
                .find_map(|it| find_column(it, &map.column));
            let Some(column) = found else { continue };
            let old = units::split_heading(&headings[column]);
            let new = map.name.as_deref().map_or(old, units::split_heading);
            headings[column] = match map.unit.as_deref().or(new.1).or(old.1) {
                Some(unit) => format!("{} [{unit}]", new.0),
                None if new.0.ends_with(']') => format!("{} []", new.0),
                None => new.0.to_owned(),
            };
            mapped.skipped.extend(map.skip.then_some(column));
            mapped.scales.extend(map.scale.map(|scale| (column, scale)));
            mapped.matched.push(map.column.clone());
        }
        let others = self.time_column.iter().chain(&self.split);
        mapped.matched.extend(others.filter(|it| find_column(headings, it).is_some()).cloned());
        mapped
    }
}
