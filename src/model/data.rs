//! A model table in memory.

use serde::{Deserialize, Serialize};

/// A share that is worked out from two counters may come out a little above one.
const MAX_SHARE: f64 = 1.5;

/// What a column is to a model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Counter,
    Voltage,
    Frequency,
    MemoryFrequency,
    Temperature,
}

impl Role {
    /// Those that are no counters, with their usual columns and SI units.
    pub const STATES: [(Self, &'static str, &'static str); 4] = [
        (Self::Voltage, "voltage", "V"),
        (Self::Frequency, "frequency", "Hz"),
        (Self::MemoryFrequency, "memory_frequency", "Hz"),
        (Self::Temperature, "temperature", "C"),
    ];
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pub name: String,
    pub unit: Option<String>,
    pub role: Role,
    /// The lowest and highest value in the table.
    pub range: [f64; 2],
}

impl Input {
    /// Whether a model holds only within its range, even one that does not read it.
    pub fn is_condition(&self) -> bool {
        match self.role {
            Role::Counter => self.range[0] == self.range[1],
            Role::Temperature => false,
            _ => self.range[0] <= self.range[1],
        }
    }

    /// Whether it is the share of the time that a unit is busy, as far as its values show.
    pub fn is_utilisation(&self) -> bool {
        let is_share = self.unit.as_deref().map_or(self.range[1] <= MAX_SHARE, |unit| unit == "%");
        self.role == Role::Counter && is_share && self.range[0] >= 0.0
    }

    /// Whether it counts per second, and so already grows with the clock.
    pub fn is_rate(&self) -> bool {
        self.unit.as_ref().map_or(self.range[1] > 1e3, |unit| unit.ends_with("/s") || unit == "Hz")
    }
}

/// What is not known is NaN.
#[derive(Debug, Clone)]
pub struct Row {
    pub line: u64,
    /// Its position in [`Data::workloads`].
    pub workload: usize,
    /// The text by which a model has parts.
    pub part: String,
    /// One per input, in SI units.
    pub values: Vec<f64>,
    pub power_w: f64,
    pub u95_w: f64,
    pub sensor_w: f64,
    pub time_s: f64,
    pub duration_s: f64,
}

#[derive(Debug, Clone, Default)]
pub struct Data {
    pub name: String,
    pub simulated: bool,
    /// Whose power it is, where the table says.
    pub covers: Option<String>,
    pub workloads: Vec<String>,
    pub inputs: Vec<Input>,
    /// Those that were taken out.
    pub dropped: Vec<Input>,
    pub rows: Vec<Row>,
}

/// Whether a name is this one, in which `*` stands for any text.
pub fn is_like(name: &str, pattern: &str) -> bool {
    let mut parts = pattern.split('*');
    let (Some(mut rest), last) =
        (parts.next().and_then(|first| name.strip_prefix(first)), parts.next_back())
    else {
        return false;
    };
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    last.map_or(rest.is_empty(), |last| rest.ends_with(last))
}

pub fn position(inputs: &[Input], role: Role) -> Option<usize> {
    inputs.iter().position(|it| it.role == role)
}

pub fn counters(inputs: &[Input]) -> Vec<usize> {
    (0..inputs.len()).filter(|&it| inputs[it].role == Role::Counter).collect()
}

/// Pearson's, over the pairs that have both; NaN if either is constant.
pub fn correlation(pairs: impl Iterator<Item = (f64, f64)> + Clone) -> f64 {
    let pairs = pairs.filter(|it| (it.0 + it.1).is_finite());
    let Some(first) = pairs.clone().next().filter(|_| pairs.clone().count() >= 3) else {
        return f64::NAN;
    };
    let correlation =
        crate::analysis::stats::Plane::fit(pairs.map(|it| ([it.0 - first.0], it.1 - first.1, 1.0)))
            .correlation;
    if correlation.is_finite() { correlation.clamp(-1.0, 1.0) } else { f64::NAN }
}

impl Data {
    pub fn all(&self) -> Vec<&Row> {
        self.rows.iter().collect()
    }

    pub fn keep_inputs(&mut self, is_kept: impl Fn(usize, &Input) -> bool) {
        let kept =
            Vec::from_iter((0..self.inputs.len()).filter(|&it| is_kept(it, &self.inputs[it])));
        let rest = self.inputs.iter().enumerate().filter(|it| !kept.contains(&it.0));
        self.dropped.extend(rest.map(|it| it.1.clone()));
        self.inputs = kept.iter().map(|&it| self.inputs[it].clone()).collect();
        self.rows
            .iter_mut()
            .for_each(|row| row.values = kept.iter().map(|&it| row.values[it]).collect());
    }

    /// It also forgets the workloads that are left with no row, and finds the ranges anew.
    pub fn keep_rows(&mut self, is_kept: impl Fn(&Row) -> bool) {
        self.rows.retain(is_kept);
        let (mut numbers, all) =
            (vec![None; self.workloads.len()], std::mem::take(&mut self.workloads));
        for row in &mut self.rows {
            row.workload = *numbers[row.workload].get_or_insert_with(|| {
                self.workloads.push(all[row.workload].clone());
                self.workloads.len() - 1
            });
        }
        for (number, input) in self.inputs.iter_mut().enumerate() {
            let summary =
                crate::signal::Summary::of(self.rows.iter().map(|row| row.values[number]));
            input.range = [summary.min, summary.max];
        }
    }
}
