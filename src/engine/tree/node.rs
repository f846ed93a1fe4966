//! One attribute of a tree, and finding the edge that a key falls on.

use std::ops::Range;

use super::{Lane, Tree};
use crate::engine::probe::Probe;
use crate::engine::{Attr, Key};

/// A search looks among this many cuts without a branch, so every list of them ends in as many of [`Key::MAX`].
pub(super) const WINDOW: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Node {
    pub attr: Attr,
    /// An edge is `1 << shift` cells.
    pub shift: u8,
    /// A moving average of the number of slots that it lets through.
    pub passes: u16,
    /// How many live slots test the attribute.
    pub users: u16,
    /// Its bounds in `keys`. Cell `n` holds the keys that `n` of them are at or below.
    pub first_bound: u32,
    pub bounds: u32,
    /// The bounds between its edges in `keys`: every `1 << shift`th.
    pub first_cut: u32,
    /// Its rows, counted in rows: the `*` row, for a point without the attribute, then one for each edge.
    pub first_row: u32,
    /// Its part of `buckets`, which `scale` indexes.
    pub first_bucket: u32,
    pub scale: Scale,
}

impl Node {
    #[inline]
    pub fn bound_range(&self) -> Range<usize> {
        self.first_bound as usize..self.first_bound as usize + self.bounds as usize
    }

    #[inline]
    pub fn cut_range(&self) -> Range<usize> {
        self.first_cut as usize..self.first_cut as usize + (self.bounds >> self.shift) as usize
    }

    pub fn row_count(&self) -> usize {
        self.cut_range().len() + 2
    }
}

/// Maps keys, in order, to the numbers from 0 to `last`, in steps of equal width.
#[derive(Clone, Copy, Debug, Default)]
#[repr(Rust, packed(4))]
pub(super) struct Scale {
    base: Key,
    last: u16,
    shift: u8,
}

impl Scale {
    /// One with at most `steps` steps, spread over the sorted `keys` but for any that lie far out.
    pub fn fit(keys: &[Key], steps: u16) -> Self {
        let [Some(&min), Some(&max)] = [keys.first(), keys.last()] else { return Self::default() };
        let (low, high) = (keys[keys.len() / 8], keys[keys.len() - 1 - keys.len() / 8]);
        let margin = high.abs_diff(low).saturating_mul(2);
        let base = low.saturating_sub_unsigned(margin).max(min);
        let width = high.saturating_add_unsigned(margin).min(max).abs_diff(base);
        let shift = (width / u64::from(steps.max(2))).checked_ilog2().map_or(0, |bits| bits + 1);
        Self { base, last: (width >> shift) as u16, shift: shift as u8 }
    }

    #[inline]
    pub fn step(self, key: Key) -> u32 {
        (key.max(self.base).wrapping_sub(self.base) as u64 >> self.shift).min(self.last.into())
            as u32
    }
}

impl Tree {
    /// Gives each node a table from steps of a scale to the number of cuts below that step.
    pub(super) fn fill_buckets(&mut self) {
        let mut buckets =
            Vec::with_capacity(self.nodes.iter().map(|node| 2 * node.row_count()).sum());
        for node in &mut self.nodes {
            let cuts = &self.keys[node.cut_range()];
            node.scale = Scale::fit(cuts, u16::try_from(2 * cuts.len()).unwrap_or(u16::MAX));
            node.first_bucket = buckets.len() as u32;
            let mut below = 0;
            buckets.extend((0..=u32::from(node.scale.last)).map(|step| {
                below +=
                    cuts[below..].iter().take_while(|&&cut| node.scale.step(cut) < step).count();
                // Too low a number only makes the search longer.
                u16::try_from(below).unwrap_or(u16::MAX)
            }));
        }
        self.buckets = buckets.as_slice().into();
    }

    /// The row of the edge that holds `key`.
    #[inline(always)]
    pub(super) fn row_of(&self, node: &Node, key: Key) -> u32 {
        let (row, cuts) = self.window(node, key);
        // The key is rarely past the first few cuts, and comparing those side by side takes the least time.
        match cuts[..4].iter().map(|&cut| u32::from(cut <= key)).sum() {
            4 => self.row_near(node, (row, cuts), key),
            passed => row + passed,
        }
    }

    /// The rows that two points fall on. Two keys that are close share most of the work.
    #[inline(always)]
    pub(super) fn locate_both(&self, node: &Node, old: &Probe, new: &Probe) -> (u32, u32) {
        let (from, to) = (old.key(node.attr), new.key(node.attr));
        if old.attrs() & new.attrs() & 1 << node.attr.index() == 0 {
            return (self.locate_seldom(node, old), self.locate_seldom(node, new));
        }
        let window = self.window(node, from.min(to));
        (self.row_near(node, window, from), self.row_near(node, window, to))
    }

    /// A row that is not above that of `key`, and the cuts that follow it.
    #[inline(always)]
    fn window(&self, node: &Node, key: Key) -> (u32, &[Key; WINDOW]) {
        let below =
            u32::from(self.buckets[node.first_bucket as usize + node.scale.step(key) as usize]);
        let start = node.first_cut as usize + below as usize;
        (node.first_row + 1 + below, &self.keys[start..start + WINDOW].as_chunks().0[0])
    }

    #[inline(always)]
    fn row_near(&self, node: &Node, (row, cuts): (u32, &[Key; WINDOW]), key: Key) -> u32 {
        if cuts[WINDOW - 1] <= key {
            return self.row_far(node, key);
        }
        let mut passed = 0;
        for half in [4, 2, 1] {
            passed += half * usize::from(cuts[passed + half - 1] <= key);
        }
        row + passed as u32
    }

    #[cold]
    fn row_far(&self, node: &Node, key: Key) -> u32 {
        node.first_row + 1 + self.keys[node.cut_range()].partition_point(|&cut| cut <= key) as u32
    }

    #[cold]
    fn locate_seldom(&self, node: &Node, probe: &Probe) -> u32 {
        self.locate(node, probe)
    }

    /// The row that a point falls on.
    #[inline(always)]
    pub(super) fn locate(&self, node: &Node, probe: &Probe) -> u32 {
        if probe.has(node.attr) { self.row_of(node, probe.key(node.attr)) } else { node.first_row }
    }

    /// The cell that holds `key`.
    #[inline]
    pub(super) fn cell_of(&self, node: &Node, key: Key) -> u32 {
        let first = (self.row_of(node, key) - node.first_row - 1) << node.shift;
        if node.shift == 0 {
            return first;
        }
        let rest = &self.keys[node.bound_range()][first as usize..];
        first
            + rest[..rest.len().min(1 << node.shift)].partition_point(|&bound| bound <= key) as u32
    }

    #[inline(always)]
    pub(super) fn row(&self, row: u32) -> &[Lane] {
        let start = row as usize * self.lanes as usize;
        &self.rows[start..start + self.lanes as usize]
    }
}
