//! The energy between any two of some given times, from a power or a counter, in one pass.

use super::survey::{STALL_POLLS, Series, Survey};
use crate::signal::{Reading, Result, Summary, seconds_between, to_ns};

/// A counter that stands for so many of its updates, and this long, has stalled.
const STANDSTILL_UPDATES: f64 = 3.0;
const MIN_STANDSTILL_S: f64 = 0.25;

/// A power is bridged across a stall of its polls up to this long, as some loggers pause.
const MIN_UNBRIDGED_S: f64 = 5.0;

/// A counter's single rises are timed too roughly to give a power, so it takes this many.
pub const UPDATES_PER_POWER: f64 = 4.0;

/// Two rows may have one time.
const MIN_LENGTH_S: f64 = 1e-9;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Seen {
    Joules(f64),
    /// Between two readings of a power.
    Slope {
        joules: f64,
        step_w: f64,
        is_stall: bool,
    },
    /// No value was read, or the counter was reset.
    Unread,
    /// The counter stood still. It may or may not catch up.
    Stalled,
    /// The counter rose faster than its device can draw.
    Impossible,
}

/// What has come together by some time.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sums {
    pub joules: f64,
    pub read_s: f64,
    pub stalled_s: f64,
    pub impossible_s: f64,
    /// The part of `read_s` in which the polls had stalled.
    pub bridged_s: f64,
    /// Of the steps between a power's readings.
    pub squared_steps_w2: f64,
}

impl Sums {
    fn plus(mut self, seen: Seen, length_s: f64, share: f64) -> Self {
        match seen {
            Seen::Joules(joules) => {
                self.joules += share * joules;
                self.read_s += share * length_s;
            }
            Seen::Slope { joules, step_w, is_stall } => {
                self.bridged_s += if is_stall { share * length_s } else { 0.0 };
                self.squared_steps_w2 += share * step_w * step_w;
                return self.plus(Seen::Joules(joules), length_s, share);
            }
            Seen::Stalled => self.stalled_s += share * length_s,
            Seen::Impossible => self.impossible_s += share * length_s,
            Seen::Unread => {}
        }
        self
    }
}

type Each<'a> = &'a mut dyn FnMut(i64, i64, Seen);

/// Straight lines between readings, which bridge a stray missing one.
fn power_pieces(series: Series<'_>, survey: &Survey, each: Each<'_>) -> Result<()> {
    let (mut last, mut lacks_one) = (None, false);
    let is_mean = series.is_rate() && series.about().reading == Reading::Mean;
    series.for_each(|time_ns, watts| {
        if watts.is_nan() {
            lacks_one = true;
            return;
        }
        let follows_missing = std::mem::take(&mut lacks_one);
        if let Some((last_ns, last_w)) = last.replace((time_ns, watts)) {
            let length_s = seconds_between(last_ns, time_ns);
            let is_unread = if follows_missing {
                survey.is_hole(length_s)
            } else {
                length_s > (STALL_POLLS * survey.poll_s).max(MIN_UNBRIDGED_S)
            };
            let joules = if is_mean { watts } else { watts.midpoint(last_w) } * length_s;
            let is_stall = !is_mean && survey.is_hole(length_s);
            let slope = Seen::Slope { joules, step_w: watts - last_w, is_stall };
            each(last_ns, time_ns, if is_unread { Seen::Unread } else { slope });
        } else if series.lead_ns() > 0 && !follows_missing {
            let from_ns = time_ns.saturating_sub(series.lead_ns());
            each(from_ns, time_ns, Seen::Joules(watts * seconds_between(from_ns, time_ns)));
        }
    })
}

