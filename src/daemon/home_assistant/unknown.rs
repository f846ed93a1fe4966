//! The profiles whose alert lapsed because a sensor fell silent or became faulty.
//!
//! Silence is no all-clear, so Home Assistant shows such a profile as unknown until that sensor
//! works again. The list is stored, so that this also holds after a restart.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use crate::config::ProfilePattern;
use crate::gateway::{Change, ChangeStream, Gateway, Happening, Health, Kind, Reason};
use crate::profile::ProfileKey;
use crate::saved::{Changes, Namespace, Saved};
use crate::time::Now;

const NAMESPACE: Namespace = "home_assistant_doubt";

#[derive(Default)]
pub struct UnknownProfiles {
    /// For each such profile, the keys of the sensors that failed.
    failed_sensors: BTreeMap<ProfileKey, BTreeSet<Box<str>>>,
    /// Whether the list has been compared with the sensors since one last recovered.
    is_reviewed: bool,
}

fn has_failed(health: Health) -> bool {
    matches!(health, Health::Silent | Health::Faulty)
}

impl UnknownProfiles {
    pub fn restored(saved: &Saved) -> UnknownProfiles {
        let records =
            saved.read(NAMESPACE).filter_map(|(key, sensors)| Some((key.parse().ok()?, sensors)));
        UnknownProfiles { failed_sensors: records.collect(), is_reviewed: false }
    }

    pub fn contains(&self, key: &ProfileKey) -> bool {
        self.failed_sensors.contains_key(key)
    }

    /// Adds the `chosen` profiles that have lapsed for a failed sensor: the alert's own, or another that it
    /// reads.
    pub fn follow(
        &mut self,
        stream: &ChangeStream,
        chosen: &[ProfilePattern],
        gateway: &Gateway,
        changes: &mut Changes,
    ) {
        let mut failed = HashSet::default();
        for change in stream.iter() {
            let Change::Sensor(change) = change else { continue };
            match change.what {
                Happening::Health(health) if has_failed(health) => {
                    _ = failed.insert(change.sensor.key())
                }
                Happening::Health(_) | Happening::Retired => self.is_reviewed = false,
                _ => (),
            }
        }
        if failed.is_empty() {
            return;
        }
        let lapses = stream.notifications().filter(|notification| {
            matches!(notification.kind, Kind::Lapsed(Reason::Stale | Reason::Fault))
                && chosen.iter().any(|pattern| pattern.matches(&notification.profile))
        });
        let mut lapsed = BTreeMap::<_, Vec<_>>::new();
        lapses.for_each(|lapse| lapsed.entry(&lapse.profile).or_default().push(lapse.sensor.key()));
        for (key, mut suspects) in lapsed {
            let Some(profile) = gateway.view().profile(key.as_str()) else { continue };
            if !suspects.iter().all(|sensor| failed.contains(sensor)) {
                let whiles = profile.whiles.iter().map(|entry| &*entry.area);
                let areas = whiles.chain(profile.per.as_ref().map(|_| &*profile.area));
                suspects.extend(gateway.view().sensors_in(areas).map(|sensor| sensor.key()));
                suspects.extend(profile.other_sensors().map(|name| name.as_str().into()));
            }
            suspects.retain(|sensor| failed.contains(sensor));
            if !suspects.is_empty() {
                let sensors = self.failed_sensors.entry(key.clone()).or_default();
                sensors.extend(suspects);
                changes.put(NAMESPACE, key.as_str(), sensors);
            }
        }
    }

    /// Drops the sensors that work again or are retired. Returns the profiles that are known again.
    pub fn review(
        &mut self,
        now: Now,
        gateway: &Gateway,
        changes: &mut Changes,
    ) -> Vec<ProfileKey> {
        if std::mem::replace(&mut self.is_reviewed, true) {
            return Vec::new();
        }
        let known = self.failed_sensors.extract_if(.., |key, sensors| {
            let before = sensors.len();
            sensors.retain(|sensor| {
                gateway.view().sensor(now, sensor).is_some_and(|it| has_failed(it.health))
            });
            if sensors.is_empty() {
                changes.delete(NAMESPACE, key.as_str());
            } else if sensors.len() < before {
                changes.put(NAMESPACE, key.as_str(), sensors);
            }
            sensors.is_empty()
        });
        known.map(|(key, _)| key).collect()
    }

    pub fn retain(&mut self, is_kept: impl Fn(&ProfileKey) -> bool, changes: &mut Changes) {
        let gone = self.failed_sensors.extract_if(.., |key, _| !is_kept(key));
        gone.for_each(|(key, _)| changes.delete(NAMESPACE, key.as_str()));
    }
}
