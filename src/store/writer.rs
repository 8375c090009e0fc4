//! Creates a capture and keeps its manifest current while streams are written.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::destination::{Replaced, discard};
use super::locks::writer_lock;
use super::manifest::StoredStream;
use super::ownership::Kind;
use super::{Capture, Ending, MANIFEST, Manifest, StreamWriter};
use crate::signal::{Error, OnFile, Result, Stream};

#[derive(Debug)]
struct Shared {
    root: PathBuf,
    manifest: Mutex<Manifest>,
    /// Present once a run is resumed: what is added to each clock's times.
    shifts_ns: OnceLock<BTreeMap<String, i64>>,
    /// The capture whose place this one takes once it is complete.
    replaced: Mutex<Option<Replaced>>,
    /// The system releases it however the program ends.
    _lock: File,
}

/// Clones write to the same capture, one thread per stream.
#[derive(Debug, Clone)]
pub struct CaptureWriter(Arc<Shared>);

impl CaptureWriter {
    fn new(root: &Path, manifest: Manifest, lock: File) -> Self {
        let (root, manifest) = (root.to_owned(), manifest.into());
        let (shifts_ns, replaced) = Default::default();
        Self(Arc::new(Shared { root, manifest, shifts_ns, replaced, _lock: lock }))
    }

    pub fn create(root: &Path, mut manifest: Manifest) -> Result<Self> {
        fs::create_dir_all(root).on_file("create", root)?;
        let lock = writer_lock(root)?;
        // Another program may have come and gone since the place was found free.
        if root.join(MANIFEST).exists() {
            return Err(Error::exists(root));
        }
        fs::create_dir_all(root.join("streams")).on_file("create", root)?;
        manifest.written_by = concat!("wattbench ", env!("CARGO_PKG_VERSION")).to_owned();
        manifest.created_utc = format!("{:.0}", jiff::Timestamp::now());
        manifest.save(root)?;
        Ok(Self::new(root, manifest, lock))
    }

    /// Opens a capture to add streams to it. Those that it has are not touched.
    pub fn extend(capture: &Capture) -> Result<Self> {
        let (root, lock) = (capture.root(), writer_lock(capture.root_to_change()?)?);
        Ok(Self::new(root, Manifest::load(root)?, lock))
    }

    /// As [`extend`](Self::extend), for the unfinished recording that is to replace `out`.
    pub fn extend_to_replace(capture: &Capture, out: &Path) -> Result<Self> {
        let replaced = Replaced::hold(out, Kind::Capture)?;
        Ok(Self::extend(capture)?.replacing(replaced))
    }

    pub(super) fn replacing(self, replaced: Replaced) -> Self {
        *self.replaced() = Some(replaced);
        self
    }

    fn replaced(&self) -> MutexGuard<'_, Option<Replaced>> {
        self.0.replaced.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn manifest(&self) -> MutexGuard<'_, Manifest> {
        self.0.manifest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn shift_by(&self, shifts_ns: BTreeMap<String, i64>) {
        self.0.shifts_ns.get_or_init(|| shifts_ns);
    }

    /// What is added to this clock's times as they are stored.
    pub fn shift_ns(&self, clock: &str) -> i64 {
        self.0.shifts_ns.get().and_then(|shifts_ns| shifts_ns.get(clock)).copied().unwrap_or(0)
    }

    pub fn root(&self) -> &Path {
        &self.0.root
    }

    /// Changes the manifest and replaces it on disk.
    pub fn update<T>(&self, change: impl FnOnce(&mut Manifest) -> T) -> Result<T> {
        let mut manifest = self.manifest();
        let value = change(&mut manifest);
        manifest.save(self.root())?;
        Ok(value)
    }

    /// Adds a stream of samples. `about.segments` holds its first segment.
    pub fn add_stream(&self, about: Stream) -> Result<StreamWriter> {
        self.add(about, false)
    }

    /// The files come first, so that the manifest never lists a stream that has none.
    pub(super) fn add(&self, mut about: Stream, holds_events: bool) -> Result<StreamWriter> {
        let (mut manifest, mut first) = (self.manifest(), about.segments.remove(0));
        let is_it =
            |it: &StoredStream| it.holds_events == holds_events && it.about.name == about.name;
        let earlier = self.0.shifts_ns.get().and(manifest.streams.iter().position(is_it));
        let number = earlier.unwrap_or(manifest.streams.len());
        let fresh = StoredStream { about, holds_events, batches: Vec::new() };
        let stored = manifest.streams.get(number).unwrap_or(&fresh);
        let writer = StreamWriter::start(self.clone(), number, stored, &mut first)?;
        manifest.streams.extend(earlier.is_none().then_some(fresh));
        manifest.streams[number].about.segments.push(first);
        manifest.save(self.root()).map(|()| writer)
    }

    /// Closes a capture that holds its result, which takes the place of the one that it replaces.
    pub fn finish(self, ending: Ending) -> Result<()> {
        self.update(|manifest| manifest.ending = Some(ending))?;
        let Some(replaced) = self.replaced().take() else { return Ok(()) };
        replaced.by(self.root()).map_err(|mut error| {
            error.remedy += &format!("; the new capture is in {}", self.root().display());
            error
        })
    }

    /// Closes a capture that failed, for this reason. It replaces nothing.
    pub fn abandon(self, reason: &str) -> Result<()> {
        self.update(|manifest| manifest.ending = Some(Ending::Stopped(reason.to_owned())))
    }

    /// Removes a capture in which nothing of use was recorded.
    pub fn discard(self) -> Result<()> {
        discard(self.root())
    }
}
