//! What turns raw readings into amperes, volts and watts: probes, their certificate, and the
//! supply's circuit.

mod certificate;
mod circuit;
mod drift;
mod gain;
mod level;
mod point;
mod probe;
mod response;
mod sensor;
mod state;
mod switches;
pub mod wall;
pub mod wall_report;

pub use certificate::{Certificate, CertifiedChannel, Identity, Response, Zero};
pub use circuit::{Circuit, RailCircuit};
pub use drift::{Drifts, ZeroDrift};
pub use gain::{Gain, Point, Reference};
pub use level::Level;
pub use point::Known;
pub use probe::{Probe, Quantity};
pub use response::ChannelResponse;
pub use sensor::{HeldOut, SensorCertificate, SensorFigures, SensorIdentity, SensorReference};
pub use state::{ProbeState, next_step};
pub use switches::wrong_switch;

/// To the second, as files have it.
pub fn now() -> jiff::Timestamp {
    jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).unwrap_or_default()
}
