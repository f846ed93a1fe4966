//! The matchers that the engine is measured against.

mod columns;
mod filter_tree;
mod libraries;
mod scan;
mod trapezoid;

use std::time::Duration;

use eaves::engine::{Condition, Id, Key, MAX_ATTRS, Point};
pub use scan::PlainScan;

use crate::common::timing::cpu_time;
use crate::workloads::{Event, Workload};

/// A contender that would take longer than this to build is left out.
const BUILD_LIMIT: Duration = Duration::from_secs(60);

pub trait Matcher {
    /// Appends the ids of the profiles that match.
    fn matches(&mut self, event: &Event, out: &mut Vec<Id>);
}

/// Gives nothing if it would take too long.
type Build = fn(&Workload) -> Option<Box<dyn Matcher>>;

/// Each contender's name, the workloads that it can express, and how to build it.
pub const PEERS: [(&str, &[&str], Build); 7] = [
    ("library-scan", &["building", "wide"], |workload| {
        Some(Box::new(PlainScan::general(workload)))
    }),
    ("columns", &["building", "jumps"], |workload| Some(Box::new(columns::Columns::new(workload)))),
    ("rstar", &["building", "jumps"], libraries::rstar::<5>),
    ("rstar", &["wide"], libraries::rstar::<21>),
    ("a-tree", &["building", "wide", "equality"], libraries::a_tree),
    ("filter-tree", &["equality"], |workload| {
        Some(Box::new(filter_tree::FilterTree::new(workload)))
    }),
    ("trapezoid", &["building", "equality"], |workload| {
        Some(Box::new(trapezoid::Trapezoid::new(workload)))
    }),
];

/// One attribute's range.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Range {
    attr: usize,
    low: Key,
    high: Key,
}

impl Range {
    #[inline]
    fn holds(&self, values: &[Key; MAX_ATTRS]) -> bool {
        (self.low..=self.high).contains(&values[self.attr % MAX_ATTRS])
    }
}

/// The ranges of a condition that is a conjunction of ranges.
fn ranges(condition: &Condition) -> impl Iterator<Item = Range> + '_ {
    condition.terms().flat_map(|term| term.tests()).flat_map(|test| {
        test.ranges().map(move |range| Range {
            attr: test.attr.0.into(),
            low: *range.start(),
            high: *range.end(),
        })
    })
}

/// The workloads' events have every attribute, so contenders need not handle missing ones.
#[inline]
fn values(point: &Point) -> [Key; MAX_ATTRS] {
    let mut values = [0; MAX_ATTRS];
    point.iter().for_each(|(attr, key)| values[usize::from(attr.0)] = key);
    values
}

/// Calls `insert` for each profile, unless its pace so far shows that it will pass the limit.
fn within_limit(
    workload: &Workload,
    mut insert: impl FnMut(eaves::engine::Scope, Id, &Condition),
) -> Option<()> {
    let start = cpu_time();
    for (scope, id, condition) in workload.with_ids() {
        insert(scope, id, condition);
        if id.0 % 2000 == 1999
            && (cpu_time() - start) / id.0 * workload.profiles.len() as u32 > BUILD_LIMIT
        {
            return None;
        }
    }
    Some(())
}
