//! A test message on each of an occupant's channels, past the queues, quiet hours and any storm.

use std::io;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::channel::{Recipient, Sending};
use super::letter::{Addressee, Attempt, Letter};
use super::thread::Running;
use crate::event::Name;
use crate::messages::{Digest, Notice};
use crate::profile::Priority;
use crate::site::Site;

/// Nothing is sent before [`Trial::run`].
pub struct Trial(Vec<(String, Sending)>);

#[derive(Debug, Serialize, Deserialize)]
pub struct TrialResult {
    pub channel: String,
    pub delivered: bool,
    pub error: Option<String>,
    /// What the server said. It may repeat a secret, so it goes only to whoever asked.
    pub answer: Option<String>,
}

impl Trial {
    pub(super) fn new(
        site: &Site,
        occupant: &Name,
        recipients: Vec<Recipient>,
        now: Timestamp,
    ) -> Result<Trial, String> {
        if site.config().occupants.is_away(occupant) {
            return Err(format!("nothing is sent to {occupant} outside their tenancy"));
        } else if recipients.is_empty() {
            return Err(format!(
                "{occupant} has no channel; give them a [webhook.{occupant}], or an `email` and \
                 the gateway an [email] table"
            ));
        }
        let (to, mut digest) = (&Addressee::new(site, occupant), Digest::default());
        let names =
            [("gateway", to.gateway.as_str().into()), ("occupant", occupant.as_str().into())];
        digest.add(
            1,
            Notice::test(now, occupant, &to.gateway, to.locale.text("test-message", &names)),
        );
        let letter = Letter {
            digest: &digest,
            to,
            priority: Priority::Normal,
            attempt: Attempt::Urgent,
            now,
        };
        Ok(Trial(recipients.into_iter().map(|it| (it.name(), it.channel.send(&letter))).collect()))
    }

    /// Sends on a thread of its own, which keeps TLS handshakes off the caller's.
    pub async fn run(self) -> io::Result<Vec<TrialResult>> {
        let (thread, mut results) = (Running::start()?, Vec::new());
        let tasks = self.0.into_iter().map(|(channel, it)| (channel, thread.runtime.spawn(it)));
        for (channel, task) in Vec::from_iter(tasks) {
            let (error, answer) = match task.await? {
                Ok(answer) => (None, Some(answer)),
                Err(failure) => (Some(failure.cause), failure.answer),
            };
            results.push(TrialResult { channel, delivered: error.is_none(), error, answer });
        }
        Ok(results)
    }
}
