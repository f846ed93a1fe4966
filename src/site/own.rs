//! Occupants' own profiles: who may have which, and keeping them across restarts.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::{Config, ProfileReader};
use crate::event::{Name, Zone};
use crate::profile::{Area, Grant, Part, Profile, ProfileKey, Reach};
use crate::saved::{Changes, Saved, Shelf};

/// The text of each, as it was sent, under `occupant/profile`.
const SHELF: Shelf = "profile";

pub const MAX_PROFILE_BYTES: usize = 16 * 1024;
const MAX_WEIGHT: usize = 4096;

#[derive(Default)]
pub(super) struct OwnProfiles {
    texts: BTreeMap<ProfileKey, Box<str>>,
    /// Which profiles name which sensors. They rest on those staying inside their owner's grant.
    by_sensor: foldhash::HashMap<Name, Vec<ProfileKey>>,
    pub unsaved: Changes,
}

/// Why a profile cannot be an occupant's own.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unfit {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotGranted(String),
}

/// Reads an occupant's text and holds it to their grant. `zone_of` tells where a sensor is.
pub(super) fn admit(
    reader: &mut ProfileReader,
    config: &Config,
    key: &ProfileKey,
    text: &str,
    zone_of: &impl Fn(&Name) -> Option<Zone>,
) -> Result<Profile, Unfit> {
    if text.len() > MAX_PROFILE_BYTES {
        return Err(Unfit::Invalid(format!("a profile is at most {MAX_PROFILE_BYTES} bytes long")));
    }
    let profile = reader.read_text(key, text).map_err(|problems| {
        let errors: Vec<_> = problems.errors().take(10).map(|problem| problem.in_text()).collect();
        Unfit::Invalid(errors.join("\n"))
    })?;
    if weight(&profile) > MAX_WEIGHT {
        let limit = format!("more than {MAX_WEIGHT} thresholds, counted once for each zone");
        return Err(Unfit::Invalid(format!("the profile has {limit}; split it into several")));
    }
    let grant = config.occupants.grant(key.occupant());
    profile.areas().try_for_each(|area| check_grant(area, &grant, zone_of)).map_err(|what| {
        let zones: Vec<_> = grant.zones.iter().map(Zone::as_str).collect();
        let granted = if zones.is_empty() { "no zone".into() } else { zones.join(", ") };
        Unfit::NotGranted(format!("{what}; {} is granted {granted}", key.occupant()))
    })?;
    Ok(profile)
}

/// Bounds times places: what a profile costs the engine, which `or` and lists multiply.
pub fn weight(profile: &Profile) -> usize {
    let clauses = profile.until.iter().chain([&profile.when]).map(|clause| (&profile.area, clause));
    let clauses = clauses.chain(profile.whiles.iter().map(|entry| (&entry.area, &entry.when)));
    let weights = clauses.map(|(area, clause)| {
        area.reach().len() * area.parts().len() * clause.condition().bounds().count().max(1)
    });
    weights.sum()
}

fn check_grant(
    area: &Area,
    grant: &Grant,
    zone_of: &impl Fn(&Name) -> Option<Zone>,
) -> Result<(), String> {
    area.parts().iter().try_for_each(|part| match part {
        _ if grant.everywhere => Ok(()),
        Part::Everywhere => Err("with no `zone` or `sensor` it would watch everywhere".into()),
        Part::Zone(zone) if grant.covers(Some(zone)) => Ok(()),
        Part::Zone(zone) => Err(format!("zone {zone} is not granted")),
        Part::Sensor(_) if area.reach() != [Reach::Here] => {
            Err("on another gateway, name the sensor's `zone` instead of the sensor".into())
        }
        Part::Sensor(sensor) if grant.covers(zone_of(sensor).as_ref()) => Ok(()),
        // The same words whether it exists or not, so that names cannot be probed.
        Part::Sensor(sensor) => Err(format!("there is no sensor {sensor} in a granted zone")),
    })
}

