//! How events, silence and faults move a sensor's state.

use std::sync::Arc;

use super::sensor::{Identity, Loss, Sensor};
use super::timers::Timer;
use super::{Cause, Change, Gateway, Happening, Kind, Reading, Reason, SensorId, Watcher};
use crate::event::{Attr, AttrSet, Event, Name, Origin, Value, Zone};
use crate::time::{Now, Span, Tick};

/// How long a bad value may go without a good one before its attribute is forgotten.
const FAULT_GRACE: Span = Span::minutes(10);
/// The least silence after which a sensor on an unplugged port is stale.
const UNPLUGGED_GRACE: Span = Span::minutes(1);

impl Gateway {
    /// Takes in one event, as one step.
    pub fn apply(&mut self, now: Now, event: &Event) {
        self.apply_with_sums(now, event, None);
    }

    /// The same for an event to which the sums of rain were added after it was `measured`.
    pub fn apply_with_sums(&mut self, now: Now, event: &Event, measured: Option<&Event>) {
        // Rain that dries up by itself is a kind of silence, which comes before `for` and `repeat`.
        self.advance_sparing(now, (event.origin == Origin::Derived).then_some(now.tick));
        let id = match self.sensor_ids.get(event.sensor.as_str()) {
            Some(id) => *id,
            None if event.origin == Origin::Derived => return,
            None => {
                let id = self.add_local_sensor(&event.sensor, event.zone.as_ref());
                self.sensors[id.index()].stray_since = Some(now.tick);
                id
            }
        };
        self.report_reading(id, event, measured);
        let live = event.origin == Origin::Live;
        if live && self.sensors[id.index()].is_heard_again(now.tick) {
            self.adopt(id);
        }
        let sensor = &mut self.sensors[id.index()];
        // Only the sensor itself can end its silence.
        if !live && sensor.is_silent() {
            return;
        }
        let news;
        let event = if event.origin == Origin::LastKnown {
            news = sensor.news_in(event);
            &news
        } else {
            event
        };
        if live || sensor.silent_at.is_none() {
            sensor.stale_after = event.stale_after.unwrap_or(self.settings.stale_after);
            sensor.heard = live.then_some(now.tick).or(sensor.heard);
            let silent_at = now.tick + sensor.stale_after;
            self.set_silence(id, Some(silent_at));
        }
        self.weigh_doubts(now, id, event);
        self.shift(id, event.zone.as_ref(), |sensor| {
            sensor.reports = sensor.reports.union(event.values.attrs());
            for (attr, value) in event.values.iter().filter(|(attr, _)| *attr != Attr::RAIN) {
                sensor.state.set(attr, value);
            }
            if live {
                sensor.state.set(Attr::ONLINE, &Value::Bool(true));
            }
            sensor.state.set(Attr::FAULTY, &Value::Bool(!sensor.faulted.is_empty()));
        });
        self.settle(now);
        let cause = if live { Cause::Reading(event.values.attrs()) } else { Cause::Other };
        self.export(id, cause, event.values.get(Attr::RAIN).filter(|_| live));
        if live {
            self.match_every(now, id, event.values.attrs(), event.values.get(Attr::RAIN));
        }
    }

    pub(super) fn report_reading(&mut self, id: SensorId, event: &Event, measured: Option<&Event>) {
        let (at, sensor) = (self.now, self.sensors[id.index()].identity.clone());
        let before_rain_sums = measured.map(|measured| self.stream.copy_of(measured));
        let event = self.stream.copy_of(event);
        self.stream.push(Change::Reading(Reading { at, id, sensor, event, before_rain_sums }));
    }

    /// Whether merging this event would put a value on the other side of some bound.
    pub fn would_cross(&mut self, event: &Event) -> bool {
        let Some(id) = self.sensor_ids.get(event.sensor.as_str()) else { return true };
        let (sensor, step) = (&mut self.sensors[id.index()], &mut self.step);
        step.before.clone_from(sensor.state.point());
        for (attr, value) in event.values.iter() {
            step.before.set(crate::engine::Attr(attr.0), value.key());
        }
        self.crossings.changes_with(
            &mut sensor.cursor,
            &sensor.scopes,
            sensor.state.point(),
            &step.before,
            &mut step.changes,
        );
        step.matches.clear();
        self.every.matches(&sensor.scopes, &step.before, &mut step.matches);
        step.changes.crossed || !step.matches.is_empty() || sensor.is_silent()
    }

