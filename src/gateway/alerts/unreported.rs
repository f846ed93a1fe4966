//! Profiles that name an attribute that no sensor in scope reports.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Alerts;
use super::scopes::ScopeList;
use crate::event::AttrSet;
use crate::gateway::ids::Map;
use crate::gateway::sensors::Sensors;
use crate::profile::{Area, Clause, ProfileKey, Reach};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unreported {
    pub attribute: String,
    /// How many profiles name it in vain, and the first of them.
    pub profiles: usize,
    pub example: ProfileKey,
}

impl fmt::Display for Unreported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Unreported { attribute, profiles, example } = self;
        match profiles - 1 {
            0 => write!(f, "{example} names `{attribute}`, which no sensor in its scope reports"),
            more => write!(
                f,
                "{example} and {more} more name `{attribute}`, which no sensor in their scope reports"
            ),
        }
    }
}

impl Alerts {
    /// By attribute. A scope counts only once some sensor in it has sent values, and only on this
    /// gateway, as it takes a lookup to tell what others have.
    pub fn unreported(&self, sensors: Sensors) -> Vec<Unreported> {
        let mut offered_in = Map::default();
        let mut missing = |area: &Area, scopes: &ScopeList, clause: &Clause| {
            let offered = scopes.iter().map(|scope| {
                *offered_in.entry(*scope).or_insert_with(|| {
                    let members = self.scopes.members(std::slice::from_ref(scope));
                    members
                        .map(|id| sensors.state(id).offered())
                        .fold(AttrSet::EMPTY, AttrSet::union)
                })
            });
            let offered = offered.fold(AttrSet::EMPTY, AttrSet::union);
            let is_known =
                area.reach() == [Reach::Here] && !offered.without(AttrSet::HEALTH).is_empty();
            if is_known { clause.named().without(offered) } else { AttrSet::EMPTY }
        };
        let mut by_attr = BTreeMap::new();
        // No sensor reports `gateway_trouble` while all is well.
        for active in self.all().filter(|active| !active.profile.watches_troubles()) {
            let (profile, mut attrs) = (&active.profile, AttrSet::EMPTY);
            let members =
                profile.per.as_ref().map(|_| self.scopes.of_subjects(&profile.area, None));
            for clause in profile.until.iter().chain([&profile.when]) {
                attrs = attrs.union(missing(
                    &profile.area,
                    members.as_ref().unwrap_or(&active.scopes),
                    clause,
                ));
            }
            for (entry, gate) in profile.whiles.iter().zip(&active.gates) {
                attrs = attrs.union(missing(&entry.area, &self.gates[*gate].scopes, &entry.when));
            }
            attrs.iter().for_each(|attr| by_attr.entry(attr).or_insert((0, &profile.key)).0 += 1);
        }
        let unreported = by_attr.into_iter().map(|(attr, (profiles, example))| Unreported {
            attribute: sensors.settings.schema.name(attr).to_owned(),
            profiles,
            example: example.clone(),
        });
        unreported.collect()
    }
}
