//! One block's power as straight lines between samples.

use std::ops::Range;

use arrow_buffer::ScalarBuffer;

use super::sample_times::SampleTimes;

/// Separate sums, which the processor adds at once.
const LANES: usize = 8;

/// Adjoining intervals of time, all as long.
#[derive(Debug, Clone, Copy)]
pub struct Bins {
    pub from_s: f64,
    pub bin_s: f64,
}

impl Bins {
    #[inline]
    pub fn edge_s(self, bin: usize) -> f64 {
        self.from_s + bin as i64 as f64 * self.bin_s
    }

    /// The first of `count` bins that ends after this time.
    pub fn holding(self, time_s: f64, count: usize) -> usize {
        let early = count.min(((time_s - self.from_s) / self.bin_s - 1.0) as usize);
        (early..count).find(|&bin| self.edge_s(bin + 1) > time_s).unwrap_or(count)
    }
}

/// A block's power, led by the last sample of the block before it, or by NaN after a gap.
#[derive(Debug)]
pub struct Piece {
    pub block: usize,
    pub times: SampleTimes,
    /// Each rail but the last, and then the total, which implies that one.
    pub lines_w: Vec<ScalarBuffer<f64>>,
    pub clipped_s: Vec<f64>,
}

fn sum(values: &[f64]) -> f64 {
    let (whole, rest) = values.as_chunks::<LANES>();
    let lanes = whole
        .iter()
        .fold([0.0; LANES], |sums, more| std::array::from_fn(|lane| sums[lane] + more[lane]));
    lanes.iter().chain(rest).sum()
}

/// Turns a figure for each of a piece's lines into one for each rail.
pub fn to_rails(figures: &mut [f64]) {
    if let Some((total, others)) = figures.split_last_mut() {
        *total -= others.iter().sum::<f64>();
    }
}

impl Piece {
    pub fn total_w(&self) -> &[f64] {
        &self.lines_w[self.lines_w.len() - 1]
    }

    /// Roughly what it takes of the memory.
    pub fn bytes(&self) -> usize {
        let numbers = self.lines_w.len() * (self.times.len() + 8) + self.clipped_s.len();
        2 * size_of::<Self>() + self.times.bytes() + size_of::<f64>() * numbers
    }

    #[inline]
    pub fn value_at(&self, values: &[f64], interval: usize, time_s: f64) -> f64 {
        let (start_s, end_s) = (self.times.at(interval - 1), self.times.at(interval));
        let share = if end_s > start_s { (time_s - start_s) / (end_s - start_s) } else { 0.5 };
        values[interval - 1] + share * (values[interval] - values[interval - 1])
    }

    /// The integral over the part of one interval that lies between two times.
    #[inline]
    fn area(&self, values: &[f64], interval: usize, from_s: f64, to_s: f64) -> f64 {
        let (start_s, end_s) = (self.times.at(interval - 1), self.times.at(interval));
        if from_s <= start_s && end_s <= to_s {
            return 0.5 * (values[interval - 1] + values[interval]) * (end_s - start_s);
        }
        let (from_s, to_s) = (from_s.max(start_s), to_s.min(end_s));
        self.value_at(values, interval, 0.5 * (from_s + to_s)) * (to_s - from_s)
    }

    /// The integral between two times, which these intervals overlap.
    pub fn integral(&self, values: &[f64], intervals: Range<usize>, from_s: f64, to_s: f64) -> f64 {
        let area = |interval| self.area(values, interval, from_s, to_s);
        match self.times.step_s() {
            Some(step_s) if intervals.len() > 2 => {
                let (first, last) = (intervals.start, intervals.end - 1);
                let ends = values[first] + values[last - 1];
                area(first) + step_s * (sum(&values[first..last]) - 0.5 * ends) + area(last)
            }
            _ => intervals.map(area).sum(),
        }
    }

    /// Adds the total's energy in these intervals to the bins that it falls in.
    pub fn add_to_bins(&self, intervals: Range<usize>, bins: Bins, joules: &mut [f64]) {
        // The lead's interval has a length of its own.
        let even = intervals.start.max(2)..intervals.end;
        let is_done = self.times.step_s().is_some_and(|step_s| {
            !even.is_empty() && self.add_even(even.clone(), step_s, bins, joules)
        });
        let rest = intervals.start..if is_done { even.start } else { intervals.end };
        let mut bin = bins.holding(self.times.at(rest.start - 1), joules.len());
        for interval in rest {
            let end_s = self.times.at(interval);
            while bin < joules.len() && bins.edge_s(bin) < end_s {
                let (from_s, to_s) = (bins.edge_s(bin), bins.edge_s(bin + 1));
                joules[bin] += self.area(self.total_w(), interval, from_s, to_s);
                if to_s > end_s {
                    break;
                }
                bin += 1;
            }
        }
    }

