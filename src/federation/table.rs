//! A set of wants: those of this gateway's profiles, or those that came over one link.

use std::collections::BTreeMap;

use slab::Slab;
use smallvec::SmallVec;

use super::Map;
use super::report::Passage;
use super::want::{GatewayId, Scope, Slot, Want};
use crate::engine::{self, Condition, Engine, Id, Key};

/// The most wants that one link may leave here, and the most bounds in one scope.
pub const MAX_WANTS: usize = 100_000;
const MAX_BOUNDS: usize = 8192;

/// A want that is inserted twice is there until it has been removed twice.
#[derive(Default)]
pub(super) struct Table {
    pub all: bool,
    /// A mask of slots.
    pub kinds: u64,
    /// Each list is sorted.
    bounds: Map<Scope, SmallVec<[Bound; 1]>>,
    bound_count: usize,
    /// Few links have any, and an engine is not small.
    matches: Option<Box<Matches>>,
}

#[derive(Clone, Copy)]
struct Bound {
    key: Key,
    count: u32,
    slot: Slot,
}

#[derive(Default)]
struct Matches {
    engine: Engine,
    entries: Slab<(Scope, Condition, u32)>,
    ids: Map<(Scope, Condition), u32>,
    /// Each scope's number in the engine.
    scopes: BTreeMap<Scope, usize>,
    /// How many entries each such number has.
    sizes: Slab<u32>,
    /// Entries since the engine last indexed all. Covering scans those one by one.
    unindexed: usize,
}

fn search(bounds: &[Bound], slot: Slot, key: Key) -> Result<usize, usize> {
    bounds.binary_search_by_key(&(slot, key), |bound| (bound.slot, bound.key))
}

impl Table {
    pub fn len(&self) -> usize {
        let matches = self.matches.as_ref().map_or(0, |matches| matches.entries.len());
        usize::from(self.all) + self.kinds.count_ones() as usize + self.bound_count + matches
    }

    pub fn has_room_for(&self, want: &Want) -> bool {
        let crowded = |scope| self.bounds.get(scope).is_some_and(|list| list.len() >= MAX_BOUNDS);
        self.len() < MAX_WANTS && !matches!(want, Want::Bound { scope, .. } if crowded(scope))
    }

    pub fn contains(&self, want: &Want) -> bool {
        match want {
            Want::All => self.all,
            Want::Kind(slot) => self.kinds & slot.bit() != 0,
            Want::Bound { scope, slot, key } => {
                self.bounds.get(scope).is_some_and(|list| search(list, *slot, *key).is_ok())
            }
            Want::Match { scope, condition } => (self.matches.as_ref())
                .is_some_and(|matches| matches.ids.contains_key(&(*scope, condition.clone()))),
        }
    }

    pub fn insert(&mut self, want: &Want) {
        match *want {
            Want::All => self.all = true,
            Want::Kind(slot) => self.kinds |= slot.bit(),
            Want::Bound { scope, slot, key } => {
                let list = self.bounds.entry(scope).or_default();
                match search(list, slot, key) {
                    Ok(at) => list[at].count += 1,
                    Err(at) => {
                        list.insert(at, Bound { key, count: 1, slot });
                        self.bound_count += 1;
                    }
                }
            }
            Want::Match { scope, ref condition } => {
                self.matches.get_or_insert_default().insert(scope, condition);
            }
        }
    }

    /// Tells whether that was the last of it.
    pub fn remove(&mut self, want: &Want) -> bool {
        let before = self.len();
        match *want {
            Want::All => self.all = false,
            Want::Kind(slot) => self.kinds &= !slot.bit(),
            Want::Bound { scope, slot, key } => {
                let Some(list) = self.bounds.get_mut(&scope) else { return false };
                let Ok(at) = search(list, slot, key) else { return false };
                list[at].count -= 1;
                if list[at].count == 0 {
                    list.remove(at);
                    self.bound_count -= 1;
                }
                if list.is_empty() {
                    self.bounds.remove(&scope);
                }
            }
            Want::Match { scope, ref condition } => {
                self.matches.iter_mut().for_each(|matches| matches.remove(scope, condition));
                self.matches.take_if(|matches| matches.entries.is_empty());
            }
        }
        self.len() < before
    }

