//! The subscriptions that a profile needs in order to act as if its remote sensors were local.

use smallvec::SmallVec;

use super::wire::{MAX_INTERVALS, Scope, Subscription, slot_of};
use crate::engine::{self, Condition, Expr, Intervals};
use crate::event::{Attr, AttrSet, Schema};
use crate::gateway::Interest;
use crate::profile::{Clause, Notify};
use crate::time::Span;

pub(super) fn subscriptions_for(interest: &Interest, schema: &Schema) -> Vec<Subscription> {
    let profile = &interest.profile;
    let mut needs = Needs { schema, list: Vec::new() };
    // These profiles can notify between two readings, and should then show the latest values.
    let notifies_later = profile.repeat.is_some()
        || profile.during.is_some()
        || !profile.whiles.is_empty()
        || interest.paused;
    for scope in Scope::remote_parts_of(&profile.area) {
        let before = needs.list.len();
        if profile.notify == Notify::Changes {
            let clauses = std::iter::once(&profile.when).chain(&profile.until);
            clauses.for_each(|clause| needs.crossings(scope, clause));
        }
        if profile.notify == Notify::Every || profile.hold > Span::ZERO || notifies_later {
            needs.matches(scope, &profile.when);
        }
        if let Some(until) = profile.until.as_ref().filter(|_| notifies_later) {
            needs.unmet_until(scope, &profile.when, until);
        }
        for term in profile.message.iter().flat_map(|message| message.terms()) {
            needs.inputs(scope, term.attrs());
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
        if !clause.terms().is_empty() {
            return self.inputs(scope, clause.named());
        }
        for term in clause.condition().terms() {
            self.all_of(scope, term.tests().map(|test| (test.attr, test.intervals())));
        }
    }

    /// Asks for every report in which `until` is false, and so may keep an alert raised. A missing
    /// value cannot be tested for, so if `until` may lack one, this asks for every report.
    fn unmet_until(&mut self, scope: Scope, when: &Clause, until: &Clause) {
        if !(when.terms().is_empty() && until.terms().is_empty()) {
            return self.inputs(scope, when.named().union(until.named()));
        }
        let present = when.condition().terms().fold(!0, |attrs, term| attrs & term.attrs());
        match until.condition().terms().find(|term| term.attrs() & !present == 0) {
            Some(term) => term
                .tests()
                .for_each(|test| self.all_of(scope, [(test.attr, test.intervals().complement())])),
            None => self.all_of(scope, [(engine::Attr(Attr::FAULTY.0), Intervals::between(0, 1))]),
        }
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
