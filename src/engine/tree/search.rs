//! Matching a point, or a move, in one tree.

use super::{
    Cells, LANE_BITS, Lane, MAX_ENTRIES, Node, SHORT_COPY, Tree, count_slots, each_slot, lane_with,
};
use crate::engine::probe::Probe;
use crate::engine::{Changes, Id, Key, MAX_ATTRS};

/// Rows are intersected this many at a time.
const BATCH: usize = 4;
/// One search in this many also measures how selective each node is.
const SAMPLE_EVERY: u32 = 64;

type Bits = [Lane; MAX_ENTRIES / LANE_BITS];

/// One point on its way through a tree.
#[derive(Debug)]
pub(in crate::engine) struct Pass {
    pub probe: Probe,
    /// For each attribute, the number of the row that the point falls on.
    rows: [u32; MAX_ATTRS],
    /// The slots still in the running.
    alive: Bits,
    /// Those of them that rows cannot decide.
    doubts: Vec<u16>,
}

impl Default for Pass {
    fn default() -> Self {
        let alive = [Lane::default(); _];
        Self {
            probe: Probe::default(),
            rows: [0; _],
            alive,
            doubts: Vec::with_capacity(MAX_ENTRIES),
        }
    }
}

impl Pass {
    pub fn memory_usage(&self) -> usize {
        self.doubts.capacity() * size_of::<u16>()
    }
}

impl Tree {
    #[inline]
    pub fn matches(&self, pass: &mut Pass, out: &mut Vec<Id>) {
        if self.select::<false>(pass) {
            for (at, lane) in pass.alive[..self.lanes as usize].iter().enumerate() {
                self.emit(at, *lane, out);
            }
        }
    }

