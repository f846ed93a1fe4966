//! The terms of one scope: a single leaf, until that grows too large and forks.

use smallvec::SmallVec;

use super::leaf::{Leaf, MAX_WEIGHT};
use super::list::Piece;
use super::split::SplitRule;
use super::tree::{Search, Sketched, sweep};
use super::{Changes, Id};

/// A leaf lighter than this is dissolved into its neighbours.
const MIN_WEIGHT: usize = MAX_WEIGHT / 16;
/// Forks below this depth split by id, which is always balanced. Splitting by key would turn
/// thresholds that arrive in ascending order into one long chain.
const MAX_KEYED_DEPTH: usize = 32;

/// The trees with sketches that a search has met, which it then sweeps together.
type TreesToSweep<'a> = SmallVec<[Sketched<'a>; 128]>;

/// What a search collects: the ids that match a point, or the changes of a move.
pub(super) trait SearchResult {
    /// Searches `leaf`. A tree with sketches is returned instead, to be swept with the others.
    fn search_leaf<'a>(&mut self, leaf: &'a mut Leaf, search: &mut Search) -> Option<Sketched<'a>>;

    /// Searches the trees that `search_leaf` returned.
    fn sweep(&mut self, trees: &[Sketched<'_>], search: &mut Search);
}

impl SearchResult for Vec<Id> {
    #[inline(always)]
    fn search_leaf<'a>(&mut self, leaf: &'a mut Leaf, search: &mut Search) -> Option<Sketched<'a>> {
        leaf.matches(search, self)
    }

    fn sweep(&mut self, trees: &[Sketched<'_>], Search { step, workspace, .. }: &mut Search) {
        sweep(trees, (step.to(), None), workspace, self);
    }
}

impl SearchResult for Changes {
    #[inline(always)]
    fn search_leaf<'a>(&mut self, leaf: &'a mut Leaf, search: &mut Search) -> Option<Sketched<'a>> {
        leaf.changes(search, self)
    }

    fn sweep(&mut self, trees: &[Sketched<'_>], Search { step, workspace, .. }: &mut Search) {
        sweep(trees, (step.to(), Some(step.from())), workspace, &mut self.entered);
        sweep(trees, (step.from(), Some(step.to())), workspace, &mut self.left);
    }
}

#[derive(Debug)]
pub(super) enum Forest {
    Leaf(Leaf),
    Fork(Box<Fork>),
}

/// Two subtrees: `inner` has the entries that the rule takes, and a search can often skip it.
#[derive(Debug)]
pub(super) struct Fork {
    rule: SplitRule,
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
                let by_keys = if depth < MAX_KEYED_DEPTH {
                    SplitRule::divide_by_keys(&list, total)
                } else {
                    None
                };
                let (rule, inner, outer) =
                    by_keys.unwrap_or_else(|| SplitRule::divide_by_ids(&list, total));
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
    pub fn search<A: SearchResult>(&mut self, search: &mut Search, out: &mut A) {
        match self {
            Self::Leaf(leaf) => {
                if let Some(tree) = out.search_leaf(leaf, search) {
                    out.sweep(&[tree], search);
                }
            }
            Self::Fork(_) => self.search_forks(search, out),
        }
    }

    #[inline(never)]
    fn search_forks<A: SearchResult>(&mut self, search: &mut Search, out: &mut A) {
        let mut waiting = TreesToSweep::new();
        self.walk(search, &mut waiting, out);
        if !waiting.is_empty() {
            out.sweep(&waiting, search);
        }
    }

    fn walk<'a, A: SearchResult>(
        &'a mut self,
        search: &mut Search,
        waiting: &mut TreesToSweep<'a>,
        out: &mut A,
    ) {
        match self {
            Self::Leaf(leaf) => waiting.extend(out.search_leaf(leaf, search)),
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
