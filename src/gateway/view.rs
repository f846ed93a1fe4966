//! The gateway, read-only: for the status, lists, `explain`, the `state` topics and the page.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::alert_id::AlertId;
use super::alerts::{
    ActiveProfile, AlertCounts, Alerts, Explainer, Explanation, ProfileState, RaisedView, Raising,
    Unreported,
};
use super::remote::Sharing;
use super::sensors::{SensorView, Sensors};
use super::settings::Settings;
use super::silence::Silence;
use super::state::Health;
use crate::engine::Key;
use crate::event::{Attr, AttrSet, Event, Name, Origin, Value, Zone};
use crate::profile::{Area, Profile, ProfileKey, Term};
use crate::sensors::{Identity, SensorId};
use crate::time::{Now, Span};

/// The most sensors that a [`ProfileState`] lists.
const MAX_LISTED: usize = 20;

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(super) sensors: Sensors<'a>,
    pub(super) alerts: &'a Alerts,
    pub(super) sharing: Option<&'a Sharing>,
    pub(super) notified: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub profiles: usize,
    pub paused: usize,
    pub raised: usize,
    pub sensors: usize,
    pub online: usize,
    pub faulty: usize,
    pub waiting: usize,
    pub silent: usize,
    /// Since the start.
    pub notifications: u64,
}

/// One of this gateway's own sensors, as lookups see it.
#[derive(Clone, Copy, Debug)]
pub struct Listing<'a> {
    pub sensor: &'a Identity,
    pub reports: AttrSet,
    pub health: Health,
    /// Whether other gateways may see it.
    pub is_shared: bool,
}

