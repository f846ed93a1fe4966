//! Searching a tree with many coarse nodes and many tests in a term, where the time goes into fetching memory.
//!
//! Each slot has a *sketch*: its id and its term, rounded, in a few words that one fetch brings. The search reads only
//! the rows that strike out enough slots to pay, and the sketches decide the rest.

use super::node::{Node, Scale};
use super::search::{BATCH, Pass, intersect};
use super::{Cells, LANE_BITS, Lane, Tree, count_slots, lane_with, words};
use crate::engine::probe::Probe;
use crate::engine::{Attr, Id, Key, MAX_ATTRS};

/// Checking one sketch costs about as much as reading this many lanes of a row.
const LANES_PER_CHECK: f32 = 16.0;

#[derive(Debug)]
pub(super) struct Sketches {
    /// `stride` for each slot: its first id, then its tests. A shorter term repeats its last.
    words: Box<[u32]>,
    stride: usize,
    scales: Box<[(Attr, Scale)]>,
    /// How many slots each row has.
    passes: Box<[u16]>,
}

/// A test as its attribute, and the steps of its lowest and highest key, which decide every key on another step.
///
/// From the lowest bit up: 6 bits of attribute, 12 of the low step, a gap, 12 of the high step counted from the top,
/// and a gap. A value is laid out alike with the gaps set, so one subtraction compares both ends: an end that the
/// value is outside of borrows its gap. In a slot's first test the gaps hold the slot's flags.
#[derive(Clone, Copy, Debug)]
struct Rounded(u32);

impl Rounded {
    /// Steps count from 1. This, and 0, stand for an end that is open.
    const OPEN: u32 = (1 << 12) - 1;
    const LOW: u32 = 1 << 6;
    const HIGH: u32 = 1 << 19;
    /// The sketch can only refuse: the term has a set test, or more tests than fit.
    const PARTIAL: u32 = Self::LOW << 12;
    /// The id in the sketch is the slot's only one.
    const SOLE_ID: u32 = Self::HIGH << 12;
    const GAPS: u32 = Self::PARTIAL | Self::SOLE_ID;

    fn test(attr: Attr, scale: Scale, low: Key, high: Key) -> Self {
        let low = if low == Key::MIN { 0 } else { scale.step(low) + 1 };
        let high = if high == Key::MAX { Self::OPEN } else { scale.step(high) + 1 };
        Self::pack(attr, low, high)
    }

    #[inline]
    fn value(attr: Attr, scale: Scale, probe: &Probe) -> Self {
        let step = scale.step(probe.key(attr)) + 1;
        // A missing value has no upper gap to keep, and is too large for a subtraction to wrap around.
        Self(if probe.has(attr) {
            Self::pack(attr, step, step).0 | Self::GAPS
        } else {
            Self::SOLE_ID - 1
        })
    }

    #[inline]
    fn pack(attr: Attr, low: u32, high: u32) -> Self {
        Self(u32::from(attr.0) + low * Self::LOW + (Self::OPEN - high) * Self::HIGH)
    }

    /// Whether the `values` may pass all `tests`, and whether they surely do.
    #[inline]
    fn verdict(tests: &[u32], values: &[Self; MAX_ATTRS]) -> (bool, bool) {
        let (mut may, mut surely) = (Self::GAPS, Self::GAPS);
        for &test in tests {
            let margins = values[test as usize % MAX_ATTRS].0.wrapping_sub(test & !Self::GAPS);
            may &= margins;
            surely &= margins.wrapping_sub(Self::LOW + Self::HIGH);
        }
        (may == Self::GAPS, may & surely == Self::GAPS)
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
        let mean = tree
            .nodes
            .iter()
            .map(|node| usize::from(node.users))
            .sum::<usize>()
            .div_ceil(tree.slots());
        let room =
            (0..tree.slots()).map(|slot| tests_of(slot).count()).max().unwrap_or(1).min(2 * mean);
        let mut words = Vec::with_capacity((1 + room) * tree.slots());
        for slot in 0..tree.slots() {
            words.push(tree.ids_of(slot)[0].0);
            let first = words.len();
            words.extend(tests_of(slot).take(room).map(|test| {
                let at = usize::from(positions[test[0].attr().index()]);
                let (node, (attr, scale)) = (&tree.nodes[at], scales[at]);
                Rounded::test(
                    attr,
                    scale,
                    tree.span(node, test[0]).0,
                    tree.span(node, test[test.len() - 1]).1,
                )
                .0
            }));
            if words.len() - first < tree.cell_range(slot).len() {
                words[first] |= Rounded::PARTIAL;
            }
            if tree.ids_of(slot).len() == 1 {
                words[first] |= Rounded::SOLE_ID;
            }
            words.resize(first + room, words[words.len() - 1]);
        }
        let passes =
            tree.rows.chunks(tree.lanes as usize).map(|row| count_slots(row) as u16).collect();
        Self { words: words.into(), stride: 1 + room, scales, passes }
    }

    #[inline]
    pub fn passes(&self, row: u32) -> u32 {
        self.passes[row as usize].into()
    }

    pub fn forget_id(&mut self, slot: usize) {
        self.words[slot * self.stride + 1] &= !Rounded::SOLE_ID;
    }

    pub fn memory_usage(&self) -> usize {
        size_of_val(&*self.words) + size_of_val(&*self.scales) + size_of_val(&*self.passes)
    }

