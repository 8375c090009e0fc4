//! A capture with all that was found in it, as datasets, reports and comparisons share it.

use std::path::Path;

use super::EnergySource;
use super::axes::Axes;
use super::dataset::{Disclosure, Privacy};
use crate::analysis::align::evidence::Evidence;
use crate::analysis::certify::certified::{self, Certified};
use crate::analysis::pipeline::analyze::{Analysis, Analyze, Choices, Job, inspect_open};
use crate::analysis::pipeline::circuit::applied_circuit;
use crate::analysis::pipeline::info::{Info, info_of};
use crate::analysis::pipeline::summarize::Summary;
use crate::calibration::Circuit;
use crate::signal::strict_toml::Document;
use crate::signal::{
    Code, Control, Diagnostic, Diagnostics, Error, ErrorKind, Result, Source, Storage,
};
use crate::store::{Attachment, Capture, notes};

pub enum Results {
    Kernels(Box<Analysis>),
    /// Of a capture that `monitor` made: its totals and, if it has a power, each occurrence.
    Command(Box<Summary>, Option<Box<Analysis>>),
    /// Why there are none.
    None(Error),
}

pub struct Study {
    pub name: String,
    pub capture: Capture,
    pub choices: Choices,
    pub circuit: Option<Circuit>,
    pub results: Results,
    pub evidence: Evidence,
    pub info: Info,
    pub axes: Axes,
    pub diagnostics: Diagnostics,
    /// What it has of the capture's free text, if it is to be published.
    pub disclosure: Disclosure,
}

/// What a capture is called.
pub fn name_of(path: &Path) -> String {
    let whole = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let name = crate::formats::file_name(if path.file_name().is_some() { path } else { &whole });
    name.strip_suffix(".wattbench").unwrap_or(&name).to_owned()
}

/// A monitored command's totals and, if it has a power, each occurrence.
pub type Monitored = (Box<Summary>, Option<Box<Analysis>>);

/// The capture gains a stream for each certified sensor.
fn of_command(capture: &mut Capture, request: &Analyze, control: &Control) -> Result<Monitored> {
    let mut diagnostics = capture.diagnostics();
    let certified = Certified::all(capture, &request.certificates, &mut diagnostics)?;
    let job = Job::new(capture, request, &certified, &mut diagnostics, control)?;
    let analysis = match job.analyze(capture.compact_events()?, None, diagnostics.clone()) {
        Err(error) if error.kind == ErrorKind::Input => None,
        other => Some(Box::new(Analysis { inputs: request.inputs(), ..other? })),
    };
    Ok((Box::new(job.summarize(diagnostics)?), analysis))
}

/// What `summarize` and `analyze` give for a monitored command, as a dataset has it.
pub fn monitored(request: &Analyze, control: &Control) -> Result<Monitored> {
    of_command(&mut Capture::open(&request.capture)?, request, control)
}

impl Results {
    /// The capture gains a stream for each certified sensor.
    pub fn of(
        capture: &mut Capture,
        request: &Analyze,
        evidence: Option<&mut Evidence>,
        control: &Control,
    ) -> Result<Self> {
        let choices = Choices::of(request, capture);
        let is_command = capture.manifest().monitored.is_some()
            && choices.power.is_none()
            && choices.device.is_none();
        if !is_command {
            return Ok(Self::Kernels(Box::new(inspect_open(capture, request, evidence, control)?)));
        }
        of_command(capture, request, control).map(|(summary, all)| Self::Command(summary, all))
    }

    pub fn diagnostics(&self) -> &[Diagnostic] {
        match self {
            Self::Kernels(analysis) => &analysis.diagnostics,
            Self::Command(summary, _) => &summary.diagnostics,
            Self::None(_) => &[],
        }
    }
}

