//! A capture as even slices of time: the mean of the reference and of each counter in each.

use super::table::{Piece, column_of, is_of_card, raw_sensor, workload_of};
use crate::analysis::align::{Alignment, Timeline};
use crate::analysis::certify::certified::Certified;
use crate::analysis::certify::channels::Quality;
use crate::analysis::energy::between;
use crate::analysis::pipeline::aligned::usual_alignment;
use crate::analysis::pipeline::analyze::Analyze;
use crate::analysis::pipeline::circuit::chosen_circuit;
use crate::analysis::pipeline::corrected;
use crate::analysis::sensors::Series;
use crate::analysis::trace::Trace;
use crate::signal::numbers::quantity;
use crate::signal::{
    Control, Diagnostics, Error, Event, KERNEL, MARKER, REGION, Reading, Result, Source, TRACED,
    seconds_between, to_ns,
};
use crate::store::Capture;

const MAX_SLICES: usize = 1_000_000;

/// A slice of which less was read has no value.
const MIN_READ_SHARE: f64 = 0.9;

/// Even slices on the events' clock.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Slices {
    pub from_ns: i64,
    pub length_s: f64,
    pub count: usize,
}

/// Each slice's integral of some values, and the share of it that they cover.
pub(crate) struct Sums(Slices, Vec<[f64; 2]>);

impl Slices {
    /// From the first event to the last.
    pub fn over(events: &[Event], length_s: f64) -> Result<Self> {
        let from_ns = events
            .first()
            .ok_or_else(|| {
                Error::input("the capture has no events", "make it with `run` or `monitor`")
            })?
            .start_ns;
        let count =
            (seconds_between(from_ns, events.iter().map(|it| it.end_ns).max().unwrap_or(from_ns))
                / length_s) as usize;
        if !(1..=MAX_SLICES).contains(&count) || length_s <= 0.0 {
            return Err(Error::input(
                format!("slices of {length_s} s would make {count} rows"),
                format!("choose a length that makes 1 to {MAX_SLICES}"),
            ));
        }
        Ok(Self { from_ns, length_s, count })
    }

    /// Each slice that an interval touches, with the share of the slice that it covers.
    fn touched(self, from_ns: i64, to_ns: i64) -> impl Iterator<Item = (usize, f64)> {
        let [from, to] =
            [from_ns, to_ns].map(|it| seconds_between(self.from_ns, it) / self.length_s);
        (from as usize..(to.ceil() as usize).min(self.count))
            .map(move |it| (it, to.min(it as f64 + 1.0) - from.max(it as f64)))
    }

    pub fn sums(self) -> Sums {
        Sums(self, vec![[0.0; 2]; self.count])
    }

    /// Of one of the target's own channels.
    pub fn means(self, series: Series<'_>) -> Result<Vec<f64>> {
        let (mut sums, mut last) = (self.sums(), None::<(i64, f64)>);
        let Some(syncs) = series.source.contents().syncs_to(series.stream) else {
            return Ok(sums.means());
        };
        series.for_each(|time_ns, value| {
            let time_ns = syncs.to_device_ns(time_ns);
            if let Some((last_ns, held)) = last.replace((time_ns, value)) {
                sums.add(
                    last_ns,
                    time_ns,
                    if series.about().reading == Reading::Mean { value } else { held },
                );
            }
        })?;
        Ok(sums.means())
    }
}

impl Sums {
    pub fn add(&mut self, from_ns: i64, to_ns: i64, value: f64) {
        for (slice, share) in self.0.touched(from_ns, to_ns).filter(|_| value.is_finite()) {
            self.1[slice] = [self.1[slice][0] + share * value, self.1[slice][1] + share];
        }
    }

    pub fn means(&self) -> Vec<f64> {
        self.1
            .iter()
            .map(|[sum, share]| if *share >= MIN_READ_SHARE { sum / share } else { f64::NAN })
            .collect()
    }
}

/// The aligned reference's mean in the slices of each length.
pub(crate) struct Referenced {
    pub powers_w: Vec<Vec<f64>>,
    pub quality: Quality,
    pub is_sensor: bool,
    pub resolution_s: f64,
}

pub(crate) fn reference(
    capture: &Capture,
    request: &Analyze,
    certified: &[Certified],
    all_slices: &[Slices],
    diagnostics: &mut Diagnostics,
    control: &Control,
) -> Result<Referenced> {
    let (events, circuit) =
        (capture.events()?, chosen_circuit(request.circuit.as_deref(), capture, diagnostics)?);
    let (powers, timeline) = (
        corrected::powers(capture, request.power.as_deref(), circuit.as_ref(), certified)?,
        Timeline::new(&events),
    );
    let is_sensor = capture.contents().syncs_to(powers[0].stream).is_some();
    if timeline.events.is_empty() {
        return Err(Error::input("the capture has no kernels or markers", "make it with `run`"));
    }
    let on = usual_alignment(capture, &powers[0], &timeline);
    let (mut powers_w, mut resolution_s) =
        (Vec::from_iter(all_slices.iter().map(|it| vec![0.0; it.count])), 0.0_f64);
    for power in &powers {
        let alignment =
            Alignment::new(Trace::spans(capture, power)?, &timeline, on, diagnostics, control)
                .map_err(|it| it.error)?;
        resolution_s = resolution_s.max(alignment.main().0.resolution_s);
        for (slices, powers_w) in all_slices.iter().zip(&mut powers_w) {
            for (slice, watts) in powers_w.iter_mut().enumerate() {
                control.step("slicing", slice, slices.count)?;
                let from_s = seconds_between(timeline.origin_ns, slices.from_ns)
                    + slice as f64 * slices.length_s;
                let (joules, length_s) = between(&alignment, from_s, from_s + slices.length_s)?;
                *watts += joules / length_s;
            }
        }
    }
    Ok(Referenced {
        powers_w,
        quality: Quality::of(capture, &powers, circuit.as_ref(), diagnostics)?,
        is_sensor,
        resolution_s,
    })
}

