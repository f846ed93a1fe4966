//! Who lives where, and which zones each may watch with profiles of their own.

use std::collections::{BTreeMap, BTreeSet};

use super::area::Reach;
use super::preferences::Preferences;
use super::stay::Stay;
use crate::event::{Name, Zone};

/// The zones that someone may watch, each with all the zones inside it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grant {
    pub everywhere: bool,
    pub zones: Vec<Zone>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Occupant {
    /// A zone of this gateway. Other gateways may have a zone of the same name.
    pub home: Option<Zone>,
    /// Their `zones`, which hold at every gateway.
    pub grant: Grant,
    /// Their `zones_at`: what they may also watch at single other gateways.
    pub remote_grants: BTreeMap<Name, Grant>,
    /// The person's own name, such as "Ada Müller".
    pub name: Option<String>,
    pub preferences: Preferences,
    pub stay: Stay,
    /// Whether they are in a file that `occupants` names, so that they leave with their row.
    pub is_from_list: bool,
}

/// The `[occupant]` tables.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Occupants {
    pub named: BTreeMap<Name, Occupant>,
    /// What `[occupant."*"]` grants to all, whether they are named or not.
    pub everyone: Grant,
    /// The preferences in that table.
    pub defaults: Preferences,
    /// Who has not moved in yet, or has left. Files do not say: the site keeps it up to date.
    pub away: BTreeSet<Name>,
}

impl Grant {
    fn add(&mut self, other: &Grant) {
        self.everywhere |= other.everywhere;
        self.zones.extend_from_slice(&other.zones);
    }

    /// Whether it covers a sensor in `zone`. A sensor without a zone needs `everywhere`.
    pub fn covers(&self, zone: Option<&Zone>) -> bool {
        self.everywhere || zone.is_some_and(|zone| self.zones.iter().any(|own| own.covers(zone)))
    }
}

impl Occupants {
    pub fn home(&self, occupant: &str) -> Option<&Zone> {
        self.named.get(occupant).filter(|_| !self.is_away(occupant))?.home.as_ref()
    }

    pub fn is_away(&self, occupant: &str) -> bool {
        self.away.contains(occupant)
    }

    /// What the operator's files say. The occupant may have chosen otherwise.
    pub fn preferences(&self, occupant: &str) -> Preferences {
        let own = self.named.get(occupant).map(|own| own.preferences.clone());
        own.unwrap_or_default().or(&self.defaults)
    }

    /// All that an occupant may see at this gateway: their home, their zones and everyone's.
    pub fn grant(&self, occupant: &str) -> Grant {
        self.grant_at(occupant, &Reach::Here)
    }

    /// All that an occupant may see at each gateway of `reach`.
    pub fn grant_at(&self, occupant: &str, reach: &Reach) -> Grant {
        if self.is_away(occupant) {
            return Grant::default();
        }
        let mut grant = self.everyone.clone();
        let Some(own) = self.named.get(occupant) else { return grant };
        match reach {
            Reach::Here => grant.zones.extend(own.home.clone()),
            Reach::Gateway(name) => {
                own.remote_grants.get(&**name).into_iter().for_each(|it| grant.add(it))
            }
            Reach::Elsewhere => (),
        }
        grant.add(&own.grant);
        grant
    }
}
