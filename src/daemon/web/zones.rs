//! Zones, as lists are narrowed to them and sorted by them.

use foldhash::HashMap;
use serde::Serialize;

use crate::event::Zone;
use crate::gateway::Identity;

const MAX_SUBZONES: usize = 300;

/// A zone just inside another, with how many of a list's items it has.
#[derive(Serialize)]
pub(super) struct Subzone {
    name: String,
    count: usize,
    ailing: usize,
}

/// Sorts as people count: `floor-2` before `floor-10`. Each run of digits is prefixed with its length.
pub(super) fn natural_key(text: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(text.len() + 8);
    for run in text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            key.extend([b'0', run.len() as u8]);
        }
        key.extend(run.iter().map(u8::to_ascii_lowercase));
    }
    key
}

pub(super) fn zone_text(sensor: &Identity) -> &str {
    sensor.zone.as_deref().unwrap_or_default()
}

/// No `outer` zone stands for the whole site.
pub(super) fn is_within(sensor: &Identity, outer: Option<&Zone>) -> bool {
    outer.is_none_or(|outer| sensor.zone.as_ref().is_some_and(|zone| outer.covers(zone)))
}

/// Counts sensors that are within `outer`, each with whether it is ailing.
pub(super) fn subzones<'a>(
    sensors: impl Iterator<Item = (&'a Identity, bool)>,
    outer: Option<&Zone>,
) -> Vec<Subzone> {
    let mut counts = HashMap::<&str, (usize, usize)>::default();
    for (sensor, is_ailing) in sensors {
        let inside = zone_text(sensor).get(outer.map_or(0, |outer| outer.len() + 1)..);
        if let Some(name) = inside.and_then(|inside| inside.split_terminator('/').next()) {
            let (count, ailing) = counts.entry(name).or_default();
            *count += 1;
            *ailing += usize::from(is_ailing);
        }
    }
    let subzone = |(name, (count, ailing)): (&str, _)| Subzone { name: name.into(), count, ailing };
    let mut zones: Vec<_> = counts.into_iter().map(subzone).collect();
    zones.sort_by_cached_key(|zone| (natural_key(&zone.name), zone.name.clone()));
    zones.truncate(MAX_SUBZONES);
    zones
}
