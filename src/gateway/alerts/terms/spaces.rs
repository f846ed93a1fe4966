//! Which terms are which dimensions in the engine.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::engine::{Attr, Condition, Point};
use crate::profile::Term;

/// How many dimensions a space has. The terms of any one condition fit into it.
pub(super) const DIMENSIONS: usize = crate::profile::MAX_COMPARED_TERMS;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct SpaceId(usize);

/// Where the conditions lie that compare one list of terms.
#[derive(Clone)]
pub(super) struct Placement {
    pub space: SpaceId,
    /// For each of those terms.
    pub dimensions: SmallVec<[Attr; 8]>,
}

#[derive(Default)]
pub(super) struct Spaces(Vec<Space>);

/// For each dimension: its term, and how many placements have it.
type Space = [Option<(Arc<Term>, u32)>; DIMENSIONS];

impl Placement {
    /// Whether a condition over its terms is true of a point in its space.
    pub fn matches(&self, condition: &Condition, point: &Point) -> bool {
        let key = |attr: Attr| point.get(self.dimensions[usize::from(attr.0)]);
        let mut terms = condition.terms();
        terms.any(|term| term.tests().all(|it| key(it.attr).is_some_and(|key| it.contains(key))))
    }

    pub fn mask(&self) -> u64 {
        self.dimensions.iter().fold(0, |mask, dimension| mask | dimension.bit())
    }
}

impl Spaces {
    /// Takes the space that lacks the fewest of these terms, among those with room for them.
    pub fn place(&mut self, terms: &[Arc<Term>]) -> Placement {
        let find = |space: &[Option<(Arc<Term>, u32)>], term: &Arc<Term>| {
            space.iter().position(|it| it.as_ref().is_some_and(|(known, _)| known == term))
        };
        let fitting = self.0.iter().enumerate().filter_map(|(index, space)| {
            let lacking = terms.iter().filter(|term| find(space, term).is_none()).count();
            (lacking <= space.iter().filter(|it| it.is_none()).count()).then_some((lacking, index))
        });
        let index = fitting.min().map_or(self.0.len(), |(_, index)| index);
        self.0.resize_with(self.0.len().max(index + 1), || [const { None }; DIMENSIONS]);
        let space = &mut self.0[index];
        let dimensions = terms.iter().filter_map(|term| {
            let dimension = find(space, term).or_else(|| space.iter().position(Option::is_none))?;
            space[dimension].get_or_insert_with(|| (term.clone(), 0)).1 += 1;
            Some(Attr(dimension as u8))
        });
        Placement { space: SpaceId(index), dimensions: dimensions.collect() }
    }

    pub fn vacate(&mut self, placement: &Placement) {
        for dimension in &placement.dimensions {
            self.0[placement.space.0][usize::from(dimension.0)].take_if(|(_, users)| {
                *users -= 1;
                *users == 0
            });
        }
    }
}
