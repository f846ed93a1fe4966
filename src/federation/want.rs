//! What one gateway asks of the others. A want holds nothing of a profile but its conditions.
//!
//! Gateways, places and declared attributes are named by hashes. Where two places or attributes
//! share one, more travels than was meant, never less.

use std::fmt;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use crate::engine::{self, Condition, Expr, Intervals, Key, MAX_ATTRS, Term, Test};
use crate::event::{Attr, Schema};
use crate::gateway::Interest;
use crate::profile::{Area, Clause, Notify, Part, Reach};
use crate::time::Span;

/// The attributes that every gateway numbers alike. This is part of the link format.
pub(super) const BUILT_IN: u8 = 17;
/// A test with more intervals than this travels as the one interval around them all.
const MAX_INTERVALS: usize = 64;

/// A gateway, as the hash of its name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GatewayId(#[serde(with = "postcard::fixint::le")] pub u64);

/// Everywhere, a zone or a sensor. A zone has sixteen bits for each of its first four levels, so
/// that a place begins with those around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place(#[serde(with = "postcard::fixint::le")] u64);

/// A place on one gateway, or on any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Scope {
    pub gateway: GatewayId,
    pub place: Place,
}

/// An attribute's number in wants: its own if it is built in, else one drawn from its name.
pub type Slot = engine::Attr;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Want {
    /// Every step of every shared sensor: event forwarding.
    All,
    /// Every step of a sensor that has this attribute: what its rendezvous node asks.
    Kind(Slot),
    /// The steps in which a value passes between `key - 1` and `key`.
    Bound { scope: Scope, slot: Slot, key: Key },
    /// The steps after which a condition of one term is true.
    Match { scope: Scope, condition: Condition },
}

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
    /// No zone has this as its first level.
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

    /// The greatest of the places within this one.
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
        }
    }
}

impl Scope {
    pub const EVERYTHING: Scope = Scope { gateway: GatewayId::ANY, place: Place::EVERYWHERE };

    /// The scopes that take in all of this one, itself among them.
    pub fn around(self) -> impl Iterator<Item = Scope> {
        let gateways =
            [Some(GatewayId::ANY), Some(self.gateway).filter(|id| *id != GatewayId::ANY)];
        let within = move |gateway| self.place.lineage().map(move |place| Scope { gateway, place });
        gateways.into_iter().flatten().flat_map(within)
    }

    /// The parts of an area that lie on other gateways.
    pub(super) fn all_of(area: &Area) -> impl Iterator<Item = Scope> + '_ {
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

pub(super) fn declared_slot(name: &str) -> Slot {
    let spare = (MAX_ATTRS as u8 - BUILT_IN).into();
    engine::Attr(BUILT_IN + xxh3_64(name.as_bytes()).rem_euclid(spare) as u8)
}

fn slot_of(attr: engine::Attr, schema: &Schema) -> Slot {
    if attr.0 < BUILT_IN { attr } else { declared_slot(schema.name(Attr(attr.0))) }
}

impl Want {
    /// The gateway that it is about, which may be any.
    pub fn gateway(&self) -> GatewayId {
        match self {
            Want::All | Want::Kind(_) => GatewayId::ANY,
            Want::Bound { scope, .. } | Want::Match { scope, .. } => scope.gateway,
        }
    }

    /// The attributes without which no step is wanted by it, as a mask.
    pub(super) fn needs(&self) -> u64 {
        match self {
            Want::All => 0,
            Want::Kind(slot) | Want::Bound { slot, .. } => slot.bit(),
            Want::Match { condition, .. } => condition.attrs(),
        }
    }

