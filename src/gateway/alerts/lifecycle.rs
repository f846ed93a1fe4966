//! How an [`Alert`] passes from one state to the next.

use super::alert::{Alert, Ending};
use super::record::{ALERTS, AlertRecord, key};
use super::{Alerts, Context};
use crate::gateway::effects::Effects;
use crate::gateway::ids::ProfileId;
use crate::gateway::notification::{Kind, Reason};
use crate::gateway::timers::Timer;
use crate::sensors::SensorId;
use crate::time::Span;

impl Alerts {
    /// Brings one alert into line with the present state. Doing so twice does nothing more.
    pub(super) fn reconcile(&mut self, id: ProfileId, sensor: SensorId, context: &mut Context) {
        let (active, sensors, now) =
            (&self.profiles[id.index()], context.sensors, context.now.tick);
        let (profile, common_obstacle) = (&active.profile, self.obstacle(active));
        let obstacle = common_obstacle.or_else(|| self.own_obstacle(active, sensor, sensors));
        let is_in_scope = self.scopes.contains(&active.scopes, sensor);
        let when = is_in_scope && self.meets(sensor, &profile.when, sensors);
        let until = profile.until.as_ref().filter(|_| !when && active.raised > 0);
        let awaits_until = until.is_some_and(|until| !self.meets(sensor, until, sensors));
        let term_loss = self.term_loss(sensor, &profile.when);
        let watched = &mut self.watched[sensor];

        let is_unconfirmed = self.unconfirmed.contains(&(sensor, id));
        if is_unconfirmed {
            if !sensors.is_current(sensor) && obstacle.is_none() {
                return;
            }
            self.unconfirmed.remove(&(sensor, id));
        }

        let old = active.alerts.get(sensor);
        let idle = when.then_some(Alert::Blocked);
        let (new, kind) = match old {
            Some(Alert::Raised { .. } | Alert::RaisedWithoutReminder { .. }) => {
                let ending = match watched.loss {
                    _ if when => obstacle,
                    _ if !is_in_scope => Some(Ending::Lapsed(Reason::Removed)),
                    // It was raised under the profile's former rules, so this is no all-clear.
                    None if is_unconfirmed => Some(Ending::Lapsed(Reason::Removed)),
                    Some(loss) if loss.attrs.intersects(profile.when.named()) => {
                        Some(Ending::Lapsed(loss.reason))
                    }
                    _ if term_loss.is_some() => term_loss.map(Ending::Lapsed),
                    _ if awaits_until => obstacle,
                    _ => Some(Ending::Cleared),
                };
                if !when && ending.is_none() {
                    watched.awaiting_until.insert(id);
                } else if profile.until.is_some() {
                    watched.awaiting_until.remove(&id);
                }
                (if ending.is_some() { idle } else { old }, ending.map(Kind::from))
            }
            _ if !when || obstacle.is_some() => (idle, None),
            Some(Alert::Pending { .. }) => (old, None),
            _ if sensors.predates(sensor, &profile.key) => (idle, None),
            _ if profile.hold > Span::ZERO => {
                (Some(Alert::Pending { due: now + profile.hold }), None)
            }
            _ => (Some(Alert::raised(now, profile.repeat, now)), Some(Kind::Raised)),
        };
        // The profile's retained state shows each sensor's zone, so a move must publish it again.
        if watched.moved_from.is_some() && active.raised > 0 {
            context.effects.note_profile_state(&profile.key);
        }
        self.profiles[id.index()].was_unobstructed = common_obstacle.is_none();
        if new != old {
            self.set_alert(id, sensor, new, context);
        }
        if let Some(kind) = kind {
            let since = old.into_iter().chain(new).find_map(Alert::raised_since);
            self.notify(kind, id, sensor, since, context);
        }
    }

    /// `for` has run out, or a reminder is due.
    pub fn alert_due(&mut self, id: ProfileId, sensor: SensorId, context: &mut Context) {
        let (active, now) = (&self.profiles[id.index()], context.now.tick);
        let (since, kind) = match active.alerts.get(sensor) {
            Some(Alert::Pending { .. }) => (now, Kind::Raised),
            Some(Alert::Raised { since, .. }) => (since, Kind::Reminder),
            _ => return,
        };
        // Of the reminders missed while the gateway was down or cut off from its broker, one is enough.
        let alert = Alert::raised(since, active.profile.repeat, now.max(context.resumed));
        self.set_alert(id, sensor, Some(alert), context);
        self.notify(kind, id, sensor, Some(since), context);
    }

    /// Starts `for` over in the alerts that rest on `uncertain` sensors, whose breaks may have been
    /// missed.
    pub fn restart_holds(&mut self, uncertain: impl Fn(SensorId) -> bool, context: &mut Context) {
        let mut restarted = Vec::new();
        for (index, active) in &self.profiles {
            let (id, due) = (ProfileId(index as u32), context.now.tick + active.profile.hold);
            let pending =
                active.alerts.iter().filter(|(_, it)| matches!(it, Alert::Pending { .. }));
            let pending = pending.filter(|(sensor, _)| self.rests_on(id, *sensor, &uncertain));
            restarted.extend(pending.map(|(sensor, _)| (id, sensor, due)));
        }
        for (id, sensor, due) in restarted {
            self.set_alert(id, sensor, Some(Alert::Pending { due }), context);
        }
    }

    /// Changes an alert, and sees that the change is saved.
    pub(super) fn set_alert(
        &mut self,
        id: ProfileId,
        sensor: SensorId,
        new: Option<Alert>,
        context: &mut Context,
    ) {
        let old = self.place_alert(id, sensor, new, context.effects);
        if context.effects.is_saving()
            && old != new
            && old.into_iter().chain(new).any(Alert::is_stored)
        {
            let profile = &self.profiles[id.index()].profile;
            let (key, record) = (
                key(&profile.key, context.sensors.identity(sensor)),
                AlertRecord::of(profile, new),
            );
            match old.into_iter().chain(new).any(|alert| alert.raised_since().is_some()) {
                true => context.effects.save(ALERTS, &key, record),
                false => context.effects.save_with_sensor(sensor, ALERTS, key, record),
            }
        }
    }

    /// The one place where an alert changes in memory, with its timer and all that keeps track of
    /// it. Returns the old one.
    pub(super) fn place_alert(
        &mut self,
        id: ProfileId,
        sensor: SensorId,
        new: Option<Alert>,
        effects: &mut Effects,
    ) -> Option<Alert> {
        let active = &mut self.profiles[id.index()];
        let had_alerts = !active.alerts.is_empty();
        let old = active.alerts.replace(sensor, new);
        if had_alerts == active.alerts.is_empty() {
            for gate in &active.gates {
                let dependents = &mut self.gates[*gate].dependents;
                _ = if had_alerts { dependents.remove(&id) } else { dependents.insert(id) };
            }
        }
        let timer = Timer::Alert(id, sensor);
        effects.timers.reset(timer, old.and_then(Alert::due), new.and_then(Alert::due));

        let is_raised = |alert: Option<Alert>| alert.and_then(Alert::raised_since).is_some();
        active.raised = active.raised + u32::from(is_raised(new)) - u32::from(is_raised(old));
        if is_raised(old) || is_raised(new) {
            effects.note_profile_state(&active.profile.key);
        }
        old
    }
}
