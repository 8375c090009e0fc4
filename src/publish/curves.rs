//! Every power of a capture, and what kind of thing gave it.

use serde::{Deserialize, Serialize};

use super::Results;
use super::Study;
use crate::analysis::power::Power;
use crate::analysis::sensor_fit::Updates;
use crate::analysis::sensors::Series;
use crate::model::tables::estimator::ESTIMATES;
use crate::signal::{Code, Control, Diagnostics, Reading, Result, Source, Summary, to_ns};
use crate::store::Attachment;

/// What an energy rests on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EnergySource {
    /// An instrument outside the machine.
    Meter,
    /// A built-in sensor, with its certificate applied.
    CorrectedSensor,
    /// A built-in sensor as it reads.
    RawSensor,
    /// An estimate.
    Model,
}

impl EnergySource {
    /// As a dataset's tables spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Meter => "meter",
            Self::CorrectedSensor => "corrected sensor",
            Self::RawSensor => "raw sensor",
            Self::Model => "model",
        }
    }
}

/// A sum of rails, a channel in watts or an energy counter.
pub struct Curve {
    pub power: Power,
    pub source: EnergySource,
    pub is_counter: bool,
}

impl Study {
    /// `None` for imported watts, of which only the user knows.
    fn evident_source(&self, power: &Power) -> Option<EnergySource> {
        let (stream, channel) =
            (&self.capture.contents().streams[power.stream], power.rails[0].channel);
        let is_sensor = stream.sensor.is_some()
            || (power.is_direct()
                && stream.channels[channel].reading != Reading::Point
                && stream.channels[channel].reading != Reading::Mean)
            || (power.is_direct() && stream.sensor_kind(channel).is_some());
        let is_recorded = !self.capture.manifest().clocks.is_empty()
            || self.capture.attachment(Attachment::Bench).is_ok_and(|it| it.is_some());
        Some(match () {
            () if self.is_retimed(power) => EnergySource::RawSensor,
            () if power.stream >= self.capture.stored_streams() => EnergySource::CorrectedSensor,
            () if stream.sensor.is_some() && stream.name == ESTIMATES => EnergySource::Model,
            () if is_sensor => EnergySource::RawSensor,
            () if !power.is_direct() || is_recorded => EnergySource::Meter,
            () => return None,
        })
    }

    pub fn source_of(&self, power: &Power) -> EnergySource {
        self.evident_source(power).or(self.choices.measured_by).unwrap_or(EnergySource::Meter)
    }

    /// Whether the analysis undid a sensor's window with no certificate.
    fn is_retimed(&self, power: &Power) -> bool {
        let Results::Kernels(analysis) = &self.results else { return false };
        power.stream >= self.capture.stored_streams()
            && analysis.corrected.iter().all(|it| it.name != power.address)
    }

    pub(super) fn warn_of_labels(&self, diagnostics: &mut Diagnostics) -> Result<()> {
        let curves =
            self.curves()?.into_iter().filter(|it| self.evident_source(&it.power).is_none());
        let unknown = Vec::from_iter(curves.map(|it| it.power.address));
        if !unknown.is_empty() && self.choices.measured_by.is_none() {
            diagnostics.add(Code::Assumed, format!(
                "nothing says what measured {}, so it is labelled as a meter; --measured-by says \
                 so, or otherwise",
                unknown.join(", ")
            ));
        }
        Ok(())
    }

    /// The sum of a stream's rails.
    pub fn rails_of(&self, stream: usize) -> Result<Option<Power>> {
        let summed =
            Power::of_stream(self.capture.contents(), stream, "power", self.circuit.as_ref())?;
        Ok(summed.filter(|it| !it.is_direct()))
    }

