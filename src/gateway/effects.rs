//! What steps leave behind: timers to fire, changes to follow and records to save.

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::ids::{Map, Set};
use super::notification::{Notification, NotificationId};
use super::remote::Held;
use super::stream::{Change, ChangeStream};
use super::timers::Timers;
use crate::profile::ProfileKey;
use crate::saved::{Changes, Namespace};
use crate::sensors::SensorId;
use crate::time::Now;

pub(super) struct Effects {
    pub timers: Timers,
    pub stream: ChangeStream,
    pub held: Held,
    /// `None` in a replay or a preview, which saves nothing and publishes no states.
    unsaved: Option<Unsaved>,
    next_id: NotificationId,
}

#[derive(Default)]
struct Unsaved {
    records: Changes,
    /// Records that follow from a sensor's values, and wait while that sensor is flapping. Only the
    /// last under each key is kept.
    of_sensors: Map<String, SensorsRecord>,
    has_new_of_sensors: bool,
    /// The sensors that go into the very next save.
    sensors: Set<SensorId>,
    /// The profiles for which the stream is yet to get a [`Change::ProfileState`]. A storm would
    /// otherwise add one for each alert.
    profile_states: Set<ProfileKey>,
    /// How many notifications there had been at the last save.
    notified: u64,
}

struct SensorsRecord {
    sensor: SensorId,
    namespace: Namespace,
    /// `None` deletes the record.
    value: Option<Box<RawValue>>,
}

impl Effects {
    pub fn new(run: u64, now: Now) -> Effects {
        let (timers, stream) = (Timers::new(now), ChangeStream::default());
        let next_id = NotificationId { run, serial: 1 };
        Effects { timers, stream, held: Held::default(), unsaved: None, next_id }
    }

    /// Adds a notification to the stream, under the next id.
    #[inline]
    pub fn notify(&mut self, mut notification: Notification) {
        notification.id = self.next_id;
        self.next_id.serial += 1;
        self.stream.push(Change::Notification(notification));
    }

    /// How many notifications there have been in this run.
    pub fn notified(&self) -> u64 {
        self.next_id.serial - 1
    }

    /// Drops all that is addressed to an occupant and has not left the gateway's core.
    pub fn withhold_from(&mut self, occupant: &str) {
        self.release_all_held();
        self.stream.withhold_from(occupant);
    }

    pub fn start_saving(&mut self) {
        self.unsaved = Some(Unsaved::default());
    }

    #[inline]
    pub fn is_saving(&self) -> bool {
        self.unsaved.is_some()
    }

    /// Writes a record with the next save, or with no value deletes it.
    pub fn save(&mut self, namespace: Namespace, key: &str, value: Option<impl Serialize>) {
        let Some(unsaved) = &mut self.unsaved else { return };
        unsaved.of_sensors.remove(key);
        unsaved.records.write(namespace, key, value);
    }

    /// The same for a record that a start can work out from its sensor's values, if need be.
    pub fn save_with_sensor(
        &mut self,
        sensor: SensorId,
        namespace: Namespace,
        key: String,
        value: Option<impl Serialize>,
    ) {
        if let Some(unsaved) = &mut self.unsaved {
            let value = value.and_then(|value| to_raw_value(&value).ok());
            unsaved.of_sensors.insert(key, SensorsRecord { sensor, namespace, value });
            unsaved.has_new_of_sensors = true;
        }
    }

    #[inline]
    pub fn has_new_records_of_sensors(&self) -> bool {
        self.unsaved.as_ref().is_some_and(|unsaved| unsaved.has_new_of_sensors)
    }

    /// Moves those records to `changes`, but for the ones whose sensor `must_wait`.
    #[inline]
    pub fn take_records_of_sensors(
        &mut self,
        must_wait: impl Fn(SensorId) -> bool,
        changes: &mut Changes,
    ) {
        let Some(unsaved) = &mut self.unsaved else { return };
        for (key, record) in unsaved.of_sensors.extract_if(|_, it| !must_wait(it.sensor)) {
            changes.write(record.namespace, &key, record.value);
        }
        unsaved.of_sensors.shrink_to(64);
        unsaved.has_new_of_sensors = false;
    }

    /// Whether anything has been notified or recorded since the last call that cannot wait.
    #[inline]
    pub fn needs_commit(&mut self) -> bool {
        let notified = self.notified();
        self.unsaved.as_mut().is_some_and(|unsaved| {
            std::mem::replace(&mut unsaved.notified, notified) != notified
                || !unsaved.records.is_empty()
                || !unsaved.sensors.is_empty()
        })
    }

    /// Puts a sensor into the very next save.
    pub fn save_sensor(&mut self, id: SensorId) {
        self.unsaved.iter_mut().for_each(|unsaved| _ = unsaved.sensors.insert(id));
    }

    /// Moves the waiting records to `changes`, and returns the sensors that must go with them.
    #[inline]
    pub fn take_unsaved(&mut self, changes: &mut Changes) -> Set<SensorId> {
        let Some(unsaved) = &mut self.unsaved else { return Set::default() };
        changes.append(&mut unsaved.records);
        std::mem::take(&mut unsaved.sensors)
    }

    pub fn note_profile_state(&mut self, profile: &ProfileKey) {
        if let Some(unsaved) = &mut self.unsaved {
            unsaved.profile_states.insert(profile.clone());
        }
    }

    /// The stream, with all that was held back from it.
    #[inline]
    pub fn completed_stream(&mut self) -> &mut ChangeStream {
        if let Some(unsaved) = self.unsaved.as_mut().filter(|it| !it.profile_states.is_empty()) {
            for profile in std::mem::take(&mut unsaved.profile_states) {
                self.stream.push(Change::ProfileState(profile));
            }
        }
        &mut self.stream
    }
}
