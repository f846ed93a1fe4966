//! Which of the gateway's messages each persistent session is still owed.
//!
//! A subscriber that is listening acknowledges a message before the next audit, and costs no write.
//! What is still owed after a whole interval is copied into records, from which the next run fills
//! the session's queue again. Only then is the gateway told that the message was accepted.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashSet;
use mqtt5::QoS;
use mqtt5::broker::StorageBackend;
use mqtt5::broker::storage::{ClientSession, QueuedMessage, StoredSubscription};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::server::{Core, packet};
use super::{Notice, Report};
use crate::io::mqtt::{Delivery, Event, Message, topic};
use crate::saved::{Changes, Saved, Shelf};

const SESSIONS: Shelf = "broker-session";
/// Keyed by a rising number and the client's id.
const COPIES: Shelf = "broker-queue";

/// Messages owed to all sessions together. Past this the longest queue loses its oldest.
pub(super) const MAX_OWED: usize = 50_000;

/// Past this the account with the most sessions loses one whose client is away.
const MAX_SESSIONS: usize = 8192;

pub(super) struct Ledger {
    sessions: BTreeMap<Box<str>, Session>,
    reports: mpsc::UnboundedSender<Report>,
    changes: Changes,
    last_number: u64,
    /// The last number at the time of the previous audit.
    audited: u64,
    /// QoS 1 publications not yet reported as accepted: from before that audit, and since.
    unaccepted: [usize; 2],
    /// Whether the next audit may find something to do.
    busy: bool,
}

struct Session {
    record: Record,
    owed: VecDeque<(u64, Message)>,
    /// Messages up to this number have a copy.
    copied: u64,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Record {
    user: Option<String>,
    expiry: Option<u32>,
    /// Each filter's QoS.
    filters: BTreeMap<String, u8>,
}

#[derive(Serialize, Deserialize)]
struct Copy {
    topic: String,
    payload: Payload,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Payload {
    Text(String),
    Binary(Vec<u8>),
}

impl Ledger {
    pub fn restore(saved: &Saved, reports: mpsc::UnboundedSender<Report>) -> Ledger {
        let session = |(client, record): (&str, _)| (client.into(), Session::new(record));
        let mut sessions: BTreeMap<Box<str>, Session> = saved.read(SESSIONS).map(session).collect();
        let (mut last_number, mut changes) = (0, Changes::default());
        for (key, Copy { topic, payload }) in saved.read(COPIES) {
            let place = key.split_once('/').and_then(|(number, client)| {
                u64::from_str_radix(number, 16).ok().zip(sessions.get_mut(client))
            });
            let Some((number, session)) = place else {
                changes.delete(COPIES, key);
                continue;
            };
            let payload = match payload {
                Payload::Text(text) => Bytes::from(text),
                Payload::Binary(bytes) => Bytes::from(bytes),
            };
            session.owed.push_back((number, Message { topic, payload, retained: false }));
            (session.copied, last_number) = (number, number);
        }
        let (audited, unaccepted) = (last_number, [0; 2]);
        Ledger { sessions, reports, changes, last_number, audited, unaccepted, busy: false }
    }

    /// Gives a broker that has not started yet the sessions and their queues.
    pub async fn install(&self, core: &Core) {
        for (client, Session { record, owed, .. }) in &self.sessions {
            let mut session = ClientSession::new(&**client, true, record.expiry);
            session.user_id.clone_from(&record.user);
            for (filter, qos) in &record.filters {
                session.add_subscription(filter.clone(), StoredSubscription::new(QoS::from(*qos)));
            }
            core.storage.store_session(session).await.ok();
            let queue = core.router.queue_handle(client);
            for (_, message) in owed {
                let packet = packet(message.clone(), Delivery::Assured);
                queue.push(QueuedMessage::new(packet, client.to_string(), QoS::AtLeastOnce, None));
            }
        }
    }

    pub fn interval(&self) -> Duration {
        Duration::from_millis(if self.busy { 250 } else { 60_000 })
    }

    /// Wakes the gateway, which may have more to publish.
    pub fn announce_room(&self) {
        self.notify(Notice::Event(Event::Accepted(0)));
    }

    /// Notes a message of the gateway's, before it is routed.
    pub fn note(&mut self, message: &Message, delivery: Delivery) {
        self.busy = true;
        self.unaccepted[1] += usize::from(delivery != Delivery::Once);
        // The gateway publishes what is retained anew at each start.
        if delivery == Delivery::Assured {
            self.last_number += 1;
            for session in self.sessions.values_mut() {
                let mut filters = session.record.filters.iter();
                if filters.any(|(filter, qos)| *qos > 0 && topic::covers(filter, &message.topic)) {
                    session.owed.push_back((self.last_number, message.clone()));
                }
            }
        }
    }

    /// Brings the record of one session up to date.
    pub async fn review(&mut self, core: &Core, client: &str, clean_start: bool) {
        let found = core.storage.get_session(client).await.ok().flatten();
        let record =
            found.filter(|session| session.expiry_interval != Some(0)).map(|session| Record {
                user: session.user_id,
                expiry: session.expiry_interval,
                filters: session.subscriptions.into_iter().map(|(f, s)| (f, s.qos as u8)).collect(),
            });
        let mut known = self.sessions.remove(client);
        if let Some(session) = &mut known {
            self.busy |= !session.owed.is_empty();
            let is_anew = |r: &Record| r.user != session.record.user || r.filters.is_empty();
            if clean_start || record.as_ref().is_none_or(is_anew) {
                session.release(client, session.owed.len(), &mut self.changes);
            }
        }
        if record.as_ref() != known.as_ref().map(|session| &session.record) {
            match &record {
                Some(record) => self.changes.put(SESSIONS, client, record),
                None => self.changes.delete(SESSIONS, client),
            }
            self.save(true);
        }
        if let Some(record) = record {
            let session = match known {
                Some(session) => Session { record, ..session },
                None => Session::new(record),
            };
            self.sessions.insert(client.into(), session);
        }
    }

