//! What is on its way to one subscriber.
//!
//! ```text
//! the gateway's notifications ─────────────→ outbox ─┐
//! clients' messages ─→ backlog ─(away or slow)─┘     ├─→ in flight ─→ acknowledged, and retired
//!                         └──────────────────────────┤
//! topics whose retained message is due ──────────────┘
//! ```
//!
//! The outbox is the only queue of record. The backlog is a bounded short cut past it, so that a
//! reading which a listening subscriber takes at once costs no write.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Packet, PubRel, Publish};

use super::Turn;
use super::publication::{Envelope, Publication, lower_qos};
use super::retained::RetainedMessages;
use crate::io::outbox::{DropCause, Outbox, QueueId, Rank};

/// The most messages that await one subscriber's acknowledgement.
pub const MAX_IN_FLIGHT: usize = 256;
/// The most memory for clients' messages to one subscriber, in the backlog and in flight.
const MAX_BACKLOG_BYTES: usize = 4 << 20;
/// The memory that a due topic takes.
const DUE_TOPIC_BYTES: usize = 128;
/// A subscriber has stalled if it takes nothing from one tick to the next.
const TICKS_UNTIL_STALLED: u8 = 2;

pub struct SessionQueue {
    id: QueueId,
    /// Whose drops these are.
    owner: Arc<str>,
    /// The number of the last outbox entry that this connection has been sent.
    cursor: u64,
    /// The number of the last client's message that went into the outbox.
    last_spilled: u64,
    backlog: VecDeque<Publication>,
    backlog_bytes: usize,
    /// Only the topic is kept, so a newer retained message replaces one that was not sent yet.
    due_topics: BTreeMap<Arc<str>, SendOptions>,
    in_flight: VecDeque<InFlight>,
    /// What was in flight when an earlier connection broke. It is sent again under the same ids.
    interrupted: VecDeque<InFlight>,
    last_packet_id: u16,
    idle_ticks: u8,
}

/// How a subscriber is to get a message.
#[derive(Clone)]
pub struct SendOptions {
    pub max_qos: QoS,
    pub retain: bool,
    pub subscription_ids: Vec<usize>,
}

/// The limits of the connection that the messages go to.
pub struct Receiver<'a> {
    pub max_in_flight: usize,
    /// Whether the subscriber may have the packet, and can take one of its size.
    pub accepts: &'a dyn Fn(&str, &Publish) -> bool,
}

struct InFlight {
    packet_id: u16,
    source: KeptIn,
}

/// Where a message is kept until it is acknowledged.
enum KeptIn {
    Outbox(u64),
    Backlog(Box<Publication>),
    Retained(Box<(Arc<str>, SendOptions)>),
    /// Nowhere: the subscriber has the QoS 2 message, and only its PUBCOMP is awaited.
    Released,
}

impl SendOptions {
    pub fn apply(self, publication: &Publication) -> Publication {
        let mut copy = publication.clone();
        copy.envelope.qos = lower_qos(copy.envelope.qos, self.max_qos);
        (copy.envelope.retain, copy.envelope.subscription_ids) =
            (self.retain, self.subscription_ids);
        copy
    }
}

impl SessionQueue {
    pub fn open(name: &str, owner: Arc<str>, outbox: &mut Outbox) -> SessionQueue {
        SessionQueue {
            id: outbox.open(name, &owner),
            owner,
            cursor: 0,
            last_spilled: 0,
            backlog: VecDeque::new(),
            backlog_bytes: 0,
            due_topics: BTreeMap::new(),
            in_flight: VecDeque::new(),
            interrupted: VecDeque::new(),
            // After a restart, the client may take an id that it still knows for a repetition.
            last_packet_id: fastrand::u16(..),
            idle_ticks: 0,
        }
    }

    pub fn id(&self) -> QueueId {
        self.id
    }

    /// The memory that it takes beyond a fixed bound.
    pub fn weight(&self) -> usize {
        self.backlog_bytes + self.due_topics.len() * DUE_TOPIC_BYTES
    }

    /// Whether everything has been sent and acknowledged, or the subscriber has stalled.
    pub fn is_settled(&self, outbox: &Outbox) -> bool {
        let is_empty = self.weight() == 0 && self.in_flight.is_empty() && outbox.len(self.id) == 0;
        is_empty || self.idle_ticks >= TICKS_UNTIL_STALLED
    }

    pub fn has_room(&self, receiver: &Receiver) -> bool {
        self.in_flight.len() < receiver.max_in_flight
    }

    /// Whether clients' messages wait in the outbox.
    pub fn has_unsent_spill(&self, outbox: &Outbox) -> bool {
        self.last_spilled > self.cursor
            && outbox
                .next_number(self.id, self.cursor)
                .is_some_and(|next| next <= self.last_spilled)
    }

    /// Adds a message that may leave only after the next commit.
    pub fn push_stored(&mut self, publication: Publication, rank: Rank, outbox: &mut Outbox) {
        outbox.push(self.id, publication.into_stored(rank));
    }

