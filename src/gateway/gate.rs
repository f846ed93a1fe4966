//! `while` entries and `during` schedules. Each distinct one is a gate, evaluated once for all the
//! profiles that wait on it.

use std::sync::Arc;

use slab::Slab;

use super::alert::Ending;
use super::profiles::Slot;
use super::scopes::{ScopeList, is_within};
use super::timers::Timer;
use super::{GateId, Gateway, ProfileId, Reason, SensorId, Set, Watcher};
use crate::engine::Condition;
use crate::profile::{Area, Schedule, While};
use crate::time::{Now, Tick};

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
    pub engaged: Set<ProfileId>,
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

impl Gates {
    /// What keeps a profile from holding for any sensor, as the ending that it causes.
    pub fn obstacle(&self, slot: &Slot) -> Option<Ending> {
        if slot.paused {
            return Some(Ending::Lapsed(Reason::Paused));
        }
        slot.gates.iter().map(|id| &self[*id]).find(|gate| !gate.open).map(|gate| gate.closing)
    }
}

impl Gateway {
    pub(super) fn acquire_gate(&mut self, now: Now, test: Test) -> GateId {
        if let Some(&id) = self.gates.ids.get(&test) {
            self.gates[id].users += 1;
            return id;
        }
        let id = GateId::at(self.gates.gates.insert(Gate {
            test: test.clone(),
            scopes: ScopeList::new(),
            open: false,
            closing: Ending::Lapsed(Reason::Removed),
            witnesses: Set::default(),
            due: None,
            engaged: Set::default(),
            users: 1,
        }));
        match &test {
            Test::During(_) => self.follow_schedule(now, id),
            Test::While(area, condition) => {
                let scopes = self.scopes.watch(area, &mut self.sensors);
                for scope in &scopes {
                    self.crossings.insert(*scope, Watcher::While(id).into(), condition);
                }
                self.gates[id].witnesses = self.sensors_meeting(&scopes, condition).collect();
                self.gates[id].open = !self.gates[id].witnesses.is_empty();
                self.pin_values(&scopes);
                self.gates[id].scopes = scopes;
            }
        }
        self.gates.ids.insert(test, id);
        id
    }

    pub(super) fn release_gate(&mut self, id: GateId) {
        self.gates[id].users -= 1;
        if self.gates[id].users > 0 {
            return;
        }
        let gate = self.gates.gates.remove(id.index());
        self.gates.ids.remove(&gate.test);
        self.step.gates.retain(|noted| *noted != id);
        self.timers.reset(Timer::Schedule(id), gate.due, None);
        if let Test::While(area, condition) = &gate.test {
            for scope in &gate.scopes {
                self.crossings.remove(*scope, Watcher::While(id).into(), condition);
            }
            self.scopes.unwatch(area, &mut self.sensors);
        }
    }

    /// Notes whether a `while` entry is true of a sensor that has changed.
    pub(super) fn witness(&mut self, id: GateId, sensor_id: SensorId) {
        let (gate, sensor) = (&mut self.gates[id], &self.sensors[sensor_id.index()]);
        let Test::While(_, condition) = &gate.test else { return };
        let within = is_within(sensor, &gate.scopes);
        if within && condition.matches(sensor.state.point()) {
            gate.witnesses.insert(sensor_id);
        } else if gate.witnesses.remove(&sensor_id) {
            gate.closing = match sensor.loss {
                _ if !within => Ending::Lapsed(Reason::Removed),
                Some(loss) => Ending::Lapsed(loss.reason),
                None => Ending::Cleared,
            };
        }
        if gate.open == gate.witnesses.is_empty() {
            self.step.gates.push(id);
        }
    }

    pub(super) fn follow_schedule(&mut self, now: Now, id: GateId) {
        let (gate, timezone) = (&mut self.gates[id], &self.settings.timezone);
        let Test::During(schedule) = &gate.test else { return };
        let due = schedule.next_edge(now.wall, timezone).map(|edge| now.tick_of(edge));
        self.timers.reset(Timer::Schedule(id), gate.due, due);
        gate.due = due;
        gate.open = schedule.contains(now.wall, timezone);
        gate.closing = Ending::Lapsed(Reason::Schedule);
        self.step.gates.push(id);
    }

    /// After the wall clock has stepped, makes every schedule look at it now.
    pub(super) fn reckon_schedules_afresh(&mut self, now: Now) {
        for (index, gate) in self.gates.gates.iter_mut().filter(|(_, gate)| gate.due.is_some()) {
            self.timers.reset(Timer::Schedule(GateId::at(index)), gate.due, Some(now.tick));
            gate.due = Some(now.tick);
        }
    }

    /// Opens and closes the gates of this step, and notes the pairs which that decides.
    pub(super) fn settle_gates(&mut self) {
        for id in &self.step.gates {
            let gate = &mut self.gates[*id];
            if matches!(gate.test, Test::While(..)) {
                gate.open = !gate.witnesses.is_empty();
            }
        }
        for id in self.step.gates.drain(..) {
            for profile in &self.gates[id].engaged {
                let slot = &mut self.profiles[profile.index()];
                let clear = self.gates.obstacle(slot).is_none();
                if std::mem::replace(&mut slot.clear, clear) != clear {
                    self.step.pairs.extend(slot.alerts.sensors().map(|sensor| (*profile, sensor)));
                }
            }
        }
    }
}
