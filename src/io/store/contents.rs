//! What a start finds in the store: the tables' rows, with the journal laid over them.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::batch::{Operation, Queued};
use super::journal::Journal;
use super::message::{Message, Slot};
use super::sweep::Sweep;
use crate::saved::Saved;

/// What an earlier run left.
#[derive(Debug, Default)]
pub struct Contents {
    pub records: Saved,
    pub outbox: StoredOutbox,
}

#[derive(Debug, Default)]
pub struct StoredOutbox {
    /// By name.
    pub queues: BTreeMap<String, StoredQueue>,
    /// The messages that are not in the tables yet. The others are left to [`Store::fetch`].
    pub unfolded: BTreeMap<u64, Message>,
    /// The highest number that a message is known to have had.
    pub last_number: u64,
}

#[derive(Debug, Default)]
pub struct StoredQueue {
    pub owner: String,
    pub slots: Vec<Slot>,
}

impl Contents {
    pub(super) fn add_row(&mut self, operation: Operation) {
        match operation {
            Operation::Set { shelf, key, value } => self.records.set(shelf, key, value),
            Operation::Enqueue(queued) => {
                let queue = self.outbox.queues.entry(queued.queue.to_owned()).or_default();
                queued.owner.clone_into(&mut queue.owner);
                queue.slots.push(queued.slot());
            }
            Operation::Remove(_) | Operation::Log { .. } => {}
        }
        if let Operation::Enqueue(Queued { number, .. }) | Operation::Remove(number) = operation {
            self.outbox.last_number = self.outbox.last_number.max(number);
        }
    }

    pub(super) fn add_journal(&mut self, journal: &Journal, sweep: &Sweep) {
        for piece in journal.pieces() {
            let batch = piece.unpack();
            for operation in
                batch.operations().filter(|it| journal.matters(piece.id, *it, u64::MAX))
            {
                self.add_row(operation);
                if let Operation::Enqueue(queued) = operation {
                    self.outbox.unfolded.insert(queued.number, queued.entry().message);
                }
            }
        }
        let swept = HashSet::from_iter(sweep.numbers());
        self.outbox.queues.retain(|_, queue| {
            queue
                .slots
                .retain(|slot| !journal.removes(slot.number) && !swept.contains(&slot.number));
            // A fold that seemed to fail may have left a message both in the table and in the journal.
            queue.slots.sort_by_key(|slot| slot.number);
            queue.slots.dedup_by_key(|slot| slot.number);
            !queue.slots.is_empty()
        });
    }
}