    /// Adds a message with QoS 0 for a connected subscriber, or drops it if that is far behind.
    pub fn push_volatile(&mut self, publication: Publication, outbox: &mut Outbox) {
        if self.try_push_backlog(publication).is_some() {
            outbox.count_dropped(&self.owner, DropCause::Full, 1);
        }
    }

    /// Adds a client's message with QoS 1 or 2 for a connected subscriber. Says whether it had to
    /// go into the outbox, where it waits for a commit.
    pub fn push_assured(&mut self, publication: Publication, outbox: &mut Outbox) -> bool {
        let would_overtake = self.has_unsent_spill(outbox);
        let left =
            if would_overtake { Some(publication) } else { self.try_push_backlog(publication) };
        let Some(publication) = left else { return false };
        if !would_overtake {
            self.spill_backlog(outbox);
        }
        self.spill(publication, outbox);
        true
    }

    /// Puts a client's message into the outbox, and returns its number there.
    pub fn spill(&mut self, publication: Publication, outbox: &mut Outbox) -> u64 {
        self.last_spilled = outbox.push(self.id, publication.into_stored(Rank::Ordinary));
        self.last_spilled
    }

    /// The subscriber is to get whatever is retained at the topic by the time it can take it.
    pub fn mark_due(&mut self, topic: Arc<str>, delivery: SendOptions) {
        self.due_topics.insert(topic, delivery);
    }

    pub fn unmark_due(&mut self, topic: &str) {
        self.due_topics.remove(topic);
    }

    /// The next packet for the subscriber, if one can be sent now.
    pub fn next_packet(
        &mut self,
        receiver: &Receiver,
        retained: &RetainedMessages,
        turn: &mut Turn,
    ) -> Option<Packet> {
        if let Some(released) = self.take_interrupted(|it| matches!(it, KeptIn::Released)) {
            let packet = Packet::PubRel(PubRel::new(released.packet_id, None));
            self.in_flight.push_back(released);
            return Some(packet);
        }
        loop {
            let (publication, source, earlier_id) = self.next_message(receiver, retained, turn)?;
            let mut publish = publication.to_packet(turn.now.wall);
            if publish.qos != QoS::AtMostOnce {
                publish.pkid = earlier_id.unwrap_or_else(|| self.free_packet_id());
                publish.dup = earlier_id.is_some();
            }
            if publication.has_expired(turn.now.wall) {
                self.finish(source, turn.outbox);
            } else if !(receiver.accepts)(&publication.topic, &publish) {
                self.reject(source, turn.outbox);
            } else {
                match publish.qos {
                    QoS::AtMostOnce => self.finish(source, turn.outbox),
                    _ => self.in_flight.push_back(InFlight { packet_id: publish.pkid, source }),
                }
                return Some(Packet::Publish(publish));
            }
        }
    }

    /// The subscriber has sent a PUBACK, a PUBCOMP, or a PUBREC that refuses the message.
    pub fn complete(&mut self, packet_id: u16, outbox: &mut Outbox) {
        let take = |list: &mut VecDeque<InFlight>| {
            list.remove(list.iter().position(|it| it.packet_id == packet_id)?)
        };
        if let Some(done) = take(&mut self.in_flight).or_else(|| take(&mut self.interrupted)) {
            self.finish(done.source, outbox);
        }
    }

    /// The subscriber has sent a PUBREC.
    pub fn release(&mut self, packet_id: u16, outbox: &mut Outbox) {
        let mut all = self.in_flight.iter_mut().chain(&mut self.interrupted);
        if let Some(received) = all.find(|it| it.packet_id == packet_id) {
            let source = std::mem::replace(&mut received.source, KeptIn::Released);
            self.finish(source, outbox);
        }
    }

    pub fn connected(&mut self, outbox: &mut Outbox) {
        self.idle_ticks = 0;
        outbox.set_flowing(self.id, true);
    }

    /// Moves all that the subscriber is still owed to where it can wait for long.
    pub fn disconnected(&mut self, outbox: &mut Outbox) {
        outbox.set_flowing(self.id, false);
        self.spill_backlog(outbox);
        (self.backlog, self.backlog_bytes, self.cursor) = (VecDeque::new(), 0, 0);
        for in_flight in std::mem::take(&mut self.in_flight) {
            match in_flight.source {
                KeptIn::Retained(due) => _ = self.due_topics.entry(due.0).or_insert(due.1),
                _ => self.interrupted.push_back(in_flight),
            }
        }
    }

    /// Frees memory, by moving to the outbox what can wait there and dropping the rest.
    pub fn shed(&mut self, outbox: &mut Outbox) {
        self.spill_backlog(outbox);
        let dropped = self.backlog.len() + self.due_topics.len();
        outbox.count_dropped(&self.owner, DropCause::Full, dropped as u64);
        (self.backlog, self.backlog_bytes, self.due_topics) = Default::default();
    }

