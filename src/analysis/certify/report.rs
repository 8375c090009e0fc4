//! A sensor's certificate as a result, fresh or read from its file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::analysis::sensor_fit::SensorPicture;
use crate::calibration::{
    HeldOut, SensorCertificate, SensorFigures, SensorIdentity, SensorReference,
};
use crate::signal::allowance::{Allowances, is_assumed, note_assumed};
use crate::signal::strict_toml::Document;
use crate::signal::{Code, Diagnostics, OnFile, Result, u95_at};

/// A larger file is no certificate, and is not opened in a search for them.
const MAX_CERTIFICATE_BYTES: u64 = 1 << 20;

/// A reading that the fit left out.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Outlier {
    /// On the sensor's time axis.
    pub time_s: Option<f64>,
    /// Or its line in a table.
    pub line: Option<u64>,
    /// What the sensor read.
    pub sensor_w: f64,
    /// What the fit expected.
    pub expected_w: f64,
}

/// What is known of a built-in sensor.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SensorReport {
    /// Whether it was measured on the virtual bench.
    pub simulated: bool,
    /// The certificate's file, if there is one.
    pub certificate: Option<PathBuf>,
    /// When it was made.
    pub made_utc: String,
    /// Which sensor it is.
    pub sensor: SensorIdentity,
    /// Absent where only the timing was found, from the known load.
    pub reference: Option<SensorReference>,
    /// Its response.
    #[serde(flatten)]
    pub figures: SensorFigures,
    /// The `u95` of a corrected power at each end of the range.
    pub u95_w: Option<[f64; 2]>,
    /// The error on a part of the run that the fit did not see.
    pub held_out: Option<HeldOut>,
    /// For each figure that is absent, the run that would give it.
    pub undetermined: BTreeMap<String, String>,
    /// The updates or rows that were fitted. A certificate's file does not keep this.
    pub observations: Option<usize>,
    /// Those that were left out. Nor does it keep these.
    pub outliers: Vec<Outlier>,
    /// Reasons for caution.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
    #[doc(hidden)]
    #[serde(skip)]
    pub picture: SensorPicture,
}

impl SensorReport {
    pub(crate) fn new(
        certificate: SensorCertificate,
        path: Option<&Path>,
        mut diagnostics: Diagnostics,
    ) -> Self {
        let mut errors = certificate.errors_in_use();
        errors.extend(Allowances::in_unit("W").for_all(&certificate.unknown_errors));
        let u95_w = |watts: f64| u95_at(&errors, watts);
        certificate.warn_of_misfit(&mut diagnostics);
        certificate.caveats.iter().for_each(|it| diagnostics.add(Code::CertificateLimited, it));
        let sources = errors.iter().map(|term| term.source.clone());
        note_assumed(&Vec::from_iter(sources.filter(|it| is_assumed(it))), &mut diagnostics);
        if certificate.is_expired() {
            diagnostics.add(
                Code::CertificateOld,
                "it is more than a year old; calibrate the sensor again",
            );
        }
        Self {
            simulated: certificate.simulated,
            certificate: path.map(Path::to_owned),
            made_utc: certificate.made_utc.to_string(),
            u95_w: certificate.figures.range_w.map(|range_w| range_w.map(u95_w)),
            sensor: certificate.sensor,
            reference: certificate.reference,
            figures: certificate.figures,
            held_out: certificate.held_out,
            undetermined: certificate.undetermined,
            observations: None,
            outliers: Vec::new(),
            warnings: diagnostics.warnings(),
            diagnostics,
            picture: SensorPicture::default(),
        }
    }

