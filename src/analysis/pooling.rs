//! Joins what cannot be measured apart: kernels that overlap, or are briefer than
//! the instrument can resolve.

use std::collections::BTreeMap;

use crate::signal::{Event, KERNEL, Launch, Launches, Work, to_ns};

/// An interval is resolved if it lasts this many of an instrument's updates.
pub const RESOLVED_VALUES: f64 = 4.0;

const MIXED_POOL: &str = "(pooled kernels)";

/// One kernel that can be measured alone, or neighbours that are measured together.
#[derive(Debug)]
pub struct Pool {
    pub event: Event,
    /// The launches of each kernel in it; empty for a kernel that stands alone.
    pub members: BTreeMap<String, u64>,
}

fn pool_of(all: &Launches, kernels: &[Launch], is_resolved: bool) -> Pool {
    let mut members = BTreeMap::<&str, u64>::new();
    let kernel_of = |launch: &Launch| &all.kernels[launch.kernel as usize];
    kernels.iter().for_each(|launch| *members.entry(&kernel_of(launch).name).or_default() += 1);
    let (first, is_alone) = (kernel_of(&kernels[0]), kernels.len() == 1 && is_resolved);
    let name = match members.len() {
        _ if is_alone => first.name.clone(),
        1 => format!("{} (pooled)", first.name),
        _ => MIXED_POOL.to_owned(),
    };
    let end_ns = kernels.iter().map(|kernel| kernel.end_ns).max().unwrap_or(first.end_ns);
    let mut event = Event::new(KERNEL, name, kernels[0].start_ns, end_ns);
    event.details.device.clone_from(&first.details.device);
    event.details.work = Some(Box::new(Work {
        function: (members.len() == 1).then(|| first.name.clone()),
        launches: Some(kernels.len() as u64),
        ..Work::default()
    }));
    let members = members.into_iter().filter(|_| !is_alone);
    Pool { event, members: members.map(|(name, count)| (name.to_owned(), count)).collect() }
}

/// No two pools overlap, so each moment counts once. A pool includes the pauses within it, which
/// are too brief to resolve as well. It takes the launches on one device, by CUDA's index.
pub fn pool(all: &Launches, device: Option<&str>, resolution_s: f64) -> Vec<Pool> {
    let is_own =
        |launch: &Launch| all.kernels[launch.kernel as usize].details.device.as_deref() == device;
    let kernels = Vec::from_iter(all.list.iter().copied().filter(is_own));
    let least_ns = to_ns(RESOLVED_VALUES * resolution_s);
    let is_long = |kernel: &Launch| kernel.end_ns.saturating_sub(kernel.start_ns) >= least_ns;
    let (mut pools, mut first, mut busy_until_ns) = (Vec::new(), 0, i64::MIN);
    for (number, kernel) in kernels.iter().enumerate() {
        let is_alone = is_long(kernel) && number == first;
        busy_until_ns = busy_until_ns.max(kernel.end_ns);
        let joins = |next: &Launch| {
            let pause_ns = next.start_ns.saturating_sub(busy_until_ns);
            pause_ns < 0 || (pause_ns < least_ns && !is_alone && !is_long(next))
        };
        if !kernels.get(number + 1).is_some_and(joins) {
            pools.push(pool_of(all, &kernels[first..=number], is_alone));
            first = number + 1;
        }
    }
    pools
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::signal::{Events, TRACED};

    #[test]
    fn brief_and_overlapping_kernels_are_pooled_and_long_ones_stand_alone() {
        let times_ms = [
            ("a", 0, 1),
            ("a", 2, 3),
            ("long", 3, 10),
            ("a", 10, 11),
            ("b", 12, 13),
            ("long", 30, 40),
            ("long", 35, 45),
            ("a", 60, 61),
        ];
        let events = times_ms
            .map(|(name, start, end)| Event::new(TRACED, name, start * 1_000_000, end * 1_000_000));
        let pools = pool(&Events::from_iter(events).launches, None, 1e-3);
        let seen: Vec<_> = pools
            .iter()
            .map(|Pool { event, .. }| {
                (&*event.name, event.start_ns / 1_000_000, event.end_ns / 1_000_000)
            })
            .collect();
        assert_eq!(
            seen,
            [
                ("a (pooled)", 0, 3),
                ("long", 3, 10),
                (MIXED_POOL, 10, 13),
                ("long (pooled)", 30, 45),
                ("a (pooled)", 60, 61)
            ]
        );
    }
}
