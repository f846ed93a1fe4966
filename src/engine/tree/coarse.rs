//! Deciding the slots that accept only part of an edge.
//!
//! With a few coarse nodes, a second row for each edge names those slots. With many, reading all those rows would
//! cost more than checking each survivor, and the tree has [`Sketches`] for that.

use super::sketch::Sketches;
use super::{Cells, LANE_BITS, Lane, Tree, each_slot, lane_with};
use crate::engine::Attr;
use crate::engine::probe::Probe;

/// With more coarse nodes than this, a tree has sketches.
pub(super) const MAX_DOUBT_NODES: usize = 4;

#[derive(Debug)]
pub(super) enum Coarse {
    /// After a coarse node's rows come as many again, of the slots with a bound inside each edge.
    Doubts,
    Sketched(Sketches),
}

impl Coarse {
    pub fn memory_usage(&self) -> usize {
        size_of::<Self>()
            + if let Self::Sketched(sketches) = self { sketches.memory_usage() } else { 0 }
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
    pub(super) fn accepts_cell(&self, slot: usize, attr: Attr, cell: u32) -> bool {
        let term = &self.cells[self.cell_range(slot)];
        let holds =
            |cells: &Cells| (cells.attr() == attr) & (cells.low() <= cell) & (cell <= cells.high());
        if term.len() <= 2 {
            return holds(&term[0]) | holds(&term[term.len() - 1]);
        }
        term.get(term.partition_point(|cells| (cells.attr(), cells.high()) < (attr, cell)))
            .is_some_and(holds)
    }
}
