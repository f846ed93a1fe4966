//! Who lives where, and which zones each may watch with profiles of their own.

use std::collections::BTreeMap;

use crate::event::{Name, Zone};

/// The zones that someone may watch, each with all the zones inside it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grant {
    pub everywhere: bool,
    pub zones: Vec<Zone>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Occupant {
    pub home: Option<Zone>,
    pub grant: Grant,
}

/// The `[occupant]` tables.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Occupants {
    pub named: BTreeMap<Name, Occupant>,
    /// What `[occupant."*"]` grants to all, whether they are named or not.
    pub everyone: Grant,
}

impl Grant {
    /// Whether it covers a sensor in `zone`. A sensor without a zone needs `everywhere`.
    pub fn covers(&self, zone: Option<&Zone>) -> bool {
        self.everywhere || zone.is_some_and(|zone| self.zones.iter().any(|own| own.covers(zone)))
    }
}

impl Occupants {
    pub fn home(&self, occupant: &str) -> Option<&Zone> {
        self.named.get(occupant)?.home.as_ref()
    }

    /// All that an occupant may see: their home, their zones and everyone's.
    pub fn grant(&self, occupant: &str) -> Grant {
        let mut grant = self.everyone.clone();
        if let Some(own) = self.named.get(occupant) {
            grant.everywhere |= own.grant.everywhere;
            grant.zones.extend(own.home.iter().chain(&own.grant.zones).cloned());
        }
        grant
    }
}
