//! Radio devices and probes that no `[sensor]` table names, listed so that the operator can.

use foldhash::HashMap;
use jiff::Timestamp;

use crate::decode::{Source, UnnamedDevice};
use crate::event::{Attr, Event, Name, Schema, Value, printable};
use crate::sensors::{Registry, SourceId};

const MAX_LISTED: usize = 500;

/// By what to write after `device =`.
#[derive(Debug, Default)]
pub(super) struct UnnamedDevices(HashMap<Box<str>, Device>);

#[derive(Debug)]
struct Device {
    source: SourceId,
    /// The name under which it is matched meanwhile, if it is.
    sensor: Option<Name>,
    readings: u64,
    last_heard: Timestamp,
    values: Vec<(Attr, Value)>,
}

impl UnnamedDevices {
    pub fn hear(
        &mut self,
        time: Timestamp,
        device: &str,
        source: SourceId,
        sensor: Option<&Name>,
        event: &Event,
    ) {
        if !self.0.contains_key(device) {
            self.make_room();
            let (sensor, values) = (sensor.cloned(), Vec::new());
            self.0.insert(
                device.into(),
                Device { source, sensor, readings: 0, last_heard: time, values },
            );
        }
        let Some(device) = self.0.get_mut(device) else { return };
        (device.readings, device.last_heard) = (device.readings + 1, time);
        for (attr, value) in event.values.iter() {
            match device.values.iter_mut().find(|(known, _)| *known == attr) {
                Some((_, known)) => known.clone_from(value),
                None => device.values.push((attr, value.clone())),
            }
        }
    }

    /// Noise decodes as devices that are heard once, so those go first.
    fn make_room(&mut self) {
        if self.0.len() >= MAX_LISTED {
            let oldest = self.0.iter().min_by_key(|(_, it)| (it.readings > 1, it.last_heard));
            let oldest = oldest.map(|(device, _)| device.clone()).unwrap_or_default();
            self.0.remove(&oldest);
        }
    }

    /// Follows a reload. `successors` has each earlier source's new id, if it still exists.
    pub fn renumber_sources(&mut self, successors: &[Option<SourceId>]) {
        self.0.retain(|_, it| {
            successors[it.source.index()].inspect(|new| it.source = *new).is_some()
        });
    }

    /// Drops the devices that have been given a table.
    pub fn drop_named(&mut self, registry: &Registry) {
        let (mut scratch, has_table) =
            (String::new(), |name: &Name| registry.table(registry.find_local(name)?));
        self.0.retain(|device, it| {
            registry.find_device(device, &mut scratch).is_none()
                && it.sensor.as_ref().and_then(has_table).is_none()
        });
    }

    pub fn forget(&mut self, sensor: &Name) {
        self.0.retain(|_, device| device.sensor.as_ref() != Some(sensor));
    }

    /// The most recently heard first.
    pub fn list(&self, sources: &[Source], schema: &Schema) -> Vec<UnnamedDevice> {
        let named = |(attr, value): &(Attr, Value)| (schema.name(*attr).to_owned(), value.clone());
        let devices = self.0.iter().map(|(device, it)| UnnamedDevice {
            device: printable(device).to_string(),
            source: sources[it.source.index()].label(),
            sensor: it.sensor.clone(),
            readings: it.readings,
            last_heard: it.last_heard,
            values: it.values.iter().map(named).collect(),
        });
        let mut devices: Vec<_> = devices.collect();
        devices.sort_by(|a, b| (b.last_heard, &a.device).cmp(&(a.last_heard, &b.device)));
        devices
    }
}
