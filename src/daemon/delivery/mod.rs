//! Delivery: all between the daemon's loop and the outside. It joins the commit log, the broker
//! connections, the outbox, and the two senders that empty it: MQTT and the channels for people.
//!
//! The loop takes input with [`Delivery::next`] and [`Delivery::try_next`], records what follows
//! from it with [`Delivery::changes`] and [`Delivery::notify`], and ends each batch with
//! [`Delivery::commit`]:
//!
//! ```text
//! next ─→ changes, notify ─→ commit ─→ (store's thread) ─→ send ─→ accepted ─→ retire
//!                                                       └→ acknowledge the readings
//! ```
//!
//! `commit` returns at once. The rest happens while the loop awaits `next`, which is cancel-safe.
//! Each message handed out must have had its whole effect by the next `commit`, because the broker
//! may forget it from then on. And `commit` must come before the loop awaits `next` again.

mod backpressure;
mod channels;
mod commit_log;
mod connection;
#[cfg(feature = "broker")]
mod embedded;
mod flood;
mod losses;
mod mqtt_sender;
mod outcomes;
mod receipts;
mod rejections;
mod retained;
mod sources;
mod status;
mod store_thread;
mod subscriptions;
mod transport;
mod turns;

use std::future::poll_fn;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;

use backpressure::Backpressure;
use channels::Channels;
pub use channels::{ChannelStatus, Trial, TrialResult, trial};
pub use commit_log::Commit;
use commit_log::CommitLog;
pub use connection::ConnectionStatus;
use connection::{BrokerConnection, InputFlow, Signal};
use flood::Flood;
pub use losses::DropCount;
use losses::Losses;
use mqtt_sender::MqttSender;
pub use sources::SourceBroker;
use sources::SourceConnections;
pub use status::DeliveryStatus;

use crate::config::{BrokerSettings, MqttSettings};
use crate::event::{Name, printable};
use crate::gateway::{Kind, Notification};
use crate::io::accounts::Accounts;
use crate::io::clock::Clock;
use crate::io::mqtt::{Message, Options, topic};
use crate::io::outbox::{self, DropCause, Outbox, Rank};
use crate::io::store::{self, Store};
use crate::log;
use crate::messages::Notice;
use crate::profile::Priority;
use crate::saved::{Changes, Namespace, Saved};
use crate::sensors::Feed;
use crate::site::Site;

/// Holds the records `clock`, `number`, `dropped` and each connection's `receipts`. Its name dates
/// from format 1 of the store.
const NAMESPACE: Namespace = "courier";
/// A dropped message leaves the store in the write that counts its loss, so that write need not be
/// soon. A client that loses messages all day then does not wear the card.
const SAVE_LOSSES_WITHIN: Duration = Duration::from_secs(60);
pub(super) const OFFLINE: &[u8] = br#"{"online":false}"#;

#[derive(Clone, Debug)]
pub struct Setup {
    pub mqtt: MqttSettings,
    pub broker: BrokerSettings,
    pub state_dir: PathBuf,
    pub subscriptions: Vec<String>,
    /// Where `{"online":false}` is retained, as the will and at a stop.
    pub status_topic: String,
}

