//! Keeps two programs from writing one capture or file at once. The system releases these locks
//! however a program ends.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use same_file::Handle;

use super::output::followed;
use super::{Capture, LOCK, MANIFEST, refuse_link};
use crate::signal::{Code, Error, ErrorKind, OnFile, Result};

const RETRY: Duration = Duration::from_millis(10);

/// A reader takes the writer's lock for an instant, to see whether it is free.
const WRITER_TIMEOUT: Duration = Duration::from_millis(200);

/// A change takes moments, and several may be waiting.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn busy(path: &Path) -> Error {
    ErrorKind::Exists
        .error(
            format!("{} is being written by another program", path.display()),
            "wait for it to end, or choose another name",
        )
        .coded(Code::Busy)
}

/// False if another program still holds the lock at the deadline.
fn acquire(file: &File, deadline: Instant) -> bool {
    // Some network file systems have no locks; only a lock that is held is a refusal.
    while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(RETRY);
    }
    true
}

/// Is held for as long as a capture is recorded, extended or replaced.
pub(super) fn writer_lock(root: &Path) -> Result<File> {
    refuse_link(&root.join(LOCK))?;
    let lock = File::create(root.join(LOCK)).on_file("write in", root)?;
    if acquire(&lock, Instant::now() + WRITER_TIMEOUT) { Ok(lock) } else { Err(busy(root)) }
}

/// Whether a program is writing the capture now.
pub fn is_locked(root: &Path) -> bool {
    let path = root.join(LOCK);
    path.is_file()
        && File::open(path)
            .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Is held from the reading of a file to the writing of its changed text, so that no change made
/// meanwhile is lost. The file itself is replaced, so the lock is on one beside it.
#[derive(Debug)]
pub struct ChangeLock {
    path: PathBuf,
    _locked: Handle,
}

impl ChangeLock {
    pub fn on(file: &Path) -> Result<Self> {
        let target = followed(file);
        let name = target.file_name().unwrap_or_default().display();
        let path = target.with_file_name(format!(".{name}.wattbench-lock"));
        path.parent().map_or(Ok(()), fs::create_dir_all).on_file("write", file)?;
        refuse_link(&path)?;
        let deadline = Instant::now() + CHANGE_TIMEOUT;
        loop {
            let lock = File::options().append(true).create(true).open(&path);
            let lock = lock.on_file("write", file)?;
            if !acquire(&lock, deadline) {
                return Err(busy(file));
            }
            // The holder before has removed the file that was waited for.
            let locked = Handle::from_file(lock).on_file("write", file)?;
            if Handle::from_path(&path).is_ok_and(|current| current == locked) {
                return Ok(Self { path, _locked: locked });
            } else if Instant::now() > deadline {
                return Err(busy(file));
            }
        }
    }

    pub(super) fn on_capture(root: &Path) -> Result<Self> {
        Self::on(&root.join(MANIFEST))
    }
}

impl Drop for ChangeLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Capture {
    /// The capture as it stands once no other program is changing it. None does until the lock is
    /// dropped. A recording may go on meanwhile, since it writes other files.
    pub fn open_to_change(path: &Path) -> Result<(Self, ChangeLock)> {
        let lock = ChangeLock::on_capture(Self::open(path)?.root_to_change()?)?;
        Ok((Self::open(path)?, lock))
    }
}
