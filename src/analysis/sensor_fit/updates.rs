//! A sensor's updates, each once, as powers. Times are seconds from its first reading.

use std::collections::BTreeSet;

use super::update_period::{self, Change, UpdatePeriod};
use super::{Bounded, Reference};
use crate::analysis::sensors::{Series, Survey};
use crate::analysis::stats::{median, spread};
use crate::signal::{Error, Result, seconds_between};

/// Eleven hours at 100 a second, in about 300 MB.
const MAX_UPDATES: usize = 4_000_000;

/// A counter's rises are pooled over this long, and this many polls, so that the jitter of their
/// times is small beside them.
const POOLED_S: f64 = 0.05;
const POOLED_POLLS: f64 = 3.5;

/// Polls at least this far apart are not pooled. One may be early by the second share.
const UNPOOLED_POLL_S: f64 = 0.5;
const EARLY_POLL_SHARE: f64 = 0.1;

/// An update is due if it lacks less than this share of a period, which is the times' rounding.
const DUE_SHARE: f64 = 0.01;

/// Values are compared to this many parts of their unit, finer than any sensor's step.
const PARTS_PER_UNIT: f64 = 1e6;

/// So many values show their step as well as all would.
const MAX_VALUES_FOR_QUANTUM: usize = 10_000;

/// Fewer different values share a factor by chance.
const MIN_VALUES_FOR_QUANTUM: usize = 8;

/// A period of fewer polls than this is too short for the polls to time its updates.
const MIN_POLLS_PER_PERIOD: f64 = 1.5;

/// A sensor that seldom repeats a value does not hold one by chance for this many updates and this
/// long.
const FROZEN_UPDATES: usize = 30;
const FROZEN_S: f64 = 5.0;

/// A sensor seldom repeats a value if more than this share of its values last one update.
const MIN_LIVELY_SHARE: f64 = 0.9;

#[derive(Debug, Clone, Copy)]
pub struct Update {
    /// When it was made; for a counter, the middle of its span.
    pub time_s: f64,
    pub watts: f64,
    /// The time over which a counter rose; zero for a power.
    pub span_s: f64,
    /// The standard error of its time.
    pub time_stderr_s: f64,
    pub follows_hole: bool,
}

#[derive(Debug, Clone)]
pub struct Updates {
    pub origin_ns: i64,
    pub end_s: f64,
    pub list: Vec<Update>,
    pub poll_s: f64,
    pub period: Option<Bounded>,
    /// Whether nearly every reading was an update.
    pub outruns_polls: bool,
    /// The usual time between the list's entries.
    pub spacing_s: f64,
    /// The step of its values, in watts.
    pub quantum_w: Option<f64>,
    /// Whether the list has means over known spans, with no time unseen.
    pub is_counter: bool,
}

fn changes(series: Series<'_>, origin_ns: i64, survey: &Survey) -> Result<Vec<Change>> {
    let (mut changes, mut lacks_one) = (Vec::<Change>::new(), false);
    series.for_each(|time_ns, value| {
        if value.is_nan() || changes.len() > MAX_UPDATES {
            lacks_one = true;
            return;
        }
        let seen_s = seconds_between(origin_ns, time_ns);
        let follows_missing = std::mem::take(&mut lacks_one);
        let is_break = if follows_missing { Survey::is_hole } else { Survey::is_stall };
        let is_bridged =
            |before_s: &f64| series.is_counter() || !is_break(survey, seen_s - before_s);
        let before_s = changes.last().map(|it| it.until_s).filter(is_bridged);
        match changes.last_mut().filter(|last| last.value == value && before_s.is_some()) {
            Some(last) => last.until_s = seen_s,
            None => {
                changes.push(Change { value, before_s, seen_s, until_s: seen_s, follows_missing })
            }
        }
    })?;
    Ok(changes)
}

