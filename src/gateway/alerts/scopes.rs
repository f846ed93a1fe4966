//! Which sensors are in which of the places that profiles name.

use slab::Slab;
use smallvec::SmallVec;

use crate::engine::{Condition, Scope};
use crate::gateway::ids::Set;
use crate::gateway::sensors::Sensors;
use crate::profile::{Area, Part, Place, Reach};
use crate::sensors::{Identity, PerSensor, SensorId};

/// The scopes of one area, sorted.
pub(super) type ScopeList = SmallVec<[Scope; 2]>;

#[derive(Default)]
pub(super) struct Scopes {
    ids: foldhash::HashMap<Place, Scope>,
    entries: Slab<Entry>,
    around: PerSensor<SmallVec<[Scope; 6]>>,
}

#[derive(Default)]
struct Entry {
    members: Set<SensorId>,
    /// How many profiles and `while` entries name it. While none does, its members do not list it.
    watchers: u32,
}

pub(super) fn places_of(identity: &Identity) -> impl Iterator<Item = Place> + '_ {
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
        if entry.watchers == 0 && entry.members.is_empty() {
            self.entries.remove(scope.0 as usize);
            self.ids.remove(place);
        }
    }

    pub fn watch(&mut self, area: &Area) -> ScopeList {
        let watch = |place| {
            let scope = self.open(place);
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
        for place in places_of(identity) {
            let scope = self.open(place);
            let entry = &mut self.entries[scope.0 as usize];
            entry.members.insert(id);
            let around = self.around.get_or_insert_with(id, SmallVec::new);
            around.extend((entry.watchers > 0).then_some(scope));
        }
    }

    pub fn leave(&mut self, id: SensorId, identity: &Identity) {
        for place in places_of(identity) {
            let Some(scope) = self.find(&place) else { continue };
            self.entries[scope.0 as usize].members.remove(&id);
            self.tidy(&place, scope);
        }
        self.around.remove(id);
    }

    pub fn find(&self, place: &Place) -> Option<Scope> {
        self.ids.get(place).copied()
    }

    pub fn is_watched(&self, place: &Place) -> bool {
        self.find(place).is_some_and(|scope| self.entries[scope.0 as usize].watchers > 0)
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
