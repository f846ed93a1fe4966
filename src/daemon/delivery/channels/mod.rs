//! Channels for people. Each gives an occupant's notifications a queue of their own, and sends
//! them paced, summarized and with retries. A [`Channel`] itself only formats and sends.
//!
//! ```text
//! loop:   queue ─→ pace (when) ─→ digest (what) ─→ Channel::format      retire, or retry
//! thread:                                                 └→ Channel::send ─┘
//! ```
#![cfg_attr(not(feature = "webhooks"), allow(dead_code, reason = "this build has no channel"))]

mod destination;
mod digest;
mod pace;
mod queue;
mod retry;
mod thread;
#[cfg(feature = "webhooks")]
mod webhook;

use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, Sleep, sleep};

use digest::Digest;
use queue::{ChannelQueue, Draft, Progress};
use retry::Failure;
use thread::SendingThread;

use super::commit_log::CommitLog;
use crate::config::Config;
use crate::event::Name;
use crate::gateway::Notification;
use crate::io::clock::Clock;
use crate::io::outbox::{Message, Outbox, QueueId, Reader};
use crate::saved::Saved;
use crate::time::{Now, Span, Tick};

/// Every kind of channel, as the function that finds its recipients in the configuration.
const KINDS: &[fn(&Config) -> Vec<Recipient>] = &[
    #[cfg(feature = "webhooks")]
    webhook::recipients,
];

/// One way to reach one person.
trait Channel: Send + Sync {
    fn format(&self, digest: &Digest, now: Timestamp) -> String;

    /// Runs on the channels' thread. `attempt` lets a channel serve working recipients first.
    fn send(self: Arc<Self>, message: String, attempt: Attempt) -> Sending;
}

type Sending = Pin<Box<dyn Future<Output = Result<(), Failure>> + Send>>;

#[derive(Clone, Copy, PartialEq)]
enum Attempt {
    First,
    AfterFailure,
}

/// An occupant's channel, as the configuration has it.
struct Recipient {
    /// Such as `webhook`. It begins the queue's name, so it is part of the stored format, and is
    /// neither `mqtt` nor `session`.
    kind: &'static str,
    occupant: Name,
    /// A hash of where messages go. Another address may be another person.
    address: u64,
    /// A hash of the other settings. When they change, a failing channel is tried again at once.
    settings: u64,
    /// Sets the pace. With none, each notification is sent by itself.
    quiet: Span,
    channel: Arc<dyn Channel>,
}

/// How one occupant's channel is doing. The counts are of notifications, and since the start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChannelStatus {
    pub waiting: usize,
    pub delivered: u64,
    pub dropped: u64,
    pub last_delivery: Option<Timestamp>,
    /// Why the last attempt failed. It holds no part of the address.
    pub error: Option<String>,
}

pub(super) struct Channels {
    clock: Clock,
    queues: BTreeMap<QueueId, ChannelQueue>,
    by_occupant: HashMap<Box<str>, Vec<QueueId>>,
    /// When to look at a queue again. An entry that is no longer right does no harm.
    schedule: BTreeSet<(Tick, QueueId)>,
    timer: Pin<Box<Sleep>>,
    timer_due: Option<Tick>,
    /// The message that is being put together. One at a time, so that memory stays bounded.
    draft: Option<Draft>,
    /// There is none while no channel is configured.
    thread: Option<SendingThread>,
}

impl Channels {
    /// Nothing is sent before [`Channels::configure`].
    pub fn restore(clock: Clock, saved: &Saved, outbox: &mut Outbox) -> Channels {
        let mut destinations = destination::restore(saved);
        for (_, name) in outbox.queues(Reader::Channels) {
            destinations.entry(name.to_owned()).or_default();
        }
        let queues = destinations.into_iter().map(|(name, it)| ChannelQueue::new(name, it, outbox));
        Channels {
            clock,
            queues: queues.map(|queue| (queue.id(), queue)).collect(),
            by_occupant: HashMap::default(),
            schedule: BTreeSet::new(),
            timer: Box::pin(sleep(Default::default())),
            timer_due: None,
            draft: None,
            thread: None,
        }
    }

    pub fn configure(&mut self, config: &Config, outbox: &mut Outbox, log: &mut CommitLog) {
        let (now, mut configured) = (self.clock.tick(), HashSet::default());
        self.abandon_draft(now);
        let all = KINDS.iter().flat_map(|recipients| recipients(config));
        for recipient in all.filter(|it| !config.occupants.is_away(&it.occupant)) {
            let name = format!("{}/{}", recipient.kind, recipient.occupant);
            let id = outbox.open(&name, &recipient.occupant);
            let new = || ChannelQueue::new(name, Default::default(), outbox);
            self.queues.entry(id).or_insert_with(new).configure(now, recipient, outbox, log);
            configured.insert(id);
        }
        self.by_occupant.clear();
        for (id, queue) in &mut self.queues {
            if !configured.contains(id) {
                queue.remove(now, outbox, log);
            }
            self.by_occupant.entry(queue.occupant().into()).or_default().push(*id);
            self.schedule.extend(queue.next_due().map(|due| (due, *id)));
        }
        if configured.is_empty() {
            self.thread = None;
        }
    }

