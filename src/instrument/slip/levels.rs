//! Finds in the values a loss that the count of bytes does not show.
//!
//! Where bytes are missing, the inputs go on exactly as before once the stream is read that many
//! bytes along. A new level alone is never taken for a loss.

use std::ops::Range;

/// The rows on each side of a break that are compared. The row between them may be torn.
const ROWS: usize = 8;
const MIN_ROWS_BEFORE: usize = 3;

/// So many rows are searched for a jump at once, which the compiler turns into vector instructions.
const BATCH_ROWS: usize = 64;

/// An input has left its level if it is this many codes away.
const FAR_CODES: u16 = 64;

/// A steady input stays within this many codes, and so many of its usual changes from row to row.
const STEADY_CODES: u32 = 16;
const STEADY_CHANGES: u32 = 12;

/// A rail that reads less than this many codes is off.
const POWERED_CODES: u16 = 128;

/// How a DAQ writes its rows.
#[derive(Debug, Clone)]
pub struct Layout {
    pub inputs: usize,
    /// The bits to invert, which turn a signed word into an unsigned code.
    pub sign_bit: u16,
    /// The code of 0 V.
    pub zero_code: u16,
    /// The columns that hold a rail's voltage, which no load moves far.
    pub voltage_columns: Vec<usize>,
}

impl Layout {
    pub fn row_bytes(&self) -> usize {
        2 * self.inputs
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Break {
    /// The inputs took each other's very levels, which a load could conceivably do too.
    Exchange,
    /// Words were split, or a voltage changed its column. No load does either.
    Certain,
}

/// One input's codes on one side of a break.
struct Window {
    codes: [u16; ROWS],
    rows: usize,
    low: u16,
    high: u16,
}

impl Window {
    fn spread(&self) -> u16 {
        self.high - self.low
    }

    fn spread_with(&self, other: &Self) -> u16 {
        self.high.max(other.high) - self.low.min(other.low)
    }

    fn distance_to(&self, other: &Self) -> u16 {
        self.low.max(other.low).saturating_sub(self.high.min(other.high))
    }

    fn usual_change(&self) -> u32 {
        let mut changes = [0; ROWS];
        let changes = &mut changes[..self.rows - 1];
        for (change, pair) in changes.iter_mut().zip(self.codes.windows(2)) {
            *change = pair[0].abs_diff(pair[1]);
        }
        (*changes.select_nth_unstable(changes.len() / 2).1).into()
    }

    fn is_continued_by(&self, later: &Self) -> bool {
        let noise = self.usual_change().min(later.usual_change());
        u32::from(self.spread_with(later)) <= STEADY_CODES + STEADY_CHANGES * noise
    }
}

/// The bytes around one row in which the stream may have broken.
struct Place<'a> {
    layout: &'a Layout,
    bytes: &'a [u8],
    row: usize,
}

impl Place<'_> {
    fn code(&self, at_byte: usize) -> u16 {
        u16::from_le_bytes([self.bytes[at_byte], self.bytes[at_byte + 1]]) ^ self.layout.sign_bit
    }

    fn window(&self, from_byte: usize, rows: usize) -> Window {
        let mut window = Window { codes: [0; ROWS], rows, low: u16::MAX, high: 0 };
        for row in 0..rows {
            let code = self.code(from_byte + row * self.layout.row_bytes());
            window.codes[row] = code;
            (window.low, window.high) = (window.low.min(code), window.high.max(code));
        }
        window
    }

    fn before(&self, column: usize) -> Window {
        let rows = self.row.min(ROWS);
        self.window((self.row - rows) * self.layout.row_bytes() + 2 * column, rows)
    }

    /// As it is read if `skipped` bytes are left out.
    fn after(&self, column: usize, skipped: usize) -> Window {
        self.window((self.row + 1) * self.layout.row_bytes() + skipped + 2 * column, ROWS)
    }

