use std::path::PathBuf;

use crate::analysis::certify::channels::all_series;
use crate::analysis::certify::findings::refuse_unlike;
use crate::analysis::certify::{SensorCharacterize, SensorReport, sensor_characterize};
use crate::bench::{Bench, SENSOR_PLAN};
use crate::jobs::run::{Run, acquire};
use crate::signal::strict_toml::Document;
use crate::signal::{Control, Error, Result, SensorKind, Source, WALL};
use crate::store::Capture;

/// The last of the load's three rounds.
const HELD_OUT_SHARE: f64 = 1.0 / 3.0;

/// How long a level is held: a card's sensor averages for a second at most, and a BMC's for more.
const CARD_DWELL_S: f64 = 3.0;
const NODE_DWELL_S: f64 = 8.0;

/// A card's window and delay are found from the times of its updates.
const CARD_INTERVAL_S: f64 = 0.002;

/// Which sensor [`sensor_calibrate`] calibrates, and on what.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SensorCalibrate {
    /// A bench file, or a built-in bench. With no instrument, only the timing is found.
    pub bench: PathBuf,
    /// Where the certificate goes.
    pub out: PathBuf,
    /// Where the recording goes; by default beside the certificate.
    pub capture: Option<PathBuf>,
    /// A family such as `ipmi`, or a channel's address; by default the card's own power.
    pub sensor: Option<String>,
    /// By default the card's rails for a card's sensor, and otherwise the wall.
    pub reference: Option<String>,
    /// How long each level is held.
    pub dwell_s: Option<f64>,
    /// Whether to replace the certificate and the capture.
    pub force: bool,
    /// As in [`Run`].
    pub agent: Option<PathBuf>,
}

impl SensorCalibrate {
    /// Calibrates the card's own power.
    pub fn new(bench: impl Into<PathBuf>, out: impl Into<PathBuf>) -> Self {
        Self {
            bench: bench.into(),
            out: out.into(),
            capture: None,
            sensor: None,
            reference: None,
            dwell_s: None,
            force: false,
            agent: None,
        }
    }

    /// Where the recording goes.
    pub fn capture(&self) -> PathBuf {
        self.capture.clone().unwrap_or_else(|| self.out.with_extension("wattbench"))
    }

    fn kind(&self) -> Result<SensorKind> {
        let Some(sensor) = &self.sensor else { return Ok(SensorKind::Nvml) };
        SensorKind::suggested_by(sensor)
            .or(sensor.contains(':').then_some(SensorKind::Nvml))
            .ok_or_else(|| {
                Error::input(
                    format!("there is no family of sensors `{sensor}`"),
                    "name nvml, ipmi, rapl or hwmon, or a channel as STREAM:CHANNEL",
                )
            })
    }

    /// Refuses before the run a bench that has nothing like the sensor.
    fn reference_on(&self, bench: &Bench, kind: SensorKind) -> Result<Option<String>> {
        let wall =
            bench.instruments.iter().find(|it| it.wiring.iter().any(|wire| wire.rail == WALL));
        let is_of_card = |address: &String| {
            bench.card_rails.iter().any(|rail| address.ends_with(&format!("{rail}.power")))
                || (address == "power" && !bench.card_rails.is_empty())
        };
        let usual = match wall {
            Some(meter) if !kind.is_of_gpu() => Some(format!("{}:{WALL}.power", meter.name)),
            _ => (!bench.instruments.is_empty()).then(|| "power".to_owned()),
        };
        let reference = self.reference.clone().or(usual);
        if reference.iter().any(is_of_card) {
            refuse_unlike(Some(kind), &format!("the sensor `{}`", kind.name()), "the bench")?;
        }
        Ok(reference)
    }

    /// The family's first channel that has values, on the measured card if it is a card's.
    fn sensor_in(&self, capture: &Capture, kind: SensorKind) -> Result<String> {
        if let Some(address) = self.sensor.as_ref().filter(|it| it.contains(':')) {
            return Ok(address.clone());
        }
        let contents = capture.contents();
        for series in all_series(capture) {
            let is_it = contents.streams[series.stream].sensor.as_ref().is_some_and(|it| {
                it.kind == kind && (it.device.is_none() || it.device == contents.device)
            });
            if is_it && capture.summaries(series.stream)?[series.channel].present > 0 {
                return Ok(series.address());
            }
        }
        Err(Error::input(
            format!("the target has no `{}` sensor of power", kind.name()),
            "`wattbench doctor` says why; a virtual bench has the `sensor` that its [simulation] \
             names",
        ))
    }
}

/// Plays steps, levels and random pulses, and certifies a sensor on two thirds of them. The
/// certificate states the error on the rest.
pub fn sensor_calibrate(request: &SensorCalibrate, control: &Control) -> Result<SensorReport> {
    let (mut bench, kind, out) = (Bench::load(&request.bench)?, request.kind()?, request.capture());
    let reference = request.reference_on(&bench, kind)?;
    bench.inputs().check_output(&request.out, request.force)?;
    if out == request.out {
        return Err(Error::input(
            "the certificate and the capture have the same name",
            "end the certificate's in .toml",
        ));
    }
    let (is_card, loads_card) = (kind.is_of_gpu(), !kind.is_of_cpu());
    bench.target.setup.sensors.interval_s = is_card.then_some(CARD_INTERVAL_S);
    if !is_card {
        bench.target.setup.card_optional = true;
        bench.target.setup.sensors.named.get_or_insert_default().push(kind);
    }
    let dwell_s = request.dwell_s.unwrap_or(if is_card { CARD_DWELL_S } else { NODE_DWELL_S });
    let plan = format!(
        "{SENSOR_PLAN}\n[slow_marker]\nenabled = {loads_card}\n\n[sensor_load]\ndwell_s = \
         {dwell_s:?}\ncard = {loads_card}\nprocessors = {}\n",
        !is_card
    );
    let run = Run {
        force: request.force,
        agent: request.agent.clone(),
        ..Run::new("", &request.bench, &out)
    };
    acquire(Document::new("the calibration's plan", plan), &bench, &run, control)?;
    let certify = || {
        let sensor = request.sensor_in(&Capture::open(&out)?, kind)?;
        let (certificate, force) = (Some(request.out.clone()), request.force);
        sensor_characterize(
            &SensorCharacterize {
                reference,
                out: certificate,
                force,
                hold_out: HELD_OUT_SHARE,
                ..SensorCharacterize::new(&out, sensor)
            },
            control,
        )
    };
    certify().map_err(|mut error| {
        error.remedy +=
            &format!("; the recording is in {}, for `sensor characterize`", out.display());
        error
    })
}
