//! The outbox: every message that someone is still owed, in a queue for each reader.
//!
//! ```text
//! push ─→ write_to, stored ─→ pop_readable, next ─→ retire
//!                                            └─ on disk only: wanted_page, load_page
//! ```
//!
//! The outbox is synchronous; its owner carries batches and pages between it and the store. Memory
//! holds a 16-byte [`Slot`] for each message. The message itself stays only until the store has it
//! in its tables, so while the disk refuses writes, delivery goes on from memory.
//!
//! All queues share one limit. Past it, the owner who holds the most loses messages from their
//! longest queue, so that nobody can push out another's. Whatever is dropped is counted.
//!
//! Each message that leaves a queue is reported as a [`Departure`], for the log.

mod cache;
mod queue;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::ops::RangeBounds;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use cache::Cache;
use queue::Queue;

use super::store::{Batch, Operation, Queued, Slot, StoredOutbox};
pub use super::store::{Entry, Message, Rank};

/// The most that is read from the disk at once, shared among the queues that wait for it.
const PAGE_BYTES: usize = 512 << 10;
/// The least and the most of a page that one queue gets.
const READ_AHEAD_BYTES: (usize, usize) = (2 << 10, 128 << 10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(u64);

/// Who empties a queue. The beginning of the queue's name tells, and is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    /// `mqtt/OCCUPANT`: to be published at the broker.
    Broker,
    /// `session/CLIENT`: for a client of the embedded broker.
    Sessions,
    /// `CHANNEL/OCCUPANT`, such as a webhook's.
    Channels,
}

/// Why messages were dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DropCause {
    /// The outbox was full.
    Full,
    /// The broker or server would not take them.
    Refused,
    /// The session or webhook that they waited for has ended.
    Expired,
    /// The occupant's name has passed to someone else.
    Handover,
    /// The store could not give them back.
    Unreadable,
}

/// What became of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Delivered,
    /// It was not sent, on purpose.
    Withdrawn,
    Dropped(DropCause),
}

/// A message that has left its queue.
pub struct Departure {
    pub number: u64,
    pub queue: Arc<str>,
    pub owner: Arc<str>,
    pub outcome: Outcome,
    /// `None` if it was on disk only. The store has it until the next commit.
    pub message: Option<Message>,
}

pub struct Outbox {
    queues: HashMap<QueueId, Queue>,
    by_name: BTreeMap<Arc<str>, QueueId>,
    last_id: u64,
    cache: Cache,
    limit: usize,
    bytes: usize,
    /// By [`Reader`].
    readers: [ReaderState; 3],
    flow: Flow,
    last_number: u64,
    /// Messages up to this number are committed, and may be read.
    stored: u64,
    /// The later ones, in order.
    unstored: VecDeque<(u64, QueueId)>,
    /// Queues whose next message after this number is on disk only.
    wanted: VecDeque<(QueueId, u64)>,
    fetching: Option<Page>,
    losses: BTreeMap<(Arc<str>, DropCause), u64>,
    departures: Vec<Departure>,
}

/// What the store is reading, and for whom.
#[derive(Default)]
struct Page {
    queues: Vec<QueueId>,
    messages: Vec<(QueueId, u64)>,
}

#[derive(Default)]
struct ReaderState {
    readable: VecDeque<QueueId>,
    depth: QueueDepth,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueDepth {
    pub messages: usize,
    pub bytes: usize,
}

/// The bytes that have ever entered and left the queues that are being emptied.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flow {
    pub entered: u64,
    pub left: u64,
}

impl Reader {
    pub fn of(queue: &str) -> Reader {
        match queue.split_once('/') {
            Some(("mqtt", _)) => Reader::Broker,
            Some(("session", _)) => Reader::Sessions,
            _ => Reader::Channels,
        }
    }
}

impl Outbox {
    /// Holds what an earlier run left. `limit` is in bytes.
    pub fn new(stored: StoredOutbox, limit: usize) -> Outbox {
        let StoredOutbox { queues, unfolded, last_number } = stored;
        let mut outbox = Outbox {
            queues: HashMap::default(),
            by_name: BTreeMap::new(),
            last_id: 0,
            cache: Cache::new(unfolded, last_number),
            limit,
            bytes: 0,
            readers: Default::default(),
            flow: Flow::default(),
            last_number,
            stored: last_number,
            unstored: VecDeque::new(),
            wanted: VecDeque::new(),
            fetching: None,
            losses: BTreeMap::new(),
            departures: Vec::new(),
        };
        for (name, queue) in queues {
            let id = outbox.open(&name, &queue.owner);
            queue.slots.into_iter().for_each(|slot| outbox.add(id, slot));
            outbox.list_as_readable(id);
        }
        outbox
    }

