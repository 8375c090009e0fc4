//! NI's USB-621x DAQs, through the NI-DAQmx library. Follows `NIDAQmx.h` and NI's binding
//! `nidaqmx`.
//!
//! The wire here is a handful of calls, so that they can be logged, replayed and emulated as bytes
//! are.

mod driver;
mod emulator;
mod library;
mod remote;

pub use remote::serve;
use serde::{Deserialize, Serialize};

use self::driver::Driver;
use self::emulator::Emulator;
use self::library::Library;
use self::remote::Remote;
use super::family::{Family, Kind, no_such_link};
use super::{Link, loopback};

pub(super) const FAMILY: Family = Family {
    needs_identity: true,
    has_terminals: true,
    open: |profile, address| {
        Ok(Link::Daqmx(match address.strip_prefix(loopback::SCHEME) {
            Some(socket) => Box::new(Remote::connect(socket)?),
            None => Box::new(Library::open(profile, address)?),
        }))
    },
    list: Some(Library::list),
    ..Family::new(
        "daqmx",
        Kind::Daq,
        16,
        |link, profile, setup, clock| match link {
            Link::Daqmx(link) => Ok(Box::new(Driver::connect(link, profile, setup, clock)?)),
            _ => Err(no_such_link(profile)),
        },
        |profile, it| Ok(Link::Daqmx(Box::new(Emulator::new(profile, it.signals, it.losses)?))),
    )
};

/// The errors after which a scan has lost samples and can be started again.
const OVERFLOWS: [i32; 4] = [-200_279, -200_361, -200_010, -200_019];

/// How the inputs are wired. The numbers are NI's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Terminals {
    Differential = 10106,
    Rse = 10083,
    Nrse = 10078,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    Identify,
    /// Each input has its range in volts.
    Configure {
        inputs: Vec<(usize, f64)>,
        terminals: Option<Terminals>,
        rate_hz: f64,
    },
    Start,
    /// Up to this many scans, or those that have come after a short wait.
    Read {
        scans: usize,
    },
    Stop,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Identity {
        product: String,
        serial: u32,
        is_simulated: bool,
    },
    /// What the device made of the rate, and how fast it goes from input to input.
    Granted {
        rate_hz: f64,
        convert_hz: f64,
    },
    /// Scan after scan.
    Volts(Vec<f64>),
    Done,
    /// A start succeeded, but it or the settings drew a warning.
    Warned(Fault),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub code: i32,
    pub text: String,
}

pub trait DaqmxLink: Send {
    fn call(&mut self, call: &Call) -> Result<Answer, Fault>;
}
