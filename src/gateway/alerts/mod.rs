//! The profiles in force, and what each has made of each sensor.
//!
//! Everything happens in steps. A step first shows [`Alerts`] what has changed in sensors,
//! schedules and pauses, and it notes which pairs of profile and sensor that may concern. Then
//! [`Alerts::settle`] holds each pair against the state after all of it.

mod acknowledging;
mod alert;
mod computing;
mod escalations;
mod explain;
mod explain_terms;
mod folding;
mod gates;
mod lifecycle;
mod listing;
mod outages;
mod packed;
mod pauses;
mod profiles;
mod record;
mod remarks;
mod scopes;
mod silences;
mod standing;
mod telling;
mod terms;
mod unreported;
mod zone_witnesses;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slab::Slab;
use smallvec::SmallVec;

pub(super) use explain::Explainer;
pub use explain::{ComparisonView, Explanation, GateView, SensorExplanation, Standing};
pub use explain_terms::TermView;
pub use listing::Raising;
pub use pauses::{PauseEnd, PauseError};
pub(super) use record::read_alerts;
pub use silences::SilenceError;
pub use standing::{AlertCounts, ProfileState, RaisedView};
pub(super) use terms::{Extent, PastWindow};
pub use unreported::Unreported;

use super::acknowledgement::Acknowledgement;
use super::effects::Effects;
use super::ids::{GateId, Map, ProfileId, Set};
use super::notification::{Kind, Reason};
use super::remote::Interest;
use super::sensors::Sensors;
use super::state::Loss;
use super::trouble::Trouble;
use crate::engine::{self, Cursor, Engine, Point, Scope};
use crate::event::{AttrSet, Event, Zone};
use crate::profile::{Notify, Place, Profile, ProfileKey};
use crate::saved::Saved;
use crate::sensors::{Identity, PerSensor, SensorId};
use crate::time::{Now, Span, Tick};
use escalations::Escalations;
use folding::Folded;
use gates::Gates;
use outages::Outages;
use packed::AlertMap;
use pauses::Pauses;
use record::CarriedAlerts;
use remarks::Remarks;
use scopes::{ScopeList, Scopes};
use silences::Silences;
use terms::{Occasion, Terms};

#[derive(Default)]
pub(super) struct Alerts {
    profiles: Slab<ActiveProfile>,
    by_key: BTreeMap<ProfileKey, ProfileId>,
    gates: Gates,
    scopes: Scopes,
    pauses: Pauses,
    silences: Silences,
    escalations: Escalations,
    acknowledgements: Remarks<Arc<Acknowledgement>>,
    outages: Outages,
    folded: Remarks<Folded>,
    /// How many profiles name `gateway_trouble`, and the words for each sensor that stands for one.
    trouble_watchers: usize,
    troubles: Map<SensorId, Arc<Trouble>>,
    /// `when`, `until` and `while` conditions, of which only the changes matter.
    crossings: Engine,
    /// The conditions of `notify = "every"`, of which all matches do.
    every: Engine,
    /// With engines of its own, for the conditions that compute.
    terms: Option<Box<Terms>>,
    watched: PerSensor<WatchedSensor>,
    /// Alerts of an earlier run, or of profiles that are being replaced.
    carried: CarriedAlerts,
    /// Alerts of changed profiles, which stay raised until their sensor's state is current.
    unconfirmed: BTreeSet<(SensorId, ProfileId)>,
    /// How the profiles about other gateways have changed, until the gateway collects that.
    interests: Vec<Interest>,
    /// While edits are being tracked: each profile that they have touched, as it was before.
    tracked: Option<BTreeMap<ProfileKey, Option<Arc<Profile>>>>,
    step: Step,
}

/// What the alert logic is handed for a step.
pub(super) struct Context<'a> {
    pub now: Now,
    /// When this run took over from an earlier one.
    pub started: Tick,
    /// When timers last went on after a start or a wait.
    pub resumed: Tick,
    pub sensors: Sensors<'a>,
    pub effects: &'a mut Effects,
}

/// One change of a sensor, which has already been made.
pub(super) struct Transition<'a> {
    pub sensor: SensorId,
    pub before: &'a Point,
    pub loss: Option<Loss>,
    pub moved_from: Option<Arc<Identity>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outlook {
    Quiet,
    /// A bound is crossed, but nobody is told.
    Crosses,
    MayNotify,
}

pub(super) struct ActiveProfile {
    profile: Arc<Profile>,
    scopes: ScopeList,
    /// Those of its `while` entries in order, then that of `during`.
    gates: SmallVec<[GateId; 4]>,
    alerts: AlertMap,
    /// How many of the alerts are raised.
    raised: u32,
    paused: bool,
    /// Whether no gate or pause was in the way when its alerts were last settled.
    was_unobstructed: bool,
}

