//! Sensors that are due to be retired. A stray is one that nobody configured and that was heard
//! only once: a slip in a topic, a test, junk.

use super::Gateway;
use crate::profile::{Part, Place, Reach};
use crate::sensors::SensorId;
use crate::time::{Now, Span, Tick};

/// All that comes within this time of a sensor's first reading counts as hearing it once.
const ONE_HEARING: Span = Span::minutes(1);
/// How long a stray is shown as silent.
const KEPT_SILENT: Span = Span::hours(30 * 24);
/// How many silent strays are kept, whatever is raised for them.
pub const MAX_SILENT_STRAYS: usize = 10_000;

impl Gateway {
    /// A stray that is heard again is a real sensor.
    #[inline]
    pub(super) fn notice_second_hearing(&mut self, now: Tick, id: SensorId) {
        if self.registry.stray_since(id).is_some_and(|since| now - since >= ONE_HEARING) {
            self.adopt(id);
        }
    }

    /// Keeps a sensor for good.
    pub(super) fn adopt(&mut self, id: SensorId) {
        if self.registry.stray_since(id).is_some() {
            self.registry.set_stray_since(id, None);
            self.states[id].outdate_record();
        }
    }

    /// The strays that have been silent for long enough, or that there is no room for.
    pub fn expired_strays(&mut self, now: Now) -> Vec<SensorId> {
        self.retire_idle_zones(now);
        let silent = self.states.iter().filter_map(|(id, state)| {
            let since = self.registry.stray_since(id).filter(|_| state.is_silent())?;
            (!self.is_named_by_profile(id)).then_some((since + state.stale_after(), id))
        });
        let mut silent: Vec<_> = silent.collect();
        silent.sort_unstable();
        let excess = silent.len().saturating_sub(MAX_SILENT_STRAYS);
        let (alerts, context) = self.alerts_at(now);
        let mut is_expired = |silent_since: Tick, id| {
            now.tick - silent_since >= KEPT_SILENT
                // A retained message would bring it back as a new sensor, with its old values.
                && !context.sensors.state(id).may_be_retained()
                && !alerts.holds_for(id, context.sensors)
        };
        let ranked = silent.into_iter().enumerate();
        let expired =
            ranked.filter(|(rank, (since, id))| *rank < excess || is_expired(*since, *id));
        expired.map(|(_, (_, id))| id).collect()
    }

    fn is_named_by_profile(&self, id: SensorId) -> bool {
        let part = Part::Sensor(Box::new(self.registry.identity(id).name.clone()));
        self.alerts.watches_place(&Place { reach: Reach::Here, part })
    }

    /// The names that were only ever in the configuration, such as misspelt ones, and are no longer.
    /// They must not be missed later.
    pub fn never_heard_leftovers(&self) -> impl Iterator<Item = SensorId> + '_ {
        let registry = &self.registry;
        registry.ids().filter(move |&id| {
            let has_turned_up = match self.states.get(id) {
                Some(state) => state.heard().is_some() || registry.stray_since(id).is_some(),
                // Its first event may still be being gathered.
                None => registry.source(id).is_some(),
            };
            !has_turned_up && !registry.is_declared(id) && registry.identity(id).is_local()
        })
    }

    /// Whether a sensor has never sent a live reading.
    pub fn is_unheard(&self, id: SensorId) -> bool {
        self.states.get(id).is_none_or(|state| state.heard().is_none())
    }
}
