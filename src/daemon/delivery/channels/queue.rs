//! One occupant's queue on one channel: when its next message goes, and what follows each attempt.

use tokio::task::AbortHandle;

use super::destination::{self, Destination};
use super::digest::{Digest, Published};
use super::pace::{GATHER, Pace};
use super::retry::{Failure, Next, Retry};
use super::thread::{SendingThread, Sent};
use super::{Attempt, ChannelStatus, Recipient};
use crate::daemon::delivery::commit_log::{CommitLog, SOON};
use crate::gateway::Notification;
use crate::io::outbox::{DropCause, Outbox, QueueId};
use crate::time::{Now, Span, Tick};

/// Notifications that are read into a digest in one turn of the loop.
const READ_AT_ONCE: usize = 128;
/// A digest ends at this many pairs of profile and sensor. The rest follow in another message.
const MAX_SUBJECTS: usize = 10_000;

pub struct ChannelQueue {
    /// The queue's name: the kind of channel, a `/` and the occupant.
    name: String,
    queue: QueueId,
    destination: Destination,
    /// There is none while the configuration lacks the channel.
    recipient: Option<Recipient>,
    pace: Pace,
    retry: Retry,
    state: State,
    status: ChannelStatus,
}

enum State {
    /// The pace says when the next message goes.
    Paced,
    /// The next message goes at this time, whatever the pace says.
    Due(Tick),
    Drafting,
    Sending {
        task: AbortHandle,
        extent: Extent,
    },
}

/// Which of the queue's notifications a message stands for.
#[derive(Clone, Copy)]
struct Extent {
    /// The number of the last.
    through: u64,
    /// Whether others were due as well, and did not fit.
    has_more: bool,
}

/// A message whose notifications are being read from the queue.
pub struct Draft {
    queue: QueueId,
    digest: Digest,
    /// The number of the last notification read, and of the last that is due.
    read: u64,
    last: u64,
    max_count: usize,
}

pub enum Progress {
    /// The next notification waits for its commit or for the disk.
    Waiting,
    Partial,
    Complete,
}

impl Draft {
    pub fn queue(&self) -> QueueId {
        self.queue
    }

    pub fn read(&mut self, outbox: &mut Outbox) -> Progress {
        for _ in 0..READ_AT_ONCE {
            let is_full =
                self.digest.count() >= self.max_count || self.digest.subjects() >= MAX_SUBJECTS;
            if is_full || !self.has_more(outbox) {
                return Progress::Complete;
            }
            let Some(entry) = outbox.next(self.queue, self.read) else { return Progress::Waiting };
            self.read = entry.number;
            match Published::read(&entry.message.payload) {
                Some(notification) => self.digest.add(notification),
                None => outbox.discard(self.queue, self.read..=self.read, DropCause::Unreadable),
            }
        }
        Progress::Partial
    }

    fn has_more(&self, outbox: &Outbox) -> bool {
        outbox.next_number(self.queue, self.read).is_some_and(|number| number <= self.last)
    }
}

impl ChannelQueue {
    pub fn new(name: String, destination: Destination, outbox: &mut Outbox) -> ChannelQueue {
        let queue = outbox.open(&name, name.split_once('/').unwrap_or_default().1);
        let (recipient, pace, retry, status) = Default::default();
        ChannelQueue {
            name,
            queue,
            destination,
            recipient,
            pace,
            retry,
            state: State::Paced,
            status,
        }
    }

    pub fn id(&self) -> QueueId {
        self.queue
    }

