//! Results as CSV. Every row of an analysis says whether it is simulated and what it covers, since
//! rows get copied without their file.

use std::collections::HashSet;
use std::hash::Hash;
use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use super::EnergySource;
use crate::analysis::energy::{Figures, Kernel, Region};
use crate::analysis::pipeline::analyze::Analysis;
use crate::analysis::pipeline::analyze::RECORDING;
use crate::analysis::pipeline::summarize::Summary;
use crate::analysis::sensors::SensorEnergy;
use crate::analysis::sensors::parts::Part;
use crate::formats::{Cell, to_csv};
use crate::signal::Result;

type Row = Vec<(String, Cell)>;

fn number(heading: &str, value: Option<f64>) -> (String, Cell) {
    (heading.to_owned(), Cell::Number(value))
}

fn count(heading: &str, value: usize) -> (String, Cell) {
    number(heading, Some(value as f64))
}

/// A value as its JSON spells it, with a list's items joined by spaces.
fn value(heading: &str, value: impl Serialize) -> (String, Cell) {
    let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let cell = match serde_json::json!(value) {
        Value::Null => Cell::Number(None),
        Value::Number(number) => Cell::Number(number.as_f64()),
        Value::Array(items) => Cell::Text(items.iter().map(word).collect::<Vec<_>>().join(" ")),
        other => Cell::Text(word(&other)),
    };
    (heading.to_owned(), cell)
}

impl Analysis {
    fn figure_cells(&self, figures: &Figures) -> Row {
        let mut row = vec![
            number("energy [J]", figures.energy_j),
            number("u95 [J]", figures.u95_j),
            number("repeat_u95 [J]", figures.repeat_u95_j),
            number("power [W]", figures.power_w),
            number("power_u95 [W]", figures.power_u95_w),
            number("above_idle [J]", figures.above_idle_j),
            number("above_idle_u95 [J]", figures.above_idle_u95_j),
            number("duration_u95 [s]", figures.duration_u95_s),
        ];
        for name in &self.coverage.rails {
            let rail = figures.rails.iter().find(|rail| rail.name == *name);
            row.extend([
                number(&format!("{name}.energy [J]"), rail.and_then(|rail| rail.energy_j)),
                number(&format!("{name}.u95 [J]"), rail.and_then(|rail| rail.u95_j)),
                number(&format!("{name}.share"), rail.and_then(|rail| rail.share)),
                number(&format!("{name}.share_u95"), rail.and_then(|rail| rail.share_u95)),
            ]);
        }
        row.extend([value("simulated", self.simulated), value("covers", self.coverage.summary())]);
        row.extend(
            (!self.corrected.is_empty()).then(|| number("raw_energy [J]", figures.raw_energy_j)),
        );
        row
    }

    /// Each layer with the `kind` of its rows. Those of the last two lie within the calls.
    pub(crate) fn layers(&self) -> [(&'static str, &[Kernel], &[Region]); 3] {
        let (named, traced) = (&self.named, &self.traced);
        [
            ("call", &self.kernels, &self.regions),
            ("named", &named.kernels, &named.regions),
            ("traced", &traced.kernels, &traced.regions),
        ]
    }

    /// Writes a row per kernel. An existing file is an error unless `force` is set.
    pub fn write_kernels_csv(&self, path: impl AsRef<Path>, force: bool) -> Result<()> {
        self.inputs.write_output(path.as_ref(), self.csv_of(&self.all_kernels()).as_bytes(), force)
    }

    /// Every layer's kernels, each with its `kind`.
    #[doc(hidden)]
    pub fn all_kernels(&self) -> Vec<(&'static str, &Kernel)> {
        let layers = self.layers().into_iter();
        layers.flat_map(|(kind, kernels, _)| kernels.iter().map(move |it| (kind, it))).collect()
    }

    /// Some of [`all_kernels`](Self::all_kernels), as their file has them.
    #[doc(hidden)]
    pub fn csv_of(&self, kernels: &[(&str, &Kernel)]) -> String {
        let all = || kernels.iter().copied();
        let parameters = each_once(all().flat_map(|(_, kernel)| kernel.parameters.keys()));
        let measured = all()
            .flat_map(|(_, kernel)| &kernel.counters)
            .filter(|counter| counter.value.is_some());
        let counters = each_once(measured.map(|counter| (&counter.name, &counter.unit)));
        let rows = all().map(|(kind, kernel)| {
            let mut row = vec![value("name", &kernel.name)];
            row.extend(parameters.iter().map(|&name| value(name, kernel.parameters.get(name))));
            row.extend([
                value("method", kernel.method),
                value("loops", kernel.loops),
                count("calls", kernel.calls),
                count("calls_used", kernel.calls_used),
                count("calls_unsettled", kernel.calls_unsettled),
                number("duration [s]", kernel.duration_s),
            ]);
            row.extend(self.figure_cells(&kernel.figures));
            row.extend([
                value("kind", kind),
                count("calls_throttled", kernel.calls_throttled),
                value("cache", kernel.cache),
            ]);
            for (counted, unit, each) in [
                ("operations", "operation", &kernel.per_operation),
                ("bytes", "byte", &kernel.per_byte),
                ("launches", "launch", &kernel.per_launch),
            ] {
                row.extend([
                    number(counted, each.as_ref().map(|each| each.count)),
                    number(
                        &format!("per_{unit} [J]"),
                        each.as_ref().and_then(|each| each.energy_j),
                    ),
                    number(
                        &format!("per_{unit}_u95 [J]"),
                        each.as_ref().and_then(|each| each.u95_j),
                    ),
                ]);
            }
            for &(name, unit) in &counters {
                let counter = kernel
                    .counters
                    .iter()
                    .find(|counter| counter.name == *name && counter.unit == *unit);
                let heading = unit.as_ref().map_or(name.clone(), |unit| format!("{name} [{unit}]"));
                row.push(number(&heading, counter.and_then(|counter| counter.value)));
            }
            row
        });
        to_csv(rows)
    }

    /// Writes a row per call. An existing file is an error unless `force` is set.
    pub fn write_calls_csv(&self, path: impl AsRef<Path>, force: bool) -> Result<()> {
        let all = self
            .layers()
            .into_iter()
            .flat_map(|(kind, _, calls)| calls.iter().map(move |call| (kind, call)));
        let rows = all.map(|(kind, call)| {
            let row = vec![
                value("name", &call.name),
                value("loops", call.loops),
                value("left_out", call.left_out),
                value("flags", &call.flags),
                number("start [s]", Some(call.start_s)),
                number("duration [s]", Some(call.duration_s)),
            ];
            [
                row,
                self.figure_cells(&call.figures),
                vec![
                    value("kind", kind),
                    value("process", call.process),
                    value("device", &call.device),
                    number("share", Some(call.share)),
                ],
            ]
            .concat()
        });
        self.inputs.write_output(path.as_ref(), to_csv(rows).as_bytes(), force)
    }
}

/// In order of first appearance.
fn each_once<T: Copy + Eq + Hash>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.filter(|&item| seen.insert(item)).collect()
}

