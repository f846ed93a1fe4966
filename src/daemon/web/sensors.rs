//! Zones, and sensors with their values and history.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};

use super::{Answer, App, Failure, Memory, PAGE, Search, page_start};
use crate::daemon::service::{Error, View};
use crate::event::{Attr, AttrSet, Schema, Zone};
use crate::gateway::{Health, Identity, SensorView};
use crate::history::{Point, Track, Window};

const MAX_ZONES: usize = 300;
const SPARKLINE_COLUMNS: u16 = 40;
pub(super) const CHART_COLUMNS: u16 = 400;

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
struct Subzone {
    name: String,
    sensors: usize,
    ailing: usize,
}

#[derive(Serialize)]
pub(super) struct Charted {
    #[serde(flatten)]
    sensor: SensorView,
    key: Box<str>,
    series: Vec<Series>,
}

#[derive(Serialize)]
pub(super) struct Series {
    attribute: String,
    points: Vec<Point>,
}

impl Series {
    pub fn of(track: &Track, attr: Attr, schema: &Schema, window: Window, columns: u16) -> Series {
        let points = track.series(attr, schema, window, columns);
        Series { attribute: schema.name(attr).to_owned(), points }
    }
}

/// Some sensors as they were at one moment.
struct Snapshot {
    sensors: Vec<(Box<str>, SensorView, Option<Arc<Track>>)>,
    schema: Arc<Schema>,
    window: Window,
}

impl Snapshot {
    fn take(view: &View, memory: &Memory, keys: Vec<Box<str>>) -> Snapshot {
        let (gateway, now) = (view.gateway(), view.now());
        let sensors = keys.into_iter().filter_map(|key| {
            let (view, track) =
                (gateway.view().sensor(now, &key)?, memory.history.track(&key).cloned());
            Some((key, view, track))
        });
        let (schema, window) = (gateway.settings().schema.clone(), memory.history.window(now));
        Snapshot { sensors: sensors.collect(), schema, window }
    }

    /// With a series for each attribute that `choose` picks from those in a sensor's history.
    fn chart(self, columns: u16, choose: impl Fn(AttrSet) -> AttrSet) -> Vec<Charted> {
        let Snapshot { sensors, schema, window } = self;
        let chart = |(key, sensor, track): (_, _, Option<Arc<Track>>)| {
            let track = track.unwrap_or_default();
            let attrs = choose(track.attrs()).iter();
            let series = attrs.map(|attr| Series::of(&track, attr, &schema, window, columns));
            Charted { sensor, key, series: series.collect() }
        };
        sensors.into_iter().map(chart).collect()
    }
}

/// The attribute that says most about a sensor.
fn main_attribute(attrs: AttrSet) -> AttrSet {
    let preferred = [Attr::TEMPERATURE, Attr::RAIN_RATE, Attr::OPEN, Attr::OCCUPIED];
    let others = attrs.without(AttrSet::of(Attr::BATTERY)).iter();
    let candidates = preferred.into_iter().chain(others).chain([Attr::BATTERY]);
    candidates.filter(|attr| attrs.contains(*attr)).take(1).collect()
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

fn zone_text(sensor: &Identity) -> &str {
    sensor.zone.as_deref().unwrap_or_default()
}

fn subzones(sensors: &[(Arc<Identity>, Health)], outer: Option<&Zone>) -> Vec<Subzone> {
    let mut counts = BTreeMap::<&str, (usize, usize)>::new();
    for (sensor, health) in sensors {
        let inside = zone_text(sensor).get(outer.map_or(0, |outer| outer.len() + 1)..);
        if let Some(name) = inside.and_then(|inside| inside.split_terminator('/').next()) {
            let (sensors, ailing) = counts.entry(name).or_default();
            *sensors += 1;
            *ailing += usize::from(matches!(health, Health::Silent | Health::Faulty));
        }
    }
    let subzone =
        |(name, (sensors, ailing)): (&str, _)| Subzone { name: name.into(), sensors, ailing };
    let mut zones: Vec<_> = counts.into_iter().map(subzone).collect();
    zones.sort_by_cached_key(|zone| natural_key(&zone.name));
    zones.truncate(MAX_ZONES);
    zones
}

pub(super) async fn list(State(app): State<App>, Query(filter): Query<Filter>) -> Answer<List> {
    let (mut found, search, mut buffer) =
        (all_sensors(&app).await?, Search::new(&filter.q), String::new());
    found.retain(|(sensor, health)| {
        let gateway = sensor.gateway.as_deref().map_or("", |gateway| gateway);
        let covers = |outer: &Zone| sensor.zone.as_ref().is_some_and(|zone| outer.covers(zone));
        filter.zone.as_ref().is_none_or(covers)
            && (!filter.ailing || *health != Health::Online)
            && search.finds([&sensor.name, zone_text(sensor), gateway], &mut buffer)
    });
    found.sort_by_cached_key(|(sensor, _)| {
        (sensor.gateway.clone(), natural_key(zone_text(sensor)), natural_key(&sensor.name))
    });
    let (total, offset) = (found.len(), page_start(filter.offset, found.len()));
    let keys = found.iter().skip(offset).take(PAGE).map(|(sensor, _)| sensor.key()).collect();
    let snapshot = app.view_memory(|view, memory| Snapshot::take(view, memory, keys)).await?;
    let (zones, window) = (subzones(&found, filter.zone.as_ref()), snapshot.window.ends());
    let sensors = snapshot.chart(SPARKLINE_COLUMNS, main_attribute);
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
}

pub(super) async fn detail(State(app): State<App>, Query(which): Query<Which>) -> Answer<Detail> {
    let keys = vec![which.key];
    let snapshot = app.view_memory(|view, memory| Snapshot::take(view, memory, keys)).await?;
    let window = snapshot.window.ends();
    let without_rain = |attrs: AttrSet| attrs.without(AttrSet::of(Attr::RAIN));
    let sensor = snapshot.chart(CHART_COLUMNS, without_rain).pop();
    let missing = || Failure(StatusCode::NOT_FOUND, "there is no such sensor".into());
    Ok(Json(Detail { sensor: sensor.ok_or_else(missing)?, window }))
}
