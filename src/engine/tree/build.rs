//! Making a tree from a list.

use wide::bytemuck::cast_slice_mut;

use super::coarse::{Coarse, Flips};
use super::locator::{MAX_ROWS, Quad, RowLocator};
use super::node::Node;
use super::sketch::Sketches;
use super::{
    BLOCK_LANES, Block, Cells, FEW_TESTS, LANE_BITS, Lane, SHORT_COPY, Tree, cluster, count_slots,
    lane_with,
};
use crate::engine::list::List;
use crate::engine::{Attr, Id, Key, MAX_ATTRS};

/// Any node may have this many bytes of rows for each bound that it stands for; half as many where terms are long.
const ROW_BYTES_PER_BOUND: usize = 8;
/// Nodes that need more to give each cell a row share this many bytes for each entry.
const SPARE_ROW_BYTES_PER_ENTRY: usize = 56;

/// Sorts entries into slots: terms of one shape together, and then by their bounds, so that the
/// matches of a point form runs.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SortKey<'a> {
    attrs: u64,
    has_lower_end: bool,
    has_upper_end: bool,
    first: Cells,
    cells: &'a [Cells],
}

impl Tree {
    /// `list` must have from 1 to [`MAX_ENTRIES`](super::MAX_ENTRIES) entries.
    pub fn build(list: &List) -> Self {
        let (nodes, cells) = find_cells(list);
        let mut rest = cells.as_slice();
        let mut entries: Vec<(SortKey<'_>, Id)> = Vec::new();
        for entry in list.entries() {
            let (cells, tail) = rest.split_at(entry.len());
            rest = tail;
            let attrs = entry.iter().fold(0, |mask, piece| mask | piece.attr.bit());
            let (has_lower_end, has_upper_end) =
                (entry[0].low > Key::MIN, entry[0].high < Key::MAX);
            entries.push((
                SortKey { attrs, has_lower_end, has_upper_end, first: cells[0], cells },
                entry[0].id,
            ));
        }
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));

        // For each attribute, the index of its node, until `guess_order` sorts the nodes.
        let mut positions = [0; MAX_ATTRS];
        nodes.iter().enumerate().for_each(|(at, node)| positions[node.attr.index()] = at as u8);

        let mut slots: Vec<_> = entries.chunk_by(|a, b| a.0 == b.0).collect();
        let tests: u32 = slots.iter().map(|equal| equal[0].0.attrs.count_ones()).sum();
        let has_long_terms = tests as usize > FEW_TESTS * slots.len();
        if has_long_terms {
            let terms: Vec<_> = slots.iter().map(|equal| equal[0].0.cells).collect();
            slots = cluster::order(&terms, &nodes, &positions)
                .into_iter()
                .map(|at| slots[at])
                .collect();
        }

        let (mut id_starts, mut cell_starts, mut kept) =
            (vec![0], vec![0], Vec::with_capacity(cells.len()));
        let mut ids = Vec::with_capacity(entries.len() + SHORT_COPY);
        for equal in slots {
            ids.extend(equal.iter().map(|entry| entry.1));
            id_starts.push(ids.len() as u16);
            kept.extend_from_slice(equal[0].0.cells);
            cell_starts.push(kept.len() as u32);
        }
        ids.extend([Id(0); SHORT_COPY]);

