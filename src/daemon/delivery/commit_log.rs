//! The commit log: gathers changes into batches, which a thread of its own writes to the store.
//! While one batch is being written, the next one gathers.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use serde::Serialize;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, Sleep, sleep};

use super::NAMESPACE;
use super::outcomes::Outcomes;
use super::store_thread::{self, Job, Reply, StoreCall};
use crate::allowance::{Allowance, Rate};
use crate::io::clock::Clock;
use crate::io::outbox::Outbox;
use crate::io::store::{self, Batch, Store, StoreHealth};
use crate::log;
use crate::saved::{Changes, Namespace};

/// A batch of this size is written even if nobody waits for it.
const LARGE_BATCH_BYTES: usize = 1 << 20;
/// Past this size of the gathering batch, input waits for the disk. A larger one would be written
/// no faster, and takes several times its size in memory on its way.
const MAX_BATCH_BYTES: usize = 2 << 20;
/// In a flood, batches below this size are written at least so far apart.
const FLOOD_BATCH: (usize, Duration) = (256 << 10, Duration::from_millis(50));
/// How long a write may wait to share another's commit, where a kill before it could make the
/// gateway skip a reading or ring a phone twice.
pub(super) const SOON: Duration = Duration::from_millis(100);
/// So many deliveries are written within a second. On a busier site they share the next commit, or
/// wait a minute, as a write for each would double the wear on the card.
const PROMPT_OUTCOMES: Rate = Rate { per_day: 500, burst: 200 };

/// The serial number of a commit. A write that nobody waits for gets no new number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Commit(pub(super) u64);

pub(super) struct CommitLog {
    jobs: std::sync::mpsc::Sender<Job>,
    replies: mpsc::UnboundedReceiver<Reply>,
    clock: Clock,
    /// The effects of the present batch of input.
    changes: Changes,
    /// Records that nobody waits for, and that go with whichever write comes next.
    incidental: Changes,
    gathering: Batch,
    spare: Batch,
    /// The messages that have left the outbox since the last write.
    outcomes: Outcomes,
    outcome_writes: Allowance,
    /// What is to follow the next write.
    calls: Vec<StoreCall>,
    /// The commit that holds the latest effects.
    latest: Commit,
    writing: Option<Write>,
    stored: Commit,
    announcer: watch::Sender<Commit>,
    is_due: bool,
    last_write: Instant,
    timer: Pin<Box<Sleep>>,
    is_timer_set: bool,
    health: StoreHealth,
}

#[derive(Clone, Copy)]
struct Write {
    commit: Commit,
    /// The number of the last message of the outbox that it covers.
    last_number: u64,
}

impl CommitLog {
    /// `prefix` is that of the gateway's topics.
    pub fn start(store: Store, clock: Clock, prefix: &str) -> io::Result<CommitLog> {
        let health = store.health().clone();
        let (jobs, replies) = store_thread::start(store)?;
        Ok(CommitLog {
            jobs,
            replies,
            clock,
            changes: Changes::default(),
            incidental: Changes::default(),
            gathering: Batch::default(),
            spare: Batch::default(),
            outcomes: Outcomes::new(prefix),
            outcome_writes: Allowance::default(),
            calls: Vec::new(),
            latest: Commit::default(),
            writing: None,
            stored: Commit::default(),
            announcer: watch::Sender::default(),
            is_due: false,
            last_write: Instant::now(),
            timer: Box::pin(sleep(store::RETRY_AFTER)),
            is_timer_set: health.failing.is_some(),
            health,
        })
    }

    pub fn health(&self) -> &StoreHealth {
        &self.health
    }

    /// Records for the commit that ends the present batch of input.
    pub fn changes(&mut self) -> &mut Changes {
        &mut self.changes
    }

    /// Records that cause no write, but go with the next one. See [`CommitLog::write_within`].
    pub fn incidental(&mut self) -> &mut Changes {
        &mut self.incidental
    }

    /// Adds a record that is to be written [`SOON`].
    pub fn put_soon(&mut self, shelf: Namespace, key: &str, value: &impl Serialize) {
        self.incidental.put(shelf, key, value);
        self.write_within(SOON);
    }

    /// Adds an entry to the log. It goes with the next write, and causes one [`SOON`].
    pub fn append(&mut self, entry: &log::Entry) {
        if self.gathering.is_empty() {
            self.write_within(SOON);
        }
        self.gathering.log(entry);
    }

    /// Notes the time at which messages have left the outbox. Their entries in the log go with the
    /// write that removes them from the store.
    pub fn note_departures(&mut self, outbox: &mut Outbox) {
        let departures = outbox.take_departures();
        if departures.is_empty() {
            return;
        }
        let (now, were_none) = (self.clock.now(), self.outcomes.is_empty());
        self.outcomes.add(now.wall, departures);
        if were_none && !self.outcomes.is_empty() {
            let is_prompt = self.outcome_writes.try_spend(now.tick, PROMPT_OUTCOMES, 1);
            self.write_within(Duration::from_secs(if is_prompt { 1 } else { 60 }));
        }
    }

    /// Runs `job` on the store's thread, once all that has gathered is written. Commits wait for it.
    pub fn with_store(&mut self, job: StoreCall) {
        if self.gathering.is_empty() && self.outcomes.is_empty() {
            self.jobs.send(Job::Call(job)).ok();
        } else {
            self.calls.push(job);
            self.is_due = true;
        }
    }

