//! A message whose notifications are being read from a queue.

use std::sync::Arc;

use jiff::Timestamp;

use super::letter::Addressee;
use crate::io::outbox::{DropCause, Outbox, QueueId};
use crate::messages::{Digest, Notice};
use crate::profile::Priority;

/// Notifications that are read in one turn of the loop.
const READ_AT_ONCE: usize = 128;
/// A digest ends at this many pairs of profile and sensor. The rest follow in another message.
const MAX_SUBJECTS: usize = 10_000;

/// The notifications of one priority on one channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaneId {
    /// The channel's queue for normal notifications, which stands for the channel.
    pub channel: QueueId,
    pub priority: Priority,
}

/// How many of the notifications that wait go into one message.
#[derive(Clone, Copy, PartialEq)]
pub enum Folding {
    All,
    /// Each goes by itself, but for those that have waited through quiet hours.
    OneByOne,
}

pub struct Draft {
    pub lane: LaneId,
    pub digest: Digest,
    queue: QueueId,
    to: Arc<Addressee>,
    folding: Folding,
    begun: Timestamp,
    /// The number of the last notification read, and of the last that is due.
    read: u64,
    last: u64,
    /// When the first notification that was left for a later daily digest is due.
    next_digest: Option<Timestamp>,
}

pub enum Progress {
    /// The next notification waits for its commit or for the disk.
    Waiting,
    Partial,
    Complete,
}

/// Which of a queue's notifications a message stands for.
#[derive(Clone, Copy)]
pub struct Extent {
    /// The number of the last.
    pub through: u64,
    pub rest: Rest,
}

/// The notifications that waited as well, and are not in the message.
#[derive(Clone, Copy)]
pub enum Rest {
    None,
    DidNotFit,
    AwaitsDigest(Timestamp),
}

impl Draft {
    /// `numbers` are those of the notifications that it may read.
    pub fn new(
        lane: LaneId,
        queue: QueueId,
        numbers: std::ops::RangeInclusive<u64>,
        to: Arc<Addressee>,
        folding: Folding,
        begun: Timestamp,
    ) -> Draft {
        let (read, last, digest) = (numbers.start() - 1, *numbers.end(), Digest::default());
        Draft { lane, digest, queue, to, folding, begun, read, last, next_digest: None }
    }

    pub fn read(&mut self, outbox: &mut Outbox) -> Progress {
        for _ in 0..READ_AT_ONCE {
            if self.is_full() || !self.has_more(outbox) {
                return Progress::Complete;
            }
            let Some(entry) = outbox.next(self.queue, self.read) else { return Progress::Waiting };
            match Notice::decode(&entry.message.payload) {
                Some(notice) => {
                    if self.lane.priority == Priority::Low {
                        self.next_digest = self.to.routine.awaits_digest(notice.time, self.begun);
                    }
                    if self.next_digest.is_some() {
                        return Progress::Complete;
                    }
                    self.digest.add(entry.number, notice);
                }
                None => {
                    outbox.discard(self.queue, entry.number..=entry.number, DropCause::Unreadable)
                }
            }
            self.read = entry.number;
        }
        Progress::Partial
    }

    /// Takes out of the queue what both began and ended in quiet hours. Says whether there was any.
    pub fn withdraw_passed(&self, outbox: &mut Outbox) -> bool {
        let subjects = self.digest.subjects().filter(|_| self.lane.priority == Priority::Normal);
        let passed = subjects.filter(|subject| subject.has_passed(&self.to.routine));
        let mut numbers =
            Vec::from_iter(passed.flat_map(|subject| subject.numbers.iter().copied()));
        // A queue gives up its oldest most cheaply.
        numbers.sort_unstable();
        numbers.iter().for_each(|&number| _ = outbox.withdraw(self.queue, number..=number));
        !numbers.is_empty()
    }

    pub fn extent(&self, outbox: &Outbox) -> Extent {
        let rest = match self.next_digest {
            Some(time) => Rest::AwaitsDigest(time),
            None if self.has_more(outbox) => Rest::DidNotFit,
            None => Rest::None,
        };
        Extent { through: self.read, rest }
    }

    fn is_full(&self) -> bool {
        let is_alone = self.folding == Folding::OneByOne && self.digest.count() == 1;
        let was_held = || self.to.routine.held_until(self.lane.priority, self.digest.first().time);
        is_alone && was_held().is_none() || self.digest.subjects().len() >= MAX_SUBJECTS
    }

    fn has_more(&self, outbox: &Outbox) -> bool {
        outbox.next_number(self.queue, self.read).is_some_and(|number| number <= self.last)
    }
}
