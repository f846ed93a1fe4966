//! Commits, on a thread of their own. While one is being written, the next one gathers.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use serde::Serialize;
use tokio::sync::mpsc;
use tokio::time::{Instant, Sleep, sleep};

use super::SHELF;
use crate::io::clock::Clock;
use crate::io::store::{self, Batch, Health, Store};
use crate::saved::Changes;

/// The size of a gathering batch past which input waits for the disk.
const MAX_BATCH_BYTES: usize = 8 << 20;

/// In a flood, commits are at least this far apart.
const FLOOD_GAP: Duration = Duration::from_millis(50);

/// How far the disk has come.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    /// Counts the commits that had effects.
    pub commit: u64,
    /// The number of the last outbox entry.
    pub number: u64,
}

pub(super) struct Scribe {
    batches: std::sync::mpsc::Sender<Batch>,
    written: mpsc::UnboundedReceiver<(Batch, Health)>,
    clock: Clock,
    gathering: Batch,
    spare: Batch,
    scratch: Changes,
    sealed: Progress,
    writing: Option<Progress>,
    safe: Progress,
    due: bool,
    last_write: Instant,
    timer: Pin<Box<Sleep>>,
    timer_set: bool,
}

impl Scribe {
    pub fn start(mut store: Store, clock: Clock, number: u64) -> io::Result<Scribe> {
        let failing = store.health().failing.is_some();
        let (batches, queue) = std::sync::mpsc::channel();
        let (reply, written) = mpsc::unbounded_channel();
        std::thread::Builder::new().name("store".to_owned()).spawn(move || {
            for batch in queue {
                store.commit(&batch);
                reply.send((batch, store.health().clone())).ok();
            }
            // A courier that was dropped rather than closed leaves the file as a crash would.
            if !reply.is_closed() {
                reply.send((Batch::default(), store.close())).ok();
            }
        })?;
        let progress = Progress { commit: 0, number };
        Ok(Scribe {
            batches,
            written,
            clock,
            gathering: Batch::default(),
            spare: Batch::default(),
            scratch: Changes::default(),
            sealed: progress,
            writing: None,
            safe: progress,
            due: false,
            last_write: Instant::now(),
            timer: Box::pin(sleep(store::RETRY_AFTER)),
            timer_set: failing,
        })
    }

    /// The gathering batch, for what may ride on whichever commit comes next.
    pub fn batch(&mut self) -> &mut Batch {
        &mut self.gathering
    }

    /// Adds one of the courier's own records.
    pub fn put(&mut self, key: &str, value: &impl Serialize) {
        self.scratch.put(SHELF, key, value);
        self.gathering.take(&mut self.scratch);
    }

    /// The gathering batch, for effects that must be written, with entries up to `number`.
    pub fn seal(&mut self, number: u64) -> &mut Batch {
        self.sealed = Progress { commit: self.started().commit + 1, number };
        self.due = true;
        &mut self.gathering
    }

    /// The commit that holds the latest effects.
    pub fn latest(&self) -> u64 {
        self.sealed.commit
    }

    pub fn safe(&self) -> Progress {
        self.safe
    }

    pub fn has_effects(&self) -> bool {
        self.sealed.commit > self.started().commit
    }

    pub fn write_within(&mut self, delay: Duration) {
        let deadline = Instant::now() + delay;
        if delay.is_zero() {
            self.due = true;
        } else if !self.timer_set || deadline < self.timer.deadline() {
            self.timer.as_mut().reset(deadline);
            self.timer_set = true;
        }
    }

    pub fn is_due(&self) -> bool {
        self.writing.is_none() && (self.due || self.gathering.bytes() > MAX_BATCH_BYTES / 8)
    }

    pub fn is_idle(&self) -> bool {
        self.writing.is_none() && !self.due && !self.has_effects()
    }

    pub fn is_swamped(&self) -> bool {
        self.gathering.bytes() > MAX_BATCH_BYTES
    }

    /// Puts the write that is due off for a moment if the last was just now, and says so.
    pub fn puts_off(&mut self) -> bool {
        let elapsed = self.last_write.elapsed();
        let is_early = elapsed < FLOOD_GAP && self.gathering.bytes() < MAX_BATCH_BYTES / 32;
        if is_early {
            self.due = false;
            self.write_within(FLOOD_GAP - elapsed);
        }
        is_early
    }

    pub fn write(&mut self) {
        self.last_write = Instant::now();
        self.put("clock", &self.clock.mark());
        let batch = std::mem::replace(&mut self.gathering, std::mem::take(&mut self.spare));
        self.batches.send(batch).ok();
        (self.writing, self.due, self.timer_set) = (Some(self.sealed), false, false);
    }

    /// Ready when a write has ended, with the store's health, or when one has become due.
    pub fn poll(&mut self, cx: &mut Context) -> Poll<Option<Health>> {
        if let Some(progress) = self.writing
            && let Poll::Ready(Some((mut batch, health))) = self.written.poll_recv(cx)
        {
            batch.clear();
            // Also after a failure: better to notify without a record than not at all.
            (self.spare, self.safe, self.writing) = (batch, progress, None);
            if health.failing.is_some() {
                self.write_within(store::RETRY_AFTER);
            }
            return Poll::Ready(Some(health));
        }
        if self.timer_set && self.timer.as_mut().poll(cx).is_ready() {
            (self.timer_set, self.due) = (false, true);
            return Poll::Ready(None);
        }
        Poll::Pending
    }

    /// Writes what has gathered, and waits until the store has let go of its directory.
    pub async fn close(mut self) -> Health {
        self.write();
        let Scribe { batches, mut written, .. } = self;
        drop(batches);
        let mut last = Health::default();
        while let Some((_, health)) = written.recv().await {
            last = health;
        }
        last
    }

    fn started(&self) -> Progress {
        self.writing.unwrap_or(self.safe)
    }
}
