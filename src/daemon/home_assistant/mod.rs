//! Home Assistant's MQTT discovery, for this gateway's sensors and for chosen profiles.
//!
//! Once a second the [`Mirror`] compares the gateway with what it has published, so readings pay
//! nothing on their way through. While it is switched off and has left nothing behind, there is none.

mod documents;
mod doubts;
mod ledger;
mod mirror;

use mirror::Mirror;

use super::courier::{Courier, Message};
use crate::config::{Config, HomeAssistantSettings};
use crate::gateway::Gateway;
use crate::saved::Saved;
use crate::time::Now;

/// A round waits while more than this of the room for retained messages is taken.
const MAX_SHARE: f32 = 0.3;

pub(super) struct HomeAssistant(Option<Mirror>);

impl HomeAssistant {
    pub fn restored(saved: &Saved) -> HomeAssistant {
        HomeAssistant(Mirror::restored(saved))
    }

    pub fn repeat_soon(&mut self, now: Now) {
        self.0.iter_mut().for_each(|mirror| mirror.repeat_soon(now.tick));
    }

    pub fn trouble(&self) -> Option<String> {
        self.0.as_ref()?.trouble()
    }

    pub fn update(&mut self, now: Now, config: &Config, gateway: &Gateway, courier: &mut Courier) {
        let settings = config.home_assistant.as_ref();
        if settings.is_some() && self.0.is_none() {
            self.0 = Some(Mirror::default());
        }
        let Some(mirror) = &mut self.0 else { return };
        if !courier.report().connected || courier.retained_share() > MAX_SHARE {
            return;
        }
        if courier.is_caught_up() {
            mirror.ledger.prune(now.tick, courier.changes());
        }
        for (topic, payload) in mirror.refresh(now, config, gateway, courier.changes()) {
            courier.send_volatile(&topic, payload.as_bytes(), true);
        }
        if settings.is_none() && mirror.ledger.is_empty() {
            self.0 = None;
        }
    }

    /// Takes Home Assistant's birth message, and the gateway's own documents, which a source with
    /// a wide filter must not read back. Says whether it was one of them.
    pub fn receive(&mut self, now: Now, config: &Config, message: &Message) -> bool {
        let Some(mirror) = &mut self.0 else { return false };
        let settings = config.home_assistant.iter();
        if message.topic.ends_with(BIRTH)
            && settings.flat_map(birth_topics).any(|topic| topic == message.topic)
        {
            if message.payload == "online" && !message.retained {
                mirror.repeat_soon(now.tick);
            }
            return true;
        }
        message.topic.ends_with("/config") && mirror.ledger.lists(&message.topic)
    }
}

const BIRTH: &str = "/status";

/// Where Home Assistant may say that it has started. Its default does not follow the discovery
/// prefix, though whoever changes one often changes the other.
pub(super) fn birth_topics(settings: &HomeAssistantSettings) -> Vec<String> {
    let prefixes = ["homeassistant", &settings.discovery_prefix];
    let mut topics = prefixes.map(|prefix| format!("{prefix}{BIRTH}")).to_vec();
    topics.dedup();
    topics
}