impl<'a> View<'a> {
    pub fn settings(self) -> &'a Settings {
        self.sensors.settings
    }

    pub fn counts(self) -> Counts {
        let mut counts = Counts { notifications: self.notified, ..Counts::default() };
        for active in self.alerts.unordered() {
            counts.profiles += 1;
            counts.raised += active.raised_count();
            counts.paused += usize::from(active.is_paused());
        }
        for (_, health) in self.roster() {
            counts.sensors += 1;
            *match health {
                Health::Online => &mut counts.online,
                Health::Faulty => &mut counts.faulty,
                Health::Waiting => &mut counts.waiting,
                Health::Silent => &mut counts.silent,
            } += 1;
        }
        counts
    }

    /// Every sensor without its values, in no particular order. That is cheap even on a large site.
    pub fn roster(self) -> impl Iterator<Item = (&'a Arc<Identity>, Health)> {
        let sensors = self.sensors;
        self.ids().map(move |id| (sensors.identity(id), sensors.state(id).health()))
    }

    /// Every sensor, in no particular order.
    pub fn sensors(self, now: Now) -> impl Iterator<Item = SensorView> + 'a {
        self.ids().map(move |id| self.sensors.view(now, id))
    }

    /// The sensors that are silent or faulty.
    pub fn ailing(self, now: Now) -> impl Iterator<Item = SensorView> + 'a {
        let sensors = self.sensors;
        let ids = sensors.ids();
        ids.filter(move |id| matches!(sensors.state(*id).health(), Health::Silent | Health::Faulty))
            .map(move |id| sensors.view(now, id))
    }

    /// The sensor with this [key](Identity::key).
    pub fn sensor(self, now: Now, key: &str) -> Option<SensorView> {
        self.sensors.find(key).map(|id| self.sensors.view(now, id))
    }

    pub fn id_of(self, key: &str) -> Option<SensorId> {
        self.sensors.find(key)
    }

    /// The ids of all sensors, in order. Those that stand for troubles are in no list or count.
    pub fn ids(self) -> impl Iterator<Item = SensorId> + 'a {
        self.sensors.ids().filter(move |id| self.sensors.identity(*id).trouble().is_none())
    }

    /// `None` if the sensor has been retired.
    pub fn identity(self, id: SensorId) -> Option<&'a Arc<Identity>> {
        self.sensors.contains(id).then(|| self.sensors.identity(id))
    }

    /// `None` if the sensor has been retired.
    pub fn sensor_by_id(self, now: Now, id: SensorId) -> Option<SensorView> {
        self.sensors.contains(id).then(|| self.sensors.view(now, id))
    }

    /// The ids of the sensors in any of these areas, each once.
    pub fn ids_in<'b>(self, areas: impl Iterator<Item = &'b Area>) -> Vec<SensorId> {
        self.alerts.sensors_in(areas.flat_map(Area::places))
    }

    /// What a sensor measures, whether or not it has a value now.
    pub fn reports(self, id: SensorId) -> AttrSet {
        self.sensors.state(id).offered()
    }

    /// The attributes whose last reading was no valid value.
    pub fn invalid(self, id: SensorId) -> AttrSet {
        let state = self.sensors.state(id);
        state.faulted().union(state.pending_fault_attrs())
    }

    /// The value of a sensor's attribute, unless its last reading was no valid one.
    pub fn present_value(self, id: SensorId, attr: Attr) -> Option<Value> {
        let value = self.sensors.state(id).values().get(attr, &self.settings().schema);
        value.filter(|_| !self.invalid(id).contains(attr))
    }

    pub fn health(self, id: SensorId) -> Health {
        self.sensors.state(id).health()
    }

    pub fn heard(self, now: Now, id: SensorId) -> Option<Timestamp> {
        self.sensors.state(id).heard().map(|heard| now.at(heard).wall)
    }

    pub fn has_sensor(self, key: &str) -> bool {
        self.sensors.find(key).is_some()
    }

    /// Where one of this gateway's sensors is.
    pub fn zone_of(self, sensor: &Name) -> Option<&'a Zone> {
        self.sensors.identity(self.sensors.find(sensor)?).zone.as_ref()
    }

    /// The sensors in any of these areas, each once.
    pub fn sensors_in<'b>(
        self,
        areas: impl Iterator<Item = &'b Area>,
    ) -> impl Iterator<Item = &'a Arc<Identity>> {
        self.ids_in(areas).into_iter().map(move |id| self.sensors.identity(id))
    }

    /// This gateway's own sensors, in no particular order.
    pub fn listings(self) -> impl Iterator<Item = Listing<'a>> {
        let View { sensors, sharing, .. } = self;
        self.ids().filter(move |id| sensors.identity(*id).is_local()).map(move |id| Listing {
            sensor: sensors.identity(id),
            reports: sensors.state(id).offered(),
            health: sensors.state(id).health(),
            is_shared: sharing.is_some_and(|sharing| sharing.is_shared(id)),
        })
    }

    /// Grows when a shared sensor comes, goes, moves or reports a new attribute.
    pub fn shared_revision(self) -> u64 {
        self.sharing.map_or(0, Sharing::revision)
    }

    /// An event that gives a fresh gateway the values of this sensor, and its time of going stale.
    pub fn recap(self, now: Now, name: &Name) -> Option<Event> {
        let id = self.sensors.find(name)?;
        let state = self.sensors.state(id);
        let is_heard = matches!(state.health(), Health::Online | Health::Faulty);
        let mut event = Event {
            zone: self.sensors.identity(id).zone.clone(),
            unknown: state.faulted(),
            origin: if is_heard { Origin::Live } else { Origin::LastKnown },
            stale_after: Some(state.silent_at().map_or(Span::ZERO, |at| at - now.tick)),
            ..Event::new(name.clone())
        };
        let attrs = state.values().attrs().without(AttrSet::HEALTH);
        for (attr, value) in state.values().of(attrs, &self.settings().schema) {
            event.values.set(attr, value);
        }
        Some(event)
    }

    pub fn profile(self, key: &str) -> Option<&'a Arc<Profile>> {
        self.alerts.profile(key)
    }

    /// The profiles in force, in order of key.
    pub fn profiles(self) -> impl ExactSizeIterator<Item = &'a Arc<Profile>> {
        self.alerts.all().map(ActiveProfile::profile)
    }

    pub fn profiles_of(self, occupant: &str) -> impl Iterator<Item = &'a Arc<Profile>> + use<'a> {
        self.alerts.profiles_of(occupant)
    }

    /// The profiles whose keys follow `last`, each with whether it is raised or paused.
    pub fn profiles_after(
        self,
        last: Option<&ProfileKey>,
    ) -> impl Iterator<Item = (&'a Arc<Profile>, bool)> + use<'a> {
        self.alerts.after(last).map(|active| (active.profile(), active.is_raised_or_paused()))
    }

    /// All that is raised, in order of profile.
    pub fn raised(self, now: Now) -> impl Iterator<Item = RaisedView> + 'a {
        self.alerts.all().flat_map(move |active| self.alerts.raised(active, now, self.sensors))
    }

    /// About `most` of all that is raised, in no particular order, and the `start` of the rest.
    pub fn raisings(self, now: Now, start: usize, most: usize) -> (Vec<Raising>, Option<usize>) {
        self.alerts.raisings(start, most, now, self.sensors)
    }

    /// One of a profile's alerts, if it is still raised.
    pub fn find_alert(self, now: Now, key: &ProfileKey, alert: AlertId) -> Option<RaisedView> {
        self.alerts.find_alert(key, alert, now, self.sensors)
    }

    /// The alert that a profile has raised for a sensor, or for the zone that it is in.
    pub fn raised_for(self, now: Now, key: &str, id: SensorId) -> Option<RaisedView> {
        self.alerts.raised_for(self.alerts.active(key)?, id, now, self.sensors)
    }

    /// Of all the profile's alerts, or `only` of that sensor's.
    pub fn alert_counts(self, key: &str, only: Option<SensorId>) -> AlertCounts {
        self.alerts.active(key).map(|active| active.alert_counts(only)).unwrap_or_default()
    }

    /// What is raised for others, and has been escalated to this occupant.
    pub fn escalated_to(self, now: Now, occupant: &str) -> Vec<RaisedView> {
        self.alerts.escalated_to(occupant, now, self.sensors)
    }

    /// The silences for maintenance that are in force.
    pub fn silences(self) -> impl Iterator<Item = &'a Silence> {
        self.alerts.silences()
    }

    /// Whether a profile is raised or paused.
    pub fn has_state(self, key: &str) -> bool {
        self.alerts.active(key).is_some_and(ActiveProfile::is_raised_or_paused)
    }

    /// For how many sensors a profile is raised, and until when it is paused.
    pub fn standing_of(self, now: Now, key: &str) -> (usize, Option<Timestamp>) {
        self.alerts.active(key).map_or((0, None), |active| {
            let paused_until = self.alerts.paused_until(active.profile());
            (active.raised_count(), paused_until.map(|end| now.at(end).wall))
        })
    }

    /// Whether an occupant's profiles are paused together.
    pub fn has_paused_all(self, occupant: &str) -> bool {
        self.alerts.pause_end(occupant).is_some()
    }

    /// Until when all of an occupant's profiles are paused.
    pub fn occupant_paused_until(self, now: Now, occupant: &str) -> Option<Timestamp> {
        self.alerts.pause_end(occupant).map(|end| now.at(end).wall)
    }

    /// Those who have paused all their profiles.
    pub fn paused_occupants(self) -> impl Iterator<Item = &'a str> {
        self.alerts.paused_subjects().filter(|subject| !subject.contains('/'))
    }

    pub fn count_pauses(self, occupant: &str) -> usize {
        self.alerts.pauses_of(occupant).count()
    }

    /// The state of a profile that is raised or paused.
    pub fn state(self, now: Now, key: &str) -> Option<ProfileState> {
        let active = self.alerts.active(key).filter(|active| active.is_raised_or_paused())?;
        let raised = self.alerts.raised(active, now, self.sensors).take(MAX_LISTED).collect();
        let (count, paused_until) = self.standing_of(now, key);
        Some(ProfileState { count, raised, paused_until })
    }

    /// The value that a term of a profile in force has for a sensor or a zone.
    pub fn value_of(self, subject: &Identity, term: &Term) -> Option<Key> {
        self.alerts.value_of(self.sensors.find_subject(subject)?, term, self.sensors)
    }

    /// The attributes that profiles name though no sensor in their scope reports them.
    pub fn unreported(self) -> Vec<Unreported> {
        self.alerts.unreported(self.sensors)
    }

    /// Reasons why a profile, in force or not, may never hold.
    pub fn notes(self, now: Now, profile: &Profile) -> Vec<String> {
        Explainer { now, alerts: self.alerts, sensors: self.sensors }.notes_on(profile)
    }

    /// Explains a profile for up to `limit` of its sensors; `None` if there is no such profile.
    pub fn explain(self, now: Now, key: &str, limit: usize) -> Option<Explanation> {
        Explainer { now, alerts: self.alerts, sensors: self.sensors }.explain(key, limit)
    }
}
