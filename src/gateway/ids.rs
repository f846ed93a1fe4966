//! The numbers of profiles and gates, and the maps that are keyed by such numbers.

use foldhash::fast::FixedState;

// A fixed hasher keeps the order of notifications, and so the output of a replay, repeatable.
pub(super) type Map<K, V> = std::collections::HashMap<K, V, FixedState>;
pub(super) type Set<T> = std::collections::HashSet<T, FixedState>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ProfileId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct GateId(pub u32);

impl ProfileId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl GateId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}
