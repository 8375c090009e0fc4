//! The built-in kernels, and what one thread does in one loop of each. Their source is in
//! `kernels`.

use self::Arithmetic::{Add, Fma, Integer, Special, Tensor};
use self::Traffic::{Global, Shared};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Precision {
    Single,
    Double,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IntegerWork {
    Sum,
    Product,
    Logic,
}

#[derive(Debug, Clone, Copy)]
pub enum Arithmetic {
    None,
    Add {
        precision: Precision,
        chains: usize,
        per_chain: usize,
    },
    Fma(Precision),
    Integer(IntegerWork),
    Special(fn(f64) -> f64),
    /// Products of shape `rows` × 8 × `depth`.
    Tensor {
        products: u32,
        rows: u32,
        depth: u32,
        per_register: u32,
        architecture: u32,
    },
}

/// The level that a buffer's size makes answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    L1,
    L2,
    Dram,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Copy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Traffic {
    None,
    Shared { writes: bool },
    Global(Level, Access),
}

#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub name: &'static str,
    pub about: &'static str,
    pub arithmetic: Arithmetic,
    pub traffic: Traffic,
}

const fn mix(
    name: &'static str,
    about: &'static str,
    arithmetic: Arithmetic,
    traffic: Traffic,
) -> Entry {
    Entry { name, about, arithmetic, traffic }
}

const fn sums(name: &'static str, about: &'static str, arithmetic: Arithmetic) -> Entry {
    mix(name, about, arithmetic, Traffic::None)
}

const fn moves(name: &'static str, about: &'static str, traffic: Traffic) -> Entry {
    mix(name, about, Arithmetic::None, traffic)
}

const fn tensor(rows: u32, depth: u32, per_register: u32, architecture: u32) -> Arithmetic {
    Tensor { products: 16, rows, depth, per_register, architecture }
}

/// As many operations as Turing's, in the shape that every later card executes as it is written.
const WIDE_INT8: Arithmetic =
    Tensor { products: 4, rows: 16, depth: 32, per_register: 4, architecture: 80 };

const FP32: Precision = Precision::Single;
const FP64: Precision = Precision::Double;

/// The suite as it is compiled for any card, for Turing, and from Ampere on.
pub const SUITE_PTX: [(&str, &str); 3] = [
    ("suite.ptx", include_str!("kernels/suite.ptx")),
    ("tensor_turing.ptx", include_str!("kernels/tensor_turing.ptx")),
    ("tensor_ampere.ptx", include_str!("kernels/tensor_ampere.ptx")),
];

#[rustfmt::skip]
pub const SUITE: [Entry; 27] = [
    sums("add", "Suda and Ren's: FP32 additions, each needing the last", Add { precision: FP32, chains: 1, per_chain: 16 }),
    sums("fp32-add", "independent FP32 additions", Add { precision: FP32, chains: 8, per_chain: 8 }),
    sums("fp32-fma", "FP32 multiply-adds", Fma(FP32)),
    sums("fp64-add", "independent FP64 additions", Add { precision: FP64, chains: 8, per_chain: 8 }),
    sums("fp64-fma", "FP64 multiply-adds", Fma(FP64)),
    sums("int-add", "32-bit additions", Integer(IntegerWork::Sum)),
    sums("int-mad", "32-bit multiply-adds", Integer(IntegerWork::Product)),
    sums("int-logic", "32-bit rotations and exclusive ors", Integer(IntegerWork::Logic)),
    sums("sfu-sin", "approximate sines", Special(f64::sin)),
    sums("sfu-exp2", "approximate powers of two", Special(f64::exp2)),
    sums("sfu-rsqrt", "approximate reciprocal square roots", Special(|x| x.sqrt().recip())),
    sums("tensor-fp16", "FP16 matrix products, summed in FP32", tensor(16, 8, 2, 75)),
    sums("tensor-int8", "8-bit matrix products", tensor(8, 16, 4, 75)),
    sums("tensor-bf16", "BF16 matrix products", tensor(16, 16, 2, 80)),
    sums("tensor-tf32", "TF32 matrix products", tensor(16, 8, 1, 80)),
    moves("shared-read", "reads of shared memory", Shared { writes: false }),
    moves("shared-write", "writes to shared memory", Shared { writes: true }),
    moves("l1-read", "reads of 8 KiB, through L1", Global(Level::L1, Access::Read)),
    moves("l2-read", "reads of at most a quarter of L2", Global(Level::L2, Access::Read)),
    moves("l2-write", "writes to at most a quarter of L2", Global(Level::L2, Access::Write)),
    moves("dram-read", "reads of a buffer far larger than L2", Global(Level::Dram, Access::Read)),
    moves("dram-write", "writes to a buffer far larger than L2", Global(Level::Dram, Access::Write)),
    moves("dram-copy", "a copy between two such buffers", Global(Level::Dram, Access::Copy)),
    mix("mix-fp32-shared", "fp32-fma with shared-read", Fma(FP32), Shared { writes: false }),
    mix("mix-fp32-l2", "fp32-fma with l2-read", Fma(FP32), Global(Level::L2, Access::Read)),
    mix("mix-fp64-dram", "fp64-fma with dram-read", Fma(FP64), Global(Level::Dram, Access::Read)),
    mix("mix-int-dram", "int-mad with dram-copy", Integer(IntegerWork::Product), Global(Level::Dram, Access::Copy)),
];

impl Entry {
    /// The form that a card of this architecture runs. Its operations and bytes are the same.
    pub fn on(self, architecture: u32) -> Self {
        match self.arithmetic {
            Tensor { per_register: 4, .. } if architecture >= 80 => {
                Self { arithmetic: WIDE_INT8, ..self }
            }
            _ => self,
        }
    }

    /// Per thread and loop. A multiply-add is two.
    pub fn operations(&self) -> u32 {
        match self.arithmetic {
            Arithmetic::None => 0,
            Add { chains, per_chain, .. } => (chains * per_chain) as u32,
            Integer(IntegerWork::Sum) => 64,
            Fma(_) | Integer(_) => 128,
            Special(_) => 16,
            // Each product is shared by a warp.
            Tensor { products, rows, depth, .. } => products * 2 * rows * 8 * depth / 32,
        }
    }

    /// Per thread and loop, read and written together.
    pub fn bytes(&self) -> u32 {
        match self.traffic {
            Traffic::None => 0,
            Global(_, Access::Copy) => 128,
            Shared { .. } | Global(..) => 64,
        }
    }

    /// Ten times the least compute capability that runs it.
    pub fn architecture(&self) -> u32 {
        if let Tensor { architecture, .. } = self.arithmetic { architecture } else { 50 }
    }
}