/// The largest step that divides every difference, to a millionth; `None` if few values differ.
pub fn quantum(values: impl Iterator<Item = f64>) -> Option<f64> {
    let millionths =
        BTreeSet::from_iter(values.map(|value| (value * PARTS_PER_UNIT).round() as i128));
    let divisor = |mut one: u128, mut other: u128| {
        while other > 0 {
            (one, other) = (other, one % other);
        }
        one
    };
    let first = *millionths.first().filter(|_| millionths.len() >= MIN_VALUES_FOR_QUANTUM)?;
    Some(millionths.iter().map(|it| it.abs_diff(first)).fold(0, divisor) as f64 / PARTS_PER_UNIT)
}

/// An update that repeats the value goes unseen, and is put where the update period says.
fn of_power(changes: &[Change], update_period: UpdatePeriod, poll_s: f64) -> Vec<Update> {
    let step_s = match update_period {
        UpdatePeriod::Regular(period) => period.value,
        UpdatePeriod::EveryPoll => poll_s,
        UpdatePeriod::Unclear => f64::INFINITY,
    };
    let mut list = Vec::new();
    for (number, change) in changes.iter().enumerate() {
        let time_s = update_period::time_s(changes, number, update_period);
        let time_stderr_s = match (update_period, change.before_s) {
            (UpdatePeriod::EveryPoll, _) => 0.0,
            (_, Some(before_s)) => (change.seen_s - before_s) / 12_f64.sqrt(),
            (_, None) => step_s.min(change.until_s - change.seen_s + poll_s) / 2.0,
        };
        let first = Update {
            time_s,
            watts: change.value,
            span_s: 0.0,
            time_stderr_s,
            follows_hole: change.before_s.is_none(),
        };
        let again = |time_s: f64| Update { time_s, follows_hole: false, ..first };
        list.push(first);
        if update_period == UpdatePeriod::Unclear {
            list.extend((change.until_s > change.seen_s).then(|| again(change.until_s)));
        } else if changes
            .get(number + 1)
            .is_some_and(|next| next.before_s.is_some() && !next.follows_missing)
        {
            let held_s = update_period::time_s(changes, number + 1, update_period) - time_s;
            let count = (held_s / step_s).round();
            list.extend(
                (1..count as usize)
                    .take(MAX_UPDATES)
                    .map(|n| again(time_s + held_s * n as f64 / count)),
            );
        } else {
            let count = ((change.until_s - time_s) / step_s + DUE_SHARE) as usize;
            list.extend((1..=count).take(MAX_UPDATES).map(|n| again(time_s + step_s * n as f64)));
        }
        if list.len() > MAX_UPDATES {
            break;
        }
    }
    list
}

/// The least time over which a counter's rises are pooled.
fn pooled_s(poll_s: f64) -> f64 {
    POOLED_S.max(POOLED_POLLS * poll_s).min(poll_s.max(UNPOOLED_POLL_S) * (1.0 - EARLY_POLL_SHARE))
}

/// Pools rows that are each the mean since the row before. What is left before a hole or the end
/// joins the pool before it.
fn of_rates(series: Series<'_>, origin_ns: i64, survey: &Survey) -> Result<(Vec<Update>, f64)> {
    let least_s = pooled_s(survey.poll_s);
    let (mut list, mut last_s, mut follows_hole) = (Vec::<Update>::new(), None::<f64>, false);
    let mut end_s = 0.0;
    // Each pool's start, end and energy.
    let mut pools = Vec::<[f64; 3]>::new();
    let mut close = |pools: &mut Vec<[f64; 3]>| {
        if let [.., before, last] = &mut pools[..]
            && last[1] - last[0] < least_s
        {
            *before = [before[0], last[1], before[2] + last[2]];
            pools.pop();
        }
        list.extend(pools.drain(..).filter(|pool| pool[1] > pool[0]).map(
            |[from_s, to_s, joules]| Update {
                time_s: from_s.midpoint(to_s),
                watts: joules / (to_s - from_s),
                span_s: to_s - from_s,
                time_stderr_s: 0.0,
                follows_hole: std::mem::take(&mut follows_hole),
            },
        ));
        follows_hole = !list.is_empty();
    };
    series.for_each(|time_ns, watts| {
        if watts.is_nan() || pools.len() > MAX_UPDATES {
            return;
        }
        end_s = seconds_between(origin_ns, time_ns);
        let Some(from_s) = last_s.replace(end_s) else { return };
        let joules = watts * (end_s - from_s);
        match pools.last_mut() {
            _ if survey.is_stall(end_s - from_s) => close(&mut pools),
            Some(pool) if pool[1] - pool[0] < least_s => *pool = [pool[0], end_s, pool[2] + joules],
            _ => pools.push([from_s, end_s, joules]),
        }
    })?;
    close(&mut pools);
    Ok((list, end_s))
}

