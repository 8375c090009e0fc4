//! Numbers as they stand in cells: either decimal mark, grouped digits, a unit, or absent.

use std::borrow::Cow;

use super::table::Table;
use crate::signal::{Error, Result, units};

/// The character between a number's whole part and its fraction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

const ABSENT: [&str; 17] = [
    "",
    "-",
    "--",
    "?",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "-nan",
    "null",
    "none",
    "inf",
    "-inf",
    "err!",
    "error",
    "unknown",
    "unavailable",
];

/// Whether a cell says that there is no value, as `NaN` or nvidia-smi's `[Not Supported]` do.
pub fn is_absent(cell: &[u8]) -> bool {
    (cell.starts_with(b"[") && cell.ends_with(b"]"))
        || ABSENT.iter().any(|word| cell.eq_ignore_ascii_case(word.as_bytes()))
}

pub fn is_number(cell: &str) -> bool {
    DecimalMark::any_number(cell.as_bytes()).is_some()
}

/// After any sign or point.
#[inline]
pub fn starts_with_digit(cell: &[u8]) -> bool {
    cell.iter().find(|byte| !b"+-.".contains(byte)).is_some_and(u8::is_ascii_digit)
}

/// The number and the known unit of a cell such as `124.7 W`.
pub fn with_unit(cell: &[u8]) -> Option<(&[u8], Cow<'_, str>)> {
    let (number, unit) = cell.split_at(cell.iter().rposition(u8::is_ascii_digit)? + 1);
    let unit = String::from_utf8_lossy(unit.trim_ascii());
    let is_known = !unit.is_empty() && units::to_si(&unit).is_some();
    (is_known && DecimalMark::any_number(number).is_some()).then_some((number, unit))
}

