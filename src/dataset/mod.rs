//! The files of a dataset, which other programs read. `docs/datasets.md` describes them.

mod difference;
mod package;
mod privacy;
mod rows;
mod table_writer;

pub use difference::differences;
pub use package::{Credits, Package};
pub use privacy::Privacy;
pub use rows::{Rows, field};
pub use table_writer::{Shelf, Written};

pub use crate::store::{sha256, sha256_of_file};

pub const EXAMPLE: &str = include_str!("example.py");
