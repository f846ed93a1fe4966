//! The portal's own keys, which are made at its first start.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, PoisonError};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use jiff::Timestamp;
use ring::hmac;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde::{Deserialize, Serialize};

use crate::random::random;
use crate::saved::{Changes, Namespace, Saved};

/// The one record `keys`.
const NAMESPACE: Namespace = "portal-keys";
/// In seconds. RFC 8292 allows a day, and the service's clock may differ from ours.
const SIGNATURE_LASTS: i64 = 12 * 3600;
/// Apple asks for a new one at most once an hour.
const SIGNATURE_IS_REUSED: i64 = SIGNATURE_LASTS / 2;

pub struct PortalKeys {
    /// Signs the links in messages.
    pub(super) links: hmac::Key,
    /// Shows a push service that a message is from the server to which the browser subscribed.
    push: EcdsaKeyPair,
    /// The header in use for each push service, with the second at which it was signed.
    signed: Mutex<BTreeMap<String, (i64, String)>>,
}

#[derive(Serialize, Deserialize)]
struct StoredKeys {
    links: String,
    /// As PKCS #8.
    push: String,
}

impl PortalKeys {
    /// The stored keys, or else new ones, which are added to `changes`.
    pub fn restore(saved: &Saved, changes: &mut Changes) -> io::Result<PortalKeys> {
        if let Some(keys) = saved.get(NAMESPACE, "keys").as_ref().and_then(PortalKeys::read) {
            return Ok(keys);
        }
        let failed = || io::Error::other("cannot make the portal's keys");
        let push = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new());
        let push = BASE64.encode(push.map_err(|_| failed())?);
        let stored = StoredKeys { links: BASE64.encode(random::<32>()?), push };
        changes.put(NAMESPACE, "keys", &stored);
        PortalKeys::read(&stored).ok_or_else(failed)
    }

    fn read(StoredKeys { links, push }: &StoredKeys) -> Option<PortalKeys> {
        let (links, push) = (BASE64.decode(links).ok()?, BASE64.decode(push).ok()?);
        Some(PortalKeys {
            links: hmac::Key::new(hmac::HMAC_SHA256, &links),
            push: EcdsaKeyPair::from_pkcs8(&ES256, &push, &SystemRandom::new()).ok()?,
            signed: Mutex::default(),
        })
    }

    /// What a browser subscribes with.
    pub fn public_push_key(&self) -> String {
        BASE64.encode(self.push.public_key())
    }

    /// The `Authorization` header of RFC 8292 for the push service at the origin `service`, which
    /// can turn to `contact` about this sender.
    pub fn vapid(&self, service: String, contact: &str, now: Timestamp) -> Option<String> {
        let mut signed = self.signed.lock().unwrap_or_else(PoisonError::into_inner);
        let now = now.as_second();
        signed.retain(|_, (made, _)| (now - *made).abs() < SIGNATURE_IS_REUSED);
        if let Some((_, header)) = signed.get(&service) {
            return Some(header.clone());
        }
        let claims =
            serde_json::json!({"aud": service, "exp": now + SIGNATURE_LASTS, "sub": contact});
        let header = self.sign(&claims)?;
        signed.insert(service, (now, header.clone()));
        Some(header)
    }

    fn sign(&self, claims: &serde_json::Value) -> Option<String> {
        let parts = [r#"{"typ":"JWT","alg":"ES256"}"#, &claims.to_string()];
        let signed = parts.map(|part| BASE64.encode(part)).join(".");
        let signature = self.push.sign(&SystemRandom::new(), signed.as_bytes()).ok()?;
        Some(format!("vapid t={signed}.{}, k={}", BASE64.encode(signature), self.public_push_key()))
    }
}
