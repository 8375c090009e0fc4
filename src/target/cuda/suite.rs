//! Launches the built-in kernels, each only after it has given the right result in that shape.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::catalogue::{Arithmetic, Entry, Level, SUITE, Traffic};
use super::driver::{Address, Context, Function, Module, line_of};
use super::reference::{Thread, slice_vectors};
use super::timing::drain;
use crate::signal::{Error, Result, Work, nearest};
use crate::target::Stage;

const PARAMETERS: [&str; 2] = ["blocks", "threads"];
const USUAL_THREADS: u32 = 256;
const USUAL_BLOCKS_PER_SM: u32 = 4;
const MAX_BLOCKS: u32 = 65_535;

const VECTOR_BYTES: u64 = 16;
const CHECKED_LOOPS: [u32; 2] = [2, 5];
const CHECKED_THREADS: u32 = 24;

pub fn ptx(architecture: u32) -> &'static str {
    let [any, turing, ampere] = super::catalogue::SUITE_PTX.map(|it| it.1);
    match architecture {
        80.. => ampere,
        75.. => turing,
        _ => any,
    }
}

/// A suite kernel in one shape.
pub struct Launch {
    entry: Entry,
    function: Function,
    blocks: u32,
    threads: u32,
    source: Address,
    target: Address,
    mask: u32,
    digests: Address,
}

impl Launch {
    pub fn queue(&self, context: &Context, loops: u64) -> Result<()> {
        let too_many = |_| {
            Error::input(
                format!("a suite kernel runs at most {} loops", u32::MAX),
                "lower `loops` or `call_s`",
            )
        };
        let [loops, mask] =
            [u32::try_from(loops).map_err(too_many)?, self.mask].map(u32::to_le_bytes);
        let [source, target, digests] =
            [self.source, self.target, self.digests].map(u64::to_le_bytes);
        let shared_bytes = if matches!(self.entry.traffic, Traffic::Shared { .. }) {
            32 * self.threads
        } else {
            0
        };
        context.launch(
            self.function,
            line_of(self.blocks, self.threads),
            shared_bytes,
            &[&loops, &source, &target, &mask, &digests],
        )
    }

    pub fn work(&self, loops: u64) -> Work {
        let total = |each: u32| {
            (each > 0)
                .then(|| f64::from(each) * f64::from(self.blocks * self.threads) * loops as f64)
        };
        Work {
            function: Some(self.entry.name.replace('-', "_")),
            shape: Some(line_of(self.blocks, self.threads)),
            operations: total(self.entry.operations()),
            bytes: total(self.entry.bytes()),
            ..Work::default()
        }
    }

