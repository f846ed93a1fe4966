//! Sessions, subscriptions and retained messages, and the way of a message through them. The
//! router knows nothing of packets or connections but their ids.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Packet, Publish};
use serde::Deserialize;

use super::authenticator::{Authenticator, Identity, split_shared};
use super::publication::{Envelope, Publication, StoredPayload};
use super::retained::RetainedMessages;
use super::session::{Past, Presence, Record, Session, SubscriptionOptions};
use super::session_queue::{Receiver, SendOptions, SessionQueue};
use super::sessions::{self, Sessions};
use super::subscriptions::{Query, Subscriptions, delivery};
use super::{ConnectionId, SessionKey, Turn};
use crate::allowance::{Allowance, Rate};
use crate::io::outbox::{DropCause, Outbox, QueueId, Rank, Reader};
use crate::saved::{Changes, Namespace, Saved};
use crate::time::{Span, Tick};
use crate::topics::Topic;

/// In format 1 of the store, the messages that sessions were owed, keyed by `NUMBER/CLIENT`.
const FORMAT_1_QUEUES: Namespace = "broker-queue";
const QUEUE_PREFIX: &str = "session/";

/// For one session. Home Assistant makes one for each sensor and each profile that it is shown.
const MAX_SUBSCRIPTIONS: usize = 8192;
/// The length of all filters of one session, if its account is only an occupant's.
const MAX_OCCUPANT_FILTER_BYTES: usize = 16 << 10;

/// The longest that a change to a session is deferred.
const SAVE_INTERVAL: Span = Span::minutes(15);
/// Clients' retained and queued messages are stored within a tick while they are rare, and
/// otherwise every 15 minutes. A commit for each would wear out the disk at a building's pace.
const PROMPT_SAVES: Rate = Rate { per_day: 96, burst: 60 };

pub struct Router {
    sessions: Sessions,
    subscriptions: Subscriptions,
    retained: RetainedMessages,
    by_queue: HashMap<QueueId, SessionKey>,
    /// The beginning of the topics of notifications, up to the occupant's name.
    notify_prefix: String,
    /// The sessions that the message in hand goes to.
    found: Vec<(SessionKey, SendOptions)>,
    /// Connections that may have something new to send.
    woken: BTreeSet<ConnectionId>,
    due_wills: Vec<(Arc<Identity>, Publish)>,
    /// No session expires and no will falls due before this.
    next_expiry: Tick,
    /// Whether some connected subscriber may not have taken all that it was sent.
    is_busy: bool,
    saving: Saving,
}

struct Saving {
    /// A connected subscriber waits for a commit.
    is_commit_awaited: bool,
    /// The outbox has clients' messages that no commit was asked for.
    has_unsaved_messages: bool,
    is_due: bool,
    prompt_saves: Allowance,
    next_interval: Tick,
}

/// Where a message comes from, which decides where it waits.
#[derive(Clone, Copy)]
pub enum Producer {
    /// The gateway's, which may leave only after the commit that stores it.
    Notification(Rank),
    /// The gateway's, of which only the latest for each topic matters.
    State,
    /// A client's, a will, or one of the gateway's with QoS 0.
    Other(Option<SessionKey>),
}

