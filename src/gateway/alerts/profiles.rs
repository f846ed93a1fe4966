//! Adding, replacing and removing profiles while events flow.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::alert::Alert;
use super::computing::EngineEdit;
use super::gates::Test;
use super::packed::AlertMap;
use super::record::{CarriedAlert, CarriedAlerts, delete_alert};
use super::terms::Occasion;
use super::{ActiveProfile, Alerts, Context, Owner};
use crate::engine::Scope;
use crate::gateway::alert_id::AlertId;
use crate::gateway::ids::ProfileId;
use crate::gateway::notification::{Kind, Notification, Reason};
use crate::gateway::remote::Interest;
use crate::gateway::stream::Change;
use crate::profile::{Clause, Notify, Profile, ProfileKey};
use crate::time::Span;

impl ActiveProfile {
    /// What the links are told of it, if it names other gateways.
    pub(super) fn interest(&self, in_force: bool) -> Option<Interest> {
        Interest::concerns(&self.profile).then(|| Interest {
            profile: self.profile.clone(),
            paused: self.paused,
            in_force,
        })
    }
}

impl Alerts {
    /// Holds the alerts of an earlier run for the next [`Alerts::edit`].
    pub fn carry(&mut self, alerts: CarriedAlerts) {
        self.carried = alerts;
    }

    /// How the profiles about other gateways have changed since the last call, in order.
    pub fn take_interests(&mut self) -> Vec<Interest> {
        std::mem::take(&mut self.interests)
    }

