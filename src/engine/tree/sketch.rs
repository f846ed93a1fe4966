//! A slot's *sketch*: its id and its term, rounded, in one cache line. It decides nearly every point by itself.

use wide::bytemuck::{cast, cast_slice};
use wide::i16x8;

use super::node::Node;
use super::scale::Scale;
use super::{BLOCK_BITS, BLOCK_LANES, Block, Cells, MAX_ENTRIES, Tree, count_slots, prefetch};
use crate::engine::probe::Probe;
use crate::engine::{Attr, Id, Key, MAX_ATTRS};

/// How many tests fit in a cache line.
const LINE_TESTS: usize = 12;
/// Keys are rounded to steps from 1 to `OPEN - 1`. An unbounded upper end is `OPEN`, and an
/// unbounded lower end is 0.
const OPEN: i16 = i16::MAX;

#[derive(Debug)]
pub(super) struct Sketches {
    /// The sketches of all slots, each `stride` lines long.
    lines: Box<[SketchLine]>,
    stride: usize,
    scales: Box<[(Attr, Scale)]>,
    /// For each bucket of the locator, the summary of its row.
    summaries: Box<[RowSummary]>,
}

/// What planning a search needs to know about a row, without reading the row.
#[derive(Clone, Copy, Debug)]
pub(super) struct RowSummary {
    /// A bit for each block in which the row has a slot.
    pub blocks: u32,
    /// How many slots the row has.
    pub passes: u16,
    pub row: u16,
}

const _: () = assert!(MAX_ENTRIES <= BLOCK_BITS * u32::BITS as usize);

/// Up to twelve tests of a term. A term with fewer repeats its last test.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
struct SketchLine {
    tests: [Rounded; LINE_TESTS],
    /// The attribute of each test. The first also holds the slot's flags.
    attrs: [u8; LINE_TESTS],
    /// The slot's first id.
    id: Id,
}

/// The steps of a lowest key and, negated, of a highest key, so that one subtraction gives the margins at both ends.
type Rounded = [i16; 2];

/// A point in the steps of one tree's scales.
pub(super) struct Steps([Rounded; MAX_ATTRS]);

impl SketchLine {
    /// The sketch can rule a point out but not in: a test has several intervals, or not all tests fit.
    const PARTIAL: u8 = 1 << 6;
    /// The slot has several ids or none, so `id` is not to be used.
    const NOT_ONE_ID: u8 = 1 << 7;

    /// The least margins, in steps, by which a point is within the ends of the tests.
    #[inline(always)]
    fn margins(&self, steps: &Steps) -> i16x8 {
        let four = |at: usize| {
            let values: [Rounded; 4] = std::array::from_fn(|test| {
                steps.0[usize::from(self.attrs[4 * at + test]) % MAX_ATTRS]
            });
            cast::<_, i16x8>(values) - cast::<_, i16x8>(self.tests.as_chunks::<4>().0[at])
        };
        four(0).min(four(1)).min(four(2))
    }
}

impl Sketches {
    pub fn new(tree: &Tree, positions: &[u8; MAX_ATTRS]) -> Self {
        let scale = |node: &Node| (node.attr, Scale::fit(&node.bounds, 1, OPEN as usize - 1));
        let scales: Box<[_]> = tree.nodes.iter().map(scale).collect();
        let tests: usize = tree.nodes.iter().map(|node| usize::from(node.users)).sum();
        let stride = tests.div_ceil(tree.slots() * LINE_TESTS);
        let mut lines = Vec::with_capacity(stride * tree.slots());
        for slot in 0..tree.slots() {
            let (cells, ids) = (&tree.cells[tree.cell_range(slot)], tree.ids_of(slot));
            let mut tests = cells.split_inclusive(|cells| cells.more() == 0).map(|test| {
                let at = usize::from(positions[test[0].attr().index()]);
                let (node, (attr, scale)) = (&tree.nodes[at], scales[at]);
                let (low, high) = (node.span(test[0]).0, node.span(test[test.len() - 1]).1);
                let low = if low == Key::MIN { 0 } else { scale.step(low as f32) as i16 };
                (
                    attr.0,
                    [low, -if high == Key::MAX { OPEN } else { scale.step(high as f32) as i16 }],
                )
            });
            let (first, mut test) = (lines.len(), Default::default());
            for _ in 0..stride {
                let mut line = SketchLine { tests: [[0; 2]; _], attrs: [0; _], id: ids[0] };
                for at in 0..LINE_TESTS {
                    test = tests.next().unwrap_or(test);
                    (line.attrs[at], line.tests[at]) = test;
                }
                lines.push(line);
            }
            if tests.next().is_some() || cells.iter().any(|cells| cells.more() > 0) {
                lines[first].attrs[0] |= SketchLine::PARTIAL;
            }
            if ids.len() != 1 {
                lines[first].attrs[0] |= SketchLine::NOT_ONE_ID;
            }
        }
        let summary = |(row, number): (&[Block], u16)| RowSummary {
            row: number,
            blocks: row
                .iter()
                .rfold(0, |mask, &block| mask << 1 | u32::from(block != Block::default())),
            passes: count_slots(cast_slice(row)) as u16,
        };
        let rows = tree.rows.chunks(tree.lanes as usize / BLOCK_LANES);
        let by_row: Vec<_> = rows.zip(0..=u16::MAX).map(summary).collect();
        let summaries =
            tree.locator.buckets().iter().map(|&row| by_row[usize::from(row)]).collect();
        Self { lines: lines.into(), stride, scales, summaries }
    }