#[derive(Default)]
struct WatchedSensor {
    /// Spares the engine a search while its readings cross no bound.
    cursor: Cursor,
    /// Raised profiles whose `when` is false of it, and that wait for their `until`.
    awaiting_until: Set<ProfileId>,
    /// The values that it lost in the present step.
    loss: Option<Loss>,
    /// Where it was, if it has moved in the present step.
    moved_from: Option<Arc<Identity>>,
}

/// What the present step has yet to settle, and buffers that are kept so as not to allocate.
#[derive(Default)]
struct Step {
    pairs: Vec<(ProfileId, SensorId)>,
    gates: Vec<GateId>,
    /// The zones for which a gate on `{zone}` may have opened or closed.
    gated_zones: Vec<(GateId, Zone)>,
    /// The sensors whose `loss` or `moved_from` is set.
    lost_or_moved: Vec<SensorId>,
    crossed: engine::Changes,
    matches: Vec<engine::Id>,
    trial_point: Point,
}

/// Whose condition an id in the engine stands for.
#[derive(Clone, Copy)]
enum Owner {
    When(ProfileId),
    Until(ProfileId),
    While(GateId),
}

impl From<Owner> for engine::Id {
    fn from(owner: Owner) -> engine::Id {
        engine::Id(match owner {
            Owner::When(profile) => profile.0 << 2,
            Owner::Until(profile) => profile.0 << 2 | 1,
            Owner::While(gate) => gate.0 << 2 | 2,
        })
    }
}

impl From<engine::Id> for Owner {
    fn from(engine::Id(id): engine::Id) -> Owner {
        match id & 3 {
            0 => Owner::When(ProfileId(id >> 2)),
            1 => Owner::Until(ProfileId(id >> 2)),
            _ => Owner::While(GateId(id >> 2)),
        }
    }
}

impl Alerts {
    /// Takes up what an earlier run kept beside its alerts.
    pub fn restore(&mut self, now: Now, saved: &Saved, effects: &mut Effects) {
        self.restore_pauses(now, saved, effects);
        self.silences.restore(now, saved, effects);
        self.escalations = Escalations::restored(saved);
        self.acknowledgements = Remarks::restored(saved);
        self.folded = Remarks::restored(saved);
        self.outages.restore(now.tick, saved, effects);
    }

    /// Hands `effects` the records that are written only once for a whole batch.
    #[inline]
    pub fn save(&mut self, effects: &mut Effects) {
        self.escalations.save(effects);
    }

    /// Forgets an occupant's pauses, and what they were told of others' alerts.
    pub fn forget_occupant(&mut self, occupant: &str, effects: &mut Effects) {
        self.drop_pauses_of(occupant, effects);
        self.forget_told(occupant, effects);
    }

    /// Keeps from an occupant the endings of the escalations and outages that they have heard of.
    pub fn forget_told(&mut self, occupant: &str, effects: &mut Effects) {
        self.escalations.forget_occupant(occupant);
        self.outages.forget_occupant(occupant, effects);
    }

    pub fn watches_troubles(&self) -> bool {
        self.trouble_watchers > 0
    }

    /// Sets what the notifications about a trouble's sensor carry.
    pub fn describe_trouble(&mut self, id: SensorId, trouble: Arc<Trouble>) {
        self.troubles.insert(id, trouble);
    }

    /// Starts watching a sensor that has no values yet.
    pub fn add_sensor(&mut self, id: SensorId, identity: &Identity) {
        self.watched.get_or_insert_with(id, WatchedSensor::default);
        self.scopes.join(id, identity);
        self.outdate_terms(id);
    }

    /// Stops watching a sensor, as one step. What is raised for it lapses as removed.
    pub fn remove_sensor(&mut self, id: SensorId, context: &mut Context) {
        let sensors = context.sensors;
        let concerned = self.true_of(id, sensors.state(id).point());
        self.scopes.leave(id, sensors.identity(id));
        self.outdate_terms(id);
        self.work_out(Occasion::Sensor(id, Reason::Removed), context);
        self.note_all(id, concerned, sensors);
        self.note_awaiting_until(id);
        self.note_unconfirmed(id);
        self.settle(context);
        self.watched.remove(id);
        self.troubles.remove(&id);
        self.leave_outages(id, context);
    }

    /// Notes whom a change concerns. Returns whether any condition's verdict may have changed, in
    /// which case the sensor's record on disk no longer stands for it.
    #[inline]
    pub fn observe(&mut self, transition: Transition, context: &mut Context) -> bool {
        let Transition { sensor: id, before, loss, moved_from } = transition;
        if loss.is_some() || moved_from.is_some() {
            self.step.lost_or_moved.push(id);
            self.watched[id].loss = loss.or(self.watched[id].loss);
            let occasion = Occasion::Sensor(id, loss.map_or(Reason::Removed, |loss| loss.reason));
            match moved_from {
                Some(from) => self.observe_move(id, from, before, occasion, context),
                None => {
                    _ = self.observe_values(id, before, context) | self.work_out(occasion, context)
                }
            }
            self.note_awaiting_until(id);
            return true;
        }
        // Without a loss, only a term that cannot be worked out goes missing.
        self.observe_values(id, before, context)
            | self.work_out(Occasion::Sensor(id, Reason::Fault), context)
    }