        let mut tree = Self {
            uses: vec![0; nodes.iter().map(|node| node.bounds.len()).sum()].into(),
            nodes: nodes.into(),
            locator: RowLocator::default(),
            quad: None,
            rows: Box::default(),
            ids: ids.into(),
            lanes: (id_starts.len() - 1).div_ceil(LANE_BITS) as u32,
            id_starts: id_starts.as_slice().into(),
            visits: 0,
            coarse: None,
            removed: 0,
            cells: kept.as_slice().into(),
            cell_starts: cell_starts.as_slice().into(),
        };
        tree.count_uses(&positions);
        tree.choose_edges(if has_long_terms {
            ROW_BYTES_PER_BOUND / 2
        } else {
            ROW_BYTES_PER_BOUND
        });
        let coarse_nodes = tree.nodes.iter().filter(|node| node.shift > 0).count();
        // Few long terms pass every row, so checking the survivors costs less than correcting each row.
        let is_sketched = has_long_terms && coarse_nodes > FEW_TESTS;
        if is_sketched {
            tree.lanes = tree.lanes.next_multiple_of(BLOCK_LANES as u32);
        }
        tree.locator = RowLocator::new(&mut tree.nodes, is_sketched);
        tree.fill_rows(&positions, is_sketched);
        if is_sketched {
            tree.coarse = Some(Box::new(Coarse::Sketched(Sketches::new(&tree, &positions))));
        } else if coarse_nodes > 0 {
            tree.coarse = Some(Box::new(Coarse::Flipped(Flips::new(&tree, &positions))));
        } else if !tree.order_matters() {
            tree.quad = Some(Quad::new(&tree.nodes));
        }
        tree.guess_order();
        tree
    }

    fn count_uses(&mut self, positions: &[u8; MAX_ATTRS]) {
        for cells in &self.cells {
            let node = &mut self.nodes[usize::from(positions[cells.attr().index()])];
            node.users += u16::from(cells.more() == 0);
            node.bound_places(*cells).for_each(|place| self.uses[place] += 1);
        }
    }

    /// Gives each cell its own edge where memory allows, and joins cells elsewhere.
    fn choose_edges(&mut self, bytes_per_bound: usize) {
        let row_bytes = self.lanes as usize * size_of::<Lane>();
        let mut spare = self.entries() * SPARE_ROW_BYTES_PER_ENTRY;
        let mut by_cost: Vec<&mut Node> = self.nodes.iter_mut().collect();
        by_cost.sort_unstable_by_key(|node| node.bounds.len());
        let (mut rows_left, count) = (MAX_ROWS, by_cost.len());
        for (at, node) in by_cost.into_iter().enumerate() {
            let uses: usize =
                self.uses[node.bound_range()].iter().map(|&uses| usize::from(uses)).sum();
            let (bounds, allowed) =
                (node.bounds.len(), (uses * bytes_per_bound / row_bytes).max(8));
            let extra = bounds.saturating_sub(allowed) * row_bytes;
            let cuts = if extra <= spare || self.lanes == 1 {
                spare = spare.saturating_sub(extra);
                usize::MAX
            } else {
                allowed + allowed / 2
            };
            let cuts = cuts.min(rows_left / (count - at) - 2);
            node.shift = bounds.div_ceil(cuts).next_power_of_two().ilog2() as u8;
            rows_left -= node.row_count();
        }
    }

    fn fill_rows(&mut self, positions: &[u8; MAX_ATTRS], is_sketched: bool) {
        let lanes = self.lanes as usize;
        let length: usize = self.nodes.iter().map(Node::row_count).sum();
        let mut blocks = vec![Block::default(); (length * lanes).div_ceil(BLOCK_LANES)];
        let rows: &mut [Lane] = cast_slice_mut(&mut blocks);

        // First each row holds only where it differs from the row before, and a `*` row from the row of all slots.
        let mut all = vec![Lane::default(); lanes];
        for slot in 0..self.slots() {
            let (lane, bit) = (slot / LANE_BITS, lane_with(slot));
            all[lane] |= bit;
            let mut next_row = 1;
            for cells in &self.cells[self.cell_range(slot)] {
                let node = &self.nodes[usize::from(positions[cells.attr().index()])];
                let star = node.first_row as usize;
                let at = |row: usize| (star + row) * lanes + lane;
                let (first, last) = if is_sketched {
                    let (low, high) = node.span(*cells);
                    (self.locator.row_of(node, low) - star, self.locator.row_of(node, high) - star)
                } else {
                    let first = cells.low().div_ceil(1 << node.shift);
                    (first as usize + 1, (cells.high() >> node.shift) as usize + 1)
                };
                // An interval may hold no edge's first cell, or only touch an edge that the one before it has.
                if first.max(next_row) <= last {
                    rows[at(first.max(next_row))] ^= bit;
                    if last + 1 < node.row_count() {
                        rows[at(last + 1)] ^= bit;
                    }
                }
                next_row = last + 1;
                if cells.more() == 0 {
                    rows[at(0)] |= bit;
                    next_row = 1;
                }
            }
        }
        for node in &self.nodes {
            let mut before = all.as_slice();
            for row in rows[node.first_row as usize * lanes..]
                .chunks_exact_mut(lanes)
                .take(node.row_count())
            {
                row.iter_mut().zip(before).for_each(|(lane, before)| *lane ^= *before);
                before = row;
            }
        }
        self.rows = blocks.into();
    }

    /// Orders the nodes as if points fell evenly on the edges, until real ones have been seen.
    fn guess_order(&mut self) {
        if self.order_matters() {
            for at in 0..self.nodes.len() {
                let node = &self.nodes[at];
                let passes = |eighth: usize| {
                    count_slots(
                        self.row(node.first_row as usize + 1 + (node.row_count() - 1) * eighth / 8),
                    )
                };
                self.nodes[at].passes = ([1, 3, 5, 7].map(passes).iter().sum::<u32>() / 4) as u16;
            }
            self.nodes.sort_unstable_by_key(|node| node.passes);
        }
    }
}

