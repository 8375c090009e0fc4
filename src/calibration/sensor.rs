//! A built-in sensor's certificate: whose it is, how it responds, and what error is left.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::signal::numbers::quantity;
use crate::signal::strict_toml::{self, Document, FORMAT};
use crate::signal::{
    Code, Diagnostics, Distribution, Effect, Error, ErrorTerm, Linear, Result, SensorKind,
};

const VALID_DAYS: i64 = 365;

/// No sensor's period, window or delay is longer.
const MAX_TIME_S: f64 = 3600.0;

/// The misfit of a certificate that records none is taken to be its residuals' rms, and at least
/// this share of the top of its range.
const MIN_ASSUMED_MISFIT_SHARE: f64 = 0.005;

/// A good sensor's misfit is less than this share of the top of its range.
const MAX_USUAL_MISFIT_SHARE: f64 = 0.01;

/// nvidia-smi's `power.draw` is one of two other fields, which depends on the card: the mean of a
/// second, or the present power. A window of more than this is the first.
const USUAL_FIELD: &str = "power.draw";
const AVERAGE_FIELD: &str = "power.draw.average";
const INSTANT_FIELD: &str = "power.draw.instant";
const MIN_AVERAGE_WINDOW_S: f64 = 0.5;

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
    /// The rms of the errors that last, on the parts of the run that were held out in turn.
    pub misfit_w: Option<f64>,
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
    /// Its length; zero for a table of phases.
    pub duration_s: f64,
    /// Of the corrected energy.
    pub energy_error_pct: f64,
    /// Of the raw energy.
    pub raw_energy_error_pct: f64,
    /// Of single corrected readings.
    pub rms_w: f64,
    /// Present where the whole run was held out in turn, in so many parts. The corrected energy's
    /// error is then the sum of theirs, without their signs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parts: Option<usize>,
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
        } else if ![it.rms_w, it.misfit_w].iter().flatten().all(|it| (0.0..f64::MAX).contains(it)) {
            "its `rms_w` or `misfit_w` is negative, or not a number"
        } else if it
            .range_w
            .is_some_and(|[low_w, high_w]| !(low_w..f64::MAX).contains(&high_w) || low_w == high_w)
        {
            "its `range_w` does not rise"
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

    /// In corrected watts; zero where only the timing is certified.
    pub fn misfit_stderr_w(&self) -> f64 {
        let figures = &self.figures;
        let Some(gain) = figures.gain else { return 0.0 };
        let least_w = MIN_ASSUMED_MISFIT_SHARE * figures.range_w.map_or(0.0, |range_w| range_w[1]);
        let assumed_w = (figures.rms_w.unwrap_or(0.0) / gain).max(least_w);
        figures.misfit_w.map_or(assumed_w, |misfit_w| misfit_w / gain)
    }

    /// Those of a corrected power, with an allowance where no misfit was recorded.
    pub fn errors_in_use(&self) -> Vec<ErrorTerm> {
        let allowance = ErrorTerm {
            checked: false,
            ..ErrorTerm::measured(
                "certified sensor, allowance for a misfit that its certificate does not record",
                Effect::Offset,
                self.misfit_stderr_w(),
                Distribution::Normal,
            )
        };
        let lacks_misfit = self.figures.gain.is_some() && self.figures.misfit_w.is_none();
        self.errors.iter().cloned().chain(lacks_misfit.then_some(allowance)).collect()
    }

    /// Its own field, and any other name of the same reading.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        let window_s = self.figures.window_s.or(self.figures.likely_window_s);
        let other = match self.sensor.field.as_str() {
            USUAL_FIELD if window_s > Some(MIN_AVERAGE_WINDOW_S) => Some(AVERAGE_FIELD),
            USUAL_FIELD => Some(INSTANT_FIELD),
            AVERAGE_FIELD => Some(USUAL_FIELD),
            _ => None,
        };
        [self.sensor.field.as_str()].into_iter().chain(other)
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

    pub fn warn_of_misfit(&self, diagnostics: &mut Diagnostics) {
        let (misfit_w, top_w) = (self.misfit_stderr_w(), self.figures.range_w.map(|it| it[1]));
        if top_w.is_some_and(|top_w| misfit_w > MAX_USUAL_MISFIT_SHARE * top_w) {
            diagnostics.add(Code::CertificateMisfit, format!(
                "a straight line describes {} poorly: a level may be {} off, which u95 includes",
                self.sensor.field,
                quantity(2.0 * misfit_w, "W")
            ));
        }
    }

    /// Says how the sensor at `address` differs from the one that was certified.
    pub fn warn(&self, address: &str, present: &SensorIdentity, diagnostics: &mut Diagnostics) {
        let mut is_bound = false;
        for ((what, certified), (_, now)) in self.sensor.bonds().into_iter().zip(present.bonds()) {
            let Some((certified, now)) = certified.zip(now) else { continue };
            is_bound |= ["card", "host"].contains(&what);
            let is_other_name = what == "field" && self.fields().any(|field| field == now);
            if certified != now && !is_other_name {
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
        self.warn_of_misfit(diagnostics);
        self.caveats.iter().for_each(|caveat| {
            diagnostics.add(
                Code::CertificateLimited,
                format!("the certificate of {address} says: {caveat}"),
            )
        });
    }
}
