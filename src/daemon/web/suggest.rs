//! The names that the editor suggests: zones, sensors, gateways, occupants, and the attributes and
//! functions of a condition.

use axum::Json;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};

use super::sensors::all_sensors;
use super::zones::natural_key;
use super::{Answer, App, Search, remote_suggestions};
use crate::event::Schema;
use crate::profile::{Reach, functions};

const OFFERED: usize = 8;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Wanted {
    Zone,
    Sensor,
    Gateway,
    Occupant,
    Term,
}

#[derive(Deserialize)]
pub(super) struct Prefix {
    kind: Wanted,
    #[serde(default)]
    q: String,
    /// The gateways that the scope names, joined by `/`.
    #[serde(default)]
    on: String,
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

/// The attributes and the functions that begin with what is typed, with room kept for both.
fn terms(typed: &str, schema: &Schema) -> Vec<Suggestion> {
    let typed = typed.to_lowercase();
    let attributes = schema.iter().filter(|(_, it)| it.name.starts_with(&typed));
    let attributes = attributes
        .map(|(_, it)| Suggestion { value: it.name.to_string(), detail: it.symbol.to_string() });
    let calls = functions().filter(|(name, _)| name.starts_with(&typed)).map(|(name, example)| {
        Suggestion { value: format!("{name}("), detail: format!("{example})") }
    });
    let calls = Vec::from_iter(calls);
    attributes.take(OFFERED - calls.len().min(OFFERED / 2)).chain(calls).take(OFFERED).collect()
}

pub(super) async fn suggest(
    State(app): State<App>,
    Query(typed): Query<Prefix>,
) -> Answer<Vec<Suggestion>> {
    let search = Search::new(&typed.q);
    if typed.kind == Wanted::Occupant {
        let named = app.handle.view(|view| {
            let named = view.config().occupants.named.iter();
            named.map(|(name, occupant)| (name.clone(), occupant.home.clone())).collect::<Vec<_>>()
        });
        let named = named.await?;
        let homes = named.iter().map(|(name, home)| (&**name, home.as_deref().unwrap_or_default()));
        return Ok(Json(best(&search, homes)));
    }
    let settings = app.handle.view(|view| view.gateway().settings().clone()).await?;
    if typed.kind == Wanted::Term {
        return Ok(Json(terms(&typed.q, &settings.schema)));
    }
    let own = settings.id;
    if typed.kind == Wanted::Gateway {
        let links = app.handle.view(|view| view.links()).await?;
        let others = links.iter().flat_map(|link| &link.reaches).map(|name| (&**name, ""));
        let fixed = [("*", "all gateways"), (&*own, "this gateway")];
        return Ok(Json(best(&search, others.chain(fixed))));
    }
    let is_here = typed.on.split('/').any(|name| ["", "*", &own].contains(&name));
    let reach = typed.on.split('/').filter(|name| *name != &*own).filter_map(|name| match name {
        "*" => Some(Reach::Elsewhere),
        _ => Some(Reach::Gateway(Box::new(name.parse().ok()?))),
    });
    let (remote, known) =
        (remote_suggestions::sensors(&app, reach.collect()).await?, all_sensors(&app).await?);
    let local = known.iter().map(|(sensor, _)| sensor);
    let local = local.filter(|sensor| is_here && sensor.gateway.is_none());
    let sensors = remote.iter().map(|hit| (&*hit.sensor, hit.zone.as_deref(), &*hit.gateway));
    let sensors = sensors.chain(local.map(|sensor| (&*sensor.name, sensor.zone.as_deref(), "")));
    if typed.kind == Wanted::Sensor {
        let places = sensors.map(|(name, zone, gateway)| (name, zone.unwrap_or(gateway)));
        return Ok(Json(best(&search, places)));
    }
    let zones = sensors.filter_map(|(_, zone, gateway)| Some((zone?, gateway)));
    let zones = zones.flat_map(|(zone, gateway)| {
        let ends = zone.match_indices('/').map(|(at, _)| at).chain([zone.len()]);
        ends.map(move |end| (&zone[..end], gateway))
    });
    Ok(Json(best(&search, zones)))
}
