//! An analysis or a monitored command as the table's rows.

use wattbench::jobs::{Analysis, Kernel, PerUnit, SensorEnergy, Summary};
use wattbench::view::MarkKind;
use wattbench::view::numbers::{prefix, significant, with_u95};

use super::table::{Cell, Column, Row, Table};
use crate::capture::Findings;

/// A value and the half-width of its interval.
pub type Uncertain = (Option<f64>, Option<f64>);

/// Builds a table column by column, and leaves out those with nothing in them.
struct Builder<'a, T> {
    items: &'a [T],
    table: Table,
}

impl<'a, T> Builder<'a, T> {
    fn new(items: &'a [T], calls: impl Fn(&T) -> (MarkKind, String)) -> Self {
        let rows = items.iter().map(|item| Row { cells: Vec::new(), calls: calls(item) }).collect();
        Self { items, table: Table { columns: Vec::new(), rows } }
    }

    fn cells(&mut self, name: &str, unit: &str, cell: impl Fn(&T) -> Cell) {
        let cells: Vec<Cell> = self.items.iter().map(cell).collect();
        let (is_numeric, length) = (
            cells.iter().any(|it| it.number.is_some()),
            cells.iter().map(|it| it.text.chars().count()).max(),
        );
        if is_numeric || cells.iter().any(|cell| !["", "-"].contains(&cell.text.as_str())) {
            let heading =
                if unit.is_empty() { name.to_owned() } else { format!("{name} [{unit}]") };
            self.table.columns.push(Column {
                name: name.to_owned(),
                heading,
                is_numeric,
                length: length.unwrap_or(0),
            });
            self.table.rows.iter_mut().zip(cells).for_each(|(row, cell)| row.cells.push(cell));
        }
    }

    fn texts(&mut self, name: &str, text: impl Fn(&T) -> String) {
        self.cells(name, "", |item| Cell { text: text(item), number: None });
    }

    /// One prefix for the whole column, so that its rows compare at a glance, unless none suits
    /// all.
    fn figures(&mut self, name: &str, unit: &str, figure: impl Fn(&T) -> Uncertain) {
        let sizes = || self.items.iter().filter_map(|item| figure(item).0).map(f64::abs);
        let (smallest, largest) =
            (sizes().fold(f64::INFINITY, f64::min), sizes().fold(0.0, f64::max));
        let prefix_for = |size: f64| {
            if ["W", "%"].contains(&unit) || size >= 1.0 { ("", 1.0) } else { prefix(size) }
        };
        let shared = Some(prefix_for(largest))
            .filter(|shared| shared.1 == 1.0 || smallest > 0.01 * shared.1);
        self.cells(
            name,
            &shared.map_or(String::new(), |shared| format!("{}{unit}", shared.0)),
            |item| {
                let (value, uncertainty) = figure(item);
                let (prefix, factor) = shared.unwrap_or(prefix_for(value.unwrap_or(1.0).abs()));
                let text = with_u95(value, uncertainty, factor);
                match shared {
                    None if value.is_some() => {
                        Cell { text: format!("{text} {prefix}{unit}"), number: value }
                    }
                    _ => Cell { text, number: value.map(|value| value / factor) },
                }
            },
        );
    }
}

pub fn each(per_unit: &Option<PerUnit>) -> Uncertain {
    per_unit.as_ref().map_or((None, None), |it| (it.energy_j, it.u95_j))
}

/// In order of first appearance.
pub fn parameters<'a>(kernels: impl Iterator<Item = &'a Kernel>) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for name in kernels.flat_map(|kernel| kernel.parameters.keys()) {
        names.extend((!names.contains(name)).then(|| name.clone()));
    }
    names
}

