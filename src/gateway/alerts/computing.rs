//! Where the alerts meet the terms. A gateway whose profiles compute nothing has no [`Terms`].

use std::sync::Arc;

use super::terms::{Demand, Extent, Occasion, PastWindow, Terms};
use super::{Alerts, Context, Owner};
use crate::engine::{Condition, Engine, Key, Scope};
use crate::event::{AttrSet, Zone};
use crate::gateway::notification::Reason;
use crate::gateway::sensors::Sensors;
use crate::profile::{Clause, Notify, Profile, Reach, Term};
use crate::saved::{Changes, Saved};
use crate::sensors::{Identity, SensorId};
use crate::time::Tick;

/// Whether a condition is being added to the engines, or taken out.
#[derive(Clone, Copy)]
pub(super) enum EngineEdit {
    Insert,
    Remove,
}

impl Alerts {
    #[inline]
    pub(super) fn meets(&self, id: SensorId, clause: &Clause, sensors: Sensors) -> bool {
        match clause.terms() {
            [] => clause.condition().matches(sensors.state(id).point()),
            _ => self.terms.as_ref().is_some_and(|terms| terms.test(clause)(id)),
        }
    }

    /// The subjects in these scopes whose state is current and meets a clause.
    pub(super) fn meeting(
        &self,
        scopes: &[Scope],
        clause: &Clause,
        sensors: Sensors,
    ) -> Vec<SensorId> {
        let members = self.scopes.members(scopes).filter(|id| sensors.is_current(*id));
        match self.terms.as_ref().filter(|_| !clause.terms().is_empty()).map(|it| it.test(clause)) {
            Some(test) => members.filter(|id| test(*id)).collect(),
            None => members.filter(|id| self.meets(*id, clause, sensors)).collect(),
        }
    }

    /// Why a term of a clause has lost its value, or part of it, in the present step.
    #[inline]
    pub(super) fn term_loss(&self, id: SensorId, clause: &Clause) -> Option<Reason> {
        self.terms.as_ref()?.loss(id, clause)
    }

    pub fn value_of(&self, id: SensorId, term: &Term, sensors: Sensors) -> Option<Key> {
        match term {
            Term::Attr(attr) => sensors.state(id).values().key(*attr),
            _ => self.terms.as_ref()?.value(id, term),
        }
    }

    /// The values that a profile's notifications carry beside those of attributes.
    pub(super) fn computed(&self, profile: &Profile, id: SensorId) -> Vec<(Arc<Term>, Key)> {
        let (Some(terms), mut computed) = (&self.terms, Vec::new()) else { return Vec::new() };
        let compared = [&profile.when].into_iter().chain(&profile.until).flat_map(|it| it.terms());
        for term in compared.chain(profile.message.iter().flat_map(|message| message.terms())) {
            if term.attr().is_none() && computed.iter().all(|(it, _)| it != term) {
                computed.extend(terms.value(id, term).map(|key| (term.clone(), key)));
            }
        }
        computed
    }

    /// Adds a clause to the engine that searches its kind, or takes it out.
    pub(super) fn edit_engine(
        &mut self,
        edit: EngineEdit,
        (notify, owner): (Notify, Owner),
        scopes: &[Scope],
        clause: &Clause,
    ) {
        let apply = |engine: &mut Engine, scope, condition: &Condition| match edit {
            EngineEdit::Insert => engine.insert(scope, owner.into(), condition),
            EngineEdit::Remove => _ = engine.remove(scope, owner.into(), condition),
        };
        let engine = match (&mut self.terms, notify) {
            (Some(terms), _) if !clause.terms().is_empty() => {
                return terms.edit_engine(notify, scopes, clause, apply);
            }
            (_, Notify::Changes) => &mut self.crossings,
            (_, Notify::Every) => &mut self.every,
        };
        scopes.iter().for_each(|scope| apply(engine, *scope, clause.condition()));
    }

    /// Has a profile's terms worked out from the next pass on.
    pub(super) fn demand(&mut self, profile: &Profile) {
        let demands = Demand::of(profile);
        if !demands.is_empty() {
            self.terms.get_or_insert_default().add(&demands, &mut self.scopes);
        }
    }

    /// Undoes one [`Alerts::demand`] at the end of the next edit.
    pub(super) fn release(&mut self, profile: &Profile) {
        self.terms.iter_mut().for_each(|terms| terms.release(Demand::of(profile)));
    }

    /// Before an edit: demands the terms of the new profiles all at once, so that no subject is
    /// planned twice. Returns whether any `per` may ask for zones that are not watched yet.
    pub fn prepare_for(&mut self, profiles: &[Arc<Profile>]) -> bool {
        for profile in profiles.iter().filter(|profile| profile.terms().next().is_some()) {
            if self.profile(profile.key.as_str()) != Some(profile) {
                self.demand(profile);
                self.release(profile);
            }
        }
        self.scopes.take_has_new_per()
    }

