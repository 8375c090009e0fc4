//! A command as a workload of a plan.

use std::sync::Arc;
use std::time::Duration;

use super::{Ended, Prepared};
use crate::signal::{Diagnostics, Error, Result};
use crate::target::cuda::Device;
use crate::target::frequency::{self, HeldFrequency};
use crate::target::sensors::{self, Switches};
use crate::target::{OwnCommand, Stage, machine};

impl OwnCommand {
    /// Refuses before the run what would fail in it.
    pub fn check(&self) -> Result<()> {
        self.words.first().map_or(Ok(()), |program| super::check(program.as_ref()))?;
        self.cpu_mhz.map_or(Ok(()), |mhz| frequency::limits(mhz).map(drop))
    }

    /// Runs it to its end, which must be a good one. It sees `card` first, and the kernels
    /// that it runs there are on device 0.
    pub fn run(
        &self,
        card: Option<&Device>,
        switches: &Arc<Switches>,
        stage: &Stage,
        diagnostics: &mut Diagnostics,
    ) -> Result<Ended> {
        let mut prepared = Prepared::new(&self.words, self.trace)?;
        let moved = card.filter(|device| device.index != 0);
        prepared.command().envs(moved.map(|device| ("CUDA_VISIBLE_DEVICES", &device.uuid)));
        prepared.gpus = match card {
            Some(device) => {
                vec![machine::card_of(device).map_or(device.uuid.clone(), |it| it.uuid)]
            }
            None => sensors::visible_uuids(&sensors::cards().unwrap_or_default()),
        };
        let _held = self.cpu_mhz.map(HeldFrequency::at).transpose()?;
        let mut running = prepared.start_detached(switches)?;
        loop {
            stage.proceed()?;
            match running.wait(Duration::from_millis(50), diagnostics)? {
                Some(ended) if ended.course.unseen_end_s > 0.0 => {
                    return Err(Error::target(
                        "the command ended while the agent was stopped, so its time is not known",
                        "do not suspend a run",
                    ));
                }
                Some(ended) if ended.status.success() => return Ok(ended),
                Some(ended) => {
                    return Err(Error::target(
                        format!("the command failed ({})", ended.status),
                        "its own messages are above; it must end with status 0",
                    ));
                }
                None => {}
            }
        }
    }
}
