//! What Home Assistant has been told, and what it must be told next.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::documents::{Documents, Retained, profile_state, sensor_state};
use super::doubts::Doubts;
use super::ledger::Ledger;
use crate::config::{Config, HomeAssistantSettings, ProfilePattern};
use crate::event::AttrSet;
use crate::gateway::{Gateway, SensorView};
use crate::profile::{Notify, ProfileKey};
use crate::saved::{Changes, Saved};
use crate::time::{Now, Span, Tick};

/// The most sensors that are shown, and the most profiles.
const MAX_SHOWN: usize = 2000;
/// Documents in one second, so that neither the loop nor Home Assistant meets all at once.
const DOCUMENTS_PER_ROUND: usize = 500;
/// How often birth messages can have everything sent again.
const REPEAT_AT_MOST_EVERY: Span = Span::seconds(10);

#[derive(Default)]
pub struct Mirror {
    pub(super) ledger: Ledger,
    doubts: Doubts,
    /// Those that the rest was made under, once there has been a round.
    settings: Option<Option<HomeAssistantSettings>>,
    sensors: HashMap<Box<str>, Shown<SensorView>>,
    /// With the sensors for which each was last raised.
    profiles: HashMap<ProfileKey, Shown<(String, Vec<String>)>>,
    gateway: Shown<()>,
    left_out: usize,
    repeat_at: Option<Tick>,
    repeated_at: Option<Tick>,
}

/// A sensor, a profile or the gateway. `T` is what its last state was made from.
struct Shown<T> {
    last: Option<T>,
    attrs: AttrSet,
    topics: Vec<String>,
    is_announced: bool,
    is_present: bool,
}

/// One look at the gateway.
struct Round<'a> {
    documents: Documents<'a>,
    ledger: &'a mut Ledger,
    changes: &'a mut Changes,
    out: Vec<Retained>,
    documents_left: usize,
}

impl<T> Default for Shown<T> {
    fn default() -> Shown<T> {
        let (attrs, topics) = (AttrSet::EMPTY, Vec::new());
        Shown { last: None, attrs, topics, is_announced: false, is_present: false }
    }
}

impl Mirror {
    /// There is one if an earlier run has left something in Home Assistant.
    pub fn restored(saved: &Saved) -> Option<Mirror> {
        let ledger = Ledger::restored(saved);
        (!ledger.is_empty()).then(|| Mirror {
            ledger,
            doubts: Doubts::restored(saved),
            ..Mirror::default()
        })
    }

    /// Has everything sent again, for a broker or a Home Assistant that may have lost it.
    pub fn repeat_soon(&mut self, now: Tick) {
        let earliest = self.repeated_at.map_or(now, |at| at + REPEAT_AT_MOST_EVERY);
        self.repeat_at = Some(earliest.max(now));
    }

    pub fn trouble(&self) -> Option<String> {
        let left_out = self.left_out;
        (left_out > 0).then(|| {
            format!(
                "Home Assistant is shown {MAX_SHOWN} sensors and as many profiles at most, which \
                 leaves out {left_out}; narrow `zones` or `profiles` under [home_assistant]"
            )
        })
    }

    /// All that is to be retained now. An empty payload removes.
    pub(super) fn refresh(
        &mut self,
        now: Now,
        config: &Config,
        gateway: &Gateway,
        changes: &mut Changes,
    ) -> Vec<Retained> {
        let mut has_losses = self.settings.as_ref() != Some(&config.home_assistant);
        if has_losses {
            let Mirror { ledger, doubts, .. } = std::mem::take(self);
            let settings = Some(config.home_assistant.clone());
            *self = Mirror { ledger, doubts, settings, ..Mirror::default() };
        }
        if self.repeat_at.take_if(|at| *at <= now.tick).is_some() {
            self.repeat(now.tick);
        }
        let mut out = Vec::new();
        if let Some(settings) = &config.home_assistant {
            let mut ledger = std::mem::take(&mut self.ledger);
            let (documents, documents_left) = (Documents { config, settings }, DOCUMENTS_PER_ROUND);
            let mut round = Round { documents, ledger: &mut ledger, changes, out, documents_left };
            round.announce(&mut self.gateway, None, |documents| vec![documents.gateway()]);
            self.left_out = 0;
            self.show_profiles(now, gateway, &mut round);
            self.show_sensors(now, gateway, &mut round);
            out = round.out;
            self.ledger = ledger;
        }
        let before = self.sensors.len() + self.profiles.len();
        self.sensors.retain(|_, shown| std::mem::take(&mut shown.is_present));
        self.profiles.retain(|_, shown| std::mem::take(&mut shown.is_present));
        has_losses |= self.sensors.len() + self.profiles.len() < before;
        if has_losses {
            let sensors = self.sensors.values().flat_map(|shown| &shown.topics);
            let profiles = self.profiles.values().flat_map(|shown| &shown.topics);
            let wanted = sensors.chain(profiles).chain(&self.gateway.topics).map(String::as_str);
            self.ledger.keep_only(now.tick, &wanted.collect());
            self.doubts.retain(|key| self.profiles.contains_key(key), changes);
        }
        out.extend(self.ledger.removals(now.tick).map(|topic| (topic, String::new())));
        out
    }

