//! The gateway's core: events and the time go in, and a stream of changes comes out.
//!
//! It reads no clock, socket or file, so `run`, `replay`, previews and simulations all drive this
//! one value. [`Gateway`] only puts the work of its parts in order:
//!
//! | Part | Knows |
//! |---|---|
//! | [`Registry`] | which sensors there are, and where |
//! | `state` | each sensor's values, silence and faults |
//! | `alerts` | the profiles in force, the terms that they compute, and what each has made of each sensor |
//! | `remote` | what is shared with linked gateways, and how current the mirrors of theirs are |
//! | `backlog` | which brokers and links are away, so that timers must wait |
//! | `troubles` | what is down, and what is wrong with the gateway itself |
//! | `saving` | which sensors are worth a write now |
//! | `effects` | the timers, the stream and the unsaved records that all of them add to |

mod acknowledgement;
mod alert_id;
mod alerts;
mod backlog;
mod clock;
mod effects;
mod expiry;
mod ids;
mod json;
mod linking;
mod message;
mod notification;
mod past;
mod persist;
mod readings;
mod remote;
mod saving;
mod sensors;
mod settings;
mod silence;
mod state;
mod strays;
mod stream;
mod timers;
mod trouble;
mod troubles;
mod view;
mod zones;

use std::sync::Arc;

pub use crate::sensors::{Cause, CauseKind, Identity, SensorId};
pub use acknowledgement::{AcknowledgeError, Acknowledged, Acknowledgement};
pub use alert_id::AlertId;
pub use alerts::{
    AlertCounts, ComparisonView, Explanation, GateView, PauseEnd, PauseError, ProfileState,
    RaisedView, Raising, SensorExplanation, SilenceError, Standing, TermView, Unreported,
};
pub use linking::MAX_LINKED_SENSORS;
pub use notification::{Kind, Notification, NotificationId, Reason};
pub use past::WantedPast;
pub use remote::{Interest, Mark, SensorStep, StepCause};
pub use sensors::SensorView;
pub use settings::Settings;
pub use silence::{Silence, SilenceChange, SilenceEvent, SilenceScope};
pub use state::Health;
pub use strays::MAX_SILENT_STRAYS;
pub use stream::{Change, ChangeStream, Happening, Reading, SensorChange};
pub use trouble::{Trouble, TroubleKind};
pub use view::{Counts, Listing, View};

use crate::engine::Point;
use crate::event::Zone;
use crate::profile::{Profile, ProfileKey};
use crate::sensors::{PerSensor, Registry};
use crate::time::{Now, Tick};
use alerts::{Alerts, Context};
use backlog::Backlogs;
use effects::Effects;
use remote::{Mirrors, Progress, Sharing};
use saving::SavePolicy;
use sensors::Sensors;
use state::SensorState;
use troubles::Troubles;

pub struct Gateway {
    settings: Settings,
    registry: Registry,
    states: PerSensor<SensorState>,
    alerts: Alerts,
    mirrors: Mirrors,
    progress: Progress,
    sharing: Option<Sharing>,
    effects: Effects,
    backlogs: Backlogs,
    saving: SavePolicy,
    troubles: Troubles,
    now: Now,
    /// When this run took over from an earlier one; long ago if it did not.
    started: Tick,
    /// When timers last went on after a start or a wait.
    resumed: Tick,
    /// Room for a sensor's values before a change, kept so as not to allocate.
    values_before: Point,
}

