//! What an occupant is told, and its JSON.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::json::Json;
use super::settings::Settings;
use crate::event::{Attr, Value};
use crate::profile::{ProfileKey, Template};
use crate::sensors::Identity;

#[derive(Clone, Debug, PartialEq)]
pub struct Notification {
    pub id: NotificationId,
    pub kind: Kind,
    pub time: Timestamp,
    pub profile: ProfileKey,
    pub sensor: Arc<Identity>,
    /// The sensor's values of the attributes that the profile names.
    pub values: SmallVec<[(Attr, Value); 1]>,
    /// Whether the operator has set the profile not to be paused.
    pub urgent: bool,
    pub(super) template: Option<Arc<Template>>,
}

/// Unique without a stored counter, so also when the disk cannot be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NotificationId {
    pub run: u64,
    pub serial: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Raised,
    Reminder,
    Cleared,
    Lapsed(Reason),
    Match,
}

/// Why something that was raised has ended without readings showing so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    Stale,
    Fault,
    Schedule,
    Paused,
    Removed,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Raised => "raised",
            Kind::Reminder => "reminder",
            Kind::Cleared => "cleared",
            Kind::Lapsed(_) => "lapsed",
            Kind::Match => "match",
        }
    }

    pub fn is_ending(self) -> bool {
        matches!(self, Kind::Cleared | Kind::Lapsed(_))
    }
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Reason::Stale => "stale",
            Reason::Fault => "fault",
            Reason::Schedule => "schedule",
            Reason::Paused => "paused",
            Reason::Removed => "removed",
        }
    }
}

impl NotificationId {
    /// The run in hexadecimal, a dash, and the serial.
    fn write(self, json: &mut Json) {
        for place in (0..=(self.run | 1).ilog2() / 4).rev() {
            json.ascii(&[b"0123456789abcdef"[(self.run >> (place * 4)) as usize % 16]]);
        }
        json.ascii(b"-");
        json.ascii(itoa::Buffer::new().format(self.serial).as_bytes());
    }
}

impl Notification {
    /// Appends the notification as it is published.
    pub fn write_json(&self, settings: &Settings, out: &mut Vec<u8>) {
        Json::write(out, |json| self.write(settings, json));
    }

    fn write(&self, settings: &Settings, json: &mut Json) {
        let (occupant, id) = self.profile.parts();
        json.syntax(r#"{"id":""#);
        self.id.write(json);
        json.syntax(r#"","kind":""#).text(self.kind.name());
        if let Kind::Lapsed(reason) = self.kind {
            json.syntax(r#"","reason":""#).text(reason.name());
        }
        json.syntax(r#"","time":""#).time(self.time);
        json.syntax(r#"","occupant":""#).text(occupant);
        json.syntax(r#"","profile":""#).text(id);
        json.syntax(r#"","gateway":""#).text(self.gateway(settings));
        json.syntax(r#"","sensor":""#).text(&self.sensor.name);
        match &self.sensor.zone {
            Some(zone) => json.syntax(r#"","zone":""#).text(zone).syntax(r#"","values":{"#),
            None => json.syntax(r#"","zone":null,"values":{"#),
        };
        for (index, (attr, value)) in self.values.iter().enumerate() {
            if index > 0 {
                json.syntax(",");
            }
            json.syntax("\"").text(settings.schema.name(*attr)).syntax("\":");
            match value {
                Value::Text(text) => json.syntax("\"").text(text).syntax("\""),
                _ => json.shown(value),
            };
        }
        json.syntax(r#"},"message":""#);
        self.write_message(id, settings, json);
        json.syntax(r#""}"#);
    }

    pub fn json(&self, settings: &Settings) -> Vec<u8> {
        let mut json = Vec::new();
        self.write_json(settings, &mut json);
        json
    }

    /// The gateway of its sensor.
    pub fn gateway<'a>(&'a self, settings: &'a Settings) -> &'a str {
        self.sensor.gateway.as_deref().unwrap_or(&settings.id)
    }
}
