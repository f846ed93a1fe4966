//! Publishes the occupants' queues and the retained topics, and retires what the broker accepts.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use super::connection::BrokerConnection;
use super::rejections::Rejections;
use super::retained::Retained;
use super::turns::Turns;
use crate::io::mqtt::{PublishMode, topic};
use crate::io::outbox::{DropCause, Entry, Message, Outbox, QueueId, Rank, Reader};
use crate::time::Tick;

#[derive(Default)]
pub(super) struct MqttSender {
    turns: Turns,
    retained: Retained,
    /// This retained topic goes before all else, so that a backlog does not hide the gateway.
    status_topic: Arc<str>,
    /// Published with QoS 1 and not yet accepted, in order.
    in_flight: VecDeque<InFlight>,
    rejections: Rejections,
    delivered: u64,
    dropped_volatile: u64,
}

struct InFlight {
    message: Message,
    /// The queue and the number that it has there, unless it is a retained topic's.
    queued: Option<(QueueId, u64)>,
}

enum Outcome {
    Sent,
    SetAside,
    /// The connection has no room, or a suspect needs it to itself.
    MustWait,
}

impl MqttSender {
    pub fn new(status_topic: &str) -> MqttSender {
        MqttSender { status_topic: status_topic.into(), ..Default::default() }
    }

    /// Queues a message for the broker. The embedded one takes it at once, as its subscribers'
    /// queues are in the same outbox, unless that would overtake what an earlier run left.
    pub fn queue(
        &mut self,
        occupant: &str,
        message: Message,
        outbox: &mut Outbox,
        broker: &mut BrokerConnection,
    ) {
        let routed = match outbox.depth(Reader::Broker).messages {
            0 => broker.transport_mut().route(message, outbox),
            _ => Err(message),
        };
        match routed {
            Ok(()) => self.delivered += 1,
            Err(message) => {
                let queue = outbox.open(&["mqtt/", occupant].concat(), occupant);
                outbox.push(queue, message);
            }
        }
    }

    /// Replaces what is to be retained at a topic.
    pub fn retain(&mut self, topic: &str, payload: Bytes) {
        let is_publishable = topic::is_publishable(topic, &payload);
        let message = Message { topic: topic.into(), payload, retain: true, rank: Rank::Ordinary };
        self.dropped_volatile += u64::from(!(is_publishable && self.retained.replace(message)));
    }

    pub fn retain_status(&mut self, payload: Bytes) {
        self.retain(&self.status_topic.clone(), payload);
    }

    /// Publishes with QoS 0, and says whether that was possible now.
    pub fn offer(&mut self, topic: &str, payload: Bytes, broker: &mut BrokerConnection) -> bool {
        !self.rejections.is_trial_on()
            && !self.is_trying_suspect()
            && broker.publish(topic, payload, PublishMode::AtMostOnce)
    }

    /// Like [`MqttSender::offer`], for a message that is dropped if it cannot go now.
    pub fn send_volatile(&mut self, topic: &str, payload: Bytes, broker: &mut BrokerConnection) {
        let message = Message { topic: topic.into(), payload, retain: false, rank: Rank::Ordinary };
        let is_taken = if self.rejections.is_rejected(&message) {
            false
        } else if self.rejections.is_suspect(&message) {
            // It is tried with QoS 1, and waits for its turn as a retained message does.
            broker.status().connected && self.retained.replace(message)
        } else {
            let is_sent = self.offer(topic, message.payload, broker);
            if is_sent {
                self.rejections.sent_unconfirmed(message.topic);
            }
            is_sent
        };
        self.dropped_volatile += u64::from(!is_taken);
    }

