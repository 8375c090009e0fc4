//! Holds a dataset against its sums, and its figures against its samples.

use std::path::Path;

use arrow_array::{Array, RecordBatch};

use super::Study;
use super::dataset::{Package, differences};
use super::tables::Tables;
use crate::analysis::pipeline::analyze::{Analyze, Choices};
use crate::analysis::pipeline::info::Verified;
use crate::formats::file_name;
use crate::signal::{Code, Control, Diagnostics, ErrorKind, Result};
use crate::store::{
    CAPTURES, Capture, EVENTS_TABLE, ParquetFile, captures_in, refuse_changed_line_endings,
};

const MAX_NAMED: usize = 8;

fn compare(root: &Path, table: &str, fresh: &RecordBatch, found: &mut Vec<String>) -> Result<()> {
    let file = format!("{table}.parquet");
    if !root.join(&file).exists() {
        found.push(format!("{file}: it is missing, and the samples give rows for it"));
        return Ok(());
    }
    let differing = differences(&ParquetFile::open(&root.join(&file))?, fresh)?;
    found.extend(differing.into_iter().map(|it| format!("{file}: {it}")));
    Ok(())
}

/// It returns the number of energies, and adds a sentence for each difference.
fn recompute(root: &Path, found: &mut Vec<String>, control: &Control) -> Result<usize> {
    let (mut tables, mut energies) = (Tables::default(), 0);
    for path in captures_in(root)? {
        // Unchecked, so that a changed sample shows in the energies that it moves.
        let capture = Capture::open_unchecked(&path)?;
        let choices = Choices::of(&Analyze::default(), &capture);
        let study = Study::new(file_name(&path), capture, choices, control)?;
        tables.add(&study, control)?;
        compare(
            root,
            &format!("{CAPTURES}/{}/{EVENTS_TABLE}", study.name),
            &study.events_table()?,
            found,
        )?;
    }
    let of_events = std::mem::take(found);
    let tables = tables.finish(&mut Diagnostics::default(), control).0;
    for (table, _, rows) in &tables {
        energies += rows.column_by_name("energy_j").map_or(0, |it| it.len() - it.null_count());
        compare(root, table, rows, found)?;
    }
    for table in ["tables/kernels", "tables/calls", "tables/sensors"]
        .iter()
        .filter(|it| tables.iter().all(|other| other.0 != **it))
    {
        if root.join(format!("{table}.parquet")).exists() {
            found.push(format!("{table}.parquet: the samples give none of its rows"));
        }
    }
    found.extend(of_events);
    Ok(energies)
}

pub fn check_dataset(root: &Path, control: &Control) -> Result<Verified> {
    let (package, mut diagnostics, mut differing) =
        (Package::read(root)?, Diagnostics::default(), Vec::new());
    refuse_changed_line_endings(root)?;
    let mut faults = package.check_sums(root, control)?;
    let mut verified = Verified {
        complete: true,
        simulated: false,
        batches: 0,
        files: Some(package.files()),
        energies: None,
        warnings: Vec::new(),
        diagnostics: Diagnostics::default(),
    };
    let mut check = || -> Result<()> {
        verified.energies = Some(recompute(root, &mut differing, control)?);
        for path in captures_in(root)? {
            let capture = Capture::open(&path)?;
            verified.batches += capture.verify(control)?;
            verified.complete &= capture.is_complete();
            verified.simulated |= capture.manifest().simulated;
            diagnostics.extend(capture.diagnostics());
        }
        Ok(())
    };
    let unreadable = match check() {
        Err(error) if error.kind == ErrorKind::Cancelled => return Err(error),
        other => other.err().map(|it| it.cause),
    };
    if let Some(version) =
        package.other_method().filter(|_| faults.is_empty() && !differing.is_empty())
    {
        diagnostics.add(
            Code::OtherVersion,
            format!("version {version} made it, and this one's analysis differs: {}", differing[0]),
        );
        differing.clear();
    }
    faults.extend(differing);
    faults.extend(unreadable.filter(|_| faults.len() < MAX_NAMED));
    if !faults.is_empty() {
        let more = faults.len().saturating_sub(MAX_NAMED);
        faults.truncate(MAX_NAMED);
        faults.extend((more > 0).then(|| format!("and {more} more")));
        let cause = format!("{} is not as it was exported:\n{}", root.display(), faults.join("\n"));
        return Err(ErrorKind::Damaged
            .error(cause, "get the dataset again, or export it again from its captures"));
    }
    if let Some(file) = package.unlisted(root)?.first() {
        diagnostics.add(
            Code::Unvouched,
            format!("{file} is not part of the dataset, and nothing vouches for it"),
        );
    }
    Ok(Verified { warnings: diagnostics.warnings(), diagnostics, ..verified })
}
