//! What a thread of each suite kernel must compute, worked out on the host.

use std::array::from_fn;

use super::catalogue::{Access, Arithmetic, Entry, IntegerWork, Level, Precision, Traffic};

const GOLDEN: u32 = 0x9E37_79B1;

/// The approximate instructions are good to about a millionth.
const SPECIAL_TOLERANCE: f64 = 1e-4;

fn hash(x: u32) -> u32 {
    let x = x.wrapping_add(1).wrapping_mul(GOLDEN);
    let x = (x ^ x >> 15).wrapping_mul(0x85EB_CA77);
    x ^ x >> 13
}

fn unit(bits: u32) -> f32 {
    f32::from_bits(0x3F80_0000 | bits >> 9)
}

fn sum(words: impl IntoIterator<Item = u32>) -> u32 {
    words.into_iter().fold(0, u32::wrapping_add)
}

/// The part of a DRAM buffer that is one block's own: as many whole steps as fit.
pub fn slice_vectors(vectors: u32, blocks: u32, threads: u32) -> u32 {
    vectors / (4 * blocks * threads) * (4 * threads)
}

/// One thread of one launch.
#[derive(Debug, Clone, Copy)]
pub struct Thread {
    pub id: u32,
    /// The threads of the launch, and of each block.
    pub count: u32,
    pub per_block: u32,
    pub loops: u32,
    pub mask: u32,
}

impl Thread {
    fn seed(&self, n: usize) -> u32 {
        hash(self.id.wrapping_mul(8).wrapping_add(n as u32))
    }

    /// Takes each of its chains through `steps` a loop. Single precision is held in an `f64`.
    fn chains(
        &self,
        precision: Precision,
        chains: usize,
        steps: usize,
        step: impl Fn(f64, usize) -> f64,
    ) -> u32 {
        sum((0..chains).map(|chain| {
            let first = f64::from(unit(self.seed(chain)) - 1.0);
            let last = (0..self.loops as usize * steps).fold(first, &step);
            match precision {
                Precision::Single => (last as f32).to_bits(),
                Precision::Double => (last.to_bits() >> 32) as u32 ^ last.to_bits() as u32,
            }
        }))
    }

    fn integers(&self, work: IntegerWork) -> u32 {
        let (mut x, factor): ([u32; 8], _) = (from_fn(|n| self.seed(n)), hash(!self.id) | 1);
        for n in 0..64 * self.loops as usize {
            let (own, other) = (x[n % 8], x[(n + 4) % 8]);
            x[n % 8] = match work {
                IntegerWork::Sum => own.wrapping_add(other),
                IntegerWork::Product => own.wrapping_mul(factor).wrapping_add(other),
                IntegerWork::Logic => own.rotate_left(5) ^ other,
            };
        }
        sum(x)
    }

    /// A lane holds the result for row `lane / 4` and column `2 × (lane % 4)`. That row lies in
    /// the four lanes from `4 × row`, and that column in the four from `4 × column`.
    fn tensor(&self, products: u32, depth: u32, per_register: u32) -> u32 {
        let element = |seed: u32, n: u32| (hash(seed * 4 + n) % 128) as i32 - 64;
        let (row, column, mut product) = (self.id % 32 / 4, 2 * (self.id % 4), 0);
        for k in 0..depth {
            let (register, lane, n) =
                (k / per_register / 4, k / per_register % 4, k % per_register);
            product += element((4 * row + lane) * 4 + 2 * register, n)
                * element(128 + (4 * column + lane) * 4 + 2 * register, n);
        }
        // The four sums start at 0, 1, 2 and 3.
        (6 + (products * self.loops) as i32 * product) as u32
    }

