//! For `benches/storage.rs`: the real driver and recorder, behind a DAQ that is never waited for.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::assembly::create_capture;
use super::{Control, Error, Result};
use crate::bench::emulated::unwired;
use crate::bench::{self, Bench, Connected, Recorder};
use crate::instrument::{self, Link, UsbLink};
use crate::signal::{Diagnostics, HostClock};
use crate::store::Destination;

/// The host's clock is the time that the bytes so far stand for.
struct Sent {
    bytes: AtomicUsize,
    ns_per_byte: f64,
}

impl HostClock for Sent {
    fn now_ns(&self) -> i64 {
        (self.bytes.load(Ordering::Relaxed) as f64 * self.ns_per_byte) as i64
    }
}

/// The emulator answers the requests, and the samples go round and round.
struct Flood {
    device: Box<dyn UsbLink>,
    samples: Vec<u8>,
    sent: Arc<Sent>,
}

impl UsbLink for Flood {
    fn control_out(&mut self, request: u8, value: u16, data: &[u8]) -> rusb::Result<()> {
        self.device.control_out(request, value, data)
    }

    fn control_in(&mut self, request: u8, value: u16, buffer: &mut [u8]) -> rusb::Result<usize> {
        self.device.control_in(request, value, buffer)
    }

    fn bulk_in(&mut self, _: u8, buffer: &mut [u8], timeout: Duration) -> rusb::Result<usize> {
        // Only the search for stale bytes is so impatient.
        if timeout <= Duration::from_millis(1) {
            return Err(rusb::Error::Timeout);
        }
        let rest = &self.samples[self.sent.bytes.load(Ordering::Relaxed) % self.samples.len()..];
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        self.sent.bytes.fetch_add(count, Ordering::Relaxed);
        Ok(count)
    }
}

/// Records `seconds` from a bench's first instrument, a USB DAQ that repeats `samples`.
pub fn flood(bench: &Path, samples: Vec<u8>, seconds: f64, out: &Path) -> Result<()> {
    let bench = Bench::load(bench)?;
    let (daq, setup) = (&bench.instruments[0], bench.instruments[0].setup());
    let (Link::Usb(device), Some(rate_hz)) = (unwired(daq)?, daq.rate_hz) else {
        return Err(Error::input("the instrument is no USB DAQ with a rate", "name one of MCC's"));
    };
    let ns_per_byte = 1e9 / (rate_hz * 2.0 * setup.inputs.len() as f64);
    let sent = Arc::new(Sent { bytes: AtomicUsize::new(0), ns_per_byte });
    let link = Link::Usb(Box::new(Flood { device, samples, sent: sent.clone() }));
    let driver = instrument::drive(link, &daq.profile, &setup, sent.clone())?;
    let connected = Connected {
        stream: daq.stream(driver.description()),
        driver,
        clock: sent,
        reconnect: None,
        is_unpaced: false,
    };
    let capture = create_capture(
        &Destination::claim(out, true, &bench.inputs())?,
        Some(&bench),
        true,
        Diagnostics::default(),
    )?;
    let recorded = Recorder::start(vec![connected], &capture, Some(seconds))
        .and_then(|recorder| recorder.wait(None, &Control::default()));
    bench::close(capture, recorded.map(drop))
}
