//! A methods paragraph, of which every sentence comes from the capture or its analysis.

use super::page::Page;
use super::{EnergySource, Results, Study};
use crate::analysis::align::AlignOn;
use crate::analysis::energy::{Method, UncertaintyNotes};
use crate::analysis::pipeline::analyze::Analysis;
use crate::analysis::pipeline::summarize::Summary;
use crate::analysis::power::{Power, Voltage};
use crate::signal::numbers::{quantity, with_u95};
use crate::signal::{Result, Source};
use crate::store::Attachment;

/// `a, b and c`, each once.
pub fn listed<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let mut all = Vec::<String>::new();
    for item in items {
        all.extend(all.iter().all(|it| it != item.as_ref()).then(|| item.as_ref().to_owned()));
    }
    match all.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => all.concat(),
    }
}

fn alignment(analysis: &Analysis) -> String {
    let (clock, markers) = (&analysis.clock, &analysis.markers);
    let on = match clock.aligned_on {
        AlignOn::Clock => {
            return "The readings carry the target's own timestamps, so no alignment was needed."
                .to_owned();
        }
        AlignOn::Markers => format!(
            "{} of {} power markers that the target played",
            markers.found,
            markers.expected - markers.too_brief
        ),
        AlignOn::Edges => format!("{} rising edges of the kernels' own power", clock.points),
    };
    let drift = clock.drift_ppm.map_or("their drift could not be found".to_owned(), |_| {
        format!("they drifted by {} ppm", with_u95(clock.drift_ppm, clock.drift_u95_ppm, 1.0))
    });
    format!(
        "The two clocks were aligned to within {} by correlation on {on}; {drift}.",
        quantity(clock.u95_s, "s")
    )
}

fn estimation(analysis: &Analysis) -> Vec<String> {
    let of = |method| {
        analysis
            .kernels
            .iter()
            .filter(move |it| it.method == method && it.figures.energy_j.is_some())
    };
    let (bursts, calls) = (
        analysis.kernels.iter().filter(|it| it.calls_per_burst.is_some()).count(),
        analysis.regions.len(),
    );
    let left_out = analysis.regions.iter().filter(|it| it.left_out.is_some()).count();
    let mut sentences = Vec::new();
    if bursts < analysis.kernels.len() {
        let lag = quantity(analysis.clock.time_constant_s, "s");
        let tail = if analysis.clock.time_constant_s > 0.0 {
            format!(", allowing for a first-order lag of {lag}")
        } else {
            String::new()
        };
        sentences.push(format!(
            "Power was integrated over each of {calls} calls by the trapezoidal rule{tail}."
        ));
    }
    sentences.extend((bursts > 0).then(|| {
        format!(
            "{bursts} kernels ran in bursts, and a call's energy is its duration times the \
             burst's steady power."
        )
    }));
    sentences.extend(
        (left_out > 0)
            .then(|| format!("{left_out} of the calls were left out, for the reasons listed.")),
    );
    if let count @ 1.. = of(Method::Difference).count() {
        sentences.push(format!(
            "For {count} kernels, the energy is the mean of the calls with 2N loops less \
             that with N, which removes the launch (Suda and Ren, 2009)."
        ));
    }
    if let count @ 1.. = of(Method::Mean).count() {
        sentences.push(format!("For {count} kernels, it is the mean of their calls."));
    }
    if let count @ 1.. = of(Method::Fitted).count() {
        sentences.push(format!(
            "For {count} kernels, which are too brief for the sensor, the power is fitted to its \
             readings by least squares, through its response."
        ));
    }
    sentences.push(match analysis.idle.power_w {
        Some(watts) => format!(
            "Energies include the idle power of {} W.",
            with_u95(Some(watts), analysis.idle.u95_w, 1.0)
        ),
        None => "Energies include idle power, whose level was not recorded.".to_owned(),
    });
    sentences
}

fn monitoring(summary: &Summary) -> Vec<String> {
    let read = || summary.channels.iter().filter(|it| it.energy.energy_j.is_some());
    let names = |is_corrected: bool| {
        listed(
            read().filter(|it| it.energy.raw_energy_j.is_some() == is_corrected).map(|it| &it.name),
        )
    };
    let [raw, corrected] = [false, true].map(names);
    let first = format!(
        "`{}` ran once, for {}, while the machine's built-in sensors were read, with {} s more on \
         each side for the baseline and the tail.",
        summary.command,
        quantity(summary.duration_s, "s"),
        summary.pad_s
    );
    let sentences = [
        Some(first),
        (!corrected.is_empty())
            .then(|| format!("The readings of {corrected} were corrected by a certificate.")),
        (!raw.is_empty()).then(|| format!("Those of {raw} were used uncalibrated.")),
    ];
    sentences.into_iter().flatten().collect()
}

