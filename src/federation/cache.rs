//! The last report of each sensor that has come by.
//!
//! The next report is compared with it, to see which bounds were crossed. Where this gateway gets
//! every report of a sensor, the cached one is also its present state, and serves as its snapshot.

use std::collections::BTreeSet;

use super::collections::{LinkSet, Map};
use super::wire::{EncodedReport, GatewayId, Place, Report, Scope};
use crate::gateway::MAX_LINKED_SENSORS;

pub(super) struct ReportCache {
    own_id: GatewayId,
    gateways: Map<GatewayId, Map<Box<str>, Cached>>,
    /// How many sensors those have in all.
    len: usize,
}

pub(super) struct Cached {
    pub report: EncodedReport,
    /// The sensor's zone, and the sensor itself.
    places: [Place; 2],
    /// The links that have asked for a snapshot, which this gateway has had to request in turn.
    pub awaited_by: LinkSet,
    /// Whether a snapshot has come by. Until then gateways further on may lack the sensor's state,
    /// as they ignore the reports that are resent after a break.
    pub has_snapshot: bool,
}

impl ReportCache {
    pub fn new(own_id: GatewayId) -> ReportCache {
        ReportCache { own_id, gateways: Map::default(), len: 0 }
    }

    pub fn get(&self, gateway: GatewayId, sensor: &str) -> Option<&Cached> {
        self.gateways.get(&gateway)?.get(sensor)
    }

    /// Makes a report its sensor's last, and returns the links that awaited a snapshot of it.
    pub fn update(
        &mut self,
        gateway: GatewayId,
        report: &Report,
        encoded: &EncodedReport,
        is_snapshot: bool,
    ) -> LinkSet {
        let sensors = self.gateways.entry(gateway).or_default();
        let mut new = Cached {
            report: encoded.clone(),
            places: report.places(),
            awaited_by: LinkSet::default(),
            has_snapshot: is_snapshot,
        };
        if report.is_gone() {
            self.len -= usize::from(sensors.remove(report.sensor).is_some());
        } else if let Some(earlier) = sensors.get_mut(report.sensor) {
            new.has_snapshot |= earlier.has_snapshot;
            return std::mem::replace(earlier, new).awaited_by;
        } else if self.len < MAX_LINKED_SENSORS || gateway == self.own_id {
            sensors.insert(report.sensor.into(), new);
            self.len += 1;
            if self.len == MAX_LINKED_SENSORS {
                tracing::warn!(
                    "links bring {MAX_LINKED_SENSORS} sensors; any more are neither filtered nor watched"
                );
            }
        }
        LinkSet::default()
    }

    pub fn forget(&mut self, gateway: GatewayId) {
        self.len -= self.gateways.remove(&gateway).map_or(0, |sensors| sensors.len());
    }

    pub fn sensor_names(&self, gateway: GatewayId) -> impl Iterator<Item = &str> {
        self.gateways.get(&gateway).into_iter().flat_map(Map::keys).map(|name| &**name)
    }

    pub fn gateways(&self) -> Vec<GatewayId> {
        self.gateways.keys().copied().collect()
    }

    /// The sensors of one gateway that lie in any of `scopes`.
    pub fn within(
        &mut self,
        gateway: GatewayId,
        scopes: &BTreeSet<Scope>,
    ) -> impl Iterator<Item = &mut Cached> {
        let places_on = |gateway| {
            let [first, last] = [Place::EVERYWHERE, Place::EVERYWHERE.last_within()]
                .map(|place| Scope { gateway, place });
            scopes.range(first..=last).map(|scope| scope.place)
        };
        let mut places: Vec<_> = places_on(gateway).chain(places_on(GatewayId::ANY)).collect();
        places.sort_unstable();
        let sensors = self.gateways.get_mut(&gateway).filter(|_| !places.is_empty());
        sensors.into_iter().flat_map(|sensors| sensors.values_mut()).filter(move |cached| {
            let [zone, sensor] = cached.places;
            zone.lineage().chain([sensor]).any(|place| places.binary_search(&place).is_ok())
        })
    }
}
