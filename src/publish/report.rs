use std::path::PathBuf;

use serde::Serialize;

use super::dataset::{Credits, Privacy};
use super::page::Page;
use super::{EnergySource, Study, card};
use crate::analysis::pipeline::analyze::Analyze;
use crate::signal::{Control, Diagnostics, Result};
use crate::store::Capture;

/// What [`report`] reports on.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Report {
    /// The capture, and how it is analysed.
    pub analyze: Analyze,
    /// The HTML file.
    pub out: PathBuf,
    /// Whether to replace it.
    pub force: bool,
    /// A model to hold against the capture.
    pub model: Option<PathBuf>,
    /// As in [`Export`](super::Export).
    pub anonymize: bool,
    /// Likewise.
    pub include_free_text: bool,
    /// Likewise.
    pub credits: Credits,
    /// Likewise.
    pub measured_by: Option<EnergySource>,
}

impl Report {
    /// On this capture, with the defaults.
    pub fn new(capture: impl Into<PathBuf>, out: impl Into<PathBuf>) -> Self {
        Self { analyze: Analyze::new(capture), out: out.into(), ..Self::default() }
    }
}

/// What [`report`] wrote.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Reported {
    /// Whether the capture is simulated.
    pub simulated: bool,
    /// The file.
    pub out: PathBuf,
    /// Its size.
    pub bytes: u64,
    /// Its methods paragraph.
    pub methods: String,
    /// Reasons for caution, which the report lists too.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
}

/// Writes one HTML file that needs nothing else: results, traces, the evidence for them, and a
/// methods paragraph.
pub fn report(request: &Report, control: &Control) -> Result<Reported> {
    let inputs = request.analyze.inputs().and(&request.model);
    inputs.check_output(&request.out, request.force)?;
    let (path, credits) = (&request.analyze.capture, &request.credits);
    let privacy = Privacy::new(
        request.anonymize,
        request.include_free_text,
        [Capture::open(path)].into_iter(),
    )?;
    let study = Study::prepare(path, &request.analyze, request.measured_by, &privacy, control)?;
    let (mut page, mut diagnostics) = (Page::default(), study.diagnostics.clone());
    let made = format!("Captured {}", study.capture.manifest().created_utc);
    let byline = [
        Some(credits.authors.join(", ")),
        Some(made),
        credits.license.clone(),
        credits.citation.clone(),
    ];
    page.paragraph(
        Vec::from_iter(byline.into_iter().flatten().filter(|it| !it.is_empty())).join(" · "),
    );
    study.is_simulated().then(|| page.notice(card::SIMULATED));
    study.add_methods(&mut page)?;
    study.add_cautions(&mut page);
    page.heading("Results");
    study.add_kernel_chart(&mut page);
    study.add_results(&mut page);
    study.add_traces(&mut page, control)?;
    study.add_recording(&mut page, control)?;
    study.add_exclusions(&mut page)?;
    study.add_alignment(&mut page);
    study.add_evidence(&mut page);
    study.add_circuit(&mut page);
    study.add_fitted_circuit(&mut page, control)?;
    study.add_budget(&mut page);
    study.add_certificates(&mut page)?;
    study.add_sensor_findings(&mut page, control)?;
    if let Some(model) = &request.model {
        diagnostics.extend(study.add_model_findings(&mut page, model, &privacy, control)?);
    }
    page.heading("How it was made");
    page.depth = 1;
    study.add_provenance(&mut page)?;
    let html = page.to_html(&card::title(credits, std::slice::from_ref(&study.name)));
    inputs.write_output(&request.out, html.as_bytes(), request.force)?;
    Ok(Reported {
        simulated: study.is_simulated(),
        out: request.out.clone(),
        bytes: html.len() as u64,
        methods: study.methods()?,
        warnings: diagnostics.warnings(),
        diagnostics,
    })
}