    pub fn iter(&self) -> impl Iterator<Item = Want> + '_ {
        let bounds = self.bounds.iter().flat_map(|(&scope, list)| {
            list.iter().map(move |&Bound { slot, key, .. }| Want::Bound { scope, slot, key })
        });
        let matches = self
            .matches
            .iter()
            .flat_map(|matches| matches.entries.iter().map(|(id, _)| matches.want(Id(id as u32))));
        let wide = self.all.then_some(Want::All).into_iter();
        wide.chain(Slot::each(self.kinds).map(Want::Kind)).chain(bounds).chain(matches)
    }

    /// Whether a different want here asks for all that `want` does. [`Want::All`] is left out of
    /// this, and without `conditions` so is the covering of one condition by another.
    pub fn covers(&self, want: &Want, conditions: bool) -> bool {
        match (want, &self.matches) {
            (Want::All | Want::Kind(_), _) => false,
            _ if self.kinds & want.needs() != 0 => true,
            (Want::Match { scope, condition }, Some(matches)) if conditions => {
                let mut found = Vec::new();
                matches.engine.covering(&matches.numbers(scope.around()), condition, &mut found);
                found.into_iter().any(|id| matches.want(id) != *want)
            }
            _ => false,
        }
    }

    /// The other wants here that `want` covers.
    pub fn covered_by(&self, want: &Want, conditions: bool) -> Vec<Want> {
        let mut covered: Vec<_> = match (want, &self.matches) {
            (Want::All, _) => self.iter().collect(),
            (Want::Kind(slot), _) => {
                self.iter().filter(|inner| inner.needs() & slot.bit() != 0).collect()
            }
            (Want::Match { scope, condition }, Some(matches)) if conditions => {
                let mut found = Vec::new();
                matches.engine.covered_by(&matches.numbers_within(*scope), condition, &mut found);
                found.into_iter().map(|id| matches.want(id)).collect()
            }
            _ => Vec::new(),
        };
        covered.retain(|inner| inner != want);
        covered
    }

    /// Whether it has a bound or a condition in any of these scopes.
    pub fn names_any(&self, scopes: &[Scope]) -> bool {
        let has_match = |scope| self.matches.as_ref().is_some_and(|m| m.scopes.contains_key(scope));
        scopes.iter().any(|scope| self.bounds.contains_key(scope) || has_match(scope))
    }

    /// Whether it could want any step of a sensor in these scopes.
    pub fn watches(&self, scopes: &[Scope]) -> bool {
        self.all || self.kinds != 0 || self.names_any(scopes)
    }

    /// Whether it wants this step. Without `crossings`, a condition also wants the step that
    /// leaves it.
    pub fn wants(&mut self, passage: &Passage, crossings: bool) -> bool {
        if passage.is_remarkable {
            return self.watches(&passage.scopes);
        }
        if self.all || self.kinds & passage.after.attrs() != 0 {
            return true;
        }
        let is_crossed = |list: &SmallVec<[Bound; 1]>| {
            passage.moves.iter().any(|&(slot, low, high)| {
                let above = list.partition_point(|bound| (bound.slot, bound.key) <= (slot, low));
                list.get(above).is_some_and(|bound| bound.slot == slot && bound.key <= high)
            })
        };
        if passage.scopes.iter().filter_map(|scope| self.bounds.get(scope)).any(is_crossed) {
            return true;
        }
        let Some(matches) = &mut self.matches else { return false };
        let (scopes, mut found) = (matches.numbers(passage.scopes.iter().copied()), Vec::new());
        matches.engine.matches(&scopes, &passage.after, &mut found);
        if !crossings {
            matches.engine.matches(&scopes, &passage.before(), &mut found);
        }
        !found.is_empty() || passage.shares_a_slot && !scopes.is_empty()
    }

    /// The bytes that it holds on the heap, near enough.
    pub fn memory_usage(&self) -> usize {
        fn map_bytes<K, V>(map: &Map<K, V>) -> usize {
            map.capacity() * 8 / 7 * (size_of::<(K, V)>() + 1)
        }
        let spilled = self.bounds.values().filter(|list| list.spilled());
        let lists: usize = spilled.map(|list| list.capacity() * size_of::<Bound>()).sum();
        let matches = self.matches.as_ref().map_or(0, |matches| {
            let Matches { engine, entries, ids, scopes, sizes, .. } = &**matches;
            let conditions: usize = entries.iter().map(|(_, entry)| entry.1.memory_usage()).sum();
            engine.memory_usage()
                + entries.capacity() * size_of::<(Scope, Condition, u32)>()
                + conditions
                + map_bytes(ids)
                + scopes.len() * size_of::<(Scope, usize)>() * 3 / 2
                + sizes.capacity() * 2 * size_of::<usize>()
        });
        map_bytes(&self.bounds) + lists + matches
    }
}

