use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Map, Value};

use super::analyze::Analyze;
use crate::analysis::certify::certified::Certified;
use crate::analysis::energy::UncertaintyNotes;
use crate::analysis::sensors::parts::{self, Part};
use crate::analysis::sensors::state::{self, Counter, Stretch};
use crate::analysis::sensors::totals::{self, Total};
use crate::analysis::sensors::{Meter, SensorChannel, Series, soundness};
use crate::signal::numbers::quantity;
use crate::signal::{
    CardProcess, Code, Control, Diagnostic, Diagnostics, Error, Event, KERNEL, Result, Source,
    Stream, TRACED, seconds_between,
};
use crate::store::{Capture, Inputs, Monitored};

/// What a monitored command cost.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The program's name.
    pub command: String,
    /// Its status, or 128 plus the signal that ended it.
    pub exit_status: Option<u8>,
    /// False if its end was not seen. The figures are then of the time until the last reading.
    pub complete: bool,
    /// Its time, without the pads and without `suspended_s`.
    pub duration_s: f64,
    /// The time for which it was stopped together with the monitoring.
    pub suspended_s: f64,
    /// The time recorded before it, and again after it.
    pub pad_s: f64,
    /// The processor time that monitoring took, as a share of one core.
    pub own_cpu_share: Option<f64>,
    /// Every power and energy counter. Several may measure the same thing.
    pub channels: Vec<SensorChannel>,
    /// Sums in which nothing counts twice.
    pub totals: Vec<Total>,
    /// The regions that the command named.
    pub regions: Vec<Part>,
    /// Its traced kernels.
    pub kernels: Vec<Part>,
    /// Clocks, temperatures, utilisation and counters.
    pub counters: Vec<Counter>,
    /// The processes that were seen on the cards.
    pub processes: Vec<CardProcess>,
    /// Whether one of its cards was throttled.
    pub throttled: bool,
    /// The machine's versions, modes and limits.
    pub target: Map<String, Value>,
    /// What the `u95` figures rest on.
    pub uncertainty: UncertaintyNotes,
    /// Reasons for caution.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
    #[serde(skip)]
    pub(crate) inputs: Inputs,
}

/// Gives again what [`monitor`](crate::jobs::monitor()) gave. It takes a capture's path, or an
/// [`Analyze`] with certificates.
pub fn summarize(request: impl Into<Analyze>, control: &Control) -> Result<Summary> {
    let request = request.into();
    summarize_open(&mut Capture::open(&request.capture)?, &request.certificates, control)
}

/// The command's event, and whether its end was seen. One that outlived a killed recording ends
/// with the first sensor's last reading.
fn command_of(capture: &Capture, monitored: &Monitored, events: &[Event]) -> Result<(Event, bool)> {
    if let Some(event) = events.iter().find(|event| event.kind == KERNEL) {
        return Ok((event.clone(), monitored.unseen_end_s.is_none()));
    }
    let streams = capture.contents().streams[..capture.stored_streams()].iter().enumerate();
    let powers = streams.filter(|(_, about)| about.channels.iter().any(|it| it.domain.is_some()));
    let last_ns = powers.filter_map(|(stream, _)| Some(capture.extent_ns(stream).ok()?[1])).min();
    let event = monitored.command.as_ref().and_then(|command| {
        let end_ns = command.end_ns.or(last_ns.filter(|&it| it > command.start_ns))?;
        Some((
            Event::new(KERNEL, &command.name, command.start_ns, end_ns),
            command.end_ns.is_some(),
        ))
    });
    event.ok_or_else(|| {
        Error::input(
            format!("the recording in {} ended before its command did", capture.root().display()),
            "`info` gives the energy of what was recorded",
        )
    })
}

/// The cards on which one of the command's processes or kernels was seen.
fn used_gpus<'a>(monitored: &'a Monitored, events: &[Event]) -> BTreeSet<&'a str> {
    let traced = events.iter().filter(|event| event.kind == TRACED);
    let places = BTreeSet::from_iter(traced.filter_map(|event| event.details.device.as_deref()));
    let traced =
        places.into_iter().filter_map(|it| monitored.visible_gpus.get(it.parse::<usize>().ok()?));
    let own = monitored.processes.iter().filter(|process| process.is_own);
    traced.chain(own.map(|process| &process.device)).map(String::as_str).collect()
}

fn warn_of_unseen(
    monitored: &Monitored,
    complete: bool,
    suspended_s: f64,
    diagnostics: &mut Diagnostics,
) {
    if let Some(unseen_s) = monitored.unseen_end_s {
        diagnostics.add(
            Code::Unobserved,
            format!(
                "the command ended while the monitoring was stopped; up to {} of it is left out, \
             which u95 allows for",
                quantity(unseen_s, "s")
            ),
        );
    } else if !complete {
        diagnostics.add(
            Code::Incomplete,
            "the command outlasted the recording, so these figures are of its start only",
        );
    }
    if suspended_s > 0.0 {
        let time = quantity(suspended_s, "s");
        diagnostics.add(
            Code::Suspended,
            format!("the command was suspended for {time}, which is left out"),
        );
    }
}

