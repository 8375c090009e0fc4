//! Notices that a bare stream of words has lost bytes, after which every value is another input's,
//! or half of two.
//!
//! The count of bytes decides wherever it can, since no load affects it. The values decide the rest.

mod framing;
mod levels;

pub use self::levels::Layout;

use self::framing::{Framing, Verdict};
use self::levels::{Break, Levels};
use super::words::Decoder;

pub const WARNING: &str = "its stream lost bytes, so its scan was started again; the last samples \
                           before that gap may be of other inputs";

const EXCHANGE_WARNING: &str = "its inputs took each other's levels from one sample to the next; no \
                                byte is missing, so the samples are kept as the load's own";

/// A link may end a read after any USB packet, however long the device's own are.
const USB_PACKET_BYTES: usize = 64;

/// Gives out a stream's rows once nothing speaks against them.
#[derive(Debug)]
pub struct SlipFinder {
    layout: Layout,
    framing: Framing,
    levels: Levels,
    decoder: Decoder,
    /// Bytes that are not given out yet.
    held: Vec<u8>,
    /// So many always stay held.
    tail_bytes: usize,
    warning: Option<&'static str>,
}

impl SlipFinder {
    /// The last `tail_bytes` are held until more follow, where they may be something but samples.
    pub fn new(layout: Layout, packet_bytes: usize, tail_bytes: usize) -> Self {
        Self {
            framing: Framing::new(packet_bytes.min(USB_PACKET_BYTES), layout.row_bytes()),
            levels: Levels::default(),
            decoder: Decoder::new(layout.inputs),
            held: Vec::new(),
            warning: None,
            layout,
            tail_bytes,
        }
    }

    /// For a new scan.
    pub fn restart(&mut self) {
        self.framing.restart();
        self.held.clear();
        self.levels = Levels::default();
        self.decoder = Decoder::new(self.layout.inputs);
    }

    pub fn held(&self) -> &[u8] {
        &self.held
    }

    pub fn held_rows(&self) -> usize {
        self.held.len() / self.layout.row_bytes()
    }

    /// Since the scan began.
    pub fn received_bytes(&self) -> u64 {
        self.framing.received_bytes()
    }

    pub fn take_warning(&mut self) -> Option<String> {
        self.warning.take().map(str::to_owned)
    }

    fn release(&mut self, bytes: usize, verdict: Verdict) -> Option<Vec<Vec<u16>>> {
        let bytes = match verdict {
            Verdict::BytesMissing => return None,
            Verdict::Open => 0,
            Verdict::InStep | Verdict::Unknown => bytes,
        };
        match self.levels.push(&self.layout, &self.held[..bytes]) {
            None => {}
            Some(Break::Exchange) if verdict == Verdict::InStep => {
                self.warning = Some(EXCHANGE_WARNING)
            }
            Some(_) => return None,
        }
        let mut columns = self.decoder.push(self.held.drain(..bytes).as_slice());
        for column in &mut columns {
            column.iter_mut().for_each(|word| *word ^= self.layout.sign_bit);
        }
        Some(columns)
    }

    /// Takes one read, and gives each input's next codes. After `None` the scan must start again.
    pub fn push(&mut self, read: &[u8]) -> Option<Vec<Vec<u16>>> {
        self.held.extend(read);
        let verdict = self.framing.after_read(read.len());
        self.release(self.held.len().saturating_sub(self.tail_bytes), verdict)
    }

    /// The last codes of a scan that has ended after the first `bytes` of those held. What could
    /// only have been cleared by further reads is left out.
    pub fn finish(&mut self, bytes: usize) -> Option<Vec<Vec<u16>>> {
        let end = self.received_bytes() - (self.held.len() - bytes) as u64;
        self.release(bytes, self.framing.verdict_at(end))
    }
}

#[cfg(test)]
mod tests;
