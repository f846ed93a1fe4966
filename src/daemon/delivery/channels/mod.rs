//! Channels for people. Each gives an occupant's notifications queues of their own, and sends
//! them by their priority, summarized and with retries. A channel itself only formats and sends.
//!
//! ```text
//! loop:   queue ─→ lane (when) ─→ draft (what) ─→ letter ─→ Channel::send     retire, or retry
//! thread:                                                        └→ the server ─┘
//! ```
#![cfg_attr(
    not(all(feature = "email", feature = "webhooks")),
    allow(dead_code, reason = "this build lacks a channel")
)]

mod channel;
mod destination;
mod draft;
#[cfg(feature = "email")]
mod email;
#[cfg(feature = "webhooks")]
mod http;
mod lane;
mod letter;
#[cfg(feature = "portal")]
mod push;
mod queue;
mod retry;
mod thread;
mod trial;
#[cfg(feature = "webhooks")]
mod webhook;

use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use foldhash::HashMap;
use tokio::time::{Instant, Sleep, sleep};

use channel::Recipient;
use draft::{Draft, LaneId, Progress};
use letter::Addressee;
pub use queue::ChannelStatus;
use queue::{ChannelQueue, Setup};
use thread::SendingThread;
pub use trial::{Trial, TrialResult};

use super::commit_log::CommitLog;
use crate::event::Name;
use crate::gateway::Notification;
use crate::io::clock::Clock;
use crate::io::outbox::{Message, Outbox, QueueId, Reader};
use crate::profile::Priority;
use crate::saved::Saved;
use crate::site::Site;
use crate::time::{Now, Span, Tick};

/// Every kind of channel, as the function that finds an occupant's recipients of that kind.
const KINDS: &[fn(&Site, &Name) -> Vec<Recipient>] = &[
    #[cfg(feature = "webhooks")]
    webhook::recipients,
    #[cfg(feature = "email")]
    email::recipients,
    #[cfg(feature = "portal")]
    push::recipients,
];
/// If the wall clock moves this far against the steady one, it has been set.
const CLOCK_STEP: Span = Span::seconds(1);

pub(super) struct Channels {
    clock: Clock,
    /// A moment on both clocks, from since the wall clock was last set.
    reference: Now,
    queues: BTreeMap<QueueId, ChannelQueue>,
    by_occupant: HashMap<Box<str>, Vec<QueueId>>,
    agenda: Agenda,
    timer: Pin<Box<Sleep>>,
    timer_due: Option<Tick>,
    /// There is none while no channel is configured.
    thread: Option<SendingThread>,
}

/// One track for urgent lanes, and then one for all others.
#[derive(Default)]
struct Agenda([Track; 2]);

#[derive(Default)]
struct Track {
    /// When to look at a lane again. An entry that is no longer right does no harm.
    schedule: BTreeSet<(Tick, LaneId)>,
    /// The message that is being put together. One at a time, so that memory stays bounded.
    draft: Option<Draft>,
}

/// Someone outside their tenancy has no channel.
fn recipients(site: &Site, occupant: &Name) -> Vec<Recipient> {
    let kinds = KINDS.iter().filter(|_| !site.config().occupants.is_away(occupant));
    kinds.flat_map(|recipients| recipients(site, occupant)).collect()
}

/// A test message for each of an occupant's channels.
pub fn trial(site: &Site, occupant: &Name, now: Now) -> Result<Trial, String> {
    Trial::new(site, occupant, recipients(site, occupant), now.wall)
}

impl Agenda {
    fn note(&mut self, queue: &ChannelQueue) {
        for (due, lane) in queue.dues() {
            self.0[usize::from(lane.priority != Priority::Urgent)].schedule.insert((due, lane));
        }
    }
}

impl Channels {
    /// Nothing is sent before [`Channels::configure`].
    pub fn restore(clock: Clock, saved: &Saved, outbox: &mut Outbox) -> Channels {
        let mut channels = Channels {
            clock,
            reference: clock.now(),
            queues: BTreeMap::new(),
            by_occupant: HashMap::default(),
            agenda: Agenda::default(),
            timer: Box::pin(sleep(Default::default())),
            timer_due: None,
            thread: None,
        };
        let lanes =
            Vec::from_iter(outbox.queues(Reader::Channels).map(|it| queue::parse_name(it.1)));
        for (name, destination) in destination::restore(saved) {
            channels.open(name, destination, outbox);
        }
        for (name, priority) in lanes {
            channels.open(name, Default::default(), outbox).open_lane(priority, outbox);
        }
        channels
    }

