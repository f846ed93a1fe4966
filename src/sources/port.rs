//! A serial port: its settings, and opening it so that it cannot hold up the gateway's thread.
//!
//! `O_NONBLOCK` covers only reading and writing. Linux lets `close` wait half a minute for output
//! that flow control holds back, and an `open` of the same port waits behind that. So both happen
//! on other threads.

use std::io;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;

use serde::Deserialize;
use tokio_serial::{ClearBuffer, DataBits, FlowControl, SerialPort, SerialStream, StopBits};

use super::fields::within;
use crate::board::Machine;
use crate::table::Table;

/// A serial port and its settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub path: PathBuf,
    pub(super) baud: u32,
    data_bits: u8,
    parity: Parity,
    stop_bits: u8,
    hardware_flow_control: bool,
    /// The level to set DTR to. Left alone, it rises on opening, which resets many Arduinos.
    dtr: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Parity {
    #[default]
    #[serde(alias = "None", alias = "N", alias = "n")]
    None,
    #[serde(alias = "Even", alias = "E", alias = "e")]
    Even,
    #[serde(alias = "Odd", alias = "O", alias = "o")]
    Odd,
}

impl Port {
    /// Reads `serial` and the keys that go with it. The default is eight data bits, no parity and
    /// one stop bit.
    pub(super) fn read(table: &mut Table, usual_baud: u32) -> Port {
        let path = table.path("serial").unwrap_or_default();
        let flow_control = table.get::<String>("flow_control");
        if flow_control.as_deref().is_some_and(|it| it != "none" && it != "hardware") {
            table.error("flow_control", "`flow_control` is \"none\" or \"hardware\"");
        }
        let parity = table.get("parity").unwrap_or_default();
        if parity != Parity::None
            && let Some(refusal) = Machine::this().refuses_parity(&path)
        {
            table.error("parity", refusal);
        }
        Port {
            baud: within(table, "baud", 50..=4_000_000).map_or(usual_baud, |it| it as u32),
            data_bits: within(table, "data_bits", 5..=8).map_or(8, |it| it as u8),
            stop_bits: within(table, "stop_bits", 1..=2).map_or(1, |it| it as u8),
            parity,
            hardware_flow_control: flow_control.as_deref() == Some("hardware"),
            dtr: table.get("dtr"),
            path,
        }
    }
}

/// Holds its stream until it is dropped.
pub(super) struct OpenPort(Option<SerialStream>);

impl OpenPort {
    pub async fn open(port: &Port) -> io::Result<OpenPort> {
        let port = port.clone();
        tokio::task::spawn_blocking(move || OpenPort::open_here(&port)).await?
    }

    fn open_here(port: &Port) -> io::Result<OpenPort> {
        let builder = tokio_serial::new(port.path.to_string_lossy(), port.baud)
            .data_bits(DataBits::try_from(port.data_bits).unwrap_or(DataBits::Eight))
            .stop_bits(StopBits::try_from(port.stop_bits).unwrap_or(StopBits::One))
            .parity(match port.parity {
                Parity::None => tokio_serial::Parity::None,
                Parity::Even => tokio_serial::Parity::Even,
                Parity::Odd => tokio_serial::Parity::Odd,
            })
            .flow_control(match port.hardware_flow_control {
                true => FlowControl::Hardware,
                false => FlowControl::None,
            });
        let mut stream = SerialStream::open(&builder)?;
        // Some adapters have no such line, and work all the same.
        if let Some(Err(error)) = port.dtr.map(|level| stream.write_data_terminal_ready(level)) {
            tracing::warn!("cannot set DTR on {}: {error}", port.path.display());
        }
        Ok(OpenPort(Some(stream)))
    }

    /// Whether it holds what was written before it was opened, from the start. Only a
    /// pseudo-terminal does. Bytes that wait in a real port may begin anywhere in a line.
    pub fn has_backlog(&self, port: &Port) -> io::Result<bool> {
        let is_pseudo = port.path.canonicalize().is_ok_and(|path| path.starts_with("/dev/pts"));
        Ok(is_pseudo && self.bytes_to_read()? > 0)
    }
}

impl Drop for OpenPort {
    fn drop(&mut self) {
        let Some(mut stream) = self.0.take() else { return };
        let close = move || {
            // Unsent output would also delay the gateway's exit. The driver's can be discarded, but
            // an adapter's own buffer empties only once flow control is off.
            if stream.bytes_to_write().is_ok_and(|unsent| unsent > 0) {
                stream.clear(ClearBuffer::Output).ok();
            }
            if matches!(stream.flow_control(), Ok(FlowControl::Hardware)) {
                stream.set_flow_control(FlowControl::None).ok();
            }
        };
        // Not the runtime's pool, which runs nothing more once the gateway is stopping.
        std::thread::Builder::new().name("closing".to_owned()).spawn(close).ok();
    }
}

impl Deref for OpenPort {
    type Target = SerialStream;

    fn deref(&self) -> &SerialStream {
        self.0.as_ref().expect("only dropping takes the stream")
    }
}

impl DerefMut for OpenPort {
    fn deref_mut(&mut self) -> &mut SerialStream {
        self.0.as_mut().expect("only dropping takes the stream")
    }
}

pub(super) fn gone() -> io::Error {
    io::Error::other("the device is gone")
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    /// A pseudo-terminal never waits in `close`, so this shows only what a real port is left with.
    #[tokio::test]
    async fn flow_control_is_off_by_the_time_a_port_is_closed() {
        let (mut device, mut port) = SerialStream::pair().unwrap();
        port.set_flow_control(FlowControl::Hardware).unwrap();
        assert_eq!(device.flow_control().unwrap(), FlowControl::Hardware);
        drop(OpenPort(Some(port)));
        assert!(matches!(device.read(&mut [0]).await, Ok(0) | Err(_)));
        assert_eq!(device.flow_control().unwrap(), FlowControl::None);
    }
}
