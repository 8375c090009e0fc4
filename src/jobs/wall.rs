//! The four readings of a wall meter, kept in one file, since the machine is restarted between
//! them.

use std::path::{Path, PathBuf};

use super::{Control, Efficiency, Error, Result, Wall, WallStep, steady};
use crate::bench::Bench;
use crate::bench::emulated::{Moment, Scene};
use crate::calibration::wall::{Reading, Study};
use crate::calibration::wall_report::check_limit;
use crate::signal::strict_toml::to_text;
use crate::signal::{Diagnostics, WALL};
use crate::simulation::{Pace, Steady};
use crate::store::{ChangeLock, write_file};

/// Where a reading comes from.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum WallSource {
    /// The meter on the rail `wall`.
    Bench {
        /// The bench file.
        bench: PathBuf,
        /// How long it is read.
        seconds: f64,
    },
    /// A meter's display.
    Typed {
        /// What it shows.
        power_w: f64,
        /// The share by which it may be wrong. Without it, that is listed as unknown.
        limit: Option<f64>,
    },
}

fn take(
    step: WallStep,
    number: usize,
    source: &WallSource,
    diagnostics: &mut Diagnostics,
    control: &Control,
) -> Result<Reading> {
    let (bench, seconds) = match source {
        WallSource::Typed { power_w, limit } => return Reading::typed(step, *power_w, *limit),
        WallSource::Bench { bench, seconds } => (bench, *seconds),
    };
    let bench = Bench::load(bench)?;
    let meter = bench.instruments.iter().find(|it| it.wiring.iter().any(|wire| wire.rail == WALL));
    let meter = meter.ok_or_else(|| {
        Error::input(
            "the bench has no meter on the rail `wall`",
            "add one, or type its reading with --watts",
        )
    })?;
    let is_running = matches!(step, WallStep::Running | WallStep::RunningWithoutCard);
    let mut scene =
        Scene::steady(&bench, Moment::Run, is_running.into(), &format!("wall {number}"));
    if let Pace::Steady(Steady { card_w, host_is_busy }) = &mut scene.pace {
        (*card_w, *host_is_busy) =
            (card_w.filter(|_| matches!(step, WallStep::Idle | WallStep::Running)), is_running);
    }
    let levels =
        steady::read(&bench, std::slice::from_ref(meter), scene, seconds, diagnostics, control)?;
    Reading::of(step, &levels[0])
}

/// Adds a reading to a file of them, which it makes if need be. Several of one step are averaged,
/// unless `restart` drops the earlier ones.
pub fn wall_read(
    readings: impl AsRef<Path>,
    step: WallStep,
    source: &WallSource,
    restart: bool,
    control: &Control,
) -> Result<Wall> {
    let (path, mut diagnostics) = (readings.as_ref(), Diagnostics::default());
    let _unchanging = ChangeLock::on(path)?;
    let mut study = if path.exists() { Study::read(path)? } else { Study::default() };
    let reading = take(step, study.readings.len(), source, &mut diagnostics, control)?;
    study.add(reading, restart)?;
    write_file(path, to_text("Wattbench's readings of a wall meter", &study)?.as_bytes(), true)?;
    Ok(study.report(None, diagnostics))
}

/// Separates the card's power from the machine's. `efficiency` is the supply's curve, with the most
/// by which it may be wrong as a whole, such as 0.02.
pub fn wall_show(
    readings: impl AsRef<Path>,
    efficiency: Option<(&Efficiency, f64)>,
) -> Result<Wall> {
    check_limit("curve", efficiency.map(|it| it.1), "two points are 0.02")?;
    Ok(Study::read(readings.as_ref())?.report(efficiency, Diagnostics::default()))
}
