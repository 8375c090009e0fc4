//! A row of cells, each of which is text, or a number that never was text.

use std::borrow::Cow;

use csv::ByteRecord;

use super::cells::DecimalMark;

/// A cell of a binary file, or one that was worked out here.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value {
    Real(f64),
    Integer(i64),
    /// One with no zone is the time on a clock's face, which `--timezone` places.
    Moment {
        unix_ns: i64,
        has_zone: bool,
    },
}

impl Value {
    /// A number has the fewest digits that read back as the same.
    fn spelled(self) -> String {
        match self {
            Self::Real(number) => zmij::Buffer::new().format(number).to_owned(),
            Self::Integer(number) => number.to_string(),
            Self::Moment { unix_ns, has_zone } => {
                let date =
                    jiff::Timestamp::from_nanosecond(unix_ns.into()).map(|it| it.to_string());
                date.unwrap_or_default().trim_end_matches(|it| it == 'Z' && !has_zone).to_owned()
            }
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Row {
    pub line: u64,
    pub(super) cells: ByteRecord,
    /// Up to its last such cell. Their text is empty until [`Row::spell`].
    values: Vec<Option<Value>>,
}

impl Row {
    #[inline]
    pub fn cell(&self, column: usize) -> &[u8] {
        self.cells.get(column).unwrap_or_default().trim_ascii()
    }

    #[inline]
    pub fn value(&self, column: usize) -> Option<Value> {
        self.values.get(column).copied().flatten()
    }

    /// A finite one, whichever way the cell holds it.
    #[inline]
    pub fn number(&self, column: usize, mark: DecimalMark) -> Option<f64> {
        match self.value(column) {
            Some(Value::Real(number)) => Some(number).filter(|it| it.is_finite()),
            Some(Value::Integer(number)) => Some(number as f64),
            Some(Value::Moment { .. }) => None,
            None => mark.number(self.cell(column)),
        }
    }

    /// The cell, spelled if it is a number.
    #[inline]
    pub fn text(&self, column: usize) -> Cow<'_, [u8]> {
        self.value(column).map_or(self.cell(column).into(), |it| it.spelled().into_bytes().into())
    }

    pub fn word(&self, column: usize) -> String {
        String::from_utf8_lossy(&self.text(column)).trim_end_matches(['\0', ' ']).to_owned()
    }

    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        self.cells.iter().map(<[u8]>::trim_ascii)
    }

    /// Without the empty cells at its end.
    pub fn words(&self) -> Vec<String> {
        let mut words = Vec::from_iter((0..self.width()).map(|column| self.word(column)));
        while words.pop_if(|last| last.is_empty()).is_some() {}
        words
    }

    pub fn width(&self) -> usize {
        self.cells.len()
    }

    pub fn is_blank(&self) -> bool {
        self.cells().all(<[u8]>::is_empty)
    }

    /// Whether a run of NULs ends it.
    #[inline]
    pub fn is_torn(&self) -> bool {
        self.cells.as_slice().last() == Some(&0)
    }

    pub fn restart(&mut self, line: u64) {
        self.line = line;
        self.cells.clear();
        self.values.clear();
    }

    pub fn push(&mut self, cell: impl AsRef<[u8]>) {
        self.cells.push_field(cell.as_ref());
    }

    #[inline]
    pub fn push_value(&mut self, value: Value) {
        self.values.resize(self.cells.len(), None);
        self.values.push(Some(value));
        self.cells.push_field(b"");
    }

    #[inline]
    pub fn push_number(&mut self, number: f64) {
        self.push_value(Value::Real(number));
    }

    pub fn push_integer(&mut self, number: impl Into<i128>) {
        let number = number.into();
        self.push_value(number.try_into().map_or(Value::Real(number as f64), Value::Integer));
    }

    /// A time that is too far off leaves the cell empty.
    pub fn push_moment(&mut self, unix_ns: i128, has_zone: bool) {
        match unix_ns.try_into() {
            Ok(unix_ns) => self.push_value(Value::Moment { unix_ns, has_zone }),
            Err(_) => self.push(""),
        }
    }

    /// Of a row of text.
    pub fn resize(&mut self, width: usize) {
        self.cells.truncate(width);
        (self.width()..width).for_each(|_| self.push(""));
    }

    /// Gives its numbers their text too.
    pub fn spell(&mut self) {
        if !self.values.is_empty() {
            self.cells = (0..self.width()).map(|column| self.text(column)).collect();
        }
    }
}