fn uncertainty(notes: &UncertaintyNotes) -> String {
    let mut text = "Intervals are 95% intervals over the known errors, combined as in the GUM \
                    (JCGM 100)."
        .to_owned();
    if !notes.unknown.is_empty() {
        text += &format!(" They leave out errors of unknown size: {}.", notes.unknown.join("; "));
    }
    if !notes.unchecked.is_empty() {
        text += " Some of the limits in them were not checked against a datasheet.";
    }
    text
}

impl Study {
    fn acquisition(&self, power: &Power) -> String {
        let stream = &self.capture.contents().streams[power.stream];
        let rate = self.info.streams.get(power.stream).filter(|it| it.samples > 1).map(|it| {
            format!(
                " at {}",
                quantity((it.samples - 1) as f64 / (it.duration_s - it.gaps_s), "S/s")
            )
        });
        let (origin, rate, address) = (&stream.origin, rate.unwrap_or_default(), &power.address);
        let rails = |wanted: fn(&Voltage) -> bool| {
            listed(power.rails.iter().filter(|it| wanted(&it.voltage)).map(|it| &it.name))
        };
        let parts = [
            ("the current and voltage of", rails(|it| matches!(it, Voltage::Measured(_))), ""),
            (
                "the current of",
                rails(|it| matches!(it, Voltage::Estimated(..))),
                ", whose voltage was estimated from a resistive circuit of the supply",
            ),
            ("the power of", rails(|it| matches!(it, Voltage::Metered)), ""),
        ];
        let parts = Vec::from_iter(
            parts
                .into_iter()
                .filter(|it| !it.1.is_empty())
                .map(|(what, rails, how)| format!("{what} {rails}{how}")),
        );
        match self.source_of(power) {
            _ if !parts.is_empty() => {
                format!("The samples, taken{rate} from {origin}, are {}.", parts.join("; and "))
            }
            EnergySource::CorrectedSensor => {
                format!("Power is the built-in sensor {address}, corrected by its certificate.")
            }
            EnergySource::RawSensor => {
                format!("Power is the built-in sensor {address}, read{rate} and not calibrated.")
            }
            EnergySource::Model => format!("Power is the estimate {address}, not a measurement."),
            EnergySource::Meter => format!("Power is {address}, which {origin} gave{rate}."),
        }
    }

    fn calibration(&self) -> Result<Option<String>> {
        let streams = || self.capture.contents().streams.iter().filter(|it| it.sensor.is_none());
        let calibrated = listed(
            streams()
                .flat_map(|it| &it.channels)
                .filter(|it| it.calibrated_range.is_some())
                .map(|it| &it.name),
        );
        Ok(match () {
            () if !calibrated.is_empty() => {
                Some(format!("The gains of {calibrated} were calibrated against a reference."))
            }
            () if self.capture.attachment(Attachment::Bench)?.is_some()
                && streams().next().is_some() =>
            {
                Some(
                    "The instruments' gains are their nominal ones, with the stated limits of \
                     error."
                        .to_owned(),
                )
            }
            () => None,
        })
    }

    pub fn add_methods(&self, page: &mut Page) -> Result<()> {
        page.heading("Methods");
        self.methods().map(|it| page.paragraph(it))
    }

    pub fn methods(&self) -> Result<String> {
        let (manifest, mut sentences) = (self.capture.manifest(), Vec::new());
        sentences.extend(self.is_simulated().then(|| "The data are simulated.".to_owned()));
        let fact = |key: &str| manifest.target.get(key).and_then(|it| it.as_str());
        let driver = fact("driver").map(|it| format!(" (driver {it})")).unwrap_or_default();
        sentences.extend(fact("gpu").map(|gpu| format!("The target's card was {gpu}{driver}.")));
        match &self.results {
            Results::Kernels(analysis) => {
                sentences.extend(self.evidence.aligned.iter().map(|it| self.acquisition(&it.0)));
                sentences.extend(self.calibration()?);
                sentences.push(format!("The figures cover {}.", analysis.coverage.summary()));
                sentences.push(alignment(analysis));
                sentences.extend(estimation(analysis));
                sentences.push(uncertainty(&analysis.uncertainty));
            }
            Results::Command(summary, _) => sentences
                .extend(monitoring(summary).into_iter().chain([uncertainty(&summary.uncertainty)])),
            Results::None(_) => {
                sentences.extend(self.curves()?.iter().map(|it| self.acquisition(&it.power)));
                sentences.extend(self.calibration()?);
                sentences.push(
                    "Energies are integrals over the whole recording, without its gaps, and have \
                     no interval."
                        .to_owned(),
                );
            }
        }
        sentences.push(format!("The analysis is that of Wattbench {}.", env!("CARGO_PKG_VERSION")));
        Ok(sentences.join(" "))
    }
}
