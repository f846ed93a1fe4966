//! Everything between the daemon's loop and the outside: the broker, the store and the outbox.
//!
//! The loop takes input with [`Courier::next`] and [`Courier::try_next`], records what follows from
//! it with [`Courier::changes`] and [`Courier::send`], and ends each batch with [`Courier::commit`]:
//!
//! ```text
//! next ─→ changes, send ─→ commit ─→ (store's thread) ─→ publish ─→ broker accepts ─→ retire
//!                                                     └→ acknowledge the readings
//! ```
//!
//! `commit` returns at once. The rest happens while the loop awaits `next`, which it must come back
//! to, and which is cancel-safe. Each message handed out must have had its whole effect by the
//! next `commit`, because that is the moment at which the broker is allowed to forget it.

mod flood;
mod lanes;
mod line;
mod outbox;
mod receipts;
mod scribe;
mod traffic;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use flood::Flood;
pub use lanes::Lane;
use lanes::Lanes;
use line::Line;
use outbox::Outbox;
use receipts::Receipts;
use scribe::Scribe;

use crate::config::{BrokerSettings, MqttSettings};
use crate::event::printable;
use crate::io::clock::Clock;
pub use crate::io::mqtt::Message;
use crate::io::mqtt::{Delivery, Event, topic};
use crate::io::store::{self, Entry, Health, Store};
use crate::saved::{Changes, Saved, Shelf};

/// The courier's own records, under the keys `clock`, `receipts`, `subscriptions` and `dropped`.
const SHELF: Shelf = "courier";
/// The lane of the outbox that goes to the broker.
const MAIN_LANE: &str = "";
const OFFLINE: &[u8] = br#"{"online":false}"#;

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
    /// The connection has gone. Sending goes on into the outbox.
    Down,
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The URL of the broker, which is the one to subscribe at.
    pub broker: String,
    pub embedded: bool,
    pub connected: bool,
    /// Why there is no connection.
    pub error: Option<String>,
    pub connections: u64,
    pub refused_subscriptions: Vec<String>,
    pub received: u64,
    /// Messages that came again after a break, and were not handed out.
    pub redelivered: u64,
    pub oversized: u64,
    /// Messages that the broker has not accepted yet.
    pub outbox: usize,
    pub outbox_bytes: usize,
    /// Messages that wait in the other lanes.
    pub lanes: usize,
    pub delivered: u64,
    /// Messages lost at a bound, since the store was made.
    pub dropped: u64,
    /// Messages that were not worth keeping through an outage or a backlog.
    pub dropped_volatile: u64,
    pub store: Health,
}

pub struct Courier {
    line: Line,
    scribe: Scribe,
    outbox: Outbox,
    lanes: Lanes,
    receipts: Receipts,
    flood: Flood,
    changes: Changes,
    /// What has been sent since the last [`Courier::commit`], and on which lane.
    unsealed: Vec<(Option<Box<str>>, Entry)>,
    last_number: u64,
    /// Input that waits, in order, while the broker catches up with the outbox.
    parked: VecDeque<Event>,
    parked_bytes: usize,
    /// Every filter that the broker's session may hold.
    subscribed: Vec<String>,
    status_topic: String,
    /// The count of drops that has been stored.
    known_drops: u64,
    logged_drops: bool,
    report: Report,
}

impl OpenError {
    pub fn is_port_taken(&self) -> bool {
        #[cfg(feature = "broker")]
        if let OpenError::Broker(crate::io::broker::StartError::PortTaken(_)) = self {
            return true;
        }
        false
    }
}

impl Courier {
    /// Locks the state directory and starts the embedded broker, or begins to dial the other.
    pub async fn open(mut setup: Setup) -> Result<(Courier, Saved, Clock), OpenError> {
        let (store, store::Contents { records, mut lanes, last_number }) =
            Store::open(&setup.state_dir)?;
        let clock = Clock::resume(records.get(SHELF, "clock"));
        setup.subscriptions = topic::reduce(setup.subscriptions);
        let subscribed: Vec<String> = records.get(SHELF, "subscriptions").unwrap_or_default();
        let line = Line::open(&setup, &subscribed, &records).await?;
        let (embedded, health) = (setup.mqtt.endpoint.is_none(), store.health().clone());
        let dropped = records.get(SHELF, "dropped").unwrap_or_default();
        let broker = line.url(&setup);
        let mut courier = Courier {
            line,
            scribe: Scribe::start(store, clock, last_number)?,
            outbox: Outbox::new(
                lanes.remove(MAIN_LANE).unwrap_or_default(),
                setup.mqtt.outbox_limit,
            ),
            lanes: Lanes::new(lanes, last_number),
            receipts: Receipts::new(records.get(SHELF, "receipts").unwrap_or_default()),
            flood: Flood::new(),
            changes: Changes::default(),
            unsealed: Vec::new(),
            last_number,
            parked: VecDeque::new(),
            parked_bytes: 0,
            subscribed,
            status_topic: setup.status_topic,
            known_drops: dropped,
            logged_drops: false,
            report: Report { broker, embedded, dropped, store: health, ..Report::default() },
        };
        courier.remember_subscriptions(&setup.subscriptions);
        Ok((courier, records, clock))
    }

