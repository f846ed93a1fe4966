//! Ordering the slots of a tree so that a point can skip whole blocks of them.

use super::node::Node;
use super::{BLOCK_BITS, Cells};
use crate::engine::MAX_ATTRS;

/// The strictness of a test's lower or upper end is rounded to this many levels.
const LEVELS: usize = 64;

/// The lower or the upper ends of all tests on one attribute.
struct Side {
    /// For each term, the share of the cells that this end refuses, in [`LEVELS`]; 0 once the term has its place.
    levels: Vec<u8>,
    /// How many terms have each level but 0.
    counts: [u16; LEVELS],
}

impl Side {
    /// The highest level that enough terms reach to fill a block.
    fn level_of_a_block(&self) -> usize {
        let mut total = 0;
        let fills = |&level: &usize| {
            total += usize::from(self.counts[level]);
            total >= BLOCK_BITS
        };
        (1..LEVELS).rev().find(fills).unwrap_or(0)
    }
}

/// The indices of `terms`, in a new order. Each block gets the remaining terms that are strictest at one end of one
/// attribute, so that a point beyond that end matches none of them.
pub(super) fn order(terms: &[&[Cells]], nodes: &[Node], positions: &[u8; MAX_ATTRS]) -> Vec<usize> {
    let side = |_| Side { levels: vec![0; terms.len()], counts: [0; LEVELS] };
    let mut sides: Vec<Side> = (0..2 * nodes.len()).map(side).collect();
    for (term, cells) in terms.iter().enumerate() {
        for test in cells.split_inclusive(|cells| cells.more() == 0) {
            let at = usize::from(positions[test[0].attr().index()]);
            let bounds = nodes[at].bounds.len() as u32;
            let refused = [test[0].low(), bounds - test[test.len() - 1].high()];
            for (side, refused) in sides[2 * at..].iter_mut().zip(refused) {
                side.levels[term] = (refused * LEVELS as u32 / (bounds + 1)) as u8;
                side.counts[usize::from(side.levels[term])] += 1;
            }
        }
    }

    let (mut order, mut is_placed) = (Vec::with_capacity(terms.len()), vec![false; terms.len()]);
    while let Some((level @ 1.., best)) = sides.iter().map(Side::level_of_a_block).zip(0..).max() {
        let (first, levels) = (order.len(), &sides[best].levels);
        order.extend((0..terms.len()).filter(|&term| usize::from(levels[term]) > level));
        let ties = (0..terms.len()).filter(|&term| usize::from(levels[term]) == level);
        order.extend(ties.take(first + BLOCK_BITS - order.len()));
        order[first..].iter().for_each(|&term| is_placed[term] = true);
        for Side { levels, counts } in &mut sides {
            for &term in &order[first..] {
                let count = &mut counts[usize::from(std::mem::take(&mut levels[term]))];
                *count = count.saturating_sub(1);
            }
        }
    }
    order.extend((0..terms.len()).filter(|&term| !is_placed[term]));
    order
}
