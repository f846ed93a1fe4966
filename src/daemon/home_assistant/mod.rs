//! Home Assistant's MQTT discovery, for this gateway's sensors and for chosen profiles.
//!
//! Once a second the [`Mirror`] compares the gateway with what it has published, so readings pay
//! nothing on their way through. While it is switched off and has left nothing behind, there is none.

mod documents;
mod doubts;
mod ledger;
mod mirror;

pub(super) use mirror::Mirror;

use super::Daemon;
use super::courier::Message;
use crate::config::HomeAssistantSettings;
use crate::time::Now;

/// A round waits while more than this of the room for retained messages is taken.
const MAX_SHARE: f32 = 0.3;

impl Daemon {
    pub(super) fn update_home_assistant(&mut self, now: Now) {
        let settings = self.site.config().home_assistant.as_ref();
        if settings.is_some() && self.home_assistant.is_none() {
            self.home_assistant = Some(Mirror::default());
        }
        let Some(mirror) = &mut self.home_assistant else { return };
        if !self.courier.report().connected || self.courier.retained_share() > MAX_SHARE {
            return;
        }
        if self.courier.is_caught_up() {
            mirror.ledger.prune(now.tick, self.courier.changes());
        }
        let (config, gateway) = (self.site.config(), self.site.gateway());
        for (topic, payload) in mirror.refresh(now, config, gateway, self.courier.changes()) {
            self.courier.send_volatile(&topic, payload.as_bytes(), true);
        }
        if settings.is_none() && mirror.ledger.is_empty() {
            self.home_assistant = None;
        }
    }

    /// Takes Home Assistant's birth message, and the gateway's own documents, which a source with
    /// a wide filter must not read back. Says whether it was one of them.
    pub(super) fn hear_home_assistant(&mut self, now: Now, message: &Message) -> bool {
        let Some(mirror) = &mut self.home_assistant else { return false };
        let settings = self.site.config().home_assistant.iter();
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
