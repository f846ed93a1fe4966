//! The protocol's state on one connection.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use rumqttc::{
    ConnectReturnCode, Packet, PubAck, Publish, QoS, Subscribe, SubscribeFilter,
    SubscribeReasonCode, Unsubscribe,
};
use tokio::time::{Sleep, sleep};

use super::connection::{Connection, Frame};
use super::dial::Dialled;
use super::{Message, Options, PublishMode, Receipt, SessionEvent};
use crate::io::alarm::Alarm;

/// The time allowed for dialling, and between two pings. Two without a byte end the connection.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(10);
/// Heartbeats after which a broker has surely repeated all that an earlier connection left open.
const REPEAT_BEATS: u32 = 6;
/// A broker such as NATS begins to send a session's queue only a moment after it has subscribed.
const BACKLOG_STARTS_WITHIN: Duration = Duration::from_millis(250);
const MAX_IN_FLIGHT: usize = 1024;
const MAX_UNWRITTEN_BYTES: usize = 256 << 10;
/// AWS IoT hangs up on a packet with more filters.
const MAX_FILTERS: usize = 8;
/// Acknowledgements after which a ping asks whether they have arrived.
const MAX_UNCONFIRMED: usize = 16;
/// Consecutive packet ids after which a broker is believed to count through all of them.
const COUNTING_RUN: u32 = 256;

pub(super) struct Protocol {
    connection: Connection,
    events: VecDeque<SessionEvent>,
    connected: bool,
    repeats_ended: bool,
    beat: Alarm,
    beats: u32,
    silent_beats: u32,
    /// Heartbeats at which the broker had answered a later ping, but not the oldest publication.
    ignored_beats: u32,
    last_sent_id: u16,
    /// QoS 1 publications, in order.
    in_flight: VecDeque<InFlight>,
    /// The filters of each SUBSCRIBE that is still to be answered.
    subscribing: VecDeque<Vec<String>>,
    /// The filters refused in the answers so far.
    refused: Vec<String>,
    backlog: Backlog,
    /// Whether [`Protocol::check_pulse`] has asked for a sign of life, and no byte has come since.
    awaits_pulse: bool,
    /// Received messages that the owner has not acknowledged yet.
    unacknowledged: usize,
    /// Acknowledgements since the last ping.
    unconfirmed: usize,
    /// For each ping that is out, the number of acknowledgements that its answer confirms.
    pings: VecDeque<usize>,
    last_received_id: u16,
    consecutive_ids: u32,
}

struct InFlight {
    packet_id: u16,
    is_accepted: bool,
}

/// How far the broker is with what it queued for the session. MQTT does not mark the queue's end.
/// But a broker sends more as soon as it gets acknowledgements, so the queue is empty when a ping
/// that follows all of them is answered with no message in between.
enum Backlog {
    Subscribing { resumed: bool },
    Starting(Pin<Box<Sleep>>),
    Arriving,
    Probing,
    Taken,
}

impl Protocol {
    pub fn new(Dialled { stream, socket, connect }: Dialled) -> io::Result<Protocol> {
        let mut connection = Connection::new(stream, socket);
        connection.write(&Packet::Connect(connect));
        Ok(Protocol {
            connection,
            events: VecDeque::new(),
            connected: false,
            repeats_ended: false,
            beat: Alarm::after(HEARTBEAT)?,
            beats: 0,
            silent_beats: 0,
            ignored_beats: 0,
            last_sent_id: 0,
            in_flight: VecDeque::new(),
            subscribing: VecDeque::new(),
            refused: Vec::new(),
            backlog: Backlog::Subscribing { resumed: false },
            awaits_pulse: false,
            unacknowledged: 0,
            unconfirmed: 0,
            pings: VecDeque::new(),
            last_received_id: 0,
            consecutive_ids: 0,
        })
    }

    pub fn is_connected(&self) -> bool {
        self.connected
    }

    pub fn is_subscribed(&self) -> bool {
        self.subscribing.is_empty()
    }

    pub fn has_unwritten(&self) -> bool {
        self.connection.unwritten() > 0
    }

    pub fn has_room(&self) -> bool {
        self.connected
            && self.in_flight.len() < MAX_IN_FLIGHT
            && self.connection.unwritten() < MAX_UNWRITTEN_BYTES
    }

    /// Whether the broker is seen to count through all packet ids, and so reuses none soon.
    pub fn counts_ids(&self) -> bool {
        self.consecutive_ids >= COUNTING_RUN
    }

    pub fn let_gather(&mut self) {
        self.connection.set_gathering(true);
    }

