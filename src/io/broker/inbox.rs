//! Clients' messages on their way to the gateway, and the acknowledgements that wait for it.
//!
//! A publisher is answered only once its message's effect is on disk, so that it keeps the message
//! until then.

use std::collections::VecDeque;

use rumqttc::v5::mqttbytes::v5::{Packet, PubAck, PubAckReason, PubRec, PubRecReason};

use super::ConnectionId;
use super::tree::SubscriptionTree;
use crate::io::mqtt::{Message, Receipt, SessionEvent};
use crate::time::{Span, Tick};

/// How many acknowledgements may be on their way to publishers. An older one is taken to have
/// arrived, as is one that was sent before the last tick but one.
const MAX_IN_TRANSIT: usize = 256;
/// How long after a start publishers may still repeat what the last run had taken.
const CATCHING_UP: Span = Span::minutes(1);

pub struct Inbox {
    filters: Vec<String>,
    wanted: SubscriptionTree<()>,
    events: VecDeque<SessionEvent>,
    /// In order. The first always waits for the gateway, and the rest may only wait their turn.
    answers: VecDeque<(Answer, WaitsFor)>,
    /// Acknowledgements sent before the last tick, and since.
    in_transit: [usize; 2],
    catching_up_until: Option<Tick>,
}

/// A PUBACK or a PUBREC.
#[derive(Clone, Copy)]
pub struct Answer {
    pub connection: ConnectionId,
    pub packet_id: u16,
    pub is_qos_2: bool,
    pub is_authorized: bool,
}

#[derive(PartialEq)]
enum WaitsFor {
    Gateway,
    Turn,
}

impl Answer {
    pub fn packet(self) -> Packet {
        let (ack, received) =
            (PubAck::new(self.packet_id, None), PubRec::new(self.packet_id, None));
        match (self.is_qos_2, self.is_authorized) {
            (false, true) => Packet::PubAck(ack),
            (true, true) => Packet::PubRec(received),
            (false, false) => Packet::PubAck(PubAck { reason: PubAckReason::NotAuthorized, ..ack }),
            (true, false) => {
                Packet::PubRec(PubRec { reason: PubRecReason::NotAuthorized, ..received })
            }
        }
    }
}

impl Inbox {
    pub fn new(now: Tick) -> Inbox {
        let greeting = [
            SessionEvent::Connected { resumed: true },
            SessionEvent::Subscribed { refused: Vec::new() },
            // The broker was away whenever the gateway was, so it has queued nothing for it.
            SessionEvent::BacklogTaken,
        ];
        Inbox {
            filters: Vec::new(),
            wanted: SubscriptionTree::default(),
            events: greeting.into(),
            answers: VecDeque::new(),
            in_transit: [0; 2],
            catching_up_until: Some(now + CATCHING_UP),
        }
    }

    /// Replaces the gateway's filters, and returns those that are new.
    pub fn set_filters(&mut self, filters: Vec<String>) -> Vec<String> {
        self.wanted = SubscriptionTree::default();
        filters.iter().for_each(|filter| self.wanted.edit(filter, |items| items.push(())));
        let earlier = std::mem::replace(&mut self.filters, filters);
        self.filters.iter().filter(|filter| !earlier.contains(filter)).cloned().collect()
    }

    pub fn wants(&mut self, topic: &str) -> bool {
        let mut is_wanted = false;
        self.wanted.visit(topic, &mut |()| is_wanted = true);
        is_wanted
    }

    pub fn is_catching_up(&self) -> bool {
        self.catching_up_until.is_some()
    }

    /// Hands the gateway a message. The answer, if it has one, waits for [`Inbox::acknowledge`].
    pub fn push(&mut self, message: Message, assurance: Option<(Receipt, Answer)>) {
        let (receipt, answer) = assurance.unzip();
        self.answers.extend(answer.map(|answer| (answer, WaitsFor::Gateway)));
        self.events.push_back(SessionEvent::Message(message, receipt));
    }

    /// Takes the answer to a message that the gateway is not handed, and gives it back if it can
    /// be sent now. It must not overtake an earlier one, of which it may be a repetition.
    pub fn in_turn(&mut self, answer: Answer) -> Option<Answer> {
        if self.answers.is_empty() {
            return Some(answer);
        }
        self.answers.push_back((answer, WaitsFor::Turn));
        None
    }

    /// The gateway is done with the oldest message that came with a receipt.
    pub fn acknowledge(&mut self, mut send: impl FnMut(Answer)) {
        let Some((answer, _)) = self.answers.pop_front() else { return };
        send(answer);
        while let Some((answer, _)) = self.answers.pop_front_if(|it| it.1 == WaitsFor::Turn) {
            send(answer);
        }
        self.in_transit[1] += 1;
        if self.in_transit[1] == MAX_IN_TRANSIT {
            self.confirm();
        }
    }

    pub fn len(&self) -> usize {
        self.events.len()
    }

    pub fn pop(&mut self) -> Option<SessionEvent> {
        self.events.pop_front()
    }

    /// To be called every second or two.
    pub fn tick(&mut self, now: Tick) {
        self.confirm();
        if self.catching_up_until.take_if(|until| *until <= now).is_some() {
            self.events.push_back(SessionEvent::RedeliveryEnded);
        }
        // The room that a flood needed is not kept.
        self.events.shrink_to(256);
        self.answers.shrink_to(256);
    }

    fn confirm(&mut self) {
        let [arrived, recent] = self.in_transit;
        self.in_transit = [recent, 0];
        if arrived > 0 {
            self.events.push_front(SessionEvent::Confirmed(arrived));
        }
    }
}
