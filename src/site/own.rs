//! Occupants' own profiles: which are in force, and keeping them across restarts.
//!
//! A profile that loses its grant, or no longer reads, ends but is kept for a while. The operator may
//! only have mistyped, and its owner has no copy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::admission::{away, check_grant, read, waiting_for_own_past};
use crate::config::{Config, ProfileReader};
use crate::event::{Name, Zone};
use crate::profile::{Area, Part, Profile, ProfileKey};
use crate::saved::{Changes, Namespace, Saved};
use crate::time::{Now, Span, Tick};

/// The text of each profile, as it was sent, under `occupant/profile`.
const TEXTS: Namespace = "profile";
/// When each profile that is out of force ended, under the same key.
const ENDED: Namespace = "profile-ended";
const KEPT_FOR: Span = Span::hours(30 * 24);

#[derive(Default)]
pub(super) struct OwnProfiles {
    all: BTreeMap<ProfileKey, Own>,
    ended: BTreeMap<ProfileKey, Tick>,
    /// Which profiles name which sensors. They rest on those staying inside their owner's grant.
    by_sensor: foldhash::HashMap<Name, Vec<ProfileKey>>,
    newly_ended: Vec<(ProfileKey, String)>,
    unsaved: Changes,
}

struct Own {
    text: Box<str>,
    /// The sensors under which it is listed in `by_sensor`.
    sensors: Box<[Name]>,
    /// When its owner moved in.
    arrival: Option<Timestamp>,
    /// What `text` has been read as, so that a reload need not read it again.
    parsed: Option<Arc<Profile>>,
}

impl OwnProfiles {
    pub fn restored(saved: &Saved) -> OwnProfiles {
        let own = |(key, text): (&str, _)| Some((key.parse().ok()?, Own::new(text)));
        let ended = saved.read(ENDED).filter_map(|(key, at)| Some((key.parse().ok()?, at)));
        let (all, ended) = (saved.read(TEXTS).filter_map(own).collect(), ended.collect());
        OwnProfiles { all, ended, ..OwnProfiles::default() }
    }

    /// Adds to `changes` what has changed since the last save.
    pub fn save(&mut self, changes: &mut Changes) {
        changes.append(&mut self.unsaved);
    }

    /// The profiles that have been put out of force since the last call, and why.
    pub fn take_newly_ended(&mut self) -> Vec<(ProfileKey, String)> {
        std::mem::take(&mut self.newly_ended)
    }