    #[inline]
    fn observe_values(&mut self, id: SensorId, before: &Point, context: &Context) -> bool {
        let (scopes, after) = (self.scopes.around(id), context.sensors.state(id).point());
        let crossed = &mut self.step.crossed;
        let has_crossed_for_every = context.effects.is_saving() && !self.every.is_empty() && {
            self.every.changes(scopes, before, after, crossed);
            crossed.crossed
        };
        self.crossings.changes_with(&mut self.watched[id].cursor, scopes, before, after, crossed);
        if !crossed.crossed {
            return has_crossed_for_every;
        }
        let crossed = std::mem::take(crossed);
        self.note_all(id, crossed.entered.iter().chain(&crossed.left).copied(), context.sensors);
        self.step.crossed = crossed;
        true
    }

    /// A move concerns all that was true of the sensor where it was, and all that now is.
    fn observe_move(
        &mut self,
        id: SensorId,
        from: Arc<Identity>,
        before: &Point,
        occasion: Occasion,
        context: &mut Context,
    ) {
        let sensors = context.sensors;
        let mut concerned = self.true_of(id, before);
        self.scopes.leave(id, &from);
        self.scopes.join(id, sensors.identity(id));
        self.outdate_terms(id);
        self.work_out(occasion, context);
        concerned.extend(self.true_of(id, sensors.state(id).point()));
        self.watched[id].moved_from = Some(from);
        self.note_all(id, concerned, sensors);
    }

    /// Shows a sensor whose state has just become current to the profiles that have not seen it.
    pub fn catch_up(&mut self, id: SensorId, sensors: Sensors) {
        let concerned = self.true_of(id, sensors.state(id).point());
        self.note_all(id, concerned, sensors);
        self.note_unconfirmed(id);
    }

    /// The conditions in a sensor's scopes that are true of `point`, or of its terms.
    fn true_of(&mut self, id: SensorId, point: &Point) -> Vec<engine::Id> {
        let mut matches = Vec::new();
        self.crossings.matches(self.scopes.around(id), point, &mut matches);
        self.terms.iter_mut().for_each(|terms| terms.matches(Notify::Changes, id, &mut matches));
        matches
    }

    /// Notes that these conditions may have changed their verdict on a sensor.
    fn note_all(
        &mut self,
        id: SensorId,
        owners: impl IntoIterator<Item = engine::Id>,
        sensors: Sensors,
    ) {
        for owner in owners {
            match owner.into() {
                Owner::Until(profile) if !self.watched[id].awaiting_until.contains(&profile) => (),
                Owner::When(profile) | Owner::Until(profile) => self.step.pairs.push((profile, id)),
                Owner::While(gate) => self.review_witness(gate, id, sensors),
            }
        }
    }

    fn note_awaiting_until(&mut self, id: SensorId) {
        let profiles = &self.watched[id].awaiting_until;
        self.step.pairs.extend(profiles.iter().map(|profile| (*profile, id)));
    }

    fn note_unconfirmed(&mut self, id: SensorId) {
        let pairs = self.unconfirmed.range((id, ProfileId(0))..=(id, ProfileId(u32::MAX)));
        self.step.pairs.extend(pairs.map(|(sensor, profile)| (*profile, *sensor)));
    }

    /// Ends a step.
    #[inline]
    pub fn settle(&mut self, context: &mut Context) {
        let Step { pairs, gates, gated_zones, lost_or_moved, .. } = &self.step;
        if !(pairs.is_empty()
            && gates.is_empty()
            && gated_zones.is_empty()
            && lost_or_moved.is_empty())
        {
            self.settle_pairs(context);
        }
        self.terms.iter_mut().for_each(|terms| terms.end_step());
    }

    fn settle_pairs(&mut self, context: &mut Context) {
        self.settle_gates(context.sensors);
        let mut pairs = std::mem::take(&mut self.step.pairs);
        for (profile, sensor) in pairs.drain(..) {
            self.reconcile(profile, sensor, context);
        }
        self.step.pairs = pairs;
        self.step.gated_zones.drain(..).for_each(|(id, _)| self.gates[id].end_step());
        for id in self.step.lost_or_moved.drain(..) {
            let watched = &mut self.watched[id];
            (watched.loss, watched.moved_from) = (None, None);
        }
    }

