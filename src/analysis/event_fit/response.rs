//! How a reading weighs the power of the time before it.

/// After so many time constants, less than a thousandth of a lag's weight is left.
const LAG_CONSTANTS: f64 = 7.0;

/// A narrower blur changes nothing, and would lose digits.
pub const MIN_BLUR_SHARE: f64 = 0.01;

/// The mean over a window behind a first-order lag, taken at a time that is known only roughly.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Response {
    /// From the centroid of what a reading saw to its time, in the middle of the run.
    pub age_s: f64,
    /// How that grows, as the two clocks drift.
    pub drift: f64,
    pub window_s: f64,
    /// Half the base of the triangle in which a reading's true time lies. Without it, mistimed
    /// readings would pull all levels towards their mean.
    pub blur_s: f64,
    pub lag_s: f64,
}

/// The positions of its parameters.
pub const AGE: usize = 0;
pub const DRIFT: usize = 1;
pub const WINDOW: usize = 2;
pub const BLUR: usize = 3;
pub const LAG: usize = 4;
pub const PARAMETERS: usize = 5;

impl Response {
    pub fn values(self) -> [f64; PARAMETERS] {
        [self.age_s, self.drift, self.window_s, self.blur_s, self.lag_s]
    }

    pub fn of(values: [f64; PARAMETERS]) -> Self {
        let [age_s, drift, window_s, blur_s, lag_s] = values;
        Self { age_s, drift, window_s, blur_s: blur_s.max(MIN_BLUR_SHARE * window_s), lag_s }
    }

    /// That of a reading whose window is `width` times the usual one, and ends at the same time.
    pub fn weights(self, time_s: f64, width: f64, middle_s: f64) -> Weights {
        let age_s = self.age_s + self.drift * (time_s - middle_s) - self.lag_s;
        let (end_s, window_s) = (time_s - age_s + self.window_s / 2.0, width * self.window_s);
        let mut weights =
            Weights { end_s, window_s, blur_s: self.blur_s, lag_s: self.lag_s, tail: 0.0 };
        if self.lag_s > 0.0 {
            weights.tail = 1.0 - weights.after(end_s - window_s - self.blur_s);
        }
        weights
    }
}

/// Of one reading.
#[derive(Debug, Clone, Copy)]
pub struct Weights {
    end_s: f64,
    window_s: f64,
    blur_s: f64,
    lag_s: f64,
    /// The weight that lies before the blurred window, and falls off with the lag alone.
    tail: f64,
}

impl Weights {
    /// The first and last time that it sees.
    pub fn reach_s(self) -> [f64; 2] {
        let length_s = self.window_s + LAG_CONSTANTS * self.lag_s;
        [self.end_s - length_s - self.blur_s, self.end_s + self.blur_s]
    }

    /// The third integral of the lag's response to a step.
    fn cubed(self, since_s: f64) -> f64 {
        let (u, lag) = (since_s.max(0.0), self.lag_s);
        let rest = if lag > 0.0 { lag.powi(3) * (-u / lag).exp_m1() } else { 0.0 };
        u * (u * (u / 6.0 - lag / 2.0) + lag * lag) + rest
    }

    /// The share of its weight that lies after this time.
    pub fn after(self, time_s: f64) -> f64 {
        let ramp_s = |since_s: f64| match since_s {
            _ if since_s <= -self.blur_s => 0.0,
            _ if since_s >= self.blur_s && self.lag_s == 0.0 => since_s,
            _ => {
                let [early, own, late] =
                    [-1.0, 0.0, 1.0].map(|it| self.cubed(since_s + it * self.blur_s));
                (early - 2.0 * own + late) / self.blur_s.powi(2)
            }
        };
        let since_s = self.end_s - time_s;
        let before_s = since_s - self.window_s - self.blur_s;
        if self.tail > 0.0 && before_s > 0.0 {
            return 1.0 - self.tail * (-before_s / self.lag_s).exp();
        }
        (ramp_s(since_s) - ramp_s(since_s - self.window_s)) / self.window_s
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::planted::assert_near;

    #[test]
    fn the_weights_sum_to_one_and_their_centroid_is_the_age() {
        for (blur_s, lag_s) in [(0.0, 0.0), (0.03, 0.0), (0.002, 0.2)] {
            let weights = Response::of([0.4, 0.0, 0.1, blur_s, lag_s]).weights(10.0, 1.0, 0.0);
            let [from_s, to_s] = weights.reach_s();
            assert_near(weights.after(from_s), 1.0, 1e-3);
            assert_near(weights.after(to_s), 0.0, 1e-9);
            let after = (0..50_000).map(|step| weights.after(5.0 + 1e-4 * (f64::from(step) + 0.5)));
            assert_near(5.0 + 1e-4 * after.sum::<f64>(), 9.6, 1e-5);
        }
    }
}
