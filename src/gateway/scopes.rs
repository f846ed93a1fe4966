//! Which sensors are in which of the places that profiles name.

use slab::Slab;
use smallvec::SmallVec;

use super::sensor::{Identity, Sensor};
use super::{SensorId, Set};
use crate::engine::Scope;
use crate::profile::{Area, Part, Place, Reach};

/// The scopes of one area, sorted.
pub(super) type ScopeList = SmallVec<[Scope; 2]>;

#[derive(Default)]
pub(super) struct Scopes {
    ids: foldhash::HashMap<Place, Scope>,
    entries: Slab<Entry>,
}

#[derive(Default)]
struct Entry {
    members: Set<SensorId>,
    /// How many profiles and `while` entries name it. While none does, its members do not list it.
    watchers: u32,
}

/// Whether a sensor is in an area with these scopes.
pub(super) fn is_within(sensor: &Sensor, scopes: &[Scope]) -> bool {
    sensor.scopes.iter().any(|scope| scopes.binary_search(scope).is_ok())
}

fn places_of(identity: &Identity) -> impl Iterator<Item = Place> + '_ {
    let reach = match &identity.gateway {
        None => vec![Reach::Here],
        Some(gateway) => vec![Reach::Gateway(gateway.clone()), Reach::Elsewhere],
    };
    reach.into_iter().flat_map(|reach| {
        let parts = Part::around(&identity.name, identity.zone.as_ref());
        parts.map(move |part| Place { reach: reach.clone(), part })
    })
}

impl Scopes {
    fn open(&mut self, place: Place) -> (Scope, &mut Entry) {
        let entries = &mut self.entries;
        let scope = *self
            .ids
            .entry(place)
            .or_insert_with(|| Scope(entries.insert(Entry::default()) as u32));
        (scope, &mut entries[scope.0 as usize])
    }

    /// Changes the entry of `place`, and drops it if that leaves it unused.
    fn reduce(&mut self, place: &Place, change: impl FnOnce(Scope, &mut Entry)) {
        let Some(&scope) = self.ids.get(place) else { return };
        let entry = &mut self.entries[scope.0 as usize];
        change(scope, entry);
        if entry.watchers == 0 && entry.members.is_empty() {
            self.entries.remove(scope.0 as usize);
            self.ids.remove(place);
        }
    }

    pub fn watch(&mut self, area: &Area, sensors: &mut Slab<Sensor>) -> ScopeList {
        let watch = |place| {
            let (scope, entry) = self.open(place);
            entry.watchers += 1;
            if entry.watchers == 1 {
                entry.members.iter().for_each(|id| sensors[id.index()].scopes.push(scope));
            }
            scope
        };
        let mut scopes: ScopeList = area.places().map(watch).collect();
        scopes.sort_unstable();
        scopes
    }

    pub fn unwatch(&mut self, area: &Area, sensors: &mut Slab<Sensor>) {
        for place in area.places() {
            self.reduce(&place, |scope, entry| {
                entry.watchers -= 1;
                if entry.watchers == 0 {
                    for id in &entry.members {
                        sensors[id.index()].scopes.retain(|listed| *listed != scope);
                    }
                }
            });
        }
    }

    pub fn join(&mut self, id: SensorId, sensor: &mut Sensor) {
        for place in places_of(&sensor.identity) {
            let (scope, entry) = self.open(place);
            entry.members.insert(id);
            sensor.scopes.extend((entry.watchers > 0).then_some(scope));
        }
    }

    pub fn leave(&mut self, id: SensorId, sensor: &mut Sensor) {
        for place in places_of(&sensor.identity) {
            self.reduce(&place, |_, entry| _ = entry.members.remove(&id));
        }
        sensor.scopes.clear();
    }

    pub fn find(&self, place: &Place) -> Option<Scope> {
        self.ids.get(place).copied()
    }

    /// Whether any profile would watch such a sensor.
    pub fn is_watched(&self, identity: &Identity) -> bool {
        places_of(identity).any(|place| self.has_watchers(&place))
    }

    pub fn has_watchers(&self, place: &Place) -> bool {
        self.entry(place).is_some_and(|entry| entry.watchers > 0)
    }

    pub fn members_of(&self, place: &Place) -> impl Iterator<Item = SensorId> + use<'_> {
        self.entry(place).into_iter().flat_map(|entry| &entry.members).copied()
    }

    fn entry(&self, place: &Place) -> Option<&Entry> {
        self.find(place).map(|scope| &self.entries[scope.0 as usize])
    }

    /// The sensors in these scopes; one that is in several comes once for each.
    pub fn members<'a>(&'a self, scopes: &'a [Scope]) -> impl Iterator<Item = SensorId> + 'a {
        scopes.iter().flat_map(|scope| &self.entries[scope.0 as usize].members).copied()
    }
}
