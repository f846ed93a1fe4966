//! The steps in which a sensor changes: its state first, then its alerts, then the stream.

use std::sync::Arc;

use super::Gateway;
use super::alerts::{Outlook, Transition};
use super::remote::StepCause;
use super::state::{Health, Loss, SensorState};
use super::stream::{Change, Happening, Reading, SensorChange};
use super::timers::Timers;
use crate::event::{Attr, AttrSet, Event, Name, Origin, Schema, Value, Zone};
use crate::sensors::{Identity, SensorId};
use crate::time::Now;

/// What becomes of a sensor's zone in a step.
#[derive(Clone, Copy)]
pub(super) enum Placement<'a> {
    Stays,
    MovesTo(Option<&'a Zone>),
}

impl Gateway {
    /// Takes in one event, as one step.
    pub fn apply(&mut self, now: Now, event: &Event) {
        let id = match self.registry.find(&event.sensor) {
            Some(id) => id,
            None if event.origin == Origin::Derived => return,
            None => self.registry.add(Identity::local(event.sensor.clone())),
        };
        self.apply_to(now, id, event, None);
    }

    /// The same for an event whose sensor has been looked up. If sums of rain were added to it,
    /// `measured` is the event without them.
    pub fn apply_to(&mut self, now: Now, id: SensorId, event: &Event, measured: Option<&Event>) {
        // A derived event, such as a falling sum of rain, is applied before the `for` and `repeat`
        // timers of the same instant, as silence is.
        self.advance_sparing(now, (event.origin == Origin::Derived).then_some(now.tick));
        if self.states.get(id).is_none() {
            if event.origin == Origin::Derived {
                return;
            }
            self.registry.set_zone(id, event.zone.as_ref());
            self.registry.set_stray_since(id, Some(now.tick));
            self.admit(now, id);
        }
        self.report_reading(now, id, event, measured);
        match event.origin {
            Origin::Live => {
                self.notice_second_hearing(now.tick, id);
                self.merge(now, id, event);
                self.share_step(
                    id,
                    StepCause::Reading(event.values.attrs()),
                    event.values.get(Attr::RAIN),
                );
                return self.match_every(now, id, event);
            }
            // Only the sensor itself can end its silence.
            _ if self.states[id].is_silent() => return,
            Origin::LastKnown => {
                let news =
                    self.states[id].news_in(event, self.registry.identity(id).zone.is_some());
                self.merge(now, id, &news);
            }
            Origin::Derived => self.merge(now, id, event),
        }
        self.share_step(id, StepCause::Other, None);
    }

    pub(super) fn merge(&mut self, now: Now, id: SensorId, event: &Event) {
        if self.states[id].ends_saved_fault(event.values.attrs()) {
            self.effects.save_sensor(id);
        }
        let (placement, stale_after) =
            (self.placement(id, event.zone.as_ref()), self.settings.stale_after);
        self.change_sensor(now, id, placement, |state, timers| {
            state.merge(now.tick, event, stale_after, timers);
            None
        });
        self.settle(now);
    }

