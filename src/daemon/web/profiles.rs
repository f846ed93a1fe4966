//! Finding profiles, and opening one.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};

use super::{Answer, App, Failure, PAGE, Search, page_start, toml_text};
use crate::config::Origin;
use crate::daemon::service::{Error, ProfileView, View};
use crate::event::AttrSet;
use crate::gateway::{AlertCounts, Identity, RaisedView};
use crate::profile::{Area, Part, Profile, ProfileKey, Reach};
use crate::site::MAX_PROFILE_BYTES;

/// How many profiles are fetched in one turn of the gateway's loop.
const PER_TURN: usize = 16_384;
/// For how many of them an alert is looked up in one turn.
const LOOKUPS_PER_TURN: usize = 2048;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    q: String,
    /// Only those that are raised or paused.
    active: bool,
    /// Only those that depend on the sensor with this key.
    sensor: Option<Arc<str>>,
    offset: usize,
}

#[derive(Serialize)]
pub(super) struct List {
    total: usize,
    offset: usize,
    /// In a list about one sensor: how many are raised for it. They come first.
    raised: usize,
    profiles: Vec<Row>,
}

/// In a list about one sensor, all that it says is about that sensor.
#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    view: ProfileView,
    #[serde(flatten)]
    alert_counts: AlertCounts,
    /// The key by which it depends on the sensor.
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    alert: Option<RaisedView>,
}

/// The sensor that a list is about.
#[derive(Clone)]
struct Subject {
    sensor: Arc<Identity>,
    reports: AttrSet,
}

impl Subject {
    fn find(view: &View, key: &str) -> Option<Subject> {
        let (gateway, id) = (view.gateway().view(), view.gateway().view().id_of(key)?);
        Some(Subject { sensor: gateway.identity(id)?.clone(), reports: gateway.reports(id) })
    }

    fn is_in(&self, area: &Area) -> bool {
        let Identity { gateway, name, zone } = &*self.sensor;
        let reaches = |reach: &Reach| match (reach, gateway) {
            (Reach::Here, None) | (Reach::Elsewhere, Some(_)) => true,
            (Reach::Gateway(named), Some(gateway)) => named.as_str() == gateway.as_str(),
            _ => false,
        };
        area.reach().iter().any(reaches)
            && area.parts().iter().any(|part| part.contains(name, zone.as_ref()))
    }

    fn role_in(&self, profile: &Profile) -> Option<&'static str> {
        let mut whiles = profile.whiles.iter();
        if self.is_in(&profile.area) {
            Some("when")
        } else if whiles.any(|it| it.when.named().intersects(self.reports) && self.is_in(&it.area))
        {
            Some("while")
        } else {
            let is_named = profile.other_sensors().any(|name| *name == self.sensor.name);
            (is_named && self.sensor.is_local()).then_some("of")
        }
    }

    fn alert(&self, view: &View, profile: &Profile) -> Option<RaisedView> {
        let gateway = view.gateway().view();
        gateway.raised_for(view.now(), profile.key.as_str(), gateway.id_of(&self.sensor.key())?)
    }
}

impl Row {
    fn new(view: &View, profile: &Profile, subject: Option<&Subject>) -> Row {
        let (gateway, mut described) = (view.gateway().view(), view.profile(profile));
        let only = subject.and_then(|subject| gateway.id_of(&subject.sensor.key()));
        let alert = subject.and_then(|subject| subject.alert(view, profile));
        if subject.is_some() {
            described.raised = usize::from(alert.is_some());
        }
        let (alert_counts, role) = (
            gateway.alert_counts(profile.key.as_str(), only),
            subject.and_then(|it| it.role_in(profile)),
        );
        Row { view: described, alert_counts, role, alert }
    }
}