    /// The text of a profile that is in force.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.all.get(key).filter(|_| !self.has_ended(key)).map(|own| &*own.text)
    }

    pub fn has_ended(&self, key: &str) -> bool {
        self.ended.contains_key(key)
    }

    /// An occupant's profiles, those that have ended included.
    pub fn keys_of(&self, occupant: &str) -> impl Iterator<Item = &ProfileKey> {
        self.all.range(ProfileKey::range_of(occupant)).map(|(key, _)| key)
    }

    /// Leaves an occupant untold that their profiles have just ended.
    pub fn withhold_endings(&mut self, occupant: &str) {
        self.newly_ended.retain(|(key, _)| key.occupant() != occupant);
    }

    /// Deletes an occupant's profiles without a trace, and returns those that were in force.
    pub fn forget(&mut self, occupant: &str) -> Vec<ProfileKey> {
        self.withhold_endings(occupant);
        let mut keys = Vec::from_iter(self.keys_of(occupant).cloned());
        keys.retain(|key| {
            let was_in_force = !self.has_ended(key.as_str());
            self.delete(key);
            was_in_force
        });
        keys
    }

    /// The profiles that name a sensor, those that have ended included.
    pub fn naming(&self, sensor: &Name) -> &[ProfileKey] {
        self.by_sensor.get(sensor).map_or(&[], Vec::as_slice)
    }

    /// Refuses a new profile past the quotas. Profiles that have ended take no room.
    pub fn check_room(&self, key: &ProfileKey, config: &Config) -> Result<(), String> {
        let (quota, occupant) = (config.quota, key.occupant());
        let theirs = self.all.range(ProfileKey::range_of(occupant));
        if self.text(key.as_str()).is_some() {
            Ok(())
        } else if theirs.filter(|(key, _)| !self.has_ended(key.as_str())).count() >= quota.each {
            Err(format!(
                "{occupant} has {} profiles, the most allowed; remove one first",
                quota.each
            ))
        } else if self.all.len() >= quota.total.saturating_add(self.ended.len()) {
            Err(format!("occupants have {} profiles in all, the most allowed", quota.total))
        } else {
            Ok(())
        }
    }

    /// Adds or replaces a profile. Past its owner's quota, it displaces their oldest ended one.
    pub fn put(
        &mut self,
        profile: &Profile,
        text: &str,
        arrival: Option<Timestamp>,
        config: &Config,
    ) {
        let key = &profile.key;
        self.unindex(key);
        self.all.insert(key.clone(), Own { arrival, ..Own::new(text.into()) });
        self.unsaved.put(TEXTS, key.as_str(), &text);
        self.index(profile);
        self.clear_ending(key);
        let theirs = || ProfileKey::range_of(key.occupant());
        if let Some((first, _)) = self.ended.range(theirs()).min_by_key(|(_, at)| **at)
            && self.all.range(theirs()).count() > config.quota.each
        {
            self.delete(&first.clone());
        }
    }

    pub fn delete(&mut self, key: &ProfileKey) {
        self.unindex(key);
        self.all.remove(key);
        self.unsaved.delete(TEXTS, key.as_str());
        self.clear_ending(key);
    }

    /// Puts a profile out of force, unless it is already.
    pub fn end(&mut self, now: Tick, key: &ProfileKey, why: String) {
        if !self.has_ended(key.as_str()) {
            self.ended.insert(key.clone(), now);
            self.unsaved.put(ENDED, key.as_str(), &now);
            self.newly_ended.push((key.clone(), why));
        }
    }

    /// Sees that the profiles are read again whose text may mean something else under `new`.
    pub fn prepare_for(&mut self, old: &Config, new: &Config) {
        let is_alike = old.gateway.schema == new.gateway.schema
            && old.occupants.everyone == new.occupants.everyone;
        let (old, new) = (&old.occupants.named, &new.occupants.named);
        for (key, own) in &mut self.all {
            own.parsed.take_if(|_| !is_alike || old.get(key.occupant()) != new.get(key.occupant()));
        }
    }

    /// Judges all profiles under a new configuration, and adds those that stand to the operator's
    /// `profiles`.
    pub fn review(
        &mut self,
        now: Now,
        config: &Config,
        profiles: &mut Vec<Arc<Profile>>,
        arrival_of: impl Fn(&str) -> Option<Timestamp>,
        zone_of: &impl Fn(&Name) -> Option<Zone>,
    ) {
        let mut reader = config.profile_reader();
        let own_keys = foldhash::HashSet::from_iter(self.all.keys());
        let keys = profiles.iter().map(|profile| &profile.key);
        let taken: foldhash::HashSet<_> =
            keys.filter(|key| own_keys.contains(key)).cloned().collect();
        self.by_sensor.clear();
        let mut arrivals = foldhash::HashMap::default();
        for (key, own) in &mut self.all {
            let occupant = key.occupant();
            own.arrival = *arrivals.entry(occupant).or_insert_with(|| arrival_of(occupant));
            own.sensors = Box::default();
        }
        for key in Vec::from_iter(self.all.keys().cloned()) {
            profiles.extend(self.judge(
                now,
                &key,
                taken.contains(&key),
                &mut reader,
                config,
                zone_of,
            ));
        }
    }

    /// Ends a profile, brings it back or deletes it, as is due, and returns it if it is to be in force.
    /// `is_taken` says that the operator has a profile under its key.
    pub fn judge(
        &mut self,
        now: Now,
        key: &ProfileKey,
        is_taken: bool,
        reader: &mut ProfileReader,
        config: &Config,
        zone_of: &impl Fn(&Name) -> Option<Zone>,
    ) -> Option<Arc<Profile>> {
        if self.ended.get(key).is_some_and(|at| *at + KEPT_FOR <= now.tick) {
            self.delete(key);
        }
        let own = self.all.get_mut(key)?;
        let arrival = own.arrival;
        reader.expect_stored_profiles();
        let verdict = match is_taken {
            true => Err("the operator now has a profile of this name".to_owned()),
            false if config.occupants.is_away(key.occupant()) => Err(away(key.occupant())),
            false => own.parse(reader, key).and_then(|profile| {
                self.index(&profile);
                check_grant(&profile, &config.occupants, zone_of).map(|()| profile)
            }),
        };
        let profile = verdict.map_err(|why| self.end(now.tick, key, why)).ok()?;
        self.clear_ending(key);
        Some(waiting_for_own_past(&profile, arrival, now).map_or(profile, Arc::new))
    }

    fn clear_ending(&mut self, key: &ProfileKey) {
        if self.ended.remove(key).is_some() {
            self.unsaved.delete(ENDED, key.as_str());
        }
    }

    fn index(&mut self, profile: &Profile) {
        let own = self.all.get_mut(&profile.key);
        let Some(own) = own.filter(|own| own.sensors.is_empty()) else { return };
        let parts = profile.areas().flat_map(Area::parts);
        let named = parts.filter_map(|part| match part {
            Part::Sensor(sensor) => Some(Name::clone(sensor)),
            _ => None,
        });
        let named = named.chain(profile.other_sensors().cloned());
        own.sensors = BTreeSet::from_iter(named).into_iter().collect();
        for sensor in &own.sensors {
            self.by_sensor.entry(sensor.clone()).or_default().push(profile.key.clone());
        }
    }

    fn unindex(&mut self, key: &ProfileKey) {
        let Some(own) = self.all.get_mut(key) else { return };
        for sensor in std::mem::take(&mut own.sensors) {
            let Some(keys) = self.by_sensor.get_mut(&sensor) else { continue };
            keys.retain(|other| other != key);
            if keys.is_empty() {
                self.by_sensor.remove(&sensor);
            }
        }
    }
}

impl Own {
    fn new(text: Box<str>) -> Own {
        Own { text, sensors: Box::default(), arrival: None, parsed: None }
    }

    fn parse(
        &mut self,
        reader: &mut ProfileReader,
        key: &ProfileKey,
    ) -> Result<Arc<Profile>, String> {
        match &self.parsed {
            Some(profile) => Ok(profile.clone()),
            None => Ok(self.parsed.insert(read(reader, key, &self.text)?.into()).clone()),
        }
    }
}
