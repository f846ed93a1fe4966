//! What each packet of a client that has logged in does.

use bytes::Bytes;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    Disconnect, DisconnectReasonCode as Reason, Filter, Packet, PingResp, PubComp, PubRecReason,
    PubRel, Publish, RetainForwardRule, SubAck, Subscribe, SubscribeReasonCode, UnsubAck,
    UnsubAckReason, Unsubscribe,
};
use xxhash_rust::xxh3::xxh3_64;

use super::authenticator::{Identity, split_shared};
use super::codec::Violation;
use super::connection::OpenSession;
use super::inbox::{Answer, Inbox};
use super::log::{ClientLog, shown};
use super::publication::{Envelope, Publication, is_topic};
use super::router::{Producer, Router, Subscribed};
use super::session::{MAX_EXPIRY_SECONDS, SubscriptionOptions};
use super::{ConnectionId, SessionKey, Turn};
use crate::io::mqtt::{Message, Receipt, topic};

/// For the MQTT 5 properties of one message.
const MAX_PROPERTY_BYTES: usize = 16 << 10;

/// The parts of the broker that a packet can act on.
pub struct Handler<'a, 'turn> {
    pub router: &'a mut Router,
    pub inbox: &'a mut Inbox,
    pub log: &'a mut ClientLog,
    pub turn: &'a mut Turn<'turn>,
}

/// What the connection is to do after a packet.
pub enum Outcome {
    Nothing,
    Reply(Packet),
    /// Reply once the session's changes are on disk, so that a kill cannot undo what was granted.
    ReplyWhenStored(Packet),
    Close,
}

impl Handler<'_, '_> {
    pub fn handle(
        &mut self,
        connection: ConnectionId,
        session: OpenSession,
        packet: Packet,
    ) -> Result<Outcome, Violation> {
        let key = session.key;
        Ok(match packet {
            Packet::Publish(publish) => self.publish(connection, session, publish)?,
            Packet::PubAck(ack) => self.complete(key, ack.pkid),
            Packet::PubComp(ack) => self.complete(key, ack.pkid),
            Packet::PubRec(ack) => match ack.reason {
                PubRecReason::Success | PubRecReason::NoMatchingSubscribers => {
                    if let Some(queue) = self.router.queue_mut(key) {
                        queue.release(ack.pkid, self.turn.outbox);
                    }
                    Outcome::Reply(Packet::PubRel(PubRel::new(ack.pkid, None)))
                }
                _ => self.complete(key, ack.pkid),
            },
            Packet::PubRel(release) => {
                if let Some(session) = self.router.session_mut(key) {
                    session.received.release(release.pkid);
                }
                Outcome::Reply(Packet::PubComp(PubComp::new(release.pkid, None)))
            }
            Packet::Subscribe(subscribe) => self.subscribe(key, subscribe),
            Packet::Unsubscribe(unsubscribe) => self.unsubscribe(key, unsubscribe),
            Packet::PingReq(_) => Outcome::Reply(Packet::PingResp(PingResp)),
            Packet::Disconnect(disconnect) => self.disconnect(key, disconnect),
            _ => return Err(Violation(Reason::ProtocolError, "it sent a packet out of place")),
        })
    }

    /// Publishes a will, if the account may.
    pub fn publish_will(&mut self, identity: &Identity, will: Publish) {
        let topic = String::from_utf8_lossy(&will.topic).into_owned();
        if !identity.may_publish(&topic) {
            return self.log_refused_publication(identity, &topic);
        }
        self.pass_on(identity, None, &topic, &will);
        if self.inbox.wants(&topic) {
            self.inbox.push(Message { topic, payload: will.payload, retained: false }, None);
        }
    }

