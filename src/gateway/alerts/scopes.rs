//! Which sensors are in which of the places that profiles name.

use std::collections::hash_map::Entry::Occupied;

use slab::Slab;
use smallvec::SmallVec;

use crate::engine::{Condition, Scope};
use crate::gateway::ids::Set;
use crate::gateway::sensors::Sensors;
use crate::profile::{Area, Part, Place, Reach, ZonePattern};
use crate::sensors::{Identity, PerSensor, SensorId};

/// The scopes of one area, sorted.
pub(super) type ScopeList = SmallVec<[Scope; 2]>;

#[derive(Default)]
pub(super) struct Scopes {
    ids: foldhash::HashMap<Place, Scope>,
    entries: Slab<Entry>,
    around: PerSensor<SmallVec<[Scope; 6]>>,
    /// The watched patterns, under the widened form of their places.
    patterns: foldhash::HashMap<Place, Vec<(ZonePattern, Scope)>>,
}

#[derive(Default)]
struct Entry {
    members: Set<SensorId>,
    /// How many profiles and `while` entries name it. While none does, its members do not list it.
    watchers: u32,
}

/// The places that a sensor is in, but for patterns.
fn places_of(identity: &Identity) -> impl Iterator<Item = Place> + '_ {
    let reach = match &identity.gateway {
        None => vec![Reach::Here],
        Some(gateway) => vec![Reach::Gateway(gateway.clone()), Reach::Elsewhere],
    };
    reach.into_iter().flat_map(|reach| {
        let parts = Part::containing(&identity.name, identity.zone.as_ref());
        parts.map(move |part| Place { reach: reach.clone(), part })
    })
}

impl Scopes {
    fn open(&mut self, place: Place) -> Scope {
        let add = || Scope(self.entries.insert(Entry::default()) as u32);
        *self.ids.entry(place).or_insert_with(add)
    }

    /// Drops the entry of `place` if it is unused.
    fn tidy(&mut self, place: &Place, scope: Scope) {
        let entry = &self.entries[scope.0 as usize];
        let is_pattern = matches!(place.part, Part::Pattern(_));
        if entry.watchers > 0 || !(is_pattern || entry.members.is_empty()) {
            return;
        }
        self.entries.remove(scope.0 as usize);
        self.ids.remove(place);
        if is_pattern && let Occupied(mut patterns) = self.patterns.entry(place.widened()) {
            patterns.get_mut().retain(|(_, other)| *other != scope);
            if patterns.get().is_empty() {
                patterns.remove();
            }
        }
    }

    /// Like [`Scopes::open`], for a place that may be a pattern which nobody has watched so far.
    fn open_with_members(&mut self, place: Place) -> Scope {
        let (Part::Pattern(pattern), None) = (&place.part, self.find(&place)) else {
            return self.open(place);
        };
        let members = self.members(&self.making_up(&place)).collect();
        let scope = self.open(place.clone());
        self.entries[scope.0 as usize].members = members;
        self.patterns.entry(place.widened()).or_default().push((pattern.clone(), scope));
        scope
    }

    /// The scopes whose members are the sensors of `place`, whether or not it is watched.
    pub fn making_up(&self, place: &Place) -> Vec<Scope> {
        let (Part::Pattern(pattern), None) = (&place.part, self.find(place)) else {
            return self.find(place).into_iter().collect();
        };
        let fits = |part: &Part| matches!(part, Part::Zone(zone) if pattern.covers(zone));
        let zones = self.ids.iter().filter(|(it, _)| it.reach == place.reach && fits(&it.part));
        zones.map(|(_, scope)| *scope).collect()
    }

    /// The scopes of the watched patterns that cover a sensor.
    fn patterns_around<'a>(&'a self, identity: &'a Identity) -> impl Iterator<Item = Scope> + 'a {
        let zone = identity.zone.as_ref().filter(|_| !self.patterns.is_empty());
        zone.into_iter().flat_map(move |zone| {
            let near = places_of(identity).filter_map(|place| self.patterns.get(&place)).flatten();
            near.filter(|(pattern, _)| pattern.covers(zone)).map(|(_, scope)| *scope)
        })
    }

    pub fn watch(&mut self, area: &Area) -> ScopeList {
        let watch = |place| {
            let scope = self.open_with_members(place);
            let entry = &mut self.entries[scope.0 as usize];
            entry.watchers += 1;
            if entry.watchers == 1 {
                entry.members.iter().for_each(|id| self.around[*id].push(scope));
            }
            scope
        };
        let mut scopes: ScopeList = area.places().map(watch).collect();
        scopes.sort_unstable();
        scopes
    }

    pub fn unwatch(&mut self, area: &Area) {
        for place in area.places() {
            let Some(scope) = self.find(&place) else { continue };
            let entry = &mut self.entries[scope.0 as usize];
            entry.watchers -= 1;
            if entry.watchers == 0 {
                entry.members.iter().for_each(|id| self.around[*id].retain(|it| *it != scope));
            }
            self.tidy(&place, scope);
        }
    }

    pub fn join(&mut self, id: SensorId, identity: &Identity) {
        let mut scopes: SmallVec<[_; 8]> = self.patterns_around(identity).collect();
        scopes.extend(places_of(identity).map(|place| self.open(place)));
        for scope in scopes {
            let entry = &mut self.entries[scope.0 as usize];
            entry.members.insert(id);
            let around = self.around.get_or_insert_with(id, SmallVec::new);
            around.extend((entry.watchers > 0).then_some(scope));
        }
    }

    pub fn leave(&mut self, id: SensorId, identity: &Identity) {
        for scope in Vec::from_iter(self.patterns_around(identity)) {
            self.entries[scope.0 as usize].members.remove(&id);
        }
        for place in places_of(identity) {
            let Some(scope) = self.find(&place) else { continue };
            self.entries[scope.0 as usize].members.remove(&id);
            self.tidy(&place, scope);
        }
        self.around.remove(id);
    }

    fn find(&self, place: &Place) -> Option<Scope> {
        self.ids.get(place).copied()
    }

    pub fn is_watched(&self, place: &Place) -> bool {
        self.find(place).is_some_and(|scope| self.entries[scope.0 as usize].watchers > 0)
    }

    /// Whether some profile would watch such a sensor.
    pub fn would_watch(&self, identity: &Identity) -> bool {
        places_of(identity).any(|place| self.is_watched(&place))
            || self.patterns_around(identity).next().is_some()
    }

    /// The scopes around a sensor that some profile watches.
    #[inline]
    pub fn around(&self, id: SensorId) -> &[Scope] {
        self.around.get(id).map_or(&[], |scopes| scopes)
    }

    /// Whether a sensor is in an area with these scopes.
    pub fn contains(&self, area: &ScopeList, id: SensorId) -> bool {
        self.around(id).iter().any(|scope| area.binary_search(scope).is_ok())
    }

    /// The sensors in these scopes whose state is current and meets a condition.
    pub fn meeting<'a>(
        &'a self,
        scopes: &'a [Scope],
        condition: &'a Condition,
        sensors: Sensors<'a>,
    ) -> impl Iterator<Item = SensorId> + 'a {
        self.members(scopes)
            .filter(move |id| sensors.meets(*id, condition) && sensors.is_current(*id))
    }

    /// The sensors in these scopes; one that is in several comes once for each.
    pub fn members<'a>(&'a self, scopes: &'a [Scope]) -> impl Iterator<Item = SensorId> + 'a {
        scopes.iter().flat_map(|scope| &self.entries[scope.0 as usize].members).copied()
    }
}
