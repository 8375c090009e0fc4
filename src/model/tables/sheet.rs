//! A model's errors as a table of text, for reports, the command line and the app alike.
#![allow(missing_docs)]

use crate::model::{Errors, WorkloadErrors};

/// Rows of cells under their headings. The first column is text.
pub struct Sheet {
    pub headings: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

pub fn percent(value: Option<f64>) -> String {
    value.map_or("-".to_owned(), |it| format!("{it:.2}%"))
}

pub fn errors(first: &'static str, rows: impl IntoIterator<Item = (String, Errors)>) -> Sheet {
    let row = |(name, it): (String, Errors)| {
        let signed =
            [it.bias_pct, it.worst_pct, it.energy_error_pct].map(|it| format!("{it:+.2}%"));
        [&[name, percent(Some(it.mape_pct))][..], &signed, &[it.rows.to_string()]].concat()
    };
    Sheet {
        headings: vec![first, "mean error", "bias", "worst", "energy", "rows"],
        rows: rows.into_iter().map(row).collect(),
    }
}

pub fn workloads(all: &[WorkloadErrors], most: usize) -> Sheet {
    let label = |it: &WorkloadErrors| {
        format!("{:.50}{}", it.name, if it.held_out == Some(false) { " (trained on)" } else { "" })
    };
    errors(
        if all.len() > most { "the worst workloads" } else { "workload" },
        all.iter().take(most).map(|it| (label(it), it.errors)),
    )
}
