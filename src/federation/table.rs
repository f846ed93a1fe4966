//! A set of subscriptions, indexed for matching reports and for covering: one subscription covers
//! another if it matches every report that the other does.

use std::collections::BTreeMap;

use slab::Slab;
use smallvec::SmallVec;

use super::collections::Map;
use super::wire::{GatewayId, Scope, Slot, Subscription, Transition};
use crate::engine::{self, Condition, Engine, Id, Key};

/// The most subscriptions that one link may leave here, and the most bounds in one scope.
pub const MAX_SUBSCRIPTIONS: usize = 100_000;
const MAX_BOUNDS: usize = 8192;

/// A subscription that is inserted twice is there until it has been removed twice.
#[derive(Default)]
pub(super) struct Table {
    all: bool,
    /// The slots of [`Subscription::Attribute`], as a mask.
    attributes: u64,
    /// Each list is sorted.
    bounds: Map<Scope, SmallVec<[Bound; 1]>>,
    bound_count: usize,
    /// How many of the bounds are markers.
    marker_count: usize,
    /// Boxed, because few links have any and an empty engine is large.
    matches: Option<Box<Matches>>,
}

/// What a report may mean to the gateway that subscribes to it, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Significance {
    /// It crosses no bound, and only keeps the values in messages up to date.
    Refresh,
    /// A number has changed, and the subscriber's bounds are not known here.
    Drift,
    /// A boolean or a text has changed, and the subscriber's bounds are not known here.
    Switch,
    /// It crosses a bound, or more than values have changed.
    Crossing,
    /// A `notify = "every"` profile may match it.
    Match,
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
    entries: Slab<Entry>,
    ids: Map<(Scope, Condition), u32>,
    /// Each scope's number in the engine.
    scopes: BTreeMap<Scope, usize>,
    /// How many entries each such number has.
    sizes: Slab<u32>,
    /// How many entries the engine has not indexed yet. A test for covering scans them one by one.
    unindexed: usize,
}

struct Entry {
    scope: Scope,
    condition: Condition,
    count: u32,
}

fn search(bounds: &[Bound], slot: Slot, key: Key) -> Result<usize, usize> {
    bounds.binary_search_by_key(&(slot, key), |bound| (bound.slot, bound.key))
}

impl Table {
    pub fn has_all(&self) -> bool {
        self.all
    }

    /// The slots of [`Subscription::Attribute`], as a mask.
    pub fn attributes(&self) -> u64 {
        self.attributes
    }

    pub fn len(&self) -> usize {
        let matches = self.matches.as_ref().map_or(0, |matches| matches.entries.len());
        usize::from(self.all) + self.attributes.count_ones() as usize + self.bound_count + matches
    }

    /// How many of the subscriptions ask for reports.
    pub fn condition_count(&self) -> usize {
        self.len() - self.marker_count
    }

    pub fn has_room_for(&self, subscription: &Subscription) -> bool {
        let crowded = |scope| self.bounds.get(scope).is_some_and(|list| list.len() >= MAX_BOUNDS);
        self.len() < MAX_SUBSCRIPTIONS
            && !matches!(subscription, Subscription::Bound { scope, .. } if crowded(scope))
    }

    pub fn contains(&self, subscription: &Subscription) -> bool {
        match subscription {
            Subscription::All => self.all,
            Subscription::Attribute(slot) => self.attributes & slot.bit() != 0,
            Subscription::Bound { scope, slot, key } => {
                self.bounds.get(scope).is_some_and(|list| search(list, *slot, *key).is_ok())
            }
            Subscription::Match { scope, condition } => (self.matches.as_ref())
                .is_some_and(|matches| matches.ids.contains_key(&(*scope, condition.clone()))),
        }
    }

    pub fn insert(&mut self, subscription: &Subscription) {
        match *subscription {
            Subscription::All => self.all = true,
            Subscription::Attribute(slot) => self.attributes |= slot.bit(),
            Subscription::Bound { scope, slot, key } => {
                let list = self.bounds.entry(scope).or_default();
                match search(list, slot, key) {
                    Ok(at) => list[at].count += 1,
                    Err(at) => {
                        list.insert(at, Bound { key, count: 1, slot });
                        self.bound_count += 1;
                        self.marker_count += usize::from(subscription.is_marker());
                    }
                }
            }
            Subscription::Match { scope, ref condition } => {
                self.matches.get_or_insert_default().insert(scope, condition);
            }
        }
    }