    pub async fn evict_excess(&mut self, core: &Core) {
        if self.sessions.len() <= MAX_SESSIONS {
            return;
        }
        let mut by_user = BTreeMap::<_, Vec<_>>::new();
        for (client, Session { record, owed, .. }) in &self.sessions {
            by_user.entry(&record.user).or_default().push((!owed.is_empty(), client.clone()));
        }
        let mut candidates = by_user.into_values().max_by_key(Vec::len).unwrap_or_default();
        candidates.sort_unstable();
        // Many at once, so that a crowd of new sessions does not set off this search each time.
        for (_, client) in candidates.into_iter().take(MAX_SESSIONS / 64) {
            if !core.router.is_connected(&client).await {
                let owed = self.sessions.get(&client).map_or(0, |session| session.owed.len());
                self.notify(Notice::Dropped(owed as u64));
                core.end_session(&client).await;
                self.review(core, &client, false).await;
            }
        }
    }

    pub async fn audit(&mut self, core: &Core) {
        if !self.busy {
            // Sessions expire without a word.
            for client in self.sessions.keys().cloned().collect::<Vec<_>>() {
                self.review(core, &client, false).await;
            }
        }
        self.busy = self.unaccepted[1] > 0;
        for (client, session) in self.sessions.iter_mut().filter(|(_, s)| !s.owed.is_empty()) {
            if core.router.is_connected(client).await {
                let delivered = session.delivered(core, client, self.audited).await;
                session.release(client, delivered, &mut self.changes);
                self.busy |= !session.owed.is_empty();
            }
        }
        self.trim(core).await;
        for (client, session) in &mut self.sessions {
            session.copy(client, self.audited, &mut self.changes);
        }
        self.save(false);
        self.notify(Notice::Event(Event::Accepted(self.unaccepted[0])));
        (self.audited, self.unaccepted) = (self.last_number, [self.unaccepted[1], 0]);
    }

    async fn trim(&mut self, core: &Core) {
        let total: usize = self.sessions.values().map(|session| session.owed.len()).sum();
        let mut excess = total.saturating_sub(MAX_OWED);
        while excess > 0
            && let Some((client, session)) = self.sessions.iter_mut().max_by_key(|s| s.1.owed.len())
        {
            let count = excess.min(session.owed.len().div_ceil(16));
            session.release(client, count, &mut self.changes);
            excess -= count;
            // A subscriber that is catching up keeps its queue in memory.
            if !core.router.is_connected(client).await {
                let queue = core.router.queue_handle(client);
                let dropped = queue.take(count).await.len();
                queue.finish_drain();
                self.notify(Notice::Dropped(dropped as u64));
            }
        }
    }

    fn save(&mut self, at_once: bool) {
        if !self.changes.is_empty() {
            let changes = std::mem::take(&mut self.changes);
            self.notify(Notice::Save { changes, at_once });
        }
    }

    fn notify(&self, notice: Notice) {
        self.reports.send(Report::Notice(notice)).ok();
    }
}

impl Session {
    fn new(record: Record) -> Session {
        Session { record, owed: VecDeque::new(), copied: 0 }
    }

    /// How many of the oldest messages the client has acknowledged. mqtt5 does not say which
    /// message an acknowledgement was for, but it sends in order and shows what is in flight.
    async fn delivered(&self, core: &Core, client: &str, routed_long_ago: u64) -> usize {
        let queue = core.router.queue_handle(client);
        let in_flight = core.storage.get_inflight_messages(client).await.unwrap_or_default();
        if in_flight.is_empty() {
            let idle = !queue.behind() && queue.is_empty();
            return self.owed.partition_point(|(number, _)| idle && *number <= routed_long_ago);
        }
        let unanswered: HashSet<_> = in_flight.iter().map(|m| (&*m.topic, &*m.payload)).collect();
        (self.owed.iter().position(|(_, m)| unanswered.contains(&(&*m.topic, &*m.payload))))
            .unwrap_or(0)
    }

    fn release(&mut self, client: &str, count: usize, changes: &mut Changes) {
        for (number, _) in self.owed.drain(..count).take_while(|owed| owed.0 <= self.copied) {
            changes.delete(COPIES, &key(number, client));
        }
    }

    fn copy(&mut self, client: &str, through: u64, changes: &mut Changes) {
        let first = self.owed.partition_point(|(number, _)| *number <= self.copied);
        for (number, message) in self.owed.range(first..).take_while(|owed| owed.0 <= through) {
            let payload = match String::from_utf8(message.payload.to_vec()) {
                Ok(text) => Payload::Text(text),
                Err(error) => Payload::Binary(error.into_bytes()),
            };
            changes.put(
                COPIES,
                &key(*number, client),
                &Copy { topic: message.topic.clone(), payload },
            );
        }
        self.copied = self.copied.max(through);
    }
}

fn key(number: u64, client: &str) -> String {
    format!("{number:012x}/{client}")
}
