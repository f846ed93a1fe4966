//! Taking an alert, which stops its reminders and its escalation.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::alert::Alert;
use super::{Alerts, Context};
use crate::gateway::acknowledgement::{AcknowledgeError, Acknowledged, Acknowledgement};
use crate::gateway::alert_id::AlertId;
use crate::gateway::effects::Effects;
use crate::gateway::ids::ProfileId;
use crate::gateway::notification::Kind;
use crate::gateway::stream::Change;
use crate::profile::ProfileKey;
use crate::saved::{Namespace, Saved};
use crate::sensors::SensorId;

/// Under `occupant/profile#alert`.
const ACKNOWLEDGEMENTS: Namespace = "ack";

/// Who has taken each alert that is still raised.
#[derive(Default)]
pub(super) struct Acknowledgements(BTreeMap<(AlertId, ProfileKey), Arc<Acknowledgement>>);

impl Acknowledgements {
    pub fn restored(saved: &Saved) -> Acknowledgements {
        let records = saved.read(ACKNOWLEDGEMENTS).filter_map(|(key, acknowledgement)| {
            let (profile, alert) = key.split_once('#')?;
            Some(((alert.parse().ok()?, profile.parse().ok()?), Arc::new(acknowledgement)))
        });
        Acknowledgements(records.collect())
    }

    pub fn get(&self, profile: &ProfileKey, alert: AlertId) -> Option<&Arc<Acknowledgement>> {
        self.0.get(&(alert, profile.clone()))
    }

    #[inline]
    pub fn set(
        &mut self,
        profile: &ProfileKey,
        alert: AlertId,
        new: Option<&Arc<Acknowledgement>>,
        effects: &mut Effects,
    ) {
        match new {
            Some(new) => _ = self.0.insert((alert, profile.clone()), new.clone()),
            None if !self.0.is_empty() && self.0.remove(&(alert, profile.clone())).is_some() => (),
            None => return,
        }
        effects.save(ACKNOWLEDGEMENTS, &format!("{profile}#{alert}"), new.map(Arc::as_ref));
    }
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
        let mut found = self.told_under(key, context);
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

    /// The raised alerts that an occupant was told of under `key`, each with an owner's profile.
    pub(super) fn told_under(
        &self,
        key: &ProfileKey,
        context: &Context,
    ) -> Vec<(AlertId, ProfileId, SensorId)> {
        let own = self.by_key.get(key).into_iter().flat_map(|id| {
            self.profiles[id.index()].alerts.iter().filter_map(move |(sensor, state)| {
                let identity = context.sensors.identity(sensor);
                Some((AlertId::of(key.id(), identity, state.raised_since()?), *id, sensor))
            })
        });
        let escalated = self.escalations.told_to(key).filter_map(|alert| {
            let escalation = self.escalations.get(alert)?;
            Some((alert, *self.by_key.get(escalation.owners.first()?)?, escalation.sensor?))
        });
        own.chain(escalated).collect()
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
        self.acknowledgements.set(&profile, alert, Some(acknowledgement), context.effects);
        context.effects.stream.push(Change::Acknowledged(Box::new(Acknowledged {
            profile,
            sensor: context.sensors.identity(sensor).clone(),
            alert,
            acknowledgement: acknowledgement.clone(),
        })));
        true
    }
}
