//! Tells from the count of bytes, and so whatever the load does, whether a stream has lost any.
//!
//! A device sends whole packets or whole rows, so a read ends at a multiple of that unit. After a
//! loss, every read ends at the same distance from one. A unit counts only while the stream bears it
//! out, since a link may split what it carries.

/// So many reads in a row must end at the same distance from a unit's boundary.
const CONFIRMING_READS: u32 = 4;

/// After so many reads off the boundary, at no steady distance, the link has only split them.
const MAX_OPEN_READS: u32 = 8;

/// A unit is believed while this many reads end on its boundary for each that does not.
const ALIGNED_PER_STRAY: u64 = 8;

/// Reads end at a steady distance from a shorter unit by chance, so it must first have held for
/// [`ALIGNED_PER_STRAY`] of them.
const LONG_UNIT_BYTES: u64 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// Nothing is missing, or only whole rows, so each value is its own input's.
    InStep,
    /// The count cannot tell.
    Unknown,
    /// The next reads will tell.
    Open,
    BytesMissing,
}

#[derive(Debug, Default)]
struct Unit {
    bytes: u64,
    aligned_reads: u64,
    stray_reads: u64,
    /// How far beyond a boundary the latest read ended, and how many in a row did so.
    remainder: u64,
    steady_reads: u32,
}

impl Unit {
    fn is_believed(&self) -> bool {
        self.aligned_reads >= ALIGNED_PER_STRAY * self.stray_reads
    }

    fn shows_loss(&self) -> bool {
        self.is_believed()
            && self.steady_reads >= CONFIRMING_READS
            && (self.bytes >= LONG_UNIT_BYTES || self.aligned_reads >= ALIGNED_PER_STRAY)
    }
}

#[derive(Debug)]
pub struct Framing {
    /// The packet, then the row.
    units: [Unit; 2],
    received_bytes: u64,
    open_reads: u32,
}

impl Framing {
    pub fn new(packet_bytes: usize, row_bytes: usize) -> Self {
        let unit = |bytes: usize| Unit { bytes: bytes as u64, ..Unit::default() };
        Self { units: [packet_bytes, row_bytes].map(unit), received_bytes: 0, open_reads: 0 }
    }

    /// For a new scan. What the link has shown of its units still holds.
    pub fn restart(&mut self) {
        (self.received_bytes, self.open_reads) = (0, 0);
        self.units.iter_mut().for_each(|unit| (unit.remainder, unit.steady_reads) = (0, 0));
    }

    pub fn received_bytes(&self) -> u64 {
        self.received_bytes
    }

    /// What it would mean if the stream ended after so many bytes.
    pub fn verdict_at(&self, bytes: u64) -> Verdict {
        let believed = || self.units.iter().filter(|unit| unit.is_believed());
        match believed().find(|unit| bytes.is_multiple_of(unit.bytes)) {
            Some(unit) if unit.bytes.is_multiple_of(self.units[1].bytes) => Verdict::InStep,
            None if believed().next().is_some() => Verdict::Open,
            _ => Verdict::Unknown,
        }
    }

    /// Takes the length of the next read.
    pub fn after_read(&mut self, bytes: usize) -> Verdict {
        self.received_bytes += bytes as u64;
        for unit in &mut self.units {
            let remainder = self.received_bytes % unit.bytes;
            unit.steady_reads = if remainder == unit.remainder { unit.steady_reads + 1 } else { 1 };
            unit.steady_reads = unit.steady_reads.min(CONFIRMING_READS);
            unit.remainder = remainder;
        }
        let mut verdict = self.verdict_at(self.received_bytes);
        if verdict == Verdict::Open {
            self.open_reads += 1;
            if self.units.iter().any(Unit::shows_loss) {
                return Verdict::BytesMissing;
            } else if self.open_reads < MAX_OPEN_READS {
                return Verdict::Open;
            }
            verdict = Verdict::Unknown;
        }
        let open_reads = u64::from(std::mem::take(&mut self.open_reads));
        for unit in &mut self.units {
            unit.aligned_reads += u64::from(unit.remainder == 0);
            unit.stray_reads += open_reads + u64::from(unit.remainder != 0);
        }
        verdict
    }
}
