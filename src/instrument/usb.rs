//! A USB device's requests and its bulk pipes, or anything that behaves as one.

use std::sync::Arc;
use std::time::Duration;

use rusb::{Context, Device, DeviceHandle, Direction, TransferType, UsbContext};

use super::Profile;
use super::libusb_transfer::LibusbTransfer;
use super::transfers::Queue;
use crate::signal::{Error, Result};

const VENDOR_OUT: u8 = 0x40;
const VENDOR_IN: u8 = 0xC0;
const CLASS_INTERFACE_IN: u8 = 0xA1;
const TIMEOUT: Duration = Duration::from_secs(1);

/// A device stalls on what it does not have.
pub trait UsbLink: Send {
    fn control_out(&mut self, _request: u8, _value: u16, _data: &[u8]) -> rusb::Result<()> {
        Err(rusb::Error::Pipe)
    }

    fn control_in(&mut self, _request: u8, _value: u16, _buffer: &mut [u8]) -> rusb::Result<usize> {
        Err(rusb::Error::Pipe)
    }

    /// A request of the first interface's class.
    fn class_in(&mut self, _request: u8, _buffer: &mut [u8]) -> rusb::Result<usize> {
        Err(rusb::Error::Pipe)
    }

    fn bulk_out(&mut self, _endpoint: u8, _data: &[u8]) -> rusb::Result<()> {
        Err(rusb::Error::Pipe)
    }

    /// What arrived before the timeout; an error only if that is nothing.
    fn bulk_in(
        &mut self,
        endpoint: u8,
        buffer: &mut [u8],
        timeout: Duration,
    ) -> rusb::Result<usize>;

    /// Keeps `count` transfers of `bytes` in flight, which [`bulk_in`](Self::bulk_in) then gives out
    /// in order. An emulator, whose buffer never fills, needs none.
    fn queue_bulk_in(&mut self, _endpoint: u8, _bytes: usize, _count: usize) -> rusb::Result<()> {
        Ok(())
    }

    /// Ends those transfers, and drops what they hold.
    fn cancel_bulk_in(&mut self) {}

    fn clear_halt(&mut self, _endpoint: u8) -> rusb::Result<()> {
        Ok(())
    }

    /// The first interface's: out, then in.
    fn bulk_endpoints(&self) -> rusb::Result<(u8, u8)> {
        Ok((0x01, 0x81))
    }
}

pub struct Claimed {
    /// With its endpoint.
    queue: Option<(u8, Queue<LibusbTransfer>)>,
    handle: Arc<DeviceHandle<Context>>,
}

impl Claimed {
    pub fn serial_number(&self) -> Option<String> {
        self.handle
            .read_serial_number_string_ascii(&self.handle.device().device_descriptor().ok()?)
            .ok()
    }
}

impl UsbLink for Claimed {
    fn control_out(&mut self, request: u8, value: u16, data: &[u8]) -> rusb::Result<()> {
        self.handle.write_control(VENDOR_OUT, request, value, 0, data, TIMEOUT).map(drop)
    }

    fn control_in(&mut self, request: u8, value: u16, buffer: &mut [u8]) -> rusb::Result<usize> {
        self.handle.read_control(VENDOR_IN, request, value, 0, buffer, TIMEOUT)
    }

    fn class_in(&mut self, request: u8, buffer: &mut [u8]) -> rusb::Result<usize> {
        self.handle.read_control(CLASS_INTERFACE_IN, request, 0, 0, buffer, TIMEOUT)
    }

    fn bulk_out(&mut self, endpoint: u8, data: &[u8]) -> rusb::Result<()> {
        (self.handle.write_bulk(endpoint, data, TIMEOUT)? == data.len())
            .then_some(())
            .ok_or(rusb::Error::Timeout)
    }

    fn bulk_in(
        &mut self,
        endpoint: u8,
        buffer: &mut [u8],
        timeout: Duration,
    ) -> rusb::Result<usize> {
        match &mut self.queue {
            Some((queued, queue)) if *queued == endpoint => queue.read(buffer, timeout),
            // To libusb, no time at all means for ever.
            _ => self.handle.read_bulk(endpoint, buffer, timeout.max(Duration::from_millis(1))),
        }
    }

    fn queue_bulk_in(&mut self, endpoint: u8, bytes: usize, count: usize) -> rusb::Result<()> {
        self.cancel_bulk_in();
        let transfers =
            (0..count).map(|_| LibusbTransfer::new(self.handle.clone(), endpoint, bytes));
        self.queue = Some((endpoint, Queue::start(transfers)?));
        Ok(())
    }

    fn cancel_bulk_in(&mut self) {
        self.queue = None;
    }

    fn clear_halt(&mut self, endpoint: u8) -> rusb::Result<()> {
        self.handle.clear_halt(endpoint)
    }

    fn bulk_endpoints(&self) -> rusb::Result<(u8, u8)> {
        let configuration = self.handle.device().active_config_descriptor()?;
        let interface = configuration.interfaces().next().and_then(|it| it.descriptors().next());
        let find = |direction: Direction| {
            let mut endpoints = interface.as_ref()?.endpoint_descriptors();
            endpoints
                .find(|it| it.transfer_type() == TransferType::Bulk && it.direction() == direction)
                .map(|it| it.address())
        };
        find(Direction::Out).zip(find(Direction::In)).ok_or(rusb::Error::NotFound)
    }
}

/// The connected devices with a profile's id. A machine with no USB bus has none.
pub fn devices_of(profile: &Profile) -> Vec<Device<Context>> {
    let matches = |device: &Device<Context>| {
        let id = device
            .device_descriptor()
            .map(|descriptor| (descriptor.vendor_id(), descriptor.product_id()));
        profile.usb.is_some_and(|usb| id == Ok((usb.vendor, usb.product)))
    };
    let all = Context::new().and_then(|context| context.devices());
    all.map(|devices| devices.iter().filter(matches).collect()).unwrap_or_default()
}

/// Opens a device and claims its first interface.
pub fn claim(device: &Device<Context>, profile: &Profile) -> Result<Claimed> {
    let claimed = device.open().and_then(|handle| {
        // Only Linux has kernel drivers to detach, and elsewhere this fails harmlessly.
        let _ = handle.set_auto_detach_kernel_driver(true);
        handle.claim_interface(0).map(|()| Claimed { queue: None, handle: Arc::new(handle) })
    });
    claimed.map_err(|error| {
        let remedy = match error {
            rusb::Error::Access => {
                "install the rules that `wattbench udev` prints, and plug it in again"
            }
            rusb::Error::Busy => "close the other program that uses it",
            _ => "plug it in again; on Windows, bind it to the WinUSB driver",
        };
        Error::instrument(format!("cannot open the {}: {error}", profile.model), remedy)
    })
}