    /// Ends an edit.
    pub(super) fn drop_unused_terms(&mut self, context: &mut Context) {
        let Some(terms) = &mut self.terms else { return };
        terms.drop_stored(context.effects);
        terms.drop_released(&mut self.scopes);
        self.work_out(Occasion::Edit, context);
        self.settle(context);
        self.terms.take_if(|terms| terms.is_idle());
    }

    /// A subject has come, moved or left.
    pub(super) fn outdate_terms(&mut self, id: SensorId) {
        self.terms.iter_mut().for_each(|terms| terms.outdate(id));
    }

    /// Notes whom the changes of terms concern. Returns whether any has crossed a bound.
    #[inline]
    pub(super) fn work_out(&mut self, occasion: Occasion, context: &mut Context) -> bool {
        let Some(terms) = &mut self.terms else { return false };
        let has_crossed = terms.work_out(occasion, &self.scopes, context);
        for id in terms.with_losses() {
            let awaiting = self.watched[*id].awaiting_until.iter();
            self.step.pairs.extend(awaiting.map(|profile| (*profile, *id)));
        }
        while let Some((id, owner)) = self.terms.as_mut().and_then(|terms| terms.next_verdict()) {
            self.note_all(id, [owner], context.sensors);
        }
        has_crossed
    }

    /// A mirror is current again with the step that is about to be observed.
    pub fn note_current(&mut self, id: SensorId) {
        self.terms.iter_mut().for_each(|terms| terms.note_current(id));
    }

    /// A subject's windows are due. [`Alerts::move_windows`] must follow.
    pub fn note_windows_due(&mut self, id: SensorId) {
        self.terms.iter_mut().for_each(|terms| terms.note_due(id));
    }

    /// Moves the windows that are due, as one step.
    pub fn move_windows(&mut self, context: &mut Context) {
        self.work_out(Occasion::Time, context);
        self.settle(context);
    }

    /// A sensor's `rain` has come or gone, which a condition may compare beside what it computes.
    pub fn follow_rain(&mut self, id: SensorId, context: &mut Context) {
        self.work_out(Occasion::Sensor(id, Reason::Removed), context);
        self.settle(context);
    }

    /// Empties the windows over these attributes, whose values have changed their meaning.
    pub fn forget_windows(&mut self, now: Tick, attrs: AttrSet) {
        let reads = |term: &Term| matches!(term, Term::Attr(attr) if attrs.contains(*attr));
        if let Some(terms) = &mut self.terms {
            terms.forget_windows(now, |window| window.descendants().any(reads));
        }
    }

    /// The zones around a sensor that some `per` asks for.
    pub fn zones_around(&self, sensor: &Identity) -> Vec<Zone> {
        self.scopes.zones_around(sensor)
    }

    /// Whether no `per` asks for a zone any more, or no sensor is in it.
    pub fn is_idle_zone(&self, id: SensorId, zone: &Zone) -> bool {
        !self.watches(id) || self.scopes.within(zone, Reach::Here).next().is_none()
    }

    pub fn restore_terms(&mut self, saved: &Saved, run_ended: Tick) {
        self.terms = Terms::restored(saved, run_ended).map(Box::new);
    }

    /// The subjects whose terms have crossed a bound since the last call.
    #[inline]
    pub fn take_crossed(&mut self) -> impl Iterator<Item = SensorId> {
        self.terms.iter_mut().flat_map(|terms| terms.take_crossed())
    }

    #[inline]
    pub fn save_terms(&mut self, extent: Extent, context: &Context, changes: &mut Changes) {
        if let Some(terms) = &mut self.terms {
            terms.save(context.now.tick, extent, context.sensors, changes);
        }
    }

    #[inline]
    pub fn wants_past(&self) -> bool {
        self.terms.as_ref().is_some_and(|terms| terms.wants_past())
    }

    pub fn want_past_again(&mut self, context: &Context) {
        self.terms.iter_mut().for_each(|terms| terms.want_past_again(context));
    }

    /// The windows that want their past. [`Alerts::adopt_past`] must follow if there are any.
    pub fn take_wanting(&mut self, context: &Context) -> Vec<PastWindow> {
        let terms = self.terms.as_mut();
        terms.map(|it| it.take_wanting(context.now.tick, context.sensors)).unwrap_or_default()
    }

    /// In the gateway that reads the archive: starts to work these windows out.
    pub fn seed(&mut self, windows: &mut [PastWindow]) {
        self.terms.get_or_insert_default().seed(windows, &mut self.scopes);
    }

    /// In the gateway that has read the archive: hands over what these windows have come to.
    pub fn harvest(&self, windows: &mut [PastWindow], sensors: Sensors) {
        self.terms.iter().for_each(|terms| terms.harvest(windows, sensors));
    }

    pub fn adopt_past(&mut self, windows: Vec<PastWindow>, context: &mut Context) {
        let Some(terms) = &mut self.terms else { return };
        terms.adopt(windows, context.sensors);
        self.move_windows(context);
    }
}