/// Why a session ends.
#[derive(Clone, Copy)]
pub enum Ending {
    /// Its client wants nothing that is still queued, so that is no loss.
    Unwanted,
    Lost(DropCause),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Subscribed {
    New,
    Replaced,
    Unchanged,
}

#[derive(Deserialize)]
struct Format1Message {
    topic: Arc<str>,
    payload: StoredPayload,
}

impl Router {
    /// Takes over what an earlier run left. What that changes in the store goes into `changes`.
    pub fn restore(
        saved: &Saved,
        authenticator: &Authenticator,
        prefix: &str,
        changes: &mut Changes,
        turn: &mut Turn,
    ) -> Router {
        let mut router = Router {
            sessions: Sessions::default(),
            subscriptions: Subscriptions::default(),
            retained: RetainedMessages::restore(saved),
            by_queue: HashMap::default(),
            notify_prefix: Topic::Notify.of(prefix, ""),
            found: Vec::new(),
            woken: BTreeSet::new(),
            due_wills: Vec::new(),
            next_expiry: turn.now.tick,
            is_busy: false,
            saving: Saving {
                is_commit_awaited: false,
                has_unsaved_messages: false,
                is_due: false,
                prompt_saves: Allowance::default(),
                next_interval: turn.now.tick + SAVE_INTERVAL,
            },
        };
        for (client_id, record) in saved.read::<Record>(sessions::NAMESPACE) {
            let identity = authenticator.identity(record.user.as_deref());
            let key = router.sessions.insert_stored(Session {
                expiry_seconds: record.expiry_seconds(),
                past: Past::Restored,
                ..Session::new(client_id.into(), identity, turn.now.tick)
            });
            for (filter, options) in record.subscriptions() {
                router.add_subscription(key, filter, options, turn.outbox);
            }
        }
        router.take_over_queues(saved, changes, turn.outbox);
        router
    }

    pub fn sessions(&self) -> &Sessions {
        &self.sessions
    }

    pub fn session_mut(&mut self, key: SessionKey) -> Option<&mut Session> {
        self.sessions.get_mut(key)
    }

    pub fn queue_mut(&mut self, key: SessionKey) -> Option<&mut SessionQueue> {
        self.sessions.get_mut(key)?.queue.as_deref_mut()
    }

    pub fn retained(&self) -> &RetainedMessages {
        &self.retained
    }

    pub fn retained_mut(&mut self) -> &mut RetainedMessages {
        &mut self.retained
    }

    pub fn begin_session(&mut self, session: Session) -> SessionKey {
        self.sessions.insert(session)
    }

    /// Changes how long a session outlasts its connection.
    pub fn set_expiry(&mut self, key: SessionKey, seconds: u32, now: Tick) {
        if let Some(session) = self.sessions.get_mut(key)
            && std::mem::replace(&mut session.expiry_seconds, seconds) != seconds
        {
            self.sessions.note_change(key, now);
        }
    }

    pub fn attach(&mut self, key: SessionKey, connection: ConnectionId, outbox: &mut Outbox) {
        let Some(session) = self.sessions.get_mut(key) else { return };
        session.presence = Presence::Connected(connection);
        if let Some(queue) = &mut session.queue {
            queue.connected(outbox);
            self.is_busy = true;
        }
    }

    /// The session's connection has ended.
    pub fn detach(&mut self, key: SessionKey, turn: &mut Turn) {
        let Some(session) = self.sessions.get_mut(key) else { return };
        if !session.is_persistent() {
            return self.end_session(key, Ending::Unwanted, turn);
        }
        session.presence = Presence::Away { since: turn.now.tick };
        if let Some(queue) = &mut session.queue {
            queue.disconnected(turn.outbox);
            self.saving.has_unsaved_messages |= queue.has_unsent_spill(turn.outbox);
        }
        if let Some(will) = session.will.take_if(|will| will.delay == Span::ZERO) {
            self.due_wills.push((session.identity.clone(), will.publish));
        }
        let dues = session.expires_at().into_iter().chain(session.will_due_at());
        self.next_expiry = dues.fold(self.next_expiry, Tick::min);
    }

    /// The session must have no connection any more.
    pub fn end_session(&mut self, key: SessionKey, ending: Ending, turn: &mut Turn) {
        self.sessions.note_change(key, turn.now.tick);
        let Some(session) = self.sessions.remove(key) else { return };
        session.subscriptions.keys().for_each(|filter| self.subscriptions.remove(key, filter));
        if let Some(queue) = session.queue {
            self.by_queue.remove(&queue.id());
            close_queue(queue.id(), ending, turn.outbox);
        }
        self.due_wills.extend(session.will.map(|will| (session.identity, will.publish)));
    }

