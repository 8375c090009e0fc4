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

/// Fewer different values share a factor by chance.
const MIN_VALUES_FOR_QUANTUM: usize = 8;

/// A period of fewer polls than this is too short for the polls to time its updates.
const MIN_POLLS_PER_PERIOD: f64 = 1.5;

/// A sensor that seldom repeats a value does not hold one by chance for this many updates and this
/// long.
const FROZEN_UPDATES: usize = 30;
const FROZEN_S: f64 = 5.0;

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
    pub is_counter: bool,
}

fn changes(series: Series<'_>, origin_ns: i64, poll_s: f64) -> Result<Vec<Change>> {
    let (mut changes, mut lacks_one) = (Vec::<Change>::new(), false);
    series.for_each(|time_ns, value| {
        if value.is_nan() || changes.len() > MAX_UPDATES {
            lacks_one = true;
            return;
        }
        let seen_s = seconds_between(origin_ns, time_ns);
        let follows_missing = std::mem::take(&mut lacks_one);
        let (polls, least_s) = if follows_missing { (3.5, 0.25) } else { (10.0, 1.0) };
        let is_bridged = |before_s: &f64| {
            series.is_counter() || seen_s - before_s <= (polls * poll_s).max(least_s)
        };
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
    let millionths = BTreeSet::from_iter(values.map(|value| (value * 1e6).round() as i128));
    let divisor = |mut one: u128, mut other: u128| {
        while other > 0 {
            (one, other) = (other, one % other);
        }
        one
    };
    let first = *millionths.first().filter(|_| millionths.len() >= MIN_VALUES_FOR_QUANTUM)?;
    Some(millionths.iter().map(|it| it.abs_diff(first)).fold(0, divisor) as f64 / 1e6)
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
            let count = ((change.until_s - time_s) / step_s + 0.01) as usize;
            list.extend((1..=count).take(MAX_UPDATES).map(|n| again(time_s + step_s * n as f64)));
        }
        if list.len() > MAX_UPDATES {
            break;
        }
    }
    list
}

/// The rise in which a counter wraps or is reset is passed over.
fn of_counter(changes: &[Change], update_period: UpdatePeriod, poll_s: f64) -> Vec<Update> {
    let (mut list, least_s) =
        (Vec::new(), POOLED_S.max(POOLED_POLLS * poll_s).min(poll_s.max(0.5) * 0.9));
    let time_stderr_s =
        if update_period == UpdatePeriod::EveryPoll { 0.0 } else { poll_s / 12_f64.sqrt() };
    let (mut from, mut follows_hole) = (None::<(f64, f64)>, false);
    let wraps = changes.windows(2).any(|pair| pair[1].value < pair[0].value);
    for (number, change) in
        changes.iter().enumerate().skip(usize::from(update_period != UpdatePeriod::EveryPoll))
    {
        let is_late =
            change.before_s.is_some_and(|it| change.seen_s - it > (10.0 * poll_s).max(1.0));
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

impl Updates {
    pub fn read(series: Series<'_>) -> Result<Self> {
        Self::with_period(series, None)
    }

    /// A steady power hides the period, which a certificate may know.
    pub fn with_period(series: Series<'_>, period_s: Option<f64>) -> Result<Self> {
        let (survey, address) = (Survey::of(series)?, series.address());
        let Some((origin_ns, _)) = survey.first.filter(|_| survey.poll_s > 0.0) else {
            let why = series.missing_reason().map(|why| format!(" ({why})")).unwrap_or_default();
            return Err(Error::input(
                format!("{address} has fewer than two readings{why}"),
                "choose another channel",
            ));
        };
        let (poll_s, is_counter) = (survey.poll_s, series.is_counter());
        let changes = changes(series, origin_ns, poll_s)?;
        let update_period = match period_s {
            Some(value) if value > MIN_POLLS_PER_PERIOD * poll_s => {
                UpdatePeriod::Regular(Bounded { value, u95: 0.0 })
            }
            Some(_) => UpdatePeriod::EveryPoll,
            None => update_period::update_period(&changes, poll_s),
        };
        let list = if is_counter { of_counter } else { of_power }(&changes, update_period, poll_s);
        if changes.len().max(list.len()) > MAX_UPDATES {
            return Err(Error::input(
                format!("{address} has more than {MAX_UPDATES} updates"),
                "use a shorter recording",
            ));
        } else if list.len() < 2 {
            return Err(Error::input(
                format!("the counter {address} hardly advances"),
                "record for longer, or choose another channel",
            ));
        }
        let period =
            if let UpdatePeriod::Regular(period) = update_period { Some(period) } else { None };
        let spacing_s = match update_period {
            UpdatePeriod::Regular(period) if !is_counter => period.value,
            _ => median(list.windows(2).map(|pair| pair[1].time_s - pair[0].time_s)).max(poll_s),
        };
        let quantum = quantum(spread(changes.len(), 10_000).map(|number| changes[number].value));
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
        let is_lively = 10 * runs().filter(|run| run.len() == 1).count() > 9 * runs().count();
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
