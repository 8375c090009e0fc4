//! Which files of a folder Wattbench wrote. Nothing else in it is ever replaced or removed.

use std::fs;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{
    Attachment, CAPTURES, GIT_ATTRIBUTES_FILE, LOCK, MANIFEST, NOTES_FILE, PACKAGE, sha256_of_file,
};
use crate::signal::{ErrorKind, Result};

/// The folders in which a capture or a dataset keeps its own files.
const CAPTURE_FOLDERS: [&str; 4] = ["streams", "applied", "provenance", "notes"];
const DATASET_FOLDERS: [&str; 2] = [CAPTURES, "tables"];

#[derive(Deserialize)]
struct ManifestMark {
    #[serde(rename = "wattbench_capture")]
    _format: u32,
}

#[derive(Deserialize)]
struct Listing {
    #[serde(rename = "wattbench")]
    _versions: IgnoredAny,
    resources: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    path: PathBuf,
    hash: String,
}

fn parsed<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&path.is_file().then(|| fs::read(path).ok())??).ok()
}

/// A folder that Wattbench writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Capture,
    Dataset,
}

fn numbered_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_numbered = |path: &PathBuf| {
        let stem = path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
        stem.len() >= 3 && stem.bytes().all(|byte| byte.is_ascii_digit())
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).filter(is_numbered)
}

/// A segment's files are made before the manifest lists it, so they are known by their names.
fn capture_files(root: &Path) -> Vec<PathBuf> {
    let is_segment =
        |path: &PathBuf| path.extension().is_some_and(|it| it == "arrows" || it == "index");
    let streams = numbered_in(&root.join("streams"));
    let segments = streams.flat_map(|stream| numbered_in(&stream)).filter(is_segment);
    let named = Attachment::ALL.map(Attachment::file).into_iter().chain([NOTES_FILE]);
    named.map(|name| root.join(name)).chain(segments).collect()
}

/// Whether a path is a plain file below `root`, with no link on the way that could lead elsewhere.
fn is_plain_file_in(root: &Path, path: &Path) -> bool {
    let Ok(relative) = path.strip_prefix(root) else { return false };
    relative.components().all(|part| matches!(part, Component::Normal(_)))
        && path.ancestors().take_while(|it| *it != root).all(|it| !it.is_symlink())
        && path.is_file()
}

impl Kind {
    /// By its manifest's content, since other programs use the same file names.
    pub fn of(root: &Path) -> Option<Self> {
        if parsed::<ManifestMark>(&root.join(MANIFEST)).is_some() {
            Some(Self::Capture)
        } else {
            parsed::<Listing>(&root.join(PACKAGE)).map(|_| Self::Dataset)
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Capture => "capture",
            Self::Dataset => "dataset",
        }
    }

    pub fn manifest(self) -> &'static str {
        match self {
            Self::Capture => MANIFEST,
            Self::Dataset => PACKAGE,
        }
    }

    /// The files that are there, with the manifest first. A capture's lock is not among them.
    /// A file of a dataset that was edited holds someone's work, and is an error.
    pub fn files(self, root: &Path) -> Result<Vec<PathBuf>> {
        let mut files = vec![root.join(self.manifest())];
        if self == Self::Capture {
            files.extend(capture_files(root));
            files.retain(|path| is_plain_file_in(root, path));
            return Ok(files);
        }
        let listing = parsed::<Listing>(&root.join(PACKAGE));
        for Listed { path, hash } in listing.into_iter().flat_map(|it| it.resources) {
            let path = root.join(path);
            if !is_plain_file_in(root, &path) || path == root.join(GIT_ATTRIBUTES_FILE) {
                continue;
            } else if hash.strip_prefix("sha256:") != Some(&sha256_of_file(&path)?) {
                return Err(ErrorKind::Exists.error(
                    format!("{} has changed since it was exported", path.display()),
                    "move it elsewhere or delete it; --force replaces only what Wattbench wrote",
                ));
            }
            files.push(path);
        }
        Ok(files)
    }

    fn keeps(self, root: &Path, relative: &Path) -> bool {
        let is_under = |names: &[&str]| names.iter().any(|name| relative.starts_with(name));
        match self {
            Self::Capture => is_under(&CAPTURE_FOLDERS) || is_under(&[MANIFEST, LOCK]),
            Self::Dataset => {
                let is_listed = |it: Listing| it.resources.iter().any(|it| it.path == relative);
                is_under(&DATASET_FOLDERS)
                    || is_under(&[PACKAGE])
                    || parsed(&root.join(PACKAGE)).is_some_and(is_listed)
            }
        }
    }
}

/// Refuses an output that would lie among a capture's or a dataset's own files. `real` is its
/// absolute path, with every link followed.
pub(super) fn refuse_inside(path: &Path, real: &Path) -> Result<()> {
    for root in real.ancestors().skip(1) {
        let relative = real.strip_prefix(root).unwrap_or(real);
        if let Some(kind) = Kind::of(root).filter(|kind| kind.keeps(root, relative)) {
            return Err(ErrorKind::Input.error(
                format!(
                    "{} lies among the files of the {} {}",
                    path.display(),
                    kind.name(),
                    root.display()
                ),
                "write it somewhere else",
            ));
        }
    }
    Ok(())
}
