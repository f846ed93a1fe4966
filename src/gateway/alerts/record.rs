//! Alerts as they are stored, and as they pass from one run or version of a profile to the next.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::alert::Alert;
use crate::gateway::effects::Effects;
use crate::profile::{Priority, Profile, ProfileKey};
use crate::saved::{Namespace, Saved};
use crate::sensors::{Identity, SensorId};
use crate::time::Tick;

/// Under `occupant/profile/` and the sensor's key.
pub(super) const ALERTS: Namespace = "alert";

pub(in crate::gateway) type CarriedAlerts = BTreeMap<ProfileKey, Vec<CarriedAlert>>;

/// An alert from an earlier version of a profile, or from an earlier run.
pub(in crate::gateway) struct CarriedAlert {
    pub(super) sensor: SensorId,
    /// Where the sensor was then, which is all that the alert's ending may tell.
    pub(super) identity: Arc<Identity>,
    pub(super) alert: Alert,
    /// Of the profile that it was made under.
    pub(super) fingerprint: u32,
    pub(super) priority: Priority,
}

/// Pending if it has no `since`; `due` is the end of `for` or the next reminder.
#[derive(Serialize, Deserialize)]
pub(super) struct AlertRecord {
    rules: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    since: Option<Tick>,
    #[serde(skip_serializing_if = "Option::is_none")]
    due: Option<Tick>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    acknowledged: bool,
    /// For its ending, should the profile be gone at the next start.
    #[serde(default, skip_serializing_if = "Priority::is_normal")]
    priority: Priority,
}

impl AlertRecord {
    pub fn of(profile: &Profile, alert: Option<Alert>) -> Option<AlertRecord> {
        alert.filter(|alert| alert.is_stored()).map(|alert| AlertRecord {
            rules: profile.fingerprint(),
            since: alert.raised_since(),
            due: alert.due(),
            acknowledged: alert.is_acknowledged(),
            priority: profile.priority,
        })
    }

    fn alert(&self) -> Option<Alert> {
        Some(match (self.since, self.due) {
            (None, due) => Alert::Pending { due: due? },
            (Some(since), Some(reminder)) => Alert::Raised { since, reminder },
            (Some(since), None) => {
                Alert::RaisedWithoutReminder { since, acknowledged: self.acknowledged }
            }
        })
    }
}

pub(super) fn key(profile: &ProfileKey, sensor: &Identity) -> String {
    match (&sensor.gateway, sensor.as_zone()) {
        (_, Some(zone)) => [profile.as_str(), "", zone].join("/"),
        (Some(gateway), _) => [profile.as_str(), gateway, &sensor.name].join("/"),
        (None, _) => [profile.as_str(), &sensor.name].join("/"),
    }
}

pub(super) fn delete_alert(profile: &ProfileKey, sensor: &Identity, effects: &mut Effects) {
    effects.save(ALERTS, &key(profile, sensor), None::<()>);
}

/// The alerts of an earlier run. `find_sensor` is given each one's sensor by its key.
pub(in crate::gateway) fn read_alerts(
    saved: &Saved,
    mut find_sensor: impl FnMut(&str) -> Option<(SensorId, Arc<Identity>)>,
) -> CarriedAlerts {
    let records = saved.read::<AlertRecord>(ALERTS).filter_map(|(key, record)| {
        let split = memchr::memchr_iter(b'/', key.as_bytes()).nth(1)?;
        Some((&key[..split], &key[split + 1..], record))
    });
    let (mut records, mut carried) = (records.peekable(), CarriedAlerts::new());
    // One profile's records come together, as their keys begin alike.
    while let Some(&(profile, ..)) = records.peek() {
        let theirs = std::iter::from_fn(|| records.next_if(|next| next.0 == profile));
        let theirs = theirs.filter_map(|(_, sensor, record)| {
            let ((sensor, identity), alert) = (find_sensor(sensor)?, record.alert()?);
            let (fingerprint, priority) = (record.rules, record.priority);
            Some(CarriedAlert { sensor, identity, alert, fingerprint, priority })
        });
        let mut alerts: Vec<_> = theirs.collect();
        alerts.shrink_to_fit();
        carried.extend(profile.parse().ok().map(|profile| (profile, alerts)));
    }
    carried
}
