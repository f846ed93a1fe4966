//! Adding, replacing and removing profiles while events flow.

use std::sync::Arc;

use smallvec::SmallVec;

use super::alert::Alert;
use super::compact::Alerts;
use super::gate::Test;
use super::scopes::{ScopeList, is_within};
use super::{GateId, Gateway, Identity, Kind, ProfileId, Reason, SensorId, Watcher};
use crate::engine::{Condition, Engine, Scope};
use crate::event::{Name, Zone};
use crate::profile::{Notify, Profile, ProfileKey};
use crate::time::{Now, Span};

/// A profile in force.
pub(super) struct Slot {
    pub profile: Arc<Profile>,
    pub scopes: ScopeList,
    /// Those of its `while` entries in order, then that of `during`.
    pub gates: SmallVec<[GateId; 4]>,
    pub alerts: Alerts,
    /// How many of the alerts are raised.
    pub raised: u32,
    pub paused: bool,
    /// Whether no gate or pause was in the way when its alerts were last settled.
    pub clear: bool,
}

/// An alert from an earlier version of a profile, or from an earlier run.
pub(super) struct Inherited {
    pub sensor: SensorId,
    /// Where the sensor was then, which is all that its ending may tell.
    pub identity: Arc<Identity>,
    pub alert: Alert,
    pub fingerprint: u32,
}

pub(super) type Estate = std::collections::BTreeMap<ProfileKey, Vec<Inherited>>;

impl Gateway {
    pub fn profile(&self, key: &str) -> Option<&Arc<Profile>> {
        self.profile_ids.get(key).map(|id| &self.profiles[id.index()].profile)
    }

    /// The profiles in force, in order of key.
    pub fn profiles(&self) -> impl ExactSizeIterator<Item = &Arc<Profile>> {
        self.profile_ids.values().map(|id| &self.profiles[id.index()].profile)
    }

    pub fn profiles_of(&self, occupant: &str) -> impl Iterator<Item = &Arc<Profile>> {
        let ids = self.profile_ids.range(ProfileKey::range_of(occupant));
        ids.map(|(_, id)| &self.profiles[id.index()].profile)
    }

    /// Removes some profiles and adds or replaces others, as one step.
    ///
    /// A profile that is unchanged is left alone. One that is changed stays raised, without a
    /// word, wherever it still holds; its other alerts lapse as removed.
    pub fn edit_profiles(
        &mut self,
        now: Now,
        remove: &[ProfileKey],
        put: impl IntoIterator<Item = Arc<Profile>>,
    ) {
        self.advance(now);
        self.install(now, remove, put, Estate::new());
    }

    /// The same while sensors change their zones. No new profile meets a sensor where it was, and
    /// no old one where it is going.
    pub fn rearrange(
        &mut self,
        now: Now,
        zones: &[(Name, Option<Zone>)],
        remove: &[ProfileKey],
        put: Vec<Arc<Profile>>,
    ) {
        self.advance(now);
        let mut estate = Estate::new();
        if zones.iter().any(|(name, zone)| self.out_of_place(name, zone.as_ref()).is_some()) {
            remove.iter().for_each(|key| self.withdraw(key, &mut estate));
            for profile in &put {
                if self.profile(profile.key.as_str()) != Some(profile) {
                    self.withdraw(&profile.key, &mut estate);
                }
            }
            self.move_sensors(now, zones);
        }
        self.install(now, remove, put, estate);
    }

    pub(super) fn install(
        &mut self,
        now: Now,
        remove: &[ProfileKey],
        put: impl IntoIterator<Item = Arc<Profile>>,
        mut estate: Estate,
    ) {
        remove.iter().for_each(|key| self.withdraw(key, &mut estate));
        for profile in put {
            if self.profile(profile.key.as_str()) == Some(&profile) {
                continue;
            }
            self.withdraw(&profile.key, &mut estate);
            let inherited = estate.remove(&profile.key).unwrap_or_default();
            let id = self.enlist(now, profile);
            if inherited.iter().any(|old| old.alert != Alert::Blocked) {
                self.trust_mirrors(id);
            }
            inherited.into_iter().for_each(|alert| self.inherit(now, id, alert));
            self.settle(now);
        }
        self.stream.push(super::Change::ProfilesEdited);
        for (key, alerts) in estate {
            alerts.iter().for_each(|alert| self.disinherit(now, &key, alert, Reason::Removed));
        }
        for key in remove.iter().filter(|key| !self.profile_ids.contains_key(*key)) {
            self.pauses.set(key.as_str(), None, &mut self.unsaved);
        }
    }

    fn enlist(&mut self, now: Now, profile: Arc<Profile>) -> ProfileId {
        let tests =
            profile.whiles.iter().map(Test::from).chain(profile.during.clone().map(Test::During));
        let gates = tests.map(|test| self.acquire_gate(now, test)).collect();
        let scopes = self.scopes.watch(&profile.area, &mut self.sensors);
        let id = ProfileId::at(self.profiles.vacant_key());
        self.index(id, &profile, &scopes, Engine::insert);
        self.pin_values(&scopes);
        if profile.notify == Notify::Changes {
            let mut pairs = std::mem::take(&mut self.step.pairs);
            pairs.extend(
                self.sensors_meeting(&scopes, profile.when.condition()).map(|sensor| (id, sensor)),
            );
            self.step.pairs = pairs;
        }
        let paused = self.pauses.end_for(&profile).is_some();
        if paused {
            self.restated.insert(profile.key.clone());
        }
        self.remote.note_profile(&profile, paused, true, &mut self.stream);
        self.profile_ids.insert(profile.key.clone(), id);
        let alerts = Alerts::default();
        self.profiles.insert(Slot {
            profile,
            scopes,
            gates,
            alerts,
            raised: 0,
            paused,
            clear: false,
        });
        id
    }