    /// From a running sum, with no search for each bin's samples. It does nothing, and says so,
    /// where a missing value would spoil all the bins after it.
    fn add_even(
        &self,
        intervals: Range<usize>,
        step_s: f64,
        bins: Bins,
        joules: &mut [f64],
    ) -> bool {
        let (watts, mut running) = (&self.total_w()[intervals.start - 1..intervals.end], 0.0);
        let mut before = vec![0.0; watts.len() - 1];
        for (before, pair) in before.iter_mut().zip(watts.windows(2)) {
            *before = running;
            running += 0.5 * (pair[0] + pair[1]);
        }
        if !running.is_finite() {
            return false;
        }
        let (start_s, end_s) =
            (self.times.at(intervals.start - 1), self.times.at(intervals.end - 1));
        let (rate_hz, last) = (step_s.recip(), before.len() - 1);
        let up_to = |bin: usize| {
            let place = ((bins.edge_s(bin) - start_s) * rate_hz).max(0.0);
            let sample = last.min(place as u32 as usize);
            let share = (place - f64::from(sample as u32)).min(1.0);
            before[sample]
                + share * (watts[sample] + 0.5 * share * (watts[sample + 1] - watts[sample]))
        };
        let first = bins.holding(start_s, joules.len());
        let end = joules.len().min(bins.holding(end_s, joules.len()) + 1);
        let mut so_far = up_to(first);
        for (bin, joules) in joules.iter_mut().enumerate().take(end).skip(first) {
            let earlier = std::mem::replace(&mut so_far, up_to(bin + 1));
            *joules += step_s * (so_far - earlier);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With 2 W more for each second.
    fn ramp(time_ms: fn(i64) -> i64) -> Piece {
        let mut times =
            SampleTimes::new(0, &Vec::from_iter((1..30).map(|row| 1_000_000 * time_ms(row))));
        times.lead_s = 0.0;
        let total_w = Vec::from_iter((0..times.len()).map(|sample| 2.0 * times.at(sample)));
        Piece { block: 0, times, lines_w: vec![total_w.into()], clipped_s: vec![] }
    }

    fn ramps() -> [Piece; 2] {
        [ramp(|row| 10 * row * row), ramp(|row| 290 * row + 110)]
    }

    fn binned(piece: &Piece, bins: Bins, count: usize) -> Vec<f64> {
        let mut joules = vec![0.0; count];
        piece.add_to_bins(
            piece.times.intervals(bins.from_s, bins.edge_s(count)),
            bins,
            &mut joules,
        );
        joules
    }

    #[test]
    fn a_ramp_is_integrated_exactly_between_any_times() {
        for (piece, to_s) in
            ramps().iter().flat_map(|it| (4..84).map(move |n| (it, f64::from(n) / 10.0)))
        {
            let joules =
                piece.integral(piece.total_w(), piece.times.intervals(0.3, to_s), 0.3, to_s);
            assert!((joules - (to_s * to_s - 0.09)).abs() < 1e-12, "{to_s}");
        }
    }

    #[test]
    fn a_ramp_is_binned_exactly_in_bins_of_any_length() {
        for piece in ramps() {
            for (from_s, bin_s) in [(0.0, 0.07), (0.3, 0.29), (0.4, 0.58), (1.234, 3.1)] {
                let (bins, count) = (Bins { from_s, bin_s }, ((8.4 - from_s) / bin_s) as usize);
                for (bin, joules) in binned(&piece, bins, count).into_iter().enumerate() {
                    let expected = bins.edge_s(bin + 1).powi(2) - bins.edge_s(bin).powi(2);
                    assert!((joules - expected).abs() < 1e-12, "{bins:?} {bin}");
                }
            }
        }
    }

    #[test]
    fn a_missing_value_spoils_only_the_bins_beside_it() {
        let [_, mut even] = ramps();
        // At 3.01 s, with its neighbours at 2.72 and 3.30 s.
        let mut total_w = even.total_w().to_vec();
        total_w[10] = f64::NAN;
        even.lines_w[0] = total_w.into();
        let joules = binned(&even, Bins { from_s: 0.0, bin_s: 0.5 }, 16);
        assert_eq!(Vec::from_iter((0..16).filter(|&bin| joules[bin].is_nan())), [5, 6]);
    }
}