/// One energy of a [`Summary`].
pub struct Entry<'a> {
    /// `total` or `channel` for the command, and otherwise `named` or `traced`.
    pub kind: &'static str,
    pub name: &'a str,
    /// A total's name, or a channel's address.
    pub channel: &'a str,
    pub duration_s: f64,
    pub calls: u64,
    pub energy: &'a SensorEnergy,
    pub source: EnergySource,
}

impl Summary {
    /// A total is corrected only if each of its sensors is.
    pub(crate) fn source_of(&self, channel: &str) -> EnergySource {
        let total = self.totals.iter().find(|total| total.name == channel);
        let is_in = |name: &String| total.map_or(name == channel, |it| it.channels.contains(name));
        let own = Vec::from_iter(self.channels.iter().filter(|it| is_in(&it.name)));
        match !own.is_empty() && own.iter().all(|it| it.energy.raw_energy_j.is_some()) {
            true => EnergySource::CorrectedSensor,
            false => EnergySource::RawSensor,
        }
    }

    /// The command, and then each region or kernel, on each of its totals and channels.
    pub(crate) fn all_energies(&self) -> Vec<Entry<'_>> {
        let totals = self.totals.iter().map(|it| ("total", &it.name, &it.energy));
        let whole = totals.chain(self.channels.iter().map(|it| ("channel", &it.name, &it.energy)));
        let (name, duration_s) = (&*self.command, self.duration_s);
        let mut all = Vec::from_iter(whole.map(|(kind, channel, energy)| Entry {
            kind,
            name,
            channel,
            duration_s,
            calls: 1,
            energy,
            source: self.source_of(channel),
        }));
        let kernels = if self.command == RECORDING { "call" } else { "traced" };
        for (kind, parts) in [("named", &self.regions), (kernels, &self.kernels)] {
            for part @ Part { name, duration_s, channels, totals, .. } in parts {
                let totals = totals.iter().map(|it| (&it.name, &it.energy));
                let energies = channels.iter().map(|it| (&it.name, &it.energy)).chain(totals);
                let (duration_s, calls) = (*duration_s, part.occurrences());
                all.extend(energies.map(|(channel, energy)| Entry {
                    kind,
                    name,
                    channel,
                    duration_s,
                    calls,
                    energy,
                    source: self.source_of(channel),
                }));
            }
        }
        all
    }

    /// A row for each total and channel, and for each region or kernel on each of its channels.
    pub fn to_csv(&self) -> String {
        to_csv(self.all_energies().into_iter().map(
            |Entry { kind, name, channel, duration_s, calls, energy: it, .. }| {
                vec![
                    value("kind", kind),
                    value("name", name),
                    value("channel", channel),
                    number("duration [s]", Some(duration_s)),
                    number("energy [J]", it.energy_j),
                    number("u95 [J]", it.u95_j),
                    number("power [W]", it.power_w),
                    number("above_baseline [J]", it.above_baseline_j),
                    number("above_baseline_u95 [J]", it.above_baseline_u95_j),
                    value("resolved", it.resolved),
                    value("missing", &it.missing),
                    number("raw_energy [J]", it.raw_energy_j),
                    value("calls", calls),
                ]
            },
        ))
    }

    /// Writes [`to_csv`](Self::to_csv). An existing file is an error unless `force` is set.
    pub fn write_csv(&self, path: impl AsRef<Path>, force: bool) -> Result<()> {
        self.inputs.write_output(path.as_ref(), self.to_csv().as_bytes(), force)
    }
}
