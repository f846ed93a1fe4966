//! All that is raised, in a form that is quick to copy and sort.

use std::sync::Arc;

use jiff::Timestamp;

use super::{ActiveProfile, Alerts, RaisedView};
use crate::gateway::alert_id::AlertId;
use crate::gateway::sensors::Sensors;
use crate::profile::{Profile, ProfileKey};
use crate::sensors::{Identity, SensorId};
use crate::time::Now;

/// One profile's alert for one sensor or zone.
#[derive(Clone)]
pub struct Raising {
    pub profile: Arc<Profile>,
    pub id: SensorId,
    pub sensor: Arc<Identity>,
    pub since: Timestamp,
    pub acknowledged: bool,
}

impl Alerts {
    /// The profiles in force as they lie in memory, which is quicker than in order of key.
    pub fn unordered(&self) -> impl Iterator<Item = &ActiveProfile> {
        self.profiles.iter().map(|(_, active)| active)
    }

    /// About `most` of the raised alerts, from the place `start` on, and the place at which to go
    /// on. A profile keeps its place while it is in force.
    pub fn raisings(
        &self,
        start: usize,
        most: usize,
        now: Now,
        sensors: Sensors,
    ) -> (Vec<Raising>, Option<usize>) {
        let mut found = Vec::new();
        for place in start..self.profiles.capacity() {
            if found.len() >= most {
                return (found, Some(place));
            }
            let Some(active) = self.profiles.get(place).filter(|it| it.raised > 0) else {
                continue;
            };
            found.extend(active.alerts.iter().filter_map(|(id, alert)| {
                Some(Raising {
                    since: now.at(alert.raised_since()?).wall,
                    profile: active.profile.clone(),
                    id,
                    sensor: sensors.identity(id).clone(),
                    acknowledged: alert.is_acknowledged(),
                })
            }));
        }
        (found, None)
    }

    /// One of a profile's alerts, if it is still raised.
    pub fn find_alert(
        &self,
        key: &ProfileKey,
        alert: AlertId,
        now: Now,
        sensors: Sensors,
    ) -> Option<RaisedView> {
        let (.., id) = self.raised_under(key, sensors).into_iter().find(|it| it.0 == alert)?;
        self.raised_for(self.active(key.as_str())?, id, now, sensors)
    }
}