    /// Makes known a sensor that the configuration names, so that it goes stale even if it never
    /// speaks. For one that is known, its zone takes effect now.
    pub fn expect(
        &mut self,
        now: Now,
        name: &Name,
        zone: Option<&Zone>,
        stale_after: Option<Span>,
    ) {
        self.advance(now);
        let known = self.sensor_ids.get(name.as_str()).copied();
        let id = known.unwrap_or_else(|| self.add_local_sensor(name, zone));
        self.adopt(id);
        if known.is_none() {
            let stale_after = stale_after.unwrap_or(self.settings.stale_after);
            self.sensors[id.index()].stale_after = stale_after;
            self.set_silence(id, Some(now.tick + stale_after));
        }
        if zone.is_some() && zone != self.sensors[id.index()].identity.zone.as_ref() {
            self.shift(id, zone, |_| ());
            self.settle(now);
        }
        self.export(id, Cause::Other, None);
    }

    /// Gives this gateway's sensors the limits of silence that a new configuration has for them.
    pub fn limit_silence(&mut self, now: Now, limit_of: impl Fn(&Name) -> Option<Span>) {
        let local = self.sensors.iter().filter(|(_, sensor)| sensor.identity.gateway.is_none());
        let changed = local.filter_map(|(index, sensor)| {
            let limit = limit_of(&sensor.identity.name).unwrap_or(self.settings.stale_after);
            (limit != sensor.stale_after).then_some((SensorId::at(index), limit))
        });
        for (id, limit) in changed.collect::<Vec<_>>() {
            let sensor = &mut self.sensors[id.index()];
            let change = Span(limit.0 - std::mem::replace(&mut sensor.stale_after, limit).0);
            let earliest = now.tick.max(self.unsaved.end_of_grace(limit));
            let silent_at = sensor.silent_at.map(|at| (at + change).max(earliest));
            self.unsaved.note_sensor(id, sensor, false);
            self.set_silence(id, silent_at);
            self.export(id, Cause::Other, None);
        }
    }

    /// Puts those of these sensors that are known into these zones, or into none, as one step.
    pub fn move_sensors(&mut self, now: Now, zones: &[(Name, Option<Zone>)]) {
        for (name, zone) in zones {
            if let Some(id) = self.out_of_place(name, zone.as_ref()) {
                self.relocate(id, zone.as_ref(), |_| ());
                self.export(id, Cause::Other, None);
            }
        }
        self.settle(now);
    }

    pub(super) fn out_of_place(&self, name: &Name, zone: Option<&Zone>) -> Option<SensorId> {
        self.sensor_ids.get(name.as_str()).copied().filter(|_| self.zone_of(name) != zone)
    }

    /// The port of a sensor has gone away, so it is stale as soon as a blip can be ruled out.
    pub fn unplugged(&mut self, now: Now, name: &Name) {
        self.advance(now);
        let Some(&id) = self.sensor_ids.get(name.as_str()) else { return };
        self.report(id, Happening::Unplugged);
        let sensor = &self.sensors[id.index()];
        let sooner = |at: Tick| at.min((at - sensor.stale_after + UNPLUGGED_GRACE).max(now.tick));
        let heard = sensor.heard.map(|heard| heard.max(self.unsaved.restored_at));
        let by_port = heard.map(|heard| (heard + UNPLUGGED_GRACE).max(now.tick));
        let silent_at = sensor
            .silent_at
            .map(|at| by_port.map_or_else(|| sooner(at), |by_port| at.min(by_port)));
        self.set_silence(id, silent_at);
        self.advance(now);
    }

    /// Retires a sensor, by its [key](Identity::key). What is raised for it lapses as removed.
    pub fn forget(&mut self, now: Now, key: &str) -> bool {
        self.advance(now);
        let Some(id) = self.sensor_ids.remove(key) else { return false };
        self.rehome(id, |gateway| gateway.scopes.leave(id, &mut gateway.sensors[id.index()]));
        self.catch_up(id);
        self.settle(now);
        self.export(id, Cause::Gone, None);
        self.clear_doubts(id);
        self.report(id, Happening::Retired);
        let sensor = self.sensors.remove(id.index());
        self.timers.reset(Timer::Silence(id), sensor.armed, None);
        self.unsaved.note_forgotten(id, key);
        true
    }

    fn add_local_sensor(&mut self, name: &Name, zone: Option<&Zone>) -> SensorId {
        self.add_sensor(Identity { gateway: None, name: name.clone(), zone: zone.cloned() })
    }

