//! What an occupant is told, and its JSON.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::ser::SerializeMap;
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
    /// The notification as it is published.
    pub fn json<'a>(&'a self, settings: &'a Settings) -> impl Serialize + 'a {
        Json { notification: self, settings }
    }

    /// The gateway of its sensor.
    pub fn gateway<'a>(&'a self, settings: &'a Settings) -> &'a str {
        self.sensor.gateway.as_deref().unwrap_or(&settings.id)
    }
}

struct Json<'a> {
    notification: &'a Notification,
    settings: &'a Settings,
}

struct ValuesJson<'a>(&'a Json<'a>);

impl Serialize for Json<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Json { notification, settings } = *self;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("id", &format_args!("{}", notification.id))?;
        map.serialize_entry("kind", notification.kind.name())?;
        if let Kind::Lapsed(reason) = notification.kind {
            map.serialize_entry("reason", &reason)?;
        }
        map.serialize_entry("time", &notification.time)?;
        map.serialize_entry("occupant", notification.profile.occupant())?;
        map.serialize_entry("profile", notification.profile.id())?;
        map.serialize_entry("gateway", notification.gateway(settings))?;
        map.serialize_entry("sensor", &notification.sensor.name)?;
        map.serialize_entry("zone", &notification.sensor.zone)?;
        map.serialize_entry("values", &ValuesJson(self))?;
        map.serialize_entry("message", &notification.message(settings))?;
        map.end()
    }
}

impl Serialize for ValuesJson<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Json { notification, settings } = self.0;
        let values = notification.values.iter();
        serializer.collect_map(values.map(|(attr, value)| (settings.schema.name(*attr), value)))
    }
}

impl Gateway {
    pub(super) fn notify(&mut self, now: Now, kind: Kind, profile: ProfileId, sensor: SensorId) {
        let (profile, sensor) =
            (&self.profiles[profile.index()].profile, &self.sensors[sensor.index()]);
        // A sensor that has left the scope may now be where this occupant has no business.
        let shown = match kind {
            Kind::Lapsed(Reason::Removed) => Default::default(),
            _ => profile.shown_attrs(),
        };
        let values = sensor.state.values(shown, &self.settings.schema).collect();
        let template = profile.message.clone();
        let made = self.push_notification(now, kind, profile.key.clone(), sensor.identity.clone());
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