    /// Takes a profile out of force, and leaves its alerts to a successor.
    fn withdraw(&mut self, key: &ProfileKey, estate: &mut Estate) {
        let Some(id) = self.profile_ids.remove(key) else { return };
        let slot = &self.profiles[id.index()];
        let fingerprint = slot.profile.fingerprint();
        let inherit = |(sensor, alert): (SensorId, Alert)| Inherited {
            sensor,
            identity: self.sensors[sensor.index()].identity.clone(),
            alert,
            fingerprint,
        };
        let alerts: Vec<_> = slot.alerts.iter().map(inherit).collect();
        for alert in &alerts {
            self.place_alert(id, alert.sensor, None);
            self.sensors[alert.sensor.index()].lingering.remove(&id);
            self.remote.set_trial(id, alert.sensor, false);
        }
        estate.insert(key.clone(), alerts);

        let slot = self.profiles.remove(id.index());
        self.remote.note_profile(&slot.profile, slot.paused, false, &mut self.stream);
        if slot.paused {
            self.restated.insert(key.clone());
        }
        self.index(id, &slot.profile, &slot.scopes, |engine, scope, id, condition| {
            engine.remove(scope, id, condition);
        });
        self.scopes.unwatch(&slot.profile.area, &mut self.sensors);
        slot.gates.into_iter().for_each(|gate| self.release_gate(gate));
    }

    /// Applies `edit` to each entry that a profile has in the engines.
    fn index(
        &mut self,
        id: ProfileId,
        profile: &Profile,
        scopes: &[Scope],
        edit: impl Fn(&mut Engine, Scope, crate::engine::Id, &Condition),
    ) {
        let engine = match profile.notify {
            Notify::Changes => &mut self.crossings,
            Notify::Every => &mut self.every,
        };
        for scope in scopes {
            edit(engine, *scope, Watcher::When(id).into(), profile.when.condition());
            if let Some(until) = &profile.until {
                edit(engine, *scope, Watcher::Until(id).into(), until.condition());
            }
        }
    }

    fn inherit(&mut self, now: Now, id: ProfileId, old: Inherited) {
        let (slot, sensor) = (&self.profiles[id.index()], &self.sensors[old.sensor.index()]);
        let profile = &slot.profile;
        let watches = profile.notify == Notify::Changes && is_within(sensor, &slot.scopes);
        let same_rules = old.fingerprint == profile.fingerprint();
        let on_trial = !same_rules && !sensor.is_exact();
        let still_raised = old.alert.raised_since().is_some()
            && (on_trial || profile.when.condition().matches(sensor.state.point()))
            && self.gates.obstacle(slot).is_none();
        if !watches || !(same_rules || still_raised) {
            return self.disinherit(now, &profile.key.clone(), &old, Reason::Removed);
        }
        if same_rules && self.has_missed_a_break(now, profile, old.alert) {
            return self.disinherit(now, &profile.key.clone(), &old, Reason::Schedule);
        }
        let alert = match old.alert {
            // The last reminder sent was one interval before the next; the interval may be new.
            Alert::Raised { since, reminder } => {
                Alert::raised(since, profile.repeat, now.tick.min(reminder - Span(1)))
            }
            Alert::Quiet { since, acknowledged: false } => {
                Alert::raised(since, profile.repeat, now.tick)
            }
            other => other,
        };
        self.remote.set_trial(id, old.sensor, on_trial);
        if same_rules && alert == old.alert {
            self.place_alert(id, old.sensor, Some(alert));
        } else {
            self.set_alert(id, old.sensor, Some(alert));
        }
        self.step.pairs.push((id, old.sensor));
    }

    /// Whether `during` has ended since an alert began, as it can while the gateway is down.
    fn has_missed_a_break(&self, now: Now, profile: &Profile, alert: Alert) -> bool {
        let began = match alert {
            Alert::Pending { due } => Some(due - profile.hold),
            other => other.raised_since(),
        };
        let restarted = began.filter(|_| now.tick == self.unsaved.restored_at);
        restarted.zip(profile.during.as_ref()).is_some_and(|(began, during)| {
            during.breaks_between(now.at(began).wall, now.wall, &self.settings.timezone)
        })
    }

    fn disinherit(&mut self, now: Now, key: &ProfileKey, old: &Inherited, reason: Reason) {
        let identity = old.identity.clone();
        if old.alert != Alert::Blocked {
            self.unsaved.note_ended(key, &identity);
        }
        if old.alert.raised_since().is_some() {
            self.restated.extend(self.unsaved.is_kept.then(|| key.clone()));
            let ending = self.notification(now, Kind::Lapsed(reason), key.clone(), identity);
            self.stream.push(super::Change::Notification(ending));
        }
    }

    pub(super) fn sensors_meeting<'a>(
        &'a self,
        scopes: &'a [Scope],
        condition: &'a Condition,
    ) -> impl Iterator<Item = SensorId> + 'a {
        let meets = |id: &SensorId| {
            let sensor = &self.sensors[id.index()];
            (sensor.is_exact() || self.remote.trusts_mirrors)
                && condition.matches(sensor.state.point())
        };
        self.scopes.members(scopes).filter(meets)
    }
}
