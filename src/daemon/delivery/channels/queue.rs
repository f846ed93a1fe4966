//! One channel of one occupant: when its next messages go, and what follows each attempt.

use std::ops::RangeBounds;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::channel::Recipient;
use super::destination::{self, Destination};
use super::draft::{Draft, Extent, Folding, LaneId};
use super::lane::{Lane, State};
use super::letter::{Addressee, Attempt, Letter};
use super::retry::{Failure, FailureKind, Next, Retry};
use super::thread::{SendingThread, Sent};
use crate::daemon::delivery::commit_log::{CommitLog, SOON};
use crate::gateway::Notification;
use crate::io::outbox::{DropCause, Message, Outbox, QueueId};
use crate::log::{Entry, What};
use crate::messages::GATHER;
use crate::profile::Priority;
use crate::time::{Now, Span, Tick};

pub struct ChannelQueue {
    /// `CHANNEL/OCCUPANT`, as the queue for normal notifications is called in the outbox. The
    /// others are `CHANNEL!urgent/OCCUPANT` and `CHANNEL!low/OCCUPANT`.
    name: String,
    destination: Destination,
    /// There is none while the configuration lacks the channel.
    setup: Option<Setup>,
    /// The normal one first. The others are made when they are needed.
    lanes: Vec<Lane>,
    /// The server has asked for no message before this.
    not_before: Tick,
    status: ChannelStatus,
}

pub struct Setup {
    pub recipient: Recipient,
    pub to: Arc<Addressee>,
    /// The occupant wants only what is urgent on this channel.
    pub is_muted: bool,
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

/// The name of the channel that a queue of the outbox belongs to, and the priority that it holds.
pub fn parse_name(queue: &str) -> (String, Priority) {
    let (lane, occupant) = queue.split_once('/').unwrap_or_default();
    let (channel, priority) = lane.split_once('!').unwrap_or((lane, ""));
    let named = [Priority::Urgent, Priority::Low].into_iter().find(|it| it.name() == priority);
    (format!("{channel}/{occupant}"), named.unwrap_or_default())
}

impl ChannelQueue {
    pub fn new(name: String, destination: Destination, outbox: &mut Outbox) -> ChannelQueue {
        let queue = outbox.open(&name, name.split_once('/').unwrap_or_default().1);
        let lanes = vec![Lane::new(Priority::Normal, queue, Span::ZERO)];
        let (not_before, status) = (Tick(i64::MIN), ChannelStatus::default());
        ChannelQueue { name, destination, setup: None, lanes, not_before, status }
    }

    pub fn id(&self) -> QueueId {
        self.lanes[0].queue
    }

    /// Such as `email` or `webhook:team`.
    pub fn channel(&self) -> &str {
        self.name.split_once('/').unwrap_or_default().0
    }

    pub fn occupant(&self) -> &str {
        self.name.split_once('/').unwrap_or_default().1
    }

    pub fn setup(&self) -> Option<&Setup> {
        self.setup.as_ref()
    }

    pub fn error(&self) -> Option<&str> {
        self.status.error.as_deref()
    }

    pub fn status(&self, outbox: &Outbox) -> ChannelStatus {
        let dropped = self.lanes.iter().map(|lane| outbox.dropped(lane.queue)).sum();
        ChannelStatus { waiting: self.waiting(outbox), dropped, ..self.status.clone() }
    }

    /// The lane of this priority, which is made if there is none.
    pub fn open_lane(&mut self, priority: Priority, outbox: &mut Outbox) -> &mut Lane {
        let index = self.lanes.iter().position(|lane| lane.priority == priority);
        let index = index.unwrap_or_else(|| {
            let name = format!("{}!{}/{}", self.channel(), priority.name(), self.occupant());
            let queue = outbox.open(&name, self.occupant());
            self.lanes.reserve_exact(1);
            self.lanes.push(Lane::new(priority, queue, self.quiet()));
            self.lanes.len() - 1
        });
        &mut self.lanes[index]
    }

    pub fn configure(&mut self, now: Tick, new: Setup, outbox: &mut Outbox, log: &mut CommitLog) {
        let before = self.destination.clone();
        if let Some(lost) = self.destination.set(now, new.recipient.address, outbox.last_number()) {
            self.expire_all(lost, outbox);
        }
        if self.destination != before {
            self.save(log);
        }
        let identity = |Setup { recipient, .. }: &Setup| (recipient.address, recipient.settings);
        let is_same = self.setup.as_ref().map(identity) == Some(identity(&new));
        let is_rescheduled = self.setup.as_ref().is_none_or(|old| old.to.routine != new.to.routine);
        let (is_muted, due) = (new.is_muted, now + GATHER.min(new.recipient.quiet));
        self.setup = Some(new);
        if !is_same {
            self.reset();
        }
        for lane in &mut self.lanes {
            if is_muted && lane.priority != Priority::Urgent {
                outbox.withdraw(lane.queue, ..);
            } else if !is_same && outbox.len(lane.queue) > 0 {
                lane.state = State::Due(due);
            } else if is_rescheduled {
                lane.reconsider(now);
            }
        }
    }

