//! Results from a target's built-in sensors, which share its clock and so need no alignment.

mod blindness;
mod integral;
mod meter;
pub mod soundness;
pub mod state;
mod survey;
pub mod totals;

pub use blindness::Blindness;
pub use meter::{Integrated, Meter, SensorChannel, SensorEnergy, Unmeasured, without};
pub use survey::{Series, Survey};
