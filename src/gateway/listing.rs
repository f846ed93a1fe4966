//! This gateway's own sensors, as lookups see them.

use super::sensor::Sensor;
use super::{Gateway, Health, Identity};
use crate::event::{Attr, AttrSet};

#[derive(Clone, Copy, Debug)]
pub struct Listing<'a> {
    pub sensor: &'a Identity,
    pub reports: AttrSet,
    pub health: Health,
    /// Whether other gateways may see it.
    pub is_shared: bool,
}

impl Sensor {
    /// The attributes that a profile about it can use.
    pub(super) fn offers(&self) -> AttrSet {
        let offers = self.reports.union(AttrSet::HEALTH);
        // `rain` comes with every sum of it, though a counter's first reading has none.
        if offers.contains(Attr::RAIN_1H) { offers.union(AttrSet::of(Attr::RAIN)) } else { offers }
    }
}

impl Gateway {
    /// In no particular order.
    pub fn listings(&self) -> impl Iterator<Item = Listing<'_>> {
        let sensors = self.sensors.iter().map(|(_, sensor)| sensor);
        sensors.filter(|sensor| sensor.identity.gateway.is_none()).map(|sensor| Listing {
            sensor: &sensor.identity,
            reports: sensor.offers(),
            health: sensor.health(),
            is_shared: sensor.linkage.shared,
        })
    }

    /// Grows when a shared sensor comes, goes, moves or reports a new attribute.
    pub fn shared_revision(&self) -> u64 {
        self.remote.revision
    }
}
