//! Meters that answer text commands. One driver serves them all, from their profiles.

mod dialect;
mod driver;
mod emulator;
mod meters;

pub use dialect::{Dialect, Item};

use self::driver::Driver;
use self::emulator::Emulator;
use super::family::{Family, Kind};
use super::{Link, usbtmc};

pub(super) const FAMILY: Family = Family {
    needs_identity: true,
    has_dialect: true,
    on_usb: Some(|device| Box::new(usbtmc::Device::new(device))),
    ..Family::new(
        "scpi",
        Kind::Meter,
        1,
        |link, profile, setup, clock| {
            let link = match link {
                Link::Usb(link) => Box::new(usbtmc::Host::new(link)?),
                other => other.serial(profile)?,
            };
            Ok(Box::new(Driver::connect(link, profile, setup, clock)?))
        },
        |profile, it| Ok(Link::Serial(Box::new(Emulator::new(profile, it.signals, it.losses)?))),
    )
};
