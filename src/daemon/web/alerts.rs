//! All that is raised, and acknowledging it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Query, State};
use axum::response::Response;
use serde::{Deserialize, Serialize};

use super::download::{Download, Sheet};
use super::zones::{Subzone, is_within, subzones};
use super::{Answer, App, Failure, PAGE, Search, page_start};
use crate::daemon::service::{Error, Service, View};
use crate::event::Zone;
use crate::gateway::{AlertId, RaisedView, Raising, Silence};
use crate::profile::{Priority, ProfileKey};
use crate::site::Request;

/// About how many alerts are fetched in one turn of the gateway's loop.
const PER_TURN: usize = 4096;
/// How many are described in one turn.
const DESCRIBED_PER_TURN: usize = 512;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    zone: Option<Zone>,
    priority: Option<Priority>,
    /// Only those that nobody has acknowledged.
    open: bool,
    q: String,
    offset: usize,
}

#[derive(Serialize)]
pub(super) struct List {
    total: usize,
    offset: usize,
    /// How many there would be if each priority were chosen.
    priorities: BTreeMap<Priority, usize>,
    zones: Vec<Subzone>,
    alerts: Vec<Row>,
    silences: Vec<Silence>,
}

#[derive(Serialize)]
pub(super) struct Row {
    #[serde(flatten)]
    pub alert: RaisedView,
    when: String,
}

pub(super) async fn all_raised(app: &App) -> Result<Vec<Raising>, Error> {
    let (mut all, mut next) = (Vec::new(), Some(0));
    while let Some(start) = next {
        let turn = move |view: &View| view.gateway().view().raisings(view.now(), start, PER_TURN);
        let some;
        (some, next) = app.handle.view(turn).await?;
        all.extend(some);
    }
    Ok(all)
}

/// Sorts the most pressing to the front, as far as `count`, and drops the others.
pub(super) fn keep_most_pressing(all: &mut Vec<Raising>, count: usize) {
    let urgency = |it: &Raising| (Reverse(it.profile.priority), it.acknowledged, Reverse(it.since));
    let order = |a: &Raising, b: &Raising| {
        let by_name = || (&a.profile.key, a.id).cmp(&(&b.profile.key, b.id));
        urgency(a).cmp(&urgency(b)).then_with(by_name)
    };
    if count < all.len() {
        all.select_nth_unstable_by(count, order);
        all.truncate(count);
    }
    all.sort_unstable_by(order);
}

/// Those that are still raised, in full.
pub(super) async fn describe(app: &App, raised: &[Raising]) -> Result<Vec<Row>, Error> {
    let row = |view: &View, Raising { profile, id, .. }: &Raising| {
        let gateway = view.gateway().view();
        gateway.identity(*id)?;
        let alert = gateway.raised_for(view.now(), profile.key.as_str(), *id)?;
        Some(Row { alert, when: profile.when.to_string() })
    };
    let rows = app.handle.view_each(raised, DESCRIBED_PER_TURN, row).await?;
    Ok(rows.into_iter().flatten().collect())
}

impl Filter {
    /// The alerts that it selects, and how many it would for each priority.
    async fn select(&self, app: &App) -> Result<(Vec<Raising>, BTreeMap<Priority, usize>), Error> {
        let (mut found, search) = (all_raised(app).await?, Search::new(&self.q));
        let (mut priorities, mut buffer) = (BTreeMap::new(), String::new());
        found.retain(|Raising { profile, sensor, acknowledged, .. }| {
            let zone = sensor.zone.as_deref().unwrap_or_default();
            let fits = is_within(sensor, self.zone.as_ref())
                && !(self.open && *acknowledged)
                && search.finds([profile.key.as_str(), &sensor.name, zone], &mut buffer);
            *priorities.entry(profile.priority).or_default() += usize::from(fits);
            fits && self.priority.is_none_or(|wanted| wanted == profile.priority)
        });
        Ok((found, priorities))
    }
}

pub(super) async fn list(State(app): State<App>, Query(filter): Query<Filter>) -> Answer<List> {
    let (mut found, priorities) = filter.select(&app).await?;
    let zones = subzones(found.iter().map(|it| (&*it.sensor, false)), filter.zone.as_ref());
    let (total, offset) = (found.len(), page_start(filter.offset, found.len()));
    keep_most_pressing(&mut found, offset + PAGE);
    let alerts = describe(&app, &found[offset..]).await?;
    let silences = app.handle.view(|view| view.gateway().view().silences().cloned().collect());
    Ok(Json(List { total, offset, priorities, zones, alerts, silences: silences.await? }))
}

pub(super) async fn export(
    State(app): State<App>,
    Query(filter): Query<Filter>,
    download: Download,
) -> Result<Response, Failure> {
    const COLUMNS: &[&str] = &[
        "since",
        "priority",
        "occupant",
        "profile",
        "when",
        "gateway",
        "sensor",
        "zone",
        "acknowledged",
        "acknowledgement/by",
        "acknowledgement/note",
        "escalated_to",
        "alert",
    ];
    let (mut found, _) = filter.select(&app).await?;
    keep_most_pressing(&mut found, usize::MAX);
    let rows = describe(&app, &found).await?;
    Ok(download.sheet(COLUMNS, move |sheet: &mut Sheet| sheet.rows(&rows)))
}

#[derive(Deserialize)]
pub(super) struct Acknowledging {
    /// Only what the operator has seen is taken, and nothing that was raised since.
    alerts: Vec<(ProfileKey, AlertId)>,
    note: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Acknowledged {
    acknowledged: usize,
}

/// Takes those of the alerts that are still open. It is refused if none is.
pub(super) async fn acknowledge(
    State(app): State<App>,
    Json(Acknowledging { alerts, note }): Json<Acknowledging>,
) -> Answer<Acknowledged> {
    let (mut acknowledged, mut obstacle) = (0, "no alert was chosen".to_owned());
    for (profile, alert) in alerts {
        let note = note.clone();
        match app.handle.call(move |service| take(service, profile, alert, note)).await? {
            Ok(()) => acknowledged += 1,
            Err(why) => obstacle = why,
        }
    }
    if acknowledged == 0 {
        return Err(Error::Refused(obstacle).into());
    }
    app.change(move |_| Ok(Json(Acknowledged { acknowledged }))).await
}

/// The inner error says why this alert needs no taking.
fn take(
    service: &mut Service,
    profile: ProfileKey,
    alert: AlertId,
    note: Option<String>,
) -> Result<Result<(), String>, Error> {
    let view = service.view()?;
    match view.gateway().view().find_alert(view.now(), &profile, alert) {
        None => Ok(Err("the alert has ended meanwhile".into())),
        Some(RaisedView { acknowledged: true, acknowledgement, .. }) => {
            let by = acknowledgement.as_ref().map_or("someone", |it| &it.by);
            Ok(Err(format!("{by} has acknowledged it meanwhile")))
        }
        Some(_) => {
            service.request(&Request::Acknowledge { profile, alert: Some(alert), note }).map(Ok)
        }
    }
}
