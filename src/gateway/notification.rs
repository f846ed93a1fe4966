//! What an occupant is told, and its JSON.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::acknowledgement::Acknowledgement;
use super::alert_id::AlertId;
use super::json::Json;
use super::settings::Settings;
use super::trouble::Trouble;
use crate::engine::Key;
use crate::event::{Attr, Value};
use crate::locale::{ENGLISH, Locale};
use crate::profile::{Priority, ProfileKey, Template, Term};
use crate::sensors::{Cause, Identity};
use crate::time::Now;

#[derive(Clone, Debug, PartialEq)]
pub struct Notification {
    pub id: NotificationId,
    pub kind: Kind,
    pub time: Timestamp,
    /// Whom it is for, and under which id. With an `owner`, that need be no profile in force.
    pub profile: ProfileKey,
    /// With `per`, [a zone](Identity::is_zone).
    pub sensor: Arc<Identity>,
    /// The sensor's values of the attributes that the profile names.
    pub values: SmallVec<[(Attr, Value); 1]>,
    /// The values of what the profile computes, as far as there are any.
    pub computed: Vec<(Arc<Term>, Key)>,
    pub priority: Priority,
    /// Whether its occupant may pause the profile.
    pub pausable: bool,
    /// A match has none.
    pub alert: Option<AlertId>,
    /// The profile that raised it, if this goes to someone to whom it was escalated.
    pub owner: Option<ProfileKey>,
    /// With [`Kind::Acknowledged`].
    pub acknowledgement: Option<Arc<Acknowledgement>>,
    /// Why its sensor is silent, or was.
    pub cause: Option<Arc<Cause>>,
    /// Set if it is about the `cause` itself, and stands for the notifications of so many sensors.
    pub sensors_behind: Option<u32>,
    /// What is wrong with the gateway itself.
    pub trouble: Option<Arc<Trouble>>,
    pub(super) is_for_people_only: bool,
    pub(super) template: Option<Arc<Template>>,
}

/// Unique without a stored counter, so also when the disk cannot be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NotificationId {
    pub run: u64,
    pub serial: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Raised,
    Reminder,
    /// Nobody has acknowledged it in time.
    Escalated,
    /// Someone has taken an alert that escalates. It is still raised.
    Acknowledged,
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
    Silenced,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Raised => "raised",
            Kind::Reminder => "reminder",
            Kind::Escalated => "escalated",
            Kind::Acknowledged => "acknowledged",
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
            Reason::Silenced => "silenced",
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

impl fmt::Display for NotificationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Json::unescaped(|out| self.write(out)))
    }
}

impl Notification {
    /// It gets its id when it is sent.
    #[inline]
    pub(super) fn new(now: Now, kind: Kind, profile: ProfileKey, sensor: Arc<Identity>) -> Self {
        Notification {
            id: NotificationId { run: 0, serial: 0 },
            kind,
            time: now.wall,
            profile,
            sensor,
            values: SmallVec::new(),
            computed: Vec::new(),
            priority: Priority::Normal,
            pausable: false,
            alert: None,
            owner: None,
            acknowledgement: None,
            cause: None,
            sensors_behind: None,
            trouble: None,
            is_for_people_only: false,
            template: None,
        }
    }

    /// The same for someone to whom the alert is escalated.
    pub(super) fn copy_for(&self, recipient: ProfileKey) -> Notification {
        let owner = Some(self.profile.clone());
        Notification { profile: recipient, owner, pausable: false, ..self.clone() }
    }

    /// Whether it goes to the channels for people. They hear of a cause once, not of each sensor
    /// behind it, and nobody is told of their own acknowledgement. But whoever was called out to an
    /// urgent or escalated alert must learn that it is no longer watched.
    pub fn is_for_people(&self) -> bool {
        let is_own = |it: &Arc<Acknowledgement>| it.by.as_str() == self.profile.occupant();
        let ends_a_call = self.kind == Kind::Lapsed(Reason::Stale)
            && (self.priority == Priority::Urgent || self.owner.is_some());
        (self.cause.is_none() || self.sensors_behind.is_some() || ends_a_call)
            && !self.acknowledgement.as_ref().is_some_and(is_own)
    }

    /// Whether it is published over MQTT, where each sensor has its own notification.
    pub fn is_for_programs(&self) -> bool {
        !self.is_for_people_only
    }

    /// Appends the notification as it is published. Only its `message` follows the locale.
    pub fn write_json(&self, settings: &Settings, locale: &Locale, out: &mut Vec<u8>) {
        Json::write(out, |json| self.write(settings, locale, json));
    }

    fn write(&self, settings: &Settings, locale: &Locale, json: &mut Json) {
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
        let sensor = self.sensors_behind.is_none().then_some(&self.sensor);
        match sensor.filter(|sensor| !sensor.is_zone()) {
            Some(sensor) => json.syntax(r#"","sensor":""#).text(&sensor.name).syntax("\""),
            None => json.syntax(r#"","sensor":null"#),
        };
        match sensor.and_then(|sensor| sensor.zone.as_ref()) {
            Some(zone) => json.syntax(r#","zone":""#).text(zone).syntax(r#"","values":{"#),
            None => json.syntax(r#","zone":null,"values":{"#),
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
        let schema = &settings.schema;
        let computed =
            self.computed.iter().filter_map(|(it, key)| Some((it, it.value(*key, schema)?)));
        for (index, (term, value)) in computed.enumerate() {
            match index {
                0 => json.syntax(r#"},"computed":{""#),
                _ => json.syntax(r#",""#),
            };
            json.text(&term.display(schema).to_string()).syntax("\":").shown(&value);
        }
        json.syntax(r#"},"priority":""#).ascii(self.priority.name().as_bytes()).syntax("\"");
        if let Some(alert) = self.alert {
            json.syntax(r#","alert":""#).ascii(&alert.digits()).syntax("\"");
        }
        self.write_rare_keys(json);
        json.syntax(r#","message":""#);
        self.write_message(settings, locale, json);
        json.syntax(r#""}"#);
    }

    fn write_rare_keys(&self, json: &mut Json) {
        let mut text = |key, text: &str| _ = json.syntax(key).text(text).syntax("\"");
        if let Some(owner) = &self.owner {
            text(r#","owner":""#, owner.occupant());
        }
        if let Some(acknowledgement) = &self.acknowledgement {
            text(r#","by":""#, &acknowledgement.by);
            acknowledgement.note.iter().for_each(|note| text(r#","note":""#, note));
        }
        if let Some(trouble) = &self.trouble {
            text(r#","trouble":""#, &trouble.text);
        }
        if let Some(cause) = &self.cause {
            text(r#","cause":""#, &cause.to_string());
        }
        if let Some(count) = self.sensors_behind {
            json.syntax(r#","sensors":"#).ascii(itoa::Buffer::new().format(count).as_bytes());
        }
    }

    /// In English, for the operator.
    pub fn json(&self, settings: &Settings) -> Vec<u8> {
        let mut json = Vec::new();
        self.write_json(settings, &ENGLISH, &mut json);
        json
    }

    /// The gateway of its sensor.
    pub fn gateway<'a>(&'a self, settings: &'a Settings) -> &'a str {
        self.sensor.gateway.as_deref().unwrap_or(&settings.id)
    }
}
