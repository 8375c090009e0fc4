//! Hidden files and folders in which a result is built. One whose program was killed is removed by
//! the next program that writes beside it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use tempfile::{Builder, NamedTempFile, TempDir};

use super::LOCK;

const PREFIX: &str = ".wattbench-";
const RANDOM_CHARS: usize = 6;
const RESULT: &str = "capture";

/// Another host's lock may not show on a cluster's file system, so there only age tells.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

static OWN_PREFIX: LazyLock<String> = LazyLock::new(|| {
    let host = sysinfo::System::host_name().unwrap_or_default();
    format!("{PREFIX}{:08x}-", crc32fast::hash(host.as_bytes()))
});

fn builder() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(&*OWN_PREFIX).rand_bytes(RANDOM_CHARS);
    builder
}

/// A file that is locked for as long as it is open.
pub(super) fn file_in(folder: &Path) -> io::Result<NamedTempFile> {
    sweep(folder);
    let create = |path: &Path| File::options().read(true).write(true).create_new(true).open(path);
    let file = builder().make_in(folder, create)?;
    // Some network file systems have no locks, and there nothing is taken for abandoned early.
    let _ = file.as_file().lock();
    Ok(file)
}

/// It is removed when it is dropped.
pub(super) struct ScratchFolder {
    _lock: File,
    folder: TempDir,
}

impl ScratchFolder {
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        let folder = builder().tempdir_in(parent)?;
        let mut lock = File::create_new(folder.path().join(LOCK))?;
        let _ = lock.lock();
        lock.write_all(b"\n")?;
        Ok(Self { _lock: lock, folder })
    }

    /// Where the result is built.
    pub fn result(&self) -> PathBuf {
        self.folder.path().join(RESULT)
    }
}

/// Whether a name is one that this module could have made, on any host.
pub(super) fn is_scratch(name: &str) -> bool {
    let Some(rest) = name.strip_prefix(PREFIX) else { return false };
    let (host, random) = rest.split_once('-').unwrap_or(("0", rest));
    u32::from_str_radix(host, 16).is_ok()
        && random.len() == RANDOM_CHARS
        && random.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

fn is_abandoned(entry: &fs::DirEntry, name: &str) -> io::Result<bool> {
    let about = entry.metadata()?;
    let is_old = about.modified()?.elapsed().is_ok_and(|age| age > ABANDONED_AFTER);
    let mut lock_path = entry.path();
    if about.is_dir() {
        let is_ours =
            |part: fs::DirEntry| [LOCK, RESULT].iter().any(|name| part.file_name() == *name);
        if !fs::read_dir(&lock_path)?.all(|part| part.is_ok_and(is_ours)) {
            return Ok(false);
        }
        lock_path.push(LOCK);
    }
    if !lock_path.is_file() {
        return Ok(is_old);
    }
    let lock = File::open(lock_path)?;
    // Its owner locks it before the first byte, so an empty one may be about to be locked.
    let was_locked_here = name.starts_with(&*OWN_PREFIX) && lock.metadata()?.len() > 0;
    Ok(match lock.try_lock_shared() {
        Ok(()) => was_locked_here || is_old,
        Err(fs::TryLockError::WouldBlock) => false,
        Err(fs::TryLockError::Error(_)) => is_old,
    })
}

/// Removes what killed programs left in a folder. What cannot be removed is no reason to fail.
pub(super) fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().display().to_string();
        if is_scratch(&name) && is_abandoned(&entry, &name).unwrap_or(false) {
            let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_dead_program_left_is_swept() {
        let folder = tempfile::tempdir().unwrap();
        let (living, mut open_file) =
            (ScratchFolder::new_in(folder.path()).unwrap(), file_in(folder.path()).unwrap());
        open_file.write_all(b"half").unwrap();
        let make = |name: &str, part: &str| {
            let path = folder.path().join(name);
            fs::create_dir_all(path.join(part)).unwrap();
            fs::write(path.join(LOCK), "\n").unwrap();
            path
        };
        let dead = make(&format!("{}dead00", *OWN_PREFIX), RESULT);
        let dead_file = folder.path().join(format!("{}dead01", *OWN_PREFIX));
        fs::write(&dead_file, "half").unwrap();
        let of_another_host = make(".wattbench-00000001-abcdef", RESULT);
        let of_the_user = make(".wattbench-config", "settings");
        sweep(folder.path());
        assert!(!dead.exists() && !dead_file.exists());
        assert!(living.folder.path().exists() && open_file.path().exists());
        assert!(of_another_host.exists() && of_the_user.exists());
    }
}
