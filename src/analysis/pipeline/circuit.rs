use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::info::Info;
use crate::analysis::circuit::{self, RailResidual};
use crate::analysis::power::Power;
use crate::calibration::Circuit;
use crate::signal::numbers::quantity;
use crate::signal::strict_toml::Document;
use crate::signal::{Code, Control, Diagnostics, Error, Result, Source};
use crate::store::{Attachment, Capture, Inputs};

/// A bias above this share of the voltage means that a circuit no longer describes the supply.
const MAX_BIAS: f64 = 0.005;

/// The circuit that the capture carries, if any.
pub(crate) fn applied_circuit(capture: &Capture) -> Result<Option<Circuit>> {
    capture.attachment(Attachment::Circuit)?.as_ref().map(Circuit::parse).transpose()
}

pub(crate) fn read_circuit(
    path: &Path,
    capture: &Capture,
    diagnostics: &mut Diagnostics,
) -> Result<Circuit> {
    let circuit = Circuit::parse(&Document::read(path)?)?;
    if circuit.simulated && !capture.contents().simulated {
        diagnostics.add(
            Code::Simulated,
            "the circuit was fitted to simulated data, so these figures are not measurements",
        );
    }
    Ok(circuit)
}

/// What [`circuit_fit`] fits, and where the circuit goes.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CircuitFit {
    /// A capture with currents and voltages under a varying load.
    pub capture: PathBuf,
    /// The circuit file to write, if any.
    pub out: Option<PathBuf>,
    /// Whether to replace a file at `out`.
    pub force: bool,
    /// The one stream to fit; by default all.
    pub stream: Option<String>,
    /// Whether other rails' currents may enter a rail's voltage.
    pub cross_terms: bool,
}

impl CircuitFit {
    fn inputs(&self) -> Inputs {
        Inputs::of([&self.capture])
    }

    /// Fits every stream, with cross-terms, and writes no file.
    pub fn new(capture: impl Into<PathBuf>) -> Self {
        Self { capture: capture.into(), out: None, force: false, stream: None, cross_terms: true }
    }
}

/// One rail of a circuit, and how well it describes a capture.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CircuitRail {
    /// Its name, and its residual on the capture.
    #[serde(flatten)]
    pub residual: RailResidual,
    /// The source voltage or, for a rail with no resistance, its mean voltage.
    pub v0_v: f64,
    /// Its standard error.
    pub v0_stderr_v: Option<f64>,
    /// Keyed by the rail whose current each multiplies.
    pub resistances_ohm: BTreeMap<String, f64>,
    /// Their standard errors.
    pub resistance_stderrs_ohm: BTreeMap<String, f64>,
}

/// A circuit, held against a capture.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CircuitReport {
    /// Whether the capture or the circuit is simulated.
    pub simulated: bool,
    /// The rails that both have.
    pub rails: Vec<CircuitRail>,
    /// Rails that were left out of a fit, as nothing is connected to them.
    pub unused: Vec<String>,
    /// Reasons for caution.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
}

fn report(
    capture: &Capture,
    circuit: &Circuit,
    residuals: Vec<RailResidual>,
    unused: Vec<String>,
    mut diagnostics: Diagnostics,
) -> CircuitReport {
    for rail in
        capture.contents().card_rails.iter().flatten().filter(|rail| circuit.rail(rail).is_none())
    {
        diagnostics.add(
            Code::PartialCoverage,
            format!("the circuit covers only part of the card: it lacks `{rail}`"),
        );
    }
    let rail = |residual: RailResidual| {
        let rail = circuit.rail(&residual.name)?.clone();
        Some(CircuitRail {
            residual,
            v0_v: rail.v0_v,
            v0_stderr_v: rail.v0_stderr_v,
            resistances_ohm: rail.resistances_ohm,
            resistance_stderrs_ohm: rail.resistance_stderrs_ohm,
        })
    };
    let simulated = circuit.simulated || capture.contents().simulated;
    CircuitReport {
        simulated,
        rails: residuals.into_iter().filter_map(rail).collect(),
        unused,
        warnings: diagnostics.warnings(),
        diagnostics,
    }
}

/// Finds each rail's source voltage and resistances.
pub fn circuit_fit(request: &CircuitFit, control: &Control) -> Result<CircuitReport> {
    request.out.iter().try_for_each(|out| request.inputs().check_output(out, request.force))?;
    fit_open(&Capture::open(&request.capture)?, request, control)
}

