//! Each current's delay and bandwidth, from the markers of a capture.

use std::path::Path;

use super::files::Files;
use super::{Probes, list, report};
use crate::analysis::align::{Timeline, response};
use crate::analysis::pipeline::analyze::analyze;
use crate::analysis::power::{Power, Rail, Voltage};
use crate::analysis::trace::Trace;
use crate::bench::Bench;
use crate::calibration::ChannelResponse;
use crate::jobs::{AlignOn, Analyze, Control, Error, Result};
use crate::signal::{Code, Diagnostics, Source};
use crate::store::Capture;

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
            Some(fitted_s) => {
                found.push(ChannelResponse::new(address, fitted_s, trace.resolution_s))
            }
            None => diagnostics.add(
                Code::MarkersMissing,
                format!("{address} does not show the markers, so its response is not known"),
            ),
        }
    }
    ChannelResponse::count_from_earliest(&mut found);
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
    step.found = step.responses.iter().map(ChannelResponse::in_words).collect();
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
