//! Retained messages on their way to the broker. Only the latest for each topic counts, and none
//! is stored: whoever makes them does so again after a restart.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::io::outbox::Message;

const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Retained {
    by_topic: BTreeMap<Arc<str>, Message>,
    bytes: usize,
}

impl Retained {
    /// Replaces what waits for the message's topic, and says whether there was room.
    pub fn replace(&mut self, message: Message) -> bool {
        let earlier = self.by_topic.get(&message.topic).map_or(0, Message::weight);
        let bytes = self.bytes - earlier + message.weight();
        if bytes <= MAX_BYTES {
            self.by_topic.insert(message.topic.clone(), message);
            self.bytes = bytes;
        }
        bytes <= MAX_BYTES
    }

    /// Takes back a message that the broker has not accepted, unless a newer one waits.
    pub fn put_back(&mut self, message: Message) {
        if !self.by_topic.contains_key(&message.topic) {
            self.replace(message);
        }
    }

    pub fn get(&self, topic: &str) -> Option<&Message> {
        self.by_topic.get(topic)
    }

    pub fn first(&self) -> Option<&Message> {
        self.by_topic.values().next()
    }

    pub fn remove(&mut self, topic: &str) {
        self.bytes -= self.by_topic.remove(topic).map_or(0, |message| message.weight());
    }

    /// How much of the room is taken, from 0 to 1.
    pub fn share(&self) -> f32 {
        self.bytes as f32 / MAX_BYTES as f32
    }
}
