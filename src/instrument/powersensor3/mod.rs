//! PowerSensor3, an open-hardware inline meter with four pairs of current and voltage sensors.
//! Implements firmware 1.6.1 (nlesc-recruit/PowerSensor3, `device/PowerSensor/PowerSensor.ino`).

mod driver;
mod emulator;
mod protocol;
mod timing;

use self::driver::Driver;
use self::emulator::Emulator;
use self::protocol::{SENSORS, Sensor};
use super::Link;
use super::emulation::{EMULATED, Fitting};
use super::family::{Family, Kind};
use crate::signal::Linear;

pub(super) const FAMILY: Family = Family {
    front_end: |unit, is_large_card| {
        let (reference_v, sensitivity) = module(unit, is_large_card);
        Linear { slope: sensitivity.into(), offset: reference_v.into() }
    },
    ..Family::new(
        "powersensor3",
        Kind::Inline,
        4,
        |link, profile, setup, clock| {
            Ok(Box::new(Driver::connect(link.serial(profile)?, profile, setup, clock)?))
        },
        |_, it| {
            Ok(Link::Serial(Box::new(Emulator::new(memory(&it.fitting), it.signals, it.losses))))
        },
    )
};

/// The reference in volts and the sensitivity of its 20 A modules, or of 50 A ones for a large card.
fn module(unit: &str, is_large_card: bool) -> (f32, f32) {
    match unit {
        "V" => (0.0, 0.2),
        _ => (1.65, if is_large_card { 0.025 } else { 0.0625 }),
    }
}

/// The records in the emulator's memory.
fn memory(fitting: &Fitting) -> [Sensor; SENSORS] {
    let mut sensors = <[Sensor; SENSORS]>::default();
    for (input, rail) in &fitting.rails {
        for (number, unit) in (2 * input..).zip(["A", "V"]) {
            let (reference_v, sensitivity) = module(unit, fitting.is_large_card);
            sensors[number] = Sensor {
                kind: EMULATED.to_owned(),
                pair_name: rail.clone(),
                reference_v,
                sensitivity,
                in_use: true,
            };
        }
    }
    sensors
}