/// Those of `active` that are raised for the sensor.
async fn raised_for(
    app: &App,
    subject: &Subject,
    active: &[Arc<Profile>],
) -> Result<foldhash::HashSet<ProfileKey>, Error> {
    let mut raised = foldhash::HashSet::default();
    for turn in active.chunks(LOOKUPS_PER_TURN) {
        let (mut turn, subject) = (turn.to_vec(), subject.clone());
        let look = move |view: &View| {
            turn.retain(|profile| subject.alert(view, profile).is_some());
            turn
        };
        raised.extend(app.handle.view(look).await?.iter().map(|profile| profile.key.clone()));
    }
    Ok(raised)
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
    let subject = app.handle.view(|view| sensor.map(|key| Subject::find(view, &key))).await?;
    let missing = || Failure(StatusCode::NOT_FOUND, "there is no such sensor".into());
    let subject = subject.map(|found| found.ok_or_else(missing)).transpose()?;
    let (search, mut buffer) = (Search::new(&q), String::new());
    let (mut found, mut last) = (Vec::<(Arc<Profile>, bool)>::new(), None::<ProfileKey>);
    loop {
        let turn;
        (turn, last) = app
            .handle
            .view(move |view| {
                let mut turn = Vec::new();
                let next = view.gateway().view().profiles_after(last.as_ref()).take(PER_TURN);
                let next = next.inspect(|&(profile, is_active)| {
                    turn.extend((is_active || !active).then(|| (Arc::clone(profile), is_active)));
                });
                let last = next.last().map(|(profile, _)| profile.key.clone());
                (turn, last)
            })
            .await?;
        found.extend(turn.into_iter().filter(|(profile, _)| {
            subject.iter().all(|subject| subject.role_in(profile).is_some())
                && search.finds(searched_texts(profile), &mut buffer)
        }));
        if last.is_none() {
            break;
        }
    }
    let mut raised = foldhash::HashSet::default();
    if let Some(subject) = &subject {
        let active = Vec::from_iter(found.iter().filter(|it| it.1).map(|it| it.0.clone()));
        raised = raised_for(&app, subject, &active).await?;
        found.sort_by_cached_key(|(profile, _)| !raised.contains(&profile.key));
    } else if !q.is_empty() {
        found.sort_by_cached_key(|(it, _)| {
            [it.key.occupant(), it.key.id()].map(|it| search.rank(it))
        });
    }
    let (total, offset) = (found.len(), page_start(offset, found.len()));
    let page: Vec<_> = found.into_iter().skip(offset).take(PAGE).collect();
    let rows = move |view: &View| {
        page.iter().map(|(profile, _)| Row::new(view, profile, subject.as_ref())).collect()
    };
    Ok(Json(List { total, offset, raised: raised.len(), profiles: app.handle.view(rows).await? }))
}

#[derive(Deserialize)]
pub(super) struct Which {
    key: String,
}

#[derive(Serialize)]
pub(super) struct Detail {
    #[serde(flatten)]
    row: Row,
    /// As its occupant or the operator wrote it, or else written out from what is in force.
    text: String,
    pausable: bool,
    /// Whether its occupant has paused all of their profiles, which only resume together.
    is_all_paused: bool,
    /// Where in the operator's files it is.
    origin: Option<Origin>,
}

pub(super) async fn detail(State(app): State<App>, Query(which): Query<Which>) -> Answer<Detail> {
    let found = app.handle.view(move |view| {
        let profile = view.gateway().view().profile(which.key.as_str())?.clone();
        let own = view.site().own_text(which.key.as_str()).map(str::to_owned);
        let is_all_paused = view.gateway().view().has_paused_all(profile.key.occupant());
        Some((Row::new(view, &profile, None), own, profile, is_all_paused))
    });
    let missing = || Failure(StatusCode::NOT_FOUND, "there is no such profile".into());
    let (row, own, profile, is_all_paused) = found.await?.ok_or_else(missing)?;
    let pausable = profile.pausable;
    if let Some(text) = own {
        return Ok(Json(Detail { row, text, pausable, is_all_paused, origin: None }));
    }
    let (config, origins) = app.files().await?;
    let read = move || {
        let origin = origins.find(&profile.key);
        // A table can rest on more of its file, and the file can have changed since it was loaded.
        let is_faithful = |text: &String| {
            let reader = || config.profile_reader().with_calendars_of(Some(&profile));
            let read = || reader().read_text(&profile.key, text);
            text.len() <= MAX_PROFILE_BYTES && read().is_ok_and(|read| read == *profile)
        };
        let text = origin.as_ref().and_then(Origin::read_table).filter(is_faithful);
        let text = text.unwrap_or_else(|| toml_text::keys(&profile, &config.gateway.id));
        Detail { row, text, pausable, is_all_paused, origin }
    };
    Ok(Json(tokio::task::spawn_blocking(read).await.map_err(|_| Error::Stopped)?))
}
