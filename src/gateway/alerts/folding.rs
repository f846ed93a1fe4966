//! One cause, one message. The notifications of the sensors behind an outage get its `cause`, which
//! keeps them from people's channels. Each person gets a line about the outage instead.
//!
//! ```text
//! down ─first notification→ "is down" ─up→ "is back" ─stale_after→ what is still silent is told
//! ```

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::outages::Line;
use super::remarks::Remark;
use super::{Alerts, Context};
use crate::event::Attr;
use crate::gateway::acknowledgement::Acknowledgement;
use crate::gateway::alert_id::AlertId;
use crate::gateway::ids::ProfileId;
use crate::gateway::notification::{Kind, Notification, Reason};
use crate::gateway::timers::Timer;
use crate::profile::ProfileKey;
use crate::saved::Namespace;
use crate::sensors::{Cause, Identity, SensorId};
use crate::time::{Span, Tick};

/// Marks an alert that people have heard of only through its cause.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Folded {
    pub cause: Arc<Cause>,
    /// Set once the cause is over: the time by which the sensor should have spoken.
    excused_until: Option<Tick>,
}

impl Remark for Folded {
    const NAMESPACE: Namespace = "folded";
}

impl Alerts {
    /// The causes that have been reported as down.
    pub fn causes(&self) -> impl Iterator<Item = &Cause> {
        let reported = self.outages.0.iter().filter(|(_, it)| it.awaited_until.is_none());
        reported.map(|(cause, _)| &**cause)
    }

    pub fn set_down(&mut self, cause: Cause, sensors: impl IntoIterator<Item = SensorId>) {
        let outage = self.outages.0.entry(Arc::new(cause)).or_default();
        outage.awaited_until = None;
        outage.sensors.extend(sensors);
    }

    /// Tells all who heard of an outage how it has ended.
    pub fn end_outage(&mut self, cause: &Cause, ending: Kind, context: &mut Context) {
        let Some((cause, outage)) = self.outages.0.remove_entry(cause) else { return };
        for line in outage.lines.values() {
            line.delete(&cause, context.effects);
            for &priority in line.lower_priorities.iter().chain([&line.priority]) {
                let mut made = line.notification(ending, &cause, here(context), context.now);
                made.priority = priority;
                context.effects.notify(made);
            }
        }
        for (alert, owner, sensor) in self.folded_alerts(|it| it.cause == cause, context) {
            let key = &self.profiles[owner.index()].profile.key;
            // A cause that keeps coming and going does not put the time off.
            if self.folded.get(key, alert).is_some_and(|it| it.excused_until.is_none()) {
                let until = Some(context.now.tick + context.sensors.state(sensor).stale_after());
                let folded = Folded { cause: cause.clone(), excused_until: until };
                self.folded.put(key, alert, folded, context.effects);
                context.effects.timers.reset(Timer::Outages, None, until);
            }
        }
    }

    /// A silent sensor has spoken, so whatever it was behind is back, or has been replaced.
    pub fn note_return(&mut self, sensor: SensorId, context: &mut Context) {
        while let Some(cause) = self.outages.cause_of(sensor).cloned() {
            self.end_outage(&cause, Kind::Cleared, context);
        }
    }

    /// A sensor is retired. An outage with nothing left behind it is no longer watched.
    pub(super) fn leave_outages(&mut self, sensor: SensorId, context: &mut Context) {
        let outages = self.outages.0.iter_mut();
        let emptied = outages.filter_map(|(cause, outage)| {
            (outage.sensors.remove(&sensor) && outage.sensors.is_empty()).then(|| cause.clone())
        });
        for cause in Vec::from_iter(emptied) {
            self.end_outage(&cause, Kind::Lapsed(Reason::Removed), context);
        }
    }

    /// After a start, takes up the outage that an alert was folded into.
    pub(super) fn resume_folded(&mut self, id: ProfileId, sensor: SensorId, context: &mut Context) {
        if self.folded.is_empty() {
            return;
        }
        let Some(alert) = self.alert_id(id, sensor, context.sensors) else { return };
        let Some(folded) = self.folded.get(&self.profiles[id.index()].profile.key, alert) else {
            return;
        };
        let until = folded.excused_until.map(|until| until.max(context.now.tick));
        context.effects.timers.reset(Timer::Outages, None, until);
        if let Some(outage) = self.outages.0.get_mut(&folded.cause) {
            outage.sensors.insert(sensor);
        }
    }

