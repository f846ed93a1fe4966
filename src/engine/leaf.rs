//! A tree, and a list of what was added since it was built.

use super::cursor::QuietBox;
use super::list::{List, Piece};
use super::probe::Probe;
use super::tree::{FEW_TESTS, MAX_ENTRIES, Search, Sketched, Tree};
use super::{Changes, Id};

/// The most that a leaf may [weigh](weight).
pub(super) const MAX_WEIGHT: usize = MAX_ENTRIES * 8;
/// Up to this many pieces, a list is as quick as a tree and smaller.
const SHORT_LIST: usize = 32;
/// Building costs about as much, for each piece, as scanning it this many times.
const SCANS_PER_BUILD: usize = 64;
/// One call starts no further build once it has built this weight, which bounds its pause.
const BUILD_PER_CALL: usize = MAX_WEIGHT / 8;

/// How much of a leaf an entry takes: its number of pieces, with a minimum, so that [`MAX_WEIGHT`]
/// limits both the slots of a tree and the work of building it.
pub(super) fn weight(entry: &[Piece]) -> usize {
    // Short terms weigh more and so get smaller trees, which are quick to rebuild. Long terms get
    // larger ones, because a search pays for each attribute in each tree.
    let has_many_tests = entry.last().is_some_and(|last| usize::from(last.tests) > FEW_TESTS);
    entry.len().max(if has_many_tests { 8 } else { 32 })
}

#[derive(Debug, Default)]
pub(super) struct Leaf {
    tree: Option<Box<Tree>>,
    list: List,
    weight: u32,
    /// The pieces of `list` that searches have scanned since the last build.
    scanned: u32,
}

impl Leaf {
    pub fn weight(&self) -> usize {
        self.weight as usize
    }

    pub fn tree(&self) -> Option<&Tree> {
        self.tree.as_deref()
    }

    pub fn list(&self) -> &List {
        &self.list
    }

    pub fn insert(&mut self, entry: &[Piece]) {
        self.list.push(entry);
        self.weight += weight(entry) as u32;
    }

    pub fn remove(&mut self, entry: &[Piece]) -> bool {
        if !self.list.remove(entry) && !self.tree.as_mut().is_some_and(|tree| tree.remove(entry)) {
            return false;
        }
        self.weight -= weight(entry) as u32;
        if self.tree().is_some_and(Tree::needs_rebuild) {
            self.unpack_tree();
            self.settle();
        }
        true
    }

    pub fn into_list(mut self) -> List {
        self.unpack_tree();
        self.list
    }

    /// Rebuilds the tree with the entries of the list, unless the list is short.
    pub fn settle(&mut self) {
        if self.list.pieces().len() > SHORT_LIST {
            self.unpack_tree();
            self.tree = Some(Box::new(Tree::build(&std::mem::take(&mut self.list))));
            self.scanned = 0;
        }
    }

    /// See [`Tree::matches`].
    #[inline(always)]
    pub fn matches(&mut self, search: &mut Search, out: &mut Vec<Id>) -> Option<Sketched<'_>> {
        self.build_if_long(search);
        self.list.matches(search.step.to(), out);
        self.tree.as_mut()?.matches(search, out)
    }

    /// See [`Tree::changes`].
    #[inline(always)]
    pub fn changes(&mut self, search: &mut Search, out: &mut Changes) -> Option<Sketched<'_>> {
        self.build_if_long(search);
        self.list.changes(&search.step, out);
        self.tree.as_mut()?.changes(search, out)
    }

    pub fn narrow(&self, probe: Probe<'_>, quiet: &mut QuietBox) {
        if let Some(tree) = &self.tree {
            tree.narrow(probe, quiet);
        }
        self.list.narrow(probe, quiet);
    }

    pub fn memory_usage(&self) -> usize {
        self.list.memory_usage() + self.tree().map_or(0, Tree::memory_usage)
    }

    /// Moves the tree's entries to the list.
    fn unpack_tree(&mut self) {
        if let Some(tree) = self.tree.take() {
            tree.unpack(&mut self.list);
        }
    }

    #[inline]
    fn build_if_long(&mut self, search: &mut Search) {
        if self.list.pieces().len() > SHORT_LIST {
            self.build_if_due(search);
        }
    }

    /// Builds at once if the list is long, and otherwise when scanning it has cost as much as a build would.
    #[cold]
    fn build_if_due(&mut self, search: &mut Search) {
        let (waiting, built) = (self.list.pieces().len(), self.tree().map_or(0, Tree::size));
        self.scanned = self.scanned.saturating_add(waiting as u32);
        if search.built < BUILD_PER_CALL
            && (waiting * 16 > built || self.scanned as usize > built * SCANS_PER_BUILD)
        {
            search.built += self.weight();
            self.settle();
        }
    }
}