    /// Publishes as much as the connection takes. Retained topics and queues alternate.
    pub fn publish(&mut self, outbox: &mut Outbox, broker: &mut BrokerConnection) {
        while let Some(id) = outbox.pop_readable(Reader::Broker) {
            self.turns.enter(id, outbox);
        }
        while broker.status().connected {
            let retained = self.retained.get(&self.status_topic).or(self.retained.first()).cloned();
            let turn = self.turns.first();
            if retained.is_none() && turn.is_none() {
                if self.rejections.is_trial_on()
                    && self.is_all_accepted()
                    && self.is_all_sent(outbox)
                {
                    self.rejections.end_trial();
                }
                return;
            }
            if let Some(message) = retained {
                let topic = message.topic.clone();
                match self.send(InFlight { message, queued: None }, broker) {
                    Outcome::Sent => {}
                    Outcome::SetAside => self.dropped_volatile += 1,
                    Outcome::MustWait => return,
                }
                self.retained.remove(&topic);
            }
            let Some((id, after)) = turn else { continue };
            let Some(Entry { number, message }) = outbox.next(id, after) else {
                self.turns.leave(id);
                continue;
            };
            match self.send(InFlight { message, queued: Some((id, number)) }, broker) {
                Outcome::Sent => {}
                Outcome::SetAside => outbox.discard(id, number..=number, DropCause::Refused),
                Outcome::MustWait => return,
            }
            self.turns.sent(id, number, outbox);
        }
    }

    /// The broker has taken the oldest publications.
    pub fn accepted(&mut self, count: usize, outbox: &mut Outbox) {
        for sent in self.in_flight.drain(..count.min(self.in_flight.len())) {
            self.rejections.accepted(&sent.message);
            if let Some((id, number)) = sent.queued {
                self.delivered += outbox.retire(id, ..=number);
                // Replies go to any name that a request has in its topic, so queues must not pile up.
                if outbox.len(id) == 0 {
                    outbox.close(id, DropCause::Expired);
                    self.turns.forget(id);
                }
            }
        }
    }

    /// The connection has broken, so what the broker had not accepted is to be sent again.
    pub fn disconnected(&mut self, now: Tick, outbox: &Outbox, broker: &mut BrokerConnection) {
        let in_flight: Vec<_> = self.in_flight.iter().map(|sent| &sent.message).collect();
        if self.rejections.broken(now, &in_flight, &self.status_topic) {
            broker.redial();
        }
        for sent in self.in_flight.drain(..).rev().filter(|sent| sent.queued.is_none()) {
            self.retained.put_back(sent.message);
        }
        self.turns.rewind(outbox);
    }

    pub fn rejections(&self) -> &Rejections {
        &self.rejections
    }

    pub fn rejections_mut(&mut self) -> &mut Rejections {
        &mut self.rejections
    }

    pub fn retained_share(&self) -> f32 {
        self.retained.share()
    }

    pub fn is_all_sent(&self, outbox: &Outbox) -> bool {
        let in_flight = self.in_flight.iter().filter(|sent| sent.queued.is_some()).count();
        self.retained.first().is_none() && outbox.depth(Reader::Broker).messages <= in_flight
    }

    pub fn is_all_accepted(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// Queued messages that the broker has accepted since the start.
    pub fn delivered(&self) -> u64 {
        self.delivered
    }

    /// Retained and QoS 0 messages that found no room, or that the broker refuses.
    pub fn dropped_volatile(&self) -> u64 {
        self.dropped_volatile
    }

    fn send(&mut self, next: InFlight, broker: &mut BrokerConnection) -> Outcome {
        let message = &next.message;
        if self.rejections.is_rejected(message) {
            return Outcome::SetAside;
        }
        let delivery =
            if message.retain { PublishMode::Retained } else { PublishMode::AtLeastOnce };
        if self.is_trying_suspect()
            || (self.rejections.is_suspect(message) && !self.in_flight.is_empty())
            || !broker.publish(&message.topic, message.payload.clone(), delivery)
        {
            return Outcome::MustWait;
        }
        self.in_flight.push_back(next);
        Outcome::Sent
    }

    fn is_trying_suspect(&self) -> bool {
        self.in_flight.front().is_some_and(|sent| self.rejections.is_suspect(&sent.message))
    }
}