    pub fn configure(&mut self, site: &Site, outbox: &mut Outbox, log: &mut CommitLog) {
        let known = self.by_occupant.keys().filter_map(|name| Name::new(name).ok());
        for occupant in BTreeSet::from_iter(known.chain(site.occupant_names().cloned())) {
            self.configure_occupant(site, &occupant, outbox, log);
        }
        if self.queues.values().all(|queue| queue.setup().is_none()) {
            self.thread = None;
        }
    }

    pub fn configure_occupant(
        &mut self,
        site: &Site,
        occupant: &Name,
        outbox: &mut Outbox,
        log: &mut CommitLog,
    ) {
        self.abandon_drafts(occupant, outbox);
        let (now, mut configured, mut addressee) = (self.clock.tick(), Vec::new(), None);
        for recipient in recipients(site, occupant) {
            let to = addressee.get_or_insert_with(|| Arc::new(Addressee::new(site, occupant)));
            let is_muted = site.preferences(occupant).muted.contains(&recipient.kind);
            let queue =
                self.open(format!("{}/{occupant}", recipient.name()), Default::default(), outbox);
            queue.configure(now, Setup { recipient, to: Arc::clone(to), is_muted }, outbox, log);
            configured.push(queue.id());
        }
        for id in self.by_occupant.get(occupant.as_str()).into_iter().flatten() {
            let Some(queue) = self.queues.get_mut(id) else { continue };
            if !configured.contains(id) {
                queue.remove(now, outbox, log);
            }
            self.agenda.note(queue);
        }
    }

    /// Queues a notification for each channel of its occupant. `message` is called if there is any.
    pub fn notify(
        &mut self,
        it: &Notification,
        message: impl FnOnce() -> Message,
        outbox: &mut Outbox,
    ) {
        let Some(theirs) = self.by_occupant.get(it.profile.occupant()) else { return };
        let (now, message) = (self.clock.tick(), message());
        for id in theirs {
            if let Some(queue) = self.queues.get_mut(id)
                && queue.push(now, it, &message, outbox)
            {
                self.agenda.note(queue);
            }
        }
    }

    /// By channel.
    pub fn statuses_of(&self, occupant: &str, outbox: &Outbox) -> BTreeMap<String, ChannelStatus> {
        let theirs = self.by_occupant.get(occupant).into_iter().flatten();
        let queues = theirs.filter_map(|id| self.queues.get(id)).filter(|it| it.setup().is_some());
        queues.map(|queue| (queue.channel().to_owned(), queue.status(outbox))).collect()
    }

    #[cfg(feature = "web")]
    pub fn each_status(
        &self,
        outbox: &Outbox,
    ) -> Vec<(crate::profile::ChannelKind, ChannelStatus)> {
        let status =
            |queue: &ChannelQueue| Some((queue.setup()?.recipient.kind, queue.status(outbox)));
        self.queues.values().filter_map(status).collect()
    }

    /// Stops sending what was made for an occupant whose name has passed to someone else.
    pub fn forget(&mut self, occupant: &str, outbox: &mut Outbox, log: &mut CommitLog) {
        self.abandon_drafts(occupant, outbox);
        for id in self.by_occupant.get(occupant).into_iter().flatten() {
            self.queues.get_mut(id).into_iter().for_each(|queue| queue.forget(log));
        }
    }

    /// Takes in the outcomes of attempts, and begins those that are due.
    pub fn poll(&mut self, cx: &mut Context, outbox: &mut Outbox, log: &mut CommitLog) {
        // The drafts are the only readers that can be waiting, and they try again in any case.
        while outbox.pop_readable(Reader::Channels).is_some() {}
        if self.queues.is_empty() {
            return;
        }
        let now = self.read_clock();
        while let Some(Poll::Ready(sent)) = self.thread.as_mut().map(|thread| thread.poll(cx)) {
            if let Some(queue) = self.queues.get_mut(&sent.lane.channel) {
                queue.attempted(now, sent, outbox, log);
                self.agenda.note(queue);
            }
        }
        if (0..self.agenda.0.len()).any(|track| self.work_on(track, now, outbox, log)) {
            // The loop gets a turn between drafts and within a long one, to take readings.
            return cx.waker().wake_by_ref();
        }
        let idle = self.agenda.0.iter().filter(|track| track.draft.is_none());
        if let Some(due) = idle.filter_map(|track| Some(track.schedule.first()?.0)).min() {
            if self.timer_due.replace(due) != Some(due) {
                self.timer.as_mut().reset(Instant::now() + (due - now.tick).to_std());
            }
            if self.timer.as_mut().poll(cx).is_ready() {
                self.timer_due = None;
                cx.waker().wake_by_ref();
            }
        }
    }

