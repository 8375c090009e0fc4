//! Writes an imported stream, and finds the holes and the clipping that its file does not state.

use super::clipping::CeilingFinder;
use super::holes::HoleFinder;
use super::options::Options;
use crate::signal::{
    Block, Channel, Code, Column, Diagnostics, Error, Gap, GapCause, Reading, Result, Scale,
    Stream, to_ns,
};
use crate::store::{CaptureWriter, StreamWriter};

/// Turns a stream's probe volts into the rails' currents and voltages.
pub type Wire<'a> = dyn Fn(&mut Stream, &mut Diagnostics) -> Result<()> + 'a;

pub struct ImportedStream {
    name: String,
    channels: Vec<Channel>,
    writer: StreamWriter,
    scales: Vec<Scale>,
    ceilings: Vec<Option<CeilingFinder>>,
    holes: HoleFinder,
}

impl ImportedStream {
    pub fn start(
        capture: &CaptureWriter,
        mut about: Stream,
        options: &Options,
        pause_ns: i64,
        wire: &Wire<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        if capture.update(|it| {
            it.streams.iter().any(|it| !it.holds_events && it.about.name == about.name)
        })? {
            let cause = format!("two files would both become the stream `{}`", about.name);
            return Err(Error::input(cause, "rename one of them"));
        }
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
        Ok(Self {
            name: about.name.clone(),
            channels: about.channels.clone(),
            scales: about.segments[0].scales.clone(),
            writer: capture.add_stream(about)?,
            ceilings,
            holes: HoleFinder::new(options.max_interval_s.map(to_ns), pause_ns),
        })
    }

    pub fn append(&mut self, block: &Block) -> Result<()> {
        for (finder, column) in self.ceilings.iter_mut().zip(&block.columns) {
            if let (Some(finder), Column::Numbers(values)) = (finder, column) {
                finder.observe(values);
            }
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
        self.writer.finish(|stream| {
            stream.channels = self.channels;
            stream.segments[0].scales = self.scales;
            stream.clock = clock.unwrap_or(&stream.clock).to_owned();
        })
    }
}
