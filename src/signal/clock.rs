//! Time is integer nanoseconds on a named clock. An origin is subtracted before going to `f64`.

use std::time::Instant;

use serde::{Deserialize, Serialize};

pub const NS_PER_S: f64 = 1e9;

pub fn seconds_between(from_ns: i64, to_ns: i64) -> f64 {
    to_ns.saturating_sub(from_ns) as f64 / NS_PER_S
}

pub fn to_ns(seconds: f64) -> i64 {
    (seconds * NS_PER_S).round() as i64
}

/// The bench host's clock, which is virtual on the virtual bench.
pub trait HostClock: Send + Sync {
    fn now_ns(&self) -> i64;
}

/// The real monotonic clock, counted from its creation.
#[derive(Debug, Clone, Copy)]
pub struct Monotonic(Instant);

impl Monotonic {
    pub fn start() -> Self {
        Self(Instant::now())
    }
}

impl HostClock for Monotonic {
    fn now_ns(&self) -> i64 {
        self.0.elapsed().as_nanos() as i64
    }
}

/// One moment as three clocks saw it. Alignment does not depend on it; it dates the capture.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ClockObservation {
    pub clock: String,
    pub ticks_ns: i64,
    pub host_ns: i64,
    pub utc_ns: i64,
}

impl ClockObservation {
    pub fn now(clock: &str, ticks_ns: i64, host: &dyn HostClock) -> Self {
        let utc_ns = jiff::Timestamp::now().as_nanosecond() as i64;
        Self { clock: clock.to_owned(), ticks_ns, host_ns: host.now_ns(), utc_ns }
    }
}

/// The clock of the events: the GPU's timer where the agent runs kernels.
pub const EVENT_CLOCK: &str = "target";
/// The target's monotonic clock, where that is not the clock of the events.
pub const TARGET_HOST_CLOCK: &str = "target host";

/// The clock of an imported log whose own marks are the events. No file's stem has a colon.
pub const MARKED_CLOCK: &str = "log: own marks";

/// One moment on the GPU's timer and on the target's monotonic clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockSync {
    pub device_ns: i64,
    pub host_ns: i64,
    /// The most by which they can be different moments.
    pub error_ns: i64,
}

impl ClockSync {
    /// Sorted, and without those in which either clock fails to advance.
    pub fn in_order(mut syncs: Vec<Self>) -> Vec<Self> {
        syncs.sort_by_key(|sync| sync.device_ns);
        syncs.dedup_by(|next, kept| {
            next.device_ns == kept.device_ns || next.host_ns <= kept.host_ns
        });
        syncs
    }
}

/// How a stream's clock was found to relate to another's. Streams are numbered without the events.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SavedAlignment {
    pub stream: usize,
    /// Absent for the events' clock.
    pub reference: Option<usize>,
    /// Two moments. `host_ns` is on the stream's clock, `device_ns` on the other, and `error_ns` a `u95`.
    #[serde(rename = "ties")]
    pub syncs: Vec<ClockSync>,
}

impl SavedAlignment {
    pub fn is_sound(&self, streams: usize) -> bool {
        let is_known = self.reference.iter().chain([&self.stream]).all(|&stream| stream < streams);
        is_known
            && matches!(self.syncs[..], [a, b] if a.device_ns < b.device_ns && a.host_ns < b.host_ns)
    }
}

/// Ties in order of time. With none, the two clocks are one.
#[derive(Debug, Clone, Copy)]
pub struct ClockSyncs<'a>(pub &'a [ClockSync]);

impl ClockSyncs<'_> {
    /// Between ties the offset changes steadily, and beyond them it stays.
    fn convert(self, time_ns: i64, from_and_to: fn(&ClockSync) -> (i64, i64)) -> i64 {
        let next = self.0.partition_point(|sync| from_and_to(sync).0 <= time_ns);
        let offset_ns = |(from_ns, to_ns): (i64, i64)| to_ns.saturating_sub(from_ns);
        let around = (self.0[..next].last().map(from_and_to), self.0.get(next).map(from_and_to));
        time_ns.saturating_add(match around {
            (Some(before), Some(after)) => {
                let share = seconds_between(before.0, time_ns) / seconds_between(before.0, after.0);
                let change_s = seconds_between(offset_ns(before), offset_ns(after));
                offset_ns(before).saturating_add(to_ns(share * change_s))
            }
            (Some(only), None) | (None, Some(only)) => offset_ns(only),
            (None, None) => 0,
        })
    }

    pub fn to_host_ns(self, device_ns: i64) -> i64 {
        self.convert(device_ns, |sync| (sync.device_ns, sync.host_ns))
    }

    pub fn to_device_ns(self, host_ns: i64) -> i64 {
        self.convert(host_ns, |sync| (sync.host_ns, sync.device_ns))
    }
}
