//! An analysis as a readable table.

use wattbench::jobs::{AlignOn, Analyses, Analysis, Diagnostic, Kernel, Method, PerUnit};

use super::Show;
use super::budget::largest;
use super::layout::{SIMULATED, prefix, printable, quantity, significant, table, with_u95};

/// The card, the alignment and the idle levels.
fn details(analysis: &Analysis) -> Vec<String> {
    let Analysis { markers, clock, idle, .. } = analysis;
    let found = match clock.aligned_on {
        AlignOn::Markers => {
            format!("{} of {} markers", markers.found, markers.expected - markers.too_brief)
        }
        AlignOn::Clock => "the target's own timestamps".to_owned(),
        _ => format!("{} rising edge(s) of the kernels", clock.points),
    };
    let drift = clock.drift_ppm.map_or("not known".to_owned(), |_| {
        with_u95(clock.drift_ppm, clock.drift_u95_ppm, 1.0) + " ppm"
    });
    let residual =
        clock.residual_s.map(|residual_s| format!(", residual {}", quantity(residual_s, "s")));
    let level = |watts: Option<f64>, u95, when: &str| {
        watts.map(|_| format!("{} W {when}", with_u95(watts, u95, 1.0)))
    };
    let levels = [
        level(idle.power_w, idle.u95_w, "between kernels"),
        level(idle.cold_power_w, idle.cold_u95_w, "before the run"),
    ];
    let levels = levels.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let gpu =
        analysis.target.get("gpu").and_then(|name| Some(format!("card     {}", name.as_str()?)));
    let lines = [
        format!(
            "aligned  on {found}{}, lag {}",
            residual.unwrap_or_default(),
            quantity(clock.time_constant_s, "s")
        ),
        format!(
            "clock    offset {} s, drift {drift}",
            with_u95(Some(clock.offset_s), Some(clock.offset_u95_s), 1.0)
        ),
        format!("idle     {}", if levels.is_empty() { "not recorded" } else { &levels }),
    ];
    gpu.into_iter().chain(lines).collect()
}

/// The energy of each launch, operation and byte, and the raw sensor's.
fn each(kernel: &Kernel) -> Option<String> {
    let kinds =
        [(&kernel.per_launch, "launch"), (&kernel.per_operation, "op"), (&kernel.per_byte, "B")];
    let text = |(each, unit): (&Option<PerUnit>, &str)| {
        Some(format!("{}/{unit}", quantity(each.as_ref()?.energy_j?, "J")))
    };
    let mut texts: Vec<String> = kinds.into_iter().filter_map(text).collect();
    texts.extend(
        kernel
            .cache
            .filter(|_| !texts.is_empty())
            .map(|cache| format!("{cache:?} cache").to_lowercase()),
    );
    texts.extend(kernel.calls_per_burst.map(|calls| format!("bursts of {calls}")));
    texts
        .extend(kernel.figures.raw_energy_j.map(|joules| format!("raw {}", quantity(joules, "J"))));
    (!texts.is_empty()).then(|| texts.join(", "))
}

