//! The protocol's state on a connection, and one connection after another.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use rumqttc::{
    Connect, ConnectReturnCode, Packet, PubAck, Publish, QoS, Subscribe, SubscribeFilter,
    SubscribeReasonCode, Unsubscribe,
};
use tokio::time::{Instant, Sleep, sleep, timeout};

use super::connection::{Connection, Frame};
use super::dial::{Stream, dial};
use super::{Delivery, Event, Message, Options, Receipt, topic};
use crate::io::backoff::Backoff;

/// The time allowed for dialling, and between two pings. Two without a byte end the connection.
const BEAT: Duration = Duration::from_secs(10);
const MAX_IN_FLIGHT: usize = 1024;
const MAX_UNWRITTEN_BYTES: usize = 256 << 10;
/// Acknowledgements after which a ping asks whether they have arrived.
const MAX_UNCONFIRMED: usize = 16;
/// Consecutive packet ids after which a broker is believed to count through all of them.
const COUNTING_RUN: u32 = 256;

type Dialling = Pin<Box<dyn Future<Output = io::Result<(Box<dyn Stream>, Connect)>> + Send>>;

pub struct Session {
    options: Options,
    backoff: Backoff,
    state: State,
}

enum State {
    Dialling(Dialling),
    Open(Box<Open>),
}

struct Open {
    connection: Connection,
    events: VecDeque<Event>,
    connected: bool,
    caught_up: bool,
    beat: Pin<Box<Sleep>>,
    beats: u32,
    silent_beats: u32,
    last_sent_id: u16,
    /// The ids of QoS 1 publications in order, and whether each has been acknowledged.
    in_flight: VecDeque<(u16, bool)>,
    /// The filters of each subscription that is still to be answered.
    subscribing: VecDeque<Vec<String>>,
    unconfirmed: usize,
    /// For each ping that is out, the number of acknowledgements that its answer confirms.
    pings: VecDeque<usize>,
    last_received_id: u16,
    consecutive_ids: u32,
}

impl Session {
    pub fn new(options: Options) -> Session {
        let backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
        Session { state: State::dialling(&options, Duration::ZERO), options, backoff }
    }