    /// Notes that a second has passed for a connected subscriber. The gateway paces a storm to
    /// subscribers that keep taking it, and must not wait for one that has stalled.
    pub fn tick(&mut self, outbox: &mut Outbox) {
        if !self.is_settled(outbox) {
            self.idle_ticks += 1;
            outbox.set_flowing(self.id, self.idle_ticks < TICKS_UNTIL_STALLED);
        }
    }

    /// Gives the publication back if there is no room.
    fn try_push_backlog(&mut self, publication: Publication) -> Option<Publication> {
        if self.backlog_bytes + publication.weight() > MAX_BACKLOG_BYTES {
            return Some(publication);
        }
        self.backlog_bytes += publication.weight();
        self.backlog.push_back(publication);
        None
    }

    /// Moves clients' messages with QoS 1 or 2 from memory into the outbox, oldest first.
    fn spill_backlog(&mut self, outbox: &mut Outbox) {
        let mut in_flight = std::mem::take(&mut self.in_flight);
        for InFlight { source, .. } in &mut in_flight {
            if let KeptIn::Backlog(publication) = source {
                self.backlog_bytes -= publication.weight();
                *source = KeptIn::Outbox(self.spill((**publication).clone(), outbox));
            }
        }
        self.in_flight = in_flight;
        for publication in std::mem::take(&mut self.backlog) {
            if publication.envelope.qos == QoS::AtMostOnce {
                self.backlog.push_back(publication);
            } else {
                self.backlog_bytes -= publication.weight();
                self.spill(publication, outbox);
            }
        }
    }

    /// A message, where it is kept, and the packet id that an earlier connection gave it.
    fn next_message(
        &mut self,
        receiver: &Receiver,
        retained: &RetainedMessages,
        turn: &mut Turn,
    ) -> Option<(Publication, KeptIn, Option<u16>)> {
        let has_room = self.has_room(receiver);
        if has_room && let Some((topic, delivery)) = self.due_topics.pop_first() {
            let removal = || Publication {
                topic: topic.clone(),
                payload: Bytes::new(),
                envelope: Envelope::default(),
            };
            let latest = retained.get(&topic).cloned().unwrap_or_else(removal);
            let publication = delivery.clone().apply(&latest);
            return Some((publication, KeptIn::Retained(Box::new((topic, delivery))), None));
        }
        while has_room && let Some(entry) = turn.outbox.next(self.id, self.cursor) {
            let number = entry.number;
            self.cursor = number;
            let is_this = |source: &KeptIn| matches!(source, KeptIn::Outbox(it) if *it == number);
            // A message that was spilled while it was in flight has been sent already.
            if number <= self.last_spilled && self.in_flight.iter().any(|it| is_this(&it.source)) {
                continue;
            }
            let earlier_id = self.take_interrupted(is_this).map(|earlier| earlier.packet_id);
            // An interrupted message with a lower number has been dropped from the outbox.
            self.interrupted.retain(|it| !matches!(it.source, KeptIn::Outbox(n) if n < number));
            return Some((
                Publication::from_stored(entry.message),
                KeptIn::Outbox(number),
                earlier_id,
            ));
        }
        let next = self.backlog.pop_front_if(|it| has_room || it.envelope.qos == QoS::AtMostOnce);
        if next.is_none() && self.in_flight.is_empty() && self.weight() == 0 {
            // Most subscribers are idle most of the time, and then hold no room.
            self.due_topics.clear();
            self.backlog.shrink_to_fit();
            self.in_flight.shrink_to_fit();
        }
        next.map(|publication| (publication.clone(), KeptIn::Backlog(Box::new(publication)), None))
    }

    fn take_interrupted(&mut self, is_wanted: impl Fn(&KeptIn) -> bool) -> Option<InFlight> {
        self.interrupted.remove(self.interrupted.iter().position(|it| is_wanted(&it.source))?)
    }

    fn free_packet_id(&mut self) -> u16 {
        loop {
            let id = self.last_packet_id.checked_add(1).unwrap_or(1);
            self.last_packet_id = id;
            if !self.in_flight.iter().chain(&self.interrupted).any(|it| it.packet_id == id) {
                return id;
            }
        }
    }

    /// Forgets a message that the subscriber is no longer owed.
    fn finish(&mut self, source: KeptIn, outbox: &mut Outbox) {
        match source {
            KeptIn::Outbox(number) => _ = outbox.retire(self.id, number..=number),
            KeptIn::Backlog(publication) => self.backlog_bytes -= publication.weight(),
            KeptIn::Retained(_) | KeptIn::Released => {}
        }
        if std::mem::take(&mut self.idle_ticks) >= TICKS_UNTIL_STALLED {
            outbox.set_flowing(self.id, true);
        }
    }

    /// Drops a message that the subscriber cannot be sent, and counts it.
    fn reject(&mut self, source: KeptIn, outbox: &mut Outbox) {
        if let KeptIn::Outbox(number) = source {
            outbox.discard(self.id, number..=number, DropCause::Refused);
        } else {
            outbox.count_dropped(&self.owner, DropCause::Refused, 1);
            self.finish(source, outbox);
        }
    }
}
