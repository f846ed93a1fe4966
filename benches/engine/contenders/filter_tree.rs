//! The full filter tree of Gough and Smith: a level for each attribute, and a path for each combination of values.
//!
//! A profile that ignores an attribute is copied down every edge, so that matching follows one path and never turns
//! back. That is also why the tree is huge, and cannot take a new profile without growing all over.

use eaves::engine::{Id, Key};

use super::{Matcher, ranges};
use crate::workloads::{EQUALITY_ATTRS, Event, Workload};

type Wanted = [Option<Key>; EQUALITY_ATTRS as usize];

pub enum FilterTree {
    /// An edge for each value that a profile asks for, and the `*` edge for all others.
    Node(Box<[(Key, FilterTree)]>, Box<FilterTree>),
    Leaf(Box<[Id]>),
}

impl FilterTree {
    pub fn new(workload: &Workload) -> Self {
        let profiles = workload.with_ids().map(|(_, id, condition)| {
            let mut wanted = Wanted::default();
            ranges(condition).for_each(|range| wanted[range.attr] = Some(range.low));
            (id, wanted)
        });
        Self::grow(&profiles.collect::<Vec<_>>().iter().collect::<Vec<_>>(), 0)
    }

    fn grow(profiles: &[&(Id, Wanted)], attr: usize) -> Self {
        if attr == usize::from(EQUALITY_ATTRS) {
            return Self::Leaf(profiles.iter().map(|profile| profile.0).collect());
        }
        let below = |value: Option<Key>| {
            let passing = profiles
                .iter()
                .copied()
                .filter(|(_, wanted)| wanted[attr].is_none() || wanted[attr] == value);
            Self::grow(&passing.collect::<Vec<_>>(), attr + 1)
        };
        let values: std::collections::BTreeSet<Key> =
            profiles.iter().filter_map(|(_, wanted)| wanted[attr]).collect();
        Self::Node(
            values.into_iter().map(|value| (value, below(Some(value)))).collect(),
            Box::new(below(None)),
        )
    }
}

impl Matcher for FilterTree {
    fn matches(&mut self, event: &Event, out: &mut Vec<Id>) {
        let mut tree = &*self;
        for (_, key) in event.point.iter() {
            if let Self::Node(edges, star) = tree {
                tree = edges
                    .binary_search_by_key(&key, |edge| edge.0)
                    .map_or(&**star, |at| &edges[at].1);
            }
        }
        if let Self::Leaf(ids) = tree {
            out.extend_from_slice(ids);
        }
    }
}