    /// The configuration lacks the channel. Notifications are still queued, in case it returns.
    pub fn remove(&mut self, now: Tick, outbox: &Outbox, log: &mut CommitLog) {
        self.setup = None;
        self.reset();
        if self.destination.remove(now, outbox.last_number()) {
            self.save(log);
            if let waiting @ 1.. = self.waiting(outbox) {
                let (channel, occupant) = (self.channel(), self.occupant());
                tracing::warn!(
                    "{occupant} has no {channel} now; {waiting} wait an hour for its return"
                );
            }
        }
    }

    /// The queues have been emptied, because the occupant's name has passed to someone else.
    pub fn forget(&mut self, log: &mut CommitLog) {
        self.reset();
        self.destination.forget_former();
        self.save(log);
    }

    /// The wall clock has been set.
    pub fn reconsider(&mut self, now: Tick) {
        self.lanes.iter_mut().for_each(|lane| lane.reconsider(now));
    }

    /// Says whether that has changed when a message is due.
    pub fn push(
        &mut self,
        now: Tick,
        it: &Notification,
        message: &Message,
        outbox: &mut Outbox,
    ) -> bool {
        let is_muted = self.setup.as_ref().map(|setup| setup.is_muted);
        if is_muted == Some(true) && it.priority != Priority::Urgent {
            return false;
        }
        let lane = self.open_lane(it.priority, outbox);
        let due = lane.due();
        outbox.push(lane.queue, message.clone());
        if is_muted.is_some() {
            lane.pacing.heard(now, it);
        }
        lane.due() != due
    }

    /// When [`ChannelQueue::expire`] or [`ChannelQueue::begin`] will have something to do.
    pub fn dues(&self) -> impl Iterator<Item = (Tick, LaneId)> {
        let id = |priority| LaneId { channel: self.id(), priority };
        let due = move |lane: &Lane| Some((lane.due()?.max(self.not_before), id(lane.priority)));
        let expiry = self.destination.next_expiry().map(|due| (due, id(Priority::Normal)));
        self.lanes.iter().filter_map(due).chain(expiry)
    }

    /// Drops what has been kept long enough for an address that is gone. Says whether the channel
    /// itself has ended.
    pub fn expire(&mut self, now: Tick, outbox: &mut Outbox, log: &mut CommitLog) -> bool {
        if let Some(through) = self.destination.expire_former(now) {
            self.expire_all(..=through, outbox);
            self.save(log);
        }
        let Some(through) = self.destination.ended(now) else { return false };
        for lane in &self.lanes {
            // Those made after the removal were never owed to this channel, and are no loss.
            outbox.withdraw(lane.queue, through + 1..);
            outbox.close(lane.queue, DropCause::Expired);
        }
        log.incidental().delete(destination::NAMESPACE, &self.name);
        true
    }

    /// Begins a lane's next message, if it is due.
    pub fn begin(&mut self, now: Now, id: LaneId, outbox: &Outbox) -> Option<Draft> {
        let Setup { recipient, to, .. } = self.setup.as_ref()?;
        let lane = self.lanes.iter_mut().find(|lane| lane.priority == id.priority)?;
        lane.due().filter(|due| (*due).max(self.not_before) <= now.tick)?;
        if let Some(end) = to.routine.held_until(id.priority, now.wall) {
            lane.state = State::Held(now.tick_of(end));
            return None;
        }
        lane.pacing.sent(now.tick);
        lane.state = State::Drafting;
        let is_one_by_one = recipient.quiet == Span::ZERO && id.priority != Priority::Low;
        let folding = if is_one_by_one { Folding::OneByOne } else { Folding::All };
        let numbers = self.destination.readable_after() + 1..=outbox.last_number();
        Some(Draft::new(id, lane.queue, numbers, to.clone(), folding, now.wall))
    }

    /// Makes a lane's message due again, as its draft has been given up.
    pub fn start_over(&mut self, now: Tick, priority: Priority, outbox: &mut Outbox) {
        self.open_lane(priority, outbox).state = State::Due(now);
    }

