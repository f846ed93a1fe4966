//! A minitree over some thousands of terms.
//!
//! Each distinct term has a *slot*, a bit position. Each attribute has a *node*, whose bounds cut the keys into
//! *cells*. An *edge* is one cell or, where a row for each would take too much memory, a run of 2, 4, 8... cells.
//! An edge's *row* has the bits of the slots that accept it or ignore the attribute; see [`Coarse`] for the wide ones.

mod build;
mod cluster;
mod coarse;
mod cover;
mod locator;
mod node;
mod scale;
mod search;
mod sketch;
mod sweep;

use std::ops::Range;

use coarse::Coarse;
use locator::{Quad, RowLocator};
use node::Node;
pub(super) use search::Search;
pub(super) use sketch::Sketched;
use sketch::Sketches;
pub(super) use sweep::sweep;
use wide::bytemuck::cast_slice;
use wide::{u64x2, u64x8};

use super::cursor::QuietBox;
use super::list::{self, List, Piece};
use super::probe::Probe;
use super::{Attr, Id, Key};

/// The most entries that a tree takes.
pub(super) const MAX_ENTRIES: usize = 16_384;

/// A term with more tests than this is long.
pub(super) const FEW_TESTS: usize = 4;

/// The width of a vector register in SSE2 and in NEON. Rows are made of these.
type Lane = u64x2;
const LANE_BITS: usize = 128;
/// A cache line of a row. In a tree with sketches, a row is a whole number of these.
type Block = u64x8;
const BLOCK_BITS: usize = 512;
const BLOCK_LANES: usize = BLOCK_BITS / LANE_BITS;
const MAX_LANES: usize = MAX_ENTRIES / LANE_BITS;
/// A short run of ids is copied at this fixed length, so `Tree::ids` ends in this much padding.
const SHORT_COPY: usize = 8;

#[derive(Debug)]
pub(super) struct Tree {
    /// In the order in which a search visits them.
    nodes: Box<[Node]>,
    locator: RowLocator,
    /// A copy of the nodes for the fast path, if there are at most four and each row is exact. That is
    /// so in most scopes of most buildings.
    quad: Option<Quad>,
    rows: Box<[Block]>,
    /// The ids of all slots, slot by slot, so that a run of matching slots is one copy.
    ids: Box<[Id]>,
    /// Where each slot's ids start, and where the last one's end. A slot without ids is dead.
    id_starts: Box<[u16]>,
    /// The length of a row.
    lanes: u32,
    /// Counts searches, of which some are sampled.
    visits: u32,
    /// If some node's edges are wider than a cell, how the answer is made exact.
    coarse: Option<Box<Coarse>>,
    /// How many entries were removed since it was built.
    removed: u16,
    /// The term of each slot, slot by slot.
    cells: Box<[Cells]>,
    /// Where each slot's `cells` start, and where the last one's end.
    cell_starts: Box<[u32]>,
    /// For each bound of each node, how many live slots have that bound.
    uses: Box<[u16]>,
}

/// One interval of a slot's term, as the first and last cell that it holds. It sorts by attribute, then by cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Cells(u64);

impl Cells {
    const CELL_BITS: u32 = 22;
    const MORE_BITS: u32 = 14;

    /// `more` is the number of intervals that follow in the same test.
    fn new(attr: Attr, more: usize, low: u32, high: u32) -> Self {
        let head = u64::from(attr.0) << Self::MORE_BITS | more as u64;
        Self((head << Self::CELL_BITS | u64::from(low)) << Self::CELL_BITS | u64::from(high))
    }

    #[inline]
    fn attr(self) -> Attr {
        Attr((self.0 >> (2 * Self::CELL_BITS + Self::MORE_BITS)) as u8)
    }

    #[inline]
    fn more(self) -> usize {
        (self.0 >> (2 * Self::CELL_BITS)) as usize % (1 << Self::MORE_BITS)
    }

    #[inline]
    fn low(self) -> u32 {
        (self.0 >> Self::CELL_BITS) as u32 % (1 << Self::CELL_BITS)
    }

    #[inline]
    fn high(self) -> u32 {
        self.0 as u32 % (1 << Self::CELL_BITS)
    }
}

const _: () = assert!(super::MAX_INTERVALS <= 1 << Cells::MORE_BITS);

impl Tree {
    /// The work that a rebuild would take, in pieces.
    pub fn size(&self) -> usize {
        self.cells.len().max(self.entries())
    }

    /// Whether enough has been removed that a rebuild pays.
    pub fn needs_rebuild(&self) -> bool {
        usize::from(self.removed) * 4 > self.entries()
    }

    pub fn remove(&mut self, entry: &[Piece]) -> bool {
        let places =
            self.ids[..self.entries()].iter().enumerate().filter(|(_, id)| **id == entry[0].id);
        let found = places
            .map(|(at, _)| {
                (at, self.id_starts.partition_point(|&start| usize::from(start) <= at) - 1)
            })
            .find(|&(_, slot)| self.intervals(slot).eq(list::intervals(entry)));
        let Some((at, slot)) = found else { return false };
        self.ids.copy_within(at + 1.., at);
        self.id_starts[slot + 1..].iter_mut().for_each(|start| *start -= 1);
        self.removed += 1;
        if let Some(Coarse::Sketched(sketches)) = self.coarse.as_deref_mut() {
            sketches.invalidate_id(slot);
        }
        if self.ids_of(slot).is_empty() {
            for at in self.cell_range(slot) {
                let cells = self.cells[at];
                let node = self.position(cells.attr());
                self.nodes[node].bound_places(cells).for_each(|place| self.uses[place] -= 1);
                self.nodes[node].users -= u16::from(cells.more() == 0);
            }
        }
        true
    }

