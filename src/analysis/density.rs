//! Points counted on a grid, so that a picture of any number of them has a fixed size.
#![allow(missing_docs)]

use std::ops::Range;

use super::stats::quantile;

#[derive(Debug, Clone, Default)]
pub struct Density {
    pub x: Range<f64>,
    pub y: Range<f64>,
    /// By column, then by row from the bottom.
    pub counts: Vec<[u32; Self::ROWS]>,
}

/// The extent of these values with a margin, never empty.
pub fn extent(values: impl Iterator<Item = f64> + Clone) -> Range<f64> {
    let (low, high) = (quantile(values.clone(), 0.0), quantile(values, 1.0));
    let margin = (0.04 * (high - low)).max(1e-6 * high.abs()).max(1e-12);
    low - margin..high + margin
}

impl Density {
    pub const ROWS: usize = 160;

    pub fn new(x: Range<f64>, y: Range<f64>, columns: usize) -> Self {
        Self { x, y, counts: vec![[0; Self::ROWS]; columns] }
    }

    pub fn of(points: impl Iterator<Item = (f64, f64)> + Clone) -> Self {
        let (x, y) = (extent(points.clone().map(|it| it.0)), extent(points.clone().map(|it| it.1)));
        let (mut density, last) = (Self::new(x.clone(), y, Self::ROWS), Self::ROWS - 1);
        for (at, value) in points {
            let column = (at - x.start) / (x.end - x.start) * Self::ROWS as f64;
            density.add((column as usize).min(last), value, value);
        }
        density
    }

    /// Counts every row between two values. What lies beyond the grid counts at its edge.
    pub fn add(&mut self, column: usize, one: f64, other: f64) {
        let row = |value: f64| {
            let share = (value - self.y.start) / (self.y.end - self.y.start);
            ((share * Self::ROWS as f64) as usize).min(Self::ROWS - 1)
        };
        let rows = row(one.min(other))..=row(one.max(other));
        self.counts[column][rows].iter_mut().for_each(|count| *count += 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_point_of_a_planted_line_is_counted_in_its_own_cell() {
        let volts = |amperes: f64| 12.0 - 0.02 * amperes;
        let density =
            Density::of((0..1000).map(|n| f64::from(n) / 100.0).map(|it| (it, volts(it))));
        assert_eq!(density.counts.iter().flatten().sum::<u32>(), 1000);
        for (column, rows) in density.counts.iter().enumerate() {
            for row in (0..Density::ROWS).filter(|&row| rows[row] > 0) {
                assert!((column + row).abs_diff(Density::ROWS - 1) <= 1, "{column}, {row}");
            }
        }
    }

    #[test]
    fn a_step_fills_the_rows_between_and_what_lies_beyond_counts_at_the_edge() {
        let mut density = Density::new(0.0..1.0, 0.0..Density::ROWS as f64, 1);
        density.add(0, 2.5, -7.0);
        density.add(0, 1e9, 1e9);
        let filled = (0..Density::ROWS).filter(|&row| density.counts[0][row] == 1);
        assert_eq!(Vec::from_iter(filled), [0, 1, 2, Density::ROWS - 1]);
        assert!(extent([5.0; 3].into_iter()).contains(&5.0));
    }
}