    /// The queue of this name, which is made if there is none. Its room counts against `owner`.
    pub fn open(&mut self, name: &str, owner: &str) -> QueueId {
        if let Some(id) = self.by_name.get(name)
            && let Some(queue) = self.queues.get_mut(id)
        {
            if *queue.owner != *owner {
                queue.owner = owner.into();
            }
            return *id;
        }
        self.last_id += 1;
        let (id, queue) = (QueueId(self.last_id), Queue::new(name.into(), owner.into()));
        self.by_name.insert(queue.name.clone(), id);
        self.queues.insert(id, queue);
        id
    }

    /// Ends a queue, and drops what it holds. Its id then stands for a queue that is always empty.
    pub fn close(&mut self, id: QueueId, cause: DropCause) {
        self.discard(id, .., cause);
        if let Some(queue) = self.queues.remove(&id) {
            self.by_name.remove(&queue.name);
        }
    }

    /// A reader's queues and their names.
    pub fn queues(&self, reader: Reader) -> impl Iterator<Item = (QueueId, &str)> {
        let all = self.by_name.iter().map(|(name, id)| (*id, &**name));
        all.filter(move |(_, name)| Reader::of(name) == reader)
    }

    /// Says whether a session's queue is being emptied just now: see [`Outbox::flow`].
    pub fn set_flowing(&mut self, id: QueueId, is_flowing: bool) {
        if let Some(queue) = self.queues.get_mut(&id).filter(|it| it.is_flowing != is_flowing) {
            queue.is_flowing = is_flowing;
            let count = if is_flowing { &mut self.flow.entered } else { &mut self.flow.left };
            *count += queue.bytes() as u64;
        }
    }

    /// Adds a message, and returns its number. It is readable after the next commit, and is never
    /// written if it is retired before that.
    pub fn push(&mut self, id: QueueId, message: Message) -> u64 {
        self.last_number += 1;
        let number = self.last_number;
        if self.queues.contains_key(&id) {
            self.add(id, Slot { number, bytes: message.weight() as u32, rank: message.rank });
            self.cache.insert(number, message);
            self.unstored.push_back((number, id));
            if self.bytes > self.limit {
                self.make_room();
            }
        }
        number
    }

    /// A queue for which [`Outbox::next`] may have more than it had.
    pub fn pop_readable(&mut self, reader: Reader) -> Option<QueueId> {
        loop {
            let id = self.readers[reader as usize].readable.pop_front()?;
            if let Some(queue) = self.queues.get_mut(&id) {
                queue.is_listed = false;
                return Some(id);
            }
        }
    }

    /// The first message with a number above `after`. It stays in the queue. There is none while
    /// it waits for its commit or for the disk, and the queue becomes readable when that is over.
    pub fn next(&mut self, id: QueueId, after: u64) -> Option<Entry> {
        let queue = self.queues.get_mut(&id)?;
        let number = queue.after(after).next().filter(|slot| slot.number <= self.stored)?.number;
        let message = self.cache.get(number).cloned();
        if message.is_none() && !std::mem::replace(&mut queue.is_waiting, true) {
            self.wanted.push_back((id, after));
        }
        Some(Entry { number, message: message? })
    }

    /// The number of the first message above `after`, whether or not it can be read yet.
    pub fn next_number(&self, id: QueueId, after: u64) -> Option<u64> {
        self.queues.get(&id)?.after(after).next().map(|slot| slot.number)
    }

    pub fn has_urgent(&self, id: QueueId, after: u64) -> bool {
        self.queues.get(&id).is_some_and(|queue| queue.has_urgent(after))
    }

    /// Removes messages that have been delivered, and returns how many there were.
    pub fn retire(&mut self, id: QueueId, numbers: impl RangeBounds<u64>) -> u64 {
        self.remove(id, Outcome::Delivered, |queue, removed| queue.remove(numbers, removed))
    }

    /// Removes messages that are no longer to be sent, and are no loss.
    pub fn withdraw(&mut self, id: QueueId, numbers: impl RangeBounds<u64>) -> u64 {
        self.remove(id, Outcome::Withdrawn, |queue, removed| queue.remove(numbers, removed))
    }

