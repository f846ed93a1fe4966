//! The name of one raising.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::sensors::Identity;
use crate::time::Tick;

/// The same on every notification from a raising to its ending, whoever gets it, and after a
/// restart. It is worked out from the alert, so it takes no room there. Stores and links in sent
/// messages hold it, so it must be the same in every release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct AlertId(u64);

impl AlertId {
    /// `profile` is the id without its occupant, so that the occupants of one `[[profile]]` table
    /// share an alert.
    #[inline]
    pub(super) fn of(profile: &str, sensor: &Identity, since: Tick) -> AlertId {
        let gateway = sensor.gateway.as_deref().map_or("", |gateway| gateway.as_str());
        match sensor.as_zone() {
            Some(zone) => AlertId::of_parts(&[profile, "/", zone], since),
            None => AlertId::of_parts(&[profile, gateway, &sensor.name], since),
        }
    }

    #[inline]
    pub(super) fn of_parts(parts: &[&str], since: Tick) -> AlertId {
        let hash = |seed, part: &&str| xxh3_64_with_seed(part.as_bytes(), seed);
        AlertId(parts.iter().fold(xxh3_64_with_seed(&since.0.to_le_bytes(), 0), hash))
    }

    pub(super) fn digits(self) -> [u8; 16] {
        std::array::from_fn(|place| b"0123456789abcdef"[(self.0 >> (60 - 4 * place)) as usize % 16])
    }
}

impl fmt::Display for AlertId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for AlertId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<AlertId, &'static str> {
        let id = u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16);
        id.map(AlertId).ok_or("an alert is named by the 16 characters of a notification's `alert`")
    }
}

impl TryFrom<String> for AlertId {
    type Error = &'static str;
    fn try_from(text: String) -> Result<AlertId, &'static str> {
        text.parse()
    }
}

impl Serialize for AlertId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
