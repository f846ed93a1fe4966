//! The browser's push (RFC 8030), to each device on which an occupant has switched it on.

use std::sync::Arc;

use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::channel::{Channel, Recipient, Sending};
use super::http::{Post, TURNS, post};
use super::letter::Letter;
use super::retry::{Failure, FailureKind};
use crate::config::USUAL_QUIET;
use crate::event::Name;
use crate::io::web_push::PushTarget;
use crate::profile::{ChannelKind, Priority};
use crate::site::Site;
use crate::site::portal::{Device, ExpiryNote, PortalKeys};
use crate::time::Span;

const TIMEOUT: Span = Span::seconds(10);
/// A push holds 3,993 bytes. This leaves room for the title, the link and JSON's escapes.
const MAX_TEXT_BYTES: usize = 1200;
/// How long the service keeps a message for a phone that is off, in seconds.
const KEPT_FOR: i64 = 24 * 3600;

struct PushChannel {
    target: PushTarget,
    keys: Arc<PortalKeys>,
    /// Whom the service can turn to about this sender.
    contact: String,
    expiry: ExpiryNote,
}

pub(super) fn recipients(site: &Site, occupant: &Name) -> Vec<Recipient> {
    let recipient = |device: &Device| {
        let (portal, subscription) = (site.config().portal.as_ref()?, device.push.as_ref()?);
        let channel = PushChannel {
            // The operator may have taken its host off the list since.
            target: PushTarget::new(subscription, portal)?,
            keys: site.portal_keys()?.clone(),
            contact: portal.url.origin().ascii_serialization(),
            expiry: site.expiry_note(occupant, subscription),
        };
        Some(Recipient {
            kind: ChannelKind::Push,
            label: Some(device.session.as_str().chars().take(8).collect()),
            // A subscription that the browser has renewed still leads to the same person.
            address: xxh3_64(device.session.as_str().as_bytes()),
            settings: xxh3_64(subscription.endpoint.as_bytes()),
            quiet: USUAL_QUIET,
            channel: Arc::new(channel),
        })
    };
    let devices = site.portal_account(occupant).into_iter().flat_map(|account| &account.devices);
    devices.filter_map(recipient).collect()
}

/// What the portal's `worker.js` shows.
fn message(letter: &Letter) -> Vec<u8> {
    let acknowledge = letter.offers().next().map(|offer| {
        json!({"label": letter.label("button-acknowledge", &offer), "url": offer.link.acknowledge()})
    });
    let tag = match letter.digest.ranked()[..] {
        [only] => only.latest.alert,
        _ => None,
    };
    let message = json!({
        "title": letter.title(),
        "body": letter.text(MAX_TEXT_BYTES),
        "tag": tag,
        "is_urgent": letter.is_alarm(),
        "is_silent": letter.is_silent(),
        "acknowledge": acknowledge,
    });
    message.to_string().into_bytes()
}

impl Channel for PushChannel {
    fn send(self: Arc<Self>, letter: &Letter) -> Sending {
        let (message, attempt, url) =
            (message(letter), letter.attempt, self.target.endpoint().clone());
        let (service, now) = (url.origin().ascii_serialization(), letter.now);
        // Below `high`, a sleeping phone gets the message only when it next wakes.
        let urgency = if letter.priority == Priority::Low { "normal" } else { "high" };
        Box::pin(async move {
            let signature = self.keys.vapid(service, &self.contact, now);
            let sealed = self.target.encrypt(message).zip(signature);
            let (body, signature) = sealed.ok_or_else(|| Failure::unreached("cannot encrypt"))?;
            let headers = vec![
                ("authorization", signature),
                ("content-encoding", "aes128gcm".to_owned()),
                ("content-type", "application/octet-stream".to_owned()),
                ("ttl", KEPT_FOR.to_string()),
                ("urgency", urgency.to_owned()),
            ];
            let answer =
                post(Post { url, headers, body, timeout: TIMEOUT, turns: TURNS }, attempt).await?;
            match answer.status {
                404 | 410 => {
                    self.expiry.send();
                    Err(answer.failure(FailureKind::Final, "; the subscription has expired"))
                }
                // A signature holds a time, so it is also refused until a wrong clock has been set.
                401 | 403 => {
                    let later = FailureKind::Refused { retry_after: answer.retry_after };
                    Err(answer.failure(later, "; it refuses the signature"))
                }
                _ => answer.outcome(),
            }
        })
    }
}
