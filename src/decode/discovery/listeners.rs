//! The announced state topics, and the readings that their messages make.

use std::sync::{Arc, LazyLock, Weak};

use foldhash::HashMap;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::announcement::Feed;
use super::device::{Channel, Reader};
use super::state;
use super::template::{Step, Template};
use super::{DeviceId, SensorName};
use crate::decode::Cause;
use crate::decode::field::Raw;
use crate::decode::reading::{Gathering, Reading, Readings};
use crate::decode::refusal::Fault;
use crate::event::{AttrSet, Schema, Value};
use crate::time::Span;

/// The most sensors on one topic, which bounds the work for each message.
const MAX_LISTENERS: usize = 64;

/// One sensor of a device: all that it takes to make its readings.
#[derive(Debug)]
pub(super) struct Sensor {
    pub device: DeviceId,
    pub wanted_name: Box<str>,
    /// The name that the device wants, with a suffix if another device has a claim to this sensor's.
    pub device_name: Box<str>,
    pub part: Box<str>,
    /// Empty unless it is a zone's name.
    pub area: Box<str>,
    /// As [`Reading::is_elsewhere`].
    pub is_elsewhere: bool,
    pub channels: Vec<Arc<Channel>>,
}

/// Thousands of topics take turns, so a message should touch little memory that is its topic's
/// alone. Keys and listeners lie in the table itself, and devices of one kind share their channels.
#[derive(Debug, Default)]
pub(super) struct Listeners {
    by_topic: HashMap<SmallVec<[u8; 32]>, SmallVec<[Listener; 1]>>,
    /// By the [`Channel::shape`]s of its channels.
    shared_channels: HashMap<String, Weak<[Arc<Channel>]>>,
}

/// The channels of one sensor that are on one topic.
#[derive(Debug)]
struct Listener {
    sensor: Arc<Sensor>,
    /// The sensor's device name, if it has neither a part nor an area. Reading it here spares a
    /// cache miss.
    plain_name: Option<Box<str>>,
    /// These may be another sensor's, of the same shape.
    channels: Arc<[Arc<Channel>]>,
    gathering: Gathering,
    expires_after: Option<Span>,
    /// Whether a bridge speaks for it, which may send its last state again when it restarts.
    is_bridged: bool,
    has_spoken: bool,
}

/// What a message means besides its readings.
#[derive(Debug)]
pub(super) enum Consequence {
    FirstReading(Arc<Sensor>),
    /// A channel with an `off_delay` has turned on.
    Triggered(Arc<Sensor>, Arc<Channel>),
}

/// When a bridge last heard the device, which tells a cached state from a new one.
static LAST_SEEN: LazyLock<Reader> = LazyLock::new(|| Reader {
    feed: Feed::default(),
    template: Template::Path([Step::Key("last_seen".into())].into()),
});

pub(super) fn is_of_bridge(availability_topic: &str) -> bool {
    availability_topic.ends_with("/bridge/state")
}

impl Sensor {
    pub fn name(&self) -> SensorName {
        SensorName { device: self.device_name.clone(), part: self.part.clone() }
    }

    pub fn attrs(&self) -> AttrSet {
        let attrs = self.channels.iter().map(|channel| AttrSet::of(channel.mapping.field.attr));
        attrs.fold(AttrSet::EMPTY, AttrSet::union)
    }

    pub fn state_topics(&self) -> impl Iterator<Item = &str> {
        self.channels.iter().map(|channel| &*channel.state.feed.topic)
    }

    pub fn availability_topics(&self) -> impl Iterator<Item = &str> {
        self.channels.iter().flat_map(|it| &it.availability).map(|reader| &*reader.feed.topic)
    }

    /// Its values are out of date only when the most patient of its channels says so.
    pub fn expires_after(&self) -> Option<Span> {
        self.channels.iter().filter_map(|channel| channel.expires_after).max()
    }

    #[inline]
    pub fn open_reading<'b>(&self, batch: &'b mut Readings) -> Result<&'b mut Reading, Fault> {
        let reading = batch.open()?;
        reading.device.push_str(&self.device_name);
        reading.part.push_str(&self.part);
        reading.zone.push_str(&self.area);
        reading.is_elsewhere = self.is_elsewhere;
        Ok(reading)
    }
}

