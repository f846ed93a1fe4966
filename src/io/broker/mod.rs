//! The embedded broker, on a thread of its own. This is the only module that names mqtt5.
//!
//! [`Broker::start`] binds the ports; [`Broker::stop`] closes them. The gateway is no client of
//! it, but holds the [`Broker`], which reads and publishes like a [`super::mqtt::Session`]. Two
//! things make it as safe as the gateway's store, although the broker itself keeps only memory:
//!
//! - A publisher's acknowledgement waits for [`Broker::ack`].
//! - A publication is accepted only once each persistent session has acknowledged it or has a
//!   copy among the records of a [`Notice::Save`].

mod door;
mod inlet;
mod ledger;
mod server;

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch};
use tokio::time::{Instant, Sleep, sleep};

use super::accounts;
use super::mqtt::{Delivery, Event, Message, Notice, Receipt, topic};
use crate::config::BrokerSettings;
use crate::saved::Saved;

/// Publications that may wait for the broker's thread.
const MAX_WAITING: usize = 4096;
/// How long, and for how many messages, an acknowledgement may be on its way to a publisher.
const IN_TRANSIT: (Duration, usize) = (Duration::from_secs(1), 256);
/// How long after a start publishers may still repeat what the last run had taken.
const CATCHING_UP: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Setup {
    pub settings: BrokerSettings,
    pub accounts_file: PathBuf,
    /// What occupants' topics begin with.
    pub prefix: String,
    /// The messages that the gateway is handed.
    pub subscriptions: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "{0} is taken; to use the broker that is there, set `url` under [mqtt], or else set \
         another `listen` under [broker]"
    )]
    PortTaken(SocketAddr),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error("other machines can reach {0}, so it needs accounts; run `eaves account add NAME`")]
    NoAccounts(SocketAddr),
    #[error(transparent)]
    Accounts(#[from] accounts::Error),
    #[error("cannot start the embedded broker: {0}")]
    Other(String),
}

pub struct Broker {
    pub address: SocketAddr,
    pub tls_address: Option<SocketAddr>,
    commands: mpsc::UnboundedSender<Command>,
    room: Arc<Semaphore>,
    subscriptions: watch::Sender<Vec<String>>,
    reports: mpsc::UnboundedReceiver<Report>,
    /// The publishers that wait for an acknowledgement, in order.
    waiting: VecDeque<oneshot::Sender<()>>,
    acknowledged: VecDeque<Instant>,
    catching_up_until: Option<Instant>,
    timer: Pin<Box<Sleep>>,
}

/// To the broker's thread.
enum Command {
    Publish(Message, Delivery, OwnedSemaphorePermit),
    /// A client came, went or changed its subscriptions.
    Review {
        client: Arc<str>,
        clean_start: bool,
    },
    /// Hand the gateway the retained messages under these filters.
    Recall(Vec<String>),
    Stop,
}

/// From the broker's thread.
enum Report {
    Notice(Notice),
    Message(Message, Option<(Receipt, oneshot::Sender<()>)>, OwnedSemaphorePermit),
}

impl Broker {
    /// Starts listening, with the sessions that `saved` holds.
    pub async fn start(setup: Setup, saved: &Saved) -> Result<Broker, StartError> {
        let (commands, command_queue) = mpsc::unbounded_channel();
        let (reporter, reports) = mpsc::unbounded_channel();
        for event in [Event::Connected { resumed: true }, Event::Subscribed { refused: vec![] }] {
            reporter.send(Report::Notice(Notice::Event(event))).ok();
        }
        let (subscriptions, wanted) = watch::channel(setup.subscriptions.clone());
        let inlet = inlet::Inlet::new(wanted, commands.clone(), reporter.clone());
        let ledger = ledger::Ledger::restore(saved, reporter);
        let (address, tls_address) = server::spawn(setup, inlet, ledger, command_queue).await?;
        Ok(Broker {
            address,
            tls_address,
            commands,
            room: Arc::new(Semaphore::new(MAX_WAITING)),
            subscriptions,
            reports,
            waiting: VecDeque::new(),
            acknowledged: VecDeque::new(),
            catching_up_until: Some(Instant::now() + CATCHING_UP),
            timer: Box::pin(sleep(CATCHING_UP)),
        })
    }

    /// Ends with nothing once the broker has stopped.
    pub fn poll_next(&mut self, cx: &mut Context) -> Poll<Option<Notice>> {
        if self.acknowledged.len() >= 2 * IN_TRANSIT.1 {
            return Poll::Ready(Some(self.confirm(IN_TRANSIT.1)));
        }
        if self.timer.as_mut().poll(cx).is_ready() {
            let now = Instant::now();
            let arrived = self.acknowledged.partition_point(|sent| *sent + IN_TRANSIT.0 <= now);
            let notice = match self.catching_up_until.take_if(|until| *until <= now) {
                Some(_) => Notice::Event(Event::CaughtUp),
                None => self.confirm(arrived),
            };
            let wait = if self.acknowledged.is_empty() { CATCHING_UP } else { IN_TRANSIT.0 };
            self.timer.as_mut().reset(now + wait);
            return Poll::Ready(Some(notice));
        }
        self.reports.poll_recv(cx).map(|report| report.map(|report| self.unpack(report)))
    }

    pub fn try_next(&mut self) -> Option<Notice> {
        self.reports.try_recv().ok().map(|report| self.unpack(report))
    }

    pub fn has_room(&self) -> bool {
        self.room.available_permits() > 0
    }

    /// Hands a message to the subscribers, and says whether it could.
    pub fn publish(&mut self, topic: &str, payload: Bytes, delivery: Delivery) -> bool {
        let place = self.room.clone().try_acquire_owned().ok();
        place.filter(|_| topic::is_publishable(topic, &payload)).is_some_and(|place| {
            let retained = delivery == Delivery::Retained;
            let message = Message { topic: topic.to_owned(), payload, retained };
            self.commands.send(Command::Publish(message, delivery, place)).is_ok()
        })
    }

    /// Lets the broker acknowledge the oldest message that came with a receipt.
    pub fn ack(&mut self) {
        if let Some(publisher) = self.waiting.pop_front() {
            publisher.send(()).ok();
            let now = Instant::now();
            if self.acknowledged.is_empty() {
                self.timer.as_mut().reset(now + IN_TRANSIT.0);
            }
            self.acknowledged.push_back(now);
        }
    }

    pub fn resubscribe(&mut self, filters: Vec<String>) {
        let earlier = self.subscriptions.send_replace(filters.clone());
        let added = filters.into_iter().filter(|filter| !earlier.contains(filter));
        self.commands.send(Command::Recall(added.collect())).ok();
    }

    /// Disconnects every client, and returns the last notices. Unread messages are discarded
    /// unacknowledged.
    pub async fn stop(mut self) -> Vec<Notice> {
        self.commands.send(Command::Stop).ok();
        let mut notices = Vec::new();
        while let Some(report) = self.reports.recv().await {
            if let Report::Notice(notice) = report {
                notices.push(notice);
            }
        }
        notices
    }

    fn unpack(&mut self, report: Report) -> Notice {
        match report {
            Report::Notice(notice) => notice,
            Report::Message(message, assurance, _place) => {
                let (receipt, publisher) = assurance.unzip();
                self.waiting.extend(publisher);
                Notice::Event(Event::Message(message, receipt))
            }
        }
    }

    fn confirm(&mut self, count: usize) -> Notice {
        self.acknowledged.drain(..count);
        Notice::Event(Event::Confirmed(count))
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.commands.send(Command::Stop).ok();
    }
}
