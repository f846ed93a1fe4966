//! Saving the gateway, and loading it at the next start.
//!
//! Alerts and pauses are saved whenever they change. A sensor is saved when it crosses a bound, so
//! that what is on disk always lies on the same side of every bound as the truth; its exact values
//! are saved only when asked for.

use super::Gateway;
use super::alerts::read_alerts;
use super::state::SensorRecord;
use crate::saved::{Changes, Depth, Saved, Shelf};
use crate::sensors::{Identity, SensorId};
use crate::time::Now;

/// Under `name`, or `gateway/name` for another gateway's.
const SENSORS: Shelf = "sensor";

impl Gateway {
    /// Adds to `changes` what has changed since the last save.
    pub fn save(&mut self, depth: Depth, changes: &mut Changes) {
        self.registry.save(changes);
        let mut ids = self.effects.take_unsaved(changes);
        if depth == Depth::Exact {
            ids.extend(self.states.iter().filter(|(_, state)| !state.is_saved()).map(|(id, _)| id));
        }
        for id in ids {
            // It may have been retired since it was listed.
            let Some(state) = self.states.get_mut(id) else { continue };
            let (mut record, identity) =
                (state.record(&self.settings.schema), self.registry.identity(id));
            (record.zone, record.stray_since) =
                (identity.zone.clone(), self.registry.stray_since(id));
            changes.put(SENSORS, &identity.key(), &record);
        }
        self.mirrors.save(changes);
        self.progress.save(depth == Depth::Exact, self.effects.notified(), changes);
    }

    pub(super) fn delete_sensor_record(&mut self, id: SensorId) {
        self.effects.save(SENSORS, &self.registry.identity(id).key(), None::<()>);
    }

    /// Fills a new gateway with what an earlier run left, and from here on keeps track of what to
    /// [save](Gateway::save). [`Gateway::reconfigure`] must come next, with today's profiles.
    pub fn load(&mut self, now: Now, saved: &Saved) {
        self.started = now.tick;
        for (key, record) in saved.read::<SensorRecord<String>>(SENSORS) {
            let Some(identity) = Identity::from_key(key) else { continue };
            let id = self.registry.add(Identity { zone: record.zone.clone(), ..identity });
            self.registry.set_stray_since(id, record.stray_since);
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
        self.alerts.restore_pauses(now, saved, &mut self.effects);
        self.registry.restore(saved);
        self.mirrors.restore(saved);
        self.progress.restore(saved);
        self.effects.start_saving();
    }
}