    /// Whether any profile has `notify = "every"`.
    #[inline]
    pub fn wants_every_reading(&self) -> bool {
        !self.every.is_empty() || self.terms.as_ref().is_some_and(|it| it.wants_every_reading())
    }

    /// Sends the matches of `notify = "every"` for a reading that carried these attributes.
    pub fn match_every(&mut self, id: SensorId, carried: AttrSet, context: &mut Context) {
        let mut matches = std::mem::take(&mut self.step.matches);
        matches.clear();
        self.every.matches(self.scopes.around(id), context.sensors.state(id).point(), &mut matches);
        self.terms.iter_mut().for_each(|terms| terms.matches(Notify::Every, id, &mut matches));
        matches.sort_unstable();
        matches.dedup();
        for owner in &matches {
            let Owner::When(profile) = (*owner).into() else { continue };
            let active = &self.profiles[profile.index()];
            if active.profile.when.named().intersects(carried)
                && self.obstacle(active).is_none()
                && self.own_obstacle(active, id, context.sensors).is_none()
                && !context.sensors.predates(id, &active.profile.key)
            {
                self.notify(Kind::Match, profile, id, None, context);
            }
        }
        self.step.matches = matches;
    }

    /// What merging an event into `present` would come to.
    pub fn foresee(&mut self, id: SensorId, present: &Point, event: &Event) -> Outlook {
        let (Step { trial_point, crossed, matches, .. }, scopes) =
            (&mut self.step, self.scopes.around(id));
        trial_point.clone_from(present);
        for (attr, value) in event.values.iter().filter(|(attr, _)| attr.is_dimension()) {
            trial_point.set(engine::Attr(attr.0), value.key());
        }
        let cursor = &mut self.watched[id].cursor;
        self.crossings.changes_with(cursor, scopes, present, trial_point, crossed);
        matches.clear();
        self.every.matches(scopes, trial_point, matches);
        let Step { crossed, matches, .. } = &self.step;
        let owners = crossed.entered.iter().chain(&crossed.left);
        if !matches.is_empty()
            || crossed.crossed && owners.copied().any(|it| self.may_notify(it.into(), id))
        {
            Outlook::MayNotify
        } else if crossed.crossed {
            Outlook::Crosses
        } else {
            Outlook::Quiet
        }
    }

    /// Whether a new verdict of this condition on a sensor can be told of at once.
    fn may_notify(&self, owner: Owner, id: SensorId) -> bool {
        let is_raised = |active: &ActiveProfile| {
            active.alerts.get(id).is_some_and(|it| it.raised_since().is_some())
        };
        match owner {
            Owner::When(profile) => match &self.profiles[profile.index()] {
                active if is_raised(active) => active.profile.until.as_ref().is_none_or(|it| {
                    !it.terms().is_empty() || it.condition().matches(&self.step.trial_point)
                }),
                active => active.profile.hold == Span::ZERO,
            },
            Owner::Until(profile) => self.watched[id].awaiting_until.contains(&profile),
            Owner::While(gate) => !self.gates[gate].dependents.is_empty(),
        }
    }

    /// Whether an alert rests on sensors that are all `uncertain`: on its own, or on all that hold
    /// one of its `while` entries true.
    pub fn rests_on(
        &self,
        profile: ProfileId,
        id: SensorId,
        uncertain: impl Fn(SensorId) -> bool,
    ) -> bool {
        let mut gates =
            self.profiles[profile.index()].gates.iter().map(|it| &self.gates[*it].witnesses);
        uncertain(id)
            || gates
                .any(|witnesses| !witnesses.is_empty() && witnesses.iter().all(|it| uncertain(*it)))
    }

    /// Whether some `when` or `while` is true of a sensor.
    pub fn holds_for(&mut self, id: SensorId, sensors: Sensors) -> bool {
        let mut owners = self.true_of(id, sensors.state(id).point()).into_iter();
        owners.any(|owner| !matches!(owner.into(), Owner::Until(_)))
    }

    /// Whether any profile watches a sensor.
    pub fn watches(&self, id: SensorId) -> bool {
        !self.scopes.around(id).is_empty()
    }

    /// Whether any profile would watch such a sensor.
    pub fn would_watch(&self, identity: &Identity) -> bool {
        self.scopes.would_watch(identity)
    }

    pub fn watches_place(&self, place: &Place) -> bool {
        self.scopes.is_watched(place)
    }

    /// The sensors in any of these places, each once.
    pub fn sensors_in(&self, places: impl IntoIterator<Item = Place>) -> Vec<SensorId> {
        let scopes = places.into_iter().flat_map(|place| self.scopes.making_up(&place));
        let scopes = Vec::from_iter(BTreeSet::<Scope>::from_iter(scopes));
        let mut members: Vec<_> = self.scopes.members(&scopes).collect();
        members.sort_unstable();
        members.dedup();
        members
    }
}
