//! One of a dataset's Parquet files, read a row group at a time.

use std::fs::File;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;

use super::damaged;
use super::expansion::{Expansion, Window};
use super::index::Extent;
use super::reader::read_range;
use crate::signal::{OnFile, Result};

/// Far above what `export` writes, and low enough that a forged file cannot fill the memory.
const MAX_GROUP_CELLS: u64 = 1 << 26;
const WHOLE_GROUP: Window = Window { rows: usize::MAX, max_text_bytes: 256 << 20 };

#[derive(Debug)]
pub struct ParquetFile {
    path: PathBuf,
    metadata: ArrowReaderMetadata,
    expansion: Expansion,
    /// The rows up to the end of each group.
    group_ends: Vec<u64>,
}

/// The Parquet crate asserts where some forged files would need an error.
pub fn unpanicking<T>(read: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, ParquetError> {
    catch_unwind(AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(ParquetError::General("it is not valid".to_owned())))
}

fn guarded<T>(path: &Path, read: impl FnOnce(File) -> Result<T, ParquetError>) -> Result<T> {
    let file = File::open(path).on_file("open", path)?;
    unpanicking(|| read(file)).map_err(|error| damaged(path, error))
}

impl ParquetFile {
    pub fn open(path: &Path) -> Result<Self> {
        let (metadata, expansion) = guarded(path, |file| {
            let metadata = ArrowReaderMetadata::load(&file, Default::default())?;
            let expansion = Expansion::of(&file, metadata.metadata(), WHOLE_GROUP)?;
            Ok((metadata, expansion))
        })?;
        let (mut group_ends, mut end) = (Vec::new(), 0);
        for group in metadata.metadata().row_groups() {
            let rows = group.num_rows() as u64;
            if rows.saturating_mul(group.num_columns().max(1) as u64) > MAX_GROUP_CELLS {
                return Err(damaged(path, format_args!("it claims {rows} rows in one group")));
            }
            end += rows;
            group_ends.push(end);
        }
        Ok(Self { path: path.to_owned(), metadata, expansion, group_ends })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    pub fn groups(&self) -> usize {
        self.group_ends.len()
    }

    pub fn rows(&self) -> u64 {
        self.group_ends.last().copied().unwrap_or(0)
    }

    fn first_row(&self, group: usize) -> u64 {
        group.checked_sub(1).map_or(0, |before| self.group_ends[before])
    }

    /// A row's group, and its place in that.
    pub fn locate(&self, row: u64) -> Option<(usize, usize)> {
        let group = self.group_ends.partition_point(|&end| end <= row);
        (group < self.groups()).then(|| (group, (row - self.first_row(group)) as usize))
    }

    pub fn read_group(&self, group: usize) -> Result<RecordBatch> {
        self.read_columns(group, 0..usize::MAX)
    }

    /// As many of these columns as the file has.
    pub fn read_columns(&self, group: usize, columns: Range<usize>) -> Result<RecordBatch> {
        let columns = columns.start..columns.end.min(self.schema().fields().len());
        let rows = (self.group_ends[group] - self.first_row(group)) as usize;
        let batch = guarded(&self.path, |file| {
            let about = self.metadata.metadata().row_group(group);
            self.expansion.check(&file, (group, about), about.columns().iter())?;
            let reader =
                ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.metadata.clone());
            let wanted = ProjectionMask::roots(reader.parquet_schema(), columns);
            let reader = reader.with_projection(wanted).with_row_groups(vec![group]);
            let mut batches = reader.with_batch_size(rows).build()?;
            Ok(batches.next().transpose()?)
        })?;
        let batch = batch.unwrap_or_else(|| RecordBatch::new_empty(self.schema().clone()));
        if batch.num_rows() != rows {
            return Err(damaged(&self.path, format_args!("row group {group} is cut short")));
        }
        Ok(batch)
    }

    /// Of each row group, and of all that follows them, in a file that we wrote.
    pub(super) fn extents(&self) -> Result<(Vec<Extent>, Extent)> {
        let (mut start, mut groups) = (0, Vec::new());
        let mut up_to = |end: u64| {
            let from = std::mem::replace(&mut start, end);
            read_range(&self.path, from, end - from).map(|bytes| Extent::of(from, &bytes))
        };
        for group in self.metadata.metadata().row_groups() {
            let ends = group.columns().iter().map(|it| it.byte_range()).map(|it| it.0 + it.1);
            groups.push(up_to(ends.max().unwrap_or(0))?);
        }
        Ok((groups, up_to(self.path.metadata().on_file("read", &self.path)?.len())?))
    }
}
