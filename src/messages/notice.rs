//! A notification as a channel's queue holds it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::gateway::{AlertId, Kind, Notification, Reason, Settings};
use crate::locale::Locale;

/// The first byte of a queued [`Notice`], after which postcard has its fields in order. Stores up
/// to format 2 hold the published JSON instead, which begins with `{`.
const LAYOUT: u8 = 1;
/// The last key of a notification's JSON.
const MESSAGE_KEY: &str = ",\"message\":";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notice {
    pub id: String,
    pub kind: NoticeKind,
    pub time: Timestamp,
    pub profile: String,
    pub gateway: String,
    /// What it is about: a sensor, a zone, or the cause of an outage. Empty for the gateway itself.
    pub sensor: String,
    pub alert: Option<AlertId>,
    pub pausable: bool,
    pub is_outage: bool,
    /// It has ended only because nobody can tell any longer whether it holds.
    pub is_unresolved: bool,
    /// In the occupant's language.
    pub message: String,
    /// The published JSON up to its `message`, for the log and the channels that pass it on.
    published: String,
}

/// The order is part of the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NoticeKind {
    Raised,
    Reminder,
    Escalated,
    Acknowledged,
    Cleared,
    Lapsed,
    #[default]
    Match,
}

/// Where things stand after a notification, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Raised,
    /// It is raised, but someone has acknowledged it.
    Taken,
    Match,
    Lapsed,
    Cleared,
}

impl Notice {
    /// `json` is the notification as it is published.
    pub fn new(it: &Notification, settings: &Settings, locale: &Locale, json: &[u8]) -> Notice {
        Notice {
            id: it.id.to_string(),
            message: it.message(settings, locale),
            published: up_to_message(json).unwrap_or_default(),
            ..Notice::wordless(it, settings)
        }
    }

    /// Only what decides when a notification is sent, and whether.
    pub(super) fn wordless(it: &Notification, settings: &Settings) -> Notice {
        let sensor = match &it.cause {
            Some(cause) => cause.name.as_str(),
            None if it.trouble.is_some() => "",
            None => it.sensor.as_zone().map_or(it.sensor.name.as_str(), |zone| zone.as_str()),
        };
        Notice {
            kind: NoticeKind::of(it.kind),
            time: it.time,
            profile: it.profile.id().to_owned(),
            gateway: it.gateway(settings).to_owned(),
            sensor: sensor.to_owned(),
            alert: it.alert,
            pausable: it.pausable && it.cause.is_none(),
            is_outage: it.cause.is_some(),
            is_unresolved: matches!(it.kind, Kind::Lapsed(Reason::Stale | Reason::Fault)),
            ..Notice::default()
        }
    }

    /// One that belongs to no profile, and only has words.
    pub fn test(time: Timestamp, occupant: &str, gateway: &str, message: String) -> Notice {
        let id = format!("{:x}-0", fastrand::u64(..));
        let keys = serde_json::json!({"id": id, "kind": "test", "time": time, "occupant": occupant,
            "gateway": gateway});
        let published = keys.to_string().trim_end_matches('}').to_owned();
        let (gateway, profile) = (gateway.into(), "test".into());
        Notice { id, time, profile, gateway, message, published, ..Notice::default() }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(128 + self.message.len() + self.published.len());
        bytes.push(LAYOUT);
        // Writing to memory cannot fail.
        postcard::to_extend(self, bytes).unwrap_or_default()
    }

    pub fn decode(payload: &[u8]) -> Option<Notice> {
        match payload.split_first()? {
            (&LAYOUT, fields) => postcard::from_bytes(fields).ok(),
            _ => {
                let published = up_to_message(payload)?;
                Some(Notice { published, ..serde_json::from_slice(payload).ok()? })
            }
        }
    }

    /// The notification as it is published.
    pub fn json(&self) -> Box<RawValue> {
        let message = serde_json::Value::from(self.message.as_str());
        let json = format!("{}{MESSAGE_KEY}{message}}}", self.published);
        RawValue::from_string(json).unwrap_or_default()
    }

    /// Names its alert, such as "Too warm: desk-7".
    pub fn heading(&self, locale: &Locale) -> String {
        match (self.is_outage, self.sensor.as_str()) {
            (true, cause) => cause.to_owned(),
            (false, "") => locale.title(&self.profile),
            (false, sensor) => format!("{}: {sensor}", locale.title(&self.profile)),
        }
    }

    pub fn standing(&self) -> Standing {
        match self.kind {
            NoticeKind::Raised | NoticeKind::Reminder | NoticeKind::Escalated => Standing::Raised,
            NoticeKind::Acknowledged => Standing::Taken,
            NoticeKind::Match => Standing::Match,
            NoticeKind::Lapsed => Standing::Lapsed,
            NoticeKind::Cleared => Standing::Cleared,
        }
    }
}

impl NoticeKind {
    fn of(kind: Kind) -> NoticeKind {
        match kind {
            Kind::Raised => NoticeKind::Raised,
            Kind::Reminder => NoticeKind::Reminder,
            Kind::Escalated => NoticeKind::Escalated,
            Kind::Acknowledged => NoticeKind::Acknowledged,
            Kind::Cleared => NoticeKind::Cleared,
            Kind::Lapsed(_) => NoticeKind::Lapsed,
            Kind::Match => NoticeKind::Match,
        }
    }
}

impl Standing {
    pub fn is_raised(self) -> bool {
        self <= Standing::Taken
    }
}

fn up_to_message(json: &[u8]) -> Option<String> {
    let end = memchr::memmem::rfind(json, MESSAGE_KEY.as_bytes())?;
    String::from_utf8(json[..end].to_vec()).ok()
}
