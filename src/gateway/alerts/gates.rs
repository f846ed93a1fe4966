//! `while` entries and `during` schedules. Each distinct one is a gate, evaluated once for all the
//! profiles that wait on it.

use std::sync::Arc;

use slab::Slab;

use super::alert::Ending;
use super::scopes::ScopeList;
use super::{ActiveProfile, Alerts, Context, Owner};
use crate::engine::Condition;
use crate::gateway::ids::{GateId, ProfileId, Set};
use crate::gateway::notification::Reason;
use crate::gateway::sensors::Sensors;
use crate::gateway::timers::{Timer, Timers};
use crate::profile::{Area, Reach, Schedule, While};
use crate::sensors::SensorId;
use crate::time::Tick;

/// What a gate is open for. Entries that are worded differently but mean the same are one gate.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Test {
    While(Arc<Area>, Condition),
    During(Arc<Schedule>),
}

pub(super) struct Gate {
    pub test: Test,
    pub scopes: ScopeList,
    pub open: bool,
    /// How its closing ends what is raised.
    pub closing: Ending,
    /// For `while`: the sensors of which it is true.
    pub witnesses: Set<SensorId>,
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
        Test::While(entry.area.clone(), entry.when.condition().clone())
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
            due: None,
            dependents: Set::default(),
            users: 1,
        }) as u32);
        match &test {
            Test::During(_) => self.follow_schedule(id, context),
            Test::While(area, condition) => {
                let scopes = self.scopes.watch(area);
                for scope in &scopes {
                    self.crossings.insert(*scope, Owner::While(id).into(), condition);
                }
                self.save_exact_values(&scopes, context);
                let witnesses = self.scopes.meeting(&scopes, condition, context.sensors).collect();
                let gate = &mut self.gates[id];
                (gate.witnesses, gate.scopes) = (witnesses, scopes);
                gate.open = !gate.witnesses.is_empty();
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
        timers.reset(Timer::Schedule(id), gate.due, None);
        if let Test::While(area, condition) = &gate.test {
            for scope in &gate.scopes {
                self.crossings.remove(*scope, Owner::While(id).into(), condition);
            }
            self.scopes.unwatch(area);
        }
    }

    /// Notes whether a `while` entry is true of a sensor that has changed.
    pub(super) fn review_witness(&mut self, id: GateId, sensor: SensorId, sensors: Sensors) {
        let gate = &mut self.gates[id];
        let Test::While(_, condition) = &gate.test else { return };
        let is_in_scope = self.scopes.contains(&gate.scopes, sensor);
        if is_in_scope && sensors.meets(sensor, condition) {
            gate.witnesses.insert(sensor);
        } else if gate.witnesses.remove(&sensor) {
            gate.closing = match self.watched[sensor].loss {
                _ if !is_in_scope => Ending::Lapsed(Reason::Removed),
                Some(loss) => Ending::Lapsed(loss.reason),
                None => Ending::Cleared,
            };
        }
        if gate.open == gate.witnesses.is_empty() {
            self.step.gates.push(id);
        }
    }

    /// Lets even the sensors whose state is not current open a profile's `while` gates, so that a
    /// restart or an edit does not end what was raised before.
    pub(super) fn open_gates_by_last_known(&mut self, profile: ProfileId, sensors: Sensors) {
        for id in self.profiles[profile.index()].gates.clone() {
            let gate = &self.gates[id];
            // Local sensors are always current, so they have been counted.
            if matches!(&gate.test, Test::While(area, _) if area.reach() != [Reach::Here]) {
                let members: Vec<_> = self.scopes.members(&gate.scopes).collect();
                members.into_iter().for_each(|sensor| self.review_witness(id, sensor, sensors));
                self.gates[id].open = !self.gates[id].witnesses.is_empty();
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
    pub(super) fn settle_gates(&mut self) {
        let mut gates = std::mem::take(&mut self.step.gates);
        for id in &gates {
            let gate = &mut self.gates[*id];
            if matches!(gate.test, Test::While(..)) {
                gate.open = !gate.witnesses.is_empty();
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
}