    /// Whether it is within the limits that [`wants_of`] keeps to.
    pub(super) fn is_well_formed(&self) -> bool {
        match self {
            Want::All => true,
            Want::Kind(slot) | Want::Bound { slot, .. } => slot.bit() != 0,
            Want::Match { condition, .. } => {
                let is_small = |test: Test| test.ranges().len() <= MAX_INTERVALS;
                condition.terms().count() == 1
                    && condition.attrs() != 0
                    && condition.terms().flat_map(Term::tests).all(is_small)
            }
        }
    }
}

/// What must travel for a profile to act as if its sensors were local. With `crossings` off, each
/// condition is asked for whole.
pub(super) fn wants_of(interest: &Interest, schema: &Schema, crossings: bool) -> Vec<Want> {
    let profile = &interest.profile;
    let mut asked = Asked { schema, crossings, wants: Vec::new() };
    // These can notify at a moment that no reading chose, and should then show the latest values.
    let notifies_later = profile.repeat.is_some()
        || profile.during.is_some()
        || !profile.whiles.is_empty()
        || interest.paused;
    for scope in Scope::all_of(&profile.area) {
        let known = asked.wants.len();
        if profile.notify == Notify::Changes {
            let clauses = std::iter::once(&profile.when).chain(&profile.until);
            clauses.for_each(|clause| asked.changes(scope, clause));
        }
        if profile.notify == Notify::Every || profile.hold > Span::ZERO || notifies_later {
            asked.matches(scope, &profile.when);
        }
        if let Some(until) = profile.until.as_ref().filter(|_| notifies_later) {
            asked.lingering(scope, &profile.when, until);
        }
        asked.at_least_presence(scope, known);
    }
    for entry in &profile.whiles {
        for scope in Scope::all_of(&entry.area) {
            let known = asked.wants.len();
            asked.changes(scope, &entry.when);
            asked.at_least_presence(scope, known);
        }
    }
    asked.wants
}

struct Asked<'a> {
    schema: &'a Schema,
    crossings: bool,
    wants: Vec<Want>,
}

impl Asked<'_> {
    fn changes(&mut self, scope: Scope, clause: &Clause) {
        if !self.crossings {
            return self.matches(scope, clause);
        }
        let bound = |(attr, key)| Want::Bound { scope, slot: slot_of(attr, self.schema), key };
        self.wants.extend(clause.condition().bounds().map(bound));
    }

    fn matches(&mut self, scope: Scope, clause: &Clause) {
        for term in clause.condition().terms() {
            self.all_of(scope, term.tests().map(|test| (test.attr, test.intervals())));
        }
    }

    /// Asks for the states in which `until` may hold an alert up: where a test of one of its terms
    /// fails. That a value is missing cannot be tested, so where one may be, it asks for all.
    fn lingering(&mut self, scope: Scope, when: &Clause, until: &Clause) {
        let present = when.condition().terms().fold(!0, |attrs, term| attrs & term.attrs());
        match until.condition().terms().find(|term| term.attrs() & !present == 0) {
            Some(term) => term
                .tests()
                .for_each(|test| self.all_of(scope, [(test.attr, test.intervals().complement())])),
            None => self.all_of(scope, [(engine::Attr(Attr::FAULTY.0), Intervals::between(0, 1))]),
        }
    }

    fn all_of(&mut self, scope: Scope, tests: impl IntoIterator<Item = (engine::Attr, Intervals)>) {
        let (mut taken, mut kept) = (0, SmallVec::<[Expr; 4]>::new());
        for (attr, mut keys) in tests {
            let slot = slot_of(attr, self.schema);
            if keys.iter().len() > MAX_INTERVALS {
                let ends = || keys.iter().flat_map(|range| [*range.start(), *range.end()]);
                keys = Intervals::between(ends().min().unwrap_or(0), ends().max().unwrap_or(0));
            }
            // Of two attributes in one slot, only one can be tested on the way.
            if taken & slot.bit() == 0 {
                taken |= slot.bit();
                kept.push(Expr::Test(slot, keys));
            }
        }
        let condition = Condition::new(&Expr::All(kept.into_vec())).ok();
        let want = condition.map(|condition| Want::Match { scope, condition });
        self.wants.extend(want.filter(Want::is_well_formed));
    }

    /// Any want in a scope brings word of sensors and attributes that come and go there.
    fn at_least_presence(&mut self, scope: Scope, known: usize) {
        if self.wants.len() == known {
            self.wants.push(Want::Bound { scope, slot: engine::Attr(Attr::ONLINE.0), key: 1 });
        }
    }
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
