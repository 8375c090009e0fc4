//! `monitor`: the command keeps the terminal, and the summary follows on standard error.

use wattbench::jobs::{
    self, Control, Counter, Diagnostic, Monitor, Part, Result, SensorChannel, SensorEnergy,
    SensorKind, Summary,
};

use super::layout::{SIMULATED, printable, quantity, significant, table, with_u95};
use super::progress::ProgressBar;
use super::{Show, arguments};

pub fn monitor(
    arguments: arguments::Monitor,
    json: bool,
    progress: &ProgressBar,
) -> Result<Summary> {
    let mut request = Monitor::new(arguments.command, arguments.out.out);
    (request.force, request.sensors, request.pad_s) =
        (arguments.out.force, arguments.sensors, arguments.pad);
    (request.counters, request.trace, request.online) =
        (arguments.counters, arguments.trace, arguments.online);
    (request.bmc, request.bmc_cipher_suite) = (arguments.bmc, arguments.bmc_cipher_suite);
    (request.output_to_stderr, request.certificates) = (json, arguments.certificates);
    (request.interval_s, request.relay_signals) = (arguments.interval, true);
    jobs::monitor(&request, &Control::with_progress(progress.beside_a_command()))
}

fn energy_cells(energy: &SensorEnergy) -> [String; 3] {
    [
        with_u95(energy.energy_j, energy.u95_j, 1.0),
        significant(energy.power_w, 4),
        with_u95(energy.above_baseline_j, energy.above_baseline_u95_j, 1.0),
    ]
}

fn note(energy: &SensorEnergy, is_shared: bool) -> String {
    let brief = (!energy.resolved).then_some("too short to resolve");
    let raw = energy
        .raw_energy_j
        .map(|_| format!("certified; raw {} J", significant(energy.raw_energy_j, 5)));
    let notes = energy
        .missing
        .as_deref()
        .or(brief)
        .into_iter()
        .chain(raw.as_deref())
        .chain(is_shared.then_some("shared"));
    notes.collect::<Vec<_>>().join("; ")
}

fn channel_table(summary: &Summary) -> String {
    let channel = |it: &SensorChannel| {
        let more = if it.tail_ended == Some(false) { "> " } else { "" };
        let tail = it
            .tail_j
            .zip(it.tail_s)
            .map(|(joules, seconds)| format!("{more}{joules:.1} J in {seconds:.1} s"));
        let rates =
            it.poll_hz.zip(it.fresh_hz).map(|(poll, fresh)| format!("{poll:.0} / {fresh:.1}"));
        let rest = [
            significant(it.baseline_w, 4),
            tail.unwrap_or("-".into()),
            rates.unwrap_or("-".into()),
            note(&it.energy, it.shared),
        ];
        [&[it.name.clone()][..], &energy_cells(&it.energy), &rest].concat()
    };
    let headings = [
        "channel",
        "energy [J]",
        "power [W]",
        "above baseline [J]",
        "baseline [W]",
        "tail",
        "reads / updates [Hz]",
        "",
    ];
    table(&headings, 1, summary.channels.iter().map(channel))
}

/// Without `verbose`, a region shows only its totals, if it has any.
fn part_table(what: &str, parts: &[Part], verbose: bool) -> String {
    let mut rows = Vec::new();
    for part in parts {
        let count = part.occurrences();
        let start = |channel: &str| {
            let time = significant(Some(part.duration_s), 4);
            vec![format!("{:.60}", part.name), channel.to_owned(), count.to_string(), time]
        };
        let totals = part.totals.iter().map(|it| (&it.name, &it.energy));
        let channels = part.channels.iter().filter(|_| verbose || part.totals.is_empty());
        for (channel, energy) in totals.chain(channels.map(|it| (&it.name, &it.energy))) {
            rows.push(
                [start(channel), energy_cells(energy).into(), vec![note(energy, false)]].concat(),
            );
        }
        rows.extend((part.channels.is_empty() && part.totals.is_empty()).then(|| start("-")));
    }
    let headings =
        [what, "of", "count", "time [s]", "energy [J]", "power [W]", "above baseline [J]", ""];
    table(&headings, 2, rows)
}

/// The totals, and the sensors that belong to none, such as a BMC.
fn answer_table(summary: &Summary) -> String {
    let totals = summary.totals.iter().map(|it| (&it.name, &it.energy, it.shared));
    let is_alone = |it: &&SensorChannel| {
        summary.totals.is_empty() || [SensorKind::Ipmi, SensorKind::Hwmon].contains(&it.sensor)
    };
    let others =
        summary.channels.iter().filter(is_alone).map(|it| (&it.name, &it.energy, it.shared));
    let row = |(name, energy, shared): (&String, &SensorEnergy, bool)| {
        [vec![name.clone()], energy_cells(energy).into(), vec![note(energy, shared)]].concat()
    };
    table(
        &["total of", "energy [J]", "power [W]", "above baseline [J]", ""],
        1,
        totals.chain(others).map(row),
    )
}

fn counter_table(counters: &[Counter]) -> String {
    let row = |it: &Counter| {
        let mean = match (it.value, it.unit.as_deref()) {
            (Some(value), Some(unit @ ("Hz" | "B" | "W" | "V"))) => quantity(value, unit),
            (Some(_), Some(unit)) => format!("{} {unit}", significant(it.value, 4)),
            _ => significant(it.value, 4),
        };
        vec![it.name.clone(), mean, it.missing.clone().unwrap_or_default()]
    };
    table(&["reading", "mean", ""], 1, counters.iter().map(row))
}

fn summary_text(summary: &Summary, verbose: bool) -> String {
    let status = summary.exit_status.map(|status| format!(" and ended with status {status}"));
    let own = summary.own_cpu_share.filter(|_| verbose);
    let own = own.map(|share| format!("; monitoring used {:.1}% of one core", 100.0 * share));
    let title = format!(
        "`{}` ran for {}{}{}",
        summary.command,
        quantity(summary.duration_s, "s"),
        status.unwrap_or_default(),
        own.unwrap_or_default()
    );
    let has_energy = !summary.channels.is_empty() || !summary.totals.is_empty();
    let more =
        if verbose { "" } else { " --verbose adds each sensor, the clocks and the counters." };
    let parts = [
        Some(format!("{}{}", if summary.simulated { SIMULATED } else { "" }, printable(&title))),
        has_energy.then(|| answer_table(summary)),
        (!summary.regions.is_empty()).then(|| part_table("region", &summary.regions, verbose)),
        (!summary.kernels.is_empty()).then(|| part_table("kernel", &summary.kernels, verbose)),
        (verbose && !summary.channels.is_empty()).then(|| channel_table(summary)),
        (verbose && !summary.counters.is_empty()).then(|| counter_table(&summary.counters)),
        has_energy.then(|| format!("± is a 95% interval over every known error.{more}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

impl Show for Summary {
    fn text(&self) -> String {
        summary_text(self, false)
    }

    fn verbose_text(&self) -> Option<String> {
        Some(summary_text(self, true))
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}