pub fn word(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn remarks(kind: &str, kernel: &Kernel) -> String {
    let left_out = &kernel.left_out;
    let counts = [
        (left_out.gap, "in gaps"),
        (left_out.clipped, "clipped"),
        (left_out.unconfirmed, "unconfirmed"),
        (left_out.probe_off, "with a probe off"),
        (left_out.too_brief, "too brief"),
        (left_out.profiled, "for counters only"),
        (kernel.calls_unsettled, "unsettled"),
        (kernel.calls_throttled, "throttled"),
    ];
    let counts =
        counts.into_iter().filter(|it| it.0 > 0).map(|(count, what)| format!("{count} {what}"));
    let cache = kernel.cache.map(|cache| format!("{cache:?} cache").to_lowercase());
    (kind != "call")
        .then(|| format!("{kind} within a call"))
        .into_iter()
        .chain(counts)
        .chain(cache)
        .collect::<Vec<_>>()
        .join(", ")
}

fn of_kernels(analysis: &Analysis) -> Table {
    let kernels = analysis.all_kernels();
    let mut rows = Builder::new(&kernels, |&(kind, kernel)| match kind {
        "named" => (MarkKind::Named, kernel.name.clone()),
        "traced" => (MarkKind::Traced, kernel.name.clone()),
        _ => (MarkKind::Call, kernel.name.clone()),
    });
    rows.texts("kernel", |it| it.1.name.clone());
    for name in parameters(kernels.iter().map(|it| it.1)) {
        rows.cells(&name, "", |it| {
            it.1.parameters.get(&name).map_or_else(Cell::default, |value| Cell {
                text: word(value),
                number: value.as_f64(),
            })
        });
    }
    rows.cells("calls", "", |(_, it)| Cell {
        text: format!("{}/{}", it.calls_used, it.calls),
        number: Some(it.calls_used as f64),
    });
    rows.figures("energy", "J", |(_, it)| (it.figures.energy_j, it.figures.u95_j));
    rows.figures("power", "W", |(_, it)| (it.figures.power_w, it.figures.power_u95_w));
    rows.figures("time", "s", |(_, it)| (it.duration_s, it.figures.duration_u95_s));
    rows.figures("above idle", "J", |(_, it)| {
        (it.figures.above_idle_j, it.figures.above_idle_u95_j)
    });
    rows.figures("raw sensor", "J", |(_, it)| (it.figures.raw_energy_j, None));
    rows.figures("per launch", "J", |(_, it)| each(&it.per_launch));
    rows.figures("per operation", "J", |(_, it)| each(&it.per_operation));
    rows.figures("per byte", "J", |(_, it)| each(&it.per_byte));
    rows.texts("remarks", |(kind, it)| remarks(kind, it));
    rows.cells("scatter", "%", |(_, it)| {
        let number = it
            .figures
            .repeat_u95_j
            .zip(it.figures.energy_j)
            .map(|(u95_j, joules)| 100.0 * u95_j / joules.abs());
        Cell {
            text: number.map_or("-".to_owned(), |_| format!("± {}", significant(number, 2))),
            number,
        }
    });
    for rail in analysis.coverage.rails.iter().filter(|_| analysis.coverage.rails.len() > 1) {
        rows.figures(rail, "%", |(_, it)| {
            let share = it.figures.rails.iter().find(|it| it.name == *rail);
            share.map_or((None, None), |it| {
                (it.share.map(|it| 100.0 * it), it.share_u95.map(|it| 100.0 * it))
            })
        });
    }
    rows.table
}

struct Line<'a> {
    calls: (MarkKind, &'a str),
    channel: String,
    duration_s: f64,
    energy: &'a SensorEnergy,
    baseline_w: Option<f64>,
    remarks: Vec<String>,
}

fn of_command(summary: &Summary) -> Table {
    let shared = |is_shared: bool| is_shared.then(|| "shared with other jobs".to_owned());
    let whole = |channel, energy, baseline_w, remarks| Line {
        calls: (MarkKind::Call, &summary.command),
        channel,
        duration_s: summary.duration_s,
        energy,
        baseline_w,
        remarks,
    };
    let mut lines: Vec<Line<'_>> = summary
        .totals
        .iter()
        .map(|it| {
            whole(
                format!("total of {}", it.name),
                &it.energy,
                it.baseline_w,
                Vec::from_iter(shared(it.shared)),
            )
        })
        .collect();
    lines.extend(summary.channels.iter().map(|it| {
        let more = if it.tail_ended == Some(false) { "over " } else { "" };
        let tail = it
            .tail_j
            .zip(it.tail_s)
            .map(|(joules, seconds)| format!("tail of {more}{joules:.1} J in {seconds:.1} s"));
        whole(
            it.name.clone(),
            &it.energy,
            it.baseline_w,
            shared(it.shared).into_iter().chain(tail).collect(),
        )
    }));
    for (kind, parts) in [(MarkKind::Named, &summary.regions), (MarkKind::Traced, &summary.kernels)]
    {
        for part in parts {
            let totals = part.totals.iter().map(|it| (format!("total of {}", it.name), &it.energy));
            let channels = part.channels.iter().map(|it| (it.name.clone(), &it.energy));
            let count = (part.calls > 1).then(|| format!("sum of {}", part.calls));
            lines.extend(totals.chain(channels).map(|(channel, energy)| Line {
                calls: (kind, &part.name),
                duration_s: part.duration_s,
                ..whole(channel, energy, None, Vec::from_iter(count.clone()))
            }));
        }
    }
    let mut rows = Builder::new(&lines, |line| (line.calls.0, line.calls.1.to_owned()));
    rows.texts("name", |it| it.calls.1.to_owned());
    rows.texts("channel", |it| it.channel.clone());
    rows.figures("energy", "J", |it| (it.energy.energy_j, it.energy.u95_j));
    rows.figures("power", "W", |it| (it.energy.power_w, None));
    rows.figures("time", "s", |it| (Some(it.duration_s), None));
    rows.figures("above baseline", "J", |it| {
        (it.energy.above_baseline_j, it.energy.above_baseline_u95_j)
    });
    rows.figures("raw sensor", "J", |it| (it.energy.raw_energy_j, None));
    rows.figures("baseline", "W", |it| (it.baseline_w, None));
    rows.texts("remarks", |it| {
        let fault = it
            .energy
            .missing
            .clone()
            .or((!it.energy.resolved).then(|| "too short to resolve".to_owned()));
        fault.into_iter().chain(it.remarks.clone()).collect::<Vec<_>>().join(", ")
    });
    rows.table
}

pub fn table(findings: &Findings) -> Table {
    match findings {
        Findings::Kernels(analysis) => of_kernels(analysis),
        Findings::Monitored(summary) => of_command(summary),
    }
}
