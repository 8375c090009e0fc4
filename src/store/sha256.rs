//! The sums by which a dataset vouches for its files.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::signal::{OnFile, Result};

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn sha256_of_file(path: &Path) -> Result<String> {
    let mut reader = BufReader::with_capacity(1 << 20, File::open(path).on_file("open", path)?);
    let mut summing = Summing::new(io::sink());
    io::copy(&mut reader, &mut summing).on_file("read", path)?;
    Ok(summing.finish().1)
}

/// Sums what is written through it, since a pipe cannot be read again.
pub struct Summing<W> {
    inner: W,
    bytes: u64,
    sum: Sha256,
}

impl<W> Summing<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, bytes: 0, sum: Sha256::new() }
    }

    /// The count of bytes, and their sum.
    pub fn finish(self) -> (u64, String) {
        (self.bytes, hex::encode(self.sum.finalize()))
    }
}

impl<W: Write> Write for Summing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.sum.update(&bytes[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
