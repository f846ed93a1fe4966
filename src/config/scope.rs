//! The keys that say which sensors a profile or a `while` entry is about.

use super::Table;
use crate::event::Name;
use crate::profile::{Area, Occupants, Part, Reach, ZonePattern};

const HOME: &str = "{home}";
pub(super) const SAME_ZONE: &str = "{zone}";

/// A scope that may still have `{home}` in it.
#[derive(Default)]
pub(super) struct ScopeDraft {
    reach: Vec<Reach>,
    parts: Vec<Part>,
    in_home: Vec<String>,
}

/// The scope of a `while` entry.
pub(super) enum WhileScope {
    Own(ScopeDraft),
    SameZone,
}

impl WhileScope {
    pub fn read(table: &mut Table, here: &Name) -> WhileScope {
        let zones: Vec<String> = table.nonempty_list("zone");
        if zones != [SAME_ZONE] {
            return WhileScope::Own(ScopeDraft::with_zones(table, zones, here));
        }
        for key in ["sensor", "gateway"] {
            if !table.list::<String>(key).is_empty() {
                table.error(key, format!("{SAME_ZONE} is the whole scope; remove `{key}`"));
            }
        }
        WhileScope::SameZone
    }
}

impl ScopeDraft {
    /// Reads a profile's own scope, which `per` states in place of `zone` and `sensor`.
    pub fn read(table: &mut Table, here: &Name) -> ScopeDraft {
        let zones = table.nonempty_list("zone");
        let mut draft = ScopeDraft::with_zones(table, zones, here);
        let Some(shape) = table.get::<String>("per") else { return draft };
        for key in ["zone", "sensor"].into_iter().filter(|key| table.has(key)) {
            table.error(key, format!("`per` takes the place of a scope; remove `{key}`"));
        }
        if !draft.is_local() {
            let why = "zones of different gateways may share a name";
            let fix = "put the profile on the gateway that has the sensors";
            table.error("gateway", format!("`per` does not reach over links, as {why}; {fix}"));
        }
        draft.add_zone(table, "per", shape);
        draft
    }

    fn with_zones(table: &mut Table, zones: Vec<String>, here: &Name) -> ScopeDraft {
        let mut draft = ScopeDraft::default();
        for zone in zones {
            match zone.as_str() {
                "*" => draft.parts.push(Part::Everywhere),
                _ => draft.add_zone(table, "zone", zone),
            }
        }
        draft.parts.extend(table.nonempty_list("sensor").into_iter().map(Part::Sensor));
        for gateway in table.nonempty_list::<String>("gateway") {
            match gateway.as_str() {
                "*" => draft.reach.extend([Reach::Here, Reach::Elsewhere]),
                own if own == here.as_str() => draft.reach.push(Reach::Here),
                other => draft.reach.extend(
                    table.check("gateway", Name::new(other)).map(Box::new).map(Reach::Gateway),
                ),
            }
        }
        draft
    }

    fn add_zone(&mut self, table: &Table, key: &str, zone: String) {
        if let Some((outer, "+" | "#")) = zone.rsplit_once('/') {
            return table.error(key, format!("a zone covers all within it; write {outer:?}"));
        }
        if zone.split('/').any(|level| level == "+") {
            return table.error(key, "write `*` for any one level, as in \"res/*/plant\"");
        }
        if zone.contains(SAME_ZONE) {
            let like = "while = [{ zone = \"{zone}\", when = \"open\" }]";
            return table.error(key, format!("{SAME_ZONE} stands alone in `while`, like `{like}`"));
        }
        if zone.split('/').any(|level| level.contains('*') && level != "*") {
            table.warn(key, "`*` stands only for a whole level, and here is part of a name");
        }
        let Some(shape) = table.check(key, ZonePattern::new(&zone.replace(HOME, "home"))) else {
            return;
        };
        match zone.contains(HOME) {
            true => self.in_home.push(zone),
            false => self.parts.push(shape.into()),
        }
    }

    pub fn is_local(&self) -> bool {
        self.reach.iter().all(|reach| *reach == Reach::Here)
    }

    pub fn is_only_remote(&self) -> bool {
        !self.is_local() && !self.reach.contains(&Reach::Here)
    }

    pub fn is_one_sensor(&self) -> bool {
        self.in_home.is_empty() && matches!(self.parts[..], [Part::Sensor(_)])
    }

    /// The scope with `{home}` filled in.
    pub fn area_for(&self, occupant: &str, occupants: &Occupants) -> Result<Area, String> {
        let (mut reach, mut parts) = (self.reach.clone(), self.parts.clone());
        for zone in &self.in_home {
            let no_home = || {
                format!(
                    "{occupant} has no home to stand for {HOME}; set `home` under [occupant.{occupant}]"
                )
            };
            let home = occupants.home(occupant).ok_or_else(no_home)?;
            let zone = ZonePattern::new(&zone.replace(HOME, home)).map_err(|it| it.to_string())?;
            // A home is on this gateway. Elsewhere, a zone of its name is someone else's.
            let is_granted = |reach: &Reach| {
                *reach == Reach::Here
                    || occupants.grant_at(occupant, reach).covers(zone.stem().as_ref())
            };
            if self.parts.is_empty() && reach.contains(&Reach::Here) {
                reach.retain(is_granted);
            } else if !reach.iter().all(is_granted) {
                return Err(format!(
                    "{HOME} is on this gateway, and {occupant} is not granted {zone} on others; leave \
                     `gateway` out, or add the zone to `zones_at` under [occupant.{occupant}]"
                ));
            }
            parts.push(zone.into());
        }
        Ok(Area::new(reach, parts))
    }
}