    /// Drives the connection until something happens.
    pub async fn next(&mut self) -> Event {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// Waits for a connection with its subscriptions, and discards what happens until then.
    pub async fn ready(&mut self) {
        while !self.open().is_some_and(|open| open.subscribing.is_empty()) {
            self.next().await;
        }
    }

    /// Waits until all that was published has been written, or the connection has broken. This is
    /// all that a client which only publishes needs to call; it discards events.
    pub async fn flush(&mut self) {
        poll_fn(|cx| {
            while self.poll_next(cx).is_ready() {}
            match self.open() {
                Some(open) if open.connection.unwritten() > 0 => Poll::Pending,
                _ => Poll::Ready(()),
            }
        })
        .await;
    }

    pub fn poll_next(&mut self, cx: &mut Context) -> Poll<Event> {
        loop {
            let outcome = match &mut self.state {
                State::Open(open) => ready!(open.poll_next(cx, &self.options)),
                State::Dialling(dialling) => match ready!(dialling.as_mut().poll(cx)) {
                    Ok((stream, connect)) => {
                        self.state = State::Open(Box::new(Open::new(stream, connect)));
                        continue;
                    }
                    Err(error) => Err(error),
                },
            };
            return Poll::Ready(outcome.unwrap_or_else(|error| self.fail(&error)));
        }
    }

    /// The next event among the bytes already read.
    pub fn try_next(&mut self) -> Option<Event> {
        let State::Open(open) = &mut self.state else { return None };
        open.buffered(&self.options).unwrap_or_else(|error| Some(self.fail(&error)))
    }

    /// Whether the session is connected and the broker is keeping up with what it is sent.
    pub fn has_room(&self) -> bool {
        matches!(&self.state, State::Open(open) if open.connected
            && open.in_flight.len() < MAX_IN_FLIGHT
            && open.connection.unwritten() < MAX_UNWRITTEN_BYTES)
    }

    /// Queues a message, and says whether it could: see [`Session::has_room`].
    pub fn publish(&mut self, topic: &str, payload: impl Into<Bytes>, delivery: Delivery) -> bool {
        let payload = payload.into();
        let possible = self.has_room() && topic::is_publishable(topic, &payload);
        let Some(open) = self.open().filter(|_| possible) else { return false };
        let mut publish = Publish::from_bytes(topic, QoS::AtMostOnce, payload);
        if delivery != Delivery::Once {
            (publish.qos, publish.pkid) = (QoS::AtLeastOnce, open.next_id());
            publish.retain = delivery == Delivery::Retained;
            open.in_flight.push_back((publish.pkid, false));
        }
        open.connection.write(&Packet::Publish(publish));
        true
    }

    /// Acknowledges a message of the present connection.
    pub fn ack(&mut self, receipt: Receipt) {
        if let Some(open) = self.open() {
            open.connection.write(&Packet::PubAck(PubAck::new(receipt.packet_id)));
            open.unconfirmed += 1;
        }
    }

    /// Whether the broker might give a new message the packet id of a recent one.
    pub fn reuses_ids(&self) -> bool {
        !matches!(&self.state, State::Open(open) if open.consecutive_ids >= COUNTING_RUN)
    }

    /// Changes the subscriptions; an [`Event::Subscribed`] follows if there is a connection.
    pub fn resubscribe(&mut self, filters: Vec<String>) {
        let earlier = std::mem::replace(&mut self.options.subscriptions, filters);
        let Options { subscriptions, unwanted, .. } = &mut self.options;
        let added = subscriptions.iter().filter(|f| !earlier.contains(f)).cloned().collect();
        unwanted.extend(earlier);
        unwanted.retain(|filter| !subscriptions.contains(filter));
        if let State::Open(open) = &mut self.state
            && open.connected
        {
            open.subscribe(added, unwanted);
        }
    }

    /// Says goodbye, so that the broker does not publish the will, and returns the last
    /// confirmations. Unread messages are discarded unacknowledged.
    pub async fn close(mut self) -> Vec<Event> {
        let mut last = Vec::new();
        if let Some(open) = self.open() {
            open.send_ping();
            open.connection.write(&Packet::Disconnect);
            // Closing a socket with unread bytes resets it, which could overtake the goodbye.
            let hung_up = async {
                loop {
                    match self.next().await {
                        Event::Down(_) => break,
                        event @ (Event::Accepted(_) | Event::Confirmed(_)) => last.push(event),
                        _ => {}
                    }
                }
            };
            timeout(Duration::from_secs(1), hung_up).await.ok();
        }
        last
    }

    fn open(&mut self) -> Option<&mut Open> {
        match &mut self.state {
            State::Open(open) if open.connected => Some(open),
            _ => None,
        }
    }

    fn fail(&mut self, error: &io::Error) -> Event {
        let delay = self.backoff.failed(Instant::now().into_std());
        self.state = State::dialling(&self.options, delay);
        Event::Down(error.to_string())
    }
}

impl State {
    fn dialling(options: &Options, delay: Duration) -> State {
        let options = options.clone();
        State::Dialling(Box::pin(async move {
            if !delay.is_zero() {
                sleep(delay).await;
            }
            timeout(BEAT, dial(options)).await.unwrap_or_else(|_| Err(no_answer()))
        }))
    }
}

impl Open {
    fn new(stream: Box<dyn Stream>, connect: Connect) -> Open {
        let mut connection = Connection::new(stream);
        connection.write(&Packet::Connect(connect));
        Open {
            connection,
            events: VecDeque::new(),
            connected: false,
            caught_up: false,
            beat: Box::pin(sleep(BEAT)),
            beats: 0,
            silent_beats: 0,
            last_sent_id: 0,
            in_flight: VecDeque::new(),
            subscribing: VecDeque::new(),
            unconfirmed: 0,
            pings: VecDeque::new(),
            last_received_id: 0,
            consecutive_ids: 0,
        }
    }

