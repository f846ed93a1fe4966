//! Deciding the slots that accept only part of an edge.
//!
//! With a few coarse nodes, a second row for each edge names those slots. With many, reading all those rows would
//! cost more than checking each survivor, and each slot has a *sketch* for that: its term, rounded, in a few words.

use super::node::{Node, Scale};
use super::search::{BATCH, Pass};
use super::{LANE_BITS, Lane, Tree, count_slots, each_slot, lane_with};
use crate::engine::probe::Probe;
use crate::engine::{Attr, Key, MAX_ATTRS};

/// With more coarse nodes than this, a tree has sketches.
pub(super) const MAX_DOUBT_NODES: usize = 4;
/// Checking one sketch costs about as much as reading this many lanes of a row.
const LANES_PER_CHECK: f32 = 16.0;

#[derive(Debug)]
pub(super) enum Coarse {
    /// After a coarse node's rows come as many again, of the slots with a bound inside each edge.
    Doubts,
    Sketched(Sketches),
}

#[derive(Debug)]
pub(super) struct Sketches {
    /// `stride` for each slot. A shorter term repeats its last.
    tests: Box<[Rounded]>,
    stride: usize,
    scales: Box<[(Attr, Scale)]>,
    /// How many slots each row has.
    passes: Box<[u16]>,
    /// The slots whose sketch can only refuse: they have a set test, or more tests than fit.
    partial: Box<[Lane]>,
}

/// A test as the steps that its lowest and highest key fall on, which decide every key on another step.
#[derive(Clone, Copy, Debug)]
struct Rounded(u32);

impl Rounded {
    const BITS: u32 = 13;
    /// Steps count from 1. This, and 0, stand for an end that is open.
    const OPEN: u32 = (1 << Self::BITS) - 1;
    /// The step of a missing value, above every test.
    const MISSING: u32 = Self::OPEN + 1;

    fn new(attr: Attr, scale: Scale, low: Key, high: Key) -> Self {
        let low = if low == Key::MIN { 0 } else { scale.step(low) + 1 };
        let high = if high == Key::MAX { Self::OPEN } else { scale.step(high) + 1 };
        Self((u32::from(attr.0) << Self::BITS | low) << Self::BITS | high)
    }

    /// How far inside the test the point's step is: below 0 it fails, and at 0 its key must decide.
    #[inline]
    fn margin(self, steps: &[u16; MAX_ATTRS]) -> i32 {
        let step = i32::from(steps[(self.0 >> (2 * Self::BITS)) as usize]);
        (step - (self.0 >> Self::BITS & Self::OPEN) as i32).min((self.0 & Self::OPEN) as i32 - step)
    }
}

impl Sketches {
    pub fn new(tree: &Tree, positions: &[u8; MAX_ATTRS]) -> Self {
        let scale = |node: &Node| {
            (node.attr, Scale::fit(&tree.keys[node.bound_range()], Rounded::OPEN as u16 - 1))
        };
        let scales: Box<[_]> = tree.nodes.iter().map(scale).collect();
        let tests_of =
            |slot| tree.cells[tree.cell_range(slot)].split_inclusive(|cells| cells.more() == 0);
        let usual = 2 * tree
            .nodes
            .iter()
            .map(|node| usize::from(node.users))
            .sum::<usize>()
            .div_ceil(tree.slots());
        let stride =
            (0..tree.slots()).map(|slot| tests_of(slot).count()).max().unwrap_or(1).min(usual);
        let mut tests = Vec::with_capacity(stride * tree.slots());
        let mut partial = vec![Lane::default(); tree.lanes as usize];
        for slot in 0..tree.slots() {
            let before = tests.len();
            tests.extend(tests_of(slot).take(stride).map(|test| {
                let at = usize::from(positions[test[0].attr().index()]);
                let (node, (attr, scale)) = (&tree.nodes[at], scales[at]);
                Rounded::new(
                    attr,
                    scale,
                    tree.span(node, test[0]).0,
                    tree.span(node, test[test.len() - 1]).1,
                )
            }));
            if tests.len() - before < tree.cell_range(slot).len() {
                partial[slot / LANE_BITS] |= lane_with(slot);
            }
            tests.resize(before + stride, tests[tests.len() - 1]);
        }
        let passes =
            tree.rows.chunks(tree.lanes as usize).map(|row| count_slots(row) as u16).collect();
        Self { tests: tests.into(), stride, scales, passes, partial: partial.into() }
    }

    #[inline]
    pub fn passes(&self, row: u32) -> u32 {
        self.passes[row as usize].into()
    }

    pub fn memory_usage(&self) -> usize {
        size_of_val(&*self.tests)
            + size_of_val(&*self.scales)
            + size_of_val(&*self.passes)
            + size_of_val(&*self.partial)
    }

    #[inline]
    fn of(&self, slot: usize) -> &[Rounded] {
        &self.tests[slot * self.stride..][..self.stride]
    }
}