/// The rise in which a counter wraps or is reset is passed over.
fn of_counter(changes: &[Change], update_period: UpdatePeriod, survey: &Survey) -> Vec<Update> {
    let (mut list, poll_s) = (Vec::new(), survey.poll_s);
    let least_s = pooled_s(poll_s);
    let time_stderr_s =
        if update_period == UpdatePeriod::EveryPoll { 0.0 } else { poll_s / 12_f64.sqrt() };
    let (mut from, mut follows_hole) = (None::<(f64, f64)>, false);
    let wraps = changes.windows(2).any(|pair| pair[1].value < pair[0].value);
    for (number, change) in
        changes.iter().enumerate().skip(usize::from(update_period != UpdatePeriod::EveryPoll))
    {
        let is_late = change.before_s.is_some_and(|it| survey.is_stall(change.seen_s - it));
        let to = (
            if is_late {
                change.seen_s
            } else {
                update_period::time_s(changes, number, update_period)
            },
            change.value,
        );
        // A long wait between polls may hide a whole wrap.
        follows_hole |= is_late && wraps;
        match from.filter(|_| change.value > changes[number - 1].value && !(is_late && wraps)) {
            Some((from_s, _)) if to.0 - from_s < least_s => continue,
            Some((from_s, from_j)) => {
                let (time_s, span_s) = (from_s.midpoint(to.0), to.0 - from_s);
                list.push(Update {
                    time_s,
                    watts: (to.1 - from_j) / span_s,
                    span_s,
                    time_stderr_s,
                    follows_hole: std::mem::take(&mut follows_hole),
                });
            }
            None => {}
        }
        from = Some(to);
    }
    list
}

/// With the time of its first reading.
fn surveyed(series: Series<'_>) -> Result<(Survey, i64)> {
    let survey = Survey::of(series)?;
    let first = survey.first.filter(|_| survey.poll_s > 0.0);
    first.map(|(origin_ns, _)| (survey, origin_ns)).ok_or_else(|| {
        let why = series.missing_reason().map(|why| format!(" ({why})")).unwrap_or_default();
        Error::input(
            format!("{} has fewer than two readings{why}", series.address()),
            "choose another channel",
        )
    })
}

fn check_count(series: Series<'_>, changes: usize, updates: usize) -> Result<()> {
    let address = series.address();
    if changes.max(updates) > MAX_UPDATES {
        Err(Error::input(
            format!("{address} has more than {MAX_UPDATES} updates"),
            "use a shorter recording",
        ))
    } else if updates < 2 {
        Err(Error::input(
            format!("the counter {address} hardly advances"),
            "record for longer, or choose another channel",
        ))
    } else {
        Ok(())
    }
}

impl Updates {
    pub fn read(series: Series<'_>) -> Result<Self> {
        Self::with_period(series, None)
    }

