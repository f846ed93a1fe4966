//! Which profiles are in force, and which of them are raised or paused.

use std::ops::Bound;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::alert::Alert;
use super::{ActiveProfile, Alerts};
use crate::event::{Name, Zone};
use crate::gateway::acknowledgement::Acknowledgement;
use crate::gateway::alert_id::AlertId;
use crate::gateway::ids::ProfileId;
use crate::gateway::sensors::Sensors;
use crate::gateway::silence::Silence;
use crate::profile::{Priority, Profile, ProfileKey};
use crate::sensors::SensorId;
use crate::time::{Now, Tick};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RaisedView {
    pub occupant: String,
    pub profile: String,
    pub gateway: Name,
    /// [`Name::NONE`] if it is about the zone.
    #[serde(deserialize_with = "Name::or_none")]
    pub sensor: Name,
    pub zone: Option<Zone>,
    pub since: Timestamp,
    pub acknowledged: bool,
    #[serde(default)]
    pub priority: Priority,
    /// Missing from a gateway that has not been restarted since an upgrade.
    #[serde(default)]
    pub alert: Option<AlertId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acknowledgement: Option<Arc<Acknowledgement>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub escalated_to: Vec<String>,
}

/// How many of a profile's alerts wait for its `for`, and how many are acknowledged.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct AlertCounts {
    pub pending: usize,
    pub acknowledged: usize,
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

    /// Of all its alerts, or `only` of that sensor's.
    pub fn alert_counts(&self, only: Option<SensorId>) -> AlertCounts {
        let ids = only.into_iter().chain(self.alerts.sensors().take_while(|_| only.is_none()));
        let mut counts = AlertCounts::default();
        for alert in ids.filter_map(|id| self.alerts.get(id)) {
            counts.pending += usize::from(matches!(alert, Alert::Pending { .. }));
            counts.acknowledged += usize::from(alert.is_acknowledged());
        }
        counts
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    pub fn is_raised_or_paused(&self) -> bool {
        self.raised > 0 || self.paused
    }
}

impl Alerts {
    /// The alerts for which a profile is raised.
    pub fn raised<'a>(
        &'a self,
        active: &'a ActiveProfile,
        now: Now,
        sensors: Sensors<'a>,
    ) -> impl Iterator<Item = RaisedView> + 'a {
        let sensor_ids = active.alerts.sensors();
        let views = sensor_ids.filter_map(move |id| self.raised_view(active, id, now, sensors));
        views.take(active.raised_count())
    }

    /// The alert that a profile has raised for a sensor, or for the zone that it is in.
    pub fn raised_for(
        &self,
        active: &ActiveProfile,
        id: SensorId,
        now: Now,
        sensors: Sensors,
    ) -> Option<RaisedView> {
        let subject = match &active.profile.per {
            Some(per) => sensors.find_zone(&per.zone_of(sensors.identity(id).zone.as_ref()?)?)?,
            None => id,
        };
        self.raised_view(active, subject, now, sensors)
    }

    pub fn escalated_to(&self, occupant: &str, now: Now, sensors: Sensors) -> Vec<RaisedView> {
        let alerts = self.escalations.told(|key| key.occupant() == occupant);
        let pairs = alerts.filter_map(|alert| self.first_owner(alert));
        let view = |(owner, id): (ProfileId, _)| {
            self.raised_view(&self.profiles[owner.index()], id, now, sensors)
        };
        pairs.filter_map(view).collect()
    }

    fn raised_view(
        &self,
        active: &ActiveProfile,
        id: SensorId,
        now: Now,
        sensors: Sensors,
    ) -> Option<RaisedView> {
        let (state, key) = (active.alerts.get(id)?, &active.profile.key);
        let (since, sensor) = (state.raised_since()?, sensors.identity(id));
        let alert = AlertId::of(key.id(), sensor, since);
        let escalation = self.escalations.get(alert).filter(|it| it.owners.contains(key));
        let told = escalation.into_iter().flat_map(|it| &it.told);
        Some(RaisedView {
            occupant: key.occupant().to_owned(),
            profile: key.id().to_owned(),
            gateway: sensors.gateway_of(id).clone(),
            sensor: sensor.name.clone(),
            zone: sensor.zone.clone(),
            since: now.at(since).wall,
            acknowledged: state.is_acknowledged(),
            priority: active.profile.priority,
            alert: Some(alert),
            acknowledgement: self.acknowledgements.get(key, alert).cloned(),
            escalated_to: told.map(|key| key.occupant().to_owned()).collect(),
        })
    }

    pub fn silences(&self) -> impl Iterator<Item = &Silence> {
        self.silences.iter()
    }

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

    pub fn paused_until(&self, profile: &Profile) -> Option<Tick> {
        self.pauses.end_for(profile)
    }
}