    fn poll_next(&mut self, cx: &mut Context, options: &Options) -> Poll<io::Result<Event>> {
        loop {
            if self.beat.as_mut().poll(cx).is_ready() {
                self.on_beat()?;
                continue;
            }
            let patience = if self.consecutive_ids < COUNTING_RUN { 1 } else { MAX_UNCONFIRMED };
            if self.unconfirmed >= patience && self.pings.is_empty() {
                self.send_ping();
            }
            let backlog = self.connection.unwritten();
            if self.connection.poll_flush(cx)?.is_ready() && backlog >= MAX_UNWRITTEN_BYTES {
                // Whoever found no room may be waiting for nothing else.
                cx.waker().wake_by_ref();
            }
            if let Some(event) = self.buffered(options)? {
                return Poll::Ready(Ok(event));
            }
            ready!(self.connection.poll_fill(cx))?;
            self.silent_beats = 0;
        }
    }

    fn on_beat(&mut self) -> io::Result<()> {
        self.beat.as_mut().reset(Instant::now() + BEAT);
        self.beats = self.beats.saturating_add(1);
        self.silent_beats += 1;
        if self.silent_beats > 2 || !self.connected {
            return Err(no_answer());
        }
        self.send_ping();
        if self.beats == 6 {
            self.catch_up();
        }
        Ok(())
    }

    fn buffered(&mut self, options: &Options) -> io::Result<Option<Event>> {
        while self.events.is_empty() {
            match self.connection.frame()? {
                None => break,
                Some(Frame::Oversized(publish)) => {
                    let receipt = self.receipt(&publish);
                    self.events.push_back(Event::Oversized(publish.topic, receipt));
                }
                Some(Frame::Packet(Packet::Publish(publish))) => {
                    let receipt = self.receipt(&publish);
                    let Publish { topic, payload, retain: retained, .. } = publish;
                    return Ok(Some(Event::Message(Message { topic, payload, retained }, receipt)));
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
                self.events.push_back(Event::Connected { resumed: answer.session_present });
                self.subscribe(options.subscriptions.clone(), &options.unwanted);
                if self.subscribing.is_empty() {
                    self.events.push_back(Event::Subscribed { refused: vec![] });
                }
            }
            Packet::ConnAck(answer) => return Err(refusal(answer.code)),
            Packet::SubAck(answer) => {
                let asked = self.subscribing.pop_front().into_iter().flatten();
                let refused = (asked.zip(answer.return_codes))
                    .filter(|(_, code)| *code == SubscribeReasonCode::Failure)
                    .map(|(filter, _)| filter);
                self.events.push_back(Event::Subscribed { refused: refused.collect() });
            }
            Packet::PubAck(answer) => {
                if let Some(sent) = self.in_flight.iter_mut().find(|sent| sent.0 == answer.pkid) {
                    sent.1 = true;
                }
                let accepted = self.in_flight.iter().take_while(|sent| sent.1).count();
                self.in_flight.drain(..accepted);
                self.events.extend((accepted > 0).then_some(Event::Accepted(accepted)));
            }
            Packet::PingResp => {
                self.events.extend(self.pings.pop_front().filter(|n| *n > 0).map(Event::Confirmed));
            }
            Packet::UnsubAck(_) => {}
            _ => return Err(io::Error::other("the broker sent a packet that was not asked for")),
        }
        Ok(())
    }

    fn receipt(&mut self, publish: &Publish) -> Option<Receipt> {
        if publish.qos == QoS::AtMostOnce {
            return None;
        }
        let follows = publish.pkid == self.last_received_id.checked_add(1).unwrap_or(1);
        self.consecutive_ids = if follows { self.consecutive_ids.saturating_add(1) } else { 0 };
        self.last_received_id = publish.pkid;
        // A broker repeats what was in flight before it sends anything new.
        if !publish.dup {
            self.catch_up();
        }
        Some(Receipt { packet_id: publish.pkid, sender: Some(0), again: publish.dup })
    }

    fn catch_up(&mut self) {
        if !std::mem::replace(&mut self.caught_up, true) {
            self.events.push_back(Event::CaughtUp);
        }
    }

    fn subscribe(&mut self, filters: Vec<String>, unwanted: &[String]) {
        if !filters.is_empty() {
            let each = filters.iter().map(|f| SubscribeFilter::new(f.clone(), QoS::AtLeastOnce));
            let subscribe = Subscribe { pkid: self.next_id(), filters: each.collect() };
            self.connection.write(&Packet::Subscribe(subscribe));
            self.subscribing.push_back(filters);
        }
        if !unwanted.is_empty() {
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

fn no_answer() -> io::Error {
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
