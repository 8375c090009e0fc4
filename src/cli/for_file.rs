//! An option of `import` that is for all its files or, as `FILE:VALUE`, for one.

use std::path::PathBuf;

/// Both readings of an argument, since a value may have a colon of its own.
#[derive(Debug, Clone)]
pub struct ForFile<T> {
    for_all: Option<T>,
    for_one: Option<(String, T)>,
}

/// A value parser that also takes a file's name and a colon before what `parse` takes.
pub fn or_for_file<T, E: ToString>(
    parse: impl Fn(&str) -> Result<T, E> + Clone,
) -> impl Fn(&str) -> Result<ForFile<T>, String> + Clone {
    move |text| {
        let for_one = text
            .split_once(':')
            .and_then(|(file, value)| Some((file.to_owned(), parse(value).ok()?)));
        match parse(text) {
            Err(error) if for_one.is_none() => Err(error.to_string()),
            for_all => Ok(ForFile { for_all: for_all.ok(), for_one }),
        }
    }
}

impl<T> ForFile<T> {
    /// The file that it is for, if any, and its value.
    pub fn resolve(self, files: &[PathBuf]) -> Option<(Option<String>, T)> {
        let is_known = |name: &str| {
            files.iter().any(|file| wattbench::jobs::FileOptions::new(name).is_for(file))
        };
        match (self.for_one, self.for_all) {
            (Some((name, _)), Some(value)) if !is_known(&name) => Some((None, value)),
            (Some((name, value)), _) => Some((Some(name), value)),
            (None, value) => Some((None, value?)),
        }
    }
}
