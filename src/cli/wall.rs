//! `wattbench wall`: its options, and its result as text.

use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};
use wattbench::jobs::{
    self, CardShare, Control, Diagnostic, Efficiency, Result, WallLevel, WallSource, WallStep,
};

use super::Show;
use super::arguments::{positive, share};
use super::layout::{SIMULATED, table, with_u95};

#[derive(Debug, Subcommand)]
pub enum Wall {
    /// Add a reading to a file of them, and say which is next. Begin with `idle`
    #[command(group = clap::ArgGroup::new("source").required(true))]
    Read {
        /// The file of readings, which the first one makes
        readings: PathBuf,
        /// The state that the machine is in
        step: WallStep,
        /// A bench with a meter on the rail `wall`
        #[arg(long, group = "source")]
        bench: Option<PathBuf>,
        /// How long its meter is read
        #[arg(long, default_value_t = 10.0, value_parser = positive, conflicts_with = "watts")]
        seconds: f64,
        /// Or what a meter's display shows
        #[arg(long, group = "source", value_parser = positive)]
        watts: Option<f64>,
        /// The most by which that meter is wrong, such as 2% [default: listed as unknown]
        #[arg(long, value_name = "SHARE", conflicts_with = "bench", value_parser = share)]
        limit: Option<f64>,
        /// Drop this step's earlier readings, which are otherwise averaged
        #[arg(long)]
        restart: bool,
    },
    /// Give the card's idle and runtime power
    Show {
        /// The file of readings
        readings: PathBuf,
        /// The supply's efficiency at some outputs in watts, such as 100=84%,300=88%
        #[arg(long, value_name = "CURVE")]
        efficiency: Option<Efficiency>,
        /// The most by which the curve as a whole is wrong
        #[arg(long, value_name = "SHARE", default_value = "0.02", value_parser = share)]
        efficiency_limit: f64,
    },
}

pub fn execute(step: Wall, control: &Control) -> Result<jobs::Wall> {
    match step {
        Wall::Read { readings, step, bench, seconds, watts, limit, restart } => {
            let typed = WallSource::Typed { power_w: watts.unwrap_or_default(), limit };
            jobs::wall_read(
                readings,
                step,
                &bench.map_or(typed, |bench| WallSource::Bench { bench, seconds }),
                restart,
                control,
            )
        }
        Wall::Show { readings, efficiency, efficiency_limit } => {
            jobs::wall_show(readings, efficiency.as_ref().map(|curve| (curve, efficiency_limit)))
        }
    }
}

impl Show for jobs::Wall {
    fn text(&self) -> String {
        let name = |step: WallStep| {
            step.to_possible_value().map(|it| it.get_name().to_owned()).unwrap_or_default()
        };
        let level = |it: &WallLevel| {
            vec![name(it.step), it.readings.to_string(), with_u95(it.power_w, it.u95_w, 1.0)]
        };
        let mut parts =
            vec![table(&["step", "readings", "wall [W]"], 1, self.steps.iter().map(level))];
        if self.results.iter().any(|it| it.idle_w.or(it.total_w).is_some()) {
            parts.push(table(&CardShare::HEADINGS, 1, self.results.iter().map(CardShare::cells)));
        }
        parts.extend(
            self.next
                .map(|step| format!("Next: {}. Then read `{}`.", step.instruction(), name(step))),
        );
        format!("{}{}", if self.simulated { SIMULATED } else { "" }, parts.join("\n\n"))
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}