    fn arithmetic_is(&self, arithmetic: Arithmetic, digest: u32) -> bool {
        digest
            == match arithmetic {
                Arithmetic::None => 0,
                Arithmetic::Add { precision, chains, per_chain } => {
                    let up = f64::from(unit(hash(!self.id)));
                    self.chains(precision, chains, per_chain, |x, n| {
                        let exact = x + if n % 2 == 0 { up } else { 0.0625 - up };
                        if precision == Precision::Single { (exact as f32).into() } else { exact }
                    })
                }
                Arithmetic::Fma(precision) => {
                    self.chains(precision, 8, 8, |x, _| match precision {
                        Precision::Single => (x as f32).mul_add(x as f32, -1.9).into(),
                        Precision::Double => x.mul_add(x, -1.9),
                    })
                }
                Arithmetic::Integer(work) => self.integers(work),
                Arithmetic::Tensor { products, depth, per_register, .. } => {
                    self.tensor(products, depth, per_register)
                }
                Arithmetic::Special(function) => {
                    let argument =
                        |n: u32| unit(hash(self.id).wrapping_add(n.wrapping_mul(GOLDEN)));
                    let total: f64 =
                        (1..=16 * self.loops).map(|n| function(argument(n).into())).sum();
                    return (f64::from(f32::from_bits(digest)) / total - 1.0).abs()
                        < SPECIAL_TOLERANCE;
                }
            }
    }

    fn vector_at(&self, level: Level, access: u32) -> u32 {
        if level != Level::Dram {
            return self.id.wrapping_add(access.wrapping_mul(self.count)) & self.mask;
        }
        let (block, thread) = (self.id / self.per_block, self.id % self.per_block);
        let length = slice_vectors(self.mask + 1, self.count / self.per_block, self.per_block);
        block * length + access * self.per_block % length + thread
    }

    fn source(vector: u32) -> [u32; 4] {
        from_fn(|word| hash(4 * vector + word as u32))
    }

    fn traffic(&self, traffic: Traffic) -> u32 {
        match traffic {
            Traffic::Shared { writes: true } => {
                let written = |count: u32| GOLDEN.wrapping_mul(count);
                // The column's first word was last written seven writes before the end.
                written(16 * self.loops).wrapping_add(written(16 * self.loops - 7))
            }
            Traffic::Shared { writes: false } => sum((0..8).map(|n| self.seed(n)))
                .wrapping_mul(2 * self.loops)
                .wrapping_add(self.seed(0)),
            Traffic::Global(level, Access::Read) => sum((0..4 * self.loops).map(|access| {
                Self::source(self.vector_at(level, access)).into_iter().fold(0, |a, b| a ^ b)
            })),
            Traffic::Global(..) | Traffic::None => 0,
        }
    }

    pub fn computed(&self, entry: &Entry, digests: [u32; 2]) -> bool {
        self.arithmetic_is(entry.arithmetic, digests[0])
            && self.traffic(entry.traffic) == digests[1]
    }

    /// The last vector that it wrote, if it writes, and that vector's content.
    pub fn last_write(&self, entry: &Entry) -> Option<(u32, [u32; 4])> {
        let Traffic::Global(level, access) = entry.traffic else { return None };
        let vector = self.vector_at(level, 4 * self.loops - 1);
        let made = vector.wrapping_mul(GOLDEN);
        let mut content = match access {
            Access::Write => [made, !made, made.wrapping_mul(3), made.wrapping_mul(5)],
            Access::Copy => Self::source(vector),
            Access::Read => return None,
        };
        content[0] = content[0].wrapping_add(self.loops);
        Some((vector, content))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_threads_of_a_dram_kernel_meet_however_far_one_runs_ahead() {
        for (blocks, per_block) in [(1, 32), (3, 64), (7, 33), (16, 64)] {
            let mut owners = [None; 4096];
            for id in 0..blocks * per_block {
                let thread =
                    Thread { id, count: blocks * per_block, per_block, loops: 1, mask: 4095 };
                for access in 0..300 {
                    let vector = thread.vector_at(Level::Dram, access) as usize;
                    assert_eq!(*owners[vector].get_or_insert(id), id);
                }
            }
            assert!(owners.iter().flatten().count() > 4096 * 3 / 4);
        }
    }
}