/// Finds each attribute's distinct bounds, and the cells of each piece among them.
fn find_cells(list: &List) -> (Vec<Node>, Vec<Cells>) {
    let pieces = list.pieces();
    let attrs = pieces.iter().fold(0, |mask, piece| mask | piece.attr.bit());
    // Each bound, with its place in `ends`, in a stretch of `bounds` for each attribute.
    let mut stretches = [const { 0..0 }; MAX_ATTRS];
    pieces.iter().for_each(|piece| stretches[piece.attr.index()].end += 2);
    let mut total = 0;
    for attr in Attr::each(attrs) {
        let length = std::mem::replace(&mut stretches[attr.index()], total..total).end;
        total += length;
    }
    let mut bounds = vec![(0, 0u32); total];
    for (at, piece) in pieces.iter().enumerate() {
        let end = &mut stretches[piece.attr.index()].end;
        bounds[*end] = (piece.low, 2 * at as u32);
        *end += usize::from(piece.low > Key::MIN);
        bounds[*end] = (piece.high.wrapping_add(1), 2 * at as u32 + 1);
        *end += usize::from(piece.high < Key::MAX);
    }

    // For each end of each piece, the cell that its bound opens, or 0 if it has none.
    let mut ends = vec![0; total];
    let mut counts = [0; MAX_ATTRS];
    let mut nodes: Vec<Node> = Vec::with_capacity(attrs.count_ones() as usize);
    let mut keys = Vec::new();
    for attr in Attr::each(attrs) {
        let bounds = &mut bounds[stretches[attr.index()].clone()];
        bounds.sort_unstable_by_key(|bound| bound.0);
        keys.clear();
        for equal in bounds.chunk_by(|a, b| a.0 == b.0) {
            keys.push(equal[0].0);
            equal.iter().for_each(|bound| ends[bound.1 as usize] = keys.len() as u32);
        }
        counts[attr.index()] = keys.len() as u32;
        let first_bound = nodes.last().map_or(0, |node| node.bound_range().end as u32);
        nodes.push(Node { attr, first_bound, bounds: keys.as_slice().into(), ..Node::default() });
    }

    let mut cells = Vec::with_capacity(pieces.len());
    for test in list.entries().flat_map(|entry| entry.chunk_by(|a, b| a.attr == b.attr)) {
        let attr = test[0].attr;
        for more in (0..test.len()).rev() {
            let at = 2 * cells.len();
            cells.push(Cells::new(
                attr,
                more,
                ends[at],
                ends[at + 1].checked_sub(1).unwrap_or(counts[attr.index()]),
            ));
        }
    }
    (nodes, cells)
}