    /// As if each row were the mean since the one before, which also calms a noisy power.
    pub fn pooled(series: Series<'_>) -> Result<Self> {
        let (survey, origin_ns) = surveyed(series)?;
        let (list, end_s) = of_rates(series, origin_ns, &survey)?;
        check_count(series, list.len(), list.len())?;
        Ok(Self {
            origin_ns,
            end_s,
            spacing_s: median(list.iter().map(|update| update.span_s)),
            list,
            poll_s: survey.poll_s,
            period: None,
            outruns_polls: true,
            quantum_w: None,
            is_counter: true,
        })
    }

    /// A steady power hides the period, which a certificate may know.
    pub fn with_period(series: Series<'_>, period_s: Option<f64>) -> Result<Self> {
        if series.is_rate() {
            return Self::pooled(series);
        }
        let (survey, origin_ns) = surveyed(series)?;
        let (poll_s, is_counter) = (survey.poll_s, series.is_counter());
        let changes = changes(series, origin_ns, &survey)?;
        let update_period = match period_s {
            Some(value) if value > MIN_POLLS_PER_PERIOD * poll_s => {
                UpdatePeriod::Regular(Bounded { value, u95: 0.0 })
            }
            Some(_) => UpdatePeriod::EveryPoll,
            None => update_period::update_period(&changes, poll_s),
        };
        let list = if is_counter {
            of_counter(&changes, update_period, &survey)
        } else {
            of_power(&changes, update_period, poll_s)
        };
        check_count(series, changes.len(), list.len())?;
        let period =
            if let UpdatePeriod::Regular(period) = update_period { Some(period) } else { None };
        let spacing_s = match update_period {
            UpdatePeriod::Regular(period) if !is_counter => period.value,
            _ => median(list.windows(2).map(|pair| pair[1].time_s - pair[0].time_s)).max(poll_s),
        };
        let quantum = quantum(
            spread(changes.len(), MAX_VALUES_FOR_QUANTUM).map(|number| changes[number].value),
        );
        Ok(Self {
            origin_ns,
            end_s: changes[changes.len() - 1].until_s,
            list,
            poll_s,
            period,
            outruns_polls: update_period == UpdatePeriod::EveryPoll,
            spacing_s,
            quantum_w: quantum
                .map(|it| if is_counter { it / period.map_or(poll_s, |it| it.value) } else { it }),
            is_counter,
        })
    }

    /// The longest time for which a sensor that seldom repeats a value held one, if that is long.
    pub fn frozen_s(&self) -> Option<f64> {
        let runs = || self.list.chunk_by(|a, b| a.watts == b.watts && !b.follows_hole);
        let longest = runs().max_by_key(|run| run.len())?;
        let held_s = longest[longest.len() - 1].time_s - longest[0].time_s;
        let is_lively = runs().filter(|run| run.len() == 1).count() as f64
            > MIN_LIVELY_SHARE * runs().count() as f64;
        (is_lively && longest.len() >= FROZEN_UPDATES && held_s >= FROZEN_S).then_some(held_s)
    }

    /// A fast power's means over equal times.
    pub fn of_means(reference: &Reference, most: usize) -> Self {
        let spacing_s =
            reference.resolution_s.max(reference.step_s).max(reference.length_s() / most as f64);
        let update = |number: usize| {
            let from_s = reference.start_s + number as f64 * spacing_s;
            let watts = reference.mean_w(from_s, from_s + spacing_s);
            Update {
                time_s: from_s + spacing_s / 2.0,
                watts,
                span_s: spacing_s,
                time_stderr_s: 0.0,
                follows_hole: false,
            }
        };
        Self {
            origin_ns: reference.origin_ns,
            end_s: reference.start_s + reference.length_s(),
            list: (0..(reference.length_s() / spacing_s) as usize)
                .map(update)
                .filter(|it| it.watts.is_finite())
                .collect(),
            poll_s: spacing_s,
            period: None,
            outruns_polls: true,
            spacing_s,
            quantum_w: None,
            is_counter: false,
        }
    }
}
