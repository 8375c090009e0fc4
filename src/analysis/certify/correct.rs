use std::path::PathBuf;

use serde::Serialize;

use super::certified::{self, Certified};
use super::channels;
use crate::analysis::energy::UncertaintyNotes;
use crate::formats::{Cell, to_csv};
use crate::signal::{
    Code, Column, Control, Diagnostics, Error, Result, Source, seconds_between, to_ns,
};
use crate::store::{Capture, Inputs};

/// Which sensor [`sensor_correct`] corrects, and over what time.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SensorCorrect {
    /// The capture.
    pub capture: PathBuf,
    /// The address of a power or an energy counter.
    pub sensor: String,
    /// Its certificate.
    pub certificate: PathBuf,
    /// On the sensor's time axis; by default its first reading.
    pub from_s: Option<f64>,
    /// By default its last.
    pub to_s: Option<f64>,
    /// Where to write the corrected power, a row per update.
    pub csv: Option<PathBuf>,
    /// Whether to replace that file.
    pub force: bool,
}

impl SensorCorrect {
    fn inputs(&self) -> Inputs {
        Inputs::of([&self.capture, &self.certificate])
    }

    /// Corrects the whole stream.
    pub fn new(
        capture: impl Into<PathBuf>,
        sensor: impl Into<String>,
        certificate: impl Into<PathBuf>,
    ) -> Self {
        Self {
            capture: capture.into(),
            sensor: sensor.into(),
            certificate: certificate.into(),
            from_s: None,
            to_s: None,
            csv: None,
            force: false,
        }
    }
}

/// A certified sensor over some time.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CorrectedSensor {
    /// Its address.
    pub name: String,
    /// What its reference measured, and so what the corrected figures are of.
    pub covers: Option<String>,
    /// On its own time axis.
    pub from_s: f64,
    /// From then on.
    pub duration_s: f64,
    /// As the sensor gives it.
    pub raw_energy_j: Option<f64>,
    /// As the certificate corrects it.
    pub energy_j: Option<f64>,
    /// Its 95% interval's half-width, unless the time is too short to resolve.
    pub u95_j: Option<f64>,
    /// The raw mean power.
    pub raw_power_w: Option<f64>,
    /// The corrected one.
    pub power_w: Option<f64>,
    /// Its 95% interval's half-width.
    pub power_u95_w: Option<f64>,
    /// Why there is no energy, if there is none.
    pub missing: Option<String>,
}

/// The result of [`sensor_correct`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Corrected {
    /// Whether the capture is simulated.
    pub simulated: bool,
    /// The figures.
    #[serde(flatten)]
    pub sensor: CorrectedSensor,
    /// What `u95_j` rests on.
    pub uncertainty: UncertaintyNotes,
    /// Reasons for caution.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
}

fn table(certified: &Certified, (from_ns, to_ns): (i64, i64), simulated: bool) -> String {
    let rows = certified.correction.rows();
    let Column::Numbers(watts) = &rows.columns[0] else { return String::new() };
    let number = |heading: &str, value: f64| {
        (heading.to_owned(), Cell::Number(Some(value).filter(|it| it.is_finite())))
    };
    to_csv(rows.times_ns.iter().zip(watts).filter(|it| (from_ns..=to_ns).contains(it.0)).map(
        |(&time_ns, &watts)| {
            let u95_w = certified.correction.stream.channels[0].u95_at(watts);
            vec![
                number("time [s]", seconds_between(0, time_ns)),
                number("power [W]", watts),
                number("u95 [W]", u95_w),
                ("simulated".to_owned(), Cell::Text(simulated.to_string())),
            ]
        },
    ))
}

/// Gives a sensor's energy as its certificate corrects it, with the raw figure beside it.
pub fn sensor_correct(request: &SensorCorrect, control: &Control) -> Result<Corrected> {
    request.csv.iter().try_for_each(|path| request.inputs().check_output(path, request.force))?;
    let (mut capture, certificate) = (
        Capture::open(&request.capture)?,
        certified::read(std::slice::from_ref(&request.certificate))?.remove(0),
    );
    let (series, mut diagnostics) =
        (channels::sensor(&capture, &request.sensor)?, capture.diagnostics());
    let (raw, address, [first_ns, last_ns]) =
        ((series.stream, series.channel), series.address(), capture.extent_ns(series.stream)?);
    let (from_ns, until_ns) =
        (request.from_s.map_or(first_ns, to_ns), request.to_s.map_or(last_ns, to_ns));
    let (interval_ns, reach) = (
        (from_ns.max(first_ns), until_ns.min(last_ns)),
        format!(
            "{address} runs from {} s to {} s",
            seconds_between(0, first_ns),
            seconds_between(0, last_ns)
        ),
    );
    if interval_ns.0 >= interval_ns.1
        || [request.from_s, request.to_s].iter().flatten().any(|it| it.is_nan())
    {
        return Err(Error::input(
            format!("{reach}, and has nothing between those times"),
            "give times on its own axis, the earlier first",
        ));
    } else if interval_ns != (from_ns, until_ns) {
        diagnostics.add(
            Code::PartlyRecorded,
            format!("{reach}, so the figures cover only part of the time that was asked for"),
        );
    }
    control.proceed("correcting")?;
    let certified = Certified::new(&mut capture, raw, certificate, &mut diagnostics)?;
    let (sensor, simulated) =
        (certified.over(&capture, interval_ns, &mut diagnostics)?, capture.contents().simulated);
    if let Some(why) = &sensor.missing {
        return Err(Error::input(
            format!("{address} has no energy: {why}"),
            "choose a time that it covers, with --from and --to",
        ));
    } else if sensor.u95_j.is_none() {
        diagnostics.add(Code::TooBrief, format!(
            "the time is shorter than {address} can resolve, so the energy is rough and has no u95"
        ));
    }
    certified.correction.warn_of_blindness(&mut diagnostics);
    let uncertainty = UncertaintyNotes::of_sensors([&certified.correction.stream.channels[0]]);
    uncertainty.warn(&mut diagnostics);
    if let Some(path) = &request.csv {
        request.inputs().write_output(
            path,
            table(&certified, interval_ns, simulated).as_bytes(),
            request.force,
        )?;
    }
    Ok(Corrected { simulated, sensor, uncertainty, warnings: diagnostics.warnings(), diagnostics })
}