    /// Gives up on the outages that nothing has reported since the start, and tells of the sensors
    /// that have stayed silent though their cause is over.
    pub fn outages_due(&mut self, context: &mut Context) {
        let is_due = |due: Option<Tick>, now: Tick| due.is_some_and(|due| due <= now);
        let now = context.now.tick;
        let unreported = self.outages.0.iter().filter(|(_, it)| is_due(it.awaited_until, now));
        for cause in Vec::from_iter(unreported.map(|(cause, _)| cause.clone())) {
            self.end_outage(&cause, Kind::Lapsed(Reason::Removed), context);
        }
        let overdue = self.folded_alerts(|it| is_due(it.excused_until, now), context);
        for (alert, owner, sensor) in overdue {
            let active = &self.profiles[owner.index()];
            let since = active.alerts.get(sensor).and_then(|state| state.raised_since());
            self.folded.remove(&active.profile.key, alert, context.effects);
            let mut made = self.compose(Kind::Raised, owner, sensor, since, context);
            self.attribute(&mut made, owner, sensor, context);
            made.is_for_people_only = true;
            let escalation = self.escalations.get(alert);
            let escalation = escalation.filter(|it| it.owners.first() == Some(&made.profile));
            let told = escalation.map(|it| it.told.clone()).unwrap_or_default();
            self.send(made.clone(), context);
            made.kind = Kind::Escalated;
            told.into_iter().for_each(|key| self.send(made.copy_for(key), context));
        }
    }

    /// Gives a raising or a lapse the cause of its sensor's silence, if there is one.
    #[inline]
    pub(super) fn attribute(
        &mut self,
        made: &mut Notification,
        id: ProfileId,
        sensor: SensorId,
        context: &mut Context,
    ) {
        if self.outages.is_empty() || made.cause.is_some() {
            return;
        }
        let is_about_silence = match made.kind {
            Kind::Lapsed(Reason::Stale) => true,
            Kind::Raised => self.profiles[id.index()].profile.when.named().contains(Attr::ONLINE),
            _ => false,
        };
        let cause = match &made.trouble {
            Some(trouble) if made.kind == Kind::Raised && made.sensor.is_local() => {
                self.outages.named_in(&trouble.text)
            }
            _ if is_about_silence && context.sensors.state(sensor).is_silent() => {
                self.outages.cause_of(sensor)
            }
            _ => None,
        };
        made.cause = cause.cloned();
        if let (Kind::Raised, Some(alert), Some(cause)) = (made.kind, made.alert, cause.cloned()) {
            let folded = Folded { cause, excused_until: None };
            self.folded.put(&made.profile, alert, folded, context.effects);
        }
    }

