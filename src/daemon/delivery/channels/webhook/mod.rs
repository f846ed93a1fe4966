//! Webhooks: an occupant's notifications, posted to a URL that the operator's file names.

mod body;
mod post;

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

use post::Poster;

use super::digest::Digest;
use super::{Attempt, Channel, Recipient, Sending};
use crate::config::{Config, Webhook};
use crate::event::Name;
use crate::gateway::Settings;

static POSTER: LazyLock<Poster> = LazyLock::new(Poster::default);

struct WebhookChannel {
    webhook: Arc<Webhook>,
    occupant: Name,
    gateway: Arc<Settings>,
}

pub(super) fn recipients(config: &Config) -> Vec<Recipient> {
    let gateway = Arc::new(config.gateway.clone());
    let recipient = |(occupant, webhook): (&Name, &Arc<Webhook>)| {
        let (occupant, gateway) = (occupant.clone(), gateway.clone());
        Recipient {
            kind: "webhook",
            occupant: occupant.clone(),
            address: webhook.address_digest(),
            settings: xxh3_64(format!("{webhook:?}").as_bytes()),
            quiet: webhook.quiet,
            channel: Arc::new(WebhookChannel { webhook: webhook.clone(), occupant, gateway }),
        }
    };
    config.webhooks.iter().map(recipient).collect()
}

impl Channel for WebhookChannel {
    fn format(&self, digest: &Digest, now: Timestamp) -> String {
        body::body(&self.webhook.preset, digest, &self.occupant, &self.gateway, now)
    }

    fn send(self: Arc<Self>, body: String, attempt: Attempt) -> Sending {
        Box::pin(async move { POSTER.post(&self.webhook, body, attempt).await })
    }
}
