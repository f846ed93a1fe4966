//! Saving the gateway, and loading it at the next start.
//!
//! Alerts and pauses are saved whenever they change. A sensor is saved when it crosses a bound, so
//! that what is on disk always lies on the same side of every bound as the truth; its exact values
//! are saved only when asked for. `saving` has the exception for sensors that flap.

use super::Gateway;
use super::alerts::{Extent, read_alerts};
use super::ids::Set;
use super::saving::CommitContents;
use super::state::SensorRecord;
use crate::saved::{Changes, Depth, Namespace, Saved};
use crate::sensors::{Identity, SensorId};
use crate::time::Now;

/// Under `name`, or `gateway/name` for another gateway's.
const SENSORS: Namespace = "sensor";

impl Gateway {
    /// Adds to `changes` what has changed since the last save.
    pub fn save(&mut self, depth: Depth, changes: &mut Changes) {
        self.registry.save(changes);
        self.mirrors.save(changes);
        self.alerts.save(&mut self.effects);
        let crossed = self.alerts.take_crossed().filter(|id| self.states.get(*id).is_some());
        crossed.for_each(|id| self.saving.note_crossing(id));
        self.save_terms(Extent::Turn, changes);
        let is_needed =
            self.effects.needs_commit() || self.progress.needs_commit() || depth == Depth::Exact;
        let commit = match (is_needed, changes.is_empty()) {
            (true, _) => CommitContents::Needed,
            (false, false) => CommitContents::Incidental,
            (false, true) => CommitContents::Empty,
        };
        let mut ids = self.effects.take_unsaved(changes);
        ids.extend(self.saving.select(self.now.tick, commit));
        if depth == Depth::Exact {
            ids.extend(self.states.iter().filter(|(_, state)| !state.is_saved()).map(|(id, _)| id));
        }
        // Pending alerts follow from the sensors' values, so they must not be written ahead of those.
        if !self.saving.is_holding_back()
            && (!ids.is_empty() || self.effects.has_new_records_of_sensors())
        {
            let is_left_to_a_start =
                |id| self.saving.is_flapping(id) && self.registry.identity(id).is_local();
            self.effects.take_records_of_sensors(is_left_to_a_start, changes);
        }
        self.save_terms(Extent::Crossed(&ids), changes);
        for id in ids {
            // It may have been retired since it was listed.
            let Some(state) = self.states.get_mut(id) else { continue };
            let (mut record, identity) =
                (state.record(&self.settings.schema), self.registry.identity(id));
            (record.zone, record.stray_since) =
                (identity.zone.clone(), self.registry.stray_since(id));
            record.flapping = self.saving.is_flapping(id);
            if !identity.is_zone() {
                changes.put(SENSORS, &identity.key(), &record);
            }
        }
        if is_needed || !changes.is_empty() {
            self.progress.save(changes);
        }
    }

    /// Adds all windows to `changes`, which is worth its bytes only before a stop.
    pub fn save_windows(&mut self, changes: &mut Changes) {
        self.save_terms(Extent::All, changes);
    }

    #[inline]
    fn save_terms(&mut self, extent: Extent, changes: &mut Changes) {
        let (alerts, context) = self.alerts_at(self.now);
        alerts.save_terms(extent, &context, changes);
    }

    /// At a start: the last crossings of a flapping sensor may be missing from the store, so nothing
    /// can be known to have held without a break. A mirror's are sent again by its link.
    pub(super) fn restart_holds_of_flapping_sensors(&mut self, now: Now) {
        let ids = self.all_sensors().ids().filter(|id| self.registry.identity(*id).is_local());
        let flapping: Set<_> = ids.filter(|id| self.saving.is_flapping(*id)).collect();
        if !flapping.is_empty() {
            let (alerts, mut context) = self.alerts_at(now);
            alerts.restart_holds(|id| flapping.contains(&id), &mut context);
        }
    }

    pub(super) fn delete_sensor_record(&mut self, id: SensorId) {
        self.saving.remove(id);
        self.effects.save(SENSORS, &self.registry.identity(id).key(), None::<()>);
    }

    /// Fills a new gateway with what an earlier run left, and from here on keeps track of what to
    /// [save](Gateway::save). [`Gateway::reconfigure`] must come next, with today's profiles.
    pub fn load(&mut self, now: Now, saved: &Saved) {
        (self.started, self.resumed) = (now.tick, now.tick);
        for (key, record) in saved.read::<SensorRecord<String>>(SENSORS) {
            let Some(identity) = Identity::from_key(key) else { continue };
            self.troubles.restore(now.tick, &identity);
            let id = self.registry.add(Identity { zone: record.zone.clone(), ..identity });
            self.registry.set_stray_since(id, record.stray_since);
            if record.flapping {
                self.saving.restore_flapping(now.tick, id);
            }
            self.admit(now, id);
            self.states[id].restore(
                now.tick,
                &record,
                &self.settings.schema,
                &mut self.effects.timers,
            );
        }
        let alerts = read_alerts(saved, |key| {
            let id = self.all_sensors().find(key).or_else(|| {
                let id = self.registry.add(Identity::from_key(key)?);
                self.admit(now, id);
                Some(id)
            })?;
            Some((id, self.registry.identity(id).clone()))
        });
        self.alerts.carry(alerts);
        let last_heard = self.states.iter().filter_map(|(_, state)| state.heard()).max();
        self.alerts.restore_terms(saved, last_heard.unwrap_or(now.tick));
        self.alerts.restore(now, saved, &mut self.effects);
        self.registry.restore(saved);
        self.mirrors.restore(saved);
        self.progress.restore(saved);
        self.effects.start_saving();
        let (_, context) = self.alerts_at(now);
        context.effects.restore_held(now, saved, context.sensors);
        self.await_backlogs_of_mirrors(now);
    }
}