impl Matches {
    fn insert(&mut self, scope: Scope, condition: &Condition) {
        let id = *self.ids.entry((scope, condition.clone())).or_insert_with(|| {
            let id = self.entries.insert((scope, condition.clone(), 0)) as u32;
            let number = *self.scopes.entry(scope).or_insert_with(|| self.sizes.insert(0));
            self.sizes[number] += 1;
            self.engine.insert(engine::Scope(number as u32), Id(id), condition);
            self.unindexed += 1;
            if self.unindexed > 256 + self.entries.len() / 64 {
                self.unindexed = 0;
                self.engine.settle();
            }
            id
        });
        self.entries[id as usize].2 += 1;
    }

    fn remove(&mut self, scope: Scope, condition: &Condition) {
        let key = (scope, condition.clone());
        let (Some(&id), Some(&number)) = (self.ids.get(&key), self.scopes.get(&scope)) else {
            return;
        };
        self.entries[id as usize].2 -= 1;
        if self.entries[id as usize].2 > 0 {
            return;
        }
        self.ids.remove(&key);
        self.entries.remove(id as usize);
        self.engine.remove(engine::Scope(number as u32), Id(id), condition);
        self.sizes[number] -= 1;
        if self.sizes[number] == 0 {
            self.sizes.remove(number);
            self.scopes.remove(&scope);
        }
    }

    fn want(&self, Id(id): Id) -> Want {
        let (scope, condition, _) = &self.entries[id as usize];
        Want::Match { scope: *scope, condition: condition.clone() }
    }

    fn numbers(&self, scopes: impl Iterator<Item = Scope>) -> SmallVec<[engine::Scope; 12]> {
        let numbers = scopes.filter_map(|scope| self.scopes.get(&scope));
        numbers.map(|number| engine::Scope(*number as u32)).collect()
    }

    fn numbers_within(&self, outer: Scope) -> Vec<engine::Scope> {
        let (mut numbers, mut gateway) = (Vec::new(), Some(outer.gateway));
        while let Some(id) = gateway {
            let [first, last] =
                [outer.place, outer.place.last_within()].map(|place| Scope { gateway: id, place });
            numbers.extend(self.scopes.range(first..=last).map(|(_, n)| engine::Scope(*n as u32)));
            let next = id.0.checked_add(1).filter(|_| outer.gateway == GatewayId::ANY);
            let from = next.map(|next| Scope { gateway: GatewayId(next), ..Scope::EVERYTHING });
            gateway = from.and_then(|from| Some(self.scopes.range(from..).next()?.0.gateway));
        }
        numbers
    }
}