    /// `None` if there is no room. [`Router::note_change`] must follow,
    /// here and after [`Router::unsubscribe`].
    pub fn subscribe(
        &mut self,
        key: SessionKey,
        filter: &str,
        options: SubscriptionOptions,
        outbox: &mut Outbox,
    ) -> Option<Subscribed> {
        let session = self.sessions.get(key)?;
        let has_room = || {
            let filter_bytes = || session.subscriptions.keys().map(|it| it.len()).sum::<usize>();
            session.subscriptions.len() < MAX_SUBSCRIPTIONS
                && self.subscriptions.has_room_for(filter)
                && (!session.identity.is_occupant_only
                    || filter_bytes() + filter.len() <= MAX_OCCUPANT_FILTER_BYTES)
        };
        let outcome = match session.subscriptions.get(filter) {
            Some(earlier) if *earlier == options => return Some(Subscribed::Unchanged),
            Some(_) => Subscribed::Replaced,
            None if has_room() => Subscribed::New,
            None => return None,
        };
        self.add_subscription(key, filter, options, outbox);
        Some(outcome)
    }

    /// Says whether the session had the filter.
    pub fn unsubscribe(&mut self, key: SessionKey, filter: &str) -> bool {
        let removed = self.sessions.get_mut(key).and_then(|it| it.subscriptions.remove(filter));
        removed.inspect(|_| self.subscriptions.remove(key, filter)).is_some()
    }

    /// Notes that a session's subscriptions have changed, and says whether the next
    /// [`Router::save`] stores them.
    pub fn note_change(&mut self, key: SessionKey, now: Tick) -> bool {
        self.sessions.note_change(key, now)
    }

    /// Sends a session the retained messages that a filter matches.
    pub fn send_retained(
        &mut self,
        key: SessionKey,
        filter: &str,
        options: SubscriptionOptions,
        now: Timestamp,
    ) {
        let Some(queue) = self.sessions.get_mut(key).and_then(|it| it.queue.as_mut()) else {
            return;
        };
        for publication in self.retained.matching(filter, now) {
            queue.mark_due(publication.topic.clone(), delivery(options, true));
            self.is_busy = true;
        }
    }

    /// Gives a message to the sessions that subscribe to its topic. `make` is not called if there
    /// are none.
    pub fn route(
        &mut self,
        topic: &str,
        retain: bool,
        origin: Producer,
        outbox: &mut Outbox,
        make: impl FnOnce() -> Publication,
    ) {
        let is_connected = &|key| self.sessions.get(key).and_then(Session::connection).is_some();
        let publisher = if let Producer::Other(publisher) = origin { publisher } else { None };
        self.subscriptions.find(&Query { topic, retain, publisher, is_connected }, &mut self.found);
        if self.found.is_empty() {
            return;
        }
        let (publication, mut found) = (make(), std::mem::take(&mut self.found));
        for (key, delivery) in found.drain(..) {
            self.deliver(key, &publication, delivery, origin, outbox);
        }
        self.found = found;
    }

    pub fn next_packet(
        &mut self,
        key: SessionKey,
        max_in_flight: usize,
        max_packet_bytes: usize,
        turn: &mut Turn,
    ) -> Option<Packet> {
        let Session { identity, queue, .. } = self.sessions.get_mut(key)?;
        // The account may have lost a right since the message was queued.
        let accepts = &|topic: &str, publish: &Publish| {
            identity.may_read(topic) && publish.size() <= max_packet_bytes
        };
        let (queue, receiver) = (queue.as_mut()?, Receiver { max_in_flight, accepts });
        let packet = queue.next_packet(&receiver, &self.retained, turn);
        // Only a subscriber that could take more is worth a commit. One that has stalled would
        // otherwise cause one for each reading.
        self.saving.is_commit_awaited |= packet.is_none()
            && self.saving.has_unsaved_messages
            && queue.has_room(&receiver)
            && queue.has_unsent_spill(turn.outbox);
        packet
    }

    pub fn wake(&mut self, connection: ConnectionId) {
        self.woken.insert(connection);
    }

    /// A connection that may have something new to send.
    pub fn pop_woken(&mut self, outbox: &mut Outbox) -> Option<ConnectionId> {
        self.woken.pop_first().or_else(|| {
            std::iter::from_fn(|| outbox.pop_readable(Reader::Sessions))
                .find_map(|queue| self.sessions.get(*self.by_queue.get(&queue)?)?.connection())
        })
    }