    pub(super) fn add_sensor(&mut self, identity: Identity) -> SensorId {
        let key = identity.key();
        let id =
            SensorId::at(self.sensors.insert(Sensor::new(identity, self.settings.stale_after)));
        self.scopes.join(id, &mut self.sensors[id.index()]);
        self.sensor_ids.insert(&key, id);
        self.report(id, Happening::Added);
        id
    }

    /// Changes a sensor's state, and with a `zone` its place, and notes whom that concerns.
    pub(super) fn shift(
        &mut self,
        id: SensorId,
        zone: Option<&Zone>,
        change: impl FnOnce(&mut Sensor),
    ) {
        let before = self.sensors[id.index()].health();
        self.shift_state(id, zone, change);
        let sensor = &self.sensors[id.index()];
        if sensor.health() != before || sensor.loss.is_some() {
            self.report(id, Happening::Health(sensor.health()));
        }
    }

    fn shift_state(&mut self, id: SensorId, zone: Option<&Zone>, change: impl FnOnce(&mut Sensor)) {
        let sensor = &mut self.sensors[id.index()];
        if zone.is_some() && zone != sensor.identity.zone.as_ref() {
            return self.relocate(id, zone, change);
        }
        let step = &mut self.step;
        step.before.clone_from(sensor.state.point());
        change(sensor);
        let (scopes, after) = (&sensor.scopes, sensor.state.point());
        let mut crossed = false;
        if self.unsaved.is_kept && !self.every.is_empty() {
            self.every.changes(scopes, &step.before, after, &mut step.changes);
            crossed = step.changes.crossed;
        }
        self.crossings.changes_with(
            &mut sensor.cursor,
            scopes,
            &step.before,
            after,
            &mut step.changes,
        );
        self.unsaved.note_sensor(id, sensor, crossed || step.changes.crossed);
        if step.changes.crossed {
            let changes = std::mem::take(&mut step.changes);
            changes
                .entered
                .iter()
                .chain(&changes.left)
                .for_each(|watcher| self.note(id, (*watcher).into()));
            self.step.changes = changes;
        }
    }

    fn relocate(&mut self, id: SensorId, zone: Option<&Zone>, change: impl FnOnce(&mut Sensor)) {
        let from = self.sensors[id.index()].identity.clone();
        self.rehome(id, |gateway| {
            let sensor = &mut gateway.sensors[id.index()];
            gateway.scopes.leave(id, sensor);
            sensor.former = Some(sensor.identity.clone());
            gateway.step.bereft.push(id);
            Arc::make_mut(&mut sensor.identity).zone = zone.cloned();
            gateway.scopes.join(id, sensor);
            change(sensor);
        });
        self.report(id, Happening::Moved { from });
    }

    /// Changes a sensor's scopes, which concerns all that was true of it and all that now is.
    fn rehome(&mut self, id: SensorId, change: impl FnOnce(&mut Gateway)) {
        self.remote.revision += u64::from(self.sensors[id.index()].linkage.shared);
        let mut concerned = Vec::new();
        let mut collect = |gateway: &mut Gateway| {
            let sensor = &gateway.sensors[id.index()];
            gateway.crossings.matches(&sensor.scopes, sensor.state.point(), &mut concerned);
        };
        collect(self);
        change(self);
        collect(self);
        concerned.into_iter().for_each(|watcher| self.note(id, watcher.into()));
        self.note_lingering(id);
        self.unsaved.note_sensor(id, &mut self.sensors[id.index()], true);
    }

    pub(super) fn note(&mut self, sensor: SensorId, watcher: Watcher) {
        match watcher {
            Watcher::Until(profile)
                if !self.sensors[sensor.index()].lingering.contains(&profile) => {}
            Watcher::When(profile) | Watcher::Until(profile) => {
                self.step.pairs.push((profile, sensor))
            }
            Watcher::While(gate) => self.witness(gate, sensor),
        }
    }

    pub(super) fn note_lingering(&mut self, id: SensorId) {
        let lingering = &self.sensors[id.index()].lingering;
        self.step.pairs.extend(lingering.iter().map(|profile| (*profile, id)));
    }

    /// Sends the matches of `notify = "every"` for an event that carried these attributes.
    pub(super) fn match_every(
        &mut self,
        now: Now,
        id: SensorId,
        carried: AttrSet,
        rain: Option<&Value>,
    ) {
        if self.every.is_empty() {
            return;
        }
        let (sensor, mut matches) =
            (&mut self.sensors[id.index()], std::mem::take(&mut self.step.matches));
        if let Some(rain) = rain {
            sensor.state.set(Attr::RAIN, rain);
        }
        matches.clear();
        self.every.matches(&sensor.scopes, sensor.state.point(), &mut matches);
        matches.sort_unstable();
        matches.dedup();
        for watcher in &matches {
            let Watcher::When(profile) = (*watcher).into() else { continue };
            let slot = &self.profiles[profile.index()];
            if slot.profile.when.named().intersects(carried) && self.gates.obstacle(slot).is_none()
            {
                self.notify(now, Kind::Match, profile, id);
            }
        }
        self.sensors[id.index()].state.unset(Attr::RAIN);
        self.step.matches = matches;
    }