    #[inline]
    fn of(&self, slot: u16) -> &[u32] {
        &self.words[usize::from(slot) * self.stride..][..self.stride]
    }

    fn values(&self, probe: &Probe) -> [Rounded; MAX_ATTRS] {
        let mut values = [Rounded(0); MAX_ATTRS];
        self.scales
            .iter()
            .for_each(|&(attr, scale)| values[attr.index()] = Rounded::value(attr, scale, probe));
        values
    }
}

impl Tree {
    /// See [`Tree::select`].
    pub(super) fn select_by_sketches(
        &self,
        sketches: &Sketches,
        pass: &mut Pass,
        mut out: Option<&mut Vec<Id>>,
    ) -> bool {
        let Pass { probe, alive, survivors, .. } = pass;
        let alive = &mut alive[..self.lanes as usize];
        let mut rows = [0; MAX_ATTRS + BATCH];
        let count = self.rows_worth_reading(sketches, probe, &mut rows);
        let last = rows[count - 1];
        rows[count..count + BATCH].fill(last);
        alive.fill(!Lane::default());
        let any = rows.as_chunks().0[..count.div_ceil(BATCH)]
            .iter()
            .all(|&batch| intersect(alive, self.batch(batch)));
        if !any {
            return false;
        }
        let survivors = list_slots(alive, survivors);
        alive.fill(Lane::default());
        // Touching all sketches first lets their cache misses overlap.
        let ends = |sum, &slot| sum ^ sketches.of(slot)[0] ^ sketches.of(slot)[sketches.stride - 1];
        std::hint::black_box(survivors.iter().fold(0, ends));

        let (values, mut any) = (sketches.values(probe), false);
        for &slot in survivors {
            let &[id, ref tests @ ..] = sketches.of(slot) else { continue };
            let (slot, flags) = (usize::from(slot), tests[0]);
            let (mut accepts, is_sure) = Rounded::verdict(tests, &values);
            if accepts & (!is_sure | (flags & Rounded::PARTIAL != 0)) {
                accepts = self.accepts(slot, tests, &values, probe);
            }
            if let Some(out) = out.as_mut().filter(|_| flags & Rounded::SOLE_ID != 0) {
                out.push(Id(id));
                out.truncate(out.len() - usize::from(!accepts));
            } else {
                alive[slot / LANE_BITS] |=
                    lane_with(slot) & Lane::splat(u64::from(accepts).wrapping_neg());
                any = true;
            }
        }
        any
    }

    /// Puts at least one row in `rows`, and gives their number. It supposes that attributes are independent.
    #[inline]
    fn rows_worth_reading(
        &self,
        sketches: &Sketches,
        probe: &Probe,
        rows: &mut [u32; MAX_ATTRS + BATCH],
    ) -> usize {
        let (mut expected, mut located) = (self.slots() as f32, 0);
        let (mut shares, per_slot) = ([0.0; MAX_ATTRS], 1.0 / expected);
        for ((node, row), share) in self.nodes.iter().zip(&mut *rows).zip(&mut shares) {
            *row = self.locate(node, probe);
            *share = sketches.passes(*row) as f32 * per_slot;
            expected *= *share;
            located += 1;
            // Finding a row costs about half a check.
            if expected * 2.0 < (self.nodes.len() - located) as f32 {
                break;
            }
        }
        // A row saves `checks * (1 / share - 1)` checks, where the rows that are left out have raised their number.
        let (checks, price) = (expected * 2.5, (self.lanes as f32 + 8.0) / LANES_PER_CHECK);
        let limit = (checks / (checks + price)).max(0.7);
        let mut kept = 0;
        for at in 0..located {
            rows[kept] = rows[at];
            kept += usize::from(shares[at] < limit);
        }
        kept.max(1)
    }

    /// Decides a slot by the keys, for the tests that its sketch leaves open.
    #[inline(never)]
    fn accepts(
        &self,
        slot: usize,
        tests: &[u32],
        values: &[Rounded; MAX_ATTRS],
        probe: &Probe,
    ) -> bool {
        let (mut rest, mut rounded) = (&self.cells[self.cell_range(slot)], tests.iter());
        while let Some(first) = rest.first() {
            let attr = first.attr();
            let is_sure = rounded.next().is_some_and(|&test| Rounded::verdict(&[test], values).1)
                && first.more() == 0;
            let cell = || self.cell_of(&self.nodes[self.position(attr)], probe.key(attr));
            if !(is_sure || probe.has(attr) && includes(&rest[..=first.more()], cell())) {
                return false;
            }
            rest = &rest[first.more() + 1..];
        }
        true
    }
}

fn includes(test: &[Cells], cell: u32) -> bool {
    test.get(test.partition_point(|cells| cells.high() < cell))
        .is_some_and(|cells| cells.low() <= cell)
}

/// The slots whose bit is set. Most words have two at most, and those take no branch that is hard to predict.
fn list_slots<'a>(row: &[Lane], slots: &'a mut [u16]) -> &'a [u16] {
    let mut count = 0;
    for (at, lane) in row.iter().enumerate() {
        for (first, mut word) in words(at, *lane) {
            loop {
                for _ in 0..2 {
                    slots[count] = first as u16 + word.trailing_zeros() as u16;
                    count += usize::from(word != 0);
                    word &= word.wrapping_sub(1);
                }
                if word == 0 {
                    break;
                }
            }
        }
    }
    &slots[..count]
}
