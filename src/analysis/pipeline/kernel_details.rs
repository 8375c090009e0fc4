//! What [`analyze`](super::analyze()) adds to energies from the rest of a capture: a program's
//! kernels and regions, and the card's counters and throttling.

use std::collections::{BTreeSet, HashMap};

use super::counters::{applied_profile, counters_of};
use crate::analysis::energy::{Flag, Layer};
use crate::analysis::pooling;
use crate::analysis::sensors::state::{self, Stretch};
use crate::signal::{Code, Diagnostics, Error, Event, KERNEL, Result, Stream, TRACED};
use crate::store::Capture;

/// The traced kernels of the measured card, which is `uuid` or has CUDA's index `wanted`.
fn traced<'a>(
    capture: &Capture,
    events: &'a [Event],
    uuid: Option<&String>,
    wanted: Option<u32>,
) -> Result<Vec<&'a Event>> {
    let visible = capture.manifest().monitored.iter().flat_map(|monitored| &monitored.visible_gpus);
    let own = uuid
        .map(|uuid| visible.clone().position(|other| other == uuid))
        .filter(|_| visible.clone().next().is_some());
    let mut kernels: Vec<&Event> = events.iter().filter(|event| event.kind == TRACED).collect();
    let devices = BTreeSet::from_iter(
        kernels.iter().copied().filter_map(|event| event.details.device.as_deref()),
    );
    let choose = |cause: String| {
        Err(Error::input(
            cause,
            format!(
                "name the measured one with --device: {}",
                Vec::from_iter(devices.clone()).join(" or ")
            ),
        )
        .coded(Code::SeveralDevices))
    };
    let index = match (wanted.map(|index| index.to_string()), own) {
        (Some(index), _) if !devices.is_empty() && !devices.contains(index.as_str()) => {
            return choose(format!("no kernel was traced on device {index}"));
        }
        (Some(index), _) => index,
        (None, Some(own)) => own.map(|index| index.to_string()).unwrap_or_default(),
        (None, None) if devices.len() > 1 => {
            return choose("kernels were traced on several GPUs".to_owned());
        }
        (None, None) => return Ok(kernels),
    };
    kernels.retain(|event| event.details.device.as_ref().is_none_or(|device| *device == index));
    Ok(kernels)
}

/// The events that are measured, in three layers. Each counts a moment once, regions that nest
/// apart.
pub(crate) struct Layers {
    /// Markers and calls.
    pub top: Vec<Event>,
    pub regions: Vec<Event>,
    pub traced: Vec<Event>,
}

impl Layers {
    /// Where there are no calls, traced kernels take their place.
    pub fn new(
        capture: &Capture,
        mut events: Vec<Event>,
        uuid: Option<&String>,
        device: Option<u32>,
        resolution_s: f64,
    ) -> Result<Self> {
        let pools = pooling::pool(&traced(capture, &events, uuid, device)?, resolution_s);
        let (regions, mut traced) =
            (pooling::regions(&events), pools.into_iter().map(|pool| pool.event).collect());
        if events.iter().all(|event| event.kind != KERNEL) {
            events.append(&mut traced);
            events.sort_by_key(|event| event.start_ns);
        }
        Ok(Self { top: events, regions, traced })
    }
}

/// Gives a layer's kernels their counters, and flags the calls in which the card `uuid` was
/// throttled. `events` are its calls'.
pub(crate) fn add_states<'a>(
    capture: &Capture,
    layer: &mut Layer,
    events: impl Iterator<Item = &'a Event>,
    uuid: Option<&String>,
    diagnostics: &mut Diagnostics,
) -> Result<()> {
    let groups: HashMap<String, usize> =
        layer.kernels.iter().map(|kernel| kernel.name.clone()).zip(0..).collect();
    let events: Vec<&Event> = events.collect();
    if events.is_empty() {
        return Ok(());
    }
    let stretch = |event: &&Event| Stretch {
        from_ns: event.start_ns,
        to_ns: event.end_ns,
        group: groups[&event.name],
    };
    let stretches: Vec<Stretch> = events.iter().map(stretch).collect();
    let is_wanted = |stream: &Stream| {
        stream
            .sensor
            .as_ref()
            .is_some_and(|sensor| sensor.device.is_none() || sensor.device.as_ref() == uuid)
    };
    let states = state::during(capture, &stretches, groups.len(), is_wanted, |_| true)?;
    for ((call, stretch), _) in layer
        .regions
        .iter_mut()
        .zip(&stretches)
        .zip(&states.throttles)
        .filter(|(_, bits)| **bits != 0)
    {
        call.flags.push(Flag::Throttled);
        layer.kernels[stretch.group].calls_throttled += 1;
    }
    if let Some(reasons) = states.throttled_by() {
        let count = states.throttles.iter().filter(|&&bits| bits != 0).count();
        diagnostics.add(
            Code::Throttled,
            format!(
                "{count} of {} calls ran while the card was throttled ({reasons})",
                events.len()
            ),
        );
    }
    layer
        .kernels
        .iter_mut()
        .zip(states.counters)
        .for_each(|(kernel, counters)| kernel.counters = counters);
    if let Some(profile) = applied_profile(capture)? {
        let one_of_each: HashMap<usize, &Event> =
            stretches.iter().map(|stretch| stretch.group).zip(events).collect();
        for (group, event) in one_of_each {
            layer.kernels[group]
                .counters
                .extend_from_slice(counters_of(&profile, event).unwrap_or_default());
        }
    }
    Ok(())
}
