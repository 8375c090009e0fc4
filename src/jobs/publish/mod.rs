//! What leaves the bench for other people: datasets, traces and reports.

mod axes;
mod card;
mod charts;
mod check;
mod curves;
mod export;
mod findings;
mod methods;
mod perfetto;
mod provenance;
mod report;
mod results;
mod samples;
mod study;
mod tables;

pub(super) use check::check_dataset;
pub use curves::EnergySource;
pub use export::{Export, ExportFormat, ExportPreview, Exported, export, export_preview};
pub use report::{Report, Reported, report};
pub(super) use study::{Results, Study};

pub use crate::dataset::{Disclosure, FreeText};