impl Tree {
    /// Strikes out the slots that accept part of a coarse edge, but not the point.
    pub(super) fn resolve_doubts(&self, alive: &mut [Lane], probe: &Probe) {
        for node in self.nodes.iter().filter(|node| node.shift > 0 && probe.has(node.attr)) {
            let key = probe.key(node.attr);
            let (doubts, cell) = (
                self.row(self.row_of(node, key) + node.row_count() as u32),
                self.cell_of(node, key),
            );
            for (at, (alive, &doubted)) in alive.iter_mut().zip(doubts).enumerate() {
                let mut refused = Lane::default();
                each_slot(&[*alive & doubted], |bit| {
                    let accepts = self.accepts_cell(at * LANE_BITS + bit, node.attr, cell);
                    refused |= lane_with(bit) & Lane::splat(u64::from(accepts).wrapping_sub(1));
                });
                *alive &= !refused;
            }
        }
    }

    /// Whether a slot that tests `attr` accepts one of its cells.
    #[inline]
    fn accepts_cell(&self, slot: usize, attr: Attr, cell: u32) -> bool {
        let term = &self.cells[self.cell_range(slot)];
        let holds = |cells: &super::Cells| {
            (cells.attr() == attr) & (cells.low() <= cell) & (cell <= cells.high())
        };
        if term.len() <= 2 {
            return holds(&term[0]) | holds(&term[term.len() - 1]);
        }
        term.get(term.partition_point(|cells| (cells.attr(), cells.high()) < (attr, cell)))
            .is_some_and(holds)
    }

    /// Like `select`, but reads only the rows that strike out enough to pay, and leaves the rest to the sketches.
    pub(super) fn select_by_sketches(&self, sketches: &Sketches, pass: &mut Pass) -> bool {
        let Pass { probe, alive } = pass;
        let alive = &mut alive[..self.lanes as usize];
        let mut rows = [0; MAX_ATTRS + BATCH];
        let count = self.rows_worth_reading(sketches, probe, &mut rows);
        let first = rows[0];
        rows[count..count + BATCH].fill(first);
        alive.fill(!Lane::default());
        if !rows.as_chunks().0[..count.div_ceil(BATCH)]
            .iter()
            .all(|&batch| self.intersect(alive, batch))
        {
            return false;
        }

        let mut steps = [0; MAX_ATTRS];
        for &(attr, scale) in &sketches.scales {
            steps[attr.index()] =
                if probe.has(attr) { scale.step(probe.key(attr)) + 1 } else { Rounded::MISSING }
                    as u16;
        }
        let mut survivors = [0u16; 2 * LANE_BITS];
        let mut at = 0;
        while at < alive.len() {
            let mut count = 0;
            while at < alive.len() && count <= LANE_BITS {
                each_slot(&[std::mem::take(&mut alive[at])], |bit| {
                    survivors[count] = (at * LANE_BITS + bit) as u16;
                    count += 1;
                });
                at += 1;
            }
            let survivors = survivors[..count].iter().map(|&slot| usize::from(slot));
            // Touching all sketches first lets their cache misses overlap.
            let ends = |slot| sketches.of(slot)[0].0 ^ sketches.of(slot)[sketches.stride - 1].0;
            std::hint::black_box(survivors.clone().fold(0, |sum, slot| sum ^ ends(slot)));
            for slot in survivors {
                let margin = sketches
                    .of(slot)
                    .iter()
                    .fold(i32::MAX, |least, test| least.min(test.margin(&steps)));
                let is_partial =
                    !super::is_empty(sketches.partial[slot / LANE_BITS] & lane_with(slot));
                let mut accepts = margin >= 0;
                if (margin == 0) | (accepts & is_partial) {
                    accepts = self.accepts(slot, probe);
                }
                alive[slot / LANE_BITS] |=
                    lane_with(slot) & Lane::splat(u64::from(accepts).wrapping_neg());
            }
        }
        true
    }

    /// Puts at least one row in `rows`, and gives their number. It supposes that attributes are independent.
    #[inline]
    fn rows_worth_reading(
        &self,
        sketches: &Sketches,
        probe: &Probe,
        rows: &mut [u32; MAX_ATTRS + BATCH],
    ) -> usize {
        let slots = self.slots() as f32;
        let share = |row: u32| (sketches.passes(row) as f32 + 0.5) * (1.0 / (slots + 0.5));
        // What reading a row costs, in checks.
        let price = (self.lanes as f32 + 8.0) / LANES_PER_CHECK;
        let (mut expected, mut located) = (slots, 0);
        for node in &self.nodes {
            rows[located] = self.locate(node, probe);
            expected *= share(rows[located]);
            located += 1;
            if expected < 0.5 {
                break;
            }
        }
        // A row saves `expected * (1 / share - 1)` checks, and more for each other row that is left out.
        let limit = (expected * 2.5 / (expected * 2.5 + price)).max(0.7);
        let mut kept = 1;
        for at in 1..located {
            rows[kept] = rows[at];
            kept += usize::from(share(rows[at]) < limit);
        }
        kept
    }

    #[inline(never)]
    fn accepts(&self, slot: usize, probe: &Probe) -> bool {
        self.cells[self.cell_range(slot)].iter().filter(|cells| cells.more() == 0).all(|cells| {
            let attr = cells.attr();
            probe.has(attr)
                && self.accepts_cell(
                    slot,
                    attr,
                    self.cell_of(&self.nodes[self.position(attr)], probe.key(attr)),
                )
        })
    }
}
