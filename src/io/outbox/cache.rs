//! The messages that are in memory, and what the store has still to be told about them.

use std::collections::BTreeMap;

use crate::io::store::{Entry, Message};

/// Messages read back from the disk are kept up to this size, and then forgotten all at once.
const MAX_LOADED_BYTES: usize = 2 << 20;
/// Makes a write due after a few thousand removals, so that a kill repeats no more than those.
const REMOVAL_WEIGHT: usize = 256;

pub(super) struct Cache {
    /// All with a number above `folded`, and those of the latest pages.
    messages: BTreeMap<u64, Message>,
    /// Messages up to this number can be read back from the store's tables.
    folded: u64,
    /// Messages up to this number have been handed to the store.
    written: u64,
    /// Of those, the ones that have been removed since.
    removed: Vec<u64>,
    unwritten_bytes: usize,
}

impl Cache {
    pub fn new(unfolded: BTreeMap<u64, Message>, written: u64) -> Cache {
        let folded = unfolded.keys().next().map_or(written, |first| first.saturating_sub(1));
        Cache { messages: unfolded, folded, written, removed: Vec::new(), unwritten_bytes: 0 }
    }

    pub fn get(&self, number: u64) -> Option<&Message> {
        self.messages.get(&number)
    }

    pub fn insert(&mut self, number: u64, message: Message) {
        self.unwritten_bytes += message.weight();
        self.messages.insert(number, message);
    }

    /// Returns the message, if it was in memory.
    pub fn remove(&mut self, number: u64) -> Option<Message> {
        let message = self.messages.remove(&number);
        if number <= self.written {
            self.removed.push(number);
            self.unwritten_bytes += REMOVAL_WEIGHT;
        } else {
            self.unwritten_bytes -= message.as_ref().map_or(0, Message::weight);
        }
        message
    }

    pub fn written(&self) -> u64 {
        self.written
    }

    pub fn unwritten_bytes(&self) -> usize {
        self.unwritten_bytes
    }

    /// Notes that messages up to this number go to the store now, and returns the removals that
    /// go with them.
    pub fn write(&mut self, through: u64) -> Vec<u64> {
        (self.written, self.unwritten_bytes) = (through, 0);
        std::mem::take(&mut self.removed)
    }

    /// Forgets the messages that the store's tables now hold.
    pub fn unload(&mut self, folded: u64) {
        if folded > self.folded {
            self.messages.extract_if(self.folded + 1..=folded, |_, _| true).for_each(drop);
            self.folded = folded;
        }
    }

    pub fn load(&mut self, page: impl Iterator<Item = Entry>) {
        let loaded = self.messages.range(..=self.folded).map(|(_, message)| message.weight());
        if loaded.sum::<usize>() > MAX_LOADED_BYTES {
            self.messages = self.messages.split_off(&(self.folded + 1));
        }
        self.messages.extend(page.map(|entry| (entry.number, entry.message)));
    }
}
