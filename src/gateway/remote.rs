//! The core's side of links: what it tells other gateways, and its mirrors of their sensors.
//!
//! A mirror is brought up to date only when its sensor crosses a bound that was asked for, so its
//! values say nothing about a newer condition. A new profile therefore meets a mirror only with
//! that sensor's next step, which the links then ask for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::gate::Test;
use super::scopes::is_within;
use super::sensor::{Identity, Loss, Sensor};
use super::{Change, ChangeStream, Gateway, Kind, ProfileId, Reason, SensorId};
use crate::event::{Attr, AttrSet, Event, Name, Value};
use crate::profile::{Area, Grant, Part, Place, Profile, Reach};
use crate::saved::{Changes, Depth, Saved, Shelf};
use crate::time::{Now, Span, Tick};

/// A gateway that knows this many sensors takes on no more of others'.
pub const MAX_LINKED_SENSORS: usize = 200_000;

/// Under the name of a gateway.
const MARKS: Shelf = "mark";
/// Under `digest`.
const PROFILES: Shelf = "remote-profiles";

/// A sensor's whole state after one step, on its way from or to another gateway.
#[derive(Clone, Debug, PartialEq)]
pub struct SensorStep {
    pub sensor: Arc<Identity>,
    /// In order of attribute, except that a reading's `rain` comes last.
    pub values: SmallVec<[(Attr, Value); 6]>,
    pub stale_after: Span,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A live event that carried these attributes.
    Reading(AttrSet),
    /// These attributes were forgotten after bad values.
    Fault(AttrSet),
    /// Silence, a cached or derived event, or a change of configuration.
    Other,
    /// The sensor is retired or no longer shared. Where it is now is not to be told.
    Gone,
}

/// A profile that names other gateways has come into force, or gone out of it.
#[derive(Clone, Debug)]
pub struct Interest {
    pub profile: Arc<Profile>,
    pub paused: bool,
    pub in_force: bool,
}

/// A place in the sequence of one gateway's steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub run: u32,
    pub serial: u64,
}

#[derive(Default)]
pub(super) struct Remote {
    /// `None` while the gateway has no links.
    share: Option<Grant>,
    steps: Vec<SensorStep>,
    /// See [`Gateway::shared_revision`].
    pub revision: u64,
    interests: Vec<Interest>,
    /// Counts the profiles about other gateways that have come into force.
    epoch: u64,
    /// The sum of the digests of those in force, now and on disk.
    digest: u64,
    saved_digest: u64,
    /// Set while they are restored just as they were, so that the saved mirrors answer for them.
    pub trusts_mirrors: bool,
    /// Alerts of changed profiles, which stay raised until their mirror's next step decides.
    on_trial: BTreeSet<(SensorId, ProfileId)>,
    /// How far each gateway's steps have been applied, and whether that is yet to be saved.
    marks: BTreeMap<Box<str>, (Mark, bool)>,
    marks_moved: bool,
    marks_urgent: bool,
    /// The serial of the next notification, as of the last save.
    notified: u64,
}

/// How one sensor stands to the links.
#[derive(Default)]
pub(super) struct Linkage {
    /// Of a local sensor: other gateways may have been told of it.
    pub shared: bool,
    /// Of a shared sensor: what it reported as of the latest revision.
    listed: AttrSet,
    /// Of a mirror: its gateway has vouched for it since that last came within reach.
    vouched: bool,
    /// Of a mirror: the epoch of its latest step.
    epoch: u64,
}

impl Remote {
    pub fn note_profile(
        &mut self,
        profile: &Arc<Profile>,
        paused: bool,
        in_force: bool,
        stream: &mut ChangeStream,
    ) {
        if let Some(digest) = digest(profile) {
            self.digest =
                self.digest.wrapping_add(if in_force { digest } else { digest.wrapping_neg() });
            self.epoch += u64::from(in_force);
            if self.share.is_some() {
                let interest = Interest { profile: profile.clone(), paused, in_force };
                self.interests.push(interest.clone());
                stream.push(Change::Interest(interest));
            }
        }
    }

    pub fn set_trial(&mut self, profile: ProfileId, sensor: SensorId, on_trial: bool) {
        match on_trial {
            true => self.on_trial.insert((sensor, profile)),
            false => self.on_trial.remove(&(sensor, profile)),
        };
    }

    pub fn restore(&mut self, saved: &Saved, profiles: &[Arc<Profile>]) {
        let digests = profiles.iter().filter_map(|profile| digest(profile));
        self.saved_digest = saved.get(PROFILES, "digest").unwrap_or_default();
        self.trusts_mirrors = self.saved_digest == digests.fold(0, u64::wrapping_add);
        self.marks = saved.read(MARKS).map(|(name, mark)| (name.into(), (mark, false))).collect();
    }
}

