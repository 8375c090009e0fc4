//! Where each stream lies on the common axis, and on what grounds.
#![allow(missing_docs)]

use crate::analysis::align::evidence::StreamSync;
use crate::signal::{Source, seconds_between, to_ns};
use crate::store::Capture;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// It is the main stream, or shares its clock.
    SameClock,
    /// Through the analysis's alignment.
    Aligned,
    /// By when the host saw each begin.
    HostClock,
    /// By its own timestamps, whose clock may differ.
    Timestamps,
    /// Nothing relates them, so they only begin together.
    Unrelated,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Placing {
    pub basis: Basis,
    /// A moment on the stream's own clock, and on the axis.
    own_ns: i64,
    at_s: f64,
    rate: f64,
}

impl Placing {
    pub(crate) fn axis_s(self, own_ns: i64) -> f64 {
        self.at_s + self.rate * seconds_between(self.own_ns, own_ns)
    }

    pub(crate) fn own_ns(self, axis_s: f64) -> i64 {
        self.own_ns.saturating_add(to_ns((axis_s - self.at_s) / self.rate))
    }

    /// A time of the axis as results and commands give it: on the stream's own.
    pub fn to_own_s(self, axis_s: f64) -> f64 {
        seconds_between(0, self.own_ns(axis_s))
    }

    pub fn to_axis_s(self, own_s: f64) -> f64 {
        self.axis_s(to_ns(own_s))
    }
}

/// `extents_ns` has each stream's first and last time, if it has samples. The axis counts from the
/// main stream's first sample, unless that has a tie of its own.
pub fn of_all(
    capture: &Capture,
    extents_ns: &[Option<(i64, i64)>],
    main: usize,
    syncs: &[StreamSync],
) -> Vec<Placing> {
    let (contents, clocks) = (capture.contents(), &capture.manifest().clocks);
    let extent_ns = |stream: usize| extents_ns[stream].unwrap_or((0, 0));
    // The stream's time less the host's.
    let lead_ns = |stream: usize| {
        let syncs = contents.syncs_to(stream);
        let clock = syncs.map_or(&*contents.streams[stream].clock, |_| crate::signal::EVENT_CLOCK);
        let seen = clocks.iter().find(|seen| seen.clock == clock)?;
        syncs
            .map_or(seen.ticks_ns, |syncs| syncs.to_host_ns(seen.ticks_ns))
            .checked_sub(seen.host_ns)
    };
    let synced_origin_ns = syncs.iter().find(|sync| sync.stream == main).map(|sync| {
        let (own_ns, at_s) = sync.moments[0];
        own_ns.saturating_sub(to_ns(at_s))
    });
    // Two moments on the stream's clock and on the main one's, by a saved alignment.
    let saved_moments = |stream: usize| {
        let clocks = |pair: [usize; 2]| pair.map(|it| &contents.streams[it].clock);
        contents.alignments.iter().rev().find_map(|saved| {
            let (pair, syncs) =
                (clocks([saved.stream, saved.reference?]), [saved.syncs[0], saved.syncs[1]]);
            if pair == clocks([stream, main]) {
                Some(syncs.map(|sync| (sync.host_ns, sync.device_ns)))
            } else {
                (pair == clocks([main, stream]))
                    .then(|| syncs.map(|sync| (sync.device_ns, sync.host_ns)))
            }
        })
    };
    let place = |stream: usize| {
        let ((start_ns, end_ns), (first_ns, last_ns)) = (extent_ns(main), extent_ns(stream));
        let origin_ns = synced_origin_ns.unwrap_or(start_ns);
        let from = |basis, own_ns| Placing { basis, own_ns, at_s: 0.0, rate: 1.0 };
        if contents.streams[stream].clock == contents.streams[main].clock {
            from(Basis::SameClock, origin_ns)
        } else if let Some(sync) = syncs.iter().find(|sync| sync.stream == stream) {
            let [(own_ns, at_s), (later_ns, later_s)] = sync.moments;
            let rate = (later_s - at_s) / seconds_between(own_ns, later_ns);
            Placing { basis: Basis::Aligned, own_ns, at_s, rate }
        } else if let Some([(own_ns, main_ns), (later_ns, main_later_ns)]) = saved_moments(stream) {
            let rate = seconds_between(main_ns, main_later_ns) / seconds_between(own_ns, later_ns);
            Placing {
                basis: Basis::Aligned,
                own_ns,
                at_s: seconds_between(origin_ns, main_ns),
                rate,
            }
        } else if let Some((own_ns, main_ns)) = lead_ns(stream).zip(lead_ns(main)) {
            from(Basis::HostClock, origin_ns.saturating_sub(main_ns).saturating_add(own_ns))
        } else if first_ns <= end_ns && origin_ns <= last_ns {
            from(Basis::Timestamps, origin_ns)
        } else {
            from(Basis::Unrelated, first_ns)
        }
    };
    (0..extents_ns.len()).map(place).collect()
}
