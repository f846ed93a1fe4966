//! What the links ask of the core: to share its sensors, and to mirror those of other gateways.

use std::collections::BTreeSet;

use super::Gateway;
use super::remote::{Mark, SensorStep, Sharing, StepCause};
use super::stream::Change;
use crate::event::{Name, Value};
use crate::profile::{Area, Grant, Part, Place, Reach};
use crate::sensors::{Cause, CauseKind, Feed, Identity, SensorId};
use crate::time::{Now, Span, Tick};

/// A gateway that knows this many sensors takes on no more of others'.
pub const MAX_LINKED_SENSORS: usize = 200_000;

fn feed_of(gateway: &Name) -> Feed {
    Feed::Gateway(Box::new(gateway.clone()))
}

fn link_to(gateway: &Name) -> Cause {
    Cause { kind: CauseKind::Link, name: gateway.to_string() }
}

impl Gateway {
    /// Links the gateway, or changes what it shares. The stream gets the steps that bring others up
    /// to date.
    pub fn share(&mut self, zones: Grant) {
        match &mut self.sharing {
            Some(sharing) => sharing.set_zones(zones),
            None => {
                self.sharing = Some(Sharing::new(zones));
                for interest in self.alerts.interests() {
                    self.effects.stream.push(Change::Interest(interest));
                }
            }
        }
        for id in Vec::from_iter(self.all_sensors().ids()) {
            self.share_step(id, StepCause::Other, None);
        }
    }

    #[inline]
    pub(super) fn share_step(&mut self, id: SensorId, cause: StepCause, rain: Option<&Value>) {
        let Some(sharing) = &mut self.sharing else { return };
        let sensor = (id, self.registry.identity(id), &self.states[id]);
        if let Some(step) = sharing.step(sensor, cause, rain, &self.settings.schema) {
            self.effects.stream.push(Change::Shared(Box::new(step)));
        }
    }

    /// Tells the mirrors and the links how the profiles about other gateways have changed.
    pub(super) fn pass_on_interests(&mut self) {
        let interests = self.alerts.take_interests();
        // The profiles of a start were in force before it, as far as can be known.
        if !interests.is_empty() && self.now.tick != self.started {
            self.mirrors.note_arrivals(self.now.tick, &interests);
        }
        for interest in interests {
            self.mirrors.follow(&interest);
            if self.sharing.is_some() {
                self.effects.stream.push(Change::Interest(interest));
            }
        }
    }

    /// Puts a local sensor's values into the next save. What another gateway has been told must
    /// not be taken back by older values after a crash.
    pub fn pin(&mut self, sensor: &str) {
        self.all_sensors().find(sensor).into_iter().for_each(|id| self.effects.save_sensor(id));
    }

    /// Takes in a step of another gateway's sensor, if any profile watches it. While that gateway
    /// confirms the sensor, its silence is left for that gateway to tell.
    pub fn mirror(&mut self, now: Now, step: &SensorStep, is_confirmed: bool) {
        self.advance(now);
        let (mut known, zone) = (self.registry.find(&step.sensor.key()), step.sensor.zone.as_ref());
        if let Some(id) = known {
            // Any other step comes after the held notifications, and may contradict them.
            if step.cause == StepCause::Snapshot {
                self.effects.held.complete(id, step);
            }
            self.effects.release_held(id);
        }
        // Only a sensor that was retired and came back can have lost its zone.
        let has_lost_zone = |id| zone.is_none() && self.registry.identity(id).zone.is_some();
        if let Some(id) = known.take_if(|id| step.cause == StepCause::Gone || has_lost_zone(*id)) {
            self.retire(now, id);
        }
        let id = match known {
            Some(id) => id,
            None if step.cause == StepCause::Gone || self.registry.len() >= MAX_LINKED_SENSORS => {
                return;
            }
            None if !self.alerts.would_watch(&step.sensor) => return,
            None => {
                let id = self.registry.add(Identity::clone(&step.sensor));
                self.admit(now, id);
                id
            }
        };
        let reading = step.reading();
        reading.iter().for_each(|event| self.report_reading(now, id, event, None));
        self.mirrors.set_confirmed(id, is_confirmed);
        self.change_sensor(now, id, self.placement(id, zone), |state, timers| {
            let loss = step.loss_from(state);
            state.replace(&step.values, step.stale_after, reading.as_ref().map(|_| now.tick));
            let runs_out_here = !is_confirmed && !step.is_silent();
            state.set_silent_at(runs_out_here.then(|| now.tick + step.stale_after), timers);
            loss
        });
        self.settle(now);
        reading.iter().for_each(|event| self.match_every(now, id, event));
        if !self.alerts.watches(id) {
            self.retire(now, id);
        }
    }

