//! Typed events: attributes, units, values and names.

mod attr_set;
mod attribute;
mod name;
mod unit;
mod value;

use jiff::Timestamp;
use serde::Serialize;
use serde::ser::SerializeMap;
use smallvec::SmallVec;

pub use attr_set::{Attr, AttrSet};
pub use attribute::{Attribute, BadAttribute, Implausible, Kind, Schema};
pub use name::{BadName, Name, Zone, is_printable, nearest, printable};
pub use unit::{Quantity, Unit};
pub use value::{Milli, Text, Value};

use crate::time::Span;

/// What one sensor reported at one moment, in the units of the [`Schema`].
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub sensor: Name,
    /// Without one, the sensor keeps the zone that it had.
    pub zone: Option<Zone>,
    pub values: Values,
    /// Attributes that were sent with an impossible or unknown value.
    pub unknown: AttrSet,
    pub origin: Origin,
    pub retained_version: RetainedVersion,
    /// How long the sensor may be silent, if it or its source sets that.
    pub stale_after: Option<Span>,
}

/// What an event says about its sensor being alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The sensor has just sent it.
    Live,
    /// A retained or cached message of unknown age.
    LastKnown,
    /// The gateway's own arithmetic, such as rain leaving a sliding sum.
    Derived,
}

/// What tells a last known state from an earlier one that was the same. A window may really be
/// back where it was, or the broker may only be repeating an old message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetainedVersion {
    /// A hash of the message, whose other keys, such as a time, differ in a new one.
    Of(u32),
    /// Its sender retains or caches all that it sends, so nothing can be newer.
    Latest,
}

impl RetainedVersion {
    /// Nothing but the values is known of the message.
    pub const BARE: RetainedVersion = RetainedVersion::Of(0);
}

/// At most one value for each attribute, in the order in which they were first set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Values {
    /// A weather station's fit without allocating. An air handler's go to the heap.
    entries: SmallVec<[(Attr, Value); 16]>,
    attrs: AttrSet,
}

impl Event {
    /// A live event with no values yet.
    pub fn new(sensor: Name) -> Event {
        Event {
            sensor,
            zone: None,
            values: Values::default(),
            unknown: AttrSet::EMPTY,
            origin: Origin::Live,
            retained_version: RetainedVersion::BARE,
            stale_after: None,
        }
    }

    /// The attributes that were sent, with a good value or without.
    #[inline]
    pub fn attrs(&self) -> AttrSet {
        self.values.attrs().union(self.unknown)
    }

    /// Copies `other`. Unlike `clone_from`, it keeps the room that it has for values.
    #[inline]
    pub fn copy_from(&mut self, other: &Event) {
        let Event { sensor, zone, values, unknown, origin, retained_version, stale_after } = other;
        self.sensor.clone_from(sensor);
        self.set_zone(zone.as_ref());
        self.values.clear();
        for (attr, value) in values.iter() {
            // Matching numbers apart copies 8 bytes where cloning a `Value` would copy 48.
            match value {
                Value::Number(number) => self.values.set(attr, Value::Number(*number)),
                other => self.values.set(attr, other.clone()),
            }
        }
        self.unknown = *unknown;
        (self.origin, self.retained_version, self.stale_after) =
            (*origin, *retained_version, *stale_after);
    }

    /// Unlike `Option`'s `clone_from`, this copies nothing where there is no zone.
    #[inline(always)]
    pub fn set_zone(&mut self, zone: Option<&Zone>) {
        match zone {
            Some(zone) => self.zone = Some(zone.clone()),
            None => self.zone = None,
        }
    }

    /// The event in the JSON shape that serves as input, recording and output.
    pub fn json<'a>(&'a self, time: Timestamp, schema: &'a Schema) -> impl Serialize + 'a {
        EventJson { event: self, time, schema }
    }
}

impl Values {
    #[inline(always)]
    pub fn set(&mut self, attr: Attr, value: Value) {
        if !self.attrs.contains(attr) {
            self.entries.push((attr, value));
            self.attrs.insert(attr);
        } else if let Some(entry) = self.entries.iter_mut().find(|entry| entry.0 == attr) {
            entry.1 = value;
        }
    }

    #[inline]
    pub fn get(&self, attr: Attr) -> Option<&Value> {
        self.attrs.contains(attr).then_some(())?;
        self.iter().find(|entry| entry.0 == attr).map(|entry| entry.1)
    }

    pub fn number(&self, attr: Attr) -> Option<Milli> {
        match self.get(attr) {
            Some(Value::Number(number)) => Some(*number),
            _ => None,
        }
    }

    pub fn remove(&mut self, attr: Attr) -> Option<Value> {
        let position = self.entries.iter().position(|entry| entry.0 == attr)?;
        self.attrs.remove(attr);
        Some(self.entries.remove(position).1)
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.attrs = AttrSet::EMPTY;
    }

    pub fn attrs(&self) -> AttrSet {
        self.attrs
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Attr, &Value)> {
        self.entries.iter().map(|(attr, value)| (*attr, value))
    }
}

struct EventJson<'a> {
    event: &'a Event,
    time: Timestamp,
    schema: &'a Schema,
}

impl Serialize for EventJson<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let EventJson { event, time, schema } = self;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("time", time)?;
        map.serialize_entry("sensor", &event.sensor)?;
        if let Some(zone) = &event.zone {
            map.serialize_entry("zone", zone)?;
        }
        for (attr, value) in event.values.iter() {
            map.serialize_entry(schema.name(attr), value)?;
        }
        map.end()
    }
}
