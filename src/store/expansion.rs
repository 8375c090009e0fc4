//! Limits on what compressed input expands to. A Parquet file is held to them before it is decoded,
//! since its pages, its dictionaries and its run lengths can each make gigabytes of a few bytes.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, PoisonError};

use parquet::basic::{Compression, Type};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::ByteArrayType;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::page_header::{PageHeader, check_lengths};

/// Measurements and traces compress by 3 to 50.
pub const MAX_EXPANSION: u64 = 200;
/// What any input may expand to, however small it is.
pub const FREE_BYTES: u64 = 32 << 20;
/// What no input may expand to in memory, however large it is.
pub const MAX_HELD_BYTES: u64 = 1 << 30;

/// Values and text are read a part at a time, so their totals bound the time and the disk.
const FREE_VALUES: u64 = 1 << 22;
const MAX_TEXT_EXPANSION: u64 = 2000;
const FREE_TEXT_BYTES: u64 = 256 << 20;
/// The widest number is a decimal of 256 bits.
const MAX_FIXED_BYTES: i32 = 32;
const ROWS_PER_READ: usize = 1024;

/// What so many compressed bytes may expand to.
pub fn allowed_bytes(stored_bytes: u64) -> u64 {
    FREE_BYTES.saturating_add(stored_bytes.saturating_mul(MAX_EXPANSION))
}

fn too_large(what: String) -> ParquetError {
    ParquetError::External(format!("it expands too far: {what}").into())
}

/// What a reader holds at once.
#[derive(Debug, Clone, Copy)]
pub struct Window {
    pub rows: usize,
    pub max_text_bytes: u64,
}

/// The limits of one Parquet file.
#[derive(Debug)]
pub struct Expansion {
    file_bytes: u64,
    window: Window,
    /// Of each row group that has been checked.
    text_bytes: Mutex<HashMap<usize, u64>>,
}

/// A gzip page is unpacked to its end, whatever size its header gives.
fn check_gzip(page: impl Read, header: &PageHeader) -> Result<()> {
    let mut packed = page.take(header.stored_bytes);
    io::copy(&mut packed.by_ref().take(header.level_bytes), &mut io::sink())?;
    let mut unpacked = flate2::read::MultiGzDecoder::new(packed).take(header.bytes + 1);
    if io::copy(&mut unpacked, &mut io::sink())? > header.bytes {
        return Err(too_large("a page is larger than its header says".to_owned()));
    }
    Ok(())
}

/// It gives the memory that the column's pages take at once, and whether its texts are stored as
/// changes.
fn check_pages(
    file: &File,
    column: &ColumnChunkMetaData,
    rows: u64,
    room: u64,
) -> Result<(u64, bool)> {
    let (start, length) = column.byte_range();
    let (mut reader, mut offset) = (BufReader::new(file), start);
    let (mut dictionary_bytes, mut page_bytes, mut values, mut has_deltas) = (0, 0, 0, false);
    while offset < start.saturating_add(length) {
        reader.seek(SeekFrom::Start(offset))?;
        let header = PageHeader::read(&mut reader)?;
        offset = reader.stream_position()? + header.stored_bytes;
        dictionary_bytes +=
            if header.is_dictionary { header.bytes.max(8 * header.values) } else { 0 };
        if !header.is_dictionary {
            page_bytes = header.bytes.max(page_bytes);
            values += header.values;
        }
        has_deltas |= header.has_deltas;
        if dictionary_bytes + page_bytes > room {
            return Err(too_large(format!(
                "its pages take more than {} MiB and {MAX_EXPANSION} times its size, or {} GiB",
                FREE_BYTES >> 20,
                MAX_HELD_BYTES >> 30
            )));
        } else if values > rows {
            return Err(too_large("a column has more values than it has rows".to_owned()));
        } else if header.is_compressed
            && header.bytes > header.level_bytes
            && matches!(column.compression(), Compression::GZIP(_))
        {
            check_gzip(&mut reader, &header)?;
        }
    }
    Ok((dictionary_bytes + page_bytes, has_deltas))
}

