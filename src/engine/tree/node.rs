//! One attribute of a tree.

use std::borrow::Cow;
use std::ops::Range;

use super::Cells;
use super::scale::Scale;
use crate::engine::{Attr, Key};

#[derive(Debug, Default)]
pub(super) struct Node {
    pub attr: Attr,
    /// An edge is `1 << shift` cells.
    pub shift: u8,
    /// A moving average of the number of slots that it lets through.
    pub passes: u16,
    /// How many live slots test the attribute.
    pub users: u16,
    /// Distinct and sorted. A key is in cell `n` if exactly `n` bounds are at or below it.
    pub bounds: Box<[Key]>,
    /// The place of its first bound among those of all nodes.
    pub first_bound: u32,
    /// The number of its `*` row, which serves a point without the attribute. A row for each edge
    /// follows.
    pub first_row: u32,
    /// Maps a key to one of this node's buckets in the tree's [`RowLocator`](super::RowLocator).
    pub scale: Scale,
}

impl Node {
    /// The bounds between its edges.
    pub fn cuts(&self) -> Cow<'_, [Key]> {
        match self.shift {
            0 => Cow::Borrowed(&self.bounds),
            _ => {
                self.bounds.chunks_exact(1 << self.shift).map(|edge| edge[edge.len() - 1]).collect()
            }
        }
    }

    #[inline]
    pub fn row_count(&self) -> usize {
        (self.bounds.len() >> self.shift) + 2
    }

    /// The places of its bounds among those of all nodes.
    pub fn bound_range(&self) -> Range<usize> {
        self.first_bound as usize..self.first_bound as usize + self.bounds.len()
    }

    /// The places of an interval's ends among the bounds of all nodes, for those that are bounds.
    pub fn bound_places(&self, cells: Cells) -> impl Iterator<Item = usize> + use<> {
        let Range { start, end } = self.bound_range();
        let (low, high) = (cells.low() as usize, start + cells.high() as usize);
        [(low > 0).then(|| start + low - 1), (high < end).then_some(high)].into_iter().flatten()
    }

    /// The lowest and highest key of an interval.
    #[inline]
    pub fn span(&self, cells: Cells) -> (Key, Key) {
        let low = cells.low().checked_sub(1).map_or(Key::MIN, |below| self.bounds[below as usize]);
        (low, self.bounds.get(cells.high() as usize).map_or(Key::MAX, |above| above - 1))
    }
}
