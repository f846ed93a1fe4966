//! Deleting many delivered messages from the outbox's table.
//!
//! Queues take turns, so a backlog leaves in no order of its numbers. Deleted in that order, each
//! message would cost several pages. A fold therefore only notes their numbers in a record, and
//! they are deleted later in order, where neighbours share their pages.

use std::time::{Duration, Instant};

use super::batch::Operation;
use crate::saved::{Namespace, Saved};

/// Each record lists messages that the table still holds, and that are no longer owed.
pub(super) const NAMESPACE: Namespace = "removed";
/// A fold deletes fewer messages than this by itself.
pub(super) const MIN_NOTED: usize = 64;
/// With this many, the sweep no longer waits for a pause.
const MAX_NOTED: usize = 1 << 16;
/// More than a fold can note, so that one slice for each fold keeps up.
const SLICE_ROWS: usize = 768;
/// The backlog is taken to have left when nothing has been noted for this long.
const WAIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Sweep {
    gathering: Notes,
    last_noted: Option<Instant>,
    /// Its numbers are in order.
    under_way: Notes,
}

#[derive(Default)]
struct Notes {
    keys: Vec<String>,
    numbers: Vec<u64>,
}

impl Sweep {
    pub fn restore(saved: &Saved) -> Sweep {
        let mut sweep = Sweep::default();
        saved.read(NAMESPACE).for_each(|(key, numbers)| sweep.add(key.to_owned(), numbers));
        sweep
    }

    /// Takes in a record that has been written.
    pub fn add(&mut self, key: String, numbers: Vec<u64>) {
        self.gathering.keys.push(key);
        self.gathering.numbers.extend(numbers);
        self.last_noted = Some(Instant::now());
    }

    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        self.gathering.numbers.iter().chain(&self.under_way.numbers).copied()
    }

    pub fn is_overdue(&self) -> bool {
        self.gathering.numbers.len() + self.under_way.numbers.len() >= MAX_NOTED
    }

    pub fn due(&self) -> Option<Instant> {
        match self.under_way.keys.is_empty() {
            true => self.last_noted.map(|last| last + WAIT),
            false => Some(Instant::now()),
        }
    }

    /// What to do next; nothing if all is swept. The records go with the last of their messages.
    pub fn slice(&mut self) -> Vec<Operation<'_>> {
        if self.under_way.keys.is_empty() {
            (self.under_way, self.last_noted) = (std::mem::take(&mut self.gathering), None);
            self.under_way.numbers.sort_unstable();
        }
        let Notes { keys, numbers } = &self.under_way;
        let keys = keys.iter().filter(|_| numbers.len() <= SLICE_ROWS);
        let records = keys.map(|key| Operation::Set { shelf: NAMESPACE, key, value: None });
        numbers
            .iter()
            .rev()
            .take(SLICE_ROWS)
            .copied()
            .map(Operation::Remove)
            .chain(records)
            .collect()
    }

    /// The last [`Sweep::slice`] is on disk.
    pub fn advance(&mut self) {
        match self.under_way.numbers.len().saturating_sub(SLICE_ROWS) {
            0 => self.under_way = Notes::default(),
            left => self.under_way.numbers.truncate(left),
        }
    }
}
