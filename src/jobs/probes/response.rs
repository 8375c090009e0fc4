//! Each current's delay and bandwidth, from the markers of a capture.

use std::f64::consts::TAU;
use std::path::Path;

use serde::Serialize;

use super::files::Files;
use super::{Probes, list, report};
use crate::analysis::align::{Timeline, response};
use crate::analysis::pipeline::analyze::analyze;
use crate::analysis::power::{Power, Rail, Voltage};
use crate::analysis::trace::Trace;
use crate::bench::Bench;
use crate::calibration::{self, Response};
use crate::jobs::{AlignOn, Analyze, Control, Error, Result};
use crate::signal::numbers::quantity;
use crate::signal::{Code, Diagnostics, Source};
use crate::store::Capture;

/// How one channel follows a marker's edges.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ChannelResponse {
    /// `STREAM:CHANNEL`.
    pub channel: String,
    /// Its delay and bandwidth.
    #[serde(flatten)]
    pub response: Response,
    /// False where the edges are faster than the samples show, so that the bandwidth is a lower
    /// bound.
    pub resolved: bool,
}

fn of_stream(
    capture: &Capture,
    stream: usize,
    diagnostics: &mut Diagnostics,
    control: &Control,
) -> Result<Vec<ChannelResponse>> {
    let about = &capture.contents().streams[stream];
    let request = Analyze {
        power: Some(format!("{}:power", about.name)),
        align: Some(AlignOn::Markers),
        ..Analyze::new(capture.root())
    };
    let (starts_s, events, mut found) =
        (analyze(&request, control)?.markers.starts_s, capture.events()?, Vec::new());
    for channel in (0..about.channels.len()).filter(|&it| about.channels[it].current_of().is_some())
    {
        let (address, rails) = (
            about.address(channel),
            vec![Rail { name: String::new(), channel, voltage: Voltage::NotNeeded }],
        );
        let power = Power { stream, address: address.clone(), rails };
        let longest = Trace::spans(capture, &power)?
            .into_iter()
            .max_by(|a, b| (a.end_s - a.start_s).total_cmp(&(b.end_s - b.start_s)));
        let Some(trace) = longest else { continue };
        match response(&trace, &Timeline::new(&events), &starts_s, control)? {
            Some((delay_s, time_constant_s)) => {
                let (bandwidth_hz, nyquist_hz) =
                    (1.0 / (TAU * time_constant_s), 0.5 / trace.resolution_s);
                let response = Response {
                    date: calibration::now(),
                    delay_s,
                    time_constant_s,
                    bandwidth_hz: bandwidth_hz.min(nyquist_hz),
                };
                found.push(ChannelResponse {
                    channel: address,
                    response,
                    resolved: bandwidth_hz < nyquist_hz,
                });
            }
            None => diagnostics.add(
                Code::MarkersMissing,
                format!("{address} does not show the markers, so its response is not known"),
            ),
        }
    }
    let earliest_s = found.iter().map(|it| it.response.delay_s).fold(f64::INFINITY, f64::min);
    found.iter_mut().for_each(|it| it.response.delay_s -= earliest_s);
    Ok(found)
}

/// Finds each current's delay and bandwidth in a capture with markers. With a `bench`, they go into
/// its certificate, for the channels that it has.
pub fn probe_response(
    capture: impl AsRef<Path>,
    bench: Option<&Path>,
    control: &Control,
) -> Result<Probes> {
    let capture = Capture::open(capture.as_ref())?;
    let (contents, mut diagnostics) = (capture.contents(), capture.diagnostics());
    let mut step = Probes { simulated: contents.simulated, ..Probes::default() };
    for stream in (0..contents.streams.len())
        .filter(|&it| contents.streams[it].channels.iter().any(|it| it.current_of().is_some()))
    {
        step.responses.extend(of_stream(&capture, stream, &mut diagnostics, control)?);
    }
    if step.responses.is_empty() {
        return Err(Error::input(
            "no current in the capture shows its markers",
            "use a capture from `run`, with a DAQ or an inline meter",
        ));
    }
    let words = |ChannelResponse { channel, response, resolved }: &ChannelResponse| {
        let bound = if *resolved { "" } else { " or more" };
        format!(
            "{channel} is {} late, with {:.2} kHz{bound} for probe and supply together",
            quantity(response.delay_s, "s"),
            response.bandwidth_hz / 1e3
        )
    };
    step.found = step.responses.iter().map(words).collect();
    let Some(path) = bench else {
        return Ok(Probes { warnings: diagnostics.warnings(), diagnostics, ..step });
    };
    let bench = Bench::load(path)?;
    let (mut files, all) = (Files::new(path, &bench)?, list(&bench, &mut Diagnostics::default())?);
    for it in &step.responses {
        let position =
            all.iter().find(|listed| listed.address() == it.channel).and_then(|listed| {
                let position = files.certificate.position(
                    &listed.instrument.name,
                    listed.input,
                    listed.unit(),
                )?;
                let origin =
                    &contents.streams[contents.find_stream(&listed.instrument.name).ok()?].origin;
                (files.certificate.channels[position].identity.instrument.starts_with(origin)
                    && files.certificate.simulated == contents.simulated)
                    .then_some(position)
            });
        let position = position.ok_or_else(|| {
            Error::input(
                format!(
                    "the bench's certificate does not have {} as the capture has it",
                    it.channel
                ),
                "run `probe zero` first, or leave --bench out",
            )
        })?;
        files.certificate.channels[position].response = Some(it.response.clone());
    }
    files.save(&mut step.found)?;
    report(path, step, diagnostics)
}
