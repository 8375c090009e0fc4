//! The user's own code, with every parameter of a sweep filled in.

use serde::{Deserialize, Serialize};

use crate::signal::LaunchShape;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Workload {
    Kernel(Box<OwnKernel>),
    Command(OwnCommand),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OwnCommand {
    pub words: Vec<String>,
    /// Whether to list its kernels through CUPTI.
    pub trace: bool,
    /// The CPUs' frequency while it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_mhz: Option<u32>,
}

/// A source file. The texts are uploaded files, given by their numbers.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Program {
    pub name: String,
    pub file: usize,
    pub is_ptx: bool,
    /// Each with its name in an `#include`.
    pub headers: Vec<(String, usize)>,
    pub options: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OwnKernel {
    pub program: Program,
    pub function: String,
    pub shape: LaunchShape,
    pub shared_bytes: u32,
    pub arguments: Vec<Argument>,
    pub copies: Copies,
    /// Of one loop or, with no loop argument, one launch.
    pub operations: Option<f64>,
    pub bytes: Option<f64>,
}

impl OwnKernel {
    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.arguments.iter().filter_map(|argument| match argument {
            Argument::Buffer(buffer) => Some(buffer),
            _ => None,
        })
    }
}

/// How many sets of buffers the launches take in turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Copies {
    Count(u32),
    /// As many as keep them out of the cache.
    Cold,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Argument {
    /// With its little-endian bytes.
    Scalar(Number, Vec<u8>),
    Loops(Number),
    Buffer(Buffer),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Buffer {
    pub number: Number,
    pub count: u64,
    pub fill: Fill,
    pub restore: bool,
}

impl Buffer {
    pub fn bytes(&self) -> u64 {
        self.count.saturating_mul(self.number.bytes() as u64)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fill {
    /// One element's bytes.
    Value(Vec<u8>),
    /// Seeded: floats from -1 to 1, and integers from 0 up to but not including `below`.
    Random {
        below: Option<u64>,
    },
    /// 0, 1, 2…
    Index,
    File(usize),
}

/// The type of a scalar, or of a buffer's elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Number {
    I8,
    U8,
    I16,
    U16,
    #[serde(alias = "int")]
    I32,
    #[serde(alias = "unsigned")]
    U32,
    I64,
    #[serde(alias = "size_t")]
    U64,
    #[serde(alias = "half")]
    F16,
    Bf16,
    #[serde(alias = "float")]
    F32,
    #[serde(alias = "double")]
    F64,
}

impl Number {
    pub fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    /// The least and the greatest value of an integer type.
    pub fn range(self) -> (i128, i128) {
        let span = 1_i128 << (8 * self.bytes());
        let is_signed = matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64);
        if is_signed { (-span / 2, span / 2 - 1) } else { (0, span - 1) }
    }

    /// The value's bits in the low bytes, or `None` if the type cannot hold it.
    pub fn bits(self, value: f64) -> Option<u64> {
        let (bits, held) = match self {
            Self::F16 => {
                let held = half::f16::from_f64(value);
                (held.to_bits().into(), held.to_f64())
            }
            Self::Bf16 => {
                let held = half::bf16::from_f64(value);
                (held.to_bits().into(), held.to_f64())
            }
            Self::F32 => ((value as f32).to_bits().into(), (value as f32).into()),
            Self::F64 => (value.to_bits(), value),
            _ => return self.whole_bits(value as i128).filter(|_| value.fract() == 0.0),
        };
        held.is_finite().then_some(bits)
    }

    /// As [`bits`](Self::bits), and exact for every integer.
    pub fn whole_bits(self, value: i128) -> Option<u64> {
        if self.is_float() {
            return self.bits(value as f64);
        }
        (self.range().0..=self.range().1).contains(&value).then_some(value as u64)
    }

    pub fn to_bytes(self, bits: u64) -> Vec<u8> {
        bits.to_le_bytes()[..self.bytes()].to_vec()
    }
}

impl std::fmt::Display for Number {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}
