//! Published crates: `rstar`, tuned, and `a-tree`.

use std::ops::ControlFlow;

use a_tree::{ATree, AttributeDefinition};
use eaves::engine::{Id, Key, Scope};
use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{RStarInsertionStrategy, RTree, RTreeParams};

use super::{Matcher, ranges, within_limit};
use crate::common::building::{FLOORS, ROOMS, ROOMS_PER_FLOOR};
use crate::workloads::{Event, Workload};

/// The first and last room of a scope. In a workload with one scope, that is room 0.
fn rooms(scope: Scope) -> (u32, u32) {
    match scope.0.checked_sub(ROOMS) {
        None => (scope.0, scope.0),
        Some(FLOORS) => (0, ROOMS - 1),
        Some(floor) => (floor * ROOMS_PER_FLOOR, (floor + 1) * ROOMS_PER_FLOOR - 1),
    }
}

struct Nodes32;

impl RTreeParams for Nodes32 {
    const MIN_SIZE: usize = 12;
    const MAX_SIZE: usize = 32;
    const REINSERTION_COUNT: usize = 8;
    type DefaultInsertionStrategy = RStarInsertionStrategy;
}

/// Boxes in a unit cube, inserted one at a time. The last axis is the room, and a single room has a width.
struct Boxes<const N: usize> {
    tree: RTree<GeomWithData<Rectangle<[f32; N]>, Id>, Nodes32>,
    /// For each attribute, keys a little below and above all its bounds.
    extents: [(Key, Key); N],
}

impl<const N: usize> Boxes<N> {
    fn scaled(&self, attr: usize, key: Key) -> f32 {
        let (low, high) = self.extents[attr];
        (key.clamp(low, high) - low) as f32 / (high - low) as f32
    }
}

pub fn rstar<const N: usize>(workload: &Workload) -> Option<Box<dyn Matcher>> {
    let mut extents = [(Key::MAX, Key::MIN); N];
    for (attr, bound) in workload.profiles.iter().flat_map(|(_, condition)| condition.bounds()) {
        let (low, high) = &mut extents[usize::from(attr.0)];
        (*low, *high) = ((bound - 1).min(*low), (bound + 1).max(*high));
    }
    let one_scope = workload.profiles.iter().all(|profile| profile.0 == Scope(0));
    let mut boxes = Boxes { tree: RTree::new_with_params(), extents };
    within_limit(workload, |scope, id, condition| {
        let (mut lower, mut upper) = ([0.0; N], [1.0; N]);
        for range in ranges(condition) {
            (lower[range.attr], upper[range.attr]) =
                (boxes.scaled(range.attr, range.low), boxes.scaled(range.attr, range.high));
        }
        if !one_scope {
            let (first, last) = rooms(scope);
            (lower[N - 1], upper[N - 1]) =
                (first as f32 / ROOMS as f32, (last + 1) as f32 / ROOMS as f32);
        }
        boxes.tree.insert(GeomWithData::new(Rectangle::from_corners(lower, upper), id));
    })?;
    Some(Box::new(boxes))
}

impl<const N: usize> Matcher for Boxes<N> {
    fn matches(&mut self, event: &Event, out: &mut Vec<Id>) {
        let mut point = [(event.scopes[0].0 as f32 + 0.5) / ROOMS as f32; N];
        for (attr, key) in event.point.iter() {
            point[usize::from(attr.0)] = self.scaled(attr.0.into(), key);
        }
        let _: ControlFlow<()> = self.tree.locate_all_at_point_int(point, |found| {
            out.push(found.data);
            ControlFlow::Continue(())
        });
    }
}

struct Expressions {
    tree: ATree<u32>,
    names: Vec<String>,
}

pub fn a_tree(workload: &Workload) -> Option<Box<dyn Matcher>> {
    let names: Vec<String> =
        workload.event(0).point.iter().map(|(attr, _)| format!("a{}", attr.0)).collect();
    let all = names.iter().map(String::as_str).chain(["room"]);
    let mut tree = ATree::new(&all.map(AttributeDefinition::integer).collect::<Vec<_>>()).unwrap();
    within_limit(workload, |scope, id, condition| {
        let (first, last) = rooms(scope);
        let tests =
            ranges(condition).map(|range| (names[range.attr].as_str(), range.low, range.high));
        let tests = std::iter::once(("room", first.into(), last.into())).chain(tests).map(
            |(name, low, high)| match (low, high) {
                (Key::MIN, _) => format!("{name} <= {high}"),
                (_, Key::MAX) => format!("{name} >= {low}"),
                _ if low == high => format!("{name} = {low}"),
                _ => format!("{name} >= {low} and {name} <= {high}"),
            },
        );
        tree.insert(&id.0, &tests.collect::<Vec<_>>().join(" and ")).unwrap();
    })?;
    Some(Box::new(Expressions { tree, names }))
}

impl Matcher for Expressions {
    fn matches(&mut self, event: &Event, out: &mut Vec<Id>) {
        let mut builder = self.tree.make_event();
        builder.with_integer("room", event.scopes[0].0.into()).unwrap();
        for (name, (_, key)) in self.names.iter().zip(event.point.iter()) {
            builder.with_integer(name, key).unwrap();
        }
        out.extend(
            self.tree
                .search(&builder.build().unwrap())
                .unwrap()
                .matches()
                .iter()
                .map(|&&id| Id(id)),
        );
    }
}
