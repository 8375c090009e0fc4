//! Serves a serial emulator on a pseudo-terminal. This is the one place that needs Unix.

use std::io;

use super::SerialLink;
use crate::signal::Control;

/// Serves until cancelled. Clients may come and go.
#[cfg(unix)]
pub fn serve(
    device: &mut dyn SerialLink,
    on_ready: impl FnOnce(&str),
    control: &Control,
) -> io::Result<()> {
    use std::io::{Read, Write};
    use std::time::Duration;

    use serialport::{SerialPort, TTYPort};

    use super::serial::or_nothing;

    /// Small enough to fit whenever the terminal says that it has room, so no write blocks. It is
    /// whole USB packets, as a real port delivers.
    const WRITE_BYTES: usize = 192;
    const WAIT: Duration = Duration::from_millis(2);

    // Holding the client's end open keeps the terminal, and its raw mode, between clients.
    let (mut ours, theirs) = TTYPort::pair()?;
    ours.set_timeout(WAIT)?;
    on_ready(&theirs.name().ok_or_else(|| io::Error::other("the terminal has no name"))?);
    let (mut buffer, mut unsent) = ([0; WRITE_BYTES], Vec::new());
    while !control.is_cancelled() {
        if ours.bytes_to_read()? > 0 {
            let received = or_nothing(ours.read(&mut buffer))?;
            device.send(&buffer[..received])?;
        }
        if unsent.is_empty() {
            let produced = device.receive(&mut buffer, WAIT)?;
            unsent.extend(&buffer[..produced]);
        }
        let written = if unsent.is_empty() { 0 } else { or_nothing(ours.write(&unsent))? };
        unsent.drain(..written);
    }
    Ok(())
}

#[cfg(not(unix))]
pub fn serve(_: &mut dyn SerialLink, _: impl FnOnce(&str), _: &Control) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "this system has no pseudo-terminals"))
}
