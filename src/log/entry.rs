//! Writing one line of the log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::profile::ProfileKey;
use crate::sensors::Identity;

/// Who has done a thing, if no occupant has.
pub const OPERATOR: &str = "operator";

#[derive(Clone, Debug)]
pub struct Entry {
    time: Timestamp,
    /// An object that is whole after each call.
    json: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum What {
    Notification,
    Delivery,
    Ack,
    Pause,
    Silence,
    Change,
    Trouble,
}

/// The way by which someone made a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Interface {
    Mqtt,
    Command,
    Page,
    Portal,
    /// A link in a message.
    Link,
    /// An edit of the operator's files.
    File,
}

impl Entry {
    /// `message` is a sentence in English. It need not repeat what the other keys say.
    pub fn new(time: Timestamp, what: What, message: &str) -> Entry {
        Entry::bare(time, what).with("message", message)
    }

    /// An entry whose keys say all.
    pub fn bare(time: Timestamp, what: What) -> Entry {
        let mut json = Vec::with_capacity(256);
        json.extend_from_slice(br#"{"what":"#);
        // Writing to memory cannot fail.
        _ = serde_json::to_writer(&mut json, &what);
        json.push(b'}');
        Entry { time, json }.with("time", time)
    }

    /// The entry for a notification, from the JSON that is published.
    pub fn notification(time: Timestamp, published: &[u8]) -> Entry {
        let keys = published.strip_prefix(b"{").unwrap_or(published);
        Entry { time, json: [br#"{"what":"notification","#, keys].concat() }
    }

    /// Adds a key that the entry does not have yet.
    pub fn with(mut self, key: &'static str, value: impl Serialize) -> Entry {
        self.json.pop();
        [",\"", key, "\":"].iter().for_each(|part| self.json.extend_from_slice(part.as_bytes()));
        let before = self.json.len();
        if serde_json::to_writer(&mut self.json, &value).is_err() {
            self.json.truncate(before);
            self.json.extend_from_slice(b"null");
        }
        self.json.push(b'}');
        self
    }

    pub fn occupant(self, name: &str) -> Entry {
        self.with("occupant", name)
    }

    /// Adds both `occupant` and `profile`.
    pub fn profile(self, key: &ProfileKey) -> Entry {
        self.occupant(key.occupant()).with("profile", key.id())
    }

    /// Adds `sensor` and `zone`, and for another gateway's sensor `gateway`.
    pub fn sensor(self, sensor: &Identity) -> Entry {
        let entry = self.with("sensor", &sensor.name).with("zone", &sensor.zone);
        match &sensor.gateway {
            Some(gateway) => entry.with("gateway", gateway),
            None => entry,
        }
    }

    pub fn zone(self, zone: &str) -> Entry {
        self.with("zone", zone)
    }

    /// Says who did it: an occupant's name, or [`OPERATOR`].
    pub fn by(self, who: &str, via: Interface) -> Entry {
        self.with("by", who).with("via", via)
    }

    pub fn time(&self) -> Timestamp {
        self.time
    }

    pub fn json(&self) -> &[u8] {
        &self.json
    }
}
