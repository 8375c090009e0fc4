//! One bulk transfer of libusb's asynchronous interface, for which rusb has no safe form.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rusb::{Context, DeviceHandle, UsbContext, constants, ffi};

use super::transfers::Transfer;

/// To libusb, no time at all means for ever.
const NO_TIMEOUT: u32 = 0;

pub struct LibusbTransfer {
    /// It and its buffer are libusb's from a submission until `has_ended` is set.
    raw: NonNull<ffi::libusb_transfer>,
    buffer: *mut [u8],
    has_ended: Arc<AtomicBool>,
    device: Arc<DeviceHandle<Context>>,
}

// SAFETY: libusb lets any thread use a transfer, and nothing else points to it or to its buffer.
unsafe impl Send for LibusbTransfer {}

/// Called by whichever thread handles the context's events.
extern "system" fn note_end(raw: *mut ffi::libusb_transfer) {
    // SAFETY: `user_data` is the flag, which is freed only once it is set.
    unsafe { (*(*raw).user_data.cast::<AtomicBool>()).store(true, Ordering::Release) }
}

impl LibusbTransfer {
    pub fn new(
        device: Arc<DeviceHandle<Context>>,
        endpoint: u8,
        bytes: usize,
    ) -> rusb::Result<Self> {
        let length = i32::try_from(bytes).map_err(|_| rusb::Error::InvalidParam)?;
        // SAFETY: it only allocates.
        let raw =
            NonNull::new(unsafe { ffi::libusb_alloc_transfer(0) }).ok_or(rusb::Error::NoMem)?;
        let buffer = Box::into_raw(vec![0_u8; bytes].into_boxed_slice());
        let has_ended = Arc::new(AtomicBool::new(true));
        // SAFETY: the handle, the buffer and the flag live as long as the transfer; see `drop`.
        unsafe {
            ffi::libusb_fill_bulk_transfer(
                raw.as_ptr(),
                device.as_raw(),
                endpoint,
                buffer.cast(),
                length,
                note_end,
                Arc::as_ptr(&has_ended).cast_mut().cast(),
                NO_TIMEOUT,
            );
        }
        Ok(Self { raw, buffer, has_ended, device })
    }

    fn is_in_flight(&self) -> bool {
        !self.has_ended.load(Ordering::Acquire)
    }
}

impl Transfer for LibusbTransfer {
    fn submit(&mut self) -> rusb::Result<()> {
        if !self.has_ended.swap(false, Ordering::AcqRel) {
            return Err(rusb::Error::Busy);
        }
        // SAFETY: it is filled in, and not in flight.
        let error = match unsafe { ffi::libusb_submit_transfer(self.raw.as_ptr()) } {
            constants::LIBUSB_SUCCESS => return Ok(()),
            constants::LIBUSB_ERROR_NO_DEVICE => rusb::Error::NoDevice,
            constants::LIBUSB_ERROR_NO_MEM => rusb::Error::NoMem,
            _ => rusb::Error::Io,
        };
        self.has_ended.store(true, Ordering::Release);
        Err(error)
    }

    fn outcome(&self) -> Option<rusb::Result<&[u8]>> {
        if self.is_in_flight() {
            return None;
        }
        // SAFETY: libusb is done with both, and only `submit`, through `&mut`, hands them back.
        let (raw, buffer) = unsafe { (self.raw.as_ref(), &*self.buffer) };
        Some(match raw.status {
            constants::LIBUSB_TRANSFER_COMPLETED => {
                buffer.get(..raw.actual_length as usize).ok_or(rusb::Error::Overflow)
            }
            constants::LIBUSB_TRANSFER_STALL => Err(rusb::Error::Pipe),
            constants::LIBUSB_TRANSFER_NO_DEVICE => Err(rusb::Error::NoDevice),
            constants::LIBUSB_TRANSFER_OVERFLOW => Err(rusb::Error::Overflow),
            _ => Err(rusb::Error::Io),
        })
    }

    fn wait(&self, timeout: Duration) -> rusb::Result<()> {
        self.device.context().handle_events(Some(timeout))
    }

    fn cancel(&mut self) {
        if self.is_in_flight() {
            // SAFETY: it is allocated. If it has ended meanwhile, libusb only says so.
            unsafe { ffi::libusb_cancel_transfer(self.raw.as_ptr()) };
        }
    }
}

impl Drop for LibusbTransfer {
    fn drop(&mut self) {
        if self.is_in_flight() {
            // libusb may still write to all of it, so it is left allocated and the device open.
            return std::mem::forget((self.has_ended.clone(), self.device.clone()));
        }
        // SAFETY: both were allocated in `new`, and libusb is done with them.
        unsafe {
            ffi::libusb_free_transfer(self.raw.as_ptr());
            drop(Box::from_raw(self.buffer));
        }
    }
}
