//! The gateway as a whole.

use std::cmp::Reverse;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Answer, App};
use crate::daemon::Status;

/// The most raised alerts, and the most silent or faulty sensors, that the overview lists.
const LISTED: usize = 100;

/// What stays the same while the gateway runs.
pub(super) async fn site(State(app): State<App>) -> Answer<Value> {
    let settings = app.handle.view(|view| view.gateway().settings().clone()).await?;
    let attributes = settings.schema.iter().map(|(_, attribute)| {
        json!({ "name": attribute.name, "kind": attribute.kind, "unit": attribute.symbol })
    });
    Ok(Json(json!({
        "gateway": settings.id,
        "version": env!("CARGO_PKG_VERSION"),
        "timezone": settings.timezone.iana_name(),
        "attributes": attributes.collect::<Vec<_>>(),
    })))
}

#[derive(Serialize)]
pub(super) struct Overview {
    #[serde(flatten)]
    status: Status,
    /// The latest notifications, newest first.
    recent: Vec<Value>,
    now: jiff::Timestamp,
}

pub(super) async fn overview(State(app): State<App>) -> Answer<Overview> {
    let (mut status, recent, settings, now) = app
        .view_memory(|view, memory| {
            let settings = view.gateway().settings().clone();
            (view.status(), memory.recent.clone(), settings, view.now().wall)
        })
        .await?;
    status.raised.sort_by_key(|raised| Reverse(raised.since));
    status.raised.truncate(LISTED);
    status.ailing.truncate(LISTED);
    let recent = recent.iter().rev().flat_map(|notification| {
        serde_json::from_slice::<serde_json::Value>(&notification.json(&settings))
    });
    Ok(Json(Overview { status, recent: recent.collect(), now }))
}
