//! Making an alert's notifications: for its owner, and for those to whom it is escalated.

use std::collections::{BTreeMap, BTreeSet};

use super::{Alerts, Context};
use crate::event::AttrSet;
use crate::gateway::alert_id::AlertId;
use crate::gateway::ids::ProfileId;
use crate::gateway::notification::{Kind, Notification, Reason};
use crate::gateway::sensors::Sensors;
use crate::gateway::trouble::{Trouble, TroubleKind};
use crate::profile::Measure;
use crate::sensors::SensorId;
use crate::time::{Span, Tick};

/// How long a step that fell due while the gateway was down waits for the acknowledgement that a
/// broker may have kept.
const MISSED_STEP_WAITS: Span = Span::seconds(3);

impl Alerts {
    /// Tells a profile's occupant of the alert that was raised at `since`, or with none of a match.
    pub(super) fn notify(
        &mut self,
        kind: Kind,
        id: ProfileId,
        sensor: SensorId,
        since: Option<Tick>,
        context: &mut Context,
    ) {
        let mut notification = self.compose(kind, id, sensor, since, context);
        self.attribute(&mut notification, id, sensor, context);
        let taken = self.taker_of(&notification).zip(notification.alert);
        self.tell(notification, context);
        if kind == Kind::Raised {
            self.follow_escalation(id, sensor, context);
            if let Some((acknowledgement, alert)) = taken {
                self.take(alert, id, sensor, &acknowledgement, context);
            }
        }
    }

    #[inline]
    pub(super) fn compose(
        &self,
        kind: Kind,
        id: ProfileId,
        sensor: SensorId,
        since: Option<Tick>,
        context: &Context,
    ) -> Notification {
        let (profile, sensors) = (&self.profiles[id.index()].profile, context.sensors);
        // A sensor that has left the scope may now be where this occupant has no business.
        let (shown, moved_from) = match kind {
            Kind::Lapsed(Reason::Removed) => {
                (AttrSet::EMPTY, self.watched[sensor].moved_from.clone())
            }
            _ => (profile.shown_attrs(), None),
        };
        let identity = moved_from.unwrap_or_else(|| sensors.identity(sensor).clone());
        let mut made = Notification::new(context.now, kind, profile.key.clone(), identity);
        (made.template, made.priority) = (profile.message.clone(), profile.priority);
        made.pausable = profile.pausable;
        made.alert = since.map(|since| AlertId::of(profile.key.id(), &made.sensor, since));
        if let Some(alert) = made.alert.filter(|_| !self.folded.is_empty()) {
            made.cause = self.folded.get(&profile.key, alert).map(|folded| folded.cause.clone());
        }
        if let Some(subject) = made.sensor.trouble() {
            let unknown = || Trouble { kind: TroubleKind::Unknown, text: subject.into() }.into();
            made.trouble = Some(self.troubles.get(&sensor).cloned().unwrap_or_else(unknown));
        }
        let values = sensors.state(sensor).values().of(shown, &sensors.settings.schema);
        values.for_each(|value| made.values.push(value));
        if kind != Kind::Lapsed(Reason::Removed) {
            made.computed = self.computed(profile, sensor);
            // Of another sensor's text there is only its hash.
            made.computed
                .retain(|(term, _)| term.measure(&sensors.settings.schema) != Measure::Text);
        }
        made
    }

    /// Sends an owner's notification. An ending also goes to all whom the alert was escalated to.
    #[inline]
    pub(super) fn tell(&mut self, notification: Notification, context: &mut Context) {
        let mut copies = Vec::new();
        if let Some(alert) = notification.alert.filter(|_| notification.kind.is_ending()) {
            let (owner, effects) = (&notification.profile, &mut *context.effects);
            self.acknowledgements.remove(owner, alert, effects);
            self.folded.remove(owner, alert, effects);
            let told = self.escalations.leave(alert, owner, &mut effects.timers);
            copies.extend(told.into_iter().map(|key| notification.copy_for(key)));
        }
        self.send(notification, context);
        copies.into_iter().for_each(|copy| self.send(copy, context));
    }

    /// The one way by which a notification leaves the alerts.
    #[inline]
    pub(super) fn send(&mut self, notification: Notification, context: &mut Context) {
        let line = notification.cause.as_ref().and_then(|_| self.line_for(&notification, context));
        context.effects.notify_or_hold(context.now.tick, notification, context.sensors);
        line.into_iter().for_each(|line| context.effects.notify(line));
    }

