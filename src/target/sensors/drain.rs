//! Finds how often a card's sensor updates, and whether reading it drains its energy counter.
//!
//! On some cards each read of the counter or of the instant power costs the counter about 10 ms of
//! energy, for every reader. A burst of reads makes that loss large, and a rest shows that the
//! reads were its cause.

const BURST_POLL_S: f64 = 0.001;
/// Counted in reads, since the counter recovers whenever our thread is late.
const MIN_BURST_READS: usize = 100;
const MAX_BURST_S: f64 = 0.45;
const REST_S: f64 = 0.4;

/// They enclose two whole update periods.
const WANTED_UPDATES: usize = 3;

/// An undisturbed counter has been seen up to 4% below the same card's power.
const MIN_KEPT_SHARE: f64 = 0.9;

/// How far into an update period the read after the rest falls.
const READ_PHASE: f64 = 0.2;

#[derive(Debug, Clone, Copy)]
pub struct Reading {
    pub time_s: f64,
    pub joules: Option<f64>,
    pub watts: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Behaviour {
    /// Not known if the values did not change.
    pub update_s: Option<f64>,
    pub polling_drains: bool,
}

/// The readings on both sides of each change of a value.
fn updates(burst: &[Reading], value: fn(&Reading) -> Option<f64>) -> Vec<[Reading; 2]> {
    let differ =
        |pair: &&[Reading]| value(&pair[0]).zip(value(&pair[1])).is_some_and(|(a, b)| a != b);
    burst.windows(2).filter(differ).map(|pair| [pair[0], pair[1]]).collect()
}

/// The shortest, since an update that repeats the value goes unseen.
fn period_s(updates: &[[Reading; 2]]) -> Option<f64> {
    updates.windows(2).map(|pair| pair[1][1].time_s - pair[0][1].time_s).reduce(f64::min)
}

/// `read_after` waits so many seconds, and then reads the card.
pub fn examine(mut read_after: impl FnMut(f64) -> Reading) -> Behaviour {
    let mut burst = vec![read_after(0.0)];
    let first = burst[0];
    if first.watts.is_none() && first.joules.is_none() {
        return Behaviour::default();
    }
    let (of_power, of_counter, last) = loop {
        let last = read_after(BURST_POLL_S);
        burst.push(last);
        let of_power = updates(&burst, |reading| reading.watts);
        let of_counter = updates(&burst, |reading| reading.joules);
        let has_enough = (first.watts.is_none() || of_power.len() >= WANTED_UPDATES)
            && (first.joules.is_none() || of_counter.len() >= WANTED_UPDATES);
        if (has_enough && burst.len() >= MIN_BURST_READS)
            || last.time_s - first.time_s >= MAX_BURST_S
        {
            break (of_power, of_counter, last);
        }
    };
    let update_s = period_s(&of_power).or(period_s(&of_counter));
    let mut drains = || {
        let powers_w = Vec::from_iter(burst.iter().filter_map(|reading| reading.watts));
        let burst_w = powers_w.iter().sum::<f64>() / powers_w.len() as f64;
        // An update lies between two reads. Each share takes the bound that speaks against a drain.
        let (kept_share, [before_rest, at_rest]) = match of_counter[..] {
            [[_, from], .., [before_to, to]] => {
                let least_s = before_to.time_s - from.time_s;
                ((to.joules? - from.joules?) / (burst_w * least_s), [before_to, to])
            }
            [] if of_power.len() >= WANTED_UPDATES => (0.0, [last, last]),
            _ => return None,
        };
        if first.joules.is_none() || !(0.0..MIN_KEPT_SHARE).contains(&kept_share) {
            return None;
        }
        let period_s = period_s(&of_counter).or(update_s)?;
        let wake_s = at_rest.time_s + ((REST_S / period_s).ceil() + READ_PHASE) * period_s;
        let rested = read_after((wake_s - last.time_s).max(0.0));
        let most_s = rested.time_s - before_rest.time_s;
        let rest_w = last.watts?.midpoint(rested.watts?);
        let rested_share = (rested.joules? - at_rest.joules?) / (rest_w * most_s);
        Some(rested_share > kept_share.midpoint(MIN_KEPT_SHARE))
    };
    Behaviour { update_s, polling_drains: drains().unwrap_or(false) }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64Mcg;

    use super::*;

    /// A card of 300 W, read by a thread that is now and then 30 ms late.
    fn examined(update_s: f64, loss_s: f64, counter_gain: f64, seed: u64) -> Behaviour {
        let mut rng = Pcg64Mcg::seed_from_u64(seed);
        let (mut time_s, mut blind) = (rng.random::<f64>(), Vec::<(f64, f64)>::new());
        examine(|wait_s| {
            time_s += wait_s + if rng.random_bool(0.01) { 0.03 } else { 1e-4 };
            let update = (time_s / update_s).floor();
            let updated_s = update * update_s;
            let lost_s: f64 = blind.iter().map(|it| (it.1.min(updated_s) - it.0).max(0.0)).sum();
            let from_s = blind.last().map_or(time_s, |it| it.1.max(time_s));
            blind.push((from_s, time_s + loss_s));
            let joules = counter_gain * 300.0 * (updated_s - 0.96 * lost_s);
            Reading { time_s, joules: Some(joules), watts: Some(300.0 + 0.01 * (update % 3.0)) }
        })
    }

    #[test]
    fn a_drain_is_found_and_a_sound_low_or_stuck_counter_is_not_taken_for_one() {
        for seed in 0..200 {
            for update_s in [0.02, 0.1] {
                let drains = |loss_s, gain| examined(update_s, loss_s, gain, seed).polling_drains;
                assert!(drains(0.01, 1.0), "{update_s} {seed}");
                assert!([1.0, 0.96, 0.5, 0.0].iter().all(|&gain| !drains(0.0, gain)), "{seed}");
            }
        }
    }

    #[test]
    fn the_update_period_is_never_taken_for_longer_than_it_is() {
        let periods_s = (0..50).map(|seed| examined(0.1, 0.0, 1.0, seed).update_s.unwrap());
        assert!(periods_s.into_iter().all(|period_s| (0.06..0.12).contains(&period_s)));
    }
}
