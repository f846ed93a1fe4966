//! Zones, and sensors with their values and history.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::charts::{self, CHART_COLUMNS, Period, Series};
use super::zones::{Subzone, is_within, natural_key, subzones, zone_text};
use super::{Answer, App, Failure, PAGE, Search, page_start};
use crate::archive::{Archive, Selection};
use crate::daemon::service::{Error, View};
use crate::decode::UnreadKey;
use crate::event::{Attr, AttrSet, Name, Zone};
use crate::gateway::{Health, Identity, SensorView, Settings};

const SPARKLINE_COLUMNS: u16 = 40;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    zone: Option<Zone>,
    q: String,
    /// Only those that are not online.
    ailing: bool,
    offset: usize,
}

#[derive(Serialize)]
pub(super) struct List {
    /// The zones just inside the one asked for.
    zones: Vec<Subzone>,
    total: usize,
    offset: usize,
    sensors: Vec<Charted>,
    window: [i64; 2],
}

#[derive(Serialize)]
pub(super) struct Charted {
    #[serde(flatten)]
    sensor: SensorView,
    key: Box<str>,
    /// The attributes whose last reading was no valid value.
    invalid: Vec<String>,
    why_invalid: Option<String>,
    series: Vec<Series>,
}

/// Some sensors as they were at one moment.
struct Snapshot {
    sensors: Vec<Charted>,
    archive: Archive,
    settings: Settings,
    now: Timestamp,
}

impl Snapshot {
    fn take(view: &View, keys: Vec<Box<str>>) -> Snapshot {
        let (gateway, now) = (view.gateway(), view.now());
        let sensors = keys.into_iter().filter_map(|key| {
            let (id, schema) = (gateway.view().id_of(&key)?, &gateway.settings().schema);
            let invalid = gateway.view().invalid(id).iter().map(|it| schema.name(it).to_owned());
            let sensor = gateway.view().sensor_by_id(now, id)?;
            let why_invalid = view.site().intake().why_invalid(id, gateway.view().invalid(id));
            Some(Charted {
                sensor,
                key,
                invalid: invalid.collect(),
                why_invalid,
                series: Vec::new(),
            })
        });
        let (archive, settings) = (view.archive().clone(), gateway.settings().clone());
        Snapshot { sensors: sensors.collect(), archive, settings, now: now.wall }
    }

    /// With a series for each attribute that `choose` picks from those in a sensor's history, and
    /// the time that they span.
    async fn chart(
        self,
        period: Period,
        columns: u16,
        choose: fn(AttrSet) -> AttrSet,
    ) -> Result<(Vec<Charted>, [i64; 2]), Failure> {
        let Snapshot { mut sensors, archive, settings, now } = self;
        let read = move || {
            // Another gateway's sensor has a key that is no name.
            let names = Some(sensors.iter().flat_map(|it| Name::new(&it.key)).collect());
            let mut selection = Selection { sensors: names, ..period.selection(now, &settings)? };
            if !period.has_own_start() {
                selection.since = archive.beginning(&selection)?;
            }
            let mut chosen = BTreeMap::<Name, AttrSet>::new();
            for holding in archive.holdings(&selection, &settings.schema)? {
                let attrs = chosen.entry(holding.place.sensor.clone()).or_default();
                *attrs = attrs.union(holding.attrs);
            }
            chosen.values_mut().for_each(|attrs| *attrs = choose(*attrs));
            selection.attrs = Some(chosen.values().copied().fold(AttrSet::EMPTY, AttrSet::union));
            let mut all = charts::read(&archive, &selection, &settings, columns)?;
            all.retain(|it| chosen.get(&it.sensor).is_some_and(|attrs| attrs.contains(it.attr)));
            for Charted { key, series, .. } in &mut sensors {
                let own = all.extract_if(.., |series| *series.sensor == **key);
                series.extend(own.map(|series| Series::new(series, &settings)));
            }
            Ok((sensors, charts::window(&selection)))
        };
        tokio::task::spawn_blocking(read).await.map_err(|_| Error::Stopped)?
    }
}