    /// Adds every entry to `list`.
    pub fn unpack(&self, list: &mut List) {
        list.reserve(
            (0..self.slots())
                .map(|slot| self.ids_of(slot).len() * self.cell_range(slot).len())
                .sum(),
        );
        for slot in 0..self.slots() {
            for &id in self.ids_of(slot) {
                list.push_intervals(self.intervals(slot), id);
            }
        }
    }

    /// Shrinks `quiet` until it holds no bound of a live slot.
    pub fn narrow(&self, probe: Probe<'_>, quiet: &mut QuietBox) {
        for node in self.nodes.iter().filter(|node| node.users > 0) {
            let bounds = &node.bounds;
            let cell = self.cell_of(node, probe.key(node.attr));
            let is_live =
                |&at: &usize| self.removed == 0 || self.uses[node.first_bound as usize + at] > 0;
            let low = (0..cell).rfind(is_live).map_or(Key::MIN, |at| bounds[at]);
            let high = (cell..bounds.len()).find(is_live).map_or(Key::MAX, |at| bounds[at] - 1);
            quiet.narrow(node.attr, low, high);
        }
    }

    pub fn memory_usage(&self) -> usize {
        let coarse = self.coarse.as_deref().map_or(0, Coarse::memory_usage);
        size_of::<Self>()
            + coarse
            + self.locator.memory_usage()
            + size_of_val(&*self.nodes)
            + self.nodes.iter().map(|node| size_of_val(&*node.bounds)).sum::<usize>()
            + size_of_val(&*self.rows)
            + size_of_val(&*self.ids)
            + size_of_val(&*self.id_starts)
            + size_of_val(&*self.cells)
            + size_of_val(&*self.cell_starts)
            + size_of_val(&*self.uses)
    }

    fn slots(&self) -> usize {
        self.id_starts.len() - 1
    }

    fn entries(&self) -> usize {
        self.id_starts[self.slots()].into()
    }

    fn ids_of(&self, slot: usize) -> &[Id] {
        &self.ids[self.id_starts[slot].into()..self.id_starts[slot + 1].into()]
    }

    #[inline]
    fn cell_range(&self, slot: usize) -> Range<usize> {
        self.cell_starts[slot] as usize..self.cell_starts[slot + 1] as usize
    }

    /// The index in `nodes` of an attribute that some slot tests.
    fn position(&self, attr: Attr) -> usize {
        self.nodes.iter().take_while(|node| node.attr != attr).count()
    }

    /// The cell that holds `key`.
    #[inline]
    fn cell_of(&self, node: &Node, key: Key) -> usize {
        let (first, last) = if self.sketches().is_some() {
            (0, node.bounds.len())
        } else {
            let first =
                (self.locator.row_of(node, key) - node.first_row as usize - 1) << node.shift;
            (first, node.bounds.len().min(first + (1 << node.shift) - 1))
        };
        first + node.bounds[first..last].partition_point(|&bound| bound <= key)
    }

    #[inline]
    fn sketches(&self) -> Option<&Sketches> {
        match self.coarse.as_deref() {
            Some(Coarse::Sketched(sketches)) => Some(sketches),
            _ => None,
        }
    }

    #[inline(always)]
    fn row(&self, row: usize) -> &[Lane] {
        let start = row * self.lanes as usize;
        &cast_slice(&self.rows)[start..start + self.lanes as usize]
    }

    /// A slot's term, as its intervals.
    fn intervals(&self, slot: usize) -> impl Iterator<Item = (Attr, Key, Key)> + '_ {
        self.cells[self.cell_range(slot)].iter().map(|&cells| {
            let (low, high) = self.nodes[self.position(cells.attr())].span(cells);
            (cells.attr(), low, high)
        })
    }
}

/// The lane in which only the bit of `slot` is set.
#[inline]
fn lane_with(slot: usize) -> Lane {
    let bit = 1u128 << (slot % LANE_BITS);
    Lane::from_array([bit as u64, (bit >> 64) as u64])
}

/// The two words of the lane at `at`, each with the slot of its lowest bit.
#[inline(always)]
fn words(at: usize, lane: Lane) -> [(usize, u64); 2] {
    let [low, high] = lane.to_array();
    [(at * LANE_BITS, low), (at * LANE_BITS + 64, high)]
}

fn count_slots(row: &[Lane]) -> u32 {
    row.iter().flat_map(|lane| lane.to_array()).map(u64::count_ones).sum()
}

/// Asks the processor to start fetching the cache line of `place`.
#[inline(always)]
fn prefetch<T>(place: *const T) {
    branches::prefetch_read_data::<T, 0>(place);
}
