//! Conditions that are not one term with tests: those with an `or` across attributes, and the two constants.
//!
//! Their terms go into a forest of their own under a handle, so that several matching terms count once.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use slab::Slab;
use smallvec::SmallVec;

use super::forest::Forest;
use super::list::List;
use super::tree::Search;
use super::{Changes, Condition, Id, Point, Scope};

/// The compound conditions of one scope. Each [`Id`] in it is a handle into [`Compounds`].
#[derive(Debug, Default)]
pub(super) struct CompoundIndex {
    pub forest: Forest,
    /// The conditions without tests: always and never.
    pub constants: SmallVec<[Id; 2]>,
}

impl CompoundIndex {
    pub fn is_empty(&self) -> bool {
        self.forest.is_empty() && self.constants.is_empty()
    }
}

/// A compound condition and the profiles that have it.
#[derive(Debug)]
pub(super) struct Compound {
    pub condition: Condition,
    /// Sorted.
    pub ids: SmallVec<[Id; 4]>,
    /// The last search that found one of its terms, so that each search reports it only once.
    round: u64,
}

/// The compounds of all scopes, each distinct one once for each scope.
#[derive(Debug, Default)]
pub(super) struct Compounds {
    by_handle: Slab<Compound>,
    handles: BTreeMap<(Scope, Condition), Id>,
    round: u64,
    /// The handles that a forest reported.
    found: Changes,
}

impl Compounds {
    pub fn get(&self, handle: Id) -> &Compound {
        &self.by_handle[handle.0 as usize]
    }

    pub fn insert(
        &mut self,
        index: &mut CompoundIndex,
        scope: Scope,
        id: Id,
        condition: &Condition,
    ) {
        let handle = *self.handles.entry((scope, condition.clone())).or_insert_with(|| {
            let compound =
                Compound { condition: condition.clone(), ids: SmallVec::new(), round: 0 };
            let handle = Id(self.by_handle.insert(compound) as u32);
            if condition.attrs() == 0 {
                index.constants.push(handle);
            }
            entries(condition, handle).entries().for_each(|entry| index.forest.insert(entry));
            handle
        });
        let ids = &mut self.by_handle[handle.0 as usize].ids;
        ids.insert(ids.partition_point(|&other| other < id), id);
    }

    pub fn remove(
        &mut self,
        index: &mut CompoundIndex,
        scope: Scope,
        id: Id,
        condition: &Condition,
    ) -> bool {
        let Entry::Occupied(known) = self.handles.entry((scope, condition.clone())) else {
            return false;
        };
        let ids = &mut self.by_handle[known.get().0 as usize].ids;
        let Ok(at) = ids.binary_search(&id) else { return false };
        ids.remove(at);
        if ids.is_empty() {
            let handle = known.remove();
            self.by_handle.remove(handle.0 as usize);
            if self.by_handle.is_empty() {
                self.by_handle = Slab::new();
            }
            index.constants.retain(|constant| *constant != handle);
            for entry in entries(condition, handle).entries() {
                index.forest.remove(entry);
            }
        }
        true
    }

    #[inline(never)]
    pub fn matches(&mut self, index: &mut CompoundIndex, search: &mut Search, out: &mut Vec<Id>) {
        self.found.clear();
        index.forest.search(search, &mut self.found.entered);
        self.each_found(|compound| out.extend_from_slice(&compound.ids));
        for constant in index.constants.iter().map(|&handle| self.get(handle)) {
            if !constant.condition.is_never() {
                out.extend_from_slice(&constant.ids);
            }
        }
    }

    #[inline(never)]
    pub fn changes(
        &mut self,
        index: &mut CompoundIndex,
        search: &mut Search,
        [old, new]: [&Point; 2],
        out: &mut Changes,
    ) {
        self.found.clear();
        index.forest.search(search, &mut self.found);
        out.crossed |= self.found.crossed;
        // Another term may hold on both sides of the move.
        self.each_found(|Compound { condition, ids, .. }| {
            match (condition.matches(old), condition.matches(new)) {
                (false, true) => out.entered.extend_from_slice(ids),
                (true, false) => out.left.extend_from_slice(ids),
                _ => {}
            }
        });
    }

    pub fn memory_usage(&self) -> usize {
        let held = |(_, Compound { condition, ids, .. }): (usize, &Compound)| {
            condition.memory_usage()
                + if ids.spilled() { ids.capacity() * size_of::<Id>() } else { 0 }
        };
        // A B-tree's nodes are about two thirds full.
        self.handles.len() * size_of::<(Scope, Condition, Id)>() * 3 / 2
            + self.by_handle.capacity() * size_of::<Compound>()
            + self.by_handle.iter().map(held).sum::<usize>()
            + (self.found.entered.capacity() + self.found.left.capacity()) * size_of::<Id>()
    }

    /// Visits each compound in `found` once.
    fn each_found(&mut self, mut visit: impl FnMut(&Compound)) {
        self.round += 1;
        for handle in self.found.entered.iter().chain(&self.found.left) {
            let compound = &mut self.by_handle[handle.0 as usize];
            if std::mem::replace(&mut compound.round, self.round) != self.round {
                visit(compound);
            }
        }
    }
}

fn entries(condition: &Condition, handle: Id) -> List {
    let mut list = List::default();
    for term in condition.terms().filter(|term| term.attrs() != 0) {
        list.push_intervals(term.intervals(), handle);
    }
    list
}
