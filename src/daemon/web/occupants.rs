//! Occupants: how each is reached, what has failed, and inviting one.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};

use super::download::{Download, Sheet};
use super::zones::natural_key;
use super::{Answer, App, Failure, PAGE, Search, page_start};
use crate::daemon::delivery::TrialResult;
use crate::daemon::service::{Contact, Error, Holdings};
use crate::event::Name;
use crate::profile::Standing;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Matter {
    /// A channel's last attempt has failed, or messages were dropped.
    Failing,
    /// They live here, and have neither a channel nor an account.
    Unreached,
    Paused,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    q: String,
    only: Option<Matter>,
    offset: usize,
}

#[derive(Serialize)]
pub(super) struct List {
    total: usize,
    offset: usize,
    /// How many there would be if each matter were chosen.
    matters: BTreeMap<Matter, usize>,
    occupants: Vec<Contact>,
}

impl Matter {
    const ALL: [Matter; 3] = [Matter::Failing, Matter::Unreached, Matter::Paused];

    fn concerns(self, it: &Contact) -> bool {
        match self {
            Matter::Failing => {
                it.loss.is_some() || it.statuses.values().any(|it| it.error.is_some())
            }
            Matter::Unreached => {
                it.view.standing == Standing::Present && it.view.channels.is_empty()
            }
            Matter::Paused => it.paused_until.is_some(),
        }
    }
}

impl Filter {
    /// The failing ones come first.
    async fn select(&self, app: &App) -> Result<(Vec<Contact>, BTreeMap<Matter, usize>), Error> {
        let (mut found, search) = (app.handle.contacts().await?, Search::new(&self.q));
        let mut buffer = String::new();
        found.retain(|Contact { view: it, .. }| {
            let texts = [Some(it.occupant.as_str()), it.name.as_deref(), it.home.as_deref()];
            search.finds(texts.into_iter().flatten(), &mut buffer)
        });
        let count = |matter: Matter| found.iter().filter(|it| matter.concerns(it)).count();
        let matters = Matter::ALL.map(|matter| (matter, count(matter))).into();
        found.retain(|it| self.only.is_none_or(|matter| matter.concerns(it)));
        found.sort_by_cached_key(|it| {
            let name = &it.view.occupant;
            (search.rank(name), !Matter::Failing.concerns(it), natural_key(name))
        });
        Ok((found, matters))
    }
}

pub(super) async fn list(State(app): State<App>, Query(filter): Query<Filter>) -> Answer<List> {
    let (found, matters) = filter.select(&app).await?;
    let (total, offset) = (found.len(), page_start(filter.offset, found.len()));
    let occupants = found.into_iter().skip(offset).take(PAGE).collect();
    Ok(Json(List { total, offset, matters, occupants }))
}

pub(super) async fn export(
    State(app): State<App>,
    Query(filter): Query<Filter>,
    download: Download,
) -> Result<Response, Failure> {
    const COLUMNS: &[&str] = &[
        "occupant",
        "name",
        "home",
        "standing",
        "moves_in",
        "moves_out",
        "channels",
        "devices",
        "paused_until",
        "failing",
        "loss/count",
    ];
    let (found, _) = filter.select(&app).await?;
    Ok(download.sheet(COLUMNS, move |sheet: &mut Sheet| {
        found.iter().try_for_each(|contact| {
            let failing = contact.statuses.iter().filter(|(_, it)| it.error.is_some());
            let mut row = serde_json::to_value(contact)?;
            row["failing"] = failing.map(|(channel, _)| channel.as_str()).collect();
            sheet.row(&row)
        })
    }))
}

#[derive(Deserialize)]
pub(super) struct Which {
    pub key: Name,
}

#[derive(Serialize)]
pub(super) struct Detail {
    #[serde(flatten)]
    contact: Contact,
    holdings: Holdings,
    /// Their own and the operator's.
    profiles: usize,
    has_portal: bool,
    /// Where an invitation can be mailed.
    email: Option<String>,
}

pub(super) async fn detail(
    State(app): State<App>,
    Query(Which { key }): Query<Which>,
) -> Answer<Detail> {
    let found = app.handle.call(move |service| {
        let (contact, view) = (service.contact(&key)?, service.view()?);
        let profiles = view.gateway().view().profiles_of(&key).count();
        let email = view.site().preferences(&key).email.filter(|_| view.config().email.is_some());
        let (has_portal, email) = (view.config().portal.is_some(), email.map(|it| it.to_string()));
        let (is_known, holdings) = (contact.is_known() || profiles > 0, service.holdings(&key)?);
        Ok(is_known.then_some(Detail { contact, holdings, profiles, has_portal, email }))
    });
    let missing = || Failure(StatusCode::NOT_FOUND, "there is no such occupant".into());
    Ok(Json(found.await?.ok_or_else(missing)?))
}

/// Sends a test message on each of an occupant's channels.
pub(super) async fn test(
    State(app): State<App>,
    Json(Which { key }): Json<Which>,
) -> Answer<Vec<TrialResult>> {
    let trial = app.handle.call(move |service| service.trial(&key)).await?;
    Ok(Json(trial.run().await.map_err(|error| Error::Refused(error.to_string()))?))
}
