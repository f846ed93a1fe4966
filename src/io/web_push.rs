//! A browser's push subscription, and the encryption of RFC 8291 for it.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use url::Url;
use web_push_native::Auth;
use web_push_native::p256::PublicKey;

use crate::config::PortalSettings;
use crate::site::portal::PushSubscription;

/// A subscription to which the gateway may send.
pub struct PushTarget {
    endpoint: Url,
    key: PublicKey,
    auth: Auth,
}

impl PushTarget {
    /// `None` if its server is not allowed, or its keys are no keys.
    pub fn new(subscription: &PushSubscription, portal: &PortalSettings) -> Option<PushTarget> {
        let PushSubscription { endpoint, keys } = subscription;
        let endpoint = Url::parse(endpoint).ok().filter(|endpoint| portal.may_push_to(endpoint))?;
        let decode = |text: &str| BASE64.decode(text.trim_end_matches('=')).ok();
        let key = PublicKey::from_sec1_bytes(&decode(&keys.p256dh)?).ok()?;
        let auth = <[u8; 16]>::try_from(decode(&keys.auth)?).ok()?.into();
        Some(PushTarget { endpoint, key, auth })
    }

    pub fn endpoint(&self) -> &Url {
        &self.endpoint
    }

    /// A body that only this browser can read.
    pub fn encrypt(&self, message: Vec<u8>) -> Option<Vec<u8>> {
        web_push_native::encrypt(message, &self.key, &self.auth).ok()
    }
}
