//! Readers that stop a small file from filling the memory: one for gzip, and one for JSON.

use std::io::{self, Read, Take};

use flate2::read::MultiGzDecoder;

use crate::store::{FREE_BYTES, MAX_EXPANSION, allowed_bytes};

const MAX_LEVELS: usize = 128;
const MAX_ENTRY_BYTES: usize = 4 << 20;
/// That of an entry of a list in the file's outermost object.
const ENTRY_LEVEL: usize = 2;

/// Unpacks gzip, as long as it has not grown too far beyond what was read of it.
pub struct Gunzip<R> {
    decoder: MultiGzDecoder<Take<R>>,
    unpacked_bytes: u64,
}

impl<R: Read> Gunzip<R> {
    pub fn new(packed: R) -> Self {
        Self { decoder: MultiGzDecoder::new(packed.take(u64::MAX)), unpacked_bytes: 0 }
    }
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer)?;
        self.unpacked_bytes += count as u64;
        if self.unpacked_bytes > allowed_bytes(u64::MAX - self.decoder.get_ref().limit()) {
            return Err(io::Error::other(format!(
                "it expands to more than {} MiB and {MAX_EXPANSION} times its size, so unpack it \
                 with gunzip if you trust it",
                FREE_BYTES >> 20
            )));
        }
        Ok(count)
    }
}

/// Passes JSON on, as long as no part is too long or too deep. The parser holds a whole string, and
/// counts no levels in a value that it skips.
pub struct Json<R> {
    text: R,
    level: usize,
    entry_bytes: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl<R> Json<R> {
    pub fn new(text: R) -> Self {
        Self { text, level: 0, entry_bytes: 0, is_in_string: false, is_escaped: false }
    }
}

impl<R: Read> Read for Json<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        for &byte in &buffer[..count] {
            self.entry_bytes += 1;
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'"' => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => self.is_escaped = byte == b'\\',
                b'[' | b'{' => self.level += 1,
                b']' | b'}' => self.level = self.level.saturating_sub(1),
                b',' if self.level <= ENTRY_LEVEL => self.entry_bytes = 0,
                _ => {}
            }
            if self.level > MAX_LEVELS {
                return Err(io::Error::other(format!("it has more than {MAX_LEVELS} levels")));
            } else if self.entry_bytes > MAX_ENTRY_BYTES {
                let most_mib = MAX_ENTRY_BYTES >> 20;
                return Err(io::Error::other(format!("an entry is longer than {most_mib} MiB")));
            }
        }
        Ok(count)
    }
}