    /// `None` while the configuration lacks the channel.
    pub fn kind(&self) -> Option<&'static str> {
        self.recipient.as_ref().map(|recipient| recipient.kind)
    }

    pub fn occupant(&self) -> &str {
        self.name.split_once('/').unwrap_or_default().1
    }

    pub fn recipient(&self) -> Option<&Recipient> {
        self.recipient.as_ref()
    }

    pub fn error(&self) -> Option<&str> {
        self.status.error.as_deref()
    }

    pub fn status(&self, outbox: &Outbox) -> ChannelStatus {
        let (waiting, dropped) = (outbox.len(self.queue), outbox.dropped(self.queue));
        ChannelStatus { waiting, dropped, ..self.status.clone() }
    }

    pub fn configure(
        &mut self,
        now: Tick,
        new: Recipient,
        outbox: &mut Outbox,
        log: &mut CommitLog,
    ) {
        let before = self.destination.clone();
        if let Some(lost) = self.destination.set(now, new.address, outbox.last_number()) {
            outbox.discard(self.queue, lost, DropCause::Expired);
        }
        if self.destination != before {
            self.save(log);
        }
        let identity = |recipient: &Recipient| (recipient.address, recipient.settings);
        if self.recipient.as_ref().map(identity) != Some(identity(&new)) {
            self.reset();
            if outbox.len(self.queue) > 0 {
                self.start_over(now + GATHER.min(new.quiet));
            }
        }
        self.recipient = Some(new);
    }

    /// The configuration lacks the channel. Notifications are still queued, in case it returns.
    pub fn remove(&mut self, now: Tick, outbox: &Outbox, log: &mut CommitLog) {
        self.reset();
        self.recipient = None;
        if self.destination.remove(now, outbox.last_number()) {
            self.save(log);
            if let waiting @ 1.. = outbox.len(self.queue) {
                let (kind, occupant) = self.name.split_once('/').unwrap_or_default();
                tracing::warn!(
                    "{occupant} has no {kind} now; {waiting} wait an hour for its return"
                );
            }
        }
    }

    /// The queue has been emptied, because the occupant's name has passed to someone else.
    pub fn forget(&mut self, log: &mut CommitLog) {
        self.reset();
        self.destination.forget_former();
        self.save(log);
    }

    pub fn queued(&mut self, now: Tick, notification: &Notification) {
        if let Some(recipient) = &self.recipient {
            let Notification { kind, profile, sensor, .. } = notification;
            self.pace.heard(
                now,
                recipient.quiet,
                profile.id(),
                (&sensor.gateway, &sensor.name),
                *kind,
            );
        }
    }

    /// When [`ChannelQueue::expire`] or [`ChannelQueue::begin`] will have something to do.
    pub fn next_due(&self) -> Option<Tick> {
        self.message_due().into_iter().chain(self.destination.next_expiry()).min()
    }

    /// Drops what has been kept long enough for an address that is gone. Says whether the queue
    /// itself has ended.
    pub fn expire(&mut self, now: Tick, outbox: &mut Outbox, log: &mut CommitLog) -> bool {
        if let Some(through) = self.destination.expire_former(now) {
            outbox.discard(self.queue, ..=through, DropCause::Expired);
            self.save(log);
        }
        let Some(through) = self.destination.ended(now) else { return false };
        // Those made after the removal were never owed to this channel, and are no loss.
        outbox.withdraw(self.queue, through + 1..);
        outbox.close(self.queue, DropCause::Expired);
        log.incidental().delete(destination::NAMESPACE, &self.name);
        true
    }

    /// Begins the next message, if it is due. It takes along all that waits.
    pub fn begin(&mut self, now: Tick, outbox: &Outbox) -> Option<Draft> {
        self.message_due().filter(|due| *due <= now)?;
        let quiet = self.recipient.as_ref()?.quiet;
        if self.pace.due().is_some() {
            self.pace.sent(now, quiet);
        }
        self.state = State::Drafting;
        Some(Draft {
            queue: self.queue,
            digest: Digest::default(),
            read: self.destination.readable_after(),
            last: outbox.last_number(),
            max_count: if quiet == Span::ZERO { 1 } else { usize::MAX },
        })
    }

    /// Makes a message due, with all that waits.
    pub fn start_over(&mut self, due: Tick) {
        self.state = State::Due(due);
    }

    pub fn send(
        &mut self,
        now: Now,
        draft: Draft,
        thread: &mut SendingThread,
        outbox: &mut Outbox,
    ) {
        self.state = State::Paced;
        let Some(recipient) = self.recipient.as_ref().filter(|_| draft.digest.count() > 0) else {
            return;
        };
        let extent = Extent { through: draft.read, has_more: draft.has_more(outbox) };
        let message = recipient.channel.format(&draft.digest, now.wall);
        let attempt = if self.error().is_some() { Attempt::AfterFailure } else { Attempt::First };
        match thread.spawn(self.queue, recipient.channel.clone().send(message, attempt)) {
            Ok(task) => self.state = State::Sending { task, extent },
            Err(error) => self.failed(now.tick, extent, &Failure::unreached(error), outbox),
        }
    }

    pub fn attempted(&mut self, now: Now, sent: Sent, outbox: &mut Outbox, log: &mut CommitLog) {
        let extent = match &self.state {
            State::Sending { task, extent } if task.id() == sent.task => *extent,
            // The settings have changed since the attempt began.
            _ => return,
        };
        if let Err(failure) = sent.outcome {
            return self.failed(now.tick, extent, &failure, outbox);
        }
        self.state = if extent.has_more { State::Due(now.tick) } else { State::Paced };
        self.retry = Retry::default();
        let first = self.destination.readable_after() + 1;
        self.status.delivered += outbox.retire(self.queue, first..=extent.through);
        self.status.last_delivery = Some(now.wall);
        log.write_within(SOON);
        if self.status.error.take().is_some() {
            tracing::info!("{} works again", self.title());
        }
        if self.destination.worked() {
            self.save(log);
        }
    }

    fn failed(&mut self, now: Tick, extent: Extent, failure: &Failure, outbox: &mut Outbox) {
        if self.status.error.replace(failure.cause.clone()).is_none() {
            tracing::warn!("{} is failing: {}", self.title(), failure.cause);
        }
        let wait = match self.retry.failed(now, extent.through, failure.kind) {
            // Up to a quarter longer, so that channels which failed together do not retry together.
            Next::Wait(wait) => Span(wait.0 + fastrand::i64(0..=wait.0 / 4)),
            Next::Drop(through) => {
                let first = self.destination.readable_after() + 1;
                outbox.discard(self.queue, first..=through, DropCause::Refused);
                Span::ZERO
            }
        };
        self.state = State::Due(now + wait);
    }

    fn message_due(&self) -> Option<Tick> {
        match self.state {
            State::Paced => self.pace.due(),
            State::Due(due) => Some(due),
            State::Drafting | State::Sending { .. } => None,
        }
    }

    /// Ends the attempt that is under way, and forgets the pace and the failures.
    fn reset(&mut self) {
        if let State::Sending { task, .. } = std::mem::replace(&mut self.state, State::Paced) {
            task.abort();
        }
        (self.pace, self.retry, self.status.error) = Default::default();
    }

    fn save(&self, log: &mut CommitLog) {
        log.put_soon(destination::NAMESPACE, &self.name, &self.destination);
    }

    /// Such as "the webhook of ada".
    fn title(&self) -> String {
        format!("the {}", self.name.replacen('/', " of ", 1))
    }
}
