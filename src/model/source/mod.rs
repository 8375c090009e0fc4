//! A kernel's static features from its PTX, after section 5 of "Power Modeling Approach for GPU
//! Source Program" (J. Electr. Eng. Technol. 13(1), 2018).

mod architectures;
mod counters;
mod cycles;
#[cfg(test)]
mod header_test;
mod kernel;
mod loops;
mod occupancy;
mod ptx;
#[cfg(test)]
mod tests;
mod tokens;
mod trips;

use serde::Serialize;

pub use architectures::parse_architecture;
use architectures::{Architecture, DEFAULT_SHARED_BYTES, WARP_THREADS};
use kernel::Kernel;
use occupancy::Block;
use trips::Trips;
pub use trips::{SourceLoop, TripOrigin};

use crate::signal::{Code, Diagnostic, Diagnostics, Error, Result, kernel_name};

/// What the PTX does not say about a launch.
#[derive(Debug, Clone, Default)]
pub struct Launch {
    /// 86 for sm_86.
    pub architecture: u32,
    /// Threads in a block.
    pub threads: u32,
    /// Dynamic shared memory of a block.
    pub dynamic_shared_bytes: u32,
    /// Registers of a thread, from ptxas or the driver: those of the PTX are virtual.
    pub registers: Option<u32>,
    /// Static shared memory of a block, from ptxas; `None` counts it from the PTX.
    pub static_shared_bytes: Option<u32>,
    /// The global memory that the program uses.
    pub buffer_bytes: Option<u64>,
    /// The card's global memory.
    pub memory_bytes: Option<u64>,
    /// Iterations of the loops whose count the PTX does not show, in order; one stands for all.
    pub loops: Vec<u64>,
}

/// The features of one kernel under one launch.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SourceFeatures {
    /// The kernel's name, demangled.
    pub kernel: String,
    /// Active warps over the most that an SM holds.
    pub occupancy: Option<f64>,
    /// The blocks that an SM holds at once.
    pub blocks_per_sm: Option<u32>,
    /// The resources that allow no further block.
    pub limited_by: Option<String>,
    /// Registers of a thread.
    pub registers: Option<u32>,
    /// Static and dynamic shared memory of a block.
    pub shared_bytes: u32,
    /// The active warps' registers over the SM's.
    pub register_utilisation: Option<f64>,
    /// The active blocks' shared memory over the SM's.
    pub shared_utilisation: Option<f64>,
    /// The program's buffers over the card's memory.
    pub global_utilisation: Option<f64>,
    /// `compute_cycles` over `memory_cycles`.
    pub compute_to_memory: Option<f64>,
    /// One warp's issue cycles of computation.
    pub compute_cycles: f64,
    /// One warp's cycles of off-chip memory transactions.
    pub memory_cycles: f64,
    /// The loops of the kernel and of what it calls, in the order of the PTX.
    pub loops: Vec<SourceLoop>,
    /// What was assumed or left out.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
}

/// The symbol of the kernel with this plain or mangled name, or of the only kernel.
pub fn entry_name(ptx: &str, wanted: Option<&str>) -> Result<String> {
    Ok(Kernel::find(&ptx::parse(ptx)?, wanted)?.entry.name.to_owned())
}

