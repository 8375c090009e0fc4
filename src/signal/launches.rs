//! A capture's events, with its traced launches apart. There may be a million of those.

use std::collections::HashMap;

use super::{Event, TRACED};

#[derive(Debug, Clone, Copy)]
pub struct Launch {
    pub start_ns: i64,
    pub end_ns: i64,
    /// Its place in [`Launches::kernels`].
    pub kernel: u32,
}

#[derive(Debug, Clone, Default)]
pub struct Launches {
    /// The first launch of each name on each device.
    pub kernels: Vec<Event>,
    /// In order of their starts.
    pub list: Vec<Launch>,
}

#[derive(Debug, Clone, Default)]
pub struct Events {
    /// All but the traced ones, in order of their starts.
    pub listed: Vec<Event>,
    pub launches: Launches,
    numbers: HashMap<(String, Option<String>), u32>,
}

impl Events {
    pub fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.launches.list.is_empty()
    }

    pub fn has(&self, kind: &str) -> bool {
        self.listed.iter().chain(&self.launches.kernels).any(|event| event.kind == kind)
    }

    /// They are in order again after [`sort`](Self::sort).
    pub fn push(&mut self, event: Event) {
        if event.kind != TRACED {
            return self.listed.push(event);
        }
        let Launches { kernels, list } = &mut self.launches;
        let (start_ns, end_ns) = (event.start_ns, event.end_ns);
        let key = (event.name.clone(), event.details.device.clone());
        let kernel = *self.numbers.entry(key).or_insert_with(|| {
            kernels.push(event);
            kernels.len() as u32 - 1
        });
        list.push(Launch { start_ns, end_ns, kernel });
    }

    pub fn sort(&mut self) {
        self.listed.sort_by_key(|event| event.start_ns);
        self.launches.list.sort_by_key(|launch| launch.start_ns);
    }

    /// The first start and the last end.
    pub fn extent_ns(&self) -> Option<[i64; 2]> {
        let listed = self.listed.iter().map(|event| [event.start_ns, event.end_ns]);
        let all = listed.chain(self.launches.list.iter().map(|it| [it.start_ns, it.end_ns]));
        all.reduce(|all, own| [all[0].min(own[0]), all[1].max(own[1])])
    }

    pub fn shift(&mut self, by_ns: i64) {
        let listed = self.listed.iter_mut().flat_map(|it| [&mut it.start_ns, &mut it.end_ns]);
        let launches =
            self.launches.list.iter_mut().flat_map(|it| [&mut it.start_ns, &mut it.end_ns]);
        listed.chain(launches).for_each(|time_ns| *time_ns = time_ns.saturating_add(by_ns));
    }
}

impl FromIterator<Event> for Events {
    fn from_iter<T: IntoIterator<Item = Event>>(events: T) -> Self {
        let mut all = Self::default();
        events.into_iter().for_each(|event| all.push(event));
        all.sort();
        all
    }
}
