//! Which sensors and profiles Home Assistant is shown, and which of them must be published again.

use std::collections::BTreeSet;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::documents::{Documents, Retained, profile_state, sensor_state};
use super::published::PublishedTopics;
use super::unknown::UnknownProfiles;
use crate::config::{HomeAssistantSettings, ProfilePattern};
use crate::event::{AttrSet, Value};
use crate::gateway::{Change, ChangeStream, Gateway, Happening};
use crate::profile::{Notify, ProfileKey};
use crate::saved::Changes;
use crate::time::Now;

/// The most sensors that are shown, and the most profiles.
pub const MAX_SHOWN: usize = 2000;
/// Documents in one round, so that neither the loop nor Home Assistant meets all at once.
const DOCUMENTS_PER_ROUND: usize = 500;

/// What is shown under one `[home_assistant]` table.
#[derive(Default)]
pub struct Entities {
    gateway: Shown,
    sensors: Selection<Box<str>>,
    profiles: Selection<ProfileKey>,
}

/// The sensors, or the profiles, that are shown.
struct Selection<K> {
    shown: HashMap<K, Shown>,
    /// Those whose documents or state may have to be published.
    outdated: HashSet<K>,
    /// Some have come, gone or moved since they were selected.
    is_stale: bool,
    left_out: usize,
}

/// A sensor, a profile or the gateway, as it was last published.
#[derive(Default)]
struct Shown {
    /// A sensor has an entity for each of these.
    attrs: AttrSet,
    /// Those of its documents, and last that of its state.
    topics: Vec<String>,
    is_announced: bool,
    state_hash: Option<u64>,
}

/// One round of publishing.
pub struct Round<'a> {
    documents: Documents<'a>,
    published: &'a mut PublishedTopics,
    changes: &'a mut Changes,
    messages: Vec<Retained>,
    documents_left: usize,
}

impl Shown {
    /// The message for a state, if that has changed and the documents are out.
    fn restate(&mut self, state: String) -> Option<Retained> {
        let topic = self.topics.last().filter(|_| self.is_announced)?;
        let hash = Some(xxh3_64(state.as_bytes()));
        (std::mem::replace(&mut self.state_hash, hash) != hash).then(|| (topic.clone(), state))
    }
}

impl<K> Default for Selection<K> {
    fn default() -> Selection<K> {
        let (shown, outdated) = Default::default();
        Selection { shown, outdated, is_stale: true, left_out: 0 }
    }
}

impl<K: Clone + Eq + Hash> Selection<K> {
    fn mark_outdated<Q: Eq + Hash + ?Sized>(&mut self, key: &Q)
    where
        K: std::borrow::Borrow<Q>,
    {
        if let Some((key, _)) = self.shown.get_key_value(key)
            && !self.outdated.contains::<K>(key)
        {
            self.outdated.insert(key.clone());
        }
    }

    /// Shows those that are `chosen`, up to the limit. Those that are shown already come first.
    fn select(&mut self, chosen: BTreeSet<K>, new: impl Fn(&K) -> Shown)
    where
        K: Ord,
    {
        self.shown.retain(|key, _| chosen.contains(key));
        self.outdated.retain(|key| chosen.contains(key));
        (self.left_out, self.is_stale) = (chosen.len().saturating_sub(MAX_SHOWN), false);
        for key in chosen {
            if self.shown.len() < MAX_SHOWN && !self.shown.contains_key(&key) {
                self.shown.insert(key.clone(), new(&key));
                self.outdated.insert(key);
            }
        }
    }

    /// Calls `publish` for each that is outdated. One for which it returns false stays so.
    fn publish(&mut self, mut publish: impl FnMut(&K, &mut Shown) -> bool) {
        self.outdated
            .retain(|key| self.shown.get_mut(key).is_some_and(|shown| !publish(key, shown)));
    }

    fn repeat(&mut self) {
        self.shown.values_mut().for_each(|shown| shown.is_announced = false);
        self.outdated.extend(self.shown.keys().cloned());
    }
}

