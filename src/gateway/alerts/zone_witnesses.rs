//! For a `while` entry on `{zone}`: in which zones it is true of some sensor.

use foldhash::HashMap;

use super::alert::Ending;
use crate::event::Zone;
use crate::gateway::ids::Map;
use crate::gateway::notification::Reason;
use crate::sensors::SensorId;

#[derive(Default)]
pub(super) struct ZoneWitnesses {
    /// Where each sensor was counted.
    counted: Map<SensorId, Zone>,
    /// How many of them lie within each zone that has any.
    within: HashMap<Zone, u32>,
    /// The zones that have lost their last in the present step, with how that ends alerts.
    closed: HashMap<Zone, Ending>,
}

impl ZoneWitnesses {
    /// Counts a sensor in `zone`, or with none no longer. Returns the zones for which that may
    /// decide. `ending` is what its going means for those that it leaves without any.
    pub fn place(&mut self, sensor: SensorId, zone: Option<&Zone>, ending: Ending) -> Vec<Zone> {
        let mut decided = Vec::new();
        if self.counted.get(&sensor) == zone {
            return decided;
        }
        let former = self.counted.remove(&sensor);
        self.counted.extend(zone.map(|zone| (sensor, zone.clone())));
        for around in zone.into_iter().flat_map(Zone::lineage) {
            let count = self.within.entry(around.clone()).or_default();
            *count += 1;
            decided.extend((*count == 1).then_some(around));
        }
        for around in former.iter().flat_map(Zone::lineage) {
            let Some(count) = self.within.get_mut(&around) else { continue };
            *count -= 1;
            if *count == 0 {
                self.within.remove(&around);
                self.closed.insert(around.clone(), ending);
                decided.push(around);
            }
        }
        decided
    }

    /// What keeps a profile from holding for a subject in `zone`.
    pub fn obstacle(&self, zone: &Zone) -> Option<Ending> {
        let closing = || self.closed.get(zone).copied().unwrap_or(Ending::Lapsed(Reason::Removed));
        (!self.within.contains_key(zone)).then(closing)
    }

    pub fn end_step(&mut self) {
        self.closed.clear();
    }
}
