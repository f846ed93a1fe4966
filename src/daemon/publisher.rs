//! Everything that the gateway tells the outside: notifications, replies and retained topics.

use serde::Serialize;

use super::courier::Courier;
use super::home_assistant::HomeAssistant;
use super::observers::Observers;
use super::states::States;
use super::topics::{Topics, json};
use super::watchers::Watchers;
use super::webhooks::Hooks;
use crate::config::Config;
use crate::event::printable;
use crate::io::mqtt::topic::is_publishable;
use crate::saved::Saved;
use crate::site::{Reply, Site};
use crate::time::Now;

pub(super) struct Publisher {
    topics: Topics,
    states: States,
    webhooks: Hooks,
    watchers: Watchers,
    home_assistant: HomeAssistant,
    /// The buffer into which each payload is written.
    payload: Vec<u8>,
}

impl Publisher {
    pub fn restore(
        topics: Topics,
        config: &Config,
        saved: &Saved,
        courier: &mut Courier,
    ) -> Publisher {
        let mut publisher = Publisher {
            topics,
            states: States::restored(saved),
            webhooks: Hooks::default(),
            watchers: Watchers::default(),
            home_assistant: HomeAssistant::restored(saved),
            payload: Vec::new(),
        };
        publisher.configure(config, courier);
        publisher
    }

    pub fn configure(&mut self, config: &Config, courier: &mut Courier) {
        self.webhooks.configure(config, courier);
    }

    pub fn topics(&self) -> &Topics {
        &self.topics
    }

    pub fn webhooks(&self) -> &Hooks {
        &self.webhooks
    }

    pub fn watchers(&mut self) -> &mut Watchers {
        &mut self.watchers
    }

    pub fn home_assistant(&mut self) -> &mut HomeAssistant {
        &mut self.home_assistant
    }

    pub fn home_assistant_trouble(&self) -> Option<String> {
        self.home_assistant.trouble()
    }

    /// A broker that has just been reached may have lost what was retained, so all is sent again.
    pub fn connected(&mut self, now: Now) {
        self.states.repeat_all();
        self.home_assistant.repeat_soon(now);
    }

    /// Queues all that the site has put out since the last call.
    pub fn send_output(&mut self, site: &mut Site<Observers>, courier: &mut Courier) {
        let (settings, notifications, _observers) = site.output();
        #[cfg(feature = "web")]
        if let Some(page) = &mut _observers.page {
            page.notified(notifications.as_slice());
        }
        for notification in notifications {
            self.payload.clear();
            notification.write_json(settings, &mut self.payload);
            let payload = self.payload.as_slice();
            courier.send(&self.topics.of("notify", notification.profile.as_str()), payload, false);
            self.webhooks.send(&notification, payload, courier);
            self.watchers.send(&notification.profile, payload);
        }
        for (key, why) in site.withdrawn() {
            tracing::info!("profile {key} has ended: {}", printable(&why));
            self.reply(key.as_str(), Err(format!("the profile has ended: {why}")), courier);
        }
        for (sensor, payload) in site.tap_mut().events.drain(..) {
            courier.send_volatile(&self.topics.of("events", &sensor), &payload, false);
        }
        self.states.note(site.gateway_mut(), courier.changes());
    }

    /// Answers on `replies/SUBJECT`, or on the occupant's own topic if the subject fits no topic.
    pub fn reply(&mut self, subject: &str, result: Result<(), String>, courier: &mut Courier) {
        let payload = json(&mut self.payload, &Reply::from(result));
        let occupant = subject.split_once('/').unwrap_or_default().0;
        let subjects = [subject, occupant].into_iter().filter(|subject| !subject.is_empty());
        let mut topics = subjects.map(|subject| self.topics.of("replies", subject));
        if let Some(topic) = topics.find(|topic| is_publishable(topic, payload)) {
            courier.send(&topic, payload, false);
        }
    }

    /// Publishes the `status` topic.
    pub fn announce(&mut self, summary: &impl Serialize, courier: &mut Courier) {
        courier.send_volatile(&self.topics.status, json(&mut self.payload, summary), true);
    }

    /// Brings the `state` topics and Home Assistant's up to date.
    pub fn publish_retained(&mut self, now: Now, site: &Site<Observers>, courier: &mut Courier) {
        self.states.publish(now, site.gateway(), &self.topics, courier);
        self.home_assistant.update(now, site.config(), site.gateway(), courier);
    }

    /// Stops keeping track of the `state` topics that are now empty.
    pub fn prune(&mut self, site: &Site<Observers>, courier: &mut Courier) {
        self.states.prune(site.gateway(), courier);
    }
}
