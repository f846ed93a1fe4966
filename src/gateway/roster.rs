//! Which sensors and profiles there are, cheaply enough to ask of a busy gateway.

use std::ops::Bound;
use std::sync::Arc;

use super::{Gateway, Health, Identity, SensorView};
use crate::event::{AttrSet, Event, Name, Origin};
use crate::profile::{Area, Profile, ProfileKey};
use crate::time::{Now, Span};

impl Gateway {
    /// Every sensor, in no particular order.
    pub fn roster(&self) -> impl Iterator<Item = (&Arc<Identity>, Health)> {
        self.sensors.iter().map(|(_, sensor)| (&sensor.identity, sensor.health()))
    }

    /// Whether there is a sensor with this [key](Identity::key).
    pub fn has_sensor(&self, key: &str) -> bool {
        self.sensor_ids.get(key).is_some()
    }

    /// The sensors that are silent or faulty.
    pub fn ailing(&self, now: Now) -> impl Iterator<Item = SensorView> + '_ {
        let sensors = self.sensors.iter().map(|(_, sensor)| sensor);
        sensors
            .filter(|sensor| matches!(sensor.health(), Health::Silent | Health::Faulty))
            .map(move |sensor| self.view(now, sensor))
    }

    /// The sensors in any of these areas, each once.
    pub fn sensors_in<'a>(
        &self,
        areas: impl Iterator<Item = &'a Area>,
    ) -> impl Iterator<Item = &Arc<Identity>> {
        let places = areas.flat_map(Area::places);
        let mut scopes: Vec<_> = places.filter_map(|place| self.scopes.find(&place)).collect();
        scopes.sort_unstable();
        scopes.dedup();
        let mut members: Vec<_> = self.scopes.members(&scopes).collect();
        members.sort_unstable();
        members.dedup();
        members.into_iter().map(|id| &self.sensors[id.index()].identity)
    }

    /// The profiles whose keys follow `last`, each with whether it is raised or paused.
    pub fn profiles_after(
        &self,
        last: Option<&ProfileKey>,
    ) -> impl Iterator<Item = (&Arc<Profile>, bool)> {
        let following = (last.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let ids = self.profile_ids.range::<ProfileKey, _>(following);
        let slots = ids.map(|(_, id)| &self.profiles[id.index()]);
        slots.map(|slot| (&slot.profile, slot.raised > 0 || slot.paused))
    }

    /// An event that gives another gateway the values of this sensor, and its time of going stale.
    pub fn recap(&self, now: Now, name: &Name) -> Option<Event> {
        let sensor = &self.sensors[self.sensor_ids.get(name.as_str())?.index()];
        let is_heard = matches!(sensor.health(), Health::Online | Health::Faulty);
        let mut event = Event {
            zone: sensor.identity.zone.clone(),
            unknown: sensor.faulted,
            origin: if is_heard { Origin::Live } else { Origin::LastKnown },
            stale_after: Some(sensor.silent_at.map_or(Span::ZERO, |at| at - now.tick)),
            ..Event::new(name.clone())
        };
        let attrs = sensor.state.attrs().without(AttrSet::HEALTH);
        for (attr, value) in sensor.state.values(attrs, &self.settings.schema) {
            _ = event.values.set(attr, value);
        }
        Some(event)
    }
}
