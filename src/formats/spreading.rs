//! Spreads the rows that share a rounded time evenly over its step.

use super::pace::Rounding;
use crate::signal::{Block, Error, Result};

/// They are held in memory until the time moves on.
const MAX_ROWS_AT_ONE_TIME: usize = 1 << 20;

#[derive(Debug, Clone)]
pub struct Spreader {
    rounding: Rounding,
    /// The rows of the latest time, of which more may follow.
    held: Block,
    empty: Block,
    before_ns: Option<i64>,
}

impl Spreader {
    pub fn new(rounding: Rounding, empty: Block) -> Self {
        Self { rounding, held: empty.clone(), empty, before_ns: None }
    }

    /// Where the log begins or ends within a step, its rows keep their usual spacing.
    fn spread(&mut self, times_ns: &mut [i64], after_ns: Option<i64>) {
        let (stamp_ns, Rounding { step_ns, usual_rows }) = (times_ns[0], self.rounding);
        let adjoins = |other_ns: Option<i64>| {
            other_ns.is_some_and(|it| it.abs_diff(stamp_ns) <= step_ns as u64)
        };
        let (follows, leads) = (adjoins(self.before_ns.replace(stamp_ns)), adjoins(after_ns));
        let rows = times_ns.len() as f64;
        let places = if follows && leads { rows } else { rows.max(usual_rows) };
        let first = if leads && !follows { places - rows } else { 0.0 };
        for (row, time_ns) in times_ns.iter_mut().enumerate() {
            *time_ns =
                stamp_ns.saturating_add(((first + row as f64) / places * step_ns as f64) as i64);
        }
    }

    /// Takes the next rows, and gives those whose times are settled.
    pub fn next(&mut self, block: &Block, is_last: bool) -> Result<Block> {
        self.held.append(block, 0..block.rows());
        let (rows, stamps_ns) = (self.held.rows(), &self.held.times_ns);
        let settled = match stamps_ns.last() {
            Some(last_ns) if !is_last => stamps_ns.partition_point(|stamp_ns| stamp_ns < last_ns),
            _ => rows,
        };
        if rows - settled > MAX_ROWS_AT_ONE_TIME {
            return Err(Error::input(
                format!("more than {MAX_ROWS_AT_ONE_TIME} rows repeat the time of the row before"),
                "save the times with all their digits",
            ));
        }
        let (mut ready, mut kept) = (self.empty.clone(), self.empty.clone());
        ready.append(&self.held, 0..settled);
        kept.append(&self.held, settled..rows);
        let stamps_ns = std::mem::replace(&mut self.held, kept).times_ns;
        let mut done = 0;
        for run in ready.times_ns.chunk_by_mut(|a, b| a == b) {
            done += run.len();
            self.spread(run, stamps_ns.get(done).copied());
        }
        Ok(ready)
    }
}
