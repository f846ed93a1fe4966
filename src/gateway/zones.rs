//! Zones as the subjects of alerts. One that a `per` asks for is registered like a sensor, so that
//! its alerts are kept like a sensor's, but it has no values and is in no list of sensors.

use std::collections::BTreeSet;

use super::Gateway;
use crate::sensors::{Identity, SensorId};
use crate::time::Now;

impl Gateway {
    /// Sees that the zones around these sensors are watched, as far as profiles ask for them.
    pub(super) fn admit_zones(&mut self, now: Now, sensors: impl IntoIterator<Item = SensorId>) {
        let around = |id| self.alerts.zones_around(self.registry.identity(id));
        for zone in BTreeSet::from_iter(sensors.into_iter().flat_map(around)) {
            let id = self.registry.add(Identity::of_zone(zone));
            self.admit(now, id);
        }
    }

    /// Drops the zones that nobody asks for, or that no sensor is in.
    pub(super) fn retire_idle_zones(&mut self, now: Now) {
        let idle = self.registry.zones().filter(|(zone, id)| self.alerts.is_idle_zone(*id, zone));
        for id in Vec::from_iter(idle.map(|(_, id)| id)) {
            self.drop_subject(now, id);
        }
    }
}
