//! What one commit does, encoded as it lies in the journal. docs/reliability.md has the format.

use bytes::{Buf, BufMut};
use foldhash::{HashMap, HashSet};

use crate::saved::Changes;

/// Operations that are stored all or none, in order.
#[derive(Debug, Default)]
pub struct Batch(pub(super) Vec<u8>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation<'a> {
    /// Writes a record, or with no value deletes it.
    Set { shelf: &'a str, key: &'a str, value: Option<&'a [u8]> },
    /// Adds to the outbox. Numbers rise across all lanes.
    Enqueue { lane: &'a str, number: u64, topic: &'a str, payload: &'a [u8], retain: bool },
    /// Takes every entry up to this number out of a lane.
    Retire { lane: &'a str, through: u64 },
}

const PUT: u8 = b'P';
const DELETE: u8 = b'D';
const ENQUEUE: u8 = b'E';
const ENQUEUE_RETAINED: u8 = b'K';
const RETIRE: u8 = b'R';

impl Batch {
    pub fn push(&mut self, operation: Operation) {
        let (tag, number, fields): (_, _, &[&[u8]]) = match operation {
            Operation::Set { shelf, key, value: Some(value) } => {
                (PUT, None, &[shelf.as_bytes(), key.as_bytes(), value])
            }
            Operation::Set { shelf, key, value: None } => {
                (DELETE, None, &[shelf.as_bytes(), key.as_bytes()])
            }
            Operation::Enqueue { lane, number, topic, payload, retain } => {
                let tag = if retain { ENQUEUE_RETAINED } else { ENQUEUE };
                (tag, Some(number), &[lane.as_bytes(), topic.as_bytes(), payload])
            }
            Operation::Retire { lane, through } => (RETIRE, Some(through), &[lane.as_bytes()]),
        };
        self.0.push(tag);
        number.into_iter().for_each(|number| self.0.put_u64_le(number));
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
        self.0.shrink_to(256 << 10);
    }

    /// The operations, as far as they can be read.
    pub(super) fn operations(&self) -> impl Iterator<Item = Operation<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || operation(&mut rest))
    }

    /// The fewest operations with the same effect: retirements, then what is still current.
    pub(super) fn outcome(&self) -> Vec<Operation<'_>> {
        let mut operations: Vec<_> = self.operations().collect();
        let (mut written, mut retired) = (HashSet::default(), HashMap::<&str, u64>::default());
        operations.reverse();
        operations.retain(|operation| match *operation {
            Operation::Set { shelf, key, .. } => written.insert((shelf, key)),
            Operation::Enqueue { lane, number, .. } => retired.get(lane) < Some(&number),
            Operation::Retire { lane, through } => {
                let latest = retired.entry(lane).or_default();
                *latest = through.max(*latest);
                false
            }
        });
        operations
            .extend(retired.into_iter().map(|(lane, through)| Operation::Retire { lane, through }));
        operations.reverse();
        operations
    }
}

impl<'a> FromIterator<Operation<'a>> for Batch {
    fn from_iter<I: IntoIterator<Item = Operation<'a>>>(operations: I) -> Batch {
        let mut batch = Batch::default();
        operations.into_iter().for_each(|operation| batch.push(operation));
        batch
    }
}

fn operation<'a>(rest: &mut &'a [u8]) -> Option<Operation<'a>> {
    Some(match rest.try_get_u8().ok()? {
        PUT => Operation::Set { shelf: text(rest)?, key: text(rest)?, value: Some(field(rest)?) },
        DELETE => Operation::Set { shelf: text(rest)?, key: text(rest)?, value: None },
        tag @ (ENQUEUE | ENQUEUE_RETAINED) => Operation::Enqueue {
            number: rest.try_get_u64_le().ok()?,
            lane: text(rest)?,
            topic: text(rest)?,
            payload: field(rest)?,
            retain: tag == ENQUEUE_RETAINED,
        },
        RETIRE => Operation::Retire { through: rest.try_get_u64_le().ok()?, lane: text(rest)? },
        _ => return None,
    })
}

fn field<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = rest.try_get_u32_le().ok()?;
    rest.split_off(..length as usize)
}

fn text<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    str::from_utf8(field(rest)?).ok()
}
