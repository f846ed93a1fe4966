//! Everything that the gateway tells the outside: notifications, replies, retained topics, and
//! readings for InfluxDB.

use serde::Serialize;

use super::delivery::Delivery;
use super::home_assistant::HomeAssistant;
use super::states::States;
use super::topics::{Topics, json};
use super::watchers::Watchers;
use crate::event::printable;
use crate::gateway::{Change, ChangeStream};
use crate::io::mqtt::topic::is_publishable;
use crate::saved::Saved;
use crate::site::{Reply, Site};
use crate::time::Now;
use crate::topics::Topic;

pub(super) struct Publisher {
    topics: Topics,
    states: States,
    watchers: Watchers,
    home_assistant: HomeAssistant,
    #[cfg(feature = "webhooks")]
    influx: super::influxdb::Influx,
    publishes_events: bool,
    /// The buffer into which each payload is written.
    payload: Vec<u8>,
}

impl Publisher {
    pub fn restore(
        topics: Topics,
        site: &Site,
        saved: &Saved,
        delivery: &mut Delivery,
    ) -> Publisher {
        let mut publisher = Publisher {
            topics,
            states: States::restored(saved),
            watchers: Watchers::default(),
            home_assistant: HomeAssistant::restored(saved),
            #[cfg(feature = "webhooks")]
            influx: Default::default(),
            publishes_events: site.config().mqtt.publish_events,
            payload: Vec::new(),
        };
        publisher.configure(site, delivery);
        publisher
    }

    pub fn configure(&mut self, site: &Site, delivery: &mut Delivery) {
        delivery.configure(site);
        self.home_assistant.configure(site.config());
    }

    pub fn topics(&self) -> &Topics {
        &self.topics
    }

    pub fn watchers(&mut self) -> &mut Watchers {
        &mut self.watchers
    }

    pub fn home_assistant(&mut self) -> &mut HomeAssistant {
        &mut self.home_assistant
    }

    #[cfg(feature = "webhooks")]
    pub fn influx(&mut self) -> &mut super::influxdb::Influx {
        &mut self.influx
    }

    pub fn troubles(&self) -> impl Iterator<Item = String> {
        let troubles = self.home_assistant.trouble().into_iter();
        #[cfg(feature = "webhooks")]
        let troubles = troubles.chain(self.influx.troubles());
        troubles
    }

    /// A broker that has just been reached may have lost what was retained, so all is sent again.
    pub fn connected(&mut self, now: Now) {
        self.states.repeat_all();
        self.home_assistant.repeat_soon(now);
    }

    /// Queues what is to be published of the core's changes.
    pub fn follow(&mut self, changes: &ChangeStream, site: &Site, delivery: &mut Delivery) {
        let (gateway, settings) = (site.gateway(), site.gateway().settings());
        for change in changes.iter() {
            match change {
                Change::Notification(notification) => {
                    self.payload.clear();
                    let locale = site.locale(notification.profile.occupant());
                    notification.write_json(settings, &locale, &mut self.payload);
                    let (topic, payload) = (
                        self.topics.of(Topic::Notify, notification.profile.as_str()),
                        self.payload.as_slice(),
                    );
                    delivery.notify(notification, site, &topic, payload);
                    if notification.is_for_programs() {
                        self.watchers.send(&notification.profile, payload);
                    }
                }
                Change::ProfileEnded { profile, why } => {
                    tracing::info!("profile {profile} has ended: {}", printable(why));
                    self.reply(
                        profile.as_str(),
                        Err(format!("the profile has ended: {why}")),
                        delivery,
                    );
                }
                Change::Handover(occupant) => {
                    tracing::info!("{occupant} is a new person, who inherits nothing");
                    delivery.forget(occupant);
                }
                Change::MovedIn(occupant) => tracing::info!("{occupant} has moved in"),
                Change::MovedOut(occupant) => {
                    tracing::info!("{occupant} has moved out");
                    delivery.forget(occupant);
                }
                Change::ProfileState(profile) => self.states.note(profile, delivery.changes()),
                Change::Reading(reading)
                    if self.publishes_events && reading.sensor.gateway.is_none() =>
                {
                    let event = reading.event.json(reading.at.wall, &settings.schema);
                    let topic = self.topics.of(Topic::Events, &reading.sensor.name);
                    delivery.send_volatile(&topic, json(&mut self.payload, &event));
                }
                _ => (),
            }
        }
        self.home_assistant.follow(changes, gateway, delivery);
    }

    /// Answers on `replies/SUBJECT`, or on the occupant's own topic if the subject fits no topic.
    pub fn reply(&mut self, subject: &str, result: Result<(), String>, delivery: &mut Delivery) {
        let payload = json(&mut self.payload, &Reply::from(result));
        let occupant = subject.split_once('/').unwrap_or_default().0;
        let subjects = [subject, occupant].into_iter().filter(|subject| !subject.is_empty());
        let mut topics = subjects.map(|subject| self.topics.of(Topic::Replies, subject));
        if let Some(topic) = topics.find(|topic| is_publishable(topic, payload)) {
            delivery.send(subject.split('/').next().unwrap_or_default(), &topic, payload);
        }
    }

    /// Publishes the `status` topic.
    pub fn announce(&mut self, summary: &impl Serialize, delivery: &mut Delivery) {
        delivery.retain(&self.topics.status, json(&mut self.payload, summary));
    }

    /// Brings the `state` topics and Home Assistant's up to date.
    pub fn publish_retained(&mut self, now: Now, site: &Site, delivery: &mut Delivery) {
        self.states.publish(now, site.gateway(), &self.topics, delivery);
        self.home_assistant.publish(now, site.config(), site.gateway(), &self.topics, delivery);
    }

    /// Stops keeping track of the `state` topics that are now empty.
    pub fn prune(&mut self, site: &Site, delivery: &mut Delivery) {
        self.states.prune(site.gateway(), delivery);
    }
}
