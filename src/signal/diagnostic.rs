//! What a result says about itself: reasons for caution, each with a code and a remedy.

use std::fmt::Display;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use super::{Code, Error, Severity};

/// One reason for caution.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// What it is about.
    pub code: Code,
    /// Only a warning is also in the result's `warnings`.
    pub severity: Severity,
    /// What was seen.
    pub message: String,
    /// What the user can do.
    pub remedy: String,
}

impl Diagnostic {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        let (severity, remedy) = code.severity_and_remedy();
        Self { code, severity, message: message.into(), remedy: remedy.to_owned() }
    }

    /// Of a failure that the job outlives.
    pub(crate) fn of_error(code: Code, error: &Error) -> Self {
        Self { remedy: error.remedy.clone(), ..Self::new(code, error.in_one_line()) }
    }

    pub(crate) fn reworded(&self, reword: impl FnOnce(&str) -> String) -> Self {
        Self { message: reword(&self.message), ..self.clone() }
    }

    /// Puts what it is about in front of its message.
    pub(crate) fn at(&self, place: impl Display) -> Self {
        self.reworded(|message| format!("{place}: {message}"))
    }
}

/// Diagnostics in the order in which they arose, each once.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub(crate) fn add(&mut self, code: Code, message: impl Into<String>) {
        self.push(Diagnostic::new(code, message));
    }

    pub(crate) fn push(&mut self, diagnostic: Diagnostic) {
        if self.0.iter().all(|known| known.message != diagnostic.message) {
            self.0.push(diagnostic);
        }
    }

    /// The messages of those that are warnings.
    pub fn warnings(&self) -> Vec<String> {
        let warnings = self.iter().filter(|diagnostic| diagnostic.severity == Severity::Warning);
        warnings.map(|warning| warning.message.clone()).collect()
    }

    /// Whether one has this code.
    pub fn has(&self, code: Code) -> bool {
        self.iter().any(|diagnostic| diagnostic.code == code)
    }
}

impl Deref for Diagnostics {
    type Target = [Diagnostic];

    fn deref(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<T: IntoIterator<Item = Diagnostic>>(&mut self, more: T) {
        more.into_iter().for_each(|diagnostic| self.push(diagnostic));
    }
}

impl<'a> Extend<&'a Diagnostic> for Diagnostics {
    fn extend<T: IntoIterator<Item = &'a Diagnostic>>(&mut self, more: T) {
        self.extend(more.into_iter().cloned());
    }
}

impl FromIterator<Diagnostic> for Diagnostics {
    fn from_iter<T: IntoIterator<Item = Diagnostic>>(all: T) -> Self {
        let mut diagnostics = Self::default();
        diagnostics.extend(all);
        diagnostics
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Diagnostics {
    type Item = &'a Diagnostic;
    type IntoIter = std::slice::Iter<'a, Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_warnings_are_listed_as_such_and_each_once() {
        let mut diagnostics = Diagnostics::default();
        for (code, message) in [(Code::Gaps, "a"), (Code::Capped, "b"), (Code::Gaps, "a")] {
            diagnostics.add(code, message);
        }
        assert!(diagnostics.len() == 2 && diagnostics.warnings() == ["a"]);
    }

    #[test]
    fn the_manual_lists_every_code_and_a_later_versions_code_is_read() {
        let manual = include_str!("../../docs/diagnostics.md");
        for code in Code::ALL {
            let name = serde_json::json!(code).to_string().replace('"', "`");
            assert!(manual.contains(&name), "{name}");
        }
        assert_eq!(serde_json::from_str::<Code>("\"later\"").unwrap(), Code::Unknown);
    }
}
