//! Floors and rooms at a glance. A room is a zone that has sensors, and its floor is the zone above.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::response::Response;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::alerts::all_raised;
use super::download::{Download, Sheet};
use super::zones::{is_within, natural_key, zone_text};
use super::{Answer, App, Failure};
use crate::daemon::service::{Error, View};
use crate::event::{AttrSet, Kind, Value, Zone};
use crate::gateway::{Health, Identity};
use crate::profile::Priority;

/// With more rooms than this, the zones above them are shown in their place.
const MAX_ROOMS: usize = 1200;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    zone: Option<Zone>,
    /// The attribute whose values are wanted.
    by: String,
}

#[derive(Serialize)]
pub(super) struct Plan {
    /// The numbers and flags that these sensors report.
    attributes: Vec<String>,
    total: usize,
    rooms: Vec<Room>,
    /// How many sensors have no zone.
    unplaced: usize,
}

#[derive(Default, Serialize)]
struct Room {
    zone: String,
    /// Whether it stands for the zones within it.
    has_rooms: bool,
    sensors: usize,
    ailing: usize,
    raised: usize,
    acknowledged: usize,
    /// The highest of what is raised.
    priority: Option<Priority>,
    /// Of its sensors' present values. A flag counts as 1 or 0.
    lowest: Option<f64>,
    mean: Option<f64>,
    highest: Option<f64>,
    #[serde(skip)]
    values: u32,
}

struct Sample {
    sensor: Arc<Identity>,
    health: Health,
    reports: AttrSet,
    value: Option<f64>,
}

impl Room {
    fn add(&mut self, Sample { sensor, health, value, .. }: &Sample) {
        self.has_rooms |= zone_text(sensor).len() > self.zone.len();
        self.sensors += 1;
        self.ailing += usize::from(matches!(health, Health::Silent | Health::Faulty));
        let Some(value) = *value else { return };
        self.values += 1;
        self.lowest = Some(self.lowest.map_or(value, |it| it.min(value)));
        self.highest = Some(self.highest.map_or(value, |it| it.max(value)));
        self.mean = Some(self.mean.map_or(value, |it| it + (value - it) / f64::from(self.values)));
    }
}

/// This gateway's own sensors. Another's zones are not this building's.
fn samples(view: &View, by: &str) -> Vec<Sample> {
    let gateway = view.gateway().view();
    let attr = gateway.settings().schema.find(by);
    let sample = |id| {
        let sensor = gateway.identity(id).filter(|it| it.is_local())?.clone();
        let value = attr.and_then(|attr| match gateway.present_value(id, attr)? {
            Value::Number(number) => Some(number.to_f64()),
            Value::Bool(flag) => Some(f64::from(flag)),
            Value::Text(_) => None,
        });
        Some(Sample { sensor, health: gateway.health(id), reports: gateway.reports(id), value })
    };
    gateway.ids().filter_map(sample).collect()
}

/// The zone's first `levels` levels.
fn cut(zone: &str, levels: usize) -> &str {
    zone.match_indices('/').nth(levels - 1).map_or(zone, |(at, _)| &zone[..at])
}

/// The most levels at which there are at most `most` zones, but at least one more than `outer` has.
fn fitting_levels(samples: &[Sample], outer: Option<&Zone>, most: usize) -> usize {
    let (levels, zones) = (|zone: &str| zone.split('/').count(), samples.iter());
    let zones = zones.map(|it| zone_text(&it.sensor));
    let least = outer.map_or(0, |outer| levels(outer)) + 1;
    let fits = |levels: &usize| {
        let mut seen = HashSet::default();
        zones.clone().all(|zone| !seen.insert(cut(zone, *levels)) || seen.len() <= most)
    };
    (least..=zones.clone().map(levels).max().unwrap_or(0)).rev().find(fits).unwrap_or(least)
}

async fn plan(app: &App, Filter { zone, by }: Filter, most: usize) -> Result<Plan, Error> {
    let taken = move |view: &View| (samples(view, &by), view.gateway().settings().schema.clone());
    let (mut samples, schema) = app.handle.view(taken).await?;
    let unplaced = samples.iter().filter(|it| it.sensor.zone.is_none()).count();
    samples.retain(|it| it.sensor.zone.is_some() && is_within(&it.sensor, zone.as_ref()));
    let (levels, mut rooms) = (fitting_levels(&samples, zone.as_ref(), most), HashMap::default());
    for sample in &samples {
        let zone = cut(zone_text(&sample.sensor), levels);
        rooms
            .entry(zone)
            .or_insert_with(|| Room { zone: zone.into(), ..Room::default() })
            .add(sample);
    }
    // An alert about a whole floor is in no room.
    for alert in all_raised(app).await?.iter().filter(|it| it.sensor.gateway.is_none()) {
        if let Some(room) = rooms.get_mut(cut(zone_text(&alert.sensor), levels)) {
            room.raised += 1;
            room.acknowledged += usize::from(alert.acknowledged);
            room.priority = room.priority.max(Some(alert.profile.priority));
        }
    }
    let (total, mut rooms) = (rooms.len(), Vec::<Room>::from_iter(rooms.into_values()));
    rooms.sort_by_cached_key(|Room { zone, .. }| {
        let (floor, room) = zone.rsplit_once('/').unwrap_or(("", zone));
        (natural_key(floor), floor.to_owned(), natural_key(room), room.to_owned())
    });
    rooms.truncate(most);
    let reported = samples.iter().fold(AttrSet::EMPTY, |all, it| all.union(it.reports));
    let attributes = reported.without(AttrSet::HEALTH).iter().map(|attr| &schema[attr]);
    let attributes = attributes.filter(|it| it.kind != Kind::Text).map(|it| it.name.to_string());
    Ok(Plan { attributes: attributes.collect(), total, rooms, unplaced })
}

pub(super) async fn list(State(app): State<App>, Query(filter): Query<Filter>) -> Answer<Plan> {
    Ok(Json(plan(&app, filter, MAX_ROOMS).await?))
}

pub(super) async fn export(
    State(app): State<App>,
    Query(filter): Query<Filter>,
    download: Download,
) -> Result<Response, Failure> {
    const COLUMNS: &[&str] = &[
        "zone",
        "sensors",
        "ailing",
        "raised",
        "acknowledged",
        "priority",
        "lowest",
        "mean",
        "highest",
    ];
    let has_values = !filter.by.is_empty();
    let Plan { rooms, .. } = plan(&app, filter, usize::MAX).await?;
    let columns = &COLUMNS[..COLUMNS.len() - if has_values { 0 } else { 3 }];
    Ok(download.sheet(columns, move |sheet: &mut Sheet| sheet.rows(&rooms)))
}
