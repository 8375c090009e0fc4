//! Begins a capture as a copy of others, so that more can be added to it.

use std::fs;
use std::path::Path;

use super::ownership::Kind;
use super::{Attachment, Capture, CaptureWriter, Ending, Manifest, segment_file};
use crate::signal::{Control, Error, OnFile, Result};

fn copy(from: &Path, to: &Path) -> Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all).on_file("write", to)?;
    fs::copy(from, to).map(drop).on_file("copy", from)
}

impl Capture {
    /// Whether it has events or a target's sensors, whose clock and devices a join keeps.
    pub fn is_of_target(&self) -> bool {
        self.manifest.streams.iter().any(|it| it.holds_events || it.about.sensor.is_some())
    }
}

/// Appends the streams of a capture that only recorded instruments.
fn add_recording(manifest: &mut Manifest, root: &Path, other: &Capture) -> Result<()> {
    let refuse = |what: String, remedy| {
        Err(Error::input(format!("{} {what}", other.root.display()), remedy))
    };
    if other.is_of_target() {
        let what = "has events or sensors of its own, and so has another of the captures";
        return refuse(what.to_owned(), "a capture holds one run; join it with meters' recordings");
    }
    let known = manifest.streams.len();
    for (number, stored) in other.manifest.streams.iter().enumerate() {
        let (mut stored, earlier) = (stored.clone(), &manifest.streams[..known]);
        if earlier.iter().any(|it| !it.holds_events && it.about.name == stored.about.name) {
            let what =
                format!("has a stream `{}`, and so has another of the captures", stored.about.name);
            return refuse(what, "record or import one of them under another name");
        }
        // Two computers' clocks may have one name.
        while earlier.iter().any(|it| it.about.clock == stored.about.clock) {
            stored.about.clock += "'";
        }
        for segment in 0..stored.about.segments.len() {
            for extension in ["arrows", "index"] {
                let to = segment_file(root, manifest.streams.len(), segment, extension);
                copy(&segment_file(&other.root, number, segment, extension), &to)?;
            }
        }
        manifest.streams.push(stored);
    }
    for file in Attachment::ALL.map(Attachment::file).into_iter().chain([super::NOTES_FILE]) {
        let (from, to) = (other.root.join(file), root.join(file));
        if from.exists() && !to.exists() {
            copy(&from, &to)?;
        } else if from.exists()
            && fs::read(&from).on_file("read", &from)? != fs::read(&to).on_file("read", &to)?
        {
            let what = format!("has a {file}, and another of the captures has a different one");
            return refuse(what, "export its samples as CSV, and import those");
        }
    }
    manifest.simulated |= other.manifest.simulated;
    manifest.card_rails = manifest.card_rails.take().or(other.manifest.card_rails.clone());
    manifest.add(other.manifest.diagnostics());
    Ok(())
}

impl CaptureWriter {
    /// Also gives the ending that the new capture must have, since a copy is no more complete than
    /// its original. `captures` is not empty.
    pub fn join(root: &Path, captures: &[Capture], control: &Control) -> Result<(Self, Ending)> {
        for capture in captures {
            if capture.manifest.exported.is_some() {
                let cause = format!("{} is part of a dataset", capture.root.display());
                return Err(Error::input(cause, "join the capture that it was made from"));
            } else if capture.is_being_written() {
                return Err(super::locks::busy(&capture.root));
            }
            capture.verify(control)?;
        }
        let main = captures.iter().position(Capture::is_of_target).unwrap_or(0);
        let (first, mut manifest) = (&captures[main], captures[main].manifest.clone());
        // The manifest comes first, and is written anew.
        for file in Kind::Capture.files(&first.root)?.iter().skip(1) {
            copy(file, &root.join(file.strip_prefix(&first.root).unwrap_or(file)))?;
        }
        for (_, other) in captures.iter().enumerate().filter(|it| it.0 != main) {
            add_recording(&mut manifest, root, other)?;
        }
        let killed = Ending::Stopped("its recording was killed".to_owned());
        let mut endings =
            captures.iter().map(|it| it.manifest.ending.clone().unwrap_or(killed.clone()));
        let ending = endings.find(|ending| *ending != Ending::Complete).unwrap_or(Ending::Complete);
        let created_utc = manifest.created_utc.clone();
        let writer = Self::create(root, manifest)?;
        writer.update(|manifest| manifest.created_utc = created_utc)?;
        Ok((writer, ending))
    }
}
