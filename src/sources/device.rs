//! The kinds of wired source.

use std::future::Future;
use std::pin::Pin;

#[cfg(feature = "bacnet")]
use super::bacnet::{self, Bacnet};
#[cfg(feature = "knx")]
use super::knx::{self, Knx};
use super::modbus::{self, Line, Modbus};
use super::onewire::{self, OneWire};
use super::outlet::Outlet;
use super::points::PointLists;
use super::port::Port;
use super::serial::{self, Serial};
use crate::decode::{Format, Source, Transport};
use crate::sensors::{Cause, CauseKind};
use crate::table::Table;

/// What the task of a wired source needs to know.
#[derive(Clone, Debug, PartialEq)]
pub enum Device {
    Serial(Serial),
    Modbus(Modbus),
    OneWire(OneWire),
    #[cfg(feature = "bacnet")]
    Bacnet(Bacnet),
    #[cfg(feature = "knx")]
    Knx(Knx),
}

/// What the reading of one `[[source]]` table needs from the rest of the file.
pub(super) struct Surroundings<'s> {
    pub lists: PointLists<'s>,
    #[cfg(feature = "bacnet")]
    bacnet: bacnet::Settings,
}

/// What the tasks of different devices share.
#[derive(Default)]
pub(super) struct Shared {
    #[cfg(feature = "bacnet")]
    bacnet: bacnet::Sharing,
}

impl<'s> Surroundings<'s> {
    #[cfg_attr(not(feature = "bacnet"), expect(unused_variables))]
    pub fn read(root: &mut Table, lists: PointLists<'s>) -> Surroundings<'s> {
        Surroundings {
            lists,
            #[cfg(feature = "bacnet")]
            bacnet: bacnet::Settings::read(root),
        }
    }
}

impl Device {
    /// The format that a table's key for its transport implies, whatever `format` says.
    pub(super) fn bus_format(table: &Table) -> Option<Format> {
        let buses = [Format::Bacnet, Format::Knx, Format::Modbus];
        buses.into_iter().find(|bus| table.has(bus.name))
    }

    /// The format of a table that has no `format` key.
    pub(super) fn implied_format(table: &Table) -> Format {
        match () {
            () if table.has("onewire") => Format::Ds18b20,
            () if table.has("preset") || table.has("points") && table.has("serial") => {
                Format::Modbus
            }
            () => Format::Json,
        }
    }

    /// Reads the table's keys for a device, and completes `source` with what they say. A list of
    /// points may cover several devices. None if the table is about MQTT.
    pub(super) fn read(
        table: &mut Table,
        around: &mut Surroundings,
        source: &Source,
    ) -> Option<Vec<(Source, Device)>> {
        fn each<D>(all: Vec<(Source, D)>, kind: fn(D) -> Device) -> Vec<(Source, Device)> {
            all.into_iter().map(|(source, device)| (source, kind(device))).collect()
        }
        let (lists, mut own) = (&mut around.lists, source.clone());
        let mut all = match source.format {
            Format::Modbus => each(modbus::read(table, lists, source), Device::Modbus),
            #[cfg(feature = "bacnet")]
            Format::Bacnet => {
                each(bacnet::read(table, lists, &around.bacnet, source), Device::Bacnet)
            }
            #[cfg(feature = "knx")]
            Format::Knx => each(knx::read(table, lists, source), Device::Knx),
            Format::Ds18b20 => vec![(own, Device::OneWire(onewire::read(table)))],
            _ if table.has("serial") => {
                let device = Device::Serial(serial::read(table, &mut own));
                vec![(own, device)]
            }
            _ => return None,
        };
        for (source, device) in &mut all {
            source.transport = device.transport();
            source.carrier = Some(device.carrier());
        }
        Some(all)
    }

    /// What status and logs call it, and how often it is asked.
    fn transport(&self) -> Transport {
        let (label, poll) = match self {
            Device::Serial(it) => (it.port.path.display().to_string(), it.poll),
            Device::Modbus(it) => (format!("{} address {}", it.line, it.address), Some(it.poll)),
            Device::OneWire(it) => (it.directory.display().to_string(), Some(it.poll)),
            #[cfg(feature = "bacnet")]
            Device::Bacnet(it) => (it.to_string(), Some(it.slow_poll)),
            #[cfg(feature = "knx")]
            Device::Knx(it) => (it.access.to_string(), it.poll),
        };
        Transport::Wired { label, poll }
    }

    /// The port or bus that it is on.
    fn carrier(&self) -> Cause {
        let kind = if self.port().is_some() { CauseKind::Port } else { CauseKind::Bus };
        let name = match self {
            Device::OneWire(it) => it.directory.display().to_string(),
            #[cfg(feature = "bacnet")]
            Device::Bacnet(_) => "BACnet".to_owned(),
            _ => self.line().unwrap_or_default(),
        };
        Cause { kind, name }
    }

    /// Where one of its source's points is, such as `register 7`, `analog-input:3` or `1/2/3`.
    pub fn place_of(&self, point: usize) -> Option<String> {
        match self {
            Device::Serial(_) | Device::OneWire(_) => None,
            Device::Modbus(it) => Some(it.registers.get(point)?.to_string()),
            #[cfg(feature = "bacnet")]
            Device::Bacnet(it) => Some(it.points.get(point)?.0.to_string()),
            #[cfg(feature = "knx")]
            Device::Knx(it) => it.place_of(point),
        }
    }

    /// The serial port that it is on.
    pub fn port(&self) -> Option<&Port> {
        match self {
            Device::Serial(Serial { port, .. })
            | Device::Modbus(Modbus { line: Line::Serial(port), .. }) => Some(port),
            _ => None,
        }
    }

    /// The port, converter or tunnel that it is behind. Devices with the same one share a task.
    pub(super) fn line(&self) -> Option<String> {
        match self {
            Device::Modbus(it) => Some(it.line.to_string()),
            #[cfg(feature = "knx")]
            Device::Knx(it) => Some(it.access.to_string()),
            _ => self.port().map(|port| port.path.display().to_string()),
        }
    }

    /// The same device for a short trial that leaves nothing behind, if one can tell whether
    /// it is there on the network.
    pub fn for_trial(&self) -> Option<Device> {
        match self {
            Device::Modbus(_) if self.port().is_none() => Some(self.clone()),
            #[cfg(feature = "bacnet")]
            Device::Bacnet(it) => Some(Device::Bacnet(it.for_trial())),
            #[cfg(feature = "knx")]
            Device::Knx(it) => it.for_trial().map(Device::Knx),
            _ => None,
        }
    }

    /// The task for one device, or for those that share a line.
    #[cfg_attr(not(feature = "bacnet"), expect(unused_variables))]
    pub(super) fn serve(
        devices: Vec<(Device, Outlet)>,
        shared: &mut Shared,
    ) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        let mut bus = Vec::new();
        #[cfg(feature = "knx")]
        let mut groups = Vec::new();
        for (device, outlet) in devices {
            match device {
                Device::Serial(device) => return Box::pin(serial::serve(device, outlet)),
                Device::OneWire(device) => return Box::pin(onewire::serve(device, outlet)),
                Device::Modbus(device) => bus.push((device, outlet)),
                #[cfg(feature = "bacnet")]
                Device::Bacnet(device) => return Box::pin(shared.bacnet.serve(device, outlet)),
                #[cfg(feature = "knx")]
                Device::Knx(device) => groups.push((device, outlet)),
            }
        }
        #[cfg(feature = "knx")]
        if !groups.is_empty() {
            return Box::pin(knx::serve(groups));
        }
        Box::pin(modbus::serve(bus))
    }
}
