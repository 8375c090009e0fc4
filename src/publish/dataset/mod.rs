//! The files of a dataset, which other programs read. `docs/datasets.md` describes them.

mod difference;
mod package;
mod privacy;
mod rows;
mod table_writer;

pub use difference::differences;
pub use package::{Credits, Package};
pub use privacy::{Disclosure, FreeText, Privacy};
pub use rows::{Rows, field};
pub use table_writer::{Shelf, Written};

pub const EXAMPLE: &str = include_str!("example.py");

/// A file's name and text. Without it, Git on Windows rewrites line endings, and no sum holds.
pub const GIT_ATTRIBUTES: (&str, &str) = (
    crate::store::GIT_ATTRIBUTES_FILE,
    "# Every file has a checksum, so Git must leave line endings alone.\n* -text\n",
);