    /// Returns whether the subscription is now gone.
    pub fn remove(&mut self, subscription: &Subscription) -> bool {
        let before = self.len();
        match *subscription {
            Subscription::All => self.all = false,
            Subscription::Attribute(slot) => self.attributes &= !slot.bit(),
            Subscription::Bound { scope, slot, key } => {
                let Some(list) = self.bounds.get_mut(&scope) else { return false };
                let Ok(at) = search(list, slot, key) else { return false };
                list[at].count -= 1;
                if list[at].count == 0 {
                    list.remove(at);
                    self.bound_count -= 1;
                    self.marker_count -= usize::from(subscription.is_marker());
                }
                if list.is_empty() {
                    self.bounds.remove(&scope);
                }
            }
            Subscription::Match { scope, ref condition } => {
                self.matches.iter_mut().for_each(|matches| matches.remove(scope, condition));
                self.matches.take_if(|matches| matches.entries.is_empty());
            }
        }
        self.len() < before
    }

    pub fn iter(&self) -> impl Iterator<Item = Subscription> + '_ {
        let bounds = self.bounds.iter().flat_map(|(&scope, list)| {
            list.iter().map(move |&Bound { slot, key, .. }| Subscription::Bound {
                scope,
                slot,
                key,
            })
        });
        let matches = self.matches.iter().flat_map(|matches| {
            matches.entries.iter().map(|(id, _)| matches.subscription(Id(id as u32)))
        });
        let wide = self.all.then_some(Subscription::All).into_iter();
        wide.chain(Slot::each(self.attributes).map(Subscription::Attribute))
            .chain(bounds)
            .chain(matches)
    }

    /// Whether a different subscription here covers this one. [`Subscription::All`] does not count.
    pub fn covers(&self, subscription: &Subscription) -> bool {
        match (subscription, &self.matches) {
            (Subscription::All | Subscription::Attribute(_), _) => false,
            _ if self.attributes & subscription.required_slots() != 0 => true,
            (Subscription::Match { scope, condition }, Some(matches)) => {
                let mut found = Vec::new();
                matches.engine.covering(&matches.numbers(scope.around()), condition, &mut found);
                found.into_iter().any(|id| matches.subscription(id) != *subscription)
            }
            _ => false,
        }
    }

    /// The other subscriptions here that this one covers.
    pub fn covered_by(&self, subscription: &Subscription) -> Vec<Subscription> {
        let mut covered: Vec<_> = match (subscription, &self.matches) {
            (Subscription::All, _) => self.iter().filter(|inner| !inner.is_marker()).collect(),
            (Subscription::Attribute(slot), _) => {
                self.iter().filter(|inner| inner.required_slots() & slot.bit() != 0).collect()
            }
            (Subscription::Match { scope, condition }, Some(matches)) => {
                let mut found = Vec::new();
                matches.engine.covered_by(&matches.numbers_within(*scope), condition, &mut found);
                found.into_iter().map(|id| matches.subscription(id)).collect()
            }
            _ => Vec::new(),
        };
        covered.retain(|inner| inner != subscription);
        covered
    }

    /// Whether it has a bound or a condition in any of these scopes.
    pub fn names_any(&self, scopes: &[Scope]) -> bool {
        let has_match = |scope| self.matches.as_ref().is_some_and(|m| m.scopes.contains_key(scope));
        scopes.iter().any(|scope| self.bounds.contains_key(scope) || has_match(scope))
    }

    /// Whether it could match any report of a sensor in these scopes.
    pub fn watches(&self, scopes: &[Scope]) -> bool {
        self.all || self.attributes != 0 || self.names_any(scopes)
    }

    pub fn matches(&mut self, transition: &Transition) -> bool {
        if transition.is_structural {
            return self.watches(&transition.scopes);
        }
        self.is_unfiltered(transition)
            || self.is_crossed(transition)
            || self.matched_slots(transition) != 0
    }

    /// What a report that [matches](Table::matches) may mean to the subscriber.
    pub fn significance(&mut self, transition: &Transition) -> Significance {
        let (marked, is_unfiltered) =
            (self.marked_slots(transition), self.is_unfiltered(transition));
        if marked & transition.carried != 0
            && (is_unfiltered || self.matched_slots(transition) & marked != 0)
        {
            Significance::Match
        } else if transition.is_structural || self.is_crossed(transition) {
            Significance::Crossing
        } else if !is_unfiltered || transition.moves.is_empty() {
            Significance::Refresh
        } else if transition.moves.iter().all(|moved| moved.is_number) {
            Significance::Drift
        } else {
            Significance::Switch
        }
    }

    /// Whether the sensor's reports are wanted whatever their values.
    fn is_unfiltered(&self, transition: &Transition) -> bool {
        self.all || self.attributes & transition.after.attrs() != 0
    }

    fn bounds_around<'a>(
        &'a self,
        transition: &'a Transition,
    ) -> impl Iterator<Item = &'a [Bound]> {
        transition.scopes.iter().filter_map(|scope| Some(&self.bounds.get(scope)?[..]))
    }

    fn is_crossed(&self, transition: &Transition) -> bool {
        self.bounds_around(transition).any(|list| {
            transition.moves.iter().any(|moved| {
                let (slot, low, high) = (moved.slot, moved.low, moved.high);
                let above = list.partition_point(|bound| (bound.slot, bound.key) <= (slot, low));
                list.get(above).is_some_and(|bound| bound.slot == slot && bound.key <= high)
            })
        })
    }

    /// The sensor's slots that have a [marker](Subscription::every_marker), as a mask.
    fn marked_slots(&self, transition: &Transition) -> u64 {
        let is_marked = |slot: &Slot| {
            self.bounds_around(transition).any(|list| search(list, *slot, Key::MIN).is_ok())
        };
        Slot::each(transition.after.attrs()).filter(is_marked).map(Slot::bit).sum()
    }

    /// The slots that are tested by the conditions which the report makes true, as a mask.
    fn matched_slots(&mut self, transition: &Transition) -> u64 {
        let Some(matches) = &mut self.matches else { return 0 };
        let (scopes, mut found) = (matches.numbers(transition.scopes.iter().copied()), Vec::new());
        if transition.shares_a_slot && !scopes.is_empty() {
            return !0;
        }
        matches.engine.matches(&scopes, &transition.after, &mut found);
        found.iter().fold(0, |slots, id| slots | matches.entries[id.0 as usize].condition.attrs())
    }

    /// The bytes that it holds on the heap, approximately.
    pub fn memory_usage(&self) -> usize {
        fn map_bytes<K, V>(map: &Map<K, V>) -> usize {
            map.capacity() * 8 / 7 * (size_of::<(K, V)>() + 1)
        }
        let spilled = self.bounds.values().filter(|list| list.spilled());
        let lists: usize = spilled.map(|list| list.capacity() * size_of::<Bound>()).sum();
        let matches = self.matches.as_ref().map_or(0, |matches| {
            let Matches { engine, entries, ids, scopes, sizes, .. } = &**matches;
            let conditions: usize =
                entries.iter().map(|(_, entry)| entry.condition.memory_usage()).sum();
            engine.memory_usage()
                + entries.capacity() * size_of::<Entry>()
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
            let id =
                self.entries.insert(Entry { scope, condition: condition.clone(), count: 0 }) as u32;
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
        self.entries[id as usize].count += 1;
    }

    fn remove(&mut self, scope: Scope, condition: &Condition) {
        let key = (scope, condition.clone());
        let (Some(&id), Some(&number)) = (self.ids.get(&key), self.scopes.get(&scope)) else {
            return;
        };
        self.entries[id as usize].count -= 1;
        if self.entries[id as usize].count > 0 {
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

    fn subscription(&self, Id(id): Id) -> Subscription {
        let Entry { scope, condition, .. } = &self.entries[id as usize];
        Subscription::Match { scope: *scope, condition: condition.clone() }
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
