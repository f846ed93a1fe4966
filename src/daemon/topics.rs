//! The topics under the prefix: what comes in on which, and what goes out.

use serde::Serialize;

use super::courier::Message;
use super::home_assistant::birth_topics;
use super::{Daemon, links};
use crate::config::Config;
use crate::decode::{MAX_PAYLOAD_BYTES, filters};
use crate::io::mqtt::topic::is_publishable;
use crate::site::{Reply, Request};
use crate::time::Now;

pub(super) struct Topics {
    /// With its `/`.
    prefix: String,
    pub status: String,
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

    pub fn subscriptions(&self, config: &Config) -> Vec<String> {
        let requests = Request::FILTERS.map(|filter| format!("{}{filter}", self.prefix));
        let birth = config.home_assistant.iter().flat_map(birth_topics);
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

/// Serializes into a buffer that is used again and again.
pub(super) fn json<'a>(buffer: &'a mut Vec<u8>, value: &impl Serialize) -> &'a [u8] {
    buffer.clear();
    if let Err(error) = serde_json::to_writer(&mut *buffer, value) {
        tracing::error!("cannot write JSON: {error}");
    }
    buffer
}

impl Daemon {
    pub(super) fn route(&mut self, now: Now, message: &Message) {
        if self.hear_home_assistant(now, message) {
            return;
        }
        let Message { topic, payload, retained } = message;
        if topic.starts_with(links::TOPIC_ROOT) {
            let links = self.links.iter_mut();
            return links
                .for_each(|links| links.receive(now, None, message, self.site.gateway_mut()));
        }
        let own = topic.strip_prefix(&self.topics.prefix).and_then(|rest| rest.split_once('/'));
        match own {
            Some(("status", gateway)) if *topic != self.topics.status => {
                self.rivals.hear(gateway, payload);
            }
            Some((verb, _)) if OUTPUTS.contains(&verb) => (),
            Some((verb, subject)) if Request::VERBS.contains(&verb) => {
                self.answer(now, verb, subject, message)
            }
            _ => self.site.message(now, topic, payload, *retained),
        }
    }

    fn answer(&mut self, now: Now, verb: &str, subject: &str, message: &Message) {
        let result = match Request::from_message(verb, subject, &message.payload) {
            _ if message.payload.len() > MAX_PAYLOAD_BYTES => {
                Err("the request is too large".to_owned())
            }
            Ok(request) if !message.retained => self.site.request(now, &request),
            // The broker repeats what is retained at every connection. Obeying it would undo a
            // later removal, or start a fortnight's pause over.
            Ok(Request::Put { profile, text })
                if self.site.own_text(profile.as_str()) != Some(&text) =>
            {
                Err("a retained request is not carried out; publish it without the retain flag"
                    .to_owned())
            }
            _ if message.retained => return,
            unreadable => unreadable.map(drop),
        };
        // What the request set off comes before its reply.
        self.send_output();
        self.reply(subject, result);
    }

    fn reply(&mut self, subject: &str, result: Result<(), String>) {
        let payload = json(&mut self.payload, &Reply::from(result));
        // A profile's name may be fit for no topic; that is the sender's fault, and no loss of ours.
        let occupant = subject.split_once('/').unwrap_or_default().0;
        let subjects = [subject, occupant].into_iter().filter(|subject| !subject.is_empty());
        let mut topics = subjects.map(|subject| self.topics.of("replies", subject));
        if let Some(topic) = topics.find(|topic| is_publishable(topic, payload)) {
            self.courier.send(&topic, payload, false);
        }
    }

    /// Hands the courier all that the site has put out.
    pub(super) fn send_output(&mut self) {
        let (settings, notifications, _observers) = self.site.output();
        #[cfg(feature = "web")]
        if let Some(page) = &mut _observers.page {
            page.notified(notifications.as_slice());
        }
        for notification in notifications {
            self.payload.clear();
            notification.write_json(settings, &mut self.payload);
            let payload = self.payload.as_slice();
            self.courier.send(
                &self.topics.of("notify", notification.profile.as_str()),
                payload,
                false,
            );
            self.webhooks.send(&notification, payload, &mut self.courier);
            self.watchers.send(&notification.profile, payload);
        }
        for (key, why) in self.site.withdrawn().collect::<Vec<_>>() {
            tracing::info!("profile {key} has ended: {}", crate::event::printable(&why));
            self.reply(key.as_str(), Err(format!("the profile has ended: {why}")));
        }
        for (sensor, payload) in self.site.tap_mut().events.drain(..) {
            self.courier.send_volatile(&self.topics.of("events", &sensor), &payload, false);
        }
    }
}