    fn repeat(&mut self, now: Tick) {
        self.repeated_at = Some(now);
        self.gateway.is_announced = false;
        self.sensors.values_mut().for_each(|shown| shown.is_announced = false);
        self.profiles.values_mut().for_each(|shown| shown.is_announced = false);
        self.ledger.repeat_removals(now);
    }

    fn show_sensors(&mut self, now: Now, gateway: &Gateway, round: &mut Round) {
        let (own, zones) = (gateway.settings(), &round.documents.settings.zones);
        // Another gateway's sensors were shared with this one, not with its Home Assistant.
        let is_chosen =
            |view: &SensorView| view.gateway == own.id && zones.covers(view.zone.as_ref());
        for view in gateway.sensors(now).filter(is_chosen) {
            let view = SensorView { heard: None, ..view };
            let name = view.sensor.as_str();
            if !self.sensors.contains_key(name) && self.sensors.len() < MAX_SHOWN {
                self.sensors.insert(name.into(), round.recall(name));
            }
            let Some(shown) = self.sensors.get_mut(name) else {
                self.left_out += 1;
                continue;
            };
            shown.is_present = true;
            if shown.is_announced && shown.last.as_ref() == Some(&view) {
                continue;
            }
            // An entity stays while its value is missing, so that its history does.
            let present = view.values.keys().filter_map(|name| own.schema.find(name));
            let attrs = shown.attrs.union(present.collect());
            shown.is_announced &= std::mem::replace(&mut shown.attrs, attrs) == attrs;
            let topic = round.documents.state_topic("sensor", name);
            let entities = |documents: &Documents| {
                attrs.iter().map(|attr| documents.reading(name, view.zone.as_ref(), attr)).collect()
            };
            if round.announce(shown, Some(&topic), entities) {
                round.out.push((topic, sensor_state(&view)));
                shown.last = Some(view);
            }
        }
    }

    fn show_profiles(&mut self, now: Now, gateway: &Gateway, round: &mut Round) {
        let chosen = chosen(&round.documents.settings.profiles, gateway);
        self.left_out += chosen.len().saturating_sub(MAX_SHOWN);
        for key in chosen.into_iter().take(MAX_SHOWN) {
            let topic = round.documents.state_topic("profile", key.as_str());
            let shown = self.profiles.entry(key.clone()).or_insert_with(|| {
                let topics = vec![topic.clone(), round.documents.profile(key).0];
                Shown { topics, ..Shown::default() }
            });
            shown.is_present = true;
            let (last, was_raised) = shown.last.take().unwrap_or_default();
            let is_blind = self.doubts.review(now, gateway, key, was_raised, round.changes);
            let state = gateway.state(now, key.as_str());
            let payload = profile_state(state.as_ref(), is_blind);
            let raised = state.iter().flat_map(|state| &state.raised);
            let sensors = raised.map(|raised| match raised.gateway == gateway.settings().id {
                true => raised.sensor.to_string(),
                false => format!("{}/{}", raised.gateway, raised.sensor),
            });
            if (!shown.is_announced || payload != last)
                && round.announce(shown, Some(&topic), |documents| vec![documents.profile(key)])
            {
                round.out.push((topic, payload.clone()));
            }
            shown.last = Some((payload, sensors.collect()));
        }
    }
}

/// The profiles that the patterns name, but for those that are never raised.
fn chosen<'a>(patterns: &'a [ProfilePattern], gateway: &'a Gateway) -> BTreeSet<&'a ProfileKey> {
    let each = patterns.iter().flat_map(|ProfilePattern { occupant, id }| {
        let own = occupant.iter().flat_map(|occupant| gateway.profiles_of(occupant));
        let all = occupant.is_none().then(|| gateway.profiles()).into_iter().flatten();
        own.chain(all).filter(move |p| id.as_ref().is_none_or(|id| p.key.id() == id.as_str()))
    });
    each.filter(|profile| profile.notify == Notify::Changes).map(|profile| &profile.key).collect()
}

impl Round<'_> {
    /// A sensor with the entities that it had before, whose values it may not have just now.
    fn recall(&self, sensor: &str) -> Shown<SensorView> {
        let mut shown = Shown { attrs: AttrSet::HEALTH, ..Shown::default() };
        shown.topics.push(self.documents.state_topic("sensor", sensor));
        for (attr, _) in self.documents.config.gateway.schema.iter() {
            let topic = self.documents.reading_topic(sensor, attr);
            if self.ledger.is_live(&topic) {
                shown.attrs.insert(attr);
                shown.topics.push(topic);
            }
        }
        shown
    }

    /// Sends its documents if they are owed and there is room, and says whether they are out.
    fn announce<T>(
        &mut self,
        shown: &mut Shown<T>,
        state_topic: Option<&str>,
        entities: impl FnOnce(&Documents) -> Vec<Retained>,
    ) -> bool {
        if !shown.is_announced && self.documents_left > 0 {
            let entities = entities(&self.documents);
            let topics = entities.iter().map(|(topic, _)| &**topic).chain(state_topic);
            shown.topics = topics.map(str::to_owned).collect();
            shown.topics.iter().for_each(|topic| self.ledger.claim(topic, self.changes));
            self.documents_left = self.documents_left.saturating_sub(entities.len());
            self.out.extend(entities);
            shown.is_announced = true;
        }
        shown.is_announced
    }
}