    /// Ends a batch of input that has had effects, and makes their commit due.
    pub fn seal(&mut self) {
        self.gathering.take(&mut self.incidental);
        self.gathering.take(&mut self.changes);
        self.latest = Commit(self.last_started().0 + 1);
        self.is_due = true;
    }

    /// The commit that holds the latest effects.
    pub fn latest(&self) -> Commit {
        self.latest
    }

    /// The last commit that the store is done with. A failed one counts, because it is better to
    /// notify without a record than not at all.
    pub fn stored(&self) -> Commit {
        self.stored
    }

    /// Ends when the store is done with the latest commit.
    pub fn when_stored(&self) -> impl Future<Output = ()> + Send + use<> {
        let (mut stored, latest) = (self.announcer.subscribe(), self.latest);
        async move { _ = stored.wait_for(|stored| *stored >= latest).await }
    }

    /// Whether the gathering batch holds effects that someone waits for.
    pub fn has_effects(&self) -> bool {
        self.latest > self.last_started()
    }

    pub fn write_within(&mut self, delay: Duration) {
        let deadline = Instant::now() + delay;
        if delay.is_zero() {
            self.is_due = true;
        } else if !self.is_timer_set || deadline < self.timer.deadline() {
            self.timer.as_mut().reset(deadline);
            self.is_timer_set = true;
        }
    }

    /// Whether [`CommitLog::write`] should be called now.
    pub fn is_due(&self, outbox: &Outbox) -> bool {
        self.writing.is_none() && (self.is_due || self.bytes(outbox) > LARGE_BATCH_BYTES)
    }

    pub fn is_idle(&self) -> bool {
        self.writing.is_none() && !self.is_due && !self.has_effects()
    }

    /// Whether so much waits for the disk that no more input should be taken.
    pub fn is_overloaded(&self, outbox: &Outbox) -> bool {
        self.bytes(outbox) > MAX_BATCH_BYTES
    }

    /// Puts off the write that is due if it is small and the last one was just now, and says so.
    pub fn postpone(&mut self, outbox: &Outbox) -> bool {
        let (elapsed, (small, gap)) = (self.last_write.elapsed(), FLOOD_BATCH);
        let is_early = elapsed < gap && self.bytes(outbox) < small;
        if is_early {
            self.is_due = false;
            self.write_within(gap - elapsed);
        }
        is_early
    }

    /// Hands the store all that has gathered, with what has changed in the outbox.
    pub fn write(&mut self, outbox: &mut Outbox) {
        self.note_departures(outbox);
        let last_number = outbox.write_to(&mut self.gathering);
        self.incidental.put(NAMESPACE, "clock", &self.clock.mark());
        self.incidental.put(NAMESPACE, "number", &last_number);
        self.gathering.take(&mut self.incidental);
        let batch = std::mem::replace(&mut self.gathering, std::mem::take(&mut self.spare));
        self.jobs.send(Job::Commit(batch, self.outcomes.take())).ok();
        self.calls.drain(..).for_each(|call| _ = self.jobs.send(Job::Call(call)));
        self.writing = Some(Write { commit: self.latest, last_number });
        (self.last_write, self.is_due, self.is_timer_set) = (Instant::now(), false, false);
    }

    /// Ready when a write has ended or become due, or when the outbox has got a page that it wanted.
    pub fn poll(&mut self, cx: &mut Context, outbox: &mut Outbox) -> Poll<()> {
        if let Some(numbers) = outbox.wanted_page() {
            self.jobs.send(Job::Fetch(numbers)).ok();
        }
        match self.replies.poll_recv(cx) {
            Poll::Ready(Some(Reply::Progress { health, folded_through, committed })) => {
                self.health = health;
                match folded_through {
                    Some(number) => outbox.folded(number),
                    None => self.write_within(store::RETRY_AFTER),
                }
                if let Some(mut batch) = committed {
                    batch.clear();
                    self.spare = batch;
                    self.finish_write(outbox);
                }
            }
            Poll::Ready(Some(Reply::Page(page))) => outbox.load_page(page),
            _ if self.is_timer_set && self.timer.as_mut().poll(cx).is_ready() => {
                (self.is_timer_set, self.is_due) = (false, true);
            }
            _ => return Poll::Pending,
        }
        Poll::Ready(())
    }

    /// Writes what has gathered, and waits until the store has let go of its directory.
    pub async fn close(mut self, outbox: &mut Outbox) -> StoreHealth {
        self.write(outbox);
        let CommitLog { jobs, mut replies, mut health, .. } = self;
        drop(jobs);
        while let Some(reply) = replies.recv().await {
            if let Reply::Closed(last) = reply {
                health = last;
            }
        }
        health
    }

    fn finish_write(&mut self, outbox: &mut Outbox) {
        let Some(Write { commit, last_number }) = self.writing.take() else { return };
        self.stored = commit;
        self.announcer.send_replace(commit);
        outbox.stored(last_number);
    }

    fn bytes(&self, outbox: &Outbox) -> usize {
        self.gathering.bytes() + outbox.unwritten_bytes()
    }

    fn last_started(&self) -> Commit {
        self.writing.map_or(self.stored, |write| write.commit)
    }
}