/// Each rise is spread over the time since the rise before, in which it was used.
fn counter_pieces(series: Series<'_>, survey: &Survey, each: Each<'_>) -> Result<()> {
    let Some((first_ns, mut last_j)) = survey.first else { return Ok(()) };
    let update_ns = survey.update_s.map_or(0, to_ns);
    let grace_ns =
        survey.update_s.map(|update_s| to_ns(MIN_STANDSTILL_S.max(STANDSTILL_UPDATES * update_s)));
    let has_stalled =
        |from_ns: i64, to_ns: i64| grace_ns.is_none_or(|grace_ns| to_ns - from_ns > grace_ns);
    // Only the middle of a standstill is sure not to be the wait for an update.
    let stand = |each: Each<'_>, from_ns: i64, to_ns: i64, ends: bool| {
        let stalled_ns = grace_ns.map_or(to_ns, |grace_ns| to_ns.min(from_ns + grace_ns));
        let waking_ns =
            grace_ns.filter(|_| ends).map_or(to_ns, |grace_ns| stalled_ns.max(to_ns - grace_ns));
        each(from_ns, stalled_ns, Seen::Joules(0.0));
        each(stalled_ns, waking_ns, Seen::Stalled);
        each(waking_ns, to_ns, Seen::Joules(0.0));
    };
    let (mut changed_ns, mut read_ns, mut watts) = (first_ns, first_ns, 0.0);
    series.for_each(|time_ns, joules| {
        if joules.is_nan() {
            return;
        }
        if joules != last_j {
            let mut from_ns = changed_ns;
            if has_stalled(changed_ns, read_ns) {
                stand(each, changed_ns, read_ns, true);
                from_ns = read_ns;
            } else if changed_ns == first_ns {
                // The first value was already old when it was read.
                from_ns = from_ns.min(time_ns - update_ns);
            }
            // In a counter that is known to wrap, a long wait between polls may hide a whole turn.
            let may_have_wrapped =
                survey.falls && survey.is_stall(seconds_between(read_ns, time_ns));
            // An update may be seen up to a period early or late.
            let longest_s = seconds_between(from_ns, time_ns) + survey.resolution_s;
            let rise_j = joules - last_j;
            let seen = match series.about().impossible_w {
                _ if rise_j < 0.0 || may_have_wrapped => Seen::Unread,
                Some(limit_w) if rise_j > limit_w * longest_s => Seen::Impossible,
                _ => Seen::Joules(rise_j),
            };
            each(from_ns, time_ns, seen);
            if seen != Seen::Impossible {
                watts = rise_j.max(0.0) / seconds_between(from_ns, time_ns).max(MIN_LENGTH_S);
            }
            (changed_ns, last_j) = (time_ns, joules);
        }
        read_ns = time_ns;
    })?;
    if has_stalled(changed_ns, read_ns) {
        stand(each, changed_ns, read_ns, false);
    } else {
        each(changed_ns, read_ns, Seen::Joules(watts * seconds_between(changed_ns, read_ns)));
    }
    Ok(())
}

#[derive(Debug)]
pub struct Integral {
    times_ns: Vec<i64>,
    sums: Vec<Sums>,
    /// The highest power less the lowest.
    pub range_w: f64,
}

impl Integral {
    pub fn new(series: Series<'_>, survey: &Survey, mut times_ns: Vec<i64>) -> Result<Self> {
        times_ns.sort_unstable();
        times_ns.dedup();
        let (mut sums, mut total) = (Vec::with_capacity(times_ns.len()), Sums::default());
        let least_s =
            if series.is_counter() { UPDATES_PER_POWER * survey.resolution_s } else { 0.0 };
        let (mut powers_w, mut since) = (Summary::EMPTY, Sums::default());
        let each = &mut |from_ns: i64, to_ns: i64, seen: Seen| {
            let length_s = seconds_between(from_ns, to_ns);
            while let Some(&time_ns) = times_ns.get(sums.len()).filter(|&&time_ns| time_ns < to_ns)
            {
                let share = if time_ns > from_ns {
                    seconds_between(from_ns, time_ns) / length_s
                } else {
                    0.0
                };
                sums.push(total.plus(seen, length_s, share));
            }
            total = total.plus(seen, length_s, 1.0);
            if total.read_s - since.read_s > least_s {
                let watts = (total.joules - since.joules) / (total.read_s - since.read_s);
                (powers_w, since) = (powers_w.merged(Summary::of([watts].into_iter())), total);
            }
        };
        if series.is_counter() {
            counter_pieces(series, survey, each)
        } else {
            power_pieces(series, survey, each)
        }?;
        sums.resize(times_ns.len(), total);
        Ok(Self { times_ns, sums, range_w: (powers_w.max - powers_w.min).max(0.0) })
    }

    /// Over intervals whose ends are among the times that it was made for.
    pub fn over(&self, intervals_ns: &[(i64, i64)]) -> Sums {
        let at =
            |time_ns: i64| self.sums[self.times_ns.partition_point(|&other_ns| other_ns < time_ns)];
        intervals_ns.iter().fold(Sums::default(), |sum, &(from_ns, to_ns)| {
            let (from, to) = (at(from_ns), at(to_ns));
            Sums {
                joules: sum.joules + (to.joules - from.joules),
                read_s: sum.read_s + (to.read_s - from.read_s),
                stalled_s: sum.stalled_s + (to.stalled_s - from.stalled_s),
                impossible_s: sum.impossible_s + (to.impossible_s - from.impossible_s),
                bridged_s: sum.bridged_s + (to.bridged_s - from.bridged_s),
                squared_steps_w2: sum.squared_steps_w2
                    + (to.squared_steps_w2 - from.squared_steps_w2),
            }
        })
    }
}
