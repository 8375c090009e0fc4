//! The folder of a new capture or dataset. One that is there already stays whole until the new one
//! is, and then loses only the files that Wattbench wrote.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::locks::{ChangeLock, busy, is_locked, writer_lock};
use super::output::{Inputs, folder_of, followed, real_path};
use super::ownership::{Kind, refuse_inside};
use super::scratch::{self, ScratchFolder};
use super::{CaptureWriter, GIT_ATTRIBUTES_FILE, LOCK, MANIFEST, Manifest};
use crate::signal::{Error, ErrorKind, OnFile, Result};

/// The folder within a capture that holds the recording that is to replace it.
pub const UNFINISHED: &str = "unfinished";

/// Whether a folder is laid out as a capture. It may still be damaged.
pub fn is_capture(path: &Path) -> bool {
    path.join(MANIFEST).is_file() && path.join("streams").is_dir()
}

/// Whether a folder holds no more than a writer makes before its first manifest.
fn is_vacant(path: &Path) -> bool {
    let is_spare = |entry: io::Result<fs::DirEntry>| -> io::Result<bool> {
        let entry = entry?;
        let (about, name) = (entry.metadata()?, entry.file_name());
        Ok(match name.to_str().unwrap_or_default() {
            "streams" => about.is_dir() && fs::read_dir(entry.path())?.next().is_none(),
            LOCK => about.is_file() && about.len() == 0,
            name => scratch::is_scratch(name),
        })
    };
    fs::read_dir(path).is_ok_and(|mut all| all.all(|entry| is_spare(entry).unwrap_or(false)))
}

/// Everything below a folder that is no folder itself, relative to it.
fn files_below(root: &Path, relative: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(root.join(relative))? {
        let entry = entry?;
        let path = relative.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            files_below(root, &path, found)?
        } else {
            found.push(path)
        }
    }
    Ok(())
}

/// Removes these files, and the folders below `root` that this leaves empty.
fn remove(root: &Path, files: &[PathBuf]) -> Result<()> {
    for file in files {
        fs::remove_file(file).on_file("replace", file)?;
        let mut folders = file.ancestors().skip(1).take_while(|folder| *folder != root);
        let _ = folders.try_for_each(fs::remove_dir);
    }
    Ok(())
}

/// Removes a capture that nobody else is writing, and its folder if that holds nothing else.
pub(super) fn discard(root: &Path) -> Result<()> {
    remove(root, &Kind::Capture.files(root)?)?;
    let _ = (fs::remove_file(root.join(LOCK)), fs::remove_dir(root.join("streams")));
    let _ = fs::remove_dir(root);
    Ok(())
}

/// A capture or dataset that is about to be replaced. No other program writes it meanwhile.
#[derive(Debug)]
pub(super) struct Replaced {
    root: PathBuf,
    kind: Kind,
    _writer_lock: Option<File>,
}

impl Replaced {
    pub fn hold(root: &Path, kind: Kind) -> Result<Self> {
        let lock = (kind == Kind::Capture).then(|| writer_lock(root)).transpose()?;
        Ok(Self { root: root.to_owned(), kind, _writer_lock: lock })
    }

    /// Moves the new files in. The manifest goes first and comes last, so that nobody reads a mix.
    pub fn by(self, new: &Path) -> Result<()> {
        let (root, manifest) = (&self.root, Path::new(self.kind.manifest()));
        let _unchanging = ChangeLock::on(&root.join(manifest))?;
        let (old_files, mut new_files) = (self.kind.files(root)?, Vec::new());
        files_below(new, Path::new(""), &mut new_files).on_file("read", new)?;
        let is_kept = |name: &&str| root.join(name).exists();
        let kept = Vec::from_iter([LOCK, GIT_ATTRIBUTES_FILE].into_iter().filter(is_kept));
        new_files.retain(|file| !kept.iter().any(|name| file == Path::new(name)));
        new_files.sort_by_key(|file| file == manifest);
        let is_foreign = |path: &&Path| {
            let is_folder = path.is_dir() && !path.is_symlink();
            path.symlink_metadata().is_ok() && !is_folder && !old_files.iter().any(|it| it == path)
        };
        for file in new_files.iter().map(|file| root.join(file)) {
            let mut places = file.ancestors().take_while(|place| place != root);
            if let Some(taken) = places.find(is_foreign).or(file.is_dir().then_some(&file)) {
                return Err(ErrorKind::Exists.error(
                    format!("{} is in the way, and Wattbench did not write it", taken.display()),
                    "move it elsewhere; --force replaces only what Wattbench wrote",
                ));
            }
        }
        remove(root, &old_files)?;
        let sources = Vec::from_iter(new_files.iter().map(|file| new.join(file)));
        for (source, file) in sources.iter().zip(&new_files) {
            let target = root.join(file);
            fs::create_dir_all(folder_of(&target))
                .and_then(|()| fs::rename(source, &target))
                .on_file("create", &target)?;
        }
        if self.kind == Kind::Capture {
            fs::create_dir_all(root.join("streams")).on_file("create", root)?;
        }
        // Nothing is left that the new result needs.
        let _ = fs::remove_dir_all(new);
        Ok(())
    }
}