    /// In the order of their streams.
    pub fn curves(&self) -> Result<Vec<Curve>> {
        let mut curves = Vec::new();
        for (stream, about) in self.capture.contents().streams.iter().enumerate() {
            let summed = self.rails_of(stream)?;
            let is_counter =
                |channel| Series { source: &self.capture, stream, channel }.is_counter();
            let is_estimate = about.sensor.is_some() && about.name == ESTIMATES;
            let is_summed =
                |channel| summed.iter().flat_map(|it| &it.rails).any(|it| it.channel == channel);
            let channels = (0..about.channels.len()).filter(|&it| {
                (about.is_power(it) || is_counter(it) || is_estimate) && !is_summed(it)
            });
            let direct = Vec::from_iter(channels.map(|channel| {
                Power::of_series(Series { source: &self.capture, stream, channel })
            }));
            curves.extend(summed.into_iter().chain(direct).map(|power| Curve {
                source: self.source_of(&power),
                is_counter: is_counter(power.rails[0].channel),
                power,
            }));
        }
        Ok(curves)
    }

    /// Calls `each` with every time on the common axis and its watts, which are NaN in a gap. A
    /// curve that is not on the axis has none.
    pub fn for_each_value(
        &self,
        curve: &Curve,
        control: &Control,
        mut each: impl FnMut(i64, f64),
    ) -> Result<()> {
        let (capture, stream) = (&self.capture, curve.power.stream);
        let Some(axis) = &self.axes.streams[stream] else { return Ok(()) };
        if curve.is_counter {
            // One that is stuck has no power to draw.
            let series = Series { source: capture, stream, channel: curve.power.rails[0].channel };
            let Ok(updates) = Updates::read(series) else { return Ok(()) };
            for update in &updates.list {
                let time_ns = axis.place(
                    updates.origin_ns.saturating_add(to_ns(update.time_s - update.span_s / 2.0)),
                );
                update.follows_hole.then(|| each(time_ns, f64::NAN));
                each(time_ns, update.watts);
            }
            return Ok(());
        }
        let mut last_ns = None;
        for block in 0..capture.block_count(stream) {
            control.step("drawing", block, capture.block_count(stream))?;
            let (info, rows) =
                (capture.block_info(stream, block)?, capture.read_block(stream, block)?);
            let scales = &capture.contents().streams[stream].segments[info.segment].scales;
            last_ns
                .replace(info.last_ns)
                .filter(|_| info.gap_before.is_some())
                .into_iter()
                .for_each(|it| each(axis.place(it), f64::NAN));
            let watts = curve.power.total_w(&rows, scales);
            rows.times_ns
                .iter()
                .zip(watts)
                .for_each(|(&time_ns, watts)| each(axis.place(time_ns), watts));
        }
        Ok(())
    }

    /// Calls `each` with the first and last time and the summary of every bin of this length that
    /// has values, and with an empty summary where a gap begins.
    pub fn for_each_bin(
        &self,
        curve: &Curve,
        bin_ns: i64,
        control: &Control,
        mut each: impl FnMut([i64; 2], Summary),
    ) -> Result<()> {
        let (mut open, mut is_in_gap) = (None::<([i64; 2], Summary)>, true);
        self.for_each_value(curve, control, |time_ns, watts| {
            let is_over = |it: &mut ([i64; 2], Summary)| {
                watts.is_nan() || time_ns.saturating_sub(it.0[0]) >= bin_ns
            };
            open.take_if(is_over)
                .into_iter()
                .for_each(|(times_ns, summary)| each(times_ns, summary));
            if !watts.is_nan() {
                let (times_ns, summary) = open.get_or_insert(([time_ns; 2], Summary::EMPTY));
                (times_ns[1], *summary) =
                    (time_ns, summary.merged(Summary::of([watts].into_iter())));
            } else if !is_in_gap {
                each([time_ns; 2], Summary::EMPTY);
            }
            is_in_gap = watts.is_nan();
        })?;
        open.into_iter().for_each(|(times_ns, summary)| each(times_ns, summary));
        Ok(())
    }
}