fn kernel_table(analysis: &Analysis, what: &str, kernels: &[Kernel], verbose: bool) -> String {
    let prefix_for = |figure: fn(&Kernel) -> Option<f64>| {
        prefix(kernels.iter().filter_map(figure).fold(f64::INFINITY, f64::min).min(1.0))
    };
    let ((time_prefix, seconds), (energy_prefix, joules)) =
        (prefix_for(|k| k.duration_s), prefix_for(|k| k.figures.energy_j));
    let rails = if verbose && analysis.coverage.rails.len() > 1 {
        &analysis.coverage.rails[..]
    } else {
        &[]
    };
    let in_joules = |name: &str| format!("{name} [{energy_prefix}J]");
    let headings = [
        what.to_owned(),
        "calls".to_owned(),
        format!("time [{time_prefix}s]"),
        in_joules("energy"),
        "power [W]".to_owned(),
        in_joules("above idle"),
    ];
    let repeat = verbose.then(|| in_joules("repeat"));
    let has_each = kernels.iter().any(|kernel| each(kernel).is_some());
    let headings: Vec<&str> = headings
        .iter()
        .chain(&repeat)
        .chain(rails)
        .map(String::as_str)
        .chain(has_each.then_some("each"))
        .collect();
    let row = |kernel: &Kernel| {
        let figures = &kernel.figures;
        let mut row = vec![
            format!("{:.60}", kernel.name),
            format!("{}/{}", kernel.calls_used, kernel.calls),
            significant(kernel.duration_s.map(|duration_s| duration_s / seconds), 4),
            with_u95(figures.energy_j, figures.u95_j, joules),
            with_u95(figures.power_w, figures.power_u95_w, 1.0),
            with_u95(figures.above_idle_j, figures.above_idle_u95_j, joules),
        ];
        let repeat = |u95_j| format!("± {}", significant(Some(u95_j / joules), 2));
        row.extend(verbose.then(|| figures.repeat_u95_j.map_or("-".to_owned(), repeat)));
        let share = |rail: usize| figures.rails.get(rail)?.share;
        row.extend((0..rails.len()).map(|rail| {
            share(rail).map_or("-".to_owned(), |share| format!("{:.1}%", 100.0 * share))
        }));
        row.extend(each(kernel));
        row
    };
    table(&headings, 1, kernels.iter().map(row))
}

fn analysis_text(analysis: &Analysis, verbose: bool) -> String {
    let layers = [
        ("kernel", &analysis.kernels),
        ("named within", &analysis.named.kernels),
        ("traced within", &analysis.traced.kernels),
    ];
    let mut tables = Vec::from_iter(
        layers
            .iter()
            .filter(|layer| !layer.1.is_empty())
            .map(|(what, kernels)| kernel_table(analysis, what, kernels, verbose)),
    );
    if !analysis.corrected.is_empty() {
        tables.push(super::sensor::corrected_table(&analysis.corrected));
    }
    // What the figures cover and what a row means are part of the answer, so neither is folded.
    let mut lines =
        vec![format!("power    {}: {}", analysis.power.join(" + "), analysis.coverage.summary())];
    if verbose {
        lines.extend(details(analysis));
        lines.push(String::new());
    }
    let any = |method| analysis.kernels.iter().any(|kernel| kernel.method == method);
    let basis = match (any(Method::Difference), any(Method::Mean)) {
        (true, false) => "Each row is the cost of N loops: the calls with 2N, less those with N.",
        (true, true) => {
            "A kernel that ran with N and 2N loops shows the cost of N; the others, the mean of \
             their calls."
        }
        (false, _) => "Each row is the mean of a kernel's calls.",
    };
    let more = match verbose {
        true => "`repeat` is the energy's repeatability alone",
        false => "--verbose adds the alignment, idle power and each rail's share",
    };
    lines
        .extend([basis.to_owned(), format!("± is a 95% interval over every known error; {more}.")]);
    let budget = analysis.kernels.iter().rev().find_map(|kernel| kernel.budget.as_ref());
    if let Some(budget) = budget.filter(|_| verbose) {
        lines.push(format!("{} `wattbench budget` has them all.", largest(budget)));
    }
    format!(
        "{}{}\n\n{}",
        if analysis.simulated { SIMULATED } else { "" },
        tables.join("\n\n"),
        Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n"),
    )
}

impl Show for Analysis {
    fn text(&self) -> String {
        analysis_text(self, false)
    }

    fn verbose_text(&self) -> Option<String> {
        Some(analysis_text(self, true))
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}

fn analyses_text(all: &Analyses, verbose: bool) -> String {
    let each = all.captures.iter().map(|it| {
        let result = it.analysis.as_ref().map(|analysis| analysis_text(analysis, verbose));
        let result = result.or(it.error.as_ref().map(super::explained)).unwrap_or_default();
        format!("== {}\n{result}\n\n", printable(&it.capture.display().to_string()))
    });
    let count = all.captures.len();
    format!("{}{} of {count} captures were analysed.", String::from_iter(each), count - all.failed)
}

impl Show for Analyses {
    fn text(&self) -> String {
        analyses_text(self, false)
    }

    fn verbose_text(&self) -> Option<String> {
        Some(analyses_text(self, true))
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}