    pub fn pop_due_will(&mut self) -> Option<(Arc<Identity>, Publish)> {
        self.due_wills.pop()
    }

    pub fn discard_wills(&mut self) {
        self.sessions.iter_mut().for_each(|session| session.will = None);
    }

    /// Whether some connected subscriber may not have taken all that it was sent.
    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    /// Whether connected subscribers have taken all that they are going to.
    pub fn is_settled(&self, outbox: &Outbox) -> bool {
        let connected = self.sessions.iter().filter(|(_, it)| it.connection().is_some());
        connected.filter_map(|(_, it)| it.queue.as_ref()).all(|queue| queue.is_settled(outbox))
    }

    /// Frees the memory that a session's queue takes.
    pub fn shed(&mut self, key: SessionKey, outbox: &mut Outbox) {
        self.queue_mut(key).into_iter().for_each(|queue| queue.shed(outbox));
        self.saving.is_commit_awaited = true;
    }

    /// To be called every second or two.
    pub fn tick(&mut self, turn: &mut Turn) {
        let now = turn.now.tick;
        if self.is_busy {
            let connected = self.sessions.iter_mut().filter(|it| it.connection().is_some());
            connected.filter_map(|it| it.queue.as_mut()).for_each(|queue| queue.tick(turn.outbox));
            self.is_busy = !self.is_settled(turn.outbox);
        }
        if now >= self.next_expiry {
            self.expire(turn);
        }
        if now >= self.saving.next_interval {
            self.saving.next_interval = now + SAVE_INTERVAL;
            self.sessions.stop_deferring();
        }
        if self.saving.has_unsaved_messages || self.retained.has_unsaved() {
            self.saving.is_due |= self.saving.prompt_saves.try_spend(now, PROMPT_SAVES, 1);
        }
    }

    /// Makes the next [`Router::save`] store everything.
    pub fn save_all_soon(&mut self) {
        self.sessions.stop_deferring();
        self.saving.is_due = true;
    }

    /// Adds what is due to be stored, and says whether a commit should follow at once.
    pub fn save(&mut self, changes: &mut Changes) -> bool {
        let saving = &mut self.saving;
        let wants_commit = saving.is_due || saving.is_commit_awaited || self.sessions.has_changes();
        if wants_commit {
            self.sessions.save(changes);
            if saving.is_due {
                self.retained.save(changes);
            }
            (saving.is_due, saving.is_commit_awaited, saving.has_unsaved_messages) =
                Default::default();
        }
        wants_commit
    }

    fn deliver(
        &mut self,
        key: SessionKey,
        publication: &Publication,
        delivery: SendOptions,
        origin: Producer,
        outbox: &mut Outbox,
    ) {
        let Some(session) = self.sessions.get_mut(key) else { return };
        let connection = session.connection();
        let Some(queue) = &mut session.queue else { return };
        let is_assured = ![delivery.max_qos, publication.envelope.qos].contains(&QoS::AtMostOnce);
        if connection.is_none() && !is_assured {
            return;
        }
        self.is_busy |= connection.is_some();
        match origin {
            Producer::Notification(rank) => {
                queue.push_stored(delivery.apply(publication), rank, outbox);
                // The outbox wakes the connection after the commit.
                return self.sessions.stop_deferring_one(key);
            }
            Producer::State => queue.mark_due(publication.topic.clone(), delivery),
            Producer::Other(_) => {
                if publication.envelope.retain {
                    // This is the retained message now, which must not arrive twice.
                    queue.unmark_due(&publication.topic);
                }
                let copy = delivery.apply(publication);
                if connection.is_none() {
                    queue.spill(copy, outbox);
                    self.saving.has_unsaved_messages = true;
                } else if is_assured {
                    self.saving.has_unsaved_messages |= queue.push_assured(copy, outbox);
                } else {
                    queue.push_volatile(copy, outbox);
                }
            }
        }
        self.woken.extend(connection);
    }