/// The place where a new capture or dataset will go.
#[derive(Debug)]
pub struct Destination {
    /// A link is written through.
    path: PathBuf,
    force: bool,
    kind: Kind,
}

impl Destination {
    /// Refuses now, before any work, if the place is taken.
    pub fn claim(path: &Path, force: bool, inputs: &Inputs) -> Result<Self> {
        Self { path: followed(path), force, kind: Kind::Capture }.checked(inputs)
    }

    pub fn claim_for_dataset(path: &Path, force: bool, inputs: &Inputs) -> Result<Self> {
        Self { path: followed(path), force, kind: Kind::Dataset }.checked(inputs)
    }

    fn checked(self, inputs: &Inputs) -> Result<Self> {
        let real = real_path(&self.path);
        refuse_inside(&self.path, &real)?;
        scratch::sweep(folder_of(&self.path));
        scratch::sweep(&self.path);
        if self.is_occupied()? {
            inputs.refuse_among(&self.path, &self.kind.files(&real)?)?;
        }
        Ok(self)
    }

    /// Whether there is one of its kind to replace. Nothing else is ever replaced, even by force.
    fn is_occupied(&self) -> Result<bool> {
        let (path, kind) = (&self.path, self.kind.name());
        if !path.exists() || is_vacant(path) {
            Ok(false)
        } else if Kind::of(path) != Some(self.kind) {
            Err(ErrorKind::Exists.error(
                format!("{} exists and is not a {kind}", path.display()),
                format!(
                    "choose another name; --force replaces only a {kind} whose {} can be read",
                    self.kind.manifest()
                ),
            ))
        } else if is_locked(path) {
            Err(busy(path))
        } else if self.force {
            Ok(true)
        } else {
            Err(Error::exists(path))
        }
    }

    /// Begins a capture that can be read while it grows. Where it is to replace one, it grows in
    /// that one's folder [`UNFINISHED`], and takes its place when it is complete.
    pub fn record(&self, manifest: Manifest) -> Result<CaptureWriter> {
        if !self.is_occupied()? {
            return CaptureWriter::create(&self.path, manifest);
        }
        let replaced = Replaced::hold(&self.path, self.kind)?;
        let aside = Self { path: self.path.join(UNFINISHED), force: true, kind: self.kind };
        if aside.is_occupied()? {
            discard(&aside.path)?;
        }
        Ok(CaptureWriter::create(&aside.path, manifest)?.replacing(replaced))
    }

    /// Builds the result aside and moves it in, so that a failure keeps what was there.
    pub fn build_aside(&self, build: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        // A folder that exists may be a mount, to which nothing can be renamed from outside.
        let beside = if self.path.is_dir() { &self.path } else { folder_of(&self.path) };
        let scratch = fs::create_dir_all(beside).and_then(|()| ScratchFolder::new_in(beside));
        let scratch = scratch.on_file("write in", beside)?;
        build(&scratch.result())?;
        if !self.path.exists() {
            return match fs::rename(scratch.result(), &self.path) {
                Err(_) if self.path.exists() => Err(Error::exists(&self.path)),
                moved => moved.on_file("create", &self.path),
            };
        }
        let was_occupied = self.is_occupied()?;
        let replaced = Replaced::hold(&self.path, self.kind)?;
        // Another program may have filled the place until the lock was ours.
        if !was_occupied && !is_vacant(&self.path) {
            return Err(Error::exists(&self.path));
        }
        replaced.by(&scratch.result())
    }
}
