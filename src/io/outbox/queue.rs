//! One reader's messages, in order.

use std::collections::VecDeque;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use super::Reader;
use crate::io::store::{Rank, Slot};

pub(super) struct Queue {
    pub name: Arc<str>,
    pub owner: Arc<str>,
    pub reader: Reader,
    pub is_flowing: bool,
    /// Whether it is on its reader's list of readable queues.
    pub is_listed: bool,
    /// Whether it waits for a page from the disk.
    pub is_waiting: bool,
    /// Messages dropped since the start.
    pub dropped: u64,
    slots: VecDeque<Slot>,
    bytes: usize,
    last_urgent: u64,
}

impl Queue {
    pub fn new(name: Arc<str>, owner: Arc<str>) -> Queue {
        let reader = Reader::of(&name);
        Queue {
            name,
            owner,
            reader,
            is_flowing: reader == Reader::Broker,
            is_listed: false,
            is_waiting: false,
            dropped: 0,
            slots: VecDeque::new(),
            bytes: 0,
            last_urgent: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn has_urgent(&self, after: u64) -> bool {
        self.last_urgent > after && self.slots.front().is_some_and(|s| s.number <= self.last_urgent)
    }

    pub fn after(&self, after: u64) -> impl Iterator<Item = &Slot> {
        self.slots.range(self.count_through(after)..)
    }

    pub fn push(&mut self, slot: Slot) {
        self.bytes += slot.bytes as usize;
        if slot.rank == Rank::Urgent {
            self.last_urgent = slot.number;
        }
        self.slots.push_back(slot);
    }

    pub fn remove(&mut self, numbers: impl RangeBounds<u64>, mut removed: impl FnMut(Slot)) {
        let start = match numbers.start_bound() {
            Bound::Included(first) => self.count_through(first.saturating_sub(1)),
            Bound::Excluded(after) => self.count_through(*after),
            Bound::Unbounded => 0,
        };
        let count = self.slots.range(start..).take_while(|s| numbers.contains(&s.number)).count();
        for slot in self.slots.drain(start..start + count) {
            self.bytes -= slot.bytes as usize;
            removed(slot);
        }
        if self.slots.capacity() > 4 * self.slots.len() + 4 {
            self.slots.shrink_to(2 * self.slots.len() + 4);
        }
    }

    /// Removes at least so many bytes: the lowest rank first, and within a rank the oldest.
    pub fn shed(&mut self, bytes: usize, mut removed: impl FnMut(Slot)) {
        let target = self.bytes.saturating_sub(bytes);
        for rank in Rank::ALL {
            if self.bytes > target {
                self.slots.retain(|slot| {
                    let goes = slot.rank == rank && self.bytes > target;
                    if goes {
                        self.bytes -= slot.bytes as usize;
                        removed(*slot);
                    }
                    !goes
                });
            }
        }
    }

    fn count_through(&self, number: u64) -> usize {
        self.slots.partition_point(|slot| slot.number <= number)
    }
}
