//! Finding profiles, and opening one.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};

use super::{Answer, App, Failure, PAGE, Search, page_start, toml_text};
use crate::daemon::service::ProfileView;
use crate::event::Name;
use crate::profile::{Part, Profile, ProfileKey};

/// How many profiles are fetched in one turn of the gateway's loop.
const PER_TURN: usize = 16_384;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    q: String,
    /// Only those that are raised or paused.
    active: bool,
    /// Only those that watch this sensor.
    sensor: Option<Name>,
    offset: usize,
}

#[derive(Serialize)]
pub(super) struct List {
    total: usize,
    offset: usize,
    profiles: Vec<ProfileView>,
}

fn searched_texts(profile: &Profile) -> impl Iterator<Item = &str> {
    let places = profile.area.parts().iter().map(|part| match part {
        Part::Everywhere => "everywhere",
        Part::Zone(zone) => zone.as_str(),
        Part::Sensor(sensor) => sensor.as_str(),
        Part::Pattern(pattern) => pattern.as_str(),
    });
    [profile.key.as_str(), profile.when.text()].into_iter().chain(places)
}

pub(super) async fn list(State(app): State<App>, Query(filter): Query<Filter>) -> Answer<List> {
    let Filter { q, active, sensor, offset } = filter;
    let watched = app.handle.view(|view| {
        sensor.map(|sensor| (view.gateway().view().zone_of(&sensor).cloned(), sensor))
    });
    let (watched, search, mut buffer) = (watched.await?, Search::new(&q), String::new());
    let (mut found, mut last) = (Vec::<Arc<Profile>>::new(), None::<ProfileKey>);
    loop {
        let turn;
        (turn, last) = app
            .handle
            .view(move |view| {
                let mut turn = Vec::new();
                let next = view.gateway().view().profiles_after(last.as_ref()).take(PER_TURN);
                let next = next.inspect(|(profile, is_active)| {
                    turn.extend((*is_active || !active).then(|| Arc::clone(profile)));
                });
                let last = next.last().map(|(profile, _)| profile.key.clone());
                (turn, last)
            })
            .await?;
        found.extend(turn.into_iter().filter(|profile| {
            watched.iter().all(|(zone, sensor)| profile.area.has_local(sensor, zone.as_ref()))
                && search.finds(searched_texts(profile), &mut buffer)
        }));
        if last.is_none() {
            break;
        }
    }
    let (total, offset) = (found.len(), page_start(offset, found.len()));
    let page: Vec<_> = found.into_iter().skip(offset).take(PAGE).collect();
    Ok(Json(List { total, offset, profiles: app.handle.describe(page).await? }))
}

#[derive(Deserialize)]
pub(super) struct Which {
    key: ProfileKey,
}

#[derive(Serialize)]
pub(super) struct Detail {
    #[serde(flatten)]
    view: ProfileView,
    /// As its occupant wrote it, or else written out from what is in force.
    text: String,
    pausable: bool,
}

pub(super) async fn detail(State(app): State<App>, Query(which): Query<Which>) -> Answer<Detail> {
    let detail = app.handle.view(move |view| {
        let profile = view.gateway().view().profile(which.key.as_str())?;
        let own = view.site().own_text(which.key.as_str());
        let text =
            own.map_or_else(|| toml_text::keys(profile, &view.config().gateway.id), str::to_owned);
        Some(Detail { view: view.profile(profile), text, pausable: profile.pausable })
    });
    let missing = || Failure(StatusCode::NOT_FOUND, "there is no such profile".into());
    detail.await?.map(Json).ok_or_else(missing)
}
