//! A message inside the broker, and the forms in which it is stored and sent.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use jiff::{SignedDuration, Timestamp};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Publish, PublishProperties};
use serde::{Deserialize, Serialize};

use crate::io::outbox::{self, Rank};

/// The memory that a waiting publication takes beside its topic, payload and properties.
const OVERHEAD_BYTES: usize = 256;
/// Parts the topic from the envelope in the outbox. No topic may contain it.
const SEPARATOR: char = '#';

#[derive(Clone, Debug, PartialEq)]
pub struct Publication {
    pub topic: Arc<str>,
    pub payload: Bytes,
    pub envelope: Envelope,
}

/// All that goes with a topic and a payload. The default is that of the gateway's notifications.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Envelope {
    #[serde(with = "qos_as_number")]
    pub qos: QoS,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub retain: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
    /// The MQTT 5 properties that pass from publisher to subscriber unchanged, as on the wire.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub properties: Option<Arc<[u8]>>,
    /// The identifiers of the receiver's subscriptions that the topic matched.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subscription_ids: Vec<usize>,
}

impl Default for Envelope {
    fn default() -> Envelope {
        Envelope::new(QoS::AtLeastOnce)
    }
}

impl Envelope {
    pub fn new(qos: QoS) -> Envelope {
        let subscription_ids = Vec::new();
        Envelope { qos, retain: false, expires: None, properties: None, subscription_ids }
    }

    /// The envelope of a client's message, whose lifetime begins `now`.
    pub fn of(publish: &Publish, now: Timestamp) -> Envelope {
        let mut envelope = Envelope { retain: publish.retain, ..Envelope::new(publish.qos) };
        let Some(properties) = &publish.properties else { return envelope };
        envelope.expires = (properties.message_expiry_interval)
            .and_then(|seconds| now.checked_add(SignedDuration::from_secs(seconds.into())).ok());
        let passed_on = PublishProperties {
            message_expiry_interval: None,
            topic_alias: None,
            subscription_identifiers: Vec::new(),
            ..properties.clone()
        };
        let mut bytes = BytesMut::new();
        if passed_on != PublishProperties::default() && passed_on.write(&mut bytes).is_ok() {
            envelope.properties = Some(bytes[..].into());
        }
        envelope
    }
}

impl Publication {
    /// The memory that it takes while it waits.
    pub fn weight(&self) -> usize {
        let properties = self.envelope.properties.as_ref().map_or(0, |bytes| bytes.len());
        self.topic.len() + self.payload.len() + properties + OVERHEAD_BYTES
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.envelope.expires.is_some_and(|expires| expires <= now)
    }

    /// The outbox knows only topics and payloads, so an envelope that is not the default follows
    /// the topic, as JSON.
    pub fn into_stored(self, rank: Rank) -> outbox::Message {
        let Publication { mut topic, payload, envelope } = self;
        if envelope != Envelope::default()
            && let Ok(json) = serde_json::to_string(&envelope)
        {
            topic = format!("{topic}{SEPARATOR}{json}").into();
        }
        outbox::Message { topic, payload, retain: false, rank }
    }

    pub fn from_stored(outbox::Message { topic, payload, .. }: outbox::Message) -> Publication {
        let (topic, envelope) = match topic.split_once(SEPARATOR) {
            Some((topic, json)) => (topic.into(), serde_json::from_str(json).unwrap_or_default()),
            None => (topic, Envelope::default()),
        };
        Publication { topic, payload, envelope }
    }

    /// A PUBLISH packet that still lacks its packet id.
    pub fn to_packet(&self, now: Timestamp) -> Publish {
        let Envelope { qos, retain, expires, properties, subscription_ids } = &self.envelope;
        let mut properties = (properties.as_ref())
            .and_then(|bytes| PublishProperties::read(&mut Bytes::copy_from_slice(bytes)).ok()?);
        if expires.is_some() || !subscription_ids.is_empty() {
            let properties = properties.get_or_insert_default();
            properties.subscription_identifiers.clone_from(subscription_ids);
            properties.message_expiry_interval =
                expires.map(|expires| expires.duration_since(now).as_secs_f64().ceil() as u32);
        }
        let (topic, payload) =
            (Bytes::copy_from_slice(self.topic.as_bytes()), self.payload.clone());
        Publish { dup: false, qos: *qos, retain: *retain, topic, pkid: 0, payload, properties }
    }
}

/// Whether a client may publish to this topic. Many subscribers hang up on a control character or
/// a Unicode noncharacter, and would be sent the message again each time they came back.
pub fn is_topic(text: &str) -> bool {
    let is_forbidden = |c: char| {
        matches!(c, '+' | '#' | '\u{fdd0}'..='\u{fdef}')
            || c.is_control()
            || u32::from(c) & 0xfffe == 0xfffe
    };
    !text.is_empty() && !text.contains(is_forbidden)
}

pub fn lower_qos(one: QoS, other: QoS) -> QoS {
    if one < other { one } else { other }
}

/// A payload in a record of the store: as text if it is text, so that a person can read it.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum StoredPayload {
    Text(String),
    Binary(Vec<u8>),
}

impl From<&Bytes> for StoredPayload {
    fn from(payload: &Bytes) -> StoredPayload {
        String::from_utf8(payload.to_vec())
            .map_or_else(|error| StoredPayload::Binary(error.into_bytes()), StoredPayload::Text)
    }
}

impl From<StoredPayload> for Bytes {
    fn from(payload: StoredPayload) -> Bytes {
        match payload {
            StoredPayload::Text(text) => text.into(),
            StoredPayload::Binary(bytes) => bytes.into(),
        }
    }
}

mod qos_as_number {
    use rumqttc::v5::mqttbytes::{QoS, qos};
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(qos: &QoS, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u8(*qos as u8)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<QoS, D::Error> {
        qos(u8::deserialize(deserializer)?).ok_or_else(|| D::Error::custom("a QoS is 0, 1 or 2"))
    }
}
