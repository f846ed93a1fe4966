//! Home Assistant's MQTT discovery, for this gateway's sensors and for chosen profiles.
//!
//! The stream of changes marks sensors and profiles as outdated. Once a second, a round publishes
//! the documents and states of those, so a busy thermometer costs one message a second at most.
//! What is on or off is published at once, or a door that is open for a moment would go unseen.

mod documents;
mod entities;
mod published;
mod unknown;

use std::sync::Arc;

use super::delivery::Delivery;
use super::topics::Topics;
use crate::config::{Config, HomeAssistantSettings};
use crate::event::Schema;
use crate::gateway::{ChangeStream, Gateway};
use crate::io::mqtt::Message;
use crate::saved::{Changes, Saved};
use crate::time::{Now, Span, Tick};
use documents::{Documents, Retained};
use entities::{Entities, MAX_SHOWN, Round};
use published::PublishedTopics;
use unknown::UnknownProfiles;

/// A round waits while more than this share of the room for retained messages is taken.
const MAX_SHARE: f32 = 0.3;
/// How often birth messages can have everything sent again.
const REPEAT_AT_MOST_EVERY: Span = Span::seconds(10);

pub(super) struct HomeAssistant {
    /// `None` while discovery is switched off.
    settings: Option<HomeAssistantSettings>,
    /// The attributes that the entities were made from.
    schema: Arc<Schema>,
    entities: Entities,
    published: PublishedTopics,
    unknown: UnknownProfiles,
    last_round: Option<Now>,
    repeat_at: Option<Tick>,
    repeated_at: Option<Tick>,
}

fn has_room(delivery: &Delivery) -> bool {
    delivery.is_connected() && delivery.retained_share() <= MAX_SHARE
}

impl HomeAssistant {
    pub fn restored(saved: &Saved) -> HomeAssistant {
        HomeAssistant {
            settings: None,
            schema: Arc::default(),
            entities: Entities::default(),
            published: PublishedTopics::restored(saved),
            unknown: UnknownProfiles::restored(saved),
            last_round: None,
            repeat_at: None,
            repeated_at: None,
        }
    }

    pub fn configure(&mut self, config: &Config) {
        if self.settings != config.home_assistant || self.schema != config.gateway.schema {
            self.schema = config.gateway.schema.clone();
            (self.settings, self.entities) = (config.home_assistant.clone(), Entities::default());
        }
    }

    /// Has everything sent again, for a broker or a Home Assistant that may have lost it.
    pub fn repeat_soon(&mut self, now: Now) {
        let earliest = self.repeated_at.map_or(now.tick, |at| at + REPEAT_AT_MOST_EVERY);
        self.repeat_at = Some(earliest.max(now.tick));
    }

    pub fn trouble(&self) -> Option<String> {
        let left_out = self.entities.left_out();
        (left_out > 0).then(|| {
            format!(
                "Home Assistant is shown {MAX_SHOWN} sensors and as many profiles at most, which \
                 leaves out {left_out}; narrow `zones` or `profiles` under [home_assistant]"
            )
        })
    }

    pub fn follow(&mut self, stream: &ChangeStream, gateway: &Gateway, delivery: &mut Delivery) {
        let Some(settings) = &self.settings else { return };
        self.entities.follow(stream);
        self.unknown.follow(stream, &settings.profiles, gateway, delivery.changes());
        if let Some(now) = self.last_round.filter(|_| has_room(delivery)) {
            for (topic, payload) in self.entities.switched(now, stream, gateway, &self.unknown) {
                delivery.retain(&topic, payload.as_bytes());
            }
        }
    }

    /// Runs a round, if the broker has room for it.
    pub fn publish(
        &mut self,
        now: Now,
        config: &Config,
        gateway: &Gateway,
        topics: &Topics,
        delivery: &mut Delivery,
    ) {
        let is_off = self.settings.is_none() && self.published.is_empty();
        if is_off || !has_room(delivery) {
            return;
        }
        self.last_round = Some(now);
        if delivery.is_caught_up() {
            self.published.prune(now.tick, delivery.changes());
        }
        for (topic, payload) in self.round(now, config, gateway, topics, delivery.changes()) {
            delivery.retain(&topic, payload.as_bytes());
        }
    }

    /// Returns all that is to be retained now. An empty payload removes.
    fn round(
        &mut self,
        now: Now,
        config: &Config,
        gateway: &Gateway,
        topics: &Topics,
        changes: &mut Changes,
    ) -> Vec<Retained> {
        if self.repeat_at.take_if(|at| *at <= now.tick).is_some() {
            self.repeated_at = Some(now.tick);
            self.entities.repeat();
            self.published.repeat_removals(now.tick);
        }
        let mut messages = Vec::new();
        if let Some(settings) = &self.settings {
            for key in self.unknown.review(now, gateway, changes) {
                self.entities.profile_changed(&key);
            }
            let mut round =
                Round::new(Documents { config, settings, topics }, &mut self.published, changes);
            self.entities.publish(now, gateway, &mut self.unknown, &mut round);
            messages = round.into_messages();
        } else {
            self.published.keep_only(now.tick, &Default::default());
            self.unknown.retain(|_| false, changes);
        }
        messages.extend(self.published.removals(now.tick).map(|topic| (topic, String::new())));
        messages
    }

    /// Takes Home Assistant's birth message, and the gateway's own documents, which a source with
    /// a wide filter must not read back. Returns whether the message was one of them.
    pub fn receive(&mut self, now: Now, message: &Message) -> bool {
        let is_birth_topic = |settings: &HomeAssistantSettings| {
            message.topic.ends_with("/status") && settings.birth_topics().contains(&message.topic)
        };
        if self.settings.as_ref().is_some_and(is_birth_topic) {
            if message.payload == "online" && !message.retained {
                self.repeat_soon(now);
            }
            return true;
        }
        message.topic.ends_with("/config") && self.published.contains(&message.topic)
    }
}
