//! Reads a Parquet file as a table.

use std::fs::File;
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal128Type, Float16Type, Float32Type, Float64Type, TimestampMicrosecondType,
    TimestampNanosecondType,
};
use arrow_array::{Array, ArrayRef, RecordBatch, downcast_integer_array};
use arrow_schema::{DataType, Field, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;

use super::cells::DecimalMark;
use super::records::{Row, Text};
use super::table::{CHUNK_ROWS, Table, Traits};
use crate::signal::{Code, Error, OnFile, Result, units};
use crate::store::{Expansion, Window, unpanicking};

/// The key of a column's unit in its metadata.
pub const UNIT: &str = "unit";

const CHUNK: Window = Window { rows: CHUNK_ROWS, max_text_bytes: 16 << 20 };

pub fn is_parquet(text: &Text) -> bool {
    text.start.starts_with(b"PAR1")
}

fn unit_of_time(unit: &TimeUnit) -> (&'static str, i128) {
    match unit {
        TimeUnit::Second => ("s", 1_000_000_000),
        TimeUnit::Millisecond => ("ms", 1_000_000),
        TimeUnit::Microsecond => ("us", 1_000),
        TimeUnit::Nanosecond => ("ns", 1),
    }
}

fn is_readable(kind: &DataType) -> bool {
    use DataType::*;
    match kind {
        Dictionary(_, values) => is_readable(values),
        Float16 | Float32 | Float64 | Decimal128(..) | Boolean | Null => true,
        Utf8 | LargeUtf8 | Utf8View | Timestamp(..) | Duration(_) => true,
        _ => kind.is_integer(),
    }
}

fn heading(field: &Field) -> String {
    let unit = match field.data_type() {
        DataType::Duration(unit) => Some(unit_of_time(unit).0),
        _ => field.metadata().get(UNIT).map(String::as_str),
    };
    match unit.filter(|_| units::split_heading(field.name()).1.is_none()) {
        Some(unit) => format!("{} [{unit}]", field.name()),
        None => field.name().clone(),
    }
}

/// A column of a batch, with a dictionary's keys looked up once.
struct Cells {
    whole: ArrayRef,
    keys: Option<Vec<usize>>,
}

impl Cells {
    fn new(whole: ArrayRef) -> Self {
        let dictionary = whole.as_any_dictionary_opt().filter(|it| !it.values().is_empty());
        Self { keys: dictionary.map(|it| it.normalized_keys()), whole }
    }

    fn push(&self, at: usize, row: &mut Row) {
        match &self.keys {
            _ if self.whole.is_null(at) => row.push(""),
            Some(keys) => push_cell(self.whole.as_any_dictionary().values(), keys[at], row),
            None => push_cell(&self.whole, at, row),
        }
    }
}

/// Of a timestamp or a duration.
fn ticks(array: &dyn Array, at: usize) -> i64 {
    match array.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            array.as_primitive::<TimestampNanosecondType>().value(at)
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            array.as_primitive::<TimestampMicrosecondType>().value(at)
        }
        _ => array.to_data().buffer::<i64>(0)[at],
    }
}

fn push_cell(array: &dyn Array, at: usize, row: &mut Row) {
    let ticks = || ticks(array, at);
    match array.data_type() {
        DataType::Float64 => row.push_number(array.as_primitive::<Float64Type>().value(at)),
        DataType::Float32 => row.push_number(array.as_primitive::<Float32Type>().value(at).into()),
        DataType::Float16 => row.push_number(array.as_primitive::<Float16Type>().value(at).into()),
        DataType::Decimal128(..) => {
            row.push(array.as_primitive::<Decimal128Type>().value_as_string(at))
        }
        DataType::Boolean => row.push_integer(array.as_boolean().value(at)),
        DataType::Utf8 => row.push(array.as_string::<i32>().value(at)),
        DataType::LargeUtf8 => row.push(array.as_string::<i64>().value(at)),
        DataType::Utf8View => row.push(array.as_string_view().value(at)),
        DataType::Duration(_) => row.push_integer(ticks()),
        DataType::Timestamp(unit, zone) => {
            row.push_moment(i128::from(ticks()) * unit_of_time(unit).1, zone.is_some());
        }
        _ => {
            downcast_integer_array!(array => row.push_integer(array.value(at)), _ => row.push(""))
        }
    }
}

/// All of the file is checked first, so that a refusal comes at once.
fn check_expansion(
    file: &File,
    metadata: &ParquetMetaData,
    read: &ProjectionMask,
) -> Result<(), ParquetError> {
    let expansion = Expansion::of(file, metadata, CHUNK)?;
    metadata.row_groups().iter().enumerate().try_for_each(|(number, group)| {
        let columns = group.columns().iter().enumerate().filter(|it| read.leaf_included(it.0));
        expansion.check(file, (number, group), columns.map(|it| it.1))
    })
}

pub fn open(path: &Path) -> Result<Table> {
    let name = path.display().to_string();
    let invalid = move |error| {
        let error = match error {
            ParquetError::External(cause) => cause.to_string(),
            other => other.to_string(),
        };
        Error::input(
            format!("{name} cannot be read as Parquet: {error}"),
            "write it again whole, compressed with snappy, zstd, gzip or lz4; if it expands too \
             far and you trust it, save it as CSV",
        )
    };
    let file = File::open(path).on_file("open", path)?;
    let builder = unpanicking(|| ParquetRecordBatchReaderBuilder::try_new(file.try_clone()?))
        .map_err(&invalid)?;
    let (schema, rows) = (builder.schema().clone(), builder.metadata().file_metadata().num_rows());
    let (kept, left_out): (Vec<usize>, Vec<usize>) =
        (0..schema.fields().len()).partition(|&it| is_readable(schema.field(it).data_type()));
    let read = ProjectionMask::roots(builder.parquet_schema(), kept.iter().copied());
    unpanicking(|| check_expansion(&file, builder.metadata(), &read)).map_err(&invalid)?;
    let mut batches = unpanicking(|| builder.with_projection(read).build()).map_err(&invalid)?;
    let headings = Vec::from_iter(kept.iter().map(|&it| heading(schema.field(it))));
    let traits = Traits { decimal: Some(DecimalMark::Point), ..Traits::of("Parquet") };
    let (mut columns, mut places, mut line) = (Vec::new(), 0..0, 0);
    let mut table = Table::new(path, headings, traits, move |row, found| {
        loop {
            if let Some(at) = places.next() {
                line += 1;
                row.restart(line);
                columns.iter().for_each(|it: &Cells| it.push(at, row));
                return Ok(true);
            }
            let next: Option<RecordBatch> =
                unpanicking(|| Ok(batches.next().transpose()?)).map_err(&invalid)?;
            let Some(batch) = next else { return Ok(false) };
            columns = batch.columns().iter().cloned().map(Cells::new).collect();
            (places, found.share_read) = (0..batch.num_rows(), line as f64 / rows.max(1) as f64);
        }
    })?;
    for field in left_out.into_iter().map(|it| schema.field(it)) {
        table.found.diagnostics.add(
            Code::LeftOut,
            format!("`{}` holds {} and was left out", field.name(), field.data_type()),
        );
    }
    Ok(table)
}