    /// Where a sensor is after a reading that states this zone, or none.
    #[inline]
    pub(super) fn placement<'a>(&self, id: SensorId, zone: Option<&'a Zone>) -> Placement<'a> {
        match zone.is_some() && zone != self.registry.identity(id).zone.as_ref() {
            true => Placement::MovesTo(zone),
            false => Placement::Stays,
        }
    }

    /// The one way in which a sensor's values or zone change. `change` tells which values it took
    /// away. The step is left for the caller to settle.
    #[inline]
    pub(super) fn change_sensor(
        &mut self,
        now: Now,
        id: SensorId,
        placement: Placement,
        change: impl FnOnce(&mut SensorState, &mut Timers) -> Option<Loss>,
    ) -> Option<Loss> {
        let (state, mut before) = (&mut self.states[id], std::mem::take(&mut self.values_before));
        before.clone_from(state.point());
        let health_before = state.health();
        let loss = change(state, &mut self.effects.timers);
        state.outdate_record();
        let health = state.health();
        let mut moved_from = None;
        if let Placement::MovesTo(zone) = placement {
            let from = moved_from.insert(self.registry.set_zone(id, zone)).clone();
            self.sharing.iter_mut().for_each(|sharing| sharing.note_move(id));
            self.report(now, id, Happening::Moved { from });
            self.admit_zones(now, [id]);
        }
        if health != health_before || loss.is_some() {
            self.report(now, id, Happening::Health(health));
        }

        let was_outdated = self.mirrors.refresh(id, now.tick);
        let (alerts, mut context) = self.alerts_at(now);
        if health_before == Health::Silent && health != Health::Silent {
            alerts.note_return(id, &mut context);
        }
        if was_outdated {
            alerts.note_current(id);
        }
        let transition = Transition { sensor: id, before: &before, loss, moved_from };
        let has_crossed = alerts.observe(transition, &mut context);
        if was_outdated {
            alerts.catch_up(id, context.sensors);
        }
        if was_outdated {
            self.effects.save_sensor(id);
        } else if has_crossed && self.effects.is_saving() {
            self.saving.note_crossing(id);
        }
        self.values_before = before;
        loss
    }

    /// Sends the matches of `notify = "every"` for a live reading.
    #[inline]
    pub(super) fn match_every(&mut self, now: Now, id: SensorId, event: &Event) {
        if self.alerts.wants_every_reading() {
            let rain = event.values.get(Attr::RAIN);
            if rain.is_some() {
                self.set_rain(now, id, rain);
            }
            let (alerts, mut context) = self.alerts_at(now);
            alerts.match_every(id, event.values.attrs(), &mut context);
            if rain.is_some() {
                self.set_rain(now, id, None);
            }
        }
    }

    fn set_rain(&mut self, now: Now, id: SensorId, rain: Option<&Value>) {
        self.states[id].set_rain(rain);
        let (alerts, mut context) = self.alerts_at(now);
        alerts.follow_rain(id, &mut context);
    }

    /// Whether merging this event would be saved at once.
    pub fn would_be_saved(&mut self, id: SensorId, event: &Event) -> bool {
        let Some(state) = self.states.get(id).filter(|state| !state.is_silent()) else {
            return true;
        };
        match self.alerts.foresee(id, state.point(), event) {
            Outlook::Quiet => false,
            Outlook::Crosses => !self.saving.is_flapping(id),
            Outlook::MayNotify => true,
        }
    }

    pub(super) fn check_silence(&mut self, now: Now, id: SensorId) {
        if self.states[id].check_silence(now.tick, &mut self.effects.timers) {
            self.change_sensor(now, id, Placement::Stays, |state, timers| {
                Some(state.fall_silent(timers))
            });
            self.share_step(id, StepCause::Other, None);
        }
    }

    pub(super) fn confirm_faults(&mut self, now: Now, id: SensorId) {
        let confirm =
            |state: &mut SensorState, timers: &mut _| Some(state.confirm_faults(now.tick, timers));
        if let Some(loss) = self.change_sensor(now, id, Placement::Stays, confirm) {
            self.share_step(id, StepCause::Fault(loss.attrs), None);
        }
    }

    /// A sensor no longer has these attributes. What rests on them lapses as removed.
    pub fn withdraw(&mut self, now: Now, id: SensorId, attrs: AttrSet) {
        self.advance(now);
        if self.states.get(id).is_some_and(|state| state.knows_any(attrs)) {
            self.change_sensor(now, id, Placement::Stays, |state, timers| {
                Some(state.withdraw(attrs, timers))
            });
            self.settle(now);
            self.share_step(id, StepCause::Other, None);
        }
    }

    /// Takes on other attributes, which [continue](Schema::continues) the present ones. Values
    /// that have lost their meaning are withdrawn.
    pub fn set_schema(&mut self, now: Now, schema: Arc<Schema>) {
        let invalidated = schema.invalidated_since(&self.settings.schema);
        for id in Vec::from_iter(self.all_sensors().ids()) {
            self.withdraw(now, id, invalidated);
        }
        self.alerts.forget_windows(now.tick, invalidated);
        self.settings.schema = schema;
    }

    /// The port of a sensor has gone away, so it is stale as soon as a blip can be ruled out.
    pub fn unplugged(&mut self, now: Now, name: &Name) {
        self.advance(now);
        let Some(id) = self.all_sensors().find(name) else { return };
        self.report(now, id, Happening::Unplugged);
        self.states[id].unplug(now.tick, self.started, &mut self.effects.timers);
        self.advance(now);
    }

    /// Gives a registered sensor a state with no values, and starts to watch it.
    pub(super) fn admit(&mut self, now: Now, id: SensorId) {
        self.states.get_or_insert_with(id, || SensorState::new(id, self.settings.stale_after));
        let identity = self.registry.identity(id);
        self.alerts.add_sensor(id, identity);
        if !identity.is_local() {
            self.mirrors.add(id);
        }
        if !identity.is_zone() {
            self.report(now, id, Happening::Added);
            self.admit_zones(now, [id]);
        }
    }

    pub(super) fn move_sensor(&mut self, now: Now, id: SensorId, zone: Option<&Zone>) {
        if self.states.get(id).is_none() {
            self.registry.set_zone(id, zone);
            return;
        }
        self.change_sensor(now, id, Placement::MovesTo(zone), |_, _| None);
        self.share_step(id, StepCause::Other, None);
    }

    /// Starts the silence of the sensors that the configuration names, so that they go stale even
    /// if they never speak, and gives all local sensors the limits that the registry now has.
    pub fn expect_declared(&mut self, now: Now) {
        let is_local = |id: &SensorId| self.registry.identity(*id).is_local();
        for id in Vec::from_iter(self.registry.ids().filter(is_local)) {
            let is_declared = self.registry.is_declared(id);
            let is_new = is_declared && self.states.get(id).is_none();
            if is_new {
                self.admit(now, id);
            }
            if is_declared {
                self.adopt(id);
            }
            let limit = self.registry.silence_limit(id).unwrap_or(self.settings.stale_after);
            let (Some(state), timers) = (self.states.get_mut(id), &mut self.effects.timers) else {
                continue;
            };
            let has_new_limit = limit != state.stale_after();
            if has_new_limit {
                state.set_stale_after(now.tick, limit, self.started, timers);
            }
            if is_new {
                state.set_silent_at(Some(now.tick + limit), timers);
            }
            if is_new || has_new_limit {
                self.share_step(id, StepCause::Other, None);
            }
        }
    }

    /// Retires a sensor, by its [key](Identity::key). Returns whether there was one.
    pub fn forget(&mut self, now: Now, key: &str) -> bool {
        self.all_sensors().find(key).map(|id| self.retire(now, id)).is_some()
    }

    /// Drops all that is known of a sensor. What is raised for it lapses as removed.
    pub fn retire(&mut self, now: Now, id: SensorId) {
        self.advance(now);
        self.drop_subject(now, id);
    }

    pub(super) fn drop_subject(&mut self, now: Now, id: SensorId) {
        if self.states.get(id).is_some() {
            self.effects.release_held(id);
            self.mirrors.remove(id);
            let (alerts, mut context) = self.alerts_at(now);
            alerts.remove_sensor(id, &mut context);
            self.share_step(id, StepCause::Gone, None);
            self.report(now, id, Happening::Retired);
            self.delete_sensor_record(id);
        }
        self.states
            .remove(id)
            .into_iter()
            .for_each(|it| it.cancel_timers(&mut self.effects.timers));
        self.registry.retire(id);
    }

    #[inline]
    pub(super) fn report_reading(
        &mut self,
        at: Now,
        id: SensorId,
        event: &Event,
        measured: Option<&Event>,
    ) {
        if self.effects.stream.omits_readings {
            return;
        }
        let (stream, sensor) = (&mut self.effects.stream, self.registry.identity(id).clone());
        let before_rain_sums = measured.map(|measured| stream.copy_of(measured));
        let event = stream.copy_of(event);
        stream.push(Change::Reading(Reading { at, id, sensor, event, before_rain_sums }));
    }

    fn report(&mut self, at: Now, id: SensorId, what: Happening) {
        let sensor = self.registry.identity(id).clone();
        if !sensor.is_zone() {
            self.effects.stream.push(Change::Sensor(SensorChange { at, id, sensor, what }));
        }
    }
}
