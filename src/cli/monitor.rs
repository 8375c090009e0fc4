//! `monitor`: the command keeps the terminal, and the summary follows on standard error.

use wattbench::jobs::{
    self, Control, Counter, Diagnostic, Monitor, Part, Result, SensorChannel, SensorEnergy,
    Summary, Total,
};

use super::layout::{printable, quantity, significant, table, with_doubt};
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
        with_doubt(energy.energy_j, energy.u95_j, 1.0),
        significant(energy.power_w, 4),
        with_doubt(energy.above_baseline_j, energy.above_baseline_u95_j, 1.0),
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
    let total = |it: &Total| {
        let rest = [
            significant(it.baseline_w, 4),
            String::new(),
            String::new(),
            note(&it.energy, it.shared),
        ];
        [&[format!("total of {}", it.name)][..], &energy_cells(&it.energy), &rest].concat()
    };
    let headings = [
        "channel",
        "energy [J]",
        "power [W]",
        "above baseline [J]",
        "baseline [W]",
        "tail",
        "read / fresh [Hz]",
        "",
    ];
    table(
        &headings,
        1,
        summary.channels.iter().map(channel).chain(summary.totals.iter().map(total)),
    )
}

fn part_table(what: &str, parts: &[Part]) -> String {
    let rows = parts.iter().flat_map(|part| {
        let count = part.pooled.values().copied().reduce(|a, b| a + b).unwrap_or(part.calls as u64);
        let start = move |channel: &str| {
            vec![
                format!("{:.60}", part.name),
                channel.to_owned(),
                count.to_string(),
                significant(Some(part.duration_s), 4),
            ]
        };
        let rows = part.channels.iter().map(move |it| {
            [start(&it.name), energy_cells(&it.energy).into(), vec![note(&it.energy, false)]]
                .concat()
        });
        rows.chain(part.channels.is_empty().then(|| start("-")))
    });
    table(
        &[
            what,
            "channel",
            "count",
            "time [s]",
            "energy [J]",
            "power [W]",
            "above baseline [J]",
            "",
        ],
        2,
        rows,
    )
}

fn counter_table(counters: &[Counter]) -> String {
    let row = |it: &Counter| {
        vec![
            it.name.clone(),
            it.unit.clone().unwrap_or_default(),
            significant(it.value, 4),
            it.missing.clone().unwrap_or_default(),
        ]
    };
    table(&["reading", "unit", "mean", ""], 2, counters.iter().map(row))
}

impl Show for Summary {
    fn text(&self) -> String {
        let status = self.exit_status.map(|status| format!(" and ended with status {status}"));
        let own = self
            .own_cpu_share
            .map(|share| format!("; monitoring used {:.1}% of one core", 100.0 * share));
        let title = format!(
            "`{}` ran for {}{}{}",
            self.command,
            quantity(self.duration_s, "s"),
            status.unwrap_or_default(),
            own.unwrap_or_default()
        );
        let has_energy = !self.channels.is_empty();
        let parts = [
            Some(printable(&title)),
            (!self.counters.is_empty()).then(|| counter_table(&self.counters)),
            (!self.regions.is_empty()).then(|| part_table("region", &self.regions)),
            (!self.kernels.is_empty()).then(|| part_table("kernel", &self.kernels)),
            has_energy.then(|| channel_table(self)),
            has_energy.then(|| {
                "± is a 95% interval, with a sensor's certificate, or else an allowance for its \
                 gain and offset."
                    .to_owned()
            }),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}
