//! A vectorized scan of 16-bit columns, split by scope.

use eaves::engine::{Id, Key};
use wide::i16x16;

use super::{Matcher, ranges};
use crate::workloads::{Event, Workload};

const ATTRS: usize = 4;
const WIDTH: usize = 16;

/// For each attribute, the lowest and highest rank that each of 16 profiles accepts.
type Block = [[i16x16; 2]; ATTRS];

pub struct Columns {
    /// Each attribute's bounds. A value's rank among them fits 16 bits and loses nothing.
    bounds: [Vec<Key>; ATTRS],
    scopes: Vec<(Vec<Block>, Vec<Id>)>,
}

impl Columns {
    pub fn new(workload: &Workload) -> Self {
        let mut bounds: [Vec<Key>; ATTRS] = Default::default();
        let mut members: Vec<Vec<Id>> = Vec::new();
        for (scope, id, condition) in workload.with_ids() {
            condition.bounds().for_each(|(attr, bound)| bounds[usize::from(attr.0)].push(bound));
            members.resize(members.len().max(scope.0 as usize + 1), Vec::new());
            members[scope.0 as usize].push(id);
        }
        for bounds in &mut bounds {
            bounds.sort_unstable();
            bounds.dedup();
            bounds.shrink_to_fit();
        }
        let block = |ids: &[Id]| {
            let mut columns = [[[i16::MAX; WIDTH]; 2]; ATTRS];
            for (lane, id) in ids.iter().enumerate() {
                columns.iter_mut().for_each(|[low, _]| low[lane] = 0);
                for range in ranges(&workload.profiles[id.0 as usize].1) {
                    columns[range.attr][0][lane] = rank(&bounds[range.attr], range.low);
                    columns[range.attr][1][lane] = rank(&bounds[range.attr], range.high);
                }
            }
            columns.map(|ends| ends.map(i16x16::from_array))
        };
        let scopes =
            members.into_iter().map(|ids| (ids.chunks(WIDTH).map(block).collect(), ids)).collect();
        Self { bounds, scopes }
    }
}

impl Matcher for Columns {
    fn matches(&mut self, event: &Event, out: &mut Vec<Id>) {
        let mut ranks = [i16x16::default(); ATTRS];
        for ((splat, bounds), (_, key)) in
            ranks.iter_mut().zip(&self.bounds).zip(event.point.iter())
        {
            *splat = i16x16::splat(rank(bounds, key));
        }
        for (blocks, ids) in
            event.scopes.iter().filter_map(|scope| self.scopes.get(scope.0 as usize))
        {
            for (blocks, ids) in blocks.chunks(4).zip(ids.chunks(4 * WIDTH)) {
                let mut hits = 0u64;
                for (at, block) in blocks.iter().enumerate() {
                    let mut outside = i16x16::default();
                    for (&[low, high], &rank) in block.iter().zip(&ranks) {
                        outside |= low.simd_gt(rank) | rank.simd_gt(high);
                    }
                    hits |= u64::from(!outside.to_bitmask() as u16) << (at * WIDTH);
                }
                while hits != 0 {
                    out.push(ids[hits.trailing_zeros() as usize]);
                    hits &= hits - 1;
                }
            }
        }
    }
}

fn rank(bounds: &[Key], key: Key) -> i16 {
    bounds.partition_point(|&bound| bound <= key) as i16
}
