//! What steps leave behind: timers to fire, changes to follow and records to save.

use std::sync::Arc;

use serde::Serialize;

use super::ids::Set;
use super::notification::{Kind, Notification, NotificationId};
use super::stream::{Change, ChangeStream};
use super::timers::Timers;
use crate::profile::ProfileKey;
use crate::saved::{Changes, Shelf};
use crate::sensors::{Identity, SensorId};
use crate::time::Now;

pub(super) struct Effects {
    pub timers: Timers,
    pub stream: ChangeStream,
    /// `None` in a replay or a preview, which saves nothing and publishes no states.
    unsaved: Option<Unsaved>,
    next_id: NotificationId,
}

#[derive(Default)]
struct Unsaved {
    records: Changes,
    /// The sensors that go into the very next save.
    sensors: Set<SensorId>,
    /// The profiles for which the stream is yet to get a [`Change::ProfileState`]. A storm would
    /// otherwise add one for each alert.
    profile_states: Set<ProfileKey>,
}

impl Effects {
    pub fn new(run: u64, now: Now) -> Effects {
        let (timers, stream) = (Timers::new(now), ChangeStream::default());
        Effects { timers, stream, unsaved: None, next_id: NotificationId { run, serial: 1 } }
    }

    /// A notification with the next id, and as yet no values or message of its own.
    #[inline]
    pub fn notification(
        &mut self,
        now: Now,
        kind: Kind,
        profile: ProfileKey,
        sensor: Arc<Identity>,
    ) -> Notification {
        let (id, time) = (self.next_id, now.wall);
        self.next_id.serial += 1;
        let (values, template, urgent) = Default::default();
        Notification { id, kind, time, profile, sensor, values, urgent, template }
    }

    /// How many notifications there have been in this run.
    pub fn notified(&self) -> u64 {
        self.next_id.serial - 1
    }

    pub fn start_saving(&mut self) {
        self.unsaved = Some(Unsaved::default());
    }

    #[inline]
    pub fn is_saving(&self) -> bool {
        self.unsaved.is_some()
    }

    /// Writes a record with the next save, or with no value deletes it.
    pub fn save(&mut self, shelf: Shelf, key: &str, value: Option<impl Serialize>) {
        match (&mut self.unsaved, value) {
            (Some(unsaved), Some(value)) => unsaved.records.put(shelf, key, &value),
            (Some(unsaved), None) => unsaved.records.delete(shelf, key),
            (None, _) => (),
        }
    }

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
