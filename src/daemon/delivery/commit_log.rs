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
use crate::io::clock::Clock;
use crate::io::outbox::{Entry, Outbox};
use crate::io::store::{self, Batch, Store, StoreHealth};
use crate::saved::{Changes, Namespace};

/// A batch of this size is written even if nobody waits for it.
const LARGE_BATCH_BYTES: usize = 1 << 20;
/// Past this size of the gathering batch, input waits for the disk.
const MAX_BATCH_BYTES: usize = 8 << 20;
/// In a flood, batches below this size are written at least so far apart.
const FLOOD_BATCH: (usize, Duration) = (256 << 10, Duration::from_millis(50));
/// How long a write may wait to share another's commit, where a kill before it could make the
/// gateway skip a reading or ring a phone twice.
pub(super) const SOON: Duration = Duration::from_millis(100);
/// How long a large journal, which is also held in memory, may wait to be folded.
const FOLD_WITHIN: Duration = Duration::from_secs(2);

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

enum Job {
    Commit(Batch),
    Fetch(Vec<u64>),
}

enum Reply {
    /// Hands the batch back, so that its buffer is used again.
    Committed {
        batch: Batch,
        health: StoreHealth,
        unfolded_bytes: usize,
    },
    Page(Vec<Entry>),
    Closed(StoreHealth),
}

impl CommitLog {
    pub fn start(store: Store, clock: Clock) -> io::Result<CommitLog> {
        let health = store.health().clone();
        let ((jobs, queue), (replier, replies)) =
            (std::sync::mpsc::channel(), mpsc::unbounded_channel());
        let thread = std::thread::Builder::new().name("store".to_owned());
        thread.spawn(move || serve(store, queue, replier))?;
        Ok(CommitLog {
            jobs,
            replies,
            clock,
            changes: Changes::default(),
            incidental: Changes::default(),
            gathering: Batch::default(),
            spare: Batch::default(),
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
        let last_number = outbox.write_to(&mut self.gathering);
        self.incidental.put(NAMESPACE, "clock", &self.clock.mark());
        self.incidental.put(NAMESPACE, "number", &last_number);
        self.gathering.take(&mut self.incidental);
        let batch = std::mem::replace(&mut self.gathering, std::mem::take(&mut self.spare));
        self.jobs.send(Job::Commit(batch)).ok();
        self.writing = Some(Write { commit: self.latest, last_number });
        (self.last_write, self.is_due, self.is_timer_set) = (Instant::now(), false, false);
    }

    /// Ready when a write has ended or become due, or when the outbox has got a page that it wanted.
    pub fn poll(&mut self, cx: &mut Context, outbox: &mut Outbox) -> Poll<()> {
        if let Some(numbers) = outbox.wanted_page() {
            self.jobs.send(Job::Fetch(numbers)).ok();
        }
        match self.replies.poll_recv(cx) {
            Poll::Ready(Some(Reply::Committed { mut batch, health, unfolded_bytes })) => {
                batch.clear();
                (self.spare, self.health) = (batch, health);
                self.finish_write(outbox, unfolded_bytes);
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

    fn finish_write(&mut self, outbox: &mut Outbox, unfolded_bytes: usize) {
        let Some(Write { commit, last_number }) = self.writing.take() else { return };
        self.stored = commit;
        self.announcer.send_replace(commit);
        outbox.stored(last_number);
        if self.health.failing.is_some() {
            self.write_within(store::RETRY_AFTER);
        } else if unfolded_bytes == 0 {
            outbox.folded(last_number);
        } else if unfolded_bytes >= store::FOLD_BYTES {
            self.write_within(FOLD_WITHIN);
        }
    }

    fn bytes(&self, outbox: &Outbox) -> usize {
        self.gathering.bytes() + outbox.unwritten_bytes()
    }

    fn last_started(&self) -> Commit {
        self.writing.map_or(self.stored, |write| write.commit)
    }
}

/// The store's thread.
fn serve(
    mut store: Store,
    jobs: std::sync::mpsc::Receiver<Job>,
    replies: mpsc::UnboundedSender<Reply>,
) {
    for job in jobs {
        let reply = match job {
            Job::Fetch(numbers) => Reply::Page(store.fetch(&numbers)),
            Job::Commit(batch) => {
                store.commit(&batch);
                let (health, unfolded_bytes) = (store.health().clone(), store.unfolded_bytes());
                Reply::Committed { batch, health, unfolded_bytes }
            }
        };
        replies.send(reply).ok();
    }
    // A log that was dropped and not closed leaves the file as a crash would.
    if !replies.is_closed() {
        replies.send(Reply::Closed(store.close())).ok();
    }
}
