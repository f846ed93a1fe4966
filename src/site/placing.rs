//! Which sensors have their zone from the configuration, so that they lose it when that does.

use crate::decode::Intake;
use crate::event::{Name, Zone};
use crate::saved::{Changes, Saved, Shelf};

/// Under the sensor's name.
const SHELF: Shelf = "placed";

#[derive(Default)]
pub(super) struct Placed {
    names: foldhash::HashSet<Name>,
    pub unsaved: Changes,
}

impl Placed {
    pub fn restored(saved: &Saved) -> Placed {
        let names = saved.read::<()>(SHELF).filter_map(|(name, ())| name.parse().ok()).collect();
        Placed { names, ..Placed::default() }
    }

    /// Where today's configuration puts sensors: nowhere, for those that it no longer places.
    pub fn update(&mut self, intake: &Intake) -> Vec<(Name, Option<Zone>)> {
        let placed = intake.expected().filter(|sensor| sensor.zone.is_some());
        let mut zones: Vec<_> = placed.map(|sensor| (sensor.name, sensor.zone)).collect();
        let names = zones.iter().map(|(name, _)| name.clone()).collect();
        let earlier = std::mem::replace(&mut self.names, names);
        self.names.difference(&earlier).for_each(|name| self.unsaved.put(SHELF, name, &()));
        for name in earlier.difference(&self.names) {
            self.unsaved.delete(SHELF, name);
            zones.push((name.clone(), None));
        }
        zones
    }
}
