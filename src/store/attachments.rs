//! Text files inside a capture. Each ends in a comment with the checksum of what precedes it.

use std::path::Path;

use super::{Capture, damaged, put};
use crate::signal::strict_toml::Document;
use crate::signal::{OnFile, Result};

const CHECKSUM_LINE: &str = "\n# crc32 ";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Attachment {
    /// The circuit in force, which every command uses.
    Circuit,
    /// Counters per kernel, from a profiler.
    Counters,
    /// How far the probes' zeros had moved after the run.
    ZeroDrift,
    Bench,
    Plan,
    /// The probes' certificate, whose figures are in the channels' scales and errors already.
    Certificate,
    /// Those of built-in sensors, which results apply.
    SensorCertificates,
    /// A run's loop counts, which it keeps if it is resumed.
    Tuning,
}

impl Attachment {
    pub const ALL: [Self; 8] = [
        Self::Circuit,
        Self::Counters,
        Self::ZeroDrift,
        Self::Bench,
        Self::Plan,
        Self::Certificate,
        Self::SensorCertificates,
        Self::Tuning,
    ];

    pub(super) fn file(self) -> &'static str {
        match self {
            Self::Circuit => "applied/circuit.toml",
            Self::Counters => "applied/counters.toml",
            Self::ZeroDrift => "applied/zero-drift.toml",
            Self::Certificate => "provenance/certificate.toml",
            Self::SensorCertificates => "applied/sensor-certificates.toml",
            Self::Tuning => "applied/tuning.toml",
            Self::Bench => "provenance/bench.toml",
            Self::Plan => "provenance/plan.toml",
        }
    }

    pub fn write(self, root: &Path, text: &str, replace: bool) -> Result<()> {
        put(&root.join(self.file()), sealed(text).as_bytes(), replace)
    }
}

fn sealed(text: &str) -> String {
    format!("{text}{CHECKSUM_LINE}{:08x}\n", crc32fast::hash(text.as_bytes()))
}

impl Capture {
    pub fn attachment(&self, attachment: Attachment) -> Result<Option<Document>> {
        let path = self.root.join(attachment.file());
        if let Some(text) = self.amendments.attachments.get(&attachment) {
            return Ok(Some(Document::new(attachment.file(), text)));
        } else if !path.exists() {
            return Ok(None);
        }
        let bytes = std::fs::read(&path).on_file("read", &path)?;
        let stored = String::from_utf8_lossy(&bytes);
        match stored.rsplit_once(CHECKSUM_LINE).filter(|(text, _)| sealed(text) == stored) {
            Some((text, _)) => Ok(Some(Document::new(path.display().to_string(), text))),
            None => Err(damaged(&path, "it was edited or fails its checksum")),
        }
    }
}
