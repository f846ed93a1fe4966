//! Which sensor a reading is from, and whether its source may speak for it.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::Timestamp;
use slab::Slab;
use smallvec::SmallVec;

use super::gather::Partial;
use crate::decode::rain::Gauge;
use crate::decode::reading::Reading;
use crate::decode::refusal::Fault;
use crate::decode::repeats::LastMeasurement;
use crate::decode::router::ShortKey;
use crate::decode::{
    Cause, MAX_SENSORS, Naming, RESERVED_SENSORS, SensorEntry, Source, UnnamedDevice,
};
use crate::event::{Attr, AttrSet, Name, Schema, Value, printable};
use crate::time::Tick;

/// What decoding remembers about a sensor. Its values are the gateway's to remember.
#[derive(Debug)]
pub(super) struct Sensor {
    pub name: Name,
    pub entry: Option<Box<SensorEntry>>,
    /// The sources that have it as their `sensor`.
    pub bound: SmallVec<[u32; 4]>,
    /// The source whose allowance it counts against.
    introduced_by: Option<u32>,
    pub last_source: Option<u32>,
    pub last_measurement: LastMeasurement,
    /// Every attribute that it has sent in a message of its own.
    pub gathered: AttrSet,
    pub partial: Option<Box<Partial>>,
    pub gauge: Option<Box<Gauge>>,
    /// The time under which its gauge stands in the queue.
    pub scheduled: Option<Tick>,
    /// Whether it is listed for the next save of each depth.
    pub listed: [bool; 2],
}

#[derive(Debug, Default)]
pub(super) struct Sensors {
    pub slab: Slab<Sensor>,
    by_name: HashMap<ShortKey, usize>,
    /// By `device` in lower case, since ids are typed in either.
    by_device: HashMap<Box<str>, usize>,
    has_entries: bool,
    introduced: Vec<usize>,
    introduced_in_all: usize,
    /// For each source, its `sensor`.
    source_sensors: Vec<Option<usize>>,
    unnamed: HashMap<Box<str>, Unnamed>,
    /// Room for a device's full name, and for any other.
    device: String,
    scratch: String,
}

#[derive(Debug)]
struct Unnamed {
    source: usize,
    sensor: Option<Name>,
    readings: u64,
    last_heard: Timestamp,
    values: Vec<(Attr, Value)>,
}

/// A reading's origin, for [`Sensors::identify`].
pub(super) struct Claim<'a> {
    pub index: usize,
    pub source: &'a Source,
    /// What the topic, or else the payload, calls the device.
    pub device: &'a str,
    pub reading: &'a Reading,
    /// Whether radio devices count without a `[sensor]`.
    pub admits_all: bool,
    pub time: Timestamp,
}

impl<'a> Claim<'a> {
    /// What `device =` calls it: the device, and after a `/` its probe.
    #[inline]
    fn full_name<'s>(&self, room: &'s mut String) -> &'s str
    where
        'a: 's,
    {
        if self.reading.part.is_empty() {
            return self.device;
        }
        join(room, [self.device, &self.reading.part], '/');
        room
    }

    /// A station that has no name goes by its format's.
    #[inline]
    fn or_format<'s>(&self, name: &'s str) -> &'s str {
        let format = &self.source.format;
        let is_nameless = || self.admits_all || format.naming == Naming::Station;
        if name.is_empty() && is_nameless() { format.name } else { name }
    }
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

impl Unnamed {
    fn hear(&mut self, claim: &Claim) {
        (self.readings, self.last_heard) = (self.readings + 1, claim.time);
        for (attr, value) in claim.reading.event.values.iter() {
            match self.values.iter_mut().find(|known| known.0 == attr) {
                Some(known) => known.1.clone_from(value),
                None => self.values.push((attr, value.clone())),
            }
        }
    }
}

impl Sensor {
    fn device(&self) -> Option<&str> {
        self.entry.as_ref()?.device.as_deref()
    }

    pub fn is_configured(&self) -> bool {
        self.entry.is_some() || !self.bound.is_empty()
    }
}

impl Sensors {
    const MAX_UNNAMED: usize = 500;

    pub fn new(sources: &[Source]) -> Sensors {
        let mut sensors = Sensors { introduced: vec![0; sources.len()], ..Sensors::default() };
        for (index, source) in sources.iter().enumerate() {
            let at = source.sensor.as_ref().map(|name| sensors.find_or_add(name));
            at.into_iter().for_each(|at| sensors.slab[at].bound.push(index as u32));
            sensors.source_sensors.push(at);
        }
        sensors
    }

