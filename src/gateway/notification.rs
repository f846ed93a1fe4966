//! What an occupant is told, and its JSON.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::alert::Ending;
use super::json::Json;
use super::sensor::Identity;
use super::{Gateway, ProfileId, SensorId, Settings};
use crate::event::{Attr, Value};
use crate::profile::{ProfileKey, Template};
use crate::time::Now;

#[derive(Clone, Debug, PartialEq)]
pub struct Notification {
    pub id: NotificationId,
    pub kind: Kind,
    pub time: Timestamp,
    pub profile: ProfileKey,
    pub sensor: Arc<Identity>,
    /// The sensor's values of the attributes that the profile names.
    pub values: SmallVec<[(Attr, Value); 1]>,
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

impl From<Ending> for Kind {
    fn from(ending: Ending) -> Kind {
        match ending {
            Ending::Cleared => Kind::Cleared,
            Ending::Lapsed(reason) => Kind::Lapsed(reason),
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

impl Gateway {
    pub(super) fn notify(&mut self, now: Now, kind: Kind, profile: ProfileId, sensor_id: SensorId) {
        let (profile, sensor) =
            (&self.profiles[profile.index()].profile, &self.sensors[sensor_id.index()]);
        // A sensor that has left the scope may now be where this occupant has no business.
        let (shown, former) = match kind {
            Kind::Lapsed(Reason::Removed) => (Default::default(), sensor.former.clone()),
            _ => (profile.shown_attrs(), None),
        };
        let identity = former.unwrap_or_else(|| sensor.identity.clone());
        let (key, template) = (profile.key.clone(), profile.message.clone());
        let mut made = Notification { template, ..self.notification(now, kind, key, identity) };
        let values = self.sensors[sensor_id.index()].state.values(shown, &self.settings.schema);
        values.for_each(|value| made.values.push(value));
        self.stream.push(super::Change::Notification(made));
    }

    #[inline]
    pub(super) fn notification(
        &mut self,
        now: Now,
        kind: Kind,
        profile: ProfileKey,
        sensor: Arc<Identity>,
    ) -> Notification {
        let (id, time) = (self.next_id, now.wall);
        self.next_id.serial += 1;
        let (values, template) = Default::default();
        Notification { id, kind, time, profile, sensor, values, template }
    }
}
