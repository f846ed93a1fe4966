//! Matching a point, or a move, in one tree.

use super::coarse::AcceptingSlots;
use super::node::Node;
use super::{Lane, MAX_ENTRIES, MAX_LANES, SHORT_COPY, Sketched, Tree, count_slots, words};
use crate::engine::probe::{Move, Probe};
use crate::engine::{Changes, Id};

/// Rows are intersected this many at a time.
const BATCH: usize = 4;
/// One search in this many also measures how selective each node is.
const SAMPLE_EVERY: u32 = 64;

/// What one call to the engine carries from tree to tree.
#[derive(Debug, Default)]
pub(in crate::engine) struct Search {
    /// The move being searched. A search for matches is a move from a point to itself.
    pub step: Move,
    pub workspace: Workspace,
    /// The weight of the trees that this call has built, which limits its pause.
    pub built: usize,
    /// Whether a bound may have been passed that the search has not reported.
    pub may_have_crossed: bool,
    /// Whether the order of nodes is fixed; see `Engine::set_adaptive`.
    pub keeps_order: bool,
}

/// A search's working memory. Nothing in it outlasts the visit to a tree.
#[derive(Debug)]
pub(in crate::engine) struct Workspace {
    /// The slots that may still match, as bits, for each of two points.
    pub(super) alive: [[Lane; MAX_LANES]; 2],
    /// The slots that may still match, as a list of their numbers.
    pub(super) survivors: [u16; MAX_ENTRIES + 1],
    /// Corrected copies of coarse rows.
    corrected: [[Lane; MAX_LANES]; BATCH],
}

impl Default for Workspace {
    fn default() -> Self {
        Self {
            alive: [[Lane::default(); _]; _],
            survivors: [0; _],
            corrected: [[Lane::default(); _]; _],
        }
    }
}

