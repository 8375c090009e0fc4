//! An analysis as a readable table.

use wattbench::jobs::{AlignOn, Analysis, Diagnostic, Kernel, Method, PerUnit};

use super::Show;
use super::budget::largest;
use super::layout::{SIMULATED, prefix, printable, quantity, significant, table, with_doubt};

fn heading(analysis: &Analysis) -> Vec<String> {
    let Analysis { markers, clock, idle, .. } = analysis;
    let found = match clock.aligned_on {
        AlignOn::Markers => {
            format!("{} of {} markers", markers.found, markers.expected - markers.too_brief)
        }
        AlignOn::Clock => "the target's own timestamps".to_owned(),
        _ => format!("{} rising edge(s) of the kernels", clock.points),
    };
    let drift = clock.drift_ppm.map_or("not known".to_owned(), |_| {
        with_doubt(clock.drift_ppm, clock.drift_u95_ppm, 1.0) + " ppm"
    });
    let residual =
        clock.residual_s.map(|residual_s| format!(", residual {}", quantity(residual_s, "s")));
    let level = |watts: Option<f64>, u95, when: &str| {
        watts.map(|_| format!("{} W {when}", with_doubt(watts, u95, 1.0)))
    };
    let levels = [
        level(idle.power_w, idle.u95_w, "between kernels"),
        level(idle.cold_power_w, idle.cold_u95_w, "before the run"),
    ];
    let levels = levels.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let gpu =
        analysis.target.get("gpu").and_then(|name| Some(format!("card     {}", name.as_str()?)));
    let lines = [
        format!("power    {}: {}", analysis.power.join(" + "), analysis.coverage.summary()),
        format!(
            "aligned  on {found}{}, lag {}",
            residual.unwrap_or_default(),
            quantity(clock.time_constant_s, "s")
        ),
        format!(
            "clock    offset {} s, drift {drift}",
            with_doubt(Some(clock.offset_s), Some(clock.offset_u95_s), 1.0)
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

fn kernel_table(analysis: &Analysis, what: &str, kernels: &[Kernel]) -> String {
    let prefix_for = |figure: fn(&Kernel) -> Option<f64>| {
        prefix(kernels.iter().filter_map(figure).fold(f64::INFINITY, f64::min).min(1.0))
    };
    let ((time_prefix, seconds), (energy_prefix, joules)) =
        (prefix_for(|k| k.duration_s), prefix_for(|k| k.figures.energy_j));
    let rails = if analysis.coverage.rails.len() > 1 { &analysis.coverage.rails[..] } else { &[] };
    let in_joules = |name: &str| format!("{name} [{energy_prefix}J]");
    let headings = [
        what.to_owned(),
        "calls".to_owned(),
        format!("time [{time_prefix}s]"),
        in_joules("energy"),
        in_joules("repeat"),
        "power [W]".to_owned(),
        in_joules("above idle"),
    ];
    let has_each = kernels.iter().any(|kernel| each(kernel).is_some());
    let headings: Vec<&str> = headings
        .iter()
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
            with_doubt(figures.energy_j, figures.u95_j, joules),
            figures.repeat_u95_j.map_or("-".to_owned(), |u95_j| {
                format!("± {}", significant(Some(u95_j / joules), 2))
            }),
            with_doubt(figures.power_w, figures.power_u95_w, 1.0),
            with_doubt(figures.above_idle_j, figures.above_idle_u95_j, joules),
        ];
        let share = |rail: usize| figures.rails.get(rail)?.share;
        row.extend((0..rails.len()).map(|rail| {
            share(rail).map_or("-".to_owned(), |share| format!("{:.1}%", 100.0 * share))
        }));
        row.extend(each(kernel));
        row
    };
    table(&headings, 1, kernels.iter().map(row))
}

impl Show for Analysis {
    fn text(&self) -> String {
        let any = |method| self.kernels.iter().any(|kernel| kernel.method == method);
        let basis = match (any(Method::Difference), any(Method::Mean)) {
            (true, false) => {
                "Each row is the cost of N loops: the calls with 2N, less those with N."
            }
            (true, true) => {
                "A kernel that ran with N and 2N loops shows the cost of N; the others, the mean \
                 of their calls."
            }
            (false, _) => "Each row is the mean of a kernel's calls.",
        };
        let budget = self.kernels.iter().rev().find_map(|kernel| kernel.budget.as_ref());
        let layers = [
            ("kernel", &self.kernels),
            ("named within", &self.named.kernels),
            ("traced within", &self.traced.kernels),
        ];
        let tables: Vec<String> = layers
            .iter()
            .filter(|layer| !layer.1.is_empty())
            .map(|(what, kernels)| kernel_table(self, what, kernels))
            .chain(
                (!self.corrected.is_empty())
                    .then(|| super::sensor::corrected_table(&self.corrected)),
            )
            .collect();
        format!(
            "{}{}\n\n{}\n\n{basis}\n± is a 95% interval over every known error; `repeat` is the \
             scatter of the energy alone.{}",
            if self.simulated { SIMULATED } else { "" },
            heading(self).iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n"),
            tables.join("\n\n"),
            budget
                .map(|it| format!("\n{} `wattbench budget` has them all.", largest(it)))
                .unwrap_or_default(),
        )
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}

impl Show for wattbench::jobs::Analyses {
    fn text(&self) -> String {
        let each = self.captures.iter().map(|it| {
            let result =
                it.analysis.as_ref().map(Show::text).or(it.error.as_ref().map(super::explained));
            format!(
                "== {}\n{}\n\n",
                super::layout::printable(&it.capture.display().to_string()),
                result.unwrap_or_default()
            )
        });
        let all = self.captures.len();
        format!("{}{} of {all} captures were analysed.", String::from_iter(each), all - self.failed)
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}