impl Listeners {
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.by_topic.keys().flat_map(|topic| std::str::from_utf8(topic))
    }

    #[inline]
    pub fn has(&self, topic: &str) -> bool {
        self.by_topic.contains_key(topic.as_bytes())
    }

    pub fn add(&mut self, sensor: &Arc<Sensor>) -> Result<(), Fault> {
        let mut channels = sensor.channels.clone();
        channels.sort_by(|a, b| a.state.feed.topic.cmp(&b.state.feed.topic));
        for on_topic in channels.chunk_by(|a, b| a.state.feed.topic == b.state.feed.topic) {
            let shared = self.share(on_topic);
            let listeners =
                self.by_topic.entry(on_topic[0].state.feed.topic.as_bytes().into()).or_default();
            if listeners.len() == MAX_LISTENERS {
                return Err(Fault::new(Cause::TooManySensors, "at most 64 sensors share a topic"));
            }
            let is_whole = on_topic.len() == channels.len();
            let is_plain = sensor.part.is_empty() && sensor.area.is_empty();
            listeners.push(Listener {
                sensor: sensor.clone(),
                plain_name: is_plain.then(|| sensor.device_name.clone()),
                channels: shared,
                gathering: if is_whole { Gathering::No } else { Gathering::Timed },
                expires_after: sensor.expires_after(),
                is_bridged: sensor.availability_topics().any(is_of_bridge),
                has_spoken: false,
            });
        }
        Ok(())
    }

    fn share(&mut self, channels: &[Arc<Channel>]) -> Arc<[Arc<Channel>]> {
        // Shapes that nobody has any more go when the table would otherwise grow.
        if self.shared_channels.len() == self.shared_channels.capacity() {
            self.shared_channels.retain(|_, shared| shared.strong_count() > 0);
        }
        let shape: String = channels.iter().map(|channel| channel.shape()).collect();
        self.shared_channels.get(&shape).and_then(Weak::upgrade).unwrap_or_else(|| {
            let shared = channels.into();
            self.shared_channels.insert(shape, Arc::downgrade(&shared));
            shared
        })
    }

    pub fn remove(&mut self, sensor: &Arc<Sensor>) {
        for topic in sensor.state_topics() {
            let Some(listeners) = self.by_topic.get_mut(topic.as_bytes()) else { continue };
            listeners.retain(|listener| !Arc::ptr_eq(&listener.sensor, sensor));
            if listeners.is_empty() {
                self.by_topic.remove(topic.as_bytes());
            }
        }
    }

    /// Adds a message's readings to the batch. `bridge_restarts` is as [`Reading::cache_resends`].
    #[inline]
    pub fn read(
        &mut self,
        (topic, payload): (&str, &str),
        bridge_restarts: u32,
        schema: &Schema,
        batch: &mut Readings,
        consequences: &mut Vec<Consequence>,
    ) -> Result<(), Fault> {
        for listener in self.by_topic.get_mut(topic.as_bytes()).into_iter().flatten() {
            let Some(reading) = listener.read(payload, schema, batch)? else { continue };
            reading.cache_resends = listener.is_bridged.then_some(bridge_restarts);
            if !std::mem::replace(&mut listener.has_spoken, true) {
                consequences.push(Consequence::FirstReading(listener.sensor.clone()));
            }
            for channel in listener.channels.iter().filter(|it| it.off_delay.is_some()) {
                if reading.event.values.get(channel.mapping.field.attr) == Some(&Value::Bool(true))
                {
                    consequences
                        .push(Consequence::Triggered(listener.sensor.clone(), channel.clone()));
                }
            }
        }
        Ok(())
    }
}

impl Listener {
    /// There is no reading if the message has none of the sensor's values.
    #[inline]
    fn read<'b>(
        &self,
        payload: &str,
        schema: &Schema,
        batch: &'b mut Readings,
    ) -> Result<Option<&'b mut Reading>, Fault> {
        let reading = match &self.plain_name {
            Some(name) => {
                let reading = batch.open()?;
                reading.device.push_str(name);
                reading
            }
            None => self.sensor.open_reading(batch)?,
        };
        (reading.gathering, reading.expires_after) = (self.gathering, self.expires_after);
        let mut faults = SmallVec::<[Fault; 1]>::new();
        let readers = self.channels.iter().map(|channel| &channel.state);
        let readers = readers.chain(self.is_bridged.then(|| &*LAST_SEEN));
        state::read(readers, payload, |place, raw| match self.channels.get(place) {
            Some(channel) => {
                let taken = raw.and_then(|raw| reading.take(0, &channel.mapping, raw, schema));
                faults.extend(taken.err());
            }
            None => {
                match raw {
                    Ok(Raw::Text(time)) => reading.time.push_str(time),
                    Ok(Raw::Number(time, _)) => reading.time = time.to_string(),
                    _ => return,
                }
                reading.stamp = Some(xxh3_64(reading.time.as_bytes()));
            }
        })?;
        let is_empty = reading.event.attrs().is_empty();
        faults.into_iter().for_each(|fault| batch.fault(fault));
        if is_empty {
            batch.discard_last();
            return Ok(None);
        }
        Ok(batch.readings().last_mut())
    }
}
