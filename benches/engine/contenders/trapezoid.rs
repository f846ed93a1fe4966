//! The trapezoid method: all profiles' constraints in one table, in which one result decides others.
//!
//! A constraint that many share is tested once. A failure strikes out every profile that has it, and fails the
//! constraints that it covers; a success settles those that cover it.

use std::collections::HashMap;

use eaves::engine::{Id, MAX_ATTRS};

use super::{Matcher, Range, ranges, values};
use crate::workloads::{Event, Workload};

/// The scope is one more constraint, on an attribute of its own.
const SCOPE: usize = MAX_ATTRS;

struct Constraint {
    range: Range,
    holders: Vec<u32>,
    /// The constraints that this covers, and those that cover it, with none in between.
    narrower: Vec<u32>,
    wider: Vec<u32>,
}

#[derive(Default)]
pub struct Trapezoid {
    constraints: Vec<Constraint>,
    profiles: Vec<Vec<u32>>,
    results: Vec<Option<bool>>,
    struck: Vec<bool>,
}

impl Trapezoid {
    pub fn new(workload: &Workload) -> Self {
        let mut table = Self::default();
        let mut numbers = HashMap::new();
        for (scope, id, condition) in workload.with_ids() {
            let scope = Range { attr: SCOPE, low: scope.0.into(), high: scope.0.into() };
            let row = std::iter::once(scope).chain(ranges(condition)).map(|range| {
                let number = *numbers.entry(range).or_insert_with(|| {
                    table.constraints.push(Constraint {
                        range,
                        holders: vec![],
                        narrower: vec![],
                        wider: vec![],
                    });
                    table.constraints.len() - 1
                });
                table.constraints[number].holders.push(id.0);
                number as u32
            });
            table.profiles.push(row.collect());
        }
        table.link_covers();
        table.results = vec![None; table.constraints.len()];
        table.struck = vec![false; table.profiles.len()];
        table
    }

    fn link_covers(&mut self) {
        let covers = |a: Range, b: Range| a.attr == b.attr && a.low <= b.low && b.high <= a.high;
        let mut widest_first: Vec<(usize, Range)> =
            self.constraints.iter().map(|it| it.range).enumerate().collect();
        widest_first
            .sort_by_key(|(_, range)| (range.attr, range.low, std::cmp::Reverse(range.high)));
        for (at, &(outer, range)) in widest_first.iter().enumerate() {
            let mut reach = None;
            for &(inner, other) in &widest_first[at + 1..] {
                if covers(range, other) && reach < Some(other.high) {
                    reach = Some(other.high);
                    self.constraints[outer].narrower.push(inner as u32);
                    self.constraints[inner].wider.push(outer as u32);
                }
            }
        }
    }
}

fn settle(
    constraints: &[Constraint],
    number: u32,
    holds: bool,
    results: &mut [Option<bool>],
    struck: &mut [bool],
) {
    if results[number as usize].replace(holds).is_some() {
        return;
    }
    let constraint = &constraints[number as usize];
    if !holds {
        constraint.holders.iter().for_each(|&profile| struck[profile as usize] = true);
    }
    for &other in if holds { &constraint.wider } else { &constraint.narrower } {
        settle(constraints, other, holds, results, struck);
    }
}

impl Matcher for Trapezoid {
    fn matches(&mut self, event: &Event, out: &mut Vec<Id>) {
        let Self { constraints, profiles, results, struck } = self;
        let values = values(&event.point);
        results.fill(None);
        struck.fill(false);
        for (at, row) in profiles.iter().enumerate() {
            if struck[at] {
                continue;
            }
            let mut holds = |&number: &u32| {
                results[number as usize].unwrap_or_else(|| {
                    let holds = match constraints[number as usize].range {
                        Range { attr: SCOPE, low, .. } => {
                            event.scopes.iter().any(|scope| low == i64::from(scope.0))
                        }
                        range => range.holds(&values),
                    };
                    settle(constraints, number, holds, results, struck);
                    holds
                })
            };
            if row.iter().all(&mut holds) {
                out.push(Id(at as u32));
            }
        }
    }
}
