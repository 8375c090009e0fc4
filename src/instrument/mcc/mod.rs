//! Measurement Computing's USB-1608FS-Plus, with eight simultaneous 16-bit inputs, and the USB-201
//! to 205, with eight multiplexed 12-bit ones.
//! Follows the maker's library (mccdaq/uldaq, `AiUsb1608fsPlus.cpp` and `AiUsb20x.cpp`).

mod driver;
mod emulator;
mod protocol;

use self::driver::{Driver, serial_number};
use self::emulator::Emulator;
use super::Link;
use super::family::{Family, Kind, no_such_link};

pub(super) const FAMILY: Family = Family {
    // Its devices give theirs on request, and not in their descriptor.
    serial_number: |device| serial_number(device),
    is_usb_only: true,
    ..Family::new(
        "mcc",
        Kind::Daq,
        8,
        |link, profile, setup, clock| match link {
            Link::Usb(link) => Ok(Box::new(Driver::connect(link, profile, setup, clock)?)),
            _ => Err(no_such_link(profile)),
        },
        |profile, it| {
            Ok(Link::Usb(Box::new(Emulator::new(profile.limits()?.clone(), it.signals, it.losses))))
        },
    )
};
