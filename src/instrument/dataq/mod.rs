//! DATAQ's DI-2108: text commands, then a bare stream of 16-bit words.
//! Follows the maker's sample (dataq-instruments/Python, `DataqStarterKit.py`).

mod bulk;
mod driver;
mod emulator;

use self::bulk::{Bulk, BulkDevice};
use self::driver::Driver;
use self::emulator::Emulator;
use super::Link;
use super::family::{Family, Kind};

pub(super) const FAMILY: Family = Family {
    needs_identity: true,
    matches_vendor: true,
    on_usb: Some(|device| Box::new(BulkDevice(device))),
    ..Family::new(
        "dataq",
        Kind::Daq,
        8,
        |link, profile, setup, clock| {
            let link = match link {
                Link::Usb(link) => Box::new(Bulk::new(link)),
                other => other.serial(profile)?,
            };
            Ok(Box::new(Driver::connect(link, profile, setup, clock)?))
        },
        |_, it| Ok(Link::Serial(Box::new(Emulator::new(it.signals, it.losses)))),
    )
};

/// What ends the stream when the device's buffer has overflowed.
const OVERFLOW: &[u8] = b"stop 01";
const VOLTS_PER_CODE: f64 = 10.0 / 32768.0;
