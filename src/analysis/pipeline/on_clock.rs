//! The analysis of sensors that need no alignment: a monitored command's, and logs whose events are
//! on their own clock.

use super::analyze::{Clock, Found, Job, Markers};
use super::layers::Layers;
use super::monitoring::{Monitoring, meter_of};
use crate::analysis::align::evidence::Evidence;
use crate::analysis::align::{AlignOn, Alignment, Timeline};
use crate::analysis::certify::channels::stored;
use crate::analysis::energy::{self, PowerSource, SensorSum};
use crate::analysis::power::Power;
use crate::analysis::sensors::Meter;
use crate::analysis::sensors::totals;
use crate::analysis::trace::Trace;
use crate::signal::allowance::ESTIMATE;
use crate::signal::{Code, Diagnostics, Error, Event, Events, KERNEL, Result, Source, nearest};
use crate::store::Monitored;

/// The total, channel or card that was asked for; by default the first total.
fn chosen<'a>(job: &Job<'_>, monitoring: &'a Monitoring<'a>) -> Result<Vec<&'a Meter<'a>>> {
    let (families, preferred) = (monitoring.families(), totals::preferred(&monitoring.meters));
    let address = job.choices.power.as_deref().filter(|address| *address != "power");
    if let Some(index) = job.choices.device.filter(|_| address.is_none()) {
        let uuid = monitoring.monitored.visible_gpus.get(index as usize).map(String::as_str);
        let own = preferred.iter().find(|meter| uuid.is_some() && meter.domain() == uuid);
        return own.map(|meter| vec![*meter]).ok_or_else(|| {
            Error::input(
                format!("no sensor is known to be of device {index}"),
                "choose with --power",
            )
        });
    }
    let is_named = |name: &str| address.is_some_and(|address| address.eq_ignore_ascii_case(name));
    if let Some(family) = families.iter().find(|it| address.is_none() || is_named(it.name)) {
        return family.unread.map_or(Ok(family.sum.meters.clone()), |why| {
            Err(Error::input(
                format!("the GPUs have no total: {why}"),
                "choose a sensor with --power",
            ))
        });
    }
    let named = monitoring
        .meters
        .iter()
        .filter(|meter| is_named(&meter.channel.name) || is_named(&meter.series.about().name));
    match &if address.is_some() { named.collect() } else { preferred }[..] {
        [only] => Ok(vec![only]),
        _ => {
            let channels = monitoring.meters.iter().map(|meter| meter.channel.name.as_str());
            let all = Vec::from_iter(families.iter().map(|it| it.name).chain(channels));
            let address = address.unwrap_or("power");
            let remedy = nearest(address, all.iter().copied()).map_or_else(
                || "`wattbench doctor` says why no sensor was found".to_owned(),
                |hint| format!("did you mean --power {hint}? The powers are: {}", all.join(", ")),
            );
            Err(Error::input(format!("there is no one power `{address}`"), remedy)
                .coded(Code::NoPower))
        }
    }
}

impl Job<'_> {
    pub(super) fn of_command(
        &self,
        monitored: &Monitored,
        mut events: Events,
        evidence: Option<&mut Evidence>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Found> {
        let monitoring = Monitoring::of(
            self.capture,
            monitored,
            &events,
            self.certified,
            diagnostics,
            self.control,
        )?;
        if !events.listed.contains(&monitoring.command) {
            events.listed.insert(0, monitoring.command.clone());
        }
        // A model's estimate is a power too, though of no sensor and in no total.
        let estimate =
            self.choices.power.as_deref().and_then(|address| stored(self.capture, address));
        let command_ns = (monitoring.command.start_ns, monitoring.command.end_ns);
        let estimate = estimate.filter(|series| series.address() == ESTIMATE);
        let estimate =
            estimate.map(|it| Meter::new(it, None, command_ns, monitored.pad_s)).transpose()?;
        let meters =
            estimate.as_ref().map_or_else(|| chosen(self, &monitoring), |it| Ok(vec![it]))?;
        let sum = SensorSum::new(meters, &monitored.suspended_ns);
        self.of_sensors(sum, &monitoring.command, events, evidence, diagnostics)
    }

    /// `whole` is the time that all the powers were recorded for.
    pub(super) fn of_logs(
        &self,
        powers: &[Power],
        whole: &Event,
        events: Events,
        evidence: Option<&mut Evidence>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Found> {
        let mut meters = Vec::new();
        for power in powers {
            let interval_ns = (whole.start_ns, whole.end_ns);
            meters.push(meter_of(
                self.capture,
                self.series(power),
                self.certified,
                interval_ns,
                0.0,
                diagnostics,
            )?);
        }
        for Meter { channel, .. } in &meters {
            if let Some(why) = &channel.energy.missing {
                diagnostics.add(Code::NoEnergy, format!("{} has no energy: {why}", channel.name));
            }
        }
        let sum = SensorSum::new(meters.iter().collect(), &[]);
        self.of_sensors(sum, whole, events, evidence, diagnostics)
    }

    fn of_sensors(
        &self,
        sum: SensorSum<'_>,
        whole: &Event,
        events: Events,
        evidence: Option<&mut Evidence>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Found> {
        let powers = Vec::from_iter(sum.meters.iter().map(|it| Power::of_series(it.series)));
        let uuids = Vec::from_iter(sum.meters.iter().filter_map(|it| it.channel.device.clone()));
        let resolution_s = sum.resolution_s();
        let mut layers =
            Layers::new(self.capture, events, &uuids, self.choices.device, resolution_s)?;
        layers.top.retain(|event| event.kind == KERNEL);
        let mut timeline = Timeline::new(&layers.top);
        timeline.assumed_clock_s = Some(0.0);
        // A counter is no trace, so it cannot be drawn beside the events.
        if let Some(evidence) =
            evidence.filter(|_| !sum.meters.iter().any(|it| it.series.is_counter()))
        {
            let mut alignments = Vec::new();
            for power in &powers {
                let traces = Trace::spans(self.capture, power)?;
                let alignment =
                    Alignment::new(traces, &timeline, AlignOn::Clock, diagnostics, self.control);
                alignments.push(alignment.map_err(|unaligned| unaligned.error)?);
            }
            let inner = layers.regions.iter().chain(&layers.traced);
            let contents = self.capture.contents();
            evidence.show_alignments(
                contents,
                &alignments,
                &timeline,
                inner,
                AlignOn::Clock,
                self.control,
            )?;
        }
        let is_suspended = self
            .capture
            .manifest()
            .monitored
            .as_ref()
            .is_some_and(|it| !it.suspended_ns.is_empty());
        let meters = sum.meters.iter().filter(|_| !is_suspended);
        let sensors = Vec::from_iter(meters.map(|meter| self.sensor_of(meter, &layers.kinds)));
        let intervals = self.intervals((&layers, &timeline), &uuids, &sensors, &sum.budget)?;
        let source = PowerSource::Sensors(&sum, whole);
        let energies =
            energy::measure(&source, &intervals, &sum.budget, diagnostics, self.control)?;
        let clock = Clock {
            aligned_on: AlignOn::Clock,
            points: 0,
            offset_s: 0.0,
            offset_u95_s: resolution_s,
            drift_ppm: Some(0.0),
            drift_u95_ppm: Some(0.0),
            wander_s: 0.0,
            u95_s: resolution_s,
            residual_s: None,
            time_constant_s: 0.0,
            tie_error_s: None,
        };
        let notes = sum.budget.notes;
        Ok(Found { powers, uuids, layers, energies, markers: Markers::default(), clock, notes })
    }
}