impl Entities {
    /// How many of the chosen sensors and profiles are past the limit.
    pub fn left_out(&self) -> usize {
        self.sensors.left_out + self.profiles.left_out
    }

    /// Notes what the next round must look at.
    pub fn follow(&mut self, changes: &ChangeStream) {
        for change in changes.iter() {
            match change {
                Change::Reading(reading) if reading.sensor.gateway.is_none() => {
                    self.sensors.mark_outdated(reading.sensor.name.as_str());
                }
                Change::Sensor(change) if change.sensor.gateway.is_none() => {
                    self.sensors.mark_outdated(change.sensor.name.as_str());
                    self.sensors.is_stale |= matches!(
                        change.what,
                        Happening::Added | Happening::Moved { .. } | Happening::Retired
                    );
                }
                Change::ProfileState(key) => self.profile_changed(key),
                Change::ProfilesEdited => self.profiles.is_stale = true,
                _ => (),
            }
        }
    }

    /// The new states of the profiles, and of the sensors with a boolean, that these changes concern.
    pub fn switched(
        &mut self,
        now: Now,
        changes: &ChangeStream,
        gateway: &Gateway,
        unknown: &UnknownProfiles,
    ) -> Vec<Retained> {
        let (view, mut states) = (gateway.view(), Vec::new());
        for change in changes.iter() {
            states.extend(match change {
                Change::Reading(reading)
                    if reading.sensor.gateway.is_none()
                        && reading
                            .event
                            .values
                            .iter()
                            .any(|(_, it)| matches!(it, Value::Bool(_))) =>
                {
                    let shown = self.sensors.shown.get_mut(reading.sensor.name.as_str());
                    shown.and_then(|shown| {
                        shown.restate(sensor_state(&view.sensor(now, &reading.sensor.name)?))
                    })
                }
                Change::ProfileState(key) => self.profiles.shown.get_mut(key).and_then(|shown| {
                    shown.restate(profile_state(
                        view.state(now, key.as_str()).as_ref(),
                        unknown.contains(key),
                    ))
                }),
                _ => None,
            });
        }
        states
    }

    pub fn profile_changed(&mut self, key: &ProfileKey) {
        self.profiles.mark_outdated(key);
    }

    /// Has every document and state published again.
    pub fn repeat(&mut self) {
        self.gateway.is_announced = false;
        self.sensors.repeat();
        self.profiles.repeat();
    }

    /// Publishes what is outdated, and starts removing what is no longer shown.
    pub fn publish(
        &mut self,
        now: Now,
        gateway: &Gateway,
        unknown: &mut UnknownProfiles,
        round: &mut Round,
    ) {
        let is_reselected = self.select(gateway, round);
        round.announce(&mut self.gateway, None, |documents| vec![documents.gateway()]);
        self.profiles.publish(|key, shown| {
            let topic = round.documents.state_topic("profile", key.as_str());
            let state = || {
                profile_state(
                    gateway.view().state(now, key.as_str()).as_ref(),
                    unknown.contains(key),
                )
            };
            round.publish(shown, topic, |documents| vec![documents.profile(key)], state)
        });
        self.sensors.publish(|name, shown| {
            let Some(view) = gateway.view().sensor(now, name) else { return true };
            // An entity stays while its value is missing, so that its history does.
            let present =
                view.values.keys().filter_map(|name| gateway.settings().schema.find(name));
            let attrs = shown.attrs.union(present.collect());
            shown.is_announced &= std::mem::replace(&mut shown.attrs, attrs) == attrs;
            let documents = |documents: &Documents| {
                attrs.iter().map(|attr| documents.reading(name, view.zone.as_ref(), attr)).collect()
            };
            let topic = round.documents.state_topic("sensor", name);
            round.publish(shown, topic, documents, || sensor_state(&view))
        });
        if is_reselected {
            let shown = self.sensors.shown.values().chain(self.profiles.shown.values());
            let topics = shown.chain([&self.gateway]).flat_map(|shown| &shown.topics);
            round.published.keep_only(now.tick, &topics.map(String::as_str).collect());
            unknown.retain(|key| self.profiles.shown.contains_key(key), round.changes);
        }
    }

