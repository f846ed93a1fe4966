//! `while` entries and `during` schedules. Each distinct one is a gate, evaluated once for all the
//! profiles that wait on it.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use slab::Slab;

use super::alert::Ending;
use super::computing::EngineEdit;
use super::scopes::ScopeList;
use super::zone_witnesses::ZoneWitnesses;
use super::{ActiveProfile, Alerts, Context, Owner};
use crate::event::Name;
use crate::gateway::ids::{GateId, ProfileId, Set};
use crate::gateway::notification::Reason;
use crate::gateway::sensors::Sensors;
use crate::gateway::timers::{Timer, Timers};
use crate::profile::{Notify, Reach, Schedule, While};
use crate::sensors::{Identity, SensorId};
use crate::time::Tick;

/// What a gate is open for. Entries that are worded differently but mean the same are one gate.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Test {
    While(Entry),
    During(Arc<Schedule>),
}

/// A `while` entry that is compared by its meaning.
#[derive(Clone)]
pub(super) struct Entry(Arc<While>);

pub(super) struct Gate {
    pub test: Test,
    pub scopes: ScopeList,
    pub open: bool,
    /// How its closing ends what is raised.
    pub closing: Ending,
    /// For `while`: the sensors of which it is true.
    pub witnesses: Set<SensorId>,
    /// For `while` on `{zone}`. Such a gate is always open, and decides zone by zone.
    /// Zones of different gateways are different, whatever their names.
    by_zone: Option<BTreeMap<Option<Box<Name>>, ZoneWitnesses>>,
    /// For `during`: when to look at the clock again.
    pub due: Option<Tick>,
    /// The profiles behind it whose `when` is true of some sensor: the only ones it can decide.
    pub dependents: Set<ProfileId>,
    users: u32,
}

#[derive(Default)]
pub(super) struct Gates {
    ids: foldhash::HashMap<Test, GateId>,
    gates: Slab<Gate>,
}

impl From<&Arc<While>> for Test {
    fn from(entry: &Arc<While>) -> Test {
        Test::While(Entry(entry.clone()))
    }
}

impl Entry {
    fn meaning(&self) -> impl Eq + Hash {
        let While { area, when, same_zone } = &*self.0;
        (area, same_zone, when.terms(), when.condition())
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Entry) -> bool {
        self.meaning() == other.meaning()
    }
}

impl Eq for Entry {}

impl Hash for Entry {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.meaning().hash(state);
    }
}

impl Gate {
    /// Whether a `while` gate is to be open.
    fn is_witnessed(&self) -> bool {
        self.by_zone.is_some() || !self.witnesses.is_empty()
    }

    /// For a gate on `{zone}`: the ending that it causes, if it is closed for this subject.
    pub fn closed_for(&self, id: SensorId, sensors: Sensors) -> Option<Ending> {
        let (by_gateway, subject) = (self.by_zone.as_ref()?, sensors.identity(id));
        match by_gateway.get(&subject.gateway).zip(subject.zone.as_ref()) {
            Some((witnesses, zone)) => witnesses.obstacle(zone),
            None => Some(Ending::Lapsed(Reason::Removed)),
        }
    }

    pub fn end_step(&mut self) {
        self.by_zone.iter_mut().flat_map(BTreeMap::values_mut).for_each(ZoneWitnesses::end_step);
    }
}

impl std::ops::Index<GateId> for Gates {
    type Output = Gate;
    fn index(&self, id: GateId) -> &Gate {
        &self.gates[id.index()]
    }
}

impl std::ops::IndexMut<GateId> for Gates {
    fn index_mut(&mut self, id: GateId) -> &mut Gate {
        &mut self.gates[id.index()]
    }
}

impl Alerts {
    /// What keeps a profile from holding for any sensor, as the ending that it causes.
    pub(super) fn obstacle(&self, active: &ActiveProfile) -> Option<Ending> {
        if active.paused {
            return Some(Ending::Lapsed(Reason::Paused));
        }
        let mut gates = active.gates.iter().map(|id| &self.gates[*id]);
        gates.find(|gate| !gate.open).map(|gate| gate.closing)
    }