    pub fn publish(&mut self, topic: &str, payload: Bytes, delivery: PublishMode) {
        let mut publish = Publish::from_bytes(topic, QoS::AtMostOnce, payload);
        if delivery != PublishMode::AtMostOnce {
            (publish.qos, publish.pkid) = (QoS::AtLeastOnce, self.next_id());
            publish.retain = delivery == PublishMode::Retained;
            self.in_flight.push_back(InFlight { packet_id: publish.pkid, is_accepted: false });
        }
        self.connection.write(&Packet::Publish(publish));
    }

    pub fn ack(&mut self, receipt: Receipt) {
        self.connection.write(&Packet::PubAck(PubAck::new(receipt.packet_id)));
        self.unacknowledged = self.unacknowledged.saturating_sub(1);
        self.unconfirmed += 1;
    }

    /// The ping's answer confirms the last acknowledgements.
    pub fn disconnect(&mut self) {
        self.send_ping();
        self.connection.write(&Packet::Disconnect);
    }

    pub fn poll_next(
        &mut self,
        cx: &mut Context,
        options: &Options,
    ) -> Poll<io::Result<SessionEvent>> {
        loop {
            if self.beat.poll(cx).is_ready() {
                self.on_beat()?;
                continue;
            }
            self.probe_backlog(cx);
            let patience = if self.counts_ids() { MAX_UNCONFIRMED } else { 1 };
            if self.unconfirmed >= patience && self.pings.is_empty() {
                self.send_ping();
            }
            let unwritten = self.connection.unwritten();
            if self.connection.poll_flush(cx)?.is_ready() && unwritten >= MAX_UNWRITTEN_BYTES {
                // A caller that found no room to publish gets no event that tells it to try again.
                cx.waker().wake_by_ref();
            }
            if let Some(event) = self.buffered(options)? {
                return Poll::Ready(Ok(event));
            }
            ready!(self.connection.poll_fill(cx))?;
            (self.silent_beats, self.awaits_pulse) = (0, false);
        }
    }

    /// Returns whether the broker has been silent since an earlier call asked it for a sign of life.
    /// With `ask`, this call does so. [`SessionEvent::BacklogTaken`] follows once the broker has answered.
    pub fn check_pulse(&mut self, ask: bool) -> bool {
        let is_silent = self.awaits_pulse;
        if ask && matches!(self.backlog, Backlog::Taken) {
            (self.backlog, self.awaits_pulse) = (Backlog::Arriving, true);
        }
        is_silent
    }

    fn probe_backlog(&mut self, cx: &mut Context) {
        if let Backlog::Starting(timer) = &mut self.backlog
            && timer.as_mut().poll(cx).is_ready()
        {
            self.backlog = Backlog::Arriving;
        }
        if let Backlog::Arriving = self.backlog
            && self.unacknowledged == 0
            && self.pings.is_empty()
        {
            self.send_ping();
            self.backlog = Backlog::Probing;
        }
    }

    fn on_beat(&mut self) -> io::Result<()> {
        self.beat.set(HEARTBEAT);
        self.beats = self.beats.saturating_add(1);
        self.silent_beats += 1;
        if self.silent_beats > 2 || !self.connected {
            return Err(no_answer());
        }
        self.ignored_beats += u32::from(!self.in_flight.is_empty() && self.pings.is_empty());
        if self.ignored_beats > 3 {
            return Err(io::Error::other("the broker leaves a message unacknowledged"));
        }
        self.send_ping();
        if self.beats == REPEAT_BEATS {
            self.end_repeats();
        }
        Ok(())
    }

    pub fn buffered(&mut self, options: &Options) -> io::Result<Option<SessionEvent>> {
        while self.events.is_empty() {
            match self.connection.frame()? {
                None => break,
                Some(Frame::Oversized(publish)) => {
                    let receipt = self.receipt(&publish);
                    self.events.push_back(SessionEvent::Oversized(publish.topic, receipt));
                }
                Some(Frame::Packet(Packet::Publish(publish))) => {
                    let receipt = self.receipt(&publish);
                    let Publish { topic, payload, retain: retained, .. } = publish;
                    return Ok(Some(SessionEvent::Message(
                        Message { topic, payload, retained },
                        receipt,
                    )));
                }
                Some(Frame::Packet(packet)) => self.on_answer(packet, options)?,
            }
        }
        Ok(self.events.pop_front())
    }

