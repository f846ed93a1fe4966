//! The engine itself: a forest for each scope.

use super::compound::{CompoundIndex, Compounds};
use super::cursor::QuietBox;
use super::forest::Forest;
use super::list::List;
use super::tree::Search;
use super::{Changes, Condition, Cursor, Id, Point, Scope, Term};

/// Profiles, each an [`Id`] and a [`Condition`] in a [`Scope`], indexed for matching.
///
/// Results come in no particular order, and have an id once for each scope in which it is found. A scope that holds
/// nothing, or was never used, is skipped.
///
/// Searches take `&mut self` because they also index what was added, a bounded amount in each call. Apart from that
/// they allocate only to grow their results, unless one scope has over a million long terms.
#[derive(Debug, Default)]
pub struct Engine {
    scope_indexes: Vec<ScopeIndex>,
    compounds: Compounds,
    len: usize,
    inserts: u64,
    scratch: Box<Scratch>,
}

/// The profiles of one scope.
#[derive(Debug, Default)]
struct ScopeIndex {
    /// The conditions of a single term, which are nearly all of them.
    plain: Forest,
    compound: Option<Box<CompoundIndex>>,
}

impl ScopeIndex {
    fn forests(&self) -> impl Iterator<Item = &Forest> {
        std::iter::once(&self.plain).chain(self.compound.as_ref().map(|index| &index.forest))
    }
}

/// Buffers that every call reuses, so that none allocates.
#[derive(Debug, Default)]
struct Scratch {
    search: Search,
    quiet: QuietBox,
    entry: List,
}

impl Engine {
    /// Adds a profile to a scope. One that is added twice is there twice.
    pub fn insert(&mut self, scope: Scope, id: Id, condition: &Condition) {
        let at = scope.0 as usize;
        if at >= self.scope_indexes.len() {
            self.scope_indexes.resize_with(at + 1, ScopeIndex::default);
        }
        let scope_index = &mut self.scope_indexes[at];
        if load_plain(&mut self.scratch.entry, id, condition) {
            scope_index.plain.insert(self.scratch.entry.pieces());
        } else {
            self.compounds.insert(
                scope_index.compound.get_or_insert_default(),
                scope,
                id,
                condition,
            );
        }
        self.len += 1;
        self.inserts += 1;
    }

    /// Removes a profile from a scope, and tells whether it was there with that condition.
    pub fn remove(&mut self, scope: Scope, id: Id, condition: &Condition) -> bool {
        let Some(scope_index) = self.scope_indexes.get_mut(scope.0 as usize) else { return false };
        let found = if load_plain(&mut self.scratch.entry, id, condition) {
            scope_index.plain.remove(self.scratch.entry.pieces())
        } else {
            scope_index
                .compound
                .as_mut()
                .is_some_and(|index| self.compounds.remove(index, scope, id, condition))
        };
        scope_index.compound.take_if(|index| index.is_empty());
        self.len -= usize::from(found);
        found
    }

    /// Indexes now all that searches would index bit by bit. Call it after loading many profiles.
    pub fn settle(&mut self) {
        for scope_index in &mut self.scope_indexes {
            scope_index.plain.settle();
            if let Some(index) = &mut scope_index.compound {
                index.forest.settle();
            }
        }
    }

    /// Whether the order in which attributes are visited follows the points that arrive, as it does by default.
    /// Results are the same either way.
    pub fn set_adaptive(&mut self, adaptive: bool) {
        self.scratch.search.keeps_order = !adaptive;
    }

    /// Appends the profiles in `scopes` that match `point`.
    pub fn matches(&mut self, scopes: &[Scope], point: &Point, out: &mut Vec<Id>) {
        let search = &mut self.scratch.search;
        search.built = 0;
        search.step.load(point, point);
        for scope in scopes {
            let Some(scope_index) = self.scope_indexes.get_mut(scope.0 as usize) else { continue };
            scope_index.plain.search(search, out);
            if let Some(index) = &mut scope_index.compound {
                self.compounds.matches(index, search, out);
            }
        }
    }

    /// Replaces `out` with what the move from `old` to `new` changes in `scopes`.
    pub fn changes(&mut self, scopes: &[Scope], old: &Point, new: &Point, out: &mut Changes) {
        self.search_changes(scopes, old, new, out);
        if !out.crossed && self.scratch.search.may_have_crossed {
            out.crossed = !self.quiet_box(scopes, new).holds(new, old);
        }
    }

    #[inline(never)]
    fn search_changes(&mut self, scopes: &[Scope], old: &Point, new: &Point, out: &mut Changes) {
        out.clear();
        let search = &mut self.scratch.search;
        (search.built, search.may_have_crossed) = (0, false);
        search.step.load(old, new);
        for scope in scopes {
            let Some(scope_index) = self.scope_indexes.get_mut(scope.0 as usize) else { continue };
            scope_index.plain.search(search, out);
            if let Some(index) = &mut scope_index.compound {
                self.compounds.changes(index, search, [old, new], out);
            }
        }
        out.crossed |= !out.entered.is_empty() || !out.left.is_empty();
    }

    /// The box without bounds around `point`, which must be where the last search ended.
    fn quiet_box(&mut self, scopes: &[Scope], point: &Point) -> &QuietBox {
        let Scratch { search, quiet, .. } = &mut *self.scratch;
        quiet.reset(point);
        for forest in within(&self.scope_indexes, scopes).flat_map(ScopeIndex::forests) {
            forest.each_leaf(&mut |leaf| leaf.narrow(search.step.to(), quiet));
        }
        quiet
    }

