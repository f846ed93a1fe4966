//! Finding the row that a key falls on, in constant time and without a branch that is hard to predict.
//!
//! A node's [`Scale`] maps a key, roughly, to a bucket. The bucket names a row, and the key's own is that or one of
//! the two after it.

use wide::f32x4;

use super::node::Node;
use super::scale::Scale;
use crate::engine::probe::{Probe, ordinal};
use crate::engine::{Attr, Key};

/// The most rows that a tree may have.
pub(super) const MAX_ROWS: usize = TOO_MANY_ROWS as usize - 1;
/// With this many, few buckets span more than three rows.
const BUCKETS_PER_ROW: usize = 4;
/// Marks a bucket that spans more than three rows, where a binary search has to find the row.
const TOO_MANY_ROWS: u16 = u16::MAX;

/// The buckets and edges of all nodes of a tree.
#[derive(Debug, Default)]
pub(super) struct RowLocator {
    /// For each node its `*` row, and then for each step of its scale the row of the lowest key on it.
    buckets: Box<[u16]>,
    /// For each row, the [`ordinal`] of its highest key. `*` rows, and one more at the end, have the highest of all.
    tops: Box<[u64]>,
}

impl RowLocator {
    /// Numbers the rows of `nodes`, and gives them their scales. With `one_row_a_bucket`, each edge is
    /// stretched to the end of its last bucket.
    pub fn new(nodes: &mut [Node], one_row_a_bucket: bool) -> Self {
        let rows: usize = nodes.iter().map(Node::row_count).sum();
        let mut tops = Vec::with_capacity(rows + 1);
        let mut buckets = Vec::with_capacity(rows * BUCKETS_PER_ROW);
        for node in nodes {
            let (cuts, steps) = (node.cuts(), node.row_count() * BUCKETS_PER_ROW);
            let scale = Scale::fit(&cuts, buckets.len() + 1, steps - 1);
            let (first_row, end) = (tops.len(), buckets.len() + steps);
            buckets.push(first_row as u16);
            tops.push(u64::MAX);
            let mut sharing = 0;
            for &cut in cuts.iter() {
                let step = scale.step(cut as f32);
                sharing = if step < buckets.len() { sharing + 1 } else { 1 };
                buckets.resize(step + 1, tops.len() as u16);
                if sharing > 2 && !one_row_a_bucket {
                    buckets[step] = TOO_MANY_ROWS;
                }
                tops.push(if one_row_a_bucket { u64::MAX } else { ordinal(cut - 1) });
            }
            buckets.resize(end, tops.len() as u16);
            tops.push(u64::MAX);
            (node.first_row, node.scale) = (first_row as u32, scale);
        }
        tops.push(u64::MAX);
        Self { buckets: buckets.into(), tops: tops.into() }
    }

    pub fn buckets(&self) -> &[u16] {
        &self.buckets
    }

    /// The row of the edge that holds `key`.
    #[inline(always)]
    pub fn row_of(&self, node: &Node, key: Key) -> usize {
        self.row_in_bucket(node.scale.step(key as f32), ordinal(key))
            .unwrap_or_else(|| self.row_by_binary_search(node, key))
    }

    /// The row that a point falls on.
    #[inline(always)]
    pub fn locate(&self, node: &Node, probe: Probe<'_>) -> usize {
        if probe.has(node.attr) {
            self.row_of(node, probe.key(node.attr))
        } else {
            node.first_row as usize
        }
    }

    /// The rows that a point falls on in the nodes of `quad`. `None` if a bucket spans too many
    /// rows, and [`locate`](Self::locate) is needed.
    #[inline(always)]
    pub fn locate_four(&self, quad: &Quad, probe: Probe<'_>) -> Option<[u32; 4]> {
        let [a, b, c, d] = quad.attrs;
        let steps = quad
            .scales
            .steps([probe.rounded(a), probe.rounded(b), probe.rounded(c), probe.rounded(d)].into());
        let mut rows = [
            self.row_in_bucket(steps[0], probe.ordinal(a))? as u32,
            self.row_in_bucket(steps[1], probe.ordinal(b))? as u32,
            self.row_in_bucket(steps[2], probe.ordinal(c))? as u32,
            self.row_in_bucket(steps[3], probe.ordinal(d))? as u32,
        ];
        if quad.mask & !probe.attrs() != 0 {
            // A missing key is the lowest, so its row follows the `*` row.
            for (row, attr) in rows.iter_mut().zip(quad.attrs) {
                *row -= u32::from(!probe.has(attr));
            }
        }
        Some(rows)
    }

    /// The row for a key in bucket `step`; `None` if that bucket spans too many rows.
    #[inline(always)]
    fn row_in_bucket(&self, step: usize, ordinal: u64) -> Option<usize> {
        let (_, nexts) = self.tops.split_first()?;
        let row = usize::from(*self.buckets.get(step)?);
        let (next, this) = (*nexts.get(row)?, self.tops[..nexts.len()][row]);
        Some(row + usize::from(this < ordinal) + usize::from(next < ordinal))
    }

    #[cold]
    fn row_by_binary_search(&self, node: &Node, key: Key) -> usize {
        let first = node.first_row as usize + 1;
        first
            + self.tops[first..][..node.row_count() - 1].partition_point(|&top| top < ordinal(key))
    }

    pub fn memory_usage(&self) -> usize {
        size_of_val(&*self.buckets) + size_of_val(&*self.tops)
    }
}

/// Up to four nodes, side by side. If they are fewer, the first is repeated.
#[derive(Debug)]
pub(super) struct Quad {
    scales: Scale<f32x4>,
    attrs: [Attr; 4],
    mask: u64,
}

impl Quad {
    pub fn new(nodes: &[Node]) -> Self {
        let nodes = [0, 1, 2, 3].map(|at| nodes.get(at).unwrap_or(&nodes[0]));
        Self {
            scales: Scale::side_by_side(nodes.map(|node| node.scale)),
            attrs: nodes.map(|node| node.attr),
            mask: nodes.iter().fold(0, |mask, node| mask | node.attr.bit()),
        }
    }
}
