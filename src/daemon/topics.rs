//! The topics under the prefix: what comes in on which, and what goes out.

use serde::Serialize;

use super::links;
use crate::config::Config;
use crate::topics::{LINK_ROOT, Topic};

pub(super) struct Topics {
    prefix: String,
    pub status: String,
}

/// What a message from the broker is, going by its topic.
pub(super) enum Inbound<'a> {
    /// For the sources.
    Reading,
    /// An occupant's request, on `verb/subject`.
    Request {
        verb: Topic,
        subject: &'a str,
    },
    /// A frame from a linked gateway.
    Link,
    /// The status of another gateway that uses the same prefix.
    StatusOf(&'a str),
    OwnOutput,
}

impl Topics {
    pub fn new(config: &Config) -> Topics {
        let prefix = config.mqtt.prefix.clone();
        Topics { status: Topic::Status.of(&prefix, &config.gateway.id), prefix }
    }

    pub fn of(&self, kind: Topic, subject: &str) -> String {
        kind.of(&self.prefix, subject)
    }

    pub fn classify<'a>(&self, topic: &'a str) -> Inbound<'a> {
        if topic.starts_with(LINK_ROOT) {
            return Inbound::Link;
        }
        match Topic::parse(&self.prefix, topic) {
            Some((Topic::Status, gateway)) if topic != self.status => Inbound::StatusOf(gateway),
            Some((verb, subject)) if Topic::REQUESTS.contains(&verb) => {
                Inbound::Request { verb, subject }
            }
            Some(_) => Inbound::OwnOutput,
            None => Inbound::Reading,
        }
    }

    pub fn subscriptions(&self, config: &Config) -> Vec<String> {
        let requests = Topic::REQUESTS.map(|request| self.of(request, "+/#"));
        let birth = config.home_assistant.iter().flat_map(|settings| settings.birth_topics());
        let links = links::subscriptions(config);
        let statuses = config.mqtt.endpoint.as_ref().map(|_| self.of(Topic::Status, "+"));
        config
            .source_filters(None)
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
    (Topics::new(config).status, super::delivery::OFFLINE.to_vec())
}

/// Serializes into a buffer that is used again and again.
pub(super) fn json<'a>(buffer: &'a mut Vec<u8>, value: &impl Serialize) -> &'a [u8] {
    buffer.clear();
    if let Err(error) = serde_json::to_writer(&mut *buffer, value) {
        tracing::error!("cannot write JSON: {error}");
    }
    buffer
}
