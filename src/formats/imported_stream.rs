//! Writes an imported stream, and finds the holes and the clipping that its file does not state.

use super::clipping::CeilingFinder;
use super::holes::{HoleFinder, Stalls};
use super::layout::Layout;
use super::options::Options;
use crate::signal::numbers::quantity;
use crate::signal::{
    Block, Channel, Code, Column, Diagnostics, Effect, Error, ErrorTerm, Gap, GapCause, Reading,
    Result, Scale, SensorKind, Stream, Summary, seconds_between, to_ns,
};
use crate::store::{CaptureWriter, StreamWriter};

/// Turns a stream's probe volts into the rails' currents and voltages.
pub type Wire<'a> = dyn Fn(&mut Stream, &mut Diagnostics) -> Result<()> + 'a;

/// As long as a sensor's energy bridges by itself, which it does with an uncertainty for each interval.
const MAX_STALL_NS: i64 = 5_000_000_000;

const STALLS: &str = "stalls of the logger";

fn refuse_taken(capture: &CaptureWriter, name: &str) -> Result<()> {
    if capture.update(|it| it.streams.iter().any(|it| !it.holds_events && it.about.name == name))? {
        let cause = format!("two files or devices would both become the stream `{name}`");
        return Err(Error::input(cause, "rename one of them"));
    }
    Ok(())
}

pub struct ImportedStream {
    name: String,
    channels: Vec<Channel>,
    writer: StreamWriter,
    scales: Vec<Scale>,
    ceilings: Vec<Option<CeilingFinder>>,
    holes: HoleFinder,
    /// Of each channel, where the stream may have stalls.
    summaries: Vec<Summary>,
}

impl ImportedStream {
    pub fn start(
        capture: &CaptureWriter,
        mut about: Stream,
        options: &Options,
        layout: &Layout,
        wire: &Wire<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        refuse_taken(capture, &about.name)?;
        wire(&mut about, diagnostics)?;
        if let Some(percent) = options.accuracy_pct {
            about.channels.iter_mut().for_each(|channel| channel.state_accuracy(percent / 100.0));
        }
        let mut ceilings = Vec::new();
        for (channel, scale) in about.channels.iter().zip(&mut about.segments[0].scales) {
            let limit = options.clip_limits.iter().find(|it| it.0 == channel.name).map(|it| it.1);
            if let Some(limit) = limit {
                let [one, other] = [-limit, limit].map(|it| scale.overall().invert(it));
                (scale.clip_low, scale.clip_high) = (Some(one.min(other)), Some(one.max(other)));
            }
            let may_clip = channel.reading == Reading::Point
                && ["A", "V", "W"].iter().any(|it| channel.is_in(it));
            ceilings.push((may_clip && limit.is_none()).then(CeilingFinder::new));
        }
        let kinds =
            Vec::from_iter((0..about.channels.len()).filter_map(|it| about.sensor_kind(it)));
        let allowed_ns = if kinds.is_empty() { MAX_STALL_NS } else { 0 };
        // RAPL's watts are a counter's rise, which misses nothing while its reader is late.
        let may_stall = layout.pace.is_polled && !kinds.contains(&SensorKind::Rapl);
        let stalls = may_stall.then_some(Stalls { allowed_ns, ..Stalls::default() });
        Ok(Self {
            summaries: vec![Summary::EMPTY; stalls.map_or(0, |_| about.channels.len())],
            name: about.name.clone(),
            channels: about.channels.clone(),
            scales: about.segments[0].scales.clone(),
            writer: capture.add_stream(about)?,
            ceilings,
            holes: HoleFinder::new(
                options.max_interval_s.map(to_ns),
                layout.traits.pause_ns,
                stalls,
            ),
        })
    }

    pub fn append(&mut self, block: &Block) -> Result<()> {
        for (finder, column) in self.ceilings.iter_mut().zip(&block.columns) {
            if let (Some(finder), Column::Numbers(values)) = (finder, column) {
                finder.observe(values);
            }
        }
        for (summary, column) in self.summaries.iter_mut().zip(&block.columns) {
            *summary = summary.merged(column.summary());
        }
        let mut from = 0;
        for row in self.holes.rows_after_holes(&block.times_ns) {
            self.writer.append_rows(block, from..row)?;
            self.writer.gap(Gap { cause: GapCause::Hole, starts_span: false })?;
            from = row;
        }
        self.writer.append_rows(block, from..block.rows())?;
        self.writer.sync_ahead()
    }

    pub fn rename(&mut self, capture: &CaptureWriter, name: String) -> Result<()> {
        if name != self.name {
            refuse_taken(capture, &name)?;
            let own = std::mem::replace(&mut self.name, name);
            capture.update(|manifest| {
                let streams = manifest
                    .streams
                    .iter_mut()
                    .filter(|it| !it.holds_events && it.about.name == own);
                streams.for_each(|stream| stream.about.name.clone_from(&self.name));
            })?;
        }
        Ok(())
    }

    /// In a stall, a reading may have been anywhere in its range.
    fn allow_for_stalls(&mut self, diagnostics: &mut Diagnostics) {
        let Some(stalls) = self.holes.stalls.filter(|stalls| stalls.count > 0) else { return };
        let share = stalls.late_s / self.holes.covered_s;
        for ((channel, summary), scale) in
            self.channels.iter_mut().zip(&self.summaries).zip(&self.scales)
        {
            let summary = summary.scaled(scale);
            let limit = share * (summary.max - summary.min);
            if (channel.is_in("W") || channel.is_in("A")) && limit > 0.0 {
                channel.errors.push(ErrorTerm::within(STALLS, Effect::Offset, limit, true));
            }
        }
        diagnostics.add(Code::Stalls, format!(
            "the logger of `{}` stalled {} time(s), for up to {} and {:.1}% of its time; a straight \
             line bridges each, which u95 allows for over the whole log, and not for an event within one",
            self.name,
            stalls.count,
            quantity(seconds_between(0, stalls.longest_ns), "s"),
            100.0 * share
        ));
    }

    /// `read` are its channels as the file names them, with their missing values counted.
    pub fn finish(
        mut self,
        read: Vec<Channel>,
        clock: Option<&str>,
        diagnostics: &mut Diagnostics,
    ) -> Result<()> {
        for (number, read) in read.into_iter().enumerate() {
            let (channel, scale) = (&mut self.channels[number], &mut self.scales[number]);
            channel.missing_reasons = read.missing_reasons;
            if let Some((stored, count)) =
                self.ceilings[number].as_ref().and_then(CeilingFinder::ceiling)
            {
                scale.clip_high = Some(scale.clip_high.map_or(stored, |it| it.min(stored)));
                let (name, channel, value) =
                    (&self.name, &channel.name, scale.overall().apply(stored));
                diagnostics.add(Code::Clipped, format!(
                    "{name}:{channel} stops at exactly {value} in {count} samples, which count as \
                     clipped; if its range is higher, import with --clip {channel}=LIMIT"
                ));
            }
        }
        self.allow_for_stalls(diagnostics);
        self.writer.finish(|stream| {
            stream.channels = self.channels;
            stream.segments[0].scales = self.scales;
            stream.clock = clock.unwrap_or(&stream.clock).to_owned();
        })
    }
}