    fn publish(
        &mut self,
        connection: ConnectionId,
        OpenSession { key, follows_restart }: OpenSession,
        publish: Publish,
    ) -> Result<Outcome, Violation> {
        let topic = (str::from_utf8(&publish.topic).ok().filter(|topic| is_topic(topic)))
            .ok_or(Violation(Reason::TopicNameInvalid, "it published to an invalid topic"))?;
        // What a packet has beside its topic and payload is, but for a few bytes, properties.
        if publish.size() - topic.len() - publish.payload.len() > MAX_PROPERTY_BYTES {
            return Err(Violation(Reason::PacketTooLarge, "it sent over 16 KiB of properties"));
        }
        let Some(session) = self.router.session_mut(key) else { return Ok(Outcome::Close) };
        // Only a client whose session is kept sends an unacknowledged message again.
        let sender = session.is_persistent().then(|| xxh3_64(session.client_id.as_bytes()) as u32);
        let identity = session.identity.clone();
        let is_authorized = identity.may_publish(topic);
        let is_repeated = match publish.qos {
            QoS::AtLeastOnce => sender.is_some() && session.received.repeats_qos_1(&publish),
            QoS::ExactlyOnce => is_authorized && session.received.repeats_qos_2(publish.pkid),
            QoS::AtMostOnce => false,
        };
        if session.received.has_too_many_unreleased() {
            session.received.release(publish.pkid);
            let why = "it has left too many QoS 2 messages unreleased";
            return Err(Violation(Reason::ReceiveMaximumExceeded, why));
        }
        let (packet_id, is_qos_2) = (publish.pkid, publish.qos == QoS::ExactlyOnce);
        let answer = Some(Answer { connection, packet_id, is_qos_2, is_authorized })
            .filter(|_| publish.qos != QoS::AtMostOnce);
        if !is_authorized {
            self.log_refused_publication(&identity, topic);
        } else if !is_repeated {
            self.pass_on(&identity, Some(key), topic, &publish);
            if self.inbox.wants(topic) {
                // The session knows what was repeated within this run. Only the gateway's stored
                // receipts know what the last run took, and some devices set no DUP flag.
                let may_be_duplicate =
                    follows_restart && (publish.dup || self.inbox.is_catching_up());
                let assurance =
                    answer.map(|answer| (Receipt { packet_id, sender, may_be_duplicate }, answer));
                let (topic, payload) = (topic.to_owned(), publish.payload);
                self.inbox.push(Message { topic, payload, retained: false }, assurance);
                return Ok(Outcome::Nothing);
            }
        }
        let answer = answer.and_then(|answer| self.inbox.in_turn(answer));
        Ok(answer.map_or(Outcome::Nothing, |answer| Outcome::Reply(answer.packet())))
    }

    /// Retains a client's message if it asks for that, and gives it to the subscribers.
    fn pass_on(
        &mut self,
        identity: &Identity,
        publisher: Option<SessionKey>,
        topic: &str,
        publish: &Publish,
    ) {
        let now = self.turn.now;
        // The payload is copied, since a slice would keep all that was read with it in memory.
        let make = || Publication {
            topic: topic.into(),
            payload: Bytes::copy_from_slice(&publish.payload),
            envelope: Envelope::of(publish, now.wall),
        };
        let retained = publish.retain.then(make);
        if retained
            .as_ref()
            .is_some_and(|it| !self.router.retained_mut().set_for_client(it, identity))
        {
            self.log.warn(now.tick, format_args!("no room to retain {:?}", shown(topic)));
        }
        let (origin, make) = (Producer::Other(publisher), || retained.unwrap_or_else(make));
        self.router.route(topic, publish.retain, origin, self.turn.outbox, make);
    }

    fn log_refused_publication(&mut self, identity: &Identity, topic: &str) {
        let (account, topic) = (identity.account.as_deref().unwrap_or_default(), shown(topic));
        let line = format_args!("the account {account:?} has no right to publish to {topic:?}");
        self.log.warn(self.turn.now.tick, line);
    }

    fn complete(&mut self, key: SessionKey, packet_id: u16) -> Outcome {
        if let Some(queue) = self.router.queue_mut(key) {
            queue.complete(packet_id, self.turn.outbox);
        }
        Outcome::Nothing
    }