    fn on_answer(&mut self, packet: Packet, options: &Options) -> io::Result<()> {
        match packet {
            Packet::ConnAck(answer) if answer.code == ConnectReturnCode::Success => {
                self.connected = true;
                self.events.push_back(SessionEvent::Connected { resumed: answer.session_present });
                self.backlog = Backlog::Subscribing { resumed: answer.session_present };
                self.subscribe(options.subscriptions.clone(), &options.unwanted);
                self.finish_subscribing();
            }
            Packet::ConnAck(answer) => return Err(refusal(answer.code)),
            Packet::SubAck(answer) => {
                let asked = self.subscribing.pop_front().into_iter().flatten();
                for (filter, code) in asked.zip(answer.return_codes) {
                    match code {
                        SubscribeReasonCode::Failure => self.refused.push(filter),
                        SubscribeReasonCode::Success(QoS::AtMostOnce) => {
                            self.events.push_back(SessionEvent::GrantedQos0(filter));
                        }
                        SubscribeReasonCode::Success(_) => {}
                    }
                }
                self.finish_subscribing();
            }
            Packet::PubAck(answer) => {
                if let Some(sent) =
                    self.in_flight.iter_mut().find(|sent| sent.packet_id == answer.pkid)
                {
                    sent.is_accepted = true;
                }
                let accepted = self.in_flight.iter().take_while(|sent| sent.is_accepted).count();
                self.in_flight.drain(..accepted);
                if accepted > 0 {
                    self.ignored_beats = 0;
                    self.events.push_back(SessionEvent::Accepted(accepted));
                }
            }
            Packet::PingResp => {
                self.events
                    .extend(self.pings.pop_front().filter(|n| *n > 0).map(SessionEvent::Confirmed));
                if let Backlog::Probing = self.backlog {
                    self.backlog = Backlog::Taken;
                    self.events.push_back(SessionEvent::BacklogTaken);
                }
            }
            Packet::UnsubAck(_) => {}
            _ => return Err(io::Error::other("the broker sent a packet that was not asked for")),
        }
        Ok(())
    }

    fn finish_subscribing(&mut self) {
        if self.subscribing.is_empty() {
            self.events
                .push_back(SessionEvent::Subscribed { refused: std::mem::take(&mut self.refused) });
            match self.backlog {
                Backlog::Subscribing { resumed: false } => self.backlog = Backlog::Arriving,
                Backlog::Subscribing { resumed: true } => {
                    self.backlog = Backlog::Starting(Box::pin(sleep(BACKLOG_STARTS_WITHIN)));
                }
                _ => {}
            }
        }
    }

    fn receipt(&mut self, publish: &Publish) -> Option<Receipt> {
        if publish.qos == QoS::AtMostOnce {
            return None;
        }
        self.unacknowledged += 1;
        if let Backlog::Probing = self.backlog {
            self.backlog = Backlog::Arriving;
        }
        let follows = publish.pkid == self.last_received_id.checked_add(1).unwrap_or(1);
        self.consecutive_ids = if follows { self.consecutive_ids.saturating_add(1) } else { 0 };
        self.last_received_id = publish.pkid;
        // A broker repeats what was in flight before it sends anything new.
        if !publish.dup {
            self.end_repeats();
        }
        Some(Receipt { packet_id: publish.pkid, sender: Some(0), may_be_duplicate: publish.dup })
    }

    fn end_repeats(&mut self) {
        if !std::mem::replace(&mut self.repeats_ended, true) {
            self.events.push_back(SessionEvent::RedeliveryEnded);
        }
    }

    pub fn subscribe(&mut self, filters: Vec<String>, unwanted: &[String]) {
        for filters in filters.chunks(MAX_FILTERS) {
            let each = filters.iter().map(|f| SubscribeFilter::new(f.clone(), QoS::AtLeastOnce));
            let subscribe = Subscribe { pkid: self.next_id(), filters: each.collect() };
            self.connection.write(&Packet::Subscribe(subscribe));
            self.subscribing.push_back(filters.to_vec());
        }
        for unwanted in unwanted.chunks(MAX_FILTERS) {
            let unsubscribe = Unsubscribe { pkid: self.next_id(), topics: unwanted.to_vec() };
            self.connection.write(&Packet::Unsubscribe(unsubscribe));
        }
    }

    fn send_ping(&mut self) {
        self.pings.push_back(std::mem::take(&mut self.unconfirmed));
        self.connection.write(&Packet::PingReq);
    }

    fn next_id(&mut self) -> u16 {
        self.last_sent_id = self.last_sent_id.checked_add(1).unwrap_or(1);
        self.last_sent_id
    }
}

pub fn no_answer() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "the broker does not answer")
}

fn refusal(code: ConnectReturnCode) -> io::Error {
    io::Error::other(match code {
        ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized => {
            "the broker refused the login; check `username` and the password"
        }
        ConnectReturnCode::BadClientId => "the broker refused the client id; set `client_id`",
        ConnectReturnCode::RefusedProtocolVersion => "the broker does not speak MQTT 3.1.1",
        _ => "the broker is not taking clients",
    })
}
