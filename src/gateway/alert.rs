//! The life of one profile on one sensor.
//!
//! ```text
//! (none) ─when→ Blocked ─gates open→ Pending ─for→ Raised ─ending→ Blocked or (none)
//! ```

use super::scopes::is_within;
use super::sensor::Sensor;
use super::timers::Timer;
use super::{Gateway, Kind, ProfileId, Reason, SensorId};
use crate::profile::Profile;
use crate::time::{Now, Span, Tick};

/// A profile has an alert for each sensor of which its `when` is true, or for which it is raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Alert {
    /// A `while` entry, `during` or a pause is in the way.
    Blocked,
    /// It holds, and `for` is running.
    Pending {
        due: Tick,
    },
    Raised {
        since: Tick,
        reminder: Tick,
    },
    /// Raised with no reminder to come.
    Quiet {
        since: Tick,
        acknowledged: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Cleared,
    Lapsed(Reason),
}

impl Alert {
    /// Raised at `since`, with its first reminder after `after` to come.
    pub fn raised(since: Tick, repeat: Option<Span>, after: Tick) -> Alert {
        let Some(Span(repeat)) = repeat else { return Alert::Quiet { since, acknowledged: false } };
        let sent = (after - since).0.max(0) / repeat.max(1);
        Alert::Raised { since, reminder: since + Span(repeat.saturating_mul(sent + 1)) }
    }

    pub fn raised_since(self) -> Option<Tick> {
        match self {
            Alert::Raised { since, .. } | Alert::Quiet { since, .. } => Some(since),
            Alert::Blocked | Alert::Pending { .. } => None,
        }
    }

    pub fn due(self) -> Option<Tick> {
        match self {
            Alert::Pending { due } | Alert::Raised { reminder: due, .. } => Some(due),
            Alert::Blocked | Alert::Quiet { .. } => None,
        }
    }

    pub fn is_acknowledged(self) -> bool {
        matches!(self, Alert::Quiet { acknowledged: true, .. })
    }
}

/// How a raised profile ends now that `when` is false of the sensor, unless `until` holds it up.
fn ending_by_when(profile: &Profile, sensor: &Sensor) -> Option<Ending> {
    let until = profile.until.as_ref();
    match sensor.loss.filter(|loss| loss.attrs.intersects(profile.when.named())) {
        Some(loss) => Some(Ending::Lapsed(loss.reason)),
        None => until
            .is_none_or(|until| until.condition().matches(sensor.state.point()))
            .then_some(Ending::Cleared),
    }
}

impl Gateway {
    /// Brings one alert into line with the present state. Doing so twice does nothing more.
    pub(super) fn reconcile(&mut self, now: Now, profile_id: ProfileId, sensor_id: SensorId) {
        if self.awaits_mirror(now, profile_id, sensor_id) {
            return;
        }
        let slot = &mut self.profiles[profile_id.index()];
        let sensor = &mut self.sensors[sensor_id.index()];
        let profile = &slot.profile;
        let within = is_within(sensor, &slot.scopes);
        let when = within && profile.when.condition().matches(sensor.state.point());
        let obstacle = self.gates.obstacle(slot);
        slot.clear = obstacle.is_none();

        let old = slot.alerts.get(sensor_id);
        let idle = when.then_some(Alert::Blocked);
        let (new, kind) = match old {
            Some(Alert::Raised { .. } | Alert::Quiet { .. }) => {
                let ending = match (within, when) {
                    (false, _) => Some(Ending::Lapsed(Reason::Removed)),
                    (true, false) => ending_by_when(profile, sensor).or(obstacle),
                    (true, true) => obstacle,
                };
                if !when && ending.is_none() {
                    sensor.lingering.insert(profile_id);
                } else if profile.until.is_some() {
                    sensor.lingering.remove(&profile_id);
                }
                (if ending.is_some() { idle } else { old }, ending.map(Kind::from))
            }
            _ if !when || obstacle.is_some() => (idle, None),
            Some(Alert::Pending { .. }) => (old, None),
            _ if profile.hold > Span::ZERO => {
                (Some(Alert::Pending { due: now.tick + profile.hold }), None)
            }
            _ => (Some(Alert::raised(now.tick, profile.repeat, now.tick)), Some(Kind::Raised)),
        };
        // Its state lists the sensor's zone.
        if sensor.former.is_some() && slot.raised > 0 && self.unsaved.is_kept {
            self.restated.insert(profile.key.clone());
        }
        if new != old {
            self.set_alert(profile_id, sensor_id, new);
        }
        if let Some(kind) = kind {
            self.notify(now, kind, profile_id, sensor_id);
        }
    }