    /// Waits for input, and meanwhile commits, publishes, acknowledges and reconnects.
    pub async fn next(&mut self) -> Input {
        let nap = self.flood.turn(Instant::now(), self.report.received);
        // The whole thread, as the runtime would wake for each packet even with nobody waiting.
        nap.filter(|_| !self.receipts.are_in_use()).into_iter().for_each(std::thread::sleep);
        // Input that never runs dry must still leave the other tasks their turn.
        tokio::task::coop::consume_budget().await;
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// Records that go into the next commit.
    pub fn changes(&mut self) -> &mut Changes {
        &mut self.changes
    }

    /// Publishes with QoS 1 after the next commit, in order, until the broker has accepted it.
    pub fn send(&mut self, topic: &str, payload: &[u8], retain: bool) {
        match topic::is_publishable(topic, payload) {
            true => self.enqueue(None, topic, payload, retain),
            false => {
                tracing::error!(
                    "dropped a message for {}: no broker would take it",
                    printable(topic)
                );
                self.report.dropped += 1;
            }
        }
    }

    /// Publishes without writing to disk. Of retained messages the latest for each topic is kept
    /// through an outage; the others have QoS 0, and are dropped if the broker cannot take them now.
    pub fn send_volatile(&mut self, topic: &str, payload: &[u8], retain: bool) {
        let bytes = || Bytes::copy_from_slice(payload);
        let taken = match retain {
            true => topic::is_publishable(topic, payload) && self.outbox.retain(topic, bytes()),
            false => self.line.publish(topic, bytes(), Delivery::Once),
        };
        self.report.dropped_volatile += u64::from(!taken);
    }

    /// How much of the room for retained messages is taken, from 0 to 1. What finds none is
    /// dropped, so whoever has many sends them in parts.
    pub fn retained_share(&self) -> f32 {
        self.outbox.retained_share()
    }

    /// Publishes with QoS 0, and says whether the broker had room.
    pub fn offer(&mut self, topic: &str, payload: Bytes) -> bool {
        self.line.publish(topic, payload, Delivery::Once)
    }

    /// Like [`Courier::send`], for the reader of a [`Courier::lane`]. `topic` is any label.
    pub fn send_on(&mut self, lane: &str, topic: &str, payload: &[u8]) {
        self.enqueue(Some(lane.into()), topic, payload, false);
    }

    /// The reading end of a side lane of the outbox, with what earlier runs left in it. The name
    /// is not empty, and one task reads a lane at a time.
    pub fn lane(&mut self, name: &str) -> Lane {
        self.lanes.open(name)
    }

    /// The name of every side lane, those that earlier runs left included.
    pub fn lane_names(&self) -> Vec<std::sync::Arc<str>> {
        self.lanes.names().collect()
    }

    /// Ends a batch of input. If there are changes or messages, they are stored together; only
    /// then are the messages published and the input acknowledged.
    pub fn commit(&mut self) {
        if !self.changes.is_empty() || !self.unsealed.is_empty() {
            self.seal();
        }
        self.receipts.seal(self.scribe.latest());
        self.advance();
    }

    /// The commit that holds all effects so far.
    pub fn latest_commit(&self) -> u64 {
        self.scribe.latest()
    }

    /// Whether the store is done with that commit.
    pub fn is_stored(&self, commit: u64) -> bool {
        self.scribe.safe().commit >= commit
    }

    /// Whether the broker has accepted all that was sent, retained messages included.
    pub fn is_caught_up(&self) -> bool {
        self.outbox.is_all_sent() && self.outbox.is_all_accepted()
    }

    /// Replaces the subscriptions, as after a reload.
    pub fn resubscribe(&mut self, filters: Vec<String>) {
        let filters = topic::reduce(filters);
        self.remember_subscriptions(&filters);
        self.report.refused_subscriptions.retain(|filter| filters.contains(filter));
        self.line.resubscribe(filters);
    }

    /// The address of the embedded broker, if that is the one in use.
    pub fn broker_address(&self) -> Option<std::net::SocketAddr> {
        self.line.embedded_address()
    }

    pub fn report(&self) -> Report {
        let (outbox, outbox_bytes) = self.outbox.depth();
        Report { outbox, outbox_bytes, lanes: self.lanes.depth(), ..self.report.clone() }
    }

    /// Commits, gives the broker a few seconds to take the outbox, and says that it is offline.
    pub async fn close(mut self) -> Report {
        self.commit();
        self.drain(Duration::from_secs(3)).await;
        self.outbox.retain(&self.status_topic, Bytes::from_static(OFFLINE));
        self.drain(Duration::from_secs(1)).await;
        self.finish().await
    }

    fn enqueue(&mut self, lane: Option<Box<str>>, topic: &str, payload: &[u8], retain: bool) {
        self.last_number += 1;
        let (topic, payload) = (topic.into(), Bytes::copy_from_slice(payload));
        self.unsealed.push((lane, Entry { number: self.last_number, topic, payload, retain }));
    }

    fn seal(&mut self) {
        let batch = self.scribe.seal(self.last_number);
        batch.take(&mut self.changes);
        for (lane, entry) in self.unsealed.drain(..) {
            batch.push(entry.enqueue(lane.as_deref().unwrap_or(MAIN_LANE)));
            self.report.dropped += match lane {
                None => self.outbox.push(entry),
                Some(lane) => self.lanes.push(&lane, entry, batch),
            };
        }
        self.unsealed.shrink_to(1024);
    }

    /// Keeps the filters that were ever asked for, so that a later run can withdraw them.
    fn remember_subscriptions(&mut self, filters: &[String]) {
        let added: Vec<_> = filters.iter().filter(|f| !self.subscribed.contains(f)).collect();
        if !added.is_empty() && !self.report.embedded {
            self.subscribed.extend(added.into_iter().cloned());
            self.scribe.put("subscriptions", &self.subscribed);
            self.scribe.write_within(Duration::ZERO);
        }
    }
}
