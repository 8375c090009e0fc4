//! Readers and writers of files that other programs make or use.
//!
//! `recognise` tells the format of a file of samples. Each format's module turns it into a
//! `table::Table`, and `samples` stores any such table.

mod bounded;
mod cells;
mod clipping;
mod columns;
mod dates;
mod events;
mod holes;
mod imported_stream;
mod lvm;
mod marks;
mod nsight;
mod nvidia_smi;
mod options;
mod parquet;
mod perf_stat;
mod phases;
mod plain;
mod pmt;
mod powersensor3;
mod preview;
mod ptdaemon;
mod recognise;
mod records;
mod samples;
mod scope;
mod spreadsheet;
mod table;
mod tdms;
mod times;
mod torch_trace;

pub use cells::DecimalMark;
pub use dates::DateOrder;
pub use events::read_events;
pub use marks::{MARK, to_events};
pub use nsight::{Metric, read_metrics};
pub use options::{ColumnMap, Options};
pub use parquet::UNIT;
pub use phases::Phases;
pub use preview::{PreviewedColumn, PreviewedTable, preview};
pub use records::file_name;
pub use samples::Importer;
pub use spreadsheet::{Cell, to_csv};
pub use torch_trace::{is_trace, read_trace};
