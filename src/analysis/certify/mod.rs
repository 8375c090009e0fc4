//! Holds a built-in sensor against a reference, and applies its certificate afterwards.

mod align;
pub mod certified;
pub mod channels;
mod characterize;
mod clocks;
mod correct;
pub mod findings;
mod report;
mod saved_alignment;

pub use align::{Align, Aligned, align, align_open};
pub use characterize::{SensorCharacterize, characterize_open, sensor_characterize};
pub use correct::{Corrected, CorrectedSensor, SensorCorrect, sensor_correct};
pub use report::{Certificates, Outlier, SensorReport, sensor_list, sensor_show};
