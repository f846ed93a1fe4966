//! Webhooks: an occupant's notifications, posted to a URL that the operator's file names.

mod answer;
mod body;

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::channel::{Channel, Recipient, Sending};
use super::http::{self, Post};
use super::letter::Letter;
use super::retry::Failure;
use crate::config::{Preset, Webhook};
use crate::event::Name;
use crate::profile::ChannelKind;
use crate::site::Site;

pub(super) fn recipients(site: &Site, occupant: &Name) -> Vec<Recipient> {
    let recipient = |webhook: &Arc<Webhook>| Recipient {
        kind: ChannelKind::Webhook,
        label: webhook.label.clone(),
        address: webhook.address_digest(),
        settings: xxh3_64(format!("{webhook:?}").as_bytes()),
        quiet: webhook.quiet,
        channel: webhook.clone(),
    };
    site.config().webhooks.get(occupant).into_iter().flatten().map(recipient).collect()
}

impl Channel for Webhook {
    fn send(self: Arc<Self>, letter: &Letter) -> Sending {
        let (body, attempt) = (body::body(&self.preset, letter), letter.attempt);
        Box::pin(async move {
            let answer = http::post(request(&self, body)?, attempt).await?;
            answer::judge(&self.preset, answer)
        })
    }
}

/// The request for a body, with the token in the place where the service looks for it.
fn request(webhook: &Webhook, body: String) -> Result<Post, Failure> {
    let mut post = Post {
        url: webhook.url.0.clone(),
        headers: vec![("content-type", "application/json".to_owned())],
        body: body.into(),
        timeout: webhook.timeout,
        // Pushover asks for at most two requests at a time, and what is urgent has its own turns.
        turns: if matches!(webhook.preset, Preset::Pushover { .. }) { 1 } else { http::TURNS },
    };
    let Some(token) = &webhook.token else { return Ok(post) };
    // The cause would repeat the name, which may be a token typed in the wrong place.
    let token = token.read().map_err(|_| Failure::unreached("its token cannot be read"))?;
    let token = token.trim();
    match webhook.preset {
        Preset::Gotify => post.headers.push(("x-gotify-key", token.to_owned())),
        Preset::Telegram { .. } => {
            if let Ok(mut path) = post.url.path_segments_mut() {
                path.pop_if_empty().push(&format!("bot{token}")).push("sendMessage");
            }
        }
        Preset::Pushover { .. } => {
            let first_key = format!("{{\"token\":{},", serde_json::Value::from(token));
            post.body.splice(..1, first_key.into_bytes());
        }
        _ => post.headers.push(("authorization", format!("Bearer {token}"))),
    }
    Ok(post)
}
