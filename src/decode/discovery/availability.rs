//! The topics on which devices, or their bridges, say whether they are there.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::DeviceId;
use super::announcement::AvailabilityMode;
use super::device::{Channel, Reader};
use super::state;
use crate::decode::field::Raw;

/// A longer message is no statement of availability.
const MAX_PAYLOAD_BYTES: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Availability {
    topics: HashMap<Box<str>, Topic>,
    messages: u64,
}

#[derive(Debug, Default)]
struct Topic {
    devices: BTreeSet<DeviceId>,
    /// The last message's number and payload. A bridge's is kept for the devices that are announced
    /// later, since the broker will not send it again.
    latest: Option<(u64, Box<str>)>,
}

impl Availability {
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.topics.keys().map(|topic| &**topic)
    }

    pub fn has(&self, topic: &str) -> bool {
        self.topics.contains_key(topic)
    }

    pub fn follow(&mut self, topic: &str, device: DeviceId) {
        self.topics.entry(topic.into()).or_default().devices.insert(device);
    }

    pub fn leave(&mut self, topic: &str, device: DeviceId) {
        let is_last = |it: &mut Topic| it.devices.remove(&device) && it.devices.is_empty();
        if self.topics.get_mut(topic).is_some_and(is_last) {
            self.topics.remove(topic);
        }
    }

    /// Takes a message, and returns the devices that follow its topic.
    pub fn hear(&mut self, topic: &str, payload: &str) -> Vec<DeviceId> {
        let topic = self.topics.get_mut(topic).filter(|_| payload.len() <= MAX_PAYLOAD_BYTES);
        let Some(Topic { devices, latest }) = topic else { return Vec::new() };
        self.messages += 1;
        *latest = Some((self.messages, payload.into()));
        devices.iter().copied().collect()
    }

    /// Whether a channel's topics say that it is gone. Until they say anything, it is there.
    pub fn is_gone(&self, channel: &Channel) -> bool {
        let mut said = channel.availability.iter().filter_map(|reader| self.verdict(reader));
        match channel.availability_mode {
            AvailabilityMode::All => said.any(|(_, is_there)| !is_there),
            AvailabilityMode::Any => said.map(|(_, is_there)| is_there).max() == Some(false),
            AvailabilityMode::Latest => said.max().is_some_and(|(_, is_there)| !is_there),
        }
    }

    /// The topic of a bridge that says that a channel is gone. A bridge is what several devices
    /// share their availability with.
    pub fn dead_bridge<'a>(&self, channel: &'a Channel) -> Option<&'a str> {
        let is_shared = |topic: &str| self.topics.get(topic).is_some_and(|it| it.devices.len() > 1);
        let mut readers = channel.availability.iter().filter(|it| is_shared(&it.feed.topic));
        let dead = readers.find(|it| self.verdict(it).is_some_and(|(_, is_there)| !is_there));
        dead.map(|reader| &*reader.feed.topic)
    }

    /// The number of a topic's last message, and whether that says that the device is there.
    fn verdict(&self, reader: &Reader) -> Option<(u64, bool)> {
        let (number, payload) = self.topics.get(&reader.feed.topic)?.latest.as_ref()?;
        let mut verdict = None;
        let note = |_, value: Result<Raw<&str>, _>| {
            if let Ok(Raw::Bool(is_there)) = value {
                verdict = Some((*number, is_there));
            }
        };
        state::read([reader].into_iter(), payload, note).ok().and(verdict)
    }
}
