//! A marker's pattern as it looks behind a first-order lag.

use super::template::Shape;
use crate::analysis::stats::Plane;

/// Behind a lag: the response to the high chips, that to all chips, and the fading of whatever ran
/// before.
pub struct Lagged<'a> {
    shape: &'a Shape,
    time_constant_s: f64,
    /// Where each interval starts and what it settles to: the lead, each chip, and the trail.
    intervals: Vec<[[f64; 3]; 2]>,
}

fn settled([from, to]: [[f64; 3]; 2], left: f64) -> [f64; 3] {
    [0, 1, 2].map(|n| to[n] + (from[n] - to[n]) * left)
}

impl<'a> Lagged<'a> {
    pub fn new(shape: &'a Shape, time_constant_s: f64) -> Self {
        let mut response =
            Self { shape, time_constant_s, intervals: vec![[[0.0, 0.0, 1.0], [0.0; 3]]] };
        let inputs = shape.chips.iter().map(|&high| [f64::from(u8::from(high)), 1.0, 0.0]);
        for (before, input) in inputs.chain([[0.0; 3]]).enumerate() {
            let left = response.left(if before == 0 { shape.lead_s } else { shape.chip_s });
            response.intervals.push([settled(response.intervals[before], left), input]);
        }
        response
    }

    fn left(&self, after_s: f64) -> f64 {
        (-after_s.max(0.0) / self.time_constant_s).exp()
    }

    /// A time's interval, and how long that has lasted.
    #[inline]
    fn interval_at(&self, time_s: f64) -> (usize, f64) {
        if time_s < 0.0 {
            return (0, time_s + self.shape.lead_s);
        }
        let chip = ((time_s / self.shape.chip_s) as u32).min(self.shape.chips.len() as u32);
        (chip as usize + 1, time_s - f64::from(chip) * self.shape.chip_s)
    }

    pub fn at(&self, time_s: f64) -> [f64; 3] {
        let (interval, since_s) = self.interval_at(time_s);
        settled(self.intervals[interval], self.left(since_s))
    }

    /// Fits it to cells of a time, watts and a weight, in order of time, for any shift. Within a
    /// interval, what is left at one cell follows from the one before, whatever the shift.
    pub fn fitter(&self, cells: &[[f64; 3]]) -> impl Fn(f64) -> Plane<3> {
        let steps = cells.windows(2).map(|pair| self.left(pair[1][0] - pair[0][0]));
        let steps = Vec::from_iter([1.0].into_iter().chain(steps));
        move |shift_s| {
            let (mut fading, mut left) = (None, 1.0);
            Plane::fit(cells.iter().zip(&steps).map(|(&[time_s, watts, weight], step)| {
                let (interval, since_s) = self.interval_at(time_s - shift_s);
                left = if fading == Some(interval) { left * step } else { self.left(since_s) };
                fading = (since_s >= 0.0).then_some(interval);
                (settled(self.intervals[interval], left), watts, weight)
            }))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_own_curve_fits_with_no_residual_at_its_shift_alone() {
        let shape =
            Shape { chips: vec![true, false, true], chip_s: 1.0, lead_s: 0.5, trail_s: 1.0 };
        let response = Lagged::new(&shape, 0.3);
        assert!((response.at(0.3)[0] - (1.0 - (-1_f64).exp())).abs() < 1e-12);
        let cell = |time_s: f64| {
            let [high, any, before] = response.at(time_s - 0.2);
            [time_s, 60.0 + 30.0 * high + 8.0 * any + 5.0 * before, 1.0]
        };
        let cells = Vec::from_iter((-50..400).step_by(7).map(|n| cell(f64::from(n) / 100.0)));
        let fit = response.fitter(&cells);
        assert!(fit(0.2).residual_squares.abs() < 1e-8 && fit(0.21).residual_squares > 1.0);
        assert!((fit(0.2).slopes[2] - 5.0).abs() < 1e-9);
    }
}
