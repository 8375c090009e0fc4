//! A serial port, or anything that behaves as one.

use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use serialport::SerialPort;

use crate::signal::{Error, Result};

pub trait SerialLink: Send {
    fn send(&mut self, bytes: &[u8]) -> io::Result<()>;
    /// The number of bytes received, which is 0 if none came in time.
    fn receive(&mut self, buffer: &mut [u8], timeout: Duration) -> io::Result<usize>;
    fn set_baud(&mut self, _baud: u32) -> io::Result<()> {
        Ok(())
    }
}

/// No reply is longer, and no stream goes on for longer once it is stopped.
const MAX_LINE_BYTES: usize = 4096;
const MAX_DRAIN: Duration = Duration::from_secs(2);

/// A wait that ended is no error.
pub fn or_nothing(result: io::Result<usize>) -> io::Result<usize> {
    use io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
    result.or_else(|error| {
        if matches!(error.kind(), TimedOut | WouldBlock | Interrupted) { Ok(0) } else { Err(error) }
    })
}

/// The text before `end`; `None` if the device falls silent first. What follows it is dropped.
pub fn read_line(
    link: &mut dyn SerialLink,
    end: u8,
    timeout: Duration,
) -> io::Result<Option<String>> {
    let (mut line, mut buffer) = (Vec::new(), [0; 256]);
    while !line.contains(&end) && line.len() < MAX_LINE_BYTES {
        match link.receive(&mut buffer, timeout)? {
            0 => return Ok(None),
            received => line.extend(&buffer[..received]),
        }
    }
    Ok(line
        .split(|&byte| byte == end)
        .next()
        .map(|text| String::from_utf8_lossy(text).into_owned()))
}

/// All that comes until the device is quiet; `None` if it never is.
pub fn drain(link: &mut dyn SerialLink, quiet: Duration) -> io::Result<Option<Vec<u8>>> {
    let (mut all, mut buffer, started) = (Vec::new(), [0; 4096], Instant::now());
    while started.elapsed() < MAX_DRAIN {
        match link.receive(&mut buffer, quiet)? {
            0 => return Ok(Some(all)),
            received => all.extend(&buffer[..received]),
        }
    }
    Ok(None)
}

impl SerialLink for Box<dyn SerialPort> {
    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.set_timeout(Duration::from_secs(1))?;
        self.write_all(bytes)
    }

    fn receive(&mut self, buffer: &mut [u8], timeout: Duration) -> io::Result<usize> {
        if self.timeout() != timeout {
            self.set_timeout(timeout)?;
        }
        match self.read(buffer) {
            Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
            other => or_nothing(other),
        }
    }

    fn set_baud(&mut self, baud: u32) -> io::Result<()> {
        Ok(self.set_baud_rate(baud)?)
    }
}

/// Opens a port raw and for this program alone.
pub fn open(address: &str, baud: u32) -> Result<Box<dyn SerialLink>> {
    let mut port = serialport::new(address, baud).open().map_err(|error| {
        let remedy = match error.kind() {
            serialport::ErrorKind::Io(io::ErrorKind::PermissionDenied) => {
                "join the group that owns the port, often `dialout`, and log in again"
            }
            // The crate reports a port that is held by another program as absent.
            serialport::ErrorKind::NoDevice => {
                "close any other program that uses it, and check the cable"
            }
            _ => "check the cable and the address; `wattbench devices` lists what is connected",
        };
        Error::instrument(format!("cannot open the serial port {address}: {error}"), remedy)
    })?;
    // Some boards send only while DTR is set. A pty has no such line, so failure is harmless.
    let _ = port.write_data_terminal_ready(true);
    Ok(Box::new(port))
}
