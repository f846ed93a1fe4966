//! A connection to one broker. It hands out each message once, and acknowledges it only when its
//! effect is stored. The gateway has one for its own broker, and one for each source's.

use std::collections::VecDeque;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::commit_log::{Commit, CommitLog, SOON};
use super::receipts::Receipts;
use super::subscriptions::Subscriptions;
use super::transport::BrokerKind;
use super::{Input, NAMESPACE, OpenError, Setup};
use crate::config::Endpoint;
use crate::event::printable;
use crate::io::clock::Clock;
use crate::io::mqtt::{MAX_MESSAGE_BYTES, Options, PublishMode, Session, SessionEvent, topic};
use crate::io::outbox::Outbox;
use crate::saved::Saved;

/// Past this, input that is being held back is handed out all the same.
const MAX_HELD_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ConnectionStatus {
    /// The URL of the broker, which is the one to subscribe at.
    pub broker: String,
    pub embedded: bool,
    pub connected: bool,
    /// Why there is no connection.
    pub error: Option<String>,
    pub connections: u64,
    pub refused_subscriptions: Vec<String>,
    /// Filters for which the broker grants only QoS 0.
    #[serde(default)]
    pub qos0_subscriptions: Vec<String>,
    pub received: u64,
    /// Messages that came again, and were not handed out.
    pub redelivered: u64,
    pub oversized: u64,
}

/// What a connection has to tell its owner.
pub(super) enum Signal {
    Input(Input),
    /// The broker has taken this many more QoS 1 publications, oldest first.
    Accepted(usize),
    /// An attempt to connect has failed.
    Unreachable,
}

/// Whether messages may be handed out now, or should wait while the outbox drains.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum InputFlow {
    Open,
    Held,
}

pub(super) struct BrokerConnection {
    transport: BrokerKind,
    /// The key of the record that holds the receipts.
    receipts_key: String,
    receipts: Receipts,
    /// The embedded broker keeps no session for the gateway, and so needs none.
    subscriptions: Option<Subscriptions>,
    /// Events that wait, in order. Reading goes on meanwhile, to see the broker's acknowledgements.
    held: VecDeque<SessionEvent>,
    held_bytes: usize,
    status: ConnectionStatus,
}

impl BrokerConnection {
    /// Begins to dial, with a persistent session. `name` tells this connection's records from
    /// those of the others, and is empty for the gateway's own broker.
    pub fn dial(
        name: &str,
        mut options: Options,
        saved: &Saved,
        log: &mut CommitLog,
    ) -> BrokerConnection {
        let mut subscriptions = Subscriptions::restore(name, saved);
        if name.is_empty() {
            subscriptions.migrate(saved, log.incidental());
        }
        options.subscriptions = topic::reduce(options.subscriptions);
        if subscriptions.want(&options.subscriptions, log.incidental()) {
            log.write_within(Duration::ZERO);
        }
        (options.persistent, options.unwanted) = (true, subscriptions.unwanted());
        let url = options.endpoint.to_string();
        let transport = BrokerKind::External(Box::new(Session::new(options)));
        BrokerConnection::new(name, transport, url, Some(subscriptions), saved)
    }

    /// Starts the embedded broker.
    pub fn embedded(
        setup: &Setup,
        clock: Clock,
        saved: &Saved,
        outbox: &mut Outbox,
        log: &mut CommitLog,
    ) -> Result<BrokerConnection, OpenError> {
        let transport = BrokerKind::embedded(setup, clock, saved, outbox, log)?;
        let url = transport.embedded_address().map(|it| Endpoint::plain(it).to_string());
        Ok(BrokerConnection::new("", transport, url.unwrap_or_default(), None, saved))
    }

    fn new(
        name: &str,
        transport: BrokerKind,
        broker: String,
        subscriptions: Option<Subscriptions>,
        saved: &Saved,
    ) -> BrokerConnection {
        let receipts_key = format!("receipts {name}").trim_end().to_owned();
        let embedded = transport.embedded_address().is_some();
        BrokerConnection {
            transport,
            receipts: Receipts::new(saved.get(NAMESPACE, &receipts_key).unwrap_or_default()),
            receipts_key,
            subscriptions,
            held: VecDeque::new(),
            held_bytes: 0,
            status: ConnectionStatus { broker, embedded, ..Default::default() },
        }
    }