    /// The id of a profile's alert for a sensor, if that is raised.
    pub(super) fn alert_id(
        &self,
        id: ProfileId,
        sensor: SensorId,
        sensors: Sensors,
    ) -> Option<AlertId> {
        let active = &self.profiles[id.index()];
        let since = active.alerts.get(sensor)?.raised_since()?;
        Some(AlertId::of(active.profile.key.id(), sensors.identity(sensor), since))
    }

    /// Sees that an alert which was just raised, or taken over by a profile, has its next step.
    pub(super) fn follow_escalation(
        &mut self,
        id: ProfileId,
        sensor: SensorId,
        context: &mut Context,
    ) {
        let active = &self.profiles[id.index()];
        let profile = &active.profile;
        if profile.escalate.is_none() && self.escalations.is_empty() {
            return;
        }
        let Some(state) = active.alerts.get(sensor) else { return };
        let Some(since) = state.raised_since() else { return };
        let alert = AlertId::of(profile.key.id(), context.sensors.identity(sensor), since);
        let is_owner =
            self.escalations.get(alert).is_some_and(|it| it.owners.contains(&profile.key));
        if profile.escalate.is_none() && !is_owner {
            return;
        }
        let escalation = self.escalations.join(alert, &profile.key, since);
        escalation.sensor = Some(sensor);
        escalation.is_acknowledged |= state.is_acknowledged();
        let now = context.now.tick;
        let next = profile.steps().iter().find(|step| step.after > escalation.reached);
        let due = next.map(|step| match since + step.after {
            due if due > now => due,
            _ if now == context.started => now + MISSED_STEP_WAITS,
            _ => now,
        });
        // A timer that an edit has made too early finds no step, and is set again.
        let due = due.into_iter().chain(escalation.due()).min();
        let due = due.filter(|_| !escalation.is_acknowledged);
        escalation.set_due(alert, due, &mut context.effects.timers);
    }

    /// Takes the steps that are due, and sets the timer for the next.
    pub fn escalation_due(&mut self, alert: AlertId, context: &mut Context) {
        let Some(escalation) = self.escalations.edit(alert) else { return };
        let Some(sensor) = escalation.sensor else { return };
        let (since, age) = (escalation.since, context.now.tick - escalation.since);
        let owners: Vec<_> =
            escalation.owners.iter().filter_map(|key| self.by_key.get(key).copied()).collect();
        let steps = owners.iter().flat_map(|id| self.profiles[id.index()].profile.steps());
        let (due, later): (BTreeSet<_>, BTreeSet<_>) =
            steps.filter(|it| it.after > escalation.reached).partition(|it| it.after <= age);
        let next = later.first().map(|step| since + step.after);
        escalation.set_due(alert, next, &mut context.effects.timers);
        let Some(last) = due.last() else { return };
        escalation.reached = last.after;

        // The owners may be of several tables, each with its own steps, priority and message.
        let mut recipients = BTreeMap::new();
        for owner in &owners {
            let profile = &self.profiles[owner.index()].profile;
            for step in profile.steps().iter().filter(|step| due.contains(step)) {
                recipients.entry(profile.key.for_occupant(&step.to)).or_insert(*owner);
            }
        }
        // An owner whom a step names hears of the rest as an owner.
        let others = recipients.keys().filter(|key| !escalation.owners.contains(*key));
        escalation.told.extend(others.cloned());
        for (key, owner) in recipients {
            let original = self.compose(Kind::Escalated, owner, sensor, Some(since), context);
            self.send(original.copy_for(key), context);
        }
    }

    /// Whether an escalation is about an alert that [rests on](Alerts::rests_on) uncertain sensors.
    pub fn escalation_rests_on(
        &self,
        alert: AlertId,
        uncertain: impl Fn(SensorId) -> bool,
    ) -> bool {
        let pair = self.first_owner(alert);
        pair.is_some_and(|(owner, sensor)| self.rests_on(owner, sensor, uncertain))
    }

    /// The profile and the sensor of an alert that escalates.
    pub(super) fn first_owner(&self, alert: AlertId) -> Option<(ProfileId, SensorId)> {
        let escalation = self.escalations.get(alert)?;
        Some((*self.by_key.get(escalation.owners.first()?)?, escalation.sensor?))
    }
}
