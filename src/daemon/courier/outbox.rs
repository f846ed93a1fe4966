//! Messages on their way to the broker. All of the outbox is in memory, so a disk that fails
//! delays nothing.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use super::line::Line;
use crate::io::mqtt::Delivery;
use crate::io::store::Entry;

const MAX_UNSENT: usize = 1024;
const MAX_RETAINED_BYTES: usize = 16 << 20;

/// Entries in order, within a bound.
#[derive(Default)]
pub(super) struct Queue {
    entries: VecDeque<Entry>,
    bytes: usize,
}

pub(super) struct Outbox {
    queue: Queue,
    limit: usize,
    /// The number of the last entry that this connection has been given.
    sent: u64,
    /// The number of the last entry that has left the queue, until the store is told.
    retired: Option<u64>,
    in_flight: VecDeque<Flight>,
    /// The latest payload for each retained topic that is still to be published.
    retained: BTreeMap<Box<str>, Bytes>,
    retained_bytes: usize,
}

enum Flight {
    Entry(u64),
    Retained(Box<str>, Bytes),
}

fn weight(topic: &str, payload: &[u8]) -> usize {
    topic.len() + payload.len() + 100
}

impl Queue {
    pub fn new(entries: VecDeque<Entry>) -> Queue {
        Queue { bytes: entries.iter().map(|e| weight(&e.topic, &e.payload)).sum(), entries }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Adds an entry, and returns how many of the oldest made room for it, and the last of those.
    pub fn push(&mut self, entry: Entry, limit: usize) -> (u64, Option<u64>) {
        self.bytes += weight(&entry.topic, &entry.payload);
        self.entries.push_back(entry);
        let (mut count, mut last) = (0, None);
        while self.bytes > limit
            && let Some(oldest) = self.entries.front().map(|entry| entry.number)
        {
            (count, last) = (count + self.retire(oldest), Some(oldest));
        }
        (count, last)
    }

    /// Takes out the entries up to a number, and returns how many there were.
    pub fn retire(&mut self, through: u64) -> u64 {
        let mut count = 0;
        while let Some(entry) = self.entries.pop_front_if(|entry| entry.number <= through) {
            self.bytes -= weight(&entry.topic, &entry.payload);
            count += 1;
        }
        if self.entries.is_empty() {
            self.entries.shrink_to(1024);
        }
        count
    }

    /// The entries with a number above `after`.
    pub fn after(&self, after: u64) -> impl ExactSizeIterator<Item = &Entry> {
        self.entries.range(self.entries.partition_point(|entry| entry.number <= after)..)
    }
}

impl Outbox {
    pub fn new(entries: VecDeque<Entry>, limit: usize) -> Outbox {
        let (in_flight, retained) = Default::default();
        let queue = Queue::new(entries);
        Outbox { queue, limit, sent: 0, retired: None, in_flight, retained, retained_bytes: 0 }
    }

    /// Returns how many older entries were dropped for it.
    pub fn push(&mut self, entry: Entry) -> u64 {
        let (dropped, last) = self.queue.push(entry, self.limit);
        self.retired = self.retired.max(last);
        dropped
    }

    /// Replaces what is to be retained at a topic, and says whether there was room.
    pub fn retain(&mut self, topic: &str, payload: Bytes) -> bool {
        let earlier = self.retained.get(topic).map_or(0, |earlier| weight(topic, earlier));
        let bytes = self.retained_bytes - earlier + weight(topic, &payload);
        if bytes <= MAX_RETAINED_BYTES {
            self.retained.insert(topic.into(), payload);
            self.retained_bytes = bytes;
        }
        bytes <= MAX_RETAINED_BYTES
    }

    /// Publishes as much as the line takes, of the entries up to the number that is `safe`.
    pub fn publish(&mut self, safe: u64, line: &mut Line) {
        // Retained messages go first: the status must not wait behind a long backlog.
        while let Some(next) = self.retained.first_entry() {
            if !line.publish(next.key(), next.get().clone(), Delivery::Retained) {
                return;
            }
            let (topic, payload) = next.remove_entry();
            self.retained_bytes -= weight(&topic, &payload);
            self.in_flight.push_back(Flight::Retained(topic, payload));
        }
        if self.sent >= safe {
            return;
        }
        for entry in self.queue.after(self.sent).take_while(|entry| entry.number <= safe) {
            let delivery = if entry.retain { Delivery::Retained } else { Delivery::Assured };
            if !line.publish(&entry.topic, entry.payload.clone(), delivery) {
                return;
            }
            self.in_flight.push_back(Flight::Entry(entry.number));
            self.sent = entry.number;
        }
    }

    /// The broker has taken the oldest publications. Returns how many of them were entries.
    pub fn accepted(&mut self, count: usize) -> u64 {
        let mut entries = 0;
        for flight in self.in_flight.drain(..count.min(self.in_flight.len())) {
            if let Flight::Entry(number) = flight {
                entries += self.queue.retire(number);
                self.retired = self.retired.max(Some(number));
            }
        }
        entries
    }

    /// The connection has broken: what it had not accepted is to be sent again.
    pub fn rewind(&mut self) {
        self.sent = 0;
        while let Some(flight) = self.in_flight.pop_back() {
            if let Flight::Retained(topic, payload) = flight
                && !self.retained.contains_key(&topic)
            {
                self.retain(&topic, payload);
            }
        }
    }

    pub fn retained_share(&self) -> f32 {
        self.retained_bytes as f32 / MAX_RETAINED_BYTES as f32
    }

    pub fn take_retired(&mut self) -> Option<u64> {
        self.retired.take()
    }

    /// Whether more input should wait: a reading is far smaller than what it can set off.
    pub fn is_congested(&self) -> bool {
        self.queue.len() > self.in_flight.len() + MAX_UNSENT || self.queue.bytes > self.limit / 2
    }

    pub fn is_all_sent(&self) -> bool {
        self.queue.after(self.sent).len() == 0 && self.retained.is_empty()
    }

    pub fn is_all_accepted(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// The count and the bytes of the entries.
    pub fn depth(&self) -> (usize, usize) {
        (self.queue.len(), self.queue.bytes)
    }
}
