//! The sections on how a capture was made, which a data card and a report share.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Study;
use super::page::Page;
use crate::analysis::certify::{SensorReport, certified};
use crate::analysis::power::Voltage;
use crate::calibration::{Certificate, CertifiedChannel};
use crate::signal::numbers::{significant, with_u95};
use crate::signal::{Diagnostics, Result};
use crate::store::Attachment;

pub const CIRCUIT_HEADINGS: [&str; 4] =
    ["rail", "resistance to each current [mΩ]", "source [V]", "rms residual [mV]"];

/// ± is one standard error.
pub fn circuit_row(
    name: &str,
    v0_v: [Option<f64>; 2],
    ohms: [&BTreeMap<String, f64>; 2],
    rms_v: Option<f64>,
) -> Vec<String> {
    let each = ohms[0].iter().map(|(current, &it)| {
        format!("{current}: {}", with_u95(Some(it), ohms[1].get(current).copied(), 1e-3))
    });
    let resistances = Some(Vec::from_iter(each).join("; ")).filter(|it| !it.is_empty());
    vec![
        name.to_owned(),
        resistances.unwrap_or("none".to_owned()),
        with_u95(v0_v[0], v0_v[1], 1.0),
        significant(rms_v.map(|it| 1e3 * it), 3),
    ]
}

pub fn add_sensor_report(page: &mut Page, introduction: String, report: &SensorReport) {
    page.paragraph(format!("{introduction} {}", report.sentences().join(" ")));
    let rows = report.rows().into_iter().filter(|it| it[1] != "-");
    page.table(
        &["figure", "unit", "value"],
        2,
        rows.map(|[name, value, unit, _]| vec![name, unit, value]),
    );
}

fn probe_row(it: &CertifiedChannel) -> Vec<String> {
    let date = |it: jiff::Timestamp| it.strftime("%F").to_string();
    vec![
        format!("{} input {} [{}]", it.instrument, it.input, it.unit),
        [&it.identity.probe, &it.identity.serial]
            .into_iter()
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
            .join(" "),
        it.zero.as_ref().map_or("-".to_owned(), |it| date(it.date)),
        it.gain
            .as_ref()
            .map_or("-".to_owned(), |it| format!("{}, against {}", date(it.date), it.reference)),
        it.gain_error().map_or("-".to_owned(), |it| format!("{:+.2}%", 100.0 * it)),
    ]
}

/// Nested facts as `gpus.0.name`.
fn flatten(name: String, value: &Value, rows: &mut Vec<Vec<String>>) {
    match value {
        Value::Object(entries) => {
            entries.iter().for_each(|(key, it)| flatten(format!("{name}.{key}"), it, rows))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(number, it)| flatten(format!("{name}.{number}"), it, rows)),
        Value::Null => {}
        other => {
            rows.push(vec![name, other.as_str().map_or_else(|| other.to_string(), str::to_owned)])
        }
    }
}

impl Study {
    pub fn add_circuit(&self, page: &mut Page) {
        let curves = self.curves().unwrap_or_default();
        let rails = || curves.iter().flat_map(|it| &it.power.rails);
        page.heading("The supply's circuit");
        let Some(circuit) = self
            .circuit
            .as_ref()
            .filter(|_| rails().any(|it| matches!(it.voltage, Voltage::Estimated(..))))
        else {
            let is_measured = rails().any(|it| matches!(it.voltage, Voltage::Measured(_)));
            return page.paragraph(if is_measured {
                "The voltages were measured, so the results use no circuit."
            } else {
                "None is used."
            });
        };
        page.paragraph(
            "A voltage that was not measured is its source less each resistance times its \
             current. ± is one standard error.",
        );
        page.table(
            &CIRCUIT_HEADINGS,
            2,
            circuit.rails.iter().map(|(name, it)| {
                circuit_row(
                    name,
                    [Some(it.v0_v), it.v0_stderr_v],
                    [&it.resistances_ohm, &it.resistance_stderrs_ohm],
                    it.rms_v,
                )
            }),
        );
    }

    pub fn add_certificates(&self, page: &mut Page) -> Result<()> {
        let probes = self
            .capture
            .attachment(Attachment::Certificate)?
            .as_ref()
            .map(Certificate::parse)
            .transpose()?;
        let sensors = certified::kept(&self.capture)?;
        page.heading("Certificates");
        if probes.is_none() && sensors.is_empty() {
            page.paragraph("No probe or sensor has one.");
        }
        page.table(
            &["channel", "probe", "zeroed", "gain calibrated", "gain's departure"],
            4,
            probes.iter().flat_map(|it| &it.channels).map(probe_row),
        );
        for certificate in sensors {
            let introduction = format!(
                "The sensor {}, certified on {}.",
                certificate.sensor.field,
                certificate.made_utc.strftime("%F")
            );
            add_sensor_report(
                page,
                introduction,
                &SensorReport::new(certificate, None, Diagnostics::default()),
            );
        }
        Ok(())
    }

    pub fn add_provenance(&self, page: &mut Page) -> Result<()> {
        let manifest = self.capture.manifest();
        let mut facts = vec![
            vec!["captured by".to_owned(), manifest.written_by.clone()],
            vec!["captured at".to_owned(), manifest.created_utc.clone()],
        ];
        manifest.target.iter().for_each(|(key, value)| flatten(key.clone(), value, &mut facts));
        facts.extend(manifest.seed.map(|it| vec!["seed".to_owned(), it.to_string()]));
        page.heading("Target and versions");
        page.table(&["fact", "value"], 2, facts);
        page.heading("Kernels' source");
        if manifest.sources.is_empty() {
            page.paragraph(if manifest.simulated {
                "No code ran: the card is simulated."
            } else {
                "The capture holds no hash of the code that ran."
            });
        }
        page.table(
            &["file", "SHA-256"],
            2,
            manifest.sources.iter().map(|it| vec![it.file.clone(), it.sha256.clone()]),
        );
        for (heading, attachment) in [("Bench", Attachment::Bench), ("Plan", Attachment::Plan)] {
            page.heading(heading);
            match self.capture.attachment(attachment)? {
                Some(document) => page.code("toml", &document.text),
                None => page.paragraph(format!(
                    "The capture was made without a {} file.",
                    heading.to_lowercase()
                )),
            }
        }
        let notes = crate::store::notes::read(&self.capture)?.1.notes;
        (!notes.is_empty()).then(|| {
            page.paragraph(format!(
                "The capture has {} notes, which a dataset keeps in notes/notes.toml.",
                notes.len()
            ))
        });
        Ok(())
    }
}
