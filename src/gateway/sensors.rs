//! All sensors, read-only, as the alert logic and the views see them.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::remote::Mirrors;
use super::settings::Settings;
use super::state::{Health, SensorState};
use crate::event::{AttrSet, Name, Value, Zone};
use crate::profile::ProfileKey;
use crate::sensors::{Identity, PerSensor, Registry, SensorId};
use crate::time::{Now, Tick};

#[derive(Clone, Copy)]
pub(super) struct Sensors<'a> {
    pub settings: &'a Settings,
    registry: &'a Registry,
    states: &'a PerSensor<SensorState>,
    mirrors: &'a Mirrors,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SensorView {
    pub gateway: Name,
    /// [`Name::NONE`] where a profile with `per` is explained.
    #[serde(deserialize_with = "Name::or_none")]
    pub sensor: Name,
    pub zone: Option<Zone>,
    pub health: Health,
    pub heard: Option<Timestamp>,
    pub values: BTreeMap<String, Value>,
}

impl<'a> Sensors<'a> {
    #[inline]
    pub fn new(
        settings: &'a Settings,
        registry: &'a Registry,
        states: &'a PerSensor<SensorState>,
        mirrors: &'a Mirrors,
    ) -> Sensors<'a> {
        Sensors { settings, registry, states, mirrors }
    }

    pub fn ids(self) -> impl Iterator<Item = SensorId> + 'a {
        self.registry.ids().filter(move |id| self.contains(*id))
    }

    /// The sensor or zone of this identity, wherever the sensor now is.
    pub fn find_subject(self, subject: &Identity) -> Option<SensorId> {
        subject.as_zone().map_or_else(|| self.find(&subject.key()), |zone| self.find_zone(zone))
    }

    pub fn find_zone(self, zone: &Zone) -> Option<SensorId> {
        self.registry.find_zone(zone)
    }

    /// The sensor with this [key](Identity::key). One that only the decoders know yet is left out.
    #[inline]
    pub fn find(self, key: &str) -> Option<SensorId> {
        self.registry.find(key).filter(|id| self.contains(*id))
    }

    #[inline]
    pub fn contains(self, id: SensorId) -> bool {
        self.states.get(id).is_some()
    }

    #[inline]
    pub fn identity(self, id: SensorId) -> &'a Arc<Identity> {
        self.registry.identity(id)
    }

    #[inline]
    pub fn state(self, id: SensorId) -> &'a SensorState {
        &self.states[id]
    }

    /// Whether a sensor's state is from before a profile came into force, and so must start nothing.
    pub fn predates(self, id: SensorId, profile: &ProfileKey) -> bool {
        self.mirrors.predates(id, profile)
    }

    /// See [`Mirrors::may_lag`].
    pub fn may_lag(self, id: SensorId, now: Tick) -> bool {
        self.mirrors.may_lag(id, now)
    }

    /// Whether a sensor's state can be held against every profile in force.
    pub fn is_current(self, id: SensorId) -> bool {
        !self.mirrors.is_outdated(id) || self.state(id).is_silent()
    }

    pub fn gateway_of(self, id: SensorId) -> &'a Name {
        self.identity(id).gateway.as_deref().unwrap_or(&self.settings.id)
    }

    pub fn view(self, now: Now, id: SensorId) -> SensorView {
        let (identity, state, schema) = (self.identity(id), self.state(id), &self.settings.schema);
        let values = state.values().of(state.values().attrs().without(AttrSet::HEALTH), schema);
        SensorView {
            gateway: self.gateway_of(id).clone(),
            sensor: identity.name.clone(),
            zone: identity.zone.clone(),
            health: if identity.is_zone() { Health::Online } else { state.health() },
            heard: state.heard().map(|heard| now.at(heard).wall),
            values: values.map(|(attr, value)| (schema.name(attr).to_owned(), value)).collect(),
        }
    }
}
