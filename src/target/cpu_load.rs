//! Keeps the target's CPUs busy, for a sensor that sees them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use crate::signal::{Event, PROCESSORS};

struct Working {
    name: String,
    since_ns: i64,
    stops: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

/// They stop when this is dropped.
#[derive(Default)]
pub struct CpuLoad(Option<Working>);

/// Independent sums, which the compiler turns into vector instructions.
fn work(stops: &AtomicBool) {
    let mut values = [1.0_f64; 64];
    while !stops.load(Ordering::Relaxed) {
        for _ in 0..1000 {
            values.iter_mut().for_each(|value| *value = *value * 0.999 + 0.001_3);
        }
        values = std::hint::black_box(values);
    }
}

/// The name of the event in which this share of them works.
pub fn event_name(share: f64) -> String {
    format!("{:.0}% of the processors", 100.0 * share)
}

impl CpuLoad {
    /// Sets the share of them that work, and gives the event of the work that ends.
    pub fn set(&mut self, share: f64, now_ns: i64) -> Option<Event> {
        let ended = self.0.take().map(|Working { name, since_ns, stops, threads }| {
            stops.store(true, Ordering::Relaxed);
            threads.into_iter().for_each(|thread| drop(thread.join()));
            Event::new(PROCESSORS, name, since_ns, now_ns)
        });
        let count = (share.min(1.0) * thread::available_parallelism().map_or(1, usize::from) as f64)
            .ceil() as usize;
        self.0 = (count > 0).then(|| {
            let stops = Arc::new(AtomicBool::new(false));
            let threads = (0..count)
                .map(|_| stops.clone())
                .map(|stops| thread::spawn(move || work(&stops)))
                .collect();
            Working { name: event_name(share), since_ns: now_ns, stops, threads }
        });
        ended
    }
}

impl Drop for CpuLoad {
    fn drop(&mut self) {
        self.set(0.0, 0);
    }
}