/// The attribute that says most about a sensor.
fn main_attribute(attrs: AttrSet) -> AttrSet {
    let preferred = [Attr::TEMPERATURE, Attr::RAIN_RATE, Attr::OPEN, Attr::OCCUPIED];
    let others = attrs.without(AttrSet::of(Attr::BATTERY)).iter();
    let candidates = preferred.into_iter().chain(others).chain([Attr::BATTERY]);
    candidates.filter(|attr| attrs.contains(*attr)).take(1).collect()
}

pub(super) async fn all_sensors(app: &App) -> Result<Vec<(Arc<Identity>, Health)>, Error> {
    app.handle
        .view(|view| {
            view.gateway()
                .view()
                .roster()
                .map(|(sensor, health)| (sensor.clone(), health))
                .collect()
        })
        .await
}

impl Filter {
    pub async fn select(&self, app: &App) -> Result<Vec<(Arc<Identity>, Health)>, Error> {
        let (mut found, search) = (all_sensors(app).await?, Search::new(&self.q));
        let mut buffer = String::new();
        found.retain(|(sensor, health)| {
            let gateway = sensor.gateway.as_deref().map_or("", |gateway| gateway);
            is_within(sensor, self.zone.as_ref())
                && (!self.ailing || *health != Health::Online)
                && search.finds([&sensor.name, zone_text(sensor), gateway], &mut buffer)
        });
        Ok(found)
    }
}

pub(super) async fn list(State(app): State<App>, Query(filter): Query<Filter>) -> Answer<List> {
    let (mut found, search) = (filter.select(&app).await?, Search::new(&filter.q));
    found.sort_by_cached_key(|(sensor, _)| {
        let place = (sensor.gateway.clone(), natural_key(zone_text(sensor)));
        (search.rank(&sensor.name), place, natural_key(&sensor.name))
    });
    let (total, offset) = (found.len(), page_start(filter.offset, found.len()));
    let keys = found.iter().skip(offset).take(PAGE).map(|(sensor, _)| sensor.key()).collect();
    let snapshot = app.handle.view(|view| Snapshot::take(view, keys)).await?;
    let is_ailing = |health: &Health| matches!(health, Health::Silent | Health::Faulty);
    let zones = subzones(found.iter().map(|it| (&*it.0, is_ailing(&it.1))), filter.zone.as_ref());
    let (sensors, window) =
        snapshot.chart(Period::default(), SPARKLINE_COLUMNS, main_attribute).await?;
    Ok(Json(List { zones, total, offset, sensors, window }))
}

#[derive(Deserialize)]
pub(super) struct Which {
    key: Box<str>,
}

#[derive(Serialize)]
pub(super) struct Detail {
    #[serde(flatten)]
    sensor: Charted,
    window: [i64; 2],
    /// What it sends that nothing reads.
    unread: Vec<String>,
}

pub(super) async fn detail(
    State(app): State<App>,
    Query(which): Query<Which>,
    Query(period): Query<Period>,
) -> Answer<Detail> {
    let keys = vec![which.key.clone()];
    let taken = app.handle.view(|view| (Snapshot::take(view, keys), view.site().intake().unread()));
    let (snapshot, unread) = taken.await?;
    let own = |mut unread: UnreadKey| {
        unread.sensors.retain(|name| **name == *which.key);
        (!unread.sensors.is_empty()).then(|| unread.to_string())
    };
    let unread = unread.into_iter().filter_map(own).collect();
    let without_rain = |attrs: AttrSet| attrs.without(AttrSet::of(Attr::RAIN));
    let (mut sensors, window) = snapshot.chart(period, CHART_COLUMNS, without_rain).await?;
    let missing = || Failure(StatusCode::NOT_FOUND, "there is no such sensor".into());
    Ok(Json(Detail { sensor: sensors.pop().ok_or_else(missing)?, window, unread }))
}