    /// Sends what is held for a mirror as it is.
    pub(super) fn give_up_on_snapshot(&mut self, id: SensorId) {
        // Those from the store have yet to get their messages.
        for made in self.effects.held.of_mut(id).filter(|made| made.template.is_none()) {
            let profile =
                self.alerts.profile(made.owner.as_ref().unwrap_or(&made.profile).as_str());
            made.template = profile.and_then(|profile| profile.message.clone());
        }
        self.effects.release_held(id);
    }

    /// How many notifications have been made in this run, including those that are still held.
    pub fn notifications_made(&self) -> u64 {
        self.effects.notified() + self.effects.held.count() as u64
    }

    /// At a start, the gateways of the stored mirrors may have reports waiting.
    pub(super) fn await_backlogs_of_mirrors(&mut self, now: Now) {
        let gateways = self.mirrors.ids().map(|id| self.all_sensors().gateway_of(id).clone());
        for gateway in BTreeSet::from_iter(gateways) {
            self.await_backlog(now, feed_of(&gateway));
        }
    }

    fn mirrors_of(&self, gateway: &Name) -> Vec<SensorId> {
        let reach = Reach::Gateway(Box::new(gateway.clone()));
        self.alerts.sensors_in([Place { reach, part: Part::Everywhere }])
    }

    /// Whether this is another gateway's sensor, and that gateway is answering for it.
    pub fn is_confirmed_mirror(&self, id: SensorId) -> bool {
        self.mirrors.is_confirmed(id)
    }

    /// A gateway has been out of reach `since` then, so its sensors' silence runs from there. Their
    /// timers wait for the reports that it keeps meanwhile.
    pub fn cut_off(&mut self, now: Now, gateway: &Name, since: Tick) {
        self.set_down(link_to(gateway), self.mirrors_of(gateway));
        if self.mirrors.are_wanted() {
            self.await_backlog(now, feed_of(gateway));
        }
        for id in self.mirrors_of(gateway) {
            let state = &mut self.states[id];
            if self.mirrors.is_confirmed(id) && !state.is_silent() {
                let silent_at = (since + state.stale_after()).max(now.tick);
                state.set_silent_at(Some(silent_at), &mut self.effects.timers);
            }
            if self.mirrors.is_confirmed(id) {
                self.effects.release_held(id);
            }
            self.mirrors.set_confirmed(id, false);
        }
    }

    /// A gateway is within reach again. Returns whether [`Gateway::caught_up`] must follow.
    pub fn rejoined(&mut self, now: Now, gateway: &Name) -> bool {
        self.set_up(now, &link_to(gateway));
        let is_behind =
            self.backlogs.contains(&feed_of(gateway)) || !self.mirrors_of(gateway).is_empty();
        if is_behind {
            self.await_backlog(now, feed_of(gateway));
        }
        is_behind
    }

    /// The moment from which a step counts that has waited for `age` on its way here.
    pub fn time_of_step(&mut self, now: Now, step: &SensorStep, age: Span) -> Now {
        let Some(gateway) = &step.sensor.gateway else { return now };
        let id = self.registry.find(&step.sensor.key());
        self.backdate(now, &feed_of(gateway), id, now.tick - age).unwrap_or(now)
    }

    /// A gateway has sent all its reports and snapshots, so the sensors that it did not confirm are
    /// gone, and timers need wait no longer.
    pub fn caught_up(&mut self, now: Now, gateway: &Name) {
        let mut ids = self.mirrors_of(gateway);
        ids.retain(|id| !self.mirrors.is_confirmed(*id));
        ids.into_iter().for_each(|id| self.retire(now, id));
        self.backlog_taken(now, &feed_of(gateway));
    }

    /// Drops the mirrors of the gateways that no link can lead to any more.
    pub fn retain_mirrors(&mut self, now: Now, is_linked: impl Fn(&Name) -> bool) {
        let ids = self.mirrors.ids().filter(|id| !is_linked(self.all_sensors().gateway_of(*id)));
        Vec::from_iter(ids).into_iter().for_each(|id| self.retire(now, id));
    }

    /// Drops the mirrors in `area` that no profile watches any more.
    pub fn forget_unwatched(&mut self, now: Now, area: &Area) {
        let mut ids = self.alerts.sensors_in(area.places().filter(|it| it.reach != Reach::Here));
        ids.retain(|id| !self.alerts.watches(*id));
        ids.into_iter().for_each(|id| self.retire(now, id));
    }

    /// How far the steps of a gateway have been applied, in this run or an earlier one.
    pub fn mark(&self, gateway: &str) -> Option<Mark> {
        self.progress.get(gateway)
    }

    pub fn set_mark(&mut self, gateway: &str, mark: Mark) {
        self.progress.set(gateway, mark);
    }
}