    pub fn status(&self) -> &ConnectionStatus {
        &self.status
    }

    pub fn transport(&self) -> &BrokerKind {
        &self.transport
    }

    /// For what concerns only the embedded broker.
    pub fn transport_mut(&mut self) -> &mut BrokerKind {
        &mut self.transport
    }

    pub fn receipts(&self) -> &Receipts {
        &self.receipts
    }

    /// What has already been read from the broker.
    pub fn try_next(&mut self, input_flow: InputFlow, log: &mut CommitLog) -> Option<Signal> {
        loop {
            let signal = match self.release(input_flow) {
                Some(event) => self.handle(event, log),
                None => self.transport.try_next().map(|it| self.receive(it, input_flow, log))?,
            };
            if signal.is_some() {
                return signal;
            }
        }
    }

    /// Drives the connection until something has happened, which may or may not concern the owner.
    pub fn poll(
        &mut self,
        cx: &mut Context,
        input_flow: InputFlow,
        log: &mut CommitLog,
    ) -> Poll<Option<Signal>> {
        let event = ready!(self.transport.poll_next(cx));
        Poll::Ready(self.receive(event, input_flow, log))
    }

    /// Like [`BrokerConnection::poll`] for a gateway that is stopping. Messages are left
    /// unacknowledged, so that they come again in the next run.
    pub fn poll_ignoring_messages(
        &mut self,
        cx: &mut Context,
        log: &mut CommitLog,
    ) -> Poll<Option<Signal>> {
        self.held.clear();
        self.held_bytes = 0;
        Poll::Ready(match ready!(self.transport.poll_next(cx)) {
            SessionEvent::Message(..) | SessionEvent::Oversized(..) => None,
            event => self.receive(event, InputFlow::Open, log),
        })
    }

    /// Says whether there was room for the message.
    pub fn publish(&mut self, topic: &str, payload: Bytes, delivery: PublishMode) -> bool {
        self.transport.publish(topic, payload, delivery)
    }

    pub fn check_pulse(&mut self, ask: bool) -> bool {
        self.transport.check_pulse(ask)
    }

    /// Dials again without waiting, after a break whose cause has been dealt with.
    pub fn redial(&mut self) {
        self.transport.redial();
    }

    pub fn resubscribe(&mut self, filters: Vec<String>, log: &mut CommitLog) {
        let filters = topic::reduce(filters);
        if self.subscriptions.as_mut().is_some_and(|it| it.want(&filters, log.incidental())) {
            log.write_within(Duration::ZERO);
        }
        let is_wanted = |filter: &String| filters.binary_search(filter).is_ok();
        self.status.refused_subscriptions.retain(is_wanted);
        self.status.qos0_subscriptions.retain(is_wanted);
        self.transport.resubscribe(filters);
    }

    /// The effects of all messages handed out so far are in `commit` or before it.
    pub fn seal(&mut self, commit: Commit) {
        self.receipts.seal(commit);
    }

    /// Adds the receipts to the write that is about to begin.
    pub fn save(&mut self, log: &mut CommitLog) {
        if let Some(receipts) = self.receipts.for_commit(log.has_effects()) {
            log.incidental().put(NAMESPACE, &self.receipts_key, &receipts);
        }
    }

    /// Acknowledges the messages whose effects are stored.
    pub fn acknowledge(&mut self, stored: Commit) {
        self.receipts.acknowledge(stored, |receipt| self.transport.ack(receipt));
    }

    /// Disconnects, and returns the broker's last answers.
    pub async fn close(&mut self, outbox: &mut Outbox, log: &mut CommitLog) -> Vec<Signal> {
        self.held.clear();
        self.status.connected = false;
        let events = self.transport.close(outbox, log).await.into_iter();
        events.filter_map(|event| self.receive(event, InputFlow::Open, log)).collect()
    }

    fn receive(
        &mut self,
        event: SessionEvent,
        input_flow: InputFlow,
        log: &mut CommitLog,
    ) -> Option<Signal> {
        if matches!(event, SessionEvent::Accepted(_))
            || (self.held.is_empty() && input_flow == InputFlow::Open)
        {
            return self.handle(event, log);
        }
        self.held_bytes += weight(&event);
        self.held.push_back(event);
        None
    }

