//! Exact answers from edges that are wider than a cell.

use wide::bytemuck::cast_slice_mut;

use super::node::Node;
use super::sketch::Sketches;
use super::{BLOCK_LANES, Block, Lane, Tree, prefetch};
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
    /// For each bound of each node, where its slots start; and where the last one's end.
    starts: Box<[u32]>,
}

impl Flips {
    pub fn new(tree: &Tree, positions: &[u8; MAX_ATTRS]) -> Self {
        let mut total = 0;
        let ends = tree.uses.iter().chain(&[0]).map(|&uses| {
            total += u32::from(uses);
            total
        });
        let mut starts: Box<[u32]> = ends.collect();
        let mut slots = vec![0; total as usize];
        for slot in 0..tree.slots() {
            for cells in &tree.cells[tree.cell_range(slot)] {
                let node = &tree.nodes[usize::from(positions[cells.attr().index()])];
                for place in node.bound_places(*cells) {
                    starts[place] -= 1;
                    slots[starts[place] as usize] = slot as u16;
                }
            }
        }
        Self { slots: slots.into(), starts }
    }
}

/// The slots that accept a point's key or ignore the attribute; in a tree with sketches, perhaps some more.
#[derive(Clone, Copy, Default)]
pub(super) struct AcceptingSlots<'a> {
    row: &'a [Lane],
    /// The slots for which `row` is wrong.
    flips: &'a [u16],
}

impl<'a> From<&'a [Lane]> for AcceptingSlots<'a> {
    fn from(row: &'a [Lane]) -> Self {
        Self { row, flips: &[] }
    }
}

impl<'a> AcceptingSlots<'a> {
    #[inline]
    pub fn slots(self, buffer: &'a mut [Lane]) -> &'a [Lane] {
        if self.flips.is_empty() {
            return self.row;
        }
        let row = &mut buffer[..self.row.len()];
        row.copy_from_slice(self.row);
        let words: &mut [u64] = cast_slice_mut(row);
        self.flips.iter().for_each(|&slot| words[usize::from(slot / 64)] ^= 1 << (slot % 64));
        row
    }
}

impl Tree {
    /// Finds the row nearest to `key` and the slots to flip in it, and prefetches both.
    #[inline]
    pub(super) fn accepting(&self, node: &Node, key: Key) -> AcceptingSlots<'_> {
        let (Some(Coarse::Flipped(flips)), shift @ 1..) = (self.coarse.as_deref(), node.shift)
        else {
            return self.row(self.locator.row_of(node, key)).into();
        };
        let cell = self.cell_of(node, key);
        let nearest = ((cell + (1 << shift) / 2) >> shift).min(node.row_count() - 2);
        let row = self.row(node.first_row as usize + 1 + nearest);
        row.iter().step_by(BLOCK_LANES).for_each(|lane| prefetch(lane));
        let [from, to] = [cell, nearest << shift]
            .map(|cell| flips.starts[node.first_bound as usize + cell] as usize);
        let flips = &flips.slots[from.min(to)..from.max(to)];
        flips.iter().step_by(size_of::<Block>() / size_of::<u16>()).for_each(|slot| prefetch(slot));
        AcceptingSlots { row, flips }
    }
}