    /// The line that stands for a notification with a cause, unless its occupant knows all that.
    pub(super) fn line_for(
        &mut self,
        folded: &Notification,
        context: &mut Context,
    ) -> Option<Notification> {
        let (cause, occupant) = (folded.cause.as_ref()?, folded.profile.occupant());
        let (outage, now) = (self.outages.0.get(cause)?, context.now);
        let known = outage.lines.get(occupant);
        let is_reminder_due = |line: &Line| {
            let repeat = self.profile(folded.profile.as_str()).and_then(|it| it.repeat);
            now.tick - line.last_sent >= repeat.unwrap_or(Span::ZERO)
        };
        let kind = match (folded.kind, known) {
            (Kind::Acknowledged, Some(line)) if !line.is_acknowledged => Kind::Acknowledged,
            (Kind::Reminder, Some(line)) if is_reminder_due(line) => Kind::Reminder,
            // An urgent alert must not hide behind a line that waits for the daily digest.
            (_, Some(line)) if line.priority >= folded.priority => return None,
            (Kind::Escalated, _) => Kind::Escalated,
            (Kind::Raised | Kind::Reminder | Kind::Lapsed(Reason::Stale), _) => Kind::Raised,
            _ => return None,
        };
        // Only the sensors that their profiles watch are any business of theirs.
        let owner = folded.owner.iter().filter_map(|key| self.profile(key.as_str()));
        let places = self.profiles_of(occupant).chain(owner).flat_map(|it| it.area.places());
        let watched = self.sensors_in(places).into_iter();
        let sensors = watched.filter(|id| outage.sensors.contains(id)).count() as u32;

        let lines = &mut self.outages.0.get_mut(cause)?.lines;
        let line = lines.entry(occupant.into()).or_insert_with(|| Line {
            profile: folded.profile.clone(),
            alert: AlertId::of_parts(&[cause.kind.name(), &cause.name], now.tick),
            priority: folded.priority,
            lower_priorities: Vec::new(),
            sensors,
            last_sent: now.tick,
            is_acknowledged: false,
            taken: None,
        });
        (line.sensors, line.last_sent) = (sensors, now.tick);
        if folded.priority > line.priority {
            line.lower_priorities.push(std::mem::replace(&mut line.priority, folded.priority));
        }
        line.is_acknowledged |= kind == Kind::Acknowledged;
        line.save(cause, context.effects);
        let mut made = line.notification(kind, cause, here(context), now);
        (made.owner, made.acknowledgement) = (folded.owner.clone(), folded.acknowledgement.clone());
        Some(made)
    }

    /// Takes all the alerts that an occupant's line stands for. Returns false if they have no line
    /// with this id.
    pub(super) fn take_line(
        &mut self,
        occupant: &str,
        id: AlertId,
        acknowledgement: &Arc<Acknowledgement>,
        context: &mut Context,
    ) -> bool {
        let mut outages = self.outages.0.iter();
        let found = outages.find(|(_, it)| it.lines.get(occupant).is_some_and(|it| it.alert == id));
        let Some(cause) = found.map(|(cause, _)| cause.clone()) else { return false };
        let mut theirs = self.folded_alerts(|folded| folded.cause == cause, context);
        // A profile that has told them of one sensor would soon tell them of the others.
        let known = theirs.iter().filter(|(alert, owner, _)| {
            let told = self.escalations.get(*alert).into_iter().flat_map(|it| &it.told);
            told.chain([&self.profiles[owner.index()].profile.key])
                .any(|key| key.occupant() == occupant)
        });
        let profiles = BTreeSet::from_iter(known.map(|(_, owner, _)| *owner));
        theirs.retain(|(_, owner, _)| profiles.contains(owner));
        for (alert, owner, sensor) in theirs {
            self.take(alert, owner, sensor, acknowledgement, context);
            let owner = self.profiles[owner.index()].profile.key.occupant();
            let line = self.outages.0.get_mut(&cause).and_then(|it| it.lines.get_mut(owner));
            if let Some(line) = line.filter(|line| line.taken.is_none()) {
                line.taken = Some(acknowledgement.clone());
                line.save(&cause, context.effects);
            }
        }
        true
    }

    /// Who has taken the outage that a new alert belongs to, if anyone has.
    pub(super) fn taker_of(&self, raised: &Notification) -> Option<Arc<Acknowledgement>> {
        let outage = self.outages.0.get(raised.cause.as_ref()?)?;
        outage.lines.get(raised.profile.occupant())?.taken.clone()
    }

    /// The folded alerts that are `wanted`, each with its profile and sensor.
    fn folded_alerts(
        &self,
        wanted: impl Fn(&Folded) -> bool,
        context: &Context,
    ) -> Vec<(AlertId, ProfileId, SensorId)> {
        let owners = self.folded.iter().filter(|(.., it)| wanted(it)).map(|(key, ..)| key);
        let of_owner = |key: &'_ ProfileKey| {
            let mut raised = self.raised_under(key, context.sensors);
            raised.retain(|(alert, ..)| self.folded.get(key, *alert).is_some_and(&wanted));
            raised
        };
        BTreeSet::from_iter(owners).into_iter().flat_map(of_owner).collect()
    }
}

/// What stands for the sensor of a line, which has none.
fn here(context: &Context) -> Identity {
    Identity::local(context.sensors.settings.id.clone())
}