impl Study {
    /// The capture as it may be published. The options become part of it in memory, so that a copy
    /// of it needs none.
    pub fn screened(
        path: &Path,
        request: &Analyze,
        privacy: &Privacy,
    ) -> Result<(Capture, Choices, Disclosure)> {
        let mut capture = Capture::open(path)?;
        if let Some(path) = &request.circuit {
            let document = Document::read(path)?;
            Circuit::parse(&document)?;
            capture.amendments.attachments.insert(Attachment::Circuit, document.text);
        }
        if !request.certificates.is_empty() {
            // Here one that does not fit is an error. One that a capture keeps only gives a
            // warning.
            Certified::all(
                &mut Capture::open(path)?,
                &request.certificates,
                &mut Diagnostics::default(),
            )?;
            let text = certified::to_text(&certified::read(&request.certificates)?)?;
            capture.amendments.attachments.insert(Attachment::SensorCertificates, text);
        }
        let (document, notes) = notes::read(&capture)?;
        capture.amendments.notes = (!notes.notes.is_empty()).then_some(document.text);
        let mut choices = Choices::of(request, &capture);
        let disclosure = privacy.apply(&mut capture, choices.power.as_mut())?;
        Ok((capture, choices, disclosure))
    }

    /// Of the capture as it may be published.
    pub fn prepare(
        path: &Path,
        request: &Analyze,
        measured_by: Option<EnergySource>,
        privacy: &Privacy,
        control: &Control,
    ) -> Result<Self> {
        let (capture, mut choices, disclosure) = Self::screened(path, request, privacy)?;
        choices.measured_by = measured_by.or(choices.measured_by);
        choices.anonymous |= privacy.is_anonymous();
        let is_asked =
            request.power.is_some() || request.align.is_some() || request.device.is_some();
        let study = Self::new(privacy.name(&name_of(capture.root())), capture, choices, control)?;
        match study.results {
            Results::None(error) if is_asked && !study.info.events.is_empty() => Err(error),
            _ => Ok(Self { disclosure, ..study }),
        }
    }

    /// Samples are worth having even where their analysis is refused, so that is a warning.
    pub fn new(
        name: String,
        mut capture: Capture,
        choices: Choices,
        control: &Control,
    ) -> Result<Self> {
        let (mut info, mut evidence) = (info_of(&capture, control)?, Evidence::default());
        // The index still counts the numbers that are left out.
        for &(stream, channel) in &capture.amendments.blanked {
            if capture.contents().streams[stream].channels[channel].storage == Storage::Number {
                info.streams[stream].channels[channel].missing = info.streams[stream].samples;
            }
        }
        let request = Analyze {
            power: choices.power.clone(),
            align: choices.align,
            settled_only: !choices.all_calls,
            device: choices.device,
            ..Analyze::default()
        };
        // The whole recording has its own table, and is no kernel.
        let results = match info.events.is_empty() && capture.manifest().monitored.is_none() {
            true => Certified::all(&mut capture, &[], &mut Diagnostics::default())
                .and(Err(Error::input("the capture has no events", "add them with `add-events`"))),
            false => Results::of(&mut capture, &request, Some(&mut evidence), control),
        };
        let results = match results {
            Err(error) if [ErrorKind::Alignment, ErrorKind::Input].contains(&error.kind) => {
                Results::None(error)
            }
            other => other?,
        };
        let mut diagnostics = Diagnostics::default();
        diagnostics.extend(results.diagnostics().iter().chain(&info.diagnostics));
        if let Results::None(error) = &results
            && !info.events.is_empty()
        {
            diagnostics
                .add(Code::NoEnergy, format!("no kernel has an energy: {}", error.in_one_line()));
        }
        let circuit = applied_circuit(&capture)?;
        let mut study = Self {
            name,
            capture,
            choices,
            circuit,
            results,
            evidence,
            info,
            axes: Axes::default(),
            diagnostics: Diagnostics::default(),
            disclosure: Disclosure::default(),
        };
        study.axes = Axes::of(&study, &mut diagnostics, control)?;
        study.warn_of_labels(&mut diagnostics)?;
        Ok(Self { diagnostics, ..study })
    }

    pub fn analysis(&self) -> Option<&Analysis> {
        match &self.results {
            Results::Kernels(analysis) => Some(analysis),
            Results::Command(..) | Results::None(_) => None,
        }
    }

    pub fn is_simulated(&self) -> bool {
        self.info.simulated || self.capture.contents().simulated
    }
}
