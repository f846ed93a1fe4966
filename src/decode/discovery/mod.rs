//! `discovery`: whatever announces itself as Home Assistant expects.
//!
//! ```text
//! announcement ─→ entities ─role→ channels ─plan→ sensors ─→ the topics to listen on
//! message on such a topic ─template→ raw values ─→ readings, as from any other format
//! ```
//!
//! Announcements are stored, since many devices do not retain theirs, and since the broker delivers
//! the readings that it queued during a restart before it repeats any announcement.

mod announcement;
mod availability;
mod device;
mod listeners;
mod names;
mod planning;
mod role;
mod state;
mod template;
mod timers;
mod unread;

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use slab::Slab;

use super::Source;
use super::field::Raw;
use super::reading::Readings;
use super::refusal::Fault;
use crate::event::{AttrSet, Origin, Schema};
use crate::saved::Changes;
use crate::time::{Span, Tick};
use announcement::Address;
pub(super) use announcement::announced_unit;
use availability::Availability;
use device::Device;
use listeners::{Consequence, Listeners, Sensor};
use names::Names;
pub(super) use planning::delete_records;
use timers::{Timer, Timers};

/// How long a device may be unavailable before it counts as silent, so that a bridge can restart
/// without ending every alert.
const GRACE: Span = Span::minutes(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct DeviceId(usize);

/// What one `discovery` source has been told.
#[derive(Debug, Default)]
pub(super) struct Discovery {
    devices: Slab<Entry>,
    by_key: HashMap<Box<str>, DeviceId>,
    by_announcement: HashMap<Box<str>, DeviceId>,
    entities: usize,
    names: Names,
    listeners: Listeners,
    availability: Availability,
    bridge_restarts: u32,
    timers: Timers,
    consequences: Vec<Consequence>,
    withdrawals: Vec<Withdrawal>,
    have_topics_changed: bool,
    unsaved: Changes,
}

#[derive(Debug, Default)]
struct Entry {
    key: Box<str>,
    device: Device,
    sensors: Vec<Arc<Sensor>>,
    /// The [spellings](names::spelling) of the names that its sensors want.
    claims: BTreeSet<String>,
    /// Whether another source reads it, so that it has no sensors here.
    is_read_elsewhere: bool,
}

/// The rest of the gateway, as far as it decides what is read.
pub(super) struct Surroundings<'a> {
    pub source: &'a Source,
    pub schema: &'a Schema,
    /// The source's label and a space, which begin its keys in the store.
    pub key_prefix: &'a str,
    /// The start of all announcements' topics, with its `/`.
    pub topic_prefix: &'a str,
    pub reader_of: &'a dyn Fn(&str) -> Option<OtherReader>,
    /// Whether a `[sensor]` table has this device under another source's name for it.
    pub is_named_elsewhere: &'a dyn Fn(&str) -> bool,
    pub now: Tick,
    /// A capture has no times, so there no plan waits for further announcements.
    pub is_capture: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum OtherReader {
    Gateway,
    Source,
}

/// What a sensor's readings call it.
#[derive(Debug)]
pub(super) struct SensorName {
    pub device: Box<str>,
    pub part: Box<str>,
}

/// Something that a sensor has lost.
#[derive(Debug)]
pub(super) struct Withdrawal {
    pub name: SensorName,
    pub loss: Loss,
}

#[derive(Debug)]
pub(super) enum Loss {
    /// Its bridge has said on this topic that it is gone. It may be back in a moment.
    Bridge(Box<str>),
    Availability,
    Attributes(AttrSet),
    Everything,
}

impl Discovery {
    /// The announced topics, which the gateway must subscribe to.
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.listeners.topics().chain(self.availability.topics())
    }

    /// Whether [`Discovery::topics`] has changed since the last call.
    pub fn take_topic_change(&mut self) -> bool {
        std::mem::take(&mut self.have_topics_changed)
    }

    #[inline]
    pub fn has_state_on(&self, topic: &str) -> bool {
        self.listeners.has(topic)
    }

    #[inline]
    pub fn has_availability_on(&self, topic: &str) -> bool {
        self.availability.has(topic)
    }

    /// Adds to the batch the readings and faults of a message on a state topic.
    #[inline]
    pub fn read_state(
        &mut self,
        (topic, payload): (&str, &str),
        around: &Surroundings,
        batch: &mut Readings,
    ) -> Result<(), Fault> {
        let (restarts, consequences) = (self.bridge_restarts, &mut self.consequences);
        let outcome =
            self.listeners.read((topic, payload), restarts, around.schema, batch, consequences);
        while let Some(consequence) = self.consequences.pop() {
            match consequence {
                Consequence::FirstReading(sensor) => self.hold_name(&sensor, around),
                Consequence::Triggered(sensor, channel) => {
                    self.start_off_delay(&sensor, &channel, around);
                }
            }
        }
        outcome
    }

    /// Takes a message on a topic of availability. Returns whether it is a dead bridge's.
    pub fn read_availability(
        &mut self,
        (topic, payload): (&str, &str),
        is_live: bool,
        now: Tick,
    ) -> bool {
        if is_live && listeners::is_of_bridge(topic) && payload.contains("online") {
            self.bridge_restarts = self.bridge_restarts.wrapping_add(1);
        }
        for device in self.availability.hear(topic, payload) {
            self.review_availability(device, now);
        }
        self.withdrawals.iter().any(|it| matches!(&it.loss, Loss::Bridge(dead) if **dead == *topic))
    }

    /// Takes a message under the prefix of the announcements.
    pub fn read_announcement(
        &mut self,
        (topic, payload): (&str, &str),
        is_live: bool,
        around: &Surroundings,
        batch: &mut Readings,
    ) -> Result<(), Fault> {
        let rest = topic.strip_prefix(around.topic_prefix).unwrap_or_default();
        // Bridges send every cached state again when Home Assistant starts.
        if is_live && (rest, payload) == ("status", "online") {
            self.bridge_restarts = self.bridge_restarts.wrapping_add(1);
        }
        let Some(address) = Address::parse(rest) else { return Ok(()) };
        let announcement = announcement::Announcement::parse(address, payload)?;
        self.replace(topic, announcement, around)?.into_iter().for_each(|fault| batch.fault(fault));
        Ok(())
    }

    fn review_availability(&mut self, device: DeviceId, now: Tick) {
        for sensor in &self.devices[device.0].sensors {
            let timer = Timer::Unavailable(device, sensor.part.clone());
            let bridge = sensor.channels.iter().find_map(|it| self.availability.dead_bridge(it));
            self.withdrawals
                .extend(bridge.map(|it| Withdrawal::of(sensor, Loss::Bridge(it.into()))));
            match sensor.channels.iter().all(|channel| self.availability.is_gone(channel)) {
                true if self.timers.is_set(&timer) => {}
                true => self.timers.set(timer, now + GRACE),
                false => self.timers.cancel(&timer),
            }
        }
    }

    pub fn next_due(&self) -> Option<Tick> {
        self.timers.next_due()
    }

    /// Does what is due first, and adds to the batch what comes of it.
    pub fn fire_timer(&mut self, around: &Surroundings, batch: &mut Readings) -> Result<(), Fault> {
        let sensor = |device: DeviceId, part: &str| {
            self.devices.get(device.0)?.sensors.iter().find(|it| *it.part == *part).cloned()
        };
        match self.timers.pop() {
            Some(Timer::Settled(device)) => self.plan_now(device, around)?,
            Some(Timer::Unavailable(device, part)) => {
                let sensor = sensor(device, &part);
                self.withdrawals.extend(sensor.map(|it| Withdrawal::of(&it, Loss::Availability)));
            }
            Some(Timer::TurnOff(device, part, attr)) => {
                let Some(sensor) = sensor(device, &part) else { return Ok(()) };
                let channel = sensor.channels.iter().find(|it| it.mapping.field.attr == attr);
                let Some(channel) = channel else { return Ok(()) };
                self.end_off_delay(&sensor, channel, around);
                let reading = sensor.open_reading(batch)?;
                reading.event.origin = Origin::Derived;
                reading.take(0, &channel.mapping, Raw::Bool(false), around.schema)?;
            }
            None => {}
        }
        Ok(())
    }

    /// The sensors whose announcements say when their values are out of date.
    pub fn silence_limits(&self) -> impl Iterator<Item = (SensorName, Span)> {
        let sensors = self.devices.iter().flat_map(|(_, entry)| &entry.sensors);
        sensors.filter_map(|sensor| sensor.expires_after().map(|limit| (sensor.name(), limit)))
    }

    /// What sensors have lost since the last call, in order.
    pub fn take_withdrawals(&mut self) -> Vec<Withdrawal> {
        std::mem::take(&mut self.withdrawals)
    }

    pub fn save(&mut self, changes: &mut Changes) {
        changes.append(&mut self.unsaved);
    }
}

impl Withdrawal {
    fn of(sensor: &Sensor, loss: Loss) -> Withdrawal {
        Withdrawal { name: sensor.name(), loss }
    }
}
