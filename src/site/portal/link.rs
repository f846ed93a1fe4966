//! The link in a message, which acknowledges or pauses one alert.
//!
//! Nothing is stored for it. It carries the alert and its expiry, signed together with the id of
//! its occupant's tenancy, so it ends when their name passes to another person.

use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use jiff::Timestamp;
use ring::hmac;
use serde::{Deserialize, Serialize};
use url::Url;

use super::keys::PortalKeys;
use crate::gateway::AlertId;
use crate::profile::ProfileKey;

/// Long enough for a weekend.
const VALID_SECONDS: i64 = 3 * 24 * 3600;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkedAlert {
    /// As in the notification, so its occupant is the one who was told.
    pub profile: ProfileKey,
    pub alert: AlertId,
}

/// Makes one occupant's links.
#[derive(Clone)]
pub struct AlertLinks {
    pub(super) portal: Url,
    pub(super) keys: Arc<PortalKeys>,
    pub(super) tenancy: u64,
}

/// It has no `Debug`, so that it is never logged.
#[derive(Clone)]
pub struct AlertLink(String);

#[derive(Serialize, Deserialize)]
struct Claim {
    alert: LinkedAlert,
    /// In seconds since 1970.
    expires: i64,
}

impl Claim {
    fn bytes(&self) -> Vec<u8> {
        postcard::to_allocvec(self).unwrap_or_default()
    }
}

fn signed_bytes(claim: &[u8], tenancy: u64) -> Vec<u8> {
    [&tenancy.to_be_bytes(), claim].concat()
}

impl AlertLinks {
    pub fn link(&self, alert: LinkedAlert, now: Timestamp) -> AlertLink {
        let claim = Claim { alert, expires: now.as_second() + VALID_SECONDS }.bytes();
        let signature = hmac::sign(&self.keys.links, &signed_bytes(&claim, self.tenancy));
        let token = BASE64.encode([&claim, signature.as_ref()].concat());
        AlertLink(format!("{}alert/{token}", self.portal))
    }
}

impl AlertLink {
    /// Opens a page with buttons, and does nothing by itself.
    pub fn page(&self) -> String {
        self.0.clone()
    }

    /// For a POST without a body.
    pub fn acknowledge(&self) -> String {
        format!("{}/acknowledge", self.0)
    }

    /// For a POST without a body. The pause lasts an hour.
    pub fn pause(&self) -> String {
        format!("{}/pause", self.0)
    }
}

/// The alert in a link's `token`, if the link is genuine and has not expired. `tenancy_of` gives
/// the id of an occupant's tenancy.
pub(super) fn verify(
    token: &str,
    keys: &PortalKeys,
    now: Timestamp,
    tenancy_of: impl FnOnce(&str) -> u64,
) -> Option<LinkedAlert> {
    let bytes = BASE64.decode(token).ok()?;
    let (Claim { alert, expires }, signature) = postcard::take_from_bytes(&bytes).ok()?;
    let claim = &bytes[..bytes.len() - signature.len()];
    let signed = signed_bytes(claim, tenancy_of(alert.profile.occupant()));
    hmac::verify(&keys.links, &signed, signature).ok()?;
    (now.as_second() < expires).then_some(alert)
}
