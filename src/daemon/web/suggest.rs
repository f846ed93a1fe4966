//! The names that the editor offers: all of its zone, sensor and occupant suggestions come from here.

use axum::Json;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};

use super::sensors::{natural_key, roster};
use super::{Answer, App, Search};

const OFFERED: usize = 8;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Wanted {
    Zone,
    Sensor,
    Occupant,
}

#[derive(Deserialize)]
pub(super) struct Typed {
    kind: Wanted,
    #[serde(default)]
    q: String,
}

#[derive(Serialize)]
pub(super) struct Suggestion {
    /// What is put into the text.
    value: String,
    /// Shown beside it.
    detail: String,
}

/// The first few names that match, shallow zones before deep ones.
fn best<'a>(
    search: &Search,
    candidates: impl Iterator<Item = (&'a str, &'a str)>,
) -> Vec<Suggestion> {
    let (unique, mut buffer) = (candidates.collect::<foldhash::HashMap<_, _>>(), String::new());
    let mut found: Vec<_> = unique
        .into_iter()
        .filter(|(name, place)| search.finds([*name, place], &mut buffer))
        .collect();
    found.sort_by_cached_key(|(name, _)| (name.matches('/').count(), natural_key(name)));
    let suggestion =
        |(value, detail): (&str, &str)| Suggestion { value: value.into(), detail: detail.into() };
    found.into_iter().take(OFFERED).map(suggestion).collect()
}

pub(super) async fn suggest(
    State(app): State<App>,
    Query(typed): Query<Typed>,
) -> Answer<Vec<Suggestion>> {
    let search = Search::new(&typed.q);
    if typed.kind == Wanted::Occupant {
        let named = app.ask(|daemon, _, _| {
            let named = daemon.site.config().occupants.named.iter();
            named.map(|(name, occupant)| (name.clone(), occupant.home.clone())).collect::<Vec<_>>()
        });
        let named = named.await?;
        let homes = named.iter().map(|(name, home)| (&**name, home.as_deref().unwrap_or_default()));
        return Ok(Json(best(&search, homes)));
    }
    let roster = roster(&app).await?;
    let local = roster.iter().map(|(sensor, _)| sensor).filter(|sensor| sensor.gateway.is_none());
    let places = local.map(|sensor| (&*sensor.name, sensor.zone.as_deref().unwrap_or_default()));
    if typed.kind == Wanted::Sensor {
        return Ok(Json(best(&search, places)));
    }
    let zones = places.filter(|(_, zone)| !zone.is_empty()).flat_map(|(_, zone)| {
        let ends = zone.match_indices('/').map(|(at, _)| at).chain([zone.len()]);
        ends.map(|end| (&zone[..end], ""))
    });
    Ok(Json(best(&search, zones)))
}
