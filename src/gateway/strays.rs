//! Sensors that nobody configured and that were heard only once: a slip in a topic, a test, junk.

use super::sensor::Sensor;
use super::{Gateway, Identity, SensorId, Watcher};
use crate::event::Name;
use crate::profile::{Part, Place, Reach};
use crate::time::{Now, Span, Tick};

/// All that comes within this time of a sensor's first reading is the same hearing.
const ONE_HEARING: Span = Span::minutes(1);
/// How long a stray is shown as silent.
const KEPT_SILENT: Span = Span::hours(30 * 24);
/// How many silent strays are kept, whatever is raised for them.
pub const MAX_SILENT_STRAYS: usize = 10_000;

impl Sensor {
    /// Whether a live reading now is its second hearing.
    #[inline]
    pub fn is_heard_again(&self, now: Tick) -> bool {
        self.stray_since.is_some_and(|since| now - since >= ONE_HEARING)
    }
}

impl Gateway {
    /// Keeps a sensor for good.
    pub(super) fn adopt(&mut self, id: SensorId) {
        let sensor = &mut self.sensors[id.index()];
        if sensor.stray_since.take().is_some() {
            self.unsaved.note_sensor(id, sensor, false);
        }
    }

    /// The strays that are due to be retired.
    pub fn spent_strays(&mut self, now: Now) -> Vec<Name> {
        self.advance(now);
        let silent = self.sensors.iter().filter_map(|(at, sensor)| {
            let since = sensor.stray_since.filter(|_| sensor.is_silent())?;
            let silent_since = since + sensor.stale_after;
            (!self.is_named_by_profile(&sensor.identity)).then_some((silent_since, at))
        });
        let mut silent: Vec<_> = silent.collect();
        silent.sort_unstable();
        let excess = silent.len().saturating_sub(MAX_SILENT_STRAYS);
        let mut spent = Vec::new();
        for (rank, (silent_since, at)) in silent.into_iter().enumerate() {
            let sensor = &self.sensors[at];
            // Its retained message would bring it back as a new sensor, with its old values.
            let is_retained = sensor.heard.is_none() || !sensor.retained.is_empty();
            let is_due = now.tick - silent_since >= KEPT_SILENT && !is_retained;
            if rank < excess || is_due && !self.is_missed(SensorId::at(at)) {
                spent.push(self.sensors[at].identity.name.clone());
            }
        }
        spent
    }

    fn is_named_by_profile(&self, sensor: &Identity) -> bool {
        let part = Part::Sensor(Box::new(sensor.name.clone()));
        self.scopes.has_watchers(&Place { reach: Reach::Here, part })
    }

    /// Whether some `when` or `while` is true of a silent sensor.
    fn is_missed(&mut self, id: SensorId) -> bool {
        let (sensor, matches) = (&self.sensors[id.index()], &mut self.step.matches);
        matches.clear();
        self.crossings.matches(&sensor.scopes, sensor.state.point(), matches);
        matches.iter().any(|watcher| !matches!((*watcher).into(), Watcher::Until(_)))
    }
}
