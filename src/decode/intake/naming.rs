//! Which sensor a reading is from, and in which zone.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt::Write;

use jiff::Timestamp;

use super::unnamed::UnnamedDevices;
use crate::decode::reading::Reading;
use crate::decode::{Cause, Naming, Source};
use crate::event::{Name, Zone};
use crate::sensors::{Identity, Registry, SensorId, SourceId};

/// Turns what devices call themselves into sensors of the registry.
#[derive(Debug, Default)]
pub(super) struct Namer {
    /// Whether radio devices count without a `[sensor]` table.
    pub admits_all: bool,
    pub unnamed: UnnamedDevices,
    /// Room for a device's full name, and for any other text, so as not to allocate.
    full_name: String,
    scratch: String,
    /// The same for the questions that a decoder asks while it has only `&self`.
    lower: RefCell<String>,
}

/// Where a reading came from.
#[derive(Clone, Copy)]
pub(super) struct Sender<'a> {
    pub source_id: SourceId,
    pub source: &'a Source,
    /// What the topic, or else the payload, calls the device.
    pub device: &'a str,
    /// The zone that the topic, or else the payload, gives; or nothing.
    pub zone: &'a str,
    pub reading: &'a Reading,
    pub time: Timestamp,
}

/// Sets `out` to those of two pieces that are not empty.
fn join(out: &mut String, [first, second]: [&str; 2], separator: char) {
    out.clear();
    out.push_str(first);
    if !first.is_empty() && !second.is_empty() {
        out.push(separator);
    }
    out.push_str(second);
}

impl<'a> Sender<'a> {
    fn is_probe(self) -> bool {
        !self.reading.part.is_empty()
    }

    fn is_radio(self) -> bool {
        self.source.format.naming == Naming::Radio
    }

    /// What `device =` calls it: the device, and after a `/` its probe.
    #[inline]
    fn full_name<'s>(self, room: &'s mut String) -> &'s str
    where
        'a: 's,
    {
        if !self.is_probe() {
            return self.device;
        }
        join(room, [self.device, &self.reading.part], '/');
        room
    }

    /// A station that sends no name goes by its format's.
    #[inline]
    fn or_format(self, name: &str, admits_all: bool) -> &str {
        let format = &self.source.format;
        let is_nameless = || admits_all || format.naming == Naming::Station;
        if name.is_empty() && is_nameless() { format.name } else { name }
    }
}

impl Namer {
    /// The sensor of a reading, which is added if it is new, and the zone that the reading puts it
    /// in. `None` for a radio device that no `[sensor]` table names.
    #[inline(always)]
    pub fn identify(
        &mut self,
        sender: Sender,
        registry: &mut Registry,
    ) -> Result<Option<(SensorId, Option<Zone>)>, Cause> {
        let id = match self.find_directly(sender, registry)? {
            Some(id) => id,
            None => return self.identify_by_default_name(sender, registry),
        };
        Ok(Some((id, self.zone(sender, Some(id), registry)?)))
    }

    /// The sensor that a reading would go to, if there is one already.
    pub fn find(&mut self, sender: Sender, registry: &Registry) -> Option<SensorId> {
        self.find_directly(sender, registry).ok()?.or_else(|| {
            self.spell_default_name(sender, registry);
            registry.find_local(&self.scratch)
        })
    }

    /// The usual cases: a source's own `sensor`, a configured `device`, or a name that is known.
    #[inline(always)]
    fn find_directly(
        &mut self,
        sender: Sender,
        registry: &Registry,
    ) -> Result<Option<SensorId>, Cause> {
        if let Some(id) = registry.sensor_of(sender.source_id).filter(|_| !sender.is_probe()) {
            return Ok(Some(id));
        }
        if sender.source.points.expire {
            return Ok(registry.find_local(sender.device));
        }
        // In the inbox the topic has the sensor's own name, and anyone may publish there.
        if !sender.source.is_inbox() {
            let mut find = |name| registry.find_device(name, &mut self.scratch);
            let found = find(sender.full_name(&mut self.full_name));
            if let Some(id) = found.or_else(|| find(&sender.reading.alias)) {
                let is_allowed = registry.admits_source(id, sender.source_id);
                return is_allowed.then_some(Some(id)).ok_or(Cause::WrongSource);
            }
        }
        if sender.is_probe() || sender.is_radio() {
            return Ok(None);
        }
        let known = registry.find_local(sender.or_format(sender.device, self.admits_all));
        known.map(|id| check_named(id, sender, registry)).transpose()
    }

