//! The kinds of wired source.

use std::future::Future;
use std::pin::Pin;

use super::modbus::{self, Modbus};
use super::onewire::{self, OneWire};
use super::outlet::Outlet;
use super::port::Port;
use super::serial::{self, Serial};
use crate::decode::{Format, Source, Transport};
use crate::event::Schema;
use crate::sensors::{Cause, CauseKind};
use crate::table::Table;

/// What the task of a wired source needs to know.
#[derive(Clone, Debug, PartialEq)]
pub enum Device {
    Serial(Serial),
    Modbus(Modbus),
    OneWire(OneWire),
}

impl Device {
    /// The format of a table that has no `format` key.
    pub(super) fn implied_format(table: &Table) -> Format {
        match () {
            () if table.has("onewire") => Format::Ds18b20,
            () if table.has("preset") => Format::Modbus,
            () => Format::Json,
        }
    }

    /// Reads the table's keys for a device, and completes `source` with what they say. None if the
    /// table is about MQTT.
    pub(super) fn read(table: &mut Table, schema: &Schema, source: &mut Source) -> Option<Device> {
        let device = match source.format {
            Format::Modbus => Device::Modbus(modbus::read(table, schema, source)),
            Format::Ds18b20 => Device::OneWire(onewire::read(table)),
            _ if table.has("serial") => Device::Serial(serial::read(table, source)),
            _ => return None,
        };
        source.transport = device.transport();
        source.carrier = Some(match device.port() {
            Some(port) => Cause { kind: CauseKind::Port, name: port.path.display().to_string() },
            None => Cause { kind: CauseKind::Bus, name: source.label() },
        });
        Some(device)
    }

    /// What status and logs call it, and how often it is asked.
    fn transport(&self) -> Transport {
        let (label, poll) = match self {
            Device::Serial(it) => (it.port.path.display().to_string(), it.poll),
            Device::Modbus(it) => {
                (format!("{} address {}", it.port.path.display(), it.address), Some(it.poll))
            }
            Device::OneWire(it) => (it.directory.display().to_string(), Some(it.poll)),
        };
        Transport::Wired { label, poll }
    }

    /// The serial port that it is on. Devices with the same port share one task.
    pub fn port(&self) -> Option<&Port> {
        match self {
            Device::Serial(serial) => Some(&serial.port),
            Device::Modbus(device) => Some(&device.port),
            _ => None,
        }
    }

    /// The task for one device, or for the Modbus devices that share a port.
    pub(super) fn serve(
        devices: Vec<(Device, Outlet)>,
    ) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        let mut bus = Vec::new();
        for (device, outlet) in devices {
            match device {
                Device::Serial(device) => return Box::pin(serial::serve(device, outlet)),
                Device::OneWire(device) => return Box::pin(onewire::serve(device, outlet)),
                Device::Modbus(device) => bus.push((device, outlet)),
            }
        }
        Box::pin(modbus::serve(bus))
    }
}
