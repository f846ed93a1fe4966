//! The terms of one scope: a single leaf, until that grows too large and forks.

use super::leaf::{Leaf, MAX_WEIGHT, Search};
use super::list::Piece;
use super::rule::Rule;
use super::{Changes, Id};

/// A leaf lighter than this is dissolved into its neighbours.
const MIN_WEIGHT: usize = MAX_WEIGHT / 16;
/// Deeper forks go by id, which is balanced. Thresholds that arrive in order would otherwise make one long chain.
const MAX_KEYED_DEPTH: usize = 32;

#[derive(Debug)]
pub(super) enum Forest {
    Leaf(Leaf),
    Fork(Box<Fork>),
}

#[derive(Debug)]
pub(super) struct Fork {
    rule: Rule,
    inner: Forest,
    outer: Forest,
}

impl Default for Forest {
    fn default() -> Self {
        Self::Leaf(Leaf::default())
    }
}

impl Forest {
    #[inline]
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Leaf(leaf) if leaf.weight() == 0)
    }

    pub fn insert(&mut self, entry: &[Piece]) {
        self.insert_at(0, entry);
    }

    pub fn remove(&mut self, entry: &[Piece]) -> bool {
        self.remove_at(0, entry)
    }

    fn insert_at(&mut self, depth: usize, entry: &[Piece]) {
        match self {
            Self::Fork(fork) => {
                if fork.rule.takes(entry) { &mut fork.inner } else { &mut fork.outer }
                    .insert_at(depth + 1, entry)
            }
            Self::Leaf(leaf) if leaf.weight() + super::leaf::weight(entry) <= MAX_WEIGHT => {
                leaf.insert(entry)
            }
            Self::Leaf(leaf) => {
                let total = leaf.weight();
                let list = std::mem::take(leaf).into_list();
                let by_keys =
                    if depth < MAX_KEYED_DEPTH { Rule::divide_by_keys(&list, total) } else { None };
                let (rule, inner, outer) =
                    by_keys.unwrap_or_else(|| Rule::divide_by_ids(&list, total));
                *self = Self::Fork(Box::new(Fork {
                    rule,
                    inner: Self::Leaf(inner),
                    outer: Self::Leaf(outer),
                }));
                self.insert_at(depth, entry);
            }
        }
    }

    fn remove_at(&mut self, depth: usize, entry: &[Piece]) -> bool {
        let Fork { rule, inner, outer } = match self {
            Self::Leaf(leaf) => return leaf.remove(entry),
            Self::Fork(fork) => &mut **fork,
        };
        let (side, other) =
            if (rule.takes(entry) || rule.is_tie(entry)) && inner.remove_at(depth + 1, entry) {
                (inner, outer)
            } else if !rule.takes(entry) && outer.remove_at(depth + 1, entry) {
                (outer, inner)
            } else {
                return false;
            };
        if let Self::Leaf(leaf) = side
            && leaf.weight() < MIN_WEIGHT
        {
            let list = std::mem::take(leaf).into_list();
            *self = std::mem::take(other);
            list.entries().for_each(|entry| self.insert_at(depth, entry));
        }
        true
    }

    pub fn settle(&mut self) {
        match self {
            Self::Leaf(leaf) => leaf.settle(),
            Self::Fork(fork) => {
                fork.inner.settle();
                fork.outer.settle();
            }
        }
    }

    pub fn matches(&mut self, search: &mut Search, out: &mut Vec<Id>) {
        match self {
            Self::Leaf(leaf) => leaf.matches(search, out),
            Self::Fork(fork) => {
                if fork.rule.admits(&search.new.probe) {
                    fork.inner.matches(search, out);
                }
                fork.outer.matches(search, out);
            }
        }
    }

    pub fn changes(&mut self, search: &mut Search, out: &mut Changes) {
        match self {
            Self::Leaf(leaf) => leaf.changes(search, out),
            Self::Fork(fork) => {
                if fork.rule.admits(&search.old.probe) || fork.rule.admits(&search.new.probe) {
                    fork.inner.changes(search, out);
                } else {
                    search.may_have_crossed = true;
                }
                fork.outer.changes(search, out);
            }
        }
    }

    pub fn each_leaf(&self, visit: &mut impl FnMut(&Leaf)) {
        match self {
            Self::Leaf(leaf) => visit(leaf),
            Self::Fork(fork) => {
                fork.inner.each_leaf(visit);
                fork.outer.each_leaf(visit);
            }
        }
    }

    pub fn memory_usage(&self) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.memory_usage(),
            Self::Fork(fork) => {
                size_of::<Fork>() + fork.inner.memory_usage() + fork.outer.memory_usage()
            }
        }
    }
}
