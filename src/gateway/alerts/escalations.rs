//! Who has been told of each alert that escalates, and who is next.
//!
//! ```text
//! raised ─after→ escalated ─after→ escalated … ─→ ended
//!    └───────────────┴─ acknowledged: no more steps ─┘
//! ```
//!
//! A step's notifications and the record that it was taken go into one commit, so a kill neither
//! loses a step nor sends it again under another id.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::gateway::alert_id::AlertId;
use crate::gateway::effects::Effects;
use crate::gateway::ids::Set;
use crate::gateway::timers::{Timer, Timers};
use crate::profile::ProfileKey;
use crate::saved::{Namespace, Saved};
use crate::sensors::SensorId;
use crate::time::{Span, Tick};

/// Under the alert's id.
const ESCALATIONS: Namespace = "escalation";

#[derive(Default)]
pub(super) struct Escalations {
    open: BTreeMap<AlertId, Escalation>,
    unsaved: Set<AlertId>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Escalation {
    pub since: Tick,
    /// The profiles for which it is raised: several, if one table names several occupants.
    pub owners: BTreeSet<ProfileKey>,
    /// Those whom a step has told, each under the profile's id.
    pub told: BTreeSet<ProfileKey>,
    /// The `after` of the last step that was taken.
    pub reached: Span,
    pub is_acknowledged: bool,
    /// After a start, it is known once a profile has taken the alert over.
    #[serde(skip)]
    pub sensor: Option<SensorId>,
    #[serde(skip)]
    due: Option<Tick>,
}

impl Escalation {
    pub fn due(&self) -> Option<Tick> {
        self.due
    }

    pub fn set_due(&mut self, alert: AlertId, due: Option<Tick>, timers: &mut Timers) {
        timers.reset(Timer::Escalation(alert), std::mem::replace(&mut self.due, due), due);
    }
}

impl Escalations {
    pub fn restored(saved: &Saved) -> Escalations {
        let records = saved.read(ESCALATIONS).filter_map(|(key, it)| Some((key.parse().ok()?, it)));
        Escalations { open: records.collect(), unsaved: Set::default() }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn get(&self, alert: AlertId) -> Option<&Escalation> {
        self.open.get(&alert)
    }

    /// The escalation, which goes into the next save.
    pub fn edit(&mut self, alert: AlertId) -> Option<&mut Escalation> {
        self.open.get_mut(&alert).inspect(|_| _ = self.unsaved.insert(alert))
    }

    /// The alerts that have been escalated to someone who is `wanted`.
    pub fn told(&self, wanted: impl Fn(&ProfileKey) -> bool) -> impl Iterator<Item = AlertId> {
        self.open.iter().filter(move |(_, it)| it.told.iter().any(&wanted)).map(|(alert, _)| *alert)
    }

    /// Adds an owner to an alert's escalation, which begins if there is none.
    pub fn join(&mut self, alert: AlertId, owner: &ProfileKey, since: Tick) -> &mut Escalation {
        let escalation = self.open.entry(alert).or_insert_with(|| {
            let (owners, told, reached, is_acknowledged, sensor, due) = Default::default();
            Escalation { since, owners, told, reached, is_acknowledged, sensor, due }
        });
        if escalation.owners.insert(owner.clone()) {
            self.unsaved.insert(alert);
        }
        escalation
    }

    /// The alert has ended for one owner. If that was the last, returns who else must be told so.
    pub fn leave(
        &mut self,
        alert: AlertId,
        owner: &ProfileKey,
        timers: &mut Timers,
    ) -> BTreeSet<ProfileKey> {
        let Some(escalation) = self.edit(alert) else { return BTreeSet::new() };
        if !escalation.owners.remove(owner) || !escalation.owners.is_empty() {
            return BTreeSet::new();
        }
        escalation.set_due(alert, None, timers);
        self.open.remove(&alert).map(|ended| ended.told).unwrap_or_default()
    }

    /// For someone who has left, or whose name passes to another person.
    pub fn forget_occupant(&mut self, occupant: &str) {
        for (alert, escalation) in &mut self.open {
            if escalation.told.extract_if(ProfileKey::range_of(occupant), |_| true).count() > 0 {
                self.unsaved.insert(*alert);
            }
        }
    }

    /// Writes each changed record once, however many owners have joined or left it.
    #[inline]
    pub fn save(&mut self, effects: &mut Effects) {
        if !self.unsaved.is_empty() {
            for alert in std::mem::take(&mut self.unsaved) {
                effects.save(ESCALATIONS, &alert.to_string(), self.open.get(&alert));
            }
        }
    }
}