    fn check(&self, context: &Context, stage: &Stage) -> Result<()> {
        let count = self.blocks * self.threads;
        for loops in CHECKED_LOOPS {
            self.queue(context, loops.into()).and_then(|()| drain(context, stage))?;
            for id in (0..CHECKED_THREADS).map(|n| n * (count - 1) / (CHECKED_THREADS - 1)) {
                let thread = Thread { id, count, per_block: self.threads, loops, mask: self.mask };
                let mut is_right = thread
                    .computed(&self.entry, context.download(self.digests + 8 * u64::from(id))?);
                if let Some((vector, content)) = thread.last_write(&self.entry) {
                    is_right &= context.download(self.target + VECTOR_BYTES * u64::from(vector))?
                        == content;
                }
                if !is_right {
                    return Err(Error::target(
                        format!(
                            "it gave a wrong result (thread {id}, {loops} loops), so its work \
                             cannot be vouched for"
                        ),
                        "leave it out of the plan; if the card is sound and not overclocked, \
                         please report its model and driver",
                    ));
                }
            }
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Suite {
    modules: HashMap<u32, Module>,
    /// The source and the target of all traffic.
    buffers: Option<(Address, Address)>,
    /// With the number of threads that it has room for.
    digests: (Address, u32),
    checked: HashSet<(&'static str, u32, u32)>,
}

/// A power of two, so that a mask wraps an index.
fn footprint_bytes(context: &Context, level: Level) -> u64 {
    let below = |bytes: u64| 1 << bytes.max(8 << 10).ilog2();
    let (l2_bytes, memory_bytes) = (context.device.l2_bytes, context.device.memory_bytes);
    match level {
        Level::L1 => 8 << 10,
        Level::L2 => below(l2_bytes / 4),
        Level::Dram => below((16 * l2_bytes).max(256 << 20).min(memory_bytes / 8)),
    }
}

fn find(name: &str, architecture: u32) -> Result<Entry> {
    let Some(entry) = SUITE.iter().find(|entry| entry.name == name) else {
        let hint = nearest(name, SUITE.iter().map(|entry| entry.name)).unwrap_or_default();
        return Err(Error::input(
            format!("the suite has no kernel `{name}`"),
            format!(
                "did you mean `{hint}`? `wattbench suite` lists them, and a kernel of your own \
                 needs a `file`"
            ),
        ));
    };
    if entry.architecture() > architecture {
        let [needed, found] =
            [entry.architecture(), architecture].map(|tenths| f64::from(tenths) / 10.0);
        return Err(Error::input(
            format!("it needs compute capability {needed:.1}, and the card has {found:.1}"),
            "leave it out; `kernel = \"suite\"` takes all that the card can run",
        ));
    }
    Ok(entry.on(architecture))
}

fn shape(entry: &Entry, parameters: &Map<String, Value>, sm_count: u32) -> Result<(u32, u32)> {
    if let Some(unknown) = parameters.keys().find(|key| !PARAMETERS.contains(&key.as_str())) {
        return Err(Error::input(
            format!("it has no parameter `{unknown}`"),
            "a suite kernel has `blocks` and `threads`",
        ));
    }
    let count = |name: &str, usual: u32, step: u32, max: u32| {
        let value =
            parameters.get(name).map_or(Some(usual), |value| u32::try_from(value.as_u64()?).ok());
        value.filter(|value| (1..=max).contains(value) && value % step == 0).ok_or_else(|| {
            let kind = if step == 1 {
                "a whole number".to_owned()
            } else {
                format!("a multiple of {step}")
            };
            Error::input(
                format!("`{name}` must be {kind} from {step} to {max}"),
                "correct the plan's parameters",
            )
        })
    };
    // A matrix product needs whole warps.
    let step = if matches!(entry.arithmetic, Arithmetic::Tensor { .. }) { 32 } else { 1 };
    Ok((
        count("blocks", USUAL_BLOCKS_PER_SM * sm_count, 1, MAX_BLOCKS)?,
        count("threads", USUAL_THREADS, step, 1024)?,
    ))
}

/// The least that the blocks which run together sweep. A wave of blocks ends all its loops before
/// the next begins, and the last wave may be small.
fn reached_bytes(vectors: u32, blocks: u32, threads: u32, resident_blocks: u32) -> u64 {
    let last_wave = (blocks - 1) % resident_blocks.max(1) + 1;
    VECTOR_BYTES * u64::from(last_wave * slice_vectors(vectors, blocks, threads))
}

impl Suite {
    fn function(&mut self, context: &Context, architecture: u32, name: &str) -> Result<Function> {
        let known = self.modules.get(&architecture).copied();
        let module = known.map_or_else(|| context.load(ptx(architecture).as_bytes()), Ok)?;
        self.modules.insert(architecture, module);
        context.function(module, &name.replace('-', "_"), 0)
    }

    fn buffers(&mut self, context: &Context) -> Result<(Address, Address)> {
        if let Some(buffers) = self.buffers {
            return Ok(buffers);
        }
        let bytes = footprint_bytes(context, Level::Dram);
        let (source, target) = (context.allocate(bytes)?, context.allocate(bytes)?);
        let (fill, words) = (self.function(context, 50, "fill")?, (bytes / 4) as u32);
        let shape = line_of(USUAL_BLOCKS_PER_SM * context.device.sm_count, USUAL_THREADS);
        context.launch(fill, shape, 0, &[&source.to_le_bytes(), &words.to_le_bytes()])?;
        Ok(*self.buffers.insert((source, target)))
    }

    pub fn prepare(
        &mut self,
        context: &Context,
        stage: &Stage,
        name: &str,
        parameters: &Map<String, Value>,
    ) -> Result<Launch> {
        let entry = find(name, context.device.architecture)?;
        let (blocks, threads) = shape(&entry, parameters, context.device.sm_count)?;
        if self.digests.1 < blocks * threads {
            let room = (blocks * threads).next_power_of_two();
            self.digests = (context.allocate(8 * u64::from(room))?, room);
        }
        let ((source, target), mask) = match entry.traffic {
            Traffic::Global(level, _) => (
                self.buffers(context)?,
                (footprint_bytes(context, level) / VECTOR_BYTES - 1) as u32,
            ),
            _ => ((0, 0), 0),
        };
        let function = self.function(context, entry.architecture(), entry.name)?;
        if matches!(entry.traffic, Traffic::Global(Level::Dram, _)) {
            let resident =
                (context.resident_threads(function, threads)? / u64::from(threads)) as u32;
            let vectors = mask + 1;
            // On a card with little memory, no shape would reach twice the cache.
            let least_bytes =
                (2 * context.device.l2_bytes).min(VECTOR_BYTES * u64::from(vectors) / 2);
            if reached_bytes(vectors, blocks, threads, resident) < least_bytes {
                return Err(Error::input(
                    "in this shape the blocks that run together stay within the L2 cache",
                    format!("use at most {resident} `blocks`, which the card runs at once"),
                ));
            }
        }
        let launch = Launch {
            entry,
            function,
            blocks,
            threads,
            source,
            target,
            mask,
            digests: self.digests.0,
        };
        if !self.checked.contains(&(entry.name, blocks, threads)) {
            launch.check(context, stage)?;
            self.checked.insert((entry.name, blocks, threads));
        }
        Ok(launch)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_grid_of_several_waves_sweeps_only_a_part_of_its_buffer_at_a_time() {
        let mebibytes = |blocks: u32| super::reached_bytes(1 << 25, blocks, 256, 864) >> 20;
        assert_eq!([1, 432, 865, 1728, 16_384].map(mebibytes), [512, 506, 0, 243, 26]);
    }
}