fn is_remote(profile: &Profile) -> bool {
    profile.areas().any(|area| area.reach() != [Reach::Here])
}

/// What a profile asks of mirrors, as a number; none for one that is all local.
fn digest(profile: &Profile) -> Option<u64> {
    is_remote(profile).then(|| {
        let hash = |seed, area: &Area| xxh3_64_with_seed(area.to_string().as_bytes(), seed);
        profile.areas().fold(u64::from(profile.fingerprint()) << 8 | profile.notify as u64, hash)
    })
}

impl Sensor {
    /// Whether its state can be held against a condition that is new.
    pub(super) fn is_exact(&self) -> bool {
        self.identity.gateway.is_none() || self.is_silent()
    }
}

impl Gateway {
    /// Links the gateway, or changes what it shares. The steps that follow bring others up to date.
    pub fn share(&mut self, share: Grant) {
        if self.remote.share.replace(share).is_none() {
            let slots = self.profiles.iter().filter(|(_, slot)| is_remote(&slot.profile));
            self.remote.interests.extend(slots.map(|(_, slot)| Interest {
                profile: slot.profile.clone(),
                paused: slot.paused,
                in_force: true,
            }));
            let interests = self.remote.interests.iter().cloned();
            interests.for_each(|interest| self.stream.push(Change::Interest(interest)));
        }
        let ids: Vec<_> = self.sensors.iter().map(|(index, _)| SensorId::at(index)).collect();
        ids.into_iter().for_each(|id| self.export(id, Cause::Other, None));
    }

    /// What shared sensors have done since the last call, in order.
    pub fn take_steps(&mut self) -> Vec<SensorStep> {
        std::mem::take(&mut self.remote.steps)
    }

    /// How profiles about other gateways have changed since the last call, in order.
    pub fn take_interests(&mut self) -> Vec<Interest> {
        std::mem::take(&mut self.remote.interests)
    }

    #[inline]
    pub(super) fn export(&mut self, id: SensorId, cause: Cause, rain: Option<&Value>) {
        let Some(share) = &self.remote.share else { return };
        let sensor = &mut self.sensors[id.index()];
        let shared = cause != Cause::Gone
            && sensor.identity.gateway.is_none()
            && share.covers(sensor.identity.zone.as_ref());
        let was_shared = std::mem::replace(&mut sensor.linkage.shared, shared);
        if !was_shared && !shared {
            return;
        }
        let listed = std::mem::replace(&mut sensor.linkage.listed, sensor.reports);
        self.remote.revision += u64::from(was_shared != shared || listed != sensor.reports);
        let mut values = SmallVec::new();
        if shared {
            values.extend(sensor.state.values(sensor.state.attrs(), &self.settings.schema));
            values.extend(rain.map(|rain| (Attr::RAIN, rain.clone())));
        }
        let step = SensorStep {
            sensor: sensor.identity.clone(),
            values,
            stale_after: sensor.stale_after,
            cause: if shared { cause } else { Cause::Gone },
        };
        self.remote.steps.push(step.clone());
        self.stream.push(Change::Shared(Box::new(step)));
    }

    /// Puts a local sensor's values into the next save. What another gateway has been told must
    /// not be taken back by older values after a crash.
    pub fn pin(&mut self, sensor: &str) {
        if let Some(&id) = self.sensor_ids.get(sensor) {
            self.unsaved.note_sensor(id, &mut self.sensors[id.index()], true);
        }
    }