fn named_sensors(profile: &Profile) -> impl Iterator<Item = &Name> {
    profile.areas().flat_map(Area::parts).filter_map(|part| match part {
        Part::Sensor(sensor) => Some(&**sensor),
        _ => None,
    })
}

impl OwnProfiles {
    pub fn restored(saved: &Saved) -> OwnProfiles {
        let texts = saved.read(SHELF).filter_map(|(key, text)| Some((key.parse().ok()?, text)));
        OwnProfiles { texts: texts.collect(), ..OwnProfiles::default() }
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.texts.get(key).map(|text| &**text)
    }

    pub fn check_room(&self, key: &ProfileKey, config: &Config) -> Result<(), String> {
        let (quota, occupant) = (config.quota, key.occupant());
        if self.texts.contains_key(key) {
            Ok(())
        } else if self.texts.range(ProfileKey::range_of(occupant)).count() >= quota.each {
            Err(format!(
                "{occupant} has {} profiles, the most allowed; remove one first",
                quota.each
            ))
        } else if self.texts.len() >= quota.total {
            Err(format!("occupants have {} profiles in all, the most allowed", quota.total))
        } else {
            Ok(())
        }
    }

    pub fn put(&mut self, profile: &Profile, text: &str, replaced: Option<&Arc<Profile>>) {
        replaced.into_iter().for_each(|old| self.unindex(old));
        self.index(profile);
        self.unsaved.put(SHELF, profile.key.as_str(), &text);
        self.texts.insert(profile.key.clone(), text.into());
    }

    pub fn delete(&mut self, key: &ProfileKey, in_force: Option<&Arc<Profile>>) {
        in_force.into_iter().for_each(|old| self.unindex(old));
        self.unsaved.delete(SHELF, key.as_str());
        self.texts.remove(key);
    }

    /// The profiles that name a sensor.
    pub fn naming(&self, sensor: &Name) -> &[ProfileKey] {
        self.by_sensor.get(sensor).map_or(&[], Vec::as_slice)
    }

    /// Admits them all anew under a new configuration. Those that stand are added to the
    /// operator's `profiles`, and the others are returned with the reason. One that no longer parses is kept out of force, not deleted: the
    /// operator may only have misspelt an attribute.
    pub fn review(
        &mut self,
        config: &Config,
        profiles: &mut Vec<Arc<Profile>>,
        zone_of: &impl Fn(&Name) -> Option<Zone>,
    ) -> Vec<(ProfileKey, String)> {
        let mut reader = config.profile_reader();
        let keys = profiles.iter().map(|profile| &profile.key);
        let taken: foldhash::HashSet<_> =
            keys.filter(|key| self.texts.contains_key(*key)).cloned().collect();
        let mut ended = Vec::new();
        self.by_sensor.clear();
        for (key, text) in std::mem::take(&mut self.texts) {
            let admitted = match taken.contains(&key) {
                true => {
                    Err(Unfit::NotGranted("the operator now has a profile of this name".into()))
                }
                false => admit(&mut reader, config, &key, &text, zone_of),
            };
            match &admitted {
                Err(Unfit::NotGranted(_)) => self.unsaved.delete(SHELF, key.as_str()),
                _ => _ = self.texts.insert(key.clone(), text),
            }
            match admitted {
                Ok(profile) => {
                    self.index(&profile);
                    profiles.push(Arc::new(profile));
                }
                Err(unfit) => ended.push((key, unfit.to_string())),
            }
        }
        ended
    }

    fn index(&mut self, profile: &Profile) {
        for sensor in named_sensors(profile) {
            let keys = self.by_sensor.entry(sensor.clone()).or_default();
            keys.extend((keys.last() != Some(&profile.key)).then(|| profile.key.clone()));
        }
    }

    fn unindex(&mut self, profile: &Profile) {
        for sensor in named_sensors(profile) {
            let Some(keys) = self.by_sensor.get_mut(sensor) else { continue };
            keys.retain(|key| *key != profile.key);
            if keys.is_empty() {
                self.by_sensor.remove(sensor);
            }
        }
    }
}
