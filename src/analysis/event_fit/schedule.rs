//! What ran at each moment, as a sequence of states.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

/// A card keeps its clocks for about this long after its work, or for so many of a slow sensor's
/// updates as far as that can tell.
const READY_S: f64 = 1.0;
const READY_RESOLUTIONS: f64 = 4.0;

/// A pause of fewer updates is never read alone.
const PAUSE_RESOLUTIONS: f64 = 2.0;

/// How a kind of event bears on the power.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Work on the card, which idles where there is none.
    Kernel,
    /// A part of a program that has a power of its own, and may hold others.
    Phase,
    /// A part of a program whose kernels are all listed. They may draw a little more or less in it.
    Context,
}

/// One occurrence.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub start_s: f64,
    pub end_s: f64,
    pub kind: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Idling {
    /// Before the first event.
    Cold,
    /// Briefly, between events.
    Pause,
    /// At the start of a longer pause, or after the last event.
    Ready,
    /// In the rest of those.
    Rest,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct State {
    /// In order, each with the number of its occurrences.
    pub running: Vec<(u32, u32)>,
    /// `None` while there is work.
    pub idling: Option<Idling>,
}

#[derive(Debug, Default)]
pub struct Schedule {
    pub roles: Vec<Role>,
    pub states: Vec<State>,
    /// From the start of the first work to the end of the last.
    pub run_s: [f64; 2],
    /// Each state lasts until the next start. The first has lasted for ever.
    starts_s: Vec<f64>,
    sequence: Vec<u32>,
}

/// Gives each time from which other events run, and those. `spans` are in order of their starts.
fn sweep(spans: impl Iterator<Item = Span>, mut each: impl FnMut(f64, &[(u32, u32)])) {
    // Times are ordered as whole nanoseconds, which a heap can compare.
    let tick = |time_s: f64| (time_s * 1e9).round() as i64;
    let mut spans = spans.filter(|span| tick(span.start_s) < tick(span.end_s)).peekable();
    let (mut ends, mut running) =
        (BinaryHeap::<Reverse<(i64, u32)>>::new(), Vec::<(u32, u32)>::new());
    loop {
        let next = [spans.peek().map(|span| tick(span.start_s)), ends.peek().map(|end| end.0.0)];
        let Some(now) = next.into_iter().flatten().min() else { return };
        while let Some(&Reverse((_, kind))) = ends.peek().filter(|end| end.0.0 <= now) {
            ends.pop();
            running.retain_mut(|own| {
                own.1 -= u32::from(own.0 == kind);
                own.1 > 0
            });
        }
        while let Some(span) = spans.next_if(|span| tick(span.start_s) <= now) {
            ends.push(Reverse((tick(span.end_s), span.kind)));
            match running.binary_search_by_key(&span.kind, |own| own.0) {
                Ok(place) => running[place].1 += 1,
                Err(place) => running.insert(place, (span.kind, 1)),
            }
        }
        each(now as f64 / 1e9, &running);
    }
}

impl Schedule {
    /// `spans` are in order of their starts.
    pub fn new(spans: impl Iterator<Item = Span>, roles: Vec<Role>, resolution_s: f64) -> Self {
        let mut schedule = Self { roles, run_s: [f64::NAN; 2], ..Self::default() };
        let mut numbers = HashMap::<State, u32>::new();
        let mut push = |schedule: &mut Self, start_s: f64, running: Vec<(u32, u32)>, idling| {
            let number = numbers.entry(State { running, idling }).or_insert_with_key(|state| {
                schedule.states.push(state.clone());
                schedule.states.len() as u32 - 1
            });
            schedule.starts_s.push(start_s);
            schedule.sequence.push(*number);
        };
        // The kind of a pause is known only at its end, so its changes of context wait.
        let mut waiting = vec![(f64::NEG_INFINITY, Vec::new())];
        let mut change = |schedule: &mut Self, now_s: f64, running: &[(u32, u32)]| {
            let is_work = |own: &(u32, u32)| schedule.roles[own.0 as usize] != Role::Context;
            if now_s.is_finite() && !running.iter().any(is_work) {
                return waiting.push((now_s, running.to_vec()));
            }
            let since_s = waiting.first().map_or(now_s, |first| first.0);
            let rest_s = since_s + READY_S.max(READY_RESOLUTIONS * resolution_s);
            let before_rest = waiting.partition_point(|it| it.0 <= rest_s);
            if since_s.is_finite() && rest_s < now_s {
                waiting.insert(before_rest, (rest_s, waiting[before_rest - 1].1.clone()));
            }
            for (number, (start_s, running)) in waiting.drain(..).enumerate() {
                let idling = match () {
                    () if since_s.is_infinite() => Idling::Cold,
                    () if now_s - since_s < PAUSE_RESOLUTIONS * resolution_s => Idling::Pause,
                    () if number < before_rest => Idling::Ready,
                    () => Idling::Rest,
                };
                push(schedule, start_s, running, Some(idling));
            }
            if now_s.is_finite() {
                schedule.run_s[0] = schedule.run_s[0].min(now_s);
                push(schedule, now_s, running.to_vec(), None);
            } else {
                schedule.run_s[1] = since_s;
            }
        };
        sweep(spans, |now_s, running| change(&mut schedule, now_s, running));
        change(&mut schedule, f64::INFINITY, &[]);
        schedule
    }

    /// The states between two times, each with its number and its own part of that time.
    pub fn between(&self, [from_s, to_s]: [f64; 2]) -> impl Iterator<Item = (usize, [f64; 2])> {
        let first = self.starts_s.partition_point(|&start_s| start_s <= from_s) - 1;
        let places = (first..self.starts_s.len()).take_while(move |&it| self.starts_s[it] < to_s);
        places.map(move |place| {
            let end_s = self.starts_s.get(place + 1).map_or(to_s, |&end_s| end_s.min(to_s));
            (self.sequence[place] as usize, [self.starts_s[place].max(from_s), end_s])
        })
    }

    pub fn kernels_in<'a>(&'a self, state: &'a State) -> impl Iterator<Item = (u32, u32)> + 'a {
        state.running.iter().copied().filter(|own| self.roles[own.0 as usize] == Role::Kernel)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_are_told_by_their_length_and_a_context_is_no_work() {
        let spans = [(0.5, 9.0, 1), (1.0, 1.5, 0), (1.25, 2.0, 0), (2.125, 3.0, 0), (6.0, 7.0, 0)];
        let spans = spans.map(|(start_s, end_s, kind)| Span { start_s, end_s, kind });
        let schedule = Schedule::new(spans.into_iter(), vec![Role::Kernel, Role::Context], 0.1);
        let seen = schedule.between([0.0, 10.0]).map(|(number, [start_s, _])| {
            let state = &schedule.states[number];
            (start_s, state.idling, schedule.kernels_in(state).map(|own| own.1).sum::<u32>())
        });
        let [cold, pause, ready, rest] =
            [Idling::Cold, Idling::Pause, Idling::Ready, Idling::Rest].map(Some);
        #[rustfmt::skip]
        let expected = [
            (0.0, cold, 0), (0.5, cold, 0), (1.0, None, 1), (1.25, None, 2), (1.5, None, 1),
            (2.0, pause, 0), (2.125, None, 1), (3.0, ready, 0), (4.0, rest, 0), (6.0, None, 1),
            (7.0, ready, 0), (8.0, rest, 0), (9.0, rest, 0),
        ];
        assert_eq!(Vec::from_iter(seen), expected);
        assert_eq!(schedule.run_s, [1.0, 7.0]);
    }
}