impl Tree {
    /// Adds the matches of the search's point to `out`, or, if the tree has sketches, returns it
    /// to be [swept](super::sweep()).
    #[inline(never)]
    pub fn matches(&mut self, search: &mut Search, out: &mut Vec<Id>) -> Option<Sketched<'_>> {
        let rows =
            self.quad.as_ref().and_then(|quad| self.locator.locate_four(quad, search.step.to()));
        let Some(rows) = rows else { return self.matches_in_general(search, out) };
        let [a, b, c, d] = self.batch(rows);
        for at in 0..self.lanes as usize {
            self.emit(at, a[at] & b[at] & c[at] & d[at], out);
        }
        None
    }

    #[inline(never)]
    fn matches_in_general(
        &mut self,
        search: &mut Search,
        out: &mut Vec<Id>,
    ) -> Option<Sketched<'_>> {
        self.sample_selectivity(search);
        let (probe, workspace) = (search.step.to(), &mut search.workspace);
        if let Some(sketches) = self.sketches() {
            return Some(Sketched { tree: self, sketches });
        }
        if self.select(probe, &mut workspace.alive[0], &mut workspace.corrected) {
            for (at, lane) in workspace.alive[0][..self.lanes as usize].iter().enumerate() {
                self.emit(at, *lane, out);
            }
        }
        None
    }

    /// Adds what the search's move changes to `out`, or, if the tree has sketches, returns it
    /// to be [swept](super::sweep()).
    #[inline(never)]
    pub fn changes(&mut self, search: &mut Search, out: &mut Changes) -> Option<Sketched<'_>> {
        if let Some(quad) = &self.quad
            && let Some(from) = self.locator.locate_four(quad, search.step.from())
            && let Some(to) = self.locator.locate_four(quad, search.step.to())
        {
            if (0..BATCH).fold(0, |moved, at| moved | (from[at] ^ to[at])) != 0 {
                let ([a, b, c, d], [e, f, g, h]) = (self.batch(from), self.batch(to));
                self.emit_changes(
                    |at| (a[at] & b[at] & c[at] & d[at], e[at] & f[at] & g[at] & h[at]),
                    out,
                );
                self.note_crossing(search, out);
            }
            return None;
        }
        self.changes_in_general(search, out)
    }

    #[inline(never)]
    fn changes_in_general(
        &mut self,
        search: &mut Search,
        out: &mut Changes,
    ) -> Option<Sketched<'_>> {
        self.sample_selectivity(search);
        let (old, new, workspace) = (search.step.from(), search.step.to(), &mut search.workspace);
        let cell = |node: &Node, probe: Probe<'_>| {
            probe.has(node.attr).then(|| self.cell_of(node, probe.key(node.attr)))
        };
        let stays = |node: &Node| {
            self.locator.locate(node, old) == self.locator.locate(node, new)
                && (self.coarse.is_none() || cell(node, old) == cell(node, new))
        };
        if self.nodes.iter().all(stays) {
            return None;
        }
        if let Some(sketches) = self.sketches() {
            self.note_crossing(search, out);
            return Some(Sketched { tree: self, sketches });
        }
        let Workspace { alive: [before, after], corrected, .. } = workspace;
        if self.select(old, before, corrected) | self.select(new, after, corrected) {
            self.emit_changes(|at| (before[at], after[at]), out);
        }
        self.note_crossing(search, out);
        None
    }

    /// Records that the move passed a bound. After a removal that bound may belong to dead slots
    /// only, so the engine must check it against the live ones.
    #[inline]
    fn note_crossing(&self, search: &mut Search, out: &mut Changes) {
        out.crossed |= self.removed == 0;
        search.may_have_crossed = true;
    }

    /// Now and then, measures how many slots each node lets through, and puts the strictest first.
    #[inline]
    fn sample_selectivity(&mut self, search: &Search) {
        if self.order_matters() && !search.keeps_order {
            self.visits = self.visits.wrapping_add(1);
            // The count is hashed: every 64th search could always be the same sensor of a round.
            if self.visits.wrapping_mul(0x9E37_79B9) < u32::MAX / SAMPLE_EVERY {
                self.reorder(search.step.to());
            }
        }
    }

    #[inline]
    pub(super) fn order_matters(&self) -> bool {
        self.nodes.len() > BATCH
    }

    #[cold]
    fn reorder(&mut self, probe: Probe<'_>) {
        for at in 0..self.nodes.len() {
            let node = &self.nodes[at];
            let passes = match self.sketches() {
                Some(sketches) => sketches.summary(node, probe).passes.into(),
                None => count_slots(self.row(self.locator.locate(node, probe))),
            };
            self.nodes[at].passes = ((3 * u32::from(node.passes) + passes) / 4) as u16;
        }
        self.nodes.sort_unstable_by_key(|node| node.passes);
    }

    #[inline(always)]
    fn batch(&self, [a, b, c, d]: [u32; BATCH]) -> [&[Lane]; BATCH] {
        [self.row(a as _), self.row(b as _), self.row(c as _), self.row(d as _)]
    }

    /// Leaves the matching slots in `alive`, and tells whether there are any.
    #[inline(never)]
    fn select(
        &self,
        probe: Probe<'_>,
        alive: &mut [Lane; MAX_LANES],
        corrected: &mut [[Lane; MAX_LANES]; BATCH],
    ) -> bool {
        let alive = &mut alive[..self.lanes as usize];
        alive.fill(!Lane::default());
        self.nodes.chunks(BATCH).all(|nodes| {
            // Finding all rows before reading any lets their cache misses overlap.
            let mut found = [AcceptingSlots::default(); BATCH];
            for (node, found) in nodes.iter().zip(&mut found) {
                *found = if probe.has(node.attr) {
                    self.accepting(node, probe.key(node.attr))
                } else {
                    self.row(node.first_row as usize).into()
                };
            }
            let mut rows: [&[Lane]; BATCH] = [&[]; _];
            for ((found, row), workspace) in found.into_iter().zip(&mut rows).zip(&mut *corrected) {
                *row = found.slots(workspace);
            }
            let first = rows[0];
            rows[nodes.len()..].fill(first);
            intersect(alive, rows)
        })
    }

    /// `lanes` gives the slots that match before and after.
    #[inline(always)]
    fn emit_changes(&self, lanes: impl Fn(usize) -> (Lane, Lane), out: &mut Changes) {
        for at in 0..self.lanes as usize {
            let (before, after) = lanes(at);
            if (before ^ after).to_array() == [0, 0] {
                continue;
            }
            for ((first, mut changed), after) in
                words(at, before ^ after).into_iter().zip(after.to_array())
            {
                while changed != 0 {
                    let start = changed.trailing_zeros();
                    let entered = after >> start & 1 != 0;
                    let past_run = past_run(changed & (after ^ u64::from(entered).wrapping_sub(1)));
                    changed &= past_run | past_run.wrapping_neg();
                    let ids =
                        std::hint::select_unpredictable(entered, &mut out.entered, &mut out.left);
                    self.copy_ids(first, start, past_run.trailing_zeros(), ids);
                }
            }
        }
    }

    /// Appends the ids of the slots in one lane, a run of slots at a time.
    #[inline(always)]
    fn emit(&self, at: usize, lane: Lane, out: &mut Vec<Id>) {
        for (first, mut bits) in words(at, lane) {
            while bits != 0 {
                self.copy_ids(first, bits.trailing_zeros(), past_run(bits).trailing_zeros(), out);
                bits &= past_run(bits);
            }
        }
    }

    /// Appends the ids of the slots from `first + from` up to `first + to`.
    #[inline(always)]
    fn copy_ids(&self, first: usize, from: u32, to: u32, out: &mut Vec<Id>) {
        let start = usize::from(self.id_starts[first + from as usize]);
        let end = usize::from(self.id_starts[first + to as usize]);
        if end - start <= SHORT_COPY {
            // A copy of fixed length needs neither a call nor a branch.
            let length = out.len() + end - start;
            out.extend_from_slice(&self.ids[start..start + SHORT_COPY]);
            out.truncate(length);
        } else {
            out.extend_from_slice(&self.ids[start..end]);
        }
    }
}

/// `bits`, with the lowest run of ones cleared and the bit after it set.
#[inline(always)]
fn past_run(bits: u64) -> u64 {
    (bits | (bits - 1)).wrapping_add(1)
}

/// The inner loop. Keeps in `alive` what all rows have, and tells whether anything is left.
#[inline(never)]
fn intersect(alive: &mut [Lane], [a, b, c, d]: [&[Lane]; BATCH]) -> bool {
    let mut any = Lane::default();
    for ((((alive, a), b), c), d) in alive.iter_mut().zip(a).zip(b).zip(c).zip(d) {
        *alive &= *a & *b & *c & *d;
        any |= *alive;
    }
    any.to_array() != [0, 0]
}
