//! How a subject works its terms out: one step for each distinct term, and who reads each. Subjects
//! with the same purposes share one plan.

use std::sync::Arc;

use smallvec::SmallVec;

use super::demands::{Demands, Purpose, PurposeId};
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
    /// In order of purpose.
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
    /// The places of the `exports` and `spaces` that read it.
    pub exports: SmallVec<[u32; 2]>,
    pub spaces: SmallVec<[u32; 4]>,
}

/// A [`Purpose::Contribute`].
pub(super) struct Export {
    pub term: Arc<Term>,
    pub levels: Option<usize>,
    pub step: StepId,
}

/// A [`Purpose::Compare`]: the step of each dimension.
pub(super) struct Space {
    pub purpose: PurposeId,
    pub dimensions: SmallVec<[StepId; 4]>,
    /// The zone functions that it rests on.
    pub zones: Vec<StepId>,
    pub has_window: bool,
    /// Whether the subject's own latest values decide it.
    pub is_self_contained: bool,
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
                    let place = plan.spaces.len() as u32;
                    steps.iter().for_each(|step| plan.steps[step.index()].spaces.push(place));
                    let all = || terms.iter().flat_map(|term| term.descendants());
                    let zones = all().filter(|it| matches!(it, Term::Zone(..)));
                    let zones = zones.filter_map(|it| plan.step_of(it)).collect();
                    plan.spaces.push(Space {
                        zones,
                        purpose: *id,
                        dimensions: steps,
                        has_window: all().any(|it| matches!(it, Term::Window(..))),
                        is_self_contained: all()
                            .all(|it| matches!(it, Term::Attr(_) | Term::Formula(_))),
                    });
                }
            }
        }
        plan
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

    pub fn space_of(&self, purpose: PurposeId) -> Option<usize> {
        self.spaces.binary_search_by_key(&purpose, |space| space.purpose).ok()
    }
}

impl std::ops::Index<StepId> for Plan {
    type Output = Step;
    #[inline]
    fn index(&self, id: StepId) -> &Step {
        &self.steps[id.index()]
    }
}
