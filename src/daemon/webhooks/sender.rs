//! The task that empties one occupant's lane.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::WebhookReport;
use super::body::body;
use super::digest::Digest;
use super::pace::Pace;
use super::post::Poster;
use super::retry::{Failure, Next, Retry};
use crate::config::Webhook;
use crate::daemon::courier::Lane;
use crate::event::Name;
use crate::gateway::{Kind, Notification, Settings};
use crate::io::store::Entry;
use crate::time::{Span, Tick};

pub struct Orders {
    pub webhook: Arc<Webhook>,
    /// How much may wait while it fails.
    pub backlog_bytes: usize,
}

pub struct Sender {
    occupant: Name,
    gateway: Settings,
    lane: Lane,
    poster: Arc<Poster>,
    report: watch::Sender<WebhookReport>,
    started: Instant,
}

/// What the pace must know of an entry, so that it need not be parsed. Part of the stored format.
pub fn label(notification: &Notification) -> String {
    [notification.kind.name(), notification.profile.id()].join("/")
}

impl Sender {
    pub fn new(
        occupant: Name,
        gateway: Settings,
        lane: Lane,
        poster: Arc<Poster>,
        report: watch::Sender<WebhookReport>,
    ) -> Sender {
        Sender { occupant, gateway, lane, poster, report, started: Instant::now() }
    }

    /// Runs until the orders end. New ones are tried at once, without the old ones' back-off.
    pub async fn run(mut self, mut orders: watch::Receiver<Orders>) {
        loop {
            let latest = orders.clone();
            let webhook = orders.borrow_and_update().webhook.clone();
            tokio::select! {
                biased;
                changed = orders.changed() => if changed.is_err() { return },
                () = self.serve(&webhook, &latest) => {}
            }
            self.report.send_modify(|report| report.error = None);
        }
    }

    async fn serve(&mut self, webhook: &Webhook, orders: &watch::Receiver<Orders>) {
        let (mut pace, mut retry, mut seen) = (Pace::default(), Retry::default(), 0);
        loop {
            let entries = match webhook.quiet {
                Span::ZERO => self.lane.read(0, 1).await,
                quiet => self.gather(&mut pace, quiet, &mut seen).await,
            };
            let through = entries.last().map_or(0, |entry| entry.number);
            let Err(failure) = self.deliver(webhook, entries).await else {
                pace.sent(self.now(), webhook.quiet);
                retry = Retry::default();
                continue;
            };
            self.note(&failure);
            match retry.failed(self.now(), through, &failure) {
                Next::Drop(through) => {
                    self.give_up(through, "the server will not take them");
                    (pace, seen) = (Pace::default(), 0);
                }
                Next::Wait(wait) => {
                    let backlog_bytes = orders.borrow().backlog_bytes;
                    self.trim(backlog_bytes);
                    // Webhooks that failed together do not come back together.
                    sleep(wait.to_std().mul_f64(1.0 + fastrand::f64() / 4.0)).await;
                }
            }
        }
    }

    /// Waits until a message is due, and returns all that waits by then.
    async fn gather(&mut self, pace: &mut Pace, quiet: Span, seen: &mut u64) -> Vec<Entry> {
        loop {
            let wait = pace.due().map(|due| (due - self.now()).to_std());
            let (fresh, is_due) = match wait {
                None => (self.lane.read(*seen, usize::MAX).await, false),
                Some(wait) if wait.is_zero() => (self.lane.peek(*seen, usize::MAX), true),
                Some(wait) => {
                    let read = tokio::time::timeout(wait, self.lane.read(*seen, usize::MAX));
                    (read.await.unwrap_or_default(), false)
                }
            };
            for entry in fresh {
                let (kind, profile) = entry.topic.split_once('/').unwrap_or_default();
                pace.heard(self.now(), quiet, profile, kind == Kind::Reminder.name());
                *seen = entry.number;
            }
            if is_due {
                return self.lane.peek(0, usize::MAX);
            }
        }
    }

    async fn deliver(&self, webhook: &Webhook, entries: Vec<Entry>) -> Result<(), Failure> {
        let Some(through) = entries.last().map(|entry| entry.number) else { return Ok(()) };
        let Some(digest) = Digest::of(entries.iter().map(|entry| &*entry.payload)) else {
            self.give_up(through, "they cannot be read");
            return Ok(());
        };
        let body = body(&webhook.preset, &digest, &self.occupant, &self.gateway, Timestamp::now());
        let count = digest.count as u64;
        drop(digest);
        drop(entries);
        self.poster.post(webhook, body).await?;
        self.lane.retire(through);
        self.report.send_modify(|report| {
            if report.error.take().is_some() {
                tracing::info!("the webhook of {} works again", self.occupant);
            }
            report.delivered += count;
            report.last_delivery = Some(Timestamp::now());
        });
        Ok(())
    }

    fn note(&self, failure: &Failure) {
        self.report.send_modify(|report| {
            if report.error.replace(failure.to_string()).is_none() {
                tracing::warn!("the webhook of {} is failing: {failure}", self.occupant);
            }
        });
    }

    /// Drops the oldest of a backlog that has outgrown its share. The newest always stays.
    fn trim(&self, limit: usize) {
        let (entries, mut bytes) = (self.lane.peek(0, usize::MAX), 0);
        let beyond = entries.iter().rev().skip(1).find(|entry| {
            bytes += size_of::<Entry>() + entry.topic.len() + entry.payload.len();
            bytes > limit
        });
        if let Some(entry) = beyond {
            self.give_up(entry.number, "too many are waiting");
        }
    }

    fn give_up(&self, through: u64, why: &str) {
        let count = self.lane.retire(through);
        self.report.send_modify(|report| {
            let before = report.dropped;
            report.dropped += count;
            // Once for each doubling, so that a long outage does not fill the log.
            if report.dropped.checked_ilog2() != before.checked_ilog2() {
                let (occupant, all) = (&self.occupant, report.dropped);
                tracing::error!("the webhook of {occupant} has dropped {all} notifications: {why}");
            }
        });
    }

    fn now(&self) -> Tick {
        Tick(self.started.elapsed().as_millis() as i64)
    }
}
