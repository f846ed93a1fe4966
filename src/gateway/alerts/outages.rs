//! What is down, which sensors are behind it, and who has been told so.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::gateway::acknowledgement::Acknowledgement;
use crate::gateway::alert_id::AlertId;
use crate::gateway::effects::Effects;
use crate::gateway::ids::Set;
use crate::gateway::notification::{Kind, Notification};
use crate::gateway::timers::Timer;
use crate::profile::{Priority, ProfileKey};
use crate::saved::{Namespace, Saved};
use crate::sensors::{Cause, Identity, SensorId};
use crate::time::{Now, Span, Tick};

/// A [`Line`], under `occupant/cause`.
const LINES: Namespace = "outage";
/// After a start, how long an outage of the last run waits to be reported as down or as back. If
/// neither comes, the configuration no longer has the thing.
const REPORT_AWAITED: Span = Span::minutes(10);

/// A sensor that is behind several has the first as its cause: a broker comes before its bridge.
#[derive(Default)]
pub(super) struct Outages(pub BTreeMap<Arc<Cause>, Outage>);

#[derive(Default)]
pub(super) struct Outage {
    pub sensors: Set<SensorId>,
    /// By occupant.
    pub lines: BTreeMap<Box<str>, Line>,
    /// Set until this run has heard of it.
    pub awaited_until: Option<Tick>,
}

/// What one person has been told of an outage.
#[derive(Serialize, Deserialize)]
pub(super) struct Line {
    /// The profile that it first came under.
    pub profile: ProfileKey,
    pub alert: AlertId,
    pub priority: Priority,
    /// The priorities that it had before. Each has a queue of its own, in which it may still wait.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lower_priorities: Vec<Priority>,
    pub sensors: u32,
    pub last_sent: Tick,
    /// Whether they have heard that someone has taken it.
    pub is_acknowledged: bool,
    /// Set once the line itself is taken, which also takes the alerts that are yet to come.
    pub taken: Option<Arc<Acknowledgement>>,
}

impl Line {
    pub fn notification(
        &self,
        kind: Kind,
        cause: &Arc<Cause>,
        here: Identity,
        now: Now,
    ) -> Notification {
        let mut made = Notification::new(now, kind, self.profile.clone(), Arc::new(here));
        (made.priority, made.alert) = (self.priority, Some(self.alert));
        (made.cause, made.sensors_behind) = (Some(cause.clone()), Some(self.sensors));
        made.is_for_people_only = true;
        made
    }

    pub fn save(&self, cause: &Cause, effects: &mut Effects) {
        effects.save(LINES, &format!("{}/{cause}", self.profile.occupant()), Some(self));
    }

    pub fn delete(&self, cause: &Cause, effects: &mut Effects) {
        effects.save(LINES, &format!("{}/{cause}", self.profile.occupant()), None::<()>);
    }
}

impl Outages {
    pub fn restore(&mut self, now: Tick, saved: &Saved, effects: &mut Effects) {
        for (key, line) in saved.read::<Line>(LINES) {
            let Some((occupant, cause)) = key.split_once('/') else { continue };
            let Ok(cause) = Cause::try_from(cause.to_owned()) else { continue };
            let outage = self.0.entry(Arc::new(cause)).or_default();
            outage.lines.insert(occupant.into(), line);
            outage.awaited_until = Some(now + REPORT_AWAITED);
            effects.timers.reset(Timer::Outages, None, outage.awaited_until);
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn cause_of(&self, sensor: SensorId) -> Option<&Arc<Cause>> {
        self.0.iter().find(|(_, outage)| outage.sensors.contains(&sensor)).map(|(cause, _)| cause)
    }

    /// The outage that one of the gateway's own troubles speaks of.
    pub fn named_in(&self, trouble: &str) -> Option<&Arc<Cause>> {
        let words = format!(" {} ", Identity::subject_of(trouble));
        let mut with_sensors = self.0.iter().filter(|(_, outage)| !outage.sensors.is_empty());
        with_sensors.find(|(cause, _)| words.contains(&format!(" {} ", cause.name))).map(|it| it.0)
    }

    pub fn forget_occupant(&mut self, occupant: &str, effects: &mut Effects) {
        for (cause, outage) in &mut self.0 {
            outage.lines.remove(occupant).inspect(|line| line.delete(cause, effects));
        }
    }
}
