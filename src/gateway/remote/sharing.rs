//! Which of this gateway's sensors the linked gateways may see.

use std::sync::Arc;

use smallvec::SmallVec;

use super::step::{SensorStep, StepCause};
use crate::event::{Attr, AttrSet, Schema, Value};
use crate::gateway::state::SensorState;
use crate::profile::Grant;
use crate::sensors::{Identity, PerSensor, SensorId};

/// Only a linked gateway has one.
pub(in crate::gateway) struct Sharing {
    zones: Grant,
    /// The sensors that others may have been told of, with the attributes that each offered then.
    shared: PerSensor<AttrSet>,
    revision: u64,
}

impl Sharing {
    pub fn new(zones: Grant) -> Sharing {
        Sharing { zones, shared: PerSensor::default(), revision: 0 }
    }

    pub fn set_zones(&mut self, zones: Grant) {
        self.zones = zones;
    }

    pub fn is_shared(&self, id: SensorId) -> bool {
        self.shared.get(id).is_some()
    }

    /// Grows when a shared sensor comes, goes, moves or reports a new attribute.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn note_move(&mut self, id: SensorId) {
        self.revision += u64::from(self.is_shared(id));
    }

    /// What others are told of a sensor's step, if they are told anything.
    pub fn step(
        &mut self,
        (id, sensor, state): (SensorId, &Arc<Identity>, &SensorState),
        cause: StepCause,
        rain: Option<&Value>,
        schema: &Schema,
    ) -> Option<SensorStep> {
        let (sensor, stale_after) = (sensor.clone(), state.stale_after());
        if cause == StepCause::Gone
            || !sensor.is_local()
            || !self.zones.covers(sensor.zone.as_ref())
        {
            self.shared.remove(id)?;
            self.revision += 1;
            return Some(SensorStep {
                sensor,
                values: SmallVec::new(),
                stale_after,
                cause: StepCause::Gone,
            });
        }
        let listed = self.shared.get_or_insert_with(id, || AttrSet::EMPTY);
        self.revision += u64::from(std::mem::replace(listed, state.offered()) != *listed);
        let values = state.values().of(state.values().attrs(), schema);
        let values = values.chain(rain.map(|rain| (Attr::RAIN, rain.clone()))).collect();
        Some(SensorStep { sensor, values, stale_after, cause })
    }
}
