//! An analysis together with its evidence, which a refusal has too.

use wattbench::jobs::{Analysis, Analyze, Control, ErrorKind, Region, Result, Summary};
use wattbench::view::{self, Evidence, Mark, MarkKind, Viewer};

use super::Track;

pub enum Findings {
    Kernels(Box<Analysis>),
    /// With each occurrence, if the command has a power.
    Monitored(Box<Summary>, Option<Box<Analysis>>),
}

pub struct Inspection {
    pub findings: Result<Findings>,
    pub evidence: Evidence,
    /// Empty after a refusal, since the events' places are then not known.
    pub tracks: Vec<Track>,
}

impl Inspection {
    pub fn of(options: &Analyze, is_monitored: bool, control: &Control) -> Result<Self> {
        let mut evidence = Evidence::default();
        let findings = if is_monitored {
            evidence.marks = Viewer::open(&options.capture)?.synced_marks()?;
            view::monitored(options, control)
                .map(|(summary, analysis)| Findings::Monitored(summary, analysis))
        } else {
            view::inspect(options, Some(&mut evidence), control)
                .map(|it| Findings::Kernels(it.into()))
        };
        match findings {
            Err(error) if error.kind == ErrorKind::Cancelled => Err(error),
            findings => {
                let marks = std::mem::take(&mut evidence.marks);
                let tracks = if evidence.is_refused { Vec::new() } else { Track::all(marks) };
                Ok(Self { findings, evidence, tracks })
            }
        }
    }

    pub fn analysis(&self) -> Option<&Analysis> {
        match &self.findings {
            Ok(Findings::Kernels(analysis) | Findings::Monitored(_, Some(analysis))) => {
                Some(analysis)
            }
            _ => None,
        }
    }

    pub fn summary(&self) -> Option<&Summary> {
        match &self.findings {
            Ok(Findings::Monitored(summary, _)) => Some(summary),
            _ => None,
        }
    }

    /// The figures of the call that a mark shows.
    pub fn region(&self, mark: &Mark) -> Option<&Region> {
        let analysis = self.analysis()?;
        let regions = match mark.kind {
            MarkKind::Call => &analysis.regions,
            MarkKind::Named => &analysis.named.regions,
            // A monitored command's marks are single launches, and its figures are of pools.
            MarkKind::Traced if self.summary().is_none() => &analysis.traced.regions,
            MarkKind::Traced | MarkKind::Marker | MarkKind::Setup => return None,
        };
        regions.get(mark.number).filter(|region| region.name == mark.name)
    }
}
