//! Warnings about a `while` entry that is probably meant of the same room, and holds of any.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Config, Problem, ProfileFiles};
use crate::event::{Attr, AttrSet, Zone};
use crate::profile::{Part, Profile, While};

/// What is the same for all rooms, so that any sensor of it will do.
const WEATHER: [Attr; 8] = [
    Attr::PRESSURE,
    Attr::WIND_SPEED,
    Attr::RAIN_TOTAL,
    Attr::RAIN,
    Attr::RAIN_RATE,
    Attr::RAIN_1H,
    Attr::RAIN_24H,
    Attr::RAINING,
];

/// For each zone that the configuration knows, the zones within it that have a sensor or are a home.
struct Rooms<'a>(HashMap<Zone, HashSet<&'a Zone>>);

impl Rooms<'_> {
    /// Whether `part` spans several rooms. Of a zone that nothing is known about, that is supposed
    /// only if it is a whole building.
    fn are_several_in(&self, part: &Part, home: Option<&Zone>) -> bool {
        match part {
            Part::Everywhere | Part::Pattern(_) => true,
            Part::Zone(zone) if home.is_some_and(|home| home.covers(zone)) => false,
            Part::Zone(zone) => self.0.get(&**zone).map_or(!zone.contains('/'), |it| it.len() > 1),
            Part::Sensor(_) => false,
        }
    }
}

/// Whether the sensors of a `while` entry's part lie in the same rooms as those of the profile's.
fn overlaps(of_entry: &Part, own: &Part) -> bool {
    match (of_entry.widened(), own.widened()) {
        (Part::Everywhere, Part::Everywhere | Part::Zone(_)) => true,
        (Part::Zone(outer), Part::Zone(inner)) => outer.covers(&inner),
        _ => false,
    }
}

impl ProfileFiles {
    /// Such as "heating on while the window is open", which without `{zone}` alarms one room for
    /// another's radiator.
    pub fn room_warnings(&self, config: &Config) -> Vec<Problem> {
        let of_sensors = config.sensors.iter().map(|entry| &entry.zone);
        let of_sources = config.sources.iter().map(|source| &source.zone);
        let homes = config.occupants.named.values().map(|occupant| &occupant.home);
        let mut rooms = Rooms(HashMap::default());
        for room in of_sensors.chain(of_sources).chain(homes).flatten() {
            room.lineage().for_each(|zone| _ = rooms.0.entry(zone).or_default().insert(room));
        }
        let of_any_room = AttrSet::from_iter(WEATHER).union(AttrSet::HEALTH);
        let mut seen = HashSet::default();
        let warning = |(position, profile): (usize, &Arc<Profile>)| {
            let home = config.occupants.home(profile.key.occupant());
            let several = |part: &&Part| rooms.are_several_in(part, home);
            let is_slip = |entry: &&Arc<While>| {
                let own = || profile.area.parts().iter().filter(several);
                !entry.same_zone
                    && entry.area.reach() == profile.area.reach()
                    && !entry.when.named().without(of_any_room).is_empty()
                    && entry.area.parts().iter().any(|part| own().any(|own| overlaps(part, own)))
            };
            let entry = profile.whiles.iter().find(is_slip)?;
            let message = format!(
                "{} holds for each room while `{}` is true in any room ({}); for the same room, \
                 write `zone = \"{{zone}}\"` in that `while` entry",
                profile.key, entry.when, entry.area
            );
            let warning = self.warning(position, message);
            seen.insert((warning.file.clone(), warning.line)).then_some(warning)
        };
        self.profiles.iter().enumerate().filter_map(warning).collect()
    }
}