    /// `for` has run out, or a reminder is due.
    pub(super) fn alert_due(&mut self, now: Now, profile_id: ProfileId, sensor_id: SensorId) {
        let slot = &self.profiles[profile_id.index()];
        let (since, kind) = match slot.alerts.get(sensor_id) {
            Some(Alert::Pending { .. }) => (now.tick, Kind::Raised),
            Some(Alert::Raised { since, .. }) => (since, Kind::Reminder),
            _ => return,
        };
        // Of the reminders missed while the gateway was down, one is enough.
        let after = now.tick.max(self.unsaved.restored_at);
        self.set_alert(
            profile_id,
            sensor_id,
            Some(Alert::raised(since, slot.profile.repeat, after)),
        );
        self.notify(now, kind, profile_id, sensor_id);
    }

    /// Changes an alert, and sees that the change is saved.
    pub(super) fn set_alert(
        &mut self,
        profile_id: ProfileId,
        sensor_id: SensorId,
        new: Option<Alert>,
    ) {
        let old = self.place_alert(profile_id, sensor_id, new);
        let is_stored = |alert: Option<Alert>| alert.is_some_and(|alert| alert != Alert::Blocked);
        if self.unsaved.is_kept && (is_stored(old) || is_stored(new)) {
            let profile = &self.profiles[profile_id.index()].profile;
            self.unsaved.note_alert(profile, &self.sensors[sensor_id.index()].identity, new);
        }
    }

    /// The one place where an alert changes in memory, with its timer and all that keeps track of
    /// it. Returns the old one.
    pub(super) fn place_alert(
        &mut self,
        profile_id: ProfileId,
        sensor_id: SensorId,
        new: Option<Alert>,
    ) -> Option<Alert> {
        let slot = &mut self.profiles[profile_id.index()];
        let was_engaged = !slot.alerts.is_empty();
        let old = slot.alerts.replace(sensor_id, new);
        if was_engaged == slot.alerts.is_empty() {
            for gate in &slot.gates {
                let engaged = &mut self.gates[*gate].engaged;
                _ = if was_engaged {
                    engaged.remove(&profile_id)
                } else {
                    engaged.insert(profile_id)
                };
            }
        }
        let timer = Timer::Alert(profile_id, sensor_id);
        self.timers.reset(timer, old.and_then(Alert::due), new.and_then(Alert::due));

        let is_raised = |alert: Option<Alert>| alert.and_then(Alert::raised_since).is_some();
        slot.raised = slot.raised + u32::from(is_raised(new)) - u32::from(is_raised(old));
        if self.unsaved.is_kept && (is_raised(old) || is_raised(new)) {
            self.restated.insert(slot.profile.key.clone());
        }
        old
    }

    /// Stops the reminders of what is raised now, and tells for how many sensors that is; `None`
    /// if there is no such profile.
    pub fn acknowledge(&mut self, now: Now, key: &str) -> Option<usize> {
        self.advance(now);
        let id = *self.profile_ids.get(key)?;
        let alerts = self.profiles[id.index()].alerts.iter();
        let raised: Vec<_> =
            alerts.filter_map(|(sensor, alert)| Some((sensor, alert.raised_since()?))).collect();
        for (sensor, since) in &raised {
            self.set_alert(id, *sensor, Some(Alert::Quiet { since: *since, acknowledged: true }));
        }
        Some(raised.len())
    }
}