    /// Each figure as a person reads it: its name, its value with its uncertainty, its unit, and what it
    /// would take.
    #[doc(hidden)]
    pub fn rows(&self) -> Vec<[String; 4]> {
        let it = &self.figures;
        let rows = [
            ("update period", "update_period_s", it.update_period_s, it.update_period_u95_s, "ms"),
            ("window", "window_s", it.window_s, it.window_u95_s, "ms"),
            ("delay", "delay_s", it.delay_s, it.delay_u95_s, "ms"),
            ("lag", "lag_s", it.lag_s, it.lag_u95_s, "ms"),
            ("time seen", "seen_share", it.seen_share, it.seen_share_u95, "%"),
            ("gain", "gain", it.gain, it.gain_u95, ""),
            ("offset", "offset_w", it.offset_w, it.offset_u95_w, "W"),
            ("nonlinearity", "nonlinearity_w", it.nonlinearity_w, it.nonlinearity_u95_w, "W"),
            ("quantisation", "quantisation_w", it.quantisation_w, None, "W"),
            ("residual, rms", "rms_w", it.rms_w, None, "W"),
            ("misfit, rms", "misfit_w", it.misfit_w, None, "W"),
        ];
        Vec::from(rows.map(|(name, key, value, u95, unit)| {
            let factor =
                [("ms", 1e-3), ("%", 1e-2)].iter().find(|it| it.0 == unit).map_or(1.0, |it| it.1);
            let text = crate::signal::numbers::with_u95(value, u95.filter(|&it| it > 0.0), factor);
            [
                name.to_owned(),
                text,
                unit.to_owned(),
                self.undetermined.get(key).cloned().unwrap_or_default(),
            ]
        }))
    }

    /// Its reference, range and held-out error, a sentence each.
    #[doc(hidden)]
    pub fn sentences(&self) -> Vec<String> {
        let reference =
            self.reference.as_ref().map_or("Timing only, with no reference.".to_owned(), |it| {
                format!("Against {}: {}.", it.address, it.covers)
            });
        let range = self.figures.range_w.zip(self.u95_w).map(|([low, high], [at_low, at_high])| {
            format!(
                "A corrected power is good to ± {at_low:.1} W at {low:.0} W, and ± {at_high:.1} W \
                 at {high:.0} W."
            )
        });
        let held_out = self.held_out.map(|it| {
            let (part, error) = match it.parts {
                Some(parts) => (
                    format!("each of {parts} parts that were held out in turn"),
                    format!("{:.2}% off on average", it.energy_error_pct),
                ),
                None => (
                    format!("{:.0} s that were held out", it.duration_s),
                    format!("{:+.2}% off", it.energy_error_pct),
                ),
            };
            format!(
                "On {part}, the energy is {error} (raw: {:+.2}%), and single readings {:.1} W rms.",
                it.raw_energy_error_pct, it.rms_w
            )
        });
        [Some(reference), range, held_out].into_iter().flatten().collect()
    }
}

/// The sensors' certificates in a folder.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Certificates {
    /// The newest first.
    pub certificates: Vec<SensorReport>,
    /// Those that cannot be read.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
}

/// Reads a sensor's certificate.
pub fn sensor_show(certificate: impl AsRef<Path>) -> Result<SensorReport> {
    let path = certificate.as_ref();
    Ok(SensorReport::new(
        SensorCertificate::parse(&Document::read(path)?)?,
        Some(path),
        Diagnostics::default(),
    ))
}

/// Finds the sensors' certificates in a folder, by their content.
pub fn sensor_list(folder: impl AsRef<Path>) -> Result<Certificates> {
    let (folder, mut found) = (
        folder.as_ref(),
        Certificates {
            certificates: Vec::new(),
            warnings: Vec::new(),
            diagnostics: Diagnostics::default(),
        },
    );
    for path in folder.read_dir().on_file("open", folder)?.flatten().map(|entry| entry.path()) {
        let is_small =
            path.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_CERTIFICATE_BYTES);
        let has_tables = |it: Document| {
            ["[sensor]", "[figures]"]
                .iter()
                .all(|table| it.text.lines().any(|line| line.trim() == *table))
        };
        if is_small && Document::read(&path).is_ok_and(has_tables) {
            match sensor_show(&path) {
                Ok(report) => found.certificates.push(report),
                Err(error) => found.diagnostics.add(Code::CertificateUnused, error.in_one_line()),
            }
        }
    }
    found
        .certificates
        .sort_by(|a, b| (&b.made_utc, &a.certificate).cmp(&(&a.made_utc, &b.certificate)));
    Ok(found)
}
