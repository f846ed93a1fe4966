//! Sources, the devices and points on each bus, and the sensors that have no place yet.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::download::{Download, Sheet};
use super::{Answer, App, Failure, PAGE, Search, page_start};
use crate::daemon::Status;
use crate::daemon::delivery::DropCount;
use crate::daemon::service::View;
use crate::decode::{Points, SourceReport};
use crate::event::{Name, Value, Zone};
use crate::gateway::{Health, SensorView};
use crate::sources::Device;

/// How many points are looked up in one turn of the gateway's loop.
const PER_TURN: usize = 1024;

#[derive(Serialize)]
pub(super) struct Sources {
    #[serde(flatten)]
    status: Status,
    /// For each of the status's sources that is a device with points.
    wiring: Vec<Option<Wiring>>,
    /// The first of this gateway's sensors that have no zone.
    unplaced: Vec<Unplaced>,
    unplaced_count: usize,
    /// Who has lost messages last.
    dropped: Vec<(String, DropCount)>,
}

#[derive(Serialize)]
struct Wiring {
    bus: String,
    points: usize,
}

#[derive(Serialize)]
struct Unplaced {
    #[serde(flatten)]
    sensor: SensorView,
    source: Option<String>,
}

fn unplaced(view: &View) -> (Vec<Unplaced>, usize) {
    let (gateway, registry) = (view.gateway().view(), view.gateway().registry());
    let is_unplaced =
        |id: &_| gateway.identity(*id).is_some_and(|it| it.is_local() && it.zone.is_none());
    let all = Vec::from_iter(gateway.ids().filter(is_unplaced));
    // The newest sensors have the highest ids.
    let newest = all.iter().rev().take(PAGE).filter_map(|&id| {
        let source = registry.source(id).map(|source| registry.label(source).to_owned());
        Some(Unplaced { sensor: gateway.sensor_by_id(view.now(), id)?, source })
    });
    (newest.collect(), all.len())
}

pub(super) async fn list(State(app): State<App>) -> Answer<Sources> {
    let (status, wiring) = app
        .handle
        .view(|view| {
            let wiring = view.config().sources.iter().map(|source| {
                let (bus, points) = (source.carrier.as_ref()?, source.points.list.len());
                (points > 0).then(|| Wiring { bus: bus.name.clone(), points })
            });
            (view.brief_status(), wiring.collect())
        })
        .await?;
    let (unplaced, unplaced_count) = app.handle.view(unplaced).await?;
    let mut dropped = Vec::from_iter(app.handle.view(|view| view.delivery().losses()).await?);
    dropped.sort_by_key(|(_, loss)| Reverse(loss.last));
    dropped.truncate(PAGE);
    Ok(Json(Sources { status, wiring, unplaced, unplaced_count, dropped }))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    /// The source's label.
    key: String,
    q: String,
    /// Only those that have no present value.
    missing: bool,
    offset: usize,
}

#[derive(Serialize)]
pub(super) struct PointList {
    source: SourceReport,
    total: usize,
    offset: usize,
    points: Vec<PointRow>,
}

#[derive(Serialize)]
struct PointRow {
    /// Where it is in its device.
    place: String,
    sensor: Name,
    zone: Option<Zone>,
    attribute: String,
    value: Option<Value>,
    /// Of its sensor, once the gateway knows that.
    health: Option<Health>,
    heard: Option<Timestamp>,
}

/// One device's points. Several tables may list points of one device, under one label.
struct Listed {
    points: Arc<Points>,
    device: Device,
    sensor: Option<Name>,
}

impl Listed {
    fn all(view: &View, label: &str) -> Vec<Arc<Listed>> {
        let config = view.config();
        let wired = config.sources.iter().filter(|it| it.is_wired()).zip(&config.devices);
        let listed = wired.filter(|(source, _)| source.label() == label).map(|(source, device)| {
            let (points, sensor) = (source.points.clone(), source.sensor.clone());
            Arc::new(Listed { points, device: device.clone(), sensor })
        });
        listed.collect()
    }

    fn row(&self, view: &View, index: usize) -> PointRow {
        let (gateway, point) = (view.gateway().view(), &self.points.list[index]);
        let sensor = self.sensor.as_ref().unwrap_or(&self.points.sensors[point.sensor].name);
        let id = gateway.id_of(sensor);
        PointRow {
            place: self.device.place_of(index).unwrap_or_default(),
            sensor: sensor.clone(),
            zone: gateway.zone_of(sensor).cloned(),
            attribute: gateway.settings().schema.name(point.field.attr).to_owned(),
            value: id.and_then(|id| gateway.present_value(id, point.field.attr)),
            health: id.map(|id| gateway.health(id)),
            heard: id.and_then(|id| gateway.heard(view.now(), id)),
        }
    }
}

impl Filter {
    async fn select(&self, app: &App) -> Result<(SourceReport, Vec<PointRow>), Failure> {
        let label = self.key.clone();
        let found = app.handle.view(move |view| {
            let mut reports = view.site().intake().source_reports().into_iter();
            Some((reports.find(|it| it.source == label)?, Listed::all(view, &label)))
        });
        let missing = || Failure(StatusCode::NOT_FOUND, "there is no such source".into());
        let (source, listed) = found.await?.ok_or_else(missing)?;
        let each =
            listed.iter().flat_map(|it| (0..it.points.list.len()).map(|at| (it.clone(), at)));
        let row = |view: &View, (listed, index): &(Arc<Listed>, usize)| listed.row(view, *index);
        let each = Vec::from_iter(each);
        let mut rows = app.handle.view_each(&each, PER_TURN, row).await?;
        let (search, mut buffer) = (Search::new(&self.q), String::new());
        rows.retain(|it| {
            let zone = it.zone.as_deref().unwrap_or_default();
            !(self.missing && it.value.is_some())
                && search.finds([&it.place, &*it.sensor, zone, &it.attribute], &mut buffer)
        });
        Ok((source, rows))
    }
}

pub(super) async fn points(
    State(app): State<App>,
    Query(filter): Query<Filter>,
) -> Answer<PointList> {
    let (source, rows) = filter.select(&app).await?;
    let (total, offset) = (rows.len(), page_start(filter.offset, rows.len()));
    let points = rows.into_iter().skip(offset).take(PAGE).collect();
    Ok(Json(PointList { source, total, offset, points }))
}

pub(super) async fn export_points(
    State(app): State<App>,
    Query(filter): Query<Filter>,
    download: Download,
) -> Result<Response, Failure> {
    const COLUMNS: &[&str] = &["place", "sensor", "zone", "attribute", "value", "health", "heard"];
    let (_, rows) = filter.select(&app).await?;
    Ok(download.sheet(COLUMNS, move |sheet: &mut Sheet| sheet.rows(&rows)))
}
