//! What the built-in kernels do to the modern card: its counters, and the power that they leave
//! out.

use super::Rig;
use crate::target::cuda::catalogue::{Access, Arithmetic, Entry, Level, Precision, Traffic};

/// In percent, as the real card's usual PM metrics: active cycles, instructions, tensor work, and
/// DRAM reads and writes.
pub type Activity = [f32; 5];

/// Each SM is full at this many threads.
const FULL_THREADS: f64 = 512.0;

/// A kernel's data make its units this much dearer or cheaper, which no counter shows.
const DATA_EFFECT: f64 = 0.08;

/// A full card's watts above its base, and its activity, for the arithmetic and for the traffic.
fn parts(entry: &Entry) -> [(f64, Activity); 2] {
    let issuing = |watts, issued| (watts, [0.0, issued, 0.0, 0.0, 0.0]);
    let arithmetic = match entry.arithmetic {
        Arithmetic::None => issuing(0.0, 0.0),
        Arithmetic::Add { precision: Precision::Double, .. }
        | Arithmetic::Fma(Precision::Double) => issuing(110.0, 18.0),
        Arithmetic::Add { .. } => issuing(200.0, 90.0),
        Arithmetic::Fma(_) => issuing(250.0, 95.0),
        Arithmetic::Integer(_) => issuing(150.0, 55.0),
        Arithmetic::Special(_) => issuing(80.0, 22.0),
        Arithmetic::Tensor { .. } => (270.0, [0.0, 20.0, 92.0, 0.0, 0.0]),
    };
    let traffic = match entry.traffic {
        Traffic::None => issuing(0.0, 0.0),
        Traffic::Shared { .. } => issuing(120.0, 35.0),
        Traffic::Global(Level::L1, _) => issuing(105.0, 30.0),
        Traffic::Global(Level::L2, _) => issuing(135.0, 12.0),
        Traffic::Global(Level::Dram, Access::Read) => (170.0, [0.0, 5.0, 0.0, 90.0, 0.0]),
        Traffic::Global(Level::Dram, Access::Write) => (180.0, [0.0, 5.0, 0.0, 0.0, 86.0]),
        Traffic::Global(Level::Dram, Access::Copy) => (185.0, [0.0, 6.0, 0.0, 43.0, 42.0]),
    };
    [arithmetic, traffic]
}

fn active_percent(rig: &Rig, blocks: u64) -> f32 {
    (100.0 * (blocks as f64 / rig.card.sm_count as f64).min(1.0)) as f32
}

/// Of work that is all instructions, at this power.
pub fn of_plain(rig: &Rig, blocks: u64, watts: f64) -> Activity {
    [
        active_percent(rig, blocks),
        ((watts - rig.card.base_w) / 3.3).clamp(1.0, 100.0) as f32,
        0.0,
        0.0,
        0.0,
    ]
}

/// Its power, its activity and the time of a loop. The power is not linear in the activity, two
/// kinds of work cost less together than apart, and the data matter.
pub fn of_kernel(rig: &Rig, entry: &Entry, blocks: u64, threads: u64) -> (f64, Activity, f64) {
    let (card, [arithmetic, traffic]) = (rig.card, parts(entry));
    let waves = (blocks * threads) as f64 / (card.sm_count as f64 * FULL_THREADS);
    let (fill, share) =
        (waves.min(1.0), if arithmetic.0 > 0.0 && traffic.0 > 0.0 { 0.7 } else { 1.0 });
    let mut activity: Activity =
        std::array::from_fn(|it| (fill * share) as f32 * (arithmetic.1[it] + traffic.1[it]));
    activity[0] = active_percent(rig, blocks);
    let watts = (arithmetic.0 + traffic.0)
        * share.powf(1.2)
        * fill.powf(0.85)
        * (1.0 + rig.draw(entry.name, DATA_EFFECT));
    (
        card.base_w + watts,
        activity,
        2e-9 * f64::from(entry.operations() + 4 * entry.bytes()) * waves.max(1.0),
    )
}
