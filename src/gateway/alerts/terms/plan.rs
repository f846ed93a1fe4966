//! How a subject works its terms out: one step for each distinct term, and who reads each. Subjects
//! with the same purposes share one plan.

use std::sync::Arc;

use smallvec::SmallVec;

use super::demands::{Demands, Purpose, PurposeId};
use super::spaces::{DIMENSIONS, Placement, SpaceId};
use crate::engine;
use crate::event::Attr;
use crate::profile::Term;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct StepId(u32);

#[derive(Default)]
pub(super) struct Plan {
    pub steps: Vec<Step>,
    by_term: foldhash::HashMap<Arc<Term>, StepId>,
    pub attrs: Vec<(Attr, StepId)>,
    pub windows: Vec<StepId>,
    /// The steps that read a pool.
    pub imports: Vec<StepId>,
    pub exports: Vec<Export>,
    pub spaces: Vec<Space>,
}

pub(super) struct Step {
    pub term: Arc<Term>,
    /// Greater than that of all that it rests on, in this subject or another.
    pub depth: u32,
    /// Its place among the plan's `windows` or `imports`.
    pub place: u32,
    pub inputs: SmallVec<[StepId; 4]>,
    pub readers: SmallVec<[StepId; 4]>,
    /// The places of the `exports` that read it.
    pub exports: SmallVec<[u32; 2]>,
    /// The places of the `spaces` in which it is a dimension, each with that.
    pub spaces: SmallVec<[(u32, engine::Attr); 2]>,
}

/// A [`Purpose::Contribute`].
pub(super) struct Export {
    pub term: Arc<Term>,
    pub levels: Option<usize>,
    pub step: StepId,
}

/// The dimensions that the subject has in one space. The masks have a bit for each.
pub(super) struct Space {
    pub id: SpaceId,
    pub steps: [Option<StepId>; DIMENSIONS],
    /// Those that rest on a window.
    pub windowed: u64,
    /// Those that the subject's own latest values do not decide.
    pub stored: u64,
    /// For each zone function: those that rest on it.
    pub zones: Vec<(StepId, u64)>,
}

impl StepId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

fn depth(term: &Term) -> u32 {
    term.inputs().iter().map(|input| depth(input) + 1).max().unwrap_or(0)
}

impl Plan {
    pub fn new(purposes: &[PurposeId], demands: &Demands) -> Plan {
        let mut plan = Plan::default();
        for id in purposes {
            let purpose = demands.purpose(*id);
            let steps: SmallVec<[_; 4]> = purpose.terms().iter().map(|it| plan.add(it)).collect();
            match purpose {
                Purpose::Show(_) => (),
                Purpose::Contribute { term, levels } => {
                    plan.steps[steps[0].index()].exports.push(plan.exports.len() as u32);
                    plan.exports.push(Export {
                        term: term.clone(),
                        levels: *levels,
                        step: steps[0],
                    });
                }
                Purpose::Compare(terms) => {
                    demands.placement(terms).into_iter().for_each(|it| plan.place(it, &steps));
                }
            }
        }
        plan
    }

    fn place(&mut self, placement: &Placement, steps: &[StepId]) {
        let place = self.space_of(placement.space).unwrap_or_else(|| {
            let (id, steps) = (placement.space, [None; DIMENSIONS]);
            self.spaces.push(Space { id, steps, windowed: 0, stored: 0, zones: Vec::new() });
            self.spaces.len() - 1
        });
        let space = &mut self.spaces[place];
        for (dimension, id) in placement.dimensions.iter().zip(steps) {
            if space.steps[usize::from(dimension.0)].replace(*id).is_some() {
                continue;
            }
            let (step, bit) = (&mut self.steps[id.index()], dimension.bit());
            step.spaces.push((place as u32, *dimension));
            for term in step.term.descendants() {
                match term {
                    Term::Attr(_) | Term::Formula(_) => continue,
                    Term::Window(..) => space.windowed |= bit,
                    Term::Zone(..) => {
                        space.zones.extend(self.by_term.get(term).map(|it| (*it, bit)))
                    }
                    Term::Of(..) => (),
                }
                space.stored |= bit;
            }
        }
    }

    fn add(&mut self, term: &Arc<Term>) -> StepId {
        if let Some(known) = self.step_of(term) {
            return known;
        }
        let inputs: SmallVec<[_; 4]> = match **term {
            Term::Of(..) | Term::Zone(..) => SmallVec::new(),
            _ => term.inputs().iter().map(|input| self.add(input)).collect(),
        };
        let id = StepId(self.steps.len() as u32);
        for input in &inputs {
            let readers = &mut self.steps[input.index()].readers;
            readers.extend((readers.last() != Some(&id)).then_some(id));
        }
        let append = |list: &mut Vec<StepId>| {
            list.push(id);
            list.len() as u32 - 1
        };
        let place = match **term {
            Term::Attr(attr) => {
                self.attrs.push((attr, id));
                0
            }
            Term::Window(..) => append(&mut self.windows),
            Term::Of(..) | Term::Zone(..) => append(&mut self.imports),
            Term::Formula(_) => 0,
        };
        let (readers, exports, spaces) = Default::default();
        let (term, depth) = (term.clone(), depth(term));
        self.by_term.insert(term.clone(), id);
        self.steps.push(Step { term, depth, place, inputs, readers, exports, spaces });
        id
    }

    pub fn step_of(&self, term: &Term) -> Option<StepId> {
        self.by_term.get(term).copied()
    }

    pub fn step_ids(&self) -> impl Iterator<Item = StepId> + use<> {
        (0..self.steps.len() as u32).map(StepId)
    }

    /// The place of a term among the plan's `windows`.
    pub fn window_of(&self, term: &Term) -> Option<usize> {
        self.step_of(term).map(|step| self[step].place as usize)
    }

    pub fn space_of(&self, id: SpaceId) -> Option<usize> {
        self.spaces.iter().position(|space| space.id == id)
    }
}

impl std::ops::Index<StepId> for Plan {
    type Output = Step;
    #[inline]
    fn index(&self, id: StepId) -> &Step {
        &self.steps[id.index()]
    }
}