    fn add_subscription(
        &mut self,
        key: SessionKey,
        filter: &str,
        options: SubscriptionOptions,
        outbox: &mut Outbox,
    ) {
        let Some(session) = self.sessions.get_mut(key) else { return };
        if session.subscriptions.insert(filter.into(), options).is_some() {
            self.subscriptions.remove(key, filter);
        }
        self.subscriptions.add(key, filter, options);
        self.open_queue(key, outbox);
    }

    fn open_queue(&mut self, key: SessionKey, outbox: &mut Outbox) -> Option<&mut SessionQueue> {
        let session = self.sessions.get_mut(key)?;
        if session.queue.is_none() {
            let name = format!("{QUEUE_PREFIX}{}", session.client_id);
            let mut queue = SessionQueue::open(&name, owner(session, &self.notify_prefix), outbox);
            if session.connection().is_some() {
                queue.connected(outbox);
            }
            self.by_queue.insert(queue.id(), key);
            session.queue = Some(Box::new(queue));
        }
        session.queue.as_deref_mut()
    }

    fn take_over_queues(&mut self, saved: &Saved, changes: &mut Changes, outbox: &mut Outbox) {
        let queues = outbox.queues(Reader::Sessions).map(|(id, name)| {
            let client_id = name.strip_prefix(QUEUE_PREFIX).unwrap_or_default();
            (id, self.sessions.find(client_id).map(|(key, _)| key))
        });
        for (id, session) in Vec::from_iter(queues) {
            match session {
                Some(key) => _ = self.open_queue(key, outbox),
                // Its session was one that ends with its connection.
                None => close_queue(id, Ending::Unwanted, outbox),
            }
        }
        for (record_key, Format1Message { topic, payload }) in saved.read(FORMAT_1_QUEUES) {
            changes.delete(FORMAT_1_QUEUES, record_key);
            self.saving.is_commit_awaited = true;
            let client_id = record_key.split_once('/').unwrap_or_default().1;
            let key = self.sessions.find(client_id).map(|(key, _)| key);
            if let Some(queue) = key.and_then(|key| self.open_queue(key, outbox)) {
                let (payload, envelope) = (payload.into(), Envelope::default());
                queue.push_stored(Publication { topic, payload, envelope }, Rank::Change, outbox);
            }
        }
    }

    fn expire(&mut self, turn: &mut Turn) {
        let is_due = |due: Option<Tick>| due.is_some_and(|due| due <= turn.now.tick);
        for session in self.sessions.iter_mut().filter(|session| is_due(session.will_due_at())) {
            let will = session.will.take().map(|will| will.publish);
            self.due_wills.extend(will.map(|will| (session.identity.clone(), will)));
        }
        let expired = self.sessions.iter().filter(|(_, session)| is_due(session.expires_at()));
        for key in Vec::from_iter(expired.map(|(key, _)| key)) {
            self.end_session(key, Ending::Lost(DropCause::Expired), turn);
        }
        let dues = self.sessions.iter().flat_map(|(_, it)| [it.expires_at(), it.will_due_at()]);
        self.next_expiry = dues.flatten().min().unwrap_or(Tick(i64::MAX));
    }
}

/// Whose room in the outbox a session uses, and against whom its losses are counted. Without
/// accounts, only its filters can tell the occupant.
fn owner(session: &Session, notify_prefix: &str) -> Arc<str> {
    let Identity { occupant, account, .. } = &*session.identity;
    let in_filters = || {
        let filters = session.subscriptions.keys().map(|filter| split_shared(filter).1);
        filters
            .filter_map(|filter| filter.strip_prefix(notify_prefix)?.split('/').next())
            .find(|name| !rumqttc::has_wildcards(name))
    };
    let name = occupant.as_deref().or(account.as_deref()).or_else(in_filters);
    name.map_or_else(|| session.client_id.clone(), Arc::from)
}

fn close_queue(queue: QueueId, ending: Ending, outbox: &mut Outbox) {
    match ending {
        Ending::Lost(cause) => outbox.close(queue, cause),
        Ending::Unwanted => {
            outbox.withdraw(queue, ..);
            outbox.close(queue, DropCause::Expired);
        }
    }
}
