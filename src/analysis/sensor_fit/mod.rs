//! Fits a slow sensor to a reference on another clock. `docs/sensor-calibration.md` has the model.
//!
//! `updates` finds the sensor's updates and `update_period` their period. `search` finds where they
//! lie on the `reference`, or on the known `load`. `timing` refines that, `fit` sets outliers aside
//! and looks for a lag, and `judge` refuses a match that neither the shapes nor the `timestamps` bear
//! out. `line` gives the gain and offset, and `held_out` their misfit. `correction` applies it all.
//! `second_mean` gives the timing of a log that has no certificate, where its readings show that.

mod correction;
#[cfg(test)]
mod correction_tests;
mod fit;
mod held_out;
mod judge;
mod least_squares;
mod line;
mod load;
mod peaks;
mod picture;
mod reference;
mod search;
mod second_mean;
mod sharpen;
#[cfg(test)]
mod tests;
mod timestamps;
mod timing;
mod update_period;
mod updates;

pub use correction::Correction;
pub use fit::Fit;
pub use line::Line;
pub use load::Load;
pub use picture::{Compared, SensorPicture};
pub use reference::Reference;
pub use second_mean::second_mean;
pub use timestamps::zones_s;
pub use timing::Timing;
pub use updates::{Update, Updates};

/// A value with the half-width of its 95% interval.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Bounded {
    pub value: f64,
    pub u95: f64,
}

impl Bounded {
    /// With a further, independent uncertainty.
    #[must_use]
    pub fn widened(self, u95: f64) -> Self {
        Self { u95: self.u95.hypot(u95), ..self }
    }

    pub fn pair(known: Option<Self>) -> (Option<f64>, Option<f64>) {
        known.map(|it| (it.value, it.u95)).unzip()
    }
}