#[derive(Debug, PartialEq)]
pub enum Input {
    /// A message that has not been handed out before.
    Message(Message),
    /// Subscribed, at the start or after [`Input::Down`]. The broker may have lost what was retained.
    Ready,
    /// The broker has handed over all that it queued before [`Input::Ready`].
    BacklogTaken,
    /// The connection has broken. Notifications go on gathering in the outbox.
    Down,
    /// One of the above, from the [`SourceBroker`] of this name.
    Source(Arc<str>, Box<Input>),
    /// The embedded broker has read its accounts, at the start or after a change.
    Accounts(Accounts),
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Store(#[from] store::OpenError),
    #[cfg(feature = "broker")]
    #[error(transparent)]
    Broker(#[from] crate::io::broker::StartError),
    #[error("this build has no embedded broker; set `url` under [mqtt]")]
    NoBroker,
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub struct Delivery {
    clock: Clock,
    log: CommitLog,
    broker: BrokerConnection,
    sources: SourceConnections,
    outbox: Outbox,
    mqtt: MqttSender,
    channels: Channels,
    losses: Losses,
    backpressure: Backpressure,
    flood: Flood,
    /// Whether a message has been queued, or an entry logged, since the last [`Delivery::commit`].
    has_queued: bool,
}

impl Delivery {
    /// Locks the state directory, and starts the embedded broker or begins to dial the external one.
    pub async fn open(setup: Setup) -> Result<(Delivery, Saved, Clock), OpenError> {
        let (store, store::Contents { records, mut outbox }) = Store::open(&setup.state_dir)?;
        let clock = Clock::resume(records.get(NAMESPACE, "clock"));
        let mut log = CommitLog::start(store, clock, &setup.mqtt.prefix)?;
        outbox.last_number = outbox.last_number.max(records.get(NAMESPACE, "number").unwrap_or(0));
        let mut outbox = Outbox::new(outbox, setup.mqtt.outbox_limit);
        let broker = match setup.mqtt.endpoint.clone() {
            None => BrokerConnection::embedded(&setup, clock, &records, &mut outbox, &mut log)?,
            Some(endpoint) => {
                let options = Options {
                    will: Some((setup.status_topic.clone(), OFFLINE.to_vec())),
                    subscriptions: setup.subscriptions,
                    ..Options::new(endpoint, &setup.mqtt.client_id)
                };
                crate::io::mqtt::verify(&options.endpoint)?;
                BrokerConnection::dial("", options, &records, &mut log)
            }
        };
        let delivery = Delivery {
            clock,
            broker,
            sources: SourceConnections::restore(&records),
            mqtt: MqttSender::new(&setup.status_topic),
            channels: Channels::restore(clock, &records, &mut outbox),
            losses: Losses::restore(clock.tick(), &records, log.incidental()),
            log,
            outbox,
            backpressure: Backpressure::default(),
            flood: Flood::new(),
            has_queued: false,
        };
        Ok((delivery, records, clock))
    }

    /// Starts, changes and ends the channels for people and sets the log's limits, at the start and
    /// after a reload.
    pub fn configure(&mut self, site: &Site) {
        let archive = site.config().archive;
        self.with_store(move |store| store.set_retention(archive));
        self.channels.configure(site, &mut self.outbox, &mut self.log);
    }

    /// Sets up anew the channels of an occupant who has changed how they are reached.
    pub fn configure_occupant(&mut self, site: &Site, occupant: &Name) {
        self.channels.configure_occupant(site, occupant, &mut self.outbox, &mut self.log);
    }

    /// Replaces the subscriptions at the gateway's own broker.
    pub fn resubscribe(&mut self, filters: Vec<String>) {
        self.broker.resubscribe(filters, &mut self.log);
    }

    /// Connects to these brokers and no others, besides the gateway's own. A connection that stays
    /// only changes its subscriptions.
    pub fn set_source_brokers(&mut self, brokers: Vec<SourceBroker>) {
        self.sources.configure(brokers, &mut self.log);
    }

    /// Waits for input, and meanwhile commits, sends, acknowledges and reconnects.
    pub async fn next(&mut self) -> Input {
        // A sender that waits for acknowledgements would only be slowed by a pause.
        if !self.broker.receipts().are_in_use() {
            self.flood.let_gather(&mut self.broker).await;
        }
        // Input that never runs dry must still leave the other tasks their turn.
        tokio::task::coop::consume_budget().await;
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// Input that has already arrived.
    pub fn try_next(&mut self) -> Option<Input> {
        if let Some(accounts) = self.take_new_accounts() {
            return Some(Input::Accounts(accounts));
        }
        if self.log.is_overloaded(&self.outbox) {
            return None;
        }
        while let Some(signal) = self.broker.try_next(self.input_flow(), &mut self.log) {
            if let Some(input) = self.handle(signal) {
                return Some(input);
            }
        }
        let input = self.sources.try_next(self.input_flow(), &mut self.log);
        input.inspect(|_| self.backpressure.took_input())
    }

    /// What would otherwise come as [`Input::Accounts`].
    pub fn take_new_accounts(&mut self) -> Option<Accounts> {
        self.broker.transport_mut().take_new_accounts()
    }

    /// Records that go into the next commit.
    pub fn changes(&mut self) -> &mut Changes {
        self.log.changes()
    }

    /// Adds an entry to the log, in the next commit.
    pub fn log(&mut self, entry: &log::Entry) {
        self.log.append(entry);
        self.has_queued = true;
    }

    /// Runs `job` on the store's thread, after all that has happened so far has been written.
    pub fn with_store(&mut self, job: impl FnOnce(&mut Store) + Send + 'static) {
        self.log.with_store(Box::new(job));
    }

    /// Logs a notification, as `json`, and queues it for MQTT and for each channel of its occupant.
    pub fn notify(&mut self, notification: &Notification, site: &Site, topic: &str, json: &[u8]) {
        self.log(&log::Entry::notification(notification.time, json));
        let rank = match notification.kind {
            Kind::Reminder => Rank::Reminder,
            _ if notification.priority == Priority::Urgent => Rank::Urgent,
            Kind::Match => Rank::Ordinary,
            _ => Rank::Change,
        };
        let message = |topic: &str, payload| outbox::Message {
            topic: topic.into(),
            payload,
            retain: false,
            rank,
        };
        let occupant = notification.profile.occupant();
        if notification.is_for_people() {
            let settings = site.gateway().settings();
            let notice = || message("", Notice::encode(notification, settings, json).into());
            self.channels.notify(notification, notice, &mut self.outbox);
        }
        if notification.is_for_programs() {
            self.queue(occupant, message(topic, Bytes::copy_from_slice(json)));
        }
    }

    /// Queues any other message for MQTT, in order with the occupant's notifications.
    pub fn send(&mut self, occupant: &str, topic: &str, payload: &[u8]) {
        let (topic, payload) = (topic.into(), Bytes::copy_from_slice(payload));
        let message = outbox::Message { topic, payload, retain: false, rank: Rank::Ordinary };
        self.queue(occupant, message);
    }

    /// Publishes a retained message without storing it. The latest for each topic is kept through
    /// an outage, as far as [`Delivery::retained_share`] allows.
    pub fn retain(&mut self, topic: &str, payload: &[u8]) {
        self.mqtt.retain(topic, Bytes::copy_from_slice(payload));
    }

    /// How much of the room for retained messages is taken, from 0 to 1. A message that finds none
    /// is dropped, so a caller with many sends them in parts.
    pub fn retained_share(&self) -> f32 {
        self.mqtt.retained_share()
    }

    /// Publishes with QoS 0, or drops the message if the broker cannot take it now.
    pub fn send_volatile(&mut self, topic: &str, payload: &[u8]) {
        self.mqtt.send_volatile(topic, Bytes::copy_from_slice(payload), &mut self.broker);
    }

    /// The brokers that have been silent since an earlier call asked them for a sign of life. With
    /// `ask`, this call does so. [`Input::BacklogTaken`] follows from each that answers.
    pub fn check_pulses(&mut self, ask: bool) -> Vec<Feed> {
        let own = self.broker.check_pulse(ask).then_some(Feed::OwnBroker);
        self.sources
            .check_pulses(ask)
            .map(|name| Feed::SourceBroker(name.into()))
            .chain(own)
            .collect()
    }

    /// To be called every second or two.
    pub fn tick(&mut self) {
        self.broker.transport_mut().tick(&mut self.outbox);
    }

    /// Publishes with QoS 0, and says whether the broker had room.
    pub fn offer(&mut self, topic: &str, payload: Bytes) -> bool {
        self.mqtt.offer(topic, payload, &mut self.broker)
    }

    /// Keeps these accounts out of the embedded broker.
    pub fn lock_out(&mut self, lock_out: crate::site::LockOut) {
        self.broker.transport_mut().lock_out(lock_out, &mut self.outbox);
    }

    /// Drops all that waits for an occupant who has left, or whose name has passed on.
    pub fn forget(&mut self, occupant: &str) {
        self.broker.transport_mut().forget(occupant, &mut self.outbox);
        self.outbox.discard_owner(occupant, DropCause::Handover);
        self.channels.forget(occupant, &mut self.outbox, &mut self.log);
        self.collect_losses();
        self.losses.forget(occupant);
        self.has_queued = true;
    }

    /// How many messages wait for an occupant, in all queues.
    pub fn count_waiting(&self, occupant: &str) -> usize {
        self.outbox.held_for(occupant)
    }

    /// How many sessions the embedded broker keeps for an occupant.
    pub fn count_sessions(&self, occupant: &str) -> usize {
        self.broker.transport().count_sessions(occupant)
    }

    /// Ends a batch of input. If there are changes or messages, they are stored together; only
    /// then are the messages sent and the input acknowledged.
    pub fn commit(&mut self) {
        if std::mem::take(&mut self.has_queued) || !self.log.changes().is_empty() {
            self.log.seal();
        }
        let latest = self.log.latest();
        self.broker.seal(latest);
        self.sources.connections().for_each(|connection| connection.seal(latest));
        self.backpressure.committed(&self.outbox);
        self.advance();
    }

    /// The commit that holds all effects so far.
    pub fn latest_commit(&self) -> Commit {
        self.log.latest()
    }

    /// Whether the store is done with that commit.
    pub fn is_stored(&self, commit: Commit) -> bool {
        self.log.stored() >= commit
    }

    /// Ends when the store is done with all that has been committed so far.
    pub fn stored(&self) -> impl Future<Output = ()> + Send + use<> {
        self.log.when_stored()
    }

    pub fn is_connected(&self) -> bool {
        self.broker.status().connected
    }

    /// Whether the broker has accepted all that was sent, retained messages included.
    pub fn is_caught_up(&self) -> bool {
        self.mqtt.is_all_accepted() && self.mqtt.is_all_sent(&self.outbox)
    }

    /// The address of the embedded broker, if that is the one in use.
    pub fn broker_address(&self) -> Option<SocketAddr> {
        self.broker.transport().embedded_address()
    }

    /// Goes on without taking input until all is stored and accepted, or the time is up.
    pub async fn drain(&mut self, patience: Duration) {
        let drained = poll_fn(|cx| {
            loop {
                self.poll_output(cx);
                let is_taken =
                    self.is_caught_up() && self.broker.transport().is_settled(&self.outbox);
                if (is_taken || !self.is_connected()) && self.log.is_idle() {
                    return Poll::Ready(());
                }
                if let Some(signal) = ready!(self.broker.poll_ignoring_messages(cx, &mut self.log))
                {
                    self.handle(signal);
                }
            }
        });
        tokio::time::timeout(patience, drained).await.ok();
    }

    /// Commits, gives the broker a few seconds to take the outbox, and says that it is offline.
    pub async fn close(mut self) -> DeliveryStatus {
        self.commit();
        self.drain(Duration::from_secs(3)).await;
        self.mqtt.retain_status(Bytes::from_static(OFFLINE));
        self.drain(Duration::from_secs(1)).await;
        for signal in self.broker.close(&mut self.outbox, &mut self.log).await {
            self.handle(signal);
        }
        for connection in self.sources.connections() {
            connection.close(&mut self.outbox, &mut self.log).await;
        }
        self.prepare_write();
        let status = self.status();
        DeliveryStatus { store: self.log.close(&mut self.outbox).await, ..status }
    }

    fn queue(&mut self, occupant: &str, message: outbox::Message) {
        self.has_queued = true;
        if topic::is_publishable(&message.topic, &message.payload) {
            self.mqtt.queue(occupant, message, &mut self.outbox, &mut self.broker);
        } else {
            tracing::error!("no broker would take a message for {}", printable(&message.topic));
            self.outbox.count_dropped(occupant, DropCause::Refused, 1);
        }
    }

    fn poll_next(&mut self, cx: &mut Context) -> Poll<Input> {
        loop {
            self.poll_output(cx);
            if let Some(input) = self.try_next() {
                return Poll::Ready(input);
            }
            // What `try_next` took in may have made room to publish, or a write due.
            self.poll_output(cx);
            if self.log.is_overloaded(&self.outbox) {
                return Poll::Pending;
            }
            if let Some(input) = self.try_next() {
                return Poll::Ready(input);
            }
            let (input_flow, log) = (self.input_flow(), &mut self.log);
            let input = match self.sources.poll_either(cx, &mut self.broker, input_flow, log) {
                Poll::Ready(Some(signal)) => self.handle(signal),
                Poll::Ready(None) => None,
                Poll::Pending => return Poll::Pending,
            };
            if let Some(input) = input {
                return Poll::Ready(input);
            }
        }
    }

    /// Lets the store and the senders get as far as they can.
    fn poll_output(&mut self, cx: &mut Context) {
        loop {
            self.channels.poll(cx, &mut self.outbox, &mut self.log);
            self.advance();
            let has_more = !self.log.is_overloaded(&self.outbox)
                && self.broker.transport_mut().serve(cx, &mut self.outbox, &mut self.log);
            if self.log.poll(cx, &mut self.outbox).is_pending() && !has_more {
                return;
            }
        }
    }

    /// Starts the write that is due, and lets out whatever the finished ones have made safe.
    fn advance(&mut self) {
        let may_postpone = self.flood.is_on() && !self.broker.receipts().are_awaited();
        if self.log.is_due(&self.outbox) && !(may_postpone && self.log.postpone(&self.outbox)) {
            self.prepare_write();
            self.log.write(&mut self.outbox);
        }
        let stored = self.log.stored();
        self.broker.acknowledge(stored);
        self.sources.connections().for_each(|connection| connection.acknowledge(stored));
        self.mqtt.publish(&mut self.outbox, &mut self.broker);
        self.log.note_departures(&mut self.outbox);
        self.collect_losses();
    }

    /// Adds the records that go with every write.
    fn prepare_write(&mut self) {
        self.broker.transport_mut().save_sessions(&mut self.log);
        self.broker.save(&mut self.log);
        self.sources.connections().for_each(|connection| connection.save(&mut self.log));
        self.collect_losses();
        self.losses.save(self.log.incidental());
        self.mqtt.rejections_mut().forget_old(self.clock.tick());
    }

    fn collect_losses(&mut self) {
        if self.outbox.has_losses() {
            self.losses.collect(self.clock.now(), &mut self.outbox);
            self.log.write_within(SAVE_LOSSES_WITHIN);
        }
    }

    fn input_flow(&self) -> InputFlow {
        match self.is_connected() && self.backpressure.is_on(&self.outbox) {
            true => InputFlow::Held,
            false => InputFlow::Open,
        }
    }

    fn handle(&mut self, signal: Signal) -> Option<Input> {
        match signal {
            Signal::Input(input) => {
                self.backpressure.took_input();
                match input {
                    Input::Ready => self.backpressure.reset(),
                    Input::Down => {
                        self.mqtt.disconnected(self.clock.tick(), &self.outbox, &mut self.broker);
                    }
                    _ => {}
                }
                return Some(input);
            }
            Signal::Accepted(count) => self.mqtt.accepted(count, &mut self.outbox),
            Signal::Unreachable => self.mqtt.rejections_mut().forget_all(),
        }
        None
    }
}
