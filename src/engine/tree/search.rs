//! Matching a point, or a move, in one tree.

use super::node::Node;
use super::{Coarse, Lane, MAX_ENTRIES, MAX_LANES, SHORT_COPY, Tree, count_slots, words};
use crate::engine::probe::Probe;
use crate::engine::{Changes, Id};

/// Rows are intersected this many at a time.
pub(super) const BATCH: usize = 4;
/// One search in this many also measures how selective each node is.
const SAMPLE_EVERY: u32 = 64;

/// One point on its way through a tree.
#[derive(Debug)]
pub(in crate::engine) struct Pass {
    pub probe: Probe,
    /// The slots still in the running.
    pub(super) alive: [Lane; MAX_LANES],
    /// Room for the same as a list.
    pub(super) survivors: [u16; MAX_ENTRIES + 1],
    /// Room for corrected copies of coarse rows.
    corrected: [[Lane; MAX_LANES]; BATCH],
}

impl Default for Pass {
    fn default() -> Self {
        Self {
            probe: Probe::default(),
            alive: [Lane::default(); _],
            survivors: [0; _],
            corrected: [[Lane::default(); _]; _],
        }
    }
}

impl Tree {
    #[inline]
    pub fn matches(&self, pass: &mut Pass, out: &mut Vec<Id>) {
        if self.is_plain() {
            let [a, b, c, d] = self.batch(self.each_node(
                #[inline(always)]
                |node| self.locate(node, &pass.probe),
            ));
            for at in 0..self.lanes as usize {
                self.emit(at, a[at] & b[at] & c[at] & d[at], out);
            }
        } else if self.select(pass, Some(out)) {
            for (at, lane) in pass.alive[..self.lanes as usize].iter().enumerate() {
                self.emit(at, *lane, out);
            }
        }
    }

    /// Adds to `out`, and tells whether it is sure that it has set `out.crossed` if it should.
    #[inline]
    pub fn changes(&self, old: &mut Pass, new: &mut Pass, out: &mut Changes) -> bool {
        if !self.is_plain() {
            return self.changes_in_general(old, new, out);
        }
        let [a, b, c, d] = self.each_node(
            #[inline(always)]
            |node| self.locate_both(node, &old.probe, &new.probe),
        );
        let (from, to) = ([a.0, b.0, c.0, d.0], [a.1, b.1, c.1, d.1]);
        if (0..BATCH).fold(0, |moved, at| moved | (from[at] ^ to[at])) == 0 {
            return true;
        }
        let ([a, b, c, d], [e, f, g, h]) = (self.batch(from), self.batch(to));
        self.emit_changes(|at| (a[at] & b[at] & c[at] & d[at], e[at] & f[at] & g[at] & h[at]), out);
        self.note_crossing(out)
    }

    #[inline(never)]
    fn changes_in_general(&self, old: &mut Pass, new: &mut Pass, out: &mut Changes) -> bool {
        let cell = |node: &Node, probe: &Probe| {
            probe.has(node.attr).then(|| self.cell_of(node, probe.key(node.attr)))
        };
        let stays = |node: &Node| {
            self.locate(node, &old.probe) == self.locate(node, &new.probe)
                && (node.shift == 0 || cell(node, &old.probe) == cell(node, &new.probe))
        };
        if self.nodes.iter().all(stays) {
            return true;
        }
        if self.select(old, None) | self.select(new, None) {
            self.emit_changes(|at| (old.alive[at], new.alive[at]), out);
        }
        self.note_crossing(out)
    }

    /// A bound that was passed counts, unless only dead slots have it.
    #[inline]
    fn note_crossing(&self, out: &mut Changes) -> bool {
        out.crossed |= self.removed == 0;
        out.crossed
    }

    /// Now and then, measures how many slots each node lets through, and puts the strictest first.
    #[inline]
    pub fn observe(&mut self, probe: &Probe) {
        if self.order_matters() {
            self.visits = self.visits.wrapping_add(1);
            // Scrambled, so that sensors that take turns are all sampled.
            if self.visits.wrapping_mul(0x9E37_79B9) < u32::MAX / SAMPLE_EVERY {
                self.reorder(probe);
            }
        }
    }

    #[inline]
    pub(super) fn order_matters(&self) -> bool {
        self.nodes.len() > BATCH
    }

    /// Whether one batch of rows gives the answer, as in most scopes of most buildings.
    #[inline]
    fn is_plain(&self) -> bool {
        self.coarse.is_none() && !self.order_matters()
    }

    #[cold]
    fn reorder(&mut self, probe: &Probe) {
        for at in 0..self.nodes.len() {
            let node = &self.nodes[at];
            let passes = self.passes(self.locate(node, probe));
            self.nodes[at].passes = ((3 * u32::from(node.passes) + passes) / 4) as u16;
        }
        self.nodes.sort_unstable_by_key(|node| node.passes);
    }

    /// How many slots a row has.
    pub(super) fn passes(&self, row: u32) -> u32 {
        match self.coarse.as_deref() {
            Some(Coarse::Sketched(sketches)) => sketches.passes(row),
            _ => count_slots(self.row(row)),
        }
    }

    /// What `locate` gives for the nodes of a plain tree. If they are too few, one is repeated.
    #[inline(always)]
    fn each_node<T: Copy>(&self, locate: impl Fn(&Node) -> T) -> [T; BATCH] {
        let mut rows = [locate(&self.nodes[0]); BATCH];
        for (at, row) in rows.iter_mut().enumerate().skip(1) {
            if let Some(node) = self.nodes.get(at) {
                *row = locate(node);
            }
        }
        rows
    }

    #[inline(always)]
    pub(super) fn batch(&self, [a, b, c, d]: [u32; BATCH]) -> [&[Lane]; BATCH] {
        [self.row(a), self.row(b), self.row(c), self.row(d)]
    }

    /// Leaves the matching slots in `pass.alive`. False means that there are none.
    /// Given `out`, it may put a slot's ids there instead.
    #[inline(never)]
    fn select(&self, pass: &mut Pass, out: Option<&mut Vec<Id>>) -> bool {
        if let Some(Coarse::Sketched(sketches)) = self.coarse.as_deref() {
            return self.select_by_sketches(sketches, pass, out);
        }
        let alive = &mut pass.alive[..self.lanes as usize];
        alive.fill(!Lane::default());
        self.nodes.chunks(BATCH).all(|nodes| {
            let mut rows: [&[Lane]; BATCH] = [&[]; _];
            for ((node, row), room) in nodes.iter().zip(&mut rows).zip(&mut pass.corrected) {
                let key = pass.probe.key(node.attr);
                *row = if pass.probe.has(node.attr) {
                    self.accepting(node, key, room)
                } else {
                    self.row(node.first_row)
                };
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
pub(super) fn intersect(alive: &mut [Lane], [a, b, c, d]: [&[Lane]; BATCH]) -> bool {
    let mut any = Lane::default();
    for ((((alive, a), b), c), d) in alive.iter_mut().zip(a).zip(b).zip(c).zip(d) {
        *alive &= *a & *b & *c & *d;
        any |= *alive;
    }
    any.to_array() != [0, 0]
}
