//! The sums by which a dataset vouches for its files.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::signal::{OnFile, Result};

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