/// For each slice, the event of these kinds that covers most of it, if one covers any.
fn leading<'a>(slices: Slices, events: &'a [Event], kinds: &[&str]) -> Vec<Option<&'a Event>> {
    let mut leading = vec![(0.0, None); slices.count];
    for event in events.iter().filter(|it| kinds.contains(&it.kind.as_str())) {
        for (slice, share) in slices.touched(event.start_ns, event.end_ns) {
            if share >= leading[slice].0 {
                leading[slice] = (share, Some(event));
            }
        }
    }
    leading.into_iter().map(|it| it.1).collect()
}

pub(crate) fn of_capture(
    mut capture: Capture,
    request: &Analyze,
    slice_s: f64,
    diagnostics: &mut Diagnostics,
    control: &Control,
) -> Result<Piece> {
    diagnostics.extend(capture.diagnostics());
    let certified = Certified::all(&mut capture, &request.certificates, diagnostics)?;
    let (events, contents) = (capture.events()?, capture.contents());
    let slices = Slices::over(&events, slice_s)?;
    let Referenced { mut powers_w, quality, is_sensor, resolution_s } =
        reference(&capture, request, &certified, &[slices], diagnostics, control)?;
    if slice_s < if is_sensor { 4.0 } else { 1.0 } * resolution_s {
        let cause = format!(
            "the reference has an update only every {}, too seldom for slices of {}",
            quantity(resolution_s, "s"),
            quantity(slice_s, "s")
        );
        return Err(Error::input(
            cause,
            "lengthen --slice, to four values of a built-in sensor; `model online` estimates finer",
        ));
    }
    let (powers_w, unit) = (powers_w.remove(0), |unit: &str| Some(unit.to_owned()));
    let u95_w = powers_w
        .iter()
        .map(|watts| (quality.gain_u95 * watts).hypot(quality.offset_u95_w))
        .map(|it| if it > 0.0 { it } else { f64::NAN })
        .collect();
    let times_s =
        (0..slices.count).map(|it| seconds_between(0, to_ns(it as f64 * slice_s))).collect();
    let mut columns = vec![
        (("time".to_owned(), unit("s")), times_s),
        (("duration".to_owned(), unit("s")), vec![slice_s; slices.count]),
        (("power".to_owned(), unit("W")), powers_w),
        (("power_u95".to_owned(), unit("W")), u95_w),
    ];
    let sensor = raw_sensor(&capture);
    columns.extend(
        sensor
            .map(|it| slices.means(it))
            .transpose()?
            .map(|it| (("sensor".to_owned(), unit("W")), it)),
    );
    let own = sensor.and_then(|it| contents.streams[it.stream].sensor.as_ref()?.device.as_ref());
    let is_of_card = is_of_card(|wanted| contents.streams.iter().any(|it| it.has(wanted)));
    for (stream, about) in contents.streams.iter().enumerate().filter(|it| {
        it.1.sensor.as_ref().is_some_and(|it| it.device.is_none() || it.device.as_ref() == own)
    }) {
        for (channel, it) in about.channels.iter().enumerate().filter(|it| it.1.domain.is_none()) {
            if let Some(name) =
                column_of(&about.address(channel), about.measurand(channel), is_of_card)
            {
                columns.push((
                    (name, it.unit.clone()),
                    slices.means(Series { source: &capture, stream, channel })?,
                ));
            }
        }
    }
    columns.retain(|it| it.1.iter().any(|value| value.is_finite()));
    let name = |(outer, inner): (Option<&Event>, Option<&Event>)| match outer {
        Some(it) if it.kind == KERNEL => {
            [workload_of(&it.name, &it.details.parameters), inner.unwrap_or(it).name.clone()]
        }
        other => [(); 2].map(|()| other.map_or("idle", |it| &it.kind).to_owned()),
    };
    let names = leading(slices, &events, &[KERNEL, MARKER, crate::signal::SETUP])
        .into_iter()
        .zip(leading(slices, &events, &[REGION, TRACED]))
        .map(name)
        .collect();
    Ok(Piece {
        simulated: contents.simulated,
        covers: quality.coverage.summary(),
        source: None,
        keeps_workload: false,
        names,
        columns,
    })
}
