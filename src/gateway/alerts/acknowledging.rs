//! Taking an alert, which stops its reminders and its escalation.

use std::sync::Arc;

use super::alert::Alert;
use super::remarks::Remark;
use super::{Alerts, Context};
use crate::gateway::acknowledgement::{AcknowledgeError, Acknowledged, Acknowledgement};
use crate::gateway::alert_id::AlertId;
use crate::gateway::ids::ProfileId;
use crate::gateway::notification::Kind;
use crate::gateway::sensors::Sensors;
use crate::gateway::stream::Change;
use crate::profile::ProfileKey;
use crate::saved::Namespace;
use crate::sensors::SensorId;

impl Remark for Arc<Acknowledgement> {
    const NAMESPACE: Namespace = "ack";
}

impl Alerts {
    /// Takes what an occupant was told of under `key`: the alerts of that profile, and those that
    /// were escalated to them. With `only`, it takes that one. Whoever took an alert first keeps it.
    pub fn acknowledge(
        &mut self,
        key: &ProfileKey,
        only: Option<AlertId>,
        acknowledgement: Acknowledgement,
        context: &mut Context,
    ) -> Result<(), AcknowledgeError> {
        let acknowledgement = Arc::new(acknowledgement);
        if only.is_some_and(|id| self.take_line(key.occupant(), id, &acknowledgement, context)) {
            return Ok(());
        }
        let mut found = self.raised_under(key, context.sensors);
        found.extend(self.escalations.told(|told| told == key).filter_map(|alert| {
            let (owner, sensor) = self.first_owner(alert)?;
            Some((alert, owner, sensor))
        }));
        found.retain(|(alert, ..)| only.is_none_or(|only| only == *alert));
        if found.is_empty() && only.is_some() {
            return Err(AcknowledgeError::Ended);
        }
        if found.is_empty() && !self.by_key.contains_key(key) {
            return Err(AcknowledgeError::NoProfile);
        }
        for (alert, owner, sensor) in found {
            self.take(alert, owner, sensor, &acknowledgement, context);
        }
        Ok(())
    }

    /// A profile's raised alerts.
    pub(super) fn raised_under(
        &self,
        key: &ProfileKey,
        sensors: Sensors,
    ) -> Vec<(AlertId, ProfileId, SensorId)> {
        let Some(&id) = self.by_key.get(key) else { return Vec::new() };
        let raised = self.profiles[id.index()].alerts.sensors();
        raised.filter_map(|it| Some((self.alert_id(id, it, sensors)?, id, it))).collect()
    }

    /// Takes one alert. If it escalates, it is taken for all its owners, and all who know of it
    /// are told.
    pub(super) fn take(
        &mut self,
        alert: AlertId,
        owner: ProfileId,
        sensor: SensorId,
        acknowledgement: &Arc<Acknowledgement>,
        context: &mut Context,
    ) {
        let key = &self.profiles[owner.index()].profile.key;
        let Some(escalation) = self.escalations.edit(alert).filter(|it| it.owners.contains(key))
        else {
            self.mark_taken(alert, owner, sensor, acknowledgement, context);
            return;
        };
        escalation.is_acknowledged = true;
        escalation.set_due(alert, None, &mut context.effects.timers);
        let (since, mut told) = (escalation.since, escalation.told.clone());
        let owners = escalation.owners.iter().filter_map(|key| self.by_key.get(key).copied());
        for owner in Vec::from_iter(owners) {
            if self.mark_taken(alert, owner, sensor, acknowledgement, context) {
                let mut made =
                    self.compose(Kind::Acknowledged, owner, sensor, Some(since), context);
                made.acknowledgement = Some(acknowledgement.clone());
                self.send(made.clone(), context);
                for key in std::mem::take(&mut told) {
                    self.send(made.copy_for(key), context);
                }
            }
        }
    }

    /// Returns false if the alert was taken already.
    fn mark_taken(
        &mut self,
        alert: AlertId,
        id: ProfileId,
        sensor: SensorId,
        acknowledgement: &Arc<Acknowledgement>,
        context: &mut Context,
    ) -> bool {
        let active = &self.profiles[id.index()];
        let state = active.alerts.get(sensor).filter(|state| !state.is_acknowledged());
        let Some(since) = state.and_then(Alert::raised_since) else { return false };
        let profile = active.profile.key.clone();
        let taken = Alert::RaisedWithoutReminder { since, acknowledged: true };
        self.set_alert(id, sensor, Some(taken), context);
        self.acknowledgements.put(&profile, alert, acknowledgement.clone(), context.effects);
        context.effects.stream.push(Change::Acknowledged(Box::new(Acknowledged {
            profile,
            sensor: context.sensors.identity(sensor).clone(),
            alert,
            acknowledgement: acknowledgement.clone(),
        })));
        true
    }
}
