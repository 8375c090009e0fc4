//! The hashes of the code that a plan runs, for its capture to keep.

use super::Result;
use crate::bench::{Bench, Plan};
use crate::formats::file_name;
use crate::store::{SourceFile, sha256, sha256_of_file};
use crate::target::cuda::catalogue::SUITE_PTX;

pub(super) fn of_plan(plan: &Plan, bench: &Bench) -> Result<Vec<SourceFile>> {
    let runs_suite =
        bench.simulation.is_none() && plan.configurations.iter().any(|it| it.workload.is_none());
    let built_in = SUITE_PTX.iter().filter(|_| runs_suite).map(|(name, text)| {
        Ok(SourceFile { file: format!("{name} (built in)"), sha256: sha256(text.as_bytes()) })
    });
    let own = plan
        .files
        .paths
        .iter()
        .map(|path| Ok(SourceFile { file: file_name(path), sha256: sha256_of_file(path)? }));
    built_in.chain(own).collect()
}
