//! Values that pass between subjects: from the sensor of an `of` to all that compare with it, and
//! from the sensors of a zone to the zone.

use std::collections::BTreeMap;
use std::sync::Arc;

use slab::Slab;

use super::plan::StepId;
use crate::engine::Key;
use crate::event::Zone;
use crate::gateway::ids::Map;
use crate::profile::{Aggregate, Term};
use crate::sensors::SensorId;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct PoolId(u32);

/// An `of` term, or a zone function with its zone.
type PoolKey = (Arc<Term>, Option<Box<Zone>>);

/// The values that sensors contribute to one term. That of an `of` has one at most.
pub(super) struct Pool {
    key: PoolKey,
    aggregate: Aggregate,
    sum: i128,
    count: u32,
    /// For a minimum or a maximum: how often each value is there.
    values: BTreeMap<Key, u32>,
    pub readers: Map<SensorId, StepId>,
    users: u32,
}

#[derive(Default)]
pub(super) struct Pools {
    ids: foldhash::HashMap<PoolKey, PoolId>,
    pools: Slab<Pool>,
}

impl Pool {
    /// One sensor's contribution has changed.
    pub fn replace(&mut self, old: Option<Key>, new: Option<Key>) {
        self.sum += i128::from(new.unwrap_or(0)) - i128::from(old.unwrap_or(0));
        self.count = self.count + u32::from(new.is_some()) - u32::from(old.is_some());
        if matches!(self.aggregate, Aggregate::Min | Aggregate::Max) {
            new.into_iter().for_each(|new| *self.values.entry(new).or_default() += 1);
            if let Some((old, times)) = old.and_then(|old| Some((old, self.values.get_mut(&old)?)))
            {
                *times -= 1;
                if *times == 0 {
                    self.values.remove(&old);
                }
            }
        }
    }

    /// Sensors without a value are left out; it has none if all are.
    pub fn value(&self) -> Option<Key> {
        match self.aggregate {
            _ if self.count == 0 => None,
            Aggregate::Mean => Some((self.sum as f64 / f64::from(self.count)).round() as Key),
            Aggregate::Min => self.values.keys().next().copied(),
            Aggregate::Max => self.values.keys().next_back().copied(),
            Aggregate::Sum => self.sum.try_into().ok(),
            Aggregate::Count => (self.sum * 1000).try_into().ok(),
        }
    }
}

impl Pools {
    pub fn acquire(&mut self, term: &Arc<Term>, zone: Option<Zone>) -> PoolId {
        let id = *self.ids.entry((term.clone(), zone.map(Box::new))).or_insert_with_key(|key| {
            let aggregate = match **term {
                Term::Zone(aggregate, _) => aggregate,
                _ => Aggregate::Sum,
            };
            let (values, readers) = Default::default();
            let pool =
                Pool { key: key.clone(), aggregate, sum: 0, count: 0, values, readers, users: 0 };
            PoolId(self.pools.insert(pool) as u32)
        });
        self[id].users += 1;
        id
    }

    pub fn release(&mut self, id: PoolId) {
        self[id].users -= 1;
        if self[id].users == 0 {
            self.ids.remove(&self.pools.remove(id.0 as usize).key);
        }
    }
}

impl std::ops::Index<PoolId> for Pools {
    type Output = Pool;
    fn index(&self, id: PoolId) -> &Pool {
        &self.pools[id.0 as usize]
    }
}

impl std::ops::IndexMut<PoolId> for Pools {
    fn index_mut(&mut self, id: PoolId) -> &mut Pool {
        &mut self.pools[id.0 as usize]
    }
}