    /// By occupant, and then by channel.
    pub fn statuses(&self, outbox: &Outbox) -> BTreeMap<Name, BTreeMap<String, ChannelStatus>> {
        let mut statuses = BTreeMap::<_, BTreeMap<_, _>>::new();
        for queue in self.queues.values() {
            if let Some(setup) = queue.setup() {
                let theirs = statuses.entry(setup.to.occupant.clone()).or_default();
                theirs.insert(queue.channel().to_owned(), queue.status(outbox));
            }
        }
        statuses
    }

    /// Each occupant whose last attempt has failed, with the channel and the error.
    pub fn failing(&self) -> impl Iterator<Item = (&str, (&str, &str))> {
        self.queues.values().filter_map(|it| Some((it.occupant(), (it.channel(), it.error()?))))
    }

    /// The channel of this name. If there is none, it is made with this destination.
    fn open(
        &mut self,
        name: String,
        destination: destination::Destination,
        outbox: &mut Outbox,
    ) -> &mut ChannelQueue {
        let new = ChannelQueue::new(name, destination, outbox);
        self.queues.entry(new.id()).or_insert_with(|| {
            self.by_occupant.entry(new.occupant().into()).or_default().push(new.id());
            new
        })
    }

    /// A board without a battery learns the time of day only some while after it has started.
    fn read_clock(&mut self) -> Now {
        let now = self.clock.now();
        if (self.reference.tick_of(now.wall) - now.tick).0.abs() > CLOCK_STEP.0 {
            self.reference = now;
            for queue in self.queues.values_mut() {
                queue.reconsider(now.tick);
                self.agenda.note(queue);
            }
        }
        now
    }

    /// Reads a part of a track's next message, and sends it if it is whole. Says whether it did.
    fn work_on(
        &mut self,
        track: usize,
        now: Now,
        outbox: &mut Outbox,
        log: &mut CommitLog,
    ) -> bool {
        let draft = self.agenda.0[track].draft.take();
        let Some(mut draft) = draft.or_else(|| self.next_draft(track, now, outbox, log)) else {
            return false;
        };
        let progress = draft.read(outbox);
        match (&progress, self.queues.get_mut(&draft.lane.channel)) {
            (Progress::Complete, Some(queue)) => {
                queue.send(now, draft, self.thread.get_or_insert_default(), outbox, log);
                self.agenda.note(queue);
            }
            (Progress::Complete, None) => {}
            _ => self.agenda.0[track].draft = Some(draft),
        }
        !matches!(progress, Progress::Waiting)
    }

    fn next_draft(
        &mut self,
        track: usize,
        now: Now,
        outbox: &mut Outbox,
        log: &mut CommitLog,
    ) -> Option<Draft> {
        loop {
            let schedule = &mut self.agenda.0[track].schedule;
            schedule.first().filter(|(due, _)| *due <= now.tick)?;
            let (_, lane) = schedule.pop_first()?;
            let Some(queue) = self.queues.get_mut(&lane.channel) else { continue };
            if queue.expire(now.tick, outbox, log) {
                self.close(lane.channel);
                continue;
            }
            let draft = queue.begin(now, lane, outbox);
            self.agenda.note(queue);
            if draft.is_some() {
                return draft;
            }
        }
    }

    fn close(&mut self, id: QueueId) {
        let Some(queue) = self.queues.remove(&id) else { return };
        let theirs = self.by_occupant.entry(queue.occupant().into()).or_default();
        theirs.retain(|other| *other != id);
        if theirs.is_empty() {
            self.by_occupant.remove(queue.occupant());
        }
    }

    /// A draft may hold notifications that must no longer go to its recipient.
    fn abandon_drafts(&mut self, occupant: &str, outbox: &mut Outbox) {
        for track in &mut self.agenda.0 {
            let Some(lane) = track.draft.as_ref().map(|draft| draft.lane) else { continue };
            if let Some(queue) =
                self.queues.get_mut(&lane.channel).filter(|it| it.occupant() == occupant)
            {
                let now = self.clock.tick();
                queue.start_over(now, lane.priority, outbox);
                track.draft = None;
                track.schedule.insert((now, lane));
            }
        }
    }
}