    pub fn configure(&mut self, entries: Vec<SensorEntry>) {
        self.slab.iter_mut().for_each(|(_, sensor)| sensor.entry = None);
        self.has_entries = !entries.is_empty();
        self.by_device.clear();
        let is_named = |device: &str, name: &Option<Name>| {
            entries.iter().any(|entry| {
                entry.device.as_ref().is_some_and(|named| named.eq_ignore_ascii_case(device))
                    || name.as_ref() == Some(&entry.name)
            })
        };
        self.unnamed.retain(|device, unnamed| !is_named(device, &unnamed.sensor));
        for entry in entries {
            let at = self.find_or_add(&entry.name);
            if let Some(device) = &entry.device {
                self.by_device.insert(device.to_ascii_lowercase().into(), at);
            }
            self.slab[at].entry = Some(Box::new(entry));
        }
    }

    #[inline]
    pub fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name.as_bytes()).copied()
    }

    pub fn find_or_add(&mut self, name: &Name) -> usize {
        self.find(name).unwrap_or_else(|| {
            let at = self.slab.insert(Sensor {
                name: name.clone(),
                entry: None,
                bound: SmallVec::new(),
                introduced_by: None,
                last_source: None,
                last_measurement: LastMeasurement::default(),
                gathered: AttrSet::EMPTY,
                partial: None,
                gauge: None,
                scheduled: None,
                listed: [false; 2],
            });
            self.by_name.insert(name.as_bytes().into(), at);
            at
        })
    }

    /// Forgets all that was learnt about a sensor, and the sensor too unless it is configured.
    pub fn forget(&mut self, name: &Name) {
        self.unnamed.retain(|_, unnamed| unnamed.sensor.as_ref() != Some(name));
        let Some(at) = self.find(name) else { return };
        let sensor = &mut self.slab[at];
        if let Some(source) = sensor.introduced_by.take() {
            self.introduced[source as usize] -= 1;
            self.introduced_in_all -= 1;
        }
        (sensor.gauge, sensor.partial, sensor.last_source) = (None, None, None);
        sensor.last_measurement = LastMeasurement::default();
        if !sensor.is_configured() {
            self.by_name.remove(name.as_bytes());
            self.slab.remove(at);
        }
    }

    /// Gives back the room of a sensor whose first reading is refused. The gateway never learns
    /// of it, so nothing would retire it.
    #[cold]
    pub fn turn_away(&mut self, at: usize) {
        let sensor = &self.slab[at];
        if sensor.introduced_by.is_some() && sensor.last_source.is_none() {
            self.forget(&sensor.name.clone());
        }
    }

    /// The sensor of a reading; None for a radio device that no `[sensor]` names.
    #[inline(always)]
    pub fn identify(&mut self, claim: &Claim) -> Result<Option<usize>, Fault> {
        let Claim { source, device, reading, .. } = *claim;
        if let Some(&at) =
            self.source_sensors[claim.index].as_ref().filter(|_| reading.part.is_empty())
        {
            return Ok(Some(at));
        }
        // In the inbox the topic has the sensor's own name, and anyone may publish there.
        if !self.by_device.is_empty() && !source.is_inbox() {
            let mut find = |name| find_device(&self.by_device, name, &mut self.scratch);
            if let Some(at) =
                find(claim.full_name(&mut self.device)).or_else(|| find(&reading.alias))
            {
                return self.check(at, claim.index, true).map(Some);
            }
        }
        let is_usual = reading.part.is_empty() && source.format.naming != Naming::Radio;
        if is_usual && let Some(at) = self.find(claim.or_format(device)) {
            return self.check(at, claim.index, false).map(Some);
        }
        self.identify_by_default(claim)
    }

    #[inline(never)]
    fn identify_by_default(&mut self, claim: &Claim) -> Result<Option<usize>, Fault> {
        let Claim { source, reading, .. } = *claim;
        let is_probe = !reading.part.is_empty();
        self.spell_default_name(claim);
        let known = self.find(&self.scratch);
        // A device's only probe is the source's `sensor`. One that has had a name of its own keeps
        // that, so that it does not take the place of another probe which has dropped out.
        if let Some(at) = self.source_sensors[claim.index].filter(|_| reading.is_only_part)
            && known.is_none()
        {
            return Ok(Some(at));
        }
        let name = match (known, self.scratch.as_str()) {
            (Some(at), _) => self.slab[at].name.clone(),
            (None, "") => return Err(Cause::NoSensor.into()),
            (None, name) => Name::new(name).map_err(|_| Cause::BadName)?,
        };
        let is_named = known.is_some_and(|at| self.slab[at].entry.is_some());
        let is_admitted = is_named || claim.admits_all || source.format.naming != Naming::Radio;
        if !is_named && (is_probe || source.format.naming == Naming::Radio) {
            self.list_unnamed(claim, is_admitted.then_some(&name));
        }
        match known {
            _ if !is_admitted => Ok(None),
            Some(at) => self.check(at, claim.index, false).map(Some),
            None => self.introduce(&name, claim.index).map(Some),
        }
    }

    /// Leaves in `scratch` the device's name, and after it the probe's. Devices are named by their
    /// makers' rules, so what a sensor's name cannot hold becomes `-`.
    fn spell_default_name(&mut self, claim: &Claim) {
        let parent = find_device(&self.by_device, claim.device, &mut self.scratch)
            .filter(|_| !claim.reading.part.is_empty())
            .map(|at| &self.slab[at].name);
        let base = claim.source.sensor.as_ref().or(parent).map_or(claim.device, Name::as_str);
        let name = &mut self.scratch;
        join(name, [claim.or_format(base), &claim.reading.part], '-');
        let is_strict =
            claim.source.format.naming == Naming::ByUser && !claim.source.captures_sensor();
        let mut from = 0;
        let is_odd = |byte| matches!(byte, b'/' | b'\\' | b'+' | b'#' | b'{' | b'}');
        while !is_strict && let Some(odd) = name[from..].bytes().position(is_odd) {
            from += odd;
            name.replace_range(from..=from, "-");
        }
    }

    #[inline]
    fn check(&self, at: usize, source: usize, by_device: bool) -> Result<usize, Fault> {
        let sensor = &self.slab[at];
        let is_allowed = match sensor.bound[..] {
            [] => by_device || sensor.device().is_none(),
            _ => sensor.bound.contains(&(source as u32)),
        };
        if is_allowed { Ok(at) } else { Err(Cause::WrongSource.into()) }
    }

    fn introduce(&mut self, name: &Name, source: usize) -> Result<usize, Fault> {
        if self.introduced_in_all >= MAX_SENSORS && self.introduced[source] >= RESERVED_SENSORS {
            return Err(Cause::TooManySensors.into());
        }
        let at = self.find_or_add(name);
        self.count_against(source as u32, at);
        Ok(at)
    }

    /// Takes a sensor out of a source's allowance.
    pub fn count_against(&mut self, source: u32, at: usize) {
        self.introduced[source as usize] += 1;
        self.introduced_in_all += 1;
        self.slab[at].introduced_by = Some(source);
    }

    /// The device that a probe hangs on, if it may have an entry.
    pub fn parent(&mut self, device: &str) -> Option<usize> {
        if !self.has_entries {
            return None;
        }
        find_device(&self.by_device, device, &mut self.scratch).or(self.find(device))
    }

    fn list_unnamed(&mut self, claim: &Claim, sensor: Option<&Name>) {
        let Claim { reading, index: source, time: last_heard, .. } = *claim;
        let has_own_id = !reading.part.is_empty() && !reading.alias.is_empty();
        let device = if has_own_id { &reading.alias } else { claim.full_name(&mut self.device) };
        if let Some(unnamed) = self.unnamed.get_mut(device) {
            return unnamed.hear(claim);
        }
        // Noise decodes as devices that are heard once; they make room first.
        let rank = |it: &Unnamed| (it.readings > 1, it.last_heard);
        if self.unnamed.len() >= Sensors::MAX_UNNAMED {
            let oldest = self.unnamed.iter().min_by_key(|(_, it)| rank(it));
            let oldest = oldest.map(|(device, _)| device.clone()).unwrap_or_default();
            self.unnamed.remove(&oldest);
        }
        let (sensor, values) = (sensor.cloned(), Vec::new());
        let unnamed = Unnamed { source, sensor, readings: 0, last_heard, values };
        self.unnamed.entry(device.into()).or_insert(unnamed).hear(claim);
    }

    pub fn unnamed(&self, sources: &[Source], schema: &Schema) -> Vec<UnnamedDevice> {
        let named = |(attr, value): &(Attr, Value)| (schema.name(*attr).to_owned(), value.clone());
        let heard = self.unnamed.iter().map(|(device, it)| UnnamedDevice {
            device: printable(device).to_string(),
            source: sources[it.source].label(),
            sensor: it.sensor.clone(),
            readings: it.readings,
            last_heard: it.last_heard,
            values: it.values.iter().map(named).collect::<BTreeMap<_, _>>(),
        });
        let mut heard: Vec<_> = heard.collect();
        heard.sort_by(|a, b| (b.last_heard, &a.device).cmp(&(a.last_heard, &b.device)));
        heard
    }
}

#[inline]
fn find_device(
    known: &HashMap<Box<str>, usize>,
    device: &str,
    lower: &mut String,
) -> Option<usize> {
    if known.is_empty() {
        return None;
    }
    lower.clear();
    lower.push_str(device);
    lower.make_ascii_lowercase();
    known.get(lower.as_str()).copied()
}