    /// Removes messages that will never be delivered, and counts them against the queue's owner.
    pub fn discard(&mut self, id: QueueId, numbers: impl RangeBounds<u64>, cause: DropCause) {
        let count = self
            .remove(id, Outcome::Dropped(cause), |queue, removed| queue.remove(numbers, removed));
        self.count_dropped_from(id, cause, count);
    }

    /// Drops all that is held for an owner, in every queue.
    pub fn discard_owner(&mut self, owner: &str, cause: DropCause) {
        let theirs = self.queues.iter().filter(|(_, queue)| *queue.owner == *owner);
        for id in theirs.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.discard(id, .., cause);
        }
    }

    /// How many messages are held for an owner, in all queues.
    pub fn held_for(&self, owner: &str) -> usize {
        self.queues.values().filter(|queue| *queue.owner == *owner).map(Queue::len).sum()
    }

    /// Counts messages that were lost before they reached a queue.
    pub fn count_dropped(&mut self, owner: &str, cause: DropCause, count: u64) {
        if count > 0 {
            *self.losses.entry((owner.into(), cause)).or_default() += count;
        }
    }

    /// How many messages each owner has lost since the last call, and why.
    pub fn take_losses(&mut self) -> BTreeMap<(Arc<str>, DropCause), u64> {
        std::mem::take(&mut self.losses)
    }

    /// The messages that have left since the last call.
    pub fn take_departures(&mut self) -> Vec<Departure> {
        std::mem::take(&mut self.departures)
    }

    pub fn has_losses(&self) -> bool {
        !self.losses.is_empty()
    }

    pub fn len(&self, id: QueueId) -> usize {
        self.queues.get(&id).map_or(0, Queue::len)
    }

    /// How many messages a queue has lost since the start.
    pub fn dropped(&self, id: QueueId) -> u64 {
        self.queues.get(&id).map_or(0, |queue| queue.dropped)
    }

    pub fn depth(&self, reader: Reader) -> QueueDepth {
        self.readers[reader as usize].depth
    }

    /// Covers the queues for the broker and the sessions that are marked as flowing. Input can wait
    /// for those, because they will get shorter.
    pub fn flow(&self) -> Flow {
        self.flow
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn last_number(&self) -> u64 {
        self.last_number
    }

    /// About how much [`Outbox::write_to`] would add to a batch.
    pub fn unwritten_bytes(&self) -> usize {
        self.cache.unwritten_bytes()
    }

    /// Adds what has changed since the last call, and returns the last number that this covers.
    pub fn write_to(&mut self, batch: &mut Batch) -> u64 {
        let first = self.unstored.partition_point(|(number, _)| *number <= self.cache.written());
        for &(number, id) in self.unstored.range(first..) {
            if let (Some(message), Some(queue)) = (self.cache.get(number), self.queues.get(&id)) {
                let Message { topic, payload, retain, rank } = message;
                let (queue, owner, retain, rank) = (&*queue.name, &*queue.owner, *retain, *rank);
                let queued = Queued { number, queue, owner, topic, payload, retain, rank };
                batch.push(Operation::Enqueue(queued));
            }
        }
        for number in self.cache.write(self.last_number) {
            batch.push(Operation::Remove(number));
        }
        self.last_number
    }

    /// The commit with the messages up to this number has ended, so they may be read.
    pub fn stored(&mut self, through: u64) {
        self.stored = through;
        while let Some((_, id)) = self.unstored.pop_front_if(|(number, _)| *number <= through) {
            self.list_as_readable(id);
        }
        self.unstored.shrink_to(1024.max(2 * self.unstored.len()));
    }

    /// The messages up to this number are in the store's tables, and need no room in memory.
    pub fn folded(&mut self, through: u64) {
        self.cache.unload(through);
    }

    /// The messages to read from the store next. [`Outbox::load_page`] must follow.
    pub fn wanted_page(&mut self) -> Option<Vec<u64>> {
        if self.wanted.is_empty() || self.fetching.is_some() {
            return None;
        }
        let share = (PAGE_BYTES / self.wanted.len()).clamp(READ_AHEAD_BYTES.0, READ_AHEAD_BYTES.1);
        let (mut page, mut bytes) = (Page::default(), 0);
        while bytes < PAGE_BYTES
            && let Some((id, after)) = self.wanted.pop_front()
        {
            let Some(queue) = self.queues.get(&id) else { continue };
            let end = bytes + share;
            for slot in queue.after(after) {
                if bytes >= end || self.cache.get(slot.number).is_some() {
                    break;
                }
                bytes += slot.bytes as usize;
                page.messages.push((id, slot.number));
            }
            page.queues.push(id);
        }
        Some(self.fetching.insert(page).messages.iter().map(|(_, number)| *number).collect())
    }

    /// Takes what the store has found of [`Outbox::wanted_page`]. The rest counts as lost.
    pub fn load_page(&mut self, page: Vec<Entry>) {
        self.cache.load(page.into_iter());
        let Page { queues, messages } = self.fetching.take().unwrap_or_default();
        for (id, number) in messages {
            if self.cache.get(number).is_none() {
                self.discard(id, number..=number, DropCause::Unreadable);
            }
        }
        for id in queues {
            if let Some(queue) = self.queues.get_mut(&id) {
                queue.is_waiting = false;
            }
            self.list_as_readable(id);
        }
    }

    fn add(&mut self, id: QueueId, slot: Slot) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        let (depth, bytes) = (&mut self.readers[queue.reader as usize].depth, slot.bytes as usize);
        queue.push(slot);
        *depth = QueueDepth { messages: depth.messages + 1, bytes: depth.bytes + bytes };
        self.bytes += bytes;
        self.flow.entered += if queue.is_flowing { bytes as u64 } else { 0 };
    }

    /// Accounts for the slots that `take` removes from a queue, and returns their count.
    fn remove(
        &mut self,
        id: QueueId,
        outcome: Outcome,
        take: impl FnOnce(&mut Queue, &mut dyn FnMut(Slot)),
    ) -> u64 {
        let Some(queue) = self.queues.get_mut(&id) else { return 0 };
        let (mut count, mut bytes) = (0, 0);
        let (name, owner) = (queue.name.clone(), queue.owner.clone());
        take(queue, &mut |slot| {
            let (number, queue, owner) = (slot.number, name.clone(), owner.clone());
            let message = self.cache.remove(number);
            self.departures.push(Departure { number, queue, owner, outcome, message });
            (count, bytes) = (count + 1, bytes + slot.bytes as usize);
        });
        let depth = &mut self.readers[queue.reader as usize].depth;
        *depth = QueueDepth { messages: depth.messages - count, bytes: depth.bytes - bytes };
        self.bytes -= bytes;
        self.flow.left += if queue.is_flowing { bytes as u64 } else { 0 };
        count as u64
    }

    fn count_dropped_from(&mut self, id: QueueId, cause: DropCause, count: u64) {
        if let Some(queue) = self.queues.get_mut(&id).filter(|_| count > 0) {
            queue.dropped += count;
            *self.losses.entry((queue.owner.clone(), cause)).or_default() += count;
            // Its reader may be waiting for one of the messages that have gone.
            self.list_as_readable(id);
        }
    }

    fn list_as_readable(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.get_mut(&id).filter(|queue| !queue.is_listed) {
            queue.is_listed = true;
            self.readers[queue.reader as usize].readable.push_back(id);
        }
    }

    fn make_room(&mut self) {
        // Finding the largest owner looks at every queue, so room is made for many messages at once.
        let target = self.limit - (self.limit >> 20) * 4096;
        let mut by_owner = HashMap::<&str, (usize, BinaryHeap<(usize, QueueId)>)>::default();
        for (id, queue) in self.queues.iter().filter(|(_, queue)| queue.len() > 0) {
            let (held, queues) = by_owner.entry(&queue.owner).or_default();
            *held += queue.bytes();
            queues.push((queue.bytes(), *id));
        }
        let (held, mut queues): (Vec<_>, Vec<_>) = by_owner.into_values().unzip();
        let mut owners: BinaryHeap<_> = held.into_iter().zip(0..).collect();
        while self.bytes > target
            && let Some((held, owner)) = owners.pop()
            && let Some((length, id)) = queues[owner].pop()
        {
            // A part at a time, so that owners and queues of like size lose alike.
            let (before, part) = (self.bytes, (self.bytes - target).min(length.div_ceil(16)));
            let full = Outcome::Dropped(DropCause::Full);
            let count = self.remove(id, full, |queue, removed| queue.shed(part, removed));
            self.count_dropped_from(id, DropCause::Full, count);
            let freed = before - self.bytes;
            queues[owner].push((length - freed, id));
            owners.push((held - freed, owner));
        }
    }
}