    /// All profiles about other gateways.
    pub fn interests(&self) -> impl Iterator<Item = Interest> + '_ {
        self.profiles.iter().filter_map(|(_, active)| active.interest(true))
    }

    pub fn track_edits(&mut self) {
        self.tracked = Some(BTreeMap::new());
    }

    /// Ends the tracking. Returns the profiles that differ now, each as it was and as it is.
    pub fn take_edits(&mut self) -> Vec<[Option<Arc<Profile>>; 2]> {
        let tracked = self.tracked.take().into_iter().flatten();
        let versions = tracked.map(|(key, before)| [before, self.profile(key.as_str()).cloned()]);
        versions.filter(|[before, after]| before != after).collect()
    }

    fn track(&mut self, key: &ProfileKey, before: Option<&Arc<Profile>>) {
        if let Some(tracked) = &mut self.tracked {
            tracked.entry(key.clone()).or_insert_with(|| before.cloned());
        }
    }

    /// Takes out of `profiles` those that are in force as they are, and returns the keys in force
    /// that it does not have. Most are known by their address, which spares looking at them.
    pub fn compare(&self, profiles: &mut Vec<Arc<Profile>>) -> Vec<ProfileKey> {
        let in_force = self.profiles.iter().map(|(_, it)| (Arc::as_ptr(&it.profile), &it.profile));
        let mut unmatched = foldhash::HashMap::from_iter(in_force);
        profiles.retain(|profile| unmatched.remove(&Arc::as_ptr(profile)).is_none());
        profiles.retain(|profile| {
            let Some(earlier) = self.profile(profile.key.as_str()) else { return true };
            unmatched.remove(&Arc::as_ptr(earlier));
            earlier != profile
        });
        let mut gone = Vec::from_iter(unmatched.into_values().map(|it| it.key.clone()));
        gone.sort_unstable();
        gone
    }

    /// Removes some profiles and adds or replaces others.
    pub fn edit(&mut self, remove: &[ProfileKey], put: Vec<Arc<Profile>>, context: &mut Context) {
        remove.iter().for_each(|key| self.withdraw(key, context));
        if self.terms.is_some() {
            self.work_out(Occasion::Edit, context);
            self.settle(context);
        }
        for profile in put {
            if self.profile(profile.key.as_str()) == Some(&profile) {
                continue;
            }
            self.withdraw(&profile.key, context);
            let carried = self.carried.remove(&profile.key).unwrap_or_default();
            let id = self.activate(profile, context);
            if carried.iter().any(|old| old.alert.is_stored()) {
                self.open_gates_by_last_known(id, context.sensors);
            }
            carried.into_iter().for_each(|old| self.take_over(id, old, context));
            self.settle(context);
        }
        for (key, alerts) in std::mem::take(&mut self.carried) {
            alerts
                .into_iter()
                .for_each(|old| self.end_carried(&key, old, Reason::Removed, context));
        }
        self.drop_unused_terms(context);
        context.effects.stream.push(Change::ProfilesEdited);
    }

    fn activate(&mut self, profile: Arc<Profile>, context: &mut Context) -> ProfileId {
        self.track(&profile.key, None);
        self.demand(&profile);
        let tests =
            profile.whiles.iter().map(Test::from).chain(profile.during.clone().map(Test::During));
        let gates = tests.map(|test| self.acquire_gate(test, context)).collect();
        let scopes = self.scopes.watch_subjects(&profile.area, profile.per.as_ref());
        let id = ProfileId(self.profiles.vacant_key() as u32);
        self.edit_engines(id, &profile, &scopes, EngineEdit::Insert);
        self.save_exact_values(&scopes, profile.until.iter().chain([&profile.when]), context);
        if profile.notify == Notify::Changes {
            let meeting = self.meeting(&scopes, &profile.when, context.sensors);
            self.step.pairs.extend(meeting.into_iter().map(|sensor| (id, sensor)));
        }
        let paused = self.pauses.end_for(&profile).is_some();
        if paused {
            context.effects.note_profile_state(&profile.key);
        }
        self.by_key.insert(profile.key.clone(), id);
        self.trouble_watchers += usize::from(profile.watches_troubles());
        let alerts = AlertMap::default();
        let active = ActiveProfile {
            profile,
            scopes,
            gates,
            alerts,
            raised: 0,
            paused,
            was_unobstructed: false,
        };
        self.interests.extend(active.interest(true));
        self.profiles.insert(active);
        id
    }

    /// Takes a profile out of force. Its alerts are carried until the end of the next
    /// [`Alerts::edit`], for a successor to take over.
    pub fn withdraw(&mut self, key: &ProfileKey, context: &mut Context) {
        let Some(id) = self.by_key.remove(key) else { return };
        let ActiveProfile { profile, alerts, .. } = &self.profiles[id.index()];
        let (fingerprint, priority) = (profile.fingerprint(), profile.priority);
        let carried = alerts.iter().map(|(sensor, alert)| {
            let identity = context.sensors.identity(sensor).clone();
            CarriedAlert { sensor, identity, alert, fingerprint, priority }
        });
        let carried: Vec<_> = carried.collect();
        for old in &carried {
            self.place_alert(id, old.sensor, None, context.effects);
            self.watched[old.sensor].awaiting_until.remove(&id);
            self.unconfirmed.remove(&(old.sensor, id));
        }
        self.carried.insert(key.clone(), carried);

        let active = self.profiles.remove(id.index());
        self.track(key, Some(&active.profile));
        self.interests.extend(active.interest(false));
        self.trouble_watchers -= usize::from(active.profile.watches_troubles());
        if active.paused {
            context.effects.note_profile_state(key);
        }
        self.edit_engines(id, &active.profile, &active.scopes, EngineEdit::Remove);
        self.scopes.unwatch_subjects(&active.profile.area, active.profile.per.as_ref());
        self.release(&active.profile);
        active.gates.into_iter().for_each(|id| self.release_gate(id, &mut context.effects.timers));
    }

    fn edit_engines(
        &mut self,
        id: ProfileId,
        profile: &Profile,
        scopes: &[Scope],
        edit: EngineEdit,
    ) {
        self.edit_engine(edit, (profile.notify, Owner::When(id)), scopes, &profile.when);
        if let Some(until) = &profile.until {
            self.edit_engine(edit, (profile.notify, Owner::Until(id)), scopes, until);
        }
    }

    /// The bounds of new clauses in these scopes may lie between a saved value and the true one.
    pub(super) fn save_exact_values<'a>(
        &mut self,
        scopes: &[Scope],
        clauses: impl IntoIterator<Item = &'a Arc<Clause>>,
        context: &mut Context,
    ) {
        if !context.effects.is_saving() {
            return;
        }
        let computes = clauses.into_iter().any(|clause| !clause.terms().is_empty());
        let mut terms =
            self.terms.as_mut().filter(|_| computes && context.now.tick != context.started);
        for id in self.scopes.members(scopes) {
            terms.iter_mut().for_each(|terms| terms.outdate_record(id));
            if terms.is_some() || !context.sensors.state(id).is_saved() {
                context.effects.save_sensor(id);
            }
        }
    }

    /// Gives a carried alert to the profile now in force, or ends it if it no longer holds.
    fn take_over(&mut self, id: ProfileId, old: CarriedAlert, context: &mut Context) {
        let (active, sensors, now) =
            (&self.profiles[id.index()], context.sensors, context.now.tick);
        let profile = &active.profile;
        let watches =
            profile.notify == Notify::Changes && self.scopes.contains(&active.scopes, old.sensor);
        let has_same_rules = old.fingerprint == profile.fingerprint();
        let is_unconfirmed = !has_same_rules && !sensors.is_current(old.sensor);
        let is_still_raised = old.alert.raised_since().is_some()
            && (is_unconfirmed || self.meets(old.sensor, &profile.when, sensors))
            && self.obstacle(active).is_none()
            && self.closed_in_zone(active, old.sensor, sensors).is_none();
        if !watches || !(has_same_rules || is_still_raised) {
            return self.end_carried(&profile.key.clone(), old, Reason::Removed, context);
        }
        if has_same_rules && has_missed_a_break(profile, old.alert, context) {
            return self.end_carried(&profile.key.clone(), old, Reason::Schedule, context);
        }
        let alert = match old.alert {
            // The last reminder sent was one interval before the next; the interval may be new.
            Alert::Raised { since, reminder } => {
                Alert::raised(since, profile.repeat, now.min(reminder - Span(1)))
            }
            Alert::RaisedWithoutReminder { since, acknowledged: false } => {
                Alert::raised(since, profile.repeat, now)
            }
            other => other,
        };
        if is_unconfirmed {
            self.unconfirmed.insert((old.sensor, id));
        }
        if has_same_rules && alert == old.alert && old.priority == profile.priority {
            self.place_alert(id, old.sensor, Some(alert), context.effects);
        } else {
            self.set_alert(id, old.sensor, Some(alert), context);
        }
        self.follow_escalation(id, old.sensor, context);
        self.resume_folded(id, old.sensor, context);
        self.step.pairs.push((id, old.sensor));
    }

    fn end_carried(
        &mut self,
        key: &ProfileKey,
        old: CarriedAlert,
        reason: Reason,
        context: &mut Context,
    ) {
        if old.alert.is_stored() {
            delete_alert(key, &old.identity, context.effects);
        }
        if let Some(since) = old.alert.raised_since() {
            context.effects.note_profile_state(key);
            let alert = AlertId::of(key.id(), &old.identity, since);
            let mut ending =
                Notification::new(context.now, Kind::Lapsed(reason), key.clone(), old.identity);
            (ending.priority, ending.alert) = (old.priority, Some(alert));
            ending.cause = self.folded.get(key, alert).map(|folded| folded.cause.clone());
            self.tell(ending, context);
        }
    }
}

/// Whether `during` has ended since an alert began, as it can while the gateway is down.
fn has_missed_a_break(profile: &Profile, alert: Alert, context: &Context) -> bool {
    let (now, timezone) = (context.now, &context.sensors.settings.timezone);
    let began = match alert {
        Alert::Pending { due } => Some(due - profile.hold),
        other => other.raised_since(),
    };
    let began = began.filter(|_| now.tick == context.started).map(|began| now.at(began).wall);
    let schedule = profile.during.as_ref();
    began
        .zip(schedule)
        .is_some_and(|(began, during)| during.breaks_between(began, now.wall, timezone))
}