    #[inline(never)]
    fn identify_by_default_name(
        &mut self,
        sender: Sender,
        registry: &mut Registry,
    ) -> Result<Option<(SensorId, Option<Zone>)>, Cause> {
        self.spell_default_name(sender, registry);
        let known = registry.find_local(&self.scratch);
        // A device's only probe is the source's `sensor`. One that has had a name of its own keeps
        // that, so that it does not take the place of another probe which has dropped out.
        let of_source = registry.sensor_of(sender.source_id);
        if let Some(id) = of_source.filter(|_| sender.reading.is_only_part && known.is_none()) {
            return Ok(Some((id, self.zone(sender, Some(id), registry)?)));
        }
        let name = match self.scratch.as_str() {
            "" => return Err(Cause::NoSensor),
            name => Identity::name_from_input(name).ok_or(Cause::BadName)?,
        };
        let has_table = known.is_some_and(|id| registry.table(id).is_some());
        let is_admitted = has_table || self.admits_all || !sender.is_radio();
        if !has_table && (sender.is_probe() || sender.is_radio()) {
            let Sender { reading, source_id, time, .. } = sender;
            let has_own_id = sender.is_probe() && !reading.alias.is_empty();
            let device =
                if has_own_id { &reading.alias } else { sender.full_name(&mut self.full_name) };
            self.unnamed.hear(
                time,
                device,
                source_id,
                is_admitted.then_some(&name),
                &reading.event,
            );
        }
        match known {
            _ if !is_admitted => return Ok(None),
            Some(id) => _ = check_named(id, sender, registry)?,
            None if registry.has_room_for(sender.source_id) => (),
            None => return Err(Cause::TooManySensors),
        }
        // The zone comes first, so that a reading which is refused leaves no sensor behind.
        let zone = self.zone(sender, known, registry)?;
        Ok(Some((known.unwrap_or_else(|| registry.add(Identity::local(name))), zone)))
    }

    /// Leaves in `scratch` the device's name, and after it the probe's. Devices are named by their
    /// makers' rules, so what a sensor's name cannot hold becomes `-`.
    fn spell_default_name(&mut self, sender: Sender, registry: &Registry) {
        let Sender { source, device, reading, .. } = sender;
        let parent = registry.find_device(device, &mut self.scratch).filter(|_| sender.is_probe());
        let parent = parent.map(|id| &registry.identity(id).name);
        let base = source.sensor.as_ref().or(parent).map_or(device, Name::as_str);
        let name = &mut self.scratch;
        join(name, [sender.or_format(base, self.admits_all), &reading.part], '-');
        let is_strict = source.format.naming == Naming::ByUser && !source.captures_sensor();
        let mut from = 0;
        while !is_strict && let Some(odd) = name[from..].find(Name::RESERVED) {
            from += odd;
            name.replace_range(from..=from, "-");
        }
    }

    /// The zone of the sensor's own table, or else that of the device that it is a probe of, or of
    /// its source, or the one that it sent.
    #[inline(always)]
    fn zone(
        &mut self,
        sender: Sender,
        id: Option<SensorId>,
        registry: &Registry,
    ) -> Result<Option<Zone>, Cause> {
        let Sender { source, reading, .. } = sender;
        let table_zone = |id: Option<SensorId>| registry.table(id?)?.zone.as_ref();
        if let Some(zone) = table_zone(id) {
            return Ok(Some(zone.clone()));
        }
        if let Some(id) = id.filter(|_| source.points.expire) {
            return Ok(registry.configured_zone(id).cloned());
        }
        // Such as the indoor console of a weather station, which is not where the station is.
        if reading.is_elsewhere && id.is_none_or(|id| registry.bound_sources(id).is_empty()) {
            return Ok(None);
        }
        let parent = (sender.is_probe() && !reading.is_elsewhere).then(|| {
            let device = source.sensor.as_deref().unwrap_or(sender.device);
            registry.find_device(device, &mut self.scratch).or(registry.find_local(device))
        });
        match table_zone(parent.flatten()).or(source.zone.as_ref()) {
            Some(zone) => Ok(Some(zone.clone())),
            None if sender.zone.is_empty() => Ok(None),
            None => Zone::new(sender.zone).map(Some).map_err(|_| Cause::BadName),
        }
    }
}

/// Refuses a reading that comes under a sensor's name but not from that sensor's source or device.
#[inline]
fn check_named(id: SensorId, sender: Sender, registry: &Registry) -> Result<SensorId, Cause> {
    registry.admits_name(id, sender.source_id).then_some(id).ok_or(Cause::WrongSource)
}

impl Namer {
    /// The name that a device's main sensor has or would get. `None` for a radio device that no
    /// `[sensor]` table names.
    pub fn device_name<'a>(
        &self,
        source: &'a Source,
        device: &'a str,
        registry: &'a Registry,
    ) -> Option<Cow<'a, str>> {
        let named = || registry.find_device(device, &mut self.lower.borrow_mut());
        match source.sensor.as_ref().or_else(|| Some(&registry.identity(named()?).name)) {
            Some(name) => Some(Cow::Borrowed(name)),
            None if source.format.naming == Naming::Radio && !self.admits_all => None,
            None if device.is_empty() && source.format.naming == Naming::Station => {
                Some(source.format.name.into())
            }
            None if device.contains(Name::RESERVED) => {
                Some(device.replace(Name::RESERVED, "-").into())
            }
            None => Some(device.into()),
        }
    }

    /// Whether a part of a device is a sensor already, under its default name or a table's `device`.
    pub fn has_own_sensor(
        &self,
        source: &Source,
        device: &str,
        part: &str,
        registry: &Registry,
    ) -> bool {
        let mut name = heapless::String::<256>::new();
        let base = self.device_name(source, device, registry).unwrap_or_default();
        if write!(name, "{base}-{part}").is_ok() && registry.find_local(&name).is_some() {
            return true;
        }
        name.clear();
        write!(name, "{device}/{part}").is_ok()
            && registry.find_device(&name, &mut self.lower.borrow_mut()).is_some()
    }
}