    fn subscribe(&mut self, key: SessionKey, subscribe: Subscribe) -> Outcome {
        let id = subscribe.properties.and_then(|properties| u32::try_from(properties.id?).ok());
        let mut is_changed = false;
        let codes = subscribe.filters.iter().map(|filter| match self.add_filter(key, filter, id) {
            Ok(subscribed) => {
                is_changed |= subscribed != Subscribed::Unchanged;
                SubscribeReasonCode::Success(filter.qos)
            }
            Err((code, why)) => {
                let account =
                    self.router.sessions().get(key).and_then(|it| it.identity.account.clone());
                let (account, filter) = (account.unwrap_or_default(), shown(&filter.path));
                let line =
                    format_args!("the account {account:?} cannot subscribe to {filter:?}: {why}");
                self.log.warn(self.turn.now.tick, line);
                code
            }
        });
        let ack = SubAck { pkid: subscribe.pkid, return_codes: codes.collect(), properties: None };
        self.reply_to_change(key, is_changed, Packet::SubAck(ack))
    }

    fn add_filter(
        &mut self,
        key: SessionKey,
        filter: &Filter,
        id: Option<u32>,
    ) -> Result<Subscribed, (SubscribeReasonCode, &'static str)> {
        let (path, (group, topics)) = (&filter.path, split_shared(&filter.path));
        if !topic::is_filter(path) || topics.is_empty() || group.is_some_and(|it| !is_topic(it)) {
            let why = "that is no filter, or is over 1,024 bytes long";
            return Err((SubscribeReasonCode::TopicFilterInvalid, why));
        }
        if !self.router.sessions().get(key).is_some_and(|it| it.identity.may_read(path)) {
            return Err((SubscribeReasonCode::NotAuthorized, "it has no right to"));
        }
        let options = SubscriptionOptions {
            max_qos: filter.qos,
            no_local: filter.nolocal && group.is_none(),
            retain_as_published: filter.preserve_retain,
            id: id.filter(|id| *id > 0),
        };
        let subscribed = (self.router.subscribe(key, path, options, self.turn.outbox))
            .ok_or((SubscribeReasonCode::QuotaExceeded, "there are too many subscriptions"))?;
        let wants_retained = match filter.retain_forward_rule {
            RetainForwardRule::OnEverySubscribe => true,
            RetainForwardRule::OnNewSubscribe => subscribed == Subscribed::New,
            RetainForwardRule::Never => false,
        };
        if wants_retained && group.is_none() {
            self.router.send_retained(key, path, options, self.turn.now.wall);
        }
        Ok(subscribed)
    }

    fn unsubscribe(&mut self, key: SessionKey, unsubscribe: Unsubscribe) -> Outcome {
        let remove = |filter: &String| match self.router.unsubscribe(key, filter) {
            true => UnsubAckReason::Success,
            false => UnsubAckReason::NoSubscriptionExisted,
        };
        let reasons: Vec<_> = unsubscribe.filters.iter().map(remove).collect();
        let is_changed = reasons.contains(&UnsubAckReason::Success);
        let ack = UnsubAck { pkid: unsubscribe.pkid, reasons, properties: None };
        self.reply_to_change(key, is_changed, Packet::UnsubAck(ack))
    }

    fn reply_to_change(&mut self, key: SessionKey, is_changed: bool, reply: Packet) -> Outcome {
        match is_changed && self.router.note_change(key, self.turn.now.tick) {
            true => Outcome::ReplyWhenStored(reply),
            false => Outcome::Reply(reply),
        }
    }

    fn disconnect(&mut self, key: SessionKey, disconnect: Disconnect) -> Outcome {
        let Some(session) = self.router.session_mut(key) else { return Outcome::Close };
        if disconnect.reason_code == Reason::NormalDisconnection {
            session.will = None;
        }
        // MQTT lets no client make a session last that began as one which does not.
        if let Some(seconds) = disconnect.properties.and_then(|it| it.session_expiry_interval)
            && session.is_persistent()
        {
            self.router.set_expiry(key, seconds.min(MAX_EXPIRY_SECONDS), self.turn.now.tick);
        }
        Outcome::Close
    }
}