/// Computes the features, and refuses a launch that cannot run.
pub fn features(ptx: &str, entry: &str, launch: &Launch) -> Result<SourceFeatures> {
    let sm = Architecture::find(launch.architecture)?;
    let module = ptx::parse(ptx)?;
    let kernel = Kernel::find(&module, Some(entry))?;
    let mut diagnostics = Diagnostics::default();
    if let Some(target) = module.target.filter(|&target| target > sm.number) {
        diagnostics.add(
            Code::FeaturesAssumed,
            format!(
                "the PTX is for sm_{target} and does not load on sm_{}, whose own code may differ",
                sm.number
            ),
        );
    }

    let block = block(&kernel, launch, &mut diagnostics)?;
    let shared_bytes = block.static_shared_bytes.saturating_add(block.dynamic_shared_bytes);
    // Also without the registers, to refuse a launch that fails on the rest.
    let residents = Some(occupancy::residents(sm, block)?).filter(|_| launch.registers.is_some());
    let residents = residents.as_ref();
    let share = |used: u32, all: u32| f64::from(used) / f64::from(all);
    let global_utilisation = global_utilisation(launch, &mut diagnostics)?;

    let mut trips = Trips::new(&launch.loops);
    let cycles = kernel.cycles(&mut trips, &mut diagnostics)?;
    let loops = trips.finish(&mut diagnostics)?;
    if cycles.memory == 0.0 {
        diagnostics.add(
            Code::FeaturesAssumed,
            "no global memory is accessed, so there is no compute-to-memory ratio",
        );
    }
    Ok(SourceFeatures {
        kernel: kernel_name::plain(kernel.entry.name),
        occupancy: residents.map(|it| share(it.warps, sm.warps)),
        blocks_per_sm: residents.map(|it| it.blocks),
        limited_by: residents.map(|it| it.limited_by.join(" and ")),
        registers: launch.registers,
        shared_bytes,
        register_utilisation: residents
            .map(|it| share(block.thread_registers * WARP_THREADS * it.warps, sm.registers())),
        shared_utilisation: residents
            .map(|it| share(shared_bytes * it.blocks, sm.shared_bytes))
            .or((shared_bytes == 0).then_some(0.0)),
        global_utilisation,
        compute_to_memory: (cycles.memory > 0.0).then(|| cycles.compute / cycles.memory),
        compute_cycles: cycles.compute,
        memory_cycles: cycles.memory,
        loops,
        warnings: diagnostics.warnings(),
        diagnostics,
    })
}

fn block(kernel: &Kernel, launch: &Launch, diagnostics: &mut Diagnostics) -> Result<Block> {
    let threads = u64::from(launch.threads);
    if let Some(required) = kernel.entry.required_threads.filter(|&it| it != threads) {
        return Err(Error::input(
            format!("the kernel runs only with {required} threads (.reqntid), not {threads}"),
            format!("give --threads {required}"),
        ));
    }
    if let Some(most) = kernel.entry.most_threads.filter(|&most| most < threads) {
        return Err(Error::input(
            format!("the kernel allows {most} threads (.maxntid), not {threads}"),
            format!("give --threads {most} or fewer, or raise its __launch_bounds__"),
        ));
    }
    let (counted_bytes, is_dynamic) = kernel.shared_bytes();
    let block = Block {
        threads: launch.threads,
        thread_registers: launch.registers.unwrap_or(0),
        static_shared_bytes: launch.static_shared_bytes.unwrap_or(counted_bytes),
        dynamic_shared_bytes: launch.dynamic_shared_bytes,
        barriers: kernel.barriers(),
    };
    let dynamic = block.dynamic_shared_bytes;
    let cautions = [
        (
            launch.registers.is_none(),
            "the register count is unknown, and so are occupancy and the figures that rest on it; \
             install ptxas or give --registers",
        ),
        (
            is_dynamic && dynamic == 0,
            "the kernel uses dynamic shared memory, and none is counted; give --dynamic-shared",
        ),
        (
            dynamic > 0 && block.static_shared_bytes.saturating_add(dynamic) > DEFAULT_SHARED_BYTES,
            "over 48 KiB of shared memory needs cudaFuncAttributeMaxDynamicSharedMemorySize",
        ),
    ];
    diagnostics.extend(
        cautions
            .iter()
            .filter(|uncertainty| uncertainty.0)
            .map(|uncertainty| Diagnostic::new(Code::FeaturesAssumed, uncertainty.1)),
    );
    Ok(block)
}

fn global_utilisation(launch: &Launch, diagnostics: &mut Diagnostics) -> Result<Option<f64>> {
    let Some((buffers, memory)) = launch.buffer_bytes.zip(launch.memory_bytes) else {
        diagnostics.add(
            Code::FeaturesAssumed,
            "the utilisation of global memory needs both --buffers and --memory",
        );
        return Ok(None);
    };
    if buffers > memory || memory == 0 {
        return Err(Error::input(
            format!("{buffers} bytes of buffers do not fit a card of {memory} bytes"),
            "check --buffers and --memory",
        ));
    }
    Ok(Some(buffers as f64 / memory as f64))
}