/// The capture gains a stream for each certified sensor.
pub(crate) fn summarize_open(
    capture: &mut Capture,
    certificates: &[PathBuf],
    control: &Control,
) -> Result<Summary> {
    let (stored, mut diagnostics) = (capture.contents().streams.len(), capture.diagnostics());
    let certified = Certified::all(capture, certificates, &mut diagnostics)?;
    let capture = &*capture;
    let (root, events) = (capture.root().display(), capture.events()?);
    let Some(monitored) = &capture.manifest().monitored else {
        return Err(Error::input(
            format!("{root} was not made by `monitor`"),
            "use `analyze` or `info`",
        ));
    };
    let (command, complete) = command_of(capture, monitored, &events)?;
    let (command_ns, suspended_ns) = ((command.start_ns, command.end_ns), &monitored.suspended_ns);
    let running_ns = parts::without(command_ns, suspended_ns);
    let length_s = |&(from_ns, to_ns): &(i64, i64)| seconds_between(from_ns, to_ns);
    let duration_s: f64 = running_ns.iter().map(length_s).sum();
    let suspended_s = suspended_ns.iter().map(length_s).fold(0.0, |sum, it| sum + it);
    warn_of_unseen(monitored, complete, suspended_s, &mut diagnostics);
    let (streams, mut meters) = (&capture.contents().streams[..stored], Vec::new());
    for (stream, about) in streams.iter().enumerate() {
        for channel in
            (0..about.channels.len()).filter(|&channel| about.channels[channel].domain.is_some())
        {
            control.step("integrating", stream, streams.len())?;
            meters.push(match certified.iter().find(|it| it.raw == (stream, channel)) {
                Some(it) => {
                    it.correction.warn_of_blindness(&mut diagnostics);
                    it.meter(capture, command_ns, monitored.pad_s, &mut diagnostics)?
                }
                None => Meter::new(
                    Series { source: capture, stream, channel },
                    None,
                    command_ns,
                    monitored.pad_s,
                )?,
            });
        }
    }
    if !suspended_ns.is_empty() {
        meters.iter_mut().try_for_each(|meter| meter.restrict_to(&running_ns))?;
    }
    let used = used_gpus(monitored, &events);
    soundness::check(&mut meters, &used, &monitored.processes, &mut diagnostics);
    if let Some(unseen_s) = monitored.unseen_end_s {
        meters.iter_mut().for_each(|meter| meter.allow_for_unseen_end(unseen_s, duration_s));
    }
    let is_read = |uuid: &str| meters.iter().any(|it| it.channel.device.as_deref() == Some(uuid));
    let strayed = (!used.iter().all(|uuid| is_read(uuid))
        && meters.iter().any(|it| it.channel.device.is_some()))
    .then_some("the command used a card that CUDA_VISIBLE_DEVICES hid from the monitoring");
    diagnostics.extend(strayed.map(|why| {
        Diagnostic::new(Code::NotInTotal, format!("the GPUs have no total: {why}; set it outside"))
    }));
    let uncertainty = UncertaintyNotes::of_sensors(meters.iter().map(|meter| meter.series.about()));
    UncertaintyNotes { unchecked: Vec::new(), ..uncertainty.clone() }.warn(&mut diagnostics);
    if meters.is_empty() {
        diagnostics.add(
            Code::NoEnergy,
            "no sensor of power was found, so there is no energy; `wattbench doctor` says why",
        );
    }
    let preferred = totals::preferred(&meters);
    totals::warn(&meters, &preferred, &mut diagnostics);
    let is_the_jobs = |stream: &Stream| {
        let device = stream.sensor.as_ref().and_then(|sensor| sensor.device.as_ref());
        meters.iter().any(|meter| {
            meter.channel.device.as_ref() == device && meter.channel.not_summed.is_none()
        })
    };
    let whole = Stretch { from_ns: command.start_ns, to_ns: command.end_ns, group: 0 };
    let states = state::during(capture, &[whole], 1, |_| true, is_the_jobs)?;
    let throttled_by = states.throttled_by();
    throttled_by.iter().for_each(|reasons| {
        diagnostics
            .add(Code::Throttled, format!("a card was throttled during the command: {reasons}"))
    });
    Ok(Summary {
        command: command.name.clone(),
        exit_status: monitored.exit_status,
        complete,
        duration_s,
        suspended_s,
        pad_s: monitored.pad_s,
        own_cpu_share: monitored.own_cpu_share,
        totals: totals::totals(&preferred, monitored.unread_gpu.as_deref().or(strayed)),
        regions: parts::regions(&events, &preferred, suspended_ns, &mut diagnostics)?,
        kernels: parts::kernels(
            &events,
            &preferred,
            &monitored.visible_gpus,
            suspended_ns,
            &mut diagnostics,
        )?,
        counters: states.counters.concat(),
        processes: monitored.processes.clone(),
        throttled: throttled_by.is_some(),
        target: capture.manifest().target.clone(),
        uncertainty,
        channels: meters.into_iter().map(|meter| meter.channel).collect(),
        warnings: diagnostics.warnings(),
        diagnostics,
        inputs: Inputs::of(certificates),
    })
}