    fn has_moved_a_voltage(&self) -> bool {
        let level = |before: &Window| before.low.abs_diff(self.layout.zero_code);
        let voltages = || {
            let columns = self.layout.voltage_columns.iter();
            let windows = columns.map(|&column| (column, self.before(column)));
            windows.filter(|(_, before)| level(before) >= POWERED_CODES)
        };
        let has_left = |(column, before): (usize, Window)| {
            before.distance_to(&self.after(column, 0)) > level(&before) / 4
        };
        let are_found_after = |skipped: usize| {
            voltages().all(|(column, before)| {
                before.spread_with(&self.after(column, skipped)) < level(&before) / 16
            })
        };
        voltages().any(has_left) && (2..self.layout.row_bytes()).step_by(2).any(are_found_after)
    }

    fn find_break(&self) -> Option<Break> {
        let jump_at = |row: usize| largest_jump(self.layout, self.bytes, row..row + 1);
        let jump = jump_at(self.row);
        if jump <= FAR_CODES {
            return None;
        } else if self.has_moved_a_voltage() {
            return Some(Break::Certain);
        } else if jump / 3 < jump_at(self.row - 2) {
            return None;
        }
        let (mut moved_inputs, mut widest_before, mut widest_after, mut widest) = (0, 0, 0, 0);
        for column in 0..self.layout.inputs {
            let (before, after) = (self.before(column), self.after(column, 0));
            moved_inputs += usize::from(before.distance_to(&after) > FAR_CODES);
            widest_before = before.spread().max(widest_before);
            widest_after = after.spread().max(widest_after);
            widest = before.spread_with(&after).max(widest);
        }
        if widest_before > widest / 4 {
            return None;
        }
        let goes_on_after = |skipped: usize| {
            (0..self.layout.inputs).all(|column| {
                let (before, after) = (self.before(column), self.after(column, skipped));
                before.spread_with(&after) <= widest / 4 && before.is_continued_by(&after)
            })
        };
        let any_from =
            |first: usize| (first..self.layout.row_bytes()).step_by(2).any(goes_on_after);
        // A split word has its noise in the high byte.
        if widest_after > u16::from(u8::MAX) && any_from(1) {
            return Some(Break::Certain);
        }
        (moved_inputs > 1 && any_from(2)).then_some(Break::Exchange)
    }
}

/// The most by which any input changes from the row before one of these to the row after it. It
/// spares most rows all other tests.
fn largest_jump(layout: &Layout, bytes: &[u8], rows: Range<usize>) -> u16 {
    let words =
        &bytes.as_chunks().0[(rows.start - 1) * layout.inputs..(rows.end + 1) * layout.inputs];
    let code = |word: &[u8; 2]| u16::from_le_bytes(*word) ^ layout.sign_bit;
    let pairs = words.iter().zip(&words[2 * layout.inputs..]);
    pairs.fold(0, |most, (earlier, later)| code(earlier).abs_diff(code(later)).max(most))
}

#[derive(Debug, Default)]
pub struct Levels {
    /// The newest bytes, from the start of a row.
    bytes: Vec<u8>,
    judged_rows: usize,
}

impl Levels {
    /// Takes the next bytes, and gives the surest break that they show.
    pub fn push(&mut self, layout: &Layout, bytes: &[u8]) -> Option<Break> {
        self.bytes.extend(bytes);
        // Reading further along takes one more row.
        let end = (self.bytes.len() / layout.row_bytes()).saturating_sub(ROWS + 1);
        let jumps =
            |rows: &Range<usize>| largest_jump(layout, &self.bytes, rows.clone()) > FAR_CODES;
        let starts = (self.judged_rows.max(MIN_ROWS_BEFORE)..end).step_by(BATCH_ROWS);
        let batches = starts.map(|start| start..end.min(start + BATCH_ROWS)).filter(jumps);
        let places = batches.flatten().map(|row| Place { layout, bytes: &self.bytes, row });
        let found = places.filter_map(|place| place.find_break()).max();
        let spent_rows = end.saturating_sub(ROWS);
        self.bytes.drain(..spent_rows * layout.row_bytes());
        self.judged_rows = end - spent_rows;
        found
    }
}
