//! Queued messages, as the store keeps them.

use std::sync::Arc;

use bytes::Bytes;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub topic: Arc<str>,
    pub payload: Bytes,
    pub retain: bool,
    pub rank: Rank,
}

/// How much it matters that a message arrives. A full outbox drops the lowest rank first. The
/// numbers are part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Reminder = 0,
    Ordinary = 1,
    /// The raising or the ending of an alert.
    Change = 2,
    Urgent = 3,
}

/// A message and its number. Numbers rise across all queues.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub number: u64,
    pub message: Message,
}

/// All that stays in memory of a message that waits on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub number: u64,
    pub bytes: u32,
    pub rank: Rank,
}

/// The room that a message is reckoned to take, with its row in the store.
pub(super) fn weight(topic: &str, payload: &[u8]) -> usize {
    topic.len() + payload.len() + 100
}

impl Message {
    pub fn weight(&self) -> usize {
        weight(&self.topic, &self.payload)
    }
}

impl Rank {
    /// From the lowest.
    pub const ALL: [Rank; 4] = [Rank::Reminder, Rank::Ordinary, Rank::Change, Rank::Urgent];

    pub(super) fn from_stored(number: u8) -> Rank {
        Rank::ALL.get(usize::from(number)).copied().unwrap_or(Rank::Ordinary)
    }
}