impl Gateway {
    /// A gateway with no sensors and no profiles. The ids of its notifications begin with `run`,
    /// so a live gateway needs a number that none of its earlier runs had.
    pub fn new(settings: Settings, run: u64, now: Now) -> Gateway {
        Gateway {
            settings,
            registry: Registry::default(),
            states: PerSensor::default(),
            alerts: Alerts::default(),
            mirrors: Mirrors::default(),
            progress: Progress::default(),
            sharing: None,
            effects: Effects::new(run, now),
            backlogs: Backlogs::default(),
            saving: SavePolicy::default(),
            troubles: Troubles::default(),
            now,
            started: Tick(i64::MIN),
            resumed: Tick(i64::MIN),
            values_before: Point::default(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn view(&self) -> View<'_> {
        let (sharing, notified) = (self.sharing.as_ref(), self.effects.notified());
        View { sensors: self.all_sensors(), alerts: &self.alerts, sharing, notified }
    }

    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Sensors may be added and declared through this. Moving and retiring them concerns their
    /// alerts, and goes through the gateway.
    pub(crate) fn registry_mut(&mut self) -> &mut Registry {
        &mut self.registry
    }

    #[inline]
    fn all_sensors(&self) -> Sensors<'_> {
        Sensors::new(&self.settings, &self.registry, &self.states, &self.mirrors)
    }

    /// The alert logic, and what it is handed for a step at `now`.
    #[inline]
    fn alerts_at(&mut self, now: Now) -> (&mut Alerts, Context<'_>) {
        let sensors = Sensors::new(&self.settings, &self.registry, &self.states, &self.mirrors);
        let (started, resumed, effects) = (self.started, self.resumed, &mut self.effects);
        (&mut self.alerts, Context { now, started, resumed, sensors, effects })
    }

    #[inline]
    fn settle(&mut self, now: Now) {
        let (alerts, mut context) = self.alerts_at(now);
        alerts.settle(&mut context);
    }

    /// Replaces what `reader` holds by all that has changed since the last call.
    #[inline]
    pub fn take_changes(&mut self, reader: &mut ChangeStream) {
        self.effects.completed_stream().hand_over(reader);
    }

    /// Empties the stream of changes for a caller that wants only its notifications.
    pub fn notifications(&mut self) -> std::vec::IntoIter<Notification> {
        let mut notifications = Vec::new();
        self.effects.completed_stream().clear(|it| notifications.push(it));
        notifications.into_iter()
    }

    /// Leaves readings out of the stream, which saves copying each for a caller that follows none.
    pub fn omit_readings(&mut self) {
        self.effects.stream.omits_readings = true;
    }

    pub fn streams_readings(&self) -> bool {
        !self.effects.stream.omits_readings
    }

    /// How many notifications the stream holds.
    pub fn waiting_notifications(&self) -> usize {
        self.effects.stream.notification_count()
    }

    /// Adds to the stream that an occupant's own profile was put out of force.
    pub(crate) fn report_ended(&mut self, profile: ProfileKey, why: String) {
        self.effects.stream.push(Change::ProfileEnded { profile, why });
    }

    /// Removes some profiles and adds or replaces others, as one step.
    ///
    /// A profile that is unchanged is left alone. One that is changed stays raised, without a
    /// notification, wherever it still holds; its other alerts lapse as removed.
    pub fn edit_profiles(
        &mut self,
        now: Now,
        remove: &[ProfileKey],
        put: impl IntoIterator<Item = Arc<Profile>>,
    ) {
        self.advance(now);
        self.install(now, remove, put.into_iter().collect());
    }

    /// Puts these profiles in force in place of all others, while sensors change their zones. No new
    /// profile meets a sensor where it was, and no old one where it is going.
    ///
    /// Timers fire only afterwards, since after [`Gateway::load`] they need the profiles.
    pub fn reconfigure(
        &mut self,
        now: Now,
        moves: &[(SensorId, Option<Zone>)],
        mut profiles: Vec<Arc<Profile>>,
    ) {
        let gone = self.alerts.compare(&mut profiles);
        if !moves.is_empty() {
            let (alerts, mut context) = self.alerts_at(now);
            let outgoing = gone.iter().chain(profiles.iter().map(|profile| &profile.key));
            outgoing.for_each(|key| alerts.withdraw(key, &mut context));
            moves.iter().for_each(|(id, zone)| self.move_sensor(now, *id, zone.as_ref()));
            self.settle(now);
        }
        self.install(now, &gone, profiles);
        if now.tick == self.started {
            self.restart_holds_of_flapping_sensors(now);
        }
        self.advance(now);
    }

    /// Notes what becomes of the profiles from now until [`Gateway::take_edits`].
    pub fn track_edits(&mut self) {
        self.alerts.track_edits();
    }

    /// The profiles that have come, changed or gone, each as it was and as it is.
    pub fn take_edits(&mut self) -> Vec<[Option<Arc<Profile>>; 2]> {
        self.alerts.take_edits()
    }

    fn install(&mut self, now: Now, remove: &[ProfileKey], put: Vec<Arc<Profile>>) {
        self.mirrors.prepare_for(&put);
        if self.alerts.prepare_for(&put) {
            self.admit_zones(now, Vec::from_iter(self.all_sensors().ids()));
        }
        let (alerts, mut context) = self.alerts_at(now);
        alerts.edit(remove, put, &mut context);
        self.retire_idle_zones(now);
        self.pass_on_interests();
    }

    /// Pauses `occupant` or `occupant/profile` until `end`, or with no end resumes it.
    pub fn pause(
        &mut self,
        now: Now,
        subject: &str,
        end: Option<PauseEnd>,
    ) -> Result<(), PauseError> {
        self.advance(now);
        let (alerts, mut context) = self.alerts_at(now);
        alerts.pause(subject, end, &mut context)?;
        self.pass_on_interests();
        Ok(())
    }

    /// Drops the pause of a profile that its owner has removed. A profile that goes in any other way
    /// keeps its pause, since it may be back in a moment.
    pub fn drop_pause(&mut self, profile: &ProfileKey) {
        self.alerts.drop_pause(profile.as_str(), &mut self.effects);
    }

    /// For a name that passes to another person: drops its pauses, alerts and acknowledgements with
    /// no notification, and those in the stream too. Its profiles are then judged afresh.
    pub fn forget_occupant(&mut self, now: Now, occupant: &str) {
        self.advance(now);
        let profiles: Vec<_> = self.alerts.profiles_of(occupant).cloned().collect();
        let (alerts, mut context) = self.alerts_at(now);
        alerts.forget_occupant(occupant, context.effects);
        alerts.edit(
            &Vec::from_iter(profiles.iter().map(|it| it.key.clone())),
            Vec::new(),
            &mut context,
        );
        self.effects.withhold_from(occupant);
        self.effects.stream.push(Change::Handover(occupant.into()));
        self.install(now, &[], profiles);
    }

    pub fn report_arrival(&mut self, occupant: &str) {
        self.effects.stream.push(Change::MovedIn(occupant.into()));
    }

    /// Their profiles must have been removed. They are not told of that.
    pub fn report_departure(&mut self, occupant: &str) {
        self.alerts.forget_told(occupant, &mut self.effects);
        self.effects.withhold_from(occupant);
        self.effects.stream.push(Change::MovedOut(occupant.into()));
    }

    /// Takes what an occupant was told of under `key`, or `only` one alert of that. This stops its
    /// reminders and its escalation.
    pub fn acknowledge(
        &mut self,
        now: Now,
        key: &ProfileKey,
        only: Option<AlertId>,
        acknowledgement: Acknowledgement,
    ) -> Result<(), AcknowledgeError> {
        self.advance(now);
        let (alerts, mut context) = self.alerts_at(now);
        alerts.acknowledge(key, only, acknowledgement, &mut context)
    }

    /// Begins a silence for maintenance, or gives the one of that scope a new end.
    pub fn silence(
        &mut self,
        now: Now,
        scope: SilenceScope,
        end: PauseEnd,
        reason: Option<String>,
    ) -> Result<Silence, SilenceError> {
        self.advance(now);
        let (alerts, mut context) = self.alerts_at(now);
        alerts.silence(scope, end, reason, &mut context)
    }

    /// Ends the silence of a scope, or with none ends all.
    pub fn end_silences(
        &mut self,
        now: Now,
        scope: Option<&SilenceScope>,
    ) -> Result<Vec<Silence>, SilenceError> {
        self.advance(now);
        let (alerts, mut context) = self.alerts_at(now);
        alerts.end_silences(scope, &mut context)
    }
}
