//! Carries USB transfers over a loopback socket, so that an emulator can serve another process.
//!
//! A request is its kind, its code or endpoint, a 16-bit value or timeout in milliseconds, a
//! 16-bit length, and any data. A reply is a status, a 16-bit length, and any data.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use super::UsbLink;
use crate::signal::{Control, Error, Result};

pub const SCHEME: &str = "emulator://";

const CONTROL_OUT: u8 = 0;
const CONTROL_IN: u8 = 1;
const BULK_IN: u8 = 2;
const CLEAR_HALT: u8 = 3;
const BULK_OUT: u8 = 4;
const CLASS_IN: u8 = 5;

/// A reply's status is its position here.
const STATUSES: [rusb::Result<()>; 4] =
    [Ok(()), Err(rusb::Error::Timeout), Err(rusb::Error::Pipe), Err(rusb::Error::Io)];

/// Either end gives up on the other after this long.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn prepare(socket: &TcpStream) -> io::Result<()> {
    socket.set_nonblocking(false)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.set_write_timeout(Some(TIMEOUT))
}

/// `address` is what follows [`SCHEME`].
pub(super) fn connect(address: &str) -> Result<TcpStream> {
    let remedy = "use the address that `wattbench emulate` prints, while it is running";
    let socket = address.parse::<SocketAddr>().ok().filter(|socket| socket.ip().is_loopback());
    let socket = socket.ok_or_else(|| {
        Error::instrument(format!("`{address}` is not an address on this machine"), remedy)
    })?;
    let connected = TcpStream::connect_timeout(&socket, TIMEOUT)
        .and_then(|stream| prepare(&stream).map(|()| stream));
    connected.map_err(|error| {
        Error::instrument(format!("no emulator answers at {address}: {error}"), remedy)
    })
}

pub struct Client(TcpStream);

impl Client {
    pub fn connect(address: &str) -> Result<Self> {
        connect(address).map(Self)
    }

    fn transfer(
        &mut self,
        kind: u8,
        code: u8,
        value: u16,
        data: &[u8],
        buffer: &mut [u8],
    ) -> rusb::Result<usize> {
        let length =
            u16::try_from(data.len().max(buffer.len())).map_err(|_| rusb::Error::InvalidParam)?;
        let mut exchange = || -> io::Result<(u8, usize)> {
            self.0.write_all(
                &[&[kind, code], &value.to_le_bytes(), &length.to_le_bytes(), data].concat(),
            )?;
            let mut head = [0; 3];
            self.0.read_exact(&mut head)?;
            let received = usize::from(u16::from_le_bytes([head[1], head[2]]));
            self.0.read_exact(buffer.get_mut(..received).ok_or(io::ErrorKind::InvalidData)?)?;
            Ok((head[0], received))
        };
        let (status, received) = exchange().map_err(|_| rusb::Error::NoDevice)?;
        STATUSES
            .get(usize::from(status))
            .copied()
            .unwrap_or(Err(rusb::Error::Io))
            .map(|()| received)
    }
}

impl UsbLink for Client {
    fn control_out(&mut self, request: u8, value: u16, data: &[u8]) -> rusb::Result<()> {
        self.transfer(CONTROL_OUT, request, value, data, &mut []).map(drop)
    }

    fn control_in(&mut self, request: u8, value: u16, buffer: &mut [u8]) -> rusb::Result<usize> {
        self.transfer(CONTROL_IN, request, value, &[], buffer)
    }

    fn bulk_in(
        &mut self,
        endpoint: u8,
        buffer: &mut [u8],
        timeout: Duration,
    ) -> rusb::Result<usize> {
        self.transfer(BULK_IN, endpoint, timeout.as_millis() as u16, &[], buffer)
    }

    fn class_in(&mut self, request: u8, buffer: &mut [u8]) -> rusb::Result<usize> {
        self.transfer(CLASS_IN, request, 0, &[], buffer)
    }

    fn bulk_out(&mut self, endpoint: u8, data: &[u8]) -> rusb::Result<()> {
        self.transfer(BULK_OUT, endpoint, 0, data, &mut []).map(drop)
    }

    fn clear_halt(&mut self, endpoint: u8) -> rusb::Result<()> {
        self.transfer(CLEAR_HALT, endpoint, 0, &[], &mut []).map(drop)
    }
}

fn answer(socket: &mut TcpStream, device: &mut dyn UsbLink) -> io::Result<()> {
    let mut head = [0; 6];
    socket.read_exact(&mut head)?;
    let [kind, code, ..] = head;
    let [value, length] = [2, 4].map(|at| u16::from_le_bytes([head[at], head[at + 1]]));
    let mut data = vec![0; usize::from(length)];
    let outcome = match kind {
        CONTROL_OUT => socket
            .read_exact(&mut data)
            .map(|()| device.control_out(code, value, &data).map(|()| 0))?,
        CONTROL_IN => device.control_in(code, value, &mut data),
        BULK_IN => device.bulk_in(code, &mut data, Duration::from_millis(value.into())),
        BULK_OUT => {
            socket.read_exact(&mut data).map(|()| device.bulk_out(code, &data).map(|()| 0))?
        }
        CLASS_IN => device.class_in(code, &mut data),
        CLEAR_HALT => device.clear_halt(code).map(|()| 0),
        _ => return Err(io::ErrorKind::InvalidData.into()),
    };
    let status = STATUSES
        .iter()
        .position(|status| *status == outcome.map(drop))
        .unwrap_or(STATUSES.len() - 1);
    let sent = outcome.unwrap_or(0);
    socket.write_all(&[&[status as u8], &(sent as u16).to_le_bytes()[..], &data[..sent]].concat())
}

pub fn serve(
    device: &mut dyn UsbLink,
    on_ready: impl FnOnce(&str),
    control: &Control,
) -> io::Result<()> {
    listen(SCHEME, on_ready, control, |socket| answer(socket, device))
}

/// Serves one client at a time until cancelled, by calling `answer` until that fails.
pub(super) fn listen(
    scheme: &str,
    on_ready: impl FnOnce(&str),
    control: &Control,
    mut answer: impl FnMut(&mut TcpStream) -> io::Result<()>,
) -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    on_ready(&format!("{scheme}{}", listener.local_addr()?));
    while !control.is_cancelled() {
        match listener.accept() {
            Ok((mut socket, _)) => {
                prepare(&socket)?;
                while !control.is_cancelled() && answer(&mut socket).is_ok() {}
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                std::thread::sleep(Duration::from_millis(10))
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