    /// The summary of the row that a point falls on.
    #[inline(always)]
    pub fn summary(&self, node: &Node, probe: Probe<'_>) -> &RowSummary {
        let (scale, attr) = (node.scale, node.attr);
        &self.summaries
            [if probe.has(attr) { scale.step(probe.rounded(attr)) } else { scale.below() }]
    }

    pub fn invalidate_id(&mut self, slot: usize) {
        self.lines[slot * self.stride].attrs[0] |= SketchLine::NOT_ONE_ID;
    }

    pub fn memory_usage(&self) -> usize {
        size_of_val(&*self.lines) + size_of_val(&*self.scales) + size_of_val(&*self.summaries)
    }

    #[inline]
    pub fn prefetch(&self, slot: u16) {
        self.of(slot).iter().for_each(|line| prefetch(line));
    }

    pub fn steps(&self, probe: Probe<'_>) -> Steps {
        // A missing value is below every lower end, even an open one.
        let mut steps = Steps([[-1, 0]; MAX_ATTRS]);
        for &(attr, scale) in self.scales.iter().filter(|(attr, _)| probe.has(*attr)) {
            let step = scale.step(probe.rounded(attr)) as i16;
            steps.0[attr.index()] = [step, -step];
        }
        steps
    }

    #[inline]
    fn of(&self, slot: u16) -> &[SketchLine] {
        &self.lines[usize::from(slot) * self.stride..][..self.stride]
    }
}

/// A tree that has sketches.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Sketched<'a> {
    pub(super) tree: &'a Tree,
    pub(super) sketches: &'a Sketches,
}

impl Sketched<'_> {
    /// Appends the ids of those `slots` that match `probe` and do not match `unless`.
    #[inline]
    pub(super) fn check(
        self,
        slots: &mut [u16],
        probe: Probe<'_>,
        unless: Option<Probe<'_>>,
        out: &mut Vec<Id>,
    ) {
        let mut slots = self.retain(slots, probe, true);
        if let Some(probe) = unless {
            slots = self.retain(slots, probe, false);
        }
        for &mut slot in slots {
            match &self.sketches.of(slot)[0] {
                line if line.attrs[0] & SketchLine::NOT_ONE_ID == 0 => out.push(line.id),
                _ => out.extend_from_slice(self.tree.ids_of(slot.into())),
            }
        }
    }

    /// Keeps those of `slots` that match `probe`, or those that do not if `matching` is false.
    #[inline(never)]
    fn retain<'s>(self, slots: &'s mut [u16], probe: Probe<'_>, matching: bool) -> &'s mut [u16] {
        let (steps, mut kept) = (self.sketches.steps(probe), 0);
        for at in 0..slots.len() {
            let (slot, lines) = (slots[at], self.sketches.of(slots[at]));
            let least = |least: i16x8, line: &SketchLine| least.min(line.margins(&steps));
            let margin = lines[1..].iter().fold(lines[0].margins(&steps), least).reduce_min();
            // A key that rounds to the same step as an end may be on either side of that end.
            let uncertain_up_to =
                if lines[0].attrs[0] & SketchLine::PARTIAL == 0 { 0 } else { OPEN };
            let accepts = if margin as u16 <= uncertain_up_to as u16 {
                self.tree.accepts_exactly(slot.into(), lines, probe, &steps)
            } else {
                margin > 0
            };
            slots[kept] = slot;
            kept += usize::from(accepts == matching);
        }
        &mut slots[..kept]
    }
}

impl Tree {
    /// Decides a slot by the keys, for the tests that its sketch leaves open.
    #[inline(never)]
    fn accepts_exactly(
        &self,
        slot: usize,
        lines: &[SketchLine],
        probe: Probe<'_>,
        steps: &Steps,
    ) -> bool {
        let mut rest = &self.cells[self.cell_range(slot)];
        let mut rounded = lines.iter().flat_map(|line| line.tests);
        while let Some(first) = rest.first() {
            let (attr, (test, tail)) = (first.attr(), rest.split_at(first.more() + 1));
            let value = steps.0[attr.index()];
            let is_sure =
                rounded.next().is_some_and(|ends| value[0] > ends[0] && value[1] > ends[1])
                    && test.len() == 1;
            if !(is_sure || probe.has(attr) && self.includes(test, probe.key(attr))) {
                return false;
            }
            rest = tail;
        }
        true
    }

    fn includes(&self, test: &[Cells], key: Key) -> bool {
        let node = &self.nodes[self.position(test[0].attr())];
        test.get(test.partition_point(|&cells| node.span(cells).1 < key))
            .is_some_and(|&cells| node.span(cells).0 <= key)
    }
}
