//! Which sensors a profile, or a `while` entry, is about.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::pattern::ZonePattern;
use crate::event::{Name, Zone};

/// A scope as a profile states it: every sensor in any of `parts`, on the gateways of `reach`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Area {
    reach: Box<[Reach]>,
    parts: Box<[Part]>,
}

/// Whose sensors a scope takes in: an entry of a profile's `gateway` key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Reach {
    /// This gateway.
    Here,
    /// One other gateway.
    Gateway(Box<Name>),
    /// Every other gateway.
    Elsewhere,
}

/// Which of a gateway's sensors a scope takes in: an entry of a profile's `zone` or `sensor` key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Part {
    Everywhere,
    Zone(Box<Zone>),
    Sensor(Box<Name>),
    /// Zones with a `*` in them. Other gateways are asked for its [widened](Part::widened) form.
    Pattern(ZonePattern),
}

/// One part on one gateway. Profiles are grouped by these for matching.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub reach: Reach,
    pub part: Part,
}

impl Area {
    /// An empty `reach` means this gateway, and empty `parts` mean all of its sensors.
    pub fn new(mut reach: Vec<Reach>, mut parts: Vec<Part>) -> Area {
        fn normalize<T: Ord>(items: &mut Vec<T>, default: T) {
            items.extend(items.is_empty().then_some(default));
            items.sort();
            items.dedup();
        }
        normalize(&mut reach, Reach::Here);
        normalize(&mut parts, Part::Everywhere);
        Area { reach: reach.into(), parts: parts.into() }
    }

    pub fn reach(&self) -> &[Reach] {
        &self.reach
    }

    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// An area that has all sensors which share a zone with one of this.
    pub fn with_neighbours(&self) -> Area {
        let names_sensors = self.parts.iter().any(|part| matches!(part, Part::Sensor(_)));
        let parts = if names_sensors { [Part::Everywhere].into() } else { self.parts.clone() };
        Area { reach: self.reach.clone(), parts }
    }

    /// Whether the area contains this sensor of this gateway.
    pub fn has_local(&self, sensor: &Name, zone: Option<&Zone>) -> bool {
        self.reach.contains(&Reach::Here)
            && self.parts.iter().any(|part| part.contains(sensor, zone))
    }

    pub fn places(&self) -> impl Iterator<Item = Place> + '_ {
        self.reach.iter().flat_map(|reach| {
            self.parts.iter().map(|part| Place { reach: reach.clone(), part: part.clone() })
        })
    }
}

impl Place {
    pub fn widened(&self) -> Place {
        Place { reach: self.reach.clone(), part: self.part.widened() }
    }
}

impl From<ZonePattern> for Part {
    fn from(pattern: ZonePattern) -> Part {
        pattern.exact().map_or(Part::Pattern(pattern), |zone| Part::Zone(Box::new(zone)))
    }
}

impl Part {
    /// The same, or for a pattern the narrowest part without a `*` that contains it.
    pub fn widened(&self) -> Part {
        match self {
            Part::Pattern(it) => it.stem().map(Box::new).map_or(Part::Everywhere, Part::Zone),
            other => other.clone(),
        }
    }

    pub fn contains(&self, sensor: &Name, zone: Option<&Zone>) -> bool {
        match self {
            Part::Everywhere => true,
            Part::Zone(outer) => zone.is_some_and(|zone| outer.covers(zone)),
            Part::Sensor(only) => **only == *sensor,
            Part::Pattern(pattern) => zone.is_some_and(|zone| pattern.covers(zone)),
        }
    }

    /// The parts that a sensor is in, but for patterns: everywhere, each zone down to its own, and itself.
    pub fn containing<'a>(
        sensor: &Name,
        zone: Option<&'a Zone>,
    ) -> impl Iterator<Item = Part> + use<'a> {
        Part::down_to(zone).chain([Part::Sensor(Box::new(sensor.clone()))])
    }

    /// Everywhere, then each zone down to `zone`.
    pub fn down_to(zone: Option<&Zone>) -> impl Iterator<Item = Part> {
        let zones = zone.into_iter().flat_map(Zone::lineage);
        std::iter::once(Part::Everywhere).chain(zones.map(|zone| Part::Zone(Box::new(zone))))
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Part::Everywhere => f.write_str("everywhere"),
            Part::Zone(zone) => write!(f, "zone {zone}"),
            Part::Sensor(sensor) => write!(f, "sensor {sensor}"),
            Part::Pattern(pattern) => write!(f, "zone {pattern}"),
        }
    }
}

impl fmt::Display for Area {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.parts.iter().map(Part::to_string).collect();
        f.write_str(&parts.join(", "))?;
        let gateways = self.reach.iter().map(|reach| match reach {
            Reach::Here => "this gateway",
            Reach::Gateway(name) => name,
            Reach::Elsewhere => "linked gateways",
        });
        match *self.reach {
            [Reach::Here] => Ok(()),
            _ => write!(f, " on {}", gateways.collect::<Vec<_>>().join(" and ")),
        }
    }
}
