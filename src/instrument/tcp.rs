//! An instrument's text on a raw socket, and an emulator served on one.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use super::SerialLink;
use super::loopback::{self, TIMEOUT};
use super::serial::or_nothing;
use crate::signal::{Control, Error, Result};

pub const SCHEME: &str = "tcp://";

impl SerialLink for TcpStream {
    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write_all(bytes)
    }

    fn receive(&mut self, buffer: &mut [u8], timeout: Duration) -> io::Result<usize> {
        self.set_read_timeout(Some(timeout.max(Duration::from_millis(1))))?;
        match self.read(buffer) {
            Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
            other => or_nothing(other),
        }
    }
}

/// `place` is `HOST:PORT`.
pub fn connect(place: &str) -> Result<TcpStream> {
    let connected = place.to_socket_addrs().and_then(|addresses| {
        let unknown = Err(io::ErrorKind::NotFound.into());
        addresses.fold(unknown, |found, address| {
            found.or_else(|_| TcpStream::connect_timeout(&address, TIMEOUT / 2))
        })
    });
    connected.and_then(|socket| loopback::prepare(&socket).map(|()| socket)).map_err(|error| {
        Error::instrument(
            format!("cannot connect to {place}: {error}"),
            "write it as tcp://HOST:PORT, and check the meter's network settings",
        )
    })
}

/// Serves one client at a time, on this machine alone, until cancelled.
pub fn serve(
    device: &mut dyn SerialLink,
    on_ready: impl FnOnce(&str),
    control: &Control,
) -> io::Result<()> {
    const WAIT: Duration = Duration::from_millis(1);
    loopback::listen(SCHEME, on_ready, control, |socket| {
        let mut buffer = [0; 4096];
        let received = socket.receive(&mut buffer, WAIT)?;
        device.send(&buffer[..received])?;
        let produced = device.receive(&mut buffer, WAIT)?;
        socket.send(&buffer[..produced])
    })
}
