//! What one commit does, encoded as it lies in the journal. docs/store.md has the format.

use bytes::{Buf, BufMut, Bytes};

use super::log_files::day_of;
use super::message::{Entry, Message, Rank, Slot, weight};
use crate::log;
use crate::saved::Changes;

/// Operations that are stored all or none, in order.
#[derive(Debug, Default)]
pub struct Batch(pub(super) Vec<u8>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation<'a> {
    /// Writes a record, or with no value deletes it.
    Set {
        shelf: &'a str,
        key: &'a str,
        value: Option<&'a [u8]>,
    },
    Enqueue(Queued<'a>),
    /// Takes the message with this number out of its queue.
    Remove(u64),
    /// Adds a line to the log. `day` counts days of UTC from 1970.
    Log {
        day: i32,
        line: &'a [u8],
    },
}

/// A row of the outbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Queued<'a> {
    pub number: u64,
    pub queue: &'a str,
    pub owner: &'a str,
    pub topic: &'a str,
    pub payload: &'a [u8],
    pub retain: bool,
    pub rank: Rank,
}

const PUT: u8 = b'P';
const DELETE: u8 = b'D';
const ENQUEUE: u8 = b'Q';
const REMOVE: u8 = b'X';
const LOG: u8 = b'L';

impl Queued<'_> {
    pub(super) fn slot(&self) -> Slot {
        let bytes = weight(self.topic, self.payload) as u32;
        Slot { number: self.number, bytes, rank: self.rank }
    }

    pub(super) fn entry(&self) -> Entry {
        let Queued { number, retain, rank, .. } = *self;
        let (topic, payload) = (self.topic.into(), Bytes::copy_from_slice(self.payload));
        Entry { number, message: Message { topic, payload, retain, rank } }
    }
}

impl Batch {
    pub fn push(&mut self, operation: Operation) {
        match operation {
            Operation::Set { shelf, key, value } => {
                self.0.push(if value.is_some() { PUT } else { DELETE });
                self.push_fields([shelf.as_bytes(), key.as_bytes()].into_iter().chain(value));
            }
            Operation::Enqueue(Queued { number, queue, owner, topic, payload, retain, rank }) => {
                self.0.push(ENQUEUE);
                self.0.put_u64_le(number);
                self.0.extend([rank as u8, u8::from(retain)]);
                self.push_fields([queue.as_bytes(), owner.as_bytes(), topic.as_bytes(), payload]);
            }
            Operation::Remove(number) => {
                self.0.push(REMOVE);
                self.0.put_u64_le(number);
            }
            Operation::Log { day, line } => {
                self.0.push(LOG);
                self.0.put_i32_le(day);
                self.push_fields([line]);
            }
        }
    }

    pub fn log(&mut self, entry: &log::Entry) {
        self.push(Operation::Log { day: day_of(entry.time()), line: entry.json() });
    }

    fn push_fields<'a>(&mut self, fields: impl IntoIterator<Item = &'a [u8]>) {
        for field in fields {
            self.0.put_u32_le(field.len() as u32);
            self.0.extend_from_slice(field);
        }
    }

    /// Moves the changes into the batch.
    pub fn take(&mut self, changes: &mut Changes) {
        changes
            .iter()
            .for_each(|(shelf, key, value)| self.push(Operation::Set { shelf, key, value }));
        changes.clear();
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Empties the batch, and keeps as much room as one usually needs.
    pub fn clear(&mut self) {
        self.0.clear();
        self.0.shrink_to(32 << 10);
    }

    /// The operations, as far as they can be read.
    pub(super) fn operations(&self) -> impl Iterator<Item = Operation<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || read_operation(&mut rest))
    }
}

impl<'a> FromIterator<Operation<'a>> for Batch {
    fn from_iter<I: IntoIterator<Item = Operation<'a>>>(operations: I) -> Batch {
        let mut batch = Batch::default();
        operations.into_iter().for_each(|operation| batch.push(operation));
        batch
    }
}

pub(super) fn read_operation<'a>(rest: &mut &'a [u8]) -> Option<Operation<'a>> {
    Some(match rest.try_get_u8().ok()? {
        tag @ (PUT | DELETE) => Operation::Set {
            shelf: read_text(rest)?,
            key: read_text(rest)?,
            value: if tag == PUT { Some(read_field(rest)?) } else { None },
        },
        ENQUEUE => Operation::Enqueue(Queued {
            number: rest.try_get_u64_le().ok()?,
            rank: Rank::from_stored(rest.try_get_u8().ok()?),
            retain: rest.try_get_u8().ok()? != 0,
            queue: read_text(rest)?,
            owner: read_text(rest)?,
            topic: read_text(rest)?,
            payload: read_field(rest)?,
        }),
        REMOVE => Operation::Remove(rest.try_get_u64_le().ok()?),
        LOG => Operation::Log { day: rest.try_get_i32_le().ok()?, line: read_field(rest)? },
        _ => return None,
    })
}

pub(super) fn read_field<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = rest.try_get_u32_le().ok()?;
    rest.split_off(..length as usize)
}

pub(super) fn read_text<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    str::from_utf8(read_field(rest)?).ok()
}