    /// What keeps a profile from holding for one subject in particular.
    #[inline]
    pub(super) fn own_obstacle(
        &self,
        active: &ActiveProfile,
        id: SensorId,
        sensors: Sensors,
    ) -> Option<Ending> {
        self.silences.obstacle(id, sensors).or_else(|| self.closed_in_zone(active, id, sensors))
    }

    #[inline]
    pub(super) fn closed_in_zone(
        &self,
        active: &ActiveProfile,
        id: SensorId,
        sensors: Sensors,
    ) -> Option<Ending> {
        active.gates.iter().find_map(|gate| self.gates[*gate].closed_for(id, sensors))
    }

    pub(super) fn acquire_gate(&mut self, test: Test, context: &mut Context) -> GateId {
        if let Some(&id) = self.gates.ids.get(&test) {
            self.gates[id].users += 1;
            return id;
        }
        let id = GateId(self.gates.gates.insert(Gate {
            test: test.clone(),
            scopes: ScopeList::new(),
            open: false,
            closing: Ending::Lapsed(Reason::Removed),
            witnesses: Set::default(),
            by_zone: None,
            due: None,
            dependents: Set::default(),
            users: 1,
        }) as u32);
        match &test {
            Test::During(_) => self.follow_schedule(id, context),
            Test::While(Entry(entry)) => {
                let (scopes, owner) = (self.scopes.watch(&entry.area), Owner::While(id));
                self.edit_engine(
                    EngineEdit::Insert,
                    (Notify::Changes, owner),
                    &scopes,
                    &entry.when,
                );
                self.save_exact_values(&scopes, [&entry.when], context);
                let witnesses = self.meeting(&scopes, &entry.when, context.sensors);
                let gate = &mut self.gates[id];
                (gate.scopes, gate.by_zone) = (scopes, entry.same_zone.then(BTreeMap::new));
                gate.open = entry.same_zone || !witnesses.is_empty();
                witnesses.into_iter().for_each(|it| self.review_witness(id, it, context.sensors));
            }
        }
        self.gates.ids.insert(test, id);
        id
    }

    pub(super) fn release_gate(&mut self, id: GateId, timers: &mut Timers) {
        self.gates[id].users -= 1;
        if self.gates[id].users > 0 {
            return;
        }
        let gate = self.gates.gates.remove(id.index());
        self.gates.ids.remove(&gate.test);
        self.step.gates.retain(|noted| *noted != id);
        self.step.gated_zones.retain(|(noted, _)| *noted != id);
        timers.reset(Timer::Schedule(id), gate.due, None);
        if let Test::While(Entry(entry)) = &gate.test {
            let owner = (Notify::Changes, Owner::While(id));
            self.edit_engine(EngineEdit::Remove, owner, &gate.scopes, &entry.when);
            self.scopes.unwatch(&entry.area);
        }
    }

    /// Notes whether a `while` entry is true of a sensor that has changed.
    pub(super) fn review_witness(&mut self, id: GateId, sensor: SensorId, sensors: Sensors) {
        let Test::While(Entry(entry)) = &self.gates[id].test else { return };
        let is_in_scope = self.scopes.contains(&self.gates[id].scopes, sensor);
        let is_witness = is_in_scope && self.meets(sensor, &entry.when, sensors);
        let watched = &self.watched[sensor];
        let loss = watched.loss.map(|loss| loss.reason);
        let ending = match loss.or_else(|| self.term_loss(sensor, &entry.when)) {
            // A witness can close a gate only by leaving a zone.
            _ if !is_in_scope || is_witness => Ending::Lapsed(Reason::Removed),
            Some(reason) => Ending::Lapsed(reason),
            None => Ending::Cleared,
        };
        let gate = &mut self.gates[id];
        if is_witness {
            gate.witnesses.insert(sensor);
        } else if gate.witnesses.remove(&sensor) {
            gate.closing = ending;
        }
        if let Some(by_zone) = &mut gate.by_zone {
            let Identity { gateway, zone, .. } = &**sensors.identity(sensor);
            let witnesses = by_zone.entry(gateway.clone()).or_default();
            let decided = witnesses.place(sensor, zone.as_ref().filter(|_| is_witness), ending);
            self.step.gated_zones.extend(decided.into_iter().map(|zone| (id, zone)));
        }
        if gate.open != gate.is_witnessed() {
            self.step.gates.push(id);
        }
    }

