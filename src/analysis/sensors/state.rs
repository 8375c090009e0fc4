//! Clocks, temperatures, counters and throttling, during calls or a command.

use serde::Serialize;

use super::survey::Series;
use crate::signal::sensor::THROTTLES;
use crate::signal::{
    Channel, Measurand, Quantity, Reading, Result, Source, Stream, seconds_between,
};

/// NVML's utilisation covers the last sixth of a second or more, so it is taken only from the
/// second half of an interval that is at least this long.
const MIN_UTILIZATION_S: f64 = 0.5;

/// A counter, clock or temperature, averaged over a kernel's calls or over a command.
#[derive(Debug, Clone, PartialEq, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Counter {
    /// A channel's address, or `ncu:` and the name of an imported metric.
    pub name: String,
    /// Its SI unit.
    pub unit: Option<String>,
    /// Its mean.
    pub value: Option<f64>,
    /// Why there is no value, if there is none.
    pub missing: Option<String>,
    #[serde(skip)]
    pub(crate) measurand: Option<Measurand>,
}

/// Some time on the events' clock, and the group that it counts towards.
#[derive(Debug, Clone, Copy)]
pub struct Interval {
    pub from_ns: i64,
    pub to_ns: i64,
    pub group: usize,
}

#[derive(Debug, Default)]
pub struct States {
    /// A list for each group.
    pub counters: Vec<Vec<Counter>>,
    /// For each interval, the bits of [`THROTTLES`] that were set in it or next to it.
    pub throttles: Vec<u64>,
}

impl States {
    /// The reasons for all the throttling, or `None` if there was none.
    pub fn throttled_by(&self) -> Option<String> {
        let seen =
            THROTTLES.iter().filter(|(bit, _)| self.throttles.iter().any(|bits| bits & bit != 0));
        Some(seen.map(|throttle| throttle.1).collect::<Vec<_>>().join(", "))
            .filter(|reasons| !reasons.is_empty())
    }
}

/// Calls `each` with every row's interval since the row before, its values at both ends, and the
/// position of each interval that it touches.
fn sweep(
    series: Series<'_>,
    intervals: &[Interval],
    mut each: impl FnMut(usize, (i64, i64), [f64; 2]),
) -> Result<()> {
    let (mut last, mut next, mut open) = (None, 0, Vec::new());
    series.for_each(|time_ns, value| {
        let Some((last_ns, last_value)) = last.replace((time_ns, value)) else { return };
        while intervals.get(next).is_some_and(|interval| interval.from_ns < time_ns) {
            open.push(next);
            next += 1;
        }
        open.retain(|&position| intervals[position].to_ns > last_ns);
        open.iter().for_each(|&position| each(position, (last_ns, time_ns), [last_value, value]));
    })
}

/// For how long a row's value counts towards an interval.
fn weight_s(
    reading: Reading,
    is_utilization: bool,
    interval: Interval,
    (from_ns, to_ns): (i64, i64),
) -> f64 {
    let is_within = |start_ns: i64| start_ns <= from_ns && to_ns <= interval.to_ns;
    let counts = match reading {
        Reading::Mean => is_within(interval.from_ns),
        _ if is_utilization => {
            seconds_between(interval.from_ns, interval.to_ns) >= MIN_UTILIZATION_S
                && is_within(interval.from_ns.midpoint(interval.to_ns))
        }
        _ => true,
    };
    if counts {
        seconds_between(from_ns.max(interval.from_ns), to_ns.min(interval.to_ns))
    } else {
        0.0
    }
}

fn means(
    series: Series<'_>,
    intervals: &[Interval],
    groups: usize,
) -> Result<Vec<Result<f64, String>>> {
    // The weighted sum, the time that has values, and whether any row would have counted.
    let mut sums = vec![(0.0, 0.0, false); groups];
    let measurand = series.source.contents().streams[series.stream].measurand(series.channel);
    let is_utilization = measurand.is_some_and(|it| it.quantity == Quantity::Utilization);
    sweep(series, intervals, |position, interval_ns, [_, value]| {
        let weight_s =
            weight_s(series.about().reading, is_utilization, intervals[position], interval_ns);
        let (sum, time_s, is_sampled) = &mut sums[intervals[position].group];
        *is_sampled |= weight_s > 0.0;
        if value.is_finite() {
            (*sum, *time_s) = (*sum + value * weight_s, *time_s + weight_s);
        }
    })?;
    let mean = |(sum, time_s, is_sampled): (f64, f64, bool)| match series.missing_reason() {
        _ if time_s > 0.0 => Ok(sum / time_s),
        Some(reason) if is_sampled => Err(reason),
        _ => Err("too brief for its interval".to_owned()),
    };
    Ok(sums.into_iter().map(mean).collect())
}

/// `intervals` are in order of their starts. Only streams that pass `is_wanted` are read, and
/// only those that pass `may_throttle` count for throttling.
pub fn during(
    source: &dyn Source,
    intervals: &[Interval],
    groups: usize,
    is_wanted: impl Fn(&Stream) -> bool,
    may_throttle: impl Fn(&Stream) -> bool,
) -> Result<States> {
    let mut states =
        States { counters: vec![Vec::new(); groups], throttles: vec![0; intervals.len()] };
    let contents = source.contents();
    for (stream, about) in contents.streams.iter().enumerate().filter(|(_, about)| is_wanted(about))
    {
        let Some(syncs) = contents.syncs_to(stream) else { continue };
        let on_its_clock = |it: &Interval| Interval {
            from_ns: syncs.to_host_ns(it.from_ns),
            to_ns: syncs.to_host_ns(it.to_ns),
            ..*it
        };
        let intervals: Vec<Interval> = intervals.iter().map(on_its_clock).collect();
        for (channel, Channel { unit, .. }) in
            about.channels.iter().enumerate().filter(|(_, it)| it.domain.is_none())
        {
            let series = Series { source, stream, channel };
            if about.quantity(channel) != Some(Quantity::ThrottleReasons) {
                for (list, mean) in
                    states.counters.iter_mut().zip(means(series, &intervals, groups)?)
                {
                    list.push(Counter {
                        name: about.address(channel),
                        unit: unit.clone(),
                        value: mean.clone().ok(),
                        missing: mean.err(),
                        measurand: about.measurand(channel),
                    });
                }
            } else if may_throttle(about) {
                let slowing = THROTTLES.iter().fold(0, |bits, throttle| bits | throttle.0);
                sweep(series, &intervals, |position, _, [before, after]| {
                    states.throttles[position] |= (before as u64 | after as u64) & slowing;
                })?;
            }
        }
    }
    Ok(states)
}
