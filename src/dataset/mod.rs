//! The files of a dataset, which other programs read. `docs/datasets.md` describes them.

mod difference;
mod package;
mod privacy;
mod rows;
mod table_writer;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

pub use difference::differences;
pub use package::{Credits, Package};
pub use privacy::{Disclosure, FreeText, Privacy};
pub use rows::{Rows, field};
use sha2::{Digest, Sha256};
pub use table_writer::{Shelf, Written};

use crate::signal::{OnFile, Result};

pub const EXAMPLE: &str = include_str!("example.py");

/// A file's name and text. Without it, Git on Windows rewrites line endings, and no sum holds.
pub const GIT_ATTRIBUTES: (&str, &str) = (
    ".gitattributes",
    "# Every file has a checksum, so Git must leave line endings alone.\n* -text\n",
);

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn sha256_of_file(path: &Path) -> Result<String> {
    let mut reader = BufReader::with_capacity(1 << 20, File::open(path).on_file("open", path)?);
    let mut sum = Sha256::new();
    loop {
        let bytes = reader.fill_buf().on_file("read", path)?;
        if bytes.is_empty() {
            return Ok(hex::encode(sum.finalize()));
        }
        sum.update(bytes);
        let length = bytes.len();
        reader.consume(length);
    }
}
