//! Occurrences of one region that run at once, as a server's requests do. Each moment's energy is
//! split equally among them, so that together they have it once.

use std::collections::BTreeMap;
use std::ops::Range;

use super::calls::{Call, Flag};
use crate::signal::{Event, seconds_between};

#[derive(Debug, Default)]
pub struct Overlaps {
    /// In none of these does an occurrence begin or end.
    pub pieces_ns: Vec<(i64, i64)>,
    /// How many run in each piece.
    concurrent: Vec<f64>,
    /// The position of each event that overlaps another, and its pieces.
    members: Vec<(usize, Range<usize>)>,
}

impl Overlaps {
    /// `events` are in order of their starts.
    pub fn of(events: &[Event]) -> Self {
        let mut by_name = BTreeMap::<_, Vec<usize>>::new();
        for (position, event) in events.iter().enumerate() {
            by_name.entry((&event.name, &event.details.device)).or_default().push(position);
        }
        let mut overlaps = Self::default();
        for positions in by_name.values() {
            let mut busy_until_ns = i64::MIN;
            let clusters = positions.chunk_by(|&earlier, &later| {
                busy_until_ns = busy_until_ns.max(events[earlier].end_ns);
                events[later].start_ns < busy_until_ns
            });
            clusters.filter(|it| it.len() > 1).for_each(|cluster| overlaps.add(events, cluster));
        }
        overlaps
    }

    fn add(&mut self, events: &[Event], cluster: &[usize]) {
        let ends_of = |position: &usize| [events[*position].start_ns, events[*position].end_ns];
        let mut ends_ns = Vec::from_iter(cluster.iter().flat_map(ends_of));
        ends_ns.sort_unstable();
        ends_ns.dedup();
        let first = self.pieces_ns.len();
        let mut changes = vec![0.0; ends_ns.len()];
        for position in cluster {
            let [start, end] = ends_of(position).map(|ns| ends_ns.partition_point(|&it| it < ns));
            changes[start] += 1.0;
            changes[end] -= 1.0;
            self.members.push((*position, first + start..first + end));
        }
        let mut running = 0.0;
        for (pair, change) in ends_ns.windows(2).zip(changes) {
            running += change;
            self.pieces_ns.push((pair[0], pair[1]));
            self.concurrent.push(running);
        }
    }

    /// Each member's share of what its pieces hold.
    fn shares(&self, amounts: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut sums = vec![[0.0; 2]];
        for (amount, concurrent) in amounts.zip(&self.concurrent) {
            let [own, all] = sums[sums.len() - 1];
            let amount = if amount.is_finite() { amount } else { 0.0 };
            sums.push([own + amount / concurrent, all + amount]);
        }
        let share = |Range { start, end }: &Range<usize>| {
            (sums[*end][0] - sums[*start][0]) / (sums[*end][1] - sums[*start][1])
        };
        self.members.iter().map(|(_, pieces)| share(pieces)).collect()
    }

    /// Cuts the calls, each measured over all its time, down to their shares. `energies_j` are the
    /// pieces'.
    pub fn split(&self, calls: &mut [Call<'_>], energies_j: &[f64]) {
        let of_time = self.shares(self.pieces_ns.iter().map(|it| seconds_between(it.0, it.1)));
        let of_energy = self.shares(energies_j.iter().copied());
        for (((position, _), time), energy) in self.members.iter().zip(of_time).zip(of_energy) {
            let call = &mut calls[*position];
            let Some(measured) = call.measured.as_mut().filter(|_| time.is_finite()) else {
                continue;
            };
            call.share = if energy.is_finite() { energy } else { time };
            call.flags.push(Flag::Concurrent);
            let amounts = &mut measured.amounts;
            amounts.duration_s *= time;
            for (joules, above_j) in amounts.energy_j.iter_mut().zip(&mut amounts.above_idle_j) {
                let idle_j = *joules - *above_j;
                *joules *= call.share;
                *above_j = *joules - time * idle_j;
            }
            for error in measured.random.iter_mut().chain(&mut measured.shared) {
                *error = error.zeroed().plus(time, error);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::signal::REGION;

    #[test]
    fn each_moment_is_split_among_the_occurrences_of_one_name() {
        let times = [("a", 0, 4), ("b", 1, 3), ("a", 2, 6), ("a", 6, 8)];
        let overlaps =
            Overlaps::of(&times.map(|(name, from, to)| Event::new(REGION, name, from, to)));
        assert_eq!(overlaps.pieces_ns, [(0, 2), (2, 4), (4, 6)]);
        // The first has 10 + 15 of its 40 J, and the second 15 + 20 of its 50 J.
        assert_eq!(overlaps.shares([10.0, 30.0, 20.0].into_iter()), [0.625, 0.7]);
    }
}
