//! The results of `wattbench model` and `wattbench features` as text.

use wattbench::jobs::{
    Diagnostic, FitReport, KernelFeatures, ModelValidation, OnlineReport, Predictions, Scenarios,
    Selection, TableReport,
};
use wattbench::view::models::{self, Sheet, percent};

use super::Show;
use super::layout::{SIMULATED, printable, table};

const LISTED_WORKLOADS: usize = 8;
const LISTED_ROWS: usize = 40;

fn page(
    is_simulated: bool,
    sheets: impl IntoIterator<Item = Sheet>,
    note: Option<String>,
) -> String {
    let tables = sheets
        .into_iter()
        .filter(|it| !it.rows.is_empty())
        .map(|it| table(&it.headings, 1, it.rows));
    format!(
        "{}{}",
        if is_simulated { SIMULATED } else { "" },
        Vec::from_iter(tables.chain(note.as_deref().map(printable))).join("\n\n")
    )
}

/// Each result has `simulated` and `warnings`, and says what else its page holds.
macro_rules! show {
    ($($result:ty: |$it:ident| $sheets:expr, $note:expr;)*) => {$(
        impl Show for $result {
            fn text(&self) -> String {
                let $it = self;
                page($it.simulated, $sheets, $note)
            }

            fn diagnostics(&self) -> &[Diagnostic] {
                &self.diagnostics
            }
        }
    )*};
}

show! {
    FitReport: |it| it.sheets().into_iter().chain([models::workloads(&it.workloads, LISTED_WORKLOADS)]), it.chosen.as_ref().map(|it| format!("It chose: {it}."));
    ModelValidation: |it| it.sheets().into_iter().chain([models::workloads(&it.workloads, LISTED_WORKLOADS)]), None;
    Selection: |it| it.sheets(), Some(format!("Fit them with --family {} --counters {}", it.family.name(), Vec::from_iter(it.steps.iter().map(|it| it.counter.as_str())).join(","))).filter(|_| !it.steps.is_empty());
    OnlineReport: |it| it.sheets(), None;
    Scenarios: |it| [it.sheet()], None;
    TableReport: |it| [], Some(format!("{} rows of: {}", it.rows, it.columns.join(", ")));
    Predictions: |it| [it.sheet(LISTED_ROWS)], Some(format!("The model's held-out error is {}. ± holds 95% of its unseen rows, with the reference's own error added.{}", percent(it.mape_held_out_pct), if it.power_w.len() > LISTED_ROWS { " --csv and --json have all rows." } else { "" }));
}

impl Show for KernelFeatures {
    fn text(&self) -> String {
        page(self.simulated, self.sheets(), None)
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.features.diagnostics
    }
}
