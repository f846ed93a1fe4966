//! Side lanes of the outbox: stored like the rest, but delivered by some other task.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::sync::{mpsc, watch};

use super::outbox::Queue;
use crate::io::store::{Batch, Entry, Operation};

/// The bytes that one lane holds before it drops its oldest, so that a dead reader costs little.
const LANE_BYTES: usize = 8 << 20;

/// The reading end of a lane. An entry comes again after a restart until it has been retired.
pub struct Lane {
    name: Arc<str>,
    shared: watch::Sender<Shared>,
    changed: watch::Receiver<Shared>,
    retirements: mpsc::UnboundedSender<(Arc<str>, u64)>,
}

struct Shared {
    queue: Queue,
    /// Entries up to this number are on disk.
    safe: u64,
}

pub(super) struct Lanes {
    by_name: BTreeMap<Arc<str>, watch::Sender<Shared>>,
    /// Entries that are not on disk yet, in order.
    unsafe_yet: VecDeque<(u64, watch::Sender<Shared>)>,
    retirements: mpsc::UnboundedSender<(Arc<str>, u64)>,
    retired: mpsc::UnboundedReceiver<(Arc<str>, u64)>,
}

impl Lane {
    /// Waits for stored entries with a number above `after`, and returns the oldest `limit` of
    /// them. They stay in the lane, so 0 always starts from the oldest. Cancel-safe.
    pub async fn read(&mut self, after: u64, limit: usize) -> Vec<Entry> {
        loop {
            let entries = self.peek(after, limit);
            if !entries.is_empty() {
                return entries;
            }
            // This lane holds a sender itself, so the channel cannot close.
            self.changed.changed().await.ok();
        }
    }

    /// Like [`Lane::read`], without waiting.
    pub fn peek(&self, after: u64, limit: usize) -> Vec<Entry> {
        let shared = self.changed.borrow();
        let stored = shared.queue.after(after).take_while(|entry| entry.number <= shared.safe);
        stored.take(limit).cloned().collect()
    }

    /// Takes every entry up to this number out of the lane for good, and returns how many.
    pub fn retire(&self, through: u64) -> u64 {
        let (through, mut count) = (through.min(self.changed.borrow().safe), 0);
        self.shared.send_if_modified(|shared| {
            count = shared.queue.retire(through);
            count > 0
        });
        if count > 0 {
            self.retirements.send((self.name.clone(), through)).ok();
        }
        count
    }

    /// How many entries it holds.
    pub fn waiting(&self) -> usize {
        self.changed.borrow().queue.len()
    }
}

impl Lanes {
    pub fn new(stored: BTreeMap<String, VecDeque<Entry>>, safe: u64) -> Lanes {
        let lane = |(name, entries): (String, _)| {
            (name.into(), watch::Sender::new(Shared { queue: Queue::new(entries), safe }))
        };
        let (retirements, retired) = mpsc::unbounded_channel();
        let by_name = stored.into_iter().map(lane).collect();
        Lanes { by_name, unsafe_yet: VecDeque::new(), retirements, retired }
    }

    pub fn open(&mut self, name: &str) -> Lane {
        let (shared, retirements) = (self.shared(name), self.retirements.clone());
        Lane { name: name.into(), changed: shared.subscribe(), shared, retirements }
    }

    /// Returns how many older entries were dropped for this one.
    pub fn push(&mut self, lane: &str, entry: Entry, batch: &mut Batch) -> u64 {
        let (shared, number, mut dropped) = (self.shared(lane), entry.number, (0, None));
        shared.send_if_modified(|shared| {
            dropped = shared.queue.push(entry, LANE_BYTES);
            false
        });
        self.unsafe_yet.push_back((number, shared));
        if let Some(through) = dropped.1 {
            batch.push(Operation::Retire { lane, through });
        }
        dropped.0
    }

    /// Shows readers the entries up to the number that is on disk.
    pub fn release(&mut self, safe: u64) {
        while let Some((number, shared)) = self.unsafe_yet.pop_front_if(|(n, _)| *n <= safe) {
            shared.send_modify(|shared| shared.safe = number);
        }
    }

    /// Adds readers' retirements to the batch, and says whether there were any.
    pub fn poll_retired(&mut self, cx: &mut Context, batch: &mut Batch) -> bool {
        let mut any = false;
        while let Poll::Ready(Some((lane, through))) = self.retired.poll_recv(cx) {
            batch.push(Operation::Retire { lane: &lane, through });
            any = true;
        }
        any
    }

    pub fn names(&self) -> impl Iterator<Item = Arc<str>> {
        self.by_name.keys().cloned()
    }

    pub fn depth(&self) -> usize {
        self.by_name.values().map(|shared| shared.borrow().queue.len()).sum()
    }

    fn shared(&mut self, name: &str) -> watch::Sender<Shared> {
        let empty = || watch::Sender::new(Shared { queue: Queue::default(), safe: 0 });
        self.by_name.entry(name.into()).or_insert_with(empty).clone()
    }
}
