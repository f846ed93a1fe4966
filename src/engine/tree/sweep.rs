//! Searching trees with many coarse nodes and many tests in a term, where the time goes into fetching memory.
//!
//! A search reads only the blocks of slots that may match, and of those only the rows that strike out enough to pay.
//! Their sketches decide the rest. Four trees are under way at once, each a stage further than the next, so that
//! whatever a stage reads was prefetched in the stage before.

use wide::bytemuck::cast_slice_mut;

use super::search::Workspace;
use super::sketch::Sketched;
use super::{BLOCK_LANES, Block, prefetch};
use crate::engine::probe::Probe;
use crate::engine::{Attr, Id, MAX_ATTRS};

/// Checking one sketch costs about as much as reading this many blocks.
const BLOCKS_PER_CHECK: f32 = 1.5;
const BLOCK_WORDS: usize = size_of::<Block>() / size_of::<u64>();

/// Appends the ids in `trees` that match `probe` and do not match `unless`.
#[inline(never)]
pub(in crate::engine) fn sweep(
    trees: &[Sketched<'_>],
    (probe, unless): (Probe<'_>, Option<Probe<'_>>),
    Workspace { alive: [alive, _], survivors, .. }: &mut Workspace,
    out: &mut Vec<Id>,
) {
    let words: &mut [u64] = cast_slice_mut(alive);
    let (mut to_read, mut to_check): (Option<Plan<'_>>, Option<(Sketched<'_>, usize)>) =
        (None, None);
    for turn in 0..trees.len() + 2 {
        let planned = trees.get(turn).map(|&tree| Plan::new(tree, probe));
        if let (Some(plan), Some(Sketched { tree, sketches })) = (&planned, trees.get(turn + 1)) {
            // The next tree will probably need as many nodes as this one did.
            let nodes = tree.nodes.iter().take(plan.located);
            nodes.for_each(|node| prefetch(sketches.summary(node, probe)));
        }
        // The processor fetches only so many cache lines at once, so prefetching a row of this tree
        // alternates with reading a block of the tree before.
        let mut prefetches = planned
            .iter()
            .flat_map(|plan| plan.rows[..plan.count].iter().map(|&row| plan.prefetch(row)));
        if let Some(plan) = &to_read {
            for block in plan.blocks() {
                prefetches.next();
                words[block * BLOCK_WORDS..][..BLOCK_WORDS]
                    .copy_from_slice(plan.read(block).as_array());
            }
        }
        prefetches.for_each(drop);
        if let Some((tree, count @ 1..)) = to_check {
            tree.check(&mut survivors[..count], probe, unless, out);
        }
        to_check = to_read.as_ref().map(|plan| {
            let count = take_slots(words, plan.blocks(), survivors);
            survivors[..count].iter().for_each(|&slot| plan.of.sketches.prefetch(slot));
            (plan.of, count)
        });
        to_read = planned;
    }
}

/// What is worth reading of a tree for a point.
struct Plan<'a> {
    of: Sketched<'a>,
    /// Where the first `count` rows start, in blocks.
    rows: [u32; MAX_ATTRS],
    count: usize,
    /// How many nodes were looked at.
    located: usize,
    /// A bit for each block of slots that may hold a match.
    blocks: u32,
}

impl<'a> Plan<'a> {
    /// Chooses at least one row. It supposes that attributes are independent.
    #[inline]
    fn new(of @ Sketched { tree, sketches }: Sketched<'a>, probe: Probe<'_>) -> Self {
        let (mut expected, mut located, mut blocks) = (tree.slots() as f32, 0, u32::MAX);
        let (mut rows, mut shares, per_slot) = ([0; MAX_ATTRS], [0.0; MAX_ATTRS], 1.0 / expected);
        for ((node, start), share) in tree.nodes.iter().zip(&mut rows).zip(&mut shares) {
            let summary = sketches.summary(node, probe);
            *start = u32::from(summary.row) * (tree.lanes / BLOCK_LANES as u32);
            *share = f32::from(summary.passes) * per_slot;
            blocks &= summary.blocks;
            expected *= *share;
            located += 1;
            // Finding a row costs about half a check.
            if expected * 2.0 < (tree.nodes.len() - located) as f32 {
                break;
            }
        }
        // A row saves `checks * (1 / share - 1)` checks, where the rows that are left out have raised their number.
        let (checks, price) = (expected * 2.5, (blocks.count_ones() + 2) as f32 / BLOCKS_PER_CHECK);
        let limit = (checks / (checks + price)).max(0.7);
        let mut kept = 0;
        for at in 0..located {
            rows[kept] = rows[at];
            kept += usize::from(shares[at] < limit);
        }
        Self { of, rows, count: kept.max(1), located, blocks }
    }

    #[inline]
    fn blocks(&self) -> impl Iterator<Item = usize> + use<> {
        Attr::each(self.blocks.into()).map(|bit| bit.0.into())
    }

    #[inline]
    fn prefetch(&self, start: u32) {
        let row = self.of.tree.rows.as_ptr().wrapping_add(start as usize);
        self.blocks().for_each(|block| prefetch(row.wrapping_add(block)));
    }

    /// The slots of a block that all the rows have.
    #[inline]
    fn read(&self, block: usize) -> Block {
        let rows = &self.of.tree.rows[block..];
        self.rows[..self.count]
            .iter()
            .fold(!Block::default(), |alive, &start| alive & rows[start as usize])
    }
}

/// Moves the slots in some `blocks` of `words` to a list, and counts them. No branch depends on where they are.
#[inline(never)]
fn take_slots(words: &mut [u64], blocks: impl Iterator<Item = usize>, slots: &mut [u16]) -> usize {
    // The list starts as a queue of the words that have a bit. Each in turn gives up one, and queues again for more.
    let mut count = 0;
    for first in blocks.map(|block| block * BLOCK_WORDS) {
        let (queue, mut added) = (&mut slots[count..][..BLOCK_WORDS], 0);
        for (at, &word) in words[first..][..BLOCK_WORDS].iter().enumerate() {
            queue[added] = (first + at) as u16;
            added += usize::from(word != 0);
        }
        count += added;
    }
    let mut next = 0;
    while next < count {
        let at = slots[next];
        let word = &mut words[usize::from(at)];
        slots[next] = at * 64 + word.trailing_zeros() as u16;
        *word &= *word - 1;
        slots[count] = at;
        count += usize::from(*word != 0);
        next += 1;
    }
    count
}
