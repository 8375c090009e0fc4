//! The data card: what a stranger needs to trust and use a dataset.

use super::Study;
use super::dataset::{Credits, Written};
use super::page::Page;
use crate::signal::{Control, Result};

pub const SIMULATED: &str =
    "SIMULATED: these figures come from a virtual bench or an emulator, not from hardware.";
const MAX_TITLED: usize = 3;
const SHORT_EXAMPLE: &str = r#"import pandas as pd

totals = pd.read_parquet("tables/totals.parquet")
print(totals[["capture", "channel", "source", "energy_j"]])"#;

pub fn title(credits: &Credits, captures: &[String]) -> String {
    credits.title.clone().unwrap_or_else(|| match captures.len() {
        ..=MAX_TITLED => format!("Power measurements: {}", captures.join(", ")),
        count => format!("Power measurements: {count} captures"),
    })
}

#[derive(Default)]
pub struct Card {
    captures: Page,
    overview: Vec<Vec<String>>,
    is_simulated: bool,
    is_anonymous: bool,
    year: String,
}

impl Card {
    pub fn add(&mut self, study: &Study, control: &Control) -> Result<()> {
        let (page, manifest) = (&mut self.captures, study.capture.manifest());
        page.depth = 0;
        page.heading(format!("Capture {}", study.name));
        page.depth = 1;
        study.add_methods(page)?;
        study.add_cautions(page);
        study.add_recording(page, control)?;
        study.add_alignment(page);
        study.add_exclusions(page)?;
        study.add_circuit(page);
        study.add_budget(page);
        study.add_certificates(page)?;
        study.add_provenance(page)?;
        let kernels = study.analysis().map_or("-".to_owned(), |it| it.kernels.len().to_string());
        let origin = if study.is_simulated() { "SIMULATED" } else { "measured" };
        self.overview.push(vec![
            study.name.clone(),
            manifest.created_utc.clone(),
            origin.to_owned(),
            kernels,
        ]);
        self.is_simulated |= study.is_simulated();
        self.is_anonymous |= study.choices.anonymous;
        self.year = manifest
            .created_utc
            .chars()
            .take(4)
            .collect::<String>()
            .max(std::mem::take(&mut self.year));
        Ok(())
    }

    pub fn finish(
        self,
        credits: &Credits,
        title: &str,
        tables: &Written,
        splits: &[(String, &str)],
        cautions: &[String],
    ) -> String {
        let mut page = Page::default();
        self.is_simulated.then(|| page.notice(SIMULATED));
        page.table(&["capture", "made (UTC)", "data", "kernels"], 3, self.overview);
        page.heading("Licence and citation");
        let authors = if credits.authors.is_empty() {
            String::new()
        } else {
            format!("{} ", credits.authors.join(", "))
        };
        page.list([
            format!(
                "Licence: {}",
                credits
                    .license
                    .as_deref()
                    .unwrap_or("none is stated, so ask its makers before reuse")
            ),
            format!(
                "Citation: {}",
                credits
                    .citation
                    .clone()
                    .unwrap_or_else(|| format!("{authors}({}). {title} [Data set].", self.year))
            ),
            format!("Exported by Wattbench {}", env!("CARGO_PKG_VERSION")),
        ]);
        page.heading("Files");
        page.table(
            &["table", "holds"],
            2,
            tables.iter().map(|(path, it)| vec![format!("{path}.parquet"), it.0.replace('`', "")]),
        );
        page.list(
            [
                "datapackage.json gives each column's unit and meaning, and each file's SHA-256 \
                 sum. All units are SI.",
                "The column source labels each energy as from a meter, a corrected sensor, a raw \
                 sensor or a model.",
                "u95 is half the width of a 95% interval over every known error. An empty cell is \
                 not known, never zero.",
                "time_s is one axis for all streams, events and calls of a capture. Captures do \
                 not share an axis.",
                "The other files of a capture hold its scales and error terms, and let Wattbench \
                 open it. The command wattbench verify checks the sums and works every energy out \
                 again.",
                "WITHHELD stands for free text that was not published, and REMOVED for a secret. A \
                 number in brackets keeps apart texts that differed only in those.",
            ]
            .into_iter()
            .chain(self.is_anonymous.then_some(
                "Host names, user names, serial numbers and UUIDs are replaced by aliases, and \
                 paths by their last part.",
            ))
            .map(str::to_owned)
            .chain(cautions.iter().cloned()),
        );
        page.heading("Example");
        if tables.contains_key("tables/totals") {
            page.code("python", SHORT_EXAMPLE);
        }
        page.paragraph(
            "example.py also lists the kernels, and integrates a call's energy from the samples. \
             It needs pandas and pyarrow.",
        );
        if !splits.is_empty() {
            page.heading("Splits");
            page.paragraph(
                "No workload is in two splits. In the order of their names' SHA-256 sums, the \
                 first fifth test and the next tenth validate.",
            );
            page.table(
                &["split", "workloads"],
                2,
                ["train", "validation", "test"].map(|split| {
                    let names = Vec::from_iter(
                        splits.iter().filter(|it| it.1 == split).map(|it| it.0.as_str()),
                    );
                    vec![
                        split.to_owned(),
                        match names.len() {
                            0 => "(none)".to_owned(),
                            1..=12 => names.join(", "),
                            count => format!("({count} workloads)"),
                        },
                    ]
                }),
            );
        }
        page.append(self.captures);
        page.to_markdown(title)
    }
}
