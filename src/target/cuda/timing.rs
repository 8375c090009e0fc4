//! Timestamps, pauses and markers, on the GPU's own timer.

use std::thread;
use std::time::{Duration, Instant};

use super::driver::{Address, Context, Function, line_of};
use crate::signal::{ClockSync, Error, Pattern, Result};
use crate::target::{Stage, os};

const PTX: &str = include_str!("kernels/timing.ptx");

/// Long enough for the host to queue the next launches, and for a marker's blocks to arrive.
const LEAD_NS: u64 = 20_000;

/// A shorter wait is spun, since a sleep may overshoot by more than a pause is long.
const SPIN: Duration = Duration::from_millis(3);

/// On a card that drives a display, the system ends a launch after about two seconds.
const MAX_LAUNCH_NS: u64 = 500_000_000;

const MARKER_THREADS: u32 = 512;
const SYNC_TRIALS: usize = 12;

/// The buffers of the paper's marker, and how long a copy between them takes.
#[derive(Clone, Copy)]
struct Copies {
    from: Address,
    to: Address,
    bytes: u64,
    start_ns: f64,
    bytes_per_ns: f64,
}

pub struct Timing {
    stamp: Function,
    wait_until: Function,
    marker: Function,
    /// The latest stamp, then the marker's two slots.
    scratch: Address,
    slot: u32,
    copies: Option<Copies>,
    pub timer_step_ns: u64,
}

/// Waits until the card has done all that was queued.
pub fn drain(context: &Context, stage: &Stage) -> Result<()> {
    let started = Instant::now();
    while !context.is_idle()? {
        if started.elapsed() > SPIN {
            stage.proceed()?;
            thread::sleep((started.elapsed() / 100).clamp(Duration::from_micros(100), SPIN));
        }
    }
    Ok(())
}

/// The card runs nothing meanwhile: a kernel that waited would draw more than idle power.
pub fn pause(duration: Duration, stage: &Stage) -> Result<()> {
    let started = Instant::now();
    while let Some(left) = duration.checked_sub(started.elapsed()) {
        stage.proceed()?;
        match left.checked_sub(SPIN) {
            Some(asleep) => thread::sleep(asleep.min(Duration::from_millis(50))),
            None => std::hint::spin_loop(),
        }
    }
    Ok(())
}

/// The times after a marker's start at which one launch hands over to the next. A handover takes
/// microseconds, so it lies within a chip and never on an edge.
fn handovers_ns(chips: usize, chip_ns: u64) -> impl Iterator<Item = u64> {
    let length_ns = (chips as u64).saturating_mul(chip_ns);
    let part_ns = (chip_ns / chip_ns.div_ceil(MAX_LAUNCH_NS).max(1)).max(1);
    let launch_ns = MAX_LAUNCH_NS / part_ns * part_ns;
    (1..)
        .map(move |launches| launches * launch_ns - part_ns / 2)
        .take_while(move |&at_ns| length_ns > MAX_LAUNCH_NS && at_ns < length_ns)
}

impl Timing {
    pub fn new(context: &Context, stage: &Stage) -> Result<Self> {
        let (module, scratch) = (context.load(PTX.as_bytes())?, context.allocate(24)?);
        let function = |name| context.function(module, name, 0);
        context.upload(scratch, &[0; 24])?;
        context.launch(
            function("timer_step")?,
            line_of(1, 1),
            0,
            &[&context.report_address.to_le_bytes()],
        )?;
        drain(context, stage)?;
        Ok(Self {
            stamp: function("stamp")?,
            wait_until: function("wait_until")?,
            marker: function("marker")?,
            scratch,
            slot: 0,
            copies: None,
            timer_step_ns: context.reported(0),
        })
    }

    fn stamp(&self, context: &Context, word: u64, lead_ns: u64) -> Result<()> {
        let [report, kept, lead] =
            [context.report_address + 8 * word, self.scratch, lead_ns].map(u64::to_le_bytes);
        context.launch(self.stamp, line_of(1, 1), 0, &[&report, &kept, &lead])
    }

    /// Runs what `queue` queues between two stamps, and gives their times.
    pub fn timed(
        &self,
        context: &Context,
        stage: &Stage,
        queue: impl FnOnce() -> Result<()>,
    ) -> Result<(i64, i64)> {
        self.stamp(context, 0, LEAD_NS)?;
        queue()?;
        self.stamp(context, 1, 0)?;
        drain(context, stage)?;
        Ok((context.reported(0) as i64, context.reported(1) as i64))
    }

    /// The stamp was taken between its launch and its return; the quickest trial bounds it best.
    pub fn sync(&self, context: &Context, stage: &Stage) -> Result<ClockSync> {
        let trial = || {
            let before_ns = os::now_ns();
            self.stamp(context, 0, 0).and_then(|()| drain(context, stage))?;
            let after_ns = os::now_ns();
            let error_ns = (after_ns - before_ns) / 2 + self.timer_step_ns as i64;
            Ok(ClockSync {
                device_ns: context.reported(0) as i64,
                host_ns: before_ns.midpoint(after_ns),
                error_ns,
            })
        };
        (1..SYNC_TRIALS).try_fold(trial()?, |best, _| {
            trial().map(|next| std::cmp::min_by_key(best, next, |sync| sync.error_ns))
        })
    }

