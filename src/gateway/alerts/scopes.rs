//! Which sensors are in which of the places that profiles name.

use std::collections::hash_map::Entry::Occupied;
use std::sync::Arc;

use slab::Slab;
use smallvec::SmallVec;

use crate::engine::Scope;
use crate::event::Zone;
use crate::gateway::ids::Set;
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
    /// The scope of each `per`. Its members are zones.
    per: foldhash::HashMap<Arc<ZonePattern>, Scope>,
    has_new_per: bool,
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

    /// Watches the sensors of an area, or with `per` its zones. Those must then join.
    pub fn watch_subjects(&mut self, area: &Area, per: Option<&Arc<ZonePattern>>) -> ScopeList {
        let Some(per) = per else { return self.watch(area) };
        let scope = *self.per.entry(per.clone()).or_insert_with(|| {
            self.has_new_per = true;
            Scope(self.entries.insert(Entry::default()) as u32)
        });
        self.entries[scope.0 as usize].watchers += 1;
        ScopeList::from_slice(&[scope])
    }

    pub fn unwatch_subjects(&mut self, area: &Area, per: Option<&Arc<ZonePattern>>) {
        let Some(per) = per else { return self.unwatch(area) };
        let Some(&scope) = self.per.get(per) else { return };
        self.entries[scope.0 as usize].watchers -= 1;
        if self.entries[scope.0 as usize].watchers == 0 {
            let zones = self.entries.remove(scope.0 as usize).members;
            zones.into_iter().for_each(|id| self.around[id].retain(|it| *it != scope));
            self.per.remove(per);
        }
    }

    /// The scopes of subjects that are being watched.
    pub fn of_subjects(&self, area: &Area, per: Option<&Arc<ZonePattern>>) -> ScopeList {
        match per {
            Some(per) => self.per.get(per).into_iter().copied().collect(),
            None => area.places().filter_map(|place| self.find(&place)).collect(),
        }
    }

    /// Whether a `per` has come to be watched since the last call.
    pub fn take_has_new_per(&mut self) -> bool {
        std::mem::take(&mut self.has_new_per)
    }

    /// The zones around a sensor that some `per` asks for.
    pub fn zones_around(&self, sensor: &Identity) -> Vec<Zone> {
        let Some(zone) = sensor.zone.as_ref().filter(|_| sensor.is_local()) else {
            return Vec::new();
        };
        self.per.keys().filter_map(|per| per.zone_of(zone)).collect()
    }

    /// The sensors within a zone, on this gateway or on the others.
    pub fn within(&self, zone: &Zone, reach: Reach) -> impl Iterator<Item = SensorId> + '_ {
        let scope = self.find(&Place { reach, part: Part::Zone(Box::new(zone.clone())) });
        scope.into_iter().flat_map(|scope| &self.entries[scope.0 as usize].members).copied()
    }

    /// A zone may join again, for the scopes that have come since.
    fn join_zone(&mut self, id: SensorId, zone: &Zone) {
        for (_, scope) in
            self.per.iter().filter(|(per, _)| per.zone_of(zone).as_ref() == Some(zone))
        {
            if self.entries[scope.0 as usize].members.insert(id) {
                self.around.get_or_insert_with(id, SmallVec::new).push(*scope);
            }
        }
    }

    pub fn join(&mut self, id: SensorId, identity: &Identity) {
        if let Some(zone) = identity.as_zone() {
            return self.join_zone(id, zone);
        }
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
        if identity.is_zone() {
            let scopes = self.around.remove(id).into_iter().flatten();
            return scopes.for_each(|it| _ = self.entries[it.0 as usize].members.remove(&id));
        }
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

    /// The sensors in these scopes; one that is in several comes once for each.
    pub fn members<'a>(&'a self, scopes: &'a [Scope]) -> impl Iterator<Item = SensorId> + 'a {
        scopes.iter().flat_map(|scope| &self.entries[scope.0 as usize].members).copied()
    }
}
