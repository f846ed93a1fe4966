//! Makes notifications wait for the present values of another gateway's sensor.
//!
//! Links carry the readings that cross a threshold, which decide every alert. But when a timer, a
//! `while` or a pause makes a notification, the mirror's numbers may be old. The notification is
//! then held for the round trip of a snapshot, whose values it takes. It is stored meanwhile, so a
//! crash does not lose it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::held::Queue;
use crate::event::{Value, Zone};
use crate::gateway::acknowledgement::Acknowledgement;
use crate::gateway::alert_id::AlertId;
use crate::gateway::effects::Effects;
use crate::gateway::notification::{Kind, Notification};
use crate::gateway::sensors::Sensors;
use crate::gateway::stream::Change;
use crate::gateway::timers::Timer;
use crate::profile::{Priority, ProfileKey};
use crate::saved::{Namespace, Saved};
use crate::sensors::{Cause, Identity, SensorId};
use crate::time::{Now, Span, Tick};

/// Under a number that keeps their order.
const HELD: Namespace = "held";
/// After this long without a snapshot, a notification goes out with the values that it has.
const LONGEST_WAIT: Span = Span::seconds(2);

#[derive(Serialize, Deserialize)]
struct Record {
    kind: Kind,
    time: Timestamp,
    profile: ProfileKey,
    owner: Option<ProfileKey>,
    /// Its [key](Identity::key).
    sensor: Box<str>,
    zone: Option<Zone>,
    values: Vec<(String, Value)>,
    priority: Priority,
    pausable: bool,
    alert: Option<AlertId>,
    acknowledgement: Option<Arc<Acknowledgement>>,
    cause: Option<Arc<Cause>>,
}

fn key(number: u64) -> String {
    format!("{number:020}")
}

/// Links carry each change of a boolean that a profile shows, and every reading for a profile that
/// computes.
fn may_show_old_values(made: &Notification) -> bool {
    made.computed.is_empty() && made.values.iter().any(|(_, it)| !matches!(it, Value::Bool(_)))
}

impl Effects {
    /// Notifies at once, unless the values may be old or an earlier notification about the sensor
    /// is still held.
    #[inline]
    pub fn notify_or_hold(&mut self, now: Tick, made: Notification, sensors: Sensors) {
        let mirror = made.sensor.gateway.as_ref().and_then(|_| sensors.find(&made.sensor.key()));
        let must_wait = |id: &SensorId| {
            self.held.by_sensor.contains_key(id)
                || sensors.may_lag(*id, now) && may_show_old_values(&made)
        };
        let Some(id) = mirror.filter(must_wait) else { return self.notify(made) };
        if !self.held.by_sensor.contains_key(&id) {
            self.stream.push(Change::SnapshotWanted(sensors.identity(id).clone()));
        }
        let number = self.held.next_number;
        self.save(HELD, &key(number), self.is_saving().then(|| Record::of(&made, sensors)));
        self.hold(id, now + LONGEST_WAIT, number, made);
    }

    fn hold(&mut self, id: SensorId, deadline: Tick, number: u64, made: Notification) {
        let queue = self.held.by_sensor.entry(id).or_insert_with(|| {
            self.timers.reset(Timer::Held(id), None, Some(deadline));
            Queue { deadline, notifications: Vec::new() }
        });
        queue.notifications.push((number, made));
        self.held.len += 1;
        self.held.next_number = number + 1;
    }

    /// Sends the notifications that are held for a sensor.
    pub fn release_held(&mut self, id: SensorId) {
        let Some(queue) = self.held.by_sensor.remove(&id) else { return };
        self.timers.reset(Timer::Held(id), Some(queue.deadline), None);
        self.held.len -= queue.notifications.len();
        for (number, made) in queue.notifications {
            self.save(HELD, &key(number), None::<()>);
            self.notify(made);
        }
    }

    pub fn release_all_held(&mut self) {
        for id in Vec::from_iter(self.held.by_sensor.keys().copied()) {
            self.release_held(id);
        }
    }

    /// Takes up what an earlier run was holding. It is due at once, and lacks its profile's message.
    pub fn restore_held(&mut self, now: Now, saved: &Saved, sensors: Sensors) {
        for (key, record) in saved.read::<Record>(HELD) {
            let (number, id) = (key.parse().ok(), sensors.find(&record.sensor));
            match (number.zip(id), record.notification(now, sensors)) {
                (Some((number, id)), Some(made)) => self.hold(id, now.tick, number, made),
                (_, made) => {
                    self.save(HELD, key, None::<()>);
                    made.into_iter().for_each(|made| self.notify(made));
                }
            }
        }
    }
}

impl Record {
    fn of(made: &Notification, sensors: Sensors) -> Record {
        let name = |attr| sensors.settings.schema.name(attr).to_owned();
        Record {
            kind: made.kind,
            time: made.time,
            profile: made.profile.clone(),
            owner: made.owner.clone(),
            sensor: made.sensor.key(),
            zone: made.sensor.zone.clone(),
            values: made.values.iter().map(|(attr, value)| (name(*attr), value.clone())).collect(),
            priority: made.priority,
            pausable: made.pausable,
            alert: made.alert,
            acknowledgement: made.acknowledgement.clone(),
            cause: made.cause.clone(),
        }
    }

    fn notification(self, now: Now, sensors: Sensors) -> Option<Notification> {
        let sensor = Arc::new(Identity { zone: self.zone, ..Identity::from_key(&self.sensor)? });
        let known =
            |(name, value): (String, _)| Some((sensors.settings.schema.find(&name)?, value));
        Some(Notification {
            time: self.time,
            owner: self.owner,
            values: self.values.into_iter().filter_map(known).collect(),
            priority: self.priority,
            pausable: self.pausable,
            alert: self.alert,
            acknowledgement: self.acknowledgement,
            cause: self.cause,
            ..Notification::new(now, self.kind, self.profile, sensor)
        })
    }
}
