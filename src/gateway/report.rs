//! Views of the present state, for the status, the `state` topics and the page.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Gateway;
use super::profiles::Slot;
use super::sensor::Sensor;
use crate::event::{Attr, AttrSet, Name, Value, Zone};
use crate::profile::ProfileKey;
use crate::time::Now;

/// The most sensors that a [`ProfileState`] lists.
const MAX_LISTED: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Online,
    Faulty,
    /// Named or retained, but not yet heard from.
    Waiting,
    Silent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SensorView {
    pub gateway: Name,
    pub sensor: Name,
    pub zone: Option<Zone>,
    pub health: Health,
    pub heard: Option<Timestamp>,
    pub values: BTreeMap<String, Value>,
}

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub profiles: usize,
    pub paused: usize,
    pub raised: usize,
    pub sensors: usize,
    pub online: usize,
    pub faulty: usize,
    pub waiting: usize,
    pub silent: usize,
    /// Since the start.
    pub notifications: u64,
}

impl Health {
    pub fn name(self) -> &'static str {
        match self {
            Health::Online => "online",
            Health::Faulty => "faulty",
            Health::Waiting => "waiting",
            Health::Silent => "silent",
        }
    }
}

impl Sensor {
    pub(super) fn health(&self) -> Health {
        match (self.state.flag(Attr::ONLINE), self.state.flag(Attr::FAULTY)) {
            (Some(false), _) => Health::Silent,
            (_, Some(true)) => Health::Faulty,
            (Some(true), _) => Health::Online,
            (None, _) => Health::Waiting,
        }
    }
}

impl Gateway {
    pub fn counts(&self) -> Counts {
        let (profiles, sensors) = (self.profiles.len(), self.sensors.len());
        let notifications = self.next_id.serial - 1;
        let mut counts = Counts { profiles, sensors, notifications, ..Counts::default() };
        for (_, slot) in &self.profiles {
            counts.raised += slot.raised as usize;
            counts.paused += usize::from(slot.paused);
        }
        for (_, sensor) in &self.sensors {
            *match sensor.health() {
                Health::Online => &mut counts.online,
                Health::Faulty => &mut counts.faulty,
                Health::Waiting => &mut counts.waiting,
                Health::Silent => &mut counts.silent,
            } += 1;
        }
        counts
    }

    /// Every sensor, in no particular order.
    pub fn sensors(&self, now: Now) -> impl Iterator<Item = SensorView> + '_ {
        self.sensors.iter().map(move |(_, sensor)| self.view(now, sensor))
    }

    /// The sensor with this [key](super::Identity::key).
    pub fn sensor(&self, now: Now, key: &str) -> Option<SensorView> {
        self.sensor_ids.get(key).map(|id| self.view(now, &self.sensors[id.index()]))
    }

    /// Where one of this gateway's sensors is.
    pub fn zone_of(&self, sensor: &Name) -> Option<&Zone> {
        self.sensors[self.sensor_ids.get(sensor.as_str())?.index()].identity.zone.as_ref()
    }

    pub(super) fn view(&self, now: Now, sensor: &Sensor) -> SensorView {
        let schema = &self.settings.schema;
        let values = sensor.state.values(sensor.state.attrs().without(AttrSet::HEALTH), schema);
        SensorView {
            gateway: self.gateway_of(sensor).clone(),
            sensor: sensor.identity.name.clone(),
            zone: sensor.identity.zone.clone(),
            health: sensor.health(),
            heard: sensor.heard.map(|heard| now.at(heard).wall),
            values: values.map(|(attr, value)| (schema.name(attr).to_owned(), value)).collect(),
        }
    }

    fn gateway_of<'a>(&'a self, sensor: &'a Sensor) -> &'a Name {
        sensor.identity.gateway.as_deref().unwrap_or(&self.settings.id)
    }

    /// All that is raised, in order of profile.
    pub fn raised(&self, now: Now) -> impl Iterator<Item = RaisedView> + '_ {
        let slots = self.profile_ids.values().map(|id| &self.profiles[id.index()]);
        slots.filter(|slot| slot.raised > 0).flat_map(move |slot| self.raised_of(now, slot))
    }

    fn raised_of<'a>(&'a self, now: Now, slot: &'a Slot) -> impl Iterator<Item = RaisedView> + 'a {
        slot.alerts.iter().filter_map(move |(id, alert)| {
            let (since, sensor) = (alert.raised_since()?, &self.sensors[id.index()]);
            Some(RaisedView {
                occupant: slot.profile.key.occupant().to_owned(),
                profile: slot.profile.key.id().to_owned(),
                gateway: self.gateway_of(sensor).clone(),
                sensor: sensor.identity.name.clone(),
                zone: sensor.identity.zone.clone(),
                since: now.at(since).wall,
                acknowledged: alert.is_acknowledged(),
            })
        })
    }

    fn active_slot(&self, key: &str) -> Option<&Slot> {
        let slot = &self.profiles[self.profile_ids.get(key)?.index()];
        (slot.raised > 0 || slot.paused).then_some(slot)
    }

    /// Whether a profile is raised or paused.
    pub fn has_state(&self, key: &str) -> bool {
        self.active_slot(key).is_some()
    }

    /// For how many sensors a profile is raised, and until when it is paused.
    pub fn standing_of(&self, now: Now, key: &str) -> (usize, Option<Timestamp>) {
        let paused_until =
            |slot: &Slot| self.pauses.end_for(&slot.profile).map(|end| now.at(end).wall);
        self.active_slot(key).map_or((0, None), |slot| (slot.raised as usize, paused_until(slot)))
    }

    /// The state of a profile that is raised or paused.
    pub fn state(&self, now: Now, key: &str) -> Option<ProfileState> {
        let raised = self.raised_of(now, self.active_slot(key)?).take(MAX_LISTED).collect();
        let (count, paused_until) = self.standing_of(now, key);
        Some(ProfileState { count, raised, paused_until })
    }

    /// The profiles whose [state](Gateway::state) may have changed since the last call. Only a
    /// [restored](Gateway::restore) gateway keeps track.
    pub fn restated(&mut self) -> impl Iterator<Item = ProfileKey> + use<> {
        std::mem::take(&mut self.restated).into_iter()
    }
}
