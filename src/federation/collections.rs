//! Link ids, and the collections that are indexed by them.

use std::ops::{Index, IndexMut};

/// A map with a fixed hasher, so that a simulated network is repeatable.
pub(super) type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;

/// A link's position among the `[[link]]` tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub usize);

/// Who subscribes, or asks for snapshots or a lookup: this gateway or a neighbour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Local,
    Link(LinkId),
}

/// A set of links, one bit each. The journal stores it in this form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) struct LinkSet(u64);

/// One value for each link.
pub(super) struct PerLink<T>(Vec<T>);

impl LinkSet {
    pub fn insert(&mut self, link: LinkId) {
        self.0 |= 1 << link.0;
    }

    pub fn without(self, link: LinkId) -> LinkSet {
        LinkSet(self.0 & !(1 << link.0))
    }

    pub fn contains(self, link: LinkId) -> bool {
        self.0 >> link.0 & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = LinkId> {
        let end = (u64::BITS - self.0.leading_zeros()) as usize;
        (0..end).map(LinkId).filter(move |link| self.contains(*link))
    }
}

impl FromIterator<LinkId> for LinkSet {
    fn from_iter<I: IntoIterator<Item = LinkId>>(links: I) -> LinkSet {
        let mut set = LinkSet::default();
        links.into_iter().for_each(|link| set.insert(link));
        set
    }
}

impl<T> PerLink<T> {
    pub fn ids(&self) -> impl Iterator<Item = LinkId> + use<T> {
        (0..self.0.len()).map(LinkId)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut()
    }

    /// The values of all links but one.
    pub fn except(&self, link: LinkId) -> impl Iterator<Item = &T> {
        self.0[..link.0].iter().chain(&self.0[link.0 + 1..])
    }
}

impl<T> FromIterator<T> for PerLink<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> PerLink<T> {
        PerLink(values.into_iter().collect())
    }
}

impl<T> Index<LinkId> for PerLink<T> {
    type Output = T;

    fn index(&self, link: LinkId) -> &T {
        &self.0[link.0]
    }
}

impl<T> IndexMut<LinkId> for PerLink<T> {
    fn index_mut(&mut self, link: LinkId) -> &mut T {
        &mut self.0[link.0]
    }
}
