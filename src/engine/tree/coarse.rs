//! Exact answers from edges that are wider than a cell.

use super::node::Node;
use super::sketch::Sketches;
use super::{LANE_BITS, Lane, Tree};
use crate::engine::{Key, MAX_ATTRS};

#[derive(Debug)]
pub(super) enum Coarse {
    /// An edge's row is exact for its first cell, and is corrected for the others.
    Flipped(Flips),
    /// An edge's row has the slots that accept any of its cells, and the survivors are checked.
    Sketched(Sketches),
}

impl Coarse {
    pub fn memory_usage(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Flipped(flips) => size_of_val(&*flips.slots) + size_of_val(&*flips.starts),
                Self::Sketched(sketches) => sketches.memory_usage(),
            }
    }
}

/// For each bound, the slots that have it. Their bits are what differs between the cells on either side.
#[derive(Debug)]
pub(super) struct Flips {
    slots: Box<[u16]>,
    /// For each place in the tree's `keys`, where its slots start.
    starts: Box<[u32]>,
}

impl Flips {
    pub fn new(tree: &Tree, positions: &[u8; MAX_ATTRS]) -> Self {
        let mut total = 0;
        let ends = tree.uses.iter().map(|&uses| {
            total += u32::from(uses);
            total
        });
        let mut starts: Box<[u32]> = ends.collect();
        let mut slots = vec![0; total as usize];
        for slot in 0..tree.slots() {
            for cells in &tree.cells[tree.cell_range(slot)] {
                for place in
                    cells.bound_places(&tree.nodes[usize::from(positions[cells.attr().index()])])
                {
                    starts[place] -= 1;
                    slots[starts[place] as usize] = slot as u16;
                }
            }
        }
        Self { slots: slots.into(), starts }
    }
}

impl Tree {
    /// The slots that accept `key` or ignore the attribute; in a tree with sketches, perhaps some more.
    #[inline]
    pub(super) fn accepting<'a>(
        &'a self,
        node: &Node,
        key: Key,
        room: &'a mut [Lane],
    ) -> &'a [Lane] {
        let (Some(Coarse::Flipped(flips)), 1..) = (self.coarse.as_deref(), node.shift) else {
            return self.row(self.row_of(node, key));
        };
        let cell = self.cell_of(node, key);
        let nearest = ((cell + (1 << node.shift) / 2) >> node.shift).min(node.bounds >> node.shift);
        let row = &mut room[..self.lanes as usize];
        row.copy_from_slice(self.row(node.first_row + 1 + nearest));
        let [from, to] = [cell, nearest << node.shift]
            .map(|cell| flips.starts[(node.first_bound + cell) as usize] as usize);
        for slot in flips.slots[from.min(to)..from.max(to)].iter().map(|&slot| usize::from(slot)) {
            row[slot / LANE_BITS].as_mut_array()[slot / 64 % 2] ^= 1 << (slot % 64);
        }
        row
    }
}
