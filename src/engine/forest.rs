//! The terms of one scope: a single leaf, until that grows too large and forks.

use smallvec::SmallVec;

use super::leaf::{Leaf, MAX_WEIGHT};
use super::list::Piece;
use super::rule::Rule;
use super::tree::{Search, Sketched, sweep};
use super::{Changes, Id};

/// A leaf lighter than this is dissolved into its neighbours.
const MIN_WEIGHT: usize = MAX_WEIGHT / 16;
/// Deeper forks go by id, which is balanced. Thresholds that arrive in order would otherwise make one long chain.
const MAX_KEYED_DEPTH: usize = 32;

/// The trees with sketches that a search has met, which it then sweeps together.
type Waiting<'a> = SmallVec<[Sketched<'a>; 128]>;

/// What a search finds: the ids that match, or the changes.
pub(super) trait Answer {
    /// Adds what `leaf` holds, but for a tree that it gives to be swept.
    fn ask<'a>(&mut self, leaf: &'a mut Leaf, search: &mut Search) -> Option<Sketched<'a>>;

    fn sweep(&mut self, trees: &[Sketched<'_>], search: &mut Search);
}

impl Answer for Vec<Id> {
    #[inline(always)]
    fn ask<'a>(&mut self, leaf: &'a mut Leaf, search: &mut Search) -> Option<Sketched<'a>> {
        leaf.matches(search, self)
    }

    fn sweep(&mut self, trees: &[Sketched<'_>], Search { step, room, .. }: &mut Search) {
        sweep(trees, (step.to(), None), room, self);
    }
}

impl Answer for Changes {
    #[inline(always)]
    fn ask<'a>(&mut self, leaf: &'a mut Leaf, search: &mut Search) -> Option<Sketched<'a>> {
        leaf.changes(search, self)
    }

    fn sweep(&mut self, trees: &[Sketched<'_>], Search { step, room, .. }: &mut Search) {
        sweep(trees, (step.to(), Some(step.from())), room, &mut self.entered);
        sweep(trees, (step.from(), Some(step.to())), room, &mut self.left);
    }
}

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

    /// Adds the answer of every leaf to `out`.
    #[inline(always)]
    pub fn search<A: Answer>(&mut self, search: &mut Search, out: &mut A) {
        match self {
            Self::Leaf(leaf) => {
                if let Some(tree) = out.ask(leaf, search) {
                    out.sweep(&[tree], search);
                }
            }
            Self::Fork(_) => self.search_forks(search, out),
        }
    }

    #[inline(never)]
    fn search_forks<A: Answer>(&mut self, search: &mut Search, out: &mut A) {
        let mut waiting = Waiting::new();
        self.walk(search, &mut waiting, out);
        if !waiting.is_empty() {
            out.sweep(&waiting, search);
        }
    }

    fn walk<'a, A: Answer>(
        &'a mut self,
        search: &mut Search,
        waiting: &mut Waiting<'a>,
        out: &mut A,
    ) {
        match self {
            Self::Leaf(leaf) => waiting.extend(out.ask(leaf, search)),
            Self::Fork(fork) => {
                if fork.rule.admits(search.step.to()) || fork.rule.admits(search.step.from()) {
                    fork.inner.walk(search, waiting, out);
                } else {
                    search.may_have_crossed = true;
                }
                fork.outer.walk(search, waiting, out);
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
