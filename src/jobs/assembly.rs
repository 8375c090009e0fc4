//! Connects a bench's instruments. Only this module chooses between real and virtual parts.

use std::path::Path;
use std::sync::Arc;

use super::{Error, Result};
use crate::bench::emulated::{Moment, Scene, Virtual, unwired};
use crate::bench::{Bench, Connected, Instrument, Reconnect};
use crate::instrument::wire_log::{self, REPLAY_SCHEME};
use crate::instrument::{self, Description, Driver, Link};
use crate::signal::{Code, Diagnostics, HostClock, Monotonic, Stream};
use crate::simulation::{Pace, Rig};
use crate::store::{Attachment, CaptureWriter, Destination, Manifest};
use crate::target::Launcher;

fn drive(
    link: Link,
    instrument: &Instrument,
    clock: Arc<dyn HostClock>,
) -> Result<Box<dyn Driver>> {
    let (profile, setup) = (&instrument.profile, instrument.setup());
    match &instrument.wire_log {
        Some(path) => Ok(wire_log::logged(link, path, profile, &setup, clock)?.0),
        None => instrument::drive(link, profile, &setup, clock),
    }
}

/// What an instrument would make of its settings, as its emulator says, and the stream that it
/// would give.
pub(super) fn foresee(
    bench: &Bench,
    instrument: &Instrument,
    diagnostics: &mut Diagnostics,
) -> Result<(Description, Stream)> {
    let driver = instrument::drive(
        unwired(instrument)?,
        &instrument.profile,
        &instrument.setup(),
        Arc::new(Monotonic::start()),
    );
    let description = driver.map_err(|error| error.at(&instrument.place))?.description().clone();
    bench.warn_of_unused_calibrations(diagnostics);
    let certificate = bench.certificate.clone().map(|it| it.1).unwrap_or_default();
    let stream = instrument.calibrated_stream(&description, None, &certificate, diagnostics);
    Ok((description, stream))
}

/// A bench with its instruments open.
pub(super) struct Assembly {
    pub instruments: Vec<Connected>,
    pub host: Arc<dyn HostClock>,
    /// Present on a virtual bench.
    pub rig: Option<Rig>,
    pub diagnostics: Diagnostics,
}

impl Assembly {
    /// The instruments are some of the bench's, if there is one.
    pub fn new(
        instruments: &[Instrument],
        bench: Option<&Bench>,
        scene: impl Into<Scene>,
    ) -> Result<Self> {
        let (simulation, scene) =
            (bench.and_then(|bench| bench.simulation.as_ref()), &scene.into());
        let rig = simulation.map(|simulation| {
            let faults = if scene.moment == Moment::Run { &simulation.faults[..] } else { &[] };
            let quirks = if scene.moment == Moment::Run { &simulation.quirks[..] } else { &[] };
            Rig::with_quirks(simulation.card, simulation.seed, quirks)
                .with_sensor(simulation.sensor)
                .with_faults(faults)
        });
        let host = rig.as_ref().map_or_else(|| Arc::new(Monotonic::start()) as _, Rig::host_clock);
        let (mut assembly, mut diagnostics) = (
            Self { instruments: Vec::new(), host, rig, diagnostics: Diagnostics::default() },
            Diagnostics::default(),
        );
        bench.iter().for_each(|bench| bench.warn_of_unused_calibrations(&mut diagnostics));
        for instrument in instruments {
            let part = assembly.rig.as_ref().zip(simulation).map(|(rig, simulation)| Virtual {
                rig,
                simulation,
                scene,
            });
            let mut connected = assembly
                .connect(instrument, part, &mut diagnostics)
                .map_err(|error| error.at(&instrument.place))?;
            if let Some((document, certificate)) =
                bench.and_then(|bench| bench.certificate.as_ref())
            {
                let description = connected.driver.description();
                if certificate.simulated && !description.emulated {
                    let cause = format!(
                        "{} was made on a virtual bench, and `{}` is real",
                        document.name, instrument.name
                    );
                    return Err(Error::input(
                        cause,
                        "remove `certificate` from the bench file, and calibrate again",
                    ));
                }
                connected.stream = instrument.calibrated_stream(
                    description,
                    Some(&assembly.identity(description)),
                    certificate,
                    &mut diagnostics,
                );
            }
            connected.is_unpaced = assembly.rig.is_some() && matches!(scene.pace, Pace::Scheduled);
            assembly.instruments.push(connected);
        }
        Ok(Self { diagnostics, ..assembly })
    }

    fn connect(
        &self,
        instrument: &Instrument,
        part: Option<Virtual<'_>>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Connected> {
        let (driver, clock, reconnect) = if let Some(part) = part {
            let (link, clock, cable) = part.emulator(instrument)?;
            let reconnect = cable.map(|cable| {
                let (instrument, clock) = (instrument.clone(), clock.clone());
                Box::new(move || drive(cable.plug()?, &instrument, clock.clone())) as Reconnect
            });
            (drive(link, instrument, clock.clone())?, clock, reconnect)
        } else if let Some(log) = instrument.address.strip_prefix(REPLAY_SCHEME) {
            diagnostics
                .add(Code::Replayed, format!("`{}` is replayed from a wire log", instrument.name));
            let (driver, clock) =
                wire_log::replayed(log, &instrument.profile, &instrument.setup())?;
            (driver, clock, None)
        } else {
            let (instrument, host) = (instrument.clone(), self.host.clone());
            let open = move || {
                drive(
                    instrument::open(&instrument.profile, &instrument.address)?,
                    &instrument,
                    host.clone(),
                )
            };
            (open()?, self.host.clone(), Some(Box::new(open) as _))
        };
        Ok(Connected {
            stream: instrument.stream(driver.description()),
            driver,
            clock,
            reconnect,
            is_unpaced: false,
        })
    }

    /// What a certificate is bound to. Each seed has other probes.
    pub fn identity(&self, description: &Description) -> String {
        let seed = self.rig.as_ref().map(|rig| format!(" of seed {}", rig.seed()));
        description.identity.clone() + &seed.unwrap_or_default()
    }

    /// `own_program` answers `agent` on this machine.
    pub fn launcher(&self, bench: &Bench, own_program: Option<&Path>) -> Launcher {
        match &self.rig {
            Some(rig) => rig.launcher(),
            None => bench.target.launcher(own_program),
        }
    }

    pub fn is_simulated(&self) -> bool {
        self.instruments.iter().any(|instrument| instrument.driver.description().emulated)
    }
}

/// Makes the capture of a recording, with the bench's circuit in force and its file as provenance.
pub(super) fn create_capture(
    destination: &Destination,
    bench: Option<&Bench>,
    simulated: bool,
    diagnostics: Diagnostics,
) -> Result<CaptureWriter> {
    let card_rails = bench.map(|bench| bench.card_rails.clone()).filter(|rails| !rails.is_empty());
    let seed = bench.and_then(|bench| Some(bench.simulation.as_ref()?.seed));
    let manifest =
        Manifest { simulated, card_rails, seed, ..Manifest::default() }.with(diagnostics);
    let capture = destination.record(manifest)?;
    let root = capture.root();
    if let Some(bench) = bench {
        Attachment::Bench.write(root, &bench.document.text, true)?;
        if let Some((document, _)) = &bench.circuit {
            Attachment::Circuit.write(root, &document.text, true)?;
        }
        if let Some((document, _)) = &bench.certificate {
            Attachment::Certificate.write(root, &document.text, true)?;
        }
    }
    Ok(capture)
}
