//! What lies behind a site's decoders, and how events enter it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::budget::WriteBudgets;
use super::own::OwnProfiles;
use crate::config::Config;
use crate::decode::{Overdue, Refusal, Sink};
use crate::event::{AttrSet, Event, Name, Zone};
use crate::gateway::{ChangeStream, Gateway, Kind};
use crate::profile::{Profile, ProfileKey};
use crate::sensors::{Cause, Registry, SensorId, SourceId};
use crate::time::{Now, Tick};

const TOO_NOISY: &str = "it notifies too often, and comes back by itself in an hour or more; \
                         `for` or `until` would calm it";

pub(super) struct Core {
    pub config: Config,
    pub gateway: Gateway,
    pub own: OwnProfiles,
    pub budgets: WriteBudgets,
}

struct CoreSink<'a, F> {
    core: &'a mut Core,
    refused: F,
}

impl Core {
    /// For live input, whose refusals the intake counts and logs by itself.
    pub fn sink(&mut self) -> impl Sink {
        self.sink_with(|_| ())
    }

    pub fn sink_with(&mut self, refused: impl FnMut(&Refusal)) -> impl Sink {
        CoreSink { core: self, refused }
    }

    /// The intake must have forgotten the sensor first.
    pub fn retire(&mut self, now: Now, id: SensorId) {
        let sensor = self.gateway.registry().identity(id).clone();
        self.gateway.retire(now, id);
        if sensor.is_local() {
            self.end_profiles_outside_grant(now, &sensor.name, None);
        }
    }

    /// Ends the profiles that name a sensor whose zone is not granted to their owners.
    pub fn end_profiles_outside_grant(&mut self, now: Now, sensor: &Name, zone: Option<&Zone>) {
        for key in self.own.naming(sensor).to_vec() {
            if !self.own.has_ended(key.as_str())
                && !self.config.occupants.grant(key.occupant()).covers(zone)
            {
                let why = format!("sensor {sensor} is no longer in a granted zone");
                self.own.end(now.tick, &key, why);
                self.gateway.edit_profiles(now, &[key], []);
            }
        }
    }

    /// Brings back the profiles that ended when a sensor left their grant, if it has returned.
    fn readmit_profiles(&mut self, now: Now, sensor: &Name) {
        let mut keys = self.own.naming(sensor).to_vec();
        keys.retain(|key| self.own.has_ended(key.as_str()) && !self.budgets.is_held_back(key));
        self.judge_again(now, keys);
    }

    /// Parses these occupants' own profiles again, and puts in force those that are allowed.
    fn judge_again(&mut self, now: Now, keys: Vec<ProfileKey>) {
        let Core { config, gateway, own, .. } = self;
        let mut reader = config.profile_reader();
        for key in keys {
            let is_taken =
                own.has_ended(key.as_str()) && gateway.view().profile(key.as_str()).is_some();
            let zone_of = |sensor: &Name| gateway.view().zone_of(sensor).cloned();
            let profile = own.judge(now, &key, is_taken, &mut reader, config, &zone_of);
            gateway.edit_profiles(now, &[], profile);
        }
    }

    /// Charges occupants for the notifications of their own profiles, which are about to be
    /// committed, and holds back the profiles that they cannot pay for.
    #[inline]
    pub fn charge_for(&mut self, changes: &ChangeStream) {
        if changes.notification_count() == 0 {
            return;
        }
        // For each profile: how many notifications, and how many of them are reminders.
        let mut counts = BTreeMap::<&ProfileKey, (u32, u32)>::new();
        for it in changes.notifications().filter(|it| self.own.text(it.profile.as_str()).is_some())
        {
            let (all, reminders) = counts.entry(&it.profile).or_default();
            (*all, *reminders) = (*all + 1, *reminders + u32::from(it.kind == Kind::Reminder));
        }
        let (now, sharers) = (self.gateway.now(), counts.len() as u32);
        for (key, (all, reminders)) in counts {
            if self.budgets.charge_notifications(now.tick, key, all, sharers) {
                continue;
            }
            match self.gateway.view().profile(key.as_str()).filter(|_| reminders > 0) {
                Some(profile) => {
                    tracing::warn!(
                        "profile {key} sends too many reminders, and goes without for a while"
                    );
                    let profile = Profile { repeat: None, ..Profile::clone(profile) };
                    self.gateway.edit_profiles(now, &[], [Arc::new(profile)]);
                }
                None => {
                    self.own.end(now.tick, key, TOO_NOISY.to_owned());
                    self.gateway.edit_profiles(now, std::slice::from_ref(key), []);
                }
            }
        }
    }

    pub fn release_held_profiles(&mut self, now: Now) {
        let keys = self.budgets.release(now.tick);
        self.judge_again(now, keys);
    }
}

impl<F: FnMut(&Refusal)> Sink for CoreSink<'_, F> {
    #[inline]
    fn registry(&mut self) -> &mut Registry {
        self.core.gateway.registry_mut()
    }

    #[inline]
    fn event(&mut self, now: Now, id: SensorId, event: &Event, measured: Option<&Event>) {
        let (core, sensor, zone) = (&mut *self.core, &event.sensor, event.zone.as_ref());
        let is_named = zone.is_some() && !core.own.naming(sensor).is_empty();
        // An occupant's profile must not meet the sensor while that is outside their grant.
        let moves = is_named && core.gateway.view().zone_of(sensor) != zone;
        if moves {
            core.end_profiles_outside_grant(now, sensor, zone);
        }
        core.gateway.apply_to(now, id, event, measured);
        if moves {
            core.readmit_profiles(now, sensor);
        }
    }

    fn wants_measured(&self) -> bool {
        self.core.gateway.streams_readings()
    }

    fn unplugged(&mut self, now: Now, id: SensorId) {
        let name = self.registry().identity(id).name.clone();
        self.core.gateway.unplugged(now, &name);
    }

    fn down(&mut self, cause: Cause, sensors: Vec<SensorId>) {
        self.core.gateway.set_down(cause, sensors);
    }

    fn up(&mut self, now: Now, cause: &Cause) {
        self.core.gateway.advance(now);
        self.core.gateway.set_up(now, cause);
    }

    fn expire(&mut self, now: Now, id: SensorId, overdue: Overdue) {
        self.core.gateway.expire(now, id, overdue);
    }

    fn withdraw(&mut self, now: Now, id: SensorId, attrs: AttrSet) {
        self.core.gateway.withdraw(now, id, attrs);
    }

    fn retire(&mut self, now: Now, id: SensorId) {
        self.core.retire(now, id);
    }

    fn refused(&mut self, refusal: &Refusal) {
        (self.refused)(refusal);
    }

    #[inline]
    fn awaits_backlog(&self) -> bool {
        self.core.gateway.awaits_backlog()
    }

    fn backdate(&mut self, now: Now, source: SourceId, id: SensorId, time: Tick) -> Option<Now> {
        let feed = self.registry().feed(source)?.clone();
        self.core.gateway.backdate(now, &feed, Some(id), time)
    }

    fn must_be_saved(&mut self, id: SensorId, partial: &Event) -> bool {
        self.core.gateway.would_be_saved(id, partial)
    }
}