    /// Queues a notification for each channel of its occupant.
    pub fn notify(&mut self, notification: &Notification, message: &Message, outbox: &mut Outbox) {
        for id in self.by_occupant.get(notification.profile.occupant()).into_iter().flatten() {
            if let Some(queue) = self.queues.get_mut(id) {
                outbox.push(*id, message.clone());
                queue.queued(self.clock.tick(), notification);
                self.schedule.extend(queue.next_due().map(|due| (due, *id)));
            }
        }
    }

    pub fn kinds_of(&self, occupant: &str) -> Vec<String> {
        let theirs = self.by_occupant.get(occupant).into_iter().flatten();
        theirs.filter_map(|id| Some(self.queues.get(id)?.kind()?.to_owned())).collect()
    }

    /// Stops sending what was made for an occupant whose name has passed to someone else.
    pub fn forget(&mut self, occupant: &str, log: &mut CommitLog) {
        self.abandon_draft(self.clock.tick());
        let theirs = self.queues.values_mut().filter(|queue| queue.occupant() == occupant);
        theirs.for_each(|queue| queue.forget(log));
    }

    /// Takes in the outcomes of attempts, and begins those that are due.
    pub fn poll(&mut self, cx: &mut Context, outbox: &mut Outbox, log: &mut CommitLog) {
        // The draft is the only reader that can be waiting, and it tries again in any case.
        while outbox.pop_readable(Reader::Channels).is_some() {}
        if self.queues.is_empty() {
            return;
        }
        let now = self.clock.now();
        while let Some(Poll::Ready(sent)) = self.thread.as_mut().map(|thread| thread.poll(cx)) {
            if let Some(queue) = self.queues.get_mut(&sent.queue) {
                queue.attempted(now, sent, outbox, log);
                self.schedule.extend(queue.next_due().map(|due| (due, queue.id())));
            }
        }
        if self.draft.is_none() {
            self.draft = self.next_draft(now.tick, outbox, log);
        }
        if let Some(draft) = &mut self.draft {
            match draft.read(outbox) {
                Progress::Waiting => return,
                Progress::Partial => {}
                Progress::Complete => self.send_draft(now, outbox),
            }
            // The loop gets a turn between drafts and within a long one, to take readings.
            cx.waker().wake_by_ref();
        } else if let Some(&(due, _)) = self.schedule.first() {
            if self.timer_due.replace(due) != Some(due) {
                self.timer.as_mut().reset(Instant::now() + (due - now.tick).to_std());
            }
            if self.timer.as_mut().poll(cx).is_ready() {
                self.timer_due = None;
                cx.waker().wake_by_ref();
            }
        }
    }

    pub fn statuses(&self, kind: &str, outbox: &Outbox) -> BTreeMap<Name, ChannelStatus> {
        let statuses = self.queues.values().filter_map(|queue| {
            let recipient = queue.recipient().filter(|recipient| recipient.kind == kind)?;
            Some((recipient.occupant.clone(), queue.status(outbox)))
        });
        statuses.collect()
    }

    /// Each occupant whose last attempt has failed, with the kind of channel and the error.
    pub fn failing(&self) -> impl Iterator<Item = (&str, (&str, &str))> {
        let queues = self.queues.values();
        queues.filter_map(|it| Some((it.occupant(), (it.recipient()?.kind, it.error()?))))
    }

    fn next_draft(&mut self, now: Tick, outbox: &mut Outbox, log: &mut CommitLog) -> Option<Draft> {
        while let Some(&(due, id)) = self.schedule.first().filter(|(due, _)| *due <= now) {
            self.schedule.remove(&(due, id));
            let Some(queue) = self.queues.get_mut(&id) else { continue };
            if queue.expire(now, outbox, log) {
                self.queues.remove(&id);
                continue;
            }
            let draft = queue.begin(now, outbox);
            self.schedule.extend(queue.next_due().map(|due| (due, id)));
            if draft.is_some() {
                return draft;
            }
        }
        None
    }

    fn send_draft(&mut self, now: Now, outbox: &mut Outbox) {
        let Some(draft) = self.draft.take() else { return };
        if let Some(queue) = self.queues.get_mut(&draft.queue()) {
            let thread = self.thread.get_or_insert_with(SendingThread::default);
            queue.send(now, draft, thread, outbox);
            self.schedule.extend(queue.next_due().map(|due| (due, queue.id())));
        }
    }

    /// The draft may hold notifications that must no longer go to its recipient.
    fn abandon_draft(&mut self, now: Tick) {
        if let Some(queue) = self.draft.take().and_then(|it| self.queues.get_mut(&it.queue())) {
            queue.start_over(now);
            self.schedule.insert((now, queue.id()));
        }
    }
}
