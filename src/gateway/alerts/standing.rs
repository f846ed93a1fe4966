//! Which profiles are in force, and which of them are raised or paused.

use std::ops::Bound;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ActiveProfile, Alerts};
use crate::event::{Name, Zone};
use crate::gateway::sensors::Sensors;
use crate::profile::{Profile, ProfileKey};
use crate::time::{Now, Tick};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RaisedView {
    pub occupant: String,
    pub profile: String,
    pub gateway: Name,
    pub sensor: Name,
    pub zone: Option<Zone>,
    pub since: Timestamp,
    pub acknowledged: bool,
}

/// What a late subscriber needs to know of one profile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProfileState {
    /// For how many sensors it is raised; `raised` lists up to twenty of them.
    pub count: usize,
    pub raised: Vec<RaisedView>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused_until: Option<Timestamp>,
}

impl ActiveProfile {
    pub fn profile(&self) -> &Arc<Profile> {
        &self.profile
    }

    /// For how many sensors it is raised.
    pub fn raised_count(&self) -> usize {
        self.raised as usize
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    pub fn is_raised_or_paused(&self) -> bool {
        self.raised > 0 || self.paused
    }

    pub fn raised<'a>(
        &'a self,
        now: Now,
        sensors: Sensors<'a>,
    ) -> impl Iterator<Item = RaisedView> + 'a {
        let views = self.alerts.iter().filter_map(move |(id, alert)| {
            let (since, sensor) = (alert.raised_since()?, sensors.identity(id));
            Some(RaisedView {
                occupant: self.profile.key.occupant().to_owned(),
                profile: self.profile.key.id().to_owned(),
                gateway: sensors.gateway_of(id).clone(),
                sensor: sensor.name.clone(),
                zone: sensor.zone.clone(),
                since: now.at(since).wall,
                acknowledged: alert.is_acknowledged(),
            })
        });
        views.take(self.raised_count())
    }
}

impl Alerts {
    pub fn active(&self, key: &str) -> Option<&ActiveProfile> {
        self.by_key.get(key).map(|id| &self.profiles[id.index()])
    }

    pub fn profile(&self, key: &str) -> Option<&Arc<Profile>> {
        self.active(key).map(ActiveProfile::profile)
    }

    /// In order of key.
    pub fn all(&self) -> impl ExactSizeIterator<Item = &ActiveProfile> {
        self.by_key.values().map(|id| &self.profiles[id.index()])
    }

    /// Those whose keys follow `last`.
    pub fn after<'a>(
        &'a self,
        last: Option<&ProfileKey>,
    ) -> impl Iterator<Item = &'a ActiveProfile> + use<'a> {
        let following = (last.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        self.by_key.range::<ProfileKey, _>(following).map(|(_, id)| &self.profiles[id.index()])
    }

    pub fn profiles_of<'a>(
        &'a self,
        occupant: &str,
    ) -> impl Iterator<Item = &'a Arc<Profile>> + use<'a> {
        let ids = self.by_key.range(ProfileKey::range_of(occupant));
        ids.map(|(_, id)| &self.profiles[id.index()].profile)
    }

    /// The keys in force that none of these profiles has.
    pub fn keys_other_than(&self, profiles: &[Arc<Profile>]) -> Vec<ProfileKey> {
        if self.by_key.is_empty() {
            return Vec::new();
        }
        let kept: foldhash::HashSet<_> = profiles.iter().map(|profile| &profile.key).collect();
        self.by_key.keys().filter(|key| !kept.contains(key)).cloned().collect()
    }

    pub fn paused_until(&self, profile: &Profile) -> Option<Tick> {
        self.pauses.end_for(profile)
    }
}
