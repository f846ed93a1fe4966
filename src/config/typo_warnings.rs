//! Warnings about zones and sensors in profiles that are valid but probably not meant. A mistyped
//! one would never raise its profile, and nobody would notice.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Config, Problem, ProfileFiles};
use crate::event::{Name, Zone};
use crate::profile::{Part, Profile, Reach, Step};

/// The search gives up after this many comparisons, so that its time does not grow with the square
/// of the number of names.
const MAX_COMPARISONS: usize = 1_000_000;

/// The zones or the sensors that the configuration names. Others may come from topics and
/// payloads, so a name counts as a typo only if it nearly equals a known one with the same digits.
#[derive(Default)]
struct KnownNames {
    by_digits: HashMap<String, BTreeSet<String>>,
    comparisons: usize,
}

fn digits(name: &str) -> String {
    name.chars().filter(char::is_ascii_digit).collect()
}

impl KnownNames {
    fn insert(&mut self, name: &str) {
        self.by_digits.entry(digits(name)).or_default().insert(name.to_owned());
    }

    /// The known name that `typed` is probably a typo for.
    fn meant(&mut self, typed: &str) -> Option<&str> {
        let names = self.by_digits.get(&digits(typed)).filter(|names| !names.contains(typed))?;
        self.comparisons += names.len();
        let (typed, allowed) = (typed.to_lowercase(), (typed.len() / 6).min(2));
        let is_near =
            |name: &&String| strsim::osa_distance(&typed, &name.to_lowercase()) <= allowed;
        let names = Some(names).filter(|_| self.comparisons <= MAX_COMPARISONS)?;
        names.iter().find(is_near).map(String::as_str)
    }
}

impl ProfileFiles {
    /// Warnings about profiles that tell a resident of another's home, as after a move. Occupants
    /// without a home, such as a caretaker, are expected to watch those of others.
    pub fn privacy_warnings(&self, config: &Config) -> Vec<Problem> {
        let Config { occupants, sensors, .. } = config;
        let residents: HashMap<_, _> = occupants
            .named
            .iter()
            .filter_map(|(name, it)| Some((it.home.as_ref()?, name)))
            .collect();
        let zones: HashMap<_, _> = sensors.iter().map(|entry| (&entry.name, &entry.zone)).collect();
        let zone_of = |sensor: &Name| zones.get(sensor).and_then(|zone| (*zone).clone());
        let warning = |(position, profile): (usize, &Arc<Profile>)| {
            let (key, occupant) = (&profile.key, profile.key.occupant());
            let own_home = occupants.home(occupant)?;
            let (home, resident) = (profile.local_zones(&zone_of))
                .filter(|zone| {
                    !own_home.covers(zone) && !occupants.grant(occupant).covers(Some(zone))
                })
                .find_map(|zone| zone.lineage().find_map(|it| residents.get_key_value(&it)))?;
            let message = format!(
                "{key} watches {home}, which is the home of {resident}; write `zone = \"{{home}}\"`, \
                 or if that is meant, add the zone to {occupant}'s `zones`"
            );
            Some(self.warning(position, message))
        };
        self.profiles.iter().enumerate().filter_map(warning).collect()
    }

    /// Warnings about the names in `escalate`, each at the first profile that has it. Someone who
    /// only subscribes over MQTT needs no table, so an unknown name is not wrong in itself.
    pub fn recipient_warnings(&self, config: &Config) -> Vec<Problem> {
        let (mut known, mut seen, mut warnings) =
            (KnownNames::default(), HashSet::default(), Vec::new());
        config.occupants.named.keys().chain(config.webhooks.keys()).for_each(|it| known.insert(it));
        for (position, profile) in self.profiles.iter().enumerate() {
            for Step { to, .. } in profile.steps().iter().filter(|step| seen.insert(&step.to)) {
                let typo = |meant| {
                    let key = &profile.key;
                    format!("{key} escalates to {to}, who has no table; did you mean `{meant}`?")
                };
                warnings.extend(known.meant(to).map(|meant| self.warning(position, typo(meant))));
            }
        }
        warnings
    }

    /// Warnings about scopes, each at the first profile that has it.
    pub fn typo_warnings(&self, config: &Config) -> Vec<Problem> {
        let (mut zones, mut sensors) = (KnownNames::default(), KnownNames::default());
        let of_tables = config.sensors.iter().map(|entry| (Some(&entry.name), &entry.zone));
        let of_sources = config.sources.iter().map(|source| (source.sensor.as_ref(), &source.zone));
        for (name, zone) in of_tables.chain(of_sources) {
            name.into_iter().for_each(|name| sensors.insert(name));
            zone.iter().flat_map(Zone::lineage).for_each(|zone| zones.insert(&zone));
        }
        let (mut seen, mut seen_sensors) = (HashSet::default(), HashSet::default());
        let mut warnings = Vec::new();
        for (position, profile) in self.profiles.iter().enumerate() {
            let areas = profile.whiles.iter().map(|entry| &entry.area).chain([&profile.area]);
            for place in areas.filter(|area| seen.insert(*area)).flat_map(|area| area.places()) {
                let typo = |meant: &str| {
                    let part = &place.part;
                    format!(
                        "{part}, which the configuration does not have; did you mean `{meant}`?"
                    )
                };
                let message = match (&place.reach, &place.part) {
                    (Reach::Gateway(name), _) if config.links.is_empty() => {
                        Some(format!("gateway {name}, and there is no [[link]]"))
                    }
                    (Reach::Here, Part::Zone(zone)) => zones.meant(zone).map(typo),
                    (Reach::Here, Part::Pattern(it)) => {
                        it.stem().and_then(|stem| zones.meant(&stem).map(typo))
                    }
                    (Reach::Here, Part::Sensor(name)) => sensors.meant(name).map(typo),
                    _ => None,
                };
                let warning =
                    |what| self.warning(position, format!("{} names {what}", profile.key));
                warnings.extend(message.map(warning));
            }
            for sensor in profile.other_sensors().filter(|it| seen_sensors.insert(*it)) {
                let warning = |meant| {
                    let typo =
                        format!("which the configuration does not have; did you mean `{meant}`?");
                    self.warning(position, format!("{} names sensor {sensor}, {typo}", profile.key))
                };
                warnings.extend(sensors.meant(sensor).map(warning));
            }
        }
        warnings
    }
}
