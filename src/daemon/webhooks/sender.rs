//! The task that empties one occupant's lane.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::WebhookReport;
use super::backlog::{Backlog, Backlogs};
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

/// What all senders share.
#[derive(Default)]
pub struct Common {
    poster: Poster,
    backlogs: Arc<Backlogs>,
}

pub struct Sender {
    occupant: Name,
    gateway: Settings,
    lane: Lane,
    common: Arc<Common>,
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
        common: Arc<Common>,
        report: watch::Sender<WebhookReport>,
    ) -> Sender {
        Sender { occupant, gateway, lane, common, report, started: Instant::now() }
    }

    /// Runs until its settings end. New ones are tried at once, without the old ones' back-off.
    pub async fn run(mut self, mut settings: watch::Receiver<Arc<Webhook>>) {
        loop {
            let webhook = settings.borrow_and_update().clone();
            tokio::select! {
                biased;
                changed = settings.changed() => if changed.is_err() { return },
                () = self.serve(&webhook) => {}
            }
            self.report.send_modify(|report| report.error = None);
        }
    }

    async fn serve(&mut self, webhook: &Webhook) {
        let mut backlog = None;
        let (mut pace, mut retry, mut seen) = (Pace::default(), Retry::default(), 0);
        loop {
            let entries = match webhook.quiet {
                Span::ZERO => self.lane.read(0, 1).await,
                quiet => self.gather(&mut pace, quiet, &mut seen).await,
            };
            let through = entries.last().map_or(0, |entry| entry.number);
            let Err(failure) = self.deliver(webhook, entries).await else {
                pace.sent(self.now(), webhook.quiet);
                (retry, backlog) = (Retry::default(), None);
                continue;
            };
            self.note(&failure);
            match retry.failed(self.now(), through, &failure) {
                Next::Drop(through) => {
                    self.give_up(through, "the server will not take them");
                    (pace, seen, backlog) = (Pace::default(), 0, None);
                }
                Next::Wait(wait) => {
                    let backlog =
                        backlog.get_or_insert_with(|| Backlog::among(self.common.backlogs.clone()));
                    if let Some(through) = backlog.excess(&self.lane.peek(0, usize::MAX)) {
                        self.give_up(through, "too many are waiting");
                    }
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
        let is_failing = self.report.borrow().error.is_some();
        self.common.poster.post(webhook, body, is_failing).await?;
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
