//! A text file as rows of cells, and its beginning, from which its format is recognised.

use std::fmt;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use csv::ByteRecord;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

pub use super::row::{Row, Value};
use crate::signal::{Error, OnFile, Result};

/// A header must lie within this many bytes, and rows, of the start.
const START_BYTES: u64 = 1 << 18;
const START_ROWS: usize = 200;
const START_LINES: usize = 2000;
const MAX_ROW_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Separator {
    Byte(u8),
    /// Any run of spaces and tabs.
    Spaces,
    /// A line is one cell.
    None,
}

impl Separator {
    /// A semicolon comes first, so that one column may hold decimal commas.
    pub const USUAL: [Self; 4] =
        [Self::Byte(b';'), Self::Byte(b','), Self::Byte(b'\t'), Self::Byte(b'|')];
}

/// Stops a row that never ends, notices the end of the file, and ends a row at a run of NULs.
struct Bounded {
    bytes: Box<dyn Read + Send>,
    row_bytes: usize,
    has_ended: bool,
    /// The NULs that may still be passed over. A device gives them without end.
    spare_bytes: u64,
    follows_nul: bool,
}

impl Bounded {
    /// The first of a run stays, as the sign of a torn row. The others become line endings that
    /// count no line. Returns their number.
    #[cold]
    fn end_rows_at_nuls(&mut self, bytes: &mut [u8]) -> usize {
        let mut count = 0;
        for byte in bytes {
            let is_nul = *byte == 0;
            if std::mem::replace(&mut self.follows_nul, is_nul) && is_nul && self.spare_bytes > 0 {
                *byte = b'\r';
                self.spare_bytes -= 1;
                count += 1;
            }
        }
        count
    }
}

impl Read for Bounded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.row_bytes > MAX_ROW_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let count = self.bytes.read(buffer)?;
        let bytes = &mut buffer[..count];
        let has_nuls = self.follows_nul || bytes.contains(&0);
        self.row_bytes += count - if has_nuls { self.end_rows_at_nuls(bytes) } else { 0 };
        self.has_ended = count == 0;
        Ok(count)
    }
}

pub struct Records {
    path: PathBuf,
    reader: csv::Reader<Bounded>,
    /// Present where the line is split after it is read.
    line: Option<ByteRecord>,
    /// The CSV reader has counted a row's `\n` when it returns the row, but not a `\r\n`.
    lines_ahead: u64,
    file_bytes: u64,
}

impl Records {
    #[inline]
    pub fn read(&mut self, row: &mut Row) -> Result<bool> {
        self.reader.get_mut().row_bytes = 0;
        let (started_on, record) =
            (self.reader.position().line(), self.line.as_mut().unwrap_or(&mut row.cells));
        match self.reader.read_byte_record(record) {
            Ok(true) => {}
            Ok(false) => return Ok(false),
            Err(_) if self.reader.get_ref().row_bytes > MAX_ROW_BYTES => {
                return Err(Error::input(
                    format!("{}:{started_on}: a row is longer than 1 MiB", self.path.display()),
                    "check that the file is a table, and that each opening quote is closed",
                ));
            }
            Err(error) => return Err(io::Error::from(error)).on_file("read", &self.path),
        }
        if let Some(line) = &self.line {
            row.cells.clear();
            let words = line.as_slice().split(u8::is_ascii_whitespace);
            row.cells.extend(words.filter(|word| !word.is_empty()));
        }
        row.line = started_on.max(self.reader.position().line() - self.lines_ahead);
        Ok(true)
    }

    pub fn skip(mut self, rows: usize) -> Result<Self> {
        (0..rows).try_for_each(|_| self.read(&mut Row::default()).map(drop))?;
        Ok(self)
    }

    /// Whether the row just read is the last and has no line ending.
    pub fn is_unterminated(&self) -> bool {
        self.reader.get_ref().has_ended
    }

    pub fn share_read(&self) -> f64 {
        self.reader.position().byte() as f64 / self.file_bytes.max(1) as f64
    }
}

/// An open file, of which the beginning has been read.
pub struct Text {
    pub path: PathBuf,
    pub start: Vec<u8>,
    rest: Box<dyn Read + Send>,
    file_bytes: u64,
}

impl fmt::Display for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(formatter)
    }
}

impl Text {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_in(path, None)
    }

    /// A byte-order mark goes before `encoding`. With neither, the bytes are taken as they are.
    pub fn open_in(path: &Path, encoding: Option<&'static Encoding>) -> Result<Self> {
        let file = File::open(path).on_file("open", path)?;
        let file_bytes = file.metadata().on_file("open", path)?.len();
        let mut decoder = DecodeReaderBytesBuilder::new();
        let mut rest = decoder.encoding(encoding).bom_override(true).strip_bom(true).build(file);
        let mut start = Vec::new();
        rest.by_ref().take(START_BYTES).read_to_end(&mut start).on_file("read", path)?;
        Ok(Self { path: path.to_owned(), start, rest: Box::new(rest), file_bytes })
    }

    /// The first rows, each without the empty cells at its end.
    pub fn first_rows(&self, separator: Separator) -> Vec<Vec<String>> {
        let (path, start) = (self.path.clone(), self.start.clone());
        let mut records =
            Self { path, start, rest: Box::new(io::empty()), ..*self }.records(separator);
        let mut row = Row::default();
        let next = || records.read(&mut row).is_ok_and(|more| more).then(|| row.words());
        std::iter::from_fn(next).take(START_ROWS).collect()
    }

    /// All of the beginning's lines that hold something. A program may write many before its first sample.
    pub fn first_lines(&self) -> Vec<String> {
        let start = String::from_utf8_lossy(&self.start);
        let lines = start.split(['\n', '\r', '\0']).map(str::trim).filter(|line| !line.is_empty());
        lines.take(START_LINES).map(str::to_owned).collect()
    }

    pub fn records(self, separator: Separator) -> Records {
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).buffer_capacity(1 << 16);
        match separator {
            Separator::Byte(byte) => builder.delimiter(byte),
            Separator::Spaces | Separator::None => builder.delimiter(0).quoting(false),
        };
        let lines_ahead = u64::from(!self.start.contains(&b'\r'));
        let bytes = Box::new(Cursor::new(self.start).chain(self.rest));
        Records {
            path: self.path,
            reader: builder.from_reader(Bounded {
                bytes,
                row_bytes: 0,
                has_ended: false,
                spare_bytes: self.file_bytes,
                follows_nul: false,
            }),
            line: (separator == Separator::Spaces).then(ByteRecord::new),
            lines_ahead,
            file_bytes: self.file_bytes,
        }
    }
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