    /// Selects the sensors and profiles anew, if any have come or gone. Returns whether it did.
    fn select(&mut self, gateway: &Gateway, round: &Round) -> bool {
        let is_stale = self.sensors.is_stale || self.profiles.is_stale;
        let HomeAssistantSettings { zones, profiles, .. } = round.documents.settings;
        if self.sensors.is_stale {
            // Another gateway's sensors were shared with this one, not with its Home Assistant.
            let own = gateway.view().roster().filter(|(sensor, _)| sensor.gateway.is_none());
            let chosen = own.filter(|(sensor, _)| zones.covers(sensor.zone.as_ref()));
            let names = chosen.map(|(sensor, _)| sensor.name.as_str().into());
            self.sensors.select(names.collect(), |name| round.new_sensor(name));
        }
        if self.profiles.is_stale {
            self.profiles.select(chosen_profiles(profiles, gateway), |key| round.new_profile(key));
        }
        is_stale
    }
}

/// The profiles that the patterns name, but for those that are never raised.
fn chosen_profiles(patterns: &[ProfilePattern], gateway: &Gateway) -> BTreeSet<ProfileKey> {
    let each = patterns.iter().flat_map(|pattern| {
        let own = pattern.occupant.iter().flat_map(|occupant| gateway.view().profiles_of(occupant));
        let all =
            pattern.occupant.is_none().then(|| gateway.view().profiles()).into_iter().flatten();
        own.chain(all).filter(|profile| pattern.matches(&profile.key))
    });
    each.filter(|profile| profile.notify == Notify::Changes).map(|it| it.key.clone()).collect()
}

impl<'a> Round<'a> {
    pub fn new(
        documents: Documents<'a>,
        published: &'a mut PublishedTopics,
        changes: &'a mut Changes,
    ) -> Round<'a> {
        Round {
            documents,
            published,
            changes,
            messages: Vec::new(),
            documents_left: DOCUMENTS_PER_ROUND,
        }
    }

    pub fn into_messages(self) -> Vec<Retained> {
        self.messages
    }

    /// A sensor keeps the entities that it had in an earlier run, though it may lack their values.
    fn new_sensor(&self, sensor: &str) -> Shown {
        let mut shown = Shown { attrs: AttrSet::HEALTH, ..Shown::default() };
        shown.topics.push(self.documents.state_topic("sensor", sensor));
        for (attr, _) in self.documents.config.gateway.schema.iter() {
            let topic = self.documents.reading_topic(sensor, attr);
            if self.published.is_live(&topic) {
                shown.attrs.insert(attr);
                shown.topics.push(topic);
            }
        }
        shown
    }

    fn new_profile(&self, key: &ProfileKey) -> Shown {
        let state = self.documents.state_topic("profile", key.as_str());
        Shown { topics: vec![state, self.documents.profile(key).0], ..Shown::default() }
    }

    /// Publishes the documents if they are owed, and then the state if it has changed. Returns
    /// false if the documents must wait for a later round.
    fn publish(
        &mut self,
        shown: &mut Shown,
        state_topic: String,
        documents: impl FnOnce(&Documents) -> Vec<Retained>,
        state: impl FnOnce() -> String,
    ) -> bool {
        self.announce(shown, Some(&state_topic), documents);
        if shown.is_announced {
            self.messages.extend(shown.restate(state()));
        }
        shown.is_announced
    }

    /// Publishes the documents if they are owed and this round has room.
    fn announce(
        &mut self,
        shown: &mut Shown,
        state_topic: Option<&str>,
        documents: impl FnOnce(&Documents) -> Vec<Retained>,
    ) {
        if !shown.is_announced && self.documents_left > 0 {
            let documents = documents(&self.documents);
            let topics = documents.iter().map(|(topic, _)| &**topic).chain(state_topic);
            shown.topics = topics.map(str::to_owned).collect();
            shown.topics.iter().for_each(|topic| self.published.insert(topic, self.changes));
            self.documents_left = self.documents_left.saturating_sub(documents.len());
            self.messages.extend(documents);
            (shown.is_announced, shown.state_hash) = (true, None);
        }
    }
}
