//! What an occupant is told, and its JSON.

use std::fmt;
use std::io::Write;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::alert::Ending;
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

impl From<Ending> for Kind {
    fn from(ending: Ending) -> Kind {
        match ending {
            Ending::Cleared => Kind::Cleared,
            Ending::Lapsed(reason) => Kind::Lapsed(reason),
        }
    }
}

impl fmt::Display for NotificationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{}", self.run, self.serial)
    }
}

impl Notification {
    /// Appends the notification as it is published. The keys are written as they stand, since a
    /// serializer spends half of a notification's time on looking for something in them to escape.
    pub fn write_json(&self, settings: &Settings, out: &mut Vec<u8>) {
        // Writing to memory cannot fail.
        let _ = write!(out, "{{\"id\":\"{}\",\"kind\":", self.id);
        write_text(out, "", self.kind.name());
        if let Kind::Lapsed(reason) = &self.kind {
            write_value(out, ",\"reason\":", reason);
        }
        write_value(out, ",\"time\":", &self.time);
        write_text(out, ",\"occupant\":", self.profile.occupant());
        write_text(out, ",\"profile\":", self.profile.id());
        write_text(out, ",\"gateway\":", self.gateway(settings));
        write_text(out, ",\"sensor\":", &self.sensor.name);
        match &self.sensor.zone {
            Some(zone) => write_text(out, ",\"zone\":", zone),
            None => out.extend_from_slice(b",\"zone\":null"),
        }
        out.extend_from_slice(b",\"values\":{");
        for (index, (attr, value)) in self.values.iter().enumerate() {
            write_text(out, if index == 0 { "" } else { "," }, settings.schema.name(*attr));
            write_value(out, ":", value);
        }
        write_text(out, "},\"message\":", &self.message(settings));
        out.push(b'}');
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

fn write_value(out: &mut Vec<u8>, before: &str, value: &(impl Serialize + ?Sized)) {
    out.extend_from_slice(before.as_bytes());
    let _ = serde_json::to_writer(out, value);
}

#[inline]
fn write_text(out: &mut Vec<u8>, before: &str, text: &str) {
    // Without an early exit, this looks at many bytes at a time.
    if text
        .bytes()
        .fold(false, |found, byte| found | (byte < b' ' || byte == b'"' || byte == b'\\'))
    {
        return write_value(out, before, text);
    }
    [before, "\"", text, "\""].iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
}

impl Gateway {
    pub(super) fn notify(&mut self, now: Now, kind: Kind, profile: ProfileId, sensor: SensorId) {
        let (profile, sensor) =
            (&self.profiles[profile.index()].profile, &self.sensors[sensor.index()]);
        // A sensor that has left the scope may now be where this occupant has no business.
        let (shown, former) = match kind {
            Kind::Lapsed(Reason::Removed) => (Default::default(), sensor.former.clone()),
            _ => (profile.shown_attrs(), None),
        };
        let identity = former.unwrap_or_else(|| sensor.identity.clone());
        let values = sensor.state.values(shown, &self.settings.schema).collect();
        let template = profile.message.clone();
        let made = self.push_notification(now, kind, profile.key.clone(), identity);
        (made.values, made.template) = (values, template);
    }

    pub(super) fn push_notification(
        &mut self,
        now: Now,
        kind: Kind,
        profile: ProfileKey,
        sensor: Arc<Identity>,
    ) -> &mut Notification {
        let (id, time, last) = (self.next_id, now.wall, self.notifications.len());
        self.next_id.serial += 1;
        let (values, template) = Default::default();
        self.notifications.push(Notification { id, kind, time, profile, sensor, values, template });
        &mut self.notifications[last]
    }
}
