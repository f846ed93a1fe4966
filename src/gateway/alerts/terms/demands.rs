//! Which terms the profiles in force need in which scopes, and what for.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use slab::Slab;

use super::spaces::{Placement, SpaceId, Spaces};
use crate::engine::Scope;
use crate::gateway::ids::Map;
use crate::profile::{Area, Clause, Part, Profile, Term, ZonePattern};

/// What a subject works terms out for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Purpose {
    /// Some conditions compare just these.
    Compare(Box<[Arc<Term>]>),
    /// A message shows it.
    Show(Arc<Term>),
    /// An `of` names the sensor; or with `levels`, a zone function takes it in, for the zone of
    /// that many levels around it.
    Contribute { term: Arc<Term>, levels: Option<usize> },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct PurposeId(u32);

/// A purpose for the sensors of an area, or with `per` for its zones.
#[derive(Clone)]
pub(in crate::gateway) struct Demand {
    pub(super) area: Arc<Area>,
    pub(super) per: Option<Arc<ZonePattern>>,
    pub(super) purpose: Purpose,
}

#[derive(Default)]
pub(super) struct Demands {
    ids: HashMap<Purpose, PurposeId>,
    /// Each with the number of scopes that have it.
    purposes: Slab<(Purpose, u32)>,
    /// How many demands there are for each purpose in each scope.
    by_scope: Map<Scope, BTreeMap<PurposeId, u32>>,
    /// For each [`Purpose::Compare`].
    placements: HashMap<Box<[Arc<Term>]>, Placement>,
    spaces: Spaces,
    /// The scope that the engine has for each scope in each space, and how many purposes use it.
    engine_scopes: Map<(Scope, SpaceId), Scope>,
    engine_scope_users: Slab<u32>,
}

impl Demand {
    /// All that a profile needs. That is nothing for one that does not compute.
    pub fn of(profile: &Profile) -> Vec<Demand> {
        let mut demands = Vec::new();
        let compare = |clause: &Arc<Clause>| {
            (!clause.terms().is_empty()).then(|| Purpose::Compare(clause.terms().into()))
        };
        let shown = profile.message.iter().flat_map(|message| message.terms());
        let compared = profile.until.iter().chain([&profile.when]).filter_map(compare);
        for purpose in compared.chain(shown.cloned().map(Purpose::Show)) {
            let (area, per) = (profile.area.clone(), profile.per.clone());
            Demand { area, per, purpose }.add_with_sources(&mut demands);
        }
        for entry in &profile.whiles {
            if let Some(purpose) = compare(&entry.when) {
                Demand { area: entry.area.clone(), per: None, purpose }
                    .add_with_sources(&mut demands);
            }
        }
        demands
    }

    /// Adds it to `demands`, with those on the other sensors that its terms read.
    pub fn add_with_sources(self, demands: &mut Vec<Demand>) {
        let mut left = Vec::from_iter(self.purpose.terms());
        while let Some(term) = left.pop() {
            left.extend(term.inputs());
            let (area, levels) = match &**term {
                Term::Of(_, sensor) => {
                    (Arc::new(Area::new(Vec::new(), vec![Part::Sensor(sensor.clone())])), None)
                }
                Term::Zone(..) => (
                    self.area.clone(),
                    self.per.as_ref().map(|per| per.as_str().split('/').count()),
                ),
                _ => continue,
            };
            let purpose = Purpose::Contribute { term: term.clone(), levels };
            demands.push(Demand { area, per: None, purpose });
        }
        demands.push(self);
    }
}

impl Purpose {
    /// The terms that the subject itself works out.
    pub fn terms(&self) -> &[Arc<Term>] {
        match self {
            Purpose::Compare(terms) => terms,
            Purpose::Show(term) => std::slice::from_ref(term),
            Purpose::Contribute { term, .. } => term.inputs(),
        }
    }
}

impl Demands {
    /// Returns whether the purpose is new in this scope.
    pub fn add(&mut self, scope: Scope, purpose: &Purpose) -> bool {
        let id = self.ids.get(purpose).copied().unwrap_or_else(|| {
            let id = PurposeId(self.purposes.insert((purpose.clone(), 0)) as u32);
            if let Purpose::Compare(terms) = purpose {
                self.placements.insert(terms.clone(), self.spaces.place(terms));
            }
            *self.ids.entry(purpose.clone()).or_insert(id)
        });
        let demands = self.by_scope.entry(scope).or_default().entry(id).or_default();
        *demands += 1;
        if *demands > 1 {
            return false;
        }
        self.purposes[id.0 as usize].1 += 1;
        if let Purpose::Compare(terms) = purpose {
            let inner = self.engine_scopes.entry((scope, self.placements[terms].space));
            let inner = inner.or_insert_with(|| Scope(self.engine_scope_users.insert(0) as u32));
            self.engine_scope_users[inner.0 as usize] += 1;
        }
        true
    }

    /// Undoes one [`Demands::add`]. Returns whether the purpose has gone from this scope.
    pub fn remove(&mut self, scope: Scope, purpose: &Purpose) -> bool {
        let (id, purposes) = (self.ids[purpose], self.by_scope.entry(scope).or_default());
        let demands = purposes.entry(id).or_insert(1);
        *demands -= 1;
        if *demands > 0 {
            return false;
        }
        purposes.remove(&id);
        self.purposes[id.0 as usize].1 -= 1;
        let is_unused = self.purposes[id.0 as usize].1 == 0;
        if let Purpose::Compare(terms) = purpose {
            let key = (scope, self.placements[terms].space);
            let inner = self.engine_scopes[&key].0 as usize;
            self.engine_scope_users[inner] -= 1;
            if self.engine_scope_users[inner] == 0 {
                self.engine_scope_users.remove(inner);
                self.engine_scopes.remove(&key);
            }
            if is_unused && let Some(placement) = self.placements.remove(terms) {
                self.spaces.vacate(&placement);
            }
        }
        if is_unused {
            self.purposes.remove(id.0 as usize);
            self.ids.remove(purpose);
        }
        true
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    pub fn purpose(&self, id: PurposeId) -> &Purpose {
        &self.purposes[id.0 as usize].0
    }

    /// `None` if no condition compares just these terms.
    pub fn placement(&self, terms: &[Arc<Term>]) -> Option<&Placement> {
        self.placements.get(terms)
    }

    /// The scopes that the engine has in one space for these.
    pub fn engine_scopes(&self, scopes: &[Scope], space: SpaceId) -> impl Iterator<Item = Scope> {
        scopes.iter().filter_map(move |scope| self.engine_scopes.get(&(*scope, space)).copied())
    }

    /// The purposes in any of these scopes, in order and each once.
    pub fn within(&self, scopes: &[Scope]) -> Vec<PurposeId> {
        let purposes = scopes.iter().filter_map(|scope| self.by_scope.get(scope));
        let mut ids: Vec<_> = purposes.flat_map(BTreeMap::keys).copied().collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }
}
