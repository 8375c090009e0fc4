//! The one error type that reaches users: what was seen, and what to do about it.

use std::io;
use std::path::Path;

use serde::Serialize;

use super::Code;

/// The result of anything that can be refused or fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal or failure, with its cause and remedy.
#[derive(Debug, Clone, thiserror::Error, Serialize)]
#[error("{cause}\n  {remedy}")]
#[non_exhaustive]
pub struct Error {
    /// The class of the failure, for programs to branch on.
    pub kind: ErrorKind,
    /// What it is about. Where no finer code applies, it is that of its `kind`.
    pub code: Code,
    /// What was seen.
    pub cause: String,
    /// What the user can do.
    pub remedy: String,
}

/// The class of an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file's content or an option cannot be used.
    Input,
    /// A file could not be read or written.
    File,
    /// The output exists, and overwriting was not asked for.
    Exists,
    /// A capture fails its checksums.
    Damaged,
    /// An instrument is absent or misbehaves.
    Instrument,
    /// The target's agent is absent or misbehaves.
    Target,
    /// The events could not be placed on the trace beyond doubt.
    Alignment,
    /// The job was stopped on request.
    Cancelled,
}

impl ErrorKind {
    pub(crate) fn error(self, cause: impl Into<String>, remedy: impl Into<String>) -> Error {
        let code = match self {
            Self::Input => Code::Input,
            Self::File => Code::File,
            Self::Exists => Code::Exists,
            Self::Damaged => Code::Damaged,
            Self::Instrument => Code::Instrument,
            Self::Target => Code::Target,
            Self::Alignment => Code::Alignment,
            Self::Cancelled => Code::Cancelled,
        };
        Error { kind: self, code, cause: cause.into(), remedy: remedy.into() }
    }
}

impl Error {
    pub(crate) fn input(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        ErrorKind::Input.error(cause, remedy)
    }

    pub(crate) fn instrument(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        ErrorKind::Instrument.error(cause, remedy)
    }

    pub(crate) fn target(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        ErrorKind::Target.error(cause, remedy)
    }

    pub(crate) fn coded(self, code: Code) -> Self {
        Self { code, ..self }
    }

    /// Cause and remedy on one line, for a warning.
    pub(crate) fn in_one_line(&self) -> String {
        format!("{}; {}", self.cause, self.remedy)
    }

    pub(crate) fn exists(path: &Path) -> Self {
        ErrorKind::Exists.error(
            format!("{} exists already", path.display()),
            "choose another name, or add --force to replace it",
        )
    }

    /// Puts the place where the error arose in front of its cause.
    pub(crate) fn at(mut self, place: impl std::fmt::Display) -> Self {
        self.cause = format!("{place}: {}", self.cause);
        self
    }
}

/// Names the file and the action in an I/O error.
pub trait OnFile<T> {
    fn on_file(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> OnFile<T> for io::Result<T> {
    fn on_file(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|error| {
            let remedy = match error.kind() {
                io::ErrorKind::NotFound => "check the path, and that its folder exists",
                io::ErrorKind::PermissionDenied => "check the permissions, or use another folder",
                io::ErrorKind::StorageFull => "free some space, or use another disk",
                io::ErrorKind::QuotaExceeded => "free some of your quota, or use another disk",
                io::ErrorKind::FileTooLarge => "raise the limit on a file's size (`ulimit -f`)",
                io::ErrorKind::IsADirectory => "name a file, not a folder",
                io::ErrorKind::InvalidData => "save the file as UTF-8 text",
                _ => "check the path and the disk",
            };
            ErrorKind::File.error(format!("cannot {action} {}: {error}", path.display()), remedy)
        })
    }
}

/// The valid word that is most like a rejected one.
pub fn nearest<'a>(word: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let likeness = |other: &str| strsim::jaro_winkler(&word, &other.to_lowercase());
    valid.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