    /// Sets `out.crossed` only where that is certain at no cost.
    #[inline]
    pub fn changes(&self, old: &mut Pass, new: &mut Pass, out: &mut Changes) {
        let mut moved = false;
        for node in &self.nodes {
            let (from, to) = (self.locate(node, &old.probe), self.locate(node, &new.probe));
            (old.rows[node.attr.index()], new.rows[node.attr.index()]) = (from, to);
            moved |= from != to;
        }
        if !moved && (self.coarse == 0 || !self.moved_within_edges(old, new)) {
            return;
        }
        out.crossed |= self.removed == 0;
        if self.select::<true>(old) | self.select::<true>(new) {
            for (at, (&before, &after)) in
                old.alive[..self.lanes as usize].iter().zip(&new.alive).enumerate()
            {
                if !is_empty(before ^ after) {
                    self.emit(at, after & !before, &mut out.entered);
                    self.emit(at, before & !after, &mut out.left);
                }
            }
        }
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

    #[cold]
    fn reorder(&mut self, probe: &Probe) {
        for at in 0..self.nodes.len() {
            let node = &self.nodes[at];
            let passes = count_slots(self.row(node, self.locate(node, probe)));
            self.nodes[at].passes = ((3 * u32::from(node.passes) + passes) / 4) as u16;
        }
        self.nodes.sort_unstable_by_key(|node| node.passes);
    }

    #[inline]
    fn locate(&self, node: &Node, probe: &Probe) -> u32 {
        if probe.has(node.attr) { self.row_of(node, probe.key(node.attr)) } else { 0 }
    }

    /// Whether a move that stays on the same edges passes a bound inside one.
    fn moved_within_edges(&self, old: &Pass, new: &Pass) -> bool {
        self.nodes.iter().filter(|node| node.shift > 0 && new.probe.has(node.attr)).any(|node| {
            let (from, to) = (old.probe.key(node.attr), new.probe.key(node.attr));
            let rest =
                &self.bounds(node)[((new.rows[node.attr.index()] - 1) << node.shift) as usize..];
            let inside = &rest[..rest.len().min(1 << node.shift)];
            from != to
                && inside
                    .get(inside.partition_point(|&bound| bound <= from.min(to)))
                    .is_some_and(|&bound| bound <= from.max(to))
        })
    }

    /// Leaves the matching slots in `pass.alive`. False means that there are none.
    #[inline(always)]
    fn select<const LOCATED: bool>(&self, pass: &mut Pass) -> bool {
        let alive = &mut pass.alive[..self.lanes as usize];
        for (number, batch) in self.nodes.chunks(BATCH).enumerate() {
            let mut row = |node: &Node| {
                if !LOCATED {
                    pass.rows[node.attr.index()] = self.locate(node, &pass.probe);
                }
                self.row(node, pass.rows[node.attr.index()])
            };
            let a = row(&batch[0]);
            let b = batch.get(1).map_or(a, &mut row);
            let c = batch.get(2).map_or(a, &mut row);
            let d = batch.get(3).map_or(a, &mut row);
            if !intersect(alive, [a, b, c, d], number == 0) {
                return false;
            }
        }
        if self.coarse != 0 {
            self.resolve_doubts(pass);
        }
        true
    }

    /// Strikes out the slots that accept part of a coarse edge, but not the point.
    #[inline(never)]
    fn resolve_doubts(&self, pass: &mut Pass) {
        let alive = &mut pass.alive[..self.lanes as usize];
        pass.doubts.clear();
        // For each attribute, the cells of the point's edge.
        let mut edges = [(0, 0); MAX_ATTRS];
        for node in &self.nodes {
            let row = pass.rows[node.attr.index()];
            let first = row.saturating_sub(1) << node.shift;
            edges[node.attr.index()] = (first, (first + (1 << node.shift) - 1).min(node.bounds));
        }
        if self.has_doubt_rows {
            for node in self.nodes.iter().filter(|node| node.shift > 0) {
                let row = self.row(node, node.row_count() as u32 + pass.rows[node.attr.index()]);
                for (at, (alive, &doubted)) in alive.iter_mut().zip(row).enumerate() {
                    each_slot(&[*alive & doubted], |bit| {
                        pass.doubts.push((at * LANE_BITS + bit) as u16)
                    });
                    *alive &= !doubted;
                }
            }
        } else {
            each_slot(alive, |slot| pass.doubts.push(slot as u16));
            alive.fill(Lane::default());
        }
        // Touching every term first lets their cache misses overlap.
        std::hint::black_box(pass.doubts.iter().fold(0, |sum, &slot| {
            let range = self.cell_range(slot.into());
            sum ^ self.cells[range.start].0 ^ self.cells[range.end - 1].0
        }));
        for slot in pass.doubts.iter().map(|&slot| usize::from(slot)) {
            if self.accepts(slot, &edges, &pass.probe) {
                alive[slot / LANE_BITS] |= lane_with(slot);
            }
        }
    }

    /// Decides a slot that every row lets through.
    #[inline]
    fn accepts(&self, slot: usize, edges: &[(u32, u32); MAX_ATTRS], probe: &Probe) -> bool {
        let term = &self.cells[self.cell_range(slot)];
        let mut at = 0;
        while let Some(&cells) = term.get(at) {
            let (first, last) = edges[cells.attr().index()];
            if (cells.low() > first) | (cells.high() < last) | (cells.more() > 0) {
                if !self.test_accepts(&term[at..=at + cells.more()], probe.key(cells.attr())) {
                    return false;
                }
                at += cells.more();
            }
            at += 1;
        }
        true
    }

    fn test_accepts(&self, test: &[Cells], key: Key) -> bool {
        let node = &self.nodes[self.position(test[0].attr())];
        let candidate =
            test[..test.len() - 1].partition_point(|&cells| self.span(node, cells).1 < key);
        let (low, high) = self.span(node, test[candidate]);
        (low..=high).contains(&key)
    }

    /// Appends the ids of the slots in one lane, a run of slots at a time.
    #[inline(always)]
    fn emit(&self, at: usize, lane: Lane, out: &mut Vec<Id>) {
        let [low, high] = lane.to_array();
        let mut bits = u128::from(high) << 64 | u128::from(low);
        while bits != 0 {
            let past_run = (bits | (bits - 1)).wrapping_add(1);
            let start =
                usize::from(self.id_starts[at * LANE_BITS + bits.trailing_zeros() as usize]);
            let end =
                usize::from(self.id_starts[at * LANE_BITS + past_run.trailing_zeros() as usize]);
            bits &= past_run;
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
}

/// The inner loop. Keeps in `alive` what all `rows` have, and tells whether anything is left.
#[inline(always)]
fn intersect(alive: &mut [Lane], [a, b, c, d]: [&[Lane]; BATCH], is_first: bool) -> bool {
    let fresh = Lane::splat(if is_first { u64::MAX } else { 0 });
    let mut any = Lane::default();
    for ((((alive, a), b), c), d) in alive.iter_mut().zip(a).zip(b).zip(c).zip(d) {
        *alive = (*alive | fresh) & *a & *b & *c & *d;
        any |= *alive;
    }
    !is_empty(any)
}

#[inline]
fn is_empty(lane: Lane) -> bool {
    let [low, high] = lane.to_array();
    low | high == 0
}
