//! A session: what the broker remembers of a client id, also between its connections.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use foldhash::HashSet;
use rumqttc::v5::mqttbytes::v5::Publish;
use rumqttc::v5::mqttbytes::{QoS, qos};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::ConnectionId;
use super::authenticator::Identity;
use super::session_queue::SessionQueue;
use crate::time::{Span, Tick};

/// The longest that a session outlasts its connection.
pub const MAX_EXPIRY_SECONDS: u32 = 30 * 24 * 3600;
/// A client with more QoS 2 messages than this that await their release is disconnected.
pub const MAX_UNRELEASED: u16 = 1024;
/// How many of a client's last messages are recognized if it sends them again.
const REMEMBERED_MESSAGES: usize = 16;

pub struct Session {
    pub client_id: Arc<str>,
    pub identity: Arc<Identity>,
    /// How long it outlasts its connection. With 0 it is not stored.
    pub expiry_seconds: u32,
    pub presence: Presence,
    pub subscriptions: BTreeMap<Box<str>, SubscriptionOptions>,
    /// Made at the first subscription, which most devices never make.
    pub queue: Option<Box<SessionQueue>>,
    pub received: Received,
    pub will: Option<Box<Will>>,
    pub past: Past,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    Away { since: Tick },
    Connected(ConnectionId),
}

/// In the order in which sessions are given up when there are too many.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Past {
    /// Its client has never come back to it.
    New,
    /// It is from an earlier run of the gateway, and its client has not come back yet.
    Restored,
    Resumed,
}

#[derive(Clone, Copy, PartialEq)]
pub struct SubscriptionOptions {
    pub max_qos: QoS,
    /// The client is not sent its own messages.
    pub no_local: bool,
    pub retain_as_published: bool,
    pub id: Option<u32>,
}

/// The message that is published for a client whose connection breaks.
pub struct Will {
    pub publish: Publish,
    pub delay: Span,
}

/// Recognizes the messages that a client sends a second time.
#[derive(Default)]
pub struct Received {
    /// The packet ids of QoS 2 messages that await their PUBREL.
    unreleased: HashSet<u16>,
    /// The packet id and a hash of each of the last QoS 1 messages.
    recent: VecDeque<(u16, u32)>,
    /// A client that gives new messages recent ids may send an equal one under the same id, such
    /// as the next tip of a rain gauge. Its repetitions cannot be told from those.
    reuses_ids: bool,
}

/// A session as it is stored, under its client id.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub user: Option<Arc<str>>,
    expiry: Option<u32>,
    /// Each filter's options, as the byte that MQTT 5 has for them.
    filters: BTreeMap<Box<str>, u8>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    subscription_ids: BTreeMap<Box<str>, u32>,
}

const QOS_BITS: u8 = 0b11;
const NO_LOCAL_BIT: u8 = 0b100;
const RETAIN_AS_PUBLISHED_BIT: u8 = 0b1000;

impl Session {
    pub fn new(client_id: Arc<str>, identity: Arc<Identity>, now: Tick) -> Session {
        Session {
            client_id,
            identity,
            expiry_seconds: 0,
            presence: Presence::Away { since: now },
            subscriptions: BTreeMap::new(),
            queue: None,
            received: Received::default(),
            will: None,
            past: Past::New,
        }
    }

    pub fn is_persistent(&self) -> bool {
        self.expiry_seconds > 0
    }

    pub fn connection(&self) -> Option<ConnectionId> {
        match self.presence {
            Presence::Connected(connection) => Some(connection),
            Presence::Away { .. } => None,
        }
    }

    /// When the session ends, unless its client comes back.
    pub fn expires_at(&self) -> Option<Tick> {
        self.after_leaving(Span::seconds(self.expiry_seconds.into()))
    }

    pub fn will_due_at(&self) -> Option<Tick> {
        self.after_leaving(self.will.as_ref()?.delay)
    }

    pub fn record(&self) -> Record {
        let options_byte = |options: &SubscriptionOptions| {
            options.max_qos as u8
                | (u8::from(options.no_local) * NO_LOCAL_BIT)
                | (u8::from(options.retain_as_published) * RETAIN_AS_PUBLISHED_BIT)
        };
        let all = || self.subscriptions.iter();
        Record {
            user: self.identity.account.clone(),
            expiry: Some(self.expiry_seconds),
            filters: all().map(|(filter, it)| (filter.clone(), options_byte(it))).collect(),
            subscription_ids: all().filter_map(|(f, it)| Some((f.clone(), it.id?))).collect(),
        }
    }

    fn after_leaving(&self, span: Span) -> Option<Tick> {
        match self.presence {
            Presence::Away { since } => Some(since + span),
            Presence::Connected(_) => None,
        }
    }
}

impl Record {
    pub fn expiry_seconds(&self) -> u32 {
        self.expiry.unwrap_or(u32::MAX).min(MAX_EXPIRY_SECONDS)
    }

    pub fn subscriptions(&self) -> impl Iterator<Item = (&str, SubscriptionOptions)> {
        self.filters.iter().map(|(filter, byte)| {
            let options = SubscriptionOptions {
                max_qos: qos(byte & QOS_BITS).unwrap_or(QoS::AtLeastOnce),
                no_local: byte & NO_LOCAL_BIT != 0,
                retain_as_published: byte & RETAIN_AS_PUBLISHED_BIT != 0,
                id: self.subscription_ids.get(filter).copied(),
            };
            (&**filter, options)
        })
    }
}

impl Received {
    /// Notes a message with QoS 1, and says whether it is a repetition.
    pub fn repeats_qos_1(&mut self, publish: &Publish) -> bool {
        let hash = xxh3_64_with_seed(&publish.payload, xxh3_64(&publish.topic)) as u32;
        match self.recent.iter().find(|(packet_id, _)| *packet_id == publish.pkid) {
            Some((_, earlier)) if publish.dup && *earlier == hash => return !self.reuses_ids,
            Some(_) => self.reuses_ids = true,
            None => {}
        }
        if self.recent.len() == REMEMBERED_MESSAGES {
            self.recent.pop_front();
        }
        self.recent.push_back((publish.pkid, hash));
        false
    }

    /// Notes a message with QoS 2, and says whether it is a repetition.
    pub fn repeats_qos_2(&mut self, packet_id: u16) -> bool {
        !self.unreleased.insert(packet_id)
    }

    pub fn has_too_many_unreleased(&self) -> bool {
        self.unreleased.len() > usize::from(MAX_UNRELEASED)
    }

    pub fn release(&mut self, packet_id: u16) {
        self.unreleased.remove(&packet_id);
    }
}
