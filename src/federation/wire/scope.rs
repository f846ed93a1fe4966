//! How subscriptions and reports name gateways, places and attributes.
//!
//! All three go by hashes. Where two places or attributes share a hash, more reports travel than
//! were asked for, never fewer.

use std::fmt;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::engine::{self, MAX_ATTRS};
use crate::event::{Attr, Schema};
use crate::profile::{Area, Part, Reach};
use crate::sensors::Identity;

/// How many attributes every gateway numbers alike. This is part of the link format.
pub const BUILT_IN: u8 = 17;

/// A gateway, as the hash of its name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GatewayId(#[serde(with = "postcard::fixint::le")] pub u64);

/// Everywhere, a zone or a sensor. A zone has sixteen bits for each of its first four levels, so
/// that a zone's bits begin with those of the zones around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place(#[serde(with = "postcard::fixint::le")] u64);

/// A place on one gateway, or on any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Scope {
    pub gateway: GatewayId,
    pub place: Place,
}

/// An attribute's number on a link: its own if it is built in, else a hash of its name.
pub type Slot = engine::Attr;

impl GatewayId {
    pub const ANY: GatewayId = GatewayId(0);

    pub fn of(name: &str) -> GatewayId {
        GatewayId(xxh3_64(name.as_bytes()).max(1))
    }
}

impl fmt::Debug for GatewayId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl Place {
    pub const EVERYWHERE: Place = Place(0);
    /// The first level of every sensor's place, and of no zone's.
    const SENSORS: u64 = 0xffff;

    pub fn of_zone(zone: Option<&str>) -> Place {
        let levels = zone.into_iter().flat_map(|zone| zone.split('/'));
        let bits = |(level, shift): (&str, u32)| {
            (1 + xxh3_64(level.as_bytes()) % (Place::SENSORS - 1)) << shift
        };
        Place(levels.zip([48, 32, 16, 0]).map(bits).sum())
    }

    pub fn of_sensor(name: &str) -> Place {
        Place(Place::SENSORS << 48 | xxh3_64(name.as_bytes()) >> 16 | 1)
    }

    /// Everywhere, then each place down to this one.
    pub fn lineage(self) -> impl Iterator<Item = Place> {
        let depth = 4 - self.0.trailing_zeros() / 16;
        (0..=depth).map(move |levels| Place(self.0 & !(!0u64).unbounded_shr(16 * levels)))
    }

    /// The last of the places within this one, which follow it in order.
    pub fn last_within(self) -> Place {
        Place(self.0 | !(!0u64).unbounded_shl(self.0.trailing_zeros() / 16 * 16))
    }
}

impl From<&Part> for Place {
    fn from(part: &Part) -> Place {
        match part {
            Part::Everywhere => Place::EVERYWHERE,
            Part::Zone(zone) => Place::of_zone(Some(zone)),
            Part::Sensor(name) => Place::of_sensor(name),
            Part::Pattern(pattern) => Place::of_zone(pattern.stem().as_deref()),
        }
    }
}

impl Scope {
    pub const EVERYTHING: Scope = Scope { gateway: GatewayId::ANY, place: Place::EVERYWHERE };

    pub fn of_sensor(sensor: &Identity) -> Scope {
        let gateway = sensor.gateway.as_ref().map_or(GatewayId::ANY, |name| GatewayId::of(name));
        Scope { gateway, place: Place::of_sensor(&sensor.name) }
    }

    /// This scope and all that contain it.
    pub fn around(self) -> impl Iterator<Item = Scope> {
        let gateways =
            [Some(GatewayId::ANY), Some(self.gateway).filter(|id| *id != GatewayId::ANY)];
        let within = move |gateway| self.place.lineage().map(move |place| Scope { gateway, place });
        gateways.into_iter().flatten().flat_map(within)
    }

    /// The parts of an area that lie on other gateways.
    pub fn remote_parts_of(area: &Area) -> impl Iterator<Item = Scope> + '_ {
        let gateways = area.reach().iter().filter_map(|reach| match reach {
            Reach::Here => None,
            Reach::Gateway(name) => Some(GatewayId::of(name)),
            Reach::Elsewhere => Some(GatewayId::ANY),
        });
        gateways.flat_map(|gateway| {
            area.parts().iter().map(move |part| Scope { gateway, place: part.into() })
        })
    }
}

pub fn declared_slot(name: &str) -> Slot {
    let spare = (MAX_ATTRS as u8 - BUILT_IN).into();
    engine::Attr(BUILT_IN + xxh3_64(name.as_bytes()).rem_euclid(spare) as u8)
}

pub fn slot_of(attr: engine::Attr, schema: &Schema) -> Slot {
    if attr.0 < BUILT_IN { attr } else { declared_slot(schema.name(Attr(attr.0))) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_lies_within_each_zone_above_it_and_no_other() {
        let place = |zone| Place::of_zone(Some(zone));
        let lineage: Vec<_> = place("a/1/101").lineage().collect();
        assert_eq!(lineage, [Place::EVERYWHERE, place("a"), place("a/1"), place("a/1/101")]);
        let within = |outer: Place, inner| (outer..=outer.last_within()).contains(&inner);
        assert!(within(place("a/1"), place("a/1/101")) && !within(place("a/1"), place("a/10")));
        assert!(within(Place::EVERYWHERE, Place::of_sensor("a")));
        assert!(!within(place("a"), Place::of_sensor("a")));
        assert_eq!(place("a/b/c/d/e"), place("a/b/c/d"));
    }

    #[test]
    fn the_attributes_that_travel_by_number_are_built_in() {
        let schema = Schema::default();
        assert_eq!(schema.name(Attr(BUILT_IN - 1)), "faulty");
    }
}
