//! Writes a table as Parquet and, on request, as CSV beside it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, Field, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::formats::{Cell, UNIT};
use crate::signal::{OnFile, Result};

/// A row group is what a reader must hold, so it is bounded both ways.
const GROUP_ROWS: usize = 1 << 16;
const GROUP_CELLS: usize = 1 << 20;
const GROUP_TEXT_BYTES: usize = 64 << 20;

/// Each table's description and columns, by its path without the extension.
pub type Written = BTreeMap<String, (String, SchemaRef)>;

/// The tables of a dataset that is being written.
pub struct Shelf<'a> {
    root: &'a Path,
    has_csv: bool,
    pub written: Written,
}

pub struct TableWriter {
    path: PathBuf,
    parquet: ArrowWriter<File>,
    csv: Option<csv::Writer<File>>,
    /// In the group that is being written.
    text_bytes: usize,
}

/// As in our other CSV files, with the unit in brackets.
pub(super) fn csv_heading(field: &Field) -> String {
    let unit = field.metadata().get(UNIT).map(|unit| format!(" [{unit}]"));
    Cell::Text(format!("{}{}", field.name(), unit.unwrap_or_default())).render()
}

pub(super) fn cell_text(array: &dyn Array, row: usize) -> String {
    match array.data_type() {
        _ if array.is_null(row) => String::new(),
        DataType::Float64 => array.as_primitive::<Float64Type>().value(row).to_string(),
        DataType::Int64 => array.as_primitive::<Int64Type>().value(row).to_string(),
        DataType::Boolean => array.as_boolean().value(row).to_string(),
        DataType::Utf8 => Cell::Text(array.as_string::<i32>().value(row).to_owned()).render(),
        other => other.to_string(),
    }
}

impl<'a> Shelf<'a> {
    pub fn new(root: &'a Path, has_csv: bool) -> Self {
        Self { root, has_csv, written: Written::new() }
    }

    pub fn start(&mut self, table: &str, about: &str, schema: SchemaRef) -> Result<TableWriter> {
        let path = self.root.join(format!("{table}.parquet"));
        let create = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            // With no page index, the footer is all that follows the last group.
            let properties = WriterProperties::builder()
                .set_compression(Compression::ZSTD(ZstdLevel::default()))
                .set_statistics_enabled(EnabledStatistics::Chunk)
                .set_offset_index_disabled(true)
                .set_column_dictionary_enabled("time_s".into(), false)
                .set_column_dictionary_enabled("t_ns".into(), false)
                .build();
            let parquet =
                ArrowWriter::try_new(File::create_new(&path)?, schema.clone(), Some(properties))?;
            let mut csv = self
                .has_csv
                .then(|| csv::Writer::from_path(path.with_extension("csv")))
                .transpose()?;
            if let Some(csv) = &mut csv {
                csv.write_record(schema.fields().iter().map(|it| csv_heading(it)))?;
            }
            io::Result::Ok(TableWriter { path: path.clone(), parquet, csv, text_bytes: 0 })
        };
        let writer = create().on_file("write", &path)?;
        self.written.insert(table.to_owned(), (about.to_owned(), schema));
        Ok(writer)
    }

    pub fn add(&mut self, table: &str, about: &str, rows: &RecordBatch) -> Result<()> {
        let mut writer = self.start(table, about, rows.schema())?;
        for first in (0..rows.num_rows()).step_by(GROUP_ROWS / 8) {
            writer.write(&rows.slice(first, (rows.num_rows() - first).min(GROUP_ROWS / 8)))?;
        }
        writer.finish()
    }
}

impl TableWriter {
    /// These rows stay in one group.
    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let mut write = || {
            self.parquet.write(rows)?;
            let texts = rows.columns().iter().filter_map(|it| it.as_string_opt::<i32>());
            self.text_bytes += texts.flatten().flatten().map(str::len).sum::<usize>();
            if self.parquet.in_progress_rows() >= GROUP_ROWS.min(GROUP_CELLS / rows.num_columns())
                || self.text_bytes >= GROUP_TEXT_BYTES
            {
                self.parquet.flush()?;
                self.text_bytes = 0;
            }
            if let Some(csv) = &mut self.csv {
                for row in 0..rows.num_rows() {
                    csv.write_record(rows.columns().iter().map(|it| cell_text(it, row)))?;
                }
            }
            io::Result::Ok(())
        };
        write().on_file("write", &self.path)
    }

    pub fn finish(self) -> Result<()> {
        let Self { path, parquet, csv, .. } = self;
        let finish = || {
            parquet.into_inner()?.sync_data()?;
            csv.map_or(Ok(()), |mut csv| csv.flush())
        };
        finish().on_file("write", &path)
    }
}