/// Whether the digits could be a whole number in groups, as `12,345` and India's `1,23,456` could.
fn is_grouped(number: &str, separator: char) -> bool {
    let mut groups = number.trim_start_matches(['-', '+']).split(separator);
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let first = groups.next().unwrap_or_default();
    let (last, between) = (groups.next_back(), Vec::from_iter(groups));
    let all_have = |length| between.iter().all(|group| group.len() == length && digits(group));
    (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && digits(first)
        && last.is_none_or(|group| group.len() == 3 && digits(group))
        && (all_have(3) || (separator == ',' && first.len() < 3 && all_have(2)))
}

impl DecimalMark {
    fn characters(self) -> (char, char) {
        match self {
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        }
    }

    /// Decides from the first rows of these columns, and refuses where they allow either mark.
    pub(super) fn of_table(table: &Table, columns: &[usize]) -> Result<Self> {
        let mut doubtful = None;
        for row in &table.preview {
            for &column in columns {
                let cell = String::from_utf8_lossy(row.cell(column));
                let bare = with_unit(cell.as_bytes()).map(|it| &cell[..it.0.len()]);
                let number = bare.or(cell.split(' ').next()).unwrap_or_default();
                let reads_as = |mark: Self| mark.number(number.as_bytes()).is_some();
                match (reads_as(Self::Point), reads_as(Self::Comma)) {
                    (true, false) => return Ok(Self::Point),
                    (false, true) => return Ok(Self::Comma),
                    (true, true) if doubtful.is_none() && number.contains(',') => {
                        let error = Error::input(
                            format!("`{number}` may hold a decimal comma or a thousands separator"),
                            "say which with --decimal comma or --decimal point",
                        );
                        doubtful = Some(table.places.locate(row, column, error));
                    }
                    _ => {}
                }
            }
        }
        doubtful.map_or(Ok(Self::Point), Err)
    }

    /// The cell with a decimal point and no grouping.
    fn plain(self, cell: &[u8]) -> Option<Cow<'_, [u8]>> {
        if self == Self::Point
            && cell.iter().all(|&byte| byte.is_ascii() && !b", '".contains(&byte))
        {
            return Some(Cow::Borrowed(cell));
        }
        let (mark, grouping) = self.characters();
        let text = str::from_utf8(cell).ok()?.replace('−', "-");
        let text =
            text.replace([' ', '\'', '’', '\u{a0}', '\u{202f}'], grouping.encode_utf8(&mut [0; 4]));
        let (whole, fraction) = text.split_at(text.find(mark).unwrap_or(text.len()));
        if fraction.contains(grouping) || (whole.contains(grouping) && !is_grouped(whole, grouping))
        {
            return None;
        }
        Some(Cow::Owned((whole.replace(grouping, "") + &fraction.replace(mark, ".")).into_bytes()))
    }

    #[inline]
    pub(super) fn number(self, cell: &[u8]) -> Option<f64> {
        let direct = (self == Self::Point).then(|| fast_float2::parse(cell).ok()).flatten();
        direct
            .or_else(|| fast_float2::parse(self.plain(cell)?).ok())
            .filter(|value: &f64| value.is_finite())
    }

    /// By either mark, for a cell that is only being looked at.
    pub(super) fn any_number(cell: &[u8]) -> Option<f64> {
        Self::Point.number(cell).or_else(|| Self::Comma.number(cell))
    }

    /// The number times `multiplier`, in integers: a float holds an epoch time only to 0.2 µs.
    pub(super) fn exact(self, cell: &[u8], multiplier: i64) -> Option<Exact> {
        if let Some(value) = short_decimal(cell, multiplier).filter(|_| self == Self::Point) {
            return Some(Exact { value, unwritten_digits: 0 });
        }
        let plain = self.plain(cell)?;
        let (sign, unsigned) = match plain.as_ref() {
            [b'-', rest @ ..] => (-1, rest),
            [b'+', rest @ ..] | rest => (1, rest),
        };
        let (mut mantissa, mut power, mut any_digit, mut past_point) =
            (0_i128, 0_i32, false, false);
        for (at, &byte) in unsigned.iter().enumerate() {
            match byte {
                b'0'..=b'9' if mantissa < 10_i128.pow(23) => {
                    mantissa = mantissa * 10 + i128::from(byte - b'0');
                    power -= i32::from(past_point);
                    any_digit = true;
                }
                b'0'..=b'9' if past_point => {}
                b'.' if !past_point => past_point = true,
                b'e' | b'E' => {
                    power = power
                        .checked_add(str::from_utf8(&unsigned[at + 1..]).ok()?.parse().ok()?)?;
                    break;
                }
                _ => return None,
            }
        }
        let scaled = mantissa.checked_mul(multiplier.into())?;
        let value = match 10_i128.checked_pow(power.unsigned_abs()) {
            Some(factor) if power >= 0 => scaled.checked_mul(factor)?,
            Some(divisor) => (scaled + divisor / 2) / divisor,
            None if power < 0 => 0,
            None => return None,
        };
        any_digit.then_some(Exact {
            value: i64::try_from(sign * value).ok()?,
            unwritten_digits: power.max(0),
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exact {
    pub value: i64,
    /// How many trailing zeros came from an exponent, as in `1.68884E+18`.
    pub unwritten_digits: i32,
}

/// Digits and a point, times `multiplier`, where that is a whole number. Nearly every time in a
/// file is one, and this way takes no 128-bit division.
#[inline]
fn short_decimal(cell: &[u8], mut multiplier: i64) -> Option<i64> {
    let (mut digits, mut past_point) = (None, false);
    for &byte in cell {
        match byte {
            b'0'..=b'9' if !past_point || multiplier % 10 == 0 => {
                digits = Some(
                    digits.unwrap_or(0_i64).checked_mul(10)?.checked_add((byte - b'0').into())?,
                );
                multiplier = if past_point { multiplier / 10 } else { multiplier };
            }
            b'.' if !past_point => past_point = true,
            _ => return None,
        }
    }
    digits?.checked_mul(multiplier)
}

pub fn unreadable(cell: &[u8], wanted: &str, remedy: &str) -> Error {
    Error::input(format!("`{:.40}` is not {wanted}", String::from_utf8_lossy(cell)), remedy)
}

#[cfg(test)]
mod tests {
    use super::DecimalMark::{Comma, Point};

    #[test]
    fn each_mark_reads_its_own_spellings_only() {
        assert_eq!(Point.number(b"1,234.5"), Some(1234.5));
        assert_eq!(Comma.number(b"1.234,5"), Some(1234.5));
        assert_eq!(Comma.number("−1 234,5e-1".as_bytes()), Some(-123.45));
        assert_eq!(Point.number(b"1,23,45,678"), Some(12_345_678.0));
        assert_eq!(Point.number(b"1,234,56,789"), None);
        assert_eq!(Point.number(b"12,34"), None);
        assert_eq!(Comma.number(b"12.34"), None);
        assert_eq!(Comma.number(b"0.123"), None);
    }

    #[test]
    fn epoch_seconds_keep_every_nanosecond() {
        let ns = |text: &str| Point.exact(text.as_bytes(), 1_000_000_000).map(|exact| exact.value);
        assert_eq!(ns("1689325827.417571003"), Some(1_689_325_827_417_571_003));
        assert_eq!(ns("-1.5e-5"), Some(-15_000));
        assert_eq!(ns("3.000000000000000040e-05"), Some(30_000));
        for refused in ["", ".", "1e99", "1.2.3", "99999999999"] {
            assert_eq!(ns(refused), None, "{refused}");
        }
    }
}