    pub fn send(
        &mut self,
        now: Now,
        draft: Draft,
        thread: &mut SendingThread,
        outbox: &mut Outbox,
        log: &mut CommitLog,
    ) {
        let (priority, extent) = (draft.lane.priority, draft.extent(outbox));
        if draft.withdraw_passed(outbox) {
            log.write_within(SOON);
            return self.start_over(now.tick, priority, outbox);
        }
        let Some(setup) = self.setup.as_ref().filter(|_| draft.digest.count() > 0) else {
            return self.open_lane(priority, outbox).go_on(now, extent.rest);
        };
        let attempt = match (priority, self.error()) {
            (Priority::Urgent, _) => Attempt::Urgent,
            (_, None) => Attempt::First,
            (_, Some(_)) => Attempt::AfterFailure,
        };
        let letter =
            Letter { digest: &draft.digest, to: &setup.to, priority, attempt, now: now.wall };
        match thread.spawn(draft.lane, setup.recipient.channel.clone().send(&letter)) {
            Ok(task) => self.open_lane(priority, outbox).state = State::Sending { task, extent },
            Err(error) => {
                self.failed(now, priority, extent, Failure::unreached(error), outbox, log)
            }
        }
    }

    pub fn attempted(&mut self, now: Now, sent: Sent, outbox: &mut Outbox, log: &mut CommitLog) {
        let (first, priority) = (self.destination.readable_after() + 1, sent.lane.priority);
        let lane = self.open_lane(priority, outbox);
        let Some(extent) = lane.sent_by(sent.task) else { return };
        if let Err(failure) = sent.outcome {
            return self.failed(now, priority, extent, failure, outbox, log);
        }
        lane.go_on(now, extent.rest);
        lane.retry = Retry::default();
        let delivered = outbox.retire(lane.queue, first..=extent.through);
        self.status.delivered += delivered;
        self.status.last_delivery = Some(now.wall);
        log.write_within(SOON);
        if self.status.error.take().is_some() {
            tracing::info!("{} works again", self.title());
        }
        if self.destination.worked() {
            self.save(log);
        }
    }

    fn failed(
        &mut self,
        now: Now,
        priority: Priority,
        extent: Extent,
        Failure { kind, cause, .. }: Failure,
        outbox: &mut Outbox,
        log: &mut CommitLog,
    ) {
        if self.error().is_none() {
            tracing::warn!("{} is failing: {cause}", self.title());
        }
        // A server that stays down would otherwise fill the log.
        if self.error() != Some(&cause) {
            let entry = Entry::bare(now.wall, What::Delivery).occupant(self.occupant());
            let entry = match self.channel().split_once(':') {
                Some((kind, label)) => entry.with("channel", kind).with("label", label),
                None => entry.with("channel", self.channel()),
            };
            log.append(&entry.with("outcome", "failed").with("error", &cause));
            self.status.error = Some(cause);
        }
        let first = self.destination.readable_after() + 1;
        let lane = self.open_lane(priority, outbox);
        let wait = match lane.retry.failed(now.tick, extent.through, kind) {
            // Up to a quarter longer, so that channels which failed together do not retry together.
            Next::Wait(wait) => Span(wait.0 + fastrand::i64(0..=wait.0 / 4)),
            Next::Drop(through) => {
                outbox.discard(lane.queue, first..=through, DropCause::Refused);
                log.write_within(SOON);
                Span::ZERO
            }
        };
        lane.state = State::Due(now.tick + wait);
        if let FailureKind::Refused { retry_after: Some(_) } = kind {
            self.not_before = now.tick + wait;
        }
    }

    fn waiting(&self, outbox: &Outbox) -> usize {
        self.lanes.iter().map(|lane| outbox.len(lane.queue)).sum()
    }

    fn quiet(&self) -> Span {
        self.setup.as_ref().map_or(Span::ZERO, |setup| setup.recipient.quiet)
    }

    fn expire_all(&self, numbers: impl RangeBounds<u64> + Clone, outbox: &mut Outbox) {
        for lane in &self.lanes {
            outbox.discard(lane.queue, numbers.clone(), DropCause::Expired);
        }
    }

    fn reset(&mut self) {
        let quiet = self.quiet();
        self.lanes.iter_mut().for_each(|lane| lane.reset(quiet));
        (self.not_before, self.status.error) = (Tick(i64::MIN), None);
    }

    fn save(&self, log: &mut CommitLog) {
        log.put_soon(destination::NAMESPACE, &self.name, &self.destination);
    }

    /// Such as "the webhook of ada".
    fn title(&self) -> String {
        format!("the {} of {}", self.channel(), self.occupant())
    }
}
