//! Profiles that ended because their sensor failed. Silence is no all-clear, so they are shown as
//! unknown until that sensor is well again, also after a restart.

use std::collections::{BTreeMap, BTreeSet};

use crate::gateway::{Gateway, Health};
use crate::profile::ProfileKey;
use crate::saved::{Changes, Saved, Shelf};
use crate::time::Now;

const SHELF: Shelf = "home_assistant_doubt";

/// For each such profile, the keys of those sensors.
#[derive(Default)]
pub struct Doubts(BTreeMap<ProfileKey, BTreeSet<String>>);

impl Doubts {
    pub fn restored(saved: &Saved) -> Doubts {
        let records = saved.read(SHELF);
        Doubts(records.filter_map(|(key, sensors)| Some((key.parse().ok()?, sensors))).collect())
    }

    /// Whether a profile is in doubt, given the sensors for which it `was_raised` at the last look.
    pub fn review(
        &mut self,
        now: Now,
        gateway: &Gateway,
        key: &ProfileKey,
        was_raised: Vec<String>,
        changes: &mut Changes,
    ) -> bool {
        let is_ailing = |sensor: &String| {
            let health = gateway.sensor(now, sensor).map(|view| view.health);
            matches!(health, Some(Health::Silent | Health::Faulty))
        };
        let before = self.0.remove(key).unwrap_or_default();
        let ailing: BTreeSet<_> =
            before.iter().cloned().chain(was_raised).filter(is_ailing).collect();
        match ailing.is_empty() {
            _ if ailing == before => (),
            true => changes.delete(SHELF, key.as_str()),
            false => changes.put(SHELF, key.as_str(), &ailing),
        }
        let is_in_doubt = !ailing.is_empty();
        self.0.extend(is_in_doubt.then(|| (key.clone(), ailing)));
        is_in_doubt
    }

    pub fn retain(&mut self, is_kept: impl Fn(&ProfileKey) -> bool, changes: &mut Changes) {
        let gone = self.0.extract_if(.., |key, _| !is_kept(key));
        gone.for_each(|(key, _)| changes.delete(SHELF, key.as_str()));
    }
}
