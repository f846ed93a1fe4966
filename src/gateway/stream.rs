//! The one output of the core: all that has changed, in the order in which it did.
//!
//! Whoever drives the gateway takes the stream after each batch of input and shows it to each
//! follower: delivery, the archive, Home Assistant, the recorder and the links.

use std::sync::Arc;

use super::acknowledgement::Acknowledged;
use super::notification::Notification;
use super::remote::{Interest, SensorStep};
use super::silence::SilenceChange;
use super::state::Health;
use crate::event::{Event, Origin};
use crate::profile::ProfileKey;
use crate::sensors::{Identity, SensorId};
use crate::time::Now;

/// How many events are kept for reuse. That covers a batch of input, so that a reading allocates
/// nothing.
const MAX_SPARE_EVENTS: usize = 512;
/// The room that a storm needed is given back, down to this many changes.
const KEPT_CAPACITY: usize = 1024;

#[derive(Debug)]
pub enum Change {
    /// It comes before the changes that it causes.
    Reading(Reading),
    Sensor(SensorChange),
    Notification(Notification),
    Acknowledged(Box<Acknowledged>),
    Silence(Box<SilenceChange>),
    /// For which sensors this profile is raised, or its pause, may have changed.
    ProfileState(ProfileKey),
    /// Profiles were added, replaced or removed.
    ProfilesEdited,
    /// An occupant's own profile was put out of force.
    ProfileEnded {
        profile: ProfileKey,
        why: String,
    },
    /// This occupant's name has passed to another person, who must get nothing from before.
    Handover(Box<str>),
    /// This occupant's tenancy has begun.
    MovedIn(Box<str>),
    /// This occupant's tenancy has ended, and they must get nothing more. It may yet be extended.
    MovedOut(Box<str>),
    /// The whole state of a sensor that linked gateways may see. Only a linked gateway has these.
    Shared(Box<SensorStep>),
    /// What this gateway wants of linked ones has changed. Only a linked gateway has these.
    Interest(Interest),
    /// Notifications wait for the present values of this sensor of another gateway.
    SnapshotWanted(Arc<Identity>),
}

/// An event of a local sensor, or a live reading of another gateway's.
#[derive(Debug)]
pub struct Reading {
    pub at: Now,
    pub id: SensorId,
    /// As it was before the event. If the event moves it, [`Happening::Moved`] follows.
    pub sensor: Arc<Identity>,
    pub event: Box<Event>,
    /// The event before the sums of rain were added to it, if any were.
    pub(super) before_rain_sums: Option<Box<Event>>,
}

#[derive(Debug)]
pub struct SensorChange {
    pub at: Now,
    /// Once the sensor is retired, its id may be given to another.
    pub id: SensorId,
    pub sensor: Arc<Identity>,
    pub what: Happening,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Happening {
    /// The gateway has learnt of the sensor: from the store, the configuration or a first reading.
    Added,
    /// Its health has changed, or it has lost values to a fault.
    Health(Health),
    /// Its port has gone away, so it will soon count as silent.
    Unplugged,
    Moved {
        from: Arc<Identity>,
    },
    Retired,
}

#[derive(Debug, Default)]
pub struct ChangeStream {
    changes: Vec<Change>,
    notifications: usize,
    /// Whether no follower wants [`Change::Reading`].
    pub(super) omits_readings: bool,
    #[expect(clippy::vec_box, reason = "the boxes move to and from readings")]
    spare_events: Vec<Box<Event>>,
}

impl Reading {
    /// What the device measured, which is what a recording holds. An event that the gateway derived
    /// by itself has nothing of the kind.
    pub fn measured(&self) -> Option<&Event> {
        let event = self.before_rain_sums.as_ref().unwrap_or(&self.event);
        (event.origin != Origin::Derived).then_some(event)
    }
}

impl ChangeStream {
    pub fn iter(&self) -> std::slice::Iter<'_, Change> {
        self.changes.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn notifications(&self) -> impl Iterator<Item = &Notification> {
        self.iter().filter_map(|change| match change {
            Change::Notification(notification) => Some(notification),
            _ => None,
        })
    }

    pub fn notification_count(&self) -> usize {
        self.notifications
    }

    #[inline(always)]
    pub(super) fn push(&mut self, change: Change) {
        self.notifications += usize::from(matches!(change, Change::Notification(_)));
        self.changes.push(change);
    }

    /// Drops all that is addressed to an occupant, and tells followers to do the same.
    pub(super) fn withhold_from(&mut self, occupant: &str) {
        self.changes.retain(|change| match change {
            Change::Notification(Notification { profile, .. })
            | Change::ProfileEnded { profile, .. } => profile.occupant() != occupant,
            _ => true,
        });
        self.notifications = self.notifications().count();
    }

    /// A copy of `event` for a [`Reading`].
    #[inline]
    pub(super) fn copy_of(&mut self, event: &Event) -> Box<Event> {
        let Some(mut spare) = self.spare_events.pop() else { return Box::new(event.clone()) };
        spare.copy_from(event);
        spare
    }

    /// Moves all changes to `reader`, whose old ones are dropped.
    #[inline]
    pub(super) fn hand_over(&mut self, reader: &mut ChangeStream) {
        std::mem::swap(&mut self.changes, &mut reader.changes);
        reader.notifications = self.notifications;
        if self.omits_readings {
            // There are no events to keep, so nothing need be moved out.
            self.changes.clear();
        }
        self.clear(drop);
    }

    /// Empties the stream, and passes its notifications to `keep`.
    #[inline]
    pub(super) fn clear(&mut self, mut keep: impl FnMut(Notification)) {
        self.notifications = 0;
        for change in self.changes.drain(..) {
            match change {
                Change::Reading(reading) if self.spare_events.len() < MAX_SPARE_EVENTS => {
                    self.spare_events.push(reading.event);
                    self.spare_events.extend(reading.before_rain_sums);
                }
                Change::Notification(notification) => keep(notification),
                _ => (),
            }
        }
        self.changes.shrink_to(KEPT_CAPACITY);
    }
}
