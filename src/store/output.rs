//! Single files that a user names. They replace nothing unasked, never one of the command's
//! inputs, and are never left half written.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Component, Path, PathBuf};

use super::ownership::refuse_inside;
use super::{disk, scratch};
use crate::signal::{Error, OnFile, Result};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// The path, and each one that its links lead to in turn.
fn links_from(path: &Path) -> impl Iterator<Item = PathBuf> {
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.components().collect()), next).take(MAX_LINKS)
}

/// Where a link leads, whether or not anything is there yet.
pub(super) fn followed(path: &Path) -> PathBuf {
    links_from(path).last().unwrap_or_else(|| path.to_owned())
}

/// The one absolute name of a place, which need not exist.
pub(super) fn real_path(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(followed(path)).unwrap_or_else(|_| path.to_owned());
    let mut real = PathBuf::new();
    for part in absolute.components() {
        match part {
            Component::ParentDir => _ = real.pop(),
            part => real.push(part),
        }
        real = real.canonicalize().unwrap_or(real);
    }
    real
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether writing to it replaces nothing: a pipe, a terminal, or a descriptor such as /dev/stdout.
#[cfg(unix)]
fn is_stream(path: &Path) -> bool {
    use std::os::unix::fs::FileTypeExt;

    let is_descriptor = |it: PathBuf| it.starts_with("/dev/fd") || it.starts_with("/proc/self/fd");
    links_from(path).any(is_descriptor)
        || path
            .metadata()
            .is_ok_and(|it| it.file_type().is_fifo() || it.file_type().is_char_device())
}

#[cfg(not(unix))]
fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())
}

#[cfg(unix)]
fn has_other_names(about: &fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::nlink(about) > 1
}

#[cfg(not(unix))]
fn has_other_names(_: &fs::Metadata) -> bool {
    false
}

/// The files and folders that a command reads.
#[derive(Debug, Clone, Default)]
pub struct Inputs(Vec<PathBuf>);

impl Inputs {
    pub fn of(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        Self::default().and(paths)
    }

    /// A name that is no file, such as a built-in bench's, is passed over.
    pub fn and(mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        self.0.extend(paths.into_iter().filter_map(|path| path.as_ref().canonicalize().ok()));
        self
    }

    fn refusal(out: &Path, input: &Path) -> Error {
        Error::input(
            format!("{} would replace {}, which the command reads", out.display(), input.display()),
            "choose another name for the output",
        )
    }

    /// Refuses to replace these files of the folder `out`, if they are or belong to an input.
    pub(super) fn refuse_among(&self, out: &Path, real_files: &[PathBuf]) -> Result<()> {
        let real_out = real_path(out);
        let is_hit = |input: &&PathBuf| {
            input.starts_with(&real_out) && real_files.iter().any(|file| file.starts_with(input))
        };
        self.0.iter().find(is_hit).map_or(Ok(()), |input| Err(Self::refusal(out, input)))
    }

    /// Refuses an output that cannot be written. Use it before long work whose result goes there.
    pub fn check_output(&self, path: &Path, force: bool) -> Result<()> {
        let is_same = |input: &&PathBuf| {
            // Opening a pipe would wait for its other end.
            path.is_file()
                && input.is_file()
                && same_file::is_same_file(input, path).unwrap_or(false)
        };
        if let Some(input) = self.0.iter().find(is_same) {
            return Err(Self::refusal(path, input));
        }
        refuse_inside(path, &real_path(path))?;
        if path.is_dir() {
            Err(io::Error::from(io::ErrorKind::IsADirectory)).on_file("write", path)
        } else if force || !path.exists() || is_stream(path) {
            Ok(())
        } else {
            Err(Error::exists(path))
        }
    }

    /// Writes one of the command's outputs.
    pub fn write_output(&self, path: &Path, bytes: &[u8], force: bool) -> Result<()> {
        self.write_output_with(path, force, |file| {
            disk::append(file, path, bytes).on_file("write", path)
        })
    }

    /// As [`write_output`](Self::write_output), for one that is too large to hold in memory.
    pub fn write_output_with(
        &self,
        path: &Path,
        force: bool,
        fill: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<()> {
        self.check_output(path, force)?;
        let old = path.metadata().ok();
        if is_stream(path) || old.as_ref().is_some_and(|about| !about.is_file()) {
            return fill(&mut File::options().append(true).open(path).on_file("write", path)?);
        } else if old.as_ref().is_some_and(has_other_names) {
            // A rename would part the file from its hard links.
            let mut whole = scratch::file_in(folder_of(path)).on_file("write", path)?;
            fill(whole.as_file_mut())?;
            let copy = |()| io::copy(&mut whole.as_file(), &mut File::create(path)?).map(drop);
            return whole.as_file().rewind().and_then(copy).on_file("write", path);
        }
        put_with(&followed(path), force, fill)
    }
}

/// Refuses a file that exists, unless `force` is set, and any among a capture's own files. Use it
/// before long work whose result goes there.
pub fn check_output(path: impl AsRef<Path>, force: bool) -> Result<()> {
    Inputs::default().check_output(path.as_ref(), force)
}

/// Writes a file that the user named, and that was made from no other file.
pub fn write_file(path: &Path, bytes: &[u8], force: bool) -> Result<()> {
    Inputs::default().write_output(path, bytes, force)
}

/// Writes one of a capture's or a dataset's own files.
pub fn put(path: &Path, bytes: &[u8], replace: bool) -> Result<()> {
    put_with(path, replace, |file| disk::append(file, path, bytes).on_file("write", path))
}

/// Renames a scratch file, so that a reader sees the old or the new.
fn put_with(path: &Path, replace: bool, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let folder = folder_of(path);
    fs::create_dir_all(folder).on_file("create", folder)?;
    let mut file = scratch::file_in(folder).on_file("write", path)?;
    if let Ok(old) = path.metadata() {
        // A private file stays private, where the file system has modes.
        let _ = file.as_file().set_permissions(old.permissions());
    }
    fill(file.as_file_mut())?;
    file.as_file().sync_data().on_file("write", path)?;
    let kept = match replace {
        true => file.persist(path),
        // Some file systems cannot rename without replacing.
        false => file.persist_noclobber(path).or_else(|refused| match path.exists() {
            true => Err(refused),
            false => refused.file.persist(path),
        }),
    };
    match kept {
        Ok(_) => Ok(()),
        Err(_) if !replace && path.exists() => Err(Error::exists(path)),
        Err(refused) => Err(refused.error).on_file("write", path),
    }
}
