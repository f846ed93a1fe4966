//! Profiles that tell their occupant nothing which another of theirs does not.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Part, Place, Profile};
use crate::engine::{Engine, Id, Scope};

/// Pairs of positions: a profile, and another of the same occupant that holds whenever it does and
/// is otherwise set alike. Of two equal profiles the later is the redundant one.
pub fn redundant(profiles: &[Arc<Profile>]) -> Vec<(usize, usize)> {
    // Only profiles that agree in all but thresholds and area are compared.
    let mut kinds = HashMap::default();
    let kinds: Vec<usize> = (profiles.iter())
        .map(|profile| {
            let Profile { key, per, when, until, whiles, during, hold, repeat, notify, .. } =
                &**profile;
            let next = kinds.len();
            *kinds
                .entry((
                    key.occupant(),
                    per,
                    when.terms(),
                    until,
                    whiles,
                    during,
                    hold,
                    repeat,
                    notify,
                    (profile.priority, profile.pausable, profile.steps()),
                ))
                .or_insert(next)
        })
        .collect();

    let (mut engine, mut scopes) = (Engine::default(), HashMap::default());
    for (index, profile) in profiles.iter().enumerate() {
        for place in profile.area.places() {
            let next = Scope(scopes.len() as u32);
            let scope = *scopes.entry((kinds[index], place)).or_insert(next);
            engine.insert(scope, Id(index as u32), profile.when.condition());
        }
    }

    let covering_profile = |(index, profile): (usize, &Arc<Profile>)| {
        let condition = Some(profile.when.condition()).filter(|when| !when.is_never())?;
        let around =
            |place| enclosing(place).filter_map(|wide| scopes.get(&(kinds[index], wide)).copied());
        let mut candidates = Vec::new();
        engine.covering(
            &around(profile.area.places().next()?).collect::<Vec<_>>(),
            condition,
            &mut candidates,
        );
        candidates.sort_unstable();
        let other = candidates.iter().map(|id| id.0 as usize).find(|&other| {
            let mutual = || covers(profile, &profiles[other]);
            other != index && covers(&profiles[other], profile) && (other < index || !mutual())
        });
        Some((index, other?))
    };
    profiles.iter().enumerate().filter_map(covering_profile).collect()
}

fn covers(outer: &Profile, inner: &Profile) -> bool {
    let in_outer = |place: Place| {
        outer.area.reach().contains(&place.reach)
            && outer.area.parts().binary_search(&place.part).is_ok()
    };
    outer.when.condition().covers(inner.when.condition())
        && inner.area.places().all(|place| enclosing(place).any(in_outer))
}

/// The place itself, and every place that contains it wherever its sensors are.
fn enclosing(Place { reach, part }: Place) -> impl Iterator<Item = Place> {
    let parts: Vec<Part> = match part {
        Part::Everywhere => vec![part],
        Part::Zone(zone) => Part::down_to(Some(&zone)).collect(),
        Part::Pattern(ref it) => Part::down_to(it.stem().as_ref()).chain([part.clone()]).collect(),
        Part::Sensor(sensor) => Part::containing(&sensor, None).collect(),
    };
    parts.into_iter().map(move |part| Place { reach: reach.clone(), part })
}
