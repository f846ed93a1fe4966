//! The subscriptions that a profile needs in order to act as if its remote sensors were local.

use smallvec::SmallVec;

use super::wire::{MAX_INTERVALS, Scope, Subscription, slot_of};
use crate::engine::{self, Condition, Expr, Intervals};
use crate::event::{Attr, AttrSet, Kind, Schema};
use crate::profile::{Clause, Notify, Profile};

pub(super) fn subscriptions_for(profile: &Profile, schema: &Schema) -> Vec<Subscription> {
    let mut needs = Needs { schema, list: Vec::new() };
    let clauses = || std::iter::once(&profile.when).chain(&profile.until);
    let shown_terms = || profile.message.iter().flat_map(|message| message.terms());
    let computes = clauses().flat_map(|it| it.terms()).chain(shown_terms()).next().is_some();
    for scope in Scope::remote_parts_of(&profile.area) {
        let before = needs.list.len();
        if computes {
            let attrs = shown_terms().map(|term| term.attrs());
            needs.inputs(scope, attrs.fold(profile.shown_attrs(), AttrSet::union));
        } else if profile.notify == Notify::Every {
            needs.matches(scope, &profile.when);
        } else {
            clauses().for_each(|clause| needs.crossings(scope, clause));
            needs.switches(scope, profile.shown_attrs().without(AttrSet::HEALTH));
        }
        needs.at_least_one(scope, before);
        if profile.notify == Notify::Every {
            let slots =
                profile.when.named().iter().map(|attr| slot_of(engine::Attr(attr.0), schema));
            needs.list.extend(slots.map(|slot| Subscription::every_marker(scope, slot)));
        }
    }
    for entry in &profile.whiles {
        for scope in Scope::remote_parts_of(&entry.area) {
            let before = needs.list.len();
            needs.crossings(scope, &entry.when);
            needs.at_least_one(scope, before);
        }
    }
    needs.list
}

struct Needs<'a> {
    schema: &'a Schema,
    list: Vec<Subscription>,
}

impl Needs<'_> {
    /// Asks for the reports that may change whether `clause` holds.
    fn crossings(&mut self, scope: Scope, clause: &Clause) {
        if !clause.terms().is_empty() {
            return self.inputs(scope, clause.named());
        }
        let bound =
            |(attr, key)| Subscription::Bound { scope, slot: slot_of(attr, self.schema), key };
        self.list.extend(clause.condition().bounds().map(bound));
    }

    /// Asks for every report with any of these attributes, as terms are worked out here.
    fn inputs(&mut self, scope: Scope, attrs: AttrSet) {
        for attr in attrs.iter() {
            self.all_of(scope, [(engine::Attr(attr.0), Intervals::at_least(engine::Key::MIN))]);
        }
    }

    /// Asks for every report in which `clause` holds.
    fn matches(&mut self, scope: Scope, clause: &Clause) {
        for term in clause.condition().terms() {
            self.all_of(scope, term.tests().map(|test| (test.attr, test.intervals())));
        }
    }

    /// Asks for each change of the booleans among these attributes. A notification that shows only
    /// those then never has to wait for a snapshot.
    fn switches(&mut self, scope: Scope, attrs: AttrSet) {
        let booleans = attrs.iter().filter(|attr| self.schema[*attr].kind == Kind::Boolean);
        let slots = booleans.map(|attr| slot_of(engine::Attr(attr.0), self.schema));
        self.list.extend(slots.map(|slot| Subscription::Bound { scope, slot, key: 1 }));
    }

    /// Asks for every report that passes all of `tests`, which are widened to fit the format.
    fn all_of(&mut self, scope: Scope, tests: impl IntoIterator<Item = (engine::Attr, Intervals)>) {
        let (mut taken, mut kept) = (0, SmallVec::<[Expr; 4]>::new());
        for (attr, mut keys) in tests {
            let slot = slot_of(attr, self.schema);
            if keys.iter().len() > MAX_INTERVALS {
                let ends = || keys.iter().flat_map(|range| [*range.start(), *range.end()]);
                keys = Intervals::between(ends().min().unwrap_or(0), ends().max().unwrap_or(0));
            }
            // If two attributes share a slot, only the first is tested.
            if taken & slot.bit() == 0 {
                taken |= slot.bit();
                kept.push(Expr::Test(slot, keys));
            }
        }
        let condition = Condition::new(&Expr::All(kept.into_vec())).ok();
        let subscription = condition.map(|condition| Subscription::Match { scope, condition });
        self.list.extend(subscription.filter(Subscription::is_well_formed));
    }

    /// Any subscription in a scope also brings the sensors and attributes that come and go there.
    /// So a scope that has added none since the list was `before` long gets one on `online`.
    fn at_least_one(&mut self, scope: Scope, before: usize) {
        if self.list.len() == before {
            self.list.push(Subscription::Bound {
                scope,
                slot: engine::Attr(Attr::ONLINE.0),
                key: 1,
            });
        }
    }
}
