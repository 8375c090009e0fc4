//! Lists the connected instruments. Nothing is sent to a serial port, which may be anything.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use serialport::{SerialPortInfo, SerialPortType};

use super::link::USB_SCHEME;
use super::{ANY, Profile, usb};
use crate::signal::{Code, Diagnostics, Error, Result};

/// A connected device whose USB id is a known instrument's.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Device {
    /// The profile that matches it.
    pub profile: String,
    /// What follows the colon in `--instrument PROFILE:ADDRESS`.
    pub address: String,
    /// False where other products have the same USB id.
    pub certain: bool,
}

fn profiles() -> Result<Vec<(&'static str, Profile)>> {
    Profile::built_in_names()
        .into_iter()
        .map(|name| Ok((name, Profile::find(name, Path::new(""))?)))
        .collect()
}

fn is_port_of(profile: &Profile, port: &SerialPortInfo) -> bool {
    let (SerialPortType::UsbPort(port), Some(id)) = (&port.port_type, profile.usb) else {
        return false;
    };
    port.vid == id.vendor
        && (profile.family.matches_vendor || (id.shared && port.pid == id.product))
}

/// Each with whether this user may open it. A serial port is not opened, since that alone resets
/// some devices.
fn survey(diagnostics: &mut Diagnostics) -> Result<Vec<(Device, Result<()>)>> {
    let ports = serialport::available_ports().unwrap_or_else(|error| {
        diagnostics.add(Code::Discovery, format!("the serial ports cannot be listed: {error}"));
        Vec::new()
    });
    let mut devices: Vec<(Device, Result<()>)> = Vec::new();
    for (name, profile) in profiles()? {
        let device =
            |address: String, certain| Device { profile: name.to_owned(), address, certain };
        for port in
            ports.iter().filter(|port| is_port_of(&profile, port)).map(|port| &port.port_name)
        {
            let barred = || {
                Error::instrument(
                    format!("this user may not open {port}"),
                    "install the udev rules, or join the port's group, as with `usermod -aG \
                     dialout $USER`",
                )
            };
            devices.push((
                device(port.clone(), false),
                may_use(port).then_some(()).ok_or_else(barred),
            ));
        }
        for found in usb::devices_of(&profile).iter().filter(|_| profile.is_findable()) {
            let serial = usb::claim(found, &profile)
                .and_then(|mut claimed| (profile.family.serial_number)(&mut claimed));
            let address = match serial.as_deref() {
                Ok("") | Err(_) => ANY.to_owned(),
                Ok(serial) if profile.family.is_usb_only => serial.to_owned(),
                Ok(serial) => format!("{USB_SCHEME}{serial}"),
            };
            devices.push((device(address, true), serial.map(drop)));
        }
        for address in profile.family.list.into_iter().flat_map(|list| list(&profile)) {
            // A model's own profile comes before its family's.
            if devices.iter().all(|other| other.0.address != address) {
                devices.push((device(address, true), Ok(())));
            }
        }
    }
    Ok(devices)
}

pub fn discover(diagnostics: &mut Diagnostics) -> Result<Vec<Device>> {
    let (devices, outcomes): (Vec<_>, Vec<_>) = survey(diagnostics)?.into_iter().unzip();
    outcomes
        .into_iter()
        .filter_map(Result::err)
        .for_each(|error| diagnostics.add(Code::Discovery, error.in_one_line()));
    Ok(devices)
}

/// For each connected instrument, whether this user may open it.
pub fn check_access() -> Result<Vec<Result<String>>> {
    let opens = |(it, usable): (Device, Result<()>)| {
        usable.map(|()| format!("{}:{} can be opened", it.profile, it.address))
    };
    let outcomes: Vec<_> = survey(&mut Diagnostics::default())?.into_iter().map(opens).collect();
    Ok(if outcomes.is_empty() {
        vec![Ok("no known instrument is connected".to_owned())]
    } else {
        outcomes
    })
}

/// Rules that let the user at the desk, and the group `dialout`, open each built-in model.
pub fn udev_rules() -> Result<String> {
    let mut rules = BTreeMap::new();
    for (_, profile) in profiles()? {
        let Some(id) = profile.usb else { continue };
        let (vendor, product) = (
            format!("ATTRS{{idVendor}}==\"{:04x}\"", id.vendor),
            format!("ATTRS{{idProduct}}==\"{:04x}\"", id.product),
        );
        // ModemManager would send its own commands to a new port.
        let matched = match (profile.family.matches_vendor, id.shared) {
            (true, _) => {
                format!("SUBSYSTEM==\"usb|tty\", {vendor}, ENV{{ID_MM_DEVICE_IGNORE}}=\"1\"")
            }
            (_, true) => {
                format!("SUBSYSTEM==\"tty\", {vendor}, {product}, ENV{{ID_MM_DEVICE_IGNORE}}=\"1\"")
            }
            (_, false) => format!("SUBSYSTEM==\"usb\", {vendor}, {product}"),
        };
        rules.insert(profile.model, matched);
    }
    let listed: String = rules
        .iter()
        .map(|(model, matched)| {
            format!("\n# {model}\n{matched}, MODE=\"0660\", GROUP=\"dialout\", TAG+=\"uaccess\"\n")
        })
        .collect();
    Ok(format!(
        "# Wattbench's instruments. Save this as /etc/udev/rules.d/70-wattbench.rules, and plug \
         them in again.\n{listed}"
    ))
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn may_use(port: &str) -> bool {
    // SAFETY: the call only reads the string.
    std::ffi::CString::new(port)
        .is_ok_and(|path| unsafe { libc::access(path.as_ptr(), libc::R_OK | libc::W_OK) } == 0)
}

#[cfg(not(unix))]
fn may_use(_: &str) -> bool {
    true
}