    /// Takes in a step of another gateway's sensor, if any profile watches it. While that gateway
    /// has `vouched` for it, its silence is left for that gateway to tell.
    pub fn mirror(&mut self, now: Now, step: &SensorStep, vouched: bool) {
        self.advance(now);
        let (key, zone) = (step.sensor.key(), step.sensor.zone.as_ref());
        if step.cause == Cause::Gone {
            self.forget(now, &key);
            return;
        }
        let known = self.sensor_ids.get(&key).copied();
        let has_zone = |id: SensorId| self.sensors[id.index()].identity.zone.is_some();
        let id = match known {
            // Only a sensor that was retired and came back can have lost its zone.
            Some(id) if zone.is_none() && has_zone(id) => {
                self.forget(now, &key);
                return self.mirror(now, step, vouched);
            }
            Some(id) => id,
            None if self.sensors.len() >= MAX_LINKED_SENSORS => return,
            None if self.scopes.is_watched(&step.sensor) => self.add_sensor((*step.sensor).clone()),
            None => return,
        };
        if let Cause::Reading(carried) = step.cause {
            let mut event = Event::new(step.sensor.name.clone());
            event.set_zone(zone);
            for (attr, value) in step.values.iter().filter(|(attr, _)| carried.contains(*attr)) {
                _ = event.values.set(*attr, value.clone());
            }
            self.report_reading(id, &event, None);
        }
        let sensor = &mut self.sensors[id.index()];
        let lasting = || step.values.iter().filter(|(attr, _)| *attr != Attr::RAIN);
        let attrs: AttrSet = lasting().map(|(attr, _)| *attr).collect();
        let loss = loss_in(step, sensor, sensor.state.attrs().without(attrs));
        let is_silent = step.values.contains(&(Attr::ONLINE, Value::Bool(false)));
        if matches!(step.cause, Cause::Reading(_)) {
            sensor.heard = Some(now.tick);
        }
        (sensor.stale_after, sensor.linkage.vouched) = (step.stale_after, vouched);
        sensor.reports = sensor.reports.union(attrs.without(AttrSet::HEALTH));
        sensor.loss = loss;
        self.set_silence(id, (!vouched && !is_silent).then(|| now.tick + step.stale_after));
        self.shift(id, zone, |sensor| {
            sensor.state.clear();
            lasting().for_each(|(attr, value)| sensor.state.set(*attr, value));
        });
        if loss.is_some() {
            self.step.bereft.push(id);
            self.note_lingering(id);
        }
        let sensor = &mut self.sensors[id.index()];
        let is_first_look = sensor.linkage.epoch < self.remote.epoch;
        self.unsaved.note_sensor(id, sensor, is_first_look || loss.is_some());
        self.catch_up(id);
        self.settle(now);
        if let Cause::Reading(carried) = step.cause {
            let rain = step.values.iter().find(|(attr, _)| *attr == Attr::RAIN);
            self.match_every(now, id, carried, rain.map(|(_, rain)| rain));
        }
        if self.sensors[id.index()].scopes.is_empty() {
            self.forget(now, &key);
        }
    }

    /// Shows a mirror's new state to the profiles that have come since its last.
    pub(super) fn catch_up(&mut self, id: SensorId) {
        let sensor = &mut self.sensors[id.index()];
        if sensor.identity.gateway.is_none() || sensor.linkage.epoch == self.remote.epoch {
            return;
        }
        sensor.linkage.epoch = self.remote.epoch;
        let mut watchers = Vec::new();
        self.crossings.matches(&sensor.scopes, sensor.state.point(), &mut watchers);
        watchers.into_iter().for_each(|watcher| self.note(id, watcher.into()));
        let tried = self.remote.on_trial.range((id, ProfileId(0))..=(id, ProfileId(u32::MAX)));
        self.step.pairs.extend(tried.map(|(sensor, profile)| (*profile, *sensor)));
    }

    /// Whether an alert is on trial and must wait. One whose trial goes against it is ended.
    #[inline]
    pub(super) fn awaits_mirror(&mut self, now: Now, profile: ProfileId, id: SensorId) -> bool {
        if !self.remote.on_trial.contains(&(id, profile)) {
            return false;
        }
        let (slot, sensor) = (&self.profiles[profile.index()], &self.sensors[id.index()]);
        if sensor.linkage.epoch < self.remote.epoch && self.gates.obstacle(slot).is_none() {
            return true;
        }
        self.remote.set_trial(profile, id, false);
        let holds = slot.profile.when.condition().matches(sensor.state.point());
        if sensor.loss.is_none() && !(holds && is_within(sensor, &slot.scopes)) {
            self.set_alert(profile, id, None);
            self.notify(now, Kind::Lapsed(Reason::Removed), profile, id);
        }
        false
    }

    /// Lets the mirrors as they stand speak for the `while` entries of a profile that was in force
    /// before, so that a restart or an edit ends nothing.
    pub(super) fn trust_mirrors(&mut self, profile: ProfileId) {
        for id in self.profiles[profile.index()].gates.clone() {
            let gate = &self.gates[id];
            if !matches!(&gate.test, Test::While(area, _) if area.reach() != [Reach::Here]) {
                continue;
            }
            let members: Vec<_> = self.scopes.members(&gate.scopes).collect();
            members.into_iter().for_each(|sensor| self.witness(id, sensor));
            self.gates[id].open = !self.gates[id].witnesses.is_empty();
        }
    }

    fn mirrors_of(&self, gateway: &Name) -> Vec<SensorId> {
        let reach = Reach::Gateway(Box::new(gateway.clone()));
        self.scopes.members_of(&Place { reach, part: Part::Everywhere }).collect()
    }

    /// A gateway has been out of reach `since` then, so its sensors' silence runs from there.
    pub fn cut_off(&mut self, now: Now, gateway: &Name, since: Tick) {
        for id in self.mirrors_of(gateway) {
            let sensor = &mut self.sensors[id.index()];
            if std::mem::take(&mut sensor.linkage.vouched) && !sensor.is_silent() {
                let silent_at = (since + sensor.stale_after).max(now.tick);
                self.set_silence(id, Some(silent_at));
            }
        }
    }