pub(crate) fn fit_open(
    capture: &Capture,
    request: &CircuitFit,
    control: &Control,
) -> Result<CircuitReport> {
    let (contents, mut diagnostics) = (capture.contents(), capture.diagnostics());
    let streams = match &request.stream {
        Some(name) => vec![contents.find_stream(name)?],
        None => (0..contents.streams.len()).collect(),
    };
    let (mut rails, mut residuals, mut unused) = (BTreeMap::new(), Vec::new(), Vec::new());
    for stream in streams {
        let fitted = circuit::fit(capture, stream, request.cross_terms, &mut diagnostics, control)?;
        if let Some(name) = fitted.rails.keys().find(|name| rails.contains_key(*name)) {
            return Err(Error::input(
                format!("more than one stream measures `{name}`"),
                "choose one with --stream",
            ));
        }
        rails.extend(fitted.rails);
        residuals.extend(fitted.residuals);
        unused.extend(fitted.unused);
    }
    if rails.is_empty() {
        return Err(Error::input(
            "the capture has no rail in use with both a current and a voltage",
            "record or import `RAIL.current [A]` and `RAIL.voltage [V]` while the load varies",
        ));
    }
    let circuit = Circuit::new(rails, contents.simulated);
    if let Some(out) = &request.out {
        request.inputs().write_output(out, circuit.to_toml()?.as_bytes(), request.force)?;
    }
    Ok(report(capture, &circuit, residuals, unused, diagnostics))
}

/// Compares a saved circuit's voltages with those measured in another capture.
pub fn circuit_check(
    capture: impl AsRef<Path>,
    circuit: impl AsRef<Path>,
    control: &Control,
) -> Result<CircuitReport> {
    let capture = Capture::open(capture.as_ref())?;
    let mut diagnostics = capture.diagnostics();
    let circuit = read_circuit(circuit.as_ref(), &capture, &mut diagnostics)?;
    let mut residuals = Vec::new();
    for stream in 0..capture.contents().streams.len() {
        residuals.extend(circuit::check(&capture, stream, &circuit, control)?);
    }
    if residuals.is_empty() {
        let names = circuit.rails.keys().cloned().collect::<Vec<_>>().join(", ");
        return Err(Error::input(
            format!(
                "the capture measures both current and voltage on none of the circuit's rails \
                 ({names})"
            ),
            "check it on a capture that has voltages, with the same rail names",
        ));
    }
    for (name, rail) in &circuit.rails {
        match residuals.iter().find(|residual| residual.name.eq_ignore_ascii_case(name)) {
            None => diagnostics.add(
                Code::PartialCoverage,
                format!("`{name}` was not checked: the capture lacks its current or voltage"),
            ),
            Some(found)
                if found.bias_v.abs() > MAX_BIAS * rail.v0_v
                    || rail.rms_v.is_some_and(|fitted_v| found.rms_v > 5.0 * fitted_v) =>
            {
                let off = quantity(found.rms_v, "V");
                diagnostics.add(
                    Code::CircuitMismatch,
                    format!(
                        "the circuit is {off} rms off on `{name}`: fit it again for this supply"
                    ),
                );
            }
            Some(_) => {}
        }
    }
    Ok(report(&capture, &circuit, residuals, Vec::new(), diagnostics))
}

/// Stores a circuit in a capture, where every later command uses it. No sample is changed.
pub fn circuit_apply(
    capture: impl AsRef<Path>,
    circuit: impl AsRef<Path>,
    force: bool,
    control: &Control,
) -> Result<Info> {
    let (opened, _unchanging) = Capture::open_to_change(capture.as_ref())?;
    let document = Document::read(circuit.as_ref())?;
    let (circuit, contents) = (Circuit::parse(&document)?, opened.contents());
    Power::resolve(contents, "power", Some(&circuit))?;
    Attachment::Circuit.write(opened.root(), &document.text, force)?;
    super::info::info(capture, control)
}

/// That in this file or, with none, the capture's own.
pub(crate) fn chosen_circuit(
    path: Option<&Path>,
    capture: &Capture,
    diagnostics: &mut Diagnostics,
) -> Result<Option<Circuit>> {
    path.map_or_else(
        || applied_circuit(capture),
        |path| read_circuit(path, capture, diagnostics).map(Some),
    )
}
