//! A built-in sensor's certificate: whose it is, how it responds, and what error is left.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::signal::strict_toml::{self, Document, FORMAT};
use crate::signal::{Code, Diagnostics, Error, ErrorTerm, Linear, Result, SensorKind};

const VALID_DAYS: i64 = 365;

/// No sensor's period, window or delay is longer.
const MAX_TIME_S: f64 = 3600.0;

/// Which sensor a certificate is for. What a capture does not say is absent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SensorIdentity {
    /// The channel's name without its stream's, such as `power.draw.instant`.
    pub field: String,
    /// Its family.
    pub kind: Option<SensorKind>,
    /// A card's UUID.
    pub device: Option<String>,
    /// The version of a card's driver.
    pub driver: Option<String>,
    /// The machine, for a sensor that is not a card's.
    pub host: Option<String>,
    /// The version of its BMC's firmware, or of its BIOS.
    pub firmware: Option<String>,
}

/// How a sensor responds. Each `u95` is the half-width of the 95% interval of the figure before it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SensorFigures {
    /// The time between updates.
    pub update_period_s: Option<f64>,
    /// Of the period.
    pub update_period_u95_s: Option<f64>,
    /// The time that a value is the mean of.
    pub window_s: Option<f64>,
    /// Of the window.
    pub window_u95_s: Option<f64>,
    /// The window that fits best, where the recording does not fix one.
    pub likely_window_s: Option<f64>,
    /// From the end of the window until the value can be read.
    pub delay_s: Option<f64>,
    /// Of the delay.
    pub delay_u95_s: Option<f64>,
    /// The time constant of a slow charging curve; zero if there is none.
    pub lag_s: Option<f64>,
    /// Of the lag.
    pub lag_u95_s: Option<f64>,
    /// The mean age of what an update saw: the delay, half the window and the lag.
    pub age_s: Option<f64>,
    /// Of the age.
    pub age_u95_s: Option<f64>,
    /// The share of the time that it sees, from 0 to 1.
    pub seen_share: Option<f64>,
    /// Of that share.
    pub seen_share_u95: Option<f64>,
    /// Sensor = gain × reference + offset.
    pub gain: Option<f64>,
    /// Of the gain, with the reference's own uncertainty.
    pub gain_u95: Option<f64>,
    /// What it would read at no power.
    pub offset_w: Option<f64>,
    /// Of the offset, with the reference's own uncertainty.
    pub offset_u95_w: Option<f64>,
    /// The step between its values, which is exact.
    pub quantisation_w: Option<f64>,
    /// How far the middle of the range lies above the straight line through its ends.
    pub nonlinearity_w: Option<f64>,
    /// Of the nonlinearity.
    pub nonlinearity_u95_w: Option<f64>,
    /// Of the readings about the line, without the outliers.
    pub rms_w: Option<f64>,
    /// The lowest and highest reference.
    pub range_w: Option<[f64; 2]>,
}

/// What the sensor was held against.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SensorReference {
    /// The power's address.
    pub address: String,
    /// The instruments or file that it came from.
    pub origin: String,
    /// What it measures, which the corrected figures then do too.
    pub covers: String,
    /// Whether that is the wall.
    #[serde(default)]
    pub is_wall: bool,
}

/// The error on a part of the run that the fit did not see.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct HeldOut {
    /// Its length.
    pub duration_s: f64,
    /// Of the corrected energy.
    pub energy_error_pct: f64,
    /// Of the raw energy.
    pub raw_energy_error_pct: f64,
    /// Of single corrected readings.
    pub rms_w: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SensorCertificate {
    pub format: u32,
    pub made_utc: Timestamp,
    #[serde(default)]
    pub simulated: bool,
    /// What every use of it repeats.
    #[serde(default)]
    pub caveats: Vec<String>,
    #[serde(default)]
    pub unknown_errors: Vec<String>,
    pub sensor: SensorIdentity,
    pub reference: Option<SensorReference>,
    pub figures: SensorFigures,
    pub held_out: Option<HeldOut>,
    /// For each figure that is absent, the run that would give it.
    #[serde(default)]
    pub undetermined: BTreeMap<String, String>,
    /// Of the corrected power.
    #[serde(default)]
    pub errors: Vec<ErrorTerm>,
}

impl SensorIdentity {
    /// What it is bound to, with what each is called.
    pub(crate) fn bonds(&self) -> [(&'static str, Option<&str>); 5] {
        let [device, driver, host, firmware] =
            [&self.device, &self.driver, &self.host, &self.firmware].map(Option::as_deref);
        [
            ("field", Some(&self.field)),
            ("card", device),
            ("driver", driver),
            ("host", host),
            ("firmware", firmware),
        ]
    }

    /// In one line.
    pub fn summary(&self) -> String {
        let known =
            self.bonds().into_iter().filter_map(|(what, value)| Some(format!("{what} {}", value?)));
        known.collect::<Vec<_>>().join(", ")
    }
}

impl SensorCertificate {
    pub fn new(sensor: SensorIdentity, simulated: bool) -> Self {
        let (caveats, unknown_errors, figures, undetermined, errors) = Default::default();
        Self {
            format: FORMAT,
            made_utc: super::now(),
            simulated,
            caveats,
            unknown_errors,
            sensor,
            reference: None,
            figures,
            held_out: None,
            undetermined,
            errors,
        }
    }