    pub fn has_mirrors_of(&self, gateway: &Name) -> bool {
        !self.mirrors_of(gateway).is_empty()
    }

    /// A gateway has told all it has: the mirrors for which it did not vouch are of nothing.
    pub fn forget_unvouched(&mut self, now: Now, gateway: &Name) {
        let mirrors = self.mirrors_of(gateway);
        self.forget_mirrors(now, mirrors, |sensor| !sensor.linkage.vouched);
    }

    /// Drops the mirrors of the gateways that no link can lead to any more.
    pub fn retain_mirrors(&mut self, now: Now, is_linked: impl Fn(&Name) -> bool) {
        let all = self.sensors.iter().map(|(index, _)| SensorId::at(index)).collect();
        self.forget_mirrors(now, all, |it| {
            it.identity.gateway.as_ref().is_some_and(|at| !is_linked(at))
        });
    }

    /// Whether this is another gateway's sensor, and that gateway is answering for it.
    pub fn is_vouched_for(&self, key: &str) -> bool {
        self.sensor_ids.get(key).is_some_and(|id| self.sensors[id.index()].linkage.vouched)
    }

    /// Drops the mirrors in `area` that no profile watches any more.
    pub fn forget_unwatched(&mut self, now: Now, area: &Area) {
        let places = area.places().filter(|place| place.reach != Reach::Here);
        let mirrors = places.flat_map(|place| self.scopes.members_of(&place)).collect();
        self.forget_mirrors(now, mirrors, |sensor| sensor.scopes.is_empty());
    }

    fn forget_mirrors(&mut self, now: Now, ids: Vec<SensorId>, doomed: impl Fn(&Sensor) -> bool) {
        let sensors = ids.iter().map(|id| &self.sensors[id.index()]);
        let keys = sensors.filter(|sensor| doomed(sensor)).map(|sensor| sensor.identity.key());
        for key in keys.collect::<Vec<_>>() {
            self.forget(now, &key);
        }
    }

    /// How far the steps of a gateway have been applied, in this run or an earlier one.
    pub fn mark(&self, gateway: &str) -> Option<Mark> {
        self.remote.marks.get(gateway).map(|(mark, _)| *mark)
    }

    pub fn set_mark(&mut self, gateway: &str, mark: Mark) {
        self.remote.marks_moved = true;
        match self.remote.marks.get_mut(gateway) {
            Some(known) => *known = (mark, true),
            None => {
                self.remote.marks.insert(gateway.into(), (mark, true));
                self.remote.marks_urgent = true;
            }
        }
    }

    /// Marks go to disk with whatever their steps caused, and are not worth a write of their own.
    pub(super) fn save_remote(&mut self, depth: Depth, changes: &mut Changes) {
        let remote = &mut self.remote;
        if std::mem::replace(&mut remote.saved_digest, remote.digest) != remote.digest {
            changes.put(PROFILES, "digest", &remote.digest);
        }
        let has_notified = std::mem::replace(&mut remote.notified, self.next_id.serial);
        let is_due = depth == Depth::Exact
            || !changes.is_empty()
            || has_notified != remote.notified
            || remote.marks_urgent;
        if remote.marks_moved && is_due {
            (remote.marks_moved, remote.marks_urgent) = (false, false);
            for (gateway, (mark, unsaved)) in &mut remote.marks {
                if std::mem::take(unsaved) {
                    changes.put(MARKS, gateway, mark);
                }
            }
        }
    }
}

/// What a mirror loses by a step. The step that lost it may have been missed, so the values decide.
fn loss_in(step: &SensorStep, mirror: &Sensor, vanished: AttrSet) -> Option<Loss> {
    let says = |attr, flag| step.values.contains(&(attr, Value::Bool(flag)));
    let fault = |attrs: AttrSet| {
        let attrs = attrs.union(vanished).union(AttrSet::of(Attr::FAULTY));
        Some(Loss { reason: Reason::Fault, attrs })
    };
    match step.cause {
        _ if says(Attr::ONLINE, false) => {
            (!mirror.is_silent()).then_some(Loss { reason: Reason::Stale, attrs: AttrSet(!0) })
        }
        Cause::Fault(attrs) => fault(attrs),
        // A cached event can fill a sensor that has not spoken, which then has no `online`.
        _ if vanished.without(AttrSet::HEALTH).is_empty() => None,
        _ if says(Attr::FAULTY, true) => fault(vanished),
        _ => Some(Loss { reason: Reason::Stale, attrs: vanished }),
    }
}