    /// Gives its start, and how late its latest edge was on any SM.
    pub fn timer_marker(
        &mut self,
        context: &Context,
        stage: &Stage,
        pattern: &Pattern,
        chip_ns: u64,
    ) -> Result<(i64, u64)> {
        let mut words = [0_u32; 33];
        words[0] = pattern.chips().len() as u32;
        for (chip, &high) in pattern.chips().iter().enumerate() {
            words[1 + chip / 32] |= u32::from(high) << (chip % 32);
        }
        let [chip, lead, starts, report] =
            [chip_ns, LEAD_NS, self.scratch + 8, context.report_address].map(u64::to_le_bytes);
        let (pattern, blocks) = (words.map(u32::to_le_bytes), context.device.sm_count);
        let slot = self.slot.to_le_bytes();
        let mut from_ns = 0;
        for until_ns in handovers_ns(words[0] as usize, chip_ns).chain([u64::MAX]) {
            let [from, until] = [from_ns, until_ns].map(u64::to_le_bytes);
            let arguments =
                [pattern.as_flattened(), &chip, &lead, &starts, &slot, &report, &from, &until];
            context.launch(self.marker, line_of(blocks, MARKER_THREADS), 0, &arguments)?;
            // Asking sends it off. Windows would otherwise time several launches as one.
            context.is_idle()?;
            stage.proceed()?;
            from_ns = until_ns;
        }
        self.slot ^= 1;
        drain(context, stage)?;
        let late_ns = (1..=blocks as usize).map(|word| context.reported(word)).max().unwrap_or(0);
        Ok((context.reported(0) as i64, late_ns))
    }

    /// Fits a copy's time to its size. It is repeated until the memory's clock has come up.
    fn measure_copies(&self, context: &Context, stage: &Stage) -> Result<Copies> {
        let bytes = (context.device.memory_bytes / 16).min(512 << 20);
        let (from, to) = (context.allocate(bytes)?, context.allocate(bytes)?);
        let quickest_ns = |bytes: u64, trials: usize| {
            let trial = || {
                self.timed(context, stage, || context.copy(to, from, bytes))
                    .map(|(start, end)| (end - start) as f64)
            };
            (0..trials).try_fold(f64::INFINITY, |least, _| trial().map(|ns| least.min(ns)))
        };
        let (whole_ns, half_ns) = (quickest_ns(bytes, 50)?, quickest_ns(bytes / 2, 5)?);
        if whole_ns <= half_ns {
            return Err(Error::target(
                "the speed of a device copy cannot be measured",
                "use the marker style `timer`",
            ));
        }
        let bytes_per_ns = bytes as f64 / 2.0 / (whole_ns - half_ns);
        Ok(Copies { from, to, bytes, start_ns: (2.0 * half_ns - whole_ns).max(0.0), bytes_per_ns })
    }

    /// The paper's marker: copies for the high chips, and one thread for the low ones.
    pub fn copy_marker(
        &mut self,
        context: &Context,
        stage: &Stage,
        pattern: &Pattern,
        chip_ns: u64,
    ) -> Result<(i64, i64)> {
        let copies = self.copies.map_or_else(|| self.measure_copies(context, stage), Ok)?;
        self.copies = Some(copies);
        self.timed(context, stage, || {
            let mut end_ns = 0;
            for run in pattern.chips().chunk_by(|a, b| a == b) {
                let mut left_ns = (run.len() as u64 * chip_ns) as f64;
                let mut waited_ns = end_ns;
                end_ns += left_ns as u64;
                while run[0] && left_ns > copies.start_ns + 1000.0 {
                    let bytes = (((left_ns - copies.start_ns) * copies.bytes_per_ns) as u64)
                        .clamp(256, copies.bytes)
                        / 256
                        * 256;
                    context.copy(copies.to, copies.from, bytes)?;
                    left_ns -= copies.start_ns + bytes as f64 / copies.bytes_per_ns;
                    stage.proceed()?;
                }
                while !run[0] && waited_ns < end_ns {
                    waited_ns = end_ns.min(waited_ns + MAX_LAUNCH_NS);
                    let [start, offset] = [self.scratch, waited_ns].map(u64::to_le_bytes);
                    context.launch(self.wait_until, line_of(1, 1), 0, &[&start, &offset])?;
                    if waited_ns < end_ns {
                        context.is_idle()?;
                    }
                }
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_marker_is_launched_in_short_parts_that_meet_away_from_its_edges() {
        assert_eq!(handovers_ns(9, 100_000).count(), 0);
        for (chips, chip_ns) in [(7, 400_000_000), (1024, 1_000_000), (13, 2_200_000_000)] {
            let handovers = Vec::from_iter(handovers_ns(chips, chip_ns));
            let ends = [&[0], &handovers[..], &[chips as u64 * chip_ns]].concat();
            assert!(ends.windows(2).all(|pair| (1..=MAX_LAUNCH_NS).contains(&(pair[1] - pair[0]))));
            let margin_ns = chip_ns.min(MAX_LAUNCH_NS) / 4;
            let is_inside =
                |at_ns: &u64| (margin_ns..chip_ns - margin_ns).contains(&(at_ns % chip_ns));
            assert!(handovers.iter().all(is_inside), "{chip_ns}");
        }
    }
}