    /// Lets even the sensors whose state is not current open a profile's `while` gates, so that a
    /// restart or an edit does not end what was raised before.
    pub(super) fn open_gates_by_last_known(&mut self, profile: ProfileId, sensors: Sensors) {
        for id in self.profiles[profile.index()].gates.clone() {
            let gate = &self.gates[id];
            // Local sensors are always current, so they have been counted.
            if matches!(&gate.test, Test::While(Entry(it)) if it.area.reach() != [Reach::Here]) {
                let members: Vec<_> = self.scopes.members(&gate.scopes).collect();
                members.into_iter().for_each(|sensor| self.review_witness(id, sensor, sensors));
                self.gates[id].open = self.gates[id].is_witnessed();
            }
        }
    }

    /// Opens or closes a `during` gate by the clock, and sets its timer for the next edge.
    pub fn follow_schedule(&mut self, id: GateId, context: &mut Context) {
        let (gate, now, timezone) =
            (&mut self.gates[id], context.now, &context.sensors.settings.timezone);
        let Test::During(schedule) = &gate.test else { return };
        let due = schedule.next_edge(now.wall, timezone).map(|edge| now.tick_of(edge));
        context.effects.timers.reset(Timer::Schedule(id), gate.due, due);
        gate.due = due;
        gate.open = schedule.contains(now.wall, timezone);
        gate.closing = Ending::Lapsed(Reason::Schedule);
        self.step.gates.push(id);
    }

    /// After the wall clock has stepped, makes every schedule look at it now.
    pub fn recalculate_schedules(&mut self, now: Tick, timers: &mut Timers) {
        for (index, gate) in self.gates.gates.iter_mut().filter(|(_, gate)| gate.due.is_some()) {
            timers.reset(Timer::Schedule(GateId(index as u32)), gate.due, Some(now));
            gate.due = Some(now);
        }
    }

    /// Opens and closes the gates of this step, and notes the pairs which that decides.
    pub(super) fn settle_gates(&mut self, sensors: Sensors) {
        self.settle_gated_zones(sensors);
        let mut gates = std::mem::take(&mut self.step.gates);
        for id in &gates {
            let gate = &mut self.gates[*id];
            if matches!(gate.test, Test::While(..)) {
                gate.open = gate.is_witnessed();
            }
        }
        for id in gates.drain(..) {
            for profile in &self.gates[id].dependents {
                let is_unobstructed = self.obstacle(&self.profiles[profile.index()]).is_none();
                let active = &mut self.profiles[profile.index()];
                if std::mem::replace(&mut active.was_unobstructed, is_unobstructed)
                    != is_unobstructed
                {
                    self.step
                        .pairs
                        .extend(active.alerts.sensors().map(|sensor| (*profile, sensor)));
                }
            }
        }
        self.step.gates = gates;
    }

    fn settle_gated_zones(&mut self, sensors: Sensors) {
        for (gate, zone) in &self.step.gated_zones {
            let dependents = &self.gates[*gate].dependents;
            if dependents.is_empty() {
                continue;
            }
            let reaches = [Reach::Here, Reach::Elsewhere].into_iter();
            let within = reaches.flat_map(|reach| self.scopes.within(zone, reach));
            let subjects = within.filter(|id| sensors.identity(*id).zone.as_ref() == Some(zone));
            for id in subjects.chain(sensors.find_zone(zone)) {
                let has_alert =
                    |it: &&ProfileId| self.profiles[it.index()].alerts.get(id).is_some();
                self.step.pairs.extend(dependents.iter().filter(has_alert).map(|it| (*it, id)));
            }
        }
    }
}
