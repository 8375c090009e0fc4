//! What a report works out beyond the energies: the circuit, the sensors, and a model's errors.

use std::path::Path;

use super::chart::usual;
use super::circuit_picture::pictures_of;
use super::dataset::Privacy;
use super::page::Page;
use super::provenance::{CIRCUIT_HEADINGS, add_sensor_report, circuit_row};
use super::{EnergySource, Study};
use crate::analysis::certify::{SensorCharacterize, characterize_open};
use crate::analysis::pipeline::circuit::{CircuitFit, fit_open};
use crate::model::tables::sheet::workloads;
use crate::model::tables::validate::{ModelValidate, Predicted, model_validate};
use crate::signal::{Control, Diagnostic, Diagnostics, ErrorKind, Result};
use crate::store::Capture;

const MAX_SENSORS: usize = 3;
const MAX_RAIL_CHARTS: usize = 3;
const WORST_WORKLOADS: usize = 10;

/// The value, or why these data do not give it. Any other failure is an error.
fn unless_refused<T>(outcome: Result<T>) -> Result<Result<T, String>> {
    match outcome {
        Err(error) if [ErrorKind::Input, ErrorKind::Alignment].contains(&error.kind) => {
            Ok(Err(error.cause))
        }
        other => other.map(Ok),
    }
}

impl Study {
    /// Where voltages were measured.
    pub fn add_fitted_circuit(&self, page: &mut Page, control: &Control) -> Result<()> {
        let Ok(fitted) = unless_refused(fit_open(&self.capture, &CircuitFit::new(""), control))?
        else {
            return Ok(());
        };
        page.paragraph(
            "This circuit fits the measured voltages: each is its source less each resistance \
             times its current. ± is one standard error.",
        );
        page.table(
            &CIRCUIT_HEADINGS,
            2,
            fitted.rails.iter().map(|it| {
                circuit_row(
                    &it.residual.name,
                    [Some(it.v0_v), it.v0_stderr_v],
                    [&it.resistances_ohm, &it.resistance_stderrs_ohm],
                    Some(it.residual.rms_v),
                )
            }),
        );
        let pictures = pictures_of(&self.capture, &fitted, None, control)?.into_iter();
        for picture in pictures.filter(|it| it.line[0][1] != it.line[1][1]).take(MAX_RAIL_CHARTS) {
            let [line, ..] = usual::circuit(&picture);
            page.chart(line, "The circuit's line has the other rails at their mean currents.");
        }
        Ok(())
    }

    /// Each raw sensor against the meter, where the capture has both.
    pub fn add_sensor_findings(&self, page: &mut Page, control: &Control) -> Result<()> {
        let curves = self.curves()?;
        let meters = Vec::from_iter(
            curves.iter().filter(|it| it.source == EnergySource::Meter).map(|it| &it.power),
        );
        let sensors = Vec::from_iter(
            curves.iter().filter(|it| it.source == EnergySource::RawSensor).take(MAX_SENSORS),
        );
        let Some(meter) =
            meters.iter().min_by_key(|it| it.is_direct()).filter(|_| !sensors.is_empty())
        else {
            return Ok(());
        };
        let reference = if meter.is_direct() { meter.address.clone() } else { "power".to_owned() };
        page.heading("Built-in sensors against the meter");
        for address in sensors.iter().map(|it| &it.power.address) {
            let request = SensorCharacterize {
                reference: Some(reference.clone()),
                ..SensorCharacterize::new("", address)
            };
            let report = match unless_refused(characterize_open(&self.capture, &request, control))?
            {
                Ok(report) => report,
                Err(cause) => {
                    page.paragraph(format!(
                        "This capture does not characterise {address}: {cause}."
                    ));
                    continue;
                }
            };
            add_sensor_report(
                page,
                format!("{address} reads the gain times the power, plus the offset."),
                &report,
            );
            page.list(
                report
                    .diagnostics
                    .iter()
                    .filter(|it| !self.diagnostics.contains(it))
                    .map(|it| it.message.clone()),
            );
            let pairs_w = report.picture.readings.iter().map(|it| [it.reference_w, it.sensor_w]);
            let title = format!("{address} against the meter");
            page.chart(
                usual::agreement(&title, ["meter", "sensor"], "readings", pairs_w),
                "The meter's power is averaged as the sensor averages.",
            );
        }
        Ok(())
    }

    pub fn add_model_findings(
        &self,
        page: &mut Page,
        model: &Path,
        privacy: &Privacy,
        control: &Control,
    ) -> Result<Diagnostics> {
        let found = model_validate(
            &ModelValidate::new(Predicted::Model(model.to_owned()), self.capture.root()),
            control,
        )?;
        let public = |texts: &[String]| Vec::from_iter(texts.iter().map(|it| privacy.name(it)));
        // The model read the capture as it is stored, whose warnings may quote what is withheld.
        let stored = Capture::open(self.capture.root())?.diagnostics();
        let is_own =
            |it: &&Diagnostic| !stored.iter().any(|kept| it.message.contains(&kept.message));
        let own = found
            .diagnostics
            .iter()
            .filter(is_own)
            .map(|it| it.reworded(|text| privacy.name(text)));
        let diagnostics = Diagnostics::from_iter(own.filter(|it| !self.diagnostics.contains(it)));
        page.heading(format!("The model {}", privacy.name(&crate::formats::file_name(model))));
        page.paragraph(
            "Its errors against this capture's default power. Only those on held-out workloads \
             tell how it will do on others.",
        );
        for sheet in
            found.sheets().into_iter().chain([workloads(&found.workloads, WORST_WORKLOADS)])
        {
            page.table(&sheet.headings, 1, sheet.rows.iter().map(|it| public(it)));
        }
        page.list(diagnostics.iter().map(|it| it.message.clone()));
        page.chart(usual::predictions(&found.points, "rows"), "");
        Ok(diagnostics)
    }
}