impl Expansion {
    /// Refuses a file whose run lengths make too many values.
    pub fn of(file: &File, metadata: &ParquetMetaData, window: Window) -> Result<Self> {
        let file_bytes = file.metadata()?.len();
        let of_group = |group: &RowGroupMetaData| {
            (group.num_rows() as u64).saturating_mul(group.num_columns().max(1) as u64)
        };
        let values = metadata.row_groups().iter().map(of_group).fold(0, u64::saturating_add);
        if values > FREE_VALUES.saturating_add(file_bytes.saturating_mul(MAX_EXPANSION)) {
            return Err(too_large(format!(
                "{file_bytes} bytes hold {values} values, which is more than {MAX_EXPANSION} a byte"
            )));
        }
        Ok(Self { file_bytes, window, text_bytes: Mutex::default() })
    }

    /// It gives the column's text in all, and the most in any window. The values that are read here
    /// point into their dictionary, and are no copies.
    fn measure_text(
        &self,
        pages: SerializedPageReader<File>,
        column: &ColumnChunkMetaData,
        rows_per_read: usize,
    ) -> Result<(u64, u64)> {
        let mut reader =
            ColumnReaderImpl::<ByteArrayType>::new(column.column_descr_ptr(), Box::new(pages));
        let (mut levels, mut texts) = (Vec::new(), Vec::new());
        let (mut all_bytes, mut window_bytes, mut most_bytes, mut rows) = (0, 0, 0, 0);
        while most_bytes <= self.window.max_text_bytes {
            levels.clear();
            let (read, ..) =
                reader.read_records(rows_per_read, Some(&mut levels), None, &mut texts)?;
            if read == 0 {
                break;
            }
            let bytes: u64 = texts.drain(..).map(|text| text.len() as u64).sum();
            all_bytes += bytes;
            window_bytes += bytes;
            most_bytes = most_bytes.max(window_bytes);
            rows += read;
            if rows >= self.window.rows {
                (window_bytes, rows) = (0, 0);
            }
        }
        Ok((all_bytes, most_bytes))
    }

    /// Refuses a row group of which these columns would expand too far. A group is checked once.
    pub fn check<'a>(
        &self,
        file: &File,
        (number, group): (usize, &RowGroupMetaData),
        columns: impl Iterator<Item = &'a ColumnChunkMetaData>,
    ) -> Result<()> {
        let checked = || self.text_bytes.lock().unwrap_or_else(PoisonError::into_inner);
        if checked().contains_key(&number) {
            return Ok(());
        }
        let mut room = allowed_bytes(self.file_bytes).min(MAX_HELD_BYTES);
        let (rows, mut text_bytes, mut window_bytes) = (group.num_rows() as u64, 0, 0);
        for column in columns {
            let about = column.column_descr();
            let is_fixed = about.physical_type() == Type::FIXED_LEN_BYTE_ARRAY;
            if about.max_rep_level() > 0 || (is_fixed && about.type_length() > MAX_FIXED_BYTES) {
                return Err(too_large(format!(
                    "`{}` holds neither numbers nor text",
                    about.name()
                )));
            }
            let (held_bytes, has_deltas) = check_pages(file, column, rows, room)?;
            room -= held_bytes;
            let pages = || {
                SerializedPageReader::new(Arc::new(file.try_clone()?), column, rows as usize, None)
            };
            if has_deltas {
                for page in pages()? {
                    check_lengths(&page?, about.max_def_level() > 0)?;
                }
            }
            if about.physical_type() == Type::BYTE_ARRAY {
                // Each such text is a copy, and may be as long as its page.
                let rows_per_read = if has_deltas { 1 } else { ROWS_PER_READ };
                let (all_bytes, most_bytes) = self.measure_text(pages()?, column, rows_per_read)?;
                text_bytes += all_bytes;
                window_bytes += most_bytes;
            }
            if window_bytes > self.window.max_text_bytes {
                return Err(too_large(format!(
                    "{} rows hold more than {} MiB of text",
                    rows.min(self.window.rows as u64),
                    self.window.max_text_bytes >> 20
                )));
            }
        }
        let mut checked = checked();
        let allowed =
            FREE_TEXT_BYTES.saturating_add(self.file_bytes.saturating_mul(MAX_TEXT_EXPANSION));
        if text_bytes + checked.values().sum::<u64>() > allowed {
            return Err(too_large(format!(
                "its text is more than {MAX_TEXT_EXPANSION} times its size"
            )));
        }
        checked.insert(number, text_bytes);
        Ok(())
    }
}