    pub fn parse(document: &Document) -> Result<Self> {
        if document
            .parse::<toml::Table>()
            .is_ok_and(|it| !it.contains_key("sensor") && !it.contains_key("figures"))
        {
            return Err(Error::input(
                format!("{} is not a sensor's certificate", document.name),
                "name a file from `sensor calibrate` or `sensor characterize`",
            ));
        }
        document.parse::<Self>()?.checked().map_err(|error| error.at(&document.name))
    }

    pub fn checked(self) -> Result<Self> {
        let it = &self.figures;
        let times_s = [
            it.update_period_s,
            it.window_s,
            it.likely_window_s,
            it.lag_s,
            it.lag_u95_s,
            it.age_s.map(f64::abs),
            it.age_u95_s,
        ];
        let fault = if it.gain.is_some() != it.offset_w.is_some_and(f64::is_finite) {
            "it needs both `gain` and `offset_w`, or neither"
        } else if it.gain.is_some_and(|gain| !(1e-3..1e3).contains(&gain)) {
            "its `gain` is not a factor such as 0.95"
        } else if !times_s.iter().flatten().all(|time_s| (0.0..=MAX_TIME_S).contains(time_s)) {
            "one of its times is negative, or above an hour"
        } else if it.update_period_s == Some(0.0) {
            "its `update_period_s` is zero"
        } else if it.seen_share.is_some_and(|share| !(0.0..=1.0).contains(&share)) {
            "its `seen_share` is not from 0 to 1"
        } else if it.gain.is_some()
            && (self.errors.is_empty()
                || self.errors.iter().any(|it| !it.standard_uncertainty.is_finite()))
        {
            "its `errors` are missing, or not numbers"
        } else {
            return Ok(self);
        };
        Err(Error::input(
            format!("the certificate is not sound: {fault}"),
            "undo the change to it, or calibrate the sensor again",
        ))
    }

    pub fn to_text(&self) -> Result<String> {
        strict_toml::to_text(
            "A built-in sensor's certificate. Sensor = gain × reference + offset.",
            self,
        )
    }

    pub fn line(&self) -> Linear {
        Linear {
            slope: self.figures.gain.unwrap_or(1.0),
            offset: self.figures.offset_w.unwrap_or(0.0),
        }
    }

    /// The longest time that one of its values depends on.
    pub fn resolution_s(&self) -> f64 {
        let it = &self.figures;
        [it.update_period_s, it.window_s.or(it.likely_window_s), it.lag_s.map(|it| it / 4.0)]
            .into_iter()
            .flatten()
            .fold(0.0, f64::max)
    }

    pub fn is_expired(&self) -> bool {
        super::now().as_second() - self.made_utc.as_second() > VALID_DAYS * 86_400
    }

    /// Says how the sensor at `address` differs from the one that was certified.
    pub fn warn(&self, address: &str, present: &SensorIdentity, diagnostics: &mut Diagnostics) {
        let mut is_bound = false;
        for ((what, certified), (_, now)) in self.sensor.bonds().into_iter().zip(present.bonds()) {
            let Some((certified, now)) = certified.zip(now) else { continue };
            is_bound |= ["card", "host"].contains(&what);
            if certified != now {
                diagnostics.add(Code::CertificateMismatch, format!(
                    "the certificate is for another {what}: {certified}, and {address} has {now}; \
                     its correction may be wrong by several percent, so calibrate this one"
                ));
            }
        }
        if !is_bound {
            diagnostics.add(Code::CertificateMismatch, format!(
                "nothing shows that the certificate is of the same card or machine as {address}; \
                 in a log of nvidia-smi, the fields uuid and driver_version would"
            ));
        }
        if self.is_expired() {
            diagnostics.add(Code::CertificateOld, format!(
                "the certificate of {address} dates from {}, more than a year ago; calibrate it \
                 again",
                self.made_utc.strftime("%F")
            ));
        }
        if self.figures.gain.is_none() {
            diagnostics.add(
                Code::CertificateLimited,
                format!(
                    "the certificate of {address} has no gain, so only its timing is corrected"
                ),
            );
        }
        self.caveats.iter().for_each(|caveat| {
            diagnostics.add(
                Code::CertificateLimited,
                format!("the certificate of {address} says: {caveat}"),
            )
        });
    }
}