    /// The oldest event that was held back, if it may be handled now.
    fn release(&mut self, input_flow: InputFlow) -> Option<SessionEvent> {
        // The next connection must not begin before the end of this one has been handled.
        let has_ended = matches!(self.held.back()?, SessionEvent::Down(_));
        let may_go = has_ended || input_flow == InputFlow::Open || self.held_bytes > MAX_HELD_BYTES;
        let event = self.held.pop_front_if(|_| may_go)?;
        self.held_bytes -= weight(&event);
        if self.held.is_empty() {
            self.held.shrink_to(64);
        }
        Some(event)
    }

    fn handle(&mut self, event: SessionEvent, log: &mut CommitLog) -> Option<Signal> {
        match event {
            SessionEvent::Message(message, receipt) => {
                let (topic, payload) = (&message.topic, &message.payload);
                if receipt.is_none_or(|receipt| self.receipts.is_new(receipt, topic, payload)) {
                    self.status.received += 1;
                    return Some(Signal::Input(Input::Message(message)));
                }
                self.status.redelivered += 1;
                self.receipts.seal_last(log.latest());
            }
            SessionEvent::Oversized(topic, receipt) => {
                self.status.oversized += 1;
                if self.status.oversized.is_power_of_two() {
                    let topic = printable(&topic[..topic.floor_char_boundary(200)]);
                    tracing::warn!(
                        "skipped a message of over {MAX_MESSAGE_BYTES} bytes on {topic}"
                    );
                }
                if let Some(receipt) = receipt {
                    self.receipts.is_new(receipt, &topic, &[]);
                    self.receipts.seal_last(log.latest());
                }
            }
            SessionEvent::Accepted(count) => return Some(Signal::Accepted(count)),
            SessionEvent::Confirmed(count) => {
                if self.receipts.confirmed(count) && self.transport.reuses_ids() {
                    log.write_within(SOON);
                }
            }
            SessionEvent::Connected { resumed: true } => {}
            SessionEvent::Connected { resumed: false } | SessionEvent::RedeliveryEnded => {
                if self.receipts.forget_inherited() {
                    log.write_within(SOON);
                }
            }
            SessionEvent::GrantedQos0(filter) => {
                tracing::warn!("the broker grants only QoS 0 for {filter}");
                self.status.qos0_subscriptions.push(filter);
            }
            SessionEvent::Subscribed { refused } => return self.subscribed(refused),
            SessionEvent::BacklogTaken => {
                self.subscriptions.iter_mut().for_each(|it| it.withdrawn(log.incidental()));
                return Some(Signal::Input(Input::BacklogTaken));
            }
            SessionEvent::Down(reason) => return Some(self.down(reason)),
        }
        None
    }

    fn subscribed(&mut self, refused: Vec<String>) -> Option<Signal> {
        for filter in &refused {
            tracing::error!("the broker refused the subscription to {filter}; check its ACL");
        }
        self.status.refused_subscriptions.extend(refused);
        if std::mem::replace(&mut self.status.connected, true) {
            return None;
        }
        self.status.connections += 1;
        self.status.error = None;
        if self.status.embedded {
            tracing::info!("the embedded broker is listening at {}", self.status.broker);
        } else {
            tracing::info!("connected to {}", self.status.broker);
        }
        Some(Signal::Input(Input::Ready))
    }

    fn down(&mut self, reason: String) -> Signal {
        if self.status.error.as_ref() != Some(&reason) {
            let broker = &self.status.broker;
            tracing::warn!("no connection to {broker}: {}; trying again", printable(&reason));
        }
        self.status.error = Some(reason);
        self.status.refused_subscriptions.clear();
        self.status.qos0_subscriptions.clear();
        self.receipts.disconnected();
        match std::mem::take(&mut self.status.connected) {
            true => Signal::Input(Input::Down),
            false => Signal::Unreachable,
        }
    }
}

fn weight(event: &SessionEvent) -> usize {
    size_of::<SessionEvent>()
        + match event {
            SessionEvent::Message(message, _) => message.topic.len() + message.payload.len(),
            SessionEvent::Oversized(topic, _) => topic.len(),
            _ => 0,
        }
}
