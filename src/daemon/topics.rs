//! The topics under the prefix: what comes in on which, and what goes out.

use serde::Serialize;

use super::links;
use crate::config::Config;
use crate::decode::filters;
use crate::site::Request;

pub(super) struct Topics {
    /// With its `/`.
    prefix: String,
    pub status: String,
}

/// What a message from the broker is, going by its topic.
pub(super) enum Inbound<'a> {
    /// For the sources.
    Reading,
    /// An occupant's request, on `verb/subject`.
    Request {
        verb: &'a str,
        subject: &'a str,
    },
    /// A frame from a linked gateway.
    Link,
    /// The status of another gateway that uses the same prefix.
    StatusOf(&'a str),
    OwnOutput,
}

/// What the gateway itself publishes, which a source with a wide filter must not read back.
const OUTPUTS: [&str; 6] = ["notify", "replies", "state", "events", "status", "ha"];

impl Topics {
    pub fn new(config: &Config) -> Topics {
        let prefix = format!("{}/", config.mqtt.prefix);
        Topics { status: format!("{prefix}status/{}", config.gateway.id), prefix }
    }

    pub fn of(&self, verb: &str, subject: &str) -> String {
        [&self.prefix, verb, "/", subject].concat()
    }

    pub fn classify<'a>(&self, topic: &'a str) -> Inbound<'a> {
        if topic.starts_with(links::TOPIC_ROOT) {
            return Inbound::Link;
        }
        match topic.strip_prefix(&self.prefix).and_then(|rest| rest.split_once('/')) {
            Some(("status", gateway)) if topic != self.status => Inbound::StatusOf(gateway),
            Some((verb, _)) if OUTPUTS.contains(&verb) => Inbound::OwnOutput,
            Some((verb, subject)) if Request::VERBS.contains(&verb) => {
                Inbound::Request { verb, subject }
            }
            _ => Inbound::Reading,
        }
    }

    pub fn subscriptions(&self, config: &Config) -> Vec<String> {
        let requests = Request::FILTERS.map(|filter| format!("{}{filter}", self.prefix));
        let birth = config.home_assistant.iter().flat_map(|settings| settings.birth_topics());
        let links = links::subscriptions(config);
        let statuses = config.mqtt.endpoint.as_ref().map(|_| self.of("status", "+"));
        filters(&config.all_sources())
            .into_iter()
            .chain(requests)
            .chain(birth)
            .chain(links)
            .chain(statuses)
            .collect()
    }
}

/// The topic and payload that the broker is to retain if the gateway's connection breaks.
pub fn will(config: &Config) -> (String, Vec<u8>) {
    (Topics::new(config).status, br#"{"online":false}"#.to_vec())
}

/// Serializes into a buffer that is used again and again.
pub(super) fn json<'a>(buffer: &'a mut Vec<u8>, value: &impl Serialize) -> &'a [u8] {
    buffer.clear();
    if let Err(error) = serde_json::to_writer(&mut *buffer, value) {
        tracing::error!("cannot write JSON: {error}");
    }
    buffer
}
