//! Many captures at once.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use serde::Serialize;

use super::{Analysis, Analyze, Control, Error, Result};
use crate::analysis::pipeline::analyze::analyze;
use crate::signal::{Diagnostic, Diagnostics};

/// One capture's part of [`Analyses`]. It has an analysis or an error.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Analysed {
    /// As it was named.
    pub capture: PathBuf,
    /// What [`analyze`] gives.
    #[serde(flatten)]
    pub analysis: Option<Analysis>,
    /// Why there is none.
    pub error: Option<Error>,
}

/// The result of [`analyze_all`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Analyses {
    /// In the order of the requests.
    pub captures: Vec<Analysed>,
    /// How many have an error.
    pub failed: usize,
    /// Each capture's warnings and error, after its name.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
}

/// Analyses the captures on all cores. One that fails does not stop the rest.
pub fn analyze_all(requests: &[Analyze], control: &Control) -> Result<Analyses> {
    let (done, quiet) = (AtomicUsize::new(0), control.quiet());
    let one = |request: &Analyze| {
        let outcome =
            catch_unwind(AssertUnwindSafe(|| analyze(request, &quiet))).unwrap_or_else(|_| {
                Err(Error::input("its analysis ended on a fault in Wattbench", "please report it"))
            });
        control.step("analysing", done.fetch_add(1, Ordering::Relaxed) + 1, requests.len())?;
        let (error, capture) = (outcome.as_ref().err().cloned(), request.capture.clone());
        Ok(Analysed { capture, analysis: outcome.ok(), error })
    };
    let captures: Vec<Analysed> =
        requests.par_iter().with_max_len(1).map(one).collect::<Result<_>>()?;
    let diagnostics = Diagnostics::from_iter(captures.iter().flat_map(|it| {
        let own = it.analysis.iter().flat_map(|analysis| analysis.diagnostics.clone());
        let failure =
            it.error.as_ref().map(|error| Diagnostic::of_error(error.code, error).at("no result"));
        own.chain(failure).map(|diagnostic| diagnostic.at(it.capture.display()))
    }));
    let failed = captures.iter().filter(|it| it.error.is_some()).count();
    Ok(Analyses { warnings: diagnostics.warnings(), diagnostics, failed, captures })
}
