//! Finding the messages that a broker will not take.
//!
//! In MQTT 3.1.1 a broker can refuse a message only by hanging up: NATS does so for a space in the
//! topic, and Mosquitto for a packet over its `max_packet_size`. So after a break, the messages
//! that were in flight are suspects, and each is sent alone. One on which the broker hangs up twice
//! more, while it takes others, is set aside. So are those like it, for an hour.
//!
//! A QoS 0 message can cause a break as well, and nothing shows whether it has arrived. So the
//! topics of the last few are suspects too, and none is sent while other suspects are being tried.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;

use crate::event::printable;
use crate::io::outbox::Message;
use crate::time::{Span, Tick};

/// A broker works in order, so only the oldest messages in flight can have caused a break.
const MAX_SUSPECTS: usize = 32;
/// The suspects are the first of their queues, so they have all been tried after so many messages.
const TRIAL_MESSAGES: usize = 4096;
const STRIKES: u32 = 2;
const REMEMBERED_FOR: Span = Span::hours(1);
const MAX_REMEMBERED: usize = 256;
/// Once this many refused topics end in the same profile name, every topic that ends in it counts
/// as refused.
const TOPICS_OF_A_KIND: usize = 3;

#[derive(Default)]
pub(super) struct Rejections {
    /// By topic: how often the connection has broken with that message alone in flight.
    suspects: HashMap<Arc<str>, u32>,
    rejected: BTreeMap<Arc<str>, Rejection>,
    /// Whether the broker has accepted anything on this connection.
    takes_others: bool,
    /// How many more messages must be accepted before the suspects in flight have all been tried.
    trial_left: usize,
    /// The topics of the latest QoS 0 messages.
    unconfirmed: VecDeque<Arc<str>>,
}

struct Rejection {
    payload_bytes: usize,
    until: Tick,
}

impl Rejections {
    pub fn is_suspect(&self, message: &Message) -> bool {
        !self.suspects.is_empty() && self.suspects.contains_key(&message.topic)
    }

    pub fn is_rejected(&self, message: &Message) -> bool {
        if self.rejected.is_empty() {
            return false;
        }
        let covers = |rejection: &Rejection| message.payload.len() >= rejection.payload_bytes;
        let name = message.topic.rsplit('/').next();
        let mut alike = (self.rejected.iter())
            .filter(|(topic, rejection)| covers(rejection) && topic.rsplit('/').next() == name);
        self.rejected.get(&message.topic).is_some_and(covers)
            || alike.nth(TOPICS_OF_A_KIND - 1).is_some()
    }

    /// Whether a QoS 0 message must not be sent now, because a break that it caused would be blamed
    /// on a suspect.
    pub fn is_trial_on(&self) -> bool {
        self.trial_left > 0
    }

    /// The broker has accepted all that there was to send.
    pub fn end_trial(&mut self) {
        self.trial_left = 0;
    }

    pub fn sent_unconfirmed(&mut self, topic: Arc<str>) {
        self.unconfirmed.push_front(topic);
        self.unconfirmed.truncate(MAX_SUSPECTS);
    }

    pub fn accepted(&mut self, message: &Message) {
        self.trial_left = self.trial_left.saturating_sub(1);
        self.takes_others = true;
        if !self.suspects.is_empty() {
            self.suspects.remove(&message.topic);
        }
    }

    /// The connection has broken with these messages in flight, oldest first. Says whether the
    /// break is blamed on one of them. The message on `first_topic` opens each connection, so the
    /// broker cannot have shown that it takes others.
    pub fn broken(&mut self, now: Tick, in_flight: &[&Message], first_topic: &str) -> bool {
        let takes_others = std::mem::take(&mut self.takes_others);
        if !in_flight.is_empty() {
            self.trial_left = TRIAL_MESSAGES;
        }
        for topic in self.unconfirmed.drain(..) {
            self.suspects.entry(topic).or_default();
        }
        if let [only] = in_flight
            && let Some(strikes) = self.suspects.get_mut(&only.topic)
            && (takes_others || *only.topic == *first_topic)
        {
            *strikes += 1;
            if *strikes >= STRIKES {
                self.reject(now, only);
            }
            return takes_others;
        }
        for message in in_flight.iter().take(MAX_SUSPECTS) {
            self.suspects.entry(message.topic.clone()).or_default();
        }
        false
    }

    /// A broker that has been out of reach may come back with other settings.
    pub fn forget_all(&mut self) {
        *self = Rejections::default();
    }

    pub fn forget_old(&mut self, now: Tick) {
        self.rejected.retain(|_, rejection| rejection.until > now);
    }

    /// The topics on which messages are being set aside.
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.rejected.keys().map(|topic| &**topic)
    }

    fn reject(&mut self, now: Tick, message: &Message) {
        let (topic, payload_bytes) = (printable(&message.topic), message.payload.len());
        tracing::error!(
            "the broker hangs up on a message of {payload_bytes} bytes on {topic}; it is set aside"
        );
        if self.rejected.len() >= MAX_REMEMBERED {
            self.rejected.pop_first();
        }
        self.suspects.remove(&message.topic);
        let rejection = Rejection { payload_bytes, until: now + REMEMBERED_FOR };
        self.rejected.insert(message.topic.clone(), rejection);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::outbox::Rank;

    fn message(topic: &str, bytes: usize) -> Message {
        let (topic, payload) = (topic.into(), vec![0; bytes].into());
        Message { topic, payload, retain: false, rank: Rank::Change }
    }

    fn hang_up_thrice(rejections: &mut Rejections, on: &Message) {
        for _ in 0..3 {
            assert!(!rejections.is_rejected(on));
            rejections.accepted(&message("status", 1));
            rejections.broken(Tick(0), &[on], "status");
        }
    }

    #[test]
    fn a_broker_that_takes_nothing_costs_no_notification() {
        let (mut rejections, alarm) = (Rejections::default(), message("ada/frost", 300));
        (0..100).for_each(|_| assert!(!rejections.broken(Tick(0), &[&alarm], "status")));
        assert!(!rejections.is_rejected(&alarm));
    }

    #[test]
    fn a_rejection_covers_larger_messages_of_its_kind_for_an_hour() {
        let mut rejections = Rejections::default();
        hang_up_thrice(&mut rejections, &message("ada/warm", 300));
        let refused = |rejections: &Rejections| {
            [("ada/warm", 301), ("ada/warm", 299), ("zoe/warm", 300), ("ada/frost", 300)]
                .map(|(topic, bytes)| rejections.is_rejected(&message(topic, bytes)))
        };
        assert_eq!(refused(&rejections), [true, false, false, false]);
        hang_up_thrice(&mut rejections, &message("bob/warm", 300));
        hang_up_thrice(&mut rejections, &message("eve/warm", 300));
        assert_eq!(refused(&rejections), [true, false, true, false]);
        rejections.forget_old(Tick(0) + REMEMBERED_FOR);
        assert_eq!(refused(&rejections), [false; 4]);
    }
}