    /// Gives what [`changes`](Self::changes) gives. Keep a `cursor` for each moving point: while the point crosses
    /// no bound, the answer comes from that alone, at a cost that does not depend on the number of profiles.
    #[inline]
    pub fn changes_with(
        &mut self,
        cursor: &mut Cursor,
        scopes: &[Scope],
        old: &Point,
        new: &Point,
        out: &mut Changes,
    ) {
        if cursor.holds(self.inserts, scopes, old, new) {
            return out.clear();
        }
        self.search_changes(scopes, old, new, out);

        if !out.crossed {
            let (inserts, quiet) = (self.inserts, self.quiet_box(scopes, new));
            out.crossed = !quiet.holds(new, old);
            cursor.remember(inserts, scopes, new, quiet);
        }
    }

    /// Appends the profiles in `scopes` that [cover](Condition::covers) `inner`.
    pub fn covering(&self, scopes: &[Scope], inner: &Condition, out: &mut Vec<Id>) {
        let search = |forest: &Forest, visit: &mut dyn FnMut(Term<'_>, &[Id])| {
            forest.each_leaf(&mut |leaf| {
                match (leaf.tree(), inner.terms().next()) {
                    (Some(tree), Some(first)) => tree.covering(first, visit),
                    (Some(tree), None) => tree.each(visit),
                    (None, _) => {}
                }
                leaf.list().each(visit);
            });
        };
        for scope_index in within(&self.scope_indexes, scopes) {
            search(&scope_index.plain, &mut |outer, ids| {
                if inner.terms().all(|term| outer.covers(term)) {
                    out.extend_from_slice(ids);
                }
            });
            self.pick_compounds(scope_index, search, |outer| outer.covers(inner), out);
        }
    }

    /// Appends the profiles in `scopes` that `outer` [covers](Condition::covers).
    pub fn covered_by(&self, scopes: &[Scope], outer: &Condition, out: &mut Vec<Id>) {
        let search = |forest: &Forest, visit: &mut dyn FnMut(Term<'_>, &[Id])| {
            // Each term is reported under the first of `outer` that covers it, and so once.
            let first_cover = |inner: Term<'_>| outer.terms().position(|term| term.covers(inner));
            forest.each_leaf(&mut |leaf| {
                for (tree, (at, term)) in leaf.tree().iter().cycle().zip(outer.terms().enumerate())
                {
                    tree.covered_by(term, &mut |inner, ids| {
                        if first_cover(inner) == Some(at) {
                            visit(inner, ids);
                        }
                    });
                }
                leaf.list().each(&mut |inner, ids| {
                    if first_cover(inner).is_some() {
                        visit(inner, ids);
                    }
                });
            });
        };
        for scope_index in within(&self.scope_indexes, scopes) {
            search(&scope_index.plain, &mut |_, ids| out.extend_from_slice(ids));
            self.pick_compounds(scope_index, search, |inner| outer.covers(inner), out);
        }
    }

    /// How many profiles it holds, each counted once for each of its scopes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds no profile.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bytes that it holds on the heap, not counting the allocator's own.
    pub fn memory_usage(&self) -> usize {
        let scratch = size_of::<Scratch>() + self.scratch.entry.memory_usage();
        let forests: usize =
            self.scope_indexes.iter().flat_map(ScopeIndex::forests).map(Forest::memory_usage).sum();
        let indexes =
            self.scope_indexes.iter().filter(|scope_index| scope_index.compound.is_some()).count()
                * size_of::<CompoundIndex>();
        scratch
            + self.scope_indexes.capacity() * size_of::<ScopeIndex>()
            + forests
            + indexes
            + self.compounds.memory_usage()
    }

    /// Appends the ids of the compounds that pass `test`, among the constants and those of which `search` finds a term.
    fn pick_compounds(
        &self,
        scope_index: &ScopeIndex,
        search: impl Fn(&Forest, &mut dyn FnMut(Term<'_>, &[Id])),
        test: impl Fn(&Condition) -> bool,
        out: &mut Vec<Id>,
    ) {
        let Some(index) = &scope_index.compound else { return };
        let mut handles = index.constants.to_vec();
        search(&index.forest, &mut |_, found| handles.extend_from_slice(found));
        handles.sort_unstable();
        handles.dedup();
        let compounds = handles.into_iter().map(|handle| self.compounds.get(handle));
        out.extend(
            compounds
                .filter(|compound| test(&compound.condition))
                .flat_map(|compound| &compound.ids),
        );
    }
}

fn within<'a>(
    scope_indexes: &'a [ScopeIndex],
    scopes: &'a [Scope],
) -> impl Iterator<Item = &'a ScopeIndex> {
    scopes.iter().filter_map(|scope| scope_indexes.get(scope.0 as usize))
}

/// Puts `condition` into `entry` and returns true, if it is a single term that has tests.
fn load_plain(entry: &mut List, id: Id, condition: &Condition) -> bool {
    entry.clear();
    let mut terms = condition.terms();
    if let (Some(term), None) = (terms.next(), terms.next()) {
        entry.push_intervals(term.intervals(), id);
    }
    !entry.pieces().is_empty()
}