    pub(super) fn set_silence(&mut self, id: SensorId, silent_at: Option<Tick>) {
        let sensor = &mut self.sensors[id.index()];
        sensor.silent_at = silent_at;
        if silent_at.is_some_and(|at| sensor.armed.is_none_or(|armed| at < armed)) {
            self.timers.reset(Timer::Silence(id), sensor.armed, silent_at);
            sensor.armed = silent_at;
        }
    }

    pub(super) fn check_silence(&mut self, now: Now, id: SensorId) {
        let sensor = &mut self.sensors[id.index()];
        sensor.armed = None;
        let silent_at = sensor.silent_at.take();
        if silent_at.is_none_or(|at| at > now.tick) {
            return self.set_silence(id, silent_at);
        }
        self.clear_doubts(id);
        self.lose(id, Loss { reason: Reason::Stale, attrs: AttrSet(u64::MAX) }, |sensor| {
            sensor.faulted = AttrSet::EMPTY;
            sensor.state.clear();
            sensor.state.set(Attr::ONLINE, &Value::Bool(false));
        });
    }

    /// Like [`Gateway::shift`], for a change that no reading made.
    pub(super) fn lose(&mut self, id: SensorId, loss: Loss, change: impl FnOnce(&mut Sensor)) {
        self.sensors[id.index()].loss = Some(loss);
        self.step.bereft.push(id);
        self.shift(id, None, change);
        self.catch_up(id);
        let is_fault = loss.reason == Reason::Fault;
        self.export(id, if is_fault { Cause::Fault(loss.attrs) } else { Cause::Other }, None);
        self.note_lingering(id);
        self.unsaved.note_sensor(id, &mut self.sensors[id.index()], true);
    }

    /// Starts the grace of attributes that came with a bad value, and ends that of the good ones.
    fn weigh_doubts(&mut self, now: Now, id: SensorId, event: &Event) {
        let sensor = &mut self.sensors[id.index()];
        if event.unknown.is_empty() && sensor.doubted.is_empty() && sensor.faulted.is_empty() {
            return;
        }
        let good = event.values.attrs();
        // A doubt on disk would outlive the good value that ended it.
        let essential = sensor.faulted.intersects(good) || sensor.storage.doubted.intersects(good);
        self.unsaved.note_sensor(id, sensor, essential);
        sensor.faulted = sensor.faulted.without(good);
        let doubted: AttrSet = sensor.doubted.iter().map(|doubt| doubt.0).collect();
        let newly = event.unknown.without(good).without(doubted).without(sensor.faulted);
        self.edit_doubts(id, |doubts| {
            doubts.retain(|(attr, _)| !good.contains(*attr));
            doubts.extend(newly.iter().map(|attr| (attr, now.tick + FAULT_GRACE)));
        });
    }

    pub(super) fn edit_doubts(&mut self, id: SensorId, edit: impl FnOnce(&mut Vec<(Attr, Tick)>)) {
        let doubts = &mut self.sensors[id.index()].doubted;
        let first_due = |doubts: &[(Attr, Tick)]| doubts.iter().map(|doubt| doubt.1).min();
        let before = first_due(doubts);
        edit(doubts);
        self.timers.reset(Timer::Fault(id), before, first_due(doubts));
    }

    fn clear_doubts(&mut self, id: SensorId) {
        self.edit_doubts(id, Vec::clear);
    }

    pub(super) fn forget_doubted(&mut self, now: Now, id: SensorId) {
        let mut expired = AttrSet::EMPTY;
        self.edit_doubts(id, |doubts| {
            expired =
                doubts.extract_if(.., |doubt| doubt.1 <= now.tick).map(|doubt| doubt.0).collect();
        });
        let loss = Loss { reason: Reason::Fault, attrs: expired.union(AttrSet::of(Attr::FAULTY)) };
        self.lose(id, loss, |sensor| {
            expired.iter().for_each(|attr| sensor.state.unset(attr));
            sensor.faulted = sensor.faulted.union(expired);
            sensor.state.set(Attr::FAULTY, &Value::Bool(true));
        });
    }
}
