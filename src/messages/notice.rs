//! A notification as a channel's queue holds it.

use std::borrow::Cow;
use std::sync::LazyLock;

use jiff::Timestamp;
use memchr::memmem::FinderRev;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::gateway::{AlertId, Kind, Notification, Reason, Settings};
use crate::locale::Locale;

/// The first byte of a queued [`Notice`], after which postcard has its fields in order. Stores up
/// to format 2 hold the published JSON instead, which begins with `{`.
const LAYOUT: u8 = 1;
/// The last key of a notification's JSON.
const MESSAGE_KEY: &str = ",\"message\":";

/// It is written with borrowed text, as readings wait while a storm's are queued.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "Text: Default + Deserialize<'de>"))]
pub struct Notice<Text = String> {
    pub id: Text,
    pub kind: NoticeKind,
    pub time: Timestamp,
    pub profile: Text,
    pub gateway: Text,
    /// What it is about: a sensor, a zone, or the cause of an outage. Empty for the gateway itself.
    pub sensor: Text,
    pub alert: Option<AlertId>,
    pub pausable: bool,
    pub is_outage: bool,
    /// It has ended only because nobody can tell any longer whether it holds.
    pub is_unresolved: bool,
    /// In the occupant's language.
    pub message: Text,
    /// The published JSON up to its `message`, for the log and the channels that pass it on.
    published: Text,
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

impl<'a, Text: From<&'a str> + Default> Notice<Text> {
    /// Only what decides when a notification is sent, and whether.
    pub(super) fn wordless(it: &'a Notification, settings: &'a Settings) -> Self {
        let sensor = match &it.cause {
            Some(cause) => cause.name.as_str(),
            None if it.trouble.is_some() => "",
            None => it.sensor.as_zone().map_or(it.sensor.name.as_str(), |zone| zone.as_str()),
        };
        Notice {
            kind: NoticeKind::of(it.kind),
            time: it.time,
            profile: it.profile.id().into(),
            gateway: it.gateway(settings).into(),
            sensor: sensor.into(),
            alert: it.alert,
            pausable: it.pausable && it.cause.is_none(),
            is_outage: it.cause.is_some(),
            is_unresolved: matches!(it.kind, Kind::Lapsed(Reason::Stale | Reason::Fault)),
            ..Notice::default()
        }
    }
}

impl Notice {
    /// One that belongs to no profile, and only has words.
    pub fn test(time: Timestamp, occupant: &str, gateway: &str, message: String) -> Notice {
        let id = format!("{:x}-0", fastrand::u64(..));
        let keys = serde_json::json!({"id": id, "kind": "test", "time": time, "occupant": occupant,
            "gateway": gateway});
        let published = keys.to_string().trim_end_matches('}').to_owned();
        let (gateway, profile) = (gateway.into(), "test".into());
        Notice { id, time, profile, gateway, message, published, ..Notice::default() }
    }

    /// What a queue holds of a notification that is published as `json`.
    pub fn encode(it: &Notification, settings: &Settings, json: &[u8]) -> Vec<u8> {
        let (published, message) = split_at_message(json).unwrap_or_default();
        let id = published.split('"').nth(3).unwrap_or_default();
        let notice = Notice { id, message: &*message, published, ..Notice::wordless(it, settings) };
        let mut bytes = Vec::with_capacity(json.len() + 128);
        bytes.push(LAYOUT);
        // Writing to memory cannot fail.
        postcard::to_extend(&notice, bytes).unwrap_or_default()
    }

    pub fn decode(payload: &[u8]) -> Option<Notice> {
        match payload.split_first()? {
            (&LAYOUT, fields) => postcard::from_bytes(fields).ok(),
            _ => {
                let published = split_at_message(payload)?.0.to_owned();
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

/// A notification's JSON up to its `message`, and the text of that.
fn split_at_message(json: &[u8]) -> Option<(&str, Cow<'_, str>)> {
    #[derive(Deserialize)]
    struct Message<'a>(#[serde(borrow)] Cow<'a, str>);

    static KEY: LazyLock<FinderRev> = LazyLock::new(|| FinderRev::new(MESSAGE_KEY));
    let (published, rest) = str::from_utf8(json).ok()?.split_at_checked(KEY.rfind(json)?)?;
    let quoted = rest.strip_prefix(MESSAGE_KEY)?.strip_suffix('}')?;
    Some((published, serde_json::from_str::<Message>(quoted).ok()?.0))
}
