//! Readers and writers of files that other programs make or use.
//!
//! `recognise` tells the format of a file of samples. Each format's module turns it into a
//! `table::Table`. `layout` decides from its first rows how any such table is read, and `samples`
//! stores it.

mod bounded;
mod cells;
mod clipping;
mod columns;
mod dates;
mod devices;
mod dialects;
mod event_columns;
mod events;
mod headings;
mod holes;
mod imported_stream;
mod layout;
mod lvm;
mod marks;
mod names;
mod no_power;
mod nsight;
mod nvidia_smi;
mod options;
mod pace;
mod parquet;
mod parser;
mod perf_stat;
mod phases;
mod plain;
mod pmt;
mod powersensor3;
mod preview;
mod ptdaemon;
mod recognise;
mod records;
mod remarks;
mod row;
mod samples;
mod scope;
mod spreading;
mod spreadsheet;
mod table;
mod tdms;
mod time_column;
mod time_unit;
mod times;
mod tools;
mod torch_trace;
mod turns;

pub use cells::DecimalMark;
pub use dates::DateOrder;
pub use events::{preview_events, read_events};
pub use marks::{MARK, to_events};
pub use no_power::warn_of_no_power;
pub use nsight::{Metric, read_metrics};
pub use options::{ColumnMap, Options};
pub use parquet::UNIT;
pub use phases::Phases;
pub use preview::{PreviewedColumn, PreviewedTable, Previewer};
pub use records::file_name;
pub use samples::Importer;
pub use spreadsheet::{Cell, to_csv};
pub use torch_trace::{is_trace, read_trace};
